"""`Problem`: data, and the settings that go with them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from gengm._support.types import Array
from gengm.data.moments import Data, from_moments, from_rows
from gengm.penalties import Custom, Penalty
from gengm.posed.candidates import as_candidate, as_point, repaired
from gengm.posed.existence import require_convex_prior, require_optimum
from gengm.posed.point import Point
from gengm.posed.posed import Posed
from gengm.posed.settings import as_settings
from gengm.problem.largest import largest_level
from gengm.problem.typeset import objective as typeset
from gengm.solvers.values import objective_of


class Problem(Posed):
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
        Y: Any = None,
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
        self._check()

    @classmethod
    def from_moments(cls, Syy: Any, Syx: Any = None, Sxx: Any = None, **settings: Any) -> Problem:
        """The problem with second moments ``Syy`` (q, q), ``Syx`` (q, p) and ``Sxx`` (p, p).

        ``Syy`` alone gives the graphical lasso. ``settings`` are those of `Problem`. Whether an
        optimum exists is judged at the solve, since terms that you add later may give it one.
        """
        return cls(from_moments(Syy, Syx, Sxx), None, **settings)

    @classmethod
    def unchecked(cls, rows: Data, **settings: Any) -> Self:
        """A problem on ``rows`` that may have no optimum until terms are added to it."""
        problem = cls(rows, None, known_precision=np.eye(rows.Y.shape[1]))
        return Posed.replace(problem, known_precision=None, **settings)

    def replace(self, **settings: Any) -> Self:
        """The same data under other settings, such as ``problem.replace(mu=0.05)``."""
        problem = super().replace(**settings)
        problem._check()
        return problem

    def _check(self) -> None:
        require_convex_prior(self)
        if self.rows.moments is None:
            require_optimum(self)

    def _repr_latex_(self) -> str:
        return typeset(self)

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
        A, T = repaired(self, *as_candidate(self, precision, direct_links))
        terms = *self.links.terms, *self.precision.penalty.terms
        if self.added or any(isinstance(getattr(t, "penalty", None), Custom) for t in terms):
            return objective_of(self.current(), A, T)
        if (point := Point.of(self, A, T)) is None:
            return np.inf
        own = 0.0 if self.has_dual else self.links.value(T) + self.precision.penalty.value(A)
        return point.objective + own

    def gradient(self, precision: Any, direct_links: Any = None) -> tuple[Array, Array]:
        """The gradient of the objective without its two penalties: shapes (q, q) and (q, p)."""
        point = as_point(self.current(), precision, direct_links)
        return point.slope_A, point.residual.slope
