"""`Answer`: a point of a compiled model, with what is proved of it at both ends."""

from dataclasses import dataclass, replace

import numpy as np

from gengm._support.types import Array
from gengm.certificate.feasible import Feasible, feasible_near, rounding_of
from gengm.certificate.minorant import Bound
from gengm.certificate.written import Reading
from gengm.compiled.model import Model, ModelPoint
from gengm.posed import Residual


@dataclass(frozen=True, eq=False)
class Answer:
    """``x`` with a solver's ``y`` and ``residuals``, and the ``bound`` that came of them.

    ``value`` is the objective at x as the user wrote it, to within ``rounding``. Both it and the
    optimum are at most ``objective``, which is infinite unless x meets the user's constraints and
    lies near a ``feasible`` point.
    """

    model: Model
    x: Array
    y: Array
    residuals: tuple[Residual, ...] = ()
    bound: Bound | None = None
    value: float = np.inf
    objective: float = np.inf
    rounding: float = 0.0
    feasible: Feasible | None = None

    @property
    def lower_bound(self) -> float:
        """The bound, or the value at x if that lies below it by a tolerated breach."""
        return -np.inf if self.bound is None else min(self.bound.value, self.value) - self.rounding

    @property
    def gap(self) -> float:
        """The distance between the two ends."""
        return self.objective - self.lower_bound

    def with_point(self, estimate: ModelPoint, share: float = 1.0) -> "Answer":
        """The same bound for another point, which may use this ``share`` of what is tolerated.

        Raises `Disagreement` if the model as compiled is not the model as written.
        """
        unproved = replace(self, x=estimate.x, value=np.inf, objective=np.inf, feasible=None)
        feasible = feasible_near(self.model, estimate.x)
        if feasible is None or feasible.ceiling == np.inf:
            return unproved
        low, y = (-np.inf, None) if self.bound is None else (self.bound.value, self.bound.y)
        reading = Reading(estimate)
        is_met = not estimate.broken(share).any() and not reading.breaches(share)
        if not (is_met and reading.lies_between(low, feasible.ceiling, y)):
            Reading(feasible.estimate).require_agreement(low, feasible.ceiling, y)
        if not is_met or reading.objective == np.inf:
            return replace(unproved, feasible=feasible)
        return replace(
            unproved,
            value=reading.objective,
            objective=max(reading.objective, feasible.ceiling),
            rounding=rounding_of(estimate),
            feasible=feasible,
        )

    def judged(self, reading: Reading) -> "Answer":
        """The same bound for a candidate that meets the user's constraints.

        It is charged for what it misses. Our own upper end shows if it gains more than that.
        """
        value = reading.objective
        objective = max(value + reading.charge(self.y), self.objective)
        return replace(
            self,
            x=reading.estimate.x,
            value=value,
            objective=objective,
            rounding=reading.rounding,
            feasible=None,
        )

    def repaired(self) -> "Answer":
        """At the exactly feasible point itself. It meets each constraint, but has no exact zero."""
        assert self.feasible is not None, "there is such a point"
        estimate = self.feasible.estimate
        value = Reading(estimate).objective
        objective = max(value, self.feasible.ceiling)
        return replace(
            self, x=estimate.x, value=value, objective=objective, rounding=rounding_of(estimate)
        )
