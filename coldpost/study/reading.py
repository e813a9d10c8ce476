"""Read a numeric CSV file however a spreadsheet saved it, or say why that cannot be done.

`_parse` lists the steps. Until it is labelled, a table's columns are numbered from 0, a blank
cell is NaN, and a cell that is no number is infinity.
"""

import csv
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from .._inputs import Array
from .._numerics.fit_warnings import warn
from ._cells import Row, Sheet, find_separator, parse
from ._header import MISSING as MISSING
from ._header import Header, find_header
from ._refusals import ARGUMENTS, Spelling
from ._refusals import UnreadableFile as UnreadableFile
from ._totals import ends_in_totals, settle_totals, totals_message

Names: TypeAlias = Collection[str]
ENCODINGS = ["utf-8", "cp1252", "latin-1"]

_END_OF_FILE_MARK = "\x1a"  # which some old Windows programs write
_TOP_ROWS = 100  # the rows in which to look for the header
_SAMPLE_CELLS = 500  # the cells on which to try each decimal mark
_LONGEST_QUOTE = 40
_QUOTED_NUMBER_WITH_COMMA = re.compile(r'"[^",]*,[\d.,eE+-]*\d\s*"')


class Options(NamedTuple):
    """How to read a file, as `read_table` describes."""

    decimal: str | None = None
    header: str | None = None
    units_row: bool = False
    drop: Names = ()
    text: Names = ()
    totals: str | None = None

    def is_numeric(self, name: str) -> bool:
        """Say whether the column of this name must hold numbers."""
        return name not in self.drop and name not in self.text


class _Columns(NamedTuple):
    """The positions of a file's columns, by what becomes of them."""

    numeric: list[int]
    text: list[int]
    dropped: list[int]
    leaves_out_index: bool


def _parse(lines: list[str], options: Options, spell: Spelling) -> pd.DataFrame:
    """Turn a file's lines into the table that `read_table` returns."""
    sheet = Sheet(lines, find_separator(lines))
    top = list(islice(sheet.rows(), _TOP_ROWS))
    header = find_header(top, options.header, spell)

    # There is one reading of the file for each decimal mark that it may have.
    marks = _decimal_marks(sheet, top, header, options)
    readings = [sheet.numbers(header.skip, mark) for mark in marks]

    columns = _sort_columns(readings[0], header, options)
    readings = [reading[columns.numeric] for reading in readings]
    readings = _without_units_row(readings, options.units_row, spell)
    table = _only_reading(readings, sheet, header, spell)
    table = _labelled(table, sheet, header, columns)
    return settle_totals(table, options.totals, spell)


def _decimal_marks(sheet: Sheet, top: list[Row], header: Header, options: Options) -> list[str]:
    """Return the decimal mark that suits the first cells best, or both if they tie."""
    sample = [
        cell
        for row in top
        if row.line > header.skip
        for column, cell in enumerate(row.cells)
        if options.is_numeric(header.label(column))
    ]
    if not sample:
        raise UnreadableFile("it needs rows of numbers under its header.")
    if options.decimal is not None:
        return [options.decimal]

    # Where commas split the cells, a decimal comma can only stand inside quotes.
    if sheet.separator == ",":
        lines_with_quotes = (line for line in sheet.lines[header.skip :] if '"' in line)
        if not any(_QUOTED_NUMBER_WITH_COMMA.search(line) for line in lines_with_quotes):
            return ["."]

    failures = {mark: np.isnan(parse(sample[:_SAMPLE_CELLS], mark)).sum() for mark in (".", ",")}
    fewest = min(failures.values())
    return [mark for mark, count in failures.items() if count == fewest]


def _sort_columns(reading: pd.DataFrame, header: Header, options: Options) -> _Columns:
    """Decide which columns are numbers, which are text, and which are left out."""
    has_value = reading.notna().any()
    used = [column for column in reading.columns if has_value[column] or column in header.names]
    numeric = [column for column in used if options.is_numeric(header.label(column))]
    text = [column for column in used if header.label(column) in options.text]
    dropped = [column for column in used if header.label(column) in options.drop]

    leaves_out_index = options.is_numeric(header.label(0)) and _has_unnamed_index(reading, header)
    if leaves_out_index:
        numeric = [column for column in numeric if column != 0]
    return _Columns(numeric, text, dropped, leaves_out_index)


def _has_unnamed_index(reading: pd.DataFrame, header: Header) -> bool:
    """Say whether the first column has no name, and holds distinct whole numbers."""
    if not header.names or 0 in header.names:
        return False
    first_column = reading[0]
    if not _starts_with_numbers(reading):  # a row of units
        first_column = first_column.iloc[1:]
    return bool(first_column.is_unique and (first_column % 1 == 0).all())


def _starts_with_numbers(reading: pd.DataFrame) -> bool:
    return bool(np.isfinite(reading.iloc[0]).any())


def _without_units_row(
    readings: list[pd.DataFrame], units_row: bool, spell: Spelling
) -> list[pd.DataFrame]:
    """Remove a first row that has no numbers, if the user has said that it holds units."""
    if len(readings[0]) <= 1 or any(_starts_with_numbers(reading) for reading in readings):
        return readings
    if not units_row:
        raise UnreadableFile(
            f"line {readings[0].index[0]} has no numbers. "
            f"If it holds units, pass {spell.switch('units_row')}."
        )
    return [reading.iloc[1:] for reading in readings]


class _Cell(NamedTuple):
    """A cell as an error describes it."""

    column: str
    description: str  # such as "line 2, column 'a' has 'n/a'"


def _only_reading(
    readings: list[pd.DataFrame], sheet: Sheet, header: Header, spell: Spelling
) -> pd.DataFrame:
    """Return the reading in which every cell is a number. Refuse if none is, or if two differ."""
    best_first = sorted(readings, key=lambda reading: np.isinf(reading.to_numpy()).sum())
    table = best_first[0]
    values = table.to_numpy()
    rival_values = best_first[-1].to_numpy()

    def first_cell(marked: Array) -> _Cell:
        row_position, column_position = np.argwhere(marked)[0]
        line = table.index[row_position]
        column = table.columns[column_position]
        text = next(row.cell(column) for row in sheet.rows() if row.line == line)
        shown = repr(text[:_LONGEST_QUOTE]) if text else "no value"
        name = header.label(column)
        return _Cell(name, f"line {line}, column {name!r} has {shown}")

    unnamed = ~np.isnan(values) & ~table.columns.isin(header.names)
    if header.names and unnamed.any():
        cell = first_cell(unnamed)
        raise UnreadableFile(
            f"{cell.description}, but the header names no such column. "
            f"Name it, or leave out the column with {spell.drop(cell.column)}."
        )
    if not np.isfinite(values).all():
        cell = first_cell(~np.isfinite(values))
        raise UnreadableFile(
            f"{cell.description}. Every cell must be a plain number with the same decimal mark: "
            "fix the cell, remove its row, or leave out the column with "
            f"{spell.drop(cell.column)}.",
            column=cell.column,
            problem=f"{cell.description}, where a plain number is needed.",
        )
    if np.isfinite(rival_values).all() and (values != rival_values).any():
        cell = first_cell(values != rival_values)
        raise UnreadableFile(
            f"{cell.description}, which is ambiguous: the mark may separate decimals or thousands. "
            f"Pass {spell.decimal_choice()}."
        )
    return table


def _labelled(table: pd.DataFrame, sheet: Sheet, header: Header, columns: _Columns) -> pd.DataFrame:
    """Put back the columns of text, name every column, and record what was left out."""
    for column in columns.text:
        text_by_line = {row.line: row.cell(column) or None for row in sheet.rows()}
        table = table.join(pd.Series(text_by_line, name=column))
    table = table.sort_index(axis=1).rename(columns=header.label)
    table.attrs["has_header"] = bool(header.names)
    table.attrs["unnamed_index"] = columns.leaves_out_index
    table.attrs["left_out"] = [header.label(column) for column in columns.dropped]
    return table


def _lines(path: Path) -> list[str]:
    """Decode a file, and split it at the line ends of any system."""
    text = UnicodeDammit(path.read_bytes(), user_encodings=ENCODINGS).unicode_markup or ""
    text = text.rstrip(_END_OF_FILE_MARK)
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def read_file(path: str | Path, options: Options, spell: Spelling) -> pd.DataFrame:
    """Do the work of `read_table`, with no warnings. Errors `spell` the options that they name."""
    if options.decimal not in (None, ".", ",") or options.header not in (None, "yes", "no"):
        raise ValueError('decimal must be "." or ",", and header must be "yes" or "no".')
    if options.totals not in (None, "drop", "keep", "refuse"):
        raise ValueError(f'totals is {options.totals!r}, but must be "drop", "keep" or "refuse".')
    path = Path(path)
    try:
        return _parse(_lines(path), options, spell)
    except UnreadableFile as error:
        problem = None if error.problem is None else f"{path.name}: {error.problem}"
        message = f"{path.name}: {error}"
        raise UnreadableFile(message, column=error.column, problem=problem) from None
    except (OSError, csv.Error, pd.errors.ParserError) as error:
        raise UnreadableFile(f"{path.name}: {error}.") from None


def read_table(
    path: str | Path,
    decimal: str | None = None,
    *,
    header: str | None = None,
    units_row: bool = False,
    drop: Names = (),
    text: Names = (),
    totals: str | None = None,
) -> pd.DataFrame:
    """Read a CSV file of numbers, skipping titles and blank rows.

    A file that could be read in two ways raises `UnreadableFile`, a `ValueError`, which names
    the argument that settles it. A first column of distinct whole numbers, with no name in the
    header, is the index that pandas or R saved. It is left out, with a warning.

    Parameters
    ----------
    path
        A file split by commas, semicolons, tabs or bars, in UTF-8, UTF-16 or Windows-1252.
    decimal
        The decimal mark, "." or ",".
    header
        "yes" or "no": whether a first row that holds numbers is the header.
    units_row
        Skip a row with no numbers just under the header.
    drop
        Names of columns to leave out. One with no name is "column 1", "column 2" and so on.
    text
        Names of columns to keep as strings, such as group labels.
    totals
        What to do with a last row that is the sum of the others: "drop", "keep" or "refuse".
        By default it is kept, with a warning.

    Returns
    -------
    pandas.DataFrame
        Finite numbers, indexed by line. Its `attrs` hold `has_header`, `unnamed_index`, and the
        columns `left_out` by `drop`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from coldpost.study import read_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "trial.csv")
    ...     _ = path.write_text("dose;note;yield\\n0,5;dry;12\\n1,5;wet;17\\n")
    ...     read_table(path, drop=["note"])
       dose  yield
    2   0.5   12.0
    3   1.5   17.0
    """
    if isinstance(drop, str):
        drop = [drop]
    if isinstance(text, str):
        text = [text]
    options = Options(decimal, header, units_row, drop, text, totals)
    table = read_file(path, options, ARGUMENTS)

    file_name = Path(path).name
    if table.attrs["unnamed_index"]:
        warn(f"{file_name}: left out column 1, an unnamed index. Name it to keep it.")
    if totals is None and ends_in_totals(table):
        warn(f"{file_name}: {totals_message(table, ARGUMENTS)} It has been kept.")
    names_in_file = {*table.columns, *table.attrs["left_out"]}
    for name in sorted({*drop, *text} - names_in_file, key=str):
        warn(f"{file_name} has no column named {name!r}.")
    return table
