"""The choice of the graphical lasso's penalty: the default grid and the three criteria."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.parallel import progress
from gengm._support.seeds import as_generator
from gengm._support.types import Array, Indices
from gengm.graphs.lasso.blocks import Lasso, Solutions
from gengm.graphs.lasso.ebic import SLACK, ExtendedBIC
from gengm.graphs.subsets import Subsets, subsample
from gengm.numerics.gaussian import mean_log_density
from gengm.numerics.linalg import correlation
from gengm.solvers.columns.components import take
from gengm.tuning.search import Fold, Outcome, Path, Setting, Step, best, descend

# Shares of the largest penalty: 20 in the first decade, where graphs change fastest, then 10 each.
GRID = np.concatenate([np.logspace(0, -1, 21), np.logspace(-1.1, -4, 30)])
DENSE_GRID = np.logspace(2, -4, 25)  # A penalty that removes no edge has no largest alpha.
_PATIENCE = 10 ** (1 / 3)  # The default grid ends when so large a fall has brought no gain.
_SUBSAMPLES = 20  # As in Liu, Roeder and Wasserman (2010).


def default_grid(lasso: Lasso) -> Array:
    """`GRID`, with more penalties wherever one step would triple the pairs that can be edges.

    Strong correlations crowd together below 1, and all the sparse graphs lie among them.
    """
    grid, thresholds = lasso.largest_alpha * GRID, np.sort(lasso.thresholds)
    reached = len(thresholds) - np.searchsorted(thresholds, grid, side="right")
    counts = (lasso.p * 2 ** np.arange(-1, 15, 0.5)).astype(int)
    counts = counts[counts < reached[-1]]
    after = np.searchsorted(reached, counts, side="right")
    sudden = reached[after] > 3 * np.maximum(reached[after - 1], lasso.p / 2)
    extra = thresholds[-1 - counts[sudden]]
    return np.unique(np.append(grid, extra[extra > grid[-1]]))[::-1]


def by_ebic(lasso: Lasso, grid: Array | None, score: ExtendedBIC) -> tuple[list[Step], Step]:
    """The path on all rows, and its step of least extended BIC."""

    def judge(fit: Solutions) -> Outcome:
        value, exact = score(fit)
        return outcome(fit, value, exact=exact)

    def hopeless(steps: Sequence[Step]) -> bool:
        last, lowest = steps[-1], _lowest(steps)
        if last.count("n_edges") > lasso.p:  # From here on, solves only get dearer.
            added = last.count("n_edges") - lowest.count("n_edges")
            lost = last.score - lowest.score > added * score.charge / 2 > 0
            if last.score > steps[0].score or (lost and last.setting["alpha"] < score.weak):
                return True
        return last.score == math.inf or _no_gain(steps)

    steps = _descend([Fold(partial(_walk, lasso, judge))], lasso, grid, hopeless)
    if (chosen := _lowest(steps)).score == math.inf:
        raise Refusal(
            "Every graph on this grid has too many edges for the rows, and so has no extended "
            "BIC. Add larger values of alpha, or use criterion='cv'."
        )
    return steps, chosen


def by_cv(
    lasso: Lasso, grid: Array | None, subsets: Subsets, splits: list[tuple[Indices, Indices]]
) -> tuple[list[Step], Step]:
    """The path in each of the ``splits``, and the step that gives held-out rows most likelihood."""

    def judge(test: Indices, mean: Array, fit: Solutions) -> Outcome:
        parts = [(members, solution.precision) for members, solution in fit.parts]
        if subsets.sample.latent is not None:  # No row shows these variables, but moments do.
            S = subsets.moments(test)[0]
            losses = (np.vdot(take(S, at), K) - np.linalg.slogdet(K)[1] for at, K in parts)
            return outcome(fit, float(sum(losses)))
        rows = subsets.rows[test] - mean
        constant = np.count_nonzero(~np.isnan(rows)) / len(rows) * math.log(2 * math.pi)
        return outcome(fit, -2 * log_density(rows, parts) - constant)

    folds = []
    for train, test in splits:
        S, mean = subsets.moments(train)
        folds.append(Fold(partial(_walk, lasso.on(S), partial(judge, test, mean)), len(test)))
    steps = _descend(folds, lasso, grid, _no_gain)
    return steps, _lowest(steps)


def by_stars(
    lasso: Lasso, grid: Array | None, subsets: Subsets, level: float, random_state: Any
) -> tuple[list[Step], Step]:
    """The path on subsamples of the rows, and the last step whose instability is within ``level``.

    The instability is the mean over pairs of ``2θ(1 − θ)``, where ``θ`` is the edge's frequency.
    """
    sample, p, rng = subsets.sample, lasso.p, as_generator(random_state)
    n, pairs = len(sample.columns), math.comb(p, 2)
    worth = n if sample.blocks is None else sample.n
    size = max(int(min(10 * math.sqrt(worth), 0.8 * worth) * (n / worth)), 2)
    matrices = [subsets.moments(subsample(sample, size, rng))[0] for _ in range(_SUBSAMPLES)]
    lassos = [lasso.on(correlation(S) if lasso.settings.standardize else S) for S in matrices]

    def walk(settings: Sequence[Setting], _: Any) -> Iterator[Outcome]:
        for fits in zip(*(_fits(each, settings) for each in lassos), strict=True):
            codes = np.concatenate([fit.edges[0] * p + fit.edges[1] for fit in fits])
            shares = np.unique(codes, return_counts=True)[1] / len(fits)
            worst = max(fits, key=lambda fit: fit.gap)
            instability = float(2 * shares @ (1 - shares) / pairs)
            yield Outcome(instability, {"n_edges": shares.sum()}, worst.gap, worst.failure)

    def unstable(steps: Sequence[Step]) -> bool:
        # Among few columns, true edges that enter together pass the level for a step or two.
        return steps[-1].score > level and steps[-1].count("n_edges") > min(2 * p, pairs / 2)

    if grid is None:
        grid = default_grid(max(lassos, key=lambda each: each.largest_alpha))
    steps = descend([Fold(_shown(walk))], Path([{"alpha": alpha} for alpha in grid], unstable))
    stable = [step for step in steps if step.score <= level]
    return steps, stable[-1] if stable else best(steps[:1])


def outcome(fit: Solutions, loss: float = math.nan, **counts: float) -> Outcome:
    """One fit as the search records it. One that has no bound has no score."""
    loss = loss if fit.gap < math.inf else math.nan
    return Outcome(loss, {"n_edges": len(fit.edges[0]), **counts}, fit.gap, fit.failure, fit)


def log_density(centred: Array, parts: Iterable[tuple[Indices, Array]]) -> float:
    """The mean log-density of ``centred`` rows under a precision with the blocks ``parts``."""
    return sum(mean_log_density(centred[:, members], K) for members, K in parts)


def _fits(lasso: Lasso, settings: Iterable[Setting]) -> Iterator[Solutions]:
    fit = None
    for setting in settings:
        yield (fit := lasso.solve(setting["alpha"], fit, SLACK))


def _walk(
    lasso: Lasso, judge: Callable[[Solutions], Outcome], settings: Sequence[Setting], _: Any
) -> Iterator[Outcome]:
    return map(judge, _fits(lasso, settings))


def _shown(walk: Any) -> Any:
    return lambda settings, start: progress(walk(settings, start), "Choosing alpha")


def _descend(folds: list[Fold], lasso: Lasso, grid: Array | None, stop: Any) -> list[Step]:
    """Walk the user's ``grid`` to its end, or the default one until ``stop``."""
    settings = [{"alpha": alpha} for alpha in (default_grid(lasso) if grid is None else grid)]
    folds = [Fold(_shown(folds[0].walk), folds[0].weight), *folds[1:]]
    return descend(folds, Path(settings, stop if grid is None else None))


def _lowest(steps: Sequence[Step]) -> Step:
    """Of the penalties that give one graph, the smallest shrinks its edges least."""
    return best(steps[::-1])


def _no_gain(steps: Sequence[Step]) -> bool:
    if math.isnan(steps[-1].score):
        return True
    return _lowest(steps).setting["alpha"] > _PATIENCE * steps[-1].setting["alpha"]
