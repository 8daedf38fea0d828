"""The one tuner of models: walk some paths of settings, and solve the best of them in full."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.parallel import progress
from gengm.solvers.guess import Guess
from gengm.tuning.search import Fold, Outcome, Path, Setting, Step, best, descend

Judge = Callable[[Setting], Outcome]


@dataclass(eq=False)
class Tuner:
    """Scores settings by the weighted mean of some ``judges``, such as one for each fold."""

    judges: Sequence[Judge]
    weights: Sequence[float] = (1.0,)
    steps: list[Step] = field(default_factory=list)

    def walk(self, path: Path) -> list[Step]:
        """The steps of ``path``. A setting that is refused has no score, and ends it."""
        pairs = zip(self.judges, self.weights, strict=True)
        folds = [Fold(_as_walk(judge), weight) for judge, weight in pairs]
        with filtered(ConvergenceWarning):
            steps = descend(folds, path)
        self.steps += steps
        return steps

    def over(self, settings: Sequence[Setting]) -> Setting:
        """The best of all these ``settings``, with a warning if it is at the edge of their grid."""
        for setting in progress(settings, "Choosing parameters"):
            self.walk(Path([setting]))
        chosen = best(self.steps).setting
        for name, value in chosen.items():
            tried = [setting[name] for setting in settings]
            is_inside = not are_numbers(tried) or min(tried) < value < max(tried)
            if not is_inside and len(set(tried)) > 2 and value != 0:
                message = f"The best {name}, {value:g}, is at the edge of its grid. Extend it."
                warnings.warn(message, stacklevel=3)
        return dict(chosen)


def _as_walk(judge: Judge) -> Callable[[Sequence[Setting], Any], Iterator[Outcome]]:
    return lambda settings, _: map(judge, settings)


def with_proof(outcome: Outcome, solution: Any) -> Outcome:
    """``outcome`` with the gap of its ``solution``. One whose proof failed gets no score."""
    if isinstance(solution, Guess):
        return outcome
    loss = outcome.loss if solution.certified else np.nan
    return replace(outcome, loss=loss, gap=solution.gap, failure=solution.failure)


def are_numbers(values: Iterable[Any]) -> bool:
    """Whether each is a real number, and no truth value."""
    return all(isinstance(value, Real) and not isinstance(value, bool) for value in values)


def as_axes(grid: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """The values of each name. Numbers come from the largest down, and others as given."""
    axes = (
        {name: _as_axis(name, given) for name, given in grid.items()}
        if isinstance(grid, Mapping)
        else {}
    )
    if not axes or not all(axes.values()):
        raise Refusal("grid must give some values for each parameter, as in {'a': [0.1, 0.3]}.")
    return axes


def _as_axis(name: str, given: Any) -> list[Any]:
    is_several = np.iterable(given) and not isinstance(given, str)
    values = [
        v.item() if isinstance(v, np.generic) else v for v in (given if is_several else [given])
    ]
    if not are_numbers(values):
        return values
    if not np.isfinite(values).all():
        raise Refusal(f"The grid of {name} holds NaN or an infinite number.")
    return sorted(set(values), reverse=True)


def settings_of(axes: Mapping[str, list[Any]], slowest: Iterable[str] = ()) -> list[Setting]:
    """Every combination, each next to the one before. The ``slowest`` names change least often."""
    settings: list[Setting] = [{}]
    for name in dict.fromkeys([*slowest, *axes]):
        turns = zip(settings, itertools.cycle([axes[name], axes[name][::-1]]))
        settings = [setting | {name: value} for setting, turn in turns for value in turn]
    return [{name: setting[name] for name in axes} for setting in settings]
