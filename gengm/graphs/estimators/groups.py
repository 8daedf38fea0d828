"""What an estimator with one graph for each group of rows has in common with any other such."""

from collections.abc import Mapping
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.graphs.account import group_samples, of_matrix, refuse_what_needs_rows
from gengm.graphs.edges import to_networkx
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.lasso.criterion import Graph
from gengm.graphs.observations import Observations
from gengm.graphs.sample import Sample
from gengm.numerics.linalg import partial_correlations

LEAST_ROWS = 5


class GroupGraph(GraphEstimator):
    """One group's part of a joint fit."""

    precision_: Array
    covariance_: Array

    def fit(self, X: Any, y: Any = None, *, covariates: Any = None, groups: Any = None) -> Self:
        """Refuse, since the graph depends on the other groups."""
        raise Refusal("One group's graph cannot be fitted alone. Use its JointGraphicalLasso.")

    @classmethod
    def of(cls, sample: Sample, graph: Graph, precision: Array) -> "GroupGraph":
        """The ``graph`` of a ``precision`` of the standardised ``sample``."""
        fitted, units = cls(), np.outer(sample.scale, sample.scale)
        fitted.precision_, fitted.covariance_ = precision / units, np.linalg.inv(precision) * units
        fitted._refits = not graph.rank  # An unpenalised fit would leave the hidden variables out.
        a, b = np.nonzero(np.triu(graph.adjacency))
        fitted._conclude(sample, a, b, partial_correlations(graph.K)[a, b])
        return fitted


def samples_of(estimator: Any, X: Any, by: Any, covariates: Any, groups: Any) -> dict[Any, Sample]:
    """Each group's account by its label, under the settings of ``estimator``."""
    if not estimator.precomputed:
        data = Observations.of(X, covariates, by, groups, estimator.kind)
        return group_samples(data, estimator.nonparanormal, LEAST_ROWS)
    refuse_what_needs_rows(covariates, groups, estimator.kind, estimator.nonparanormal)
    rows = estimator.n_samples
    if not (isinstance(X, Mapping) and isinstance(rows, Mapping) and X.keys() == rows.keys()):
        raise Refusal(
            "Precomputed groups need a matrix and a number of rows for each. Give X and "
            "n_samples as dictionaries with the same labels."
        )
    samples = {label: of_matrix(X[label], rows[label], LEAST_ROWS) for label in X}
    if len({(sample.p, sample.names) for sample in samples.values()}) > 1:
        raise Refusal("The groups' matrices must have the same columns, in the same order.")
    return samples


def edge_table(graphs: Mapping[Any, GroupGraph], intervals: float | None) -> pd.DataFrame:
    """All groups' edges. One is ``shared`` if every group has it, with weights of one sign."""
    tables = [graph.edge_table(intervals) for graph in graphs.values()]
    table = pd.concat(tables, ignore_index=True)
    table["group"] = pd.Index([*graphs], tupleize_cols=False).repeat([*map(len, tables)])
    if "refitted" in table:
        table["refitted"] = table["refitted"].ne(False)
    shared = np.abs(sum(np.sign(graph.weights_) for graph in graphs.values())) == len(graphs)
    position = pd.Index(next(iter(graphs.values())).nodes_).get_indexer
    return table.assign(shared=shared[position(table["source"]), position(table["target"])])


def networks(graphs: Mapping[Any, GroupGraph]) -> dict[Any, nx.Graph]:
    """Each group's graph by its label, with the columns of `edge_table` on its edges."""
    tables = dict(iter(edge_table(graphs, None).groupby("group", sort=False)))
    return {
        label: to_networkx(tables.get(label, pd.DataFrame()), graph.nodes_)
        for label, graph in graphs.items()
    }
