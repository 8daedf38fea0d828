"""Hold a compiled model against the expressions that the user wrote.

Every bound is of the compiled form. At a point that is exactly feasible for that form, the user's
own constraints must hold, and the user's own objective must lie between the two proved ends. If
not, the form is of another model, and nothing is proved.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gengm._support.cached import cached
from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.certificate.feasible import rounding_of
from gengm.compiled.model import Model, ModelPoint, Values
from gengm.compiled.piece import Part, Source
from gengm.numerics.linalg import FEASIBILITY
from gengm.numerics.projections import NONNEGATIVE

if TYPE_CHECKING:
    from gengm.expressions.evaluation import Condition

# However little a move would have to be, no bound is exceeded by more than this share of it.
MOST_OVER_BOUND = 1e-3
OWN_OVER_BOUND = 5e-6  # The same for a solver's own point, which is held to a share below 1.
# The share of a move of `FEASIBILITY` that rounding alone can account for.
ROUNDING = 1e-5
# A few random moves stand for the worst one, and fall short of it by about this factor.
WORST_MOVE = 4.0
OF_NUMERICS = 1e-12  # The relative error that is allowed for in a term's value.


class Disagreement(Refusal):
    """The compiled form is not the model that the user wrote."""

    def __init__(self, part: str, finding: str) -> None:
        super().__init__(part, finding)

    def __str__(self) -> str:
        part, finding = self.args
        return (
            f"{part} does not compile to what it says: {finding}. So nothing is proved. Check that "
            "its arguments stay within its atoms' domains, or write it with other atoms."
        )


class Breach(NamedTuple):
    """A ``part`` of the ``source`` of this number, which is violated by ``amount``."""

    source: int
    part: Part
    amount: float


@dataclass(frozen=True, eq=False)
class Reading:
    """The user's own terms and constraints at a ``point``."""

    point: ModelPoint
    _near: dict[int, list[list[Part]]] = field(default_factory=dict)

    @cached
    def parts(self) -> list[list[Part]]:
        """The parts of each source. A built-in one has none."""
        model = self.point.model
        values = model.values(self.point.x)
        return [source.evaluated(values) for source in model.sources]

    @cached
    def _moved(self) -> list[Values]:
        model, x = self.point.model, self.point.x
        return [model.values(x + move) for move in _moves(model, x)]

    def _nearby(self, k: int) -> list[list[Part]]:
        """Source k after each of some small moves, which show how much a value can change."""
        if k not in self._near:
            self._near[k] = list(map(self.point.model.sources[k].evaluated, self._moved))
        return self._near[k]

    @cached
    def differences(self) -> Array:
        """For each source, its cost as written less its cost as compiled.

        A likelihood's own rounding is bounded, so it is believed within the noise of the written
        one.
        """
        model = self.point.model
        written = [
            source.factor * sum(part.cost for part in parts) if parts else compiled
            for source, parts, compiled in zip(model.sources, self.parts, self._costs, strict=True)
        ]
        found = np.nan_to_num(written - self._costs, nan=np.inf, posinf=np.inf, neginf=np.inf)
        for group in model.likelihoods:
            if (k := group.source) is not None:
                noise = group.weight * self.parts[k][-1].noise
                found[k] = 0.0 if abs(found[k]) <= noise else found[k]
        return found

    @cached
    def _costs(self) -> Array:
        return self.point.costs()

    @property
    def objective(self) -> float:
        """The objective as written. It is infinite outside the domain of a term."""
        return self.point.value + float(self.differences.sum())

    @property
    def rounding(self) -> float:
        """An allowance for the error in `objective`. CVXPY's numerics come with no bound."""
        written = np.abs(self._costs + self.differences).sum()
        return rounding_of(self.point) + float(OF_NUMERICS * written)

    def breaches(self, share: float = 1.0) -> list[Breach]:
        """The constraints that are missed by more than this ``share`` of what is tolerated."""
        return [
            Breach(k, part, condition.violation)
            for k, parts in enumerate(self.parts)
            for j, part in enumerate(parts)
            for i, condition in enumerate(part.conditions)
            if not self._is_met(condition, (k, j, i), share)
        ]

    def _is_met(self, condition: "Condition", place: tuple[int, int, int], share: float) -> bool:
        """Whether it holds against the size of its sides, or a small move would make it hold."""
        allowed = share * FEASIBILITY * condition.size
        if (condition.excess <= allowed).all():
            return True
        k, j, i = place
        reach = _reach(condition.excess, [p[j].conditions[i].excess for p in self._nearby(k)])
        over = MOST_OVER_BOUND if share >= 1 else min(OWN_OVER_BOUND, share * MOST_OVER_BOUND)
        most = np.where(condition.constant > 0, over * condition.constant, np.inf)
        allowed = allowed + np.minimum(share * reach, most) + ROUNDING * reach
        return bool((condition.excess <= allowed).all())

    def _priced_slacks(self, y: Array) -> Iterator[tuple[int, Array]]:
        """Each source that has inequalities, with their room times their multipliers in ``y``."""
        model, cones = self.point.model, self.point.model.form.cones
        y = model.unscaled(y)
        for k, (source, parts) in enumerate(zip(model.sources, self.parts, strict=True)):
            if (is_own := source.entries >= 0).any():
                at = np.flatnonzero((model.form.source == k) & (cones.kind == NONNEGATIVE))[is_own]
                slack = np.concatenate([part.slack for part in parts])[source.entries[is_own]]
                yield k, y[cones.starts[at]] * slack

    def slack_values(self, y: Array) -> Array:
        """For each source, what the room in its inequalities is worth at the multipliers ``y``."""
        worth = np.zeros(len(self.parts))
        for k, values in self._priced_slacks(y):
            worth[k] = values.sum()
        return worth

    def charge(self, y: Array) -> float:
        """What the point gains by its tolerated misses, at the multipliers ``y``."""
        model = self.point.model
        named = model.columns_of({unknown.key for unknown, _ in model.unknowns})
        of_cones = self.point.charges(y)[model.cones_within(named)].sum()
        of_others = sum(np.maximum(-values, 0.0).sum() for _, values in self._priced_slacks(y))
        return float(max(of_cones, of_others))

    def lies_between(self, low: float, high: float, y: Array | None) -> bool:
        """Whether the objective is at most ``high``, and its Lagrangian at least ``low``."""
        if self.objective == np.inf:
            return False
        lagrangian = self.objective - (0.0 if y is None else self.slack_values(y).sum())
        outside = max(self.objective - high, low - lagrangian)
        allowed = FEASIBILITY * (self.point.model.objective_unit + np.abs(self._costs).sum())
        return outside <= allowed or outside <= allowed + ROUNDING * self._reach_of_costs()

    def _reach_of_costs(self) -> float:
        total = 0.0
        for k, source in enumerate(self.point.model.sources):
            here, *nearby = (
                np.array(source.factor * sum(part.cost for part in parts))
                for parts in (self.parts[k], *self._nearby(k))
            )
            total += float(_reach(here, nearby))
        return total

    def require_agreement(self, low: float, high: float, y: Array | None) -> None:
        """Refuse the model unless it agrees with these ends, at an exactly feasible point."""
        sources = self.point.model.sources
        for _, part, amount in self.breaches():
            what = "it" if part.is_constraint else "its domain"
            finding = f"where its compiled form holds, {what} is violated by {amount:.2g}"
            raise Disagreement(part.name, finding)
        if self.lies_between(low, high, y):
            return
        slack = 0 * self.differences if y is None else self.slack_values(y)
        k = int(np.argmax(np.abs(self.differences) + slack))
        if slack[k] > abs(self.differences[k]):
            raise Disagreement(
                sources[k].name, "its compiled form binds where it has room to spare"
            )
        compiled = self._costs[k]
        finding = (
            f"at the answer it is {compiled + self.differences[k]:.7g}, and not {compiled:.7g}"
        )
        raise Disagreement(sources[k].name, finding)

    def in_words(self, breaches: list[Breach]) -> str:
        """Each source's largest of these ``breaches``."""
        worst = {b.source: b for b in sorted(breaches, key=lambda b: (b.source, b.amount))}
        sources = self.point.model.sources
        return " and ".join(_in_words(sources[k], breach) for k, breach in worst.items())


def in_sentence(name: str) -> str:
    """The ``name`` of a part, which starts a sentence, as it stands inside one."""
    return name[0].lower() + name[1:]


def _in_words(source: Source, breach: Breach) -> str:
    name, amount = in_sentence(breach.part.name), f"{breach.amount:.2g}"
    text = source.printed(breach.part.node, 80)
    if breach.part.is_constraint:
        return f"{name}, {text}, is violated by {amount}"
    return f"the domain of {name}, {text}, is violated by {amount}"


def _moves(model: Model, x: Array) -> Iterator[Array]:
    """Moves of the answer by `FEASIBILITY` on its own scale, and of the rest by a rounding.

    The answer is the matrices of the user's groups. Where there are none, it is all the variables.
    """
    matrices = []
    for group, (A, _) in zip(model.groups, model.matrices(x), strict=True):
        y = np.sqrt(np.abs(A.diagonal()) * group.problem.objective_unit)
        matrices.append((np.outer(y, y), np.outer(y, 1 / group.problem.data.x_scale)))
    size = model.vector(matrices)
    for unknown, at in model.unknowns:
        if unknown.variable is not None:
            size[at] = (ROUNDING if model.shown else 1.0) * np.abs(x[at]).max()
    rng = np.random.default_rng(0)
    yield FEASIBILITY * size
    for _ in range(3):
        yield FEASIBILITY * size * rng.uniform(-1, 1, len(x))


def _reach(value: Array, nearby: list[Array]) -> Array:
    """The most that a move can change each entry of ``value``."""
    with np.errstate(invalid="ignore"):
        changes = np.nan_to_num(np.abs(np.array(nearby) - value), posinf=0.0)
    return WORST_MOVE * changes.max(axis=0)
