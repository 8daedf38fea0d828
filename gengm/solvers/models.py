"""The ways to solve a compiled model, each on working sets where those help."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.certificate.bound import certify_point
from gengm.certificate.minorant import on_precision
from gengm.certificate.witness import Hint
from gengm.compiled.compilation import compile_model
from gengm.compiled.model import Model
from gengm.posed import Point, Posed, Residual
from gengm.posed.free import refit
from gengm.solvers.admission import Solver, on_working_sets, without_remote
from gengm.solvers.guess import Guess, guess_at
from gengm.solvers.iterate import Iterate
from gengm.solvers.run import Run
from gengm.solvers.splitting import admm

# The most rows or columns of a form whose Newton steps take well under a second.
MAX_DENSE = 400


def by_splitting(model: Model, start: Guess | None, run: Run) -> Iterator[Guess]:
    """The fast route."""
    return without_remote(partial(on_working_sets, admm.guesses), model, start, run)


def by_reference(model: Model, start: Guess | None, run: Run, solver: str) -> Iterator[Guess]:
    """A conic solver."""
    from gengm.solvers.reference import conic  # CVXPY takes a second to import.

    return without_remote(
        partial(on_working_sets, partial(conic.guesses, solver=solver)), model, start, run
    )


def last_resort(model: Model, start: Guess | None, run: Run) -> Iterator[Guess]:
    """The interior point, unless the model is too large for it."""
    if not any(group.problem.p for group in model.groups):  # Then its cones are few and small.
        yield from _by_clarabel(model, start, run)
    if model.likelihood and max(model.form.M.shape) <= MAX_DENSE:
        from gengm.solvers.reference import newton

        yield from without_remote(newton.guesses, model, start, run)
    if any(group.problem.p for group in model.groups):
        yield from _by_clarabel(model, start, run)


def _by_clarabel(model: Model, start: Guess | None, run: Run) -> Iterator[Guess]:
    with suppress(Refusal):
        yield from by_reference(model, start, run, "clarabel")


def as_iterates(solver: Solver, start: Point, run: Run) -> Iterator[Iterate]:
    """The guesses of ``solver`` for a problem with built-in penalties, as its own iterates."""
    problem = start.problem
    model = compile_model(problem, run.memory)
    first = guess_at(model, [start.under(model.groups[0].problem, 0.0)])
    for guess in solver(model, first, run):
        ((A, T),), (given,) = model.matrices(guess.x), guess.residuals
        if point := Point.of(problem, problem.precision.settle(A), problem.links.clip(T)):
            residual = replace(given, block=replace(given.block, problem=problem))
            parts = _parts(model, problem, guess.y)
            U = on_precision(model, model.groups[0], model.form.Mt @ guess.y)
            hint = Hint(residual, parts * (len(parts) > 1), U)
            if solver is last_resort and 0 < problem.p <= MAX_DENSE:
                roomy = _with_room(model, guess, run.goal(model))
                hints = [
                    replace(hint, U=None, is_final=True),
                    *(_matched(residual, _parts(model, problem, y)) for y in roomy),
                ]
                hint = min(hints, key=lambda hint: certify_point(point, hint, np.inf).gap)
            yield Iterate(point, hint)


def _with_room(model: Model, guess: Guess, goal: float) -> Iterator[Array]:
    """The multipliers, ever further inside their norms' balls where that costs little."""
    cones, s = model.form.cones, model.form.b - model.form.M @ guess.x
    affordable = goal / 4 / (len(cones.size) * cones.weight * cones.lengths(s) + 1e-300)
    for room in (1e-11, 1e-7, 1e-3, 0.5):
        weight = np.where(cones.is_cost, 1 - np.minimum(room, affordable), 1) * cones.weight
        yield replace(cones, weight=weight).nearest_dual(guess.y)


def _matched(residual: Residual, parts: tuple[Array, ...]) -> Hint:
    """``residual``, refitted so that its slope is the sum of ``parts``.

    Where a weight is tiny for its column, the slope must be right to more digits than a point has.
    """
    every = np.arange(parts[0].shape[1])[None]
    return Hint(
        refit(residual, every, np.sum(parts, axis=0))[0], parts * (len(parts) > 1), is_final=True
    )


def _parts(model: Model, problem: Posed, y: Array) -> tuple[Array, ...]:
    """The share of the links' slope that each term holds, by the multipliers ``y``."""
    count = len(problem.links.terms) * bool(problem.p)
    form, at, last = model.form, model.groups[0].of_T, len(model.sources)
    own = (y * (form.source == k)[form.cones.of_row] for k in range(last - count, last))
    return tuple(-(form.Mt @ part / model.columns)[at].reshape(problem.q, -1) for part in own)
