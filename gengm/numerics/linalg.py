"""Factorisations of symmetric matrices.

LAPACK is called directly: for a 3×3 matrix, SciPy's checks cost ten times the factorisation.
"""

import math
from functools import reduce
from operator import mul
from typing import cast

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import SuperLU, splu

from gengm._support.types import Array, Indices, Mask

EPS = float(np.finfo(np.float64).eps)
# One rounding errs by half of EPS. The hundredth more covers the products of such errors.
ROUNDOFF = 0.505 * EPS
# A constraint holds if moving each entry by this much, on unit scale, would meet it.
FEASIBILITY = 1e-7
MAX_EXACT = 300_000  # The most entries for `exact_rank`, which then takes about a second.
_SMALL = 50  # Up to this side, looking for a diagonal matrix costs more than it can save.
_NO_PIVOT = 16 * EPS  # On a unit diagonal, a smaller pivot is what rounding leaves of zero.


def cholesky(matrix: Array, overwrite: bool = False) -> Array | None:
    """The lower Cholesky factor, or ``None`` if ``matrix`` is not positive definite."""
    if not overwrite and _is_large_and_diagonal(matrix):
        return np.diag(np.sqrt(matrix.diagonal()))
    factor, info = lapack.dpotrf(matrix, lower=1, overwrite_a=overwrite)
    # LAPACK may pass over a NaN, which then spreads to the last pivot.
    has_failed = info != 0 or (len(factor) > 0 and not math.isfinite(factor[-1, -1]))
    return None if has_failed else factor


def _is_large_and_diagonal(matrix: Array) -> bool:
    if len(matrix) <= _SMALL or matrix[1:, 0].any():
        return False
    diagonal = matrix.diagonal()
    positive = bool(((diagonal > 0) & (diagonal < np.inf)).all())
    return positive and np.count_nonzero(matrix != 0) == len(matrix)


def sparse_factors(matrix: sparse.csc_array) -> SuperLU | None:
    """SciPy's LU of a CSC matrix, which is an LDLᵀ; ``None`` unless it is positive definite."""
    try:  # Without pivoting, U's diagonal has the signs of the eigenvalues.
        lu = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return None
    return lu if (lu.U.diagonal() > 0).all() and (lu.perm_r == lu.perm_c).all() else None


def log_det(factor: Array) -> float:
    """``logdet(C Cᵀ)`` from the Cholesky factor ``C``."""
    return 2 * sum(map(math.log, factor.diagonal().tolist()))


def inverse(factor: Array) -> Array:
    """``(C Cᵀ)⁻¹`` from the Cholesky factor ``C``, exactly symmetric."""
    if _is_large_and_diagonal(factor):
        return np.diag(factor.diagonal() ** -2)
    lower = lapack.dpotri(factor, lower=1)[0]
    full = np.add(lower, lower.T, order="C")
    full.ravel()[:: len(full) + 1] = lower.diagonal()
    return full


def eigen(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues in rising order, and the eigenvectors in columns."""
    values, vectors, info = lapack.dsyevd(matrix, lower=1)
    if info:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return values, np.ascontiguousarray(vectors)


def scales(squares: Array) -> Array:
    """The square roots of ``squares``, with 1 in place of 0, so that one can divide by them."""
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def sums_by(labels: Indices, values: Array | Indices | Mask, count: int) -> Array:
    """The sum of the ``values`` that have each of ``count`` labels."""
    return cast(Array, np.bincount(labels, values, count))  # NumPy's types say integers.


def root(matrix: Array) -> Array:
    """``D`` with ``DᵀD = matrix`` and as few rows as the rank allows.

    ``matrix`` is positive semidefinite. Pivoted Cholesky keeps a banded matrix's root sparse.
    """
    if not matrix.diagonal().any():
        return np.zeros((0, len(matrix)))
    scale = scales(matrix.diagonal())
    factor, order, rank, _ = lapack.dpstrf(matrix / np.outer(scale, scale), tol=_NO_PIVOT)
    return np.triu(factor[:rank])[:, np.argsort(order)] * scale


def symmetric_part(matrix: Array) -> Array:
    """The mean of ``matrix`` and its transpose. That is no copy if the two are equal."""
    return matrix if np.array_equal(matrix, matrix.T) else (matrix + matrix.T) / 2


def correlation(covariance: Array) -> Array:
    """A covariance matrix with its units taken out."""
    scale = np.sqrt(covariance.diagonal())
    return covariance / np.outer(scale, scale)


def partial_correlations(precision: Array) -> Array:
    """``−Ω_ab / √(Ω_aa Ω_bb)``, with a zero diagonal."""
    return np.where(np.eye(len(precision)), 0.0, 0.0 - correlation(precision))


def power(base: float, exponent: float) -> float:
    """``base ** exponent`` for ``base ≥ 0``; infinite where Python would raise an error."""
    try:
        return float(base) ** exponent
    except OverflowError:
        return math.inf


def exact_rank(*factors: Array) -> int:
    """The rank of the product of ``factors``, in rational arithmetic."""
    from flint import fmpq, fmpq_mat

    exact = (
        fmpq_mat([[fmpq(*value.as_integer_ratio()) for value in row] for row in matrix.tolist()])
        for matrix in factors
    )
    return int(reduce(mul, exact).rank())
