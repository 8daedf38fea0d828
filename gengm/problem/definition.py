"""`Problem`: data, and the settings that go with them."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from gengm._support import display
from gengm._support.arrays import Array, Indices, as_matrix, as_symmetric
from gengm._support.cones import FEASIBILITY
from gengm._support.errors import Refusal
from gengm._support.labels import Names, align, align_square
from gengm._support.linalg import cholesky, power
from gengm.penalties import L1, Penalty
from gengm.penalties.total import Total
from gengm.problem.data import Data, from_moments, from_rows
from gengm.problem.existence import require_optimum
from gengm.problem.largest import largest_level
from gengm.problem.point import Block, Point
from gengm.problem.precision import Precision
from gengm.problem.settings import Added, Settings, as_settings
from gengm.problem.structure import Csr


class Problem:
    """The partial graphical model with a structural prior, as a convex problem.

    With ``A = Ωyy``, ``T = Ωyx`` and second moments ``S`` with divisor n, it minimises:

        −logdet A + ⟨Syy, A⟩ + 2⟨Syx, T⟩ + tr(A⁻¹ T Sxx Tᵀ)
            + η·tr(A⁻¹ T L Tᵀ)^β + λ·Σ_{i≠j} |A_ij| + μ·Σ |T_ij|

    The data are used as given: neither centred nor scaled. A float64 ``X`` is not copied, so a
    change to it in place changes the problem. If the data are frames, other arguments that are
    frames are matched to them by name.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n, p)
        Predictors.
    Y : array or data frame of shape (n, q) or (n,)
        Responses.
    mu : float or array of shape (q, p)
        The factor on the links' penalty. An infinite weight is a known zero, and a zero weight
        leaves a link unpenalised.
    lam : float or symmetric array of shape (q, q)
        The factor on the precision's penalty, with weights as for ``mu``.
    eta : float
        Strength of the structural prior.
    beta : float
        Shape of the prior, at least 1.
    structure : array or sparse matrix of shape (p, p), optional
        The positive semidefinite matrix L; the identity by default.
    known_precision : array of shape (q, q), optional
        Hold ``A`` at this value: the paper's Oracle.
    links_penalty, precision_penalty : Penalty, optional
        What takes the place of each ℓ1 norm, from `gengm.penalties`.
    constraints : callable, optional
        Takes the CVXPY expressions ``(precision, direct_links)``, and returns a list of constraints
        and of further costs.

    Raises
    ------
    Refusal
        If an argument is invalid or the objective has no minimum.
    """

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
        *,
        links_penalty: Penalty | None = None,
        precision_penalty: Penalty | None = None,
        constraints: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "X", "Y")}
        rows = X if isinstance(X, Data) else from_rows(X, Y)
        self._hold(rows, as_settings(rows, given))
        require_optimum(self)

    @classmethod
    def from_moments(cls, Syy: Any, Syx: Any = None, Sxx: Any = None, **settings: Any) -> Problem:
        """The problem with second moments ``Syy`` (q, q), ``Syx`` (q, p) and ``Sxx`` (p, p).

        ``Syy`` alone gives the graphical lasso. ``settings`` are those of `Problem`.
        """
        return cls(from_moments(Syy, Syx, Sxx), None, **settings)

    def replace(self, **settings: Any) -> Problem:
        """The same data under other settings, such as ``problem.replace(mu=0.05)``."""
        problem = self.posed(settings=as_settings(self.rows, settings, self.settings))
        require_optimum(problem)
        return problem

    def posed(self, rows: Data | None = None, settings: Settings | None = None) -> Problem:
        """The problem with other data or settings, unchecked."""
        problem = copy(self)
        problem._hold(rows or self.rows, settings or self.settings)
        return problem

    def _hold(self, rows: Data, settings: Settings) -> None:
        # `rows` are the user's data, and `data` is what solvers read: the same moments, perhaps on
        # fewer rows. Unpenalised columns keep their rows, since moments hide near collinearity.
        self.data = rows.compact if settings.links.unpenalised is None else rows
        self.rows, self.settings = rows, settings
        self.q, self.p = rows.Y.shape[1], int(rows.X.shape[1])

    def _repr_latex_(self) -> str:
        return display.objective(self)

    def __repr__(self) -> str:
        shown = [f"{name}={getattr(self.settings, name)!r}" for name in ("mu", "lam")]
        shown += [f"{name}={getattr(self, name):.4g}" for name in ("eta", "beta")]
        penalties = {name: getattr(self, name) for name in ("links_penalty", "precision_penalty")}
        shown += [f"{name}={penalty!r}" for name, penalty in penalties.items() if penalty != L1()]
        shown += ["known precision"] * self.precision.is_fixed + ["own terms"] * bool(self.added)
        return f"Problem(p={self.p}, q={self.q}, {', '.join(shown)})"

    @property
    def X(self) -> Any:
        """The predictors, shape (n, p), or ``None`` if the problem came from moments."""
        return None if self.rows.moments else self.rows.X

    @property
    def Y(self) -> Array | None:
        """The responses, shape (n, q), or ``None`` if the problem came from moments."""
        return None if self.rows.moments else self.rows.Y

    @property
    def mu(self) -> float | Array:
        """The factor on the links' penalty."""
        return self.settings.mu.given

    @property
    def lam(self) -> float | Array:
        """The factor on the precision's penalty."""
        return self.settings.lam.given

    @property
    def eta(self) -> float:
        """The strength of the prior."""
        return self.settings.eta

    @property
    def beta(self) -> float:
        """The shape of the prior."""
        return self.settings.beta

    @property
    def L(self) -> Csr:
        """The structure, as kernels take it."""
        return self.settings.L

    @property
    def structure(self) -> Any:
        """L as a sparse matrix of shape (p, p)."""
        return self.L.to_sparse()

    @property
    def known_precision(self) -> Array | None:
        """The value at which Ωyy is held, if it is."""
        return self.precision.known

    @property
    def links_penalty(self) -> Penalty:
        """The penalty that ``mu`` multiplies."""
        return self.settings.links_penalty

    @property
    def precision_penalty(self) -> Penalty:
        """The penalty that ``lam`` multiplies."""
        return self.settings.precision_penalty

    @property
    def links(self) -> Total:
        """The links' penalty under its weights."""
        return self.settings.links

    @property
    def precision(self) -> Precision:
        """The precision's penalty under its weights, and whether it is fixed."""
        return self.settings.precision

    @property
    def added(self) -> Added | None:
        """The user's own costs and constraints."""
        return self.settings.added

    @property
    def predictor_names(self) -> Names:
        """The column names of ``X``, if it had any."""
        return self.rows.x_names

    @property
    def response_names(self) -> Names:
        """The column names of ``Y``, if it had any."""
        return self.rows.y_names

    @property
    def mu_max(self) -> float:
        """Smallest ``mu`` that leaves no link which the penalty charges: ``2 max|Syx|`` for ℓ1.

        For an array of weights it is the smallest factor on them. It is exact unless unpenalised
        links differ between responses or meet ``beta > 1``, and it ignores ``constraints``.
        """
        return largest_level(self.current())

    def objective(self, precision: Any, direct_links: Any = None) -> float:
        """The objective at ``precision`` (q, q) and ``direct_links`` (q, p).

        It is infinite unless ``precision`` is positive definite and every constraint holds.
        """
        point = Point.of(self, *self.repaired(*self.as_candidate(precision, direct_links)))
        return np.inf if point is None else point.objective

    def gradient(self, precision: Any, direct_links: Any = None) -> tuple[Array, Array]:
        """The gradient of the objective without its two penalties: shapes (q, q) and (q, p)."""
        point = self.current().point(precision, direct_links)
        return point.slope_A, point.residual.slope

    def as_candidate(self, precision: Any, direct_links: Any) -> tuple[Array, Array]:
        """Check the shapes of an estimate; ``direct_links=None`` means no links."""
        x, y = self.predictor_names, self.response_names
        A = as_symmetric(align_square(precision, "precision", y), "precision", self.q)
        if direct_links is None:
            return A, np.zeros((self.q, self.p))
        T = as_matrix(align(direct_links, "direct_links", y, x), "direct_links")
        T = T.T if np.ndim(direct_links) == 1 and self.q == 1 else T
        if T.shape != (self.q, self.p):
            raise Refusal(
                f"direct_links must have shape (q, p) = {(self.q, self.p)}, with one response in "
                f"each row, but has {T.shape}."
            )
        return A, T

    def repaired(self, A: Array, T: Array) -> tuple[Array, Array]:
        """The estimate, with each entry that just misses a bound put on that bound."""

        def mend(penalty: Total, matrix: Array, unit: Array) -> Array:
            clipped = penalty.clip(matrix)
            return np.where(np.abs(clipped - matrix) * unit <= FEASIBILITY, clipped, matrix)

        of_A, of_T = self.units
        return mend(self.precision.penalty, A, of_A), mend(self.links, T, of_T)

    def point(self, precision: Any, direct_links: Any) -> Point:
        """Evaluate an estimate, or say why it lies outside the objective's domain."""
        A, T = self.as_candidate(precision, direct_links)
        if (point := Point.of(self, A, T) or Point.of(self, *self.repaired(A, T))) is None:
            raise Refusal(f"The objective is infinite at this estimate: {self.fault(A, T)}.")
        return point

    def fault(self, A: Array, T: Array) -> str:
        """Why the objective is infinite at an estimate."""
        if cholesky(A) is None:
            lowest = np.linalg.eigvalsh(A)[0]
            return f"precision is not positive definite (its least eigenvalue is {lowest:.3g})"
        names, penalties = ("precision", "direct_links"), (self.precision.penalty, self.links)
        for name, penalty, matrix in zip(names, penalties, self.repaired(A, T), strict=True):
            if (penalty.known_zeros * matrix).any():
                return "an entry with an infinite weight is not zero"
            if (outside := np.abs(penalty.clip(matrix) - matrix).max(initial=0.0)) > 0:
                return f"{name} is out of its bounds by up to {outside:.3g}"
        if self.has_dual:
            return "its terms overflow"
        return "it breaks a constraint of the model"

    @property
    def units(self) -> tuple[Array, Array]:
        """What brings each entry of Ωyy, and each of Ωyx, to unit scale."""
        y, data = self.data.y_scale, self.data
        return np.outer(y, y), np.outer(self.precision.link_unit(data), data.x_scale)

    @property
    def has_dual(self) -> bool:
        """Whether the certificate has a closed form, and so needs no conic solve."""
        return self.added is None and self.links.has_dual and self.precision.penalty.has_dual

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

    def current(self) -> Problem:
        """This problem, with nothing kept from before a change to ``X`` in place."""
        rows = self.rows.current()
        return self if rows is self.rows else self.on_data(rows)

    def on_data(self, data: Data) -> Problem:
        """The same settings on other data of the same shape."""
        return self.posed(data).replace()

    def at_level(self, level: float) -> Problem:
        """One point of a path, unchecked: ``level`` replaces a number ``mu`` and scales weights."""
        return self.posed(settings=self.settings.with_mu(self.settings.mu.at_level(level)))

    def restricted(self, columns: Indices) -> Problem:
        """The problem on the sorted predictors ``columns`` alone, for a solver's use only."""
        block = Block.of(self, columns)
        data = replace(self.data, X=block.Xt.T, x_names=None, moments=None).compressed
        assert block.links is not None, "the penalty is separable"
        return self.posed(data, replace(self.settings, L=block.L, links=block.links))
