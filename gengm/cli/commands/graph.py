"""``gengm graph``."""

from ast import literal_eval
from collections.abc import Collection, Iterator
from enum import StrEnum
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gengm._support.checks import check_between
from gengm._support.errors import Refusal
from gengm.cli import options as shared

if TYPE_CHECKING:
    import pandas as pd

    from gengm.files.sheets import Reader

ESTIMATORS = {
    "partial": "PartialCorrelations",
    "ggmselect": "GGMSelect",
    "glasso": "GraphicalLasso",
    "latent": "LatentGraphicalLasso",
    "likelihood": "PenalisedLikelihood",
    "neighbourhood-lasso": "NeighbourhoodLasso",
    "neighbourhood-subsets": "NeighbourhoodSubsets",
    "schafer-strimmer": "SchaferStrimmer",
    "wille-buhlmann": "WilleBuhlmann",
    "pc": "PCSkeleton",
    "bayes": "BayesianGraph",
}
Method = StrEnum("Method", {name: name for name in ESTIMATORS})  # type: ignore[misc]
Kind = StrEnum("Kind", {name: name for name in ("auto", "continuous", "ordinal", "composition")})  # type: ignore[misc]
ESTIMATE_FILES = ("centrality.csv", "edges.csv", "graph.png", "graph.svg", "report.html")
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
MORE_FILES = {
    "glasso": ("path.csv",),
    "latent": ("path.csv", "loadings.csv"),
    "joint": ("path.csv", "differences.csv"),
    "temporal": ("lagged.csv", "lagged.png", "lagged.svg", "between.csv"),
}
DIFFERENCE_SETTINGS = ("level", "n_permutations", "random_state")
TRUTH = {"true": True, "yes": True, "false": False, "no": False}


@shared.reads_files
def graph(
    data: shared.Data,
    *,
    method: Annotated[
        Method | None,
        typer.Option(metavar="NAME", help=f"{', '.join(ESTIMATORS)}.  [default: partial]"),
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="EDGES", help="Test this graph instead: two column names a line."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Fit its groups' graphs, and test if they differ."),
    ] = None,
    covariates: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns to regress out first. They may be categories."),
    ] = None,
    categories: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Covariates whose numbers only name batches."),
    ] = None,
    groups: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Each row's subject, or none for independent rows."),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Each row's number or date, for a diary's graphs."),
    ] = None,
    kind: Annotated[
        Kind,
        typer.Option(help="Values as they are, ordered items, or counts and shares of a whole."),
    ] = Kind["auto"],
    rows: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="DATA is a correlation matrix of so many rows."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting of the method or the test."),
    ] = None,
    nonparanormal: Annotated[
        bool, typer.Option("--nonparanormal", help="Use each column's ranks, which tames outliers.")
    ] = False,
    intervals: Annotated[
        float | None,
        typer.Option(metavar="LEVEL", help="The level of the intervals.  [partial: 0.95]"),
    ] = None,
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
    columns: shared.Columns = None,
    ignore: shared.Ignore = None,
    row_labels: shared.RowLabels = None,
    drop_incomplete: shared.DropIncomplete = False,
    sheet: shared.Sheet = None,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = 1,
    overwrite: shared.Overwrite = False,
    reader: "Reader",
) -> None:
    """Estimate the graph of all columns, test a given one, or compare those of groups.

    An estimate is written as report.html, with edges.csv, centrality.csv, graph.png and graph.svg.
    By default its edges are the pairs that pass a false discovery rate of 5%, which --set fdr=0.1
    changes. The method glasso adds path.csv, with its criterion at each penalty; --set
    criterion=stars chooses by stability. The method latent allows for hidden variables, and adds
    loadings.csv. --by fits the joint graphical lasso, and adds differences.csv. --time adds the
    lagged and the between-subject edges. --test exits with 1 if it finds that an edge is missing;
    it is valid only for a graph that was not chosen on the same rows.
    """
    from gengm import graphs, plots
    from gengm.cli import graph_data, graph_results
    from gengm.files.edges import read_edges
    from gengm.files.output import require_free, write_all
    from gengm.files.tables import read_observations
    from gengm.graphs.lasso.forms import require_size
    from gengm.graphs.stability import on_halves

    asked = {"--method": method, "--by": by, "--stability": stability, "--intervals": intervals}
    named = [name for name, value in asked.items() if value is not None]
    if named[:2] == ["--method", "--by"] or (named and test is not None):
        first, second = [*named[: 1 + (test is None)], "--test"][:2]
        raise Refusal(f"{first} and {second} ask for different results. Give one, not both.")
    others = asked | {"--test": test, "--covariates": covariates or categories, "--rows": rows}
    others |= {"--nonparanormal": nonparanormal, "--kind": kind in ("ordinal", "composition")}
    if time and (unfit := [name for name in others if others[name] and name != "--intervals"]):
        raise Refusal(f"--time has its own method, which takes no {unfit[0]}. Leave that out.")
    if intervals is not None:
        check_between(intervals, "--intervals", 0, 1)
    settings, batches = settings or [], shared.names(categories)
    adjusted = shared.names([*(covariates or []), *(categories or [])])
    subjects = None if groups == graph_data.NO_SUBJECTS else groups
    labels, only = [*filter(None, [by, subjects, time])], shared.names(columns)
    is_matrix = rows is not None or any(setting.startswith("precomputed=") for setting in settings)
    X = read_observations(
        reader,
        data,
        [] if is_matrix or not only else list(dict.fromkeys([*only, *adjusted, *labels])),
        others=is_matrix or not only,
        ignore=shared.names(ignore),
        categories=adjusted,
        text=[*batches, *labels],
        gaps=True,
        worksheet=sheet,
        row_labels=row_labels,
        drop_incomplete=drop_incomplete,
        matrices=True,
    )
    given: dict[str, Any] = {"covariates": adjusted or None, "groups": subjects}
    about: dict[str, Any] = {"kind": kind.value, "nonparanormal": nonparanormal}
    if is_matrix:
        if by is not None:
            raise Refusal("--by needs the rows, not a correlation matrix.")
        X, about = (
            graph_data.as_matrix(X, only, data),
            about | {"precomputed": True, "n_samples": rows},
        )
    nodes = [name for name in X if name not in (*adjusted, *labels)]
    if not is_matrix:
        X = graph_data.usable(reader, X, nodes, data)
        nodes = [name for name in nodes if name in X]
    if groups is None and X.index.name not in shared.names(ignore):
        graph_data.ask_about_labels(X.index, data)
    if groups == graph_data.NO_SUBJECTS:
        given["groups"] = range(len(X))
    colours = None if node_groups is None else _read_groups(reader, node_groups, nodes)
    if test is not None:
        if out is not None:
            require_free(out, TEST_FILES, overwrite)
        chosen = {"random_state": seed} | given | about | _parse(settings, TEST_SETTINGS)
        _test(X, nodes, read_edges(reader, test, nodes), chosen, colours, out, overwrite)
        return
    results, out = graph_results.Results(), out or Path()
    if time is not None:
        require_free(out, [*ESTIMATE_FILES, *MORE_FILES["temporal"]], overwrite)
        model = graphs.TemporalGraph(**_parse(settings, ["fdr"]))
        with results.keeping_warnings():
            model.fit(X, groups=subjects, time=time)
        count = 1 if subjects is None else X[subjects].nunique()
        results.say(f"Rows: {len(X)}. Columns: {len(nodes)}. Subjects: {count}.")
        graph_results.add_diary(results, model, intervals, colours)
        write_all(out, results.with_report(data.name, reader.notes), overwrite)
        return
    name = method or ("partial" if by is None else "joint")
    model = getattr(graphs, ESTIMATORS.get(name, "JointGraphicalLasso"))(**about)
    own = model.get_params()
    chosen = {"random_state": seed} | _parse(settings, [*own, *(DIFFERENCE_SETTINGS if by else ())])
    model.set_params(**{key: value for key, value in chosen.items() if key in own})
    extra = MORE_FILES.get(name, ()) + (() if stability is None else ("stability.csv",))
    require_free(out, [*ESTIMATE_FILES, *extra], overwrite)
    differences = halves = None
    with results.keeping_warnings():
        if by is not None:
            given["by"] = by
            tested: dict[str, Any] = {key: value for key, value in chosen.items() if key not in own}
            level = _level(tested)
            outcome = graphs.difference_test(X, **given | tested | about)
            differences = graph_results.add_differences(results, outcome, by, level)
            try:
                require_size(len(nodes), len(outcome.sizes))
            except Refusal as refusal:  # Too many columns to fit must not cost the test.
                print(f"There are no graphs. {refusal}")
                write_all(out, results.files, overwrite)
                return
        if stability is not None:  # First, since it may refuse.
            draws: dict[str, Any] = {
                "n_subsamples": stability,
                "random_state": seed,
                "n_jobs": jobs,
            }
            halves = on_halves(model, X, with_centrality=True, **draws, **given)
        model.fit(X, **given)
    for line in _summary(model, name, len(X), len(nodes)):
        results.say(line)
    if model.precomputed:
        results.assumed.append("The matrix is that of complete, independent and Gaussian rows.")
    else:
        first = model if by is None else next(iter(model.graphs_.values()))
        results.assume(*graph_data.describe(X, nodes, first.kind_, subjects))
        results.assumed += graph_data.adjustments(adjusted, nonparanormal)
    graph_results.add_search(results, model)
    draw = partial(plots.graph, model, groups=colours, differences=differences)
    graph_results.add_picture(results, draw, "The graph")
    graph_results.add_edges(results, model, intervals, halves)
    graph_results.add_nodes(results, model, halves)
    write_all(out, results.with_report(data.name, reader.notes), overwrite)


def _summary(model: Any, method: str, rows: int, columns: int) -> Iterator[str]:
    if hasattr(model, "graphs_"):
        counts = (f"{len(graph.edges_)} in {label}" for label, graph in model.graphs_.items())
        in_all = model.edge_table()["shared"].sum() // len(model.graphs_)
        yield f"Edges by the joint graphical lasso: {', '.join(counts)}. Shared: {in_all}."
    else:
        size = model.n_samples if model.precomputed else rows
        edges = f"Columns: {columns}. Edges by {method}: {len(model.edges_)}."
        yield edges if size is None else f"Rows: {size}. {edges}"
    if method == "partial":
        yield f"They pass a false discovery rate of {model.fdr:g}."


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
    nodes: list[str],
    edges: list[tuple[str, str]],
    chosen: dict[str, Any],
    groups: Any,
    out: Path | None,
    overwrite: bool,
) -> None:
    from gengm import graphs, plots
    from gengm.cli import graph_data
    from gengm.cli.graph_results import MOST_SHOWN
    from gengm.files import output
    from gengm.graphs.questions import recognised

    level = _level(chosen)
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
        output.write_all(out, dict(zip(TEST_FILES, contents, strict=True)), overwrite)
    if rejected:
        raise typer.Exit(shared.Exit.NO)


def _level(chosen: dict[str, Any]) -> float:
    """Take the level out of a test's settings."""
    check_between(level := chosen.pop("level", 0.05), "level", 0, 1)
    return float(level)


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
