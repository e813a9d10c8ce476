"""The forms in which callers give their data, and how each splits into inputs and targets."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._inputs import Array, check

# A model's positional arguments are held under their positions, and its keywords under their names.
Inputs = dict[int | str, Tensor]

_FORMS = 'Give (x, y), a mapping with "labels", or a DataLoader of either. To predict, omit y.'


def as_batches(data: Any) -> Iterable[Any]:
    """Return the caller's data as batches that can be read more than once."""
    if isinstance(data, Iterator):
        raise TypeError(f"data can be read only once, but is needed twice. {_FORMS}")
    if isinstance(data, torch.utils.data.Dataset) or not isinstance(data, Iterable):
        raise TypeError(f"data is a {type(data).__name__}. {_FORMS}")
    return [data] if _is_one_batch(data) else data


def _is_one_batch(data: Any) -> bool:
    """Tell (x, y) from a list of such pairs: only a pair ends in an array or plain numbers."""
    if not isinstance(data, Sequence) or not data:
        return isinstance(data, Mapping) or hasattr(data, "shape")
    last = data[-1]
    if isinstance(last, tuple | list) and last:
        holds_inputs = isinstance(last[0], Mapping) or getattr(last[0], "shape", ()) != ()
        return not holds_inputs
    return not isinstance(last, Mapping)


def split(batch: Any, keep_integers: bool) -> tuple[Inputs, Array | None]:
    """Check one batch, and return copies of its inputs and of any targets.

    A tensor's integers stay integers. Those of an array or a list become floats, unless
    `keep_integers` says that the model may take them as indices.
    """
    if isinstance(batch, Mapping) and "labels" in batch:
        without_labels = {key: batch[key] for key in batch if key != "labels"}
        batch = (without_labels, batch["labels"])
    items = list(batch) if isinstance(batch, tuple | list) else [batch]
    y = np.array(_checked("y", items.pop())) if len(items) > 1 else None
    arguments = items[0] if items and isinstance(items[0], Mapping) else dict(enumerate(items))
    if not arguments:
        raise TypeError(f"A batch of data has no inputs. {_FORMS}")

    inputs: Inputs = {}
    lengths = [] if y is None else [("y", len(y))]
    for key, value in arguments.items():
        name = key if isinstance(key, str) else "x"
        array = _checked(name, value)
        if array.dtype.kind != "f" and not (keep_integers or isinstance(value, Tensor)):
            array = array.astype(float)
        inputs[key] = torch.as_tensor(np.array(array, dtype=array.dtype.newbyteorder("=")))
        lengths.append((name, len(array)))
    _require_equal(lengths)
    return inputs, y


def positional_name(model: nn.Module, position: int) -> str:
    """Return the name that `forward` gives this argument, or "input 1" and so on if it has none."""
    try:
        parameters = inspect.signature(model.forward).parameters.values()
        names = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    except ValueError:  # a traced module has no signature
        names = []
    return names[position] if position < len(names) else f"input {position + 1}"


def names_of(model: nn.Module, inputs: Inputs) -> tuple[str, ...]:
    """Name each input, whether it was given by position or by keyword."""
    return tuple(key if isinstance(key, str) else positional_name(model, key) for key in inputs)


def refuse_input_taken_for_y(
    model: nn.Module, inputs: Inputs, trained_names: Sequence[str]
) -> None:
    """Refuse a tuple whose last item, which was split off as y, stands where an input belongs."""
    is_positional = 0 in inputs
    if not is_positional:
        return
    next_name = positional_name(model, len(inputs))
    if next_name not in trained_names:
        return
    problem = (
        f"The report was made with the inputs {', '.join(trained_names)}. The last item of a "
        f"tuple is always taken for y, so these new rows lack {next_name}."
    )
    if all(name.isidentifier() for name in trained_names):
        mapping = ", ".join(f'"{name}": {name}' for name in trained_names)
        raise ValueError(f"{problem} Give them as a mapping: linearise(model, {{{mapping}}}).")
    raise ValueError(f"{problem} Give every input, and then a y, which may be all zeros.")


def count_rows(inputs: Inputs) -> int:
    return len(next(iter(inputs.values())))


def select(inputs: Inputs, rows: int | slice) -> Inputs:
    """Return the same row, or rows, of every input."""
    return {key: tensor[rows] for key, tensor in inputs.items()}


def _checked(name: str, value: Any) -> Array:
    """Return `value` as a finite array with at least one row."""
    array = check.real_array(name, value)
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(f"{name} has shape {array.shape}, but needs at least one row.")
    check.require_finite(name, value)
    return array


def _require_equal(lengths: list[tuple[str, int]]) -> None:
    first_name, first_length = lengths[0]
    for name, length in lengths[1:]:
        if length != first_length:
            raise ValueError(f"{name} has {length} rows, but {first_name} has {first_length}.")
