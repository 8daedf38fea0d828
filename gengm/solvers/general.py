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
from gengm.certificate.proof import with_room
from gengm.compiled.compilation import Joint, compile_model, problems_of
from gengm.compiled.equilibration import Scaling
from gengm.compiled.model import Model
from gengm.posed import Point, Posed
from gengm.posed.existence import require_optimum
from gengm.solvers import barrier
from gengm.solvers.failures import require_optimum_of
from gengm.solvers.guess import Guess, guess_at
from gengm.solvers.loop import conclude, conclude_model
from gengm.solvers.models import by_reference, by_splitting, last_resort
from gengm.solvers.relaxation import relaxed
from gengm.solvers.routes import covers, require_cover, routes
from gengm.solvers.run import Run
from gengm.solvers.solution import solution_of
from gengm.solvers.splitting.admm import Splitting
from gengm.solvers.start import starting_point, warm_start
from gengm.solvers.values import moved_to

RESCALINGS = 4  # How often a model that fails is compiled again, on the scales that it reached.


def solve_model(
    target: Posed | Joint, solver: str, run: Run, start: Any = None, assign: bool = True
) -> Any:
    """The solution of a problem that has no closed-form certificate, or of several groups.

    ``start`` holds each group's precision and links. ``assign`` leaves the solution in the user's
    variables.
    """
    require_cover(solver, target)
    try:
        answer, history, failure = _best_attempt(target, solver, run, start)
        if failure is not None and not run.seconds_left <= 0:
            require_optimum_of(answer.model, answer, run)
    except BaseException:
        _forget(run)
        raise
    if failure is not None:
        _forget(run)
    if assign:
        for unknown, at in answer.model.unknowns:
            unknown.assign((answer.x * answer.model.columns + 0.0)[at])
    return solution_of(target, answer, solver, history, failure, run.enough(answer.model))


def _forget(run: Run) -> None:
    """Drop what a failed solve would hand to the next."""
    for key in (Splitting, Scaling, relaxed, "drift", "auto"):
        run.memory.pop(key, None)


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
        if solver == "auto" and barrier.suits(model):
            if (x := barrier.centre(model, run)) is not None:
                model, before = model.rescaled(x), model
                inside = Guess(x * before.columns / model.columns, 0 * model.form.b)
                yield model, [barrier.guesses(model, inside, run), last_resort(model, None, run)]
                yield model, [by_splitting(model, None, run)]
            yield first, [last_resort(first, None, run)]
            return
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
    answer = solution.answer
    if answer is not None and (answer.bound is None or answer.bound.y is not None):
        return answer
    return _solved_on(solution)


def provable(solution: Any) -> Answer:
    """`with_multipliers`, and with the room that the checker needs within the tolerance."""
    answer = with_room(with_multipliers(solution), solution.tolerance)
    if not solution.converged or answer.gap <= solution.tolerance:
        return answer
    return min(answer, with_room(_solved_on(solution), solution.tolerance), key=lambda a: a.gap)


def _solved_on(solution: Any) -> Answer:
    """The point of ``solution``, with the bound of a sharper solve."""
    target, start = solution.problem.current(), solution.matrices
    unit = max(problem.objective_unit for problem in problems_of(target))
    tol = min(max(solution.gap / unit / 10, 1e-10), 1e-6)
    found = _best_attempt(target, "auto", Run(tol, memory={relaxed: False}), start)[0]
    at_start = moved_to(found, start)
    return at_start if at_start.gap <= max(solution.tolerance, 2 * solution.gap) else found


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
    yield (
        _briefly(model, first, run)
        if solver == "auto" and barrier.suits(model)
        else by_splitting(model, first, run)
    )


def _briefly(model: Model, first: Guess | None, run: Run) -> Iterator[Guess]:
    whole, run.max_iter = run.max_iter, max(run.max_iter // 3, min(run.max_iter, 30))
    try:
        yield from by_splitting(model, first, run)
    finally:
        run.max_iter = whole


def _by_relaxation(problem: Posed, model: Model, run: Run, start: Any) -> Guess | None:
    if (simpler := relaxed(problem, run.memory)) is None or not covers("newton", simpler):
        return None
    require_optimum(simpler)
    point = starting_point(simpler) if start is None else warm_start(simpler, *start[0])
    limits = replace(run, tol=run.tol / 2, max_iter=min(run.max_iter, 100))
    solution, point = conclude(point, routes("auto", simpler), limits, "auto")
    own = Point.of(model.groups[0].problem, point.A, point.full_links(), 0.0)
    if own is None or solution.witness is None or not solution.certified:
        return None
    bound = Bound(solution.lower_bound, (solution.witness,))
    return guess_at(model, [own])._replace(bound=bound)
