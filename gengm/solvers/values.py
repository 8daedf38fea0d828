"""A compiled model at given matrices: its value, as an interval, or the constraint that they break.

The user's own expressions give both. Where those hold variables, these are minimised over first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gengm._support.threads import one_thread
from gengm._support.types import Array, Mask
from gengm.certificate.feasible import rounding_of
from gengm.certificate.of_model import OfModel, at_feasible_point, certify_in_model
from gengm.certificate.written import Reading, in_sentence
from gengm.compiled.compilation import compile_model
from gengm.compiled.model import Cache, Matrices, Model, ModelPoint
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
def value_at(model: Model, matrices: Sequence[Matrices]) -> Value:
    """The objective of ``model`` at each group's precision and links."""
    if (given := ModelPoint.at(model, model.vector(matrices))) is None:
        faults = filter(None, (not_definite(A) for A, _ in matrices))
        return Value(np.inf, fault=next(faults, "its terms overflow"))
    reading, form = Reading(given), model.form
    if breaches := [b for b in reading.breaches() if not model.sources[b.source].variables]:
        return Value(np.inf, fault=reading.in_words(breaches))
    distance = given.missed / form.cones.lengths(form.sizes @ model.unit).clip(1e-300)
    if (broken := model.is_of_matrices & given.broken() & (distance > FEASIBILITY)).any():
        return Value(np.inf, fault=_fault(model, given.x, broken, distance))
    if any(source.variables for source in model.sources):
        return completed(given)
    if reading.objective == np.inf:  # It is just outside a domain, or on its edge.
        return completed(given)
    return Value(reading.objective - reading.rounding, reading)


def completed(given: ModelPoint) -> Value:
    """The matrices of ``given``, with the best values for all other columns of its model.

    The matrices may move too, but at so high a price that they do only if they must.
    """
    model, width = given.model, given.model.width
    if len(given.x) == width:
        return Value(given.value - rounding_of(given), Reading(given))
    smooth = sum(
        g.weight * p.objective for g, p in zip(model.likelihoods, given.points, strict=True)
    )
    low, most = -np.inf, FEASIBILITY * width**0.5
    for price in PRICES:
        side = _anchored(replace(model, likelihood=False), given.x, price)
        proof = minimum(side)
        found = proof.point.in_model(side)
        move = np.linalg.norm(((found.x - given.x) / model.unit)[:width])
        of_move = price * model.objective_unit * min(float(move), most)
        low = max(low, smooth + proof.lower_bound - of_move - rounding_of(given))
        unmoved = np.concatenate([given.x[:width], found.x[width:]])
        for x in (unmoved, found.x) if move <= most else ():
            if (point := ModelPoint.at(model, x)) is None:
                continue
            reading = Reading(point)
            if not reading.breaches() and reading.objective < np.inf:
                return Value(min(low, reading.objective), reading)
        if price == PRICES[0] and (fault := _out_of_reach(given, most)) is not None:
            return Value(np.inf, fault=fault)
    return Value()


def moved_to(answer: OfModel, matrices: Sequence[Matrices]) -> OfModel:
    """The bound of ``answer``, with an exactly feasible point at ``matrices`` if there is one."""
    model = answer.point.model
    given = ModelPoint.at(model, model.vector(matrices))
    assert given is not None, "its precisions are positive definite"
    if (reading := completed(given).reading) is None:
        return replace(answer, objective=np.inf, point=given, feasible=None)
    found = certify_in_model(reading.point, answer.hint, share=1.0)
    return at_feasible_point(found) if found.objective == np.inf else found


def _anchored(model: Model, x: Array, price: float) -> Model:
    """``model``, in which a unit move of the matrices from those in ``x`` has this ``price``."""
    at = np.arange(model.width)
    cones, per_unit = Cones.of(NORM, [len(at)], price * model.objective_unit), 1 / model.unit[at]
    return model.plus(Form.on_entries(len(x), at, per_unit, -x[at] * per_unit, cones))


def _out_of_reach(given: ModelPoint, most: float) -> str | None:
    """The constraints that no move of the matrices by ``most`` meets, if that is proved."""
    model = given.model
    rules = _anchored(constraints_of(model), given.x, 1.0)
    nearest = minimum(rules)
    distance = nearest.lower_bound / model.objective_unit
    if nearest.hint.prices is None or not distance > most:
        return None
    cones = rules.form.cones
    prices = np.where(cones.is_cost, 0.0, cones.lengths(nearest.hint.prices.y))
    x = np.concatenate([given.x[: model.width], nearest.point.in_model(rules).x[model.width :]])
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
    return value_at(compile_model(problem, Cache()), [(A, T)]).high
