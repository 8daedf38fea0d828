"""Paths on which Ωyy is diagonal, so that each response has a lasso of its own.

With ``T = −A·Bᵀ``, the terms of response i are ``−log a + a·(‖y − Xb‖²/n + η·bᵀLb + μ‖b‖₁)``, so
its coefficients b do not depend on a. One compiled call walks a stretch of its path.

A stretch is then certified as a single problem, which has a copy of the responses for each level
and known zeros in Ωyy between the copies. That problem is the sum of the points' own, so its gap
bounds the gap of each, and its allowance for rounding covers theirs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gengm._support.types import Array, Indices
from gengm.certificate.bound import Certificate, certify_point
from gengm.certificate.witness import Witness
from gengm.numerics.lasso import Lasso
from gengm.numerics.linalg import EPS
from gengm.problem import Block, Point, Posed, Problem, Residual
from gengm.solvers.loop import Run
from gengm.solvers.solution import Progress, Solution
from gengm.solvers.start import resume

# A working set has twice as many columns as the support, and this many more.
SPARE = 200
# A stretch has at most this many copies of responses, and this many entries in their slope.
MOST_COPIES, MOST_ENTRIES = 100, 4_000_000
# Past this many links for one response, factorisations cost more than the other methods do.
MOST_LINKS = 2000


def suits(problem: Posed) -> bool:
    """Whether the penalty is a plain or weighted ℓ1 norm, and the optimal Ωyy is diagonal."""
    links, of_A = problem.at_level(1.0).links, problem.precision.penalty
    if not (problem.has_dual and problem.p and links.is_entrywise and of_A.is_entrywise):
        return False
    if links.only.bounds or of_A.only.bounds or links.unpenalised is not None:
        return False
    if of_A.only.weights.diagonal().any() or (problem.beta > 1 and problem.eta > 0):
        return False
    if (known := problem.precision.known) is not None:
        return np.count_nonzero(known) == problem.q
    y = problem.data.y_scale  # No residual covariance is larger than the product of two of these.
    return np.count_nonzero(of_A.only.weights < np.outer(y, y)) == problem.q


@dataclass(frozen=True, eq=False)
class Stretch:
    """Certified points of a path. Each array but ``columns`` has one entry for each level."""

    problem: Problem
    levels: Array
    columns: Indices
    precisions: Array
    links: Array
    objectives: Array
    gap: float
    seconds: float
    dual: tuple[Array, Array, Array]  # The witness's B, s and U.

    def solution(self, k: int) -> Solution:
        """The point at ``levels[k]``."""
        used, objective = self.links[k].any(axis=0), float(self.objectives[k])
        (Bt, s, U), w = (part[k] for part in self.dual), self.problem.eta
        return Solution(
            problem=self.problem.at_level(self.levels[k]),
            precision=np.diag(self.precisions[k]),
            linked=self.columns[used],
            compact_links=self.links[k].compress(used, axis=1) + 0.0,
            objective=objective,
            lower_bound=objective - self.gap,
            effective_eta=w,
            solver="auto",
            history=(Progress(self.seconds, objective, self.gap),),
            failure=None,
            witness=Witness(self.columns[used], Bt.compress(used, axis=1), w, s, U, ()),
        )


def stretches(
    problem: Problem, levels: Array, limits: Run, start: Solution | None
) -> Iterator[Stretch]:
    """The first of the positive ``levels``, as far as they can be certified in this way."""
    weights = np.broadcast_to(problem.at_level(1.0).links.only.weights, (problem.q, problem.p))
    room = min(MOST_COPIES, MOST_ENTRIES // max(problem.p, len(problem.data.Y)))
    Bt: Array = np.zeros((problem.q, problem.p))
    slope = problem.data.Syx
    if start is not None:
        residual = resume(problem, start).residual
        Bt, slope = residual.block.widen(residual.Bt) * (weights < np.inf), residual.slope
    block, idle, clock = None, 0, limits.seconds
    while len(levels) and idle < 20 and np.count_nonzero(Bt, axis=1).max() <= MOST_LINKS:
        if block is None or len(block.columns) < problem.p:
            block = Block.of(problem, _working_set(Bt, slope / weights))
        ahead, columns = levels[: max(room // problem.q, 1)], block.columns
        if not len(found := _solve(block, weights[:, columns], Bt[:, columns], ahead)):
            return
        count = len(found)
        while count:
            proved = _certify(problem, columns, found[:count], levels[:count], weights)
            if proved is None:
                return
            point, certificate = proved
            slopes = point.residual.slope.reshape(count, problem.q, problem.p)
            if certificate.gap + 2 * certificate.rounding <= limits.goal(problem):
                break
            # Either a column that was left out should enter, or the rounding of many adds up.
            wanted = np.abs(slopes) > levels[:count, None, None] * weights
            wanted[:, :, columns] = False
            if not (late := wanted.any(axis=(1, 2))).any() and count == 1:
                return
            count = int(late.argmax()) if late.any() else count // 2
        last = max(count - 1, 0)
        Bt, slope, idle = block.widen(found[last]), slopes[last], 0 if count else idle + 1
        if count:
            seconds = (limits.seconds - clock) / count
            yield _parted(problem, levels[:count], point, certificate, seconds)
            levels, clock = levels[count:], limits.seconds


def _working_set(Bt: Array, pressure: Array) -> Indices:
    """The support, and the columns that are nearest to entering."""
    support, p = Bt.any(axis=0), Bt.shape[1]
    if (size := 2 * np.count_nonzero(support) + SPARE) >= p / 2:
        return np.arange(p)
    score = np.where(support, np.inf, np.abs(pressure).max(axis=0))
    return np.sort(np.argpartition(score, -size)[-size:])


def _solve(block: Block, weights: Array, start: Array, levels: Array) -> Array:
    """The coefficients (levels, q, k), until a response has outgrown the links it began with."""
    problem, paths = block.problem, []
    M, Syx = block.moment(problem.eta), problem.data.Syx[:, block.columns]
    for s, weight, b in zip(Syx, weights, start, strict=True):
        most = int(1.5 * np.count_nonzero(b) + SPARE / 4)
        paths.append(Lasso(M).path(-s, weight / 2, b, levels, most))
        if not len(levels := levels[: len(paths[-1])]):
            break
    return np.stack([path[: len(levels)] for path in paths], axis=1)


def _certify(
    problem: Posed, columns: Indices, found: Array, levels: Array, weights: Array
) -> tuple[Point, Certificate] | None:
    """The point that has all the coefficients ``found``, in the problem that has all the levels."""
    (m, q), used = found.shape[:2], found.any(axis=(0, 1))
    # A little less than each point's own weights, however those were rounded, gives a lower bound.
    settings: dict[str, Any] = {"links_penalty": None, "precision_penalty": None}
    settings["mu"] = ((1 - 4 * EPS) * levels[:, None, None] * weights).reshape(m * q, -1)
    settings["lam"] = np.full((m * q, m * q), np.inf)
    settings["lam"].reshape(m, q, m, q)[_copies(m)] = problem.precision.penalty.only.weights
    if (known := problem.precision.known) is not None:
        settings["known_precision"] = np.diag(np.tile(known.diagonal(), m))
    whole = Posed.replace(problem.posed(problem.data.repeated(m)), **settings)
    block, Bt = Block.of(whole, columns[used]), found[:, :, used].reshape(m * q, -1)
    if (A := whole.precision.known) is None:
        residual = Residual.of(block, Bt, problem.eta)
        left = (residual.energy + whole.data.offset).diagonal() + _l1(block, Bt)
        if not (left > 0).all():
            return None
        A = np.diag(1 / left)
    point = Point.at(block, A, -A.diagonal()[:, None] * Bt)
    return None if point is None else (point, certify_point(point, goal=np.inf))


def _parted(
    problem: Problem, levels: Array, point: Point, certificate: Certificate, seconds: float
) -> Stretch:
    """Each level's share of ``point``. Its objective errs by no more than that of the whole."""
    (m, q), a, dual = (len(levels), problem.q), point.A.diagonal(), certificate.dual
    energy = (point.residual.energy + point.problem.data.offset).diagonal()
    objectives = (a * energy - np.log(a) + _l1(point.block, point.T)).reshape(m, q).sum(axis=1)
    shape = m, q, len(point.block.columns)
    Bt = point.residual.Bt if dual.residual is point.residual else np.zeros(shape)
    return Stretch(
        problem,
        levels,
        point.block.columns,
        a.reshape(m, q),
        point.T.reshape(shape),
        objectives,
        certificate.gap + 2 * certificate.rounding,
        seconds,
        (Bt.reshape(shape), dual.s.reshape(m, q), dual.U.reshape(m, q, m, q)[_copies(m)]),
    )


def _copies(m: int) -> Any:
    """The index of the diagonal blocks in an array of shape (m, q, m, q)."""
    return np.arange(m), slice(None), np.arange(m)


def _l1(block: Block, values: Array) -> Array:
    """The weighted ℓ1 norm of each row."""
    weights = block.problem.links.only.weights[:, block.columns]
    return (np.where(values != 0, weights, 0.0) * np.abs(values)).sum(axis=1)
