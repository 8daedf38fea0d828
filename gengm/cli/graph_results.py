"""What ``gengm graph`` prints and writes."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from gengm import plots
from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm.files.graph_report import Section, graph_report
from gengm.files.output import as_csv, as_pictures
from gengm.graphs.centrality import node_table
from gengm.graphs.stability import Stability
from gengm.plots.style import LITERAL, short

MOST_WITH_INTERVALS = 1000  # Beyond so many joined columns, intervals come only if asked for.
MOST_SHOWN, NEAREST_SHOWN = 10, 5
UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
OF_EDGES = (
    "An edge joins two columns that stay related when all the others are held fixed. Wider edges "
    "are stronger. A missing edge is not shown to be zero: it may be too weak to find."
)


@dataclass
class Results:
    """The lines that were printed, and the sections and files that are yet to be written."""

    found: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)

    def say(self, line: str) -> None:
        """Print a finding, and keep it for the report."""
        print(line)
        self.found.append(line)

    def assume(self, *lines: str) -> None:
        """The same for what the data were taken for."""
        print(*lines, sep="\n")
        self.assumed += lines

    def save(self, file: str, table: pd.DataFrame) -> None:
        """Add a CSV file, in which a missing value is an empty cell."""
        self.files[file] = as_csv(table.astype(object).where(table.notna(), ""))

    @contextmanager
    def keeping_warnings(self) -> Iterator[None]:
        """Show warnings as usual, and keep them for the report too."""
        with warnings.catch_warnings():
            show = warnings.showwarning

            def keep(message: Warning | str, *more: Any, **named: Any) -> None:
                self.cautions.append(str(message))
                show(message, *more, **named)

            warnings.showwarning = keep
            yield

    def with_report(self, title: str, notes: list[str]) -> dict[str, bytes]:
        """All the files by name."""
        cautions, assumed = list(dict.fromkeys(self.cautions)), [*self.assumed, *notes]
        report = graph_report(title, self.found, assumed, cautions, self.sections)
        return dict(sorted((self.files | {"report.html": report}).items()))


def add_differences(results: Results, test: Any, by: str, level: float) -> pd.DataFrame:
    """Say whether the groups differ, and return the pairs that do."""
    sizes = ", ".join(f"{n} of {label}" for label, n in test.sizes.items())
    results.say(f"Rows by {by}: {sizes}.")
    verdict = "The graphs differ" if test.p_value <= level else "No difference is shown"
    results.say(f"{verdict} at level {level:g}: the p-value is {test.p_value:.3g}.")
    differs = test.edges["adjusted_p_value"] <= level
    found = shown = test.edges[differs]
    text = (
        f"The pairs whose partial correlations differ between the groups. The test lets a false "
        f"one through in about {level:.0%} of studies. These weights are of each group alone, "
        "and not of the joint fit. An edge that only one group's graph has need not differ."
    )
    if len(found):
        results.say(f"Edges that differ: {len(found)}.")
    elif test.p_value <= level:
        results.say("No single edge passes, so the difference may be spread over many.")
        if len(shown := test.edges.head(NEAREST_SHOWN)):
            print("These come nearest:")
            text += " None passes here. These come nearest, and each may be chance."
    if len(shown):
        print(shown.head(MOST_SHOWN).to_string(index=False, float_format="{:.3f}".format))
    results.save("differences.csv", test.edges.assign(differs=differs))
    results.sections.append(Section("What differs", text, table=shown, file="differences.csv"))
    return found


def add_summary(results: Results, model: Any, method: str, rows: int, columns: int) -> None:
    """Say how many edges the ``model`` has."""
    if hasattr(model, "graphs_"):
        counts = (f"{len(graph.edges_)} in {label}" for label, graph in model.graphs_.items())
        in_all = model.edge_table()["shared"].sum() // len(model.graphs_)
        results.say(f"Edges by the joint graphical lasso: {', '.join(counts)}. Shared: {in_all}.")
        return
    size = model.n_samples if model.precomputed else rows
    sizes = f"Columns: {columns}." if size is None else f"Rows: {size}. Columns: {columns}."
    if method == "partial":
        results.say(f"{sizes} Edges: {len(model.edges_)}.")
        results.say(f"They pass a false discovery rate of {model.fdr:g}.")
    else:
        results.say(f"{sizes} Edges by {method}: {len(model.edges_)}.")


def add_picture(
    results: Results,
    draw: Callable[[], Axes],
    heading: str,
    name: str = "graph",
    text: str = OF_EDGES,
) -> None:
    """Draw a picture, for the report and as two files of this ``name``."""
    try:
        with filtered(message="Glyph") as missing_letters:
            png, svg = as_pictures(draw(), "png", "svg")
    except Refusal as refusal:  # Too many nodes to draw must not cost the tables.
        results.say(f"There is no {name}.png. {refusal}")
        return
    if missing_letters:
        print(f"The font of {name}.png lacks some letters. {name}.svg and the report show them.")
    results.files |= {f"{name}.png": png, f"{name}.svg": svg}
    results.sections.append(Section(heading, text, picture=svg))


def add_graph(results: Results, model: Any, by: str | None, **looks: Any) -> None:
    """The picture of ``model``. Labels such as 1 and 2 need the name of their column, ``by``."""

    def draw() -> Axes:
        ax = plots.graph(model, **looks)
        if by is not None:
            ax.set_title(f"By {short(by)}", **LITERAL)
        return ax

    add_picture(results, draw, "The graph")


def add_edges(
    results: Results, model: Any, intervals: float | None, stability: Stability | None
) -> None:
    """The edges as a file, and in the report with their intervals."""
    edges = shown = model.edge_table() if intervals is None else model.edge_table(intervals)
    if "lower" not in edges and len({*edges["source"], *edges["target"]}) <= MOST_WITH_INTERVALS:
        with suppress(Refusal):  # A matrix may have come without its number of rows.
            shown = model.edge_table(0.95)
    text = "Each weight is a partial correlation."
    if "lower" in shown:
        text += f" Its {100 * (intervals or 0.95):g}% interval allows for its having been chosen."
    if "lower" in shown and "lower" not in edges:
        text += " With --intervals 0.95, edges.csv has the intervals too."
    if "shared" in shown:
        text += " An edge is shared if every group has it, with one sign."
    if "q_value" in shown:
        text += " The q-value is the least false discovery rate at which the edge is found."
    if stability is not None:
        shares = stability.edges
        edges, shown = (
            t.merge(shares, how="left").fillna({"frequency": 0.0}) for t in (edges, shown)
        )
        text += " The frequency is the share of random halves of the rows that have the edge."
        results.save("stability.csv", shares)
    results.save("edges.csv", edges)
    if "group" in shown:  # The report has room for the first rows only, so no group comes last.
        shown = shown.sort_values("weight", key=abs, ascending=False, kind="stable")
    results.sections.append(Section("Edges", text, table=shown, file="edges.csv"))


def add_nodes(results: Results, model: Any, stability: Stability | None) -> None:
    """Each node's centrality, in each group if there are any."""
    table = node_table(model, None if stability is None else stability.errors)
    text = (
        "Strength sums the sizes of a node's edges, and expected influence sums them with their "
        "signs. Predictability is the share of its variance that its neighbours explain."
    )
    if stability is not None:
        text += (
            " The 95% intervals show how these vary between samples. They do not count edges that "
            "are too weak to be found."
        )
    results.save("centrality.csv", table)
    results.sections.append(Section("Nodes", text, table=table, file="centrality.csv"))


def add_search(results: Results, model: Any) -> None:
    """The penalty that was chosen, and any hidden variables."""
    if hasattr(model, "path_"):
        names = [name for name in ("alpha", "gamma", "fusion") if hasattr(model, f"{name}_")]
        penalties = ", ".join(f"{name} = {getattr(model, f'{name}_'):.4g}" for name in names)
        results.assume(f"The penalty: {penalties}. Proved gap: {model.dual_gap_:.1e}.")
        results.save("path.csv", model.path_)
    if hasattr(model, "loadings_"):
        results.say(f"Hidden variables: {model.rank_}.")
        hidden = {f"hidden_{k}": values for k, values in enumerate(model.loadings_.T, 1)}
        results.save("loadings.csv", pd.DataFrame({"column": model.nodes_} | hidden))


def _in_words(step: float | pd.Timedelta) -> str:
    if not isinstance(step, pd.Timedelta):
        return f"{step:g}"
    seconds = step.total_seconds()
    unit = next((name for name, size in UNITS.items() if seconds >= 2 * size), "seconds")
    return f"{seconds / UNITS[unit]:.3g} {unit}"


def add_diary(results: Results, model: Any, intervals: float | None, colours: Any) -> None:
    """The three graphs of a `TemporalGraph`."""
    is_own = model.lagged_["source"] == model.lagged_["target"]
    between = "" if model.between_ is None else f" Between subjects: {len(model.between_.edges_)}."
    results.say(
        f"Lagged edges: {(~is_own).sum()}, and {is_own.sum()} from a column to itself. "
        f"Edges within subjects: {len(model.within_.edges_)}.{between}"
    )
    results.say(f"Each graph passes a false discovery rate of {model.fdr:g}.")
    results.assume(
        f"Complete rows that follow another: {model.n_lags_}. No lag crosses a gap or a subject.",
        f"One step of time is {_in_words(model.step_)}. Any other pause is a gap.",
        "Means and straight trends were taken out. All subjects are taken to have the same lags.",
    )
    text = (
        "Blue is a positive slope and orange a negative one. Wider arrows are stronger. The number "
        "after ↻ is a column's slope on itself."
    )
    draw = partial(plots.lags, model)
    add_picture(results, draw, "The graph across time", "lagged", text)
    text = (
        "The first column at one time predicts the second at the next, given all the others. The "
        "weight is the slope in standard deviations within subjects, with its 95% interval."
    )
    results.save("lagged.csv", model.lagged_)
    results.sections.append(Section("Lagged edges", text, table=model.lagged_, file="lagged.csv"))
    text = (
        f"{OF_EDGES} This graph and the next two tables are of what the time before leaves "
        "unexplained."
    )
    draw = partial(plots.graph, model.within_, groups=colours)
    add_picture(results, draw, "The graph within subjects", text=text)
    add_edges(results, model.within_, intervals, None)
    add_nodes(results, model.within_, None)
    if model.between_ is not None:
        table = model.between_.edge_table(intervals or 0.95)
        text = "The partial correlations of the subjects' own means."
        results.save("between.csv", table)
        results.sections.append(Section("Edges between subjects", text, None, table, "between.csv"))
