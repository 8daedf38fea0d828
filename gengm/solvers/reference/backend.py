"""Run a conic solver once. Its status is passed on as a report, never as evidence."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.types import Array
from gengm.compiled.model import Model
from gengm.compiled.rewriting import COLUMNS_PER_CONE
from gengm.expressions.internals import FAILED, Prepared
from gengm.numerics.projections import NUCLEAR, SEMIDEFINITE
from gengm.posed import Posed
from gengm.solvers.run import BackendReport

TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "accept_unknown": True}
# Settings to try in turn. Clarabel's default step length fails on linked genetic markers.
ATTEMPTS: dict[str, list[dict[str, Any]]] = {
    "CLARABEL": [
        {**TIGHT, "max_step_fraction": 0.9},
        {**TIGHT, "max_step_fraction": 0.7, "equilibrate_enable": False},
    ],
    "SCS": [{"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 10_000}],
}
SCS_LOOKS_EVERY = 25  # Iterations between its looks at the clock.
SLOW_SIDE = 200  # From this side of a semidefinite cone on, those take a noticeable time.
# Options of `cvxpy.Problem.solve` that steer its compiler, and not the solver.
_OF_COMPILER = ("gp", "enforce_dpp", "ignore_dpp", "canon_backend")
# The most entries in the cones' Hessians: about 3 GB in an interior-point method.
MAX_ENTRIES = 3e7
QUICK_ENTRIES = 5e6  # With these, as in a graph of 33 columns, it takes some seconds.


def fixed_links(problem: Posed) -> Array | None:
    """The links, if their bounds leave each of them one value."""
    bounds = problem.p and problem.links.entrywise and problem.links.entrywise.bounds
    return bounds[0] + np.zeros((problem.q, 1)) if bounds and np.array_equal(*bounds) else None


def require_size(model: Model, solver: str) -> None:
    """Refuse a program that would exhaust the machine."""
    _require_entries(_entries(model, solver), solver)


def quickest(model: Model) -> str:
    """The reference for ``model``: Clarabel, unless its semidefinite cones would take minutes."""
    entries = _entries(model, "clarabel")
    of_cones = entries - _entries(model, "scs")
    return "clarabel" if entries <= MAX_ENTRIES and of_cones <= QUICK_ENTRIES else "scs"


def _entries(model: Model, solver: str) -> float:
    """About how many numbers ``solver`` has to hold."""
    cones, degree = model.form.cones, _degree(solver)
    entries = (
        model.form.M.nnz + (cones.size[cones.kind == SEMIDEFINITE].astype(float) ** degree).sum()
    )

    def of_matrix_frac(rows: int, columns: int) -> float:
        return columns / COLUMNS_PER_CONE * ((rows + COLUMNS_PER_CONE) ** 2 / 2) ** degree

    for at in np.flatnonzero(cones.kind == NUCLEAR):
        entries += of_matrix_frac(*sorted((cones.height[at], cones.size[at] // cones.height[at])))
    entries += sum(3 * len(profile) * np.sum(profile > profile[-1]) for profile in cones.profiles)
    for group in model.likelihoods:
        problem, q = group.problem, group.problem.q
        p = problem.p if fixed_links(problem) is None else q
        rows = min(len(problem.data.Y), p + q)
        entries += p * (rows * q + p)
        if not problem.precision.is_fixed:
            entries += (2 * q * q) ** degree  # The cone of log_det has the side 2q.
            entries += of_matrix_frac(q, rows + p if problem.eta else rows) if p else 0
    return float(entries)


def _degree(solver: str) -> int:
    """An interior-point method holds the Hessian of each cone, and SCS only the cone itself."""
    return 1 if solver.upper() == "SCS" else 2


def _require_entries(entries: float, solver: str) -> None:
    if entries > MAX_ENTRIES:
        others = (
            "solver='auto', or 'scs' for a reference" if _degree(solver) == 2 else "solver='auto'"
        )
        raise Refusal(
            f"For {solver}, this conic program has about {entries:.0e} entries, and the limit is "
            f"{MAX_ENTRIES:.0e}. Use {others}."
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
    remarks = "Solution may be inaccurate|.* too many subexpressions"
    with filtered(message=remarks), np.errstate(invalid="ignore"):
        yield


def solve_once(program: Any, solver: str, options: dict[str, Any], seconds: float) -> BackendReport:
    """Solve ``program``. Its variables have values only if the report says so."""
    solver, options, end = solver.upper(), dict(options), perf_counter() + seconds
    compiling = {name: options.pop(name) for name in _OF_COMPILER if name in options}
    verbose, warm_start = options.pop("verbose", False), options.pop("warm_start", False)
    chatty = options.pop("solver_verbose", verbose)
    with quietly():
        try:
            prepared = Prepared.of(
                program, solver, verbose=verbose, solver_opts=options, **compiling
            )
        except cp.SolverError as error:
            raise Refusal(f"{solver} lacks a cone that this program needs: {error}") from None
        _require_entries(sum((side**2 / 2) ** _degree(solver) for side in prepared.sides), solver)
        if seconds < np.inf:
            options |= _limits(solver, options, prepared.sides, end - perf_counter())
        try:
            raw = prepared.solve(warm_start, chatty, options)
        except BaseException as error:  # A panic in Clarabel is no Exception.
            if type(error).__name__ != "PanicException":
                raise
            return BackendReport(FAILED)
        if solver == "SCS" and "interrupted" in raw["info"]["status"]:
            raise KeyboardInterrupt  # SCS catches Ctrl-C itself.
        try:
            prepared.unpack(raw)
        except cp.SolverError:  # The variables still hold an earlier solve.
            return BackendReport(FAILED)
    gap = None
    if solver == "CLARABEL":
        gap = abs(raw.obj_val - raw.obj_val_dual)
    elif solver == "SCS":
        gap = raw["info"]["gap"]
    return BackendReport(program.status, gap)


def _limits(
    solver: str, options: dict[str, Any], sides: list[int], seconds: float
) -> dict[str, Any]:
    """The options that hold ``solver`` to ``seconds``.

    SCS looks at the clock only now and then, so a trial of its largest cone limits its iterations.
    Nor does it look while it factorises, for which MKL can take five times as long as QDLDL.
    """
    if solver == "CLARABEL":
        return {"time_limit": max(seconds, 1e-3)}
    if solver != "SCS":
        return {}
    limits: dict[str, Any] = {"time_limit_secs": max(seconds, 1e-3)}
    if max(sides, default=0) > SLOW_SIDE:
        limits["linear_solver"] = options.get("linear_solver", "qdldl")
        started = perf_counter()
        np.linalg.eigh(np.random.default_rng(0).standard_normal((SLOW_SIDE, SLOW_SIDE)))
        each = (perf_counter() - started) * sum((side / SLOW_SIDE) ** 3 for side in sides)
        if seconds < 4 * SCS_LOOKS_EVERY * each:
            limits["max_iters"] = min(max(int(seconds / each), 1), options.get("max_iters", 10**5))
    return limits
