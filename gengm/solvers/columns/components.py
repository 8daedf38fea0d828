"""The connected components into which a graph's fit falls apart."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gengm._support.types import Array, Indices, Mask

SMALL = 128  # Up to this many columns, splitting them costs more than it saves.
_NEARLY_ALL = 0.9  # Beside a component with this share, the others would not repay the copying.


def pairs(mask: Mask) -> tuple[Indices, Indices]:
    """``mask.nonzero()``, which NumPy finds several times as fast in one dimension."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def components(a: Indices, b: Indices, p: int) -> Indices:
    """A label for each of ``p`` nodes, the same for those that the edges from a to b connect."""
    order = np.argsort(a, kind="stable")  # SciPy's own conversion would sort within rows too.
    rows = np.ones(len(a)), b[order], np.searchsorted(a, np.arange(p + 1), sorter=order)
    return connected_components(sparse.csr_array(rows, shape=(p, p)), directed=False)[1]


def blocks(labels: Indices, size: int) -> list[Indices]:
    """The sorted members of each component, with small ones joined up to about ``size``."""
    sizes = np.bincount(labels)[labels]
    if sizes.max() > _NEARLY_ALL * len(labels):
        return [np.arange(len(labels))]
    order = np.lexsort((labels, sizes))
    sizes, groups, start, end = sizes[order].tolist(), [], 0, 0
    while end < len(order):
        end += sizes[end]
        if end == len(order) or end - start + sizes[end] > size:
            groups.append(np.sort(order[start:end]))
            start = end
    return groups


def take(matrix: Array, members: Indices) -> Array:
    """The block of a square matrix on the sorted ``members``, which may be the matrix itself."""
    return matrix if len(members) == len(matrix) else matrix[members[:, None], members]
