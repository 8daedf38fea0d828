"""Solves with ``cM + ρI`` for many c and ρ, where ``M = Sxx + wL`` on scaled predictors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from gengm._support.types import Array
from gengm.data.moments import dense
from gengm.numerics.linalg import scales
from gengm.posed import Block

Solve = Callable[[Array], Array]

# Up to this many predictors M may be decomposed whole. Beyond, a multiple of I stands in for an L
# that is not banded, which makes the steps shorter but no less right.
MAX_WHOLE = 2500
MAX_BAND = 8
# M serves for any w within this share of its own: the model only has to be near.
TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class Resolvents:
    """M at ``w``, on predictors divided by ``x``, so that its diagonal is about 1."""

    w: float
    x: Array

    def at(self, factors: Array, rho: float) -> Solve:
        """The map that multiplies row i by ``(factors[i]·M + ρI)⁻¹``."""
        raise NotImplementedError

    @staticmethod
    def near(block: Block, w: float, old: "Resolvents | None") -> "Resolvents":
        """The cheapest form at ``w`` on a ``block`` of all predictors, or ``old`` if it serves."""
        if old is not None and abs(old.w - w) <= TOLERANCE * w:
            return old
        problem, L, (p, n) = block.problem, block.L, block.Xt.shape
        squares = problem.curvature(w)
        x = scales(squares if problem.links.has_metric else np.full(p, squares.sum() / max(p, 1)))
        if not p:
            return _Spectrum(w, x, x, np.eye(0), 0.0)
        Xt, ridge = dense(block.Xt) / (x[:, None] * np.sqrt(problem.data.n)), w * L.majorant / x**2
        uniform = not w or (L.width <= 1 and np.ptp(ridge) <= 1e-9 * ridge.max())
        rows = np.repeat(np.arange(p), np.diff(L.indptr))
        band = int((rows - L.indices).max(initial=0))
        if not uniform and band <= MAX_BAND and problem.q * n < p:
            bands, below = np.zeros((band + 1, p)), rows >= L.indices
            bands[(rows - L.indices)[below], L.indices[below]] = (
                w * L.data / (x[rows] * x[L.indices])
            )[below]
            return _Banded(w, x, np.asfortranarray(Xt), bands)
        if p <= n or (p <= MAX_WHOLE and not uniform):
            values, vectors = linalg.eigh(
                block.moment(w) / np.outer(x, x), check_finite=False, driver="evd"
            )
            return _Spectrum(w, x, np.maximum(values, 0.0), vectors, 0.0)
        values, vectors = np.linalg.eigh(Xt.T @ Xt)
        kept, rest = values > 1e-13 * values[-1], float(ridge.max())
        return _Spectrum(
            w, x, values[kept] + rest, Xt @ (vectors[:, kept] / np.sqrt(values[kept])), rest
        )


@dataclass(frozen=True, eq=False)
class _Spectrum(Resolvents):
    """M has these eigenvalues along ``vectors``, and ``rest`` in all other directions."""

    values: Array
    vectors: Array
    rest: float

    def at(self, factors: Array, rho: float) -> Solve:
        whole = self.vectors.shape[0] == self.vectors.shape[1]
        outside = 0.0 if whole else 1 / (factors[:, None] * self.rest + rho)
        inside = 1 / (np.outer(factors, self.values) + rho) - outside

        def solve(rows: Array) -> Array:
            result = (rows @ self.vectors * inside) @ self.vectors.T
            return result if whole else np.add(result, outside * rows, out=result)

        return solve


@dataclass(frozen=True, eq=False)
class _Banded(Resolvents):
    """M is a banded matrix plus ``Xt @ Xt.T``, of low rank: Woodbury's identity inverts it."""

    Xt: Array
    bands: Array

    def at(self, factors: Array, rho: float) -> Solve:
        (p, n), q = self.Xt.shape, len(factors)
        # The responses' bands, one after the other, are one banded matrix.
        bands = (self.bands[:, None] * factors[:, None]).reshape(len(self.bands), q * p)
        bands[0] += rho + 1e-13 * bands[0]
        factor = lapack.dpbtrf(bands, lower=1)[0]
        Z = lapack.dtbtrs(factor, np.tile(self.Xt.T, q).T, uplo="L", overwrite_b=1)[0]
        Z = Z.T.reshape(n, q, p).transpose(1, 0, 2)
        core = Z @ Z.transpose(0, 2, 1)
        core[:, range(n), range(n)] *= 1 + 1e-13  # Or rounding may swallow the next term.
        core = np.linalg.inv(core + np.eye(n) / factors[:, None, None])

        def solve(rows: Array) -> Array:
            half = lapack.dtbtrs(factor, rows.reshape(-1, 1), uplo="L")[0].reshape(q, p, 1)
            half = half[:, :, 0] - ((core @ (Z @ half)).transpose(0, 2, 1) @ Z)[:, 0]
            return lapack.dtbtrs(factor, half.reshape(-1, 1), uplo="L", trans="T")[0].reshape(q, p)

        return solve
