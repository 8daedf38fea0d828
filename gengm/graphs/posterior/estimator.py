"""The posterior distribution over graphs, under a G-Wishart prior."""

import math
import warnings
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gengm._support.checks import as_count, check_between, check_choice
from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.parallel import progress
from gengm._support.seeds import as_generator
from gengm._support.types import Array, Mask
from gengm.graphs.account import account
from gengm.graphs.edges import as_adjacency, check_enumerable, edge_list, from_pairs
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.posterior import chain
from gengm.graphs.posterior.wishart import Constants, Peeled, peel
from gengm.graphs.sample import Sample

_BATCHES = 10  # In each chain, after a warm-up half as long as all of them.
# A default run doubles at most this often, and not after about a minute of Gibbs sweeps.
_DOUBLINGS, _GIBBS_WORK = 6, 3e9
_MOST_COLUMNS = 100
_LARGEST_ERROR, _LARGEST_R_HAT = 0.05, 1.1


class BayesianGraph(GraphEstimator):
    """The probability of every edge; ``edges_`` are those more likely than not.

    A priori each pair is an edge with probability ``edge_prior``, and the precision of the
    standardised columns is G-Wishart with ``df`` degrees of freedom and identity scale.

    Parameters
    ----------
    edge_prior : float, optional
        By default ``min(½, 2/(p−1))``, which expects two neighbours for each node.
    df : float
        Above 2.
    decomposable : bool
        Allow decomposable (chordal) graphs only.
    method : {"auto", "enumerate", "mcmc"}
        Enumeration takes up to 6 columns if ``decomposable``, and is then exact. Otherwise it
        takes 5, and simulates the constants of non-decomposable graphs. MCMC takes up to 100.
        ``"auto"`` enumerates where it can.
    n_sweeps : int, optional
        The length of each chain after its warm-up, in passes over the columns. By default it is
        200 to 10,000, by ``p``, and doubles up to six times until the chains agree.
    n_chains : int
    random_state : int, Generator or None
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.

    Attributes
    ----------
    edge_probabilities_ : array, (p, p)
    method_ : {"enumerate", "mcmc"}
    graphs_ : DataFrame
        After enumeration: the ``edges`` and ``probability`` of every graph, likeliest first.
    standard_errors_, r_hat_ : array, (p, p)
        After MCMC: each probability's Monte Carlo error, by batch means, and its split R̂.
    diagnostics_ : dict
        After MCMC: ``n_sweeps``, ``max_standard_error``, ``max_r_hat``, ``acceptance_rate``, and
        ``inexact_share``, the share of auxiliary draws that came from Gibbs sweeps.
    converged_ : bool
        False, with a warning, if an error is above 0.05 or an R̂ above 1.1.
    """

    _least_rows = 2

    def __init__(
        self,
        edge_prior: float | None = None,
        *,
        df: float = 3.0,
        decomposable: bool = False,
        method: str = "auto",
        n_sweeps: int | None = None,
        n_chains: int = 4,
        random_state: Any = 0,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
    ) -> None:
        self.edge_prior = edge_prior
        self.df = df
        self.decomposable = decomposable
        self.method = method
        self.n_sweeps = n_sweeps
        self.n_chains = n_chains
        self.random_state = random_state
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples

    def _select(self, sample: Sample) -> Mask:
        prior = min(0.5, 2 / (sample.p - 1)) if self.edge_prior is None else self.edge_prior
        check_between(prior, "edge_prior", 0, 1)
        check_between(self.df, "df", 2)
        check_choice(self.method, "method", ("auto", "enumerate", "mcmc"))
        most = 6 if self.decomposable else 5
        rng = as_generator(self.random_state)
        if self.method == "mcmc" or (self.method == "auto" and sample.p > most):
            self._simulate(sample, special.logit(prior), rng)
        else:
            check_enumerable(sample.p, most, "Use method='mcmc'.")
            self._enumerate(sample, special.logit(prior), rng)
        return self.edge_probabilities_ > 0.5

    def _evidence(self) -> dict[str, Array]:
        return {"probability": self.edge_probabilities_[self._ends]}

    def _enumerate(self, sample: Sample, log_odds: float, rng: np.random.Generator) -> None:
        evidence = _Evidence(sample, self.df, 10_000, rng)
        graphs, logs = [], []
        choices = list(product((False, True), repeat=math.comb(sample.p, 2)))
        for pairs in progress(choices, "Weighing graphs"):
            _, core = peeled = peel(adjacency := from_pairs(pairs, sample.p))
            if not (core and self.decomposable):
                graphs.append(adjacency)
                logs.append(evidence.of(peeled)[0] + sum(pairs) * log_odds)
        probabilities = special.softmax(logs)
        table = pd.DataFrame({"edges": map(edge_list, graphs), "probability": probabilities})
        self.graphs_ = table.sort_values("probability", ascending=False, ignore_index=True)
        self.edge_probabilities_ = np.minimum(np.tensordot(probabilities, graphs, 1), 1.0)
        self.method_, self.converged_ = "enumerate", True

    def _simulate(self, sample: Sample, log_odds: float, rng: np.random.Generator) -> None:
        p = sample.p
        if p > _MOST_COLUMNS:
            raise Refusal(
                f"MCMC over graphs takes up to {_MOST_COLUMNS} columns, but X has {p}. Use "
                "GGMSelect or GraphicalLasso."
            )
        sweeps = min(max(500**2 // p**2, 200), 10_000) if self.n_sweeps is None else self.n_sweeps
        length = as_count(sweeps, "n_sweeps", least=2 * _BATCHES) // _BATCHES
        df, D = _posterior(sample, self.df)
        tally = np.zeros(3)
        target = D, df, float(self.df), log_odds, bool(self.decomposable)
        # Each chain starts from a path of its own, in random order, which is decomposable.
        orders = [rng.permutation(p) for _ in range(as_count(self.n_chains, "n_chains"))]
        states = [(as_adjacency(pairwise(order), None, p), np.eye(p)) for order in orders]

        def advance(count: int, length: int) -> Array:
            shares = np.zeros((len(states), count, p, p))
            # A sweep takes about p⁴ operations at worst, and Ctrl-C waits for each call.
            most = max(10**7 // p**4, 1)
            calls = list(product(range(len(states)), range(count), range(0, length, most)))
            for k, batch, done in progress(calls, "Sampling graphs"):
                sweeps = min(most, length - done)
                shares[k, batch] += sweeps * chain.run(
                    states[k][0], states[k][1], *target, sweeps, rng, tally
                )
            return shares / length

        advance(_BATCHES // 2, length)
        tally[:] = 0
        batches = advance(_BATCHES, length)
        self._diagnose(batches, length, tally)
        for _ in range(_DOUBLINGS if self.n_sweeps is None else 0):
            if not self.converged_ and tally[2] * p**3 < _GIBBS_WORK:
                length, merged = 2 * length, (batches[:, ::2] + batches[:, 1::2]) / 2
                batches = np.concatenate([merged, advance(_BATCHES // 2, length)], axis=1)
                self._diagnose(batches, length, tally)
        self.method_ = "mcmc"
        if not self.converged_:
            warnings.warn(
                "The chains disagree: an edge's probability has a standard error of "
                f"{self.standard_errors_.max():.3f}, and R̂ reaches {self.r_hat_.max():.2f}. "
                f"Raise n_sweeps from {length * _BATCHES}.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _diagnose(self, batches: Array, length: int, tally: Array) -> None:
        p = batches.shape[-1]
        pooled, halves = batches.reshape(-1, p, p), batches.reshape(-1, _BATCHES // 2, p, p).mean(1)
        self.edge_probabilities_ = np.minimum(pooled.mean(axis=0), 1.0)
        # Slow mixing shows between halves of chains before it shows between batches.
        self.standard_errors_ = np.sqrt(
            np.maximum(*(means.var(axis=0, ddof=1) / len(means) for means in (pooled, halves)))
        )
        # The floor keeps a few visits to an edge that is all but settled from raising an alarm.
        within = np.maximum((halves * (1 - halves)).mean(axis=0), 0.05)
        self.r_hat_ = np.sqrt(1 + halves.var(axis=0, ddof=1) / within)
        error, r_hat = float(self.standard_errors_.max()), float(self.r_hat_.max())
        self.diagnostics_ = {
            "n_sweeps": length * _BATCHES,
            "max_standard_error": error,
            "max_r_hat": r_hat,
            "acceptance_rate": float(tally[0] / (len(pooled) * length * math.comb(p, 2))),
            "inexact_share": float(tally[2] / max(tally[1], 1)),
        }
        self.converged_ = error <= _LARGEST_ERROR and r_hat <= _LARGEST_R_HAT


def log_marginal_likelihood(
    X: Any,
    edges: Any,
    *,
    df: float = 3.0,
    n_draws: int = 100_000,
    random_state: Any = 0,
    **data: Any,
) -> tuple[float, float]:
    """The evidence for one graph under the prior of `BayesianGraph`, and its standard error.

    ``X`` (n, p) is standardised, and ``edges`` is as in `fit_graph`. So are the settings for the
    ``data``, such as ``covariates``. The difference between two graphs is their log Bayes factor.
    For a decomposable graph the value is exact and the error 0; any other takes ``n_draws``
    simulations.
    """
    check_between(df, "df", 2)
    sample, rng = account(X, **data), as_generator(random_state)
    evidence = _Evidence(sample, df, as_count(n_draws, "n_draws", least=2), rng)
    return evidence.of(peel(as_adjacency(edges, sample.names, sample.p)))


def _posterior(sample: Sample, df: float) -> tuple[float, Array]:
    """The posterior's ``b`` and ``D``. Centring has used up one row."""
    return float(df + sample.n - 1), np.eye(sample.p) + sample.n * sample.correlation


class _Evidence:
    def __init__(self, sample: Sample, df: float, draws: int, rng: np.random.Generator) -> None:
        self.prior = Constants(float(df), np.eye(sample.p), draws, rng)
        self.posterior = Constants(*_posterior(sample, df), draws, rng)
        self.gaussian = -(sample.n - 1) * sample.p / 2 * math.log(2 * math.pi)

    def of(self, peeled: Peeled) -> tuple[float, float]:
        after, before = self.posterior.log(peeled), self.prior.log(peeled)
        return float(self.gaussian + after[0] - before[0]), math.hypot(after[1], before[1])
