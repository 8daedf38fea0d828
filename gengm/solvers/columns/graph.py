"""The graphical lasso as a case of `Problem`: no predictors, and sweeps over the covariance."""

from collections.abc import Iterable, Iterator

import numpy as np

from gengm._support.types import Array, Mask
from gengm.certificate.witness import Hint
from gengm.posed import Point, Posed
from gengm.solvers.columns.closed_form import closed_form
from gengm.solvers.columns.sweeps import Pair, sweeps
from gengm.solvers.iterate import Iterate
from gengm.solvers.run import Run

# Times the square of a graph's size, this is ten times what its certificate allows for rounding.
ROUNDING = 4e-14


def suits(problem: Posed) -> bool:
    """Whether the only unknown is the precision, under weights and signs alone."""
    penalty = problem.precision.penalty
    if problem.p or problem.precision.is_fixed or penalty.is_nothing:
        return False
    return all(
        np.isin(limit, (-np.inf, 0, np.inf)).all() for limit in penalty.as_entrywise.bounds or ()
    )


def iterates(start: Point, run: Run) -> Iterator[Iterate[Point]]:
    """Points that are likely to meet the tolerance and the run's aim, each with its dual point."""
    problem, term = start.problem, start.problem.precision.penalty.as_entrywise
    S, diagonal, (up, down) = problem.data.Syy, term.weights.diagonal(), term.rates
    shifted = S + np.diag(diagonal) if diagonal.any() else S
    if not (shifted.diagonal() > 0).all():
        return
    found: Iterable[Pair]
    if (edges := _given_graph(up, down)) is not None and (exact := closed_form(shifted, edges)):
        found = [exact]
    else:
        warm = (start.A, start.R) if np.count_nonzero(start.A != 0) > problem.q else None
        found = sweeps(shifted, down, up, min(run.tol, run.aim), warm, run.take_step)
    for K, W in found:
        if (point := Point.at(start.block, K, start.T)) is not None:
            yield Iterate(point, Hint(U=W - S, is_final=True))


def _given_graph(up: Array, down: Array) -> Mask | None:
    """The free pairs, if all the others are forbidden."""
    if 0 < up[0, -1] < np.inf:  # This settles the usual case with no pass over the weights.
        return None
    off, free = ~np.eye(len(up), dtype=bool), (up == 0) & (down == 0)
    return free & off if (free | (np.isinf(up) & np.isinf(down)))[off].all() else None
