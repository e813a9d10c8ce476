"""Turn lists, frames and tensors into arrays of real numbers, without importing their libraries."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .arrays import EPSILON, Array

_REAL_KINDS = "biuf"  # NumPy's codes for booleans, signed and unsigned integers, and floats
_DATES = datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64
# How the names of types begin, in lower case, in NumPy, pandas, polars and PyTorch.
_DATE_TYPES = ("date", "time", "duration", "period")
# The relative spacing of each type that is coarser than float64.
_EPSILONS = {"float32": 2**-23, "float[pyarrow]": 2**-23, "float16": 2**-10, "bfloat16": 2**-7}
# A few operations leave a constant column with a range of this many units in its last place.
_ROUNDING_UNITS = 4

FILL_OR_DROP = "Drop those rows or fill the values in."
_CONVERT_DATES = "Convert dates and durations to numbers, such as days since the first row."


def shortened(text: str, limit: int = 60) -> str:
    """Cut a user's text to `limit` characters."""
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def quoted(value: Any) -> str:
    """Show a user's value in a message."""
    return shortened(repr(value))


def listed(items: Array | Sequence[object], limit: int = 5) -> str:
    """Name the first few items in a message, and count the rest."""
    named = ", ".join(str(item) for item in items[:limit])
    if len(items) <= limit:
        return named
    return f"{named} and {len(items) - limit:,} more"


def place(value: Any, index: tuple[Any, ...]) -> str:
    """Name the entry at `index` by its row, and by its column's label if `value` has labels."""
    row = index[0] if index else 0
    if len(index) < 2:
        series_name = getattr(value, "name", None)
        if series_name:
            return f"row {row} of column {quoted(series_name)}"
        return f"row {row}"
    labels = getattr(value, "columns", None)
    column = int(index[1]) if labels is None else list(labels)[index[1]]
    return f"row {row}, column {quoted(column)}"


def is_null(cell: Any) -> bool:
    """Say whether a cell is None or pandas' NA."""
    return cell is None or type(cell).__name__ == "NAType"


def varies(value: Any, array: Array) -> Array:
    """Say which columns of `array` change by more than the rounding of `value`, its source."""
    epsilons = np.array([_EPSILONS.get(name, EPSILON) for name in _type_names(value)])
    low = array.min(axis=0).astype(float)
    high = array.max(axis=0).astype(float)
    # Judged against each column's own size, so that small units survive.
    size = np.maximum(-low, high)
    return np.asarray(high - low > _ROUNDING_UNITS * size * epsilons)


def real_array(name: str, value: Any) -> Array:
    """View `value` as an array of real numbers of any shape, copying only if it must."""
    if type(value) is np.ndarray and value.dtype.kind in _REAL_KINDS:
        return value
    if issparse(value):
        raise TypeError(f"{name} is sparse, but must be dense. Call .toarray() on it.")
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        first_masked = tuple(np.argwhere(np.ma.getmaskarray(value))[0])
        where = place(value, first_masked)
        raise ValueError(f"{name} has a masked entry at {where}. {FILL_OR_DROP}")
    _refuse_dates(name, value)

    if _is_frame_of_mixed_numbers(value):
        return np.asarray(value.to_numpy(dtype=np.float64, na_value=np.nan))
    if _is_tensor(value):
        value = value.detach().cpu()
        if _type_names(value) == ["bfloat16"]:  # which NumPy lacks
            value = value.float()
    elif isinstance(value, list | tuple) and value and _is_tensor(value[0]):
        value = [real_array(name, row) for row in value]

    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} has rows of unequal length. Give a rectangular array.") from None
    if array.dtype.kind == "c":
        first_complex = np.unravel_index(np.argmax(array.imag != 0), array.shape)
        where = place(value, first_complex)
        raise ValueError(f"Complex data not supported: {name} is complex at {where}. Give reals.")
    if array.dtype.kind not in _REAL_KINDS:
        _refuse_dates(name, array)
        return _cell_by_cell(name, value)
    return array


def _type_names(value: Any) -> list[str]:
    """Return the name of each column's type for a frame, or one name for anything else."""
    is_frame = hasattr(value, "columns") and hasattr(value, "dtypes")
    types = value.dtypes if is_frame else [getattr(value, "dtype", "")]
    return [str(dtype).lower().removeprefix("torch.") for dtype in types]


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "detach")


def _is_frame_of_mixed_numbers(value: Any) -> bool:
    """Say whether this is a numeric pandas frame, of which NumPy would make slow objects."""
    if not hasattr(value, "iloc") or value.ndim != 2:
        return False
    dtypes = list(value.dtypes)
    if len(set(dtypes)) < 2 and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return False
    return all(getattr(dtype, "kind", "O") in _REAL_KINDS for dtype in dtypes)


def _refuse_dates(name: str, value: Any) -> None:
    """Refuse dates by their type, before polars can turn them into numbers."""
    for column, type_name in enumerate(_type_names(value)):
        if type_name.startswith(_DATE_TYPES):
            index = (0, column) if hasattr(value, "columns") else ()
            where = place(value, index)
            raise TypeError(f"{name} has a date or duration at {where}. {_CONVERT_DATES}")


def _cell_by_cell(name: str, value: Any) -> Array:
    """Convert Python objects to floats, or name the first that is not a number."""
    cells = np.asarray(value, dtype=object)
    converted = np.empty(cells.shape)
    for index, cell in np.ndenumerate(cells):
        if isinstance(cell, str | bytes):
            raise TypeError(
                f"{name} has text ({quoted(cell)}) at {place(value, index)}. Convert dates and "
                "durations to numbers, such as days since the first row, and categories to "
                "indicator columns (pandas.get_dummies). Or drop that column."
            )
        if isinstance(cell, _DATES):
            raise TypeError(f"{name} has {quoted(cell)} at {place(value, index)}. {_CONVERT_DATES}")
        try:
            converted[index] = np.nan if is_null(cell) else float(cell)
        except TypeError as error:
            raise TypeError(
                f"{name} has {quoted(cell)} at {place(value, index)} ({error}). "
                "Convert that column to real numbers, or drop it."
            ) from None
    return converted
