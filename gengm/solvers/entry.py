"""`solve` and `certify`: from a user's arguments to a job, and back to a solution."""

import sys
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm.certificate.bound import certify_point
from gengm.certificate.of_model import of_candidate
from gengm.certificate.result import Certificate
from gengm.compiled.compilation import Joint, Program, as_matrices, compile_model, problems_of
from gengm.compiled.model import Cache, ModelPoint, Values, keyed
from gengm.posed import Posed
from gengm.posed.candidates import as_point
from gengm.posed.existence import require_optimum
from gengm.solvers.dispatch import solved
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job, Method, WarmStart
from gengm.solvers.methods import SOLVERS
from gengm.solvers.own_solver import Solver, as_method
from gengm.solvers.run import BackendReport, Run
from gengm.solvers.solution import ProgramSolution, Result, Solution, solution_of
from gengm.solvers.start import resume
from gengm.solvers.targets import ClosedForm
from gengm.solvers.values import value_at

CONIC = "clarabel", "scs"


@runtime_checkable
class Written(Protocol):
    """A model that a user has written in CVXPY, such as a `Formulation`."""

    warm: WarmStart

    @property
    def lock(self) -> AbstractContextManager[Any]:
        """Held for the length of a solve."""

    def compiled(self) -> Posed | Joint:
        """The model as it stands."""

    def take(self, solution: Result) -> tuple[float, ...]:
        """Put ``solution`` in the variables, and say by how much it misses each constraint."""


def solve(
    problem: Any,
    solver: str | Solver = "auto",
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
    problem : Problem, Formulation or cvxpy.Problem
        A CVXPY program is left with its ``value``, ``status``, variables and dual values set.
    solver : str or function
        "auto", or the name of a method, such as "newton", "cd", "proximal" or "clarabel". A solver
        of your own is a generator ``function(problem, precision, direct_links)``, which starts at
        those two matrices and yields further pairs of them.
    tol : float
        The gap to prove. It is absolute, since the gap does not depend on the data's units. With a
        known precision A it does, and ``tol`` is then a share of ``⟨A, Syy⟩/q``. In a CVXPY program
        it is a share of the largest weight on a ``log_det``, and with none, of
        ``max(1, |objective|)``.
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
    problem = adapted(problem)
    is_written = _is_written(problem)
    method = as_method(solver) if callable(solver) else None
    name = method.name if method else _checked_name(solver, options, is_written)
    if method is not None and options:
        raise TypeError(f"solve has no option {next(iter(options))!r} for a solver of your own.")
    if method is not None and is_written and isinstance(problem.compiled(), Program):
        raise Refusal("A solver of your own needs a Problem or a Formulation, not a CVXPY program.")
    run = Run(tol, max_iter, time_limit, iterate_tol, options, name)
    if not is_written:
        solution = _solve(as_target(problem), run, WarmStart(), start, method)
    else:
        assert not isinstance(problem, Posed), "it is written"
        with problem.lock:
            solution = _solve(as_target(problem), run, problem.warm, start, method)
            report = replace(run.report or BackendReport("none"), residuals=problem.take(solution))
        solution = replace(solution, backend=report)
    solution.warn_if_failed()
    return solution


def adapted(model: Any) -> Any:
    """A ``cvxpy.Problem`` as a `Written` model, and any other as it is."""
    if "cvxpy" in sys.modules and isinstance(model, sys.modules["cvxpy"].Problem):
        from gengm.solvers.programs import Plain  # It loads CVXPY, which a `Problem` does without.

        return Plain.of(model)
    return model


def _is_written(problem: object) -> bool:
    return not isinstance(problem, Posed | Joint) and isinstance(problem, Written)


def _checked_name(solver: Any, options: dict[str, Any], is_written: bool) -> str:
    """A formulation takes any of CVXPY's solvers too, and with options alone it takes Clarabel."""
    if not is_written or not isinstance(solver, str):
        check_choice(solver, "solver", SOLVERS)
    name = "clarabel" if is_written and options and solver == "auto" else solver.lower()
    if options and name in SOLVERS and name not in CONIC:
        raise TypeError(f"solve has no option {next(iter(options))!r} for solver={name!r}.")
    return name


def _solve(
    problem: Posed | Joint, run: Run, warm: WarmStart, start: Any, method: Method | None
) -> Any:
    job = Job.of(problem, run, warm)
    if isinstance(start, Solution) and isinstance(job.target, ClosedForm):
        first = Iterate(resume(job.target.problem, start))
    else:
        first = job.target.start(_as_values(problem, start))
    outcome = solved(job, first, method)
    if isinstance(point := outcome.proof.point, ModelPoint):
        point.model.assign(point.x)
    return solution_of(problem, outcome, run.solver)


def _as_values(problem: Posed | Joint, start: Any) -> Values | None:
    """The argument ``start``, checked."""
    if start is None or isinstance(start, ProgramSolution):
        return None if start is None else start.values
    if isinstance(problem, Program):
        raise Refusal("For a CVXPY program, start must be one of its solutions.")
    pair = (start.precision, start.direct_links) if isinstance(start, Result) else start
    return keyed(as_matrices(problem, *pair))


@one_thread()
def certify(problem: Any, precision: Any = None, direct_links: Any = None) -> Certificate[Any]:
    """Prove how far an estimate from any source can be from the optimum.

    With built-in penalties no solver is called. A model with CVXPY terms of its own is solved, for
    its multipliers. For several groups, give a list of each matrix.

    Parameters
    ----------
    problem : Problem, Formulation or cvxpy.Problem
        For a CVXPY program, the estimate is the values that its variables hold.
    precision : array of shape (q, q)
        Ωyy, symmetric and positive definite. `verify` also judges those that are not.
    direct_links : array of shape (q, p), optional
        Ωyx; zero by default.
    """
    target = as_target(problem)
    if isinstance(target, Program):
        model = compile_model(target, Cache())
        held = adapted(problem).candidate(model, None, precision, direct_links)
        values = {model.parts[name][0].key: value for name, value in held.items()}
        return _of_values(target, values).of_objective(target.sign)
    if precision is None:
        raise Refusal("Give the estimate's precision.")
    matrices = as_matrices(target, precision, direct_links)
    for k, (one, (A, T)) in enumerate(zip(problems_of(target), matrices, strict=True)):
        if not one.precision.admits(A):
            raise Refusal("precision differs from the problem's known_precision.")
        matrices[k] = A if one.known_precision is None else one.known_precision, T
    if isinstance(target, Posed) and target.has_dual:
        return certify_point(as_point(target, *matrices[0]), goal=Run(1e-10).enough(target))
    return _of_values(target, keyed(matrices))


def _of_values(target: Posed | Joint, values: Values) -> Certificate[Any]:
    """The certificate of a compiled model at these ``values``."""
    job = Job.of(target, Run(1e-8, content=1e-6))
    ours = solved(job, job.target.start(values)).proof
    value = value_at(ours.point.model, values)
    if value.fault is not None:
        raise Refusal(f"The objective is infinite at this estimate: {value.fault}.")
    return (
        replace(ours, objective=np.inf)
        if value.reading is None
        else of_candidate(value.reading, ours)
    )


def as_target(model: Any) -> Posed | Joint:
    """The problem or the groups that a user's argument stands for, on the present data."""
    model = adapted(model)
    is_written = _is_written(model)
    target = model.compiled() if is_written else model
    if not isinstance(target, Posed | Joint):
        raise Refusal(
            f"This needs a gengm.Problem, a Formulation or a cvxpy.Problem, not {type(model)}."
        )
    target = target.current()
    if isinstance(target, Posed) and (target.rows.moments is not None or is_written):
        require_optimum(target)
    return target


def as_problem(model: Any) -> Posed:
    """`as_target`, for a call that takes one group only."""
    if isinstance(target := as_target(model), Program):
        raise Refusal("This takes a Problem or a Formulation, and not a CVXPY program.")
    if isinstance(target, Joint):
        raise Refusal("This takes a model of one group, and not of several.")
    return target
