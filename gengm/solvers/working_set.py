"""Working sets: iterate on a few predictors, and read all of X only to admit and to certify.

Leaving a predictor out is a guess. The certificate of the whole problem confirms it, or its
slope admits the predictor to the next round.
"""

from collections.abc import Callable, Iterator

from scipy import sparse

from gengm.problem import Block, Point
from gengm.solvers.loop import Iterate, Run, until_certified

Step = Callable[[Point], Point | None]


def iterates(point: Point, run: Run, step: Step) -> Iterator[Iterate]:
    """Repeat ``step``, on working sets while they are much smaller than the problem."""
    problem, X = point.problem, point.problem.data.X
    compact = not sparse.issparse(X) and len(X) <= 2 * (problem.p + problem.q)
    yield Iterate(point)
    while True:
        size = 2 * len(point.support) + max(200, 20 * problem.q, problem.p // 100 * compact)
        if compact and 2 * size >= problem.p:
            yield from _repeat(step, point, run)
            return
        columns = point.most_violating(size)
        part = problem.restricted(columns)
        first = inner = Point.of(part, point.A, point.links_on(columns))
        if inner is None:
            return
        for iterate, _ in until_certified(_repeat(step, inner, run), run.tol / 4):
            inner = iterate.point
        block = Block.of(problem, columns[inner.support])
        lifted = Point.at(block, inner.A, inner.links_on(inner.support))
        if lifted is None or inner is first:
            return
        point = lifted
        yield Iterate(point)


def _repeat(step: Step, point: Point, run: Run) -> Iterator[Iterate]:
    while run.take_step() and (following := step(point)) is not None:
        point = following
        yield Iterate(point)
