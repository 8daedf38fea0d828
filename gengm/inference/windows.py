"""Windows: sets of predictors that the structure expects to act alike, and sums over them.

``windows[j, :k + 1]`` holds predictor ``j`` and its ``k`` nearest neighbours. A row is padded with
−1 where the neighbours run out.
"""

import heapq

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.posed.structure import Csr

# A longer run is found in pieces. Time grows in proportion to this width.
WIDEST = 64


def nearest_neighbours(L: Csr) -> Indices:
    """The windows of ``L``, in which an entry ``L_jk < 0`` is an edge of length ``−1/L_jk``.

    On a genetic map that length is about the distance between the two markers.
    """
    if not (L.data < 0).any():
        return np.arange(len(L.indptr) - 1)[:, None]
    edges = []
    for start, end in zip(L.indptr[:-1], L.indptr[1:], strict=True):
        pairs = zip(L.data[start:end].tolist(), L.indices[start:end].tolist(), strict=True)
        edges.append([(-1 / entry, k) for entry, k in sorted(pairs)[:WIDEST] if entry < 0])
    windows = np.full((len(edges), WIDEST), -1, np.intp)
    for j, row in enumerate(windows):
        reached: dict[int, None] = {}
        frontier = [(0.0, j)]
        while frontier and len(reached) < WIDEST:
            distance, nearest = heapq.heappop(frontier)
            if nearest not in reached:
                reached[nearest] = None
                for length, k in edges[nearest]:
                    if k not in reached:
                        heapq.heappush(frontier, (distance + length, k))
        row[: len(reached)] = list(reached)
    return np.ascontiguousarray(windows[:, (windows >= 0).any(axis=0)])


@kernel
def squared_lengths(rows: Array, windows: Indices) -> Array:
    """The squared length of the sum of ``rows`` (p, n) over each window; 0 for the padding."""
    squares, total = np.zeros(windows.shape), np.zeros(rows.shape[1])
    for j in range(len(windows)):
        total[:] = 0.0
        for k in range(windows.shape[1]):
            if windows[j, k] < 0:
                break
            row, square = rows[windows[j, k]], 0.0
            for i in range(len(total)):
                total[i] += row[i]
                square += total[i] * total[i]
            squares[j, k] = square
    return squares


@kernel
def largest_by_window(rows: Array, windows: Indices) -> Array:
    """The largest square in the sum of ``rows`` (p, c) over each window; 0 for the padding."""
    largest, total = np.zeros(windows.shape), np.zeros(rows.shape[1])
    for j in range(len(windows)):
        total[:] = 0.0
        for k in range(windows.shape[1]):
            if windows[j, k] < 0:
                break
            for c in range(len(total)):
                total[c] += rows[windows[j, k], c]
                largest[j, k] = max(largest[j, k], total[c] * total[c])
    return largest


@kernel
def largest_by_draw(products: Array, singles: int, windows: Indices, weights: Array) -> Array:
    """The largest weighted squares of the windows' sums, for each draw of ``products`` (p, c, B).

    The result is (2, 2, B). Its first index is 0 for the squares of the first ``singles`` of the
    ``c`` directions, and 1 for the sum of the others' squares. Its second index is 0 for single
    predictors, and 1 for wider windows.
    """
    _, directions, draws = products.shape
    largest = np.zeros((2, 2, draws), products.dtype)
    totals, joint = np.zeros((directions, draws), products.dtype), np.zeros(draws, products.dtype)
    for j in range(len(windows)):
        totals[:] = 0
        for k in range(windows.shape[1]):
            if windows[j, k] < 0:
                break
            best, weight = largest[0, min(k, 1)], weights[j, k]
            for c in range(singles):
                row, total = products[windows[j, k], c], totals[c]
                for b in range(draws):
                    total[b] += row[b]
                    square = weight * total[b] * total[b]
                    best[b] = square if square > best[b] else best[b]
            if singles < directions:
                joint[:], best = 0, largest[1, min(k, 1)]
                for c in range(singles, directions):
                    row, total = products[windows[j, k], c], totals[c]
                    for b in range(draws):
                        total[b] += row[b]
                        joint[b] += weight * total[b] * total[b]
                for b in range(draws):
                    best[b] = joint[b] if joint[b] > best[b] else best[b]
    return largest
