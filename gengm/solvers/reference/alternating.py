"""The paper's alternation, with each block solved as a conic program."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gengm._support.types import Array
from gengm.certificate.witness import Hint
from gengm.conic import backend
from gengm.conic.program import Program
from gengm.conic.terms import build
from gengm.penalties import Bounds
from gengm.problem import Point, Posed, Residual
from gengm.solvers.loop import Iterate, Run
from gengm.solvers.reference import joint


def iterates(start: Point, run: Run) -> Iterator[Iterate]:
    """One iterate for each pass: Ωyy given Ωyx, then Ωyx given Ωyy."""
    problem, iterate = start.problem, Iterate(start)
    backend.require_size(problem, 0)
    backend.require_size(problem.replace(known_precision=start.A), problem.p)
    while run.take_step():
        if not problem.precision.is_fixed:
            T = iterate.point.full_links()
            given = problem.replace(links_penalty=problem.links_penalty + Bounds(T, T))
            iterate = _solve(given, T, problem, run) or iterate
        if problem.p:
            iterate = (
                _solve(problem.replace(known_precision=iterate.point.A), None, problem, run)
                or iterate
            )
        yield iterate


def _solve(part: Posed, fixed_links: Array | None, whole: Posed, run: Run) -> Iterate | None:
    """The solution of the subproblem ``part``, as an iterate of the ``whole``."""
    program = Program.of(build(part, np.arange(part.p), fixed_links))
    for options in backend.attempts("clarabel", {}):
        for point, hint in joint.candidates(part, program, "clarabel", options, run):
            point, given = point.under(whole), hint.residual
            return Iterate(
                point,
                Hint(
                    given
                    and Residual(replace(given.block, problem=whole), given.Et, given.Bt, given.w)
                ),
            )
    return None
