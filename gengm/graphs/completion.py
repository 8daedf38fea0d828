"""The maximum-likelihood covariance of a graph, by a loop short enough to run for many graphs."""

import numpy as np

from gengm._support.arrays import Array, Mask
from gengm._support.kernels import kernel
from gengm._support.regression import coefficients, eliminate, log_determinant, neighbours_then

_SWEEPS = 257


def completion(R: Array, adjacency: Mask, ceiling: float = np.inf) -> tuple[Array, bool]:
    """Approach the matrix of largest determinant that equals ``R`` on the diagonal and edges.

    Its inverse is zero off the edges. Every sweep raises ``logdet``. The flag says that the sweeps
    settled on a positive definite matrix or passed ``ceiling``; they do neither when no such
    matrix exists or the problem is badly conditioned.
    """
    W = R.copy()
    for sweep in range(1, _SWEEPS):
        if _sweep(W, adjacency) < 1e-13:
            return W, log_determinant(W) > -np.inf
        if ceiling < np.inf and sweep.bit_count() == 1 and log_determinant(W) > ceiling:
            return W, True
    return W, False


@kernel
def _sweep(W: Array, adjacency: Mask) -> float:
    """Make each node independent of the rest given its neighbours; return the largest change."""
    p, change = len(W), 0.0
    for a in range(p):
        order = neighbours_then(adjacency[a], a)
        beta = coefficients(eliminate(W, order, len(order) - 1))
        row = np.zeros(p)
        for i in range(len(beta)):
            for b in range(p):
                row[b] += beta[i] * W[order[i], b]
        for b in range(p):
            if b != a and not adjacency[a, b]:
                change = max(change, abs(row[b] - W[a, b]))
                W[a, b] = W[b, a] = row[b]
    return change
