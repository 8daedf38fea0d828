"""A candidate's objective, and proved limits on how far it lies above a solution's optimum."""

from typing import Any, NamedTuple

import numpy as np

from gengm._support.types import Array
from gengm.certificate.bound import NO_HINT, certify_point
from gengm.certificate.of_model import of_candidate
from gengm.compiled.compilation import sign_of
from gengm.compiled.model import Matrices, Values
from gengm.numerics.linalg import FEASIBILITY
from gengm.posed import Point
from gengm.posed.candidates import fault, repaired
from gengm.solvers.job import tolerance_of
from gengm.solvers.solution import Solution
from gengm.solvers.values import Question, Value, apart_from_constraints, value_at

MISS_PER_TOL = 0.1  # A constraint may be missed by this share of tol, or by `FEASIBILITY`.
WIDTH = 1e-3  # An excess that is far beyond tol is known well enough to within this share.


class Excess(NamedTuple):
    """``low`` and ``high`` hold the excess of ``objective``, which is one to minimise.

    With a ``fault`` they leave the broken constraint aside, or are infinite. Under built-in
    penalties, ``matrices`` are the candidate's, as they were judged.
    """

    objective: float = np.inf
    low: float = np.inf
    high: float = np.inf
    fault: str | None = None
    doubt: str | None = None
    matrices: Matrices | None = None


def excess_of(solution: Any, values: Values, tol: float) -> Excess:
    """That of the candidate with these ``values``, sharp enough to decide at ``tol``."""
    enough = tolerance_of(solution.problem, tol, solution.objective)
    share = max(MISS_PER_TOL * tol / FEASIBILITY, 1.0)
    if solution.answer is None:
        return _closed_form(solution, values["A", 0], values["T", 0], enough, share)
    return _compiled(solution, values, enough, share)


def _closed_form(solution: Solution, A: Array, T: Array, enough: float, share: float) -> Excess:
    problem = solution.problem
    point = Point.of(problem, A, T) or Point.of(problem, *repaired(problem, A, T, share))
    if point is None:
        nearest = Point.of(problem, *repaired(problem, A, T, np.inf))
        return _at_fault(solution, fault(problem, A, T), nearest.objective if nearest else np.inf)
    objective, lower, rounding = point.objective, solution.lower_bound, point.noise
    if problem.precision.admits(A):
        hint = NO_HINT if solution.witness is None else solution.witness.hint(problem)
        if problem.precision.is_fixed:
            point = Point.at(point.block, problem.precision.settle(A), point.T) or point
        proof = certify_point(point, hint, enough / 1000)
        objective, lower, rounding = proof.objective, proof.lower_bound, proof.rounding
    low = objective - rounding - solution.objective - solution.gap
    return Excess(
        objective, max(low, 0.0), objective - lower, matrices=(point.A, point.full_links())
    )


def _compiled(solution: Any, values: Values, enough: float, share: float) -> Excess:
    """The upper end of the candidate's value can prove it optimal, and the lower that it is not."""
    answer = solution.answer

    def limits(value: Value) -> tuple[float, float]:
        assert value.reading is not None, "it has an upper end"
        return max(value.low - answer.objective, 0.0), of_candidate(value.reading, answer).gap

    def decides(value: Value) -> bool:
        low, high = limits(value)
        return high <= enough or (low > enough and high - low <= WIDTH * high)

    value = value_at(answer.point.model, values, share, Question(answer, decides))
    if value.fault is not None:
        return _at_fault(solution, value.fault, apart_from_constraints(answer.point.model, values))
    if value.reading is None:
        doubt = "No values of the model's own variables were found for the candidate."
        return Excess(np.inf, 0.0, doubt=doubt)
    if solution.converged and value.high < answer.lower_bound:
        doubt = "Its objective lies below our own lower bound, so it just breaks a constraint."
        return Excess(value.high, *limits(value), doubt=doubt)
    return Excess(value.high, *limits(value))


def _at_fault(solution: Any, reason: str, objective: float) -> Excess:
    if not np.isfinite(objective):
        return Excess(fault=reason)
    low = objective - sign_of(solution.problem) * solution.objective
    return Excess(objective, low, low + solution.gap, reason)
