"""The data and the prior as the rows of a sum of squares, which conic programs take."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from gengm._support.types import Array
from gengm.data.moments import dense
from gengm.numerics.linalg import root, scales
from gengm.numerics.normal import power_of_two, scaled, sparse_root
from gengm.posed import Posed

MAX_DENSE_ROOT = 500  # The most predictors for which L gets a dense root.


@dataclass(frozen=True, eq=False)
class Squares:
    """The data and the prior on columns divided by ``y`` and ``x``: ``rows`` is [Y, X]/√n."""

    y: Array
    x: Array
    rows: Array
    D: Any

    @classmethod
    def of(cls, problem: Posed, rounded: bool = False) -> "Squares":
        """On as few rows as hold the moments. ``rounded`` scales are powers of two."""
        data = problem.data
        y, x = problem.precision.link_unit(data), scales(problem.curvature(problem.prior_scale))
        y, x = (power_of_two(y), power_of_two(x)) if rounded else (y, x)
        rows: Any = np.hstack([data.Y / y, dense(data.X) / x]) / np.sqrt(data.n)
        rows = np.linalg.qr(rows, mode="r") if problem.p and len(rows) > rows.shape[1] else rows
        L = scaled(problem.structure, problem.prior_scale / x, 1 / x)
        if not problem.eta or problem.p <= MAX_DENSE_ROOT:
            return cls(
                y, x, rows, sparse.csr_array(root(L.toarray()) if problem.eta else (0, len(x)))
            )
        trace = sparse.diags_array(max(2 * problem.L.shift, 1e-14) * L.diagonal() + 1e-300)
        return cls(y, x, rows, sparse_root(sparse.csc_array(L + trace)))

    def arguments(self, A: Any, T: Any) -> tuple[Any, Any]:
        """What the fit and the prior put into ``matrix_frac``, or ``None`` for nothing."""
        q, (k, p) = len(self.y), self.D.shape
        fit = A @ self.rows[:, :q].T + T @ self.rows[:, q:].T if p and len(self.rows) else None
        return fit, T @ self.D.T if k else None

    def of_precision(self, problem: Posed, A: Any) -> tuple[Any, Any]:
        """The logarithm, and what the fit has beyond its ``matrix_frac``."""
        rest = problem.data.offset if problem.p else problem.data.Syy
        linear = cp.sum(cp.multiply(rest / np.outer(self.y, self.y), A))
        return 2 * np.log(self.y).sum() - cp.log_det(A), linear
