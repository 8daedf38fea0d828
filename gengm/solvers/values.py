"""A compiled model at given values: its value, as an interval, or the constraint that they break.

The user's own expressions give both. Where those hold further variables, these are minimised over
first.
"""

from dataclasses import dataclass, replace

import numpy as np

from gengm._support.threads import one_thread
from gengm._support.types import Array, Mask
from gengm.certificate.feasible import rounding_of
from gengm.certificate.of_model import OfModel, at_feasible_point, certify_in_model
from gengm.certificate.written import Reading, in_sentence
from gengm.compiled.compilation import compile_model
from gengm.compiled.model import Cache, Model, ModelPoint, Values, keyed
from gengm.numerics.cones import Cones
from gengm.numerics.form import Form
from gengm.numerics.linalg import FEASIBILITY
from gengm.numerics.projections import NORM
from gengm.posed import Posed
from gengm.posed.candidates import not_definite
from gengm.solvers.failures import PRICED, constraints_of, minimum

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


@one_thread()
def value_at(model: Model, values: Values) -> Value:
    """The objective of ``model`` where some of its unknowns have these ``values``."""
    x, is_settled = model.holding(values)
    if (given := ModelPoint.at(model, x)) is None:
        return _outside_domain(model, x, is_settled)
    reading, form = Reading(given), model.form
    is_open = [any(own not in values for own in source.variables) for source in model.sources]
    if breaches := [breach for breach in reading.breaches() if not is_open[breach.source]]:
        return Value(np.inf, fault=reading.in_words(breaches))
    distance = given.missed / form.cones.lengths(form.sizes @ model.unit).clip(1e-300)
    is_built_in = np.array([not source.parts for source in model.sources], bool)[form.source]
    is_judged = model.cones_within(model.columns_of(values)) & (is_built_in | bool(model.shown))
    if (broken := is_judged & given.broken() & (distance > FEASIBILITY)).any():
        return Value(np.inf, fault=_fault(model, given.x, broken, distance))
    # An infinite objective is just outside a domain, or on its edge.
    if any(is_open) or reading.objective == np.inf:
        return completed(model, values)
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


def completed(model: Model, values: Values) -> Value:
    """The unknowns at these ``values``, with the best values for all other columns of ``model``.

    The given ones may move too, but at so high a price that they do only if they must.
    """
    (x, is_settled), is_given = model.holding(values), model.columns_of(values)
    if (given := ModelPoint.at(model, x)) is None:
        return Value()
    if is_given.all():
        return Value(given.value - rounding_of(given), Reading(given))
    rest, smooth = model, 0.0
    if is_settled[: model.width].all():  # The likelihoods are then constants.
        rest, is_given[: model.width] = model.without_likelihoods(), True
        pairs = zip(model.likelihoods, given.points, strict=True)
        smooth = sum(group.weight * point.objective for group, point in pairs)
    low, most = -np.inf, FEASIBILITY * is_given.sum() ** 0.5
    for price in PRICES:
        side = _anchored(rest, x, is_given, price)
        proof = minimum(side)
        found = proof.point.in_model(side).x
        move = np.linalg.norm(((found - x) / model.unit)[is_given])
        of_move = price * model.objective_unit * min(float(move), most)
        low = max(low, smooth + proof.lower_bound - of_move - rounding_of(given))
        for near in (np.where(is_given, x, found), found) if move <= most else ():
            if (point := ModelPoint.at(model, near)) is None:
                continue
            reading = Reading(point)
            if not reading.breaches() and reading.objective < np.inf:
                return Value(min(low, reading.objective), reading)
        if price == PRICES[0] and (fault := _out_of_reach(given, is_given, most)) is not None:
            return Value(np.inf, fault=fault)
    return Value()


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
