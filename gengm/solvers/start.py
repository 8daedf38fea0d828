"""Where a solve begins."""

from typing import Protocol

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.numerics.linalg import cholesky
from gengm.posed import Block, Point, Posed


class Earlier(Protocol):
    """What a start needs of a `Solution`."""

    @property
    def precision(self) -> Array:
        """Ωyy."""

    @property
    def linked(self) -> Indices:
        """The predictors that have a link."""

    @property
    def compact_links(self) -> Array:
        """Ωyx on those."""

    @property
    def problem(self) -> Posed:
        """Its own problem."""


def starting_point(problem: Posed) -> Point:
    """No links, and a cheap guess at the precision that suits none."""
    T: Array
    columns, T = np.arange(0), np.zeros((problem.q, 0))
    if problem.links.entrywise is not None and not problem.links.entrywise.allows_zero:
        columns, T = np.arange(problem.p), problem.links.clip(np.zeros((problem.q, problem.p)))
    block, guesses = Block.of(problem, columns), problem.precision.guesses(problem.data)
    points = [point for A in guesses if (point := Point.at(block, A, T))]
    if not points:
        raise Refusal("The second moments overflow. Rescale the data.")
    return min(points, key=lambda point: point.objective)


def warm_start(problem: Posed, A: Array, T: Array, columns: Indices | None = None) -> Point:
    """The estimate with links ``T``, on ``columns`` if given, moved within the problem's bounds."""
    if columns is None:
        T, columns = T[:, T.any(axis=0)], np.flatnonzero(T.any(axis=0))
    block = Block.of(problem, columns)
    if block.links is None:
        block, T = Block.of(problem, np.arange(problem.p)), block.widen(T)
    assert block.links is not None, "the block holds every column"
    A, T = problem.precision.settle(A), np.ascontiguousarray(block.links.clip(T))
    if cholesky(A) is None:
        raise Refusal("The precision of start is not positive definite.")
    return Point.at(block, A, T) or starting_point(problem)


def resume(problem: Posed, solution: Earlier) -> Point:
    """The `warm_start` at an earlier solution, with no dense copy of its links."""
    shape, wanted = (solution.problem.q, solution.problem.p), (problem.q, problem.p)
    if shape != wanted:
        raise Refusal(f"start has links of shape {shape}, not {wanted}.")
    return warm_start(problem, solution.precision, solution.compact_links, solution.linked)
