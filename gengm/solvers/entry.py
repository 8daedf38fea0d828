"""`solve` and `certify`: choose an algorithm, and hold it to the certificate."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm.certificate.bound import Certificate, certify_point
from gengm.certificate.witness import Dual
from gengm.compiled.compilation import Joint, by_group, problems_of
from gengm.compiled.model import Matrices
from gengm.posed import Posed, Residual
from gengm.posed.candidates import as_candidate, as_point
from gengm.posed.existence import require_optimum
from gengm.solvers.general import solve_model
from gengm.solvers.loop import conclude
from gengm.solvers.routes import CONIC, SOLVERS, routes
from gengm.solvers.run import Run
from gengm.solvers.solution import BackendReport, Result, Solution
from gengm.solvers.start import resume, starting_point, warm_start
from gengm.solvers.values import value_at


def solve(
    problem: Any,
    solver: str = "auto",
    tol: float = 1e-6,
    *,
    start: Solution | tuple[Any, Any] | None = None,
    max_iter: int = 1000,
    time_limit: float | None = None,
    iterate_tol: float | None = None,
    **options: Any,
) -> Any:
    """Minimise the objective until its duality gap is at most ``tol``.

    Parameters
    ----------
    problem : Problem or Formulation
    solver : {"auto", "cd", "newton", "proximal", "clarabel", "scs", "owlqn", "alternating-conic"}
    tol : float
        The gap to prove. It is absolute, since the gap does not depend on the data's units. With a
        known precision A it does, and ``tol`` is then a share of ``⟨A, Syy⟩/q``.
    start : Solution or (precision, direct_links), optional
        A warm start, such as the solution at nearby penalties.
    max_iter : int
        The most iterations to take. Ten rounds of the splitting count as one.
    time_limit : float, optional
        Seconds after which no new iteration starts.
    iterate_tol : float, optional
        Stop by the paper's rule instead: when both matrices move by less than this share of
        their norm. The gap then shows what that rule leaves.
    **options
        For a conic solver, as in ``cvxpy.Problem.solve``. With a formulation and no ``solver``,
        they select Clarabel.

    Returns
    -------
    Solution
        If ``tol`` is not met, the best point found, with ``converged=False``, its true gap and a
        `ConvergenceWarning`.
    """
    is_model = hasattr(problem, "terms")
    solver = "clarabel" if options and solver == "auto" and is_model else solver
    if options and solver in SOLVERS and solver not in CONIC:
        raise TypeError(f"solve has no option {next(iter(options))!r} for solver={solver!r}.")
    if not is_model:  # A formulation takes any of CVXPY's solvers too.
        check_choice(solver, "solver", SOLVERS)
    solver = solver.lower() if isinstance(solver, str) else solver
    with getattr(problem, "lock", nullcontext()):
        run = Run(tol, max_iter, time_limit, iterate_tol, options, getattr(problem, "memory", {}))
        solution = _solved(problem, solver, run, start)
    solution.warn_if_failed()
    return solution


def _solved(problem: Any, solver: str, run: Run, start: Any) -> Any:
    run.memory.pop("report", None)
    target = as_target(problem)
    if isinstance(target, Posed) and target.has_dual:
        if isinstance(start, Solution):
            point = resume(target, start)
        else:
            point = (
                warm_start(target, *as_matrices(target, *start)[0])
                if start
                else starting_point(target)
            )
        solution = conclude(point, routes(solver, target), run, solver)[0]
    else:
        start = (start.precision, start.direct_links) if isinstance(start, Result) else start
        solution = solve_model(target, solver, run, start and as_matrices(target, *start))
    return _left_in(problem, solution, run) if hasattr(problem, "terms") else solution


def _left_in(model: Any, solution: Any, run: Run) -> Any:
    """Put ``solution`` in the variables of ``model``, and add its solver's report."""
    model.assign(solution.precision, solution.direct_links)
    residuals = model.violations()
    report = run.memory.pop("report", BackendReport("none"))
    return replace(solution, backend=replace(report, residuals=residuals))


@one_thread()
def certify(problem: Any, precision: Any, direct_links: Any = None) -> Certificate:
    """Prove how far an estimate from any source can be from the optimum.

    With built-in penalties no solver is called. A model with CVXPY terms of its own is solved, for
    its multipliers. For several groups, give a list of each matrix.

    Parameters
    ----------
    problem : Problem or Formulation
    precision : array of shape (q, q)
        Ωyy, symmetric and positive definite. `verify` also judges those that are not.
    direct_links : array of shape (q, p), optional
        Ωyx; zero by default.
    """
    target = as_target(problem)
    matrices = as_matrices(target, precision, direct_links)
    for k, (one, (A, T)) in enumerate(zip(problems_of(target), matrices, strict=True)):
        if not one.precision.admits(A):
            raise Refusal("precision differs from the problem's known_precision.")
        matrices[k] = A if one.known_precision is None else one.known_precision, T
    if isinstance(target, Posed) and target.has_dual:
        return certify_point(as_point(target, *matrices[0]), goal=Run(1e-10).enough(target))
    answer = solve_model(target, "auto", Run(1e-8, content=1e-6), matrices, assign=False).answer
    value = value_at(answer.model, matrices)
    if value.fault is not None:
        raise Refusal(f"The objective is infinite at this estimate: {value.fault}.")
    ends = replace(answer, objective=np.inf)
    if value.reading is not None:
        ends = answer.judged(value.reading)
    none = Dual.none(Residual.of_no_links(answer.model.groups[0].problem, 0.0))
    return Certificate(ends.objective, ends.lower_bound, ends.gap, none, ends.rounding)


def as_target(model: Any) -> Posed | Joint:
    """The problem or the groups that a user's argument stands for, on the present data."""
    target = model.problem if hasattr(model, "terms") else model
    if not isinstance(target, Posed | Joint):
        raise Refusal(
            f"This needs a gengm.Problem or a Formulation, not {type(model)}. To judge a CVXPY "
            "program, add its penalties and constraints to gengm.conic.formulate(problem)."
        )
    target = target.current()
    if isinstance(target, Posed) and (target.rows.moments is not None or hasattr(model, "terms")):
        require_optimum(target)
    return target


def as_problem(model: Any) -> Posed:
    """`as_target`, for a call that takes one group only."""
    if isinstance(target := as_target(model), Joint):
        raise Refusal("This takes a model of one group, and not of several.")
    return target


def as_matrices(target: Posed | Joint, precision: Any, direct_links: Any = None) -> list[Matrices]:
    """Each group's estimate, checked."""
    return [as_candidate(one, A, T) for one, A, T in by_group(target, precision, direct_links)]
