"""The default solver: at each step, the method that should finish soonest."""

import math
from dataclasses import dataclass, field

import numpy as np

from gengm.certificate.bound import certify_point
from gengm.problem import Block, Point
from gengm.solvers.cd import rounds as cd
from gengm.solvers.loop import Iterate, describe
from gengm.solvers.newton import entrywise as newton
from gengm.solvers.newton import groups
from gengm.solvers.solution import Solution
from gengm.solvers.splitting import proximal

# Costs are rough milliseconds for a loose solve, fitted to paths on real data. Only their ratios
# matter. Where Newton's method costs less than this, it is taken without a look at the others.
CHEAP = 8.0
# Sweeps are tried first where the others cost more than this,
DEAR = 45.0
# but not on groups whose mean squared correlation is above this.
COLLINEAR = 0.08
# Past this many unknowns a Newton step takes tens of megabytes, for which it is charged too.
BULKY, MEMORY_CHARGE = 700, 400.0
# `refine` is cheap up to this many nonzero entries.
MAX_REFINED = 1200


@dataclass
class Stepper:
    """Takes one step at a time, and remembers along a path which methods have failed it."""

    tol: float
    sweeps_are_slow: bool = False
    splitting: proximal.Stepper = field(default_factory=proximal.Stepper)

    def __call__(self, point: Point) -> Iterate | None:
        """Take one step from ``point``."""
        problem, by_newton = point.problem, _newton_cost(point)
        # The splitting gains digits at a steady pace, and Newton's method ever faster.
        digits = max(-math.log10(self.tol / problem.q) / 3, 1.0)
        if by_newton <= CHEAP * digits:
            return newton_step(point)
        by_splitting, entrywise = digits * _splitting_cost(point), problem.links.is_entrywise
        dear = digits**2 * min(by_newton, by_splitting) > DEAR
        if dear and not self.sweeps_are_slow and _suits_sweeps(point, digits):
            following, self.sweeps_are_slow = cd.descend(point)
            return following
        if by_splitting < by_newton and (following := self.splitting(point)) is not None:
            return following
        return newton_step(point) if by_newton < 1e4 else cd.step(point) if entrywise else None


def _suits_sweeps(point: Point, digits: float) -> bool:
    """Whether few links are nonzero, or the nonzero groups are far from collinear."""
    problem = point.problem
    if problem.links.is_entrywise:
        return point.n_links <= 0.06 * digits * problem.p * problem.q
    if not groups.can_sweep(problem.links):
        return False
    some = point.support[:: 1 + len(point.support) // 50]
    scale = problem.data.x_scale[some]
    correlations = Block.of(problem, some).Sxx / np.outer(scale, scale)
    return np.vdot(correlations, correlations) - len(some) <= COLLINEAR * len(some) ** 2


def _newton_cost(point: Point) -> float:
    if not point.problem.links.is_entrywise:
        return 5.5 + 1e-6 * groups.work(point)
    unknowns = point.n_links + newton.precision_unknowns(point)
    return 2 + 25 * (unknowns / 480) ** 2.4 + MEMORY_CHARGE * (unknowns > BULKY)


def _splitting_cost(point: Point) -> float:
    problem = point.problem
    p, q, n = problem.p, problem.q, len(problem.data.Y)
    singular = not point.residual.w and p > n  # It then takes several times the rounds.
    return (6 + 2e-5 * q * (p * (min(p, n) + 20) + 3 * q * (p + q))) * (2.5 if singular else 1)


def newton_step(point: Point) -> Iterate | None:
    """The Newton step that suits the links' penalty."""
    return newton.step(point) if point.problem.links.is_entrywise else groups.step(point)


def refine(solution: Solution) -> Solution:
    """Two more Newton steps on a solution of ``"auto"``, where they are cheap.

    The gap is of second order in the error of Ωyy, so a gap of 1e-8 proves only four digits of
    its entries. These steps give the rest.
    """
    problem = solution.problem
    size = solution.n_links + int((solution.precision != 0).sum()) // 2
    plain = problem.has_dual and problem.links.is_entrywise
    if solution.solver != "auto" or not solution.converged or not plain or size > MAX_REFINED:
        return solution
    point = solution.point()
    for _ in range(2):
        point = (newton.step(point) or Iterate(point)).point
    if (certificate := certify_point(point, goal=solution.gap)).gap > solution.gap + point.noise:
        return solution
    return describe(problem, point, certificate, solution.solver, solution.history, None)
