"""Where the tuner looks for the two penalties of the latent and the joint graphical lasso.

Good settings lie along a valley in which both penalties fall together. So it descends a few rays
of fixed ratio, and then takes finer steps around the best point.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gengm._support.parallel import progress
from gengm._support.types import Array
from gengm.tuning.search import Outcome, Path, Patience, Setting, Step, best, table
from gengm.tuning.tuner import Judge, Tuner

FALL, STEPS = 0.75, 25  # From each step of a ray to the next, and their number.
PATIENCE = 3  # A ray ends after this many steps that are worse than its best.


def largest_correlation(R: Array) -> float:
    """The ℓ1 penalty from which on the correlations ``R`` have no edge."""
    return 1.001 * float(np.abs(np.triu(R, 1)).max(initial=1e-3))


def chosen(
    given: Mapping[str, float | None],
    tops: Array,
    judge: Judge,
    guesses: Iterable[Iterable[float]] = (),
) -> tuple[Setting, list[Step]]:
    """The best setting and all steps. A penalty is free if it is ``given`` as ``None``.

    A ray starts at each row of ``tops``, and the ``guesses`` are tried too.
    """

    def setting(point: Iterable[float]) -> Setting:
        pairs = zip(given.items(), point, strict=True)
        return {name: float(free if own is None else own) for (name, own), free in pairs}

    if not (free := list(given.values()).count(None)):
        return setting(tops[0]), [Step(setting(tops[0]), [Outcome(math.nan)], math.nan)]
    tuner, first = Tuner([judge]), 0

    def lowest() -> Step:
        """Of the settings that tie, the one with the least penalties shrinks the least."""
        return best(sorted(tuner.steps, key=lambda step: math.prod(step.setting.values())))

    for guess in guesses:
        tuner.walk(Path([setting(guess)]))
    for top in progress(tops if free > 1 else [tops.max(axis=0)], "Choosing penalties"):
        ray = [setting(top * FALL**k) for k in range(first, STEPS)]
        steps = tuner.walk(Path(ray, Patience(PATIENCE)))
        # The valley crosses the next ray at about the same depth, or deeper.
        first = max(first + steps.index(best(steps[::-1])) - 1, 0)
    moves, score = np.sqrt(FALL) ** np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]), math.inf
    while (centre := lowest()).score < score:
        score = centre.score
        for near in map(setting, moves * [*centre.setting.values()]):
            if not any(
                np.allclose([*near.values()], [*step.setting.values()], 1e-8, 0)
                for step in tuner.steps
            ):
                tuner.walk(Path([near]))
    return lowest().setting, tuner.steps


def report(estimator: Any, steps: list[Step], solution: Any) -> None:
    """Leave a search's ``steps`` and its final ``solution`` in the attributes of ``estimator``."""
    estimator.path_, estimator.solution_ = table(steps), solution
    estimator.converged_ = solution.converged
    estimator.objective_, estimator.dual_gap_ = solution.objective, solution.gap
