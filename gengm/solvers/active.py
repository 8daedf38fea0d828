"""The entries that one step may move: the nonzero ones, and the worst violators among the rest."""

from typing import NamedTuple

import numpy as np

from gengm._support.kernels import kernel, tuple_kernel
from gengm._support.types import Array, Indices
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Block, Point

OUTSIDE = -1  # In place of the position of a predictor that a block lacks.


class ActiveLinks(NamedTuple):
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
    def choose(cls, point: Point, new: int) -> "ActiveLinks":
        """The nonzero links of ``point``, and up to ``new`` of its worst violators."""
        problem, block, score = point.problem, point.block, violation(point)
        rows, predictors, at, values = _nonzero_or_violating(score, point.T, block.columns)
        if len(rows) > (most := point.n_links + new):
            urgency = np.where(values != 0, np.inf, score[rows, predictors])
            kept = np.sort(np.argpartition(urgency, -most)[-most:])
            rows, predictors, at, values = rows[kept], predictors[kept], at[kept], values[kept]
        if np.count_nonzero(at == OUTSIDE):
            block = Block.of(problem, np.bincount(predictors).nonzero()[0])
            at = block.columns.searchsorted(predictors)
        slopes = point.residual.slope[rows, predictors]
        weights, lower, upper = problem.links.as_entrywise.at(rows, predictors)
        return cls(block, rows, at, values, slopes, weights, lower, upper)

    def matrix(self, values: Array) -> Array:
        """``values`` laid out as T on the block."""
        return laid_out(values, self.block, self.rows, self.at)


def laid_out(values: Array, block: Block, rows: Indices, at: Indices) -> Array:
    """T on ``block``, with ``values`` at the places (rows, at)."""
    T = np.zeros((block.problem.q, len(block.columns)))
    T[rows, at] = values
    return T


def violation(point: Point) -> Array:
    """How far each slope exceeds what ℓ1 holds at zero, per unit of the link's scale, (q, p)."""
    problem, spread = point.problem, np.sqrt(point.R.diagonal())
    term = problem.links.as_entrywise
    return scaled_excess(point.residual.slope, *term.rates, spread, problem.data.x_scale)


def excess(slope: Array, term: Entrywise) -> Array:
    """How far each slope exceeds what ``term`` holds at zero."""
    return scaled_excess(slope, *term.rates, np.ones(len(slope)), np.ones(slope.shape[1]))


def pressure(point: Point) -> Array:
    """For each predictor, a figure that is positive if it should enter, and larger the sooner."""
    links = point.problem.links
    if links.is_entrywise:
        return violation(point).max(axis=0)
    return links.pressure(point.residual.slope) - 1


@kernel
def scaled_excess(
    slope: Array, up: Array, down: Array, row_scale: Array, column_scale: Array
) -> Array:
    """Each pull less its rate ``up`` or ``down``, over the scales of its row and its column."""
    over = np.empty(slope.shape)
    for i in range(len(slope)):
        ups, downs, scale = up[i % len(up)], down[i % len(down)], row_scale[i]
        for j in range(slope.shape[1]):
            value, rising, falling = slope[i, j], ups[j], downs[j]  # Read first, to vectorise.
            rate = rising if value < 0 else falling
            over[i, j] = (abs(value) - rate) / (scale * column_scale[j])
    return over


@tuple_kernel
def _nonzero_or_violating(
    score: Array, T: Array, columns: Indices
) -> tuple[Indices, Indices, Indices, Array]:
    """The links that are nonzero in ``T`` or have a positive ``score``, sorted by response.

    Each has its row, its predictor, that predictor's place among ``columns``, and its value.
    """
    q, p = score.shape
    place = np.empty(p, np.intp)
    for j in range(p):
        place[j] = OUTSIDE
    for k in range(len(columns)):
        place[columns[k]] = k
    room = T.size  # With the violators, this is enough.
    for i in range(q):
        for j in range(p):
            room += score[i, j] > 0
    rows, predictors, at = np.empty(room, np.intp), np.empty(room, np.intp), np.empty(room, np.intp)
    values, count = np.empty(room), 0
    for i in range(q):
        for j in range(p):
            value = 0.0 if place[j] == OUTSIDE else T[i, place[j]]
            if value != 0 or score[i, j] > 0:
                rows[count], predictors[count], at[count], values[count] = i, j, place[j], value
                count += 1
    return rows[:count], predictors[:count], at[:count], values[:count]
