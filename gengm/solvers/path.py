"""`solve_path`: the solutions at falling values of μ."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.compiled.compilation import compile_model
from gengm.posed import Posed
from gengm.posed.existence import require_optimum
from gengm.solvers import lassos
from gengm.solvers.entry import as_problem
from gengm.solvers.general import solve_model
from gengm.solvers.loop import conclude, describe
from gengm.solvers.routes import SOLVERS, require_cover, routes
from gengm.solvers.run import Run
from gengm.solvers.solution import Progress, Solution
from gengm.solvers.start import resume, starting_point

# A point of a path, with its proof: a solution, or what builds one.
Certified = Solution | Callable[[], Solution]


class Solutions(Sequence[Solution]):
    """The points of a path. All are certified, and each becomes a `Solution` when it is read."""

    def __init__(self, points: list[Certified]) -> None:
        self._points = points

    def __len__(self) -> int:
        return len(self._points)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[k] for k in range(len(self))[index]]
        solution = self._points[index] = _built(self._points[index])
        return solution

    def __repr__(self) -> str:
        return repr(list(self))


def solve_path(
    problem: Any,
    mus: Iterable[float] | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    *,
    max_iter: int = 1000,
    time_limit: float | None = None,
) -> Sequence[Solution]:
    """Solve at each of ``mus``, from the largest down, each from the solution before it.

    ``mus`` are values of ``mu``, or factors on it where it is an array of weights. The default is
    20 values from ``mu_max`` down to a tenth of it. The other arguments are those of `solve`, and
    the limits hold for each point alone: one that misses ``tol`` does not affect the rest.

    Returns
    -------
    sequence of Solution
        In the order of ``mus``, each with its own gap and with its links stored sparsely.
    """
    problem = as_problem(problem)
    levels = problem.mu_max * np.geomspace(1, 0.1, 20) if mus is None else np.array([*mus], float)
    if levels.ndim != 1 or not (levels >= 0).all():
        raise Refusal("mus must be a sequence of numbers, none of them negative or NaN.")
    order, limits = np.argsort(-levels, kind="stable"), Run(tol, max_iter, time_limit)
    with one_thread():
        points = list(_points(problem, levels[order], solver, limits, None, eager=True))
    for point in points:
        if isinstance(point, Solution):
            point.warn_if_failed()
    return Solutions([points[k] for k in np.argsort(order).tolist()])


def walk(
    problem: Posed,
    levels: Sequence[float],
    solver: str,
    limits: Run,
    start: Solution | None = None,
) -> Iterator[Solution]:
    """The solutions at decreasing ``levels`` of ``mu``, one at a time and with no warnings."""
    return map(
        _built, _points(problem, np.array(levels, float), solver, limits, start, eager=False)
    )


def _points(
    problem: Posed, levels: Array, solver: str, limits: Run, start: Solution | None, eager: bool
) -> Iterator[Certified]:
    """Whole stretches of the path where it is a lasso's, and then one point at a time."""
    check_choice(solver, "solver", SOLVERS)
    if not problem.at_level(1.0).has_dual:
        yield from _walk_model(problem, levels, solver, limits, start)
        return
    limits, point = replace(limits), None
    if solver == "auto" and not limits.is_spent and np.inf not in levels and lassos.suits(problem):
        for stretch in lassos.stretches(problem, levels[levels > 0], limits, start, eager):
            yield from (partial(stretch.solution, k) for k in range(len(stretch.levels)))
            if not len(levels := levels[len(stretch.levels) :]):
                return
            start = stretch.solution(-1)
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


def _built(point: Certified) -> Solution:
    return point if isinstance(point, Solution) else point()


def _walk_model(
    problem: Posed, levels: Iterable[float], solver: str, limits: Run, start: Solution | None
) -> Iterator[Solution]:
    """`walk` on the compiled model, which is compiled and factorised once where that serves."""
    require_cover(solver, problem)
    compile_model(problem, limits.memory)  # What cannot be compiled is refused for the whole path.
    for level in levels:
        run, here = replace(limits), problem.at_level(level)
        try:
            matrices = start and [(start.precision, start.direct_links)]
            start = solution = solve_model(here, solver, run, matrices)
        except Refusal as refusal:
            history = [Progress(run.seconds, np.inf, np.inf)]
            point = replace(starting_point(here), objective=np.inf)
            solution = describe(here, point, None, solver, history, str(refusal))
        yield solution
