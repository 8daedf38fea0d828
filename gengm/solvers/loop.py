"""From a solver's iterates to a `Solution`. Only this module declares convergence."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gengm._support.arrays import Array, as_count
from gengm._support.checks import check_between
from gengm._support.errors import Refusal
from gengm._support.linalg import cholesky, inverse
from gengm._support.threads import one_thread
from gengm.certificate.bound import Certificate, certify_point
from gengm.problem import Block, Point, Problem, Residual
from gengm.problem.existence import require_bounded_along
from gengm.solvers.solution import Progress, Solution

# A solver has stalled after this many iterates that improve neither the objective nor the gap.
PATIENCE = 8


class Iterate(NamedTuple):
    """What a solver yields: a point, with its multipliers if the solver has any."""

    point: Point
    multipliers: Residual | None = None


@dataclass
class Run:
    """The limits of one solve, and what it has used of them."""

    tol: float = 1e-6
    max_iter: int = 1000
    time_limit: float | None = None
    iterate_tol: float | None = None
    memory: dict[Any, Any] = field(default_factory=dict)  # What a solver keeps along a path.
    steps: int = field(default=0, init=False)
    started: float = field(default_factory=perf_counter, init=False)

    def __post_init__(self) -> None:
        as_count(self.max_iter, "max_iter", least=0)
        check_between(self.tol, "tol", 0)
        for name in ("time_limit", "iterate_tol"):
            if getattr(self, name) is not None:
                check_between(getattr(self, name), name, 0)

    @property
    def seconds(self) -> float:
        """The time used so far."""
        return perf_counter() - self.started

    @property
    def seconds_left(self) -> float:
        """The time that remains, which may be infinite."""
        return np.inf if self.time_limit is None else self.time_limit - self.seconds

    def take_step(self) -> bool:
        """Count one iteration, unless a limit forbids it."""
        allowed = self.steps < self.max_iter and self.seconds_left > 0
        self.steps += allowed
        return allowed


def starting_point(problem: Problem) -> Point:
    """No links, and a cheap guess at the precision that suits none."""
    Syy, lam = problem.data.Syy, problem.lam_matrix
    if problem.known_precision is not None:
        guesses = [problem.known_precision]
    else:
        guesses = [np.diag(1 / Syy.diagonal())]
        # This one is exact where λ = 0. It is dense, so it would slow the search of a large graph.
        small = problem.q <= 20 or not problem.penalises_precision
        if small and (factor := cholesky(Syy - np.clip(Syy, -lam, lam))) is not None:
            guesses.append(inverse(factor))
    block, T = Block.of(problem, np.arange(0)), np.zeros((problem.q, 0))
    points = [point for A in guesses if (point := Point.at(block, A, T)) is not None]
    if not points:
        raise Refusal("The second moments overflow. Rescale the data.")
    return min(points, key=lambda point: point.objective)


def until_certified(
    iterates: Iterable[Iterate], tol: float
) -> Iterator[tuple[Iterate, Certificate]]:
    """Certify each iterate, and stop when one meets ``tol`` or the solver stalls."""
    objective = gap = np.inf
    idle = 0
    for iterate in iterates:
        proof = certify_point(*iterate)
        if proof.gap == np.inf:
            require_bounded_along(iterate.point)
        yield iterate, proof
        better = proof.objective < objective - iterate.point.rounding or proof.gap < 0.99 * gap
        idle = 0 if better else idle + 1
        if proof.gap <= tol or idle == PATIENCE:
            return
        objective, gap = min(objective, proof.objective), min(gap, proof.gap)


@one_thread()
def conclude(
    problem: Problem, iterates: Iterable[Iterate], run: Run, solver: str
) -> tuple[Solution, Point]:
    """Follow ``iterates`` to the tolerance. Short of it, keep the best point."""
    history: list[Progress] = []
    best = previous = None
    lower_bound, settled = -np.inf, False
    for iterate, proof in until_certified(iterates, 0.0 if run.iterate_tol else run.tol):
        point = iterate.point
        history.append(Progress(run.seconds, proof.objective, proof.gap))
        lower_bound = max(lower_bound, proof.lower_bound)
        if best is None or proof.gap <= run.tol or point.objective < best.point.objective:
            best = iterate
        if run.iterate_tol:
            if settled := previous is not None and _settled(previous, point, run.iterate_tol):
                break
            previous = point
    if best is None:  # The solver failed, or had no time, before its first iterate.
        return conclude(problem, [Iterate(starting_point(problem))], run, solver)
    point = best.point
    converged = point.objective - lower_bound <= run.tol
    advice = None if converged else _advice(point, run, solver, settled)
    return describe(point, lower_bound, solver, history, advice, best.multipliers), point


def describe(
    point: Point,
    lower_bound: float,
    solver: str,
    history: Iterable[Progress],
    failure: str | None,
    multipliers: Residual | None = None,
) -> Solution:
    """The `Solution` at ``point``; ``failure`` says why it missed the tolerance, if it did."""
    rows, at = point.T.nonzero()
    q, p = point.problem.q, point.problem.p
    links = point.T[rows, at], point.block.columns[at], rows.searchsorted(np.arange(q + 1))
    return Solution(
        problem=point.problem,
        precision=point.A.copy(),
        sparse_links=sparse.csr_array(links, shape=(q, p)),
        objective=point.objective,
        lower_bound=min(lower_bound, point.objective),
        effective_eta=point.residual.w,
        solver=solver,
        history=tuple(history),
        failure=failure,
        multipliers=multipliers,
    )


def _settled(before: Point, after: Point, tol: float) -> bool:
    """The paper's rule: neither matrix moved by more than ``tol``, relative to its norm."""

    def still(old: Array, new: Array) -> bool:
        return bool(np.linalg.norm(new - old, 2) <= tol * np.maximum(1, np.linalg.norm(old, 2)))

    if not still(before.A, after.A):
        return False
    return not before.problem.p or still(before.full_links(), after.full_links())


def _advice(point: Point, run: Run, solver: str, settled: bool) -> str:
    if settled:
        return "The iterates stopped moving, which proves nothing. Leave iterate_tol unset."
    if 10 * point.rounding > run.tol:
        return (
            f"Rounding alone allows about {point.rounding:.0e} here. That grows with collinear "
            "responses and with a huge eta. Raise tol or lam, or lower eta."
        )
    other = "'newton'" if solver == "auto" else "'auto'"
    if run.seconds_left <= 0:
        return f"Raise time_limit or try solver={other}."
    if run.steps >= run.max_iter:
        return f"Raise max_iter or try solver={other}."
    return f"It could make no more progress. Try solver={other} or larger penalties."
