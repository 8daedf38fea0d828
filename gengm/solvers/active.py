"""The entries that one step may move: the nonzero ones, and the worst violators among the rest."""

from dataclasses import dataclass

import numpy as np

from gengm._support.types import Array, Indices
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Block, Point


@dataclass(frozen=True, eq=False)
class ActiveLinks:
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
        rows, at = point.T.nonzero()
        score[rows, block.columns[at]] = np.inf
        chosen, most = np.flatnonzero(score > 0), len(rows) + new
        if len(chosen) > most:
            chosen = np.sort(chosen[np.argpartition(score.take(chosen), -most)[-most:]])
        rows, predictors = np.divmod(chosen, max(problem.p, 1))
        counts = np.bincount(predictors, minlength=problem.p)
        if counts[block.columns].sum() < len(chosen):  # The point's own block lacks some.
            block = Block.of(problem, counts.nonzero()[0])
        at = block.columns.searchsorted(predictors)
        values, slopes = point.full_links().take(chosen), point.residual.slope.take(chosen)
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
    spread = np.sqrt(point.R.diagonal())[:, None]
    score = excess(point.residual.slope, point.problem.links.as_entrywise)
    score /= spread
    score /= point.problem.data.x_scale
    return score


def excess(slope: Array, term: Entrywise) -> Array:
    """How far each slope exceeds what ``term`` holds at zero."""
    up, down = term.rates
    over = np.abs(slope)
    over -= up if up is down else np.where(slope < 0, up, down)
    return over


def pressure(point: Point) -> Array:
    """For each predictor, a figure that is positive if it should enter, and larger the sooner."""
    links = point.problem.links
    if links.is_entrywise:
        return violation(point).max(axis=0)
    return links.pressure(point.residual.slope) - 1
