"""The one place where a table's file becomes rows of cells."""

import csv
import io
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import multimode
from typing import Any, NamedTuple

from gengm._support.errors import Refusal
from gengm.files.text import clean, is_number

# Where several fit, the earlier is likelier to be the separator and the later to be in the text.
_SEPARATORS = "\t;|, "
_WORKBOOKS = (".xlsx", ".xlsm")
_NOT_TEXT = (".xls", ".xlsb", ".ods", ".gz", ".zip", ".npy", ".npz", ".rda", ".rdata", ".parquet")


class Row(NamedTuple):
    """The cells of one line, and its number as an editor or a spreadsheet shows it."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """The rows of a file, without titles, empty rows or empty columns, all of one width."""

    path: Path
    rows: list[Row]
    separator: str | None
    decimal: str | None

    @property
    def corner(self) -> bool:
        """Whether the first cell is empty, as it is above row labels."""
        return not self.rows[0].cells[0]


@dataclass(frozen=True)
class Reader:
    """The user's options for reading, and the notes on what was done with their files."""

    encoding: str = "utf-8"
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Tell the user now, and keep the note for a report."""
        print(f"Note: {text}", file=sys.stderr)
        self.notes.append(text)

    def sheet(self, path: Path, worksheet: str | None = None) -> Sheet:
        """Read a text table, a workbook or an R object."""
        if path.suffix.lower() in _NOT_TEXT:
            raise Refusal(f"{path} is in a format that is not read. Save it as CSV or .xlsx.")
        decimal = self.decimal
        if path.suffix.lower() in _WORKBOOKS:
            separator, rows = None, self._workbook(path, worksheet)
        elif worksheet is not None:
            raise Refusal(f"--sheet is for .xlsx workbooks, and {path} is not one.")
        elif path.suffix.lower() == ".rds":
            from gengm.files.rds import read_rds

            separator, decimal, rows = None, ".", _filled(enumerate(read_rds(path), 1))
        else:
            lines = self._lines(path)
            separator = _separator([line for line in lines if line.strip()])
            rows = _filled(_split(path, lines, separator))
        if not rows:
            raise Refusal(f"{path} is empty.")
        if titles := _count_titles(rows):
            self.note(f"The table in {path.name} starts at line {rows[titles].line}.")
        return Sheet(path, _rectangle(path, rows[titles:]), separator, decimal)

    def _lines(self, path: Path) -> list[str]:
        try:
            text = path.read_text(self.encoding)
        except LookupError:
            raise Refusal(f"There is no encoding called {self.encoding!r}.") from None
        except UnicodeError:
            text = None
        if text is None or "\0" in text:
            raise Refusal(
                f"{path} is not {self.encoding} text. Save it as CSV UTF-8, or give its encoding, "
                "such as --encoding cp1252 or --encoding utf-16."
            )
        return io.StringIO(text.removeprefix("\ufeff")).readlines()

    def _workbook(self, path: Path, worksheet: str | None) -> list[Row]:
        import openpyxl

        content = io.BytesIO(path.read_bytes())
        try:
            with warnings.catch_warnings(action="ignore"):  # They are about styles.
                book = openpyxl.load_workbook(content, read_only=True, data_only=True)
                titles = [sheet.title for sheet in book if sheet.sheet_state == "visible"]
                chosen = worksheet or titles[0]
                values = None
                if chosen in book:
                    book[chosen].reset_dimensions()  # Some programs state too small a size.
                    values = list(book[chosen].iter_rows(values_only=True))
        except Exception:  # A damaged file fails in whichever of the parsers meets the damage.
            raise Refusal(f"{path} is not a readable workbook. Save it again.") from None
        if values is None:
            raise Refusal(f"{path} has no worksheet {worksheet!r}, only {titles}.")
        if worksheet is None and len(titles) > 1:
            self.note(f"Of the worksheets {titles} in {path.name}, the first is read; see --sheet.")
        width = max(map(len, values), default=0)
        cells = (["" if value is None else str(value) for value in row] for row in values)
        return _filled(enumerate((row + [""] * (width - len(row)) for row in cells), 1))


def _separator(lines: list[str]) -> str:
    """The one that splits most of the last lines, and best turns them into numbers."""
    if lines[1:] and "," not in lines[0] and all(is_number(line.strip()) for line in lines[1:]):
        return "\t"  # One column, whose commas separate nothing.
    scores = {}
    for separator in _SEPARATORS:
        try:
            rows = list(_cells(lines[-30:], separator))
        except csv.Error:
            continue
        split = [len(row) > 1 for row in rows]
        if 2 * sum(split) + sum(split[-1:]) > len(rows):  # The last line breaks a tie.
            numbers = [is_number(cell.strip()) for row in rows for cell in row if cell]
            share = sum(numbers) / max(len(numbers), 1)
            scores[separator] = share if share > 0.5 else 0.0
    return max(scores, key=scores.__getitem__, default=",")


def _cells(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _split(path: Path, lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader, line = _cells((text.rstrip(" \n") + "\n" for text in lines), separator, True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise Refusal(f"{path}, line {line}: check its quotation marks ({error}).") from None


def _filled(rows: Iterable[tuple[int, list[str]]]) -> list[Row]:
    cleaned = (Row(line, [clean(cell) for cell in cells]) for line, cells in rows)
    return [row for row in cleaned if any(row.cells)]


def _extent(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return next(k for k in range(len(cells), 0, -1) if cells[k - 1])


def _count_titles(rows: list[Row]) -> int:
    """Leading rows that are too short for the table, or comments above its header."""
    filled = [len(row.cells) - row.cells.count("") for row in rows]
    usual = max(multimode(filled))
    for k, (row, below) in enumerate(pairwise(rows)):
        above_text = not any(map(is_number, below.cells))
        if row.cells[0].startswith("#") and (above_text or filled[k] != usual):
            continue
        if filled[k] < usual and above_text and _extent(row.cells) < _extent(below.cells):
            continue
        if filled[k] > min(usual / 2, usual - 2):
            return k
    return len(rows) - 1


def _rectangle(path: Path, rows: list[Row]) -> list[Row]:
    """The rows at the width of the first, without the columns that are empty throughout."""
    first, body = rows[0], rows[1:]
    width = _extent(first.cells)
    # R's write.table gives the column of row labels no cell in the header.
    longer = all(len(row.cells) > len(first.cells) for row in body)
    if longer and any(row.cells[width] for row in body) and _could_be_labels(body):
        first, width = Row(first.line, ["", *first.cells]), width + 1
    for row in body:
        if len(row.cells) < width or _extent(row.cells) > width:
            raise Refusal(
                f"{path}, line {row.line}: its number of cells is {_extent(row.cells)}, but that "
                f"of line {first.line} is {width}. Mend one of these lines, or remove it."
            )
    rows = [first, *body]
    used = [j for j in range(width) if any(row.cells[j] for row in rows)]
    return [Row(row.line, [row.cells[j] for j in used]) for row in rows]


def _could_be_labels(body: list[Row]) -> bool:
    labels = [row.cells[0] for row in body]
    fractions = any(is_number(label) and not label.isdecimal() for label in labels)
    return len(set(labels)) == len(labels) and not fractions
