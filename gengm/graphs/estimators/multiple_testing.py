"""Graphs whose edges are the pairs that survive many tests of partial correlations."""

import math
import warnings

import numpy as np
from scipy import optimize, special, stats

from gengm._support.checks import as_count, check_between, check_size
from gengm._support.convergence import ConvergenceWarning
from gengm._support.kernels import kernel
from gengm._support.parallel import progress
from gengm._support.types import Array, Indices, Mask
from gengm.graphs.edges import edge_list, from_pairs
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.sample import Sample
from gengm.numerics.linalg import partial_correlations
from gengm.numerics.regression import DEPENDENT, eliminate, log_determinant

_FEWEST_PAIRS = 200
_QUICK_TESTS, _MOST_TESTS = 10**7, 10**9


class SchaferStrimmer(GraphEstimator):
    """Shrunken partial correlations, kept where the local false discovery rate is low.

    The null distribution is fitted to the smallest three quarters of the partial correlations,
    which takes a sparse graph and more than 20 columns. With fewer, the p-values come from the
    exact null of the unshrunken ones, ``κ = n − p + 1``, and the rates take every pair to be null
    a priori.

    Parameters
    ----------
    max_local_fdr : float
        A pair is an edge when its probability of being null is below this, or its p-value
        after Bonferroni's correction is below a quarter of this.
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.

    Attributes
    ----------
    shrinkage_ : float
        The weight of the identity in the correlation matrix.
    partial_correlations_, p_values_, q_values_, local_fdr_ : array, (p, p)
        For every pair. The diagonals are zero.
    kappa_, null_share_ : float
        The null's degrees of freedom, and the estimated share of pairs that are null.
    """

    def __init__(
        self,
        max_local_fdr: float = 0.2,
        *,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
    ) -> None:
        self.max_local_fdr = max_local_fdr
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples

    def _select(self, sample: Sample) -> Mask:
        check_between(self.max_local_fdr, "max_local_fdr", 0, 1)
        n, p, R = sample.n, sample.p, sample.correlation
        upper = np.triu_indices(p, 1)
        self.shrinkage_ = _shrinkage(sample)
        shrunk = (1 - self.shrinkage_) * R + self.shrinkage_ * np.eye(p)
        self.partial_correlations_ = partial_correlations(np.linalg.inv(shrunk))
        exact = math.comb(p, 2) < _FEWEST_PAIRS and n > p + 1 and log_determinant(R) > -math.inf
        if exact:
            squares = partial_correlations(np.linalg.inv(R))[upper] ** 2
            self.kappa_, self.null_share_ = n - p + 1.0, 1.0
        else:
            if math.comb(p, 2) < _FEWEST_PAIRS:
                warnings.warn(
                    f"{p} columns give too few pairs to fit a null distribution reliably, and the "
                    "exact one needs more rows and no collinear columns. Prefer "
                    "PartialCorrelations.",
                    stacklevel=3,
                )
            squares = self.partial_correlations_[upper] ** 2
            self.kappa_, self.null_share_ = _fit_null(squares)
        p_values = special.betaincc(0.5, (self.kappa_ - 1) / 2, squares)
        rates = _rates(p_values, self.null_share_, fitted=not exact)
        self.p_values_, self.q_values_, self.local_fdr_ = (
            from_pairs(values, p) for values in (p_values, *rates)
        )
        # The fitted rate looks at the gap to the next p-value, so it misses the last clear edge.
        clear = len(p_values) * p_values < self.max_local_fdr / 4
        return from_pairs((rates[1] < self.max_local_fdr) | clear, p)

    def _weights(self) -> Array:
        return self.partial_correlations_

    def _evidence(self) -> dict[str, Array]:
        rates = {"p_value": self.p_values_, "q_value": self.q_values_, "local_fdr": self.local_fdr_}
        return {name: matrix[self._ends] for name, matrix in rates.items()}


def _shrinkage(sample: Sample) -> float:
    """The estimated variance of the correlations over their sum of squares."""
    pairs = sample.correlation[np.triu_indices(sample.p, 1)] ** 2
    signal = 2 * pairs.sum()
    if sample.is_plain:
        squares = sample.columns**2
        fourth = np.sum(squares.sum(axis=1) ** 2) - np.sum(squares**2)
        noise = (len(squares) * fourth - signal) / (sample.n - 1)
    else:  # What Gaussian rows would give.
        noise = 2 * np.sum(1 + pairs) / (sample.n - 1)
    return max(float(noise / signal), DEPENDENT) if noise < signal else 1.0


def _fit_null(squares: Array) -> tuple[float, float]:
    """κ and η₀ of ``r² ~ Beta(½, (κ−1)/2)``, by maximum likelihood on the smaller ``|r|``."""
    cutoff = np.quantile(np.sqrt(squares), 0.75) ** 2
    if cutoff == 0:
        return 3.0, 1.0  # Total shrinkage: every p-value is 1, whatever κ is.
    below = squares <= cutoff
    mean_log = np.log1p(-squares[below]).mean()

    def loss(log_shape: float) -> float:
        shape = math.exp(log_shape)
        mass = special.betainc(0.5, shape, cutoff)
        return special.betaln(0.5, shape) + math.log(mass) - (shape - 1) * mean_log

    # The shape is of the order of 1/cutoff.
    bounds = -math.log(cutoff) + np.array([-8.0, 8.0])
    shape = math.exp(optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-9}).x)
    # A fitted share of 1 would bar every edge, however clear, so the clear ones are taken off.
    unclear = stats.false_discovery_control(special.betaincc(0.5, shape, squares)) > 0.05
    share = below.mean() / special.betainc(0.5, shape, cutoff)
    return 2 * shape + 1, float(min(share, unclear.mean()))


def _rates(p_values: Array, null_share: float, fitted: bool) -> tuple[Array, Array]:
    """q-values and local false discovery rates, from Grenander's estimate of the density."""
    t, where, counts = np.unique(np.maximum(p_values, 1e-300), False, True, True)
    cdf = counts.cumsum() / counts.sum()
    if fitted:  # As in R's fdrtool, the distribution is made to agree with the fitted null.
        upper = 1 - null_share * (1 - t)
        cdf = np.append(np.clip(cdf, null_share * t, upper)[:-1], upper[-1])
    widths, rises = np.diff(t, prepend=0), np.diff(cdf, prepend=0)
    density = optimize.isotonic_regression(rises / widths, weights=widths, increasing=False).x
    q_values = null_share * t / np.cumsum(density * widths)
    # fdrtool reads the slope after each point, which is too crude for few pairs.
    slopes = np.append(density[1:], 0) if fitted else density
    return np.minimum(q_values, 1)[where], (null_share / np.maximum(slopes, null_share))[where]


class WilleBuhlmann(GraphEstimator):
    """The 0–1 graph: pairs that stay correlated given no other column, and given any single one.

    It equals the graph of the precision matrix on forests, and usually contains it otherwise.

    Parameters
    ----------
    level : float
        The false discovery rate of Benjamini and Hochberg's adjustment.
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.

    Attributes
    ----------
    p_values_, q_values_ : array, (p, p)
        Each pair's largest p-value, before and after the adjustment. The diagonals are zero.
    """

    def __init__(
        self,
        level: float = 0.05,
        *,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
    ) -> None:
        self.level = level
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples

    def _select(self, sample: Sample) -> Mask:
        check_between(self.level, "level", 0, 1)
        p_values = 2 * stats.norm.sf(zero_one_scores(sample))
        q_values = stats.false_discovery_control(p_values)
        self.p_values_, self.q_values_ = (from_pairs(v, sample.p) for v in (p_values, q_values))
        return from_pairs(q_values <= self.level, sample.p)

    def _evidence(self) -> dict[str, Array]:
        return {"p_value": self.p_values_[self._ends], "q_value": self.q_values_[self._ends]}


def zero_one_scores(sample: Sample) -> Array:
    """Each pair's smallest ``z`` given no column or one, for the upper triangle row by row."""
    scores = _fisher_z(sample.correlation[np.triu_indices(sample.p, 1)], sample.n)
    if sample.p == 2:
        return scores
    columns = progress(range(sample.p), "Testing pairs")
    weakest = np.concatenate([_weakest_given_one(sample.correlation, a) for a in columns])
    return np.minimum(scores, _fisher_z(weakest, sample.n - 1))


def _fisher_z(r: Array, rows: int) -> Array:
    return math.sqrt(rows - 3) * np.arctanh(np.minimum(np.abs(r), 1 - DEPENDENT))


@kernel
def _weakest_given_one(R: Array, a: int) -> Array:
    """The least ``|r(a, b)|`` given any one column, for each ``b`` after ``a``."""
    p = len(R)
    weakest = np.ones(p - a - 1)
    for b in range(a + 1, p):
        square = 1.0
        for c in range(p):
            # Nothing is left of a given itself or a copy, so those are passed over.
            left = (1 - R[a, c] ** 2) * (1 - R[b, c] ** 2)
            shared = (R[a, b] - R[a, c] * R[b, c]) ** 2
            if shared < square * left and left > DEPENDENT:
                square = shared / left
        weakest[b - a - 1] = np.sqrt(square)
    return weakest


class PCSkeleton(GraphEstimator):
    """The skeleton of the stable PC algorithm, which does not depend on the order of the columns.

    A pair is cut once it looks independent given some set of either end's neighbours. The result
    estimates a directed graph's skeleton: it omits the pairs that only a common child connects.

    Parameters
    ----------
    level : float
        The level of each test.
    max_order : int, optional
        The largest conditioning set. By default the search goes on until no set is left, or warns
        and stops before an order that could take more than ten million tests.
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.

    Attributes
    ----------
    order_ : int
        The largest size of conditioning set that was tried.
    """

    def __init__(
        self,
        level: float = 0.01,
        max_order: int | None = None,
        *,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
    ) -> None:
        self.level = level
        self.max_order = max_order
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples

    def _select(self, sample: Sample) -> Mask:
        check_between(self.level, "level", 0, 1)
        last = sample.n - 4
        if self.max_order is not None:
            last = min(last, as_count(self.max_order, "max_order", least=0))
        # |r| must pass this at each order, for z = √(n − order − 3)·atanh|r| to be significant.
        bars = np.tanh(stats.norm.isf(self.level / 2) / np.sqrt(sample.n - 3 - np.arange(last + 1)))
        R = sample.correlation
        adjacency = (np.abs(R) > bars[0]) & ~np.eye(sample.p, dtype=bool)
        self.order_ = 0
        while self.order_ < last and self._goes_on(adjacency.sum(axis=1).tolist(), self.order_ + 1):
            self.order_ += 1
            frozen = [np.flatnonzero(row) for row in adjacency]
            for a, b in progress(edge_list(adjacency), f"Tests of order {self.order_}"):
                adjacency[a, b] = adjacency[b, a] = not any(
                    _separates(R, a, b, frozen[i][frozen[i] != j], self.order_, bars[self.order_])
                    for i, j in ((a, b), (b, a))
                )
        return adjacency

    def _goes_on(self, degrees: list[int], order: int) -> bool:
        tests = sum(d * math.comb(d - 1, order) for d in degrees if d)
        if order == 1:  # Polynomial, and most pairs fall at an early test.
            return tests > 0
        if self.max_order is not None:
            check_size(tests, f"tests of order {order}", _MOST_TESTS, f"Set max_order={order - 1}.")
        elif tests > _QUICK_TESTS:
            warnings.warn(
                f"The search stopped before order {order}, which could take {tests:,} tests, so "
                "some edges may be superfluous. Set max_order to go on, or to accept this.",
                ConvergenceWarning,
                stacklevel=4,
            )
            return False
        return tests > 0


@kernel
def _separates(R: Array, a: int, b: int, pool: Indices, k: int, bar: float) -> bool:
    """Whether some ``k`` members of ``pool`` bring ``|r(a, b)|`` down to ``bar``."""
    picks, order = np.arange(k), np.full(k + 2, a)
    order[k + 1] = b
    while len(pool) >= k:
        for i in range(k):
            order[i] = pool[picks[i]]
        block = eliminate(R, order, k)
        left = block[k, k], block[k + 1, k + 1]
        if min(left) > DEPENDENT and block[k, k + 1] ** 2 <= bar**2 * left[0] * left[1]:
            return True
        i = k - 1
        while i >= 0 and picks[i] == len(pool) - k + i:
            i -= 1
        if i < 0:
            break
        picks[i] += 1
        for j in range(i + 1, k):
            picks[j] = picks[j - 1] + 1
    return False
