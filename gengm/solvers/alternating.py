"""The paper's alternation, with each block solved as a conic program."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gengm.conic import backend
from gengm.conic.terms import build
from gengm.problem import Point, Problem, Residual
from gengm.solvers import joint
from gengm.solvers.loop import Iterate, Run


def iterates(start: Point, run: Run) -> Iterator[Iterate]:
    """One iterate for each pass: Ωyy given Ωyx, then Ωyx given Ωyy."""
    problem, iterate = start.problem, Iterate(start)
    backend.require_size(problem, 0)
    backend.require_size(problem.replace(known_precision=start.A), problem.p)
    while run.take_step():
        if problem.known_precision is None:
            iterate = _solve(problem, iterate.point.full_links(), run) or iterate
        if problem.p:
            given = problem.replace(known_precision=iterate.point.A)
            iterate = _moved(_solve(given, None, run), problem) or iterate
        yield iterate


def _solve(problem: Problem, fixed_links: np.ndarray | None, run: Run) -> Iterate | None:
    terms = build(problem, np.arange(problem.p), fixed_links)
    for options in backend.attempts("clarabel", {}):
        found = joint.candidates(problem, terms, joint.assemble(terms), "clarabel", options, run)
        if (first := next(found, None)) is not None:
            return first
    return None


def _moved(iterate: Iterate | None, problem: Problem) -> Iterate | None:
    """An iterate of the subproblem, as one of the joint problem."""
    if iterate is None:
        return None
    point, dual = iterate
    block = replace(point.block, problem=problem)
    multipliers = dual and Residual(block, dual.Et, dual.Bt, dual.w)
    moved = Point.at(block, point.A, point.T)
    return None if moved is None else Iterate(moved, multipliers)
