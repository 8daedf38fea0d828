"""Correlations that were measured pair by pair, made fit for a method that takes them as one."""

import math

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.numerics.linalg import cholesky, correlation, eigen
from gengm.solvers.columns.sweeps import sweeps

_THIN = 0.8  # A pair with this share of the usual rows errs by a tenth more, which does no harm.
_ROUNDING = 1e-9
_PRINTED = 0.01  # Two decimals move an eigenvalue by up to this, times the root of the size.


def evened(R: Array, rows: Array, n: float) -> Array:
    """``R``, in which a pair with fewer ``rows`` than ``n`` makes an edge no more easily.

    An edge needs about ``√log(n·p²)`` standard errors. A thin pair moves towards what the others
    imply of it, by up to so many times the excess of its own standard error.
    """
    if not (is_thin := rows < _THIN * n).any():
        return R
    excess = 1 / np.sqrt(rows) - 1 / math.sqrt(n)
    slack = np.where(is_thin, math.sqrt(math.log1p(n * len(R) ** 2)) * excess, 0.0)
    # The others may move by their own error, or they might imply nothing that is possible.
    limit = np.maximum(slack, 1 / math.sqrt(n))
    fit = next(sweeps(R, limit, limit, len(R) / n), None)
    implied = np.eye(len(R)) if fit is None else fit[1]
    return np.clip((implied + implied.T) / 2, R - slack, R + slack)


def definite(R: Array, is_wide: bool, was_printed: bool) -> Array:
    """``R``, or a correlation matrix near it if it has a negative eigenvalue.

    That eigenvalue shows how far all of them err, so none is left nearer to zero. Only a matrix
    that ``is_wide``, with more columns than rows, is singular by right.
    """
    if cholesky(R + _ROUNDING * np.eye(len(R))) is not None:
        return R
    values, vectors = eigen(R)
    if was_printed and values[0] < -_PRINTED * math.sqrt(len(R)):
        raise Refusal(
            f"The precomputed matrix has the eigenvalue {values[0]:.2g}, so no rows have these "
            "correlations. Check its entries, or use GraphicalLasso, which can take it."
        )
    factor = vectors * np.sqrt(np.maximum(values, 0.0 if is_wide else -values[0]))
    return correlation(factor @ factor.T)
