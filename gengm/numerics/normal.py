"""Sparse normal equations, in which a long row causes no fill."""

from collections.abc import Callable

import numpy as np
import qdldl
from scipy import linalg, sparse
from scipy.sparse.linalg import lsqr

from gengm._support.types import Array, Indices, Mask
from gengm.numerics.linalg import ROUNDOFF, scales, sparse_factors, sums_by

LONG = 12  # A row with more entries gets an unknown of its own.
DENSE = 0.1  # Many long rows with more than this share of entries are faster as a dense matrix.
DAMPING = 1e-12  # This share more diagonal lets singular normal equations be factorised.
# `least_squares` iterates to this accuracy. After so many steps, a factorisation is the faster.
ACCURACY, MAX_STEPS = 1e-12, 60
SOLVED = 0, 1, 2  # The reasons for which SciPy's `lsqr` stops at a solution.


def scaled(
    matrix: sparse.csr_array, rows: Array | float = 1.0, columns: Array | float = 1.0
) -> sparse.csr_array:
    """``diag(rows) @ matrix @ diag(columns)``."""
    down = np.repeat(rows, np.diff(matrix.indptr)) if np.ndim(rows) else rows
    across = np.take(columns, matrix.indices) if np.ndim(columns) else columns
    return sparse.csr_array(
        (matrix.data * down * across, matrix.indices, matrix.indptr), matrix.shape
    )


def only_rows(matrix: sparse.csr_array, chosen: Mask) -> sparse.csr_array:
    """``matrix``, in which all but the ``chosen`` rows are empty."""
    kept, starts = matrix[chosen], np.cumsum(np.append(0, np.diff(matrix.indptr) * chosen))
    return sparse.csr_array((kept.data, kept.indices, starts), matrix.shape)


def row_sums(matrix: sparse.csr_array, values: Array) -> Array:
    """The sum over each row of ``matrix`` of ``values``, which has one for each entry."""
    count = matrix.shape[0]
    return sums_by(np.repeat(np.arange(count), np.diff(matrix.indptr)), values, count)


def column_squares(matrix: sparse.csr_array) -> Array:
    """The squared norm of each column."""
    return sums_by(matrix.indices, matrix.data**2, matrix.shape[1])


def least_squares(N: sparse.csr_array, target: Array) -> Array:
    """The x that brings ``N @ x`` nearest to ``target``, by iteration if that is quick."""
    scale = 1 / scales((N * N).sum(axis=0))
    unit = scaled(N, columns=scale)
    x, reason, *_ = lsqr(unit, target, atol=ACCURACY, btol=ACCURACY, iter_lim=MAX_STEPS)
    return scale * x if reason in SOLVED else normal_solver(N)(N.T @ target)


class LastFactor:
    """The last factor that `normal_solver` made. The next overwrites it, and reuses its order."""

    def __init__(self) -> None:
        self._pattern: Indices = np.arange(0)
        self._factor: qdldl.Solver | None = None

    def solver(self, upper: sparse.csc_matrix) -> Callable[[Array], Array]:
        """The solve with the symmetric matrix that has this ``upper`` triangle."""
        pattern = np.concatenate([upper.indptr, upper.indices])
        if self._factor is not None and np.array_equal(pattern, self._pattern):
            self._factor.update(upper, upper=True)
        else:
            self._pattern, self._factor = pattern, qdldl.Solver(upper, upper=True)
        return self._factor.solve


def normal_solver(N: sparse.csr_array, last: LastFactor | None = None) -> Callable[[Array], Array]:
    """The solve with ``NᵀN``, raised by a trace so that it may be singular.

    With the short rows' product H and the long rows D, it solves with ``[[H, Dᵀ], [D, −I]]``. That
    is quasi-definite, so any order of pivots will do.
    """
    size, lengths, squares = N.shape[1], np.diff(N.indptr), column_squares(N)
    if lengths.max(initial=0) <= 1:  # NᵀN is diagonal.
        diagonal = np.where(squares > 0, squares, 1.0)
        return lambda target: target / diagonal
    is_long, damping = lengths > LONG, np.where(squares > 0, DAMPING * squares, 1.0)
    count = np.count_nonzero(is_long)
    if 2 * count > size and lengths[is_long].mean() > DENSE * size:
        return _dense_solver(N[~is_long], N[is_long].toarray(), damping)
    extra = size + np.arange(count)
    short = N[~is_long] if len(extra) else N
    gram = (short.T @ short).tocoo()
    upper, every = gram.row <= gram.col, np.arange(size)
    entries = [
        (gram.data[upper], gram.row[upper], gram.col[upper]),
        (damping, every, every),
    ]
    if len(extra):
        long = N[is_long].tocoo()
        entries += [(long.data, long.col, size + long.row), (-np.ones(len(extra)), extra, extra)]
    values, i, j = map(np.concatenate, zip(*entries, strict=True))
    solve = (last or LastFactor()).solver(sparse.csc_matrix((values, (i, j))))
    if not len(extra):
        return solve
    padding = np.zeros(len(extra))
    return lambda target: solve(np.concatenate([target, padding]))[:size]


def _dense_solver(short: sparse.csr_array, long: Array, damping: Array) -> Callable[[Array], Array]:
    gram = long.T @ long + (short.T @ short + sparse.diags_array(damping))
    factors = linalg.lu_factor(gram, overwrite_a=True, check_finite=False)
    return lambda target: linalg.lu_solve(factors, target, check_finite=False)


def missed_by_root(matrix: sparse.sparray) -> float:
    """A proved bound on ``‖matrix − CᵀC‖`` for some C, or infinity if it does not seem definite.

    CᵀC is semidefinite whatever C is, so no eigenvalue of ``matrix`` is below minus this bound.
    """
    if (C := sparse_root(sparse.csc_array(matrix))) is None:
        return np.inf
    missed, size = abs(C.T @ C - matrix).sum(axis=1), abs(C).T @ abs(C).sum(axis=1)
    return float((missed + ROUNDOFF * (np.diff(C.indptr).max() + 4) * size).max())


def sparse_root(matrix: sparse.csc_array) -> sparse.csc_array | None:
    """C with ``CᵀC = matrix`` up to rounding, or ``None`` unless that is positive definite."""
    if (lu := sparse_factors(matrix)) is None:
        return None
    return sparse.csc_array(sparse.diags_array(lu.U.diagonal() ** -0.5) @ lu.U[:, lu.perm_c])


def power_of_two(values: Array) -> Array:
    """The nearest powers of two, by which one can scale without rounding. Zero stays zero."""
    mantissa, exponent = np.frexp(values * np.sqrt(2))
    return np.ldexp(np.where(mantissa == 0, 0.0, 0.5), exponent)
