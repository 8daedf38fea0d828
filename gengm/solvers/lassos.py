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
from gengm.certificate.bound import certify_point
from gengm.certificate.result import Certificate
from gengm.certificate.witness import Witness
from gengm.numerics.lasso import ActiveSet
from gengm.numerics.linalg import EPS
from gengm.posed import Block, Point, Posed, Residual
from gengm.solvers.loop import Progress
from gengm.solvers.run import Run
from gengm.solvers.solution import Solution
from gengm.solvers.start import resume
from gengm.solvers.working_set import admitted

SPARE, SPARE_EACH = 200, 40  # The spare columns of a working set, and more for each response.
# All columns are taken at once if their second moments cost at most this many multiplications.
CHEAP_MOMENTS = 1e9
ROWS_OF_MEMORY = 200  # To store a moment takes as long as to sum it over this many rows.
MOST_IDLE = 20  # Working sets in a row that may fail to give one more level.
# A stretch has at most this many copies of responses, and this many entries in their slope.
MOST_COPIES, MOST_ENTRIES = 100, 4_000_000
# A path that may be left at any point is solved at most this many levels ahead.
AHEAD = 8
# With more linked predictors than this, and more than rows, the general methods are faster.
DENSE = 400


def suits(problem: Posed) -> bool:
    """Whether the penalty is a plain or weighted ℓ1 norm, and the optimal Ωyy is diagonal."""
    links, of_A = problem.at_level(1.0).links, problem.precision.penalty
    if not (problem.has_dual and problem.p and links.is_entrywise and of_A.is_entrywise):
        return False
    if links.as_entrywise.bounds or of_A.as_entrywise.bounds or links.unpenalised is not None:
        return False
    if of_A.as_entrywise.weights.diagonal().any() or (problem.beta > 1 and problem.eta > 0):
        return False
    if (known := problem.precision.known) is not None:
        return np.count_nonzero(known) == problem.q
    y = problem.data.y_scale  # No residual covariance is larger than the product of two of these.
    return np.count_nonzero(of_A.as_entrywise.weights < np.outer(y, y)) == problem.q


@dataclass(frozen=True, eq=False)
class Stretch:
    """Certified points of a path. Each array but ``columns`` has one entry for each level."""

    problem: Posed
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
            route=("lassos",),
            witness=Witness(self.columns[used], Bt.compress(used, axis=1), w, s, U, ()),
        )


def stretches(
    problem: Posed, levels: Array, limits: Run, start: Solution | None, eager: bool
) -> Iterator[Stretch]:
    """The first of the positive ``levels``, as far as they can be certified in this way.

    Unless the caller is ``eager`` for all of them, stretches are short, so that little is wasted.
    """
    (q, p), rows = (problem.q, problem.p), len(problem.data.Y)
    weights = np.broadcast_to(problem.at_level(1.0).links.as_entrywise.weights, (q, p))
    copies = min(MOST_COPIES if eager else AHEAD * q, MOST_COPIES, MOST_ENTRIES // max(p, rows))
    room = SPARE / 3 if eager else min(rows, SPARE) / 3
    Bt: Array = np.zeros((q, p))
    block, slope, idle, clock = None, problem.data.Syx, 0, limits.seconds
    if start is not None:
        residual = resume(problem, start).residual
        Bt, slope = residual.block.widen(residual.Bt), residual.slope
        Bt[weights == np.inf] = 0.0
    while len(levels) and idle < MOST_IDLE and np.count_nonzero(Bt.any(axis=0)) <= max(DENSE, rows):
        if block is None or len(block.columns) < p:
            block = Block.of(problem, _working_set(Bt, slope / weights, rows))
        found = _solve(block, weights, Bt, levels[: max(copies // q, 1)], room)
        if (proved := _prove(block, found, levels, weights, limits.goal(problem))) is None:
            return
        point, certificate = proved
        Bt, slope = point.block.widen(point.residual.Bt[-q:]), point.residual.slope[-q:]
        idle = idle + 1 if certificate is None else 0
        if certificate is not None:
            done, levels = np.split(levels, [len(point.A) // q])
            yield _parted(problem, done, point, certificate, (limits.seconds - clock) / len(done))
            clock = limits.seconds


def _prove(
    block: Block, found: Array, levels: Array, weights: Array, goal: float
) -> tuple[Point, Certificate[Point] | None] | None:
    """The longest run of the points ``found`` that can be certified, as one point.

    If the very first needs a column from outside the ``block``, it comes with no certificate.
    """
    while len(found) and (point := _stacked(block, found, levels[: len(found)], weights)):
        if (sound := _levels_served(point, block)) < len(found):
            if len(found) == 1:
                return point, None
            found = found[: max(sound, 1)]
            continue
        certificate = certify_point(point, goal=np.inf)
        if certificate.gap + 2 * certificate.rounding <= goal:
            return point, certificate
        found = found[: len(found) // 2]  # The rounding of fewer points adds up to less.
    return None


def _working_set(Bt: Array, pressure: Array, rows: int) -> Indices:
    """The support and the columns that are nearest to entering, or all where that is cheap."""
    support, p, spare = np.flatnonzero(Bt.any(axis=0)), Bt.shape[1], SPARE + SPARE_EACH * len(Bt)
    is_most = 1.5 * (2 * len(support) + spare) >= p
    if is_most or p**2 * (rows + ROWS_OF_MEMORY) <= CHEAP_MOMENTS:
        return np.arange(p)
    return admitted(np.abs(pressure).max(axis=0), support, spare)


def _levels_served(point: Point, block: Block) -> int:
    """How many levels of ``point`` pass before a column outside ``block`` should enter."""
    count = len(point.A) // block.problem.q
    if len(block.columns) == block.problem.p:
        return count
    wanted = np.abs(point.residual.slope) > point.problem.links.as_entrywise.weights
    wanted[:, block.columns] = False
    return int(np.append(wanted.reshape(count, -1).any(axis=1), True).argmax())


def _solve(block: Block, weights: Array, start: Array, levels: Array, room: float) -> Array:
    """The coefficients (levels, q, k), until a response has half as many again, plus ``room``."""
    problem, at, paths = block.problem, block.columns, []
    M = block.moment(problem.eta)
    for s, weight, b in zip(problem.data.Syx[:, at], weights[:, at], start[:, at], strict=True):
        most = int(1.5 * np.count_nonzero(b) + room)
        paths.append(ActiveSet(M).path(-s, weight / 2, b, levels, most))
        if not len(levels := levels[: len(paths[-1])]):
            break
    return np.stack([path[: len(levels)] for path in paths], axis=1)


def _stacked(block: Block, found: Array, levels: Array, weights: Array) -> Point | None:
    """The point that has all the coefficients ``found``, in the problem that has all the levels."""
    problem, (m, q), used = block.problem, found.shape[:2], found.any(axis=(0, 1))
    # A little less than each point's own weights, however those were rounded, gives a lower bound.
    settings: dict[str, Any] = {"links_penalty": None, "precision_penalty": None}
    settings["mu"] = ((1 - 4 * EPS) * levels[:, None, None] * weights).reshape(m * q, -1)
    settings["lam"] = np.full((m * q, m * q), np.inf)
    settings["lam"].reshape(m, q, m, q)[_copies(m)] = problem.precision.penalty.as_entrywise.weights
    if (known := problem.precision.known) is not None:
        settings["known_precision"] = np.diag(np.tile(known.diagonal(), m))
    whole = Posed.replace(problem.posed(problem.data.repeated(m)), **settings)
    block = Block.of(whole, block.columns[used])
    Bt = found.compress(used, axis=2).reshape(m * q, -1)
    if (A := whole.precision.known) is None:
        residual = Residual.of(block, Bt, problem.eta)
        left = (residual.energy + whole.data.offset).diagonal() + _l1(block, Bt)
        if not (left > 0).all():
            return None
        A = np.diag(1 / left)
    return Point.at(block, A, -A.diagonal()[:, None] * Bt)


def _parted(
    problem: Posed, levels: Array, point: Point, certificate: Certificate[Point], seconds: float
) -> Stretch:
    """Each level's share of ``point``. Its objective errs by no more than that of the whole."""
    (m, q), a, dual = (len(levels), problem.q), point.A.diagonal(), certificate.dual
    assert dual is not None, "a closed form has a dual point"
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
    weights = block.problem.links.as_entrywise.weights[:, block.columns]
    return (np.where(values != 0, weights, 0.0) * np.abs(values)).sum(axis=1)
