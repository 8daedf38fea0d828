"""The default searches: which paths in μ are walked, from where, and how far."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from gengm._support.types import Array
from gengm.tuning.search import Fold, Path, Step, best, search

# μ falls from μ_max by these shares, four to a decade. Spectra need five decades or more.
MU_SHARES = 10 ** np.arange(0, -7.1, -0.25)
# With μ to shrink the links as well, the best η is about this share of the best ridge's. It is
# seldom above so many of `pilot.eta_unit`: a ridge needs more only to shrink idle predictors.
ETA_SHARE, MOST_ETA = 0.3, 5.0
# The shares of μ_max for a criterion. It picks few links, and those enter within five decades;
# further down, rounding can outgrow the tolerance. The steps are finer than in MU_SHARES, since
# a criterion charges for each link that a step lets in too soon.
CRITERION_MUS = 10 ** np.arange(0, -5.05, -0.125)
# A criterion has no ridge to go by. It tries these η, in units of `pilot.eta_unit`.
CRITERION_ETAS = (0.0, 0.01, 0.1, 1.0, 10.0)
# A fold is solved to a gap of this much for each response, at most 1000 times `tol`. That moves a
# score by less than RESOLUTION, the share of it below which a gain is noise.
FOLD_GAP = 1e-3
RESOLUTION = 2e-3
# Separate lassos make coefficients sparse and not direct links, so they must win by this share.
SEPARATE_GAIN = 0.02
# Under BIC a link costs this much even if the prior takes its degree of freedom. It was still
# chosen, and at no price the prior would spread each effect over all its neighbours.
CARRIED_PRICE = 2.0


def fold_tolerance(tol: float, q: int) -> float:
    """The gap to which a fold is solved, when the final fit is solved to ``tol``."""
    return max(tol, q * min(FOLD_GAP, 1000 * tol))


class Grids(NamedTuple):
    """The values of each penalty that the user gave, from the largest down, or ``None``."""

    mu: Array | None
    lam: Array | None
    eta: Array | None
    beta: Array


@dataclass(frozen=True)
class Ending:
    """When a default path ends, on data of the sizes ``n``, ``p`` and ``q``.

    It ends after ``patience`` steps that gain nothing although links enter. A gain matters from
    ``absolute`` plus ``relative`` times the score.
    """

    n: float
    p: float
    q: int
    patience: float = 1
    absolute: float = 0.0
    relative: float = 0.0

    def gains(self, score: float, over: float) -> bool:
        """Whether ``score`` is lower than ``over`` by enough to matter."""
        return score < over - self.absolute - self.relative * abs(score)

    def __call__(self, steps: Sequence[Step]) -> bool:
        """Whether the path ends with the last of ``steps``."""
        if not np.isfinite(steps[-1].score):
            return True
        record = 0
        for k, step in enumerate(steps):
            if self.gains(step.score, steps[record].score):
                record = k
        # On spectra the score can rest for a decade of μ while a few links fit the baseline, and
        # then fall again. So a path ends only once new links have had their chance.
        richer = steps[record].count("links") + self.q * min(self.n / 5, 10)
        enough = min(richer, 0.7 * self.q * min(self.n, self.p))
        return len(steps) - 1 - record >= self.patience and steps[-1].count("links") >= enough


@dataclass
class Explorer:
    """Walks paths in μ through the ``folds``, and remembers each by its (λ, η, β)."""

    folds: Sequence[Fold]
    grids: Grids
    mus: Array
    ending: Ending
    n_jobs: int | None
    walked: dict[tuple[float, ...], list[Step]] = field(default_factory=dict)

    @property
    def steps(self) -> list[Step]:
        """Every step so far, the simplest models first."""
        return [step for key in sorted(self.walked) for step in self.walked[key]]

    def walk(
        self,
        lams: Iterable[float],
        etas: Iterable[float],
        mus: Array | None = None,
        start: Step | None = None,
    ) -> list[Step]:
        """The steps at these penalties: at the user's μ, or else along ``mus`` from ``start``."""
        betas, paths = self.grids.beta[::-1].tolist(), {}
        given = self.grids.mu is not None
        levels = self.grids.mu if self.grids.mu is not None else self.mus if mus is None else mus
        keys = [
            (float(lam), float(eta), beta if eta else betas[0])
            for lam, eta, beta in product(lams, etas, betas)
        ]
        for key in keys:
            others = dict(zip(("lam", "eta", "beta"), key, strict=True))
            done = {step.setting["mu"] for step in self.walked.get(key, ())}
            if levels[0] not in done:
                settings = [{"mu": mu, **others} for mu in levels.tolist()]
                paths[key] = Path(settings) if given else Path(settings, self.ending, start)
        found = search(self.folds, [*paths.values()], self.n_jobs)
        for key, steps in zip(paths, found, strict=True):
            self.walked.setdefault(key, []).extend(steps)
        return [step for key in sorted(set(keys)) for step in self.walked[key]]

    def separate(self, diagonal: float) -> Step:
        """The best step with the least prior, at a λ that leaves Ωyy ``diagonal``."""
        return best(self.walk([diagonal], [0.0] if self.grids.eta is None else self.grids.eta[-1:]))


def over_etas(
    explorer: Explorer,
    lams: Sequence[float],
    ridge_eta: float,
    eta_unit: float,
    ridge_beats: Callable[[Step], bool],
    separate: Step | None,
) -> list[Step]:
    """A path with no prior, one with less than the best ridge has, and that ridge if it wins."""
    # Where the ridge beats the ``separate`` lassos, a joint path with no prior would lose as well.
    hopeless = separate if separate and ridge_beats(separate) else None
    steps = explorer.walk(lams, [0.0], explorer.mus[:1] if hopeless else None)
    top = hopeless or best(steps)
    mus = explorer.mus[max(np.count_nonzero(explorer.mus > top.setting["mu"]) - 1, 0) :]
    steps += explorer.walk(lams, [min(ETA_SHARE * ridge_eta, MOST_ETA * eta_unit)], mus, top)
    # The least μ comes nearest to the ridge, but is the hardest to prove. So it must be needed.
    easy = explorer.mus[explorer.mus >= CRITERION_MUS[-1] * explorer.mus[0]][-1]
    for mu in np.unique([explorer.mus[-1], easy])[::-1]:
        if ridge_beats(top := best(steps)):
            steps += explorer.walk(lams, [ridge_eta], np.array([mu]), top)
    return steps
