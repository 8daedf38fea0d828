"""The paper's alternation, with each block solved as a conic program."""

from collections.abc import Iterator
from dataclasses import replace

from gengm.certificate.witness import Hint
from gengm.penalties import Bounds
from gengm.posed import Point, Posed
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Iterates, Job


def iterates(job: Job, start: Point, conic: Iterates) -> Iterator[Iterate[Point]]:
    """One iterate for each pass by the method ``conic``: Ωyy given Ωyx, then Ωyx given Ωyy."""
    problem, iterate = start.problem, Iterate(start)
    while job.run.take_step():
        if not problem.precision.is_fixed:
            T = iterate.point.full_links()
            part = problem.replace(links_penalty=problem.links_penalty + Bounds(T, T))
            iterate = _solve(part, iterate, job, conic)
        if problem.p:
            iterate = _solve(problem.replace(known_precision=iterate.point.A), iterate, job, conic)
        yield iterate


def _solve(part: Posed, last: Iterate[Point], job: Job, conic: Iterates) -> Iterate[Point]:
    """The solution of the subproblem ``part`` as the next iterate, or else the ``last`` one."""
    whole = last.point.problem
    inner = replace(job.on(part), run=job.run.aside(job.run.tol))
    found = map(inner.target.own, conic(inner, Iterate(last.point.under(part))))
    if (first := next(filter(None, found), None)) is None:
        return last
    given = first.hint.residual
    given = given and replace(given, block=replace(given.block, problem=whole))
    return Iterate(first.point.under(whole), Hint(given))
