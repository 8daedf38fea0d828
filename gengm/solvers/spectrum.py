"""The eigenvectors of ``M = Sxx + wL``, through which every ``cM + ρI`` is cheap to invert."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from gengm._support.arrays import Array
from gengm.problem import Block
from gengm.problem.data import dense

# Up to this many predictors M is decomposed whole. Beyond, a multiple of I stands in for L.
MAX_WHOLE = 2500
# M serves for any w within this share of its own: the model only has to be near.
TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class Spectrum:
    """On predictors divided by ``x``, M has these ``values``, and ``rest`` in other directions."""

    w: float
    x: Array
    values: Array
    vectors: Array
    rest: float

    @classmethod
    def near(cls, block: Block, w: float, old: "Spectrum | None") -> "Spectrum":
        """The spectrum at ``w`` on a ``block`` of all predictors, or ``old`` if that is near."""
        if old is not None and abs(old.w - w) <= TOLERANCE * w:
            return old
        problem, L = block.problem, block.L
        squares, (p, n) = problem.curvature(w), block.Xt.shape
        x = np.sqrt(np.where(squares > 0, squares, 1.0))
        x = (
            x
            if problem.links.has_metric
            else np.full(p, np.sqrt(squares.mean()) or 1.0)
            if p
            else x
        )
        ridge = w * L.majorant / x**2
        uniform = not w or (L.width <= 1 and np.ptp(ridge) <= 1e-9 * ridge.max())
        if p <= n or (p <= MAX_WHOLE and not uniform):
            values, vectors = (
                linalg.eigh(block.moment(w) / np.outer(x, x), check_finite=False, driver="evd")
                if p
                else (x, np.eye(0))
            )
            return cls(w, x, np.maximum(values, 0.0), vectors, 0.0)
        Xt, rest = dense(block.Xt) / (x[:, None] * np.sqrt(problem.data.n)), float(ridge.max())
        values, vectors = np.linalg.eigh(Xt.T @ Xt)
        kept = values > 1e-13 * values[-1]
        return cls(w, x, values[kept] + rest, Xt @ (vectors[:, kept] / np.sqrt(values[kept])), rest)

    @property
    def mean(self) -> float:
        """The mean eigenvalue, which the scaling makes about 1."""
        return float(self.rest + (self.values - self.rest).sum() / max(len(self.x), 1)) or 1.0

    def resolvent(self, factors: Array, rho: float) -> Callable[[Array], Array]:
        """The map that multiplies row i by ``(factors[i]·M + ρI)⁻¹``."""
        whole = self.vectors.shape[0] == self.vectors.shape[1]
        outside = 0.0 if whole else 1 / (factors[:, None] * self.rest + rho)
        inside = 1 / (np.outer(factors, self.values) + rho) - outside

        def solve(rows: Array) -> Array:
            result = (rows @ self.vectors * inside) @ self.vectors.T
            return result if whole else result + outside * rows

        return solve
