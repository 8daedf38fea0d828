"""The state of the column sweeps on one block of the covariance, and its updates."""

import math

import numpy as np
from scipy import linalg

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.numerics.box_lasso import admit, combine, keep_nonzero, regress
from gengm.numerics.linalg import cholesky, inverse

# On stock returns, genes, spectra and simulated graphs, the gap after a sweep was 0.003 to 0.06
# times that sweep's squared move.
GAP_PER_MOVE = 0.06
_PATIENCE = 40  # The sweeps are too slow if this many do not shorten the move tenfold.
_WORK_PER_CALL = 10**8  # Multiplications between two chances to notice Ctrl-C.


class Part:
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
        # After a breakdown, the next of these is tried.
        self._starts = [Part._start_shrunken, Part._start_cold]
        if precision is None or not self._start_from(precision, covariance):
            self._starts.pop()(self)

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

    def _start_cold(self) -> bool:
        """As far towards independence as the limits allow, which makes a singular ``R`` regular."""
        self.B[:] = self.W[:] = 0.0
        if not _approach(self.R, self.low, self.high, self.W, False):
            # Limits on one side may still allow a move towards equal correlations.
            self.W[:] = np.triu(self.R, 1).max()
            _approach(self.R, self.low, self.high, self.W, False)
        self._reset()
        return True

    def _start_shrunken(self) -> bool:
        """For an indefinite ``R``: solve with all correlations shrunk, and let them grow back.

        Each sweep raises the least eigenvalue, and the next growth spends most of it.
        """
        self._start_cold()
        share, diagonal = 1.0, np.diag_indices(len(self.W))
        for _ in range(_PATIENCE):
            least = linalg.eigvalsh(self.W, subset_by_index=(0, 0), check_finite=False)[0]
            if share < 1 and least < 1e-3:
                break
            kept = 0.3 if share == 1 else least / 5
            grown = min(share * (1 - kept) / max(1 - least, 1e-9), 0.99 if share == 1 else 1.0)
            self.W *= grown / share
            self.W[diagonal], share = 1.0, grown
            self._reset()
            if share == 1:
                return True
            if self._pass(self.low * share, self.high * share) is None:
                break
        return False

    def _reset(self) -> None:
        self._left = np.ones(len(self.W))  # The variance that each column's regression leaves.
        self._moves: list[float] = []
        self._relaxation = 1.0

    def _pass(self, low: Array, high: Array) -> float | None:
        column, move = 0, np.zeros(1)
        while 0 <= column < len(self.W):
            column = _sweep(self.W, self.B, low, high, self._left, self._relaxation, column, move)
        return None if column < 0 else float(move[0])

    def write(self, precision: Array, covariance: Array) -> None:
        """Put this part's estimate into the matrices of the whole."""
        _scatter(
            self.W, self.B, self.low, self.high, self.members, self.scale, precision, covariance
        )

    def sweep(self) -> bool:
        """Update every column once. False if no start keeps ``W`` positive definite."""
        while (move := self._pass(self.low, self.high)) is None:
            if not (self._starts and self._starts.pop()(self)):
                return False
        self.move = move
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
                moved += (fitted[k] - limit) ** 2 / GAP_PER_MOVE  # K errs though W stands still.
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
