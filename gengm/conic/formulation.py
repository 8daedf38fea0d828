"""`formulate`: the program with named terms, for users to change and solve."""

from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np

from gengm._support.arrays import Array
from gengm._support.errors import Refusal
from gengm.conic import backend
from gengm.conic.terms import Terms, build
from gengm.problem import Point, Problem
from gengm.solvers import joint
from gengm.solvers.loop import Run, conclude, describe
from gengm.solvers.solution import BackendReport, Progress, Solution

# Without a certificate, entries below this size on columns of unit scale are reported as zeros.
NEGLIGIBLE = 1e-7


@dataclass(eq=False)
class Formulation:
    """A convex program that minimises the sum of ``terms`` under ``constraints``.

    Attributes
    ----------
    precision, direct_links : CVXPY expressions of shapes (q, q) and (q, p)
        Ωyy and Ωyx in the data's own units. The variables behind them are rescaled.
    terms : dict of CVXPY expressions
        "log_det", "fit", "structure", "precision_l1" and "links_l1". Add, replace or delete any.
    constraints : list of CVXPY constraints
        Append your own. Those already there define the terms and the known zeros.
    """

    precision: Any
    direct_links: Any
    terms: dict[str, Any]
    constraints: list[Any]
    _original: Terms = field(repr=False)

    def program(self) -> Any:
        """The ``cvxpy.Problem`` as it stands. A part that is not convex is refused by name."""
        for name, term in self.terms.items():
            term = cp.Expression.cast_to_const(term)
            if not term.is_scalar():
                raise Refusal(f"The term {name!r} has shape {term.shape}. Sum it to a number.")
            if not term.is_convex():
                raise Refusal(
                    f"The term {name!r} is not convex by CVXPY's rules (its curvature is "
                    f"{term.curvature.lower()}), so no solver could find its minimum."
                )
        for number, constraint in enumerate(self._added()):
            if not isinstance(constraint, cp.Constraint):
                raise Refusal(
                    f"Added constraint {number} (counting from 0) is a {type(constraint).__name__},"
                    " not a CVXPY constraint. To add several, use extend rather than append."
                )
            if not constraint.is_dcp():
                raise Refusal(
                    f"Added constraint {number} (counting from 0) is not a convex CVXPY "
                    "constraint. Write it as convex <= concave, or as affine == affine."
                )
        return cp.Problem(cp.Minimize(sum(self.terms.values())), self.constraints)

    def solve(self, solver: str = "clarabel", tol: float = 1e-6, **options: Any) -> Solution:
        """Solve with any CVXPY ``solver`` that has the cones, passing ``options`` on to it.

        The program as `formulate` gave it is certified to ``tol``. A changed one is not: its
        `Solution` has an infinite gap, and the solver's own account in ``backend``.
        """
        program, original, run = self.program(), self._original, Run(tol)
        problem, settings = original.block.problem, backend.attempts(solver, options)
        if self._is_covered():
            iterates = (
                iterate
                for attempt in settings
                for iterate in joint.candidates(problem, original, program, solver, attempt, run)
            )
            solution, _ = conclude(problem, iterates, run, solver.lower())
        else:
            for attempt in settings:
                report = backend.solve_once(program, solver, attempt, np.inf)
                if backend.has_values(report):
                    break
            solution = self._uncertified(program, report, solver.lower(), run)
        solution.warn_if_failed()
        return solution

    def _added(self) -> list[Any]:
        ours = {id(constraint) for constraint in self._original.constraints.values()}
        return [constraint for constraint in self.constraints if id(constraint) not in ours]

    def _is_covered(self) -> bool:
        original = self._original
        now = sorted(map(id, [*self.terms.values(), *self.constraints]))
        before = sorted(map(id, [*original.terms.values(), *original.constraints.values()]))
        return now == before and not original.links_are_fixed

    def _uncertified(self, program: Any, report: BackendReport, solver: str, run: Run) -> Solution:
        original, point = self._original, None
        if backend.has_values(report):
            A, T = joint.values(original)
            if original.block.problem.known_precision is None:
                A[np.abs(A * np.outer(original.y, original.y)) < NEGLIGIBLE] = 0.0
            if not original.links_are_fixed:
                T[np.abs(T * np.outer(original.y, original.x)) < NEGLIGIBLE] = 0.0
            point = Point.at(original.block, A, T)
        if point is None:
            raise Refusal(
                f"{solver} found no solution and reports {report.status!r}. Check that the "
                "constraints can hold together and that the terms are bounded below."
            )
        residuals = tuple(float(np.max(constraint.violation())) for constraint in self._added())
        failure = None
        if report.gap is None:
            failure = None if report.status == cp.OPTIMAL else f"It reports {report.status!r}."
        elif max(report.gap, *residuals, 0.0) > run.tol or report.status == cp.USER_LIMIT:
            failure = f"It reports {report.status!r}, with its own gap at {report.gap:.1e}."
        history = [Progress(run.seconds, float(program.value), np.inf)]
        solution = describe(point, -np.inf, solver, history, failure)
        report = replace(report, residuals=residuals)
        return replace(solution, objective=history[0].objective, backend=report)


def formulate(problem: Problem) -> Formulation:
    """The joint problem in Ωyy and Ωyx as a `Formulation`."""
    return _formulation(problem, None)


def formulate_links(problem: Problem, precision: Any) -> Formulation:
    """The subproblem in Ωyx for a given ``precision`` of shape (q, q)."""
    return formulate(problem.replace(known_precision=precision))


def formulate_precision(problem: Problem, direct_links: Any) -> Formulation:
    """The subproblem in Ωyy for given ``direct_links`` of shape (q, p). It is not certified."""
    if problem.known_precision is not None:
        raise Refusal("The precision is known, so this subproblem has nothing to solve for.")
    return _formulation(problem, problem.point(np.eye(problem.q), direct_links).full_links())


def _formulation(problem: Problem, fixed_links: Array | None) -> Formulation:
    backend.require_size(problem, problem.p if fixed_links is None else problem.q)
    built = build(problem, np.arange(problem.p), fixed_links)
    constraints = list(built.constraints.values())
    return Formulation(built.precision, built.direct_links, dict(built.terms), constraints, built)
