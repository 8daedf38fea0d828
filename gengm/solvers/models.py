"""The ways to solve a compiled model, each on working sets where those help."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.certificate.witness import Hint
from gengm.conic.compilation import compile_model
from gengm.conic.model import Model
from gengm.problem import Point, Posed
from gengm.solvers.admission import Solver, on_working_sets, without_remote
from gengm.solvers.guess import Guess, guess_at
from gengm.solvers.loop import Iterate, Run
from gengm.solvers.splitting import admm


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
    try:
        yield from by_reference(model, start, run, "clarabel")
    except Refusal:
        return


def as_iterates(solver: Solver, start: Point, run: Run) -> Iterator[Iterate]:
    """The guesses of ``solver`` for a problem with built-in penalties, as its own iterates."""
    problem = start.problem
    model = compile_model(problem, run.memory)
    first = guess_at(model, [start.under(model.groups[0].problem, 0.0)])
    for guess in solver(model, first, run):
        ((A, T),), (given,) = model.matrices(guess.x), guess.residuals
        if point := Point.of(problem, problem.precision.settle(A), problem.links.clip(T)):
            residual = replace(given, block=replace(given.block, problem=problem))
            yield Iterate(point, Hint(residual, _parts(model, problem, guess.y)))


def _parts(model: Model, problem: Posed, y: Array) -> tuple[Array, ...]:
    """The share of the links' slope that each of several terms holds, by the multipliers ``y``."""
    if (count := len(problem.links.terms)) == 1 or not problem.p:
        return ()
    form, at, last = model.form, model.groups[0].of_T, len(model.sources)
    own = (y * (form.source == k)[form.cones.of_row] for k in range(last - count, last))
    return tuple(-(form.Mt @ part / model.columns)[at].reshape(problem.q, -1) for part in own)
