"""Solve a compiled model: which solvers a name stands for, and the solution that they leave."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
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

RESCALINGS = 4  # How often a model that fails is compiled again, on the scales that it reached.


def solve_model(
    target: Posed | Joint, solver: str, run: Run, start: Any = None, assign: bool = True
) -> Any:
    """The solution of a problem that has no closed-form certificate, or of several groups.

    ``start`` holds each group's precision and links. ``assign`` leaves the solution in the user's
    variables.
    """
    require_cover(solver, target)
    answer, history, failure = _best_attempt(target, solver, run, start)
    model = answer.model
    if failure is not None and not run.seconds_left <= 0:
        require_optimum_of(model, answer, run)
    for unknown, at in model.unknowns:
        if assign and unknown.variable is not None:
            unknown.variable.save_value(unknown.matrix((answer.x * model.columns + 0.0)[at]))
    return solution_of(target, answer, solver, history, failure)


def _best_attempt(target: Posed | Joint, solver: str, run: Run, start: Any) -> Any:
    """The answer, history and failure of the first attempt that will do, or else of the best."""
    attempts: list[Any] = []
    for model, ways in _plan(target, solver, run, start, lambda: _forced_scales(attempts[-1][0])):
        attempts.append(conclude_model(model, ways, run, solver))
        if run.is_spent or attempts[-1][0].gap <= (run.content or run.tol) * model.objective_unit:
            break
    return min(attempts[::-1], key=lambda found: found[0].gap)


def _plan(
    target: Posed | Joint, solver: str, run: Run, start: Any, forced: Callable[[], list[Array]]
) -> Iterator[tuple[Model, Iterable[Iterator[Guess]]]]:
    """Solve on the data's scales, and then on those that the terms ``forced`` in the last try."""
    first = model = compile_model(target, run.memory)
    has_resort = solver == "auto" and model.likelihood
    for _ in range(1 + RESCALINGS):
        yield model, _routes(target, model, solver, run, start)
        if has_resort and not forced():
            yield model, [last_resort(model, None, run)]
        if not forced():
            break
        model = compile_model(target, {"scales": forced()})
    if has_resort and model is not first:
        yield first, [last_resort(first, None, run)]


def _forced_scales(answer: Answer) -> list[Array]:
    """Each group's scales at ``answer``, if the terms have forced them far above the model's."""
    model = answer.model
    own, units = ([A.diagonal() for A, _ in model.matrices(x)] for x in (answer.x, model.unit))
    return [d**-0.5 for d in own] if 0 < (np.hstack(own) / np.hstack(units)).min() < 0.1 else []


def with_multipliers(solution: Any) -> Answer:
    """The point of ``solution`` in its compiled model, with that model's own multipliers.

    A closed-form certificate has none, so the splitting finds them from there.
    """
    answer, target = solution.answer, solution.problem.current()
    if answer is not None and (answer.bound is None or answer.bound.y is not None):
        return answer
    start = [(solution.precision, solution.direct_links)]
    run = Run(
        min(max(solution.gap / target.objective_unit, 1e-9), 1e-6),
        memory={relaxed: False},
        content=1e-6,
    )
    found = _best_attempt(target, "auto", run, start)[0]
    return found.with_point(value_at(found.model, start).estimate)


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
    if solver == "auto" and not model.likelihood:
        yield last_resort(model, first, run)
    yield by_splitting(model, first, run)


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
