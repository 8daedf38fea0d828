"""The weights and the intervals of a graph that is left when hidden variables are held fixed."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from gengm._support.types import Array
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.intervals import pairs_of_edges
from gengm.graphs.lasso.criterion import Graph, unpenalised
from gengm.graphs.pairs import Pairs
from gengm.graphs.weights import refitted
from gengm.numerics.linalg import correlation, partial_correlations
from gengm.solvers.columns.components import take


class GivenHidden(GraphEstimator):
    """An estimator whose fit leaves a ``_graph``, which may have hidden variables."""

    _graph: Graph

    def _weights(self) -> Array:
        return partial_correlations(self._graph.K)

    @cached_property
    def _given_hidden_(self) -> Array | None:
        """The covariance that the hidden variables leave in the unpenalised fit, if it settles."""
        sample = self._sample
        given, _, settled = unpenalised(sample.correlation, self._graph, sample.n, 1e-4, 200)
        return given if settled else None

    @cached_property
    def _refitted_(self) -> Array:
        if not self._refits or (given := self._given_hidden_) is None:
            return np.full(len(self.edges_), np.nan)
        return refitted(partial(take, given), len(given), *self._ends)

    def _edge_pairs(self) -> Pairs:
        if not self._graph.rank:
            return super()._edge_pairs()
        if (given := self._given_hidden_) is None:
            return Pairs.unknown(len(self.edges_))
        return pairs_of_edges(replace(self._sample, latent=correlation(given)), *self._ends)
