"""What every estimator of a graph has in common."""

from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from gengm._support.arrays import Array, Mask, as_matrix
from gengm._support.labels import Label, Names, labels
from gengm._support.linalg import partial_correlations
from gengm._support.regression import DEPENDENT
from gengm.graphs.sample import Sample, as_sample, edge_list


class GraphEstimator(BaseEstimator):
    """The base of the graph estimators. Each can be fitted with no setting chosen.

    Attributes
    ----------
    edges_ : list of (int, int)
        The edges as sorted pairs of 0-based column positions.
    adjacency_ : Boolean array, (p, p)
    weights_ : array, (p, p)
        The estimated partial correlation on each edge, and zero elsewhere.
    nodes_ : list
        The column names, or the positions if the columns had no names.
    """

    _least_rows = 5

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the graph of the columns of ``X`` (n, p). ``y`` is ignored."""
        self._check_shape(X)
        sample = as_sample(X)
        adjacency = self._select(sample)
        self._store(adjacency, self._weigh(sample, adjacency), sample.names)
        return self

    def edge_table(self) -> pd.DataFrame:
        """A row for each edge, strongest first: ``source``, ``target``, ``weight``, and any
        evidence that the method gives for it."""
        check_is_fitted(self, "edges_")
        return edge_table(self.nodes_, self.edges_, weight=self.weights_, **self._evidence())

    def to_networkx(self) -> nx.Graph:
        """The graph, isolated nodes included, with the columns of `edge_table` on its edges."""
        return to_networkx(self.edge_table(), self.nodes_)

    def _check_shape(self, X: Any) -> None:
        # Cells are left to `as_matrix`, whose messages point at them. It must see a frame first,
        # since scikit-learn fails obscurely on a column of dates.
        if hasattr(X, "columns"):
            as_matrix(X, "X")
        validate_data(
            self,
            X,
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=self._least_rows,
            ensure_min_features=2,
        )

    def _select(self, sample: Sample) -> Mask:
        raise NotImplementedError

    def _weigh(self, sample: Sample, adjacency: Mask) -> Array:
        """Each end's partial correlation given its other neighbours, averaged over the two ends."""
        weights = np.zeros(adjacency.shape)
        for a, row in enumerate(adjacency):
            family = sample.columns[:, [a, *np.flatnonzero(row)]]
            block = family.T @ family + DEPENDENT * np.eye(family.shape[1])
            weights[a, row] = partial_correlations(np.linalg.inv(block))[0, 1:]
        return np.clip((weights + weights.T) / 2, -1, 1)

    def _evidence(self) -> dict[str, Array]:
        return {}

    def _store(self, adjacency: Mask, weights: Array, names: Names) -> None:
        self.nodes_ = labels(names, len(adjacency))
        self.adjacency_ = adjacency
        self.edges_ = edge_list(adjacency)
        self.weights_ = np.where(adjacency, weights, 0.0)


def edge_table(nodes: list[Label], edges: list[tuple[int, int]], **values: Array) -> pd.DataFrame:
    """The ``edges`` by label, with their entries of each (p, p) matrix, by falling ``|weight|``."""
    a, b = np.array(edges, dtype=np.intp).reshape(-1, 2).T
    ends = pd.Index(nodes)
    table = pd.DataFrame(
        {"source": ends[a], "target": ends[b]} | {key: m[a, b] for key, m in values.items()}
    )
    return table.sort_values("weight", key=abs, ascending=False, kind="stable", ignore_index=True)


def to_networkx(table: pd.DataFrame, nodes: list[Label]) -> nx.Graph:
    """The graph on ``nodes`` whose edges and their attributes are the rows of ``table``."""
    graph = nx.empty_graph(nodes)
    graph.add_edges_from(
        (row.pop("source"), row.pop("target"), row) for row in table.to_dict("records")
    )
    return graph
