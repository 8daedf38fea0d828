"""Solve a compiled model: which solvers a name stands for, and the solution that they leave."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gengm._support.errors import Refusal
from gengm.certificate.answer import Answer
from gengm.certificate.minorant import Bound
from gengm.conic.compilation import Joint, compile_model
from gengm.conic.model import Model
from gengm.problem import Point, Posed
from gengm.solvers.failures import require_optimum_of
from gengm.solvers.guess import Guess, guess_at
from gengm.solvers.loop import Run, conclude, conclude_model
from gengm.solvers.models import by_reference, by_splitting, last_resort
from gengm.solvers.relaxation import relaxed
from gengm.solvers.routes import covers, require_cover, routes
from gengm.solvers.solution import solution_of
from gengm.solvers.start import starting_point, warm_start
from gengm.solvers.values import value_at


def solve_model(
    target: Posed | Joint, solver: str, run: Run, start: Any = None, assign: bool = True
) -> Any:
    """The solution of a problem that has no closed-form certificate, or of several groups.

    ``start`` holds each group's precision and links. ``assign`` leaves the solution in the user's
    variables.
    """
    require_cover(solver, target)
    model = compile_model(target, run.memory)
    ways = _routes(target, model, solver, run, start)
    answer, history, failure = conclude_model(model, ways, run, solver)
    if failure is not None and not run.seconds_left <= 0:
        require_optimum_of(model, answer, run)
    for unknown, at in model.unknowns:
        if assign and unknown.variable is not None:
            unknown.variable.save_value(unknown.matrix((answer.x * model.columns + 0.0)[at]))
    return solution_of(target, answer, solver, history, failure)


def with_multipliers(solution: Any) -> Answer:
    """The point of ``solution`` in its compiled model, with that model's own multipliers.

    A closed-form certificate has none, so the splitting finds them from there.
    """
    answer, target = solution.answer, solution.problem.current()
    if answer is not None and (answer.bound is None or answer.bound.y is not None):
        return answer
    model, start = compile_model(target, {}), [(solution.precision, solution.direct_links)]
    run = Run(
        min(max(solution.gap / model.objective_unit, 1e-9), 1e-6),
        memory={relaxed: False},
        content=1e-6,
    )
    found = conclude_model(model, _routes(target, model, "auto", run, start), run, "auto")[0]
    return found.with_point(value_at(model, start).estimate)


def _routes(
    target: Posed | Joint, model: Model, solver: str, run: Run, start: Any
) -> Iterator[Iterator[Guess]]:
    if solver not in ("auto", "proximal"):
        yield by_reference(model, None, run, solver)
        return
    first = None
    if start is not None and model.likelihood:
        points = [
            Point.of(g.problem, A, T, 0.0) for g, (A, T) in zip(model.groups, start, strict=True)
        ]
        first = guess_at(model, points) if all(points) else None  # type: ignore[arg-type]
    if solver == "auto" and isinstance(target, Posed) and run.memory.get(relaxed, True):
        with suppress(Refusal):  # It may be the constraints that give the problem an optimum.
            if (found := _by_relaxation(target, model, run, start)) is not None:
                yield iter([first := found])
                run.memory[relaxed] = False  # Further along a path, it would miss them too.
    ways = [by_splitting, last_resort] if solver == "auto" else [by_splitting]
    for way in ways if model.likelihood else ways[::-1]:
        yield way(model, first, run)


def _by_relaxation(problem: Posed, model: Model, run: Run, start: Any) -> Guess | None:
    if (simpler := relaxed(problem, run.memory)) is None or not covers("newton", simpler):
        return None
    simpler = simpler.replace()
    point = starting_point(simpler) if start is None else warm_start(simpler, *start[0])
    limits = replace(run, tol=run.tol / 2, max_iter=min(run.max_iter, 100))
    solution, point = conclude(point, routes("auto", simpler), limits, "auto")
    own = Point.of(model.groups[0].problem, point.A, point.full_links(), 0.0)
    if own is None or solution.witness is None or not solution.certified:
        return None
    bound = Bound(solution.lower_bound, (solution.witness,))
    return guess_at(model, [own])._replace(bound=bound)
