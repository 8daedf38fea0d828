"""The table of methods, and the rows of it that a solver's name stands for."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm.certificate.bound import estimate
from gengm.posed import Point, Posed
from gengm.solvers import barrier, by_entries, hidden, on_model, relaxation
from gengm.solvers.cd import rounds as cd
from gengm.solvers.columns import graph
from gengm.solvers.covariates import in_better_basis
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Iterates, Job, Method, ProximalSteps, always
from gengm.solvers.loop import conclude
from gengm.solvers.mixed import MixedSteps, newton_step
from gengm.solvers.newton import groups
from gengm.solvers.reference import alternating, owlqn
from gengm.solvers.stepping import repeated
from gengm.solvers.targets import ClosedForm, Compiled, Target

# With built-in penalties, the barrier method is worth its time for at most this many unknowns.
TINY = 150
BEFORE_BARRIER = 1 / 3  # The share of the iterations for each method that it may have to follow.


def _built_in(target: Target) -> Posed | None:
    """The problem, if its penalties are built in."""
    return target.problem if isinstance(target, ClosedForm) else None


def _is_built_in(target: Target) -> bool:
    return isinstance(target, ClosedForm)


def _has_newton_steps(target: Target) -> bool:
    if (problem := _built_in(target)) is None or not problem.precision.penalty.is_entrywise:
        return False
    return problem.links.is_entrywise or groups.covers(problem.links)


def _has_sweeps(target: Target) -> bool:
    if (problem := _built_in(target)) is None or not problem.precision.penalty.is_entrywise:
        return False
    return problem.links.is_entrywise or groups.can_sweep(problem.links)


def _is_entrywise(target: Target) -> bool:
    if (problem := _built_in(target)) is None:
        return False
    return problem.links.is_entrywise and problem.precision.penalty.is_entrywise


def _is_plain_l1(target: Target) -> bool:
    if (problem := _built_in(target)) is None or not _is_entrywise(target):
        return False
    return (
        problem.links.as_entrywise.bounds is None
        and problem.precision.penalty.as_entrywise.bounds is None
    )


def _is_graph(target: Target) -> bool:
    return (
        (problem := _built_in(target)) is not None
        and _is_entrywise(target)
        and graph.suits(problem)
    )


def _has_lost_digits(target: Target) -> bool:
    """Whether the solvers read a compressed form of the user's rows."""
    if (problem := _built_in(target)) is None or not _has_newton_steps(target):
        return False
    return problem.data.error > 0 and problem.rows.moments is None


def _has_proximal_maps(target: Target) -> bool:
    return (problem := _built_in(target)) is not None and problem.links.has_prox


def _is_not_entrywise(target: Target) -> bool:
    """Newton's method is exact for entrywise penalties, so no other would get further there."""
    return not _is_entrywise(target)


def _has_barriers(target: Target) -> bool:
    return _built_in(target) is not None or barrier.can_smooth(target.model)


def _is_small(target: Target) -> bool:
    if (problem := _built_in(target)) is None:
        return barrier.suits(target.model)
    return problem.q * (problem.p + problem.q) <= TINY and problem.rows.moments is None


def _is_users_model(target: Target) -> bool:
    return isinstance(target, Compiled) and not target.is_auxiliary


def _relaxed(job: Job, start: Iterate[Any]) -> Iterator[Iterate[Any]]:
    return relaxation.iterates(job, start, automatic)


def _columns(job: Job, start: Iterate[Point]) -> Iterator[Iterate[Point]]:
    return graph.iterates(start.point, job.run)


def _mixed(job: Job, start: Iterate[Point]) -> Iterator[Iterate[Point]]:
    job.warm.mixed = job.warm.mixed or MixedSteps(job.run.tol)
    return repeated(job.warm.mixed, job, start)


def _proximal(job: Job, start: Iterate[Point]) -> Iterator[Iterate[Point]]:
    job.warm.proximal = job.warm.proximal or ProximalSteps()
    return repeated(job.warm.proximal, job, start)


def _on_own_rows(method: Iterates, job: Job, start: Iterate[Any]) -> Iterable[Iterate[Any]]:
    """``method`` on the user's own rows, where their compressed form has lost too many digits."""
    if (problem := _built_in(job.target)) is None:
        return method(job, start)
    precise = problem.posed(problem.rows.precise)
    inner = job.on(precise)
    return filter(None, map(inner.target.own, method(inner, Iterate(start.point.under(precise)))))


def _conic(solver: str, job: Job, start: Iterate[Any]) -> Iterable[Iterate[Any]]:
    _require_optimum(job, start)
    return in_better_basis(partial(on_model.by_conic_solver, solver), job, start)


def _owlqn(job: Job, start: Iterate[Point]) -> Iterator[Iterate[Point]]:
    _require_optimum(job, start)
    return owlqn.iterates(start.point, job.run)


def _alternating(job: Job, start: Iterate[Point]) -> Iterator[Iterate[Point]]:
    _require_optimum(job, start)
    return alternating.iterates(job, start.point, partial(on_model.by_conic_solver, "clarabel"))


def _require_optimum(job: Job, start: Iterate[Any]) -> None:
    """Indefinite moments may leave no optimum. The default methods find that out, and refuse."""
    problem = _built_in(job.target)
    if problem is not None and problem.rows.moments and estimate(start.point).gap == np.inf:
        conclude(Job.of(problem, replace(job.run)), automatic(job.target), start)


_clarabel = partial(in_better_basis, on_model.by_clarabel_if_it_fits)

# "auto" goes down this table. A name stands for the first row that has it and takes the target.
METHODS = (
    Method("relaxed", _relaxed, relaxation.takes, is_automatic=_is_users_model),
    Method("entries", by_entries.iterates, by_entries.takes, is_automatic=always),
    Method("hidden", hidden.iterates, hidden.takes, is_automatic=always),
    Method("columns", _columns, _is_graph, is_automatic=_is_graph),
    Method("mixed", _mixed, _has_newton_steps, is_automatic=_is_built_in),
    Method("precise", partial(_on_own_rows, _mixed), _has_lost_digits, is_automatic=_is_built_in),
    # A second splitting, on Newton's model. Its banded and low-rank factors serve for many rounds,
    # where those of "admm" would change with every precision. See the manual's page on solvers.
    Method("proximal", _proximal, _has_proximal_maps, is_automatic=_is_not_entrywise),
    Method("admm", partial(in_better_basis, on_model.by_admm), is_automatic=_is_not_entrywise),
    Method(
        "barrier", partial(_on_own_rows, on_model.by_barrier), _has_barriers, is_automatic=_is_small
    ),
    Method("rescaled", on_model.by_rescaled_admm, _is_users_model, lambda t: not _is_small(t)),
    Method("interior", _clarabel, is_automatic=_is_not_entrywise),
    Method("newton", partial(repeated, newton_step), _has_newton_steps),
    Method("cd", partial(repeated, cd.step), _has_sweeps),
    Method("clarabel", partial(_conic, "clarabel")),
    Method("scs", partial(_conic, "scs")),
    Method("owlqn", _owlqn, _is_plain_l1),
    Method("alternating-conic", _alternating, _is_built_in),
)
SOLVERS = ("auto", *dict.fromkeys(method.name for method in METHODS))


def automatic(target: Target) -> Iterator[Method]:
    """The methods of ``solver="auto"``. They leave the barrier method its turn, if it has one."""
    is_barrier_ahead = _is_small(target)
    for method in METHODS:
        is_barrier_ahead &= method.name != "barrier"
        if method.is_automatic(target) and method.takes(target):
            yield replace(method, share=BEFORE_BARRIER) if is_barrier_ahead else method


def named(solver: str, target: Target) -> Method | None:
    """The method of this name, if it takes ``target``. Any other name is a solver of CVXPY's."""
    if solver == "proximal" and not _has_proximal_maps(target):
        solver = "admm"
    if solver not in SOLVERS:
        return Method(solver, partial(_conic, solver))
    return next((row for row in METHODS if row.name == solver and row.takes(target)), None)


def methods_of(solver: str, target: Target) -> Iterable[Method]:
    """The methods that ``solver`` stands for, to be taken in turn while they stall."""
    if solver == "auto":
        return automatic(target)
    if (method := named(solver, target)) is None:
        raise Refusal(
            f"solver={solver!r} cannot take the penalties or constraints of this problem. Use "
            "'auto' or 'clarabel', which take any."
        )
    return [method]
