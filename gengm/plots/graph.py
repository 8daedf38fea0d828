"""A picture of an estimated, fitted or tested graph."""

import math
from typing import Any

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gengm._support.arrays import Array
from gengm._support.errors import Refusal
from gengm.plots.style import GREY, LITERAL, NEGATIVE, PALETTE, POSITIVE, canvas, short

_STYLES = {
    "positive partial correlation": (POSITIVE, "solid"),
    "negative partial correlation": (NEGATIVE, "solid"),
    "stated edge": (GREY, "solid"),
    "missing edge": (PALETTE[6], "dashed"),
}
_MOST_LABELS = 150


def graph(result: Any, ax: Axes | None = None) -> Axes:
    """Draw a fitted graph estimator, or the result of `fit_graph` or `goodness_of_fit`.

    An edge's width shows the size of its partial correlation, and its colour the sign. A test
    shows the stated edges, and dashes those that it finds missing at the 5% level. Beyond 150
    nodes, only the 150 with most edges are named.

    Parameters
    ----------
    result : object with a ``to_networkx`` method
    ax : Axes, optional
        By default a new figure is made.
    """
    if not hasattr(result, "to_networkx"):
        raise Refusal(
            f"This plot draws a result of gengm.graphs, not a {type(result).__name__}. For direct "
            "links, use plots.network."
        )
    network = result.to_networkx()
    side = min(3.5 + 0.6 * math.sqrt(len(network)), 14)
    ax = canvas(ax, 1.25 * side, side)
    places = _layout(network)
    for kind, (colour, style) in _STYLES.items():
        edges = [edge for edge in network.edges(data=True) if _kind(edge[2]) == kind]
        if edges:
            segments = [(places[a], places[b]) for a, b, _ in edges]
            widths = [0.6 + 4 * abs(facts.get("weight", 0.3)) for *_, facts in edges]
            ax.add_collection(
                LineCollection(
                    segments, colors=colour, linestyles=style, linewidths=widths, label=kind
                )
            )
    size = float(np.clip(13 - math.sqrt(len(network)) * 0.7, 6, 10))
    points = np.array(list(places.values()))
    ax.scatter(points[:, 0], points[:, 1], s=2 * size, color="#333333", zorder=3)
    box = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": GREY}
    for node in sorted(network, key=network.degree, reverse=True)[:_MOST_LABELS]:
        x, y = places[node]
        name = short(str(node))
        ax.text(x, y, name, size=size, ha="center", va="center", bbox=box, zorder=4, **LITERAL)
    if network.number_of_edges():
        legend = ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)
        plt.setp(legend.get_lines(), linewidth=2)
    ax.margins(0.1)
    ax.autoscale_view()  # With the axis off, the layout would measure the labels before this.
    ax.set_axis_off()
    return ax


def _kind(facts: dict[str, Any]) -> str:
    if "weight" in facts:
        return f"{'negative' if facts['weight'] < 0 else 'positive'} partial correlation"
    return "missing edge" if facts.get("missing") else "stated edge"


def _layout(network: nx.Graph) -> dict[Any, Array]:
    """Each connected part in a square that suits its size, the squares set in rows."""
    rank = {node: k for k, node in enumerate(network)}
    parts = sorted(nx.connected_components(network), key=len, reverse=True)
    sides = [1.5 * math.sqrt(len(part)) - 0.5 for part in parts]
    width = max(sides[0], 1.1 * math.hypot(*sides))
    places: dict[Any, Array] = {}
    x, y, height = 0.0, 0.0, sides[0]
    for part, side in zip(parts, sides, strict=True):
        if x + side > width:
            x, y, height = 0.0, y - height, side
        # Sets of names have no fixed order, and the layout would follow it.
        piece = nx.empty_graph(sorted(part, key=rank.__getitem__))
        piece.add_edges_from(network.edges(piece))
        centre, radius = (x + side / 2, y - height / 2), (side - 0.9) / 2
        if len(part) <= 300:
            # Shortening long distances curls a chain, which leaves room between its labels.
            steps = nx.all_pairs_shortest_path_length(piece)
            lengths = {a: {b: d**0.75 for b, d in row.items()} for a, row in steps}
            places |= nx.kamada_kawai_layout(piece, lengths, center=centre, scale=radius)
        else:
            places |= nx.spring_layout(piece, center=centre, scale=radius, seed=0)
        x += side
    return places
