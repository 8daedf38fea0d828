"""`solve` and `solve_path`: choose an algorithm, and hold it to the certificate."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm.certificate.bound import certify_point
from gengm.problem import Point, Problem
from gengm.problem.existence import require_optimum
from gengm.solvers import auto, cd, newton, owlqn, working_set
from gengm.solvers.loop import Iterate, Run, conclude, describe, starting_point
from gengm.solvers.solution import Progress, Solution

SOLVERS = ("auto", "cd", "newton", "clarabel", "scs", "owlqn", "alternating-conic")


def solve(
    problem: Problem,
    solver: str = "auto",
    tol: float = 1e-6,
    *,
    start: Solution | tuple[Any, Any] | None = None,
    max_iter: int = 1000,
    time_limit: float | None = None,
    iterate_tol: float | None = None,
) -> Solution:
    """Minimise the objective until its duality gap is at most ``tol``.

    Parameters
    ----------
    problem : Problem
    solver : {"auto", "cd", "newton", "clarabel", "scs", "owlqn", "alternating-conic"}
    tol : float
        The gap to prove. It is absolute, since the gap does not depend on the data's units.
    start : Solution or (precision, direct_links), optional
        A warm start, such as the solution at nearby penalties.
    max_iter : int
        The most iterations to take.
    time_limit : float, optional
        Seconds after which no new iteration starts.
    iterate_tol : float, optional
        Stop by the paper's rule instead: when both matrices move by less than this share of
        their norm. The gap then shows what that rule leaves.

    Returns
    -------
    Solution
        If ``tol`` is not met, the best point found, with ``converged=False``, its true gap and a
        `ConvergenceWarning`.
    """
    run = Run(tol, max_iter, time_limit, iterate_tol)
    if isinstance(start, Solution):
        start = start.precision, start.direct_links
    point = starting_point(problem) if start is None else _warm_start(problem, *start)
    solution, _ = conclude(problem, iterates(solver, point, run), run, solver)
    solution.warn_if_failed()
    return solution


def solve_path(
    problem: Problem,
    mus: Iterable[float] | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    *,
    max_iter: int = 1000,
    time_limit: float | None = None,
) -> list[Solution]:
    """Solve at each of ``mus``, from the largest down, each from the solution before it.

    ``mus`` are values of ``mu``, or factors on it where it is an array of weights. The default is
    20 values from ``mu_max`` down to a tenth of it. The other arguments are those of `solve`, and
    the limits hold for each point alone: one that misses ``tol`` does not affect the rest.

    Returns
    -------
    list of Solution
        In the order of ``mus``, each with its own gap and with its links stored sparsely.
    """
    levels = problem.mu_max * np.geomspace(1, 0.1, 20) if mus is None else np.array([*mus], float)
    if levels.ndim != 1 or not (levels >= 0).all():
        raise Refusal("mus must be a sequence of numbers, none of them negative or NaN.")
    order = np.argsort(-levels, kind="stable")
    with one_thread():
        path = list(walk(problem, levels[order], solver, Run(tol, max_iter, time_limit)))
    for solution in path:
        solution.warn_if_failed()
    return [path[k] for k in np.argsort(order)]


def walk(problem: Problem, levels: Iterable[float], solver: str, limits: Run) -> Iterator[Solution]:
    """The solutions at decreasing ``levels`` of ``mu``, one at a time and with no warnings."""
    point = starting_point(problem)
    for level in levels:
        run, start = replace(limits), point.under(problem.at_level(level))
        steps = iterates(solver, start, run)
        try:
            if level == 0:
                require_optimum(start.problem)
            solution, point = conclude(start.problem, steps, run, solver)
        except Refusal as refusal:  # This point has no optimum, or is past a solver's limit.
            history = [Progress(run.seconds, start.objective, np.inf)]
            solution = describe(start, -np.inf, solver, history, str(refusal))
        yield solution


def _warm_start(problem: Problem, precision: Any, direct_links: Any) -> Point:
    """The given estimate, moved onto the problem's known precision and known zeros."""
    A, T = problem.as_candidate(precision, direct_links)
    if problem.known_precision is not None:
        A = problem.known_precision
    elif A[np.isinf(problem.lam_matrix)].any():
        A = np.diag(A.diagonal())
    return problem.point(A, np.where(np.isinf(problem.mu), 0.0, T))


def iterates(solver: str, start: Point, run: Run) -> Iterator[Iterate]:
    """The points that ``solver`` visits from ``start``. None of them is yet known to be good."""
    check_choice(solver, "solver", SOLVERS)
    if solver == "auto":
        return working_set.iterates(start, run, run.memory.setdefault(solver, auto.Stepper()))
    if solver in ("cd", "newton"):
        return working_set.iterates(start, run, cd.step if solver == "cd" else newton.step)
    if np.isinf(certify_point(start).gap):  # The moments may be indefinite: let Newton find out.
        conclude(start.problem, iterates("auto", start, replace(run)), run, "auto")
    if solver == "owlqn":
        return owlqn.iterates(start, run)
    from gengm.solvers import alternating, joint  # CVXPY takes a second to import.

    if solver == "alternating-conic":
        return alternating.iterates(start, run)
    return joint.iterates(start, run, solver)
