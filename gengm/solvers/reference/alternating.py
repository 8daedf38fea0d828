"""The paper's alternation, with each block solved as a conic program."""

from collections.abc import Iterator
from dataclasses import replace

from gengm.certificate.witness import Hint
from gengm.penalties import Bounds
from gengm.posed import Point, Posed
from gengm.solvers.iterate import Iterate
from gengm.solvers.loop import Route
from gengm.solvers.run import Run


def iterates(start: Point, run: Run, conic: Route) -> Iterator[Iterate]:
    """One iterate for each pass by the route ``conic``: Ωyy given Ωyx, then Ωyx given Ωyy."""
    problem, iterate = start.problem, Iterate(start)
    while run.take_step():
        if not problem.precision.is_fixed:
            T = iterate.point.full_links()
            part = problem.replace(links_penalty=problem.links_penalty + Bounds(T, T))
            iterate = _solve(part, iterate, run, conic)
        if problem.p:
            iterate = _solve(problem.replace(known_precision=iterate.point.A), iterate, run, conic)
        yield iterate


def _solve(part: Posed, last: Iterate, run: Run, conic: Route) -> Iterate:
    """The solution of the subproblem ``part`` as the next iterate, or else the ``last`` one."""
    whole = last.point.problem
    limits = Run(run.tol, time_limit=run.time_limit and max(run.seconds_left, 1e-3))
    for point, hint in conic(last.point.under(part), limits):
        given = hint.residual
        given = given and replace(given, block=replace(given.block, problem=whole))
        return Iterate(point.under(whole), Hint(given))
    return last
