"""An experimental cross, in the CSV format of R/qtl."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import listed
from gengm.files import coding
from gengm.files.cells import Sheet
from gengm.files.genotypes import SWITCHES, distances_in_order, intercross_x, posterior
from gengm.files.layout import require_no_summary
from gengm.files.sheets import Reader
from gengm.files.structure import as_map, one_spelling
from gengm.files.tables import as_table
from gengm.files.text import MISSING, clean, respell
from gengm.inference.sexes import attach_classes, is_x

_INBRED = ("selfed", "sib-mated", "doubled haploid")
_MISTYPED = 0.01  # Doubled haploids have no heterozygotes beyond this share of errors.
DESIGN = ("sex", "pgm")  # R/qtl's names for the sex and for the direction of the cross.


@dataclass(frozen=True, eq=False)
class Cross:
    """A cross, ready to fit. A column called ``id`` labels the rows.

    Attributes
    ----------
    X : data frame of shape (n, p)
        Genotypes, with expected values for those that are missing or partly known. Two genotypes
        are −1 and 1. An intercross has the dosage of the second allele less one: −1, 0 and 1.
        If there is an X chromosome, ``X.attrs`` tells `discover` each row's sex and direction.
    Y : data frame of shape (n, q)
        The numeric phenotypes, with NaN where one is missing.
    covariates : data frame
        ``sex``, ``pgm`` and the phenotypes that are categories.
    map : data frame of shape (p, 3)
        The ``marker``, ``chromosome`` and ``position`` (cM) of each column of ``X``.
    structure : sparse matrix of shape (p, p), or None
        The `structures.genetic_map`, or ``None`` if the file gives no positions.
    kind : {"backcross", "intercross", "selfed", "sib-mated", "doubled haploid"}
    notes : tuple of str
        How the genotypes were coded, and how many were filled in.
    """

    X: pd.DataFrame
    Y: pd.DataFrame
    covariates: pd.DataFrame
    map: pd.DataFrame
    structure: Any
    kind: str
    notes: tuple[str, ...]

    def phenotypes(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns of ``Y`` and ``covariates``. Case is forgiven, as in a table."""
        table = pd.concat([self.Y, self.covariates], axis=1)
        table.columns = respell(list(table), names)
        if absent := [name for name in names if name not in table]:
            raise Refusal(f"The cross has no phenotype {listed(absent)}, only {listed(table)}.")
        return table[list(names)]


def read_cross(
    path: str | PathLike[str],
    *,
    genotypes: Sequence[Any] | None = None,
    missing: Sequence[Any] = (),
    kind: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    worksheet: str | None = None,
) -> Cross:
    """Read a cross in R/qtl's format ``csv`` or ``csvr``, and fill in its missing genotypes.

    The first three rows give names, chromosomes and positions in centimorgans. The phenotypes come
    first, and have neither chromosome nor position. The row of positions may be left out.

    Parameters
    ----------
    path : str or path
    genotypes : sequence of 2 to 5 codes, optional
        What the file writes for AA, AB, BB, not BB and not AA, or for its only two genotypes.
        Needed only where the codes do not speak for themselves.
    missing : sequence of codes
        Ways to write a missing value, besides an empty cell, ``-``, ``NA`` and the like.
    kind : {"backcross", "intercross", "selfed", "sib-mated", "doubled haploid"}, optional
        By default the genotypes tell. Of the three kinds of inbred lines, the likeliest is taken.
    encoding, decimal, worksheet : str, optional
        As the command line's ``--encoding``, ``--decimal`` and ``--sheet``.
    """
    if kind is not None:
        check_choice(kind, "kind", SWITCHES)
    sheet, first = _upright(Reader(encoding, decimal), Path(path), worksheet)
    columns, markers = range(first, len(sheet.names)), sheet.names[first:]
    sheet.find(markers)
    chromosomes: Any = list(map(clean, sheet.cells[1, first:]))
    unplaced = np.array([[name.lower() in MISSING for name in chromosomes]])
    sheet.require([1], columns, unplaced, "Phenotypes come first; each marker needs a chromosome.")
    top = 2 if any(map(clean, sheet.cells[2, :first])) else 3
    L = as_map(sheet, [2], columns, markers, chromosomes) if top == 3 else None
    chromosomes = np.array(one_spelling(chromosomes))
    sheet.blank(list(map(clean, [missing] if np.isscalar(missing) else missing)), np.s_[top:])
    notes = _rename_repeats(sheet, first)
    Y, covariates = _phenotypes(sheet, first, top)

    at, spellings = pd.factorize(sheet.cells[top:, first:].T.ravel(), use_na_sentinel=False)
    at = at.reshape(len(markers), -1)
    codes = [None if c.lower() in MISSING else c for c in map(clean, spellings)]
    on_x = is_x(chromosomes)
    counts, autosomal = _count(codes, at), _count(codes, at if on_x.all() else at[~on_x])
    if genotypes is None:
        meaning = coding.guessed(counts)
    else:
        meaning = coding.stated(list(map(clean, genotypes)), counts)
    states = (0, 1, 2) if kind == "intercross" else _states(meaning, autosomal, kind)
    allowed = np.array([np.isin(range(3), meaning[c] if c else range(3)) for c in codes])[at]

    if len(states) == 3:
        kinds: Sequence[str] = ["intercross"]
    else:  # Two stated codes may be any two genotypes.
        kinds = (
            _INBRED if states == (0, 2) else ["backcross", *_INBRED[: 2 * (genotypes is not None)]]
        )
    heterozygotes = sum(count for code, count in counts.items() if meaning[code] == (1,))
    if heterozygotes > _MISTYPED * sum(counts.values()):
        kinds = [k for k in kinds if k != "doubled haploid"]
    groups = _groups(covariates)
    kinds = [kind] if kind else kinds
    if L is None:  # Distances from correlations suit the plain chain, whatever the kind of lines.
        positions = distances_in_order(allowed, chromosomes)
        chains = {kinds[0]: "intercross" if len(states) == 3 else "backcross"}
        notes.append("The file gives no positions, so there is no map to serve as a structure.")
    else:
        positions, chains = L.positions, {k: k for k in kinds}
    fits = {
        k: _expected(allowed, chromosomes, positions, states, chain, groups)
        for k, chain in chains.items()
    }
    kind = max(fits, key=lambda k: fits[k][1])
    X = pd.DataFrame(fits[kind][0].T, Y.index, markers)
    if on_x.any() and groups.any():
        attach_classes(X, groups, markers[-1])

    values = _values(states)
    exact = sorted((values[meaning[c][0]], c) for c in counts if len(meaning[c]) == 1)
    coded = ", ".join(f"{code} is {value:g}" for value, code in exact)
    filled = f"{(allowed.sum(axis=2) > 1).sum():,} of {at.size:,} genotypes"
    notes[:0] = (
        f"The cross is read as {kind}: {coded}.",
        f"{filled} were missing or partly known, and are filled from their neighbours on the map.",
    )
    table = pd.DataFrame({"marker": markers, "chromosome": chromosomes})
    table["position"] = np.nan if L is None else positions
    return Cross(X, Y, covariates, table, L, kind, tuple(notes))


def _upright(reader: Reader, path: Path, worksheet: str | None) -> tuple[Sheet, int]:
    """The sheet with a row for each individual, and the column of its first marker."""
    separator, rows = reader.rows(path, worksheet)
    starts = [next(j for j, cell in enumerate(row) if clean(cell)) for row in rows.values()]
    if len(set(starts)) > 1:  # The row of chromosomes starts further right than the others.
        sheet = reader.table(path, separator, rows)
    else:  # In csvr, only a row that reaches no individual is a title.
        reaching = [any(map(clean, row[starts[0] + 3 :])) for row in rows.values()]
        sheet = reader.table(path, separator, rows, int(np.argmax(reaching))).transposed()
    placed = [bool(clean(cell)) for cell in sheet.cells[1]] if len(sheet.cells) > 3 else [False]
    if placed[0] or not any(placed):
        raise Refusal(
            f"{path} is not a cross in R/qtl's CSV format. Its first three rows must give "
            "names, chromosomes and positions, with the last two empty under the phenotypes, which "
            'come first. In R, use write.cross(cross, "csv").'
        )
    return sheet, placed.index(True)


def _rename_repeats(sheet: Sheet, first: int) -> list[str]:
    """Number the phenotypes whose names repeat, as R does, and return a note on each."""
    notes, names = [], sheet.names
    for j, name in enumerate(names[:first]):
        if name in names[:j]:
            names[j] = next(new for k in count(1) if (new := f"{name}.{k}") not in names)
            notes.append(f"The name {name!r} repeats, so column {j + 1} is called {names[j]!r}.")
    return notes


def _phenotypes(sheet: Sheet, first: int, top: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    names = sheet.names[:first]
    sheet.find(names)
    labels = [j for j, name in enumerate(names) if name.lower() == "id"][:1]
    advice = "Mend it, or name it with missing= (--missing)."
    table = as_table(sheet, top, [j for j in range(first) if j not in labels], names, (), advice)
    for j in labels:
        table.index = pd.Index(sheet.column(j, top), name=names[j])
    traits = [name for name in table.select_dtypes(float) if name.lower() not in DESIGN]
    individuals = replace(sheet, cells=sheet.cells[top - 1 :], lines=sheet.lines[top - 1 :])
    require_no_summary(individuals, table[traits].to_numpy(float), labels)
    return table[traits], table.drop(columns=traits)


def _groups(covariates: pd.DataFrame) -> Indices:
    """A number for each combination of sex and direction."""
    design = covariates[[name for name in covariates if name.lower() in DESIGN]]
    return np.unique([str(row) for row in design.to_numpy().tolist()], return_inverse=True)[1]


def _count(codes: list[str | None], at: Any) -> Counter[str]:
    counts: Counter[str] = Counter()
    for code, times in zip(codes, np.bincount(at.ravel(), minlength=len(codes)), strict=True):
        if code is not None and times:
            counts[code] += int(times)
    if not counts:
        raise Refusal("The cross has no genotypes: every one is missing.")
    return counts


def _states(meaning: coding.Coding, counts: Counter[str], kind: str | None) -> tuple[int, ...]:
    """The genotypes that segregate, with a backcross's homozygote first."""
    if kind is None:
        states = coding.classes(meaning, counts)
    else:
        commonest = [meaning[c][0] for c, _ in counts.most_common() if len(meaning[c]) == 1]
        states = tuple(sorted(list(dict.fromkeys([*commonest, 0, 2]))[:2]))
    return (2, 1) if states == (1, 2) else states


def _values(states: tuple[int, ...]) -> Array:
    """What X holds for each genotype. A backcross's other homozygote is a male's X."""
    if states in ((0, 1), (2, 1)):
        return np.where(np.arange(3) == states[0], -1.0, 1.0)
    return np.array([-1.0, 0.0, 1.0])


def _expected(
    allowed: Mask,
    chromosomes: Any,
    positions: Array,
    states: tuple[int, ...],
    kind: str,
    groups: Indices,
) -> tuple[Array, float]:
    """The genotypes (p, n), typed or else expected, and the log-likelihood of the autosomes."""
    values, expected, total = _values(states), np.empty(allowed.shape[:2]), 0.0
    # A state agrees with every genotype that has its value, and with one that no state has.
    agrees = values[:, None] == values[list(states)]
    agrees[~agrees.any(axis=1)] = True
    for chromosome in np.unique(chromosomes):
        on = chromosomes == chromosome
        if kind == "intercross" and is_x([chromosome]).any():
            chances = intercross_x(allowed[on], positions[on], groups)
        else:
            chances, log_likelihood = posterior(allowed[on] @ agrees, positions[on], kind)
            total += log_likelihood.sum()
        expected[on] = chances @ values[list(states)]
    return np.where(allowed.sum(axis=2) == 1, values[allowed.argmax(axis=2)], expected), total
