"""The structure that the options ask for: differences, a genetic map or a matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fastnumbers import try_real

from gengm import structures
from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.labels import listed
from gengm.files.cells import Sheet
from gengm.files.matrices import read_matrix
from gengm.files.sheets import Reader
from gengm.files.text import MISSING, key, respell

_HEADINGS = {
    "marker": ("marker", "markers", "markername", "snp", "locus", "name", "names", "id"),
    "chromosome": ("chromosome", "chrom", "chr", "linkagegroup", "lg"),
    "position": ("positioncm", "poscm", "cm", "position", "pos", "loci"),
}
# No chromosome comes near this many centimorgans, and all have more base pairs.
_LONGEST_CM = 10_000


@dataclass(frozen=True, eq=False)
class Structure:
    """L, or ``None`` for the identity; its description; and the map behind it, if there is one."""

    matrix: Any
    description: str
    map: tuple[Any, Array] | None = None


def read_structure(
    reader: Reader,
    predictors: Sequence[str],
    differences: int | None,
    map_file: Path | None,
    matrix_file: Path | None,
) -> Structure:
    """The structure over ``predictors``, from at most one of the three options."""
    if sum(option is not None for option in (differences, map_file, matrix_file)) > 1:
        raise Refusal("Give only one of --differences, --map and --matrix.")
    if differences is not None:
        if differences >= len(predictors):
            raise Refusal(f"--differences {differences} needs more than {differences} predictors.")
        L = structures.differences(len(predictors), differences)
        return Structure(L, f"differences of order {differences}")
    if map_file is not None:
        L = _read_map(reader.sheet(map_file), predictors)
        return Structure(L, f"the map in {map_file.name}", structures.map_of(L))
    if matrix_file is not None:
        L = read_matrix(reader, matrix_file, predictors, predictors)
        return Structure(L, f"the matrix in {matrix_file.name}")
    return Structure(None, "the identity")


def _read_map(sheet: Sheet, predictors: Sequence[str]) -> Any:
    """The map of the predictors. Other markers are passed over."""
    marker, chromosome, position = (_column(sheet, role) for role in _HEADINGS)
    markers = respell(sheet.column(marker), predictors)
    counts, row = Counter(markers), {name: i for i, name in enumerate(markers, 1)}
    if absent := [name for name in predictors if name not in counts]:
        raise Refusal(f"{sheet.path} does not place {listed(absent)}. Add them, or use --ignore.")
    if repeated := [name for name in predictors if counts[name] > 1]:
        raise Refusal(f"{sheet.path} places {listed(repeated)} more than once. Keep one line each.")
    rows, chromosomes = [row[name] for name in predictors], sheet.column(chromosome, 0)
    for name, i in zip(predictors, rows, strict=True):
        if chromosomes[i].lower() in MISSING:
            raise Refusal(f"{sheet.path}, line {sheet.lines[i]}: {name!r} has no chromosome.")
    return as_map(sheet, rows, [position], predictors, [chromosomes[i] for i in rows])


def as_map(sheet: Sheet, rows: Any, columns: Any, markers: Any, chromosomes: list[str]) -> Any:
    """The `structures.genetic_map` whose positions stand in these cells."""
    advice = "Give each position in centimorgans."
    positions = sheet.numbers(rows, columns, advice)
    sheet.require(rows, columns, np.isnan(positions), advice)
    if (last := positions.max()) > _LONGEST_CM:
        raise Refusal(f"{sheet.path} has positions up to {last:g}, like base pairs. {advice}")
    return structures.genetic_map(one_spelling(chromosomes), positions.ravel(), markers=markers)


def one_spelling(chromosomes: list[str]) -> list[str]:
    """The names, with 1 and 01, or X and x, spelt alike."""
    spellings: dict[Any, str] = {}
    return [spellings.setdefault(try_real(name.lower()), name) for name in chromosomes]


def _column(sheet: Sheet, role: str) -> int:
    for heading in _HEADINGS[role]:
        if found := [name for name in sheet.names if key(name) == heading]:
            return sheet.find(found)[0]
    if role == "marker" and not sheet.names[0]:  # R/qtl keeps the markers as row labels.
        return 0
    raise Refusal(
        f"{sheet.path} has no column {role!r}. A map starts with the names marker, "
        f"chromosome and position, and this one with {listed(sheet.names)}."
    )
