"""The table that `discover` returns."""

import html
import warnings
from collections.abc import Iterator
from typing import Any

import pandas as pd

from gengm._support.types import Array, Indices
from gengm.data.labels import labels
from gengm.data.table import Table
from gengm.inference.effects import Effect
from gengm.inference.influence import DecisiveRowWarning
from gengm.inference.stepwise import Locus
from gengm.inference.study import Study

_COLUMNS = {
    "response": None,
    "predictor": None,
    "candidates": object,
    "partial_correlation": float,
    "p_value": float,
    "width": int,
    "chromosome": str,
    "position": float,
    "kind": str,
    "total_effect": float,
    "affects": object,
}
# Each kind in plain words, for the report, the command and the plot.
KINDS = {
    "direct": "direct link",
    "conditional": "only given the other responses",
    "shared": "total effect, no direct link shown",
}
# A link with no total effect must pass a level this many times lower. Such links arise by the very
# luck that selected a weak locus: at the plain level, half of those in simulations were false.
UNBACKED = 10
MOST_NAMED = 3


class Findings(Table):
    """A table that shows the notes in its ``attrs`` under its rows."""

    @property
    def _constructor(self) -> type["Findings"]:
        return Findings

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", None):
            rows = super().__repr__() if len(self) else "No findings."
        return "\n".join([rows, *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str | None:
        markup, notes = super()._repr_html_(), self.attrs.get("notes", ())
        return markup and markup + "".join(f"<p>{html.escape(note)}</p>" for note in notes)


def columns(windows: bool = False, mapped: bool = False) -> dict[str, Any]:
    """The table's columns and their types. A structure and a map each add some."""
    absent = ["width"] * (not windows) + ["chromosome", "position"] * (not mapped)
    return {name: kind for name, kind in _COLUMNS.items() if name not in absent}


def as_table(
    study: Study,
    tested: Indices,
    loci: list[Locus],
    totals: list[list[Effect]],
    links: list[list[Effect]],
    units: Array,
    level: float,
    windows: bool,
) -> Findings:
    """The findings, strongest first. Those that one row decides raise a warning.

    ``totals``, ``links`` and ``units`` go by response and then by locus. The ``units`` turn a slope
    into one of the user's data, and ``tested`` gives the responses' positions in it.
    """
    names = labels(study.responses, tested.max() + 1)
    responses, decided = [names[i] for i in tested], {}
    rows: list[dict[str, Any]] = []
    for k in sorted(range(len(loci)), key=lambda k: -loci[k].evidence):
        locus, total, link = loci[k], [of[k] for of in totals], [of[k] for of in links]
        lead = locus.candidates[0]
        for i, kind, affects in _kinds(total, link, level / (len(tested) * len(loci))):
            row = {
                "response": responses[i],
                "predictor": study.predictors[lead],
                "candidates": tuple(study.predictors[j] for j in locus.candidates),
                "partial_correlation": link[i].correlation,
                "p_value": locus.p_value,
                "kind": kind,
                "total_effect": total[i].slope * units[i, k],
                "affects": tuple(responses[j] for j in affects),
                "width": len(locus.term),
            }
            if study.map is not None:
                row["chromosome"], row["position"] = (part[lead].item() for part in study.map)
            if (support := total[i] if kind == "shared" else link[i]).row >= 0:
                decided[len(rows)] = support
            rows.append(row)
    types = columns(windows, study.map is not None)
    table = Findings({c: pd.Series([row[c] for row in rows], dtype=t) for c, t in types.items()})
    if decided:
        _name_rows(table, decided, study.rows)
    return table


def _kinds(
    totals: list[Effect], links: list[Effect], level: float
) -> Iterator[tuple[int, str, list[int]]]:
    """One locus's findings: each one's response and kind, and the responses that it moves."""
    if len(totals) == 1:  # The permutations have already tested this very link.
        yield 0, "direct", [0]
        return
    moved = _passing(totals, level)
    linked = [
        i for i in _passing(links, level) if i in moved or links[i].p_value <= level / UNBACKED
    ]
    for i in linked:
        yield i, "direct" if i in moved else "conditional", moved
    if not linked:
        yield next(iter(_passing(totals, 1)), 0), "shared", moved


def _passing(effects: list[Effect], level: float) -> list[int]:
    """The responses whose effects pass, strongest first."""
    passing = [i for i, effect in enumerate(effects) if effect.p_value <= level]
    return sorted(passing, key=lambda i: (effects[i].p_value, -abs(effects[i].correlation)))


def _name_rows(table: pd.DataFrame, decided: dict[int, Effect], rows: pd.Index) -> None:
    """Add the column ``decisive_row`` for the findings that are ``decided``, and warn of them."""
    named = [rows[decided[k].row] if k in decided else None for k in range(len(table))]
    table["decisive_row"] = pd.Series(named, dtype=object)
    falls = "; ".join(
        f"the correlation of {pair[0]!r} with {pair[1]!r} falls from {effect.correlation:.2f} to "
        f"{effect.without_row:.2f} without {rows.name or 'row'} {named[k]}"
        for k, effect in list(decided.items())[:MOST_NAMED]
        for pair in [(table.predictor.tolist()[k], table.response.tolist()[k])]
    )
    warnings.warn(
        f"Single rows decide {len(decided)} of the {len(table)} findings: {falls}. The column "
        "decisive_row names each such row. Check those rows, or leave them out.",
        DecisiveRowWarning,
        stacklevel=5,
    )
