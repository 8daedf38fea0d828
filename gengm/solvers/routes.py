"""Which algorithms a solver's name stands for, on a given problem."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm.certificate.bound import estimate
from gengm.problem import Point, Posed
from gengm.solvers import auto, covariates, working_set
from gengm.solvers.cd import rounds as cd
from gengm.solvers.columns import graph
from gengm.solvers.loop import Iterate, Route, Run, conclude, precisely
from gengm.solvers.newton import groups
from gengm.solvers.reference import owlqn
from gengm.solvers.splitting import proximal
from gengm.solvers.start import warm_start

SOLVERS = ("auto", "cd", "newton", "proximal", "clarabel", "scs", "owlqn", "alternating-conic")
CONIC = ("clarabel", "scs")


def covers(solver: str, problem: Posed) -> bool:
    """Whether ``solver`` can take the penalties and constraints of ``problem``."""
    links, of_A = problem.links, problem.precision.penalty
    if solver not in ("cd", "newton", "proximal", "owlqn", "alternating-conic"):
        return True
    if solver == "proximal":
        return (
            problem.added is None
            and links.has_prox
            and (of_A.has_prox or problem.precision.is_fixed)
        )
    if solver == "alternating-conic":
        return problem.has_dual
    if not problem.has_dual or not of_A.is_entrywise:
        return False
    if solver == "owlqn":
        return links.is_entrywise and links.only.bounds is None and of_A.only.bounds is None
    return links.is_entrywise or (groups.can_sweep if solver == "cd" else groups.covers)(links)


def routes(solver: str, problem: Posed) -> Iterator[Route]:
    """The routes of ``solver``, to be taken in turn while they stall."""
    check_choice(solver, "solver", SOLVERS)
    if not covers(solver, problem):
        raise Refusal(
            f"solver={solver!r} cannot take the penalties or constraints of this problem. Use "
            "'auto' or 'clarabel', which take any."
        )
    return _automatic(problem) if solver == "auto" else iter([_named(solver)])


def _automatic(problem: Posed) -> Iterator[Route]:
    special = covers("newton", problem)
    if problem.added is not None:
        yield _relaxed
    if special:
        if graph.suits(problem):
            yield graph.iterates
        fast = _stepping("auto", lambda run: auto.Stepper(run.tol))
        yield fast
        if problem.data.error > 0 and problem.rows.moments is None:
            yield precisely(fast)
    if covers("proximal", problem) and not (special and problem.links.is_entrywise):
        yield _named("proximal")
    if not special:
        yield _last_resort if covers("proximal", problem) else _named("clarabel")


def _named(solver: str) -> Route:
    if solver in ("cd", "newton"):
        return _stepping(solver, lambda _: cd.step if solver == "cd" else auto.newton_step)
    if solver == "proximal":
        return _proximal
    return partial(_reference, solver)


def _stepping(name: str, make: Callable[[Run], Any]) -> Route:
    """The route that repeats a step, which it keeps along a path."""

    def route(start: Point, run: Run) -> Iterator[Iterate]:
        step = run.memory[name] = run.memory.get(name) or make(run)
        return covariates.iterates(start, run, partial(working_set.iterates, step=step))

    return route


def _proximal(start: Point, run: Run) -> Iterator[Iterate]:
    if start.problem.has_dual:
        return iter(_stepping("proximal", lambda _: proximal.Stepper())(start, run))
    from gengm.solvers.reference import joint  # CVXPY takes a second to import.

    return joint.with_minorant(start, run, run.memory.setdefault("proximal", proximal.Stepper()))


def _reference(solver: str, start: Point, run: Run) -> Iterator[Iterate]:
    problem = start.problem
    if problem.has_dual and problem.rows.moments and np.isinf(estimate(start).gap):
        # The default solver refuses indefinite moments that leave no optimum, so it goes first.
        conclude(start, _automatic(problem), replace(run), "auto")
    if solver == "owlqn":
        return owlqn.iterates(start, run)
    from gengm.solvers.reference import alternating, joint

    if solver == "alternating-conic":
        return alternating.iterates(start, run)
    return covariates.iterates(start, run, partial(joint.iterates, solver=solver))


def _last_resort(start: Point, run: Run) -> Iterator[Iterate]:
    """The conic route, unless it is too large: then the point so far is kept, with its gap."""
    try:
        yield from _reference("clarabel", start, run)
    except Refusal:
        return


def _relaxed(start: Point, run: Run) -> Iterator[Iterate]:
    """The optimum without the user's constraints, but for simple bounds, if it meets them all."""
    from gengm.conic.relaxation import Relaxation, relax

    try:
        if (relaxed := relax(start.problem)) is None or not covers("newton", relaxed):
            return
        first = warm_start(relaxed.replace(), start.A, start.T, start.block.columns)
        solution, point = conclude(
            first, _automatic(relaxed), replace(run, tol=run.tol / 2), "auto"
        )
    except Refusal:  # It may be the constraints that give the problem an optimum.
        return
    if (point := point.under(start.problem)).objective < np.inf and solution.witness is not None:
        prover = Relaxation(relaxed, solution.witness.hint(relaxed), run.goal(relaxed))
        yield Iterate(point, replace(prover.hint, prover=prover))
