"""A point that is likely to be near the optimum, for a search that proves only its choice."""

from itertools import islice
from typing import Any, NamedTuple

from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.certificate.of_model import WELL_WITHIN
from gengm.compiled.model import Matrices, ModelPoint
from gengm.solvers.entry import as_target
from gengm.solvers.job import Job
from gengm.solvers.methods import automatic
from gengm.solvers.run import Run

FASTEST = 2  # The methods that are tried. The second goes on from where the first has stalled.


class Guess(NamedTuple):
    """Each group's ``matrices``, and the user's own variables. Nothing is proved of them."""

    matrices: list[Matrices]
    parts: dict[str, Array]


@one_thread()
def guess(formulation: Any, tol: float) -> Guess | None:
    """The first feasible point that the fastest methods offer for ``tol``, unless they stall."""
    with formulation.lock:
        job = Job.of(as_target(formulation), Run(tol, is_guess=True), formulation.warm)
        start = job.target.start(None)
        for method in islice(automatic(job.target), FASTEST):
            for iterate in method.iterates(job, start):
                point, hint = start = iterate
                if not isinstance(point, ModelPoint):
                    return None
                if hint.can_improve and not point.broken(WELL_WITHIN).any():
                    return Guess(point.matrices(), point.parts())
    return None
