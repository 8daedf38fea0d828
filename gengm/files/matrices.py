"""A matrix whose shape is known, with or without labels on either side."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.labels import listed
from gengm.files.sheets import Reader
from gengm.files.text import is_number, respell


def read_matrix(
    reader: Reader, path: Path, down: Sequence[str], across: Sequence[str], upright: bool = False
) -> Array:
    """The matrix with rows ``down`` and columns ``across``; transposed if it is so in the file.

    ``upright`` undoes that. Labels that are names put it in order, and those that only count are
    skipped.
    """
    sheet = reader.sheet(path)
    # glmnet's coef starts with the intercept, which it does not name in a multi-task fit.
    first, *rest = sheet.column(0) or ["no rows"]
    if first in ("(Intercept)", "") and {first, *down} == {first, *rest} != set(down):
        sheet = replace(sheet, cells=np.delete(sheet.cells, 1, 0), lines=np.delete(sheet.lines, 1))
        reader.note(f"The intercept in {path.name} is passed over.")
    (height, width), mismatch = sheet.cells.shape, None
    layouts = product([(down, across), (across, down)], (0, 1), (0, 1))
    for (row_names, column_names), top, left in layouts:
        if (height - top, width - left) != (len(row_names), len(column_names)):
            continue
        one_column = (top, left, width, sheet.separator) == (0, 1, 2, ",")
        if one_column and all(is_number(",".join(row)) for row in sheet.cells):
            mismatch = f"{path}: its commas could be decimal or follow row labels. Add a header."
            continue
        try:
            columns = _order(sheet.names[left:] if top else [], column_names)
            rows = _order(sheet.column(0, top) if left else [], row_names)
        except Refusal as error:
            mismatch = mismatch or f"{path}: {error}"
            continue
        if row_names == column_names:  # The one side that is named speaks for both.
            rows, columns = rows or columns, columns or rows
        at, advice = (np.s_[top:], range(left, width)), "A matrix needs every entry, even zeros."
        values = sheet.numbers(*at, f"The matrix must be {len(down)} by {len(across)}.", False)
        sheet.require(*at, np.isnan(values), advice, False)
        values = values[rows or slice(None)][:, columns or slice(None)]
        return values.T if upright and row_names is not down else values
    raise Refusal(
        mismatch
        or f"{path} has {height} by {width} cells, counting any labels, but the data need "
        f"a {len(down)} by {len(across)} matrix."
    )


def read_kinship(reader: Reader, path: Path, rows: pd.Index) -> Array:
    """The kinship of these ``rows``. One that is labelled like them may hold further rows."""
    sheet, names = reader.sheet(path), list(map(str, rows))
    listed_rows = sheet.column(0)
    if rows.name in ("line", "individual", None) or not set(names) <= set(listed_rows):
        return read_matrix(reader, path, names, names)
    at = pd.Index(listed_rows).get_indexer_for(names)
    return read_matrix(reader, path, listed_rows, listed_rows)[np.ix_(at, at)]


def _order(labels: list[str], names: Sequence[str]) -> list[int] | None:
    """Where each of ``names`` stands among ``labels``; ``None`` if these name nothing."""
    labels = respell(labels, names)
    for spelling in (str, _as_r_spells):
        position = {spelling(label): k for k, label in enumerate(labels)}
        if len(position) == len(names) and position.keys() == set(map(spelling, names)):
            return [position[spelling(name)] for name in names]
    counts = [re.sub(r"^\D*(\d+)\]?$|^\[(\d+),\]$", r"\1\2", label) for label in labels]
    if any(counts == [str(k + start) for k in range(len(labels))] for start in (0, 1)):
        return None
    if len(labels) == 1 and not is_number(labels[0]):
        return None
    if all(map(is_number, labels)) and not set(labels) & set(names):
        raise Refusal(f"it has a row or column too many, and {listed(labels)} are no labels.")
    absent = [name for name in names if name not in labels]
    raise Refusal(f"its labels lack {listed(absent)}. Use the data's column names, or none.")


def _as_r_spells(name: str) -> str:
    """What R's data frames make of a name: ``dry.flour`` and ``X1378``."""
    name = name if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"X{name}"
    return re.sub(r"\W", ".", name)
