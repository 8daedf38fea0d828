"""The methods that solve the compiled model, whichever certificate the target has."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm.certificate.bound import certify_point
from gengm.certificate.witness import Hint, Prices
from gengm.compiled.compilation import compile_model
from gengm.compiled.model import Cache, Model, ModelPoint
from gengm.posed import Point
from gengm.posed.free import refit
from gengm.solvers import barrier
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Iterates, Job
from gengm.solvers.prices import prices_at
from gengm.solvers.splitting import admm
from gengm.solvers.targets import ClosedForm, shares_of_slope
from gengm.solvers.working_set import OfModel, on_working_sets

REMOTE = 1e5  # A bound that is this far off, on unit scale, costs a solver digits.
FORCED = 0.1  # A precision whose diagonal falls below this share of its unit needs another.
RESCALINGS = 4

Found = Iterator[Iterate[ModelPoint]]


def by_admm(job: Job, start: Iterate[Any]) -> Found:
    """The splitting."""
    return _on_needed_parts(partial(_admm, job.target.model), job, start)


def _admm(whole: Model, job: Job, start: Iterate[ModelPoint]) -> Found:
    model, warm = start.point.model, job.warm
    if warm.admm is None or not warm.admm.adopt(model):
        warm.admm = admm.Admm(model, start)
    return admm.iterates(warm.admm, job.run, wants_early=model.width < whole.width)


def by_conic_solver(solver: str, job: Job, start: Iterate[Any]) -> Found:
    """One of CVXPY's solvers, with the likelihoods in cones."""
    from gengm.solvers.reference import conic  # CVXPY takes a second to import.

    def solve(job: Job, start: Iterate[ModelPoint]) -> Found:
        return conic.iterates(start.point.model, job.run, solver)

    return _on_needed_parts(solve, job, start)


def by_clarabel_if_it_fits(job: Job, start: Iterate[Any]) -> Found:
    """Clarabel as a fallback, which leaves a model that is too large to the advice."""
    with suppress(Refusal):
        yield from by_conic_solver("clarabel", job, start)


def by_barrier(job: Job, start: Iterate[Any]) -> Iterator[Iterate[Any]]:
    """The barrier method. The target keeps the units that it finds, for the methods after it."""
    model = job.target.model
    # A point of the problem is feasible, and one of the model may have run away.
    first = (
        model.vector(start.point.matrices())
        if isinstance(start.point, Point)
        else model.without_links()
    )
    if (x := barrier.centre(model, first, job.run)) is not None:
        job.target.model = better = model.rescaled(x)
        for iterate in barrier.iterates(better, x * model.columns / better.columns, job.run):
            yield (
                _best_hinted(job.target, iterate) if isinstance(job.target, ClosedForm) else iterate
            )


def _best_hinted(target: ClosedForm, iterate: Iterate[ModelPoint]) -> Iterate[Any]:
    """``iterate``, with its residual refitted to the slope that its prices hold, if that helps.

    Where a weight is tiny for its column, the slope must be right to more digits than a point has.
    The prices have those digits, and lie strictly inside what the penalty can hold.
    """
    own, prices = target.own(iterate), iterate.hint.prices
    if own is None or prices is None or own.hint.residual is None or not target.problem.p:
        return iterate
    shares = shares_of_slope(target.problem, prices)
    every = np.arange(target.problem.p)[None]
    residual = refit(own.hint.residual, every, np.sum(shares, axis=0))[0]
    hints = (
        replace(own.hint, U=None, is_final=True),
        replace(own.hint, residual=residual, is_final=True),
    )
    return Iterate(
        own.point, min(hints, key=lambda hint: certify_point(own.point, hint, np.inf).gap)
    )


def by_rescaled_admm(job: Job, start: Iterate[ModelPoint]) -> Found:
    """The splitting again, if the terms have forced a precision far below the data's scale."""
    for _ in range(RESCALINGS):
        model = job.target.model
        diagonals = [A.diagonal() for A, _ in model.matrices(start.point.in_model(model).x)]
        if job.warm.admm is not None:  # Its maps have a precision even where its point has none.
            for k, f in enumerate(job.warm.admm.maps):
                diagonals[k] = f.A.diagonal() / f.y**2
        units = [unit.diagonal() for unit, _ in model.matrices(model.unit)]
        shares = np.concatenate([[1.0], *map(np.divide, diagonals, units)])
        if not 0 < shares.min() < FORCED:
            return
        scales = [diagonal**-0.5 for diagonal in diagonals]
        job.target.model = compile_model(job.target.problem, Cache(), scales)
        for start in by_admm(job, job.target.start(None)):
            yield start


def _on_needed_parts(method: Iterates, job: Job, start: Iterate[Any]) -> Found:
    """``method`` on working sets, and at first without the bounds that are `REMOTE`."""
    model = job.target.model
    first, method = _in_model(model, start), partial(on_working_sets, method, OfModel.about)
    if (kept := _near_cones(model)) is not None:
        near, rows = replace(model, form=model.form.take(kept)), kept[model.form.cones.of_row]
        for point, hint in method(job.on(near), _in_model(near, Iterate(first.point))):
            assert hint.prices is not None, "a solver of a compiled model has prices"
            y = np.zeros(len(rows))
            y[rows] = hint.prices.y
            prices = Prices(model, y, hint.prices.residuals)
            if not hint.is_early:
                yield Iterate(point.in_model(model), Hint(prices=prices))
    yield from (iterate for iterate in method(job.on(model), first) if not iterate.hint.is_early)


def _in_model(model: Model, start: Iterate[Any]) -> Iterate[ModelPoint]:
    """``start`` in ``model``. It has prices only if it is worth going on from."""
    point, prices = start.point, start.hint.prices
    if isinstance(point, Point):
        found = ModelPoint.at(model, model.vector(point.matrices()))
        assert found is not None, "its precision is positive definite"
        return Iterate(found, Hint(prices=prices_at(found)))
    is_warm = prices is not None and prices.model is model
    return Iterate(point.in_model(model), Hint(prices=prices if is_warm else None))


def _near_cones(model: Model) -> np.ndarray | None:
    """The cones that a move of `REMOTE` from zero could break, unless that is all of them."""
    form, cones = model.form, model.form.cones
    if np.abs(form.b).max(initial=0.0) <= REMOTE:
        return None
    reach = REMOTE * cones.largest(form.sizes.sum(axis=1))[cones.of_row]
    edge = form.b - reach * cones.centre()
    is_inside = cones.lengths(edge - cones.nearest(edge)) <= 1e-12 * cones.lengths(edge)
    is_remote = is_inside & (cones.lengths(cones.centre()) > 0)
    return ~is_remote if is_remote.any() else None
