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
    **options: Any,
) -> Any:
    """`gengm.solve`, which returns the value, and sets the status where there is no optimum.

    The solution, with its proof, is left in ``program.solver_stats.extra_stats``.
    """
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
        except Infeasible as reason:
            plain.refuse(cp.INFEASIBLE, perf_counter() - started, reason)
        except Unbounded as reason:
            plain.refuse(cp.UNBOUNDED, perf_counter() - started, reason)
        if verbose:
            print(program.solver_stats.extra_stats)
        return program.value
