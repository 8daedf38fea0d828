"""The extended BIC of one graph with hidden variables, or of the graphs of several groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from gengm._support.threads import one_thread
from gengm._support.types import Array, Mask
from gengm.graphs.lasso.ebic import Refit, choice_charge
from gengm.graphs.sample import Sample
from gengm.numerics.linalg import partial_correlations
from gengm.solvers.hidden import Hidden
from gengm.tuning.search import Outcome

_ROUNDING = 1e-11  # What is left of a zero that is a sum of two variables.
BARTLETT = 2.5  # Small groups count as this many rows fewer.
STRONGEST = 0.999  # Fisher's z needs a correlation short of 1.


class Graph(NamedTuple):
    """The sparse precision ``K`` of standardised columns, given ``rank`` hidden variables."""

    K: Array
    rank: int = 0

    @property
    def adjacency(self) -> Mask:
        """Its edges."""
        is_edge = np.abs(self.K) > _ROUNDING * self.K.diagonal().max()
        return is_edge & ~np.eye(len(self.K), dtype=bool)

    @property
    def clean(self) -> Array:
        """K, with exact zeros off its edges."""
        return np.where(self.adjacency, self.K, np.diag(self.K.diagonal()))

    @classmethod
    def less(cls, K: Array, L: Array) -> "Graph":
        """That of the precision ``K − L``."""
        return cls(K, int(np.linalg.matrix_rank(L, 1e-10 * K.diagonal().max(), hermitian=True)))


@dataclass(frozen=True, eq=False)
class Criterion:
    """Scores one `Graph` for each of the ``samples`` by its unpenalised fit. Lower is better."""

    samples: Sequence[Sample]
    _known: dict[tuple[int, bytes, int], float] = field(default_factory=dict)

    def __call__(self, graphs: Sequence[Graph]) -> Outcome:
        """The score, with the counts of edges and any rank."""
        has = np.array([np.triu(graph.adjacency) for graph in graphs])
        counts = {"n_edges": int(has.any(axis=0).sum())}
        if len(graphs) > 1:
            counts["n_shared"] = int(has.all(axis=0).sum())
        if len(graphs) > 1 and not any(graph.rank for graph in graphs):
            return Outcome(_of_groups(self.samples, graphs, has), counts)
        score = sum(self._alone(k, graph, int(has[k].sum())) for k, graph in enumerate(graphs))
        return Outcome(score, counts | {"rank": max(graph.rank for graph in graphs)})

    def _alone(self, k: int, graph: Graph, edges: int) -> float:
        """It is remembered, so that one graph and rank always tie."""
        sample = self.samples[k]
        n, p, rank = sample.n, sample.p, graph.rank
        numbers = edges + rank * p - math.comb(rank, 2)
        if numbers > math.comb(p, 2):  # The correlations cannot tell so many numbers apart.
            return math.inf
        if (key := (k, np.packbits(graph.adjacency).tobytes(), rank)) not in self._known:
            deviance = unpenalised(sample.correlation, graph, n, 0.1 * p, 20)[1]
            self._known[key] = deviance + numbers * math.log(n) + edges * choice_charge(n, p)
        return self._known[key]


@one_thread()
def unpenalised(
    R: Array, graph: Graph, n: float, gain: float, turns: int
) -> tuple[Array, float, bool]:
    """Climb from ``graph`` to the likeliest fit of its edges and its hidden variables.

    This gives the covariance that those leave, the deviance of ``n`` rows, and whether a turn came
    to lower that by less than ``gain``.
    """
    K: Array | None = graph.clean
    p, deviance, given, saved = len(R), math.inf, R, 0.0
    for _ in range(turns):
        if K is None:
            return given, math.inf, False
        if graph.rank:
            largest = p - graph.rank, p - 1
            F, _, saved = Hidden.given(np.linalg.cholesky(K), R, subset_by_index=largest)
            given = R - F @ F.T
        last, deviance = deviance, n * (np.vdot(R, K) - np.linalg.slogdet(K)[1] - p - saved)
        if last - deviance < gain:
            return given, min(last, deviance), True
        K = Refit(given, graph.adjacency, n).precision()
    return given, deviance, False


def _of_groups(samples: Sequence[Sample], graphs: Sequence[Graph], has: Mask) -> float:
    """An edge is chosen once, with the groups that have it. ``has`` is each group's triangle.

    Groups whose entries are equal pay for one number, and for Wald's statistic of that equality.
    """
    n, (a, b) = np.array([sample.n for sample in samples]), np.nonzero(has.any(axis=0))
    has, entries = has[:, a, b], np.array([graph.K[a, b] for graph in graphs])
    score, z = 0.0, np.zeros(has.shape)
    for k, (sample, graph) in enumerate(zip(samples, graphs, strict=True)):
        refit = Refit(sample.correlation, graph.adjacency, sample.n)
        if (K := refit.precision()) is None:
            return math.inf
        score += (sample.n - BARTLETT) * refit.log_det
        z[k] = np.arctanh(np.clip(partial_correlations(K)[a, b], -STRONGEST, STRONGEST))
    for k in range(len(samples)):
        alike = np.isclose(entries, entries[k], rtol=1e-8)
        rows = n @ alike
        misfit = n[k] * (z[k] - n @ (alike * z) / rows) ** 2
        score += (misfit + np.log(rows) / alike.sum(axis=0)) @ has[k]
    choices = 2 * np.log(special.comb(len(samples), has.sum(axis=0))).sum()
    return float(score + choices + len(a) * choice_charge(n.mean(), samples[0].p))
