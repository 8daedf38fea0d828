"""Users' tables and edge lists in the form that every graph method works on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gengm._support.arrays import Array, Mask, as_matrix
from gengm._support.errors import Refusal
from gengm._support.labels import Names, distinct_names, in_order, positions, quote
from gengm._support.linalg import root
from gengm._support.regression import unit_columns


@dataclass(frozen=True)
class Sample:
    """A table with its units taken out.

    ``columns`` (n, p) are centred and have length 1. ``mean`` and ``scale`` (p,) are the means
    and standard deviations, with divisor ``n``, that they had before.
    """

    columns: Array
    mean: Array
    scale: Array
    names: Names

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.columns.shape[0]

    @property
    def p(self) -> int:
        """The number of columns."""
        return self.columns.shape[1]

    @cached_property
    def correlation(self) -> Array:
        """The correlation matrix, (p, p)."""
        return self.columns.T @ self.columns

    @cached_property
    def root(self) -> Array:
        """At most ``p`` rows with the same inner products, and so regressions, as ``columns``."""
        return root(self.correlation) if self.n > self.p else self.columns


def as_sample(X: Any) -> Sample:
    """Check the table ``X`` and standardise it."""
    names = distinct_names(X)
    values = as_matrix(X, "X")
    if min(values.shape) < 2:
        raise Refusal(
            f"A graph needs at least 2 rows and 2 columns, but X has shape {values.shape}."
        )
    columns, lengths = unit_columns(values)
    if not lengths.all():
        raise Refusal(
            f"X is constant in column {quote(names, np.flatnonzero(lengths == 0))}, and a "
            "constant has no partial correlations. Drop every such column."
        )
    return Sample(columns, values.mean(axis=0), lengths / np.sqrt(len(values)), names)


def as_adjacency(edges: Any, names: Names, p: int) -> Mask:
    """The symmetric (p, p) mask of a graph.

    ``edges`` holds pairs of columns, or is a NetworkX graph, a data frame whose first two
    columns are the pairs, or a (p, p) matrix of zeros and ones.
    """
    if hasattr(edges, "edges"):
        edges = edges.edges()
    elif _is_adjacency(edges, p):
        matrix = np.asarray(in_order(edges, names, symmetric=True), dtype=bool)
        return (matrix | matrix.T) & ~np.eye(p, dtype=bool)
    elif hasattr(edges, "iloc"):
        edges = edges.iloc[:, :2].itertuples(index=False)
    ends: list[Any] = []
    for edge in edges:
        if np.shape(edge) != (2,):
            raise Refusal(f"An edge is a pair of columns, but one is given as {edge!r}.")
        ends.extend(edge)
    a, b = np.array(positions(ends, names, p), dtype=np.intp).reshape(-1, 2).T
    if (a == b).any():
        raise Refusal(f"An edge joins column {quote(names, a[a == b][:1])} to itself. Drop it.")
    adjacency = np.zeros((p, p), dtype=bool)
    adjacency[a, b] = adjacency[b, a] = True
    return adjacency


def _is_adjacency(edges: Any, p: int) -> bool:
    square = getattr(edges, "shape", None) == (p, p)
    return square and bool(np.isin(np.asarray(edges), (0, 1)).all())


def edge_list(adjacency: Mask) -> list[tuple[int, int]]:
    """The pairs ``(a, b)`` with ``a < b`` that ``adjacency`` joins, sorted."""
    return [(a, b) for a, b in np.argwhere(np.triu(adjacency, 1)).tolist()]


def from_pairs(values: Any, p: int) -> Any:
    """The symmetric (p, p) matrix with ``values`` above its zero diagonal, row by row."""
    matrix = np.zeros((p, p), dtype=np.asarray(values).dtype)
    upper = np.triu_indices(p, 1)
    matrix[upper] = matrix.T[upper] = values
    return matrix


def flip(adjacency: Mask, a: int, b: int) -> Mask:
    """Add the edge from ``a`` to ``b``, or remove it if it is there, in place."""
    adjacency[a, b] = adjacency[b, a] = not adjacency[a, b]
    return adjacency
