"""The structure that the options ask for: differences, a genetic map or a matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gengm import structures
from gengm._support.arrays import Array
from gengm._support.errors import Refusal
from gengm.files.matrices import read_matrix
from gengm.files.numbers import numbers, require_complete
from gengm.files.sheets import Reader, Row
from gengm.files.tables import Table, listed
from gengm.files.text import is_missing, is_number, key, respell, to_number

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
    map: tuple[list[str], Array] | None = None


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
        places = _read_map(reader, map_file, predictors)
        return Structure(structures.genetic_map(*places), f"the map in {map_file.name}", places)
    if matrix_file is not None:
        L = read_matrix(reader, matrix_file, predictors, predictors)
        return Structure(L, f"the matrix in {matrix_file.name}")
    return Structure(None, "the identity")


def _read_map(reader: Reader, path: Path, predictors: Sequence[str]) -> tuple[list[str], Array]:
    """The chromosome and position of each predictor. Other markers are passed over."""
    table = Table(reader.sheet(path))
    marker, chromosome, position = (_column(table, role) for role in _HEADINGS)
    markers = respell(table.column(marker), predictors)
    counts = Counter(markers)
    if absent := [name for name in predictors if name not in counts]:
        raise Refusal(
            f"{path} does not place {listed(absent)}. Add each predictor to the map, or leave it "
            "out with --ignore."
        )
    if repeated := [name for name in predictors if counts[name] > 1]:
        raise Refusal(f"{path} places {listed(repeated)} more than once. Keep one line each.")
    by_marker = dict(zip(markers, table.body, strict=True))
    rows = [by_marker[name] for name in predictors]

    spellings: dict[str | float, str] = {}  # So that 1 and 01, or X and x, are one chromosome.
    chromosomes = []
    for line, cells in rows:
        if is_missing(name := cells[chromosome]):
            raise Refusal(f"{path}, line {line}: {cells[marker]!r} has no chromosome.")
        same = to_number(name) if is_number(name) else name.lower()
        chromosomes.append(spellings.setdefault(same, name))

    places = [Row(line, [cells[position]]) for line, cells in rows]
    shown, advice = [repr(table.names[position])], "Give each position in centimorgans."
    positions = numbers(table.sheet, places, shown, advice)
    require_complete(table.sheet, places, shown, positions, advice)
    if positions.max() > _LONGEST_CM:
        raise Refusal(f"{path} has positions up to {positions.max():g}, like base pairs. {advice}")
    return chromosomes, positions.ravel()


def _column(table: Table, role: str) -> int:
    for heading in _HEADINGS[role]:
        if found := [name for name in table.names if key(name) == heading]:
            return table.find(found)[0]
    if role == "marker" and table.sheet.corner:  # R/qtl keeps the markers as row labels.
        return 0
    raise Refusal(
        f"{table.sheet.path} has no column {role!r}. A map starts with the names marker, "
        f"chromosome and position, and this one with {listed(table.names)}."
    )
