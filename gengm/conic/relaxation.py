"""A problem's own constraints, cut down to those that the fast solvers can take."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from gengm._support.cones import separate, variables_of
from gengm._support.types import Array
from gengm.certificate.bound import certify_point
from gengm.certificate.witness import Dual, Hint
from gengm.penalties import Bounds
from gengm.problem import Point, Posed, Residual
from gengm.problem.settings import as_settings


@dataclass(frozen=True, eq=False)
class Relaxation:
    """A ``problem`` with fewer constraints, whose lower bounds hold for the whole one too."""

    problem: Posed
    hint: Hint
    goal: float

    def dual(self, point: Point, residual: Residual) -> Dual:
        """The relaxed problem's dual point at ``point``."""
        return certify_point(point.under(self.problem), self.hint, self.goal).dual


def relax(problem: Posed) -> Posed | None:
    """``problem`` with only those own constraints that bound single entries.

    ``None`` if it has costs of its own, which could not be left out.
    """
    key = Relaxation, problem.added
    if key not in problem.data.memo:
        problem.data.memo[key] = _bounds(problem)
    if (bounds := problem.data.memo[key]) is None:
        return None
    of_A, of_T = bounds
    settings: dict[str, Any] = {"constraints": None}
    if of_T:
        settings["links_penalty"] = problem.links_penalty + of_T
    if of_A and not problem.precision.is_fixed:
        settings["precision_penalty"] = problem.precision_penalty + of_A
    return problem.posed(settings=as_settings(problem.rows, settings, problem.settings))


def _bounds(problem: Posed) -> list[Bounds | None] | None:
    assert problem.added is not None, "there is something to relax"
    q, p = problem.q, problem.p
    x = cp.Variable(q * (q + p))
    A = cp.reshape(x[: q * q], (q, q), "C")
    T = cp.reshape(x[q * q :], (q, p), "C") if p else np.zeros((q, 0))
    cost, constraints = separate(problem.added(A, T), "constraints")
    if problem.added.stands_alone or not cost.is_zero():
        return None
    kinds = cp.constraints.Inequality, cp.constraints.Equality
    simple = [
        c
        for c in constraints
        if isinstance(c, kinds) and c.expr.is_affine() and len(variables_of([c, x])) == 1
    ]
    lower, upper = np.full(x.size, -np.inf), np.full(x.size, np.inf)
    if simple:
        data = cp.Problem(cp.Minimize(cp.sum(x)), simple).get_problem_data(cp.CLARABEL)[0]
        M = sparse.csr_array(data["A"])  # Mx = b in the first rows, and Mx ≤ b in the others.
        M.eliminate_zeros()
        rows = np.flatnonzero(np.diff(M.indptr) == 1)
        at, factor = M.indices[M.indptr[rows]], M.data[M.indptr[rows]]
        limit, equal = data["b"][rows] / factor + 0.0, rows < data["dims"].zero
        np.minimum.at(upper, at[equal | (factor > 0)], limit[equal | (factor > 0)])
        np.maximum.at(lower, at[equal | (factor < 0)], limit[equal | (factor < 0)])
    low = lower[: q * q].reshape(q, q)
    high = upper[: q * q].reshape(q, q)
    diagonal = np.eye(q, dtype=bool)
    of_A = (
        np.where(diagonal, -np.inf, np.maximum(low, low.T)),
        np.where(diagonal, np.inf, np.minimum(high, high.T)),
    )
    return [
        _as_bounds(*of_A),
        _as_bounds(lower[q * q :].reshape(q, p), upper[q * q :].reshape(q, p)),
    ]


def _as_bounds(lower: Array, upper: Array) -> Bounds | None:
    return Bounds(lower, upper) if np.isfinite([lower, upper]).any() else None
