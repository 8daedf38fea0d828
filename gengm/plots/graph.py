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
from matplotlib.transforms import ScaledTranslation

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.labels import align
from gengm.graphs.difference import DifferenceTest
from gengm.graphs.edges import networks_of
from gengm.plots.graph_layout import course, layout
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
_SMALLEST_TYPE = 6.0  # In points.
_HALF_LETTER = 0.32  # Half the width of a letter, as a share of the size of type.
_MARKERS = "os^DvP"  # Each takes its turn with all the colours.


def graph(
    result: Any, ax: Axes | None = None, *, groups: Any = None, differences: Any = None
) -> Axes:
    """Draw a fitted graph estimator, or the result of `tune`, `fit_graph` or `goodness_of_fit`.

    An edge's width shows the size of its partial correlation, and its colour the sign. Among many
    edges, the strong ones gather their nodes and the weak ones fade. An edge that one row decides
    is dotted. A test shows the stated edges, and dashes those that it finds missing at the 5%
    level. Beyond 60 nodes, or where their boxes would meet, the nodes are dots. A name that then
    finds no room becomes a number, with a key if that fits. Many nodes without an edge are
    counted, and not drawn.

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
            "direct links, use plots.network."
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
    if isinstance(found, dict):
        ax, panels = _panels(ax, found, side)
    else:
        panels = {(ax := canvas(ax, 1.25 * side, side)): network}
    ax.set_axis_off()
    places, keys = layout(network), dict[str, Any]()
    if isolated > _MOST_ISOLATED:
        words = f"{isolated:,} nodes without an edge are not drawn."
        ax.text(1, 0, words, transform=ax.transAxes, ha="right", size=9, color="#555555")
    for panel, own in panels.items():
        if marked:
            colour, lines = _STYLES[DIFFERS][0][0], [course(places, *pair) for pair in marked]
            panel.add_collection(LineCollection(lines, label=DIFFERS, color=colour, lw=7, zorder=1))
            keys[DIFFERS] = Line2D([], [], color=colour, label=DIFFERS)
        keys |= _draw_edges(panel, own, places, p > _MOST_BOXED, grouped=bool(names))
        dots = _draw_nodes(panel, network, places, codes, len(names))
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
) -> list[Any]:
    """Draw and name the nodes, and return a key for each of the ``count`` groups."""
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
    size = 0.0 if crowded else _size_of_boxes(ax, network, points)
    if size < _SMALLEST_TYPE:
        _name_where_room(ax, network, points)
    else:
        _name_in_boxes(ax, network, points, [shades[k] if count else None for k in codes], size)
    return dots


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
            inks[:, 3], widths = 0.12 + 0.45 * shares**2, 0.3 + 0.5 * shares + sizes
        elif len(strengths) > 2 * len(places) and kind.endswith("correlation"):
            inks[:, 3] = 0.25 + 0.7 * shares**3
        segments = [course(places, a, b) for a, b, _ in edges]
        look: dict[str, Any] = {"colors": inks, "linestyles": style, "linewidths": widths}
        ax.add_collection(LineCollection(segments, label=kind, **look))
        keys[kind] = Line2D([], [], color=colour, linestyle=style, label=kind)
    return keys


def _size_of_boxes(ax: Axes, network: nx.Graph, points: Array) -> float:
    """The size of type that suits so many nodes, or a smaller one at which no two boxes meet."""
    centres = ax.transData.transform(points) * 72 / ax.figure.dpi
    halves = np.array([(_HALF_LETTER * len(short(str(node))) + 0.25, 0.75) for node in network])
    a, b = np.triu_indices(len(points), 1)
    rooms = (np.abs(centres[a] - centres[b]) / (halves[a] + halves[b])).max(axis=1)
    return float(rooms.min(initial=min(13 - math.sqrt(len(network)) * 0.7, 10)))


def _name_in_boxes(
    ax: Axes, network: nx.Graph, points: Array, shades: list[Any], size: float
) -> None:
    for node, (x, y), shade in zip(network, points, shades, strict=True):
        face = "white" if shade is None else 0.55 + 0.45 * np.array(to_rgba(shade))
        rim = GREY if shade is None else shade
        box = {"boxstyle": "round,pad=0.25", "facecolor": face, "edgecolor": rim}
        name = short(str(node))
        ax.text(x, y, name, size=size, ha="center", va="center", bbox=box, zorder=4, **LITERAL)


def _name_where_room(ax: Axes, network: nx.Graph, points: Array) -> None:
    """Write a name above its node if it covers no other name and no node, and number the others."""
    size, names = _SMALLEST_TYPE, [short(str(node)) for node in network]
    above = ax.transData + ScaledTranslation(0, 3.2 / 72, ax.figure.dpi_scale_trans)
    look: dict[str, Any] = {"size": size, "ha": "center", "transform": above, "in_layout": False}
    look["bbox"] = {"pad": 0.3, "facecolor": "white", "alpha": 0.75, "linewidth": 0}
    # In points. A legend may yet take a little of the width.
    centres = ax.transData.transform(points) * 72 / ax.figure.dpi
    taken = np.column_stack([centres, np.full((len(points), 2), 2.5)])
    left = set(range(len(points)))
    for k in np.argsort([-degree for _, degree in network.degree], kind="stable")[:600]:
        box = np.array(
            [*centres[k] + (0, 3 + size / 2), _HALF_LETTER * size * len(names[k]), size / 2]
        )
        if (np.abs(taken[:, :2] - box[:2]) >= taken[:, 2:] + box[2:]).any(axis=1).all():
            taken = np.vstack([taken, box])
            ax.text(points[k, 0], points[k, 1], names[k], zorder=4, **look, **LITERAL)
            left.remove(k)
    if 0 < len(left) * 1.3 * size <= ax.bbox.height * 72 / ax.figure.dpi:
        _number(ax, points[sorted(left)], [names[k] for k in sorted(left)], size)


def _number(ax: Axes, points: Array, names: list[str], size: float) -> None:
    """Write a number on each of the nodes, and a key to their ``names`` at the left."""
    ring = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0.4}
    for number, (x, y) in enumerate(points, 1):
        ax.text(x, y, str(number), size=size - 1, ha="center", va="center", bbox=ring, zorder=5)
    key = "\n".join(f"{number}  {name}" for number, name in enumerate(names, 1))
    place: dict[str, Any] = {"transform": ax.transAxes, "ha": "right", "va": "top", "ma": "left"}
    ax.text(0, 1, key, size=size, **place, **LITERAL)
