"""The graphical lasso by sweeps over the columns of the covariance, which never invert a matrix.

They maximise ``logdet W`` subject to ``−down ≤ W − S ≤ up``, which is the dual of

    minimise tr(SK) − logdet K + Σ_{a≠b} max(−down_ab·K_ab, up_ab·K_ab).

The best column of ``W`` given the rest is the fit of a lasso, whose coefficients give ``K``.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

from gengm._support.types import Array, Indices
from gengm.numerics.box_lasso import GAP_PER_MOVE, sweep
from gengm.numerics.linalg import cholesky, correlation
from gengm.solvers.columns.components import SMALL, blocks, components, pairs, take

_PATIENCE = 40  # The sweeps are too slow if this many do not shorten the move tenfold.
_WORK_PER_CALL = 10**8  # Multiplications between two chances to notice Ctrl-C.
_ROUNDING = 1e-30  # A sweep's squared move that is only rounding.
_UNIT_SCALE, _AT_LIMIT = 1e-15, 1e-14  # How near a scale is to 1, or an edge to its limit.
# Columns are far from collinear if each keeps this share of its deviation, given those before it.
_EASY = 0.25
# A cold start goes this share of the way to the limits, since an entry at one is taken for an edge.
_SHORT_OF_LIMITS = 0.999
# `_start_shrunken` begins with the first figure for the least eigenvalue. Each growth keeps the
# second's share of that eigenvalue, and below the third no definite W is in reach.
_FIRST_LEAST, _KEPT_SHARE, _HOPELESS = 0.3, 1 / 5, 1e-3
_FIRST_SHARE = 0.99  # Its first problem is shrunk at least so far, for R itself has just failed.
_TINY = 1e-9  # In place of a divisor of zero.
# Over-relaxation begins with a factor that is safe, and stays clear of 2, where it diverges.
_FIRST_RELAXATION, _MOST_RELAXATION = 1.3, 1.97
Pair = tuple[Array, Array]


def sweeps(
    S: Array,
    down: Array,
    up: Array,
    tol: float,
    start: Pair | None = None,
    proceed: Callable[[], bool] = lambda: True,
) -> Iterator[Pair]:
    """Pairs ``(K, W)`` of rising accuracy, the first of them likely to have a gap below ``tol``.

    ``down`` and ``up`` are symmetric, not negative, and may be infinite. Their diagonals are
    ignored: ``W`` has the diagonal of ``S``, which must be positive. ``W − S`` is within the limits
    up to rounding, and at a limit wherever ``K`` is not zero. Neither matrix is known to be
    positive definite until it has been factorised.

    ``start`` is such a pair for a similar problem. ``proceed`` is asked before each sweep. When it
    says no, or the sweeps are too slow or have reached rounding, the last pair is given as it
    stands. Nothing more is given once they break down, as they do where no ``W`` within the limits
    is positive definite.
    """
    groups = [np.arange(len(S))]
    if len(S) > SMALL:  # Between these components, the optimal K and W are zero.
        groups = blocks(components(*pairs((down < S) | (up < -S)), len(S)), SMALL)
    parts = [_Part(S, down, up, members, start) for members in groups]
    goal, fresh = tol / GAP_PER_MOVE, False  # `fresh`: the present pair has not been given.
    while proceed():
        behind = [part for part in parts if part.move > goal * len(part.members) / len(S)]
        if not all(part.sweep() for part in behind):
            return
        fresh = True
        if any(part.stalled for part in behind):
            break
        move = sum(part.move for part in parts)
        if move <= goal:
            yield _assemble(len(S), parts)
            goal, fresh = move / 10, False
            if move < _ROUNDING:
                return
    if fresh:
        yield _assemble(len(S), parts)


def _assemble(p: int, parts: list["_Part"]) -> Pair:
    if len(parts) == 1:
        return parts[0].estimate()
    K, W = np.zeros((p, p)), np.zeros((p, p))
    for part in parts:
        block = part.members[:, None], part.members
        K[block], W[block] = part.estimate()
    return K, W


class _Part:
    """The sweeps on some whole components, in the units of correlations."""

    def __init__(
        self, S: Array, down: Array, up: Array, members: Indices, start: Pair | None
    ) -> None:
        self.members, scale = members, np.sqrt(S.diagonal()[members])
        self.units = None if np.abs(scale - 1).max() < _UNIT_SCALE else np.outer(scale, scale)
        self.R, self.down = self._scaled(S), self._scaled(down)
        self.up = self.down if up is down else self._scaled(up)
        self.move, self.stalled = math.inf, False
        # On a few columns far from collinear, descent alone is as fast, and compiles sooner.
        root = cholesky(self.R) if len(members) <= SMALL else None
        easy = root is not None and root.diagonal().min() > _EASY
        self._factor = None if easy else np.empty(self.R.size)
        self._starts = [_Part._start_shrunken, _Part._start_cold]  # Tried after each breakdown.
        if start is None:
            self._starts.pop()(self)
        else:
            K, W = (take(matrix, members) for matrix in start)
            self._begin(self._near(correlation(W)))
            self.B = K * np.outer(-1 / (K.diagonal() * scale), scale)
            np.fill_diagonal(self.B, 0.0)

    def _scaled(self, matrix: Array) -> Array:
        block = take(matrix, self.members)
        return np.require(block if self.units is None else block / self.units, float, ["C", "W"])

    def _need(self, step: Array) -> Array:
        """Each entry of a ``step`` from ``R``, over the room that the limits give it."""
        with np.errstate(divide="ignore", invalid="ignore"):
            need = step / self.up
            if self.up is self.down:
                np.abs(need, out=need)
            else:
                need = np.fmax(need, -step / self.down)
        np.fill_diagonal(need, 0.0)
        return need

    def _towards(self, target: float) -> tuple[Array, float]:
        """Nearly as far from ``R`` towards equal entries as the limits allow, and the share gone.

        Such a mixture is positive definite.
        """
        step = np.subtract(target, self.R, order="C")
        share = _SHORT_OF_LIMITS / np.fmax.reduce(self._need(step), axis=None, initial=1.0)
        step *= share
        return np.add(step, self.R, out=step), share

    def _near(self, W: Array) -> Array:
        """As far from ``R`` towards ``W`` as the limits allow. Entries with no room are clipped."""
        step = np.subtract(W, self.R, order="C")
        need = self._need(step)
        need[need == np.inf] = 0.0
        step *= 1 / np.fmax.reduce(need, axis=None, initial=1.0)
        np.clip(step, -self.down, self.up, out=step)
        return np.add(step, self.R, out=step)

    def _begin(self, W: Array) -> None:
        np.fill_diagonal(W, 1.0)
        self.W, self._left = W, np.ones(len(W))
        self._moves: list[float] = []
        self._relaxation = 1.0

    def _start_cold(self) -> bool:
        """Towards independence, which makes a singular ``R`` regular."""
        W, share = self._towards(0.0)
        if not share and self.up is not self.down:  # Limits on one side may allow equal entries.
            W = self._towards(np.triu(self.R, 1).max())[0]
        self._begin(W)
        self.B = np.zeros(W.shape)
        return True

    def _start_shrunken(self) -> bool:
        """For an indefinite ``R``: solve with all correlations shrunk, and let them grow back.

        Each sweep raises the least eigenvalue, and the next growth spends most of it.
        """
        self._start_cold()
        share = 1.0
        for _ in range(_PATIENCE):
            least = linalg.eigvalsh(self.W, subset_by_index=(0, 0), check_finite=False)[0]
            if share == 1:
                kept, most = _FIRST_LEAST, _FIRST_SHARE
            elif least < _HOPELESS:
                break
            else:
                kept, most = _KEPT_SHARE * least, 1.0
            # Correlations that grow by a factor take 1 − least up by that factor.
            grown = min(share * (1 - kept) / max(1 - least, _TINY), most)
            self._begin(self.W * (grown / share))
            share = grown
            if share == 1:
                return True
            if math.isnan(self._pass(self.R * share, self.down * share, self.up * share)):
                break
        return False

    def _pass(self, R: Array, down: Array, up: Array) -> float:
        """The squared move of one sweep, or NaN on a breakdown."""
        p, move = len(R), 0.0
        state, count = (self.W, self.B, R, down, up, self._left), 1 + _WORK_PER_CALL // p**2
        for first in range(0, p, count):
            move += sweep(*state, self._relaxation, first, min(first + count, p), self._factor)
            if math.isnan(move):
                break
        return move

    def sweep(self) -> bool:
        """Update every column once. False if no start keeps ``W`` positive definite."""
        while math.isnan(move := self._pass(self.R, self.down, self.up)):
            if not (self._starts and self._starts.pop()(self)):
                return False
        self.move, moves = move, self._moves
        moves.append(move)
        self.stalled = is_too_slow(moves)
        self._relaxation = relaxation(self._relaxation, moves)
        return True

    def estimate(self) -> Pair:
        """``K`` and ``W`` in the units of ``S``. An edge's two regressions are averaged."""
        at = a, b = pairs(self.B != 0)
        w, r, slopes = self.W[at], self.R[at], self.B[at]
        diagonal = 1 / (1 - np.bincount(a, slopes * w, len(self.W)))
        values = (slopes * diagonal[a] + self.B[b, a] * diagonal[b]) / -2
        room = np.where(values < 0, w - r + self.down[at], r + self.up[at] - w)
        K = np.diag(diagonal)
        K[a, b] = K[b, a] = np.where(room < _AT_LIMIT, values, 0.0)  # Edges are at their limit.
        return (K, self.W.copy()) if self.units is None else (K / self.units, self.W * self.units)


def is_too_slow(moves: list[float]) -> bool:
    """Whether the squared ``moves`` of the sweeps so far have all but stopped falling."""
    return len(moves) > _PATIENCE and moves[-1] > moves[-1 - _PATIENCE] / 10


def relaxation(last: float, moves: list[float]) -> float:
    """The factor by which to overshoot each column's update, from the squared moves so far.

    Young's theory of successive over-relaxation gives the best factor from the rate observed
    under another. Rates are taken over two sweeps, and only while they exceed ``last − 1``.
    """
    has_new_rate = len(moves) >= 4 and len(moves) % 2 == 0 and moves[-3] > 0
    if not has_new_rate:
        return max(last, _FIRST_RELAXATION)
    rate = (moves[-1] / moves[-3]) ** 0.25
    if not (last - 1) ** 0.75 < rate < 1:
        return last
    jacobi = (rate + last - 1) ** 2 / (rate * last**2)  # The squared rate of Jacobi's method.
    return min(2 / (1 + math.sqrt(max(1 - jacobi, 0.0))), _MOST_RELAXATION)
