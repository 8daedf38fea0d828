"""``program.solve(method="gengm")``: CVXPY's own call, with CVXPY's conventions."""

from time import perf_counter
from typing import Any

import cvxpy as cp

from gengm._support.errors import Refusal
from gengm.solvers import solve
from gengm.solvers.failures import Infeasible, Unbounded
from gengm.solvers.programs import Plain


def solve_program(
    program: cp.Problem,
    solver: str | None = None,
    warm_start: bool = True,
    verbose: bool = False,
    enforce_dpp: bool = False,
    ignore_dpp: bool = False,
    **options: Any,
) -> Any:
    """`gengm.solve`, which returns the value, and sets the status where there is no optimum.

    The solution, with its proof, is left in ``program.solver_stats.extra_stats``. A program is
    compiled again only where a parameter needs that, so ``ignore_dpp`` changes nothing.
    """
    if enforce_dpp and program.is_dcp() and not program.is_dpp():
        raise cp.error.DPPError("The program is not DPP, and enforce_dpp is set.")
    started = perf_counter()
    try:
        plain = Plain.of(program)
    except Refusal as refusal:
        if program.is_dcp():
            raise
        raise cp.DCPError(str(refusal)) from None
    with plain.lock:
        if not warm_start:
            plain.warm.forget()
        try:
            solve(plain, solver or "auto", **options)
        except (Infeasible, Unbounded) as reason:
            plain.refuse(reason, perf_counter() - started)
        if verbose:
            print(program.solver_stats.extra_stats)
        return program.value
