"""The default solver: Newton's method while its steps are small, and else sweeps or splitting."""

import math
from dataclasses import dataclass, field

import numpy as np

from gengm.numerics.linalg import correlation
from gengm.posed import Block, Point
from gengm.solvers.cd import rounds as cd
from gengm.solvers.iterate import Iterate
from gengm.solvers.newton import entrywise as newton
from gengm.solvers.newton import groups, sparse_groups
from gengm.solvers.splitting import proximal

# A Newton step of at most this many multiplications is small. Groups, whose steps have more to set
# up, go to sweeps from a fifth of that. No Newton step is tried past the second figure.
SMALL, TOO_LARGE = 2.5e7, 1e11
# Sweeps are for links that are at most this dense, and groups of this mean squared correlation.
SPARSE, COLLINEAR = 0.06, 0.08


@dataclass
class MixedSteps:
    """Takes one step at a time, and remembers along a path whether sweeps have failed it."""

    tol: float
    sweeps_are_slow: bool = False
    splitting: proximal.ProximalSteps = field(default_factory=proximal.ProximalSteps)

    def __call__(self, point: Point) -> Iterate[Point] | None:
        """Take one step from ``point``."""
        # The other methods gain digits at a steady pace, and Newton's ever faster.
        digits = max(-math.log10(self.tol / point.problem.q) / 3, 1.0)
        links = point.problem.links
        entrywise, grouped = links.is_entrywise, not links.entrywise
        work = (groups.work if grouped else newton.work)(point) / digits
        large = work > (SMALL / 5 if grouped else SMALL)
        if large and not self.sweeps_are_slow and _suits_sweeps(point, digits):
            following, self.sweeps_are_slow = cd.descend(point)
            return following
        if work > SMALL and (following := self.splitting(point)) is not None:
            return following
        return newton_step(point) if work < TOO_LARGE else cd.step(point) if entrywise else None


def _suits_sweeps(point: Point, digits: float) -> bool:
    """Whether few links are nonzero, or the nonzero groups are far from collinear."""
    problem = point.problem
    if problem.links.is_entrywise:
        return point.n_links <= SPARSE * digits * problem.p * problem.q
    if not groups.can_sweep(problem.links):
        return False
    some = point.support[:: 1 + len(point.support) // 50]
    correlations = correlation(Block.of(problem, some).moment(point.residual.w))
    return np.vdot(correlations, correlations) - len(some) <= COLLINEAR * len(some) ** 2


def newton_step(point: Point) -> Iterate[Point] | None:
    """The Newton step that suits the links' penalty."""
    links = point.problem.links
    method = newton if links.is_entrywise else groups if links.only else sparse_groups
    return method.step(point)
