"""An exact active-set method for the model that a Newton step minimises.

    gᵀd + ½·dᵀHd + Σ weights·|x + d|,   with lower ≤ x + d ≤ upper

A few coordinate sweeps guess the support. After that, each pivot solves on the support, stops at
the first sign change or bound, and updates the Cholesky factor instead of computing it again.
"""

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices, Mask
from gengm.numerics.linalg import cholesky

# H is singular when links outnumber rows, so its diagonal is raised by this share.
DAMPING = 1e-12
# Multiplications in one compiled call, so that Ctrl-C gets its turn.
WORK_PER_CALL = 5e8


class Lasso:
    """The model for one ``H``, which it overwrites. The factor carries over between calls."""

    def __init__(self, H: Array) -> None:
        self._H, self._U = H, np.empty(H.shape)
        self._support, self._count, self._move = np.zeros(len(H), np.intp), -1, np.zeros(len(H))

    def minimise(
        self, g: Array, weights: Array, x: Array, lower: Array, upper: Array, warm: bool = False
    ) -> Array:
        """The minimiser ``d``, with ``x + d`` at zero or at a bound off its support.

        With ``warm``, ``x`` is that of the last call, and the search starts from that call's ``d``.
        """
        H, d = self._H, self._move.copy() if warm else np.zeros(len(x))
        self._move, room = d, (lower - x, upper - x)
        if self._count < 0:
            count = _guess_support(H, g, weights, x, d, *room, self._support)
            if not self._factorise(count):
                return d
        pivots = min(int(WORK_PER_CALL / len(x) ** 2), 10 * len(x))
        for _ in range(20):
            self._count, done = _pivot(
                H, g, weights, x, d, *room, self._U, self._support, self._count, pivots
            )
            if done:
                break
        return d

    def _factorise(self, count: int) -> bool:
        H, extra = self._H, DAMPING
        packed = self._U.ravel()[: count**2].reshape(count, count)  # LAPACK works in place.
        while cholesky(_gather(H, self._support, packed).T, overwrite=True) is None:
            if (extra := 100 * extra) > 1:
                return False
            H.flat[:: len(H) + 1] *= 1 + extra
        _unpack(self._U, packed)
        self._count = count
        return True


def decrease(g: Array, weights: Array, x: Array, d: Array) -> float:
    """What the model without its curvature promises for the move ``d``: a negative number."""
    after, before = (weighted_l1(weights[None], values[None]) for values in (x + d, x))
    return float(g @ d) + after - before


@kernel
def _sweep(
    H: Array,
    slope: Array,
    weights: Array,
    x: Array,
    d: Array,
    low: Array,
    high: Array,
    chosen: Mask,
) -> bool:
    """Minimise in each chosen coordinate, keeping ``slope = g + Hd``. Say whether any moved."""
    moved = False
    for j in range(len(x)):
        if H[j, j] <= 0 or not chosen[j]:
            continue
        value = x[j] + d[j]
        target = shrink(value, slope[j], H[j, j], weights[j] * (1 + 1e-13))
        new = min(max(-x[j] if target == 0 else d[j] + (target - value), low[j]), high[j])
        if new != d[j]:
            add_multiple(slope, new - d[j], H[j])
            d[j], moved = new, True
    return moved


@kernel
def _is_loose(weight: float, x: float, d: float, low: float, high: float) -> bool:
    """Whether a variable is held neither by a kink nor by a bound."""
    return (x + d != 0 or weight == 0) and low < d < high


@kernel
def shrink(value: float, slope: float, curvature: float, weight: float) -> float:
    """The ``z`` that minimises ``slope·(z − value) + curvature·(z − value)²/2 + weight·|z|``."""
    pull = value * curvature - slope
    if abs(pull) <= weight:
        return 0.0
    return value - (slope + np.copysign(weight, pull)) / curvature


@kernel
def _guess_support(
    H: Array,
    g: Array,
    weights: Array,
    x: Array,
    d: Array,
    low: Array,
    high: Array,
    support: Indices,
) -> int:
    """Damp ``H``, sweep a few times, list the loose variables and return their number."""
    slope, count, everyone = g.copy(), 0, np.ones(len(x), np.bool_)
    for j in range(len(x)):
        H[j, j] *= 1 + DAMPING
    for _ in range(3):
        _sweep(H, slope, weights, x, d, low, high, everyone)
    for j in range(len(x)):
        if _is_loose(weights[j], x[j], d[j], low[j], high[j]) and H[j, j] > 0:
            support[count] = j
            count += 1
    return count


@kernel
def _gather(H: Array, support: Indices, part: Array) -> Array:
    """Fill the upper triangle of ``part`` with that of H on the support."""
    for k in range(len(part)):
        row, out, wanted = H[support[k]], part[k, k:], support[k:]
        for m in range(len(out)):
            out[m] = row[np.uintp(wanted[m])]
    return part


@kernel
def _unpack(U: Array, packed: Array) -> None:
    """Spread the triangle ``packed``, which lies at the start of U's memory, over U's rows."""
    for k in range(len(packed) - 1, 0, -1):
        _copy(U[k, k : len(packed)], packed[k, k:].copy())


@kernel
def _pivot(
    H: Array,
    g: Array,
    weights: Array,
    x: Array,
    d: Array,
    low: Array,
    high: Array,
    U: Array,
    support: Indices,
    count: int,
    pivots: int,
) -> tuple[int, bool]:
    """Pivot with ``UᵀU = H`` on the support. Return its size, and whether ``d`` is final."""
    slope, pull, step = np.empty(len(x)), np.empty(len(x)), np.empty(len(x))
    stale = True
    for _ in range(pivots):
        if stale:
            for k in range(count):
                j = support[k]
                pull[k] = -g[j] - dot(H[j], d) - np.copysign(weights[j], x[j] + d[j])
            _solve_lower(U, pull, count)
        for k in range(count - 1, -1, -1):
            step[k] = (pull[k] - dot(U[k, k + 1 : count], step[k + 1 : count])) / U[k, k]
        length, leaving, stop = 1.0, -1, 0.0
        for k in range(count):
            j = support[k]
            value, limit = x[j] + d[j], high[j] if step[k] > 0 else low[j]
            if weights[j] > 0 and value * (value + length * step[k]) <= 0:
                length, leaving, stop = (-value / step[k] if value != 0 else 0.0), k, -x[j]
            if abs(limit - d[j]) < length * abs(step[k]):
                length, leaving, stop = abs((limit - d[j]) / step[k]), k, limit
        for k in range(count):
            d[support[k]] += length * step[k]
            pull[k] *= 1 - length
        stale = leaving < 0
        if leaving >= 0:
            d[support[leaving]] = stop
            _remove(U, pull, support, count, leaving)
            count -= 1
            continue
        outside = np.ones(len(x), np.bool_)
        for k in range(count):
            outside[support[k]] = False
        for j in range(len(x)):
            slope[j] = g[j] + dot(H[j], d) if outside[j] else 0.0
        moved = _sweep(H, slope, weights, x, d, low, high, outside)
        before = count
        for j in range(len(x)):
            if outside[j] and H[j, j] > 0 and _is_loose(weights[j], x[j], d[j], low[j], high[j]):
                _append(U, H, support, count, j)
                count += 1
        if count == before and not moved:
            return count, True
    return count, False


@kernel
def dot(left: Array, right: Array) -> float:
    """The inner product of two short vectors, without the cost of calling BLAS."""
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@kernel
def add_multiple(target: Array, factor: float, source: Array) -> None:
    """``target += factor·source``, without a temporary array."""
    for k in range(len(target)):
        target[k] += factor * source[k]


@kernel
def _copy(target: Array, source: Array) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@kernel
def _solve_lower(U: Array, vector: Array, count: int) -> None:
    """Replace ``vector`` by ``U⁻ᵀ vector``."""
    for k in range(count):
        vector[k] /= U[k, k]
        add_multiple(vector[k + 1 : count], -vector[k], U[k, k + 1 : count])


@kernel
def _append(U: Array, H: Array, support: Indices, count: int, j: int) -> None:
    """Extend the factor by variable ``j``."""
    column = np.empty(count)
    for k in range(count):
        column[k] = H[j, support[k]]
    _solve_lower(U, column, count)
    for k in range(count):
        U[k, count] = column[k]
    U[count, count] = np.sqrt(max(H[j, j] - dot(column, column), DAMPING * H[j, j]))
    support[count] = j


@kernel
def _remove(U: Array, pull: Array, support: Indices, count: int, gone: int) -> None:
    """Delete column ``gone`` and restore the triangle by rotations, which ``pull`` shares."""
    for k in range(count):
        first = max(gone, k - 1)
        _copy(U[k, first : count - 1], U[k, first + 1 : count])
    for k in range(gone, count - 1):
        support[k] = support[k + 1]
        upper, lower = U[k, k : count - 1], U[k + 1, k : count - 1]
        radius = np.hypot(upper[0], lower[0])
        c, s = upper[0] / radius, lower[0] / radius
        for m in range(len(upper)):
            upper[m], lower[m] = c * upper[m] + s * lower[m], c * lower[m] - s * upper[m]
        pull[k], pull[k + 1] = c * pull[k] + s * pull[k + 1], c * pull[k + 1] - s * pull[k]


@kernel
def weighted_l1(weights: Array, values: Array) -> float:
    """``Σ weights·|values|``, in which an infinite weight on a zero counts for nothing."""
    total = 0.0
    for i in range(len(values)):
        row, part = weights[i % len(weights)], 0.0
        for j, value in enumerate(values[i]):
            part += row[j] * abs(value) if value != 0 else 0.0
        total += part
    return total
