"""A scikit-learn estimator and its scorer. They need the `sklearn` extra."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from ._inputs import Array, ArrayLike, check, copy_numbers, quoted, row_blocks, varies
from ._numerics.fit_warnings import warn, warn_about, warn_at_edge
from ._numerics.scan import Basis
from ._numerics.solver import require_solvable
from .diagnosis import Diagnosis, diagnose_fit
from .diagnosis.cautions import Caution
from .diagnosis.checklist import WaysOut
from .diagnosis.groups import group_labels, group_numbers
from .diagnosis.regression import CallerSettings
from .diagnosis.row_checks import outlying_inputs
from .features import RandomFourierFeatures, Standardiser
from .fitting import Fit, LengthscaleSearch, best_lengthscale, solve, usual_bounds
from .posterior import gaussian_score

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.pipeline import Pipeline
    from sklearn.utils import check_array, check_random_state, column_or_1d
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "coldpost.estimator needs scikit-learn 1.6 or later: pip install scikit-learn"
    ) from error

_WAYS_OUT = WaysOut(
    use_reference='set covariance="exact"',
    classifier="cp.diagnose_classifier(model.features(X), y)",
    count_model="cp.diagnose_counts(model.features(X), y)",
    better_fit="Try fewer columns, since irrelevant ones hide the rest, or raise n_features.",
)
_SPACING_ROWS = 1000  # enough to tell how close together the rows lie
_FEATURES_AT_ONCE = 2**20  # entries held at a time while predicting
_SEED_LIMIT = 2**31 - 1


class ColdPosteriorRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Tempered mean-field regression on random Fourier features.

    It standardises each input column, subtracts the mean of y, and builds the features. Exact
    copies of a row count once when the evidence sets a value, and are left out together.

    Parameters
    ----------
    n_features
        The number of Fourier features.
    lengthscale
        In standardised units. None sets it by evidence.
    noise_std, prior_variance
        In the units of y and y². None sets them by evidence.
    temperature
        None sets it by leave-one-out, which gives 1 for the exact covariance.
    covariance
        "mean_field" or "exact".
    random_state
        Seeds the features.

    Attributes
    ----------
    lengthscale_, noise_std_, prior_variance_, temperature_
        The values used.
    posterior_
        The tempered `Posterior`. It predicts y less `offset_`, from `features(X)`.
    diagnosis_
        The `Diagnosis` of the training rows.

    Examples
    --------
    >>> import numpy as np
    >>> from coldpost.estimator import ColdPosteriorRegressor
    >>> X = np.linspace(-2, 2, 60)[:, None]
    >>> y = 10 + np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.15, 60)
    >>> model = ColdPosteriorRegressor(40, random_state=0).fit(X, y)
    >>> model.diagnosis_.verdict
    'cool it'
    >>> np.round(model.predict([[1.0]], return_std=True), 1).ravel()
    array([10.9,  0.1])
    """

    diagnosis_: Diagnosis
    covariance = "mean_field"  # for estimators that were pickled without it

    def __init__(
        self,
        n_features: int = 200,
        *,
        lengthscale: float | None = None,
        noise_std: float | None = None,
        prior_variance: ArrayLike | None = None,
        temperature: float | None = None,
        covariance: str = "mean_field",
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.n_features = n_features
        self.lengthscale = lengthscale
        self.noise_std = noise_std
        self.prior_variance = prior_variance
        self.temperature = temperature
        self.covariance = covariance
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # The releases that had no `covariance` did not tell the report of a fixed temperature.
        is_old_fit = "covariance" not in state and "diagnosis_" in state
        if is_old_fit and self.temperature is not None:
            self.diagnosis_ = replace(self.diagnosis_, _temperature_in_use=self.temperature_)

    @property
    def offset_(self) -> float:
        """The mean of y, which `posterior_` leaves out."""
        return self._offset

    def _checked(self, X: ArrayLike, *, reset: bool) -> Array:
        """Return X in float64. With `reset`, record its columns, and otherwise check them."""
        is_frame = hasattr(X, "columns")
        if is_frame:  # wrong columns come first, since selecting them may be what left gaps
            with _naming_X():
                validate_data(self, X, reset=reset, skip_check_array=True)
        check.require_finite("X", X)  # unlike scikit-learn, it names the bad row and column
        if is_frame:
            with _naming_X():
                return np.asarray(check_array(X, dtype=np.float64, estimator=self, input_name="X"))
        array = check.real_array("X", X)  # such as from a tensor
        with _naming_X():
            return np.asarray(validate_data(self, array, dtype=np.float64, reset=reset))

    def _check_settings(self, n_rows: int) -> None:
        if self.covariance not in ("mean_field", "exact"):
            raise ValueError(f'covariance is {self.covariance!r}, not "mean_field" or "exact".')
        if self.temperature is not None:
            check.positive("temperature", self.temperature, or_zero=True)
        n_features = check.integer("n_features", self.n_features)
        advice = "Lower n_features, or fit a sample of rows."
        check.require_room("Fitting", n_rows, n_features, advice)
        require_solvable(n_rows, n_features)

    def fit(self, X: ArrayLike, y: ArrayLike, groups: Any = None) -> Self:
        """Fit, and diagnose the fit. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X, y
            Raw inputs, shape (n, columns), and targets.
        groups
            One label per row, as for `diagnose`. These are not sample weights, which the
            estimator does not take, so labels that are fractions get a warning.

        Returns
        -------
        self

        Examples
        --------
        >>> from coldpost.estimator import ColdPosteriorRegressor
        >>> model = ColdPosteriorRegressor(lengthscale=1, noise_std=1, prior_variance=1)
        >>> model.fit([[0], [1], [2], [3]], [4, 6, 5, 7], groups=["a", "a", "b", "b"]).offset_
        5.5
        """
        draft = copy(self)
        draft._fit(X, y, groups)
        self.__dict__ = draft.__dict__
        return self

    def _fit(self, X: ArrayLike, y: ArrayLike, groups: Any) -> None:
        inputs = self._checked(X, reset=True)
        self._check_settings(len(inputs))
        targets = _checked_targets(y, len(inputs))
        row_groups = _checked_groups(groups, len(inputs))

        # X and y still have their own dtypes, which tell a constant column from a varying one.
        self._standardise = Standardiser(X)
        self._offset = float(targets.mean())
        inputs = self._standardise(inputs)
        targets = targets - self._offset if varies(y, targets) else np.zeros(len(targets))

        # Copies of a row look free of noise, so the evidence sees each distinct row once.
        copies = copy_numbers(inputs, targets)
        distinct = _first_of_each(copies)
        search = self._search(inputs[distinct], targets[distinct])
        fitted = search.fit
        self._basis = search.basis
        self.lengthscale_ = search.lengthscale
        self.noise_std_ = fitted.noise_std
        self.prior_variance_ = fitted.prior_variance
        features = self._basis(inputs)
        warn_about(fitted.spectrum, fitted.hyperparameters, features[distinct], targets[distinct])
        if copies is not None:  # the posterior sees them all
            on_all_rows = solve(features, targets, self.noise_std_, self.prior_variance_)
            fitted = Fit(fitted.prior_variance, on_all_rows.spectrum, fitted.hyperparameters)

        caller = CallerSettings(
            ways_out=_WAYS_OUT,
            centres_y=True,
            temperature_in_use=self.temperature,
            noise_given=self.noise_std is not None,
            judge_exact=self.covariance == "exact",
            about_far_rows=self._outlying_inputs(inputs),
            copies_handled=len(targets) - len(targets[distinct]),
        )
        left_out_together = copies if row_groups is None else row_groups
        report = diagnose_fit(
            fitted, features, targets, variances=None, groups=left_out_together, caller=caller
        )
        self.diagnosis_ = report
        self.temperature_ = report.temperature if self.temperature is None else self.temperature
        self.posterior_ = report.posterior.at_temperature(self.temperature_)

    def _outlying_inputs(self, inputs: Array) -> Caution | None:
        """Return a caution about the first column in which a few rows lie far from the rest."""
        names = getattr(self, "feature_names_in_", range(inputs.shape[1]))
        for name, column in zip(names, inputs.T, strict=True):
            caution = outlying_inputs(np.abs(column - np.median(column)), quoted(name))
            if caution is not None:
                return caution
        return None

    def _seed(self) -> int:
        """Draw one seed, so that every lengthscale gets the same random features."""
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(_SEED_LIMIT))
        return int(check_random_state(self.random_state).randint(_SEED_LIMIT))

    def _search(self, inputs: Array, targets: Array) -> LengthscaleSearch:
        """Fit, and set by evidence whichever of ℓ, σ and α were not given."""
        seed = self._seed()

        def make_basis(lengthscale: float) -> Basis:
            return RandomFourierFeatures(self.n_features, inputs.shape[1], lengthscale, seed)

        if self.lengthscale is not None:
            basis = make_basis(self.lengthscale)
            fitted = solve(basis(inputs), targets, self.noise_std, self.prior_variance)
            return LengthscaleSearch(self.lengthscale, basis, fitted)

        searches = [
            best_lengthscale(
                make_basis, inputs, targets, bounds, self.noise_std, self.prior_variance
            )
            for bounds in _lengthscale_ranges(inputs)
        ]
        best = max(searches, key=lambda search: search.fit.log_evidence)
        warn_at_edge(best.at_edge, best.lengthscale, "Set lengthscale to go beyond it.")
        return best

    def features(self, X: ArrayLike) -> Array:
        """Build the features that `posterior_` and `diagnosis_.check` take.

        Parameters
        ----------
        X
            Raw inputs, shape (m, columns).

        Returns
        -------
        array
            Shape (m, n_features).

        Examples
        --------
        >>> from coldpost.estimator import ColdPosteriorRegressor
        >>> model = ColdPosteriorRegressor(50, lengthscale=1, noise_std=1, prior_variance=1)
        >>> model.fit([[0], [1]], [4, 6]).features([[2]]).shape
        (1, 50)
        """
        check_is_fitted(self, "posterior_")
        inputs = self._checked(X, reset=False)
        return self._basis(self._standardise(inputs))

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict in the units of y.

        Parameters
        ----------
        X
            Raw inputs, shape (m, columns).
        return_std
            Whether to give standard deviations too, noise included.

        Returns
        -------
        array, or a pair of arrays
            The mean, or (mean, standard deviation).

        Examples
        --------
        >>> from coldpost.estimator import ColdPosteriorRegressor
        >>> model = ColdPosteriorRegressor(lengthscale=1, noise_std=1, prior_variance=1e-20)
        >>> model.fit([[0], [1]], [4, 6]).predict([[2]], return_std=True)
        (array([5.]), array([1.]))
        """
        check_is_fitted(self, "posterior_")
        inputs = self._checked(X, reset=False)
        mean = np.empty(len(inputs))
        std = np.empty(len(inputs))
        inputs_at_once = _FEATURES_AT_ONCE * inputs.shape[1] // len(self.posterior_.mean)
        for rows, block in row_blocks(inputs, inputs_at_once):
            features = self._basis(self._standardise(block))
            prediction = self.posterior_.predict(features)
            mean[rows] = prediction.mean + self._offset
            std[rows] = np.sqrt(prediction.variance)
        return (mean, std) if return_std else mean


@contextmanager
def _naming_X() -> Iterator[None]:
    """Make scikit-learn's errors name the argument that they are about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"X cannot be used. {error}") from None


def _checked_targets(y: ArrayLike | None, n_rows: int) -> Array:
    """Check y, with the errors and warnings that scikit-learn expects for its shape."""
    if y is not None:
        check.require_finite("y", y)
        y = check.real_array("y", y)
    return check.vector("y", column_or_1d(y, warn=True), n_rows, one_per="row of X")


def _checked_groups(groups: Any, n_rows: int) -> Array | None:
    """Number the rows by their group, and warn if the labels look like sample weights."""
    if groups is None:
        return None
    labels = group_labels(groups, n_rows)
    numbers = group_numbers(labels)
    if any(isinstance(label, float | np.floating) and label % 1 != 0 for label in labels):
        warn(
            "groups has values that are not whole numbers. Are they sample weights? The third "
            "argument of fit labels the rows to leave out together, and weights are not "
            "supported. If they are labels, pass them as text."
        )
    return numbers


def _first_of_each(copies: Array | None) -> Array | slice:
    """Return an index that takes one row from each set of copies."""
    if copies is None:
        return slice(None)
    _, first_rows = np.unique(copies, return_index=True)
    return first_rows


def _lengthscale_ranges(inputs: Array) -> list[tuple[float, float]]:
    """Return the usual range, and a shorter one if the rows lie close enough to show detail."""
    shortest, longest = usual_bounds(inputs)
    ranges = [(shortest, longest)]
    spacing = _typical_spacing(inputs)
    if 0 < 2 * spacing < shortest:
        ranges.append((spacing, 2 * shortest))
    return ranges


def _typical_spacing(inputs: Array) -> float:
    """Return the median distance to the nearest other row, in a sample of the distinct rows."""
    stride = math.ceil(len(inputs) / _SPACING_ROWS)
    sample = np.unique(inputs[::stride], axis=0)
    if len(sample) < 2:
        return 0.0
    distances, _ = KDTree(sample).query(sample, k=2)  # the nearest of the two is the row itself
    return float(np.median(distances[:, 1]))


def _mean_and_std(model: Any, X: Any) -> Any:
    """Predict from the innermost estimator, since a wrapper may not pass on `return_std`."""
    if hasattr(model, "best_estimator_"):
        return _mean_and_std(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if hasattr(step, "transform"):  # it may be "passthrough"
                X = step.transform(X)
        return _mean_and_std(model[-1], X)
    try:
        return model.predict(X, return_std=True)
    except TypeError as error:
        if "return_std" not in str(error):
            raise
        raise TypeError(
            f"model is a {type(model).__name__}, which gives no error bars. Pass an estimator "
            "whose predict takes return_std=True, or a fitted pipeline or search that ends in one."
        ) from None


def log_likelihood(model: Any, X: ArrayLike, y: ArrayLike) -> float:
    """Score a model's error bars as well as its mean, which R² alone cannot do.

    Pass it as `scoring` to scikit-learn's searches and cross-validation.

    Parameters
    ----------
    model
        A fitted estimator whose `predict` takes `return_std=True`, or a fitted pipeline or
        search that ends in one.
    X, y
        Held-out inputs and targets.

    Returns
    -------
    float
        The score: the Gaussian log-density of y, averaged over rows. Higher is better.

    Examples
    --------
    >>> from coldpost.estimator import ColdPosteriorRegressor, log_likelihood
    >>> model = ColdPosteriorRegressor(lengthscale=1, noise_std=1, prior_variance=1e-9)
    >>> round(log_likelihood(model.fit([[0], [1]], [4, 6]), [[2]], [5]), 3)
    -0.919
    """
    mean, std = _mean_and_std(model, X)
    errors = check.vector("y", y, len(mean), one_per="row of X") - mean
    return gaussian_score(errors**2, std**2)
