"""The one place where a file becomes a rectangle of cells."""

import csv
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import multimode
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gengm._support.errors import Refusal
from gengm.data.labels import listed
from gengm.files.cells import Sheet
from gengm.files.text import TRUTH, clean, is_number

Rows = dict[int, list[Any]]  # By line, as an editor or a spreadsheet numbers them.
WORKSPACES = ".rdata", ".rda"  # R's files of several named objects.


@dataclass(frozen=True)
class Reader:
    """The user's options for reading, and the notes on what was done with their files.

    ``transpose``, the codes for a ``missing`` value and the rows to ``skip`` under the header
    concern the data alone.
    """

    encoding: str = "utf-8"
    decimal: str | None = None
    transpose: bool = False
    missing: tuple[str, ...] = ()
    skip: int = 0
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Tell the user now, and keep the note for a report."""
        print(f"Note: {text}", file=sys.stderr)
        self.notes.append(text)

    def sheet(self, path: Path, worksheet: str | None = None) -> Sheet:
        """Read a table in any of the formats, without titles or empty rows."""
        return self.table(path, *self.rows(path, worksheet))

    def table(
        self, path: Path, separator: str | None, rows: Rows, titles: int | None = None
    ) -> Sheet:
        """The ``rows`` under their ``titles``. If those are counted already, there is no header."""
        headed = titles is None
        if titles := _count_titles(list(rows.values())) if headed else titles:
            rows = dict(list(rows.items())[titles:])
            self.note(f"The table in {path.name} starts at line {min(rows)}.")
        widest = min(rows) if headed else max(rows, key=lambda line: _extent(rows[line]))
        cells = _rectangle(path, rows, widest)
        return Sheet(path, cells, np.array(list(rows)), separator, self.decimal)

    def rows(self, path: Path, worksheet: str | None) -> tuple[str | None, Rows]:
        """A text file's separator, and the rows that are not empty."""
        separator, suffix = None, path.suffix.lower()
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            rows = self._workbook(path, worksheet)
        elif worksheet is not None and suffix not in WORKSPACES:
            raise Refusal(f"--sheet is for workbooks, and {path} is not one.")
        elif suffix in (".rds", *WORKSPACES):
            from gengm.files.statistics import read_r

            rows = dict(enumerate(read_r(path, worksheet), 1))
        elif suffix in (".sav", ".zsav", ".dta"):
            from gengm.files.statistics import read_spss_or_stata

            rows = dict(enumerate(read_spss_or_stata(path), 1))
        else:
            separator, rows = self._text(path)
        rows = {line: row for line, row in rows.items() if any(map(clean, row))}
        if not rows:
            raise Refusal(f"{path} is empty.")
        return separator, rows

    def _text(self, path: Path) -> tuple[str, Rows]:
        try:
            text = path.read_text(self.encoding).removeprefix("\ufeff")
        except LookupError:
            raise Refusal(f"There is no encoding called {self.encoding!r}.") from None
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise Refusal(
                f"{path} is not {self.encoding} text. Save it as CSV UTF-8 or as a workbook, or "
                "give its encoding, such as --encoding cp1252 or --encoding utf-16."
            )
        lines = text.split("\n")
        separator = _separator([line for line in lines if line.strip()])
        reader, rows, line = _split(lines, separator, strict=True), {}, 1
        try:
            for row in reader:
                rows[line], line = row, reader.line_num + 1
        except csv.Error as error:
            raise Refusal(f"{path}, line {line}: check its quotation marks ({error}).") from None
        return separator, rows

    def _workbook(self, path: Path, worksheet: str | None) -> Rows:
        try:
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                tabs = book.sheets_metadata
                shown = [tab.name for tab in tabs if tab.visible == SheetVisibleEnum.Visible]
                if worksheet not in (None, *book.sheet_names):
                    raise Refusal(f"{path} has no worksheet {worksheet!r}, only {listed(shown)}.")
                for name in [worksheet] if worksheet else shown:
                    tab = book.get_sheet_by_name(name, load_merged_cells=False)
                    if cells := tab.to_python(skip_empty_area=False, preserve_errors=True):
                        break
        except CalamineError:
            raise Refusal(f"{path} is not a readable workbook. Save it again.") from None
        if worksheet is None and len(shown) > 1:
            self.note(f"Of {listed(shown)} in {path.name}, {name!r} is read; see --sheet.")
        rows: Any = enumerate(cells, 1)
        return {line: [getattr(cell, "value", cell) for cell in row] for line, row in rows}


def _split(lines: Sequence[str], separator: str, strict: bool = False) -> Any:
    bare = (s.replace("\t", " ").strip() if separator == " " else s.rstrip(" ") for s in lines)
    ended = (line + "\n" for line in bare)
    return csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(lines: list[str]) -> str:
    """The one that splits most of the last lines, and best turns them into numbers."""
    if lines[1:] and "," not in lines[0] and all(is_number(line.strip()) for line in lines[1:]):
        return "\t"  # One column, whose commas separate nothing.
    scores, last = {}, lines[-30:] if len("".join(lines[-30:])) < 100_000 else lines[-3:]
    for separator in "\t;|, ":  # Of those that tie, the later is likelier to be in the text.
        try:
            rows = [row[:200] for row in _split(last, separator)]
        except csv.Error:  # A whole line is too long for one cell.
            continue
        split = [len(row) > 1 for row in rows]
        if 2 * sum(split) + sum(split[-1:]) > len(rows):  # The last line breaks a tie.
            numbers = [bool(is_number(cell.strip())) for row in rows for cell in row if cell]
            scores[separator] = max(sum(numbers) / max(len(numbers), 1), 0.5)
    if "\t" in scores and len({line.count("\t") for line in lines[-3:]}) == 1:
        scores.pop(" ", None)  # Between regular tabs, a space is part of a label.
    return max(scores, key=scores.__getitem__, default=",")


def _extent(row: list[Any]) -> int:
    return next(k for k in range(len(row), 0, -1) if clean(row[k - 1]))


def _count_titles(rows: list[list[Any]]) -> int:
    """Leading rows that are too short for the table, or comments above its header."""
    usual = max(multimode(len(row) - row.count("") for row in rows[:: 1 + len(rows) // 250]))
    for k, (row, below) in enumerate(pairwise(rows)):
        count = len(row) - row.count("")
        above_text = not any(is_number(c) or c.lower() in TRUTH for c in map(clean, below))
        comment = clean(row[0]).startswith("#") and (above_text or count != usual)
        narrow = count < usual and above_text and _extent(row) < _extent(below)
        if not comment and not narrow and count > min(usual / 2, usual - 2):
            return k
    return len(rows) - 1


def _rectangle(path: Path, rows: Rows, widest: int) -> Any:
    """The rows at the width of line ``widest``, without the columns that are empty throughout."""
    first, *body = rows.values()
    width = _extent(rows[widest])
    # R's write.table gives the column of row labels no cell in the header.
    longer = all(len(row) > len(first) for row in body) and any(row[width] for row in body)
    labels = {clean(row[0]) for row in body if longer}
    if labels and len(labels) == len(body) and all(map(str.isdecimal, filter(is_number, labels))):
        first.insert(0, "")
        width += 1
    for line, row in rows.items():
        if len(row) < width or any(map(clean, row[width:])):
            raise Refusal(
                f"{path}, line {line}: its number of cells is {_extent(row)}, but that of line "
                f"{widest} is {width}. Mend one of these lines, or remove it."
            )
        del row[width:]
    cells = np.array(list(rows.values()), dtype=object)
    used = [any(map(clean, column)) for column in cells.T]
    return cells if all(used) else cells.compress(used, axis=1)
