"""The graph that is left when a few hidden variables are held fixed."""

import math
from dataclasses import dataclass

import numpy as np

from gengm._support.checks import check_between
from gengm._support.types import Array, Mask
from gengm.graphs.estimators.graphical_lasso import GraphicalLasso
from gengm.graphs.estimators.hidden import GivenHidden
from gengm.graphs.lasso import valley
from gengm.graphs.lasso.blocks import Lasso
from gengm.graphs.lasso.choice import by_ebic
from gengm.graphs.lasso.criterion import Criterion, Graph
from gengm.graphs.lasso.ebic import ExtendedBIC
from gengm.graphs.lasso.forms import latent_model, require_size
from gengm.graphs.sample import Sample
from gengm.graphs.scores import ROUGH
from gengm.solvers import solve
from gengm.solvers.hidden import turns
from gengm.tuning.search import Outcome, Setting

SETTLED = 0.01  # A search takes the graph of the first turn whose residual is this share of alpha.


class LatentGraphicalLasso(GivenHidden):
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
        R, given = sample.correlation, {"alpha": self.alpha, "gamma": self.gamma}
        tops = valley.largest_correlation(R) * np.array([(1, ratio) for ratio in ratios])
        guesses = [_plain_choice(sample)] if self.alpha is None else []
        setting, steps = valley.chosen(given, tops, _Judge(Criterion([sample])), guesses)
        self.alpha_, self.gamma_ = setting.values()
        valley.report(self, steps, solution := solve(latent_model(R, **setting), tol=self.tol))

        L, units = solution.parts["low_rank"], np.outer(sample.scale, sample.scale)
        self._graph = graph = Graph.less(solution.precision + L, L)
        self.sparse_, self.low_rank_, self.rank_ = graph.clean / units, L / units, graph.rank
        self.precision_ = self.sparse_ - self.low_rank_
        self.covariance_ = solution.covariance * units
        self.loadings_ = _loadings(solution.covariance - np.linalg.inv(graph.K), graph.rank)
        return graph.adjacency


def _plain_choice(sample: Sample) -> tuple[float, float]:
    """The penalties that give `GraphicalLasso`'s graph, which it finds on a finer grid."""
    lasso = Lasso(GraphicalLasso(), sample.names, sample.correlation)
    alpha = by_ebic(lasso, None, ExtendedBIC(lasso, sample.n, None))[1].setting["alpha"]
    return alpha, sample.p * alpha


def _loadings(shared: Array, rank: int) -> Array:
    values, vectors = (part[..., ::-1][..., :rank] for part in np.linalg.eigh(shared))
    return vectors * np.copysign(np.sqrt(np.maximum(values, 0)), vectors.sum(axis=0))


@dataclass(eq=False)
class _Judge:
    """Scores rough fits. They need no proof, since only the winner is reported."""

    criterion: Criterion
    lowest: float = math.inf

    def __call__(self, setting: Setting) -> Outcome:
        R, (alpha, gamma) = self.criterion.samples[0].correlation, setting.values()
        last, has_settled = None, False
        for last in turns(R, np.full(R.shape, alpha), gamma * np.eye(len(R))):
            if has_settled := last.residual < SETTLED * alpha:
                break
        outcome = None
        if last is not None:
            outcome = self.criterion([Graph(last.K, last.hidden.root.shape[1])])
        # Turns that have stalled are near enough to lose, but not to win.
        if outcome is None or (not has_settled and outcome.loss < self.lowest):
            solution = solve(latent_model(R, alpha, gamma), tol=ROUGH * len(R))
            L = solution.parts["low_rank"]
            outcome = self.criterion([Graph.less(solution.precision + L, L)])
        self.lowest = min(self.lowest, outcome.loss)
        return outcome
