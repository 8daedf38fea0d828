"""The names of a graph's nodes: in boxes, beside dots, or as numbers with a key."""

import math
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.transforms import ScaledTranslation

from gengm._support.types import Array
from gengm.plots.style import GREY, LITERAL, short

SMALLEST_TYPE = 6.0  # In points.
MOST_NAMED = 600  # Among more nodes, numbers would cover each other too.
_HALF_LETTER = 0.32  # Half the width of a letter, as a share of the size of type.
_LINE = 1.3  # The height of a line, likewise.


def size_of_boxes(ax: Axes, network: nx.Graph, points: Array) -> float:
    """The size of type that suits so many nodes, or a smaller one at which no two boxes meet."""
    centres = ax.transData.transform(points) * 72 / ax.figure.dpi
    halves = np.array([(_HALF_LETTER * len(short(str(node))) + 0.25, 0.75) for node in network])
    a, b = np.triu_indices(len(points), 1)
    rooms = (np.abs(centres[a] - centres[b]) / (halves[a] + halves[b])).max(axis=1)
    return float(rooms.min(initial=min(13 - math.sqrt(len(network)) * 0.7, 10)))


def name_in_boxes(
    ax: Axes, network: nx.Graph, points: Array, shades: list[Any], size: float
) -> None:
    """Write each name in a box on its node, with a rim of its shade."""
    for node, (x, y), shade in zip(network, points, shades, strict=True):
        face = "white" if shade is None else 0.55 + 0.45 * np.array(to_rgba(shade))
        rim = GREY if shade is None else shade
        box = {"boxstyle": "round,pad=0.25", "facecolor": face, "edgecolor": rim}
        name = short(str(node))
        ax.text(x, y, name, size=size, ha="center", va="center", bbox=box, zorder=4, **LITERAL)


def name_where_room(ax: Axes, network: nx.Graph, points: Array) -> list[str]:
    """Write a name above its node if it covers no other name and no node.

    Returns the other names. Their nodes are numbered in that order, unless there are too many.
    """
    size, names = SMALLEST_TYPE, [short(str(node)) for node in network]
    above = ax.transData + ScaledTranslation(0, 3.2 / 72, ax.figure.dpi_scale_trans)
    look: dict[str, Any] = {"size": size, "ha": "center", "transform": above, "in_layout": False}
    look["bbox"] = {"pad": 0.3, "facecolor": "white", "alpha": 0.75, "linewidth": 0}
    # In points. A legend may yet take a little of the width.
    centres = ax.transData.transform(points) * 72 / ax.figure.dpi
    taken = np.column_stack([centres, np.full((len(points), 2), 2.5)])
    left = set(range(len(points)))
    for k in np.argsort([-degree for _, degree in network.degree], kind="stable")[:MOST_NAMED]:
        box = np.array(
            [*centres[k] + (0, 3 + size / 2), _HALF_LETTER * size * len(names[k]), size / 2]
        )
        if (np.abs(taken[:, :2] - box[:2]) >= taken[:, 2:] + box[2:]).any(axis=1).all():
            taken = np.vstack([taken, box])
            ax.text(points[k, 0], points[k, 1], names[k], zorder=4, **look, **LITERAL)
            left.remove(k)
    unnamed = sorted(left)
    if len(points) <= MOST_NAMED:
        ring = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0.4}
        for number, (x, y) in enumerate(points[unnamed], 1):
            ax.text(x, y, str(number), size=size - 1, ha="center", va="center", bbox=ring, zorder=5)
    return [names[k] for k in unnamed]


def write_key(ax: Axes, names: list[str]) -> float:
    """Number the ``names`` in columns at the left of ``ax``, and return their width in inches."""
    lines = [f"{number}  {name}" for number, name in enumerate(names, 1)]
    most_rows = max(int(ax.bbox.height * 72 / ax.figure.dpi / (_LINE * SMALLEST_TYPE)), 1)
    rows, width = math.ceil(len(lines) / math.ceil(len(lines) / most_rows)), 0.0
    for first in reversed(range(0, len(lines), rows)):
        column = lines[first : first + rows]
        width += 2 * _HALF_LETTER * SMALLEST_TYPE * (max(map(len, column)) + 2) / 72
        left = ax.transAxes + ScaledTranslation(-width, 0, ax.figure.dpi_scale_trans)
        ax.text(0, 1, "\n".join(column), size=SMALLEST_TYPE, transform=left, va="top", **LITERAL)
    return width
