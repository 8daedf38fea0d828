"""The graphical lasso by sweeps over the columns of the covariance, which never invert a matrix.

They maximise ``logdet W`` subject to ``lower ≤ W − S ≤ upper``, which is the dual of

    minimise tr(SK) − logdet K + Σ_{a≠b} max(lower_ab·K_ab, upper_ab·K_ab).

The best column of ``W`` given the rest is the fit of a lasso, whose coefficients give ``K``.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gengm._support.arrays import Array, Indices
from gengm._support.kernels import kernel
from gengm._support.linalg import cholesky, inverse
from gengm.solvers.box_lasso import admit, combine, keep_nonzero, regress
from gengm.solvers.closed_form import closed_form

# On stock returns, genes, spectra and simulated graphs, the gap after a sweep was 0.003 to 0.06
# times that sweep's squared move.
_GAP_PER_MOVE = 0.06
_PATIENCE = 40  # The sweeps are too slow if this many do not shorten the move tenfold.
_WORK_PER_CALL = 10**8  # Multiplications between two chances to notice Ctrl-C.
_LEAST_BLOCK = 32  # Below this many columns, a call costs more than a sweep.


def sweeps(
    S: Array,
    lower: Any,
    upper: Any,
    tol: float,
    precision: Array | None = None,
    covariance: Array | None = None,
    proceed: Callable[[], bool] = lambda: True,
) -> Iterator[tuple[Array, Array]]:
    """Pairs ``(K, W)`` of rising accuracy, the first of them likely to have a gap below ``tol``.

    ``lower ≤ 0 ≤ upper`` are numbers or symmetric matrices, and may be infinite. Their diagonals
    are ignored: ``W`` has the diagonal of ``S``, which must be positive. ``W − S`` is within the
    limits up to rounding, and at a limit wherever ``K`` is not zero. Neither matrix is known to
    be positive definite until it has been factorised.

    ``precision`` is a warm start, and ``covariance`` its inverse if that is at hand. ``proceed``
    is asked before each sweep. When it says no, or the sweeps are too slow or have reached
    rounding, the last pair is given as it stands. Nothing more is given once they break down,
    as they do where no ``W`` within the limits is positive definite.
    """
    # A given graph with no penalty on its edges may need no sweep.
    if np.ndim(upper) and (exact := _of_given_graph(S, lower, upper)) is not None:
        yield exact
        return
    lower, upper = (np.broadcast_to(np.asarray(limit, float), S.shape) for limit in (lower, upper))
    parts = [
        _Part(S, lower, upper, members, precision, covariance)
        for members in blocks(components(S, lower, upper))
    ]
    goal, fresh = tol / _GAP_PER_MOVE, False
    while proceed():
        behind = [part for part in parts if part.move > goal * len(part.members) / len(S)]
        if not all(part.sweep() for part in behind):
            return
        fresh = True
        if any(part.stalled for part in behind):
            break
        if (move := sum(part.move for part in parts)) <= goal:
            yield _assemble(S, parts)
            goal, fresh = move / 10, False
            if move < 1e-30:
                return
    if fresh:
        yield _assemble(S, parts)


def _of_given_graph(S: Array, lower: Any, upper: Array) -> tuple[Array, Array] | None:
    off, free = ~np.eye(len(S), dtype=bool), (lower == 0) & (upper == 0)
    given = (free | (np.isinf(lower) & np.isinf(upper)))[off].all()
    return closed_form(S, free & off) if given else None


@kernel
def components(S: Array, lower: Array, upper: Array) -> Indices:
    """A label for each column. Between different labels, the optimal ``K`` and ``W`` are zero."""
    p, count = len(S), 0
    labels, queue = np.full(p, -1), np.empty(p, np.intp)
    for first in range(p):
        if labels[first] < 0:
            labels[first], queue[0], size = count, first, 1
            while size:
                size -= 1
                a = queue[size]
                for b in range(first, p):
                    if labels[b] < 0 and not lower[a, b] <= -S[a, b] <= upper[a, b]:
                        labels[b], queue[size] = count, b
                        size += 1
            count += 1
    return labels


def blocks(labels: Indices, least: int = _LEAST_BLOCK) -> list[Indices]:
    """The components of two or more columns, with small ones joined up to about ``least``."""
    sizes = np.bincount(labels)[labels]
    order = np.lexsort((labels, sizes))[np.count_nonzero(sizes == 1) :]
    groups, start, end = [], 0, 0
    while end < len(order):
        end += sizes[order[end]]
        if end == len(order) or end - start + sizes[order[end]] > least:
            groups.append(order[start:end])
            start = end
    return groups


class _Part:
    """The sweeps on some whole components, in the units of correlations."""

    def __init__(
        self,
        S: Array,
        lower: Array,
        upper: Array,
        members: Indices,
        precision: Array | None,
        covariance: Array | None,
    ) -> None:
        self.members, self.scale = members, np.sqrt(S.diagonal()[members])
        self.R, self.low, self.high, self.W, self.B = np.empty((5, len(members), len(members)))
        _gather(S, lower, upper, members, self.scale, self.R, self.low, self.high)
        self.move, self.stalled = math.inf, False
        self._warm = precision is not None and self._start_from(precision, covariance)
        if not self._warm:
            self._start_cold()

    def _start_from(self, precision: Array, covariance: Array | None) -> bool:
        block = np.ix_(self.members, self.members)
        K = precision[block]
        if np.count_nonzero(K) == len(K):  # A diagonal tells nothing.
            return False
        if covariance is not None:
            W = covariance[block]
        elif (factor := cholesky(K)) is not None:
            W = inverse(factor)
        else:
            return False
        _rescale(K, W, self.scale, self.B, self.W)
        _approach(self.R, self.low, self.high, self.W, True)
        self._reset()
        return True

    def _start_cold(self) -> None:
        """As far towards independence as the limits allow, which makes a singular ``R`` regular."""
        self.B[:] = self.W[:] = 0.0
        if not _approach(self.R, self.low, self.high, self.W, False):
            # Limits on one side may still allow a move towards equal correlations.
            self.W[:] = np.triu(self.R, 1).max()
            _approach(self.R, self.low, self.high, self.W, False)
        self._reset()

    def _reset(self) -> None:
        self._left = np.ones(len(self.W))  # The variance that each column's regression leaves.
        self._moves: list[float] = []
        self._relaxation = 1.0

    def sweep(self) -> bool:
        """Update every column once. False if ``W`` is not positive definite, even from cold."""
        column, move = 0, np.zeros(1)
        while 0 <= column < len(self.W):
            column = _sweep(
                self.W, self.B, self.low, self.high, self._left, self._relaxation, column, move
            )
        if column < 0:
            warm, self._warm = self._warm, False
            self._start_cold()
            return warm and self.sweep()
        self.move = float(move[0])
        moves = self._moves
        moves.append(self.move)
        self.stalled = len(moves) > _PATIENCE and self.move > moves[-1 - _PATIENCE] / 10
        self._relaxation = _relaxation(self._relaxation, moves)
        return True


def _relaxation(last: float, moves: list[float]) -> float:
    """The factor by which to overshoot each column's update, from the squared moves so far.

    Young's theory of successive over-relaxation gives the best factor from the rate observed
    under another. Rates are taken over two sweeps, and only while they exceed ``last − 1``.
    """
    if len(moves) < 4 or len(moves) % 2 or not moves[-3]:
        return max(last, 1.3)
    rate = (moves[-1] / moves[-3]) ** 0.25
    if not (last - 1) ** 0.75 < rate < 1:
        return last
    return min(2 / (1 + math.sqrt(1 - (rate + last - 1) ** 2 / (rate * last**2))), 1.97)


def _assemble(S: Array, parts: list[_Part]) -> tuple[Array, Array]:
    K, W = np.diag(1 / S.diagonal()), np.diag(S.diagonal())
    for part in parts:
        _scatter(part.W, part.B, part.low, part.high, part.members, part.scale, K, W)
    return K, W


@kernel
def _gather(
    S: Array,
    lower: Array,
    upper: Array,
    members: Indices,
    scale: Array,
    R: Array,
    low: Array,
    high: Array,
) -> None:
    """Fill in the correlations of ``members`` and the box for ``W``, all exactly symmetric."""
    unit = 1 / scale
    for a, i in enumerate(members):
        for b in range(a):
            j, factor = members[b], unit[a] * unit[b]
            R[a, b] = R[b, a] = S[i, j] * factor
            low[a, b] = low[b, a] = (S[i, j] + lower[i, j]) * factor
            high[a, b] = high[b, a] = (S[i, j] + upper[i, j]) * factor
        R[a, a], low[a, a], high[a, a] = 1.0, -np.inf, np.inf


@kernel
def _rescale(K: Array, covariance: Array, scale: Array, B: Array, W: Array) -> None:
    """Fill in the regressions and the correlations that an estimate implies."""
    unit = np.empty(len(K))
    for a in range(len(K)):
        unit[a] = 1 / np.sqrt(covariance[a, a])
    for a in range(len(K)):
        factor = -1 / (K[a, a] * scale[a])
        for b in range(len(K)):
            B[a, b] = K[a, b] * scale[b] * factor
            W[a, b] = covariance[a, b] * (unit[a] * unit[b])
        B[a, a] = 0.0


@kernel
def _approach(R: Array, low: Array, high: Array, W: Array, roughly: bool) -> float:
    """Pull ``W`` towards ``R`` until it is in the box, and return the share of it that is kept.

    Such a mixture is positive definite. ``roughly`` just clips the entries that have no room.
    """
    share = 1.0
    for a in range(len(R)):
        for b in range(a):
            step = W[a, b] - R[a, b]
            room = (high[a, b] if step > 0 else low[a, b]) - R[a, b]
            if abs(room) < share * abs(step) and (room != 0 or not roughly):
                share = room / step
    if not roughly:
        share *= 0.999  # An entry at its limit would be taken for an edge.
    for a in range(len(R)):
        for b in range(len(R)):
            W[a, b] = min(max(R[a, b] + share * (W[a, b] - R[a, b]), low[a, b]), high[a, b])
        W[a, a] = 1.0
    return share


@kernel
def _sweep(
    W: Array,
    B: Array,
    low: Array,
    high: Array,
    left: Array,
    relaxation: float,
    first: int,
    move: Array,
) -> int:
    """Update columns from ``first`` on, and return the next one, or −1 on a breakdown.

    ``move[0]`` gains the squared changes, each over the variance left to its column.
    """
    p, work = len(W), 0
    fitted, excess, active = np.empty(p), np.empty(p), np.empty(p, np.intp)
    for j in range(first, p):
        if work > _WORK_PER_CALL:
            return j
        w, b, lo, hi = W[j], B[j], low[j], high[j]
        # An entry at its limit is an edge that the column at its other end has found.
        m = 0
        for k in range(p):
            active[m] = k
            m += (b[k] != 0) | (w[k] <= lo[k]) | (w[k] >= hi[k])
        rest, moved = left[j], 0.0
        for _ in range(60):
            slack = _slack(rest)
            work += regress(W, lo, hi, b, active[:m], slack)
            m = keep_nonzero(b, active, m)
            work += combine(W, b, active[:m], fitted) + 4 * p
            rest, fitted[j], moved, outside = 1.0, 1.0, 0.0, 0.0
            for k in active[:m]:
                limit = lo[k] if b[k] > 0 else hi[k]
                moved += (fitted[k] - limit) ** 2 / _GAP_PER_MOVE  # K errs though W stands still.
                fitted[k] = limit
                rest -= b[k] * limit
            for k in range(p):
                excess[k] = max(max(lo[k] - fitted[k], fitted[k] - hi[k]), 0.0)
                outside += excess[k] ** 2
                moved += (fitted[k] - w[k]) ** 2
            allowed = 10 * _slack(rest)
            if slack <= allowed and outside <= min(0.05 * moved, allowed) + 1e-28:
                break
            m = admit(excess, active, m)
        if not rest > 1e-13:
            return -1
        left[j] = rest
        move[0] += moved / rest**2
        for k in range(p):
            w[k] = min(max(w[k] + relaxation * (fitted[k] - w[k]), lo[k]), hi[k])
        for k in active[:m]:
            if b[k] != 0:
                w[k] = fitted[k]
        for k in range(p):
            W[k, j] = w[k]
    return p


@kernel
def _slack(rest: float) -> float:
    """The squared error in a column with ``rest`` of its variance left that keeps W definite."""
    return 1e-3 * rest**3 if rest > 0.02 else 0.0


@kernel
def _scatter(
    W: Array,
    B: Array,
    low: Array,
    high: Array,
    members: Indices,
    scale: Array,
    precision: Array,
    covariance: Array,
) -> None:
    """Write a part into the whole. An edge's two regressions are averaged."""
    diagonal = np.empty(len(W))
    for a in range(len(W)):
        rest = 1.0
        for b in range(len(W)):
            rest -= B[a, b] * W[a, b]
        diagonal[a] = 1 / rest
    for a, i in enumerate(members):
        for b, j in enumerate(members):
            units = scale[a] * scale[b]
            if a == b:
                precision[i, i] = diagonal[a] / units
                continue
            covariance[i, j] = W[a, b] * units
            if b < a and (W[a, b] <= low[a, b] or W[a, b] >= high[a, b]):
                value = -(B[a, b] * diagonal[a] + B[b, a] * diagonal[b]) / 2
                if value != 0 and W[a, b] == (low[a, b] if value < 0 else high[a, b]):
                    precision[i, j] = precision[j, i] = value / units
