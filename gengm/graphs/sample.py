"""Users' tables and edge lists in the form that every graph method works on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from gengm._support.errors import Refusal
from gengm._support.types import Array, Mask
from gengm.data.arrays import as_matrix, is_symmetric
from gengm.data.labels import (
    Names,
    align_square,
    as_frame,
    distinct_names,
    is_frame,
    positions,
    quote,
    row_labels,
)
from gengm.data.scaling import Columns
from gengm.numerics.linalg import root
from gengm.numerics.regression import DEPENDENT

MOST_DENSE_COLUMNS = 15_000  # One matrix of this size takes 1.8 GB, and a method holds several.


@dataclass(frozen=True)
class Sample:
    """A table with its units taken out.

    ``columns`` (n, p) are centred and have length 1, with zeros in any missing cells. ``observed``
    marks the other cells, and is ``None`` for a complete table. ``mean`` and ``scale`` (p,) are
    the means and standard deviations, with divisor ``n``, that the columns had before.
    """

    columns: Array
    mean: Array
    scale: Array
    names: Names
    rows: Any = None
    observed: Mask | None = None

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
        """The correlation matrix, (p, p). Each entry comes from the rows that have both cells."""
        if self.p > MOST_DENSE_COLUMNS:
            raise Refusal(
                f"This needs the whole correlation matrix, which is limited to "
                f"{MOST_DENSE_COLUMNS:,} columns, but X has {self.p:,}. Use fewer, or use "
                "GraphicalLasso with no weights on complete rows."
            )
        if self.observed is None:
            return self.columns.T @ self.columns
        R = pairwise_correlation(self.standardised)
        for pair in np.argwhere(np.isnan(R))[:1]:
            raise Refusal(
                f"Columns {quote(self.names, pair)} vary together in fewer than 3 rows, so their "
                "correlation is unknown. Drop one of them."
            )
        return R

    @cached_property
    def root(self) -> Array:
        """At most ``p`` rows with the same inner products, and so regressions, as ``columns``."""
        return root(self.correlation) if self.n > self.p else self.columns

    @property
    def standardised(self) -> Array:
        """The columns with variance 1, and with NaN in the missing cells."""
        if self.observed is None:
            return self.columns * np.sqrt(self.n)
        return np.where(self.observed, self.columns * np.sqrt(self.observed.sum(axis=0)), np.nan)

    @property
    def rows_per_pair(self) -> float:
        """The mean number of rows that have both cells of a pair of columns."""
        if self.observed is None:
            return self.n
        cells = self.observed.sum(axis=1)
        return float(cells @ (cells - 1.0)) / (self.p * (self.p - 1))


def as_sample(X: Any, nonparanormal: bool = False, allow_missing: bool = False) -> Sample:
    """Check the table ``X`` and standardise it, or its `normal_scores` if ``nonparanormal``."""
    names = distinct_names(X)
    values = as_matrix(X, "X", allow_missing=True)
    if min(values.shape) < 2:
        raise Refusal(
            f"A graph needs at least 2 rows and 2 columns, but X has shape {values.shape}."
        )
    if is_symmetric(values):
        raise Refusal(
            "X is a symmetric matrix, not a table of observations. Give the rows behind it, or "
            "use GraphicalLasso(precomputed=True) for a covariance or correlation matrix."
        )
    missing = np.isnan(values)
    if not (complete := not missing.any()) and not allow_missing:
        row, column = np.unravel_index(missing.argmax(), missing.shape)
        raise Refusal(
            f"X has NaN in row {row}, column {quote(names, [column])} (counting from 0). Drop the "
            "incomplete rows, or use GraphicalLasso, which takes missing cells."
        )
    if not (counts := len(values) - missing.sum(axis=0)).all():
        raise Refusal(
            f"X has no value in column {quote(names, np.flatnonzero(counts == 0))}. Drop it."
        )
    values = normal_scores(values) if nonparanormal else values
    if not complete:
        values = np.where(missing, np.nansum(values, axis=0) / counts, values)
    columns = Columns.of(values)
    if columns.constant.any():
        raise Refusal(
            f"X is constant in column {quote(names, np.flatnonzero(columns.constant))}, and a "
            "constant has no partial correlations. Drop every such column."
        )
    unit = columns.values / np.sqrt(len(values))
    scale = columns.scale * np.sqrt(len(values) / counts)
    return Sample(unit, columns.mean, scale, names, row_labels(X), None if complete else ~missing)


def normal_scores(values: Array, among: Array | None = None) -> Array:
    """Each cell as ``Φ⁻¹(rank/(n + 1))``, by its rank in its column of ``among``, or of its own.

    Ties share their mean rank, and NaN stays NaN.
    """
    shares = np.empty(values.shape[::-1])
    for j, known in enumerate(np.sort((values if among is None else among).T)):
        below, up_to = (known.searchsorted(values[:, j], side) for side in ("left", "right"))
        shares[j] = (below + up_to + 1) / (2 * known.searchsorted(np.nan) + 2)
    return special.ndtri(np.where(np.isnan(values), np.nan, shares.T))


def pairwise_correlation(standardised: Array) -> Array:
    """Each pair's correlation over the rows that have both; NaN where those cannot tell it."""
    seen, Z = 1.0 - np.isnan(standardised), np.nan_to_num(standardised)
    counts, sums = seen.T @ seen, Z.T @ seen
    means = sums / np.maximum(counts, 1)
    squares = (Z**2).T @ seen - sums * means
    squares[(counts < 3) | (squares <= DEPENDENT * counts)] = np.nan
    R = (Z.T @ Z - sums * means.T) / np.sqrt(squares * squares.T)
    np.fill_diagonal(R, 1.0)
    return np.clip((R + R.T) / 2, -1, 1)


def as_adjacency(edges: Any, names: Names, p: int) -> Mask:
    """The symmetric (p, p) mask of a graph.

    ``edges`` holds pairs of columns, or is a NetworkX graph, a data frame whose first two
    columns are the pairs, or a (p, p) matrix of zeros and ones.
    """
    if hasattr(edges, "edges") and not is_frame(edges):
        edges = edges.edges()
    elif _is_adjacency(edges, p):
        matrix = np.asarray(align_square(edges, "edges", names), dtype=bool)
        return (matrix | matrix.T) & ~np.eye(p, dtype=bool)
    elif is_frame(edges):
        edges = as_frame(edges)[:, :2].rows()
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
    if is_frame(edges) and edges.shape == (p, p + 1):  # polars keeps row labels in a column.
        edges = as_frame(edges)[:, 1:].to_numpy()
    square = getattr(edges, "shape", None) == (p, p)
    return square and bool(np.isin(np.asarray(edges), (0, 1)).all())


def edge_list(adjacency: Mask) -> list[tuple[int, int]]:
    """The pairs ``(a, b)`` with ``a < b`` that ``adjacency`` joins, sorted."""
    return [(a, b) for a, b in np.argwhere(np.triu(adjacency, 1)).tolist()]


def check_enumerable(p: int, most: int, way_out: str) -> None:
    """Refuse to go through all graphs on more than ``most`` columns."""
    if p > most:
        raise Refusal(
            f"{p:,} columns have 2^{p * (p - 1) // 2:,} graphs, and the limit for going through "
            f"them all is {most} columns. {way_out}"
        )


def from_pairs(values: Any, p: int) -> Any:
    """The symmetric (p, p) matrix with ``values`` above its zero diagonal, row by row."""
    matrix = np.zeros((p, p), dtype=np.asarray(values).dtype)
    upper = np.triu_indices(p, 1)
    matrix[upper] = matrix.T[upper] = values
    return matrix


def flip(adjacency: Mask, a: Any, b: Any) -> Mask:
    """Add each edge from ``a`` to ``b``, or remove it if it is there, in place."""
    adjacency[a, b] = adjacency[b, a] = ~adjacency[a, b]
    return adjacency
