"""Solve a CVXPY model of two penalties, and search for those that were not given.

Good settings lie along a valley in which both penalties fall together. So the search descends a
few rays of fixed ratio, and then takes finer steps around the best point that it has met.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.parallel import progress
from gengm._support.types import Array, Mask
from gengm.tuning.search import Fold, Outcome, Path, Patience, Setting, Step, best, descend, table

MOST_ENTRIES = 1000**2  # Of all precisions together. The compiled model then takes about 3 GB.
_FALL, _STEPS = 0.75, 25  # From each step of a ray to the next, and their number.
_ROUGH = 1e-4  # A search needs graphs, not digits: it allows this gap for each column.
_ROUNDING = 1e-11  # What is left of a zero that is a sum of two variables.
Judge = Callable[[Any], tuple[float, dict[str, float]]]  # A solution's score, and its counts.


class TwoPenalties:
    """What the estimators that are such a model share: its solution, and the way to it."""

    tol: float

    def _solve(self, model: Any, parameters: Sequence[Any], tops: Array, judge: Judge) -> Any:
        """Set the ``parameters``, which are named like settings, and give the solution there.

        Each row of ``tops`` is a setting at which a ray starts.
        """
        given = {parameter: getattr(self, parameter.name()) for parameter in parameters}
        search = _Search(model, given, judge)
        if free := list(given.values()).count(None):
            search.descend(tops if free > 1 else tops.max(axis=0, keepdims=True))
            search.refine()
        setting = search.best.setting if free else search.setting(tops[0])
        vars(self).update({f"{name}_": value for name, value in setting.items()})
        self.solution_ = solution = search.solve(setting, self.tol)
        self.objective_, self.dual_gap_ = solution.objective, solution.gap
        alone = Step(setting, [Outcome(math.nan, {}, solution.gap, solution.failure)], math.nan)
        self.converged_, self.path_ = solution.converged, table(search.steps or [alone])
        return solution


def require_size(p: int, groups: int = 1) -> None:
    """Refuse a model that is too large to hold."""
    if groups * p**2 > MOST_ENTRIES:
        raise Refusal(
            f"This model is limited to {math.isqrt(MOST_ENTRIES // groups):,} columns"
            f"{f' in {groups} groups' * (groups > 1)}, but X has {p:,}. Use fewer, or use "
            "GraphicalLasso."
        )


def largest_correlation(R: Array) -> float:
    """The ℓ1 penalty from which on the correlations ``R`` have no edge."""
    return 1.001 * float(np.abs(np.triu(R, 1)).max(initial=1e-3))


def graph_of(K: Array) -> Mask:
    """The edges of a precision on the scale of the correlations."""
    return (np.abs(K) > _ROUNDING * K.diagonal().max()) & ~np.eye(len(K), dtype=bool)


@dataclass(eq=False)
class _Search:
    """``given`` has the value of each of the model's parameters, or ``None`` where it is free."""

    model: Any
    given: Mapping[Any, Any]
    judge: Judge
    steps: list[Step] = field(default_factory=list)

    def descend(self, tops: Array) -> None:
        """Follow each ray until its score rises."""
        first = 0
        for top in progress(tops, "Choosing penalties"):
            ray = [self.setting(top * _FALL**k) for k in range(first, _STEPS)]
            self.steps += (steps := descend([Fold(self._walk)], Path(ray, Patience(2))))
            # The valley crosses the next ray at about the same depth, or deeper.
            first = max(first + steps.index(best(steps[::-1])) - 1, 0)

    def refine(self) -> None:
        """Move by half steps for as long as that gains."""
        moves, lowest = np.sqrt(_FALL) ** np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]), math.inf
        while (centre := self.best).score < lowest:
            lowest = centre.score
            for setting in map(self.setting, moves * [*centre.setting.values()]):
                known = [[*step.setting.values()] for step in self.steps]
                if not np.isclose(known, [*setting.values()], atol=0).all(axis=1).any():
                    self.steps += descend([Fold(self._walk)], Path([setting]))

    @property
    def best(self) -> Step:
        """Of the settings that tie, the one with the least penalties shrinks the least."""
        return best(sorted(self.steps, key=lambda step: math.prod(step.setting.values())))

    def setting(self, point: Iterable[float]) -> Setting:
        """``point``, but for the penalties that were given."""
        pairs = zip(self.given.items(), point, strict=True)
        return {key.name(): float(free if given is None else given) for (key, given), free in pairs}

    def solve(self, setting: Setting, tol: float) -> Any:
        """The solution at ``setting``, from the last one."""
        for parameter in self.given:
            parameter.value = setting[parameter.name()]
        return self.model.solve(tol=tol)

    def _walk(self, settings: Sequence[Setting], _: Any) -> Iterator[Outcome]:
        tol = _ROUGH * sum(group.problem.q for group in self.model.groups)
        for setting in settings:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                solution = self.solve(setting, tol)
            yield Outcome(*self.judge(solution), solution.gap, solution.failure)
