"""Which algorithms a solver's name stands for, on a given problem."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm.certificate.bound import estimate
from gengm.compiled.compilation import Joint
from gengm.posed import Point, Posed
from gengm.solvers import auto, covariates, working_set
from gengm.solvers.admission import Solver
from gengm.solvers.cd import rounds as cd
from gengm.solvers.columns import graph
from gengm.solvers.iterate import Iterate
from gengm.solvers.loop import Route, conclude, precisely
from gengm.solvers.models import as_iterates, by_reference, by_splitting, last_resort
from gengm.solvers.newton import groups
from gengm.solvers.reference import alternating, owlqn
from gengm.solvers.run import Run
from gengm.solvers.splitting import proximal

SOLVERS = ("auto", "cd", "newton", "proximal", "clarabel", "scs", "owlqn", "alternating-conic")
CONIC = ("clarabel", "scs")
# With at most this many unknowns, the last resort is cheap, and comes as soon as a solver stalls.
TINY = 150


def covers(solver: str, problem: Posed | Joint) -> bool:
    """Whether ``solver`` can take the penalties and constraints of ``problem``."""
    if solver not in ("cd", "newton", "owlqn", "alternating-conic"):
        return True
    if isinstance(problem, Joint) or not problem.has_dual:
        return False
    links, of_A = problem.links, problem.precision.penalty
    if solver == "alternating-conic":
        return True
    if not of_A.is_entrywise:
        return False
    if solver == "owlqn":
        return (
            links.is_entrywise
            and links.as_entrywise.bounds is None
            and of_A.as_entrywise.bounds is None
        )
    return links.is_entrywise or (groups.can_sweep if solver == "cd" else groups.covers)(links)


def require_cover(solver: str, problem: Posed | Joint) -> None:
    """Refuse a ``solver`` that cannot take ``problem``."""
    if not covers(solver, problem):
        raise Refusal(
            f"solver={solver!r} cannot take the penalties or constraints of this problem. Use "
            "'auto' or 'clarabel', which take any."
        )


def routes(solver: str, problem: Posed) -> Iterator[Route]:
    """The routes of ``solver`` for built-in penalties, to be taken in turn while they stall."""
    require_cover(solver, problem)
    return _automatic(problem) if solver == "auto" else iter([_named(solver, problem)])


def _automatic(problem: Posed) -> Iterator[Route]:
    ways = []
    if special := covers("newton", problem):
        if graph.suits(problem):
            yield graph.iterates
        ways.append(_stepping("auto", lambda run: auto.Stepper(run.tol)))
    if not (special and problem.links.is_entrywise) and problem.links.has_prox:
        ways.append(_named("proximal", problem))
    is_coarse = problem.data.error > 0 and problem.rows.moments is None
    if problem.q * (problem.p + problem.q) <= TINY and problem.rows.moments is None:
        yield from map(_briefly, ways[:1])
        yield precisely(partial(as_iterates, last_resort))
    yield from ways[:1]
    if special and is_coarse:
        yield precisely(ways[0])
    yield from ways[1:]
    if not (special and problem.links.is_entrywise):
        yield _compiled(by_splitting)
        yield _compiled(last_resort)


def _briefly(route: Route) -> Route:
    """``route``, for half of the iterations, or for 30."""

    def brief(start: Point, run: Run) -> Iterator[Iterate]:
        whole, run.max_iter = run.max_iter, max(run.max_iter // 2, min(run.max_iter, 30))
        try:
            yield from route(start, run)
        finally:
            run.max_iter = whole

    return brief


def _named(solver: str, problem: Posed) -> Route:
    if solver in ("cd", "newton"):
        return _stepping(solver, lambda _: cd.step if solver == "cd" else auto.newton_step)
    if solver == "proximal":
        stepping = _stepping(solver, lambda _: proximal.ProximalSteps())
        return stepping if problem.links.has_prox else _compiled(by_splitting)
    return partial(_reference, solver)


def _stepping(name: str, make: Callable[[Run], Any]) -> Route:
    """The route that repeats a step, which it keeps along a path."""

    def route(start: Point, run: Run) -> Iterator[Iterate]:
        step = run.memory[name] = run.memory.get(name) or make(run)
        return covariates.iterates(start, run, partial(working_set.iterates, step=step))

    return route


def _reference(solver: str, start: Point, run: Run) -> Iterator[Iterate]:
    problem = start.problem
    if problem.rows.moments and np.isinf(estimate(start).gap):
        # The default solver refuses indefinite moments that leave no optimum, so it goes first.
        conclude(start, _automatic(problem), replace(run), "auto")
    if solver == "owlqn":
        return owlqn.iterates(start, run)
    if solver == "alternating-conic":
        clarabel = partial(by_reference, solver="clarabel")
        return alternating.iterates(start, run, partial(as_iterates, clarabel))
    return iter(_compiled(partial(by_reference, solver=solver))(start, run))


def _compiled(solver: Solver) -> Route:
    """The route on which ``solver`` takes the compiled model, and the closed form certifies it."""
    return partial(covariates.iterates, route=partial(as_iterates, solver))
