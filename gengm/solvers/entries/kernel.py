"""The update of some columns of each group's covariance W, as compiled code.

As in the graphical lasso, the best column of W given the rest comes from a regression. With b and
t the precision's column and its diagonal entry, that regression minimises

    Σ_k weight·(bᵀWb/t + 2·S_jᵀb + S_jj·t − log t) + the costs of b and t,

which is convex. Coordinate descent takes one entry at a time, in all groups. The new column of W
is then ``−Wb/t``.
"""

from typing import NamedTuple

import numpy as np

from gengm._support.kernels import inner_kernel, kernel
from gengm._support.types import Array, Indices, Mask
from gengm.numerics.shuffling import shuffle
from gengm.solvers.entries.prox import ACROSS, DOWN, FUSION, RIDGE, UP, B, G, H, prox

MOST_PASSES = 30  # Over a column: the first over all its entries, the others over the nonzero ones.
ENOUGH = 0.02  # They end at this share of the first one's squared move.
LEAST_MOVE = 1e-28
OF_DIAGONAL = 2  # The steps of Newton's method for t, after each pass.


class Part(NamedTuple):
    """A problem on some columns, and the state of its sweeps. The first axis is the group.

    Row j of ``A`` is the last b of column j, with its t. ``flows`` has a row for each of those q²
    entries. The other fields are as in `Entries` and `Costs`.
    """

    S: Array
    weights: Array
    table: Array
    pairs: Indices
    place: Indices
    W: Array
    A: Array
    flows: Array


class _Column(NamedTuple):
    """Room for one column's regression. ``penalty`` is each group's share of the costs of b."""

    Wb: Array
    diagonal: Array  # That of W.
    t: Array
    quadratic: Array  # bᵀWb.
    penalty: Array
    active: Indices
    work: Array


@kernel
def pulled(
    S: Array, weights: Array, table: Array, pairs: Indices, place: Indices, flows: Array
) -> Mask:
    """Which entries below the diagonal would leave zero if their two columns were independent."""
    count, q = len(S), len(place)
    found, work = np.zeros((q, q), np.bool_), np.empty((3, count))
    for j in range(q):
        for i in range(j):
            for k in range(count):
                work[G, k], work[H, k] = -2 * weights[k] * S[k, j, i], weights[k]
            prox(work, table, place[j, i], pairs, flows, j * q + i)
            for k in range(count):
                found[j, i] |= work[B, k] != 0
    return found


@kernel
def share_held(step: Array, weights: Array, table: Array, place: Indices) -> float:
    """A share of a ``step`` from S, of at most 1, that a subgradient of the costs can make up."""
    share = 1.0
    for j in range(len(place)):
        for i in range(j):
            e, alone, square = place[j, i], 1.0, 0.0
            for k in range(len(step)):
                need = 2 * weights[k] * step[k, j, i]
                square += need**2
                if need != 0:
                    alone = min(alone, table[e, UP if need > 0 else DOWN, k] / abs(need))
            if alone < share:
                share = min(share, alone + table[e, ACROSS, 0] / np.sqrt(square))
    return share


@kernel
def update(part: Part, first: int, end: int, overshoot: float) -> float:
    """Update the columns from ``first`` to ``end``, and return the squared move of W."""
    W, A, count, q = part.W, part.A, len(part.S), len(part.place)
    vectors = np.empty((3, count))
    column = _Column(
        np.empty((count, q)),
        np.empty((count, q)),
        vectors[0],
        vectors[1],
        vectors[2],
        np.empty(q, np.intp),
        np.empty((3, count)),
    )
    Wb, diagonal, t, moved = column.Wb, column.diagonal, column.t, 0.0
    for k in range(count):
        for i in range(q):
            diagonal[k, i] = W[k, i, i]
    for j in range(first, end):
        _regress(part, column, j)
        for k in range(count):
            A[k, j, j] = t[k]
            for i in range(q):
                step = 0.0 if i == j else -Wb[k, i] / t[k] - W[k, j, i]
                moved += part.weights[k] * step**2 * t[k] * A[k, i, i]
                W[k, j, i] = W[k, i, j] = W[k, j, i] + overshoot * step
            W[k, j, j] = diagonal[k, j] = 1 / t[k] + column.quadratic[k] / t[k] ** 2
    return moved


@inner_kernel
def _regress(part: Part, column: _Column, j: int) -> None:
    """Improve row j of A, whose diagonal entry is meanwhile in t."""
    W, A, Wb, (count, q) = part.W, part.A, column.Wb, column.Wb.shape
    for k in range(count):
        column.t[k], A[k, j, j] = A[k, j, j], 0.0
        for m in range(q):
            Wb[k, m] = 0.0
        for i in range(q):
            b = A[k, j, i]
            if b != 0:
                for m in range(q):
                    Wb[k, m] += b * W[k, i, m]
    size, first, state = 0, 0.0, j
    for i in range(q):
        if i != j:
            column.active[size] = i
            size += 1
    for turn in range(MOST_PASSES):
        state = shuffle(column.active, size, state)
        move, size = _pass(part, column, j, size)
        move += _rescale(part, column, j, size) + _diagonal(part, column, j)
        first = first if turn else move
        if not move > max(ENOUGH * first, LEAST_MOVE):
            break


@inner_kernel
def _pass(part: Part, column: _Column, j: int, size: int) -> tuple[float, int]:
    """Update the first ``size`` active entries. Returns their squared move, and how many stay."""
    S, weights, table, pairs, place, W, A, flows = part
    Wb, diagonal, t, _, penalty, active, work = column
    (count, q), move, kept = Wb.shape, 0.0, 0
    for k in range(count):
        penalty[k] = 0.0
    for at in range(size):
        i, is_used = active[at], False
        for k in range(count):
            work[H, k] = 2 * weights[k] * diagonal[k, i] / t[k]
            work[G, k] = work[H, k] * A[k, j, i] - 2 * weights[k] * (Wb[k, i] / t[k] + S[k, j, i])
        prox(work, table, place[j, i], pairs, flows, j * q + i)
        for k in range(count):
            b = work[B, k]
            step = b - A[k, j, i]
            if step != 0:
                A[k, j, i] = b
                move += work[H, k] * step**2
                for m in range(q):
                    Wb[k, m] += step * W[k, i, m]
            is_used |= b != 0
            penalty[k] -= 2 * weights[k] * b * (Wb[k, i] / t[k] + S[k, j, i])  # b·subgradient.
        if is_used:
            active[kept] = i
            kept += 1
    return move, kept


@inner_kernel
def _rescale(part: Part, column: _Column, j: int, size: int) -> float:
    """Take the best multiple of b and t together, which single entries would approach slowly.

    All but ``−log t`` grows in proportion along that ray. Fused groups move by one factor.
    """
    S, weights, table, pairs, place, _, A, _ = part
    Wb, _, t, quadratic, rate, active, _ = column
    (count, q), e, move = Wb.shape, place[j, j], 0.0
    of_all = all_weights = 0.0
    for k in range(count):
        quadratic[k] = linear = 0.0
        for at in range(size):
            i = active[at]
            quadratic[k] += A[k, j, i] * Wb[k, i]
            linear += A[k, j, i] * S[k, j, i]
        rate[k] += weights[k] * (quadratic[k] / t[k] + 2 * linear + S[k, j, j] * t[k])
        of_all += rate[k]
        all_weights += weights[k]
    for r in range(len(pairs)):
        of_all += table[e, FUSION, r] * abs(t[pairs[r, 0]] - t[pairs[r, 1]])
    for k in range(count):
        if table[e, RIDGE, k] > 0 or table[e, ACROSS, 0] > 0:
            continue
        factor = min(max(all_weights / of_all if len(pairs) else weights[k] / rate[k], 0.5), 2.0)
        t[k] *= factor
        quadratic[k] *= factor**2
        move += (factor - 1) ** 2
        for at in range(size):
            A[k, j, active[at]] *= factor
        for m in range(q):
            Wb[k, m] *= factor
    return move


@inner_kernel
def _diagonal(part: Part, column: _Column, j: int) -> float:
    """Improve t by proximal Newton steps, and return its squared move."""
    S, weights, table, pairs, place, _, _, flows = part
    t, quadratic, work, move = column.t, column.quadratic, column.work, 0.0
    for _ in range(OF_DIAGONAL):
        for k in range(len(t)):
            slope = S[k, j, j] - 1 / t[k] - quadratic[k] / t[k] ** 2
            work[H, k] = weights[k] * (1 / t[k] ** 2 + 2 * quadratic[k] / t[k] ** 3)
            work[G, k] = work[H, k] * t[k] - weights[k] * slope
        prox(work, table, place[j, j], pairs, flows, j * len(place) + j)
        for k in range(len(t)):
            new = max(work[B, k], t[k] / 2)
            move += work[H, k] * (new - t[k]) ** 2
            t[k] = new
    return move
