"""Run a conic solver once. Its status is passed on as a report, never as evidence."""

import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from gengm._support.errors import Refusal
from gengm.conic.terms import COLUMNS_PER_CONE
from gengm.problem import Problem
from gengm.solvers.solution import BackendReport

# Settings to try in turn. Clarabel's default step length fails on linked genetic markers.
_TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "accept_unknown": True}
ATTEMPTS: dict[str, list[dict[str, Any]]] = {
    "CLARABEL": [
        {**_TIGHT, "max_step_fraction": 0.9},
        {**_TIGHT, "max_step_fraction": 0.7, "equilibrate_enable": False},
    ],
    "SCS": [{"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 10_000}],
}
_TIME_LIMIT = {"CLARABEL": "time_limit", "SCS": "time_limit_secs"}
# The most entries in the cones' Hessians: about 3 GB in an interior-point method.
MAX_ENTRIES = 3e7


def require_size(problem: Problem, predictors: int) -> None:
    """Refuse a program on so many predictors that it would exhaust the machine."""
    q, rows = problem.q, min(len(problem.data.Y), predictors + problem.q)
    entries = predictors * (rows * q + predictors)
    if problem.known_precision is None:
        columns = (rows + predictors * (problem.eta > 0)) * (predictors > 0)
        entries += 4 * q**4 + columns * (q + COLUMNS_PER_CONE) ** 4 // (4 * COLUMNS_PER_CONE)
    if entries > MAX_ENTRIES:
        raise Refusal(
            f"A conic program with {q} responses and {predictors} predictors has about "
            f"{entries:.0e} entries, and the limit is {MAX_ENTRIES:.0e}. Use solver='auto'."
        )


def attempts(solver: str, options: dict[str, Any]) -> list[dict[str, Any]]:
    """Our settings for ``solver``, each overridden by the user's ``options``."""
    if solver.upper() not in cp.installed_solvers():
        raise Refusal(
            "solver must be 'clarabel', 'scs' or another installed CVXPY solver with semidefinite "
            f"cones, but is {solver!r}."
        )
    return [ours | options for ours in ATTEMPTS.get(solver.upper(), [{}])]


def solve_once(program: Any, solver: str, options: dict[str, Any], seconds: float) -> BackendReport:
    """Solve ``program``. Its variables have values only if the status says "optimal" or "limit"."""
    solver, options = solver.upper(), dict(options)
    if solver in _TIME_LIMIT and seconds < np.inf:
        options[_TIME_LIMIT[solver]] = max(seconds, 1e-3)
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.filterwarnings("ignore", "Solution may be inaccurate|.* too many subexpressions")
        try:
            data, chain, inverse = program.get_problem_data(solver, solver_opts=options)
        except cp.SolverError as error:
            raise Refusal(f"{solver} lacks a cone that this program needs: {error}") from None
        raw = chain.solve_via_data(program, data, warm_start=False, solver_opts=options)
        if solver == "SCS" and "interrupted" in raw["info"]["status"]:
            raise KeyboardInterrupt  # SCS catches Ctrl-C itself.
        try:
            program.unpack_results(raw, chain, inverse)
        except cp.SolverError:  # The variables still hold an earlier solve.
            return BackendReport(cp.settings.SOLVER_ERROR, None, ())
    gap = None
    if solver == "CLARABEL":
        gap = abs(raw.obj_val - raw.obj_val_dual)
    elif solver == "SCS":
        gap = raw["info"]["gap"]
    return BackendReport(program.status, gap, ())


def has_values(report: BackendReport) -> bool:
    """Whether the solve left a point in the variables."""
    return report.status in cp.settings.SOLUTION_PRESENT
