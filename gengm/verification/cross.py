"""`cross_check`: several solvers on one problem, each held to the others' proofs."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.problem import Problem
from gengm.solvers import solve
from gengm.solvers.entry import as_problem
from gengm.solvers.routes import covers
from gengm.solvers.solution import Solution

if TYPE_CHECKING:
    from gengm.conic import Formulation


def cross_check(
    problem: "Problem | Formulation",
    solvers: Sequence[str] | None = None,
    tol: float = 1e-6,
    *,
    time_limit: float | None = 60.0,
) -> pd.DataFrame:
    """Solve ``problem`` with each of ``solvers``, allowing each ``time_limit`` seconds.

    By default they are "auto", "clarabel" and those fast solvers that take its penalties.

    Returns
    -------
    data frame with one row for each solver
        ``objective``, ``lower_bound``, ``gap``, ``converged``, ``links`` and ``seconds``. Beside
        the solution with the smallest gap, ``distance`` is the relative Frobenius distance on
        columns of unit scale, and ``support_agreement`` is shared links over links in either.

    Raises
    ------
    RuntimeError
        If any lower bound exceeds any objective, which would mean that a proof is false.
    """
    from gengm._support.convergence import ConvergenceWarning

    if solvers is None:
        posed = as_problem(problem)
        fast = [name for name in ("cd", "newton") if covers(name, posed)]
        solvers = ["auto", *(fast or ["proximal"] * covers("proximal", posed)), "clarabel"]
    if isinstance(solvers, str) or not len(solvers):
        raise Refusal(f"solvers must be a list of one or more names, but is {solvers!r}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The table has a column for it.
        solutions = [solve(problem, solver, tol, time_limit=time_limit) for solver in solvers]
    high = max(solutions, key=lambda solution: solution.lower_bound)
    low = min(solutions, key=lambda solution: solution.objective)
    if high.lower_bound > low.objective:
        raise RuntimeError(
            f"A proof is false: the lower bound {high.lower_bound!r} from {high.solver} exceeds "
            f"the objective {low.objective!r} from {low.solver}. Please report this problem."
        )
    best = min(solutions, key=lambda solution: solution.gap)
    reference = _unit_free(best)
    rows = [
        {
            "objective": solution.objective,
            "lower_bound": solution.lower_bound,
            "gap": solution.gap,
            "converged": solution.converged,
            "links": solution.n_links,
            "distance": np.linalg.norm(_unit_free(solution) - reference)
            / np.linalg.norm(reference),
            "support_agreement": _agreement(solution, best),
            "seconds": solution.seconds,
        }
        for solution in solutions
    ]
    return pd.DataFrame(rows, index=pd.Index(solvers, name="solver"))


def _unit_free(solution: Solution) -> Array:
    y, x = solution.problem.data.y_scale, solution.problem.data.x_scale
    return y[:, None] * np.hstack([solution.precision * y, solution.direct_links * x])


def _agreement(first: Solution, second: Solution) -> float:
    shared = first.sparse_links.sign().multiply(second.sparse_links.sign()).count_nonzero()
    either = first.n_links + second.n_links - shared
    return shared / either if either else 1.0
