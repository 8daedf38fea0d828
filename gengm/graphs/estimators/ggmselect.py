"""Giraud, Huet and Verzelen's GGMselect: one criterion, minimised over data-driven families."""

import heapq
import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import networkx as nx
import numpy as np
from scipy import optimize, special

from gengm._support.checks import check_between, check_choice
from gengm._support.errors import Refusal
from gengm._support.parallel import progress
from gengm._support.types import Array, Mask
from gengm.graphs.edges import edge_list, flip
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.estimators.multiple_testing import zero_one_scores
from gengm.graphs.estimators.neighbourhood import best_neighbourhoods, is_quick
from gengm.graphs.homotopy import lasso_path
from gengm.graphs.sample import Sample
from gengm.numerics.regression import log_determinant, residual_variance

_FAMILIES = ("QE", "C01", "LA")
_MOST_OPTIONAL_EDGES = 20
_HOPELESS = 1.05  # A path ends once a floor on its criterion is this many times the best so far.
Pair = tuple[int, int]


class GGMSelect(GraphEstimator):
    """Minimise ``Σ_a RSS(a | neighbours)·(1 + pen(d_a)/(n − d_a))`` over a family of graphs.

    Parameters
    ----------
    family : {"auto", "QE", "C01", "LA"} or a sequence of the last three
        ``"QE"``: the graphs between the AND and the OR of each column's best neighbourhood.
        ``"C01"``: pairs added in the order of their evidence in `WilleBuhlmann`.
        ``"LA"``: the AND graphs along the columns' lasso paths.
        ``"auto"`` takes all three, leaving out QE beyond about 200 columns.
    K : float
        The factor on the penalty, above 1. A larger one gives a sparser graph.
    standardize : bool
        Give every column the same weight in the sum. Without it, as in R, the result depends on
        the units.
    max_degree : int or array (p,), optional
        The most neighbours of any column, or of each. By default 3 for QE and ``n/3`` otherwise.
        It is never above ``min(n − 3, p − 1)``.
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.

    Attributes
    ----------
    criterion_ : float
    family_ : str
        The family that the graph came from.
    criteria_ : dict
        The minimum within each family.
    local_ : bool
        True if the QE family was too large to enumerate, and was searched an edge at a time.
    """

    def __init__(
        self,
        family: Any = "auto",
        K: float = 2.5,
        standardize: bool = True,
        *,
        max_degree: Any = None,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
    ) -> None:
        self.family = family
        self.K = K
        self.standardize = standardize
        self.max_degree = max_degree
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples

    def _select(self, sample: Sample) -> Mask:
        check_between(self.K, "K", 1)
        n, p = sample.n, sample.p
        variances = np.ones(p) if self.standardize else sample.scale**2
        graphs, self.criteria_, self.local_ = {}, {}, False
        for family in progress(self._families(sample), "Searching families"):
            caps = self._caps(sample, family)
            degrees = np.arange(caps.max() + 1)
            factors = 1 + ggmselect_penalty(n, p, caps.max(), self.K) / (n - degrees)
            factors = np.where(degrees <= caps[:, None], n * np.outer(variances, factors), np.inf)
            criterion = _Criterion(sample, factors)
            if family == "QE":
                graphs[family], self.local_ = _quasi_exhaustive(criterion)
            else:
                flips = _by_evidence(sample) if family == "C01" else _along_lasso_paths(sample)
                graphs[family] = _best_on_the_way(criterion, flips)
            self.criteria_[family] = criterion.total(graphs[family], range(p))
        self.family_ = min(self.criteria_, key=self.criteria_.__getitem__)
        self.criterion_ = self.criteria_[self.family_]
        return graphs[self.family_]

    def _families(self, sample: Sample) -> list[str]:
        if isinstance(self.family, str) and self.family == "auto":
            quick = is_quick(sample.p, int(self._caps(sample, "QE").max()))
            return list(_FAMILIES if quick else _FAMILIES[1:])
        families = np.ravel(self.family).tolist()
        for family in families or [self.family]:
            check_choice(family, "family", _FAMILIES)
        # QE goes first, so that it can refuse before any work is done.
        return [family for family in _FAMILIES if family in families]

    def _caps(self, sample: Sample, family: str) -> Any:
        default = 3 if family == "QE" else sample.n // 3
        caps = np.asarray(default if self.max_degree is None else self.max_degree)
        if caps.dtype.kind not in "iu" or caps.shape not in ((), (sample.p,)) or caps.min() < 1:
            raise Refusal(
                f"max_degree must be a positive integer, or {sample.p} of them, but is "
                f"{self.max_degree!r}."
            )
        return np.minimum(caps, np.full(sample.p, min(sample.n - 3, sample.p - 1)))


def ggmselect_penalty(n: int, p: int, max_degree: int, K: float = 2.5) -> Array:
    """GGMselect's ``pen(d)`` for ``d = 0 … max_degree``; infinite where it overflows."""
    penalty = np.full(max_degree + 1, np.inf)
    penalty[0] = 0.0
    for d in range(1, max_degree + 1):
        # As in R, the binomial stops at its peak, so that the penalty keeps growing.
        peak = min(d, p / 2)
        log_sets = -math.log(p) - special.betaln(peak + 1, p - peak)
        x = _edkhi(d + 1, n - d - 1, math.exp(-log_sets) / (d + 1) ** 2)
        if x == math.inf:
            break
        penalty[d] = K * (n - d) / (n - d - 1) * x
    return penalty


@lru_cache(maxsize=10_000)  # Each family, and each subsample, asks for the same values.
def _edkhi(D: int, N: int, q: float) -> float:
    """The ``x`` at which ``E(χ²_D − x·χ²_N/N)₊ / D = q``."""

    def excess(x: float) -> float:
        second = x / D * special.fdtrc(D, N + 2, (N + 2) * x / (N * D))
        return special.fdtrc(D + 2, N, x / (D + 2)) - second - q

    high = 1.0
    while excess(high) > 0 and high < 1e15:
        high *= 2
    if q < 1e-280 or high >= 1e15:
        return math.inf
    return optimize.brentq(excess, 0, high)


class _Criterion:
    """The sum of ``(1 − R²)·factors[a, d_a]``, which is infinite for a degree above its cap."""

    def __init__(self, sample: Sample, factors: Array) -> None:
        self.sample, self.factors = sample, factors

    def factor(self, a: int, row: Mask) -> float:
        degree = np.count_nonzero(row)
        return self.factors[a, degree] if degree < self.factors.shape[1] else math.inf

    def term(self, a: int, row: Mask) -> float:
        factor = self.factor(a, row)
        if factor == math.inf:
            return factor
        return float(factor * max(residual_variance(self.sample.correlation, a, row), 1e-12))

    def total(self, adjacency: Mask, nodes: Iterable[int]) -> float:
        return sum(self.term(a, adjacency[a]) for a in nodes)


def _by_evidence(sample: Sample) -> Iterator[Pair]:
    scores = zero_one_scores(sample)
    a, b = np.triu_indices(sample.p, 1)
    for k in np.argsort(-scores, kind="stable"):
        yield a[k], b[k]


def _along_lasso_paths(sample: Sample) -> Iterator[Pair]:
    """The pairs that join or leave the AND graph as the penalty falls."""
    p = sample.p
    paths = [lasso_path(sample.correlation, a, min(sample.n, p - 1)) for a in range(p)]
    selected = np.zeros((p, p), dtype=bool)
    for _, a, b, enters in heapq.merge(*paths, key=lambda event: -event[0]):
        selected[a, b] = enters
        if selected[b, a]:
            yield a, b


def _best_on_the_way(criterion: _Criterion, flips: Iterable[Pair]) -> Mask:
    """The best graph met while flipping pairs, until a degree passes its cap or none can win."""
    p = criterion.sample.p
    adjacency = np.zeros((p, p), dtype=bool)
    terms = criterion.factors[:, 0].copy()
    least, made, best = terms.sum(), [], 0
    # No neighbourhood leaves less than all the columns do, which rules most dense graphs out.
    R = criterion.sample.correlation
    regular = criterion.sample.n > p and log_determinant(R) > -math.inf
    floors = 1 / np.linalg.inv(R).diagonal() if regular else np.zeros(p)
    stale: set[int] = set()
    lowest = floors * criterion.factors[:, 0]
    for a, b in flips:
        flip(adjacency, a, b)
        made.append((a, b))
        factors = [criterion.factor(c, adjacency[c]) for c in (a, b)]
        if math.inf in factors:
            break
        for c, factor in zip((a, b), factors, strict=True):
            terms[c] = lowest[c] = floors[c] * factor
        # The degrees alone now lose, by a margin that the few edges which leave a path cannot undo.
        if lowest.sum() > _HOPELESS * least:
            break
        stale |= {a, b}
        while stale and terms.sum() < least:
            c = stale.pop()
            terms[c] = criterion.term(c, adjacency[c])
        if terms.sum() < least:
            least, best = terms.sum(), len(made)
    adjacency[:] = False
    for a, b in made[:best]:
        flip(adjacency, a, b)
    return adjacency


def _quasi_exhaustive(criterion: _Criterion) -> tuple[Mask, bool]:
    """The best graph of the QE family, and whether some part of it was searched only locally."""
    way_out = "Lower max_degree, or use family=('C01', 'LA')."
    selected = best_neighbourhoods(criterion.sample, criterion.factors, way_out)
    adjacency, local = selected & selected.T, False
    optional = nx.Graph(edge_list(selected ^ selected.T))
    # The criterion is a sum over nodes, so optional edges that share no node do not interact.
    for nodes in nx.connected_components(optional):
        pairs = list(optional.edges(nodes))
        if len(pairs) <= _MOST_OPTIONAL_EDGES:
            _enumerate(criterion, adjacency, nodes, pairs)
        else:
            _step(criterion, adjacency, pairs)
            local = True
    return adjacency, local


def _enumerate(criterion: _Criterion, adjacency: Mask, nodes: set[int], pairs: list[Pair]) -> None:
    total = np.zeros((2,) * len(pairs))  # An axis for each pair: out or in.
    for a in nodes:
        ends = [sum(pair) - a for pair in pairs if a in pair]
        row, terms = adjacency[a].copy(), []
        for choice in np.ndindex((2,) * len(ends)):
            row[ends] = choice
            terms.append(criterion.term(a, row))
        total += np.reshape(terms, [1 + (a in pair) for pair in pairs])
    for (a, b), chosen in zip(pairs, np.unravel_index(total.argmin(), total.shape), strict=True):
        adjacency[a, b] = adjacency[b, a] = chosen


def _step(criterion: _Criterion, adjacency: Mask, pairs: list[Pair]) -> None:
    def change(pair: Pair) -> float:
        before = criterion.total(adjacency, pair)
        flip(adjacency, *pair)
        after = criterion.total(adjacency, pair)
        flip(adjacency, *pair)
        return after - before

    while change(pair := min(pairs, key=change)) < 0:
        flip(adjacency, *pair)
