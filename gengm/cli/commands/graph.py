"""``gengm graph``."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gengm._support.checks import check_between
from gengm._support.errors import Refusal
from gengm.cli import options as shared
from gengm.cli.settings import parse, take_level

if TYPE_CHECKING:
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
MORE_FILES = {
    "glasso": ("path.csv",),
    "latent": ("path.csv", "loadings.csv"),
    "joint": ("path.csv", "differences.csv"),
    "temporal": ("lagged.csv", "lagged.png", "lagged.svg", "between.csv"),
}
DIFFERENCE_SETTINGS = ("level", "n_permutations", "random_state")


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
    from gengm import graphs
    from gengm.cli import graph_data, graph_goodness, graph_results
    from gengm.files.edges import read_edges
    from gengm.files.output import require_free, write_all
    from gengm.files.tables import note_levels, read_observations
    from gengm.graphs.lasso.forms import require_size
    from gengm.graphs.stability import on_halves

    tasks = {"--method": method, "--by": by, "--stability": stability, "--intervals": intervals}
    of_data = {
        "--covariates": covariates or categories,
        "--rows": rows,
        "--nonparanormal": nonparanormal,
        "--kind": kind in ("ordinal", "composition"),
    }
    _require_one_task(tasks | {"--test": test, "--time": time} | of_data)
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
        note_levels(reader, X[adjusted])
    if groups is None and X.index.name not in shared.names(ignore):
        graph_data.ask_about_labels(X.index, data)
    if groups == graph_data.NO_SUBJECTS:
        given["groups"] = range(len(X))
    colours = (
        None if node_groups is None else graph_data.read_node_groups(reader, node_groups, nodes)
    )
    if test is not None:
        if out is not None:
            require_free(out, graph_goodness.FILES, overwrite)
        chosen = {"random_state": seed} | given | about | parse(settings, graph_goodness.SETTINGS)
        graph_goodness.run(
            X, nodes, read_edges(reader, test, nodes), chosen, colours, out, overwrite
        )
        return
    results, out = graph_results.Results(), out or Path()
    if time is not None:
        require_free(out, [*ESTIMATE_FILES, *MORE_FILES["temporal"]], overwrite)
        model = graphs.TemporalGraph(**parse(settings, ["fdr"]))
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
    chosen = {"random_state": seed} | parse(settings, [*own, *(DIFFERENCE_SETTINGS if by else ())])
    model.set_params(**{key: value for key, value in chosen.items() if key in own})
    extra = MORE_FILES.get(name, ()) + (() if stability is None else ("stability.csv",))
    require_free(out, [*ESTIMATE_FILES, *extra], overwrite)
    differences = halves = None
    with results.keeping_warnings():
        if by is not None:
            given["by"] = by
            tested: dict[str, Any] = {key: value for key, value in chosen.items() if key not in own}
            level = take_level(tested)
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
    graph_results.add_summary(results, model, name, len(X), len(nodes))
    if model.precomputed:
        results.assumed.append("The matrix is that of complete, independent and Gaussian rows.")
    else:
        first = model if by is None else next(iter(model.graphs_.values()))
        results.assume(*graph_data.describe(X, nodes, first.kind_, subjects))
        results.assumed += graph_data.adjustments(adjusted, nonparanormal)
    graph_results.add_search(results, model)
    graph_results.add_graph(results, model, by, groups=colours, differences=differences)
    graph_results.add_edges(results, model, intervals, halves)
    graph_results.add_nodes(results, model, halves)
    write_all(out, results.with_report(data.name, reader.notes), overwrite)


def _require_one_task(options: dict[str, Any]) -> None:
    """Refuse ``options`` that cannot be met together."""
    given = [name for name, value in options.items() if value]
    estimates = "--method", "--by", "--stability", "--intervals"
    for first, second in ("--method", "--by"), *((name, "--test") for name in estimates):
        if first in given and second in given:
            raise Refusal(f"{first} and {second} ask for different results. Give one, not both.")
    unfit = [name for name in given if name not in ("--time", "--intervals")]
    if "--time" in given and unfit:
        raise Refusal(f"--time has its own method, which takes no {unfit[0]}. Leave that out.")
