"""The predictors that explain most of a response, for each number of predictors.

Both searches take predictors ``X`` (n, p) and responses ``Y`` (n, B) whose columns have length 1
or 0. They return ``explained`` (max_size, B), the R² of the best set found of each size, and
``members`` (max_size, B, max_size), those sets, padded with −1.
"""

import math

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path

from gengm._support.filters import filtered
from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.numerics.regression import DEPENDENT, eliminate

MOST_SUBSETS = 10**10


def count_subsets(p: int, max_size: int) -> int:
    """The number of sets of 1 to ``max_size`` out of ``p`` predictors."""
    return sum(math.comb(p, size) for size in range(1, max_size + 1))


def best_subsets(X: Array, Y: Array, max_size: int) -> tuple[Array, Indices]:
    """Search every set of independent predictors."""
    cross = X.T @ Y
    if max_size == 1:  # Needs no p×p matrix.
        squares = cross**2
        return squares.max(axis=0)[None], squares.argmax(axis=0)[None, :, None]
    explained, members = _nothing_found(max_size, Y.shape[1])
    _depth_first(X.T @ X, np.ascontiguousarray(cross.T), explained, members)
    return explained, members


def lasso_subsets(X: Array, Y: Array, max_size: int) -> tuple[Array, Indices]:
    """Search the first ``max_size`` active sets of each response's lasso path."""
    explained, members = _nothing_found(max_size, Y.shape[1])
    for b, y in enumerate(Y.T):
        active: set[int] = set()
        for _, j, enters in lasso_events(X, y, max_size):
            active = active | {j} if enters else active - {j}
            chosen, k = sorted(active), len(active)
            block = np.column_stack([X[:, chosen], y])
            share = 1 - eliminate(block.T @ block, np.arange(k + 1), k)[k, k]
            if share > explained[k - 1, b]:
                explained[k - 1, b], members[k - 1, b, :k] = share, chosen
    return explained, members


def lasso_events(X: Array, y: Array, most: int) -> list[tuple[float, int, bool]]:
    """The first ``most`` changes on the lasso path, as (penalty, predictor, whether it enters)."""
    # LARS warns when it passes over a dependent predictor, which is what is wanted.
    with filtered(ConvergenceWarning), config_context(skip_parameter_validation=True):
        # LARS stops at an absolute penalty, which it divides by n.
        penalties, _, path = lars_path(X, y * len(y), method="lasso", max_iter=most)
    # The sum of two knots' coefficients shows what is active between them.
    active = 1e-12 * len(y) < np.abs(path[:, :-1] + path[:, 1:]).T
    changes = np.argwhere(np.diff(active, axis=0, prepend=False))[:most]
    return [(penalties[step], j, active[step, j]) for step, j in changes.tolist()]


def _nothing_found(max_size: int, responses: int) -> tuple[Array, Indices]:
    return np.zeros((max_size, responses)), np.full((max_size, responses, max_size), -1, np.intp)


@kernel
def _depth_first(gram: Array, cross: Array, explained: Array, members: Indices) -> None:
    # Level d holds what is left of each later predictor, given the d chosen before it.
    depth, responses = explained.shape
    p = len(gram)
    factor, variance = np.zeros((depth, p)), np.zeros((depth, p))
    covariance, share = np.zeros((depth, responses, p)), np.zeros((depth, responses))
    chosen = np.full(depth + 1, -1)
    for j in range(p):
        variance[0, j] = gram[j, j]
        for b in range(responses):
            covariance[0, b, j] = cross[b, j]
    d, arrived = 0, True
    while d >= 0:
        if arrived:
            _try_extensions(variance[d], covariance[d], share[d], chosen, d, explained, members)
        chosen[d] += 1
        i = chosen[d]
        arrived = False
        if d == depth - 1 or i >= p - 1:
            d -= 1
        elif variance[d, i] > DEPENDENT:
            scale = 1 / np.sqrt(variance[d, i])
            for j in range(i + 1, p):
                total = gram[i, j]
                for r in range(d):
                    total -= factor[r, i] * factor[r, j]
                factor[d, j] = total * scale
                variance[d + 1, j] = variance[d, j] - factor[d, j] ** 2
            for b in range(responses):
                step = covariance[d, b, i] * scale
                share[d + 1, b] = share[d, b] + step**2
                for j in range(i + 1, p):
                    covariance[d + 1, b, j] = covariance[d, b, j] - step * factor[d, j]
            d, arrived = d + 1, True
            chosen[d] = i


@kernel
def _try_extensions(
    variance: Array,
    covariance: Array,
    share: Array,
    chosen: Indices,
    d: int,
    explained: Array,
    members: Indices,
) -> None:
    for b in range(len(share)):
        needed = explained[d, b] - share[b]
        for j in range(chosen[d] + 1, len(variance)):
            if covariance[b, j] ** 2 > needed * variance[j] and variance[j] > DEPENDENT:
                needed = covariance[b, j] ** 2 / variance[j]
                explained[d, b] = share[b] + needed
                for r in range(d):
                    members[d, b, r] = chosen[r]
                members[d, b, d] = j
