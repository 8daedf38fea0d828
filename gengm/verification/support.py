"""`prove_support`: which links are zero in every minimiser, and which are nonzero."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Mask
from gengm.certificate.bound import certify_point
from gengm.certificate.enclosure import Enclosed
from gengm.certificate.spread import Limits
from gengm.compiled.compilation import Joint
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Posed
from gengm.solvers.columns.graph import ROUNDING
from gengm.solvers.dispatch import SHARPEST, solved
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job, Method
from gengm.solvers.loop import conclude, estimated
from gengm.solvers.methods import automatic
from gengm.solvers.parts import is_named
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
    parts : dict of Support
        The same for each of your own CVXPY variables, by its name, in masks of its shape.
    """

    zero: Mask
    nonzero: Mask
    edges: "Support | None" = None
    parts: "dict[str, Support]" = field(default_factory=dict)
    is_symmetric: bool = False

    @property
    def undecided(self) -> Mask:
        """The other entries: too near to entering or leaving, or differing between minimisers."""
        return ~(self.zero | self.nonzero)

    def __repr__(self) -> str:
        if self.edges is None and not self.parts:
            return f"Support({self._counts()})"
        said = [f"links: {self._counts()}"] if self.zero.size else []
        if self.edges is not None and (len(self.edges.zero) > 1 or not said):
            said.append(f"edges: {self.edges._counts()}")
        said += [f"{name}: {part._counts()}" for name, part in self.parts.items() if is_named(name)]
        return f"Support({'; '.join(said)})"

    def _counts(self) -> str:
        """Those of the pairs for a symmetric matrix, and else those of all entries."""
        masks = {"zero": self.zero, "nonzero": self.nonzero, "undecided": self.undecided}
        if self.is_symmetric:
            masks = {name: np.triu(mask, 1) for name, mask in masks.items()}
        return ", ".join(f"{mask.sum()} {name}" for name, mask in masks.items())


@one_thread()
def prove_support(solution: Result) -> Any:
    """Prove which links and edges are zero in every minimiser, and which are nonzero in every one.

    An entry is nonzero if the `Solution.enclosure` keeps it from zero. It is zero if a norm or a
    bound holds it there under any slope that the optimum could have. Where that
    leaves entries open, the problem is solved more sharply, and then once without each open link.

    Returns
    -------
    Support, or a list of them for several groups
        That of a CVXPY program has only ``parts``.
    """
    if not isinstance(solution, Result):
        raise Refusal(f"prove_support takes the result of solve, not a {type(solution).__name__}.")
    # The limits of a compiled model cost more than a sharper solve, so they are taken only once.
    limits = solution.limits() if solution.answer is None else None
    if limits is not None and not _leaves_entries_open(limits):
        supports = [_of_limits(*pair) for pair in limits.groups]
    else:
        sharper = sharpest(solution.problem.current(), SHARP, solution)
        if limits is None or sharper is not solution:
            limits = sharper.limits()
        supports = [support_at(sharper, pair, True) for pair in limits.groups]
    parts = {name: of_part(own) for name, own in limits.parts.items()}
    if not supports:
        return Support(np.zeros((0, 0), bool), np.zeros((0, 0), bool), parts=parts)
    supports = [replace(support, parts=parts) for support in supports]
    return supports if isinstance(solution, JointSolution) else supports[0]


def _leaves_entries_open(limits: Enclosed) -> bool:
    every = [*(own for pair in limits.groups for own in pair), *limits.parts.values()]
    return any(of_part(own).undecided.any() for own in every)


def of_part(limits: Limits) -> Support:
    """What the ``limits`` of one of the user's variables decide."""
    lower = limits.lower.real
    is_symmetric = lower.ndim == 2 and len(lower) > 1 and np.array_equal(lower, lower.T)
    return Support(limits.zero, limits.nonzero, is_symmetric=is_symmetric)


def sharp_enough(target: Posed | Joint, tol: float) -> Any:
    """A solution that can prove most optimal candidates so, where `sharpest` would cost more."""
    if isinstance(target, Posed) and target.has_dual:
        return sharpest(target, tol)
    job = Job.of(target, Run(max(min(tol / 10, 1e-7), SHARPEST), content=tol / 2))
    return solution_of(target, solved(job, job.target.start(None)), "auto")


def sharpest(target: Posed | Joint, tol: float, start: Any = None) -> Any:
    """Our solution, with a gap well below ``tol`` where rounding allows, and with no warning."""
    methods: Iterable[Method] | None = None
    if isinstance(target, Joint) or not target.has_dual:
        run = Run(max(min(tol / 100, 1e-8), SHARPEST), content=1e-6 if start else tol / 2)
    elif start is None:
        run = Run(min(tol / 100, max(1e-10, ROUNDING * target.q**2)), content=tol / 10)
    else:  # So near to rounding, a slower method would gain nothing.
        run, methods = Run(SHARP, MAX_STEPS), _fastest(target)
    job = Job.of(target, run)
    first = job.target.start(None if start is None else start.values)
    outcome = solved(job, first) if methods is None else conclude(job, methods, first)
    sharper = solution_of(target, outcome, "auto")
    is_stale = start is None or (isinstance(target, Posed) and target is not start.problem)
    return sharper if is_stale or sharper.gap < start.gap else start


def _fastest(problem: Posed) -> list[Method]:
    return [replace(next(automatic(ClosedForm(problem))), share=1.0)]


def _of_limits(of_A: Limits, of_T: Limits) -> Support:
    diagonal = np.eye(len(of_A.lower), dtype=bool)
    return Support(
        of_T.zero, of_T.nonzero, Support(of_A.zero, of_A.nonzero | diagonal, is_symmetric=True)
    )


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
