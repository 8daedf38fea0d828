"""What the models of two penalties share, above all the search for those that were not given.

Good settings lie along a valley in which both penalties fall together. So the search descends a
few rays of fixed ratio, and then takes finer steps around the best point that it has met. It
compares rough fits, whose graphs can differ from the optimum's. So the winner is solved in full and
scored again, and the search resumes until the winner is one that has been.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.filters import filtered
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

    def _fit(
        self,
        tops: Array,
        solve: Callable[..., Any],
        judge: Callable[..., Outcome],
        guesses: Iterable[Iterable[float]] = (),
    ) -> Any:
        """Keep and return the solution that scores lowest.

        ``solve(**setting)`` gives a solution in full. ``judge(solution, **setting)`` scores it, or
        a rough fit of its own if it is ``None``. A ray starts at each row of ``tops``, and the
        ``guesses`` are tried too.
        """
        search = _Search({name: getattr(self, name) for name in self._penalties}, solve, judge)
        with filtered(ConvergenceWarning):
            if free := list(search.given.values()).count(None):
                rays = tops if free > 1 else tops.max(axis=0, keepdims=True)
                chosen, solution = search.run(rays, guesses)
            else:
                chosen = Step(search.setting(tops[0]), [Outcome(np.nan)], np.nan)
                solution = solve(**chosen.setting)
        solution.warn_if_failed()
        vars(self).update({f"{name}_": value for name, value in chosen.setting.items()})
        self.path_ = table([*search.steps.values()] or [chosen])
        self.solution_, self.converged_ = solution, solution.converged
        self.objective_, self.dual_gap_ = solution.objective, solution.gap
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
    """``given`` has the value of each penalty, or ``None`` where it is free."""

    given: Mapping[str, Any]
    solve: Callable[..., Any]
    judge: Callable[..., Outcome]
    steps: dict[str, Step] = field(default_factory=dict)
    refined: set[float] = field(default_factory=set)  # The scores of the centres so far.

    def run(self, tops: Array, guesses: Iterable[Iterable[float]]) -> tuple[Step, Any]:
        """The best step and its solution, from which it has its score."""
        solutions: dict[Step, Any] = {}
        for guess in guesses:
            self._follow(Path([self.setting(guess)]))
        while True:
            self.descend(tops)
            self.refine()
            if (step := self.best) not in solutions:
                solutions[step], rough = self.solve(**step.setting), step.score
                step.outcomes = [self.judge(solutions[step], **step.setting)]
                step.score = step.outcomes[0].loss
                if step.score > rough:
                    continue
            return step, solutions[step]

    def descend(self, tops: Array) -> None:
        """Follow each ray until its score rises by more than any ``promise`` of its last step."""

        def ends(steps: Sequence[Step]) -> bool:
            if (last := steps[-1]).score == math.inf and len(tops) > 1:
                return True  # Beside a given penalty, a lower value of the other may yet score.
            hope = last.score - last.outcomes[0].counts.get("promise", 0)
            return Patience(2)(steps) and hope >= best(steps).score

        first = 0
        for top in progress(tops, "Choosing penalties"):
            ray = [self.setting(top * _FALL**k) for k in range(first, _STEPS)]
            steps = self._follow(Path(ray, ends))
            # The valley crosses the next ray at about the same depth, or deeper.
            first = max(first + steps.index(best(steps[::-1])) - 1, 0)

    def refine(self) -> None:
        """Move by half steps for as long as that gains. Ties bring no move, so a search ends."""
        moves = np.sqrt(_FALL) ** np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])
        while (centre := self.best).score not in self.refined:
            self.refined.add(centre.score)
            for setting in map(self.setting, moves * [*centre.setting.values()]):
                self._follow(Path([setting]))

    @property
    def best(self) -> Step:
        """Of the settings that tie, the one with the least penalties shrinks the least."""
        return best(sorted(self.steps.values(), key=lambda step: math.prod(step.setting.values())))

    def setting(self, point: Iterable[float]) -> Setting:
        """``point``, but for the penalties that were given."""
        pairs = zip(self.given.items(), point, strict=True)
        return {name: float(free if given is None else given) for (name, given), free in pairs}

    def _follow(self, path: Path) -> list[Step]:
        steps = descend([Fold(self._walk)], path)
        for step in steps:
            self.steps.setdefault(_key(step.setting), step)
        return steps

    def _walk(self, settings: Sequence[Setting], _: Any) -> Iterator[Outcome]:
        for setting in settings:
            known = self.steps.get(_key(setting))
            yield known.outcomes[0] if known else self.judge(None, **setting)


def _key(setting: Setting) -> str:
    """Two ways to one setting differ by rounding."""
    return " ".join(f"{value:.8g}" for value in setting.values())
