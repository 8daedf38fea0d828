"""The loops of the fused lasso. Edge e runs from column ``a[e]`` to column ``b[e]``.

Each takes one response in each row. ``weights`` has as many rows, or one that they share.
"""

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.numerics.linalg import EPS

# `nearest` ends when no flow moves by this share of the values, or after so many steps.
SETTLED = 1e-14
MAX_STEPS = 3000


@kernel
def denoise_chain(values: Array, step: Array, weights: Array) -> Array:
    """Minimise ``Σ (x − values)²/(2·step) + Σ weights_k·|x_{k+1} − x_k|``. The last weight is 0.

    Dynamic programming (Johnson, 2013). The derivative of the best cost so far is piecewise linear.
    Its knots lie in a queue, each with the change of slope and of intercept that it brings.
    """
    p, result = values.shape[1], np.empty(values.shape)
    knot, slope, level = np.empty(2 * p + 2), np.empty(2 * p + 2), np.empty(2 * p + 2)
    low, high = np.empty(p), np.empty(p)
    for i in range(len(values)):
        first, last, before = p + 1, p, 0.0
        for k, weight in enumerate(weights[i % len(weights)]):
            own = 1 / step[i, k]
            # From the left, the piece a·x + b of the derivative that reaches −weight.
            a, b = own, -own * values[i, k] - before
            while first <= last and a * knot[first] + b <= -weight:
                a, b, first = max(a + slope[first], own), b + level[first], first + 1
            # From the right, the piece c·x + d that reaches +weight.
            c, d = own, before - own * values[i, k]
            while first <= last and c * knot[last] + d >= weight:
                c, d, last = max(c - slope[last], own), d - level[last], last - 1
            low[k], high[k] = (-weight - b) / a, (weight - d) / c
            first, last, before = first - 1, last + 1, weight
            knot[first], slope[first], level[first] = low[k], a, b + weight
            knot[last], slope[last], level[last] = high[k], -c, weight - d
        value = 0.0
        for k in range(p - 1, -1, -1):  # Each entry is the next one, clipped.
            value = result[i, k] = min(max(value, low[k]), high[k])
    return result


@kernel
def divergence(flows: Array, a: Indices, b: Indices, p: int) -> Array:
    """What flows out of each column."""
    total = np.zeros((len(flows), p))
    for i in range(len(flows)):
        for e, flow in enumerate(flows[i]):
            total[i, a[e]] += flow
            total[i, b[e]] -= flow
    return total


@kernel
def nearest(values: Array, step: Array, weights: Array, a: Indices, b: Indices) -> Array:
    """The flows within ``±weights`` whose divergence, times ``step``, is nearest to ``values``.

    Accelerated projected gradient, restarted whenever its momentum points uphill.
    """
    flows, degree = np.zeros((len(values), len(a))), np.zeros(values.shape[1])
    for e in range(len(a)):
        degree[a[e]] += 1
        degree[b[e]] += 1
    for i in range(len(values)):
        flow, ahead, limit = flows[i], np.zeros((1, len(a))), weights[i % len(weights)]
        enough, count = SETTLED * np.abs(values[i]).max(), 0
        for _ in range(MAX_STEPS):
            out = divergence(ahead, a, b, len(degree))[0] * step[i]
            moved, uphill, momentum = 0.0, 0.0, count / (count + 3)
            for e in range(len(a)):
                stiffness = degree[a[e]] * step[i, a[e]] + degree[b[e]] * step[i, b[e]]
                pull = values[i, a[e]] - out[a[e]] - values[i, b[e]] + out[b[e]]
                new = ahead[0, e] + pull / stiffness
                new = min(max(new, -limit[e]), limit[e])
                moved = max(moved, stiffness * abs(new - ahead[0, e]))
                uphill += stiffness * (ahead[0, e] - new) * (new - flow[e])
                ahead[0, e], flow[e] = new + momentum * (new - flow[e]), new
            count = 0 if uphill > 0 else count + 1
            if moved <= enough:
                break
    return flows


@kernel
def _join(leader: Indices, j: int, k: int) -> bool:
    """Merge the sets of j and k under the lower leader, and say whether they were apart.

    SciPy has this too, but not for a compiled loop.
    """
    while leader[j] != j:
        leader[j] = leader[leader[j]]
        j = leader[j]
    while leader[k] != k:
        leader[k] = leader[leader[k]]
        k = leader[k]
    leader[max(j, k)] = min(j, k)
    return j != k


@kernel
def route(
    flows: Array, values: Array, error: Array, weights: Array, a: Indices, b: Indices
) -> Array:
    """Add to ``flows`` what their divergence lacks of ``values``, along a forest of idle edges.

    Each component's values must sum to zero, to within their ``error``. The result bounds how far
    each flow is from one that is exact.
    """
    p, doubt = values.shape[1], np.zeros(flows.shape)
    for i in range(len(values)):
        flow, limit = flows[i], weights[i % len(weights)]
        left, unsure = values[i].copy(), error[i].copy()
        leader, degree, edge = np.arange(p), np.zeros(p, np.intp), np.zeros(p, np.intp)
        for e in np.argsort(np.abs(flow) - limit):  # The forest takes edges with most room first.
            chosen = limit[e] > 0 and _join(leader, a[e], b[e])
            for j, sign in ((a[e], 1), (b[e], -1)):
                left[j] -= sign * flow[e]
                unsure[j] += EPS * abs(left[j])
                if chosen:
                    degree[j] += 1
                    edge[j] += e  # Once one edge is left, this sum names it.
        for j in range(p):  # Each leaf sends what it has left along its edge, and is cut off.
            while degree[j] == 1:
                e = edge[j]
                k = a[e] + b[e] - j
                flow[e] += left[j] if j == a[e] else -left[j]
                doubt[i, e] = unsure[j] + EPS * abs(flow[e])
                left[k] += left[j]
                unsure[k] += unsure[j] + EPS * abs(left[k])
                degree[j] = 0
                degree[k] -= 1
                edge[k] -= e
                j = k
    return doubt
