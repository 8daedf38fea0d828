"""The default solver: the cheapest kind of step that has not yet proved slow."""

from dataclasses import dataclass

from gengm.certificate.bound import certify_point
from gengm.problem import Point
from gengm.solvers import cd, groups, newton
from gengm.solvers.loop import Iterate, describe
from gengm.solvers.solution import Solution

# Up to this many unknowns, a whole Newton solve costs less than a typical run of sweeps.
CHEAP_NEWTON = 400


@dataclass
class Stepper:
    """Takes one step at a time, and remembers along a path which methods have been slow."""

    sweeps_are_slow: bool = False
    responses_are_slow: bool = False

    def __call__(self, point: Point) -> Iterate | None:
        """Take one step from ``point``."""
        if not point.problem.links.is_entrywise:
            return self._step_in_groups(point)
        unknowns = _unknowns(point)
        if unknowns <= CHEAP_NEWTON:
            return newton.step(point)
        if self.sweeps_are_slow:
            divisible = point.n_links > 2 * len(point.support) and len(point.support) <= 2000
            if divisible and not self.responses_are_slow:
                following, self.responses_are_slow = cd.descend(point, by_response=True)
                return following
            if unknowns <= newton.MAX_UNKNOWNS // 2:
                return newton.step(point)
        following, self.sweeps_are_slow = cd.descend(point, by_response=False)
        return following

    def _step_in_groups(self, point: Point) -> Iterate | None:
        sweepable, work = groups.can_sweep(point.problem.links), groups.work(point)
        if work <= groups.CHEAP_WORK or (
            work <= groups.MOST_WORK and (self.sweeps_are_slow or not sweepable)
        ):
            return groups.step(point)
        if not sweepable:
            return None
        following, self.sweeps_are_slow = cd.descend(point, by_response=False)
        return following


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
    if solution.solver != "auto" or not solution.converged or not plain or size > 3 * CHEAP_NEWTON:
        return solution
    point = solution.point()
    for _ in range(2):
        point = (newton.step(point) or Iterate(point)).point
    if (proof := certify_point(point, goal=solution.gap)).gap > solution.gap + point.noise:
        return solution
    return describe(problem, point, proof, solution.solver, solution.history, None)


def _unknowns(point: Point) -> int:
    return point.n_links + newton.precision_unknowns(point)
