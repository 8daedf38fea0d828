"""`verify`: solve the problem, and hold anyone's estimate against what that proves."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.threads import one_thread
from gengm.certificate.duality import conditions
from gengm.certificate.proof import Proof, is_built_in, of_built_in, of_compiled, with_room
from gengm.compiled.compilation import Program, by_group, compile_model, problems_of, sign_of
from gengm.compiled.model import Cache, Matrices, Values, keyed
from gengm.posed.candidates import as_point
from gengm.solvers.entry import adapted, as_target
from gengm.solvers.job import tolerance_of
from gengm.solvers.values import moved_to
from gengm.verification.candidate import as_matrices, as_parts, faults_of, implied
from gengm.verification.entries import compared
from gengm.verification.excess import excess_of
from gengm.verification.slips import TRANSPOSED, Diagnosis, explain
from gengm.verification.stationarity import failed_conditions
from gengm.verification.support import sharp_enough, sharpest
from gengm.verification.verdict import Verdict

MOST_CONDITIONS = 100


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
        The largest excess that counts as optimal, measured as in `solve`. A constraint may be
        missed by a tenth of it on unit scale, and always by 1e-7.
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
        if precision is not None and len(model.parts) == 1 and not parts:
            parts, precision = dict.fromkeys(model.parts, precision), None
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
        links = T if len(T) == one.q else T.T
        # Both are new arrays, since the verdict reads them later and the caller may change theirs.
        matrices.append(((A + A.T) / 2, links.copy()))
    own, values = values, values | keyed(matrices)

    solution, sign = sharp_enough(target, tol), sign_of(target)
    enough = tolerance_of(target, tol, solution.objective)
    found = excess_of(solution, values, tol)
    is_open = not found.fault and found.high > enough and solution.converged
    if is_open and solution.answer is not None and solution.gap > enough / 100:
        solution = min(solution, sharpest(target, tol), key=lambda own: own.gap)
        found = excess_of(solution, values, tol)
    excess, diagnosis = found.objective - sign * solution.objective, Diagnosis()
    if found.fault:
        faults.append(found.fault)
    else:
        excess = max(excess, 0.0)
    is_near = not found.fault and found.high <= enough
    pairs = zip(problems_of(target), matrices, strict=True)
    has_other_precision = not all(one.precision.admits(A) for one, (A, _) in pairs)
    was_transposed = any(
        T.shape != raw.shape for (_, T), (_, raw) in zip(matrices, given, strict=True)
    )
    if found.fault or found.low > enough or has_other_precision:  # It is proved to be wrong.
        terms = adapted(problem).in_terms() if isinstance(target, Program) else target
        diagnosis = explain(
            terms, solution, given, own, np.inf if found.fault else excess or np.inf, tol
        )
    elif is_near and was_transposed:
        diagnosis = Diagnosis((TRANSPOSED,))
    is_valid = not found.fault and found.objective < np.inf
    return Verdict(
        optimal=bool(is_near and not faults),
        objective=sign * found.objective,
        excess=excess,
        excess_interval=(min(found.low, excess), max(found.high, excess)),
        faults=tuple(faults),
        slips=diagnosis.slips,
        factors=diagnosis.factors or {},
        doubt=found.doubt or solution.failure,
        solution=solution,
        tol=enough,
        _conditions=partial(_conditions, solution, found.matrices, values) if is_valid else None,
        _prove=partial(_proof, solution, found.matrices, values, enough) if is_valid else None,
        **compared(solution, values),
    )


@one_thread()
def _conditions(solution: Any, matrices: Matrices | None, values: Values) -> pd.DataFrame:
    if matrices is not None:
        return conditions(as_point(solution.problem, *matrices), most=MOST_CONDITIONS)
    return failed_conditions(solution.answer.point.model, values, MOST_CONDITIONS)


def _proof(solution: Any, matrices: Matrices | None, values: Values, tol: float) -> Proof:
    if matrices is not None and is_built_in(solution.problem):
        return of_built_in(as_point(solution.problem, *matrices), solution.certificate())
    answer = solution.in_model()
    return of_compiled(with_room(moved_to(answer, values), tol), sign_of(solution.problem))
