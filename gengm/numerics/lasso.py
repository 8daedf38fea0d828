"""An exact active-set method for a quadratic under an ℓ1 penalty and bounds.

    gᵀd + ½·dᵀHd + Σ weights·|x + d|,   with lower ≤ x + d ≤ upper

That is a Newton step's model, and at x = 0 the lasso itself. A few coordinate sweeps guess the
support. After that, each pivot solves on the support, stops at the first sign change or bound, and
updates the Cholesky factor instead of computing it again. So collinear columns do not slow it.

The kernels allocate and slice nothing, which halves the time to compile them. Their inner loops
count in unsigned integers, so that they vectorise.
"""

import numpy as np
from numpy import uintp

from gengm._support.kernels import inner_kernel, kernel
from gengm._support.types import Array, Indices
from gengm.numerics.linalg import cholesky

# H is singular when links outnumber rows, so the factor is of H with this share more diagonal.
DAMPING = 1e-12
# Multiplications in one compiled call, so that Ctrl-C gets its turn.
WORK_PER_CALL = 5e8
ONCE = np.ones(1)


class ActiveSet:
    """The problem for one ``H``. Its factor carries over from one call to the next."""

    def __init__(self, H: Array) -> None:
        self._H, self._U = H, np.empty(H.shape)
        self._move: Array = np.zeros(len(H))
        self._support, self._count = np.zeros(len(H), np.intp), -1

    def minimise(self, g: Array, weights: Array, x: Array, lower: Array, upper: Array) -> Array:
        """The minimiser ``d``, with ``x + d`` at zero or at a bound off its support.

        A later call must have the same ``x``, and starts from the ``d`` of the call before.
        """
        self._walk(np.array([g, weights, x, lower - x, upper - x]), ONCE, len(x))
        return self._move.copy()

    def path(self, g: Array, weights: Array, start: Array, levels: Array, most: int) -> Array:
        """The minimisers at x = 0 with no bounds, under each of ``levels`` times the ``weights``.

        The path begins at ``start``, and ends with the first point that has over ``most`` nonzeros.
        """
        model, self._move = np.zeros((5, len(g))), start.copy()
        model[0], model[1], model[3], model[4] = g, weights, -np.inf, np.inf
        support = start.nonzero()[0]
        top = (np.abs(g + start[support] @ self._H[support]) / weights).max()
        if top > 2 * levels[0]:  # In one long step, far more would enter than stay.
            self._walk(model, np.exp(np.arange(np.log(top), np.log(levels[0]), -0.3)), len(g))
        return self._walk(model, np.array(levels), most)

    def _walk(self, model: Array, levels: Array, most: int) -> Array:
        H, d, support = self._H, self._move, self._support
        found, work = np.empty((len(levels), len(d))), np.zeros((4, len(d)))
        if self._count >= 0:
            work[0] = model[0] + H @ d
        else:
            for _ in range(3):
                count = _sweep(H, model, levels[0], d, work, support, 0)[0]
            if not self._factorise(count):
                return found[:0]
        pivots = min(int(WORK_PER_CALL / len(d) ** 2) + 1, 10 * len(d) * len(levels))
        done = idle = 0
        while idle < 20:
            self._count, more = _pivot(
                H, model, levels[done:], d, work, self._U, support, self._count,
                found[done:], pivots, most,
            )  # fmt: skip
            done, idle = done + more, 0 if more else idle + 1
            if done == len(levels) or (done and self._count > most):
                break
            work[0] = model[0] + H @ d
        return found[:done]

    def _factorise(self, count: int) -> bool:
        part = np.empty((count, count))
        for damping in (DAMPING * 100.0**tries for tries in range(7)):
            _gather(self._H, self._support, damping, part)
            if (factor := cholesky(part.T, overwrite=True)) is not None:
                self._U[:count, :count], self._count = factor.T, count
                return True
        return False


def decrease(g: Array, weights: Array, x: Array, d: Array) -> float:
    """What the model without its curvature promises for the move ``d``: a negative number."""
    after, before = (weighted_l1(weights[None], values[None]) for values in (x + d, x))
    return float(g @ d) + after - before


@inner_kernel
def shrink(value: float, slope: float, curvature: float, weight: float) -> float:
    """The ``z`` that minimises ``slope·(z − value) + curvature·(z − value)²/2 + weight·|z|``."""
    pull = value * curvature - slope
    if abs(pull) <= weight:
        return 0.0
    return value - (slope + (weight if pull > 0 else -weight)) / curvature


@kernel
def _gather(H: Array, support: Indices, damping: float, part: Array) -> None:
    """Fill the upper triangle of ``part`` with that of the damped H on the support."""
    for k in range(len(part)):
        j = support[k]
        for m in range(uintp(k), uintp(len(part))):
            part[k, m] = H[j, uintp(support[m])]
        part[k, k] *= 1 + damping


@kernel
def _sweep(
    H: Array, model: Array, level: float, d: Array, work: Array, support: Indices, count: int
) -> tuple[int, bool]:
    """Minimise in each variable off the support, and list those that no kink or bound holds.

    The rows of ``model`` are g, the weights, x, and the bounds on d. The first row of ``work``
    receives the slope ``g + Hd``. The result is the longer list's length, and whether any moved.
    """
    size, moved = len(d), False
    for j in range(size):
        work[0, j], work[3, j] = model[0, j], H[j, j]
    for j in range(size):
        value = d[j]
        if value != 0:
            for m in range(size):
                work[0, m] += value * H[j, m]
    for k in range(count):
        work[3, support[k]] = 0.0
    for j in range(size):
        if not work[3, j] > 0:
            continue
        weight, x, low, high = level * model[1, j], model[2, j], model[3, j], model[4, j]
        value = x + d[j]
        target = shrink(value, work[0, j], work[3, j], weight * (1 + 1e-13))
        new = -x if target == 0 else d[j] + (target - value)
        new = low if new < low else high if new > high else new
        change = new - d[j]
        if change != 0:
            d[j], moved = new, True
            for m in range(size):
                work[0, m] += change * H[j, m]
        if (x + new != 0 or weight == 0) and low < new < high:
            support[count] = j
            count += 1
    return count, moved


@kernel
def _pivot(
    H: Array,
    model: Array,
    levels: Array,
    d: Array,
    work: Array,
    U: Array,
    support: Indices,
    count: int,
    found: Array,
    pivots: int,
    most: int,
) -> tuple[int, int]:
    """Pivot with ``UᵀU = H`` on the support. Return its size, and how many levels are ``found``.

    The rows of ``work`` are the slope, the pull ``U⁻ᵀ·slope`` on the support, and the step.
    """
    pull, step, done, leaving = work[1], work[2], 0, -1
    for _ in range(pivots):
        if leaving < 0:
            for k in range(count):
                j = support[k]
                weight = levels[done] * model[1, j]
                pull[k] = -work[0, j] - (weight if model[2, j] + d[j] > 0 else -weight)
            _solve_lower(U, pull, count)
        length, leaving, stop = 1.0, -1, 0.0
        for k in range(count - 1, -1, -1):
            j, move = support[k], pull[k]
            for m in range(uintp(k + 1), uintp(count)):
                move -= U[k, m] * step[m]
            step[k] = move = move / U[k, k]
            value, limit = model[2, j] + d[j], model[4 if move > 0 else 3, j]
            if model[1, j] > 0 and value * (value + length * move) <= 0:
                length, leaving, stop = (-value / move if value != 0 else 0.0), k, -model[2, j]
            if abs(limit - d[j]) < length * abs(move):
                length, leaving, stop = abs((limit - d[j]) / move), k, limit
        for k in range(count):
            d[support[k]] += length * step[k]
            pull[k] *= 1 - length
        if leaving >= 0:
            d[support[leaving]] = stop
            count -= 1
            _remove(U, pull, support, count, leaving + 0)  # No literal, so it compiles once.
            continue
        longer, moved = _sweep(H, model, levels[done], d, work, support, count)
        if longer == count and not moved:
            for j in range(len(d)):
                found[done, j] = d[j]
            done += 1
            if done == len(levels) or count > most:
                break
        while count < longer:  # Each newcomer adds a column to the factor.
            j = support[count]
            for k in range(count):
                step[k] = H[j, support[k]]
            _solve_lower(U, step, count)
            left, least = (1 + DAMPING) * H[j, j], DAMPING * H[j, j]
            for k in range(count):
                U[k, count] = step[k]
                left -= step[k] * step[k]
            U[count, count] = np.sqrt(left if left > least else least)
            count += 1
    return count, done


@inner_kernel
def _solve_lower(U: Array, vector: Array, count: int) -> None:
    """Replace ``vector`` by ``U⁻ᵀ vector``."""
    for k in range(count):
        vector[k] = value = vector[k] / U[k, k]
        for m in range(uintp(k + 1), uintp(count)):
            vector[m] -= value * U[k, m]


@inner_kernel
def _remove(U: Array, pull: Array, support: Indices, count: int, gone: int) -> None:
    """Delete column ``gone``, which leaves ``count``. Rotations restore U, and act on ``pull``."""
    for k in range(count + 1):
        for m in range(uintp(k - 1 if k > gone else gone), uintp(count)):
            U[k, m] = U[k, m + uintp(1)]
    for k in range(gone, count):
        support[k] = support[k + 1]
        a, b = U[k, k], U[k + 1, k]
        radius = np.sqrt(a * a + b * b)
        c, s = a / radius, b / radius
        for m in range(uintp(k), uintp(count)):
            a, b = U[k, m], U[k + 1, m]
            U[k, m], U[k + 1, m] = c * a + s * b, c * b - s * a
        a, b = pull[k], pull[k + 1]
        pull[k], pull[k + 1] = c * a + s * b, c * b - s * a


@kernel
def weighted_l1(weights: Array, values: Array) -> float:
    """``Σ weights·|values|``, in which an infinite weight on a zero counts for nothing."""
    total = 0.0
    for i in range(len(values)):
        row, part = i % len(weights), 0.0
        for j in range(values.shape[1]):
            part += weights[row, j] * abs(values[i, j]) if values[i, j] != 0 else 0.0
        total += part
    return total
