"""The check and the extreme eigenvalues of a p×p matrix, without making a sparse one dense."""

from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm.data.arrays import as_matrix
from gengm.numerics.linalg import sparse_factors

MAX_DENSE_SIDE = 1000
RESOLUTION = 1e-12  # As a share of the largest eigenvalue; anything less counts as zero.


def as_square(values: Any, label: str, p: int) -> sparse.csc_array:
    """``values`` as a symmetric sparse matrix of shape (p, p); ``None`` is the identity."""
    if values is None:
        return sparse.eye_array(p, format="csc")
    matrix = sparse.csc_array(as_matrix(values, label, allow_sparse=True))
    if matrix.shape != (p, p):
        raise Refusal(f"{label} must have shape {(p, p)}, but has {matrix.shape}.")
    if abs(matrix - matrix.T).max() > 1e-8 * abs(matrix).max():
        raise Refusal(f"{label} is not symmetric.")
    return matrix


def extreme_eigenvalues(matrix: Any) -> tuple[float, float]:
    """The smallest and the largest eigenvalue of a symmetric matrix, dense or sparse."""
    side = matrix.shape[0]
    if sparse.issparse(matrix) and side > MAX_DENSE_SIDE and matrix.nnz < side**2 / 10:
        low, high = _smallest(matrix), -_smallest(-matrix)
    else:
        dense = matrix.toarray() if sparse.issparse(matrix) else matrix
        low, high = np.linalg.eigvalsh(dense)[[0, -1]]
    return (0.0 if abs(low) <= RESOLUTION * abs(high) else float(low)), float(high)


def _smallest(matrix: sparse.csc_array) -> float:
    """Bisect on definiteness: Lanczos crawls where eigenvalues crowd, as for differences."""
    diagonal, sums = matrix.diagonal(), abs(matrix).sum(axis=0)
    low, high = (diagonal + np.abs(diagonal) - sums).min(), diagonal.min()  # Gershgorin.
    identity = sparse.eye_array(len(diagonal), format="csc")
    while high - low > RESOLUTION * sums.max() / 10:
        middle = (low + high) / 2
        definite = sparse_factors(matrix - middle * identity) is not None
        low, high = (middle, high) if definite else (low, middle)
    return float(low)
