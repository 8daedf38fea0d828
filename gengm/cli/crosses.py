"""The option ``--cross``, for the commands that fit and predict."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gengm._support.errors import Refusal
from gengm.cli.options import names
from gengm.data.labels import listed
from gengm.files.cross import DESIGN, Cross, read_cross
from gengm.files.sheets import Reader
from gengm.inference.sexes import attach_classes, classes_of


def open_cross(
    reader: Reader,
    path: Path,
    asked: bool,
    genotypes: list[str] | None,
    kind: str | None,
    worksheet: str | None,
) -> Cross | None:
    """The cross in ``path``, with its notes passed on, or ``None`` if it is an ordinary table."""
    if not asked:
        if genotypes or kind:
            raise Refusal("--genotypes and --kind describe a cross. Add --cross.")
        return None
    if reader.skip:
        raise Refusal("The rows under a cross's header are its map. Leave out --skip.")
    cross = read_cross(
        path,
        genotypes=names(genotypes) or None,
        missing=reader.missing,
        kind=kind,
        encoding=reader.encoding,
        decimal=reader.decimal,
        worksheet=worksheet,
    )
    for note in cross.notes:
        reader.note(note)
    return cross


def cross_table(
    reader: Reader, cross: Cross, needed: Sequence[str], responses: Sequence[str], drop: bool
) -> pd.DataFrame:
    """The markers, the phenotypes that are ``needed`` in every row, and the ``responses``.

    Rows without labels are counted from 1 if some are dropped, or if a finding may name one.
    """
    phenotypes = cross.phenotypes([*needed, *responses])
    if text := list(phenotypes[list(responses)].select_dtypes(exclude="number")):
        raise Refusal(f"A response must be numbers, and {listed(text)} holds categories.")
    table, absent = pd.concat([cross.X, phenotypes], axis=1), phenotypes.isna()
    if not drop and (gaps := [name for name in needed if absent[name].any()]):
        raise Refusal(f"{listed(gaps)} has missing values. Fill them in, or add --drop-incomplete.")
    dropped = absent.any(axis=1).to_numpy() & drop
    if (responses or dropped.any()) and table.index.name is None:
        table.index = pd.RangeIndex(1, len(table) + 1, name="individual")
    if drop:
        reader.note(f"Dropped {dropped.sum()} of {len(table)} rows as incomplete.")
    table, classes = table[~dropped], classes_of(cross.X)
    if classes is not None and not {name.lower() for name in responses} & set(DESIGN):
        attach_classes(table, classes[~dropped].argmax(axis=1), cross.X.columns[-1])
    return table


def note_unused_sex(reader: Reader, cross: Cross, named: Sequence[str]) -> None:
    """Say so if ``sex`` or ``pgm`` varies, and the command has not ``named`` it."""
    unused = set(DESIGN) - {name.lower() for name in named}
    for name, column in cross.covariates.items():
        if str(name).lower() in unused and column.nunique() > 1:
            reader.note(
                f"{name!r} varies, but the fitted model is not adjusted for it. "
                f"--covariates {name} does that."
            )
