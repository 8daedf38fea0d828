"""Cells as numbers, with messages that point at the line and the column."""

import re
from collections.abc import Sequence

import numpy as np

from gengm._support.arrays import Array
from gengm._support.errors import Refusal
from gengm.files.sheets import Row, Sheet
from gengm.files.text import is_missing, is_number, to_number

_TRUTH = {"true": 1.0, "false": 0.0}
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_MARKS = {".": "point", ",": "comma"}


def numbers(sheet: Sheet, rows: Sequence[Row], columns: Sequence[str], advice: str) -> Array:
    """The cells of ``rows``, one for each of ``columns``, with NaN where a value is missing.

    ``advice`` is the way out for a column that holds text.
    """
    mark = sheet.decimal or _decimal_mark(sheet, rows)
    other = "," if mark == "." else "."

    def read(cell: str, line: int, column: str) -> float:
        if is_missing(cell):
            return np.nan
        if cell.lower() in _TRUTH:
            return _TRUTH[cell.lower()]
        if is_number(cell) and other not in cell and np.isfinite(value := to_number(cell)):
            return value
        where = f"{sheet.path}, line {line}, column {column}: {cell[:40]!r}"
        if other in cell and is_number(cell.replace(other, "")):
            raise Refusal(
                f"{where} has a {_MARKS[other]}, but the decimal mark here is a {_MARKS[mark]}. "
                "Use one mark throughout, and no separator of thousands."
            )
        raise Refusal(f"{where} is not a finite number. {advice}")

    values = np.empty((len(rows), len(columns)))
    for target, (line, cells) in zip(values, rows, strict=True):
        if not _read_plain(cells, mark, other, target):
            target[:] = [read(cell, line, name) for cell, name in zip(cells, columns, strict=True)]
    return values


def require_complete(
    sheet: Sheet, rows: Sequence[Row], columns: Sequence[str], values: Array, advice: str
) -> None:
    """Name the first missing cells, if ``values`` has any."""
    missing = np.argwhere(np.isnan(values))
    if len(missing):
        shown = "; ".join(f"line {rows[i].line}, column {columns[j]}" for i, j in missing[:3])
        more = f"; and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise Refusal(f"{sheet.path} has no value in {shown}{more}. {advice}")


def _read_plain(cells: list[str], mark: str, other: str, target: Array) -> bool:
    """Fill ``target`` in one step, if every cell is an ordinary number."""
    text = "".join(cells)
    if other in text or "_" in text:
        return False
    try:
        target[:] = cells if mark == "." else [cell.replace(",", ".") for cell in cells]
    except ValueError:
        return False
    return bool(np.isfinite(target).all())


def _decimal_mark(sheet: Sheet, rows: Sequence[Row]) -> str:
    """The mark of the first number that settles it: ``1,234`` could be a thousand and more."""
    usual, doubtful = "," if sheet.separator == ";" else ".", None
    for line, cells in rows:
        for cell in cells:
            mark = "," if "," in cell else "." if "." in cell else None
            if mark is None or not is_number(cell):
                continue
            if not _GROUPED.fullmatch(cell):
                return mark
            if mark != usual:
                doubtful = doubtful or (line, cell, mark)
    if doubtful is None:
        return usual
    line, cell, mark = doubtful
    raise Refusal(
        f"{sheet.path}, line {line}: the {_MARKS[mark]} in {cell!r} could mark decimals or "
        f"thousands. For decimals add --decimal '{mark}', and otherwise remove it."
    )
