"""What every estimator of a graph has in common."""

from functools import cached_property
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array, Indices, Mask
from gengm.data.arrays import as_matrix
from gengm.data.labels import Names, is_frame, labels, text_named
from gengm.graphs.edges import edge_table, to_networkx
from gengm.graphs.influence import decisive_rows, examine
from gengm.graphs.sample import Sample, as_sample


class GraphEstimator(BaseEstimator):
    """The base of the graph estimators. Each can be fitted with no setting chosen.

    Parameters
    ----------
    nonparanormal : bool
        Replace each column by the normal scores of its ranks. The graph then depends neither on
        skewness and outlying values nor on any increasing change of a column.

    Attributes
    ----------
    edges_ : list of (int, int)
        The edges as sorted pairs of 0-based column positions.
    adjacency_ : Boolean array, (p, p)
    weights_ : array, (p, p)
        The estimated partial correlation on each edge, and zero elsewhere.
    nodes_ : list
        The column names, or the positions if the columns had no names.
    decisive_rows_ : DataFrame
        The edges that one row decides, which also raise a `DecisiveRowWarning`: ``source``,
        ``target``, the ``row``'s label, and a correlation ``with_row`` and ``without_row``.
    """

    nonparanormal: bool
    _least_rows = 5

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the graph of the columns of ``X`` (n, p). ``y`` is ignored."""
        self._begin(X)
        sample = as_sample(X, self.nonparanormal)
        with one_thread():
            a, b = np.nonzero(np.triu(self._select(sample), 1))
        weights = self._weights()
        self._conclude(sample, a, b, None if weights is None else weights[a, b])
        return self

    # These two are built when they are first read: a graph may have too many columns for them.
    @cached_property
    def adjacency_(self) -> Mask:
        """The edges as a symmetric Boolean matrix, (p, p)."""
        return self._matrix(np.ones(len(self.edges_), dtype=bool))

    @cached_property
    def weights_(self) -> Array:
        """The partial correlation on each edge, and zero elsewhere, (p, p)."""
        return self._matrix(self._edge_weights)

    def edge_table(self) -> pd.DataFrame:
        """A row for each edge, strongest first: ``source``, ``target``, ``weight``, and any
        evidence that the method gives for it. If single rows decide some of the edges,
        ``decisive_row`` names them."""
        check_is_fitted(self, "edges_")
        evidence = {name: matrix[self._ends] for name, matrix in self._evidence().items()}
        table = edge_table(self.nodes_, *self._ends, weight=self._edge_weights, **evidence)
        if self.decisive_rows_.empty:
            return table
        rows = self.decisive_rows_[["source", "target", "row"]].astype({"row": object})
        return table.merge(rows.rename(columns={"row": "decisive_row"}), how="left")

    def to_networkx(self) -> nx.Graph:
        """The graph, isolated nodes included, with the columns of `edge_table` on its edges."""
        return to_networkx(self.edge_table(), self.nodes_)

    def _begin(self, X: Any) -> None:
        """Forget any earlier fit, and check the shape of ``X``."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._check_shape(X, ensure_min_samples=self._least_rows, ensure_min_features=2)

    def _check_shape(self, X: Any, **checks: Any) -> None:
        # Cells are left to `as_matrix`, whose messages point at them. scikit-learn fails obscurely
        # on a column of dates, so it gets only the names of a frame.
        try:
            if is_frame(X):
                validate_data(self, text_named(X), skip_check_array=True, **checks)
                X = as_matrix(X, "X", allow_missing=True)
            else:
                validate_data(self, X, dtype=None, ensure_all_finite=False, **checks)
        except ValueError as error:
            raise Refusal(str(error)) from None
        if np.shape(X)[0] < checks.get("ensure_min_samples", 1):
            raise Refusal(
                f"{type(self).__name__} needs at least {self._least_rows} rows, but X has {len(X)}."
            )

    def _select(self, sample: Sample) -> Mask:
        raise NotImplementedError

    def _weights(self) -> Array | None:
        """The method's own partial correlations, if it has any."""
        return None

    def _evidence(self) -> dict[str, Array]:
        return {}

    def _conclude(self, sample: Sample, a: Indices, b: Indices, weights: Array | None) -> None:
        with one_thread():
            found = examine(sample, a, b, weigh=weights is None)
        self._store(a, b, found.weight if weights is None else weights, sample.names)
        self.decisive_rows_ = decisive_rows(sample, a, b, found)

    def _store(self, a: Indices, b: Indices, weights: Array, names: Names) -> None:
        self.nodes_ = labels(names, self.n_features_in_)
        self.edges_ = list(zip(a.tolist(), b.tolist(), strict=True))
        self._ends, self._edge_weights = (a, b), weights

    def _matrix(self, values: Any) -> Any:
        upper = sparse.coo_array((values, self._ends), shape=(len(self.nodes_),) * 2)
        return (upper + upper.T).toarray()
