"""`verify`: solve the problem, and hold anyone's estimate against what that proves."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.certificate.bound import NO_HINT, certify_point
from gengm.certificate.duality import conditions
from gengm.certificate.of_model import of_candidate
from gengm.certificate.proof import Proof, is_built_in, of_built_in, of_compiled, with_room
from gengm.compiled.compilation import Joint, by_group, problems_of
from gengm.compiled.model import Matrices
from gengm.data.arrays import as_matrix, asymmetry
from gengm.data.labels import align, align_square
from gengm.posed import Point, Posed
from gengm.posed.candidates import fault, repaired
from gengm.problem import Problem
from gengm.solvers.entry import as_target
from gengm.solvers.run import Run
from gengm.solvers.solution import Solution
from gengm.solvers.values import moved_to, value_at
from gengm.verification.entries import compared
from gengm.verification.slips import TRANSPOSED, explain
from gengm.verification.support import sharpest
from gengm.verification.verdict import Verdict

if TYPE_CHECKING:
    from gengm.conic import Formulation


class _Excess(NamedTuple):
    """The candidate's objective, proved limits on its excess, and why there are none if so."""

    objective: float = np.inf
    low: float = np.inf
    high: float = np.inf
    fault: str | None = None
    doubt: str | None = None


@one_thread()
def verify(
    problem: "Problem | Formulation",
    precision: Any = None,
    direct_links: Any = None,
    tol: float = 1e-6,
    *,
    coefficients: Any = None,
) -> Verdict:
    """Solve ``problem``, and say how an estimate from any source compares with the optimum.

    Parameters
    ----------
    problem : Problem or Formulation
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
    """
    target = as_target(problem)
    given = [_as_matrices(*own) for own in by_group(target, precision, direct_links, coefficients)]
    faults, matrices = [], list[Matrices]()
    for one, (A, T) in zip(problems_of(target), given, strict=True):
        faults += _faults(one, A, T, tol)
        matrices.append(((A + A.T) / 2, T if len(T) == one.q else T.T))
    solution, point = sharpest(target, tol), None
    enough = max(Run(tol).enough(one) for one in problems_of(target))
    if solution.answer is None:
        found, point = _closed_form(solution, *matrices[0], enough)
    else:
        found = _compiled(solution, matrices)
        point = None if found.fault or isinstance(target, Joint) else Point.of(target, *matrices[0])
    faults += [found.fault] if found.fault else []
    excess, slips = max(found.objective - solution.objective, 0.0), tuple[str, ...]()
    if isinstance(target, Problem):
        if found.high > enough or not target.precision.admits(matrices[0][0]):
            slips = explain(solution, *given[0], excess or np.inf, tol)
        elif matrices[0][1] is not given[0][1]:  # Nothing else needs explaining.
            slips = (TRANSPOSED,)
    return Verdict(
        optimal=bool(not faults and found.high <= enough),
        objective=found.objective,
        excess=excess,
        excess_interval=(min(found.low, excess), max(found.high, excess)),
        faults=tuple(faults),
        violations=conditions(point, most=100) if point is not None else pd.DataFrame(),
        slips=slips,
        doubt=found.doubt or solution.failure,
        solution=solution,
        tol=enough,
        _prove=None
        if found.objective == np.inf
        else partial(_proof, solution, point, matrices, enough),
        **compared(solution, matrices),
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


def _compiled(solution: Any, matrices: list[Matrices]) -> _Excess:
    """ "Optimal" needs the upper end of the candidate's value, and "not optimal" the lower."""
    answer = solution.answer
    if (value := value_at(answer.point.model, matrices)).fault is not None:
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


def _proof(solution: Any, point: Point | None, matrices: list[Matrices], tol: float) -> Proof:
    if point is not None and is_built_in(solution.problem):
        return of_built_in(point, solution.certificate())
    answer = solution.in_model()
    return of_compiled(with_room(moved_to(answer, matrices), tol))


def _as_matrices(
    problem: Posed, precision: Any, direct_links: Any, coefficients: Any
) -> tuple[Array, Array]:
    """The candidate in the data's order, with ``direct_links`` as (q, p) or (p, q)."""
    p, q, x, y = problem.p, problem.q, problem.predictor_names, problem.response_names
    if (precision := problem.known_precision if precision is None else precision) is None:
        raise Refusal("Give the candidate's precision, which this problem does not know.")
    A = as_matrix(np.atleast_2d(align_square(precision, "precision", y)), "precision")
    if A.shape != (q, q):
        raise Refusal(f"precision must have shape {(q, q)}, but has {A.shape}.")
    if coefficients is not None:
        if direct_links is not None:
            raise Refusal("Give direct_links or coefficients, but not both.")
        B = as_matrix(
            align(
                coefficients, "coefficients", *((y, x) if np.ndim(coefficients) == 1 else (x, y))
            ),
            "coefficients",
        )
        if B.shape not in ((p, q), (q, p)):
            raise Refusal(f"coefficients must have shape (p, q) = {(p, q)}, but has {B.shape}.")
        return A, 0.0 - A @ (B.T if B.shape == (p, q) else B)
    if direct_links is None:
        return A, np.zeros((q, p))
    T = as_matrix(align(direct_links, "direct_links", y, x), "direct_links")
    if T.shape not in ((q, p), (p, q)):
        raise Refusal(f"direct_links must have shape (q, p) = {(q, p)}, but has {T.shape}.")
    return A, T.T if np.ndim(direct_links) == 1 and q == 1 else T


def _faults(problem: Posed, A: Array, T: Array, tol: float) -> list[str]:
    faults = []
    # A tolerance leaves the entries open by about its root. Column-wise solvers use some of that.
    if (skew := asymmetry(A)) > np.sqrt(tol) / 10:
        faults.append(f"precision is not symmetric (by {skew:.1e}), so its symmetric part was used")
    if not problem.precision.admits((A + A.T) / 2):
        faults.append("precision differs from the known precision")
    if len(T) != problem.q:
        faults.append(f"direct_links has shape {T.shape}, so it was read transposed")
    return faults
