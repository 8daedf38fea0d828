"""`solve_path`: the solutions at falling values of μ."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm.problem import Problem
from gengm.problem.existence import require_optimum
from gengm.solvers.entry import as_problem
from gengm.solvers.loop import Run, conclude, describe
from gengm.solvers.routes import SOLVERS, routes
from gengm.solvers.solution import Progress, Solution
from gengm.solvers.start import resume, starting_point

if TYPE_CHECKING:
    from gengm.conic import Formulation


def solve_path(
    problem: "Problem | Formulation",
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
    problem = as_problem(problem)
    levels = problem.mu_max * np.geomspace(1, 0.1, 20) if mus is None else np.array([*mus], float)
    if levels.ndim != 1 or not (levels >= 0).all():
        raise Refusal("mus must be a sequence of numbers, none of them negative or NaN.")
    order = np.argsort(-levels, kind="stable")
    with one_thread():
        path = list(walk(problem, levels[order], solver, Run(tol, max_iter, time_limit)))
    for solution in path:
        solution.warn_if_failed()
    return [path[k] for k in np.argsort(order)]


def walk(
    problem: Problem,
    levels: Iterable[float],
    solver: str,
    limits: Run,
    start: Solution | None = None,
) -> Iterator[Solution]:
    """The solutions at decreasing ``levels`` of ``mu``, one at a time and with no warnings."""
    check_choice(solver, "solver", SOLVERS)
    point = None
    for level in levels:
        run, here = replace(limits), problem.at_level(level)
        ways = routes(solver, here)
        if point is not None:
            point = point.under(here)
        else:
            point = starting_point(here) if start is None else resume(here, start)
        try:
            if level == 0:
                require_optimum(here)
            solution, point = conclude(point, ways, run, solver)
        except Refusal as refusal:  # This point has no optimum, or is past a solver's limit.
            history = [Progress(run.seconds, point.objective, np.inf)]
            solution = describe(here, point, None, solver, history, str(refusal))
        yield solution
