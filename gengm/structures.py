"""Builders of the structure matrix L. Each is sparse and positive semidefinite.

The prior charges each response's links ``t`` the amount ``tᵀLt``, so L says which predictors
should act alike. With ``normalize=True`` the largest entry is 1, as the paper suggests.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.checks import as_count, check_between
from gengm._support.errors import Refusal
from gengm.data.arrays import as_matrix
from gengm.data.labelled import LabelledMatrix
from gengm.data.labels import Names, align, align_square, is_frame, matrix_names, row_labels

__all__ = ["differences", "genetic_map", "grid", "laplacian", "map_of"]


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
    markers: Any = None,
    exact: bool = True,
    min_distance_cm: float = 0.01,
    normalize: bool = False,
) -> LabelledMatrix:
    """The inverse of the markers' correlation ``exp(−2Δ)``, Δ in morgans, of shape (p, p).

    It is a sparse matrix that keeps the markers' ``names``, ``chromosomes`` and ``positions``.
    Named markers are matched to the columns of X by name, and others go by position.

    Parameters
    ----------
    chromosomes : sequence of length p
        Numbers or names. They need not be sorted.
    positions_cm : sequence of length p
        Positions in centimorgans.
    markers : sequence of length p, optional
        The markers' names; by default the index of either series.
    exact : bool
        ``False`` gives the matrix that the paper prints, whose diagonal has the numerator
        ``1 + exp(−4Δ₋ − 4Δ₊)`` where the inverse has ``1 − exp(−4Δ₋ − 4Δ₊)``.
    min_distance_cm : float
        Closer neighbours count as this far apart, since at distance 0 the inverse is infinite.
    normalize : bool
        Divide by the largest entry.
    """
    index = row_labels(chromosomes)
    if index is None:
        index = row_labels(positions_cm)
    elif row_labels(positions_cm) is not None:
        positions_cm = align(positions_cm, "positions_cm", None, tuple(map(str, index)))
    markers = index if markers is None else list(map(str, markers))
    centimorgans = as_matrix(positions_cm, "positions_cm").flatten()
    morgans = centimorgans / 100
    labels = np.asarray(chromosomes, dtype=object).ravel().astype(str)
    if len(labels) != len(morgans) or not len(labels):
        raise Refusal(
            f"The map has {len(labels)} chromosomes and {len(morgans)} positions; "
            "it needs one of each for every marker."
        )
    if markers is not None and len(markers) != len(labels):
        raise Refusal(f"The map has {len(labels)} positions, but {len(markers)} markers' names.")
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
    return LabelledMatrix.of(_finish(L[back][:, back], normalize), markers, labels, centimorgans)


def map_of(structure: Any, names: Names = None) -> tuple[Any, Any] | None:
    """The chromosomes and positions behind a `genetic_map`, or ``None`` for any other structure.

    They come in the order of the predictors' ``names``, if those are given.
    """
    if not isinstance(structure, LabelledMatrix) or structure.chromosomes is None:
        return None
    ordered = align_square(structure, "structure", names)
    return ordered.chromosomes, ordered.positions


def laplacian(graph: Any, *, normalize: bool = False) -> sparse.csr_array:
    """The Laplacian of a graph on the predictors, of shape (p, p): neighbours act alike.

    ``graph`` is a symmetric adjacency matrix with weights of at least 0, or an undirected
    NetworkX graph. Its nodes 0 to p − 1 are the columns. Other nodes, and the labels of a data
    frame, are matched to the columns by name, or count in their order if none is a column's name.
    """
    names: Any = None
    if hasattr(graph, "nodes"):
        import networkx

        numbered = set(graph) == set(range(len(graph)))
        names = None if numbered else list(graph)
        graph = networkx.to_scipy_sparse_array(graph, names or sorted(graph))
    elif is_frame(graph):
        names = matrix_names(graph)[1]
        graph = align_square(graph, "graph", names)
    adjacency = sparse.csr_array(as_matrix(graph, "graph", allow_sparse=True))
    if adjacency.shape[0] != adjacency.shape[1]:
        raise Refusal(f"graph must be a square adjacency matrix, not {adjacency.shape}.")
    if abs(adjacency - adjacency.T).max() > 1e-12 * abs(adjacency).max():
        raise Refusal("graph is not symmetric. Give each edge in both directions.")
    if adjacency.min() < 0:
        raise Refusal("graph has a negative weight, which could make L indefinite.")
    L = _finish(sparse.diags_array(adjacency.sum(axis=1)) - adjacency, normalize)
    return L if names is None else LabelledMatrix.of(L, names)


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
