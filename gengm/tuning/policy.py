"""The default search: which paths in μ are walked, from where, and how far."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from gengm._support.types import Array
from gengm.tuning.search import Fold, Path, Step, best, descend, search

# μ falls from μ_max by these shares, four to a decade. Spectra need five decades or more.
MU_SHARES = 10 ** np.arange(0, -7.1, -0.25)
# Values of η, as shares of the best η of ridge regression. With μ to shrink as well, the best η
# is seldom larger. The search begins with the two in FIRST and climbs to their neighbours.
ETA_SHARES = (0.0, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
FIRST = (0.0, 0.1)
# No η between those two is tried if their best scores differ by less than this many resolutions.
ALIKE = 5
# The shares of μ_max for a criterion. It picks few links, and those enter within five decades;
# further down, rounding can outgrow the tolerance. The steps are finer than in MU_SHARES, since
# a criterion charges for each link that a step lets in too soon.
CRITERION_MUS = 10 ** np.arange(0, -5.05, -0.125)
# A criterion has no ridge to go by. It tries these η, in units of `pilot.eta_unit`.
CRITERION_ETAS = (0.01, 0.1, 1.0, 10.0)
# A fold is solved to a gap of this much for each response, at most 1000 times `tol`. That moves a
# score by less than RESOLUTION, the share of it below which a gain is noise.
FOLD_GAP = 1e-3
RESOLUTION = 2e-3
# A path ends after this many steps that gain nothing although links enter,
PATIENCE = 2
# or, in cross-validation, after one that loses this many resolutions,
CLEAR_LOSS = 5
# or when this many more steps at its present, slowing pace would not reach the best score so far.
LOOKAHEAD = 3
# A path beside a walked one starts this many steps above that one's best μ. Less η needs more μ.
LEAD_UP, LEAD_DOWN = 1, 2
# The costly path at the ridge's η is walked only if the ridge is within this share of the best.
RIDGE_MARGIN = 0.03
# That path takes only these steps in μ, since its score changes slowly and every solve is dense.
RIDGE_STEPS = np.array([0, 2, 4, 7, 11, 16, 22, 28])
# λ is chosen again from the best fit's residuals, and taken if it is this many times smaller.
LAM_CHANGE = 5
# Links need this much `HeldOut.evidence`, which noise reaches in about one run of twenty.
LEAST_EVIDENCE = 1.6
# Evidence from decorrelated responses is a second look, and counts this much to keep that rate.
SECOND_LOOK = 0.85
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
    """When a default path ends.

    ``n``, ``p`` and ``q`` are the data's sizes. A gain matters from ``absolute`` plus ``relative``
    times the score, and a loss of ``clear_loss`` times that needs no second step. ``rival`` is a
    score that another path reaches, and ``limit`` the one that this path tends to as μ vanishes,
    where they are known.
    """

    n: float
    p: float
    q: int
    absolute: float = 0.0
    relative: float = 0.0
    clear_loss: float = np.inf
    rival: float = np.inf
    limit: float = np.inf

    def resolution(self, score: float) -> float:
        """The least gain on ``score`` that matters."""
        return self.absolute + self.relative * abs(score)

    def __call__(self, steps: Sequence[Step]) -> bool:
        """Whether the path ends with the last of ``steps``."""
        last, record = steps[-1], 0
        if not np.isfinite(last.score):
            return True
        for k, step in enumerate(steps):
            if step.score < steps[record].score - self.resolution(step.score):
                record = k
        links, idle = last.count("links"), len(steps) - 1 - record
        if self.limit < np.inf:  # The score is bound for the limit, unless it finds better first.
            margin = self.resolution(last.score)
            arrived = abs(last.score - self.limit) <= margin
            beaten = min(steps[record].score, self.rival) <= self.limit + margin
            return arrived or (idle > 0 and beaten)
        # On spectra the score can rest for a decade of μ while a few links fit the baseline, and
        # then fall again. So a path ends only once new links have had their chance.
        most = self.q * min(self.n, self.p)
        richer = min(steps[record].count("links") + self.q * min(self.n / 5, 10), 0.7 * most)
        lost = last.score - steps[record].score > self.clear_loss * self.resolution(last.score)
        if (idle >= PATIENCE or lost) and links >= richer:
            return True
        if len(steps) < 3 or links < most / 4:
            return False
        before, gain = steps[-3].score - steps[-2].score, steps[-2].score - last.score
        return gain <= before and last.score - LOOKAHEAD * max(gain, 0) > self.rival


@dataclass
class Explorer:
    """Walks each path in μ once, and remembers it by its (λ, η, β)."""

    default_mus: Array
    grids: Grids
    n_jobs: int | None
    walked: dict[tuple[float, ...], list[Step]] = field(default_factory=dict)

    @property
    def steps(self) -> list[Step]:
        """Every step so far, the simplest models first."""
        return [step for key in sorted(self.walked) for step in self.walked[key]]

    @property
    def scored(self) -> list[list[Step]]:
        """The paths that have an optimum."""
        return [steps for steps in self.walked.values() if not math.isnan(steps[0].score)]

    def paths(
        self, lams: Iterable[float], etas: Iterable[float], ending: Ending, near: Step | None = None
    ) -> dict[tuple[float, ...], Path]:
        """The paths not yet walked. Default ones begin beside the step ``near``, if any."""
        paths: dict[tuple[float, ...], Path] = {}
        betas = self.grids.beta[::-1]
        for lam, eta, beta in product(lams, etas, betas):
            key = float(lam), float(eta), float(beta if eta else betas[0])
            mus = self.grids.mu if self.grids.mu is not None else self._mus(eta, ending, near)
            others = dict(zip(("lam", "eta", "beta"), key, strict=True))
            settings = [{"mu": mu, **others} for mu in mus.tolist()]
            if key not in self.walked:
                given = self.grids.mu is not None
                paths[key] = Path(settings) if given else Path(settings, ending, near)
        return paths

    def walk(self, folds: Sequence[Fold], paths: dict[tuple[float, ...], Path]) -> Step:
        """Walk ``paths`` in parallel, and return the best step so far."""
        if paths:
            self.walked.update(
                zip(paths, search(folds, [*paths.values()], self.n_jobs), strict=True)
            )
        return best(self.steps)

    def refine(self, folds: Sequence[Fold], top: Step, ending: Ending) -> None:
        """Try the μ halfway to a neighbour of ``top``, if a parabola promises a gain there."""
        steps = next(steps for steps in self.walked.values() if top in steps)
        if not 0 < (at := steps.index(top)) < len(steps) - 1:
            return
        near, far = sorted([steps[at - 1], steps[at + 1]], key=lambda step: step.score)
        halfway = (3 * near.score + 6 * top.score - far.score) / 8
        if halfway < top.score - ending.resolution(top.score) / 2:
            setting = top.setting | {"mu": math.sqrt(top.setting["mu"] * near.setting["mu"])}
            steps.insert(max(at, steps.index(near)), *descend(folds, Path([setting], start=top)))

    def _mus(self, eta: float, ending: Ending, near: Step | None) -> Array:
        mus = self.default_mus
        if near is not None:
            lead = LEAD_UP if eta > near.setting["eta"] else LEAD_DOWN
            mus = mus[max((mus > near.setting["mu"]).sum() - lead, 0) :]
        return mus[RIDGE_STEPS[len(mus) > RIDGE_STEPS]] if ending.limit < np.inf else mus


def cross_validate(
    explorer: Explorer,
    folds: Sequence[Fold],
    ending: Ending,
    ridge_eta: float,
    ridge_score: float,
    choose_lam: Callable[[Step | None], float],
) -> list[Step]:
    """Search, and return the steps to choose from. ``ridge_score`` is infinite if unknown.

    ``choose_lam`` gives λ from the residuals at a step, or from those of the ridge.
    """
    grids = explorer.grids
    lams = [choose_lam(None)] if grids.lam is None else list(grids.lam)
    if grids.eta is not None:
        top = explorer.walk(folds, explorer.paths(lams, grids.eta, ending))
    else:
        top = _climb(explorer, folds, ending, lams, ridge_eta, ridge_score)
    # Where a sparse fit is far better than the ridge, the ridge's residuals overstated λ.
    if grids.lam is None and top.score < (1 - RIDGE_MARGIN) * ridge_score:
        lam = choose_lam(top)
        if LAM_CHANGE * lam < lams[0]:
            explorer.walk(folds, explorer.paths([lam], [top.setting["eta"]], ending, top))
            lams = [lam]

    def candidates() -> list[Step]:
        return [step for step in explorer.steps if step.setting["lam"] in lams]

    if grids.mu is None:
        explorer.refine(folds, best(candidates()), ending)
    return candidates()


def _climb(
    explorer: Explorer,
    folds: Sequence[Fold],
    ending: Ending,
    lams: Sequence[float],
    ridge_eta: float,
    ridge_score: float,
) -> Step:
    """Walk the first values of η, and then the neighbours of the best, while that gains."""
    ladder, unknown = [ridge_eta * share for share in ETA_SHARES], np.isinf(ridge_score)
    first = [ridge_eta * share for share in FIRST]
    top = explorer.walk(folds, explorer.paths(lams, first, replace(ending, rival=ridge_score)))
    worst = max(best(steps).score for steps in explorer.scored)
    if worst < top.score + ALIKE * ending.resolution(top.score):
        ladder = [eta for eta in ladder if not first[0] < eta < first[1]]
    while True:
        racing, paths = replace(ending, rival=min(top.score, ridge_score)), {}
        if ridge_score <= (1 + RIDGE_MARGIN) * top.score:
            paths = explorer.paths(
                lams, [ridge_eta], replace(ending, rival=top.score, limit=ridge_score), top
            )
        at = ladder.index(top.setting["eta"])
        # A neighbour holds a better fit only if sparsity has added to what the ridge gains.
        sparse = unknown or top.score < ridge_score - ending.resolution(top.score)
        etas = ladder[max(at - 1, 0) : at + 2] if sparse else []
        before, top = top, explorer.walk(folds, explorer.paths(lams, etas, racing, top) | paths)
        if top.score >= before.score - ending.resolution(top.score):
            return top


def by_criterion(
    explorer: Explorer,
    fold: Fold,
    ending: Ending,
    eta_unit: float,
    choose_lam: Callable[[Step | None], float],
) -> None:
    """Search under an information criterion: first with no prior, then λ again, then η."""
    grids = explorer.grids
    lams = [choose_lam(None)] if grids.lam is None else list(grids.lam)
    etas = [0.0] if grids.eta is None else list(grids.eta)
    top = explorer.walk([fold], explorer.paths(lams, etas, ending))
    if grids.lam is None and LAM_CHANGE * (lam := choose_lam(top)) < lams[0]:
        top = explorer.walk([fold], explorer.paths([lam], [top.setting["eta"]], ending))
        lams = [top.setting["lam"]]
    if grids.eta is None:
        explorer.walk([fold], explorer.paths(lams, eta_unit * np.array(CRITERION_ETAS), ending))
