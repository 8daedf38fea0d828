"""``gengm graph``."""

from ast import literal_eval
from collections.abc import Collection
from enum import StrEnum
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gengm
from gengm._support.errors import Refusal
from gengm.cli import options as shared

if TYPE_CHECKING:
    import pandas as pd

ESTIMATORS = {
    "ggmselect": "GGMSelect",
    "glasso": "GraphicalLasso",
    "likelihood": "PenalisedLikelihood",
    "neighbourhood-lasso": "NeighbourhoodLasso",
    "neighbourhood-subsets": "NeighbourhoodSubsets",
    "schafer-strimmer": "SchaferStrimmer",
    "wille-buhlmann": "WilleBuhlmann",
    "pc": "PCSkeleton",
    "bayes": "BayesianGraph",
}
Method = StrEnum("Method", {name: name for name in ESTIMATORS})  # type: ignore[misc]
ESTIMATE_FILES = ("edges.csv", "graph.png")
TEST_FILES = ("nodes.csv", "test.png")
TEST_SETTINGS = (
    "level",
    "max_size",
    "min_size",
    "collection",
    "calibration",
    "n_simulations",
    "random_state",
)
TRUTH = {"true": True, "yes": True, "false": False, "no": False}
MOST_SHOWN = 10


def graph(
    data: shared.Data,
    method: Annotated[
        Method | None,
        typer.Option(metavar="NAME", help=f"{', '.join(ESTIMATORS)}.  [default: ggmselect]"),
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="EDGES", help="Test this graph instead: two column names a line."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting of the method or the test."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The folder for the results.  [default: here; none for a test]"
        ),
    ] = None,
    ignore: shared.Ignore = None,
    row_labels: shared.RowLabels = None,
    drop_incomplete: shared.DropIncomplete = False,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = "utf-8",
    decimal: shared.Decimal = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Estimate the graph of all columns, or test a given one.

    An estimate is written as edges.csv and graph.png. A test exits with 1 if it finds that an
    edge is missing; it is valid only for a graph that was not chosen on the same rows.
    """
    from gengm._support.arrays import asymmetry
    from gengm.files.edges import read_edges
    from gengm.files.output import require_free
    from gengm.files.sheets import Reader
    from gengm.files.tables import read_observations

    if method is not None and test is not None:
        raise Refusal("Give --method to estimate a graph or --test to test one, not both.")
    reader = Reader(encoding, decimal)
    X = read_observations(
        reader,
        data,
        ignore=shared.names(ignore),
        worksheet=sheet,
        row_labels=row_labels,
        drop_incomplete=drop_incomplete,
    )
    if X.shape[1] < 2:
        raise Refusal(f"A graph needs two or more columns, and {data} has one.")
    precomputed = any(setting.startswith("precomputed=") for setting in settings or [])
    if len(X) == X.shape[1] and asymmetry(X.to_numpy()) < 1e-6 and not precomputed:
        raise Refusal(
            f"{data} is a symmetric matrix, not a table of observations. For a covariance or "
            "correlation matrix, use --method glasso --set precomputed=true --set alpha=0.1."
        )
    if test is None:
        require_free(out or Path(), ESTIMATE_FILES, overwrite)
        _estimate(X, method or "ggmselect", settings or [], out or Path(), overwrite)
    else:
        if out is not None:
            require_free(out, TEST_FILES, overwrite)
        _test(X, read_edges(reader, test, list(X)), settings or [], out, overwrite)


def _estimate(
    X: "pd.DataFrame", method: str, settings: list[str], out: Path, overwrite: bool
) -> None:
    from gengm.files import output

    model = getattr(gengm.graphs, ESTIMATORS[method])()
    edges = model.set_params(**_parse(settings, model.get_params())).fit(X).edge_table()
    print(f"Rows: {len(X)}. Columns: {X.shape[1]}. Edges by {method}: {len(edges)}.")
    contents = output.as_csv(edges), output.as_picture(gengm.plots.graph(model), "png")
    output.write_all(out, dict(zip(ESTIMATE_FILES, contents, strict=True)), overwrite)


def _test(
    X: "pd.DataFrame",
    edges: list[tuple[str, str]],
    settings: list[str],
    out: Path | None,
    overwrite: bool,
) -> None:
    from gengm.files import output

    chosen = _parse(settings, TEST_SETTINGS)
    level = chosen.pop("level", 0.05)
    if not isinstance(level, float) or not 0 < level < 1:
        raise Refusal(f"level must lie between 0 and 1, but is {level!r}.")
    result = gengm.graphs.goodness_of_fit(X, edges, **chosen)
    rejected, missing = result.p_value <= level, result.missing_edges(level)
    print(f"Rows: {len(X)}. Columns: {X.shape[1]}. Stated edges: {len({*map(frozenset, edges)})}.")
    verdict = "Rejected" if rejected else "Not rejected"
    print(f"{verdict} at level {level:g}: the p-value is {result.p_value:.3g}.")
    if missing:
        print("The likeliest missing edges:")
        print("\n".join(f"  {a!r} - {b!r}" for a, b in missing[:MOST_SHOWN]))
    if out is not None:
        nodes = result.nodes.assign(missing=["; ".join(names) for names in result.nodes.missing])
        at_level = SimpleNamespace(to_networkx=partial(result.to_networkx, level))
        contents = output.as_csv(nodes), output.as_picture(gengm.plots.graph(at_level), "png")
        output.write_all(out, dict(zip(TEST_FILES, contents, strict=True)), overwrite)
    if rejected:
        raise typer.Exit(shared.Exit.NO)


def _parse(settings: list[str], known: Collection[str]) -> dict[str, Any]:
    """Each value as a number, a truth value or a list if it reads as one, and else as text."""
    chosen = {}
    for setting in settings:
        name, _, text = setting.partition("=")
        if name not in known or not text:
            raise Refusal(
                f"--set {setting} is not NAME=VALUE with one of the names {', '.join(known)}."
            )
        try:
            chosen[name] = literal_eval(text)
        except (ValueError, SyntaxError):
            chosen[name] = TRUTH.get(text.lower(), text)
    return chosen
