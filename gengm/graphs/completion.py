"""The maximum-likelihood covariance of a graph, by a loop short enough to run for many graphs."""

import numpy as np

from gengm.graphs.regression import coefficients, eliminate, log_determinant, neighbours_then
from gengm.inputs import Array, Mask
from gengm.jit import kernel

_SWEEPS = 500


def completion(correlation: Array, adjacency: Mask) -> Array | None:
    """The matrix of largest determinant that equals ``correlation`` on the diagonal and edges.

    Its inverse is zero off the edges. ``None`` means that the sweeps did not settle on a positive
    definite matrix, as when none exists or the problem is badly conditioned.
    """
    W = correlation.copy()
    if not any(_sweep(W, adjacency) < 1e-13 for _ in range(_SWEEPS)):
        return None
    return W if np.isfinite(log_determinant(W)) else None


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
