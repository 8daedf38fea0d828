"""Sparse normal equations, in which a long row causes no fill."""

from collections.abc import Callable
from typing import Any

import numpy as np
import qdldl
from scipy import sparse
from scipy.sparse.linalg import lsqr

from gengm._support.types import Array
from gengm.numerics.linalg import ROUNDOFF, scales, sparse_factors

LONG = 12  # A row with more entries gets an unknown of its own.


def scaled(matrix: Any, rows: Any = 1.0, columns: Any = 1.0) -> Any:
    """``diag(rows) @ matrix @ diag(columns)`` for a CSR ``matrix``."""
    down = np.repeat(rows, np.diff(matrix.indptr)) if np.ndim(rows) else rows
    across = columns[matrix.indices] if np.ndim(columns) else columns
    return sparse.csr_array(
        (matrix.data * down * across, matrix.indices, matrix.indptr), matrix.shape
    )


def row_sums(matrix: Any, values: Array) -> Any:
    """The sum over each row of a CSR ``matrix`` of ``values``, which has one for each entry."""
    count = matrix.shape[0]
    return np.bincount(np.repeat(np.arange(count), np.diff(matrix.indptr)), values, count)


def least_squares(N: Any, target: Array) -> Array:
    """The x that brings ``N @ x`` nearest to ``target``, by iteration if that is quick."""
    scale = 1 / scales((N * N).sum(axis=0))
    x, reason = lsqr(scaled(N, columns=scale), target, atol=1e-12, btol=1e-12, iter_lim=60)[:2]
    return scale * x if reason <= 2 else normal_solver(N)(N.T @ target)


def normal_solver(
    N: Any, diagonal: Any = 0.0, last: dict[str, Any] | None = None
) -> Callable[[Array], Array]:
    """The solve with ``NᵀN + diag(diagonal)``, raised by a trace so that it may be singular.

    ``last`` keeps the factor. The next call overwrites it, which saves finding its order again.
    """
    size, lengths = N.shape[1], np.diff(N.indptr)
    squares = np.bincount(N.indices, N.data**2, size) + diagonal
    diagonal = diagonal + np.where(squares > 0, 1e-12 * squares, 1.0)
    if lengths.max(initial=0) <= 1:
        squares = np.where(squares > 0, squares, 1.0)
        return lambda target: target / squares
    short, long = (
        (N[lengths <= LONG], N[lengths > LONG].tocoo()) if lengths.max() > LONG else (N, None)
    )
    gram = (short.T @ short).tocoo()
    upper, every = gram.row <= gram.col, np.arange(size)
    entries = [(gram.data[upper], gram.row[upper], gram.col[upper]), (diagonal, every, every)]
    extra = np.arange(0 if long is None else long.shape[0]) + size
    if long is not None:  # [[H, Dᵀ], [D, −I]] is quasi-definite, so any order of pivots will do.
        entries += [(long.data, long.col, size + long.row), (-np.ones(len(extra)), extra, extra)]
    values, i, j = map(np.concatenate, zip(*entries, strict=True))
    matrix, last = sparse.csc_matrix((values, (i, j))), {} if last is None else last
    pattern = np.concatenate([matrix.indptr, matrix.indices])
    if np.array_equal(pattern, last.get("pattern", ())):
        last["factor"].update(matrix, upper=True)
    else:
        last |= {"pattern": pattern, "factor": qdldl.Solver(matrix, upper=True)}
    factor = last["factor"]
    if long is None:
        return factor.solve
    return lambda target: factor.solve(np.concatenate([target, 0.0 * extra]))[:size]


def missed_by_root(matrix: Any) -> float:
    """A proved bound on ``‖matrix − CᵀC‖`` for some C, or infinity if it does not seem definite.

    CᵀC is semidefinite whatever C is, so no eigenvalue of ``matrix`` is below minus this bound.
    """
    if (C := sparse_root(sparse.csc_array(matrix))) is None:
        return np.inf
    missed, size = abs(C.T @ C - matrix).sum(axis=1), abs(C).T @ abs(C).sum(axis=1)
    return float((missed + ROUNDOFF * (np.diff(C.indptr).max() + 4) * size).max())


def sparse_root(matrix: Any) -> Any:
    """C with ``CᵀC = matrix`` up to rounding, or ``None`` unless that is positive definite."""
    if (lu := sparse_factors(matrix)) is None:
        return None
    return sparse.csc_array(sparse.diags_array(lu.U.diagonal() ** -0.5) @ lu.U[:, lu.perm_c])


def power_of_two(values: Array) -> Array:
    """The nearest powers of two, by which one can scale without rounding. Zero stays zero."""
    mantissa, exponent = np.frexp(values * np.sqrt(2))
    return np.ldexp(0.5 * (mantissa != 0), exponent)
