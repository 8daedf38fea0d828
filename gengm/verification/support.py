"""`prove_support`: which links are zero in every minimiser, and which are nonzero."""

from dataclasses import dataclass, replace

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Mask
from gengm.certificate.bound import certify_point
from gengm.penalties.entrywise import Entrywise
from gengm.problem import Problem
from gengm.solvers.loop import Run, conclude, until_near
from gengm.solvers.routes import routes
from gengm.solvers.solution import Solution
from gengm.solvers.start import resume, starting_point, warm_start

# The gap to aim for. Zeros are proved down to a slack of about its root.
SHARP = 1e-13
# A link gets this many steps to show that the objective rises without it.
MAX_STEPS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Support:
    """What is proved of each link. Both masks have shape (q, p).

    Attributes
    ----------
    zero : Boolean array
        The link is zero in every minimiser.
    nonzero : Boolean array
        It is nonzero in every minimiser, and has the same sign in all.
    """

    zero: Mask
    nonzero: Mask

    @property
    def undecided(self) -> Mask:
        """The other links: too near to entering or leaving, or differing between minimisers."""
        return ~(self.zero | self.nonzero)

    def __repr__(self) -> str:
        counts = (
            f"{getattr(self, kind).sum()} {kind}" for kind in ("zero", "nonzero", "undecided")
        )
        return f"Support({', '.join(counts)})"


@one_thread()
def prove_support(solution: Solution) -> Support:
    """Prove which links are zero in every minimiser, and which are nonzero in every one.

    A link is zero if the penalty holds it there under any slope that the optimum could have. It is
    nonzero if the problem with that link held at zero has a lower bound above our objective, which
    takes one warm solve for each link. A model with CVXPY terms of its own is left undecided.
    """
    if not isinstance(solution, Solution):
        raise Refusal(f"prove_support takes the result of solve, not a {type(solution).__name__}.")
    if solution.problem.has_dual:
        solution = sharpest(solution.problem.current(), SHARP, solution)
    return support_at(solution, np.ones(solution.sparse_links.shape, dtype=bool))


def sharpest(problem: Problem, tol: float, start: Solution | None = None) -> Solution:
    """Our solution, with a gap well below ``tol`` where rounding allows, and with no warning."""
    run = Run(min(tol / 100, 1e-10) if problem.has_dual else tol / 4)
    if start is None:
        return conclude(starting_point(problem), routes("auto", problem), run, "auto")[0]
    run = Run(SHARP, MAX_STEPS)
    sharper = conclude(resume(problem, start), [next(routes("auto", problem))], run, "auto")[0]
    return sharper if sharper.gap < start.gap or problem is not start.problem else start


def support_at(solution: Solution, wanted: Mask) -> Support:
    """What can be proved from ``solution``. Only the ``wanted`` links get a solve of their own."""
    problem, links = solution.problem, solution.direct_links
    nonzero = np.zeros(links.shape, dtype=bool)
    if not problem.has_dual or not wanted.any():
        return Support(problem.links.known_zeros | nonzero, nonzero.copy())
    proof = solution.certificate()
    ceiling = proof.objective + proof.rounding
    for i, j in np.argwhere(wanted & (links != 0)):
        nonzero[i, j] = _is_needed(solution, i, j, ceiling)
    return Support(proof.proved_zero, nonzero)


def _is_needed(solution: Solution, i: int, j: int, ceiling: float) -> bool:
    """Whether every point whose link (i, j) is zero lies above ``ceiling``."""
    problem, weights = solution.problem, np.zeros(solution.sparse_links.shape)
    weights[i, j] = np.inf
    try:
        links = problem.links.with_term(Entrywise(weights))
    except Refusal:  # Its bounds exclude zero.
        return True
    without = problem.posed(settings=replace(problem.settings, links=links))
    if not without.has_dual:
        return False
    start = warm_start(without, solution.precision, solution.compact_links, solution.linked)
    steps = next(routes("auto", without))(start, Run(SHARP, MAX_STEPS))
    for iterate, rough in until_near(steps, 0.0):
        if iterate.point.objective <= ceiling:
            break
        if rough and rough.lower_bound > ceiling:
            goal = rough.objective - ceiling
            if certify_point(*iterate, goal).lower_bound > ceiling:
                return True
    return False
