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
# Where rounding still leaves it indefinite, larger shares are tried in turn.
DAMPINGS = [DAMPING * 100.0**tries for tries in range(7)]
# Multiplications in one compiled call, so that Ctrl-C gets its turn.
WORK_PER_CALL = 5e8
FIRST_SWEEPS = 3  # Of coordinate descent, to guess the support.
# A call may take this many pivots for each unknown and level. After so many calls that finish no
# level, the pivots are taken to cycle.
PIVOTS_PER_UNKNOWN, MAX_IDLE_CALLS = 10, 20
LEAD_IN = 0.3  # The step in the logarithm of the level, on the way down to a path's first.
# An unknown enters only if its slope exceeds its weight by this factor, so that ties do not cycle.
BEYOND_ROUNDING = 1 + 1e-13
_ONE_LEVEL = np.ones(1)

# The rows of the kernels' ``model``: g, the weights, x, and the bounds on d.
_G, _WEIGHT, _X, _LOW, _HIGH = range(5)
# The rows of their ``work``: the slope ``g + Hd``, the pull ``−U⁻ᵀ·slope`` and the step on the
# support, and the diagonal of H off it.
_SLOPE, _PULL, _STEP, _CURVATURE = range(4)


class ActiveSet:
    """The problem for one ``H``. Its factor carries over from one call to the next.

    The factor is kept in ``room``, a matrix like ``H``, if the caller has one to spare.
    """

    def __init__(self, H: Array, room: Array | None = None) -> None:
        self._H, self._U = H, np.empty(H.shape) if room is None else room
        self._move: Array = np.zeros(len(H))
        # The support is the first `_count` entries. That is −1 until there is a factor.
        self._support, self._count = np.zeros(len(H), np.intp), -1

    def minimise(self, g: Array, weights: Array, x: Array, lower: Array, upper: Array) -> Array:
        """The minimiser ``d``, with ``x + d`` at zero or at a bound off its support.

        A later call must have the same ``x``, and starts from the ``d`` of the call before.
        """
        self._walk(np.array([g, weights, x, lower - x, upper - x]), _ONE_LEVEL, len(x))
        return self._move.copy()

    def path(self, g: Array, weights: Array, start: Array, levels: Array, most: int) -> Array:
        """The minimisers at x = 0 with no bounds, under each of ``levels`` times the ``weights``.

        The path begins at ``start``, and ends with the first point that has over ``most`` nonzeros.
        """
        model, self._move = np.zeros((5, len(g))), start.copy()
        model[_G], model[_WEIGHT], model[_LOW], model[_HIGH] = g, weights, -np.inf, np.inf
        support = start.nonzero()[0]
        top = (np.abs(g + start[support] @ self._H[support]) / weights).max()
        if top > 2 * levels[0]:  # In one long step, far more would enter than stay.
            self._walk(model, np.exp(np.arange(np.log(top), np.log(levels[0]), -LEAD_IN)), len(g))
        return self._walk(model, np.array(levels), most)

    def _walk(self, model: Array, levels: Array, most: int) -> Array:
        """The minimiser at each level, until one has over ``most`` nonzeros or the pivots fail."""
        H, d, support = self._H, self._move, self._support
        found, work = np.empty((len(levels), len(d))), np.zeros((4, len(d)))
        if self._count >= 0:
            work[_SLOPE] = model[_G] + H @ d
        else:
            for _ in range(FIRST_SWEEPS):
                count = _sweep(H, model, levels[0], d, work, support, 0)[0]
            if not self._factorise(count):
                return found[:0]
        pivots = min(
            int(WORK_PER_CALL / len(d) ** 2) + 1, PIVOTS_PER_UNKNOWN * len(d) * len(levels)
        )
        done = idle = 0
        while idle < MAX_IDLE_CALLS:
            self._count, more = _pivot(
                H, model, levels[done:], d, work, self._U, support, self._count,
                found[done:], pivots, most,
            )  # fmt: skip
            done += more
            idle = 0 if more else idle + 1
            if done == len(levels) or (done and self._count > most):
                break
            work[_SLOPE] = model[_G] + H @ d
        return found[:done]

    def _factorise(self, count: int) -> bool:
        # LAPACK needs a contiguous matrix. The start of U's memory is one, and spares fresh pages.
        part = self._U.ravel()[: count * count].reshape(count, count)
        for damping in DAMPINGS:
            _gather(self._H, self._support, damping, part)
            if (factor := cholesky(part.T, overwrite=True)) is not None:
                _spread(factor.T, self._U)
                self._count = count
                return True
        return False


@kernel
def decrease(g: Array, weights: Array, x: Array, d: Array) -> float:
    """What the model without its curvature promises for the move ``d``: a negative number."""
    total = 0.0
    for j in range(len(d)):
        if d[j] != 0:  # An unknown that stays may have an infinite weight.
            total += g[j] * d[j] + weights[j] * (abs(x[j] + d[j]) - abs(x[j]))
    return total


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
def _spread(part: Array, U: Array) -> None:
    """Copy the upper triangle of ``part`` to U's corner: backwards, since they share memory."""
    for k in range(len(part) - 1, -1, -1):
        for m in range(len(part) - 1, k - 1, -1):
            U[k, uintp(m)] = part[k, uintp(m)]


@kernel
def _sweep(
    H: Array, model: Array, level: float, d: Array, work: Array, support: Indices, count: int
) -> tuple[int, bool]:
    """Minimise in each variable off the support, and list those that no kink or bound holds.

    They join the first ``count`` of ``support``. The result is the longer list's length, and
    whether any moved.
    """
    size, moved = len(d), False
    for j in range(size):
        work[_SLOPE, j], work[_CURVATURE, j] = model[_G, j], H[j, j]
    for j in range(size):
        value = d[j]
        if value != 0:
            for m in range(size):
                work[_SLOPE, m] += value * H[j, m]
    for k in range(count):
        work[_CURVATURE, support[k]] = 0.0  # So that the loop passes over it.
    for j in range(size):
        if not work[_CURVATURE, j] > 0:
            continue
        weight, x, low, high = (
            level * model[_WEIGHT, j],
            model[_X, j],
            model[_LOW, j],
            model[_HIGH, j],
        )
        value = x + d[j]
        target = shrink(value, work[_SLOPE, j], work[_CURVATURE, j], weight * BEYOND_ROUNDING)
        new = -x if target == 0 else d[j] + (target - value)
        new = low if new < low else high if new > high else new
        change = new - d[j]
        if change != 0:
            d[j], moved = new, True
            for m in range(size):
                work[_SLOPE, m] += change * H[j, m]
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

    Each pivot goes towards the minimiser on the support. If a kink or a bound stops it, that
    variable leaves. If none does, a sweep finds those that should enter, or ends the level.
    """
    pull, step, done, leaving = work[_PULL], work[_STEP], 0, -1
    for _ in range(pivots):
        if leaving < 0:  # The slope is fresh. After a variable left, the pull is still good.
            for k in range(count):
                j = support[k]
                weight = levels[done] * model[_WEIGHT, j]
                pull[k] = -work[_SLOPE, j] - (weight if model[_X, j] + d[j] > 0 else -weight)
            _solve_lower(U, pull, count)
        # Solve for the step, and find its length up to the place `stop` of the first to leave.
        length, leaving, stop = 1.0, -1, 0.0
        for k in range(count - 1, -1, -1):
            j, move = support[k], pull[k]
            for m in range(uintp(k + 1), uintp(count)):
                move -= U[k, m] * step[m]
            step[k] = move = move / U[k, k]
            value, limit = model[_X, j] + d[j], model[_HIGH if move > 0 else _LOW, j]
            if model[_WEIGHT, j] > 0 and value * (value + length * move) <= 0:  # It crosses zero.
                length = -value / move if value != 0 else 0.0
                leaving, stop = k, -model[_X, j]
            if abs(limit - d[j]) < length * abs(move):  # It crosses a bound.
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
