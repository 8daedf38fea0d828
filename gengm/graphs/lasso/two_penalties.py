"""What the models of two penalties share, above all the search for those that were not given.

Good settings lie along a valley in which both penalties fall together. So the search descends a
few rays of fixed ratio, and then takes finer steps around the best point that it has met.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.parallel import progress
from gengm._support.types import Array, Mask
from gengm.tuning.search import Fold, Outcome, Path, Patience, Setting, Step, best, descend, table

MOST_ENTRIES = 1000**2  # Of all precisions together. The compiled model then takes about 3 GB.
ROUGH = 1e-4  # A search needs graphs, not digits: it allows this gap for each column.
_FALL, _STEPS = 0.75, 25  # From each step of a ray to the next, and their number.
_ROUNDING = 1e-11  # What is left of a zero that is a sum of two variables.


class TwoPenalties:
    """An estimator whose two ``_penalties`` may each be given or ``None``."""

    _penalties: tuple[str, str]

    def _choose(self, tops: Array, judge: Callable[..., Outcome]) -> Setting:
        """The setting that ``judge`` scores lowest. A ray starts at each row of ``tops``."""
        search = _Search({name: getattr(self, name) for name in self._penalties}, judge)
        if free := list(search.given.values()).count(None):
            search.descend(tops if free > 1 else tops.max(axis=0, keepdims=True))
            search.refine()
        chosen = search.best if free else Step(search.setting(tops[0]), [Outcome(np.nan)], np.nan)
        vars(self).update({f"{name}_": value for name, value in chosen.setting.items()})
        self.path_ = table(search.steps or [chosen])
        return chosen.setting

    def _keep(self, solution: Any) -> None:
        self.solution_, self.converged_ = solution, solution.converged
        self.objective_, self.dual_gap_ = solution.objective, solution.gap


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
    """``given`` has the value of each penalty, or ``None`` where it is free."""

    given: Mapping[str, Any]
    judge: Callable[..., Outcome]
    steps: list[Step] = field(default_factory=list)

    def descend(self, tops: Array) -> None:
        """Follow each ray until its score rises."""

        def ends(steps: Sequence[Step]) -> bool:
            # Beside a given penalty, a lower value of the other may yet bring a score.
            return Patience(2)(steps) or (len(tops) > 1 and steps[-1].score == math.inf)

        first = 0
        for top in progress(tops, "Choosing penalties"):
            ray = [self.setting(top * _FALL**k) for k in range(first, _STEPS)]
            self.steps += (steps := descend([Fold(self._walk)], Path(ray, ends)))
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
        return {name: float(free if given is None else given) for (name, given), free in pairs}

    def _walk(self, settings: Sequence[Setting], _: Any) -> Iterator[Outcome]:
        return (self.judge(**setting) for setting in settings)
