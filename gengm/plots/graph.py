"""A picture of an estimated, fitted or tested graph."""

import math
from typing import Any

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.labels import align
from gengm.graphs.difference import DifferenceTest
from gengm.graphs.edges import networks_of
from gengm.plots.graph_layout import course, layout
from gengm.plots.graph_names import (
    MOST_NAMED,
    SMALLEST_TYPE,
    name_in_boxes,
    name_where_room,
    size_of_boxes,
    write_key,
)
from gengm.plots.style import (
    GREY,
    LITERAL,
    NEGATIVE,
    PALETTE,
    POSITIVE,
    canvas,
    colours,
    legend,
    short,
)

MOST_NODES = 5000
DIFFERS = "differs between the groups"
# Each kind of edge: its colour and line, and those that it has when the colours are the groups'.
_STYLES: dict[str, tuple[tuple[str, Any], tuple[str, Any]]] = {
    DIFFERS: (("#F0C800", "solid"), ("#F0C800", "solid")),
    "positive partial correlation": ((POSITIVE, "solid"), ("#444444", "solid")),
    "negative partial correlation": ((NEGATIVE, "solid"), ("#444444", (0, (3, 1.5)))),
    "stated edge": ((GREY, "solid"), (GREY, "solid")),
    "missing edge": ((PALETTE[6], "dashed"), ("black", "dashed")),
    "decided by one row": ((PALETTE[7], "dotted"), ("black", "dotted")),
}
_MOST_BOXED = 60  # Beyond this many nodes, a box for each name would hide the edges.
_MOST_ISOLATED = 12  # More nodes without an edge are only counted.
_MARKERS = "os^DvP"  # Each takes its turn with all the colours.


def graph(
    result: Any, ax: Axes | None = None, *, groups: Any = None, differences: Any = None
) -> Axes:
    """Draw a fitted graph estimator, or the result of `tune`, `fit_graph` or `goodness_of_fit`.

    An edge's width shows the size of its partial correlation, and its colour the sign. Among many
    edges, the strong ones gather their nodes and the weak ones fade. An edge that one row decides
    is dotted. A test shows the stated edges, and dashes those that it finds missing at the 5%
    level. Beyond 60 nodes, or where their boxes would meet, the nodes are dots. A name that then
    finds no room becomes a number with a key, or beyond 600 nodes is only counted. Many nodes
    without an edge are counted, and not drawn.

    A `JointGraphicalLasso` gets one panel for each group, in ``ax.child_axes``. The nodes keep
    their places.

    Parameters
    ----------
    result : object with a ``to_networkx`` method or a ``precision_``, or a pipeline
    ax : Axes, optional
        By default a new figure is made.
    groups : sequence, series or dictionary, optional
        A group for each node, shown by its colour. The edges are then grey, and negative ones
        dashed. Groups have no say in the layout, so those that lie together are joined.
    differences : DifferenceTest, or a table with ``source`` and ``target``, optional
        The pairs to mark in every panel. Those of a test are the ones that pass at the 5% level.
    """
    if (found := networks_of(result)) is None:
        raise Refusal(
            f"This plot draws a graph or a fitted precision_, not a {type(result).__name__}. For "
            "direct links, use plots.network, and for a diary's lags, plots.lags."
        )
    network = nx.compose_all(found.values()) if isinstance(found, dict) else found
    if (p := len(network)) > MOST_NODES:
        raise Refusal(f"A picture takes {MOST_NODES:,} nodes, not {p:,}. Use the edge table.")
    codes, names = (np.zeros(p, dtype=int), []) if groups is None else _as_groups(groups, network)
    marked = _marked(differences, network)
    network = nx.compose(network, nx.Graph(marked))
    is_joined = np.array([degree > 0 for _, degree in network.degree])
    isolated = p - is_joined.sum() if is_joined.any() else 0
    if isolated > _MOST_ISOLATED:
        network.remove_nodes_from(list(nx.isolates(network)))
        codes, p = codes[is_joined], len(network)
    letters = np.mean([len(short(str(node))) for node in network])
    side = min(3.5 + max(0.6, 0.06 * float(letters)) * math.sqrt(p), 12)
    is_own_figure = ax is None
    if isinstance(found, dict):
        ax, panels = _panels(ax, found, side)
    else:
        panels = {(ax := canvas(ax, 1.25 * side, side)): network}
    ax.set_axis_off()
    places, keys = layout(network), dict[str, Any]()
    for panel, own in panels.items():
        if marked:
            colour, lines = _STYLES[DIFFERS][0][0], [course(places, *pair) for pair in marked]
            panel.add_collection(LineCollection(lines, label=DIFFERS, color=colour, lw=7, zorder=1))
            keys[DIFFERS] = Line2D([], [], color=colour, label=DIFFERS)
        keys |= _draw_edges(panel, own, places, p > _MOST_BOXED, grouped=bool(names))
        dots, unnamed = _draw_nodes(panel, network, places, codes, len(names))
    notes = []
    if isolated > _MOST_ISOLATED:
        notes.append(f"{isolated:,} nodes without an edge are not drawn.")
    if unnamed and p > MOST_NAMED:
        notes.append(f"{len(unnamed):,} nodes have no room for a name. The edge table has all.")
    elif unnamed:
        width = write_key(ax, unnamed)
        if is_own_figure:
            figure = plt.figure(ax.figure)
            figure.set_figwidth(figure.get_figwidth() + width)
    if notes:
        ax.text(1, 0, "\n".join(notes), transform=ax.transAxes, ha="right", size=9, color="#555555")
    if keys:
        handles = [keys[kind] for kind in _STYLES if kind in keys]
        below: dict[str, Any] = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "frameon": False,
        }
        box = ax.legend(handles=handles, ncols=2 + (len(panels) > 1), **below)
        plt.setp(box.get_lines(), linewidth=2)
        if names:
            ax.add_artist(box).set_clip_on(False)
    if names:
        legend(ax, dots, names)
    return ax


def _marked(differences: Any, network: nx.Graph) -> list[tuple[Any, Any]]:
    """The pairs that differ."""
    if differences is None:
        return []
    if isinstance(differences, DifferenceTest):
        differences = differences.edges.query("adjusted_p_value <= 0.05")
    pairs = list(zip(differences["source"], differences["target"], strict=True))
    if unknown := [node for pair in pairs for node in pair if node not in network]:
        raise Refusal(f"differences names {unknown[0]!r}, which is no node of this graph.")
    return pairs


def _panels(
    ax: Axes | None, networks: dict[Any, nx.Graph], side: float
) -> tuple[Axes, dict[Axes, nx.Graph]]:
    """``ax`` or a new one, and a titled part of it for each network."""
    rows = math.ceil(len(networks) / max(3, math.ceil(math.sqrt(len(networks)))))
    columns = math.ceil(len(networks) / rows)
    side = min(side, 24 / columns)
    ax, panels = canvas(ax, 1.1 * side * columns, side * rows), {}
    for k, (label, network) in enumerate(networks.items()):
        left, bottom = (k % columns + 0.03) / columns, 1 - (k // columns + 1) / rows
        panel = ax.inset_axes((left, bottom, 0.94 / columns, 0.93 / rows))
        panel.set_title(short(str(label)), weight="bold", **LITERAL)
        frame = Rectangle((0, 0), 1, 1, transform=panel.transAxes, fill=False, color="#DDDDDD")
        panel.add_artist(frame).set_clip_on(False)
        panels[panel] = network
    return ax, panels


def _draw_nodes(
    ax: Axes, network: nx.Graph, places: dict[Any, Array], codes: Any, count: int
) -> tuple[list[Any], list[str]]:
    """Draw the nodes. Returns a key for each of ``count`` groups, and the names with no room."""
    crowded = (p := len(network)) > _MOST_BOXED
    points, dots = np.array([places[node] for node in network]), []
    # Dots can differ in shape once the colours are spent. Boxes need more colours.
    palette = PALETTE if crowded else colours(count)
    shades = [palette[k % len(palette)] for k in range(count)] or ["#333333"]
    for k, shade in enumerate(shades):
        marker, size = _MARKERS[crowded * k // len(PALETTE) % len(_MARKERS)], min(18_000 / p, 45)
        look: dict[str, Any] = {
            "color": shade,
            "marker": marker,
            "edgecolors": "white",
            "linewidths": 0.4,
        }
        dots.append(
            ax.scatter(points[codes == k, 0], points[codes == k, 1], s=size, zorder=3, **look)
        )
    longest = max(len(short(str(node))) for node in network)
    ax.margins(*((0.03 + longest / 400, 0.03) if crowded else (0.1, 0.1)))
    ax.autoscale_view()  # With the axis off, the layout would measure the labels before this.
    ax.set_axis_off()
    size = 0.0 if crowded else size_of_boxes(ax, network, points)
    if size < SMALLEST_TYPE:
        return dots, name_where_room(ax, network, points)
    name_in_boxes(ax, network, points, [shades[k] if count else None for k in codes], size)
    return dots, []


def _as_groups(groups: Any, network: nx.Graph) -> tuple[Any, list[str]]:
    """Each node's group as a number, and the groups' names, the largest group first."""
    values = np.asarray(align(groups, "groups", None, tuple(map(str, network))), dtype=object)
    if values.shape != (len(network),):
        raise Refusal(
            f"groups needs a value for each of the {len(network)} nodes, not {values.shape}."
        )
    text = pd.Series(np.where(pd.isna(values), "no group", values)).map(str)
    names = text.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
    return names.get_indexer(text), list(names)


def _kind(facts: dict[str, Any]) -> str:
    if "decisive_row" in facts:
        return "decided by one row"
    if "weight" in facts:
        return f"{'negative' if facts['weight'] < 0 else 'positive'} partial correlation"
    return "missing edge" if facts.get("missing") else "stated edge"


def _draw_edges(
    ax: Axes, network: nx.Graph, places: dict[Any, Array], crowded: bool, grouped: bool
) -> dict[str, Any]:
    """Draw each kind of edge, and return their keys for a legend."""
    keys, everything = {}, list(network.edges(data=True))
    strengths = sorted((abs(facts.get("weight", 0.3)) for *_, facts in everything), reverse=True)
    # About one edge for each node is drawn in full, or in a crowd one for every two.
    full = max(strengths[: len(places) // (1 + crowded)][-1], 1e-9) if strengths else 1.0
    for kind, styles in _STYLES.items():
        colour, style = styles[grouped]
        if not (edges := [edge for edge in everything if _kind(edge[2]) == kind]):
            continue
        sizes = np.array([abs(facts.get("weight", 0.3)) for *_, facts in edges])
        inks, widths = np.tile(to_rgba(colour), (len(edges), 1)), 0.6 + 4 * sizes
        shares = np.minimum(sizes / full, 1)
        if crowded:
            inks[:, 3], widths = 0.25 + 0.35 * shares**2, 0.45 + 0.35 * shares + sizes
        elif len(strengths) > 2 * len(places) and kind.endswith("correlation"):
            inks[:, 3] = 0.25 + 0.7 * shares**3
        segments = [course(places, a, b) for a, b, _ in edges]
        look: dict[str, Any] = {"colors": inks, "linestyles": style, "linewidths": widths}
        ax.add_collection(LineCollection(segments, label=kind, **look))
        keys[kind] = Line2D([], [], color=colour, linestyle=style, label=kind)
    return keys
