"""Solves with ``cM + ρI`` for many c and ρ, where ``M = Sxx + wL`` on scaled predictors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from gengm._support.types import Array
from gengm.data.moments import dense
from gengm.numerics.linalg import scales
from gengm.posed import Block
from gengm.posed.structure import Csr

Solve = Callable[[Array], Array]

# Up to this many predictors M may be decomposed whole. Beyond, a multiple of I stands in for an L
# that is not banded, which makes the steps shorter but no less right.
MAX_WHOLE = 2500
MAX_BAND = 8  # An L with entries no further than this from its diagonal is banded.
# M serves for any w within this share of its own: the model only has to be near.
TOLERANCE = 0.1
EQUAL = 1e-9  # A diagonal L whose entries differ by this share is a multiple of I.
ROUNDING = 1e-13  # A smaller share of an eigenvalue or of a pivot is lost in rounding.


@dataclass(frozen=True, eq=False)
class Resolvents(ABC):
    """M at ``w``, on predictors divided by ``x``, so that its diagonal is about 1."""

    w: float
    x: Array

    @abstractmethod
    def at(self, factors: Array, rho: float) -> Solve:
        """The map that multiplies row i by ``(factors[i]·M + ρI)⁻¹``."""

    @staticmethod
    def near(block: Block, w: float, old: "Resolvents | None") -> "Resolvents":
        """The cheapest form at ``w`` on a ``block`` of all predictors, or ``old`` if it serves."""
        if old is not None and abs(old.w - w) <= TOLERANCE * w:
            return old
        problem, L, (p, n) = block.problem, block.L, block.Xt.shape
        squares = problem.curvature(w)
        if not problem.links.has_metric:  # The links then have one unit.
            squares = np.full(p, squares.sum() / max(p, 1))
        x = scales(squares)
        if not p:
            return _Spectrum(w, x, np.zeros(0), np.eye(0), 0.0)
        Xt = dense(block.Xt) / (x[:, None] * np.sqrt(problem.data.n))
        ridge = w * L.majorant / x**2  # A diagonal above the scaled wL.
        is_uniform = w == 0 or (L.width <= 1 and np.ptp(ridge) <= EQUAL * ridge.max())
        if not is_uniform and problem.q * n < p and (bands := _bands(L, w, x)) is not None:
            return _Banded(w, x, np.asfortranarray(Xt), bands)
        if p <= n or (p <= MAX_WHOLE and not is_uniform):
            M = block.moment(w) / np.outer(x, x)
            values, vectors = linalg.eigh(M, check_finite=False, driver="evd")
            return _Spectrum(w, x, np.maximum(values, 0.0), vectors, 0.0)
        # Sxx has a low rank, so its eigenvectors come from those of the n×n product.
        values, vectors = np.linalg.eigh(Xt.T @ Xt)
        kept, rest = values > ROUNDING * values[-1], float(ridge.max())
        vectors = Xt @ (vectors[:, kept] / np.sqrt(values[kept]))
        return _Spectrum(w, x, values[kept] + rest, vectors, rest)


def _bands(L: Csr, w: float, x: Array) -> Array | None:
    """The scaled wL in LAPACK's storage for lower bands, or ``None`` if it is not banded."""
    rows, columns = np.repeat(np.arange(len(x)), np.diff(L.indptr)), L.indices
    depth = rows - columns
    if depth.max(initial=0) > MAX_BAND:
        return None
    bands, below = np.zeros((depth.max(initial=0) + 1, len(x))), depth >= 0
    bands[depth[below], columns[below]] = (w * L.data / (x[rows] * x[columns]))[below]
    return bands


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
        bands[0] += rho + ROUNDING * bands[0]
        factor = lapack.dpbtrf(bands, lower=1)[0]
        # With that as FFᵀ and Z = (F⁻¹Xt)ᵀ, the inverse is F⁻ᵀ(I − Zᵀ(ZZᵀ + I/c)⁻¹Z)F⁻¹.
        Z = lapack.dtbtrs(factor, np.tile(self.Xt.T, q).T, uplo="L", overwrite_b=1)[0]
        Z = Z.T.reshape(n, q, p).transpose(1, 0, 2)
        core = Z @ Z.transpose(0, 2, 1)
        core[:, range(n), range(n)] *= 1 + ROUNDING  # Or rounding may swallow the next term.
        core = np.linalg.inv(core + np.eye(n) / factors[:, None, None])

        def solve(rows: Array) -> Array:
            half = lapack.dtbtrs(factor, rows.reshape(-1, 1), uplo="L")[0].reshape(q, p, 1)
            half = half[:, :, 0] - ((core @ (Z @ half)).transpose(0, 2, 1) @ Z)[:, 0]
            return lapack.dtbtrs(factor, half.reshape(-1, 1), uplo="L", trans="T")[0].reshape(q, p)

        return solve
