"""`solve` and `certify`: choose an algorithm, and hold it to the certificate."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm.certificate.bound import Certificate, certify_point
from gengm.problem import Problem
from gengm.problem.candidates import as_candidate, as_point
from gengm.solvers.loop import Run, conclude
from gengm.solvers.routes import CONIC, SOLVERS, routes
from gengm.solvers.solution import Solution
from gengm.solvers.start import resume, starting_point, warm_start

if TYPE_CHECKING:
    from gengm.conic import Formulation


def solve(
    problem: "Problem | Formulation",
    solver: str = "auto",
    tol: float = 1e-6,
    *,
    start: Solution | tuple[Any, Any] | None = None,
    max_iter: int = 1000,
    time_limit: float | None = None,
    iterate_tol: float | None = None,
    **options: Any,
) -> Solution:
    """Minimise the objective until its duality gap is at most ``tol``.

    Parameters
    ----------
    problem : Problem or Formulation
    solver : {"auto", "cd", "newton", "proximal", "clarabel", "scs", "owlqn", "alternating-conic"}
    tol : float
        The gap to prove. It is absolute, since the gap does not depend on the data's units. With a
        known precision A it does, and ``tol`` is then a share of ``⟨A, Syy⟩/q``.
    start : Solution or (precision, direct_links), optional
        A warm start, such as the solution at nearby penalties.
    max_iter : int
        The most iterations to take.
    time_limit : float, optional
        Seconds after which no new iteration starts.
    iterate_tol : float, optional
        Stop by the paper's rule instead: when both matrices move by less than this share of
        their norm. The gap then shows what that rule leaves.
    **options
        For a conic solver, as in ``cvxpy.Problem.solve``.

    Returns
    -------
    Solution
        If ``tol`` is not met, the best point found, with ``converged=False``, its true gap and a
        `ConvergenceWarning`.
    """
    run = Run(tol, max_iter, time_limit, iterate_tol, options)
    if options and solver in SOLVERS and solver not in CONIC:
        raise TypeError(f"solve has no option {next(iter(options))!r} for solver={solver!r}.")
    if hasattr(problem, "assembled") and (solver in CONIC or solver not in SOLVERS):
        from gengm.solvers.reference.joint import (
            solve_formulation,  # CVXPY takes a second to import.
        )

        solution = solve_formulation(problem, solver, run)  # type: ignore[arg-type]
    else:
        problem = as_problem(problem)
        if start is None:
            point = starting_point(problem)
        elif isinstance(start, Solution):
            point = resume(problem, start)
        else:
            A, T = as_candidate(problem, *start)
            point = warm_start(problem, A, T[:, T.any(axis=0)], np.flatnonzero(T.any(axis=0)))
        solution, _ = conclude(point, routes(solver, problem), run, solver)
    solution.warn_if_failed()
    return solution


@one_thread()
def certify(
    problem: "Problem | Formulation", precision: Any, direct_links: Any = None
) -> Certificate:
    """Prove how far an estimate from any source can be from the optimum.

    With built-in penalties no solver is called. A model with CVXPY terms of its own needs a small
    conic program for its multipliers.

    Parameters
    ----------
    problem : Problem or Formulation
    precision : array of shape (q, q)
        Ωyy, symmetric and positive definite. `verify` also judges those that are not.
    direct_links : array of shape (q, p), optional
        Ωyx; zero by default.
    """
    problem = as_problem(problem)
    point = as_point(problem, precision, direct_links)
    if not problem.precision.admits(point.A):
        raise Refusal("precision differs from the problem's known_precision.")
    if problem.precision.is_fixed:
        point = as_point(problem, problem.known_precision, direct_links)
    if problem.has_dual:
        return certify_point(point, goal=Run(1e-10).enough(problem))
    from gengm.solvers.reference.joint import certify_by_minorant

    return certify_by_minorant(point)


def as_problem(model: Any) -> Problem:
    """The problem that a user's argument stands for, on its data as they are now."""
    problem = model.problem if hasattr(model, "assembled") else model
    if not isinstance(problem, Problem):
        raise Refusal(f"This needs a Problem or a Formulation, not a {type(model).__name__}.")
    return problem.current()
