"""A generalised linear model's most probable weights, and the α that its evidence prefers."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg

from .._inputs import Array
from .._numerics.spectrum import svd
from ..diagnosis.progress import progress
from .likelihoods import Discrete

_HOPELESS = 10.0  # nats below the best evidence so far, where the scan over α turns back
_WIDEST = 10  # decades: the bound on an output's prior variance
_MOST_NEWTON_STEPS = 500
_MOST_HALVINGS = 200  # of one step


class Bound(Enum):
    """An end of the search for α."""

    LOWER = auto()
    UPPER = auto()


class Mode(NamedTuple):
    """The most probable weights, of shape (C, d), and the prior variance that they are under."""

    weights: Array
    prior_variance: float
    bound: Bound | None = None  # if the evidence set α, and was highest there


class LinearModel(NamedTuple):
    """Labels or counts, whose outputs are features @ weights.T + offset. Weights are (C, d)."""

    likelihood: Discrete
    features: Array
    y: Array
    offset: Array  # (n, 1)
    n_outputs: int

    def fit(self, prior: float | None) -> Mode:
        """Find the mode under the `prior` variance α, or under the evidence's α if that is None."""
        # Newton's method is well conditioned along the features' principal axes.
        left, singular, axes = svd(self.features)
        rank = max(1, int(np.count_nonzero(singular)))
        rotated = self._replace(features=left[:, :rank] * singular[:rank])
        if prior is None:
            mode = _PriorSearch(rotated).run()
        else:
            mode = Mode(rotated.most_probable(prior), prior)
        return mode._replace(weights=mode.weights @ axes[:rank])

    def outputs(self, weights: Array) -> Array:
        """Return the logits or the log rates, of shape (n, C)."""
        return np.asarray(self.features @ weights.T + self.offset)

    def penalised_loss(self, weights: Array, prior: float) -> float:
        """Return the negative log posterior, up to a constant."""
        penalty = float(np.sum(weights**2)) / (2 * prior)
        return self.likelihood.loss(self.y, self.outputs(weights)) + penalty

    def most_probable(self, prior: float, start: Array | None = None) -> Array:
        """Minimise the penalised loss by Newton's method, halving a step until the loss falls."""
        weights = np.zeros((self.n_outputs, self.features.shape[1])) if start is None else start
        loss = self.penalised_loss(weights, prior)
        for _ in range(_MOST_NEWTON_STEPS):
            step, promised_fall = self._newton_step(weights, prior)
            if promised_fall < 1e-12 * loss:  # too small for the loss to show
                return weights - step
            for _ in range(_MOST_HALVINGS):
                new_loss = self.penalised_loss(weights - step, prior)
                if new_loss < loss:
                    break
                step /= 2
            else:
                return weights  # rounding hides any further fall
            weights = weights - step
            loss = new_loss
        raise ValueError("The fit did not converge. Rescale features, or lower prior_variance.")

    def _newton_step(self, weights: Array, prior: float) -> tuple[Array, float]:
        """Return Λ⁻¹·gradient, by conjugate gradients, and the fall in loss that it promises."""
        features = self.features
        expected = self.likelihood.expected(self.outputs(weights))
        observed = self.likelihood.observed(self.y, self.n_outputs)
        gradient = ((expected - observed).T @ features + weights / prior).ravel()

        def times_precision(direction: Array) -> Array:
            shifts = features @ direction.reshape(weights.shape).T
            pulls = self.likelihood.times_hessian(expected, shifts)
            return np.asarray((pulls.T @ features).ravel() + direction / prior)

        # One preconditioner for all classes keeps their weights summing to 0, as the optimum's do.
        curvatures = self.likelihood.curvatures(expected).mean(axis=1)
        diagonal = curvatures @ features**2 + 1 / prior
        preconditioner = diags_array(1 / np.tile(diagonal, self.n_outputs))
        precision = LinearOperator((weights.size, weights.size), times_precision, dtype=float)
        step, _ = cg(precision, gradient, rtol=1e-3, M=preconditioner)
        return step.reshape(weights.shape), float(gradient @ step) / 2

    def log_evidence(self, weights: Array, prior: float) -> float:
        """Return log p(y | w) − ‖w‖²/2α − ½ log det(αΛ) at the mode, up to a constant."""
        features = self.features
        d = features.shape[1]
        expected = self.likelihood.expected(self.outputs(weights))
        blocks = [slice(output * d, (output + 1) * d) for output in range(self.n_outputs)]

        # αΛ has a d × d block for each pair of outputs. Cholesky reads only the lower ones.
        precision = np.zeros((weights.size, weights.size), order="F")
        for column, unit_shift in enumerate(np.eye(self.n_outputs)):
            hessians = prior * self.likelihood.times_hessian(expected, unit_shift)
            for row in range(column, self.n_outputs):
                precision[blocks[row], blocks[column]] = (features.T * hessians[:, row]) @ features
        precision[np.diag_indices(weights.size)] += 1

        root = linalg.cholesky(precision, lower=True, overwrite_a=True)
        return -self.penalised_loss(weights, prior) - float(np.log(np.diag(root)).sum())


class _PriorSearch:
    """Finds the α with the highest evidence: a scan by factors of ten, and then a refinement.

    α is measured in decades from the value that gives an output a prior variance of 1.
    """

    def __init__(self, model: LinearModel) -> None:
        self._model = model
        self._unit = len(model.features) / float(np.sum(model.features**2))
        self._modes: dict[float, Mode] = {}
        self._log_evidences: dict[float, float] = {}
        self._bar = progress("Choosing prior_variance")

    def run(self) -> Mode:
        lowest = -math.ceil(math.log10(100 * len(self._model.features)))
        bounds: dict[float, Bound] = {lowest: Bound.LOWER, _WIDEST: Bound.UPPER}
        with self._bar:
            self._scan(range(_WIDEST + 1))
            self._scan(range(-1, lowest - 1, -1))
            bound = bounds.get(self._best)
            if bound is None:
                minimize_scalar(
                    lambda decades: -self._try(decades),
                    bounds=(self._best - 1, self._best + 1),
                    method="bounded",
                    options={"xatol": 1e-3},
                )
        return self._modes[self._best]._replace(bound=bound)

    @property
    def _best(self) -> float:
        return max(self._log_evidences, key=lambda decades: self._log_evidences[decades])

    def _try(self, decades: float) -> float:
        """Fit under this prior, starting from the nearest fit so far. Return its log evidence."""
        start = None
        if self._modes:
            nearest = min(self._modes, key=lambda other: abs(other - decades))
            start = self._modes[nearest].weights
        prior = self._unit * 10.0**decades
        weights = self._model.most_probable(prior, start)
        self._modes[decades] = Mode(weights, prior)
        self._log_evidences[decades] = self._model.log_evidence(weights, prior)
        self._bar.update()
        return self._log_evidences[decades]

    def _scan(self, steps: range) -> None:
        """Try each prior in turn, until the evidence has fallen too far to recover."""
        for decades in steps:
            log_evidence = self._try(decades)
            behind = self._log_evidences[self._best] - log_evidence
            # A wider prior can win back no more than the loss that is left. Going down, the
            # loss grows, so it is `_HOPELESS` that ends the scan.
            mode = self._modes[decades]
            loss_left = self._model.penalised_loss(mode.weights, mode.prior_variance)
            if behind > min(_HOPELESS, loss_left):
                return
