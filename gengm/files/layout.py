"""Which rows and columns of a table are data, and which are its header, labels and summaries."""

import re
from itertools import takewhile
from typing import Any

import numpy as np
from fastnumbers import try_array

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.files.cells import Sheet
from gengm.files.text import MISSING, clean, is_number, key

# What pandas, readr and others call a column of row labels that they read without a name.
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|(?i:row[._ ]?names?)")
_FROM_R = re.compile(r"X(\.\d+)?")  # R's read.csv does the same, but X may be a variable.
_IDENTIFIER = re.compile(r"(?i:id|index|level_0|row|name|sample|subject|.*[._ ]id)|.*[a-z]I[Dd]")
_LIKE_A_NUMBER = re.compile(r"\W*\d[\d.,'’\s]*\W*(\s\D+)?|(?i:[-+]?inf|true|false)")
_SUMMARIES = ("total", "totals", "grandtotal", "sum", "mean", "average", "median")


def require_header(sheet: Sheet, asked_for: bool) -> None:
    """One row of names. Numbers count if they are asked for, or are an axis like wavelengths."""
    names, where = sheet.names, f"{sheet.path}, line"
    if len(sheet.cells) < 2:
        raise Refusal(f"{sheet.path} has a header but no rows.")
    cells = [cell for cell in names[1:] if cell.lower() not in MISSING]
    if cells and all(map(is_number, cells)):
        counting = cells == [str(k + bool(names[0])) for k in range(len(cells))]
        if not (asked_for or counting or _is_axis(sheet, 0) or _has_ids(sheet)):
            raise Refusal(
                f"{where} {sheet.lines[0]}: numbers stand where the columns' names should. Add a "
                "line of names above them, or --transpose if the names are in the first column."
            )
        if _is_axis(sheet, 1):
            raise Refusal(
                f"{where} {sheet.lines[1]} runs in order, like the header above it. If it is a "
                "second axis, remove that line; if it is data, move it down."
            )
    if headers := list(takewhile(bool, (_text_for_numbers(sheet, row) for row in sheet.cells[1:]))):
        raise Refusal(
            f"{where} {sheet.lines[1]} holds text such as {headers[0]!r} where numbers should "
            f"start. If it gives units or is a second header, remove that line, or add "
            f"--skip {len(headers)}."
        )


def _text_for_numbers(sheet: Sheet, row: Any) -> str:
    """A cell of ``row``, if that has only text or gaps where the last row has numbers."""
    own, last = map(clean, row[:200]), map(clean, sheet.cells[-1, :200])
    cells = [a for a, b in zip(own, last, strict=True) if is_number(b) and a.lower() not in MISSING]
    return cells[0] if cells and not any(map(is_number, cells)) else ""


def _has_ids(sheet: Sheet) -> bool:
    """Whether the header and the first column both hold labels, about an empty corner."""
    sides = sheet.names[1:], sheet.column(0)
    return not sheet.names[0] and all(map(_are_distinct_labels, sides))


def _are_distinct_labels(cells: list[str]) -> bool:
    """Whether none is missing, stands twice or is a fraction."""
    is_whole = all(cell.isdecimal() for cell in cells if is_number(cell))
    has_gap = any(cell.lower() in MISSING for cell in cells)
    return is_whole and not has_gap and len(set(cells)) == len(cells)


def _is_axis(sheet: Sheet, i: int) -> bool:
    """Whether the numbers of row ``i`` run in order too well to be data."""

    def steps(row: Any) -> Array:
        texts = (text.replace(",", ".") for text in map(clean, row) if is_number(text))
        return np.diff(try_array(list(texts), on_fail=0))

    def in_order(steps: Array) -> bool:
        return bool(np.count_nonzero(steps) >= 5 and steps.min() * steps.max() >= 0)

    own, others = steps(sheet.cells[i]), sheet.cells[2:][-5:]
    if i == 0 and len(own) > 2 and own[0] and np.allclose(own, own[0], rtol=0.01, atol=0):
        return True
    return in_order(own) and 2 * sum(in_order(steps(row)) for row in others) < len(others)


def label_columns(sheet: Sheet, variables: set[int], row_labels: bool | None) -> list[int]:
    """The columns that say which sample a row is. ``row_labels`` is the user's word on it."""
    if row_labels and 0 in variables:
        raise Refusal(f"{sheet.names[0]!r} cannot be both a variable and the row labels.")
    labels = [0] if row_labels else []
    for j in range(len(labels), 0 if row_labels is False else len(sheet.names)):
        if j not in variables and _holds_labels(sheet, j, leading=j == len(labels)):
            labels.append(j)
    return labels


def _holds_labels(sheet: Sheet, j: int, leading: bool) -> bool:
    """A telling name counts anywhere, and the cells alone only ahead of all variables."""
    if _UNNAMED.fullmatch(name := sheet.names[j]):
        return j == 0 or bool(name)
    if _IDENTIFIER.fullmatch(name):
        return not any(is_number(c) and re.search(r"[.,]\d*[1-9]", c) for c in sheet.column(j))
    if not leading:
        return False
    cells = sheet.column(j)
    while len(cells) > max(3, len(sheet.cells) - 7) and not cells[-1]:
        cells.pop()  # Totals often have no label.
    if _FROM_R.fullmatch(name) and cells == [str(k + 1) for k in range(len(cells))]:
        return True
    # Repeated text is a factor, which must not vanish unseen. A little text is a slip.
    words = sum(not (is_number(c) or _LIKE_A_NUMBER.fullmatch(c)) for c in cells)
    return words >= min(len(cells), max(3, len(cells) / 10)) and _are_distinct_labels(cells)


def require_no_counter(sheet: Sheet, j: int) -> None:
    """Whole numbers that never repeat may be a dose or a year, or may identify the rows."""
    if len(sheet.cells) < 6 or not all(clean(cell).isdecimal() for cell in sheet.cells[1:, j]):
        return
    cells, beside = sheet.column(j), sheet.cells[1:1000, j + 1 : j + 10]
    others = [list(map(clean, column)) for column in beside.T]
    values, padded = try_array(cells), any(re.match(r"0\d", cell) for cell in cells)
    # In a table of large counts, the first column is no more telling than the rest.
    alike = sum(all(map(str.isdecimal, c)) and len(set(c)) > 0.9 * len(c) for c in others)
    stands_out = 2 * alike <= len(others) or bool(_FROM_R.fullmatch(sheet.names[j]))
    ordered = (np.diff(values) > 0).all() or np.ptp(values) == len(cells) - 1
    if padded or (len(set(cells)) == len(cells) and (ordered or stands_out)):
        name, keep = sheet.names[j], "--row-labels" if j else "--no-row-labels"
        drop = f"--ignore {name!r}" if j else f"--row-labels or --ignore {name!r}"
        raise Refusal(
            f"Column {name!r} of {sheet.path} ({cells[0]}, {cells[1]}, ...) may only "
            f"number the rows. If so add {drop}; if it is a variable, add {keep}."
        )


def require_no_summary(sheet: Sheet, values: Array, labels: list[int]) -> None:
    """Refuse a last row that sums up those above. Its label may tell where its values cannot."""
    n, sample = len(values), values[:, :: 1 + values.shape[1] // 30]
    found = [i for cut in range(max(3, n - 6), n) for i in _summaries(sample, cut)]
    last = range(n)[-6:]
    found += [i for i in last for j in labels if key(clean(sheet.cells[i + 1, j])) in _SUMMARIES]
    if found:
        name = " ".join(clean(sheet.cells[min(found) + 1, j]) for j in labels).strip()
        raise Refusal(
            f"{sheet.path}, line {sheet.lines[min(found) + 1]}: {repr(name) if name else 'this'} "
            "is a summary of the rows above, such as their sum or mean. Remove every such line, "
            "or move it up if it is data."
        )


def _summaries(values: Array, cut: int) -> list[int]:
    """The rows from ``cut`` on that match statistics of those above too closely for chance."""
    values = values[:, np.isfinite(values[:cut]).sum(axis=0) > 2]
    above, rows = values[:cut], values[cut:]
    mean, sd = np.nanmean(above, axis=0), np.nanstd(above, axis=0, ddof=1)
    statistics = mean, sd, np.nansum(above, 0), np.nanmedian(above, 0), np.nanstd(above, 0), sd**2
    unit = np.select([np.round(rows, d) == rows for d in range(9)], 0.1 ** np.arange(9), 1e-9)
    # The rows above may have been rounded since the statistic was taken.
    slack = np.maximum(0.6 * unit, 2e-3 * sd) + 1e-3 * np.abs(rows - mean)
    matched = np.any([np.abs(rows - s) <= slack for s in statistics], axis=0) | np.isnan(rows)
    repeats = np.array([(above == row).mean(axis=0) for row in rows])
    spread = np.maximum(sd, unit)
    chance = np.maximum(2 * slack * spread / (spread**2 + (rows - mean) ** 2), repeats)
    chance = np.where(chance < 0.2, chance, 1.0)  # Genotypes and scores agree in runs.
    return list(cut + np.flatnonzero(matched.all(axis=1) & (chance.prod(axis=1) < 2e-5)))
