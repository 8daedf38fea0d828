"""`verify`: solve the problem, and hold anyone's estimate against what that proves."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.certificate.bound import NO_HINT, certify_point
from gengm.certificate.duality import conditions
from gengm.certificate.of_model import of_candidate
from gengm.certificate.proof import Proof, is_built_in, of_built_in, of_compiled, with_room
from gengm.compiled.compilation import Joint, Program, by_group, compile_model, problems_of, sign_of
from gengm.compiled.model import Cache, Matrices, Values, keyed
from gengm.posed import Point
from gengm.posed.candidates import fault, repaired
from gengm.problem import Problem
from gengm.solvers.entry import adapted, as_target
from gengm.solvers.job import tolerance_of
from gengm.solvers.solution import Solution
from gengm.solvers.values import moved_to, value_at
from gengm.verification.candidate import as_matrices, as_parts, faults_of, implied
from gengm.verification.entries import compared
from gengm.verification.slips import TRANSPOSED, explain
from gengm.verification.support import sharpest
from gengm.verification.verdict import Verdict


class _Excess(NamedTuple):
    """The candidate's objective, proved limits on its excess, and why there are none if so."""

    objective: float = np.inf
    low: float = np.inf
    high: float = np.inf
    fault: str | None = None
    doubt: str | None = None


@one_thread()
def verify(
    problem: Any,
    precision: Any = None,
    direct_links: Any = None,
    tol: float = 1e-6,
    *,
    coefficients: Any = None,
    parts: Mapping[str, Any] | None = None,
) -> Verdict:
    """Solve ``problem``, and say how an estimate from any source compares with the optimum.

    Parameters
    ----------
    problem : Problem, Formulation or cvxpy.Problem
        The candidate of a CVXPY program is the values that its variables hold. They stay as they
        are.
    precision : array of shape (q, q), optional
        It need not be symmetric or positive definite: that is part of the verdict. By default it
        is the problem's known precision.
    direct_links : array of shape (q, p), optional
        The shape (p, q) is judged as a transposed matrix.
    tol : float
        The largest excess that counts as optimal, measured as in `solve`.
    coefficients : array of shape (p, q) or (q, p), optional
        Regression coefficients B in place of ``direct_links``, as lasso programs give them. A
        square matrix has one predictor in each row. For several groups, each matrix is a list.
    parts : dict of arrays, optional
        The candidate's values of your own variables, by their names. If they determine the
        precision, that may be left out. A variable that is left out gets its best value.
    """
    target = as_target(problem)
    model = compile_model(target, Cache()) if parts or isinstance(target, Program) else None
    if isinstance(target, Program):
        assert model is not None, "it was compiled"
        held = adapted(problem).candidate(model, parts, precision, direct_links, coefficients)
        parts = held | dict(parts or {})
    values, faults = as_parts(model, parts or {}, tol)
    if model is not None and model.shown and precision is None:
        precision, links = implied(target, model, values)
        direct_links = links if direct_links is None and coefficients is None else direct_links
    given = [as_matrices(*own) for own in by_group(target, precision, direct_links, coefficients)]
    matrices = list[Matrices]()
    for one, (A, T) in zip(problems_of(target), given, strict=True):
        faults += faults_of(one, A, T, tol)
        matrices.append(((A + A.T) / 2, T if len(T) == one.q else T.T))
    values |= keyed(matrices)

    solution, point, sign = sharpest(target, tol), None, sign_of(target)
    enough = tolerance_of(target, tol, solution.objective)
    if solution.answer is None:
        found, point = _closed_form(solution, *matrices[0], enough)
    else:
        found = _compiled(solution, values)
        point = None if found.fault or isinstance(target, Joint) else Point.of(target, *matrices[0])
    faults += [found.fault] if found.fault else []
    excess, slips = max(found.objective - sign * solution.objective, 0.0), tuple[str, ...]()
    if isinstance(target, Problem):
        if found.high > enough or not target.precision.admits(matrices[0][0]):
            slips = explain(solution, *given[0], excess or np.inf, tol)
        elif matrices[0][1] is not given[0][1]:  # Nothing else needs explaining.
            slips = (TRANSPOSED,)
    is_finite = found.objective < np.inf
    return Verdict(
        optimal=bool(not faults and found.high <= enough),
        objective=sign * found.objective,
        excess=excess,
        excess_interval=(min(found.low, excess), max(found.high, excess)),
        faults=tuple(faults),
        violations=conditions(point, most=100) if point is not None else pd.DataFrame(),
        slips=slips,
        doubt=found.doubt or solution.failure,
        solution=solution,
        tol=enough,
        _prove=partial(_proof, solution, point, values, enough) if is_finite else None,
        **compared(solution, values),
    )


def _closed_form(
    solution: Solution, A: Array, T: Array, enough: float
) -> tuple[_Excess, Point | None]:
    problem = solution.problem
    if (point := Point.of(problem, A, T) or Point.of(problem, *repaired(problem, A, T))) is None:
        return _Excess(fault=fault(problem, A, T)), None
    objective, lower, rounding = point.objective, solution.lower_bound, point.noise
    if problem.precision.admits(A):
        hint = NO_HINT if solution.witness is None else solution.witness.hint(problem)
        if problem.precision.is_fixed:
            point = Point.at(point.block, problem.precision.settle(A), point.T) or point
        proof = certify_point(point, hint, enough / 1000)
        objective, lower, rounding = proof.objective, proof.lower_bound, proof.rounding
    low = objective - rounding - solution.objective - solution.gap
    return _Excess(objective, max(low, 0.0), objective - lower), point


def _compiled(solution: Any, values: Values) -> _Excess:
    """The upper end of the candidate's value can prove it optimal, and the lower that it is not."""
    answer = solution.answer
    if (value := value_at(answer.point.model, values)).fault is not None:
        return _Excess(fault=value.fault)
    doubt: str | None
    if value.reading is None:
        doubt = "No values of the model's own variables were found for the candidate."
        return _Excess(np.inf, 0.0, doubt=doubt)
    low, theirs = max(value.low - answer.objective, 0.0), of_candidate(value.reading, answer)
    doubt = None
    if solution.converged and value.high < answer.lower_bound:
        doubt = "Its objective lies below our own lower bound, so it just breaks a constraint."
    return _Excess(value.high, low, theirs.gap, doubt=doubt)


def _proof(solution: Any, point: Point | None, values: Values, tol: float) -> Proof:
    if point is not None and is_built_in(solution.problem):
        return of_built_in(point, solution.certificate())
    answer = solution.in_model()
    return of_compiled(with_room(moved_to(answer, values), tol), sign_of(solution.problem))
