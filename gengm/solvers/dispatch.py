"""One solve from start to end: its methods, its refusal if need be, and its warm start."""

from typing import Any

from gengm.certificate.of_model import OfModel
from gengm.certificate.result import Certificate
from gengm.compiled.compilation import Joint, compile_model
from gengm.compiled.model import Values
from gengm.posed import Posed
from gengm.solvers.failures import require_optimum_of
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job, Method, WarmStart
from gengm.solvers.loop import Outcome, conclude
from gengm.solvers.methods import methods_of
from gengm.solvers.run import Run
from gengm.solvers.targets import Compiled
from gengm.solvers.values import moved_to

SHARPEST = 1e-10  # The least tol that a compiled model is asked for on our own account.


def solved(job: Job, start: Iterate[Any], method: Method | None = None) -> Outcome:
    """Solve ``job`` by its run's solver, or by ``method``. Only a success leaves a warm start."""
    has_succeeded, target = False, job.target
    compiled = target.model if isinstance(target, Compiled) else None
    try:
        methods = methods_of(job.run.solver, job.target) if method is None else [method]
        outcome = conclude(job, methods, start)
        has_succeeded = outcome.failure is None
        if not has_succeeded and compiled is not None and job.run.seconds_left > 0:
            require_optimum_of(job, outcome.proof, compiled)
        return outcome
    finally:
        if not has_succeeded:
            job.warm.forget()


def with_multipliers(
    problem: Posed | Joint, values: Values, gap: float, tolerance: float
) -> OfModel:
    """A solution's ``values`` in the compiled model, under the bound of a sharper solve.

    A closed form has no multipliers for that model, so the splitting finds them from there.
    """
    run, warm = Run(min(max(gap / problem.objective_unit / 10, SHARPEST), 1e-6)), WarmStart()
    warm.relaxation_has_missed = True  # Its bound would have none either.
    target = Compiled(problem, compile_model(problem, warm.cache), run, warm.cache)
    found = conclude(Job(target, run, warm), methods_of("auto", target), target.start(values)).proof
    there = moved_to(found, values)
    return there if there.gap <= max(tolerance, 2 * gap) else found


def has_multipliers(proof: Certificate[Any]) -> bool:
    """Whether ``proof`` is of a compiled model, and not by way of a relaxation."""
    bound = proof.of_model.bound
    return proof.dual is None and (bound is None or bound.exact is not None)
