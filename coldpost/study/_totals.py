"""Notice a last row that holds a spreadsheet's totals."""

import numpy as np
import pandas as pd

from ._refusals import Spelling, UnreadableFile

_LEAST_ROWS = 4  # in a shorter table, the last row may well be the sum by chance
_TOLERANCE = 0.01  # a spreadsheet rounds both the totals and the cells above them


def ends_in_totals(table: pd.DataFrame) -> bool:
    """Say whether the last row is the sum of the others, in every column of numbers."""
    values = table.select_dtypes("number").to_numpy()
    if len(values) < _LEAST_ROWS or not values.any():
        return False
    return np.allclose(values[-1], values[:-1].sum(axis=0), rtol=_TOLERANCE, atol=0)


def totals_message(table: pd.DataFrame, spell: Spelling) -> str:
    """Describe the doubt about the last row, and the option that settles it."""
    return (
        f"line {table.index[-1]} is ambiguous: it is the sum of the rows above, so it may be a "
        f"row of totals. Pass {spell.option('totals', 'drop')} or {spell.option('totals', 'keep')}."
    )


def settle_totals(table: pd.DataFrame, totals: str | None, spell: Spelling) -> pd.DataFrame:
    """Drop or refuse a row of totals, if `totals` is "drop" or "refuse". Otherwise keep it."""
    if totals not in ("drop", "refuse") or not ends_in_totals(table):
        return table
    if totals == "refuse":
        raise UnreadableFile(totals_message(table, spell))
    return table.iloc[:-1]
