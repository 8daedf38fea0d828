"""Factorisations of small symmetric matrices.

LAPACK is called directly: for a 3×3 matrix, SciPy's checks cost ten times the factorisation.
"""

import math

import numpy as np
from scipy.linalg import lapack

from gengm._support.arrays import Array

EPS = float(np.finfo(np.float64).eps)
# One rounding errs by half of EPS. The hundredth more covers the products of such errors.
ROUNDOFF = 0.505 * EPS


def cholesky(matrix: Array, overwrite: bool = False) -> Array | None:
    """The lower Cholesky factor, or ``None`` if ``matrix`` is not positive definite."""
    if (
        len(matrix) > 50
        and not overwrite
        and not matrix[0, 1:].any()
        and _is_positive_diagonal(matrix)
    ):
        return np.diag(np.sqrt(matrix.diagonal()))
    factor, info = lapack.dpotrf(matrix, lower=1, overwrite_a=overwrite)
    return factor if info == 0 and math.isfinite(factor[-1, -1] if len(factor) else 0) else None


def _is_positive_diagonal(matrix: Array) -> bool:
    diagonal = matrix.diagonal()
    return bool(((diagonal > 0) & (diagonal < np.inf)).all()) and np.count_nonzero(matrix) == len(
        matrix
    )


def log_det(factor: Array) -> float:
    """``logdet(C Cᵀ)`` from the Cholesky factor ``C``."""
    return 2 * sum(map(math.log, factor.diagonal().tolist()))


def inverse(factor: Array) -> Array:
    """``(C Cᵀ)⁻¹`` from the Cholesky factor ``C``, exactly symmetric."""
    lower = lapack.dpotri(factor, lower=1)[0]
    full = np.add(lower, lower.T, order="C")
    full.flat[:: len(full) + 1] /= 2
    return full


def scales(squares: Array) -> Array:
    """The square roots of ``squares``, with 1 in place of 0, so that one can divide by them."""
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def root(matrix: Array) -> Array:
    """``D`` with ``DᵀD = matrix`` and as few rows as the rank allows.

    ``matrix`` is positive semidefinite. Pivoted Cholesky keeps a banded matrix's root sparse.
    """
    if not matrix.diagonal().any():
        return np.zeros((0, len(matrix)))
    scale = scales(matrix.diagonal())
    factor, order, rank, _ = lapack.dpstrf(matrix / np.outer(scale, scale), tol=16 * EPS)
    return np.triu(factor[:rank])[:, np.argsort(order)] * scale


def partial_correlations(precision: Array) -> Array:
    """``−Ω_ab / √(Ω_aa Ω_bb)``, with a zero diagonal."""
    scale = np.sqrt(precision.diagonal())
    return np.where(np.eye(len(scale)), 0.0, 0.0 - precision / np.outer(scale, scale))


def power(base: float, exponent: float) -> float:
    """``base ** exponent`` for ``base ≥ 0``; infinite where Python would raise an error."""
    try:
        return float(base) ** exponent
    except OverflowError:
        return math.inf
