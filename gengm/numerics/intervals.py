"""Intervals that linear equations narrow. Every step is rounded outwards."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gengm._support.types import Array, Indices, Mask
from gengm.numerics.linalg import EPS, cholesky, inverse, sums_by
from gengm.numerics.normal import column_squares, scaled

MAX_ROUNDS = 8  # Each carries what is known through one more equation.
MAX_INVERTED = 4000  # The side of the largest matrix that is inverted for limits.
ON_INVERSE = 1.01  # This factor covers the rounding in the diagonal of an inverse.
STIFFEST = 100.0  # No equation weighs more than this many times another, to keep them well posed.


class Box(NamedTuple):
    """Each entry of a vector lies from ``low`` to ``high``, which may be infinite."""

    low: Array
    high: Array

    @classmethod
    def about(cls, centre: Array | float, radius: Array) -> "Box":
        """Within ``radius`` of ``centre``. A radius of NaN is infinite."""
        radius = np.where(np.isnan(radius), np.inf, radius)
        radius = np.where(radius == 0, 0.0, radius + 2 * EPS * (radius + np.abs(centre)))
        return cls(centre - radius, centre + radius)

    @classmethod
    def anywhere(cls, size: int) -> "Box":
        """The box that says nothing."""
        return cls(np.full(size, -np.inf), np.full(size, np.inf))

    @property
    def size(self) -> Array:
        """The largest absolute value of each entry."""
        return np.maximum(np.abs(self.low), np.abs(self.high))

    @property
    def least_size(self) -> Array:
        """The least absolute value of each entry."""
        return np.maximum(np.maximum(self.low, -self.high), 0.0)

    def within(self, other: "Box") -> "Box":
        """What lies in both. An end of NaN says nothing."""
        return Box(np.fmax(self.low, other.low), np.fmin(self.high, other.high))

    def zero_at(self, entries: Mask) -> "Box":
        """The box in which these ``entries`` are zero."""
        return Box(np.where(entries, 0.0, self.low), np.where(entries, 0.0, self.high))

    def plus(self, other: "Box") -> "Box":
        """All sums."""
        return _outwards(self.low + other.low, self.high + other.high)

    def times(self, factor: Array | float) -> "Box":
        """Each entry times a ``factor`` that is not zero."""
        ends = factor * self.low, factor * self.high
        return _outwards(np.minimum(*ends), np.maximum(*ends))


def _outwards(low: Array, high: Array) -> Box:
    return Box(low - 2 * EPS * np.abs(low), high + 2 * EPS * np.abs(high))


def image(M: sparse.csr_array, box: Box) -> Box:
    """The box that holds ``M @ x`` for each x in ``box``."""
    rows, terms = _terms(M, box)
    count = M.shape[0]
    rounding = EPS * (np.diff(M.indptr) + 2)
    ends = [
        sums_by(rows, end, count) + side * rounding * sums_by(rows, np.abs(end), count)
        for end, side in zip(terms, (-1, 1), strict=True)
    ]
    return Box(*ends)


def narrowed(box: Box, M: sparse.csr_array, target: Box) -> Box:
    """``box`` without much of what cannot have ``M @ x`` in ``target``."""
    for _ in range(MAX_ROUNDS):
        rows, terms = _terms(M, box)
        others = Box(*(_of_others(M, rows, *pair) for pair in zip(terms, (-1, 1), strict=True)))
        own = Box(target.low[rows], target.high[rows]).plus(others.times(-1.0)).times(1 / M.data)
        low, high = box.low.copy(), box.high.copy()
        np.fmax.at(low, M.indices, own.low)
        np.fmin.at(high, M.indices, own.high)
        has_halved = 2 * (high - low) < box.high - box.low
        has_new_end = (np.isfinite([low, high]) != np.isfinite(box)).any(axis=0)
        box = Box(low, high)
        if not (has_halved | has_new_end).any():
            break
    return box


def _terms(M: sparse.csr_array, box: Box) -> tuple[Indices, Box]:
    """The row of each entry of M, and the box of its product with x."""
    rows = np.repeat(np.arange(M.shape[0]), np.diff(M.indptr))
    return rows, Box(box.low[M.indices], box.high[M.indices]).times(M.data)


def _of_others(M: sparse.csr_array, rows: Indices, ends: Array, side: int) -> Array:
    """For each term, one end of the sum of the others in its row. That of zeros is exactly zero."""

    def others(values: Array | Mask) -> Array:
        return sums_by(rows, values, M.shape[0])[rows] - values

    finite = np.where(np.isinf(ends), 0.0, ends)
    rounding = EPS * (np.diff(M.indptr) + 2) * sums_by(rows, np.abs(finite), M.shape[0])
    total = np.where(others(finite != 0) > 0, others(finite) + side * rounding[rows], 0.0)
    return np.where(others(np.isinf(ends)) > 0, side * np.inf, total)


def solved(box: Box, M: sparse.csr_array, target: Box, near: Array) -> Box:
    """``box`` narrowed by all the equations at once, about an x that is ``near`` to meeting them.

    That helps where they determine x together, and no one of them does.
    """
    known = box.plus(Box(-near, -near)).size
    residual = target.plus(image(M, Box(-near, -near))).size
    if not (scale := residual[residual < np.inf].max(initial=0.0)):
        return box
    is_open = ~(known <= scale)
    residual = ON_INVERSE * (residual + abs(M) @ np.where(is_open, 0.0, known))
    weights = 1 / np.maximum(residual, scale / STIFFEST)
    G = scaled(M, weights).tocsc()
    roots, components = roots_of_inverse(G, abs(G), is_open)
    # Each weighted equation is missed by 1 at most, so each component by the root of their number.
    entries = G[:, np.flatnonzero(is_open)].tocoo()
    entries.eliminate_zeros()
    first = np.unique(entries.row, return_index=True)[1]
    counts = np.bincount(components[is_open][entries.col[first]], minlength=sum(M.shape))
    return box.within(Box.about(near, np.sqrt(counts[components]) * roots))


def roots_of_inverse(
    G: sparse.csc_array, sizes: sparse.csc_array, is_open: Mask
) -> tuple[Array, Indices]:
    """Upper bounds on ``√(GᵀG)⁻¹_jj`` for the open columns, and the component of each column.

    ``sizes`` bounds what G would be if nothing cancelled in it.
    """
    scale = np.sqrt(column_squares(sizes.tocsr()))
    roots, is_used = np.full(len(scale), np.inf), is_open & (scale > 0)
    G = scaled(G.tocsr(), columns=np.where(is_used, 1 / scale, 0.0))
    G.eliminate_zeros()
    links = sparse.block_array([[None, G.T], [G, None]], format="csr")
    components = connected_components(links, directed=False)[1][: len(scale)]
    counts, terms = np.bincount(components), np.diff(sizes.indptr).max(initial=0)
    is_used &= counts[components] <= MAX_INVERTED
    alone = is_used & (counts[components] == 1)
    roots[alone] = 1 / np.sqrt(np.maximum(column_squares(G)[alone] - 4 * terms * EPS, 0.0))
    order = np.flatnonzero(is_used & ~alone)
    order = order[np.argsort(components[order], kind="stable")]
    H, first = (G[:, order].T @ G[:, order]).tocsr(), 0
    for count in counts[np.unique(components[order])]:
        at, first = slice(first, first + count), first + count
        error = count * (4 * terms + 2 * count + 8) * EPS  # In H and in its factor.
        if (factor := cholesky(H[at, at].toarray() - error * np.eye(count))) is not None:
            roots[order[at]] = np.sqrt(inverse(factor).diagonal())
    return ON_INVERSE * roots / scale, components
