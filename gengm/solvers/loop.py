"""The one loop: take methods in turn, and hold their iterates to the target's certificate.

Only this module declares convergence.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.certificate.result import Certificate
from gengm.certificate.witness import NO_HINT, Hint
from gengm.compiled.model import Matrices
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import PATIENCE, Job, Method
from gengm.solvers.run import Run
from gengm.solvers.targets import Target

LEAST_SHARE = 30  # Iterations that a method may take, however small its share.
PROGRESS = 0.99  # A gap has improved if it falls below this share of the best so far.


AT_LIMIT = "Raise time_limit", "Raise max_iter"  # How the advice begins, once a limit was reached.


class Progress(NamedTuple):
    """One line of a solution's history."""

    seconds: float
    objective: float
    gap: float


class Outcome(NamedTuple):
    """The best ``proof`` of a solve. ``failure`` says why it missed ``tolerance``, if it did."""

    proof: Certificate[Any]
    tolerance: float
    failure: str | None
    history: tuple[Progress, ...]
    route: tuple[str, ...]


@one_thread()
def conclude(job: Job, methods: Iterable[Method], start: Iterate[Any]) -> Outcome:
    """Take ``methods`` in turn until one reaches the tolerance. Short of it, keep the best."""
    target, run, record = job.target, job.run, _Record(job, start)
    for method in methods:
        if (proof := record.follow(method)) is None:
            continue
        run.measure(proof.objective)
        good_enough = max(run.enough(target), run.contented(target))
        if proof.gap <= good_enough or record.has_settled or run.is_spent:
            break
    proof = record.proof or target.prove(start, 0.0)
    # An estimate is no proof, but every gap is at most the distance to the final bound.
    history = [
        Progress(seconds, objective, max(gap, objective - proof.lower_bound))
        for seconds, objective, gap in record.history[:-1]
    ]
    history.append(Progress(run.seconds, proof.objective, proof.gap))
    enough = run.enough(target)
    failure = None if proof.gap <= enough else _advice(record, proof)
    return Outcome(proof, enough, failure, tuple(history), tuple(record.route))


def estimated(
    target: Target, iterates: Iterable[Iterate[Any]], patience: float = PATIENCE
) -> Iterator[tuple[Iterate[Any], Certificate[Any] | None]]:
    """Each of ``iterates`` in the target's terms and with its estimate, until they stall."""
    objective = gap = np.inf
    idle = 0
    for given in iterates:
        if (iterate := target.own(given)) is None:
            continue
        rough = target.estimate(iterate)
        yield iterate, rough
        if rough is None:
            continue
        is_better = rough.gap < PROGRESS * gap or rough.objective < objective - iterate.point.noise
        idle = 0 if is_better else idle + 1
        if idle >= patience:
            return
        objective, gap = min(objective, rough.objective), min(gap, rough.gap)


@dataclass
class _Record:
    """The best iterate and the best dual point of a solve, its best proof, and its history."""

    job: Job
    best: Iterate[Any]
    objective: float = np.inf
    hint: Hint = NO_HINT
    bound: float = -np.inf
    proof: Certificate[Any] | None = None
    has_settled: bool = False
    history: list[Progress] = field(default_factory=list)
    route: list[str] = field(default_factory=list)

    def follow(self, method: Method) -> Certificate[Any] | None:
        """Go through the iterates of ``method``, and return the best proof of any so far."""
        run = self.job.run
        left = run.max_iter - run.steps
        run.reserved = max(left - max(int(method.share * left), LEAST_SHARE), 0)
        self.route.append(method.name)
        try:
            last = self._until_proved(method)
        finally:
            run.reserved = 0
        if not self.history:
            return None
        goal = self.job.goal
        if self.proof is None or self.proof.gap > goal:
            # The last point may be far nearer than the best, and only just miss a constraint.
            for iterate in [self.best] if last is None else [self.best, last]:
                hint = self.hint if self.bound > -np.inf else iterate.hint
                self._keep(self.job.target.prove(Iterate(iterate.point, hint), goal))
        return self.proof

    def _until_proved(self, method: Method) -> Iterate[Any] | None:
        """Stop at a proof that meets the goal. Returns the last iterate, if it is infeasible."""
        target, run, previous, infeasible = self.job.target, self.job.run, None, None
        iterates = method.iterates(self.job, self.best)
        for iterate, rough in estimated(target, iterates, method.patience):
            self._note(iterate, rough)
            infeasible = iterate if rough is not None and rough.objective == np.inf else None
            if run.iterate_tol is not None:
                matrices = iterate.point.matrices()
                self.has_settled = previous is not None and _is_still(previous, matrices, run)
                previous = matrices
            elif rough is not None and rough.gap <= (goal := self.job.goal):
                proof = target.confirm(iterate, rough, goal)
                # The iterates have converged, so a proof that no longer halves is at its floor.
                is_at_floor = self.proof is not None and proof.gap > self.proof.gap / 2
                run.gap = proof.gap
                self._keep(proof)
                if proof.gap <= goal or (is_at_floor and proof.gap <= run.contented(target)):
                    return None
            if self.has_settled:
                break
        return infeasible

    def _note(self, iterate: Iterate[Any], rough: Certificate[Any] | None) -> None:
        """Add ``iterate`` to the history, and keep what is better in it. An early one descends."""
        run = self.job.run
        objective = iterate.point.objective if rough is None else rough.objective
        self.history.append(Progress(run.seconds, objective, 0.0 if rough is None else rough.gap))
        run.gap = np.inf if rough is None else rough.gap
        run.measure(objective)
        is_no_worse = (
            objective <= self.objective or objective < self.objective + iterate.point.noise
        )
        if rough is None or is_no_worse:
            self.best, self.objective = iterate, objective
        if rough is not None and rough.lower_bound > self.bound:
            self.hint, self.bound = rough.hint, rough.lower_bound

    def _keep(self, proof: Certificate[Any]) -> None:
        def rank(proof: Certificate[Any]) -> tuple[float, float, float]:
            return proof.gap, proof.objective, -proof.lower_bound

        if self.proof is None or rank(proof) <= rank(self.proof):
            self.proof = proof


def _is_still(before: list[Matrices], after: list[Matrices], run: Run) -> bool:
    """The paper's rule: no matrix moved by more than ``iterate_tol``, relative to its norm."""

    def norm(matrix: Array) -> float:
        return float(np.linalg.norm(matrix, 2)) if matrix.size else 0.0

    pairs = zip(sum(before, ()), sum(after, ()), strict=True)
    return all(norm(new - old) <= (run.iterate_tol or 0) * max(1, norm(old)) for old, new in pairs)


def _advice(record: _Record, proof: Certificate[Any]) -> str:
    """Why the tolerance was missed, and what to try."""
    target, run = record.job.target, record.job.run
    if record.has_settled:
        return "The iterates stopped moving, which proves nothing. Leave iterate_tol unset."
    other = "" if run.solver == "auto" else ", or try solver='auto'"
    if run.seconds_left <= 0:
        return f"Raise time_limit{other}."
    cause = target.why_not(proof, run.enough(target))
    if run.is_spent and (cause is None or proof.gap == np.inf):
        return f"Raise max_iter{other}." if cause is None else f"Raise max_iter{other}. {cause}"
    return cause or f"It could make no more progress. Raise tol or the penalties{other}."
