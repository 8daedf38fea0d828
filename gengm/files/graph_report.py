"""The ``report.html`` of a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gengm._support.version import __version__
from gengm.files.pages import figure, page

MOST_ROWS = 150
HEADINGS = {
    "source": "From",
    "target": "To",
    "lower": "Lower end",
    "upper": "Upper end",
    "p_value": "p-value",
    "q_value": "q-value",
    "adjusted_p_value": "Adjusted p-value",
}


@dataclass(frozen=True, eq=False)
class Section:
    """A ``text`` under a ``heading``, then a picture in SVG, or a table and its ``file``."""

    heading: str
    text: str
    picture: bytes | None = None
    table: pd.DataFrame | None = None
    file: str = ""


def graph_report(
    title: str,
    found: Sequence[str],
    assumed: Sequence[str],
    cautions: Sequence[str],
    sections: Sequence[Section],
) -> bytes:
    """The page: what was ``found`` and what was ``assumed``, and then the ``sections``."""
    tables = [None if part.table is None else _printed(part.table) for part in sections]
    values = {"title": title, "found": found, "assumed": assumed, "cautions": cautions}
    return page(
        "graph.html",
        values | {"sections": zip(sections, tables, strict=True), "gengm": __version__},
    )


def _printed(table: pd.DataFrame) -> dict[str, Any]:
    """The first rows as text. A pair of columns ``x_lower`` and ``x_upper`` joins its ``x``."""
    shown, columns = table.head(MOST_ROWS), {}
    for name, values in shown.items():
        if name.endswith(("_lower", "_upper")) and name[:-6] in shown:
            continue
        is_number, cells = values.dtype.kind == "f", [_cell(name, value) for value in values]
        if f"{name}_lower" in shown and f"{name}_upper" in shown:
            ends = zip(cells, shown[f"{name}_lower"], shown[f"{name}_upper"], strict=True)
            cells = [f"{cell} ({_cell('', a)} to {_cell('', b)})" for cell, a, b in ends]
        heading = HEADINGS.get(name) or name[0].upper() + name[1:].replace("_", " ")
        columns[heading, is_number] = cells
    rows = list(zip(*columns.values(), strict=True))
    return {"columns": list(columns), "rows": rows, "more": len(table) - len(shown)}


def _cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if column.endswith("_value"):
        return "< 0.0001" if value < 1e-4 else figure(value, ".4f")
    return figure(value, "z.2f")
