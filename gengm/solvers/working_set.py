"""Working sets: iterate on a few predictors, and read all of X only to admit and to certify.

Leaving a predictor out is a guess. The certificate of the whole problem confirms it, or its
slope admits the predictor to the next round.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from gengm._support.types import Indices
from gengm.certificate.witness import Hint
from gengm.posed import Block, Point, Posed, Residual
from gengm.solvers.active import working_set
from gengm.solvers.iterate import Iterate
from gengm.solvers.loop import until_near
from gengm.solvers.run import Run

# After a step that lowers the objective by more than this, the gap is not worth computing.
LARGE_FALL = 1e-3
# A working set is too small to be worth solving once this share of its spare columns has entered.
CROWDED = 0.33
EARLY = Hint(is_early=True)

Step = Callable[[Point], Iterate | None]


def iterates(point: Point, run: Run, step: Step) -> Iterator[Iterate]:
    """Repeat ``step``, on working sets while they are much smaller than the problem."""
    problem, X = point.problem, point.problem.data.X
    compact = not sparse.issparse(X) and len(X) <= 2 * (problem.p + problem.q)
    spare = max(200, 20 * problem.q, problem.p // 100 * compact)
    yield Iterate(point, EARLY) if _is_far(point) else Iterate(point)
    while True:
        size = 2 * len(point.support) + spare
        if (compact and 2 * size >= problem.p) or not problem.links.is_separable:
            yield from _repeat(step, point, run)
            return
        columns = working_set(point, size)
        first = Point.of(problem.restricted(columns), point.A, point.links_on(columns))
        if first is None:
            return
        inner = Iterate(first)
        for inner, _ in until_near(_repeat(step, first, run), run.goal(problem) / 4):
            if len(inner.point.support) - len(point.support) > CROWDED * spare:
                break
        if inner.point is first or (lifted := _lifted(inner, problem, columns)) is None:
            return
        if not problem.links.only and lifted.point.objective > point.objective - point.noise:
            spare *= 2  # Under several terms, a violator may rank below columns that are none.
        point = lifted.point
        yield lifted


def _is_far(point: Point) -> bool:
    """Whether some slope is half as large again as its penalty."""
    links = point.problem.links
    if not links.is_entrywise or links.unpenalised is not None or links.as_entrywise.bounds:
        return False
    return (
        links.as_entrywise.overshoot(
            point.residual.slope, np.zeros((1, point.problem.p)), point.T
        ).max()
        > 1.5
    )


def _lifted(inner: Iterate, problem: Posed, columns: Indices) -> Iterate | None:
    """An iterate of the problem on ``columns``, as one of the whole ``problem``."""
    part, given = inner.point, inner.hint.residual
    point = Point.at(Block.of(problem, columns[part.support]), part.A, part.links_on(part.support))
    if point is None or given is None:
        return None if point is None else Iterate(point)
    block = Block.of(problem, columns[given.block.columns])
    parts = tuple(map(block.widen, inner.hint.parts))
    return Iterate(point, Hint(Residual.of(block, given.Bt, given.w), parts))


def _repeat(step: Step, point: Point, run: Run) -> Iterator[Iterate]:
    # With a known precision the model is exact, so that even a long step may be the last.
    problem = point.problem
    large = (
        max(LARGE_FALL, 1000 * run.tol) if problem.p and not problem.precision.is_fixed else np.inf
    )
    while run.take_step() and (following := step(point)) is not None:
        fall, point = point.objective - following.point.objective, following.point
        yield Iterate(point, EARLY) if fall > large else following
