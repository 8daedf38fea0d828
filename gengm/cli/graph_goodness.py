"""What ``gengm graph --test`` prints and writes."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd
import typer

from gengm import graphs, plots
from gengm.cli import graph_data
from gengm.cli.graph_results import MOST_SHOWN
from gengm.cli.options import Exit
from gengm.cli.settings import take_level
from gengm.files import output
from gengm.graphs.questions import recognised

FILES = ("nodes.csv", "test.png")
SETTINGS = (
    "level",
    "max_size",
    "min_size",
    "collection",
    "calibration",
    "n_simulations",
    "random_state",
)


def run(
    X: pd.DataFrame,
    nodes: list[str],
    edges: list[tuple[str, str]],
    chosen: dict[str, Any],
    groups: Any,
    out: Path | None,
    overwrite: bool,
) -> None:
    """Say whether the stated ``edges`` leave one out, and exit with 1 if they do."""
    level = take_level(chosen)
    result = graphs.goodness_of_fit(X, edges, **chosen)
    rejected, missing = result.p_value <= level, result.missing_edges(level)
    rows, stated = chosen.get("n_samples", len(X)), len({*map(frozenset, edges)})
    print(f"Rows: {rows}. Columns: {len(nodes)}. Stated edges: {stated}.")
    if "precomputed" not in chosen:
        kind = recognised(X[nodes].to_numpy(), chosen["kind"])
        subjects = chosen["groups"] if isinstance(chosen["groups"], str) else None
        print(*graph_data.describe(X, nodes, kind, subjects), sep="\n")
    verdict = "Rejected" if rejected else "Not rejected"
    print(f"{verdict} at level {level:g}: the p-value is {result.p_value:.3g}.")
    if missing:
        print("The likeliest missing edges:")
        print("\n".join(f"  {a!r} - {b!r}" for a, b in missing[:MOST_SHOWN]))
    if out is not None:
        table = result.nodes.assign(missing=["; ".join(names) for names in result.nodes.missing])
        at_level = SimpleNamespace(to_networkx=partial(result.to_networkx, level))
        pictures = output.as_pictures(plots.graph(at_level, groups=groups), "png")
        contents = output.as_csv(table), *pictures
        output.write_all(out, dict(zip(FILES, contents, strict=True)), overwrite)
    if rejected:
        raise typer.Exit(Exit.NO)
