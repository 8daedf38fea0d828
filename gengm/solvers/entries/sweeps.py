"""Sweeps over the columns of each connected component, and the method that they make."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gengm._support.types import Array, Indices
from gengm.solvers.columns.components import blocks, components, pairs
from gengm.solvers.columns.sweeps import is_too_slow, relaxation
from gengm.solvers.entries import kernel
from gengm.solvers.entries.penalty import Entries

JOINED = 32  # Small components are swept together, up to about this many columns.
GAP_PER_MOVE = 0.3  # The gap that is expected, as a multiple of a sweep's squared move.
ROUNDING = 1e-26  # A squared move that is only rounding, for each column.
MOST_OVERSHOOT = 1.5  # The regressions are inexact, so a larger factor can stall the sweeps.
WORK_PER_CALL = 10**7  # Entries of W that are read between two chances to notice Ctrl-C.


class Swept(NamedTuple):
    """The precisions, the covariances, and each fused pair's multiplier, below the diagonal."""

    A: Array
    W: Array
    flows: Array
    is_last: bool  # The sweeps have ended, for whatever reason.


def sweeps(
    entries: Entries,
    tol: float,
    start: Swept | None = None,
    proceed: Callable[[], bool] = lambda: True,
    gap: Callable[[], float] = lambda: math.inf,
) -> Iterator[Swept]:
    """Points whose gap is likely to be below ``tol``. ``gap`` tells that of the last one.

    ``start`` is a point of a similar problem. ``proceed`` is asked before each sweep. When it says
    no, or the sweeps are too slow, the last point is given as it stands. Nothing is given once they
    break down.
    """
    S, (table, fused), q = entries.S, entries.costs, len(entries.place)
    if not (S.diagonal(axis1=1, axis2=2) > 0).all():
        return
    flows = np.zeros((q, q, len(fused)))
    linked = kernel.pulled(
        S, entries.weights, table, fused, entries.place, flows.reshape(q * q, -1)
    )
    members = blocks(components(*pairs(linked), q), JOINED)
    parts, is_new = [_Sweeps(entries, own, start, flows) for own in members], False
    wanted = tol / GAP_PER_MOVE
    while proceed():
        behind = [part for part in parts if not part.move <= wanted * len(part.members) / q]
        for part in behind:
            part.sweep()
        move, is_new = sum(part.move for part in parts), True
        if not math.isfinite(move):
            return
        if move < ROUNDING * q or any(is_too_slow(part.moves) for part in behind):
            break
        if move <= wanted:
            yield Swept(*_joined(parts, S.shape, flows), is_last=False)
            wanted, is_new = move * float(np.clip(tol / (2 * gap() or tol), 1e-3, 0.5)), False
    if is_new:
        yield Swept(*_joined(parts, S.shape, flows), is_last=True)


def _joined(
    parts: list["_Sweeps"], shape: tuple[int, ...], flows: Array
) -> tuple[Array, Array, Array]:
    """Each entry comes from the later of its two columns, so that zeros and ties are exact."""
    A, W = np.zeros(shape), np.zeros(shape)
    for part in parts:
        state, size = part.state, len(part.members)
        A[:, *part.block] = np.where(np.tri(size, dtype=bool), state.A, state.A.mT)
        W[:, *part.block] = state.W
        flows[part.block] = state.flows.reshape(size, size, -1)
    return A, W, flows


class _Sweeps:
    """The sweeps on some whole components. Between those, the optimal precisions are zero."""

    def __init__(
        self, entries: Entries, members: Indices, start: Swept | None, flows: Array
    ) -> None:
        self.members, size = members, len(members)
        self.block = np.s_[:, :] if size == len(flows) else np.ix_(members, members)
        S, place = np.ascontiguousarray(entries.S[:, *self.block]), entries.place[self.block]
        far: Array
        if start is None:
            A, far = np.eye(size) / S.diagonal(axis1=1, axis2=2)[:, None], S * np.eye(size)
        else:
            A, far = np.array(start.A[:, *self.block], order="C"), start.W[:, *self.block]
        # W stays positive definite if it starts so, at a distance from S that the costs can hold.
        W = np.subtract(far, S, order="C")
        W *= kernel.share_held(W, entries.weights, entries.costs.table, place)
        W += S
        own_flows = flows[self.block].reshape(size * size, -1).copy()
        self.state = kernel.Part(S, entries.weights, *entries.costs, place, W, A, own_flows)
        self.moves, self.overshoot = list[float](), 1.0

    @property
    def move(self) -> float:
        """The squared move of the last sweep, on unit scale."""
        return self.moves[-1] if self.moves else math.inf

    def sweep(self) -> None:
        """Update every column once."""
        q = len(self.members)
        batch = 1 + WORK_PER_CALL // (q * q)
        ranges = ((first, min(first + batch, q)) for first in range(0, q, batch))
        self.moves.append(sum(kernel.update(self.state, *own, self.overshoot) for own in ranges))
        self.overshoot = min(relaxation(self.overshoot, self.moves), MOST_OVERSHOOT)
