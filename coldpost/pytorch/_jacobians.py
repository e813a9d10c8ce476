"""Differentiate a model's outputs in its trainable weights, for each row on its own."""

import inspect
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import grad
from torch.func import functional_call, jacrev, vmap

from .._inputs import Array
from ._data import Inputs, count_rows, select
from ._precision import Lowering, WithoutHalf, lowered
from ._working_copy import WorkingCopy


class Differentiator:
    """Computes outputs and Jacobians on a working copy, for one pass over the data."""

    def __init__(self, copy: WorkingCopy, lowering: Lowering, may_use_half: bool) -> None:
        self._copy = copy
        self._lowering = lowering
        self._may_use_half = may_use_half
        self._can_vectorise = True

    def outputs(self, row: Inputs) -> Tensor:
        """Return the model's outputs for one row, in the shape that the model gives them."""
        return self._copy.run(self._call, self._copy.weights, row)

    def jacobians(self, rows: Inputs) -> tuple[Array, Array]:
        """Return the Jacobians, shape (rows, outputs, weights), and the outputs."""
        if self._can_vectorise:
            try:
                return self._copy.run(self._all_at_once, rows)
            except RuntimeError:
                # vmap refuses recurrent layers and branches. A real fault recurs below.
                self._can_vectorise = False
        return self._copy.run(self._row_by_row, rows)

    def _call(self, weights: dict[str, Tensor], row: Inputs) -> Tensor:
        """Call the model on one row, as a batch of one."""
        model = self._copy.model
        row = {
            key: lowered(value) if key in self._lowering.inputs else value
            for key, value in row.items()
        }
        if self._lowering.state:
            state = dict(model.named_buffers()) | dict(model.named_parameters()) | weights
            weights = {name: lowered(tensor) for name, tensor in state.items()}

        positional: list[Any] = [value[None] for key, value in row.items() if isinstance(key, int)]
        keywords = {key: value[None] for key, value in row.items() if isinstance(key, str)}
        if keywords and _takes_mapping_whole(model, keywords):
            positional = [keywords]
            keywords = {}
        with WithoutHalf(self._copy.device) if self._may_use_half else nullcontext():
            result = functional_call(model, weights, tuple(positional), keywords)

        outputs = result.get("logits") if isinstance(result, Mapping) else result
        if not isinstance(outputs, Tensor):
            raise TypeError(
                f'model returns a {type(result).__name__}, but must return a tensor or "logits". '
                "Wrap it in a module that returns only the predictions or the logits. A head for "
                "the variance is not supported: all rows share one noise level."
            )
        return outputs

    def _all_at_once(self, rows: Inputs) -> tuple[Array, Array]:
        def outputs_twice(weights: dict[str, Tensor], row: Inputs) -> tuple[Tensor, Tensor]:
            outputs = self._call(weights, row).flatten()
            return outputs, outputs  # jacrev differentiates the first, and passes on the second

        for_one_row = jacrev(outputs_twice, has_aux=True)
        for_each_row = vmap(for_one_row, in_dims=(None, 0))
        with torch.no_grad():  # jacrev differentiates regardless, and nothing else should
            by_tensor, outputs = for_each_row(self._copy.weights, rows)
        blocks = [part.reshape(*outputs.shape, -1).numpy(force=True) for part in by_tensor.values()]
        # Joined by NumPy, whose huge pages are quicker to fill.
        return np.concatenate(blocks, axis=2), outputs.numpy(force=True)

    def _row_by_row(self, rows: Inputs) -> tuple[Array, Array]:
        weights = list(self._copy.weights.values())
        gradients: list[Tensor] = []
        outputs_by_row = []
        for index in range(count_rows(rows)):
            outputs = self._call(self._copy.weights, select(rows, index)).flatten()
            outputs_by_row.append(outputs.detach())
            if not outputs.requires_grad:
                # No trainable weight reaches this row. Tie it to one, so that its slopes are zero.
                outputs = outputs + 0 * weights[0].sum()
            for output in outputs:
                gradients += grad(output, weights, retain_graph=True, materialize_grads=True)
        all_outputs = torch.stack(outputs_by_row).numpy(force=True)
        return flattened(gradients).reshape(*all_outputs.shape, -1), all_outputs


def flattened(tensors: Iterable[Tensor]) -> Array:
    """Put the entries of all the tensors end to end."""
    return np.concatenate([tensor.to_dense().numpy(force=True) for tensor in tensors], axis=None)


def _takes_mapping_whole(model: nn.Module, keywords: dict[str, Tensor]) -> bool:
    """Say whether `forward` has a single parameter, which none of these keywords would fill."""
    parameters = list(inspect.signature(model.forward).parameters.values())
    if len(parameters) != 1:
        return False
    only = parameters[0]
    return only.name not in keywords and only.kind != only.VAR_KEYWORD
