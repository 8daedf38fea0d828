"""`prove_support`: which links are zero in every minimiser, and which are nonzero."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Mask
from gengm.certificate.bound import certify_point
from gengm.certificate.enclosure import Limits
from gengm.compiled.compilation import Joint
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Posed
from gengm.solvers.dispatch import SHARPEST, solved
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job, Method
from gengm.solvers.loop import conclude, estimated
from gengm.solvers.methods import automatic
from gengm.solvers.run import Run
from gengm.solvers.solution import JointSolution, Result, Solution, solution_of
from gengm.solvers.start import warm_start
from gengm.solvers.targets import ClosedForm

# The gap to aim for. Zeros are proved down to a slack of about its root.
SHARP = 1e-13
# A link gets this many steps to show that the objective rises without it.
MAX_STEPS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Support:
    """What is proved of each link, in masks of shape (q, p).

    Attributes
    ----------
    zero : Boolean array
        The link is zero in every minimiser.
    nonzero : Boolean array
        It is nonzero in every minimiser, and has the same sign in all.
    edges : Support
        The same for the entries of Ωyy, in masks of shape (q, q).
    """

    zero: Mask
    nonzero: Mask
    edges: "Support | None" = None

    @property
    def undecided(self) -> Mask:
        """The other entries: too near to entering or leaving, or differing between minimisers."""
        return ~(self.zero | self.nonzero)

    def __repr__(self) -> str:
        def counts(support: Support, among: Any) -> str:
            return ", ".join(
                f"{(getattr(support, k) & among).sum()} {k}"
                for k in ("zero", "nonzero", "undecided")
            )

        edges, pairs = self.edges or self, ~np.tri(len(self.zero), dtype=bool)
        said = [f"links: {counts(self, True)}"] if self.edges and self.zero.size else []
        said += [f"edges: {counts(edges, pairs)}"] if pairs.any() or not said else []
        return f"Support({'; '.join(said)})"


@one_thread()
def prove_support(solution: Solution | JointSolution) -> Any:
    """Prove which links and edges are zero in every minimiser, and which are nonzero in every one.

    An entry is nonzero if the `Solution.enclosure` keeps it from zero. A built-in penalty also
    proves it zero, if it holds it there under any slope that the optimum could have. Where that
    leaves entries open, the problem is solved more sharply, and then once without each open link.

    Returns
    -------
    Support, or a list of them for several groups
    """
    if not isinstance(solution, Result):
        raise Refusal(f"prove_support takes the result of solve, not a {type(solution).__name__}.")
    supports = [_of_limits(*pair) for pair in solution.limits()]
    if any(one.undecided.any() or one.edges.undecided.any() for one in supports):  # type: ignore[union-attr]
        solution = sharpest(solution.problem.current(), SHARP, solution)
        supports = [support_at(solution, pair, True) for pair in solution.limits()]
    return supports if isinstance(solution, JointSolution) else supports[0]


def sharpest(target: Posed | Joint, tol: float, start: Any = None) -> Any:
    """Our solution, with a gap well below ``tol`` where rounding allows, and with no warning."""
    methods: Iterable[Method] | None = None
    if isinstance(target, Joint) or not target.has_dual:
        run = Run(max(min(tol / 100, 1e-8), SHARPEST), content=1e-6 if start else tol / 2)
    elif start is None:
        run = Run(min(tol / 100, 1e-10))
    else:  # So near to rounding, a slower method would gain nothing.
        run, methods = Run(SHARP, MAX_STEPS), _fastest(target)
    job = Job.of(target, run)
    first = job.target.start(None if start is None else start.matrices)
    outcome = solved(job, first) if methods is None else conclude(job, methods, first)
    sharper = solution_of(target, outcome, "auto")
    is_stale = start is None or (isinstance(target, Posed) and target is not start.problem)
    return sharper if is_stale or sharper.gap < start.gap else start


def _fastest(problem: Posed) -> list[Method]:
    return [replace(next(automatic(ClosedForm(problem))), share=1.0)]


def _of_limits(of_A: Limits, of_T: Limits) -> Support:
    diagonal = np.eye(len(of_A.lower), dtype=bool)
    return Support(of_T.zero, of_T.nonzero, Support(of_A.zero, of_A.nonzero | diagonal))


def support_at(solution: Any, limits: tuple[Limits, Limits], wanted: Mask | bool) -> Support:
    """What a group's ``limits`` decide, and what a solve adds for each ``wanted`` link."""
    support = _of_limits(*limits)
    if solution.answer is None and len(
        open_ := np.argwhere(wanted & support.undecided & (solution.direct_links != 0))
    ):
        proof = solution.certificate()
        for i, j in open_:
            support.nonzero[i, j] = _is_needed(solution, i, j, proof.objective + proof.rounding)
    return support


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
    job, (method,) = Job.of(without, Run(SHARP, MAX_STEPS)), _fastest(without)
    for iterate, rough in estimated(job.target, method.iterates(job, Iterate(start))):
        if iterate.point.objective <= ceiling:
            break
        if rough and rough.lower_bound > ceiling:
            goal = rough.objective - ceiling
            if certify_point(*iterate, goal).lower_bound > ceiling:
                return True
    return False
