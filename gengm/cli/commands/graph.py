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

    from gengm.files.sheets import Reader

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
    nonparanormal: Annotated[
        bool, typer.Option("--nonparanormal", help="Use each column's ranks, which tames outliers.")
    ] = False,
    stability: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="Give each edge its frequency over N subsamples."),
    ] = None,
    node_groups: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Colour the picture: a column's name and group a line."),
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
    seed: shared.Seed = 0,
    jobs: shared.Jobs = 1,
    overwrite: shared.Overwrite = False,
) -> None:
    """Estimate the graph of all columns, or test a given one.

    An estimate is written as edges.csv and graph.png. The method glasso takes missing cells, and
    adds path.csv, with its criterion at each penalty; --set criterion=stars chooses by stability.
    A test exits with 1 if it finds that an edge is missing; it is valid only for a graph that was
    not chosen on the same rows.
    """
    import pandas as pd

    from gengm.data.arrays import is_symmetric
    from gengm.files.edges import read_edges
    from gengm.files.output import require_free, write_all
    from gengm.files.sheets import Reader
    from gengm.files.tables import read_observations
    from gengm.graphs.sample import normal_scores

    if test is not None and (method is not None or stability is not None):
        given = "--stability" if method is None else "--method"
        raise Refusal(f"Give {given} to estimate a graph or --test to test one, not both.")
    reader, settings = Reader(encoding, decimal), settings or []
    X = read_observations(
        reader,
        data,
        ignore=shared.names(ignore),
        gaps=method == "glasso" or (),
        worksheet=sheet,
        row_labels=row_labels,
        drop_incomplete=drop_incomplete,
    )
    if isinstance(X.index, pd.RangeIndex):  # A file's first row is its row 1.
        X.index += 1
    if X.shape[1] < 2:
        raise Refusal(f"A graph needs two or more columns, and {data} has one.")
    if is_symmetric(X.to_numpy()) and not any(s.startswith("precomputed=") for s in settings):
        raise Refusal(
            f"{data} is a symmetric matrix, not a table of observations. For a covariance or "
            "correlation matrix, use --method glasso --set precomputed=true --set alpha=0.1."
        )
    groups = None if node_groups is None else _read_groups(reader, node_groups, list(X))
    if test is not None:
        if out is not None:
            require_free(out, TEST_FILES, overwrite)
        if nonparanormal:
            X[:] = normal_scores(X.to_numpy())
        _test(X, read_edges(reader, test, list(X)), settings, groups, seed, out, overwrite)
        return
    name = method or "ggmselect"
    model = getattr(gengm.graphs, ESTIMATORS[name])(nonparanormal=nonparanormal)
    seeded = {"random_state": seed} if hasattr(model, "random_state") else {}
    model.set_params(**seeded | _parse(settings, model.get_params()))
    extra = ["path.csv"] * (name == "glasso") + ["stability.csv"] * (stability is not None)
    require_free(out or Path(), [*ESTIMATE_FILES, *extra], overwrite)
    if stability is not None:  # First, since it may refuse.
        shares = gengm.graphs.edge_stability(
            model, X, n_subsamples=stability, random_state=seed, n_jobs=jobs
        )
    model.fit(X)
    print(f"Rows: {len(X)}. Columns: {X.shape[1]}. Edges by {name}: {len(model.edges_)}.")
    if missing := X.isna().to_numpy().sum():
        print(f"Missing cells: {missing}. Each correlation uses the rows that have both columns.")
    write_all(out or Path(), _results(model, shares if stability else None, groups), overwrite)


def _results(model: Any, shares: "pd.DataFrame | None", groups: Any) -> dict[str, bytes]:
    from gengm.files.output import as_csv, as_picture

    edges, files = model.edge_table(), {}
    if shares is not None:
        edges = edges.merge(shares, how="left").fillna({"frequency": 0.0})
        files["stability.csv"] = as_csv(shares)
    if hasattr(model, "path_"):
        print(f"The penalty: alpha = {model.alpha_:.4g}. Proved gap: {model.dual_gap_:.1e}.")
        files["path.csv"] = as_csv(model.path_.astype(object).where(model.path_.notna(), ""))
    files["edges.csv"] = as_csv(edges.astype(object).where(edges.notna(), ""))
    try:
        files["graph.png"] = as_picture(gengm.plots.graph(model, groups=groups), "png")
    except Refusal as refusal:  # Too many nodes to draw must not cost the tables.
        print(f"There is no graph.png. {refusal}")
    return dict(sorted(files.items()))


def _read_groups(reader: "Reader", path: Path, nodes: list[str]) -> list[str | None]:
    """Each node's group, from the last two columns. Lines that name no node are passed over."""
    from gengm.data.labels import listed
    from gengm.files.text import respell

    sheet = reader.sheet(path)
    if (last := len(sheet.names) - 1) in (1, 2):
        named = respell(sheet.column(last - 1, 0), nodes)
        groups = dict(zip(named, sheet.column(last, 0), strict=True))
        if not groups.keys().isdisjoint(nodes):
            if absent := [node for node in nodes if node not in groups]:
                reader.note(f"{path.name} gives no group to {listed(absent)}.")
            return [groups.get(node) or None for node in nodes]
    raise Refusal(f"{path} needs two columns: names such as {nodes[0]!r}, and their groups.")


def _test(
    X: "pd.DataFrame",
    edges: list[tuple[str, str]],
    settings: list[str],
    groups: Any,
    seed: int,
    out: Path | None,
    overwrite: bool,
) -> None:
    from gengm.files import output

    chosen: dict[str, Any] = {"random_state": seed} | _parse(settings, TEST_SETTINGS)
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
        picture = output.as_picture(gengm.plots.graph(at_level, groups=groups), "png")
        contents = output.as_csv(nodes), picture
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
