"""A table of observations: named columns, perhaps behind row labels."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.labels import quote
from gengm.files.numbers import numbers, require_complete
from gengm.files.sheets import Reader, Row, Sheet
from gengm.files.text import is_missing, is_number, key, respell, to_number

# What pandas, readr and others call a column of row labels that they read without a name.
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|(?i:row[._ ]?names?)")
_FROM_R = re.compile(r"X(\.\d+)?")  # R's read.csv does the same, but X may be a variable.
_IDENTIFIER = re.compile(r"(?i:id|index|level_0|row|name|sample|subject|.*[._ ]id)|.*[a-z]I[Dd]")
_LIKE_A_NUMBER = re.compile(r"\W*\d[\d.,'’\s]*\W*(\s\D+)?|(?i:[-+]?inf|true|false)")
_TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average")


@dataclass(frozen=True)
class Table:
    """A sheet whose first row names the columns."""

    sheet: Sheet

    @property
    def names(self) -> list[str]:
        """The header's cells."""
        return self.sheet.rows[0].cells

    @cached_property
    def body(self) -> list[Row]:
        """The rows under the header."""
        return self.sheet.rows[1:]

    def column(self, j: int) -> list[str]:
        """The cells of column ``j``."""
        return [row.cells[j] for row in self.body]

    def find(self, wanted: Sequence[str]) -> list[int]:
        """The position of each ``wanted`` name, which must stand in the header exactly once."""
        path, counts = self.sheet.path, Counter(self.names)
        if absent := [name for name in wanted if name not in counts]:
            spare = [name for name in counts.keys() - set(wanted) if name]
            close = difflib.get_close_matches(absent[0], spare, n=1)
            hint = f"Its header, line {self.sheet.rows[0].line}, has {listed(self.names)}."
            hint = f"Did you mean {close[0]!r}?" if close else hint
            raise Refusal(f"{path} has no column {listed(absent)}. {hint}")
        for name in wanted:
            if not name:
                raise Refusal(f"{path} has a column without a name. Name it, or remove it.")
            if counts[name] > 1:
                raise Refusal(
                    f"{path} has {counts[name]} columns called {name!r}. Give each its own name."
                )
        position = {name: j for j, name in enumerate(self.names)}
        return [position[name] for name in wanted]


def listed(names: Sequence[str]) -> str:
    """The first few ``names``, for a message."""
    return quote(tuple(names), range(len(names)), most=4)


def read_observations(
    reader: Reader,
    path: Path,
    wanted: Sequence[str] = (),
    *,
    others: bool = True,
    ignore: Sequence[str] = (),
    worksheet: str | None = None,
    row_labels: bool | None = None,
    drop_incomplete: bool = False,
) -> pd.DataFrame:
    """The ``wanted`` columns, and then the ``others`` that are neither labels nor ignored.

    The index holds the row labels. Without any it counts the rows, or holds their line numbers if
    some were dropped.
    """
    table = Table(reader.sheet(path, worksheet))
    table.names[:] = respell(table.names, list(dict.fromkeys([*wanted, *ignore])))
    _require_header(table, wanted)
    columns = table.find(wanted)
    table.find([name for name in ignore if name not in table.names])
    if both := [name for name in ignore if name in wanted]:
        raise Refusal(f"{listed(both)} cannot be both used and ignored.")
    labels = _label_columns(table, set(columns), row_labels)
    if others:
        taken = {*wanted, *ignore}
        rest = [name for j, name in enumerate(table.names) if j not in labels and name not in taken]
        columns += table.find(rest)
        leading = min(set(range(len(table.names) + 1)) - set(labels))
        if row_labels is None and leading in columns[len(wanted) :]:
            _require_no_counter(table, leading)
        if labels:
            which = " and ".join(
                repr(table.names[j]) if table.names[j] else "column 1" for j in labels
            )
            reader.note(f"The row labels of {path.name}, in {which}, are not used as variables.")
    frame = _frame(table, columns, drop_incomplete, can_ignore=others)
    complete = frame.dropna()
    if complete.empty:
        raise Refusal(f"{path} has no complete row of numbers.")
    if drop_incomplete:
        reader.note(f"Dropped {len(frame) - len(complete)} of {len(frame)} rows as incomplete.")
    if labels:
        index = pd.Index(table.column(labels[-1]), name=table.names[labels[-1]])
    elif len(complete) < len(frame):
        index = pd.Index([row.line for row in table.body], name="line")
    else:
        return complete
    return complete.set_axis(index[complete.index])


def _frame(table: Table, columns: list[int], incomplete: bool, can_ignore: bool) -> pd.DataFrame:
    names = [table.names[j] for j in columns]
    rows = [Row(line, [cells[j] for j in columns]) for line, cells in table.body]
    shown = [repr(name) for name in names]
    advice = (
        "Mend it, code categories as 0/1 columns, or use --ignore." if can_ignore else "Mend it."
    )
    values = numbers(table.sheet, rows, shown, advice)
    if empty := [names[j] for j in np.flatnonzero(np.isnan(values).all(axis=0))]:
        way_out = " Leave it out with --ignore." * can_ignore
        raise Refusal(f"{table.sheet.path} has no values in column {listed(empty)}.{way_out}")
    if not incomplete:
        advice = "Fill in what is missing, or add --drop-incomplete."
        require_complete(table.sheet, rows, shown, values, advice)
    return pd.DataFrame(values, columns=names)


def _require_header(table: Table, wanted: Sequence[str]) -> None:
    """Numbers count as names if they are asked for, or evenly spaced as wavelengths are."""
    path, names = table.sheet.path, table.names
    if not table.body:
        raise Refusal(f"{path} has a header but no rows.")
    cells = [cell for cell in names[1:] if not is_missing(cell)]
    if not cells or not all(map(is_number, cells)) or set(wanted) & set(names):
        return
    steps = np.diff([to_number(cell) for cell in names if is_number(cell)])
    regular = len(steps) > 2 and steps[0] and np.allclose(steps, steps[0], rtol=0.01, atol=0)
    if not regular and cells != [str(k + bool(names[0])) for k in range(len(cells))]:
        raise Refusal(
            f"{path}, line {table.sheet.rows[0].line}: numbers stand where the columns' names "
            "should. Add a line of names above them."
        )


def _label_columns(table: Table, variables: set[int], row_labels: bool | None) -> list[int]:
    """The columns that say which sample a row is. ``row_labels`` is the user's word on it."""
    path, last = table.sheet.path, table.body[-1]
    if row_labels and 0 in variables:
        raise Refusal(f"{table.names[0]!r} cannot be both a variable and the row labels.")
    if row_labels is False:
        return []
    labels = [0] if row_labels else []
    for j in range(len(labels), len(table.names)):
        if j not in variables and _holds_labels(table, j, leading=j == len(labels)):
            labels.append(j)
    for j in labels:
        if key(last.cells[j]) in _TOTALS:
            raise Refusal(
                f"{path}, line {last.line}: {last.cells[j]!r} is a summary. Remove the line."
            )
    return labels


def _holds_labels(table: Table, j: int, leading: bool) -> bool:
    """A telling name counts anywhere, and the cells alone only ahead of all variables."""
    name, cells = table.names[j], table.column(j)
    if _UNNAMED.fullmatch(name):
        return j == 0 or bool(name)
    if _IDENTIFIER.fullmatch(name):
        return not any(is_number(cell) and to_number(cell) % 1 for cell in cells)
    if not leading:
        return False
    if _FROM_R.fullmatch(name):
        return cells == [str(k + 1) for k in range(len(cells))] or _are_names(cells)
    return _are_names(cells)


def _are_names(cells: list[str]) -> bool:
    """Text that differs in every row; repeated text is a factor, which must not vanish unseen."""
    numeric = any(is_number(c) or is_missing(c) or _LIKE_A_NUMBER.fullmatch(c) for c in cells)
    return not numeric and len(set(cells)) == len(cells)


def _require_no_counter(table: Table, j: int) -> None:
    """Whole numbers that rise or skip none may be a dose or a year, or may number the rows."""
    cells = table.column(j)
    if len(cells) < 5 or not all(cell.isdecimal() for cell in cells):
        return
    name, values = table.names[j], np.array(cells, dtype=float)
    steps = np.diff(np.sort(values) if _FROM_R.fullmatch(name) else values)
    if (steps > 0).all() or (np.diff(np.sort(values)) == 1).all():
        keep = "--row-labels" if j else "--no-row-labels"
        raise Refusal(
            f"Column {name!r} of {table.sheet.path} ({cells[0]}, {cells[1]}, ...) may only "
            f"number the rows. If so add --ignore {name!r}; if it is a variable, add {keep}."
        )


def read_regression(
    reader: Reader, path: Path, responses: list[str], **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """``X`` and ``Y``. The ``options`` are those of `read_observations`."""
    if not responses:
        raise Refusal("--responses must name at least one column.")
    table = read_observations(reader, path, responses, **options)
    if table.shape[1] == len(responses):
        raise Refusal(
            f"{path} has no column left to be a predictor. For the graph of all its columns, use "
            "gengm graph."
        )
    if len(table) < 2:
        raise Refusal(f"{path} has one row, and a model needs two or more.")
    return table.drop(columns=responses), table[responses]
