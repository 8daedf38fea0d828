"""The graph of highest likelihood after a charge for each edge."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from gengm._support.arrays import Array, Mask
from gengm._support.checks import check_between, check_choice, check_size
from gengm._support.linalg import partial_correlations
from gengm._support.regression import DEPENDENT, log_determinant
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.likelihood import fit_sample, fitted_correlation
from gengm.graphs.sample import Sample, flip, from_pairs

_MOST_GRAPHS = 2**21  # Seven nodes.


class PenalisedLikelihood(GraphEstimator):
    """Minimise ``n·logdet Σ̂_G + 4K·|E|·log p`` over the graphs whose fit exists.

    Parameters
    ----------
    K : float
        At 1, an edge costs about as much as the best false edge gains.
    search : {"auto", "exhaustive", "local"}
        ``"exhaustive"`` finds the best of all graphs, on at most 7 columns. ``"local"`` adds or
        removes one edge at a time until no such move helps. ``"auto"`` is exhaustive up to 6.

    Attributes
    ----------
    local_ : bool
        True if the graph is only known to be better than those one edge away.
    criterion_ : float
        The minimum, for standardised columns.
    covariance_, precision_ : array, (p, p)
        The certified fit of the graph, in the units of the data.
    """

    def __init__(self, K: float = 1.0, search: str = "auto") -> None:
        self.K = K
        self.search = search

    def _select(self, sample: Sample) -> Mask:
        check_between(self.K, "K", 0)
        check_choice(self.search, "search", ("auto", "exhaustive", "local"))
        self.local_ = self.search == "local" or (self.search == "auto" and sample.p > 6)
        if not self.local_:
            check_size(2 ** math.comb(sample.p, 2), "graphs", _MOST_GRAPHS, "Use search='local'.")
        charge = 4 * self.K * math.log(sample.p) / sample.n
        value, adjacency = _climb(sample.correlation, charge)
        if not self.local_:
            value, adjacency = _branch_and_bound(sample.correlation, charge, (value, adjacency))
        fit = fit_sample(sample, adjacency)
        self.criterion_ = sample.n * value
        self.covariance_, self.precision_ = fit.covariance, fit.precision
        return adjacency

    def _weigh(self, sample: Sample, adjacency: Mask) -> Array:
        return partial_correlations(self.precision_)


def _climb(R: Array, charge: float) -> tuple[float, Mask]:
    W: Array = np.eye(len(R))
    adjacency, value = np.zeros(R.shape, dtype=bool), 0.0
    # A flip that failed waits until the others are spent. The last round tries them all.
    waiting: set[tuple[int, int]] = set()
    while True:
        had_waiting = bool(waiting)
        for pair in _promising_flips(R, W, adjacency, charge):
            if pair in waiting:
                continue
            other = flip(adjacency.copy(), *pair)
            cost = charge * other.sum() / 2
            fitted = fitted_correlation(R, other, ceiling=value - cost)
            if fitted is not None and -math.inf < log_determinant(fitted) + cost < value - 1e-6:
                adjacency, W, value = other, fitted, log_determinant(fitted) + cost
                break
            waiting.add(pair)
        else:
            if not had_waiting:
                return value, adjacency
            waiting.clear()


def _promising_flips(
    R: Array, W: Array, adjacency: Mask, charge: float
) -> Iterator[tuple[int, int]]:
    """The pairs whose flip is not proved useless, the surest first.

    The fit has the largest determinant that its edges allow. Changing ``W_ab`` alone, to suit
    the flipped graph, therefore gives a floor on that graph's ``logdet``.
    """
    upper, precision = np.triu_indices(len(R), 1), np.linalg.inv(W)
    r, w, joined = R[upper], W[upper], adjacency[upper]
    inflation = np.outer(precision.diagonal(), precision.diagonal())[upper]
    removal = -np.log1p(-np.minimum(partial_correlations(precision)[upper] ** 2, 1 - DEPENDENT))
    hopeful = np.where(joined, removal < charge, (r - w) ** 2 * inflation > -math.expm1(-charge))
    # A new edge gains at least what refitting the pair's own distribution gains.
    r_left, w_left = np.maximum(1 - r**2, DEPENDENT), np.maximum(1 - w**2, DEPENDENT)
    sure = 2 * (1 - r * w) / w_left - 2 - np.log(r_left / w_left)
    promise = np.where(joined, charge - removal, sure - charge)
    hopeful = np.flatnonzero(hopeful & (r_left > DEPENDENT))
    for k in hopeful[np.argsort(-promise[hopeful], kind="stable")]:
        yield upper[0][k], upper[1][k]


def _branch_and_bound(R: Array, charge: float, best: tuple[float, Mask]) -> tuple[float, Mask]:
    """Remove edges from the complete graph in every way that could still beat ``best``."""
    pairs = list(combinations(range(len(R)), 2))

    def visit(adjacency: Mask, first: int, kept: int) -> None:
        nonlocal best
        # Removing an edge never lowers logdet, so this is a floor for every subgraph.
        floor = log_determinant(fitted_correlation(R, adjacency, best[0] - charge * kept))
        if -math.inf < (score := floor + charge * adjacency.sum() / 2) < best[0]:
            best = score, adjacency
        for k in range(first, len(pairs)):
            if floor + charge * (kept + k - first) < best[0]:
                visit(flip(adjacency.copy(), *pairs[k]), k + 1, kept + k - first)

    visit(from_pairs(np.ones(len(pairs), dtype=bool), len(R)), 0, 0)
    return best
