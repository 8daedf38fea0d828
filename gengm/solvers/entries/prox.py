"""The proximal map of one entry across the groups, as compiled code."""

import math

from gengm._support.kernels import inline_kernel
from gengm._support.types import Array, Indices

# The rows of `work`, which has a column for each group: ``Σ (h·b²/2 − g·b)`` is to be minimised.
G, H, B = range(3)
# Along the middle axis of `Costs.table`.
UP, DOWN, RIDGE, ACROSS, FUSION = range(5)
MOST_ROUNDS = 40  # Of each of the two loops below.
PRECISE = 1e-10  # They end once their unknown is right to about this share of its size.


@inline_kernel
def prox(work: Array, table: Array, e: int, pairs: Indices, flows: Array, f: int) -> None:
    """Put in row B the minimiser under the costs of entry e. Its multipliers are ``flows[f]``."""
    count, square = work.shape[1], 0.0
    for k in range(count):
        work[H, k] += 2 * table[e, RIDGE, k]
        work[B, k] = _soft(work[G, k], table[e, UP, k], table[e, DOWN, k])
        square += work[B, k] ** 2
    across = table[e, ACROSS, 0]
    if square <= across**2:
        for k in range(count):
            work[B, k] = 0.0
        for r in range(len(pairs)):
            flows[f, r] = 0.0
    elif across > 0:
        _shrink_together(work, across, square)
    else:
        _fuse(work, table, e, pairs, flows, f)


@inline_kernel
def _soft(g: float, up: float, down: float) -> float:
    return max(g - up, 0.0) + min(g + down, 0.0)


@inline_kernel
def _shrink_together(work: Array, weight: float, square: float) -> None:
    """The minimiser is ``t·b/(h·t + weight)``, where t is its own norm. Newton's method finds t."""
    count, curvature = work.shape[1], 0.0
    for k in range(count):
        curvature += work[H, k] * work[B, k] ** 2 / square
    t = (math.sqrt(square) - weight) / curvature  # This is exact where all h are equal.
    for _ in range(MOST_ROUNDS):
        ratio = slope = 0.0
        for k in range(count):
            share = 1 / (work[H, k] * t + weight)
            ratio += (work[B, k] * share) ** 2
            slope += (work[B, k] * share) ** 2 * share * work[H, k]
        step = (math.sqrt(ratio) - 1) * ratio / slope
        t += step
        if step * step <= PRECISE * t * t:  # The next step would be about this one's square.
            break
    for k in range(count):
        work[B, k] *= t / (work[H, k] * t + weight)


@inline_kernel
def _fuse(work: Array, table: Array, e: int, pairs: Indices, flows: Array, f: int) -> None:
    """Ascend in the multiplier of each fused pair, which flows from one group's g to the other."""
    count = work.shape[1]
    for r in range(len(pairs)):
        work[G, pairs[r, 0]] -= flows[f, r]
        work[G, pairs[r, 1]] += flows[f, r]
    for k in range(count):
        work[B, k] = _soft(work[G, k], table[e, UP, k], table[e, DOWN, k]) / work[H, k]
    for turn in range(MOST_ROUNDS):
        # Newton's step counts only the groups that are off zero. It can circle, and the shorter
        # step that counts both cannot, so the two take turns.
        is_safe, is_settled = turn % 2 == 1, True
        for r in range(len(pairs)):
            k, m, most = pairs[r, 0], pairs[r, 1], table[e, FUSION, r]
            if work[B, k] == work[B, m]:
                continue
            give = (is_safe or work[B, k] != 0) / work[H, k]
            give += (is_safe or work[B, m] != 0) / work[H, m]
            wanted = flows[f, r] + (work[B, k] - work[B, m]) / give
            step = min(max(wanted, -most), most) - flows[f, r]
            if step != 0:
                is_settled &= abs(step) <= PRECISE * most
                flows[f, r] += step
                work[G, k] -= step
                work[G, m] += step
                work[B, k] = _soft(work[G, k], table[e, UP, k], table[e, DOWN, k]) / work[H, k]
                work[B, m] = _soft(work[G, m], table[e, UP, m], table[e, DOWN, m]) / work[H, m]
        if is_settled:
            break
    for _ in range(count - 1):  # A pair whose multiplier has room is exactly equal.
        for r in range(len(pairs)):
            k, m = pairs[r, 0], pairs[r, 1]
            if abs(flows[f, r]) < (1 - PRECISE) * table[e, FUSION, r]:
                smaller = work[B, k] if abs(work[B, k]) < abs(work[B, m]) else work[B, m]
                work[B, k] = work[B, m] = smaller
