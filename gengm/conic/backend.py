"""Run a conic solver once. Its status is passed on as a report, never as evidence."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from gengm._support.cones import COLUMNS_PER_CONE
from gengm._support.errors import Refusal
from gengm.problem import Posed

TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "accept_unknown": True}
# Settings to try in turn. Clarabel's default step length fails on linked genetic markers.
ATTEMPTS: dict[str, list[dict[str, Any]]] = {
    "CLARABEL": [
        {**TIGHT, "max_step_fraction": 0.9},
        {**TIGHT, "max_step_fraction": 0.7, "equilibrate_enable": False},
    ],
    "SCS": [{"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 10_000}],
}
_TIME_LIMIT = {"CLARABEL": "time_limit", "SCS": "time_limit_secs"}
# Options of `cvxpy.Problem.solve` that steer its compiler, and not the solver.
_OF_COMPILER = ("gp", "enforce_dpp", "ignore_dpp", "canon_backend")
# The most entries in the cones' Hessians: about 3 GB in an interior-point method.
MAX_ENTRIES = 3e7


@dataclass(frozen=True)
class BackendReport:
    """What a conic solver says of its own answer. None of it is a proof.

    Attributes
    ----------
    status : str
        CVXPY's status.
    gap : float or None
        The solver's primal minus its dual objective, where it reports both.
    residuals : tuple of float
        The largest violation of each constraint that the user added, in their order.
    """

    status: str
    gap: float | None = None
    residuals: tuple[float, ...] = ()

    @property
    def has_values(self) -> bool:
        """Whether the solve left a point in the variables."""
        return self.status in cp.settings.SOLUTION_PRESENT


def require_size(problem: Posed, predictors: int) -> None:
    """Refuse a program on so many predictors that it would exhaust the machine."""
    q, rows = problem.q, min(len(problem.data.Y), predictors + problem.q)
    entries = predictors * (rows * q + predictors)
    if not problem.precision.is_fixed:
        columns = (rows + predictors * (problem.eta > 0)) * (predictors > 0)
        entries += 4 * q**4 + columns * (q + COLUMNS_PER_CONE) ** 4 // (4 * COLUMNS_PER_CONE)
    if entries > MAX_ENTRIES:
        way_out = (
            "Use solver='auto'."
            if problem.has_dual
            else "Use a built-in penalty, or fewer columns."
        )
        raise Refusal(
            f"A conic program with {q} responses and {predictors} predictors has about "
            f"{entries:.0e} entries, and the limit is {MAX_ENTRIES:.0e}. {way_out}"
        )


def attempts(solver: str, options: dict[str, Any]) -> list[dict[str, Any]]:
    """Our settings for ``solver``, each overridden by the user's ``options``."""
    if not isinstance(solver, str) or solver.upper() not in cp.installed_solvers():
        raise Refusal(
            "solver must be 'clarabel', 'scs' or another installed CVXPY solver with semidefinite "
            f"cones, but is {solver!r}."
        )
    return [ours | options for ours in ATTEMPTS.get(solver.upper(), [{}])]


@contextmanager
def quietly() -> Iterator[None]:
    """A block without CVXPY's remarks on accuracy, which the certificate judges."""
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.filterwarnings("ignore", "Solution may be inaccurate|.* too many subexpressions")
        yield


def solve_once(program: Any, solver: str, options: dict[str, Any], seconds: float) -> BackendReport:
    """Solve ``program``. Its variables have values only if the report says so."""
    solver, options = solver.upper(), dict(options)
    compiling = {name: options.pop(name) for name in _OF_COMPILER if name in options}
    verbose, warm_start = options.pop("verbose", False), options.pop("warm_start", False)
    chatty = options.pop("solver_verbose", verbose)
    if solver in _TIME_LIMIT and seconds < np.inf:
        options[_TIME_LIMIT[solver]] = max(seconds, 1e-3)
    with quietly():
        try:
            data, chain, inverse = program.get_problem_data(
                solver, verbose=verbose, solver_opts=options, **compiling
            )
        except cp.SolverError as error:
            raise Refusal(f"{solver} lacks a cone that this program needs: {error}") from None
        raw = chain.solve_via_data(program, data, warm_start, chatty, options)
        if solver == "SCS" and "interrupted" in raw["info"]["status"]:
            raise KeyboardInterrupt  # SCS catches Ctrl-C itself.
        try:
            program.unpack_results(raw, chain, inverse)
        except cp.SolverError:  # The variables still hold an earlier solve.
            return BackendReport(cp.settings.SOLVER_ERROR)
    gap = None
    if solver == "CLARABEL":
        gap = abs(raw.obj_val - raw.obj_val_dual)
    elif solver == "SCS":
        gap = raw["info"]["gap"]
    return BackendReport(program.status, gap)
