"""The fit of a decomposable graph: one regression for each column, however collinear they are."""

import numpy as np
from scipy import sparse

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices, Mask
from gengm.numerics.box_lasso import combine
from gengm.numerics.linalg import cholesky, inverse
from gengm.numerics.regression import DEPENDENT, coefficients, eliminate, neighbours_then


def closed_form(S: Array, adjacency: Mask) -> tuple[Array, Array] | None:
    """The maximum-likelihood precision and covariance, if the graph is decomposable and has them.

    Neither is found by inverting the other, which on collinear columns would lose most digits.
    """
    if np.count_nonzero(adjacency) == len(S) * (len(S) - 1):  # One factorisation serves them all.
        factor = cholesky(S)
        if factor is None or (factor.diagonal() ** 2 <= DEPENDENT * S.diagonal()).any():
            return None
        return inverse(factor), S.copy()
    if not is_decomposable(adjacency, earlier := earlier_neighbours(adjacency)):
        return None
    B, left = regressions(S, earlier)
    if not (left > DEPENDENT * S.diagonal()).all():
        return None
    rows = sparse.csr_array((np.eye(len(S)) - B) / np.sqrt(left)[:, None])
    W = np.zeros(S.shape)
    _complete(S, B, earlier, np.argsort(_visits(adjacency)), W)
    return (rows.T @ rows).toarray(), W


@kernel
def _complete(S: Array, B: Array, earlier: Mask, order: Indices, W: Array) -> None:
    """Fill in ``W`` column by column: each follows the others through its regression alone."""
    for a in order:
        neighbours = neighbours_then(earlier[a], a)
        combine(W, B[a], neighbours[:-1], W[a])
        for b in neighbours:
            W[a, b] = S[a, b]
        for b in range(len(S)):
            W[b, a] = W[a, b]


def earlier_neighbours(adjacency: Mask) -> Mask:
    """Row ``a`` marks the neighbours that a maximum cardinality search visits before ``a``.

    In a decomposable graph these are all joined (Tarjan and Yannakakis, 1984).
    """
    visits = _visits(adjacency)
    return adjacency & (visits < visits[:, None])


@kernel
def _visits(adjacency: Mask) -> Indices:
    p = len(adjacency)
    visits, counts = np.empty(p, dtype=np.intp), np.zeros(p, dtype=np.intp)
    for turn in range(p):
        a = counts.argmax()
        visits[a], counts[a] = turn, -p - 1
        for b in range(p):
            counts[b] += adjacency[a, b]
    return visits


@kernel
def is_decomposable(adjacency: Mask, earlier: Mask) -> bool:
    """Whether a graph with these `earlier_neighbours` has a chord in every cycle."""
    chordal = True
    for a in range(len(adjacency)):
        chordal = chordal and all_joined(adjacency, neighbours_then(earlier[a], a))
    return chordal


@kernel
def all_joined(adjacency: Mask, nodes: Indices) -> bool:
    """Whether ``nodes`` are a clique."""
    for i in range(len(nodes)):
        for j in range(i):
            if not adjacency[nodes[i], nodes[j]]:
                return False
    return True


def regressions(S: Array, earlier: Mask) -> tuple[Array, Array]:
    """Each column's coefficients on its ``earlier`` neighbours (p, p), and the variance left."""
    B, left = np.zeros(S.shape), S.diagonal().copy()
    for a in np.flatnonzero(earlier.any(axis=1)).tolist():
        left[a] = _regress(S, earlier[a], a, B[a])
    return B, left


@kernel
def _regress(S: Array, row: Mask, a: int, beta: Array) -> float:
    order = neighbours_then(row, a)
    block = eliminate(S, order, len(order) - 1)
    for k, value in enumerate(coefficients(block)):
        beta[order[k]] = value
    return block[-1, -1]
