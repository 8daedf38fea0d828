"""Solve a compiled model on what it is likely to need, and admit the rest if it does need that."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gengm._support.types import Array, Indices, Mask
from gengm.compiled.model import Model
from gengm.posed import Block, Residual
from gengm.solvers.guess import Guess, shared
from gengm.solvers.run import Run

WHOLE_UP_TO = 300  # A model with more predictors starts from some of them,
SPARE = 120  # and admits at least this many at a time.
REMOTE = 1e5  # On unit scale.

Solver = Callable[[Model, Guess | None, Run], Iterator[Guess]]


def without_remote(solver: Solver, model: Model, start: Guess | None, run: Run) -> Iterator[Guess]:
    """The guesses of ``solver``, at first without bounds so remote that they cost digits."""
    form, cones = model.form, model.form.cones
    if np.abs(form.b).max(initial=0.0) > REMOTE:
        edge = (
            form.b - REMOTE * cones.largest(form.sizes.sum(axis=1))[cones.of_row] * cones.centre()
        )
        is_inside = cones.lengths(edge - cones.nearest(edge)) <= 1e-12 * cones.lengths(edge)
        remote = is_inside & (cones.lengths(cones.centre()) > 0)
        rows, near = ~remote[cones.of_row], replace(model, form=form.take(~remote))
        for guess in solver(near, start and start._replace(y=start.y[rows]), run):
            y = 0 * form.b
            y[rows] = guess.y
            yield guess._replace(y=y)
    yield from solver(model, start, run)


def on_working_sets(solver: Solver, model: Model, start: Guess | None, run: Run) -> Iterator[Guess]:
    """The guesses of ``solver`` for ``model``, which it finds on as few predictors as will do."""
    if not any(group.problem.p > WHOLE_UP_TO for group in model.likelihoods):
        yield from (guess for guess in solver(model, start, run) if not guess.is_early)
        return
    if start is None:
        none = [Residual.of_no_links(group.problem, 0.0) for group in model.groups]
        guess = Guess(0 * model.columns, 0 * model.form.b, tuple(none))
    else:
        guess = start
    chosen = [np.flatnonzero(T.any(axis=0)) for _, T in model.matrices(guess.x)]
    chosen = list(map(np.union1d, chosen, _never_left_out(model)))
    pressure = _pressure(model, guess, np.ones(len(model.form.source), bool))[1]
    while True:
        chosen = list(map(_widened, chosen, pressure))
        if all(2 * len(some) > g.problem.p for some, g in zip(chosen, model.groups, strict=True)):
            yield from (guess for guess in solver(model, start, run) if not guess.is_early)
            return
        part, columns, cones = model.restricted(chosen)
        rows, pressure = cones[model.form.cones.of_row], []
        for found in solver(part, start and Guess(start.x[columns], start.y[rows]), run):
            x, y = 0 * model.columns, 0 * model.form.b
            x[columns], y[rows] = found.x, found.y
            residuals = tuple(
                Residual.of(Block.of(group.problem, some[own.block.columns]), own.Bt, own.w)
                for group, some, own in zip(model.groups, chosen, found.residuals, strict=True)
            )
            start, pressure = _pressure(model, Guess(x, y, residuals), ~cones)
            for values, some in zip(pressure, chosen, strict=True):
                values[some] = 0.0
            if any(values.max(initial=0.0) > 1e-9 for values in pressure):
                break
            if not found.is_early:
                yield start
        else:  # The predictors that were left out may be what the constraints need.
            if not run.is_spent:
                yield from (guess for guess in solver(model, start, run) if not guess.is_early)
            elif start is not None:
                yield start
            return


def _never_left_out(model: Model) -> list[Indices]:
    """The predictors with a link that nothing holds at zero, or that may not be zero."""
    form = model.form
    free = shared(form, np.full(len(form.c), 1e-100), np.ones(len(form.source), bool))[1] > 1e-110
    broken = (form.cones.lengths(form.b - form.cones.nearest(form.b)) > 0)[form.cones.of_row]
    free |= form.sizes.T @ (broken & (form.lengths == 1)) > 0
    return [np.flatnonzero(free[g.of_T].reshape(g.problem.q, -1).any(axis=0)) for g in model.groups]


def _pressure(model: Model, guess: Guess, among: Mask) -> tuple[Guess, list[Array]]:
    """``guess`` with multipliers for the cones ``among``, and each predictor's leftover slope."""
    form, y = model.form, np.where(among[model.form.cones.of_row], 0.0, guess.y)
    slopes = [(np.zeros((len(r.Et),) * 2), r.slope) for r in guess.residuals]
    more, left = shared(form, model.vector(slopes, True) + form.c + form.Mt @ y, among)
    left = np.abs(left) / model.objective_unit
    pressure = [left[g.of_T].reshape(g.problem.q, -1).max(axis=0) for g in model.groups]
    return guess._replace(y=y + more), pressure


def _widened(chosen: Indices, pressure: Array) -> Indices:
    pressure[chosen] = 0.0
    count = min(max(SPARE, len(chosen) // 2), max(np.count_nonzero(pressure > 1e-9), 1))
    return np.union1d(chosen, np.argsort(-pressure)[:count])
