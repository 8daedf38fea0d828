"""Where the nodes of a graph are drawn."""

import math
from typing import Any

import networkx as nx
import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices

_MOST_BY_DISTANCE = 60  # Among more nodes, all distances are short and tell nothing of clusters.
_CLEARANCE = 0.035  # The share of the picture's width that an edge keeps from other nodes.
_BENDS = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5]) * 0.04  # As shares of its length.
_ROUNDS = 133  # At each strength of the pull.


def layout(network: nx.Graph) -> dict[Any, Array]:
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
        piece.add_edges_from(network.edges(piece, data=True))
        centre, radius = (x + side / 2, y - height / 2), (side - 0.9) / 2
        if len(part) <= 2:
            # Names are wide, so a pair stands upright.
            ends = [(0, radius), (0, -radius)] if len(part) == 2 else [(0, 0)]
            places |= dict(zip(piece, np.add(centre, ends), strict=True))
        elif len(part) > _MOST_BY_DISTANCE:
            # A strong pull at first gathers the clusters, and a weak one then spreads their nodes.
            points = _clusters(piece, strengths=(8.0, 1.0, 0.4))
            places |= dict(zip(piece, centre + radius * points, strict=True))
        elif piece.size() > 2 * len(piece):  # So many edges make all distances short too.
            points = _spread(_clusters(piece, strengths=(2.0, 1.2, 0.9)))
            places |= dict(zip(piece, centre + radius * points, strict=True))
        else:
            # Shortening long distances curls a chain, which leaves room between its labels.
            steps = nx.all_pairs_shortest_path_length(piece)
            lengths = {a: {b: d**0.75 for b, d in row.items()} for a, row in steps}
            start = nx.circular_layout(list(nx.dfs_preorder_nodes(piece)))  # A tree never crosses.
            places |= nx.kamada_kawai_layout(piece, lengths, start, center=centre, scale=radius)
        x += side
    return places


def course(places: dict[Any, Array], a: Any, b: Any) -> Array:
    """The points of an edge. Among a few nodes it is bent so as to pass through no other."""
    ends = np.array([places[a], places[b]])
    if not 2 < len(places) <= _MOST_BY_DISTANCE:
        return ends
    others = np.array([place for node, place in places.items() if node not in (a, b)])
    room = _CLEARANCE * np.ptp([*places.values()], axis=0).max()
    t, (dx, dy) = np.linspace(0, 1, 33)[:, None], ends[1] - ends[0]
    arcs = ends[0] + t * (dx, dy) + _BENDS[:, None, None] * 4 * t * (1 - t) * (-dy, dx)
    clearances = np.linalg.norm(arcs[:, :, None] - others, axis=3).min(axis=(1, 2))
    best = np.minimum(clearances, room).argmax()
    return arcs[best] if best else ends


def _spread(points: Array) -> Array:
    """``points`` in [−1, 1]², pushed apart until their names leave room for the edges."""
    room = np.array([1.3, 1.1]) / math.sqrt(len(points))
    for _ in range(100):
        steps = (points[:, None] - points) / room
        apart = np.maximum(np.linalg.norm(steps, axis=2, keepdims=True), 1e-9)
        push = (steps * np.maximum(1 / apart - 1, 0)).sum(axis=1) * room / 3
        points = np.clip(points + push, -1, 1)
    return points


def _clusters(piece: nx.Graph, strengths: tuple[float, ...]) -> Array:
    """Points in [−1, 1]² by the forces of t-SNE, with each node drawn to its strongest edges."""
    pull = nx.to_scipy_sparse_array(piece, dtype=float).power(2)
    pull = pull.multiply(1 / np.maximum(pull.sum(axis=1), 1e-300)[:, None])
    pull = ((pull + pull.T) / 2).tocoo()
    a, b = (ends.astype(np.intp) for ends in pull.coords)
    points = np.random.default_rng(0).normal(0, 1e-2, (2, len(piece)))
    speed = np.zeros(points.shape)
    for strength in np.repeat(strengths, _ROUNDS):
        speed = 0.85 * speed + _forces(points, a, b, strength * pull.data) / max(strength, 1) / 2
        points += speed
    points -= (points.max(axis=1) + points.min(axis=1))[:, None] / 2
    return (points / np.abs(points).max(axis=1)[:, None]).T


@kernel
def _forces(points: Array, a: Indices, b: Indices, pull: Array) -> Array:
    x, y = points[0], points[1]
    forces, total = np.zeros(points.shape), 0.0
    for i in range(len(x)):
        right = up = 0.0
        for j in range(len(x)):
            dx, dy = x[i] - x[j], y[i] - y[j]
            near = 1 / (1 + dx * dx + dy * dy)
            right, up, total = right + near * near * dx, up + near * near * dy, total + near
        forces[0, i], forces[1, i] = right, up
    forces *= len(x) / (total - len(x))
    for k in range(len(pull)):
        dx, dy = x[a[k]] - x[b[k]], y[a[k]] - y[b[k]]
        near = pull[k] / (1 + dx * dx + dy * dy)
        forces[0, a[k]] -= near * dx
        forces[1, a[k]] -= near * dy
    return forces
