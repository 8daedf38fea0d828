"""The entries that one step may move: the nonzero ones, and the worst violators among the rest."""

from dataclasses import dataclass

import numpy as np

from gengm._support.types import Array, Indices
from gengm.penalties.entrywise import Entrywise
from gengm.penalties.group import GroupNorms
from gengm.posed import Block, Point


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
        block, score = point.block, violation(point)
        rows, at = point.T.nonzero()
        score[rows, block.columns[at]] = np.inf
        chosen = np.flatnonzero(score > 0)
        if len(chosen) > (most := len(rows) + new):
            chosen = np.sort(chosen[np.argpartition(score.take(chosen), -most)[-most:]])
        rows, predictors = np.divmod(chosen, score.shape[1] or 1)
        T, wanted = block.widen(point.T), np.bincount(predictors, minlength=score.shape[1])
        if wanted[block.columns].sum() < len(chosen):
            block = Block.of(block.problem, wanted.nonzero()[0])  # The old one lacks some.
        values = T.take(chosen), point.residual.slope.take(chosen)
        limits = block.problem.links.as_entrywise.at(rows, predictors)
        return cls(block, rows, block.columns.searchsorted(predictors), *values, *limits)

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


def working_set(point: Point, size: int) -> Indices:
    """The support, filled up to ``size`` with the predictors nearest to entering, sorted."""
    if size >= point.problem.p:
        return np.arange(point.problem.p)
    score = pressure(point)
    score[point.support] = np.inf
    return np.sort(np.argpartition(score, -size)[-size:])
