"""The entries that one step may move: the nonzero ones, and the worst violators among the rest."""

from dataclasses import dataclass

import numpy as np

from gengm._support.kernels import kernel, tuple_kernel
from gengm._support.types import Array, Indices
from gengm.penalties.group import GroupNorms
from gengm.problem import Block, Point


@dataclass(frozen=True, eq=False)
class Links:
    """Links sorted by response, as ``T[rows, block.columns[at]]``, with their slopes."""

    block: Block
    rows: Indices
    at: Indices
    values: Array
    slopes: Array
    weights: Array
    lower: Array
    upper: Array

    @classmethod
    def choose(cls, point: Point, new: int) -> "Links":
        """The nonzero links of ``point``, and up to ``new`` of its worst violators."""
        block, slope = point.block, point.residual.slope
        score = violation(point)
        scores = _mark_support(score, point.T, block.columns)
        floor = np.partition(scores, -new)[-new] if len(scores) > new else 0.0
        rows, at, columns, values, slopes = _collect(score, floor, slope, point.T, block.columns)
        if columns.tobytes() != block.columns.tobytes():
            block = Block.of(block.problem, columns)
        return cls(block, rows, at, values, slopes, *block.problem.links.only.at(rows, columns[at]))

    @classmethod
    def whole(cls, point: Point, columns: Indices) -> "Links":
        """Every link of ``columns``, with one weight for each column if they are groups."""
        block, none = Block.of(point.problem, columns), np.zeros(0)
        rows, at = np.divmod(np.arange(point.problem.q * len(columns)), max(len(columns), 1))
        term = point.problem.links.only
        weights = term.weights[0, columns] if isinstance(term, GroupNorms) else none
        return cls(block, rows, at, point.links_on(columns).ravel(), none, weights, none, none)

    @property
    def predictors(self) -> Indices:
        """The column of X that each link belongs to."""
        return self.block.columns[self.at]

    def matrix(self, values: Array) -> Array:
        """``values`` laid out as T on the block."""
        T = np.zeros((self.block.problem.q, len(self.block.columns)))
        T[self.rows, self.at] = values
        return T


def violation(point: Point) -> Array:
    """How far each slope exceeds what ℓ1 holds at zero, per unit of the link's scale, (q, p)."""
    up, down = point.problem.links.only.rates
    return _excess(point.residual.slope, up, down, point.R, point.problem.data.x_scale)


def pressure(point: Point) -> Array:
    """For each predictor, a figure that is positive if it should enter, and larger the sooner."""
    links = point.problem.links
    if links.is_entrywise:
        return violation(point).max(axis=0)
    return links.pressure(point.residual.slope) - 1


def working_set(point: Point, size: int) -> Indices:
    """The support, filled up to ``size`` with the predictors nearest to entering, sorted."""
    if size >= point.problem.p:
        return np.arange(point.problem.p)
    score = pressure(point)
    score[point.support] = np.inf
    return np.sort(np.argpartition(score, -size)[-size:])


@kernel
def _excess(slope: Array, up: Array, down: Array, R: Array, x_scale: Array) -> Array:
    excess, per_x = np.empty(slope.shape), 1 / x_scale
    for i in range(len(slope)):
        per_y, ups, downs = 1 / np.sqrt(R[i, i]), up[i % len(up)], down[i % len(down)]
        for j in range(len(x_scale)):  # With both limits read first, it vectorises.
            value, above, below = slope[i, j], ups[j], downs[j]
            excess[i, j] = (abs(value) - (above if value < 0 else below)) * per_y * per_x[j]
    return excess


@kernel
def _mark_support(score: Array, T: Array, columns: Indices) -> Array:
    """Give the nonzero links an infinite score, and return the other scores that are positive."""
    for i in range(len(T)):
        for k, j in enumerate(columns):
            if T[i, k] != 0:
                score[i, j] = np.inf
    positive, count = np.empty(score.size), 0
    for value in score.flat:
        if 0 < value < np.inf:
            positive[count] = value
            count += 1
    return positive[:count]


@tuple_kernel
def _collect(
    score: Array, floor: float, slope: Array, T: Array, columns: Indices
) -> tuple[Indices, Indices, Indices, Array, Array]:
    """The links whose score is positive and reaches ``floor``, in the fields of `Links`.

    They lie on ``columns`` if those hold them all, which saves gathering a new block.
    """
    (q, p), count = score.shape, 0
    old, new = np.zeros(p, np.intp), np.zeros(p, np.intp)  # Positions, counted from 1.
    for k, j in enumerate(columns):
        old[j] = k + 1
    fits = True
    for i in range(q):
        for j in range(p):
            if score[i, j] > 0 and score[i, j] >= floor:
                new[j], count, fits = 1, count + 1, fits and old[j] > 0
    kept, size = np.empty(p, np.intp), 0
    for j in range(p):
        if old[j] if fits else new[j]:
            kept[size], new[j] = j, size + 1
            size += 1
    rows, at = np.empty(count, np.intp), np.empty(count, np.intp)
    values, slopes, e = np.zeros(count), np.empty(count), 0
    for i in range(q):
        for j in kept[:size]:
            if score[i, j] > 0 and score[i, j] >= floor:
                rows[e], at[e], slopes[e] = i, new[j] - 1, slope[i, j]
                values[e] = T[i, old[j] - 1] if old[j] else 0.0
                e += 1
    return rows, at, kept[:size].copy(), values, slopes
