"""The default solver: the cheapest kind of step that has not yet proved slow."""

from dataclasses import dataclass

from gengm.certificate.bound import certify_point
from gengm.problem import Point
from gengm.solvers import cd, newton
from gengm.solvers.loop import describe
from gengm.solvers.solution import Solution

# Up to this many unknowns, a whole Newton solve costs less than a typical run of sweeps.
CHEAP_NEWTON = 400


@dataclass
class Stepper:
    """Takes one step at a time, and remembers along a path which methods have been slow."""

    sweeps_are_slow: bool = False
    responses_are_slow: bool = False

    def __call__(self, point: Point) -> Point | None:
        """Take one step from ``point``."""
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


def refine(solution: Solution) -> Solution:
    """Two more Newton steps on a solution of ``"auto"``, where they are cheap.

    The gap is of second order in the error of Ωyy, so a gap of 1e-8 proves only four digits of
    its entries. These steps give the rest.
    """
    point = solution.problem.point(solution.precision, solution.direct_links)
    if solution.solver != "auto" or not solution.converged or _unknowns(point) > 3 * CHEAP_NEWTON:
        return solution
    for _ in range(2):
        point = newton.step(point) or point
    if (proof := certify_point(point)).gap > solution.gap + point.rounding:
        return solution
    return describe(point, proof.lower_bound, solution.solver, solution.history, None)


def _unknowns(point: Point) -> int:
    return point.n_links + newton.precision_unknowns(point)
