"""What every kind of report says, and how it prints, shows in a notebook and saves."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._inputs import Array, Immutable, check
from ..posterior import Prediction
from ..tables import Table, paragraph
from . import saving
from .cautions import Caution, Kind, with_kind
from .held_out import Predictor
from .leaving_out import CLOSE_ENOUGH
from .leaving_out import LeftOut as LeftOut  # stored objects name it here
from .training_rows import TrainingRows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Every report ends with this. It is short, because it is read so often.
SCOPE = (
    "T is for single predictions near the training rows: not for forecasts, for exploring, or for "
    "weights' intervals."
)


def wrapped(text: str) -> str:
    """Break a paragraph into lines that fit a terminal."""
    return fill(text, 79, break_on_hyphens=False)


def describe_variances(ratios: Array, optimum: str) -> str:
    """Say how a caller's variances compare with the `optimum` that they aim at."""
    low, middle, high = np.quantile(ratios, [0, 0.5, 1])
    return f"Your variances are {low:.3g} to {high:.3g} times {optimum} (median {middle:.3g})."


def constant_band(y: Array, mean: Array) -> Prediction | None:
    """Return the simplest rival: one width for all rows, from the size of the left-out errors."""
    std = float(np.sqrt(np.mean((y - mean) ** 2)))
    if std == 0 or len(y) < 3:
        return None
    return Prediction(mean, std, 1.0, np.zeros(len(y)))


def left_out_table(title: str, figures: list[tuple[str, float, float]]) -> Table:
    """Lay out each band's name, left-out score and coverage."""
    rows = [(name, f"{score:.3f}", f"{coverage:.1%}") for name, score, coverage in figures]
    return Table([title, "score", "95% coverage"], rows)


class Report(Immutable, ABC):
    """What the reports on regressions, classifiers, counts and networks share.

    Attributes
    ----------
    temperature
        The advised T, at which the diagonal posterior's left-out variance matches the exact one.
    cautions
        Reasons to doubt the verdict, as a tuple of `Caution`. It is empty when all is well.
    effective_parameters
        γ, the number of directions that the data determine.
    epistemic_inflation
        The diagonal posterior's mean epistemic variance over the exact one, on training rows.
    """

    _scope = f"{SCOPE} To test it, call validate on held-out rows."

    temperature: float
    cautions: tuple[Caution, ...]
    effective_parameters: float
    epistemic_inflation: float
    _left_out: tuple[Prediction, Prediction]  # the exact and the diagonal one, at T = 1
    _training_rows: TrainingRows | None
    # The arguments of `predict`, besides the first, that describe the new rows.
    _row_options: ClassVar[tuple[str, ...]] = ()

    @property
    def verdict(self) -> str:
        """Either "cool it" (T < 0.8), "warm it" (T > 1.25) or "leave it"."""
        if self.temperature < 1 / CLOSE_ENOUGH:
            return "cool it"
        return "warm it" if self.temperature > CLOSE_ENOUGH else "leave it"

    @property
    def needs_refit(self) -> bool:
        """Whether the variances took part in the fit, so that it must be refitted, not rescaled.

        For a linear regression, that is so if the noise is inflated, as when mean field learns it.
        For labels and counts, it is so if a given mean is not the mode, or given variances are not
        Laplace's. For a network, it is so if given variances are not Laplace's, or come with an
        inflated noise.
        """
        return self._has_caution(Kind.INFLATED_NOISE)

    def _has_caution(self, kind: Kind) -> bool:
        return any(caution.kind == kind for caution in self.cautions)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a stored report. An earlier release stored its cautions without their kinds."""
        cautions = tuple(with_kind(caution) for caution in state.get("cautions", ()))
        super().__setstate__(state | {"cautions": cautions})

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Plot each left-out row's width over the exact one, at T = 1 and at the advised T.

        Parameters
        ----------
        ax
            The matplotlib axes to draw on. By default, those of a new figure.

        Returns
        -------
        Figure
            A notebook shows it. In a script, call `plt.show()`.

        Examples
        --------
        >>> import coldpost as cp
        >>> report = cp.diagnose([[1, 1], [2, 2.1]], [1, 2], noise_std=1, prior_variance=1)
        >>> report.plot().axes[0].get_xlabel()
        'interval width / exact width'
        """
        from ..plots import interval_widths

        return interval_widths(*self._left_out, self.temperature, ax)

    def save(self, path: str | os.PathLike[str], title: str = "coldpost report") -> Path:
        """Write the cautions, verdict, tables and figure as one web page that needs no network.

        Parameters
        ----------
        path
            A file name that ends in ".html". A file of that name is replaced, but only once the
            new page is whole.
        title
            The page's heading, in plain text, such as the names of the data and the target.

        Returns
        -------
        Path
            Where it was written.

        Examples
        --------
        >>> import coldpost as cp
        >>> report = cp.diagnose([[1, 1], [2, 2.1]], [1, 2], noise_std=1, prior_variance=1)
        >>> report.save("report.html").name
        'report.html'
        """
        from matplotlib.figure import Figure

        target = saving.checked_path(path)
        check.instance("title", title, str, '"strength of concrete"')
        figure = Figure(figsize=(6, 3.5), layout="constrained")
        self.plot(figure.subplots())
        saving.write_page(target, title, self._repr_html_(), figure)
        return target

    # Predicting

    def _temperature_for(self, temperature: float | None, exact: bool) -> float:
        """Check the arguments that every `predict` takes, and return the T that they ask for."""
        exact = check.flag("exact", exact)
        if temperature is None:
            return 1.0 if exact else self.temperature
        return check.positive("temperature", temperature, or_zero=True)

    @abstractmethod
    def _predict_by(self, predictor: Predictor, rows: Any, options: Mapping[str, Any]) -> Any:
        """Apply one of `validate`'s candidates. `options` go on to the report's own method."""

    # Printing. The text is the cautions, then the verdict and the remarks, and then the tables.

    @abstractmethod
    def _effect(self) -> str:
        """Say what the advised T does to the intervals. This continues the verdict."""

    @abstractmethod
    def _remarks(self) -> list[str]:
        """Return any further paragraphs on what was found."""

    @abstractmethod
    def _tables(self) -> list[Table]:
        """Return the tables that follow the text."""

    def _lead(self) -> list[str]:
        """Return any paragraphs that come before the cautions."""
        return []

    def _advice(self) -> str:
        """Say what to do about the verdict."""
        temperature = f"{self.temperature:.3g}"
        if self.needs_refit:
            return self._advice_to_refit(temperature)
        if self.verdict == "leave it":
            return f"The best temperature, {temperature}, is close to 1."
        if self.verdict == "warm it":
            return (
                "Keep the correlations, by predicting with exact=True, or else multiply the "
                f"variances by T = {temperature}."
            )
        return f"Multiply the variances by T = {temperature}."

    def _advice_to_refit(self, temperature: str) -> str:
        if self._has_caution(Kind.INFLATED_NOISE):
            return f"T = {temperature} cannot mend an inflated noise, so refit first."
        if self._has_caution(Kind.UNFINISHED_MEAN):
            return f"T = {temperature} cannot move a mean, so mend that and refit first."
        if self.verdict == "leave it":
            return (
                f"The best temperature, {temperature}, is close to 1. To change it, refit rather "
                "than rescale."
            )
        if self.verdict == "warm it":
            return (
                f"The variances are too small, and ask for T = {temperature}. Since they took part "
                "in the fit, do not rescale them: refit with a full-rank guide, or use MCMC."
            )
        return (
            "Your variances took part in the fit, so rescaling them would move its predictions. "
            f"It is more reliable to refit, at {temperature} times the temperature that you used, "
            "with the prior held fixed. Keep whichever fit scores better on held-out rows. If "
            "your model learns its prior, as a hierarchical one does, use a full-rank guide or "
            "MCMC instead."
        )

    def _caution_paragraphs(self) -> list[str]:
        return [f"Caution: {caution}" for caution in self.cautions]

    def _verdict_paragraphs(self) -> list[str]:
        sentences = [f"Verdict: {self.verdict}.", self._advice()]
        if self.cautions:
            sentences.append("Settle the cautions above first.")
        sentences.append(self._effect())
        return [" ".join(sentences), *self._remarks(), self._scope]

    def __repr__(self) -> str:
        paragraphs = self._lead() + self._caution_paragraphs() + self._verdict_paragraphs()
        return "\n\n".join([*map(wrapped, paragraphs), *map(repr, self._tables())])

    def _repr_html_(self) -> str:
        parts = [paragraph(text) for text in self._lead()]
        if self.cautions:
            cautions = "".join(map(paragraph, self._caution_paragraphs()))
            parts.append(f'<div class="cautions">{cautions}</div>')
        parts += map(paragraph, self._verdict_paragraphs())
        parts += [table._repr_html_() for table in self._tables()]
        return f'<div class="report">{"".join(parts)}</div>'
