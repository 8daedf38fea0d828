"""Builders of the structure matrix L. Each is sparse and positive semidefinite.

The prior charges each response's links ``t`` the amount ``tᵀLt``, so L says which predictors
should act alike. With ``normalize=True`` the largest entry is 1, as the paper suggests.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.arrays import as_count, as_matrix
from gengm._support.checks import check_between
from gengm._support.errors import Refusal

__all__ = ["differences", "genetic_map", "grid", "laplacian"]


def differences(p: int, order: int = 1, *, normalize: bool = False) -> sparse.csr_array:
    """``DᵀD`` of shape (p, p), where D takes differences of the given order along the columns.

    Order 1 favours runs of equal links, order 2 straight lines, and order 0 is the identity.
    """
    D = sparse.eye_array(as_count(p, "p"), format="csr")
    for _ in range(min(as_count(order, "order", least=0), p)):
        D = D[1:] - D[:-1]
    return _finish(D.T @ D, normalize)


def genetic_map(
    chromosomes: Any,
    positions_cm: Any,
    *,
    exact: bool = True,
    min_distance_cm: float = 0.01,
    normalize: bool = False,
) -> sparse.csr_array:
    """The inverse of the markers' correlation ``exp(−2Δ)``, Δ in morgans, of shape (p, p).

    Parameters
    ----------
    chromosomes : sequence of length p
        Numbers or names, in the order of the predictors. They need not be sorted.
    positions_cm : sequence of length p
        Positions in centimorgans.
    exact : bool
        ``False`` gives the matrix that the paper prints, whose diagonal has the numerator
        ``1 + exp(−4Δ₋ − 4Δ₊)`` where the inverse has ``1 − exp(−4Δ₋ − 4Δ₊)``.
    min_distance_cm : float
        Closer neighbours count as this far apart, since at distance 0 the inverse is infinite.
    normalize : bool
        Divide by the largest entry.
    """
    morgans = as_matrix(positions_cm, "positions_cm").ravel() / 100
    labels = np.asarray(chromosomes, dtype=object).ravel().astype(str)
    if len(labels) != len(morgans) or not len(labels):
        raise Refusal(
            f"The map has {len(labels)} chromosomes and {len(morgans)} positions; "
            "it needs one of each for every marker."
        )
    if (unnamed := np.flatnonzero(np.isin(labels, ["", "nan", "None", "<NA>"]))).size:
        raise Refusal(f"Marker {unnamed[0]} (counting from 0) has no chromosome.")
    check_between(min_distance_cm, "min_distance_cm", 0)
    order = np.lexsort((morgans, labels))
    distance = np.maximum(np.diff(morgans[order]), min_distance_cm / 100)
    distance[labels[order][1:] != labels[order][:-1]] = np.inf
    rho = np.exp(-2 * distance)
    before, after = np.r_[0, rho**2], np.r_[rho**2, 0]
    diagonal = (1 + (-1 if exact else 1) * before * after) / ((1 - before) * (1 - after))
    beside = -rho / (1 - rho**2)
    L = sparse.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1], format="csr")
    back = np.argsort(order)
    return _finish(L[back][:, back], normalize)


def laplacian(graph: Any, *, normalize: bool = False) -> sparse.csr_array:
    """The Laplacian of a graph on the predictors, of shape (p, p): neighbours act alike.

    ``graph`` is a symmetric adjacency matrix with weights of at least 0, or an undirected
    NetworkX graph. Its nodes 0 to p − 1 are the columns; other nodes count in the graph's order.
    """
    if hasattr(graph, "nodes"):
        import networkx

        numbered = set(graph) == set(range(len(graph)))
        graph = networkx.to_scipy_sparse_array(graph, sorted(graph) if numbered else None)
    adjacency = sparse.csr_array(as_matrix(graph, "graph", allow_sparse=True))
    if adjacency.shape[0] != adjacency.shape[1]:
        raise Refusal(f"graph must be a square adjacency matrix, not {adjacency.shape}.")
    if abs(adjacency - adjacency.T).max() > 1e-12 * abs(adjacency).max():
        raise Refusal("graph is not symmetric. Give each edge in both directions.")
    if adjacency.min() < 0:
        raise Refusal("graph has a negative weight, which could make L indefinite.")
    return _finish(sparse.diags_array(adjacency.sum(axis=1)) - adjacency, normalize)


def grid(shape: Sequence[int], *, normalize: bool = False) -> sparse.csr_array:
    """The Laplacian of a grid, such as an image's pixels, flattened row by row as NumPy does.

    Its shape is (p, p), where p is the product of ``shape``.
    """
    if np.ndim(shape) != 1 or not len(shape):
        raise Refusal(f"shape must be a sequence such as (rows, columns), but is {shape!r}.")
    sides = [as_count(side, "Each side of the grid") for side in shape]
    along = [
        sparse.kron(
            sparse.kron(sparse.eye_array(prod(sides[:axis])), differences(side), format="csr"),
            sparse.eye_array(prod(sides[axis + 1 :])),
            format="csr",
        )
        for axis, side in enumerate(sides)
    ]
    return _finish(sum(along[1:], along[0]), normalize)


def _finish(L: Any, normalize: bool) -> sparse.csr_array:
    L = sparse.csr_array(L, dtype=np.float64)
    L.eliminate_zeros()
    L.sort_indices()
    return L / abs(L).max() if normalize and L.nnz else L
