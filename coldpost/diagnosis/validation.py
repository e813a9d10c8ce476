"""The result of a report's `validate`: how each candidate did, and a way to apply the winner."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy.special import bdtr

from .._inputs import Array, ArrayLike, Immutable, quoted
from ..tables import Table, paragraph
from .held_out import LEVEL, Predictor
from .report import Report, wrapped

_STANDARD_ERRORS = 2.0  # a smaller difference from the best score may be chance
_LOW_COVERAGE = 0.92


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Immutable):
    """The candidates' scores on held-out rows. Made by a report's `validate`.

    Its `predict`, or for labels its `predict_proba`, applies the winner to new rows. It holds its
    report, so pickling it keeps all that those need.

    Every report has the candidates "T = 1", "advised T" and "best T", which are the diagonal
    posterior, and "full posterior", which keeps the correlations. The simple rivals are "noise
    alone" and "constant band" for a regression, "plain classifier" and "scaled logits" for labels,
    and "MAP fit" for counts. A mean that you gave for labels or counts adds "your fit", and
    `tune_noise` adds "tuned full posterior".

    Four of them are tuned on these rows: "best T", "constant band", "scaled logits" and "tuned
    full posterior". They are cross-fitted: each tenth of the rows is scored at the setting that
    the others chose.

    Attributes
    ----------
    temperature
        The diagonal posterior's best T on all of these rows.
    constant_band
        For a regression, the best single standard deviation. With `tune_noise` and several
        outputs, it is an array with one for each. Otherwise None.
    logit_scale
        For labels, the best number to divide the logits by. Otherwise None. A weak prior holds
        it near 1, so that a few easy rows cannot make the classifier certain.
    """

    temperature: float
    constant_band: float | Array | None
    logit_scale: float | None
    _names: tuple[str, ...]  # best first, as in the arrays and tuples below
    _row_scores: Array  # (candidates, rows)
    _how: str  # what the winner is, in words
    # The defaults below also complete a validation that was pickled without these fields.
    _: KW_ONLY
    _coverages: Array | None = None  # (candidates, outputs)
    _predictors: tuple[Predictor, ...] = ()
    _report: Report | None = None
    _could_tune_noise: bool = False
    _remark: str | None = None  # on rows that are very unlike the training rows

    @property
    def scores(self) -> Mapping[str, float]:
        """Each candidate's mean log likelihood, best first. Higher is better."""
        return self._by_name(self._row_scores.mean(axis=1))

    @property
    def coverage(self) -> Mapping[str, float] | None:
        """The share of the targets inside each candidate's 95% intervals. None for labels."""
        return None if self._coverages is None else self._by_name(self._coverages.mean(axis=1))

    @property
    def best(self) -> str:
        """The name of the candidate to use, which is the one with the highest score."""
        return self._names[0]

    def predict(
        self,
        features: Any,
        outputs: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        candidate: str | None = None,
    ) -> Any:
        """Predict real targets or counts at new rows, as the winner does.

        Parameters
        ----------
        features, outputs, offset
            The new rows, as the report's own `predict` takes them. For a network, that is batches
            alone, or a Jacobian and its `outputs`. Only counts have an `offset`.
        candidate
            The name of another candidate, to use in place of the winner.

        Returns
        -------
        Prediction or CountPrediction
            As from the report's `predict`. If a noise was tuned for each of several outputs, then
            `noise_std` is an array, flattened as `mean` is.

        Examples
        --------
        >>> import coldpost as cp, numpy as np
        >>> rng, basis = np.random.default_rng(0), cp.RandomFourierFeatures(80, rng=0)
        >>> x = rng.uniform(-2, 2, 240)
        >>> y = rng.normal(np.sin(x), 0.15)
        >>> checked = cp.diagnose(basis(x[:40]), y[:40]).validate(basis(x[40:]), y[40:])
        >>> np.round(checked.predict(basis([1.0])).interval(), 1).ravel()
        array([0.5, 1.1])
        """
        if self.logit_scale is not None:
            raise ValueError("This validation is of a classifier. Call its predict_proba.")
        return self._apply(candidate, features, outputs=outputs, offset=offset)

    def predict_proba(
        self, features: Any, outputs: ArrayLike | None = None, *, candidate: str | None = None
    ) -> Array:
        """Give the class probabilities at new rows, as the winner does.

        Parameters
        ----------
        features, outputs, candidate
            As for `predict`.

        Returns
        -------
        ndarray
            Shape (rows, classes), as from the report's `predict_proba`.

        Examples
        --------
        >>> import coldpost as cp, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=(400, 1))
        >>> labels = 2 * x[:, 0] > rng.logistic(size=400)
        >>> checked = cp.diagnose_classifier(x[:200], labels[:200]).validate(x[200:], labels[200:])
        >>> checked.predict_proba([[0], [1]]).round(1)
        array([[0.5, 0.5],
               [0.1, 0.9]])
        """
        if self.logit_scale is None:
            raise ValueError("This validation is not of a classifier. Call its predict.")
        return np.asarray(self._apply(candidate, features, outputs=outputs))

    def _apply(self, candidate: str | None, features: Any, **options: Any) -> Any:
        if self._report is None:
            raise ValueError(
                "This validation was stored by coldpost 0.3, which kept only its scores. "
                "To predict, call the report's validate again."
            )
        name = self.best if candidate is None else candidate
        if name not in self._names:
            raise ValueError(f"candidate is {quoted(name)}, but must be one of {self._names}.")
        given = {key: value for key, value in options.items() if value is not None}
        unused = [option for option in given if option not in self._report._row_options]
        if unused:
            raise TypeError(
                f"{unused[0]} was given, but this kind of report takes none. Give the new rows "
                "alone: the winner sets the temperature."
            )
        return self._report._predict_by(self._predictors[self._names.index(name)], features, given)

    def _by_name(self, values: Array) -> Mapping[str, float]:
        return MappingProxyType(dict(zip(self._names, values.tolist(), strict=True)))

    @property
    def _n_rows(self) -> int:
        return int(self._row_scores.shape[1])

    def _gaps(self) -> tuple[Array, Array]:
        """Return how far each of the others is behind the winner, and the paired standard error."""
        row_gaps = self._row_scores[0] - self._row_scores[1:]
        return row_gaps.mean(axis=1), row_gaps.std(axis=1, ddof=1) / self._n_rows**0.5

    def _paragraphs(self) -> list[str]:
        sentences = [f'Use "{self.best}".', self._how]
        if self._report is not None:
            method = "predict" if self.logit_scale is None else "predict_proba"
            sentences.append(f"To apply it, call this result's {method}.")
        gaps, standard_errors = self._gaps()
        tied = np.array(self._names[1:])[gaps <= _STANDARD_ERRORS * standard_errors]
        if tied.size:
            others = " or ".join(f'"{name}"' for name in tied)
            sentences.append(f"On these rows it cannot be told apart from {others}.")
        paragraphs = [self._remark, " ".join(sentences), self._low_coverage()]
        return [text for text in paragraphs if text is not None]

    def _low_coverage(self) -> str | None:
        """Point to `tune_noise`, if the winner's intervals clearly miss an output too often."""
        if self._coverages is None or not self._could_tune_noise:
            return None
        by_output = self._coverages[0]
        lowest = float(by_output.min())
        chance = bdtr(round(lowest * self._n_rows), self._n_rows, LEVEL)
        if lowest >= _LOW_COVERAGE or chance > 0.05 / len(by_output):
            return None
        targets = "the targets" if len(by_output) == 1 else f"output {by_output.argmin()}'s targets"
        return (
            f"Its 95% intervals hold only {lowest:.0%} of {targets}. Validate with "
            "tune_noise=True, which fits the noise to these rows too."
        )

    def _table(self) -> Table:
        behind = [f"{gap:.3f} ± {error:.3f}" for gap, error in zip(*self._gaps(), strict=True)]
        columns = {
            f"On {self._n_rows:,} held-out rows": list(self._names),
            "score": [f"{score:.3f}" for score in self.scores.values()],
            "behind ± standard error": ["", *behind],
        }
        if self.coverage is not None:
            columns["95% coverage"] = [f"{share:.1%}" for share in self.coverage.values()]
        return Table(columns, zip(*columns.values(), strict=True))

    def __repr__(self) -> str:
        return "\n\n".join([*map(wrapped, self._paragraphs()), repr(self._table())])

    def _repr_html_(self) -> str:
        text = "".join(map(paragraph, self._paragraphs()))
        return f'<div class="report">{text}{self._table()._repr_html_()}</div>'
