"""The conic reference: the joint program, solved whole or on a working set of predictors."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gengm._support.types import Array, Indices
from gengm.certificate.bound import Certificate, certify_point
from gengm.certificate.witness import Hint
from gengm.conic import Formulation, backend
from gengm.conic.minorant import Minorant
from gengm.conic.program import Program, compiled
from gengm.problem import Point, Posed
from gengm.solvers.active import pressure, working_set
from gengm.solvers.loop import Iterate, Run, conclude
from gengm.solvers.reference import cleaning
from gengm.solvers.solution import Solution
from gengm.solvers.splitting import proximal
from gengm.solvers.start import starting_point

# Problems with more predictors start from this many, and the certificate admits the others.
WHOLE_UP_TO = 300
FIRST_WORKING_SET = 120


def iterates(start: Point, run: Run, solver: str) -> Iterator[Iterate]:
    """Solve, and solve again on more predictors or with other settings until told to stop."""
    problem, settings = start.problem, backend.attempts(solver, run.options)
    whole = problem.p <= WHOLE_UP_TO or not (problem.has_dual and problem.links.is_separable)
    columns = working_set(start, problem.p if whole else FIRST_WORKING_SET + len(start.support))
    while settings and run.take_step():
        last = None
        with compiled(problem, columns) as program:
            for last in candidates(problem, program, solver, settings[0], run):
                yield last
        if whole or last is None or not len(new := _outside_violators(last.point, columns)):
            settings = settings[1:]
        else:
            columns = np.union1d(columns, new[: max(FIRST_WORKING_SET, len(columns) // 2)])


def _outside_violators(point: Point, columns: Indices) -> Indices:
    score = pressure(point)
    score[columns] = 0.0
    return np.argsort(-score)[: np.count_nonzero(score > 0)]


def solve_formulation(model: Formulation, solver: str, run: Run) -> Solution:
    """Solve the program that a user holds, and leave the solution in its variables."""
    problem = model.problem
    program = model.assembled()
    settings = backend.attempts(solver, run.options)

    def route(start: Point, run: Run) -> Iterator[Iterate]:
        for attempt in settings:
            if run.take_step():
                yield from candidates(problem, program, solver, attempt, run)

    solution, _ = conclude(starting_point(problem), [route], run, solver.lower())
    if not (report := run.memory.get("report")) or not report.has_values:
        return replace(solution, backend=report)
    program.penalty(solution.precision, solution.direct_links)
    residuals = tuple(float(np.max(constraint.residual)) for constraint in model.own_constraints())
    return replace(solution, backend=replace(report, residuals=residuals))


def candidates(
    problem: Posed, program: Program, solver: str, options: dict[str, Any], run: Run
) -> Iterator[Iterate]:
    """Solve once, and yield the point with its small entries set to zero, boldest guess first."""
    report = backend.solve_once(program.whole, solver, options, run.seconds_left)
    run.memory.update(report=report, status=f" and reports {report.status!r}")
    if not report.has_values:
        return
    block = replace(program.terms.block, problem=problem)
    multipliers, A, T = program.terms.multipliers(block, program.unit), *program.terms.values()

    goal, reported = run.goal(problem), program.unit * program.whole.solution.opt_val

    def place(A: Array, T: Array) -> Point | None:
        assert block.links is not None, "a program holds the penalty of its block"
        A, T = problem.precision.settle(A), np.ascontiguousarray(block.links.clip(T))
        if problem.added is not None:
            # The solve's further variables spare another solve, unless they give too good a value.
            point = Point.at(block, A, T, program.penalty(A, T))
            if point is None or point.objective >= reported - goal:
                return point
        return Point.at(block, A, T)

    if (raw := place(A, T) or Point.at(block, A, T, np.inf)) is None:
        return
    residual = multipliers or raw.residual
    if problem.has_dual:
        hint, guesses = Hint(multipliers), cleaning.by_slack(raw, residual)
    else:
        minorant = Minorant(program.nonsmooth, goal)
        hint = Hint(residual, prover=minorant)
        guesses = cleaning.by_program(raw, residual, minorant)
    for guess in guesses:
        point = place(*guess)
        if point is not None and point.objective <= min(raw.objective + goal / 4, 1e300):
            yield Iterate(point, hint)
    if raw.objective < np.inf:
        yield Iterate(raw, hint)


def with_minorant(start: Point, run: Run, step: proximal.Stepper) -> Iterator[Iterate]:
    """The proximal solver's iterates that look good enough to be worth a conic certificate."""
    problem, point, goal = start.problem, start, run.goal(start.problem)
    with compiled(problem, np.arange(problem.p)) as program:
        minorant, wanted, iterate = Minorant(program.nonsmooth, goal), goal / 4, None
        while run.take_step() and (following := step(point)) is not None:
            iterate, point = following, following.point
            if step.unrest <= wanted:
                yield Iterate(point, replace(iterate.hint, prover=minorant))
                wanted, iterate = min(wanted, step.unrest) / 10, None
        if iterate is not None or point is start:
            yield Iterate(point, Hint(iterate and iterate.hint.residual, prover=minorant))


def certify_by_minorant(point: Point) -> Certificate:
    """Certify a candidate by its own residual or, if that proves nothing, by a conic solve."""
    problem, run = point.problem, Run(1e-9)
    with compiled(problem, np.arange(problem.p)) as program:
        certificate = certify_point(
            point, Hint(prover=Minorant(program.nonsmooth, run.goal(problem)))
        )
        if certificate.gap == np.inf:
            options = backend.attempts("clarabel", {})[0]
            for best, hint in candidates(problem, program, "clarabel", options, run):
                certify_point(best, hint)
                return certify_point(point, hint)
    return certificate
