"""What every estimator of a graph has in common."""

from functools import cached_property
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import is_frame, labels, text_named
from gengm.graphs.account import account
from gengm.graphs.centrality import centrality
from gengm.graphs.edges import edge_table, to_networkx
from gengm.graphs.influence import decisive_rows, examine
from gengm.graphs.intervals import around, level_of_chosen, pairs_of_edges
from gengm.graphs.pairs import Pairs
from gengm.graphs.sample import Sample
from gengm.graphs.weights import refitted


def forget(estimator: BaseEstimator) -> None:
    """Drop all that an earlier fit has left."""
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


class GraphEstimator(BaseEstimator):
    """The base of the graph estimators. Each can be fitted with no setting chosen.

    Parameters
    ----------
    nonparanormal : bool
        Replace each column by the normal scores of its ranks. The graph then depends neither on
        skewness and outlying values nor on any increasing change of a column.
    kind : {"auto", "continuous", "ordinal", "composition"}
        ``"continuous"`` takes the values as they are. ``"ordinal"`` gives the graph of the Gaussian
        variables behind ordered or binary items, and takes a column with more than 12 values as it
        is. ``"composition"`` gives that of the log abundances behind counts, shares or log-ratios.
        ``"auto"`` is continuous unless the rows sum to a constant, and asks where it is in doubt.
    precomputed : bool
        ``fit`` is given a correlation or covariance matrix. It may be a triangle.
    n_samples : int, optional
        The number of rows behind that matrix.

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
    kind_ : str
        The kind that the data were taken for.
    effective_rows_ : int
        What the rows are worth to a typical pair, as complete, independent and Gaussian ones.
    decisive_rows_ : DataFrame
        The edges that one row decides, which also raise a `DecisiveRowWarning`: ``source``,
        ``target``, the ``row``'s label, and a correlation ``with_row`` and ``without_row``.
    """

    nonparanormal: bool
    kind: str
    precomputed: bool
    n_samples: int | None
    _least_rows = 5
    # Whether the weights are refitted, and the sign that they must then keep, if any.
    _refits, _sign = True, 0

    def fit(self, X: Any, y: Any = None, *, covariates: Any = None, groups: Any = None) -> Self:
        """Estimate the graph of the columns of ``X`` (n, p). ``y`` is ignored.

        ``covariates`` are regressed out first. They are names or positions of columns of ``X``,
        which then leave the graph, or a table with the same rows. They may be categories.

        ``groups`` is a column of ``X``, or a label for each row, and names the rows of one subject.
        Errors are then counted by subject. Without it, adjacent rows that are alike count for less.

        Cells may be missing. Each correlation then comes from the rows that have both of its cells.
        """
        self._begin(X)
        sample = account(
            X,
            covariates,
            groups,
            kind=self.kind,
            nonparanormal=self.nonparanormal,
            precomputed=self.precomputed,
            n_samples=self.n_samples,
            least=self._least_rows,
        )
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
        return refitted(self._sample.moments, len(self.nodes_), *self._ends, self._sign)

    @property
    def _edge_weights(self) -> Array:
        return np.where(np.isnan(self._refitted_), self._own_weights, self._refitted_)

    def edge_table(self, intervals: float | None = None) -> pd.DataFrame:
        """A row for each edge, strongest first: ``source``, ``target``, ``weight``, and any
        evidence that the method gives for it.

        ``intervals``, such as 0.95, adds ``lower`` and ``upper``. They allow for the edges' having
        been chosen: that share of them holds the true partial correlation. If some edges have no
        unpenalised fit, ``refitted`` is False for them, and they keep the method's own weight. If
        single rows decide some edges, ``decisive_row`` names those rows.
        """
        check_is_fitted(self, "edges_")
        values = {"weight": self._edge_weights}
        if intervals is not None:
            level = level_of_chosen(intervals, len(self.edges_), len(self.nodes_))
            values |= around(values["weight"], self._edge_pairs(), level)
        values |= self._evidence()
        if (unfitted := np.isnan(self._refitted_)).any():
            values["refitted"] = ~unfitted
        table = edge_table(self.nodes_, *self._ends, **values)
        if self.decisive_rows_.empty:
            return table
        rows = self.decisive_rows_[["source", "target", "row"]].astype({"row": object})
        return table.merge(rows.rename(columns={"row": "decisive_row"}), how="left")

    def centrality(self) -> pd.DataFrame:
        """A row for each node: ``strength``, ``expected_influence`` and ``predictability``.

        They are the sum of the sizes of its edges' weights, the sum of those weights, and the share
        of its variance that its neighbours explain in these rows.
        """
        check_is_fitted(self, "edges_")
        return centrality(self._sample, self.nodes_, *self._ends, self._edge_weights)

    def to_networkx(self) -> nx.Graph:
        """The graph, isolated nodes included, with the columns of `edge_table` on its edges."""
        return to_networkx(self.edge_table(), self.nodes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_precomputed = bool(getattr(self, "precomputed", False))
        tags.input_tags.pairwise, tags.input_tags.allow_nan = is_precomputed, not is_precomputed
        return tags

    def _begin(self, X: Any) -> None:
        """Forget any earlier fit, and check the shape of a table."""
        forget(self)
        if not self.precomputed:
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

    def _edge_pairs(self) -> Pairs:
        """The edges' partial correlations with their errors, which give the intervals."""
        return pairs_of_edges(self._sample, *self._ends)

    def _evidence(self) -> dict[str, Array]:
        """Further columns of the edge table, with a value for each edge."""
        return {}

    def _conclude(self, sample: Sample, a: Indices, b: Indices, weights: Array | None) -> None:
        with one_thread():
            found = examine(sample, a, b, weigh=weights is None)
        if not sample.has_rows:  # The labels and the margins of a matrix are no features.
            self.n_features_in_ = sample.p
            if sample.names is not None:
                self.feature_names_in_ = np.array(sample.names, dtype=object)
        self.nodes_ = labels(sample.names, sample.p)
        self.edges_ = list(zip(a.tolist(), b.tolist(), strict=True))
        self.kind_, self.effective_rows_ = sample.kind, sample.n
        self._sample, self._ends = sample, (a, b)
        self._own_weights = found.weight if weights is None else weights
        self.decisive_rows_ = decisive_rows(sample, a, b, found)

    def _matrix(self, values: Any) -> Any:
        upper = sparse.coo_array((values, self._ends), shape=(len(self.nodes_),) * 2)
        return (upper + upper.T).toarray()
