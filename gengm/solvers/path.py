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
from gengm.certificate.result import Certificate
from gengm.compiled.model import ModelPoint, keyed
from gengm.posed import Point, Posed
from gengm.posed.existence import require_optimum
from gengm.solvers import lassos
from gengm.solvers.dispatch import solved
from gengm.solvers.entry import Written, as_problem
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job, WarmStart
from gengm.solvers.loop import Outcome, Progress
from gengm.solvers.methods import SOLVERS, methods_of
from gengm.solvers.run import Run
from gengm.solvers.solution import Solution, solution_of
from gengm.solvers.start import resume
from gengm.solvers.targets import ClosedForm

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
    problem: Posed | Written,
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
    posed: Any = as_problem(problem)  # A `Problem`, which knows its ``mu_max``.
    if not posed.p:
        raise Refusal(
            "solve_path follows mu, and a graph has no links for mu to charge. Use "
            "graphs.graphical_lasso_path, or give a term of your own a cp.Parameter and solve at "
            "each of its values."
        )
    levels = posed.mu_max * np.geomspace(1, 0.1, 20) if mus is None else np.array([*mus], float)
    if levels.ndim != 1 or not (levels >= 0).all():
        raise Refusal("mus must be a sequence of numbers, none of them negative or NaN.")
    order, limits = np.argsort(-levels, kind="stable"), Run(tol, max_iter, time_limit)
    with one_thread():
        points = list(_points(posed, levels[order], solver, limits, None, eager=True))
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
    limits, warm = replace(limits, solver=solver), WarmStart()
    if solver == "auto" and not limits.is_spent and np.inf not in levels and lassos.suits(problem):
        for stretch in lassos.stretches(problem, levels[levels > 0], limits, start, eager):
            yield from (partial(stretch.solution, k) for k in range(len(stretch.levels)))
            if not len(levels := levels[len(stretch.levels) :]):
                return
            start = stretch.solution(-1)
    last = None
    for level in levels:
        # What cannot be compiled, or has no such solver, is refused for the whole path.
        here = problem.at_level(level)
        job = Job.of(here, replace(limits), warm)
        methods_of(solver, job.target)
        first = _first(job, last, start)
        try:
            if level == 0:
                require_optimum(here)
            outcome = solved(job, first)
            last = outcome.proof.point
        except Refusal as refusal:  # This point has no optimum, or is past a solver's limit.
            outcome = _refused(job, first.point, refusal)
        yield solution_of(here, outcome, solver)


def _first(job: Job, last: Point | ModelPoint | None, start: Solution | None) -> Iterate[Any]:
    """Where a solve begins: at the ``last`` point, with its pass over X, or else at ``start``."""
    if isinstance(target := job.target, ClosedForm):
        if isinstance(last, Point):
            return Iterate(last.under(target.problem))
        if last is None and start is not None:
            return Iterate(resume(target.problem, start))
    if last is not None:
        return target.start(keyed(last.matrices()))
    return target.start(None if start is None else start.values)


def _refused(job: Job, point: Point | ModelPoint, refusal: Refusal) -> Outcome:
    objective = point.objective if isinstance(point, Point) else np.inf
    history = (Progress(job.run.seconds, objective, np.inf),)
    proof = Certificate(objective, -np.inf, point)
    return Outcome(proof, job.run.enough(job.target), str(refusal), history, ())


def _built(point: Certified) -> Solution:
    return point if isinstance(point, Solution) else point()
