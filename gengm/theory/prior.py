"""The generalised Gaussian distribution, and the prior (2.1) that it puts on the direct links."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from gengm._support.checks import as_count
from gengm._support.errors import Refusal
from gengm._support.seeds import as_generator
from gengm._support.types import Array
from gengm.data.arrays import as_matrix, as_symmetric
from gengm.numerics.linalg import cholesky, log_det, sparse_factors
from gengm.theory.spectrum import RESOLUTION, as_square


class GeneralizedGaussian:
    """``GN(0, 1, V, β)``, whose density is proportional to ``exp(−⟨z, V⁻¹z⟩^β / 2)``.

    Parameters
    ----------
    scatter : float or positive definite array of shape (d, d)
        V.
    beta : float
        Any positive shape: ½ is a Laplace law, 1 the Gaussian, and infinity the uniform law on
        the ellipsoid ``⟨z, V⁻¹z⟩ ≤ 1``.
    """

    def __init__(self, scatter: Any, beta: float) -> None:
        self._factor, self._beta = _as_factor(scatter, "scatter"), _as_shape(beta)

    @property
    def covariance(self) -> Array:
        """``V·2^(1/β)·Γ((d+2)/2β) / (d·Γ(d/2β))``, shape (d, d)."""
        d, beta = len(self._factor), self._beta
        inflation = np.exp(_log_mass(d + 2, beta) - _log_mass(d, beta)) / (d + 2)
        return inflation * self._factor @ self._factor.T

    def log_density(self, z: Any) -> Array:
        """At each point of ``z`` (..., d), with shape (...). If d = 1, a vector holds points."""
        d = len(self._factor)
        if d == 1 and np.ndim(z) < 2:
            z = np.expand_dims(z, -1)
        points = _as_points(z, "z", (d,))
        white = solve_triangular(self._factor, points.reshape(-1, d).T, lower=True)
        squares = (white**2).sum(axis=0).reshape(points.shape[:-1])
        return _log_density(squares, d, log_det(self._factor), self._beta)

    def sample(self, size: int, seed: Any = None) -> Array:
        """Exact independent draws, shape (size, d)."""
        return _spherical(size, len(self._factor), self._beta, seed) @ self._factor.T


class LinkPrior:
    """The prior (2.1), ``vec(Ωyxᵀ) ~ GN(0, 1, Ωyy ⊗ L⁻¹, β)``, without a pq×pq matrix.

    Its quadratic form is the objective's ``u = tr(Ωyy⁻¹ Ωyx L Ωyxᵀ)``.

    Parameters
    ----------
    precision : array of shape (q, q)
        Ωyy.
    structure : array or sparse matrix of shape (p, p)
        L. It must be positive definite here, although the estimator allows a singular one.
    beta : float
        As in `GeneralizedGaussian`.
    """

    def __init__(self, precision: Any, structure: Any, beta: float) -> None:
        self._factor, self._beta = _as_factor(precision, "precision"), _as_shape(beta)
        L = as_matrix(structure, "structure", allow_sparse=True)
        self._L = as_square(L, "structure", L.shape[0])
        if (lu := sparse_factors(self._L)) is not None:
            self._lu = lu
        if lu is None or (self._pivots() <= RESOLUTION * self._L.diagonal()).any():
            raise Refusal(
                "structure is not positive definite, so the prior has no density and no draws. "
                "If it is singular, as differences are, add a small multiple of the identity."
            )

    def log_density(self, direct_links: Any) -> Array:
        """At each matrix of ``direct_links`` (..., q, p), with shape (...)."""
        q, p = len(self._factor), self._L.shape[0]
        white = np.linalg.solve(self._factor, _as_points(direct_links, "direct_links", (q, p)))
        u = ((white.reshape(-1, p) @ self._L).reshape(white.shape) * white).sum(axis=(-2, -1))
        log_det_scatter = p * log_det(self._factor) - q * np.log(self._pivots()).sum()
        return _log_density(u, p * q, log_det_scatter, self._beta)

    def sample(self, size: int, seed: Any = None) -> Array:
        """Exact independent draws of Ωyx, shape (size, q, p)."""
        q, p, lu = len(self._factor), self._L.shape[0], self._lu
        white = _spherical(size, p * q, self._beta, seed).reshape(-1, p)
        # If L = CCᵀ, then L⁻¹Cz has the scatter L⁻¹.
        coloured = (lu.L @ (white * np.sqrt(lu.U.diagonal())).T)[lu.perm_r]
        return self._factor @ lu.solve(coloured).T.reshape(size, q, p)

    def _pivots(self) -> Array:
        return self._lu.U.diagonal()[self._lu.perm_r]


def _log_mass(d: int, beta: float) -> float:
    """The log of ``∫ exp(−|z|^(2β)/2) dz`` over the volume of the unit ball, in d dimensions."""
    return float(gammaln(1 + d / (2 * beta)) + d / (2 * beta) * np.log(2))


def _log_density(squares: Array, d: int, log_det_scatter: float, beta: float) -> Array:
    log_ball = d / 2 * np.log(np.pi) - gammaln(1 + d / 2)
    with np.errstate(over="ignore"):
        return -(squares**beta + log_det_scatter) / 2 - log_ball - _log_mass(d, beta)


def _spherical(size: int, d: int, beta: float, seed: Any) -> Array:
    """Draws at V = I: a uniform direction, and a radius with ``r^(2β) ~ Gamma(d/2β, 2)``."""
    rng = as_generator(seed)
    z = rng.standard_normal((as_count(size, "size"), d))
    # Gamma(a) is Gamma(a + 1)·U^(1/a), a form that does not underflow for large β.
    gamma = rng.gamma(1 + d / (2 * beta), 2, size)
    radius = gamma ** (1 / (2 * beta)) * rng.random(size) ** (1 / d)
    return z * (radius / np.linalg.norm(z, axis=1))[:, None]


def _as_factor(values: Any, label: str) -> Array:
    if (factor := cholesky(as_symmetric(values, label))) is None:
        raise Refusal(f"{label} is not positive definite.")
    return factor


def _as_shape(beta: float) -> float:
    if not beta > 0:
        raise Refusal(f"beta must be positive, but is {beta}.")
    return float(beta)


def _as_points(values: Any, label: str, shape: tuple[int, ...]) -> Array:
    points = np.asarray(values, dtype=float)
    if points.shape[-len(shape) :] != shape:
        raise Refusal(f"The shape of {label} must end in {shape}, but is {points.shape}.")
    if not np.isfinite(points).all():
        raise Refusal(f"{label} holds NaN or infinity.")
    return points
