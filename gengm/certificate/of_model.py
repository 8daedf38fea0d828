"""The certificate of a compiled model: a bound from `Minorant`, and a point's upper end.

That end needs an exactly feasible point, at which the user's own expressions agree with the form.
"""

import numpy as np

from gengm._support.types import Array
from gengm.certificate.feasible import Feasible, feasible_near, rounding_of
from gengm.certificate.result import Certificate
from gengm.certificate.witness import Hint
from gengm.certificate.written import Reading
from gengm.compiled.model import ModelPoint

OfModel = Certificate[ModelPoint]

# A solver's point uses this share of what is tolerated, so that it passes as a candidate too.
WELL_WITHIN = 0.2


def estimate_of_model(point: ModelPoint, hint: Hint) -> OfModel:
    """A proved lower end, and a guess at the upper, which charges ``point`` for what it misses."""
    if point.broken(WELL_WITHIN).any():
        return _ends(point, hint, np.inf)
    charged = point.value + float(point.charges(_prices(point, hint)).sum())
    return _ends(point, hint, charged, value=charged)


def certify_in_model(point: ModelPoint, hint: Hint, share: float = WELL_WITHIN) -> OfModel:
    """Prove the upper end of ``point``, which may use this ``share`` of what is tolerated.

    Raises `Disagreement` if the model as compiled is not the model as written.
    """
    feasible = feasible_near(point)
    if feasible is None or feasible.ceiling == np.inf:
        return _ends(point, hint, np.inf)
    bound = hint.bound
    low = -np.inf if bound is None else bound.value
    y = bound.exact.y if bound is not None and bound.exact is not None else None
    reading = Reading(point)
    is_met = not point.broken(share).any() and not reading.breaches(share)
    if not (is_met and reading.lies_between(low, feasible.ceiling, y)):
        Reading(feasible.point).require_agreement(low, feasible.ceiling, y)
    if not is_met:
        return _ends(point, hint, np.inf, feasible=feasible)
    return _at(reading, hint, feasible)


def at_feasible_point(certificate: OfModel) -> OfModel:
    """The same at the exactly feasible point itself, which has lost the exact zeros and ranks."""
    if (feasible := certificate.feasible) is None:
        return certificate
    return _at(Reading(feasible.point), certificate.hint, feasible)


def of_candidate(reading: Reading, ours: OfModel) -> OfModel:
    """The bound of ``ours``, for a candidate that meets the user's constraints.

    It is charged for what it misses. Our own upper end shows if it gains more than that.
    """
    charged = reading.objective + reading.charge(_prices(ours.point, ours.hint))
    objective = max(charged, ours.objective)
    return _ends(reading.point, ours.hint, objective, reading.objective, reading.rounding)


def under(hint: Hint, certificate: OfModel) -> OfModel:
    """The upper end of ``certificate``, with the bound in ``hint``."""
    point, objective = certificate.point, certificate.objective
    return _ends(point, hint, objective, np.inf, certificate.rounding, certificate.feasible)


def _at(reading: Reading, hint: Hint, feasible: Feasible) -> OfModel:
    objective = max(reading.objective, feasible.ceiling)
    rounding = rounding_of(reading.point)
    return _ends(reading.point, hint, objective, reading.objective, rounding, feasible)


def _ends(
    point: ModelPoint,
    hint: Hint,
    objective: float,
    value: float = np.inf,
    rounding: float = 0.0,
    feasible: Feasible | None = None,
) -> OfModel:
    """If the point's ``value`` lies below the bound by a tolerated miss, the gap counts that."""
    lower = -np.inf if hint.bound is None else min(hint.bound.value, value) - rounding
    return Certificate(objective, lower, point, rounding, of_model=hint, feasible=feasible)


def _prices(point: ModelPoint, hint: Hint) -> Array:
    return np.zeros(len(point.model.form.b)) if hint.prices is None else hint.prices.y
