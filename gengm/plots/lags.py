"""A picture of the lagged edges of a diary."""

from typing import Any

import networkx as nx
from matplotlib.axes import Axes

from gengm._support.errors import Refusal
from gengm.plots.style import GREY, LITERAL, NEGATIVE, POSITIVE, canvas, short

MOST_NODES = 40


def lags(model: Any, ax: Axes | None = None) -> Axes:
    """Draw the lagged edges of a fitted `TemporalGraph` as arrows.

    An arrow's width shows the size of its slope, and its colour the sign. A column that predicts
    itself has that slope under its name.
    """
    if not hasattr(model, "lagged_"):
        raise Refusal(f"This plot draws a fitted TemporalGraph, not a {type(model).__name__}.")
    table, nodes = model.lagged_, model.nodes_
    if len(nodes) > MOST_NODES:
        raise Refusal(f"A picture of lags takes {MOST_NODES} nodes. Use the table.")
    side, places = 3.5 + 0.15 * len(nodes), nx.circular_layout(nodes)
    ax = canvas(ax, 1.25 * side, side)
    box = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": GREY}
    look: dict[str, Any] = {"ha": "center", "va": "center", "bbox": box, **LITERAL}
    is_own = table["source"] == table["target"]
    texts = {node: short(str(node)) for node in nodes}
    for edge in table[is_own].itertuples():
        texts[edge.source] += f"\n↻ {edge.weight:.2f}"
    boxes = {node: ax.text(x, y, texts[node], **look) for node, (x, y) in places.items()}
    for edge in table[~is_own].itertuples():
        arrow = {
            "arrowstyle": "-|>",
            "connectionstyle": "arc3,rad=0.15",
            "color": POSITIVE if edge.weight > 0 else NEGATIVE,
            "linewidth": 0.8 + 5 * min(abs(edge.weight), 1),
            "patchA": boxes[edge.source].get_bbox_patch(),
            "patchB": boxes[edge.target].get_bbox_patch(),
        }
        ax.annotate("", places[edge.target], places[edge.source], arrowprops=arrow)
    ax.set(xlim=(-1.3, 1.3), ylim=(-1.2, 1.2), title="What predicts what at the next time")
    ax.set_axis_off()
    return ax
