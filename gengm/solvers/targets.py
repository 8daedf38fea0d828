"""What is being solved, with its certificate: in closed form, or of its compiled model.

A method may yield a `Point` of the problem or a `ModelPoint` of the compiled model. A target takes
either into its own terms, so every method that can take a problem is held to that problem's proof.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from gengm._support.types import Array
from gengm.certificate import of_model
from gengm.certificate.bound import certify_point, estimate
from gengm.certificate.minorant import Minorant
from gengm.certificate.result import Certificate
from gengm.certificate.witness import Bound, Hint, Prices
from gengm.compiled.compilation import Joint, compile_model, frozen
from gengm.compiled.model import Cache, Model, ModelPoint, Values
from gengm.posed import Point, Posed
from gengm.posed.existence import require_bounded_along
from gengm.solvers.iterate import Iterate
from gengm.solvers.prices import prices_at
from gengm.solvers.run import Run
from gengm.solvers.start import starting_point, warm_start


class Target(Protocol):
    """All that the loop knows of what it solves."""

    model: Model  # A method may put a better scaled one in its place.

    @property
    def problem(self) -> Posed | Joint:
        """What the user posed."""

    @property
    def objective_unit(self) -> float:
        """The size in which tolerances are measured."""

    @property
    def objective_factor(self) -> float:
        """The factor that the user has put on the likelihood."""

    def start(self, values: Values | None) -> Iterate[Any]:
        """The first iterate: at these ``values`` if they will do, and else a cheap guess."""

    def own(self, iterate: Iterate[Any]) -> Iterate[Any] | None:
        """``iterate`` in this target's terms, or ``None`` if it is outside the domain."""

    def estimate(self, iterate: Iterate[Any]) -> Certificate[Any] | None:
        """A quick guess at both ends, or ``None`` for an early iterate."""

    def confirm(
        self, iterate: Iterate[Any], rough: Certificate[Any], goal: float
    ) -> Certificate[Any]:
        """The proof of an iterate whose estimate ``rough`` meets ``goal``."""

    def prove(self, iterate: Iterate[Any], goal: float) -> Certificate[Any]:
        """The best proof that can be had, once a method has stalled short of ``goal``."""

    def why_not(self, proof: Certificate[Any], enough: float) -> str | None:
        """The cause, if it is known, for which ``proof`` has a larger gap than ``enough``."""


def target_of(problem: Posed | Joint, cache: Cache, run: Run) -> Target:
    """The closed form where there is one."""
    if isinstance(problem, Posed) and problem.has_dual:
        return ClosedForm(problem, cache)
    return Compiled(problem, compile_model(problem, cache), run, cache)


@dataclass(eq=False)
class ClosedForm:
    """A problem with built-in penalties. It is compiled only for a method that needs that."""

    problem: Posed
    cache: Cache = field(default_factory=Cache)
    _model: Model | None = None

    @property
    def model(self) -> Model:
        """The compiled model."""
        if self._model is None:
            self._model = compile_model(self.problem, self.cache)
        return self._model

    @model.setter
    def model(self, model: Model) -> None:
        self._model = model

    @property
    def objective_unit(self) -> float:
        """See `Target`."""
        return self.problem.objective_unit

    @property
    def objective_factor(self) -> float:
        """See `Target`."""
        return 1.0

    def start(self, values: Values | None) -> Iterate[Point]:
        """See `Target`."""
        if values is None:
            return Iterate(starting_point(self.problem))
        return Iterate(warm_start(self.problem, values["A", 0], values["T", 0]))

    def own(self, iterate: Iterate[Any]) -> Iterate[Point] | None:
        """A point of the compiled model is put within the bounds, and its prices become a hint."""
        if isinstance(iterate.point, Point):
            return iterate
        problem, model, prices = self.problem, iterate.point.model, iterate.hint.prices
        ((A, T),) = model.matrices(iterate.point.x)
        point = Point.of(problem, problem.precision.settle(A), problem.links.clip(T))
        if point is None or prices is None:
            return None if point is None else Iterate(point)
        (given,) = prices.residuals
        residual = replace(given, block=replace(given.block, problem=problem))
        U = model.as_slopes(model.groups[0], model.form.Mt @ prices.y)[0]
        has_several = problem.p > 0 and len(problem.links.terms) > 1
        return Iterate(
            point, Hint(residual, shares_of_slope(problem, prices) if has_several else (), U)
        )

    def estimate(self, iterate: Iterate[Point]) -> Certificate[Point] | None:
        """See `Target`. A point may also show that indefinite moments leave no optimum."""
        point, hint = iterate
        if hint.is_early:
            if point.problem.rows.moments:
                require_bounded_along(point)
            return None
        rough = certify_point(point, hint, np.inf) if hint.is_final else estimate(point, hint)
        if rough.gap == np.inf:
            require_bounded_along(point)
        return rough

    def confirm(
        self, iterate: Iterate[Point], rough: Certificate[Point], goal: float
    ) -> Certificate[Point]:
        """The estimate of a final iterate is a proof already."""
        return rough if iterate.hint.is_final else certify_point(*iterate, goal)

    def prove(self, iterate: Iterate[Point], goal: float) -> Certificate[Point]:
        """See `Target`."""
        return certify_point(*iterate, goal)

    def why_not(self, proof: Certificate[Point], enough: float) -> str | None:
        """Rounding is the cause if the gap would be far smaller without the allowance for it."""
        point = proof.point
        rough = estimate(point, replace(proof.hint, is_final=False)).gap
        if rough < proof.gap == np.inf and point.problem.links.unpenalised is not None:
            return (
                "The unpenalised predictors are collinear to within rounding, yet not exactly, so "
                "the true optimum fits that rounding. Drop the redundant ones."
            )
        rounding = max(proof.gap - rough, point.noise)
        if rounding > enough / 10 and rough < 1e3 * rounding:
            return (
                f"Rounding alone allows about {rounding:.0e} here. That grows with collinear "
                "columns, large means and a huge eta. Centre the columns, raise tol or lam, or "
                "lower eta."
            )
        return None


def shares_of_slope(problem: Posed, prices: Prices) -> tuple[Array, ...]:
    """The part of the links' slope that each term holds. Their pieces come last."""
    model, form, count = prices.model, prices.model.form, len(problem.links.terms)
    shares = []
    for source in range(len(model.sources) - count, len(model.sources)):
        y = np.where((form.source == source)[form.cones.of_row], prices.y, 0.0)
        slope = form.Mt @ y / model.columns
        shares.append(-slope[model.groups[0].of_T].reshape(problem.q, -1))
    return tuple(shares)


@dataclass(eq=False)
class Compiled:
    """Any model. A bound is looked for until it has lost no more than the ``run``'s goal.

    A model that ``is_auxiliary`` is none that a user wrote, and only its lower end is proved.
    """

    problem: Posed | Joint
    model: Model
    run: Run
    cache: Cache = field(default_factory=Cache)
    is_auxiliary: bool = False
    _minorant: Minorant | None = None
    _without_room: Model | None = None
    _last: tuple[Prices, Bound | None] | None = None  # Several points often share their prices.

    @classmethod
    def auxiliary(cls, model: Model, run: Run) -> "Compiled":
        """The target of a side problem."""
        return cls(Joint((), (), frozen((), 0.0)), model, run, is_auxiliary=True)

    @property
    def objective_unit(self) -> float:
        """See `Target`."""
        return self.model.objective_unit

    @property
    def objective_factor(self) -> float:
        """See `Target`."""
        return self.model.objective_factor

    def start(self, values: Values | None) -> Iterate[ModelPoint]:
        """See `Target`. With no prices, the first iterate is no warm start."""
        if values and self.model.likelihoods:
            point = ModelPoint.at(self.model, self.model.holding(values)[0])
            if point is not None:
                return Iterate(point, Hint(prices=prices_at(point)))
        point = ModelPoint.at(self.model, self.model.without_links())
        assert point is not None, "its precisions are diagonal and positive"
        return Iterate(point)

    def own(self, iterate: Iterate[Any]) -> Iterate[ModelPoint] | None:
        """A `Point` gets the prices that its slopes suggest."""
        point, hint = iterate
        if isinstance(point, ModelPoint):
            return iterate
        found = ModelPoint.at(self.model, self.model.vector([(point.A, point.full_links())]))
        if found is None:
            return None
        return Iterate(found, Hint(prices=prices_at(found), bound=hint.bound))

    def estimate(self, iterate: Iterate[ModelPoint]) -> Certificate[ModelPoint] | None:
        """See `Target`. Its lower end is proved already."""
        point, hint = iterate
        if hint.is_early:
            return None
        if hint.bound is None and hint.prices is not None:
            hint = replace(hint, bound=self._bound(point, hint.prices, hint.can_improve))
        return of_model.estimate_of_model(point, hint)

    def _bound(self, point: ModelPoint, prices: Prices, can_improve: bool) -> Bound | None:
        if self._minorant is None or self._minorant.model is not prices.model:
            self._minorant = Minorant(prices.model)
        if self._last is None or self._last[0] is not prices:
            # A few more rounds cost less than a search for a sharper bound, so they come first.
            will_do = np.inf if can_improve and self._last is None else self.run.goal(self)
            self._last = prices, self._minorant.bound(point, prices, will_do)
        return self._last[1]

    def confirm(
        self, iterate: Iterate[ModelPoint], rough: Certificate[ModelPoint], goal: float
    ) -> Certificate[ModelPoint]:
        """Only the upper end is left. With no room this near the optimum, we stop looking."""
        if self.is_auxiliary:
            return rough
        if self._without_room is rough.point.model:
            return replace(rough, objective=np.inf)
        proof = of_model.certify_in_model(rough.point, rough.hint)
        if proof.feasible is None:
            self._without_room = rough.point.model
        return proof

    def prove(self, iterate: Iterate[ModelPoint], goal: float) -> Certificate[ModelPoint]:
        """The exactly feasible point itself stands in, if it is clearly the better."""
        point, hint = iterate
        if hint.prices is not None:
            point = point.in_model(hint.prices.model)
        if self.is_auxiliary or self._without_room is point.model:
            return self.confirm(iterate, of_model.estimate_of_model(point, hint), goal)
        proof = of_model.certify_in_model(point, hint)
        if proof.gap <= goal:
            return proof
        repaired = of_model.at_feasible_point(proof)
        return repaired if proof.objective == np.inf or repaired.gap < proof.gap / 2 else proof

    def why_not(self, proof: Certificate[ModelPoint], enough: float) -> str | None:
        """An end that is missing, or an upper end that rounding keeps too far away."""
        if proof.objective == np.inf:
            return (
                "No point was found that meets the constraints exactly, and no proof that none "
                "does, so the model is undecided. Check that its inequalities can hold together "
                "with room to spare, and write an equality with ==."
            )
        if proof.lower_bound == -np.inf:
            return (
                "No lower bound could be proved: the multipliers of the model's own terms have no "
                "room inside their cones. That happens when the model has no minimum or barely has "
                "one, as when a penalty is negligible in some columns' units."
            )
        if (feasible := proof.feasible) is None:
            return None
        if (rounding := feasible.ceiling - feasible.point.value) > enough:
            return (
                f"Rounding alone allows about {rounding:.0e} here. That grows where constraints "
                "tie numbers of very different sizes. Standardise the columns, build such a "
                "constraint into the variables, or raise tol."
            )
        return None
