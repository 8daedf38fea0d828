"""The search among decomposable graphs, where the gain of each flip has a closed form."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices, Mask
from gengm.numerics.regression import DEPENDENT, eliminate


def best_decomposable(R: Array, charge: float, most: int) -> Mask:
    """A graph whose ``logdet + charge·edges`` no flip that keeps it decomposable lowers.

    Each round tries the flips from the best down, so the first gives Chow and Liu's forest. The
    ends of an edge share fewer than ``most`` neighbours.
    """
    p = len(R)
    adjacency, gains = np.zeros((p, p), dtype=bool), np.zeros((p, p))
    neighbours, degrees = np.zeros((p, p), dtype=np.intp), np.zeros(p, dtype=np.intp)
    graph, changed = (adjacency, neighbours, degrees), np.ones(p, dtype=bool)
    while changed.any():
        for a in np.flatnonzero(changed).tolist():
            _list_gains(R, *graph, a, charge, most, gains)
        pairs = np.argwhere(np.triu(gains > 1e-9))
        pairs = pairs[np.argsort(-gains[tuple(pairs.T)], kind="stable")]
        changed[:] = False
        parts = connected_components(sparse.csr_array(adjacency))[1].astype(np.intp)
        for batch in np.array_split(np.ascontiguousarray(pairs), len(pairs) // 10_000 + 1):
            _try_flips(R, *graph, batch, charge, most, gains, changed, parts)
    return adjacency


@kernel
def _list_gains(
    R: Array,
    adjacency: Mask,
    neighbours: Indices,
    degrees: Indices,
    a: int,
    charge: float,
    most: int,
    gains: Array,
) -> None:
    order = np.empty(len(R) + 2, dtype=np.intp)
    for b in range(len(R)):
        if b != a:
            k = _shared(adjacency, neighbours[a, : degrees[a]], a, b, order)
            gains[a, b] = gains[b, a] = _gain(R, order[: k + 2], adjacency[a, b], charge, most)


@kernel
def _shared(adjacency: Mask, around: Indices, a: int, b: int, order: Indices) -> int:
    """Put the neighbours that ``a`` and ``b`` share in ``order``, then those two; count them."""
    k = 0
    for c in around:
        order[k] = c
        k += adjacency[b, c]
    order[k], order[k + 1] = a, b
    return k


@kernel
def _gain(R: Array, order: Indices, joined: bool, charge: float, most: int) -> float:
    """The fall in the criterion by the flip, from the correlation given the shared neighbours."""
    k = len(order) - 2
    first, second, cross = 1.0, 1.0, R[order[k], order[k + 1]]
    if k >= most:
        return -1.0
    if k:
        block = eliminate(R, order, k)
        first, second, cross = block[k, k], block[k + 1, k + 1], block[k, k + 1]
    share = 1 - cross**2 / (first * second)
    if not min(first, second) * share > 100 * DEPENDENT:  # The larger graph has no fit.
        return -1.0
    return charge + np.log(share) if joined else -np.log(share) - charge


@kernel
def _try_flips(
    R: Array,
    adjacency: Mask,
    neighbours: Indices,
    degrees: Indices,
    pairs: Indices,
    charge: float,
    most: int,
    gains: Array,
    changed: Mask,
    parts: Indices,
) -> None:
    """Make those flips of ``pairs`` that are allowed. ``parts`` labels the connected components."""
    order = np.empty(len(R) + 2, dtype=np.intp)
    for pair in pairs:
        a, b = pair[0], pair[1]
        k, joined = _shared(adjacency, neighbours[a, : degrees[a]], a, b, order), adjacency[a, b]
        if not k and not joined and parts[a] == parts[b]:
            continue
        # A flip that earlier ones have made less good waits for its place in the next round.
        stale = changed[a] or changed[b]
        if stale and _gain(R, order[: k + 2], joined, charge, most) < gains[a, b] - 1e-10:
            continue
        if _all_joined(adjacency, order[:k]) if joined else _apart(neighbours, degrees, order, k):
            adjacency[a, b] = adjacency[b, a] = not joined
            merged = parts[b]
            for c in range(len(R)):
                parts[c] = parts[a] if parts[c] == merged else parts[c]
            for end in (a, b):
                changed[end], degrees[end] = True, 0
                for c in range(len(R)):
                    if adjacency[end, c]:
                        neighbours[end, degrees[end]] = c
                        degrees[end] += 1


@kernel
def _all_joined(adjacency: Mask, nodes: Indices) -> bool:
    for i in range(len(nodes)):
        for j in range(i):
            if not adjacency[nodes[i], nodes[j]]:
                return False
    return True


@kernel
def _apart(neighbours: Indices, degrees: Indices, order: Indices, k: int) -> bool:
    """Whether the first ``k`` nodes of ``order`` separate its next two."""
    seen, stack = np.zeros(len(degrees), dtype=np.bool_), np.empty(len(degrees), dtype=np.intp)
    for c in order[: k + 1]:
        seen[c] = True
    stack[0], done, size = order[k], 0, 1
    while done < size and not seen[order[k + 1]]:
        for c in neighbours[stack[done], : degrees[stack[done]]]:
            if not seen[c]:
                seen[c], stack[size] = True, c
                size += 1
        done += 1
    return not seen[order[k + 1]]
