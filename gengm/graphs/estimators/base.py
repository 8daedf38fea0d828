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
from gengm.data.labels import Names, is_frame, labels, text_named
from gengm.graphs.edges import edge_table, to_networkx
from gengm.graphs.influence import decisive_rows, examine
from gengm.graphs.observations import Observations
from gengm.graphs.sample import Sample
from gengm.graphs.weights import Moments, bounds, refitted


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
        The edges as sorted pairs of 0-based column positions. Covariates are not counted.
    adjacency_ : Boolean array, (p, p)
    weights_ : array, (p, p)
        The partial correlation on each edge, and zero elsewhere. It is that of the graph's
        unpenalised fit wherever that exists, so it is not shrunk.
    nodes_ : list
        The column names, or the positions if the columns had no names.
    decisive_rows_ : DataFrame
        The edges that one row decides, which also raise a `DecisiveRowWarning`: ``source``,
        ``target``, the ``row``'s label, and a correlation ``with_row`` and ``without_row``.
    """

    nonparanormal: bool
    _least_rows = 5
    # Whether the weights are refitted, and the sign that they must then keep, if any.
    _refits, _sign = True, 0

    def fit(self, X: Any, y: Any = None, *, covariates: Any = None) -> Self:
        """Estimate the graph of the columns of ``X`` (n, p). ``y`` is ignored.

        ``covariates`` are regressed out first. They are names or positions of columns of ``X``,
        which then leave the graph, or a table with the same rows. They may be categories.
        """
        self._begin(X)
        data = Observations.of(X, covariates)
        sample = Sample.of(data, self.nonparanormal, least=self._least_rows)
        with one_thread():
            a, b = np.nonzero(np.triu(self._select(sample), 1))
        weights = self._weights()
        self._conclude(sample, a, b, None if weights is None else weights[a, b])
        return self

    # These are built when they are first read: a graph may have too many columns for them.
    @cached_property
    def adjacency_(self) -> Mask:
        """The edges as a symmetric Boolean matrix, (p, p)."""
        return self._matrix(np.ones(len(self.edges_), dtype=bool))

    @cached_property
    def weights_(self) -> Array:
        """The partial correlation on each edge, and zero elsewhere, (p, p)."""
        return self._matrix(self._edge_weights)

    @cached_property
    def _refitted_(self) -> Array:
        """Each edge's weight in the unpenalised fit, or NaN."""
        if not self._refits:
            return np.full(len(self.edges_), np.nan)
        return refitted(self._moments, len(self.nodes_), *self._ends, self._sign)

    @property
    def _edge_weights(self) -> Array:
        return np.where(np.isnan(self._refitted_), self._own_weights, self._refitted_)

    def edge_table(self, intervals: float | None = None) -> pd.DataFrame:
        """A row for each edge, strongest first: ``source``, ``target``, ``weight``, and any
        evidence that the method gives for it.

        ``intervals``, such as 0.95, adds ``lower`` and ``upper``. They allow roughly for an edge's
        having been chosen, but not for edges that were missed. If some edges have no unpenalised
        fit, ``refitted`` is False for them: they keep the method's own weight, and have no
        interval. If single rows decide some edges, ``decisive_row`` names those rows.
        """
        check_is_fitted(self, "edges_")
        values = {"weight": self._edge_weights}
        if intervals is not None:
            if self._rows is None:
                raise Refusal("Intervals need the number of rows. Give it as n_samples.")
            graph = len(self.nodes_), *self._ends
            values |= bounds(self._refitted_, *graph, self._rows, intervals, chosen=True)
        values |= {name: matrix[self._ends] for name, matrix in self._evidence().items()}
        if (unfitted := np.isnan(self._refitted_)).any():
            values["refitted"] = ~unfitted
        table = edge_table(self.nodes_, *self._ends, **values)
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
        """The method's own partial correlations, for edges that have no unpenalised fit."""
        return None

    def _evidence(self) -> dict[str, Array]:
        return {}

    def _conclude(self, sample: Sample, a: Indices, b: Indices, weights: Array | None) -> None:
        with one_thread():
            found = examine(sample, a, b, weigh=weights is None)
        self._store(a, b, found.weight if weights is None else weights, sample.names, sample.p)
        self._moments: Moments = sample.moments
        self._rows: float | None = sample.rows_per_pair
        self.decisive_rows_ = decisive_rows(sample, a, b, found)

    def _store(self, a: Indices, b: Indices, weights: Array, names: Names, p: int) -> None:
        self.nodes_ = labels(names, p)
        self.edges_ = list(zip(a.tolist(), b.tolist(), strict=True))
        self._ends, self._own_weights = (a, b), weights

    def _matrix(self, values: Any) -> Any:
        upper = sparse.coo_array((values, self._ends), shape=(len(self.nodes_),) * 2)
        return (upper + upper.T).toarray()
