"""`verify`: a verdict in plain words on anyone's estimate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.arrays import Array, Mask, as_matrix, asymmetry
from gengm._support.errors import Refusal
from gengm._support.labels import Names
from gengm._support.linalg import cholesky
from gengm.certificate.bound import certify_point, is_known_precision
from gengm.problem import Point, Problem
from gengm.problem.point import least_subgradient
from gengm.solvers import iterates
from gengm.solvers.loop import Run, conclude, starting_point
from gengm.solvers.solution import Solution
from gengm.verification.slips import TRANSPOSED, explain

Link = tuple[str | int, str | int]

# On columns of unit scale, a smaller entry is another solver's way of writing zero.
NEGLIGIBLE = 1e-8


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
        The optimality conditions that fail, worst first: ``matrix``, ``response``, ``other``,
        ``value``, ``slope``, ``weight`` and the unit-free ``violation``.
    missing, spurious, wrong_sign : tuples of (response, predictor)
        Where the candidate's links differ from those of ``solution``.
    slips : tuple of str
        Usual mistakes under which the candidate would be the optimum.
    solution : Solution
        Our own solution of the problem.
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
    slips: tuple[str, ...]
    solution: Solution
    tol: float

    def __bool__(self) -> bool:
        return self.optimal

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
        kinds = {"Missing": self.missing, "Spurious": self.spurious, "Wrong-sign": self.wrong_sign}
        for kind, links in kinds.items():
            if links:
                shown = ", ".join(map(str, links[:4])) + ", ..." * (len(links) > 4)
                lines.append(f"{kind} links ({len(links)}), as (response, predictor): {shown}")
        return "\n".join(lines)


def verify(
    problem: Problem, precision: Any, direct_links: Any = None, tol: float = 1e-6
) -> Verdict:
    """Solve ``problem``, and say how an estimate from any source compares with the optimum.

    Parameters
    ----------
    problem : Problem
    precision : array of shape (q, q)
        It need not be symmetric or positive definite: that is part of the verdict.
    direct_links : array of shape (q, p), optional
        The shape (p, q) is judged as a transposed matrix.
    tol : float
        The largest excess that counts as optimal.
    """
    run = Run(min(Run(tol).tol / 100, 1e-10))
    given_A, given_T = _as_matrices(problem, precision, direct_links)
    A, T = (given_A + given_A.T) / 2, given_T if len(given_T) == problem.q else given_T.T
    faults = _faults(problem, given_A, T, tol)
    if T is not given_T:
        faults.append(f"direct_links has shape {given_T.shape}, so it was read transposed")
    solution, best = conclude(problem, iterates("auto", starting_point(problem), run), run, "auto")
    point = Point.of(problem, A, T)
    objective, lower_bound = np.inf if point is None else point.objective, solution.lower_bound
    if point is not None and problem.known_precision is None:
        lower_bound = max(lower_bound, certify_point(point).lower_bound)
    excess = max(objective - solution.objective, 0.0)
    interval = max(excess - best.rounding, 0.0), max(objective - lower_bound, excess)
    if interval[1] <= tol and is_known_precision(problem, A):  # Nothing else needs explaining.
        slips: tuple[str, ...] = () if T is given_T else (TRANSPOSED,)
    else:
        slips = explain(solution, given_A, given_T, excess or np.inf, tol)

    ours, scale = solution.direct_links, np.outer(problem.data.y_scale, problem.data.x_scale)
    has, needs = np.abs(T * scale) > NEGLIGIBLE, np.abs(ours * scale) > NEGLIGIBLE
    size = np.abs(T - ours) * scale
    return Verdict(
        optimal=bool(not faults and interval[1] <= tol),
        objective=objective,
        excess=excess,
        excess_interval=interval,
        faults=tuple(faults),
        violations=_violations(point) if point is not None else pd.DataFrame(),
        missing=_named(problem, needs & (T == 0), size),
        spurious=_named(problem, has & (ours == 0), size),
        wrong_sign=_named(problem, has & needs & (T * ours < 0), size),
        slips=slips,
        solution=solution,
        tol=tol,
    )


def _as_matrices(problem: Problem, precision: Any, direct_links: Any) -> tuple[Array, Array]:
    """The candidate in the data's order, with ``direct_links`` as (q, p) or (p, q)."""
    p, q = problem.p, problem.q
    A = as_matrix(np.atleast_2d(problem.in_order(precision, "precision")), "precision")
    if A.shape != (q, q):
        raise Refusal(f"precision must have shape {(q, q)}, but has {A.shape}.")
    if direct_links is None:
        return A, np.zeros((q, p))
    T = as_matrix(problem.in_order(direct_links, "direct_links"), "direct_links")
    if T.shape not in ((q, p), (p, q)):
        raise Refusal(f"direct_links must have shape (q, p) = {(q, p)}, but has {T.shape}.")
    return A, T.T if np.ndim(direct_links) == 1 and q == 1 else T


def _faults(problem: Problem, A: Array, T: Array, tol: float) -> list[str]:
    faults = []
    # A tolerance leaves the entries open by about its root. Column-wise solvers use some of that.
    if (skew := asymmetry(A)) > np.sqrt(tol) / 10:
        faults.append(f"precision is not symmetric (by {skew:.1e}), so its symmetric part was used")
    if cholesky(A := (A + A.T) / 2) is None:
        lowest = np.linalg.eigvalsh(A)[0]
        faults.append(f"precision is not positive definite (its least eigenvalue is {lowest:.3g})")
    if not is_known_precision(problem, A):
        faults.append("precision differs from the known precision")
    if A[np.isinf(problem.lam_matrix)].any() or T[np.isinf(problem.mu_matrix)].any():
        faults.append("an entry with an infinite weight is not zero")
    return faults


def _label(names: Names, index: int) -> str | int:
    return int(index) if names is None else names[index]


def _named(problem: Problem, where: Mask, size: Array) -> tuple[Link, ...]:
    pairs = np.argwhere(where)[np.argsort(-size[where], kind="stable")]
    responses, predictors = problem.response_names, problem.predictor_names
    return tuple((_label(responses, i), _label(predictors, j)) for i, j in pairs)


def _violations(point: Point, most: int = 100) -> pd.DataFrame:
    problem, data = point.problem, point.problem.data
    T, y = point.full_links(), data.y_scale
    blocks = [("direct_links", T, point.residual.slope, problem.mu_matrix, data.x_scale)]
    if problem.known_precision is None:
        blocks.append(
            ("precision", np.triu(point.A), np.triu(point.slope_A), problem.lam_matrix, y)
        )
    rows = []
    for matrix, values, slope, weights, scale in blocks:
        names = data.y_names if matrix == "precision" else data.x_names
        units = np.outer(y, scale)
        values = np.where(np.abs(values * units) > NEGLIGIBLE, values, 0.0)
        violation = np.abs(least_subgradient(values, slope, weights)) / units
        worst = np.argsort(-violation, axis=None)[: min(most, (violation > NEGLIGIBLE).sum())]
        for at in zip(*np.unravel_index(worst, violation.shape), strict=True):
            where = matrix, _label(data.y_names, at[0]), _label(names, at[1])
            rows.append((*where, values[at], slope[at], weights[at], violation[at]))
    columns = ["matrix", "response", "other", "value", "slope", "weight", "violation"]
    table = pd.DataFrame(rows, columns=columns)
    return table.sort_values("violation", ascending=False, ignore_index=True).head(most)


def _condition(row: Any) -> str:
    entry = f"{row.matrix}[{row.response!r}, {row.other!r}]"
    if row.value == 0:
        return (
            f"{entry} is 0, so its slope must be within ±{row.weight:.6g}, but is {row.slope:.6g}"
        )
    needed = 0.0 - np.copysign(row.weight, row.value)
    return f"{entry} is {row.value:.4g}, so its slope must be {needed:.6g}, but is {row.slope:.6g}"
