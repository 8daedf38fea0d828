"""The graph that is left when a few hidden variables are held fixed."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gengm._support.checks import check_between
from gengm._support.types import Array, Mask
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.estimators.graphical_lasso import GraphicalLasso
from gengm.graphs.intervals import pairs_of_edges
from gengm.graphs.lasso.blocks import Lasso
from gengm.graphs.lasso.choice import by_ebic
from gengm.graphs.lasso.ebic import ExtendedBIC, choice_charge
from gengm.graphs.lasso.hidden import penalised, unpenalised
from gengm.graphs.lasso.two_penalties import (
    ROUGH,
    TwoPenalties,
    graph_of,
    largest_correlation,
    require_size,
)
from gengm.graphs.pairs import Pairs
from gengm.graphs.sample import Sample
from gengm.graphs.weights import refitted
from gengm.numerics.linalg import correlation, partial_correlations
from gengm.problem import Problem
from gengm.solvers.columns.components import take
from gengm.tuning.search import Outcome


class LatentGraphicalLasso(TwoPenalties, GraphEstimator):
    """Minimise ``tr(SΩ) − logdet Ω + α·Σ_{a≠b}|K_ab| + γ·tr L`` over ``Ω = K − L``, with a proof.

    This is the model of Chandrasekaran, Parrilo and Willsky (2012), on the correlations ``S``.
    ``K`` holds the graph given the hidden variables, and ``L ⪰ 0`` has their number as its rank.

    Parameters
    ----------
    alpha, gamma : float, optional
        By default they are chosen by the extended BIC of the unpenalised fit of each graph and
        rank. The choice of `GraphicalLasso`, with nothing hidden, is among those tried.
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.
    tol : float
        The gap to prove.

    Attributes
    ----------
    alpha_, gamma_ : float
    precision_, sparse_, low_rank_ : array, (p, p)
        The certified Ω, K and L, in the units of the data. Unlike ``weights_``, they are shrunk.
    rank_ : int
    loadings_ : array, (p, rank)
        Each standardised column's covariance with each hidden variable, in the certified fit. The
        variables are independent, have variance 1, and are turned so that the first explains most.
        As in every matrix here, the rows follow ``nodes_``.
    solution_ : Solution
        On the scale of the correlations. It has the ``proof()``.
    objective_, dual_gap_, converged_
        As for `GraphicalLasso`.
    path_ : DataFrame
        The settings that were tried, each with its ``score``, ``n_edges`` and ``rank``.
    """

    _penalties = "alpha", "gamma"

    def __init__(
        self,
        alpha: float | None = None,
        gamma: float | None = None,
        *,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
        tol: float = 1e-6,
    ) -> None:
        self.alpha = alpha
        self.gamma = gamma
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples
        self.tol = tol

    def _select(self, sample: Sample) -> Mask:
        for name in "alpha", "gamma", "tol":
            if name == "tol" or getattr(self, name) is not None:
                check_between(getattr(self, name), name, 0)
        require_size(p := sample.p)
        # At γ = pα no variable is hidden. Noise moves an eigenvalue √p times as far as an entry.
        ratios = sorted({p, *math.sqrt(p) * np.array([2, 1, 0.5])}, reverse=True)
        tops = largest_correlation(sample.correlation) * np.array([(1, r) for r in ratios])
        solve = partial(_solve, sample.correlation, tol=self.tol)
        guesses = [_plain_choice(sample)] if self.alpha is None else []
        solution = self._fit(tops, solve, partial(_judge, sample, {}), guesses)

        K, self.rank_ = _parts(solution)
        units = np.outer(sample.scale, sample.scale)
        self.sparse_, self.low_rank_ = K / units, solution.parts["low_rank"] / units
        self.precision_ = self.sparse_ - self.low_rank_
        self.covariance_ = solution.covariance * units
        self.loadings_ = _loadings(solution.covariance - np.linalg.inv(K), self.rank_)
        return graph_of(K)

    def _weights(self) -> Array:
        return partial_correlations(self.sparse_)

    @cached_property
    def _given_hidden_(self) -> Array | None:
        """The covariance that the hidden variables leave in the unpenalised fit, if it settles."""
        R, (K, rank) = self._sample.correlation, _parts(self.solution_)
        given, _, settled = unpenalised(R, K, rank, self._sample.n, 1e-4, 200)
        return given if settled else None

    @cached_property
    def _refitted_(self) -> Array:
        if (given := self._given_hidden_) is None:
            return np.full(len(self.edges_), np.nan)
        return refitted(partial(take, given), len(given), *self._ends)

    def _edge_pairs(self) -> Pairs:
        if not self.rank_:
            return super()._edge_pairs()
        if (given := self._given_hidden_) is None:
            return Pairs.unknown(len(self.edges_))
        return pairs_of_edges(replace(self._sample, latent=correlation(given)), *self._ends)


def _plain_choice(sample: Sample) -> tuple[float, float]:
    """The penalties that give `GraphicalLasso`'s graph, which it finds on a finer grid."""
    lasso = Lasso(GraphicalLasso(), sample.names, sample.correlation)
    alpha = by_ebic(lasso, None, ExtendedBIC(lasso, sample.n, None))[1].setting["alpha"]
    return alpha, sample.p * alpha


def _solve(R: Array, alpha: float, gamma: float, tol: float) -> Any:
    import cvxpy as cp  # It takes a second, which the other estimators need not wait.

    from gengm.conic import formulate

    model, L = formulate(Problem.from_moments(R)), cp.Variable(R.shape, PSD=True, name="low_rank")
    model.terms["sparse"] = 2 * alpha * cp.norm1(cp.upper_tri(model.precision + L))
    model.terms["low_rank"] = gamma * cp.trace(L)
    return model.solve(tol=tol)


def _parts(solution: Any) -> tuple[Array, int]:
    """The sparse part, and the rank of the other."""
    L = solution.parts["low_rank"]
    K = solution.precision + L
    rank = np.linalg.matrix_rank(L, 1e-10 * K.diagonal().max(), hermitian=True)
    return np.where(graph_of(K) | np.eye(len(K), dtype=bool), K, 0.0), int(rank)


def _loadings(shared: Array, rank: int) -> Array:
    values, vectors = (part[..., ::-1][..., :rank] for part in np.linalg.eigh(shared))
    return vectors * np.copysign(np.sqrt(np.maximum(values, 0)), vectors.sum(axis=0))


def _judge(
    sample: Sample, scores: dict[Any, float], fit: Any, alpha: float, gamma: float
) -> Outcome:
    """The extended BIC. ``scores`` remembers it, so that one graph and rank always tie."""
    R, n, p = sample.correlation, sample.n, sample.p
    rough = None if fit else penalised(R, alpha, gamma)
    K, rank = rough or _parts(fit or _solve(R, alpha, gamma, ROUGH * p))
    edges = int(np.count_nonzero(np.triu(K, 1)))
    counts, numbers = {"n_edges": edges, "rank": rank}, edges + rank * p - math.comb(rank, 2)
    if numbers > math.comb(p, 2):  # The correlations cannot tell so many numbers apart.
        return Outcome(math.inf, counts)
    if (key := (np.packbits(K != 0).tobytes(), rank)) not in scores:
        deviance = unpenalised(R, K, rank, n, 0.1 * p, 20)[1]
        scores[key] = deviance + numbers * math.log(n) + edges * choice_charge(n, p)
    return Outcome(scores[key], counts)
