"""Small regressions from a covariance matrix, cheap enough to run by the million."""

import math

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices, Mask
from gengm.numerics.linalg import cholesky, log_det

# A column with less than this share of its variance left is a combination of the others.
DEPENDENT = 1e-11


@kernel
def eliminate(matrix: Array, order: Indices, k: int) -> Array:
    """``k`` steps of Cholesky's method on the rows and columns ``order`` of ``matrix``.

    In the upper triangle returned, the first ``k`` rows are the factor, and the others are the
    covariance given those ``k`` variables. A dependent variable gets a zero row.
    """
    size = len(order)
    block = np.zeros((size, size))
    for i in range(size):
        for j in range(i, size):
            block[i, j] = matrix[order[i], order[j]]
    for r in range(k):
        independent = block[r, r] > DEPENDENT * matrix[order[r], order[r]]
        scale = 1 / np.sqrt(block[r, r]) if independent else 0.0
        for j in range(r, size):
            block[r, j] *= scale
        for i in range(r + 1, size):
            for j in range(i, size):
                block[i, j] -= block[r, i] * block[r, j]
    return block


@kernel
def coefficients(block: Array) -> Array:
    """The regression of the last variable on the others, once those are eliminated."""
    k = len(block) - 1
    beta = np.zeros(k)
    for i in range(k - 1, -1, -1):
        if block[i, i] > 0:
            total = block[i, k]
            for j in range(i + 1, k):
                total -= block[i, j] * beta[j]
            beta[i] = total / block[i, i]
    return beta


@kernel
def neighbours_then(row: Mask, node: int) -> Indices:
    """The positions that are set in an adjacency ``row``, followed by ``node``."""
    order = np.empty(len(row) + 1, dtype=np.intp)
    k = 0
    for b in range(len(row)):
        if row[b]:
            order[k] = b
            k += 1
    order[k] = node
    return order[: k + 1]


def residual_variance(covariance: Array, node: int, row: Mask) -> float:
    """The variance of ``node`` given the variables that are set in the mask ``row``."""
    order = neighbours_then(row, node)
    return max(eliminate(covariance, order, len(order) - 1)[-1, -1], 0.0)


def log_determinant(correlation: Array | None) -> float:
    """``logdet``, which is −∞ for a matrix that is singular to rounding, and for ``None``."""
    factor = None if correlation is None else cholesky(correlation)
    if factor is None or factor.diagonal().min() ** 2 <= DEPENDENT:
        return -math.inf
    return log_det(factor)
