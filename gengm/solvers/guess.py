"""A point that is likely to be near the optimum, for a search that proves only its choice."""

from typing import Any, NamedTuple

from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.certificate.of_model import WELL_WITHIN
from gengm.compiled.model import Matrices, ModelPoint
from gengm.solvers.entry import as_target
from gengm.solvers.job import Job
from gengm.solvers.methods import automatic
from gengm.solvers.run import Run


class Guess(NamedTuple):
    """Each group's ``matrices``, and the user's own variables. Nothing is proved of them."""

    matrices: list[Matrices]
    parts: dict[str, Array]


@one_thread()
def guess(formulation: Any, tol: float) -> Guess | None:
    """The first feasible point that the fastest method offers for ``tol``, unless that stalls."""
    with formulation.lock:
        job = Job.of(as_target(formulation), Run(tol), formulation.warm)
        method = next(automatic(job.target))
        for point, hint in method.iterates(job, job.target.start(None)):
            if not hint.can_improve or not isinstance(point, ModelPoint):
                break
            if not point.broken(WELL_WITHIN).any():
                return Guess(point.matrices(), point.parts())
    return None
