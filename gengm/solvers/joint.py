"""The conic reference: the joint program, solved whole or on a working set of predictors."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from gengm._support.arrays import Array, Indices
from gengm.conic import backend
from gengm.conic.terms import Terms, build
from gengm.problem import Point, Problem
from gengm.solvers.loop import Iterate, Run

# Problems with more predictors start from this many, and the certificate admits the others.
WHOLE_UP_TO = 300
FIRST_WORKING_SET = 120


def iterates(start: Point, run: Run, solver: str) -> Iterator[Iterate]:
    """Solve, and solve again on more predictors or with other settings until told to stop."""
    problem = start.problem
    size = problem.p if problem.p <= WHOLE_UP_TO else FIRST_WORKING_SET + len(start.support)
    columns, settings = start.most_violating(size), backend.attempts(solver, {})
    while settings and run.take_step():
        terms, program = _compiled(problem, columns, run)
        last = None
        for last in candidates(problem, terms, program, solver, settings[0], run):
            yield last
        if last is None or not len(new := _outside_violators(last.point, columns)):
            settings = settings[1:]
        else:
            columns = np.union1d(columns, new[: max(FIRST_WORKING_SET, len(columns) // 2)])


def _outside_violators(point: Point, columns: Indices) -> Indices:
    score = point.violation().max(axis=0, initial=0.0)
    score[columns] = 0.0
    return np.argsort(-score)[: np.count_nonzero(score)]


def _compiled(problem: Problem, columns: Indices, run: Run) -> tuple[Terms, Any]:
    """The program of an earlier point of the path if it differs by a factor on μ, or a new one."""
    terms, program = run.memory.get(columns.tobytes(), (None, None))
    if terms is not None and (level := _ratio(problem, terms.block.problem)) is not None:
        terms.level.value = level
        return terms, program
    backend.require_size(problem, len(columns))
    terms = build(problem, columns)
    run.memory.clear()
    run.memory[columns.tobytes()] = terms, assemble(terms)
    return run.memory[columns.tobytes()]


def _ratio(problem: Problem, earlier: Problem) -> float | None:
    new, old = np.ravel(problem.mu), np.ravel(earlier.mu)
    scaled = np.flatnonzero((old > 0) & (old < np.inf))
    return float(new[scaled[0]] / old[scaled[0]]) if scaled.size else None


def assemble(terms: Terms) -> Any:
    """The CVXPY problem that minimises the sum of ``terms``."""
    return cp.Problem(cp.Minimize(sum(terms.terms.values())), list(terms.constraints.values()))


def candidates(
    problem: Problem, terms: Terms, program: Any, solver: str, options: dict[str, Any], run: Run
) -> Iterator[Iterate]:
    """Solve once, and yield the point with its small entries set to zero, boldest guess first.

    A conic point has no exact zeros. At the optimum an entry is zero wherever its slope falls
    short of its weight, so an entry goes when it is small beside that slack.
    """
    if not backend.has_values(backend.solve_once(program, solver, options, run.seconds_left)):
        return
    block = replace(terms.block, problem=problem)
    A, T = values(terms)
    if (raw := Point.at(block, A, T)) is None:
        return
    multipliers = terms.multipliers(block)
    dual, mu = multipliers or raw.residual, problem.mu_matrix[:, block.columns]
    yy, yx = np.outer(terms.y, terms.y), np.outer(terms.y, terms.x)
    slack_T = (mu - np.abs(dual.slope[:, block.columns])) / yx
    slack_A = (problem.lam_matrix - np.abs(dual.moment() - raw.R)) / yy
    slack_A = (slack_A + slack_A.T) / 2
    for slack, fixed in (slack_T, terms.links_are_fixed), (slack_A, terms.precision.is_constant()):
        if fixed:
            slack[:] = 0.0
    for boldness in (1e2, 1.0, 1e-2, 1e-4):
        sparse_A = np.where(np.abs(A * yy) < boldness * slack_A, 0.0, A)
        sparse_T = np.where(np.abs(T * yx) < boldness * slack_T, 0.0, T)
        point = Point.at(block, sparse_A, sparse_T)
        if point is not None and point.objective <= raw.objective + run.tol / 10:
            yield Iterate(point, multipliers)
    yield Iterate(raw, multipliers)


def values(terms: Terms) -> tuple[Array, Array]:
    """The solver's (A, T), with the known precision and the known zeros made exact."""
    problem, links = terms.block.problem, terms.direct_links
    A = terms.precision.value if problem.known_precision is None else problem.known_precision
    T: Any = links.value if isinstance(links, cp.Expression) else links
    mu = problem.mu_matrix[:, terms.block.columns]
    A = np.where(np.isinf(problem.lam_matrix), 0.0, (A + A.T) / 2)
    return A, np.ascontiguousarray(np.where(np.isinf(mu), 0.0, T))
