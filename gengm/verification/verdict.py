"""`verify`: a verdict in plain words on anyone's estimate."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import gengm
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array, Mask
from gengm.certificate.bound import NO_HINT, certify_point
from gengm.certificate.duality import NEGLIGIBLE, conditions
from gengm.certificate.proof import Proof
from gengm.data.arrays import as_matrix, asymmetry
from gengm.data.labels import Label, align, align_square, labels
from gengm.problem import Point, Problem
from gengm.problem.candidates import fault, repaired
from gengm.solvers.entry import as_problem
from gengm.solvers.loop import Run
from gengm.solvers.solution import Solution
from gengm.verification.slips import TRANSPOSED, explain
from gengm.verification.support import sharpest, support_at

if TYPE_CHECKING:
    from gengm.conic import Formulation

Link = tuple[Label, Label]


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """What `verify` found. Print it for the account in words.

    Attributes
    ----------
    optimal : bool
        Whether the candidate is valid and proved to be within ``tol`` of the optimum.
    objective : float
        The objective at the candidate; infinite outside the objective's domain.
    excess : float
        By how much ``objective`` exceeds that of ``solution``.
    excess_interval : (float, float)
        Proved limits on its excess over the true optimum.
    faults : tuple of str
        Why the candidate is not a valid point, such as an asymmetric precision.
    violations : data frame
        The optimality conditions that fail, worst first, in the columns of `Solution.kkt`.
    missing, spurious, wrong_sign : tuples of (response, predictor)
        The candidate's links that are proved to differ from those of every minimiser.
    undecided : tuple of (response, predictor)
        Those that differ from the links of ``solution`` with no such proof.
    slips : tuple of str
        Usual mistakes under which the candidate would be the optimum.
    solution : Solution
        Our own solution of the problem.
    tol : float
        The largest excess that counts as optimal, in the objective's units.
    """

    optimal: bool
    objective: float
    excess: float
    excess_interval: tuple[float, float]
    faults: tuple[str, ...]
    violations: pd.DataFrame
    missing: tuple[Link, ...]
    spurious: tuple[Link, ...]
    wrong_sign: tuple[Link, ...]
    undecided: tuple[Link, ...]
    slips: tuple[str, ...]
    solution: Solution
    tol: float
    _point: Point | None

    def __bool__(self) -> bool:
        return self.optimal

    def proof(self) -> Proof:
        """The candidate with our witness, so that a checker can bound its excess."""
        if self._point is None:
            raise Refusal(f"The candidate has no objective to prove: {'; '.join(self.faults)}.")
        return Proof.of(self._point, self.solution.certificate().dual)

    def to_dict(self) -> dict[str, Any]:
        """The verdict in plain types, for JSON. An infinite figure becomes ``None``."""

        def plain(value: Any) -> Any:
            if isinstance(value, tuple | list):
                return [plain(part) for part in value]
            if isinstance(value, dict):
                return {name: plain(part) for name, part in value.items()}
            return None if isinstance(value, float) and not np.isfinite(value) else value

        own = {field.name: getattr(self, field.name) for field in fields(self)}
        own["violations"] = self.violations.to_dict("records")
        own["optimum"] = self.solution.lower_bound, self.solution.objective
        return plain(
            {name: value for name, value in own.items() if name not in ("solution", "_point")}
        )

    def _repr_html_(self) -> str:
        return gengm.display.of_verdict(self)

    def __repr__(self) -> str:
        low, high = self.excess_interval
        if self.optimal:
            lines = [f"Optimal: proved within {high:.1e} of the optimum."]
        elif self.faults:
            lines = [f"Not a valid estimate: {'; '.join(self.faults)}."]
        elif low > self.tol:
            lines = ["Not optimal."]
        else:
            lines = [f"Undecided: the proof is not sharp enough for tol={self.tol:g}."]
        if high > self.tol and np.isfinite(self.objective):
            ends = f"{low:.7g}", f"{high:.7g}"
            amount = ends[0] if ends[0] == ends[1] else f"between {ends[0]} and {ends[1]}"
            lines.append(f"Its objective, {self.objective:.10g}, exceeds the optimum by {amount}.")
        lines += [f"It would be the optimum if {slip}." for slip in self.slips]
        if high > self.tol and len(self.violations):
            lines.append("The worst optimality conditions (a slope is the smooth part's gradient):")
            lines += [f"  {_condition(row)}" for row in self.violations.head(3).itertuples()]
        kinds = {
            "Missing links": self.missing,
            "Spurious links": self.spurious,
            "Wrong-sign links": self.wrong_sign,
            "Links that differ from ours, with no proof of who is right": self.undecided,
        }
        for kind, links in kinds.items():
            if links:
                shown = ", ".join(map(str, links[:4])) + ", ..." * (len(links) > 4)
                lines.append(f"{kind} ({len(links)}), as (response, predictor): {shown}")
        return "\n".join(lines)


@one_thread()
def verify(
    problem: "Problem | Formulation",
    precision: Any = None,
    direct_links: Any = None,
    tol: float = 1e-6,
    *,
    coefficients: Any = None,
) -> Verdict:
    """Solve ``problem``, and say how an estimate from any source compares with the optimum.

    Parameters
    ----------
    problem : Problem or Formulation
    precision : array of shape (q, q), optional
        It need not be symmetric or positive definite: that is part of the verdict. By default it
        is the problem's known precision.
    direct_links : array of shape (q, p), optional
        The shape (p, q) is judged as a transposed matrix.
    tol : float
        The largest excess that counts as optimal, measured as in `solve`.
    coefficients : array of shape (p, q) or (q, p), optional
        Regression coefficients B in place of ``direct_links``, as lasso programs give them. A
        square matrix has one predictor in each row.
    """
    problem = as_problem(problem)
    enough = Run(tol).enough(problem)
    given_A, given_T = _as_matrices(problem, precision, direct_links, coefficients)
    A, T = (given_A + given_A.T) / 2, given_T if len(given_T) == problem.q else given_T.T
    point = Point.of(problem, A, T) or Point.of(problem, *repaired(problem, A, T))
    faults = _faults(problem, given_A, tol) + [fault(problem, A, T)] * (point is None)
    if T is not given_T:
        faults.append(f"direct_links has shape {given_T.shape}, so it was read transposed")
    solution = sharpest(problem, tol)
    objective, low, high = np.inf, np.inf, np.inf
    if point is not None:
        objective, low, high = _excess(point, solution, enough)
    excess = max(objective - solution.objective, 0.0)
    if high <= enough and problem.precision.admits(A):  # Nothing else needs explaining.
        slips: tuple[str, ...] = () if T is given_T else (TRANSPOSED,)
    else:
        slips = explain(solution, given_A, given_T, excess or np.inf, tol)

    ours, scale = solution.direct_links, problem.units[1]
    has, needs = np.abs(T * scale) > NEGLIGIBLE, np.abs(ours * scale) > NEGLIGIBLE
    lacks, adds, flips = needs & (T == 0), has & (ours == 0), has & needs & (T * ours < 0)
    support, size = support_at(solution, lacks | adds | flips), np.abs(T - ours) * scale
    return Verdict(
        optimal=bool(not faults and high <= enough),
        objective=objective,
        excess=excess,
        excess_interval=(min(low, excess), max(high, excess)),
        faults=tuple(faults),
        violations=conditions(point, most=100) if point is not None else pd.DataFrame(),
        missing=_named(problem, lacks & support.nonzero, size),
        spurious=_named(problem, adds & support.zero, size),
        wrong_sign=_named(problem, flips & support.nonzero, size),
        undecided=_named(problem, (lacks | adds | flips) & support.undecided, size),
        slips=slips,
        solution=solution,
        tol=enough,
        _point=point,
    )


def _excess(point: Point, solution: Solution, enough: float) -> tuple[float, float, float]:
    """The candidate's objective, and proved limits on its excess over the optimum."""
    problem = point.problem
    if not problem.has_dual or not problem.precision.admits(point.A):
        objective, lower, rounding = point.objective, solution.lower_bound, point.noise
    else:
        hint = NO_HINT if solution.witness is None else solution.witness.hint(problem)
        if problem.precision.is_fixed:
            point = Point.at(point.block, problem.precision.settle(point.A), point.T) or point
        proof = certify_point(point, hint, enough / 1000)
        objective, lower, rounding = proof.objective, proof.lower_bound, proof.rounding
    return (
        objective,
        max(objective - rounding - solution.objective - solution.gap, 0.0),
        objective - lower,
    )


def _as_matrices(
    problem: Problem, precision: Any, direct_links: Any, coefficients: Any
) -> tuple[Array, Array]:
    """The candidate in the data's order, with ``direct_links`` as (q, p) or (p, q)."""
    p, q, x, y = problem.p, problem.q, problem.predictor_names, problem.response_names
    if (precision := problem.known_precision if precision is None else precision) is None:
        raise Refusal("Give the candidate's precision, which this problem does not know.")
    A = as_matrix(np.atleast_2d(align_square(precision, "precision", y)), "precision")
    if A.shape != (q, q):
        raise Refusal(f"precision must have shape {(q, q)}, but has {A.shape}.")
    if coefficients is not None:
        if direct_links is not None:
            raise Refusal("Give direct_links or coefficients, but not both.")
        B = as_matrix(
            align(
                coefficients, "coefficients", *((y, x) if np.ndim(coefficients) == 1 else (x, y))
            ),
            "coefficients",
        )
        if B.shape not in ((p, q), (q, p)):
            raise Refusal(f"coefficients must have shape (p, q) = {(p, q)}, but has {B.shape}.")
        return A, 0.0 - A @ (B.T if B.shape == (p, q) else B)
    if direct_links is None:
        return A, np.zeros((q, p))
    T = as_matrix(align(direct_links, "direct_links", y, x), "direct_links")
    if T.shape not in ((q, p), (p, q)):
        raise Refusal(f"direct_links must have shape (q, p) = {(q, p)}, but has {T.shape}.")
    return A, T.T if np.ndim(direct_links) == 1 and q == 1 else T


def _faults(problem: Problem, A: Array, tol: float) -> list[str]:
    faults = []
    # A tolerance leaves the entries open by about its root. Column-wise solvers use some of that.
    if (skew := asymmetry(A)) > np.sqrt(tol) / 10:
        faults.append(f"precision is not symmetric (by {skew:.1e}), so its symmetric part was used")
    if not problem.precision.admits((A + A.T) / 2):
        faults.append("precision differs from the known precision")
    return faults


def _named(problem: Problem, where: Mask, size: Array) -> tuple[Link, ...]:
    pairs = np.argwhere(where)[np.argsort(-size[where], kind="stable")]
    responses, predictors = (
        labels(problem.response_names, problem.q),
        labels(problem.predictor_names, problem.p),
    )
    return tuple((responses[i], predictors[j]) for i, j in pairs)


def _condition(row: Any) -> str:
    entry = f"{row.matrix}[{row.response!r}, {row.other!r}] is {row.value:.4g}, so its slope must"
    if row.condition.startswith("zero"):
        return f"{entry} be within ±{row.weight:.6g}, but is {row.slope:.6g}"
    return f"{entry} be {0.0 - row.multiplier:.6g}, but is {row.slope:.6g}"
