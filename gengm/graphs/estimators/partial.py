"""The graph of the pairs whose partial correlation passes a false discovery rate."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from gengm._support.checks import check_between
from gengm._support.types import Array, Indices, Mask
from gengm.graphs.edges import edge_table, from_pairs
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.neighbours import Neighbours
from gengm.graphs.pairs import Pairs
from gengm.graphs.sample import Sample


class PartialCorrelations(GraphEstimator):
    """A test and an interval for every pair, also with more columns than rows.

    Each column's neighbours are found generously, and each pair is tested given those. The edges
    are the pairs that pass Benjamini and Hochberg's rule. The errors allow for skewed and
    heavy-tailed columns, for missing cells and for rows that depend on each other.

    Parameters
    ----------
    fdr : float
        The share of the edges that may be false, on average.
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.
    """

    def __init__(
        self,
        fdr: float = 0.05,
        *,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
    ) -> None:
        self.fdr = fdr
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples

    def edge_table(self, intervals: float | None = 0.95) -> pd.DataFrame:
        """`GraphEstimator.edge_table`, with intervals by default, ``p_value`` and ``q_value``."""
        return super().edge_table(intervals)

    def pair_table(self, intervals: float = 0.95) -> pd.DataFrame:
        """A row for every pair, strongest first.

        It has ``source``, ``target``, ``weight``, ``lower``, ``upper``, ``p_value`` and
        ``q_value``, the least ``fdr`` at which the pair would be an edge. These intervals are for
        a pair that was named in advance, and so are narrower than those of `edge_table`.
        """
        check_is_fitted(self, "edges_")
        check_between(intervals, "intervals", 0, 1)
        values = {"weight": self._pairs.weight} | self._pairs.intervals(intervals) | self._tests
        return edge_table(self.nodes_, *np.triu_indices(len(self.nodes_), 1), **values)

    def _select(self, sample: Sample) -> Mask:
        check_between(self.fdr, "fdr", 0, 1)
        near = Neighbours.of(sample)
        self._pairs = Pairs.of(sample, *np.triu_indices(sample.p, 1), near)
        p_values = self._pairs.p_values()
        at, floors = near.least_p_values()
        p_values[at] = np.maximum(p_values[at], floors)
        self._tests = {"p_value": p_values, "q_value": stats.false_discovery_control(p_values)}
        passed = self._tests["q_value"] <= self.fdr
        self._passed: Indices = np.flatnonzero(passed)
        return from_pairs(passed, sample.p)

    @property
    def _refitted_(self) -> Array:
        return self._pairs.weight[self._passed]

    def _edge_pairs(self) -> Pairs:
        return self._pairs.take(self._passed)

    def _evidence(self) -> dict[str, Array]:
        return {name: values[self._passed] for name, values in self._tests.items()}
