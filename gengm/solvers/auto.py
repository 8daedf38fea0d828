"""The default solver: Newton steps while they are cheap, or once coordinate descent is slow."""

from dataclasses import dataclass

import numpy as np

from gengm.problem import Point
from gengm.solvers import cd, newton

# Up to this many unknowns, a whole Newton solve costs less than a typical run of sweeps.
CHEAP_NEWTON = 400


@dataclass
class Stepper:
    """One step of either method. It remembers whether coordinate descent has been slow."""

    slow: bool = False

    def __call__(self, point: Point) -> Point | None:
        """Take one step from ``point``."""
        unknowns = np.count_nonzero(point.T) + newton.precision_unknowns(point)
        if unknowns <= (newton.MAX_UNKNOWNS // 2 if self.slow else CHEAP_NEWTON):
            return newton.step(point)
        following, self.slow = cd.descend(point)
        return following
