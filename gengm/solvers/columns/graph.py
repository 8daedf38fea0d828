"""The graphical lasso as a case of `Problem`: no predictors, and sweeps over the covariance."""

from collections.abc import Iterator

import numpy as np

from gengm.certificate.witness import Hint
from gengm.problem import Point, Posed
from gengm.solvers.columns.sweeps import sweeps
from gengm.solvers.loop import Iterate, Run

# With fewer responses, Newton's method is as fast and gives more digits. A given graph is
# always swept, since on collinear columns only the sweeps' own covariance certifies its fit.
LEAST_RESPONSES = 12


def suits(problem: Posed) -> bool:
    """Whether the only unknown is a large precision, under weights and signs alone."""
    penalty = problem.precision.penalty
    if problem.p or problem.precision.is_fixed or penalty.is_nothing:
        return False
    if problem.q < LEAST_RESPONSES and not np.isin(penalty.only.weights, (0, np.inf)).all():
        return False
    return all(np.isin(limit, (-np.inf, 0, np.inf)).all() for limit in penalty.only.bounds or ())


def iterates(start: Point, run: Run) -> Iterator[Iterate]:
    """Points that are likely to meet the tolerance, each with its dual point."""
    problem, term = start.problem, start.problem.precision.penalty.only
    S, diagonal, (up, down) = problem.data.Syy, term.weights.diagonal(), term.rates
    shifted = S + np.diag(diagonal) if diagonal.any() else S
    warm = start.A if np.count_nonzero(start.A) > problem.q else None
    if not (shifted.diagonal() > 0).all():
        return
    pairs = sweeps(
        shifted, -down, up, run.tol, warm, None if warm is None else start.R, run.take_step
    )
    for K, W in pairs:
        if (point := Point.at(start.block, K, start.T)) is not None:
            yield Iterate(point, Hint(U=W - S, is_final=True))
