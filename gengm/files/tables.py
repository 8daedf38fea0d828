"""A table of observations: named columns, perhaps behind row labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm.data.labels import listed
from gengm.data.published import is_matrix
from gengm.files import layout
from gengm.files.cells import Sheet
from gengm.files.sheets import Reader
from gengm.files.text import MISSING, NO_LEVEL, clean, is_number, respell

MOST_NOTED = 10  # Levels of a category.


def read_observations(
    reader: Reader,
    path: Path,
    wanted: Sequence[str] = (),
    *,
    others: bool = True,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    text: Sequence[str] = (),
    gaps: Sequence[str] | Literal[True] = (),
    worksheet: str | None = None,
    row_labels: bool | None = None,
    drop_incomplete: bool = False,
    matrices: bool = False,
) -> pd.DataFrame:
    """The ``wanted`` columns, and then the ``others`` that are neither labels nor ignored.

    The columns ``text`` are categorical, and so are ``categories`` unless they hold numbers. Only
    ``gaps`` may lack values; ``True`` stands for all. The index holds the row labels, or the lines
    if rows were dropped. With ``matrices``, a printed correlation matrix is returned as it is.
    """
    sheet, asked = (
        reader.sheet(path, worksheet).skipping(reader.skip),
        [*wanted, *categories, *text],
    )
    if reader.transpose:  # What is ignored may be a column of the file as it was saved.
        as_saved = set(ignore) & set(sheet.names[1:])
        sheet = sheet.without(as_saved).transposed()
        ignore = [name for name in ignore if name not in as_saved]
    sheet.blank(reader.missing, np.s_[1:])
    names = sheet.names
    names[:] = respell(names, list(dict.fromkeys([*asked, *ignore])))
    layout.require_header(sheet, bool(set(asked) & set(names)))
    sheet.find([name for name in ignore if name not in names])
    if both := [name for name in ignore if name in asked]:
        raise Refusal(f"{listed(both)} cannot be both used and ignored.")
    labels = layout.label_columns(sheet, set(sheet.find(asked)), row_labels)
    taken = {*wanted, *ignore}
    rest = [
        name for j, name in enumerate(names) if others and j not in labels and name not in taken
    ]
    columns = sheet.find([*wanted, *rest])
    if not columns:
        raise Refusal(f"{path} has no column of numbers, only {listed(names)}.")
    advice = (
        "Mend it, or use --ignore, --missing or, for the first column, --row-labels. Categories "
        "may be --covariates or --groups, and gengm graph compares them with --by."
    )
    if not others:
        advice = "Mend it, or use --missing."
    if _has_map_rows(sheet):
        advice += " If this is a cross in R/qtl's format, fit and predict read it with --cross."
    frame = as_table(sheet, 1, columns, categories, text, advice)
    if labels:
        frame.index = pd.Index(sheet.column(labels[-1]), name=names[labels[-1]])
    if matrices:  # The gaps of a matrix and its rows of means are in order.
        respelt = frame.set_axis(respell(list(frame.index), names)) if labels else frame
        if is_matrix(respelt):
            return respelt
    layout.require_no_summary(sheet, frame.select_dtypes(float).to_numpy(), labels)
    leading = min(set(range(len(names) + 1)) - set(labels))
    if row_labels is None and leading in columns and names[leading] not in asked:
        layout.require_no_counter(sheet, leading)
    if labels and others:
        which = " and ".join(repr(names[j]) if names[j] else "column 1" for j in labels)
        reader.note(f"The row labels of {path.name}, in {which}, are not used as variables.")

    missing = frame.isna().to_numpy()
    if empty := list(frame.columns[missing.all(axis=0)]):
        raise Refusal(
            f"{path} has no values in column {listed(empty)}." + " Use --ignore." * others
        )
    if not drop_incomplete:
        advice = "Fill in what is missing, or add --drop-incomplete."
        if gaps is not True:
            sheet.require(np.s_[1:], columns, missing & ~frame.columns.isin(gaps), advice)
        return frame
    if (dropped := missing.any(axis=1)).all():
        raise Refusal(f"{path} has no complete row of numbers.")
    if dropped.any() and not labels:
        frame.index = pd.Index(sheet.lines[1:], name="line")
    reader.note(f"Dropped {dropped.sum()} of {len(frame)} rows as incomplete.")
    return frame[~dropped]


def _has_map_rows(sheet: Sheet) -> bool:
    """Whether the first two rows start empty and end filled, as a cross's map does."""
    rows = sheet.cells[1:3]
    return len(rows) == 2 and all(clean(row[-1]) and not clean(row[0]) for row in rows)


def as_table(
    sheet: Sheet, top: int, columns: list[int], categories: Any, text: Any, advice: str
) -> pd.DataFrame:
    """These columns from row ``top`` down, as numbers or, where that is allowed, as categories."""
    names, factors = [sheet.names[j] for j in columns], {}
    for j, name in zip(columns, names, strict=True):
        if name in text or name in categories:
            cells = pd.Series([None if c.lower() in NO_LEVEL else c for c in sheet.column(j, top)])
            words = [not is_number(c) for c in cells.dropna() if c.lower() not in MISSING]
            # A few words among numbers are slips, and are refused.
            if name in text or 2 * sum(words) > len(words):
                factors[name] = cells.astype("category")
    numeric = [j for j in columns if sheet.names[j] not in factors]
    values = sheet.numbers(np.s_[top:], numeric, advice)
    frame = pd.DataFrame(values, columns=[sheet.names[j] for j in numeric])
    return pd.concat([frame, pd.DataFrame(factors)], axis=1)[names] if factors else frame


def read_regression(
    reader: Reader, path: Path, responses: list[str], only: Sequence[str] = (), **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """``X``, which may be ``only`` some columns, and ``Y``, by `read_observations`."""
    if not responses:
        raise Refusal("--responses must name at least one column.")
    table = read_observations(
        reader, path, list(dict.fromkeys([*responses, *only])), others=not only, **options
    )
    if table.shape[1] == len(responses):
        raise Refusal(f"{path} has no column left to be a predictor. For a graph, use gengm graph.")
    if len(table) < 2:
        raise Refusal(f"{path} has one row, and a model needs two or more.")
    return table.drop(columns=responses), table[responses]


def note_levels(reader: Reader, covariates: pd.DataFrame) -> None:
    """Count the rows at each level of the categories, so that a misspelt level shows."""
    for name, column in covariates.select_dtypes("category").items():
        counts = column.value_counts(ascending=True).loc[lambda count: count > 0]
        levels = ", ".join(f"{level!r} ({n})" for level, n in counts.head(MOST_NOTED).items())
        reader.note(f"{name!r} has {len(counts)} levels. Their rows, fewest first: {levels}.")
