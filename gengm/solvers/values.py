"""A compiled model at given values: its value, as an interval, or the constraint that they break.

The user's own expressions give both. Where those hold further variables, these are minimised over
first.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gengm._support.threads import one_thread
from gengm._support.types import Array, Mask
from gengm.certificate.feasible import rounding_of
from gengm.certificate.of_model import OfModel, at_feasible_point, certify_in_model
from gengm.certificate.witness import Hint, Prices
from gengm.certificate.written import Reading, in_sentence
from gengm.compiled.compilation import compile_model
from gengm.compiled.model import Cache, Model, ModelPoint, Values, keyed
from gengm.numerics.cones import Cones
from gengm.numerics.form import Form
from gengm.numerics.linalg import FEASIBILITY
from gengm.numerics.projections import NORM
from gengm.posed import Posed
from gengm.posed.candidates import not_definite
from gengm.solvers.failures import PRICED, SIDE_TOL, constraints_of, minimum
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job
from gengm.solvers.loop import estimated
from gengm.solvers.on_model import by_admm
from gengm.solvers.run import Run

SIDE_STEPS = 100  # The iterations that the splitting alone may spend on a side problem.
PRICES = 1e3, 1e7  # Of a move of the matrices, in turn, until they stay where they are.


@dataclass(frozen=True, eq=False)
class Value:
    """The objective is at least ``low``. It is at most that of ``reading``, if there is one.

    ``fault`` says why it is infinite. With neither, nothing is known.
    """

    low: float = -np.inf
    reading: Reading | None = None
    fault: str | None = None

    @property
    def high(self) -> float:
        """The upper end."""
        return np.inf if self.reading is None else self.reading.objective


class Question(NamedTuple):
    """What a value is wanted for: to hold it against ``ours``, until it ``decides`` the matter."""

    ours: OfModel
    decides: Callable[[Value], bool]


@one_thread()
def value_at(
    model: Model, values: Values, share: float = 1.0, question: Question | None = None
) -> Value:
    """The objective of ``model`` where some of its unknowns have these ``values``.

    A constraint may be missed by this ``share`` of what is usually tolerated. An interval is
    narrowed no further once it decides the caller's ``question``.
    """
    x, is_settled = model.holding(values)
    if (given := ModelPoint.at(model, x)) is None:
        return _outside_domain(model, x, is_settled)
    reading, form = Reading(given), model.form
    is_open = [any(own not in values for own in source.variables) for source in model.sources]
    if breaches := [breach for breach in reading.breaches(share) if not is_open[breach.source]]:
        return Value(np.inf, fault=reading.in_words(breaches))
    distance = given.missed / form.cones.lengths(form.sizes @ model.unit).clip(1e-300)
    is_built_in = np.array([not source.parts for source in model.sources], bool)[form.source]
    is_judged = model.cones_within(model.columns_of(values)) & (is_built_in | bool(model.shown))
    if (broken := is_judged & given.broken(share) & (distance > share * FEASIBILITY)).any():
        return Value(np.inf, fault=_fault(model, given.x, broken, distance))
    # An infinite objective is just outside a domain, or on its edge.
    if any(is_open) or reading.objective == np.inf:
        return completed(model, values, share, question)
    return Value(reading.objective - reading.rounding, reading)


def _outside_domain(model: Model, x: Array, is_settled: Mask) -> Value:
    """The value where a likelihood is not finite at ``x``."""
    for group, (A, _) in zip(model.likelihoods, model.matrices(x), strict=False):
        if not is_settled[group.of_A].all() or (fault := not_definite(A)) is None:
            continue
        if group.source is not None:
            fault = fault.replace("precision", "the argument of log_det", 1)
        return Value(np.inf, fault=fault)
    if is_settled[: model.width].all():
        return Value(np.inf, fault="its terms overflow")
    return Value()


def completed(
    model: Model, values: Values, share: float = 1.0, question: Question | None = None
) -> Value:
    """The unknowns at these ``values``, with the best values for all other columns of ``model``.

    The given ones may move too, but at so high a price that they do only if they must.
    """
    if (completion := _Completion.of(model, values, share)) is None:
        return Value()
    given = completion.given
    if model.columns_of(values).all():
        return Value(given.value - rounding_of(given), Reading(given))
    if question is not None:
        side = completion.side(PRICES[0])
        for rough in _by_splitting(side, SIDE_TOL, completion.start(side, question.ours)):
            value = completion.value(rough, PRICES[0])
            if value.reading is not None and question.decides(value):
                return value
    low = -np.inf
    for price in PRICES:
        value = completion.value(minimum(completion.side(price)), price)
        low = max(low, value.low)
        if value.reading is not None:
            return Value(min(low, value.high), value.reading)
        if price == PRICES[0] and (
            fault := _out_of_reach(given, completion.is_given, completion.longest)
        ):
            return Value(np.inf, fault=fault)
    return Value()


@dataclass(frozen=True, eq=False)
class _Completion:
    """The columns that are not given are to minimise ``rest``, to which ``smooth`` is added."""

    given: ModelPoint
    is_given: Mask
    rest: Model
    smooth: float
    share: float

    @classmethod
    def of(cls, model: Model, values: Values, share: float) -> "_Completion | None":
        (x, is_settled), is_given = model.holding(values), model.columns_of(values)
        if (given := ModelPoint.at(model, x)) is None:
            return None
        if not is_settled[: model.width].all():
            return cls(given, is_given, model, 0.0, share)
        is_given[: model.width] = True  # The likelihoods are then constants.
        pairs = zip(model.likelihoods, given.points, strict=True)
        smooth = sum(group.weight * point.objective for group, point in pairs)
        return cls(given, is_given, model.without_likelihoods(), smooth, share)

    @property
    def longest(self) -> float:
        """The longest move of the given columns that is tolerated, on unit scale."""
        return self.share * FEASIBILITY * float(self.is_given.sum()) ** 0.5

    def side(self, price: float) -> Model:
        """The problem to solve, in which a unit move of the given columns has this ``price``."""
        return _anchored(self.rest, self.given.x, self.is_given, price)

    def start(self, side: Model, ours: OfModel) -> Iterate[ModelPoint] | None:
        """The given columns, with the rest and the prices from ``ours``, if it has prices.

        The price of a move is the slope that those leave on the given columns.
        """
        prices, form = ours.hint.prices, self.rest.form
        if prices is None or prices.model is not self.given.model:
            return None
        point = ModelPoint.at(side, np.where(self.is_given, self.given.x, ours.point.x))
        if point is None:
            return None
        of_move = ((form.c + form.Mt @ prices.y) * side.unit)[self.is_given]
        residuals = prices.residuals if side.likelihoods else ()
        return Iterate(point, Hint(prices=Prices(side, np.append(prices.y, of_move), residuals)))

    def value(self, proof: OfModel, price: float) -> Value:
        """What a ``proof`` of the `side` problem shows."""
        model, x = self.given.model, self.given.x
        found = proof.point.x * proof.point.model.columns / model.columns
        move = float(np.linalg.norm(((found - x) / model.unit)[self.is_given]))
        of_move = price * model.objective_unit * min(move, self.longest)
        low = self.smooth + proof.lower_bound - of_move - rounding_of(self.given)
        for near in (np.where(self.is_given, x, found), found) if move <= self.longest else ():
            if (point := ModelPoint.at(model, near)) is None:
                continue
            reading = Reading(point)
            if not reading.breaches(self.share) and reading.objective < np.inf:
                return Value(min(low, reading.objective), reading)
        return Value(low)


def _by_splitting(side: Model, tol: float, start: Iterate[ModelPoint] | None) -> Iterator[OfModel]:
    """The estimates of a side problem that the splitting finds, with no other method after it."""
    job = Job.auxiliary(side, Run(tol, SIDE_STEPS))
    iterates = estimated(job.target, by_admm(job, start or job.target.start(None)))
    for _, rough in iterates:
        if rough is not None:
            job.run.gap = rough.gap
            yield rough


def first_point(side: Model, tol: float) -> ModelPoint | None:
    """A point of a side problem that is likely to meet ``tol``. Nothing is proved of it."""
    job = Job.auxiliary(side, Run(tol, SIDE_STEPS))
    return next((own.point for own in by_admm(job, job.target.start(None))), None)


def apart_from_constraints(model: Model, values: Values) -> float:
    """The objective at these ``values``, whatever constraints they break."""
    if (completion := _Completion.of(model, values, 1.0)) is None:
        return np.inf
    point: ModelPoint | None = completion.given
    if any(own not in values for source in model.sources for own in source.variables):
        if (found := first_point(completion.side(PRICES[0]), SIDE_TOL)) is None:
            return np.inf
        point = ModelPoint.at(model, np.where(completion.is_given, completion.given.x, found.x))
    return np.inf if point is None else Reading(point).objective


def moved_to(answer: OfModel, values: Values) -> OfModel:
    """The bound of ``answer``, with an exactly feasible point at ``values`` if there is one."""
    model = answer.point.model
    if (reading := completed(model, values).reading) is None:
        given = ModelPoint.at(model, model.holding(values)[0]) or answer.point
        return replace(answer, objective=np.inf, point=given, feasible=None)
    found = certify_in_model(reading.point, answer.hint, share=1.0)
    return at_feasible_point(found) if found.objective == np.inf else found


def _anchored(model: Model, x: Array, columns: Mask, price: float) -> Model:
    """``model``, in which a unit move of these ``columns`` from ``x`` has this ``price``."""
    at = np.flatnonzero(columns)
    cones, per_unit = Cones.of(NORM, [len(at)], price * model.objective_unit), 1 / model.unit[at]
    return model.plus(Form.on_entries(len(x), at, per_unit, -x[at] * per_unit, cones))


def _out_of_reach(given: ModelPoint, columns: Mask, most: float) -> str | None:
    """The constraints that no move of these ``columns`` by ``most`` meets, if that is proved."""
    model = given.model
    rules = _anchored(constraints_of(model), given.x, columns, 1.0)
    nearest = minimum(rules)
    distance = nearest.lower_bound / model.objective_unit
    if nearest.hint.prices is None or not distance > most:
        return None
    cones = rules.form.cones
    prices = np.where(cones.is_cost, 0.0, cones.lengths(nearest.hint.prices.y))
    x = np.where(columns, given.x, nearest.point.in_model(rules).x)
    return _fault(rules, x, prices > PRICED * prices.max(), np.full(len(prices), distance))


def _fault(model: Model, x: Array, cones: Mask, distance: Array) -> str:
    """The sources of ``cones``, each with its violation at ``x``, or else with its ``distance``."""
    guilty = np.unique(model.form.source[cones])
    if (point := ModelPoint.at(model, x)) is not None:
        reading = Reading(point)
        if breaches := [breach for breach in reading.breaches(0.0) if breach.source in guilty]:
            return reading.in_words(breaches)
    said = []
    for k in guilty:
        far = distance[cones & (model.form.source == k)].max()
        name = in_sentence(model.sources[k].name)
        said.append(f"it is {far:.2g} away, on unit scale, from what {name} allows")
    return " and ".join(said)


def objective_of(problem: Posed, A: Array, T: Array) -> float:
    """`Problem.objective` where only the compiled model defines it."""
    return value_at(compile_model(problem, Cache()), keyed([(A, T)])).high
