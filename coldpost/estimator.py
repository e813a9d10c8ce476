"""A scikit-learn estimator and its scorer. They need the `sklearn` extra."""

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
    from sklearn.utils import check_random_state, column_or_1d
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    message = "coldpost.estimator needs scikit-learn 1.6 or later: pip install scikit-learn"
    raise ImportError(message) from error

_WAYS_OUT = WaysOut(
    use_exact='set covariance="exact"',
    classifier="cp.diagnose_classifier(model.features(X), y)",
    count_model="cp.diagnose_counts(model.features(X), y)",
    better_fit="Try fewer columns, since irrelevant ones hide the rest, or raise n_features.",
)
_SPACING_ROWS = 1000  # enough to tell how close together the rows lie
_BLOCK = 2**20  # features held at a time while predicting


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
        if "covariance" not in state and "diagnosis_" in state and self.temperature is not None:
            self.diagnosis_ = replace(self.diagnosis_, _temperature_in_use=self.temperature_)

    @property
    def offset_(self) -> float:
        """The mean of y, which `posterior_` leaves out."""
        return self._offset

    def _checked(self, X: ArrayLike, *, reset: bool) -> Array:
        check.require_finite("X", X)  # first, because it names the bad row and column
        table = X if hasattr(X, "columns") else check.real_array("X", X)  # such as a tensor
        try:
            return np.asarray(validate_data(self, table, dtype=np.float64, reset=reset))
        except ValueError as error:
            raise ValueError(f"X cannot be used. {error}") from None

    def _check_settings(self, n_rows: int) -> None:
        if self.covariance not in ("mean_field", "exact"):
            raise ValueError(f'covariance is {self.covariance!r}, not "mean_field" or "exact".')
        if self.temperature is not None:
            check.positive("temperature", self.temperature, or_zero=True)
        width = check.integer("n_features", self.n_features)
        check.require_room("Fitting", n_rows, width, "Lower n_features, or fit a sample of rows.")
        require_solvable(n_rows, width)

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
        if y is not None:
            check.require_finite("y", y)
        column = column_or_1d(y if y is None else check.real_array("y", y), warn=True)
        targets = check.vector("y", column, len(inputs), "row of X")
        labels = [] if groups is None else group_labels(groups, len(inputs))
        numbers = None if groups is None else group_numbers(labels)
        if any(isinstance(label, float | np.floating) and label % 1 for label in labels):
            warn(
                "groups has values that are not whole numbers. Are they sample weights? The third "
                "argument of fit labels the rows to leave out together, and weights are not "
                "supported. If they are labels, pass them as text."
            )

        # X and y still have their own dtypes, which tell a constant column from a varying one.
        self._standardise, self._offset = Standardiser(X), float(targets.mean())
        inputs, targets = self._standardise(inputs), (targets - self._offset) * varies(y, targets)

        copies = copy_numbers(inputs, targets)
        once = slice(None) if copies is None else np.unique(copies, return_index=True)[1]
        found = self._search(inputs[once], targets[once])
        self.lengthscale_, self._basis, fitted = found.lengthscale, found.basis, found.fit
        features = self._basis(inputs)
        warn_about(fitted.spectrum, fitted.hyperparameters, features[once], targets[once])
        self.noise_std_, self.prior_variance_ = fitted.noise_std, fitted.prior_variance
        if copies is not None:
            whole = solve(features, targets, self.noise_std_, self.prior_variance_)
            fitted = Fit(fitted.prior_variance, whole.spectrum, fitted.hyperparameters)

        caller = CallerSettings(
            ways_out=_WAYS_OUT,
            centres_y=True,
            temperature_in_use=self.temperature,
            noise_given=self.noise_std is not None,
            judge_exact=self.covariance == "exact",
            far_rows=self._outlying_inputs(inputs),
            copies_handled=len(targets) - len(targets[once]),
        )
        together = copies if numbers is None else numbers
        report = diagnose_fit(fitted, features, targets, None, groups=together, caller=caller)
        self.diagnosis_ = report
        self.temperature_ = report.temperature if self.temperature is None else self.temperature
        self.posterior_ = report.posterior.at_temperature(self.temperature_)

    def _outlying_inputs(self, inputs: Array) -> Caution | None:
        names = getattr(self, "feature_names_in_", range(inputs.shape[1]))
        distances = (np.abs(column - np.median(column)) for column in inputs.T)
        return next(filter(None, map(outlying_inputs, distances, map(quoted, names))), None)

    def _search(self, inputs: Array, targets: Array) -> LengthscaleSearch:
        if isinstance(self.random_state, np.random.Generator):
            seed = int(self.random_state.integers(2**31 - 1))
        else:
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))

        def make_basis(lengthscale: float) -> Basis:
            return RandomFourierFeatures(self.n_features, inputs.shape[1], lengthscale, seed)

        given = self.noise_std, self.prior_variance
        if self.lengthscale is not None:
            basis = make_basis(self.lengthscale)
            return LengthscaleSearch(self.lengthscale, basis, solve(basis(inputs), targets, *given))
        ranges = _lengthscale_ranges(inputs)
        searches = (best_lengthscale(make_basis, inputs, targets, each, *given) for each in ranges)
        found = max(searches, key=lambda search: search.fit.log_evidence)
        warn_at_edge(found.at_edge, found.lengthscale, "Set lengthscale to go beyond it.")
        return found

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
        return self._basis(self._standardise(self._checked(X, reset=False)))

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
        mean, std = np.empty((2, len(inputs)))
        entries = _BLOCK * inputs.shape[1] // len(self.posterior_.mean)
        for rows, block in row_blocks(inputs, entries):
            prediction = self.posterior_.predict(self._basis(self._standardise(block)))
            mean[rows], std[rows] = prediction.mean + self._offset, np.sqrt(prediction.variance)
        return (mean, std) if return_std else mean


def _lengthscale_ranges(inputs: Array) -> list[tuple[float, float]]:
    """Return the usual range, and a shorter one if the rows lie close enough to show detail."""
    usual = shortest, _ = usual_bounds(inputs)
    sample = np.unique(inputs[:: -(-len(inputs) // _SPACING_ROWS)], axis=0)
    if len(sample) < 2:
        return [usual]
    spacing = float(np.median(KDTree(sample).query(sample, k=2)[0][:, 1]))
    return [usual, (spacing, 2 * shortest)] if 0 < 2 * spacing < shortest else [usual]


def _mean_and_std(model: Any, X: Any) -> Any:
    """Predict from the innermost estimator, since a wrapper may not pass on `return_std`."""
    if hasattr(model, "best_estimator_"):
        return _mean_and_std(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            X = step.transform(X) if hasattr(step, "transform") else X  # it may be "passthrough"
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
    return gaussian_score((check.vector("y", y, len(mean), "row of X") - mean) ** 2, std**2)
