"""Split a file's lines into cells, and parse cells as numbers."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._inputs import Array
from ._refusals import UnreadableFile

_SEPARATORS = ";\t|,"  # a comma comes last because it may be a decimal mark
_THOUSANDS_MARKS = " '’\xa0\u202f"  # and whichever of "." and "," is not the decimal mark
_NON_LATIN_DIGIT = re.compile(r"[^\D0-9]")


class Row(NamedTuple):
    """The text of one row's cells, and its line, counted from 1."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that are not blank."""
        return [cell for cell in self.cells if cell]

    def cell(self, column: int) -> str:
        """Return a cell, which is blank if the row ends before it."""
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Sheet:
    """A file's lines, and the character that separates their cells."""

    lines: list[str]
    separator: str

    def rows(self) -> Iterator[Row]:
        """Yield each row that is not blank, as text."""
        ended_lines = (line + "\n" for line in self.lines)
        reader = csv.reader(ended_lines, delimiter=self.separator, skipinitialspace=True)
        for line, cells in enumerate(reader, start=1):
            row = Row(line, [cell.strip() for cell in cells])
            if row.filled:
                yield row

    def numbers(self, skip: int, decimal: str) -> pd.DataFrame:
        """Parse all but the first `skip` lines, into a table that is indexed by line.

        A blank cell is NaN, and one that is no number is infinity.
        """
        n_columns = 1 + max(line.count(self.separator) for line in self.lines)
        table = pd.read_csv(
            io.BytesIO("\n".join(self.lines).encode()),
            sep=self.separator,
            decimal=decimal,
            names=range(n_columns),
            skiprows=skip,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
        # Only the columns that pandas gave up on are parsed cell by cell, which is slow.
        for column in table.select_dtypes(exclude="number"):
            cells = table[column].dropna().astype(str).str.strip()
            cells = cells[cells != ""]
            table[column] = pd.Series(parse(cells, decimal), cells.index).fillna(np.inf)
        lines = table.index + skip + 1
        return pd.DataFrame(table.to_numpy(float), lines).dropna(how="all")


def find_separator(lines: list[str]) -> str:
    """Return the first of the usual separators that most lines contain."""
    if any("\0" in line for line in lines):
        raise UnreadableFile("it is a workbook or other binary file. Save it as CSV in UTF-8.")
    if not any(re.search(r"\w", line) for line in lines):
        raise UnreadableFile("it is empty. Fill it, or move it out of the folder.")
    filled = [line for line in lines if line.strip()]
    for separator in _SEPARATORS:
        if sum(separator in line for line in filled) > len(filled) / 2:
            return separator
    raise UnreadableFile("it needs two or more columns, split by commas, semicolons or tabs.")


def parse(cells: Collection[str], decimal: str) -> Array:
    """Parse cells, giving NaN for any that is not a number with this decimal mark.

    Thousands must come in threes. pandas' own `thousands` does not check, and reads 1,5 as 15.
    """
    other_mark = "," if decimal == "." else "."
    thousands = re.compile(
        rf"^[+−-]?[1-9]\d{{0,2}}([{other_mark}{_THOUSANDS_MARKS}]\d{{3}})+(?!\d)"
    )

    def plainly(cell: str) -> str:
        cell = thousands.sub(_sign_and_digits, cell)
        cell = _NON_LATIN_DIGIT.sub(_latin_digit, cell)
        cell = cell.replace("−", "-")
        cell = cell.replace(other_mark, "?")  # one that is still here must spoil the number
        return cell.replace(decimal, ".")

    plain_cells = [plainly(cell) for cell in cells]
    return np.asarray(pd.to_numeric(plain_cells, errors="coerce"), dtype=float)


def parse_either_way(cells: Collection[str]) -> Array:
    """Parse cells, giving NaN for any that is not a number with either decimal mark."""
    return np.asarray(np.fmax(parse(cells, "."), parse(cells, ",")))


def _sign_and_digits(number: re.Match[str]) -> str:
    return re.sub(r"[^\d−-]", "", number[0])


def _latin_digit(digit: re.Match[str]) -> str:
    return str(int(digit[0]))
