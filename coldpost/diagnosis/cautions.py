"""A caution: a reason to doubt a report's verdict, as text for people and a kind for programs."""

from enum import StrEnum, auto
from typing import Any, Self


class Kind(StrEnum):
    """The kinds of caution. Reports are stored with these names, so never rename one."""

    # The rows
    EXPLAINS_NOTHING = auto()
    REPEATED_ROWS = auto()
    NEAR_COPIES = auto()
    REPEATED_INPUTS = auto()
    CENTRED_ROWS = auto()
    OUTLYING_INPUTS = auto()
    OUTLYING_TARGETS = auto()
    LABELS_AS_TARGET = auto()
    HIDDEN_COLUMN = auto()
    ONLY_ZEROS = auto()
    # The model
    MISSING_CONSTANT = auto()
    TOO_FEW_ROWS = auto()
    NOISE_AT_FLOOR = auto()
    PRIOR_AT_BOUND = auto()
    PRIOR_TOO_WIDE = auto()
    UNEVEN_ERRORS = auto()
    POOR_COVERAGE = auto()
    OVERDISPERSED = auto()
    NO_GRADIENT = auto()
    FEW_DIGITS = auto()
    # The temperature
    NO_ONE_TEMPERATURE = auto()
    DECISIVE_ROWS = auto()
    COLLAPSED_CONFIDENCE = auto()
    # The caller's own fit
    INFLATED_NOISE = auto()
    SMALL_NOISE = auto()
    MISJUDGED_NOISE = auto()  # only in reports from 0.2, which did not say in which direction
    UNFINISHED_MEAN = auto()
    UNFINISHED_VARIANCES = auto()
    WEIGHT_NOISE = auto()
    # Stored text that no release wrote
    OTHER = auto()


class Caution(str):
    """A reason to doubt a report's verdict. It is a `str` that also has a `kind`.

    The text says what was seen and what to do, and may be reworded in any release.

    Examples
    --------
    >>> import coldpost as cp
    >>> report = cp.diagnose([[1]] * 20, [0, 1] * 10)
    >>> [caution.kind for caution in report.cautions]
    ['labels_as_target']
    """

    __slots__ = ("_kind",)
    _kind: str

    def __new__(cls, kind: str, text: str) -> Self:
        caution = super().__new__(cls, text)
        caution._kind = str(kind)
        return caution

    @property
    def kind(self) -> str:
        """A short name that never changes, such as "inflated_noise"."""
        return self._kind

    def __reduce__(self) -> tuple[Any, ...]:
        return Caution, (self.kind, str(self))


# Releases up to 0.3 stored a caution as plain text. These are the words that they wrote, so this
# table stays as it is when a message is reworded.
_RELEASED_WORDS = {
    "The noise is inflated": Kind.INFLATED_NOISE,
    "The noise looks inflated": Kind.INFLATED_NOISE,
    "The noise is too small": Kind.SMALL_NOISE,
    "but the residuals suggest": Kind.MISJUDGED_NOISE,
    "The evidence drives noise_std": Kind.NOISE_AT_FLOOR,
    "The evidence drives prior_variance": Kind.PRIOR_AT_BOUND,
    "The evidence still rises": Kind.PRIOR_AT_BOUND,
    "prior_variance reached its bound": Kind.PRIOR_AT_BOUND,
    "The prior that mean implies": Kind.PRIOR_TOO_WIDE,
    "The prior does not suit the intercept": Kind.MISSING_CONSTANT,
    "A constant term would fit": Kind.MISSING_CONSTANT,
    "too few to measure the noise": Kind.TOO_FEW_ROWS,
    "The fit explains almost nothing": Kind.EXPLAINS_NOTHING,
    "which Gaussian noise does not suit": Kind.LABELS_AS_TARGET,
    "Repeated rows (": Kind.REPEATED_ROWS,
    "Rows that share a value of y": Kind.NEAR_COPIES,
    "The rows share only": Kind.REPEATED_INPUTS,
    "After centring, each row": Kind.CENTRED_ROWS,
    "lie far from all the others": Kind.OUTLYING_INPUTS,
    "of the squared left-out error comes from": Kind.OUTLYING_TARGETS,
    "The left-out errors ": Kind.UNEVEN_ERRORS,
    "Even the exact posterior's 95% intervals": Kind.POOR_COVERAGE,
    "The counts are overdispersed": Kind.OVERDISPERSED,
    "No gradient reaches": Kind.NO_GRADIENT,
    "T may keep few digits": Kind.FEW_DIGITS,
    "No one temperature fits": Kind.NO_ONE_TEMPERATURE,
    "This temperature is decided by": Kind.DECISIVE_ROWS,
    "This T collapses the confidence": Kind.COLLAPSED_CONFIDENCE,
    "Your mean is far from the optimum": Kind.UNFINISHED_MEAN,
    "Your variances are far from the optimum": Kind.UNFINISHED_VARIANCES,
    "Your variances are not the Laplace diagonal": Kind.WEIGHT_NOISE,
}


def with_kind(stored: str) -> Caution:
    """Return a stored caution with its kind, which an earlier release left to its wording."""
    if isinstance(stored, Caution):
        return stored
    for words, kind in _RELEASED_WORDS.items():
        if words in stored:
            return Caution(kind, stored)
    return Caution(Kind.OTHER, stored)
