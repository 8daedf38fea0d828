"""The tuning loop: all folds walk a path of settings together, until a rule ends it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.parallel import run_all
from gengm._support.threads import one_thread

Setting = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Outcome:
    """One fold's fit at one setting.

    Attributes
    ----------
    loss : float
        Lower is better. NaN marks a setting with no optimum.
    counts : dictionary
        Columns of the table, such as the number of links. They are averaged over the folds.
    gap : float, optional
        The fit's proved gap, where it has one.
    failure : str, optional
        Why the fit missed its tolerance.
    kept : anything
        What the caller needs again, such as the fit. Only a path's best steps hold on to it.
    """

    loss: float
    counts: Mapping[str, float] = field(default_factory=dict)
    gap: float | None = None
    failure: str | None = None
    kept: Any = None


@dataclass(frozen=True, eq=False)
class Fold:
    """``walk(settings, start)`` yields an `Outcome` for each setting, when it is asked for.

    ``start`` is ``None``, or what this fold kept at a nearby setting. ``weight`` is the fold's
    weight in the mean score. An information criterion is a single fold.
    """

    walk: Callable[[Sequence[Setting], Any], Iterable[Outcome]]
    weight: float = 1.0


@dataclass(eq=False)
class Step:
    """A setting, its outcome in each fold, and their weighted mean loss."""

    setting: Setting
    outcomes: Sequence[Outcome]
    score: float
    standard_error: float = math.nan

    def count(self, name: str) -> float:
        """The mean over the folds of one of their counts."""
        return sum(outcome.counts[name] for outcome in self.outcomes) / len(self.outcomes)

    def row(self) -> dict[str, Any]:
        """This step as a line of ``results_``."""
        first, several = self.outcomes[0], len(self.outcomes) > 1
        row: dict[str, Any] = {**self.setting, "score": self.score}
        if several:
            row["standard_error"] = self.standard_error
            row |= {f"score_{k}": outcome.loss for k, outcome in enumerate(self.outcomes)}
        row |= {name: self.count(name) for name in first.counts}
        gaps = [outcome.gap for outcome in self.outcomes if outcome.gap is not None]
        if is_proved := len(gaps) == len(self.outcomes):
            row |= {f"gap_{k}": gap for k, gap in enumerate(gaps) if several}
            row["gap"] = max(gaps)
        if (failure := self.failure) or is_proved:
            row["status"] = failure or "converged"
        return row

    @property
    def failure(self) -> str | None:
        """Why the first fold that missed its tolerance did so."""
        return next((outcome.failure for outcome in self.outcomes if outcome.failure), None)


@dataclass(frozen=True, eq=False)
class Path:
    """Settings from the simplest model on, a rule that may end them, and a step to start from."""

    settings: Sequence[Setting]
    stop: Callable[[Sequence[Step]], bool] | None = None
    start: Step | None = None


@dataclass(frozen=True)
class Patience:
    """End a path after this many ``steps`` that are worse than its best.

    Two are enough if the second is worse by the share ``clear_loss``.
    """

    steps: int
    clear_loss: float = math.inf

    def __call__(self, walked: Sequence[Step]) -> bool:
        """Whether the path ends here."""
        if not (scored := _scored(walked)):
            return False
        top = best(scored[::-1])  # Of steps that tie, the last.
        idle = len(walked) - 1 - walked.index(top)
        lost = walked[-1].score - top.score > self.clear_loss * abs(top.score)
        return idle >= self.steps or (idle >= 2 and lost)


@one_thread()
def descend(folds: Sequence[Fold], path: Path) -> list[Step]:
    """Walk ``path`` in every fold. A `Refusal` ends it, and is kept as a step with no score."""
    starts = [None] * len(folds) if path.start is None else [o.kept for o in path.start.outcomes]
    shares = np.array([fold.weight for fold in folds]) / sum(fold.weight for fold in folds)
    steps: list[Step] = []
    try:
        walks = [fold.walk(path.settings, at) for fold, at in zip(folds, starts, strict=True)]
        for setting, *outcomes in zip(path.settings, *walks, strict=True):
            steps.append(_step(setting, outcomes, shares))
            _let_go(steps)
            if path.stop is not None and path.stop(steps):
                break
    except Refusal as refusal:
        refused = Outcome(math.nan, failure=str(refusal))
        steps.append(Step(path.settings[len(steps)], [refused], math.nan))
    return steps


def search(
    folds: Sequence[Fold], paths: Sequence[Path], n_jobs: int | None = None
) -> list[list[Step]]:
    """`descend` each of ``paths``, in parallel and with a progress bar."""
    tasks = [(folds, path) for path in paths]
    return list(run_all(descend, tasks, "Choosing penalties", n_jobs if len(paths) > 1 else 1))


def best(steps: Sequence[Step]) -> Step:
    """The first step with the lowest score. If none has a score, the first failure is raised."""
    if not (scored := _scored(steps)):
        raise Refusal(steps[0].failure)
    return min(scored, key=lambda step: step.score)


def table(steps: Iterable[Step]) -> pd.DataFrame:
    """One row for each step."""
    return pd.DataFrame([step.row() for step in steps])


def _scored(steps: Iterable[Step]) -> list[Step]:
    return [step for step in steps if not math.isnan(step.score)]


def _step(setting: Setting, outcomes: Sequence[Outcome], shares: Any) -> Step:
    losses = np.array([outcome.loss for outcome in outcomes])
    score = float(shares @ losses)
    if len(losses) == 1 or not math.isfinite(score):
        return Step(setting, outcomes, score)
    variance = shares @ (losses - score) ** 2
    return Step(setting, outcomes, score, math.sqrt(variance / (len(losses) - 1)))


def _let_go(steps: Sequence[Step]) -> None:
    """Free what the beaten steps kept: a long path of dense fits would fill the memory."""
    lowest = min((step.score for step in _scored(steps)), default=math.inf)
    for step in steps:
        if step.score > lowest and step.outcomes[0].kept is not None:
            step.outcomes = [replace(outcome, kept=None) for outcome in step.outcomes]
