"""Working sets: solve on a few predictors, and read all of X only to admit more and to certify.

Leaving a predictor out is a guess. The certificate of the whole problem confirms it, or its slope
admits the predictor to the next set.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from gengm._support.types import Array, Indices, Mask
from gengm.certificate.witness import Hint, Prices
from gengm.compiled.model import Model, ModelPoint
from gengm.posed import Block, Point, Posed, Residual
from gengm.solvers.active import pressure
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Iterates, Job
from gengm.solvers.loop import estimated
from gengm.solvers.prices import shared

WHOLE_UP_TO = 300  # A compiled model with no more predictors is solved whole.
# The spare columns of a set: at least so many, and so many for each response. A compiled model has
# fewer, since its cost grows with the cube of their number.
SPARE, SPARE_EACH, SPARE_OF_MODEL = 200, 20, 120
# A set is too small to be worth solving once this share of its spare columns has entered.
CROWDED = 0.33
NO_PRESSURE = 1e-9  # A leftover slope below this share of the objective's unit is rounding.


class Part(Protocol):
    """A target on a working set, with the iterate to ``start`` from there."""

    @property
    def target(self) -> Posed | Model:
        """The smaller problem or model."""

    @property
    def start(self) -> Iterate[Any]:
        """Where it begins."""

    def is_outgrown(self, inner: Iterate[Any]) -> bool:
        """Whether an iterate of the part shows that it is not worth solving further."""

    def lifted(self, inner: Iterate[Any]) -> Iterate[Any] | None:
        """An iterate of the part, as one of the whole."""


# The part about an iterate, with some times the usual spare columns. ``None`` stands for the whole.
Parts = Callable[[Iterate[Any], int], Part | None]


def on_working_sets(
    method: Iterates, parts: Parts, job: Job, start: Iterate[Any]
) -> Iterator[Iterate[Any]]:
    """The iterates of ``method``, found on working sets while those are much the smaller."""
    iterate, growth = start, 1
    while (part := parts(iterate, growth)) is not None:
        inner_job, inner, is_near = job.on(part.target), None, False
        for inner, rough in estimated(inner_job.target, method(inner_job, part.start)):
            job.run.gap = np.inf if rough is None else 4 * rough.gap
            is_near = job.run.gap <= job.goal
            if is_near or part.is_outgrown(inner):
                break
        if inner is None or (lifted := part.lifted(inner)) is None:
            return
        # A predictor that is needed may rank below others that are not, as under several terms.
        if not lifted.point.objective < iterate.point.objective - iterate.point.noise:
            growth *= 2
        yield (iterate := lifted)
    yield from method(job, iterate)


def admitted(pressure: Array, support: Indices, spare: int) -> Indices:
    """The ``support``, and as many predictors again plus ``spare`` of the highest ``pressure``.

    One whose pressure is minus infinity is never admitted.
    """
    score, size = pressure.copy(), 2 * len(support) + spare
    score[support] = np.inf
    chosen = np.argpartition(score, -size)[-size:] if size < len(score) else np.arange(len(score))
    return np.sort(chosen[score[chosen] > -np.inf])


@dataclass(frozen=True, eq=False)
class OfProblem:
    """A problem with built-in penalties on ``columns``. It is outgrown at ``most`` linked ones."""

    whole: Posed
    columns: Indices
    start: Iterate[Point]
    most: float

    @classmethod
    def about(cls, iterate: Iterate[Point], growth: int) -> "OfProblem | None":
        """See `Parts`. Sparse or tall data always gain from a part, whose rows are compressed."""
        point, problem = iterate.point, iterate.point.problem
        X, support = problem.data.X, len(point.support)
        is_compact = not sparse.issparse(X) and len(X) <= 2 * (problem.p + problem.q)
        spare = growth * max(SPARE, SPARE_EACH * problem.q, problem.p // 100 if is_compact else 0)
        if (
            is_compact and 2 * (2 * support + spare) >= problem.p
        ) or not problem.links.is_separable:
            return None
        is_all = 2 * support + spare >= problem.p
        columns = (
            np.arange(problem.p) if is_all else admitted(pressure(point), point.support, spare)
        )
        first = Point.of(problem.restricted(columns), point.A, point.links_on(columns))
        if first is None:
            return None
        return cls(problem, columns, Iterate(first), support + CROWDED * spare)

    @property
    def target(self) -> Posed:
        """See `Part`."""
        return self.start.point.problem

    def is_outgrown(self, inner: Iterate[Point]) -> bool:
        """See `Part`."""
        return len(inner.point.support) > self.most

    def lifted(self, inner: Iterate[Point]) -> Iterate[Point] | None:
        """See `Part`."""
        part, given = inner.point, inner.hint.residual
        linked = Block.of(self.whole, self.columns[part.support])
        point = Point.at(linked, part.A, part.links_on(part.support))
        if point is None or given is None:
            return None if point is None else Iterate(point)
        block = Block.of(self.whole, self.columns[given.block.columns])
        parts = tuple(map(block.widen, inner.hint.parts))
        return Iterate(point, Hint(Residual.of(block, given.Bt, given.w), parts))


@dataclass(frozen=True, eq=False)
class OfModel:
    """A model on each group's ``chosen`` predictors, with these ``columns`` and ``cones``."""

    whole: Model
    chosen: list[Indices]
    columns: Mask
    cones: Mask
    start: Iterate[ModelPoint]

    @classmethod
    def about(cls, iterate: Iterate[ModelPoint], growth: int) -> "OfModel | None":
        """See `Parts`."""
        point, model = iterate.point, iterate.point.model
        is_narrow = all(group.problem.p <= WHOLE_UP_TO for group in model.likelihoods)
        if is_narrow or model.likelihoods != model.groups:
            return None
        residuals = tuple(own.residual for own in point.points)
        prices = iterate.hint.prices or Prices(model, np.zeros(len(model.form.b)), residuals)
        is_at_zero = model.form.cones.sums(model.form.sizes @ np.abs(point.x)) == 0
        chosen = []
        for own, needed, left in zip(
            point.points, _never_left_out(model), _pressures(prices, is_at_zero)[1], strict=True
        ):
            # Where no predictor presses, a part can fail only because the constraints need others.
            score = np.where(left > NO_PRESSURE, left, -np.inf) if growth == 1 else left
            chosen.append(admitted(score, np.union1d(own.support, needed), SPARE_OF_MODEL * growth))
        if all(
            2 * len(some) > group.problem.p
            for some, group in zip(chosen, model.groups, strict=True)
        ):
            return None
        part, columns, cones = model.restricted(
            [some if len(some) else np.arange(1) for some in chosen]
        )
        chosen = [some if len(some) else np.arange(1) for some in chosen]
        first = ModelPoint.at(part, point.x[columns])
        if first is None:
            return None
        given = iterate.hint.prices and Prices(
            part, prices.y[cones[model.form.cones.of_row]], prices.residuals
        )
        return cls(model, chosen, columns, cones, Iterate(first, Hint(prices=given)))

    @property
    def target(self) -> Model:
        """See `Part`."""
        return self.start.point.model

    def is_outgrown(self, inner: Iterate[ModelPoint]) -> bool:
        """Whether a predictor outside has a slope that nothing holds back."""
        pressures = _pressures(self._prices(inner), ~self.cones)[1]
        pairs = zip(pressures, self.chosen, strict=True)
        return any((np.delete(left, some) > NO_PRESSURE).any() for left, some in pairs)

    def lifted(self, inner: Iterate[ModelPoint]) -> Iterate[ModelPoint] | None:
        """See `Part`. The cones that were left out get the prices that hold their predictors."""
        x = np.zeros(len(self.columns))
        x[self.columns] = inner.point.x
        point, prices = (
            ModelPoint.at(self.whole, x),
            _pressures(self._prices(inner), ~self.cones)[0],
        )
        hint = Hint(prices=prices, is_early=inner.hint.is_early)
        return None if point is None else Iterate(point, hint)

    def _prices(self, inner: Iterate[ModelPoint]) -> Prices:
        given, form = inner.hint.prices, self.whole.form
        assert given is not None, "a solver of a compiled model has prices"
        y = np.zeros(len(form.b))
        y[self.cones[form.cones.of_row]] = given.y
        each = zip(self.whole.groups, self.chosen, given.residuals, strict=True)
        residuals = tuple(
            Residual.of(Block.of(group.problem, some[own.block.columns]), own.Bt, own.w)
            for group, some, own in each
        )
        return Prices(self.whole, y, residuals)


def _never_left_out(model: Model) -> list[Indices]:
    """Each group's predictors with a link that nothing holds at zero, or that may not be zero."""
    form, cones, faint = model.form, model.form.cones, 1e-100
    left = shared(form, np.full(len(form.c), faint), np.ones(len(cones.size), bool))[1]
    excludes_zero = (cones.lengths(form.b - cones.nearest(form.b)) > 0)[cones.of_row]
    is_needed = (left > NO_PRESSURE * faint) | (
        form.sizes.T @ (excludes_zero & (form.lengths == 1)) > 0
    )
    return [np.flatnonzero(links.any(axis=0)) for links in model.by_links(is_needed)]


def _pressures(prices: Prices, among: Mask) -> tuple[Prices, list[Array]]:
    """``prices`` with new ones for the cones ``among`` these, and each predictor's slope left."""
    model, form = prices.model, prices.model.form
    y = np.where(among[form.cones.of_row], 0.0, prices.y)
    slope = model.slope_on_links([residual.slope for residual in prices.residuals])
    more, left = shared(form, slope + form.c + form.Mt @ y, among)
    by_group = model.by_links(np.abs(left) / model.objective_unit)
    return replace(prices, y=y + more), [links.max(axis=0) for links in by_group]
