"""`Problem`: the data and the four penalties, checked."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gengm._support.arrays import Array, Indices, Mask, as_matrix, as_symmetric
from gengm._support.errors import Refusal
from gengm._support.labels import Names, in_order
from gengm._support.linalg import cholesky, power
from gengm.problem.data import Data, from_moments, from_rows
from gengm.problem.existence import require_optimum
from gengm.problem.point import Block, Point, Residual
from gengm.problem.structure import Csr, as_structure

# Up to this many columns, the moments of tall data cost only a few passes over the rows.
MAX_COMPRESSED_COLUMNS = 500


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Problem:
    """The partial graphical model with a structural prior, as a convex problem.

    With ``A = Ωyy``, ``T = Ωyx`` and second moments ``S`` with divisor n, it minimises:

        −logdet A + ⟨Syy, A⟩ + 2⟨Syx, T⟩ + tr(A⁻¹ T Sxx Tᵀ)
            + η·tr(A⁻¹ T L Tᵀ)^β + λ·Σ_{i≠j} |A_ij| + μ·Σ |T_ij|

    The data are used as given: neither centred nor scaled, and a float64 ``X`` is not copied.
    If they are data frames, other arguments that are data frames are matched to them by name.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n, p)
        Predictors.
    Y : array or data frame of shape (n, q) or (n,)
        Responses.
    mu : float or array of shape (q, p)
        Penalty on the direct links. An infinite weight is a known zero, and a zero weight
        leaves a link unpenalised.
    lam : float or symmetric array of shape (q, q)
        Penalty on the precision, with weights as for ``mu``. The diagonal is never penalised.
    eta : float
        Strength of the structural prior.
    beta : float
        Shape of the prior, at least 1.
    structure : array or sparse matrix of shape (p, p), optional
        The positive semidefinite matrix L; the identity by default.
    known_precision : array of shape (q, q), optional
        Hold ``A`` at this value: the paper's Oracle.

    Raises
    ------
    ValueError
        If an argument is invalid or the objective has no minimum.
    """

    X: Any
    Y: Array | None
    data: Data
    L: Csr
    mu: float | Array
    lam: float | Array
    eta: float
    beta: float
    known_precision: Array | None

    def __init__(
        self,
        X: Any,
        Y: Any,
        mu: Any = 0.1,
        lam: Any = 0.0,
        eta: float = 0.0,
        beta: float = 1.0,
        structure: Any = None,
        known_precision: Any = None,
    ) -> None:
        data = rows = from_rows(X, Y)
        columns = data.X.shape[1] + data.Y.shape[1]
        if columns <= MAX_COMPRESSED_COLUMNS and data.n > 4 * columns:
            data = data.compressed()
        vars(self).update(X=rows.X, Y=rows.Y, data=data)
        self._set(
            mu=mu, lam=lam, eta=eta, beta=beta, structure=structure, known_precision=known_precision
        )

    @classmethod
    def from_moments(cls, Syy: Any, Syx: Any = None, Sxx: Any = None, **settings: Any) -> Problem:
        """The problem with second moments ``Syy`` (q, q), ``Syx`` (q, p) and ``Sxx`` (p, p).

        ``Syy`` alone gives the graphical lasso. ``settings`` are those of `Problem`.
        """
        problem = object.__new__(cls)
        vars(problem).update(X=None, Y=None, data=from_moments(Syy, Syx, Sxx))
        defaults = {"mu": 0.1, "lam": 0.0, "eta": 0.0, "beta": 1.0}
        problem._set(**{**defaults, "structure": None, "known_precision": None, **settings})
        return problem

    def replace(self, **settings: Any) -> Problem:
        """The same data under other settings, such as ``problem.replace(mu=0.05)``."""
        problem = self._copy()
        problem._set(**settings)
        return problem

    def _copy(self, **changes: Any) -> Problem:
        problem = object.__new__(Problem)
        fields = {name: vars(self)[name] for name in self.__dataclass_fields__}
        vars(problem).update(fields, **changes)
        return problem

    def _set(self, **settings: Any) -> None:
        p, q, fields = self.p, self.q, vars(self)
        for name, given in settings.items():
            value = self.in_order(given, name)
            if name == "structure":
                fields["L"] = as_structure(value, p)
            elif name == "known_precision":
                fields[name] = None if value is None else _as_precision(value, q)
            elif name in ("mu", "lam"):
                fields[name] = _as_weights(value, name, (q, p) if name == "mu" else (q, q))
            elif name in ("eta", "beta"):
                fields[name] = _as_prior_parameter(value, name)
            else:
                raise TypeError(f"Problem has no setting {name!r}.")
        known = self.known_precision
        if known is not None and known[np.isinf(self.lam_matrix)].any():
            raise Refusal("known_precision is not zero where lam is infinite.")
        require_optimum(self)

    def __repr__(self) -> str:
        def show(weights: float | Array) -> str:
            return f"{weights:.4g}" if isinstance(weights, float) else "weights"

        known = "" if self.known_precision is None else ", known precision"
        return (
            f"Problem(p={self.p}, q={self.q}, mu={show(self.mu)}, lam={show(self.lam)}, "
            f"eta={self.eta:.4g}, beta={self.beta:.4g}{known})"
        )

    @property
    def p(self) -> int:
        """The number of predictors."""
        return int(self.data.X.shape[1])

    @property
    def q(self) -> int:
        """The number of responses."""
        return self.data.Y.shape[1]

    @property
    def predictor_names(self) -> Names:
        """The column names of ``X``, if it had any."""
        return self.data.x_names

    @property
    def response_names(self) -> Names:
        """The column names of ``Y``, if it had any."""
        return self.data.y_names

    @cached_property
    def structure(self) -> Any:
        """L as a sparse matrix of shape (p, p)."""
        return self.L.to_sparse()

    @cached_property
    def mu_max(self) -> float:
        """Smallest ``mu`` at which every direct link is zero: ``2 max|Syx|``.

        For an array of weights it is the smallest factor on them that leaves no penalised link.
        That is exact unless unpenalised links differ between responses or meet ``beta > 1``.
        """
        if isinstance(self.mu, float):
            Syx = self.data.Syx
            return 2 * float(max(Syx.max(initial=0.0), -Syx.min(initial=0.0)))
        residual = Residual.of_no_links(self, self.eta if self.beta == 1 else 0.0)
        if self.unpenalised is not None:
            residual = residual.refitted(self.unpenalised)
        return float(residual.overshoot().max())

    def objective(self, precision: Any, direct_links: Any = None) -> float:
        """The objective at ``precision`` (q, q) and ``direct_links`` (q, p).

        It is infinite unless ``precision`` is positive definite and every known zero is zero.
        """
        point = Point.of(self, *self.as_candidate(precision, direct_links))
        return np.inf if point is None else point.objective

    def gradient(self, precision: Any, direct_links: Any = None) -> tuple[Array, Array]:
        """The gradient of the objective without its two ℓ1 terms: shapes (q, q) and (q, p)."""
        point = self.point(precision, direct_links)
        return point.slope_A, point.residual.slope

    def in_order(self, value: Any, role: str) -> Any:
        """A labelled data frame, sorted like the data. ``role`` is the argument's name."""
        x, y = self.predictor_names, self.response_names
        if role in ("mu", "direct_links"):
            return in_order(in_order(value, x), y)
        return in_order(value, x if role == "structure" else y, symmetric=True)

    def as_candidate(self, precision: Any, direct_links: Any) -> tuple[Array, Array]:
        """Check the shapes of an estimate; ``direct_links=None`` means no links."""
        A = as_symmetric(self.in_order(precision, "precision"), "precision", self.q)
        if direct_links is None:
            return A, np.zeros((self.q, self.p))
        T = as_matrix(self.in_order(direct_links, "direct_links"), "direct_links")
        T = T.T if np.ndim(direct_links) == 1 and self.q == 1 else T
        if T.shape != (self.q, self.p):
            raise Refusal(
                f"direct_links must have shape (q, p) = {(self.q, self.p)}, with one response in "
                f"each row, but has {T.shape}."
            )
        return A, T

    def point(self, precision: Any, direct_links: Any) -> Point:
        """Evaluate an estimate, or say why it lies outside the objective's domain."""
        A, T = self.as_candidate(precision, direct_links)
        if (point := Point.of(self, A, T)) is not None:
            return point
        if cholesky(A) is None:
            raise Refusal("precision is not positive definite, so the objective is infinite.")
        if A[np.isinf(self.lam_matrix)].any() or T[np.isinf(self.mu_matrix)].any():
            raise Refusal("An entry with an infinite weight is not zero, as it must be.")
        raise Refusal("The objective overflows at this estimate.")

    def prior(self, u: float) -> float:
        """The structural term ``η·u^β``."""
        return self.eta * power(u, self.beta)

    @property
    def prior_scale(self) -> float:
        """``η^(1/β)``, the factor on L that makes the prior ``u^β``: a typical size for w."""
        return power(self.eta, 1 / self.beta)

    def effective_eta(self, u: float) -> float:
        """``w = ηβu^(β−1)``: the η that gives the same solution at β = 1."""
        return self.eta * self.beta * power(u, self.beta - 1)

    def curvature(self, w: float, columns: Indices | slice = slice(None)) -> Array:
        """The diagonal of ``M = Sxx + wL`` on ``columns``."""
        squares = self.data.x_squares[columns]
        return squares + w * self.L.diagonal[columns] if w > 0 else squares

    @cached_property
    def mu_matrix(self) -> Array:
        """``mu`` as a read-only view of shape (q, p)."""
        return np.broadcast_to(self.mu, (self.q, self.p))

    @cached_property
    def mu_rows(self) -> Array:
        """``mu`` as kernels take it: q rows of p weights, or one row that all responses share."""
        return np.full((1, self.p), self.mu) if isinstance(self.mu, float) else self.mu

    @cached_property
    def unpenalised(self) -> Mask | None:
        """Where ``mu`` is zero, shape (q, p), or ``None`` if it is nowhere."""
        return None if self.p == 0 or np.all(self.mu) else self.mu_matrix == 0

    @cached_property
    def lam_matrix(self) -> Array:
        """``lam`` with shape (q, q) and a zero diagonal."""
        weights = np.full((self.q, self.q), self.lam)
        np.fill_diagonal(weights, 0.0)
        return weights

    def on_data(self, data: Data) -> Problem:
        """The same settings on other data of the same shape."""
        return self._copy(X=None, Y=None, data=data).replace()

    def at_level(self, level: float) -> Problem:
        """One point of a path, unchecked: ``level`` replaces a number ``mu`` and scales weights."""
        if isinstance(self.mu, float):
            return self._copy(mu=float(level))
        movable = (self.mu > 0) & (self.mu < np.inf)
        return self._copy(mu=np.multiply(self.mu, level, out=self.mu.copy(), where=movable))

    @cached_property
    def penalises_precision(self) -> bool:
        """Whether any entry of ``lam`` counts."""
        return bool(self.lam_matrix.any())

    def restricted(self, columns: Indices) -> Problem:
        """The problem on the sorted predictors ``columns`` alone."""
        block = Block.of(self, columns)
        data = dataclasses.replace(self.data, X=block.Xt.T, x_names=None).compressed()
        mu = self.mu if isinstance(self.mu, float) else self.mu[:, columns]
        return self._copy(X=None, Y=None, data=data, L=block.L, mu=mu)


def _as_precision(values: Any, q: int) -> Array:
    precision = as_symmetric(values, "known_precision", q)
    if cholesky(precision) is None:
        raise Refusal("known_precision is not positive definite.")
    return precision


def _as_weights(values: Any, name: str, shape: tuple[int, int]) -> float | Array:
    try:
        weights = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise Refusal(f"{name} must be a number or an array, but is {values!r}.") from None
    if not (weights >= 0).all():
        raise Refusal(f"{name} must not be negative or NaN, but holds {weights.min()}.")
    if weights.ndim == 0:
        return float(weights)
    if weights.shape != shape:
        raise Refusal(f"{name} must be a number or have shape {shape}, not {weights.shape}.")
    if name == "mu":
        return weights
    if not np.allclose(weights, weights.T, rtol=1e-8, atol=0):
        raise Refusal("lam is not symmetric: entries (i, j) and (j, i) are one parameter.")
    return (weights + weights.T) / 2


def _as_prior_parameter(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.number) or not np.isfinite(value):
        raise Refusal(f"{name} must be one finite number, but is {value}.")
    if name == "beta" and value < 1:
        raise Refusal(
            f"beta is {value}, but below 1 the objective is not jointly convex, so no optimum "
            "could be proved. Use beta >= 1."
        )
    if value < 0:
        raise Refusal(f"{name} must not be negative, but is {value}.")
    return float(value)
