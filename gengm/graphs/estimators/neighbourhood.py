"""Graphs assembled from a sparse regression of each column on the others."""

import math

import numpy as np
from scipy import special

from gengm._support.checks import as_count, check_between, check_choice, check_size
from gengm._support.parallel import progress
from gengm._support.types import Array, Mask
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.sample import Sample
from gengm.inference.subsets import MOST_SUBSETS, best_subsets, count_subsets
from gengm.numerics.box_lasso import lassos
from gengm.problem import Problem
from gengm.solvers import solve
from gengm.solvers.solution import Solution

_RULES = {"and": np.logical_and, "or": np.logical_or}
_BATCH = 100  # The regressions that share one certificate.


class NeighbourhoodLasso(GraphEstimator):
    """Meinshausen and Bühlmann's method: a certified lasso for each standardised column.

    Column ``a`` minimises ``‖X_a − X_{−a}θ‖²/(2n) + α·‖θ‖₁``.

    Parameters
    ----------
    alpha : float, optional
        By default each column's penalty is its own residual standard deviation, estimated with
        it (the scaled lasso), times the correlation that chance exceeds in one table of twenty.
    rule : {"or", "and"}
        Join two columns when either selects the other, or only when both do.
    tol : float
        The duality gap to prove for each regression.
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.

    Attributes
    ----------
    coef_ : array, (p, p)
        Row ``a`` is the regression of column ``a``, on the standardised scale.
    alpha_ : array, (p,)
        Each column's penalty.
    dual_gap_ : float
        A proved bound on the gap of every regression.
    """

    def __init__(
        self,
        alpha: float | None = None,
        rule: str = "or",
        *,
        tol: float = 1e-8,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.rule = rule
        self.tol = tol
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples

    def _select(self, sample: Sample) -> Mask:
        check_choice(self.rule, "rule", _RULES)
        if self.alpha is not None:
            check_between(self.alpha, "alpha", 0)
        n, p, R = sample.n, sample.p, sample.correlation
        chance = math.sqrt(special.betainccinv(0.5, (n - 2) / 2, 0.05 / math.comb(p, 2)))
        self.coef_, self.alpha_ = np.zeros((p, p)), np.full(p, float(self.alpha or chance))
        self.dual_gap_ = 0.0
        rows = sample.root if n > 4 * p or not sample.is_plain else sample.columns
        Z, room = rows * math.sqrt(len(rows)), np.empty(p * p)
        for first in progress(range(0, p, _BATCH), "Regressing columns"):
            batch = slice(first, first + _BATCH)
            lassos(R, first, self.alpha_[batch], self.alpha is None, self.coef_[batch], room)
            solution = self._certified(Z, batch)
            self.coef_[batch] = 0.0 - solution.direct_links
            self.dual_gap_ = max(self.dual_gap_, solution.gap)
        return _RULES[self.rule](self.coef_ != 0, self.coef_.T != 0)

    def _certified(self, Z: Array, batch: slice) -> Solution:
        # With the precision held at I, the objective of `Problem` is twice the sum of the lassos',
        # plus a constant. `solve` finishes any regression that the first pass left unfinished.
        B = self.coef_[batch]
        mu, identity = np.repeat(2 * self.alpha_[batch, None], B.shape[1], axis=1), np.eye(len(B))
        np.fill_diagonal(mu[:, batch], np.inf)
        problem = Problem(Z, Z[:, batch], mu=mu, known_precision=identity)
        return solve(problem, tol=self.tol, start=(identity, -B))


class NeighbourhoodSubsets(GraphEstimator):
    """Each column takes the set ``A`` of others that minimises ``RSS·(1 + K·|A|·log(p)/n)``.

    Parameters
    ----------
    K : float
        The charge for a neighbour. Theory asks for more than 2.
    rule : {"and", "or"}
        Join two columns when both select each other, or when either does.
    max_degree : int, optional
        The largest set tried. By default it is ``n/(2·log p)``, lowered until the search over all
        sets takes a second or two.
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.

    Attributes
    ----------
    selected_ : Boolean array, (p, p)
        Row ``a`` is the set that column ``a`` chose.
    max_degree_ : int
    """

    def __init__(
        self,
        K: float = 4.0,
        rule: str = "and",
        max_degree: int | None = None,
        *,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
    ) -> None:
        self.K = K
        self.rule = rule
        self.max_degree = max_degree
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples

    def _select(self, sample: Sample) -> Mask:
        check_between(self.K, "K", 0)
        check_choice(self.rule, "rule", _RULES)
        n, p = sample.n, sample.p
        most = min(n - 3, p - 1)
        if self.max_degree is None:
            most, degree = min(most, int(n / (2 * math.log(p)))), 1
            while degree + 1 <= most and is_quick(p, degree + 1):
                degree += 1
        else:
            degree = min(most, as_count(self.max_degree, "max_degree"))
        self.max_degree_ = degree
        factors = 1 + self.K * np.arange(degree + 1) * math.log(p) / n
        self.selected_ = best_neighbourhoods(
            sample, np.tile(factors, (p, 1)), "Lower max_degree, or use NeighbourhoodLasso."
        )
        return _RULES[self.rule](self.selected_, self.selected_.T)


def is_quick(p: int, degree: int) -> bool:
    """Whether trying every neighbourhood up to ``degree`` takes no more than a second or two."""
    return p * count_subsets(p - 1, degree) * degree <= 9 * 10**8


def best_neighbourhoods(sample: Sample, factors: Array, way_out: str) -> Mask:
    """Row ``a`` is the set ``A`` with the least ``RSS(a|A)·factors[a, |A|]``.

    ``factors`` is (p, largest degree + 1), and infinite from the first degree that is not allowed.
    """
    p, degrees = sample.p, np.isfinite(factors).sum(axis=1) - 1
    count = sum(
        int(times) * count_subsets(p - 1, degree)
        for degree, times in enumerate(np.bincount(degrees))
        if times
    )
    check_size(count, "regressions", MOST_SUBSETS, way_out)
    selected = np.zeros((p, p), dtype=bool)
    for a in progress(np.flatnonzero(degrees), "Trying neighbourhoods"):
        others = np.delete(np.arange(p), a)
        explained, members = best_subsets(sample.root[:, others], sample.root[:, [a]], degrees[a])
        # The floor makes an exact fit stop at its smallest set, whatever the rounding.
        left = np.maximum(1 - np.append(0, explained), 1e-12)
        if size := (left * factors[a, : len(left)]).argmin():
            selected[a, others[members[size - 1, 0, :size]]] = True
    return selected
