"""Guesses at the exact zeros that a conic solver's point lacks, the boldest first."""

from collections.abc import Iterator

import numpy as np

from gengm._support.types import Array, Mask
from gengm.certificate.bound import natural_step
from gengm.conic.minorant import Minorant
from gengm.penalties.total import Total
from gengm.problem import Point, Residual
from gengm.solvers.newton import entrywise as newton

# On unit scale: an entry that a long proximal step leaves below SMALL is taken for a zero, unless
# it began above LARGE.
SMALL, LARGE = 1e-6, 1e-2
# Beyond this many nonzero entries, a Newton step on them would cost as much as the solve.
MAX_POLISHED = 1500


def by_slack(raw: Point, residual: Residual) -> Iterator[tuple[Array, Array]]:
    """Zeros where a proximal step would put them: where an entry is small beside its slack."""
    problem, block, (yy, yx) = raw.problem, raw.block, raw.problem.units
    links, of_A = block.links, problem.precision.penalty
    assert links is not None, "a program holds the penalty of its block"
    unit = problem.precision.objective_unit(problem.data)
    step = (
        1 / (unit * yx[:, block.columns] ** 2)
        if links.is_entrywise
        else natural_step(raw, block.columns)
    )
    slope, slope_A = residual.slope[:, block.columns], residual.moment() - raw.R
    for boldness in (1e2, 1.0, 1e-2, 1e-4):
        in_A = of_A.share(slope_A, raw.A, boldness / yy**2)[1] & (not problem.precision.is_fixed)
        in_T = (
            links.share(slope, raw.T, boldness * step)[1]
            if links.has_prox
            else np.abs(raw.T * yx) < 1e-8 * boldness
        )
        A = _on_bounds(of_A, np.where(in_A, 0.0, raw.A), 1e-8 * boldness / yy)
        yield (
            A,
            _on_bounds(links, np.where(in_T, 0.0, raw.T), 1e-8 * boldness / yx[:, block.columns]),
        )


def _on_bounds(penalty: Total, matrix: Array, reach: Array) -> Array:
    for end in (penalty.entrywise and penalty.entrywise.bounds) or ():
        matrix = np.where(np.abs(matrix - end) < reach, end, matrix)
    return matrix


def by_program(raw: Point, residual: Residual, minorant: Minorant) -> Iterator[tuple[Array, Array]]:
    """Zeros where a conic proximal step puts them, and then a Newton step in the other entries.

    Both steps keep the constraints, which merely cutting small entries might break.
    """
    (yy, yx), fixed = raw.problem.units, raw.problem.precision.is_fixed

    def small(A: Array, T: Array, floor: float) -> tuple[Mask, Mask]:
        movable = ~np.eye(len(A), dtype=bool) & (not fixed)
        return (np.abs(A * yy) < floor) & movable, np.abs(T * yx) < floor

    def cut(A: Array, T: Array, zeros: tuple[Mask, Mask]) -> tuple[Array, Array]:
        return np.where(zeros[0], 0.0, A), np.where(zeros[1], 0.0, T)

    for pull in (1e-4, 1e-2):
        moved = small(*minorant.matrices(minorant.step(raw, residual, pull)[0], raw), SMALL)
        in_A, in_T = (a & b for a, b in zip(moved, small(raw.A, raw.T, LARGE), strict=True))
        if (~in_T).sum() + (~in_A).sum() / 2 <= MAX_POLISHED and (in_A.any() or in_T.any()):
            pairs = *np.nonzero(~in_T), *np.nonzero(np.triu(~in_A) & (not fixed))
            rows, at, a, b = entries = [np.ascontiguousarray(index) for index in pairs]
            polished = minorant.newton_step(raw, entries, newton.curvature(raw, rows, at, a, b))
            zeros = small(*polished, SMALL / 100)
            yield cut(*polished, (in_A | zeros[0], in_T | zeros[1]))
    for floor in (SMALL, SMALL / 100):
        yield cut(raw.A, raw.T, small(raw.A, raw.T, floor))
