"""From a step on a problem with built-in penalties to a method: repeat it, on working sets."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gengm.certificate.witness import Hint
from gengm.posed import Point
from gengm.solvers.covariates import in_better_basis
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job
from gengm.solvers.working_set import OfProblem, on_working_sets

# After a step that lowers the objective by this many times tol, the gap is not worth computing.
LARGE_FALL = 1000
FAR = 1.5  # Nor is it at a start where some slope is this many times its penalty.
EARLY = Hint(is_early=True)

# A step gives a better point, or ``None`` if it finds none.
Step = Callable[[Point], Iterate[Point] | None]


def repeated(step: Step, job: Job, start: Iterate[Point]) -> Iterator[Iterate[Point]]:
    """The start, and then the iterates of ``step`` for as long as the limits allow."""
    return in_better_basis(partial(_from_start, step), job, start)


def _from_start(step: Step, job: Job, start: Iterate[Point]) -> Iterator[Iterate[Any]]:
    yield Iterate(start.point, EARLY) if _is_far(start.point) else Iterate(start.point)
    yield from on_working_sets(partial(_repeat, step), OfProblem.about, job, start)


def _is_far(point: Point) -> bool:
    links = point.problem.links
    if not links.is_entrywise or links.unpenalised is not None or links.as_entrywise.bounds:
        return False
    no_error = np.zeros((1, point.problem.p))
    return links.as_entrywise.overshoot(point.residual.slope, no_error, point.T).max() > FAR


def _repeat(step: Step, job: Job, start: Iterate[Point]) -> Iterator[Iterate[Point]]:
    point, problem, run = start.point, start.point.problem, job.run
    # With a known precision, or no links, even a long step may be the last.
    may_end_at_once = problem.precision.is_fixed or not problem.p
    large = np.inf if may_end_at_once else LARGE_FALL * run.tol
    while run.take_step() and (following := step(point)) is not None:
        fall, point = point.objective - following.point.objective, following.point
        yield Iterate(point, EARLY) if fall > large else _tidied(following, run.tol)


def _tidied(iterate: Iterate[Point], tol: float) -> Iterate[Point]:
    """``iterate`` without the links that are only a remainder of the splitting.

    Several terms can share a slope in many ways, and the splitting may settle on parts that only
    just hold a link at zero. That link then stays below ``tol`` on unit scale, but never vanishes.
    """
    point, hint = iterate
    if not hint.parts:
        return iterate
    sizes = np.abs(point.T) * point.problem.units[1][:, point.block.columns]
    return Iterate(point.without(sizes < tol), hint)
