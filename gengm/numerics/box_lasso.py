"""The lasso of each column on the others, from second moments alone.

Given ``W`` with a unit diagonal, find ``b`` such that ``low ≤ Wb ≤ high``, with ``Wb`` at ``low``
where ``b > 0`` and at ``high`` where ``b < 0``. For the box ``s ∓ α`` these are the optimality
conditions of the lasso ``bᵀWb/2 − sᵀb + α‖b‖₁``.

The model's own lasso serves one large regression. Here there are thousands of small ones, which
are far faster in one compiled loop, and `sweep` changes ``W`` after each of them.
"""

import numpy as np
from numba import njit

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.numerics.shuffling import shuffle

# On stock returns, genes, spectra and simulated graphs, the gap after a sweep was 0.003 to 0.06
# times that sweep's squared move.
GAP_PER_MOVE = 0.06
# Descent stops when an epoch's squared steps have fallen to this share of the first epoch's.
_REDUCTION = 3e-3
_ROUNDING = 1e-31  # A squared step that is only rounding.
_DEPENDENT = 1e-12  # The variance left to a column that others determine.
_BREAKDOWN = 1e-13  # With no more variance left to a column, W has ceased to be definite.
_DIVERGED = 1e30  # Squared steps that only an indefinite W gives.
# The times that a column's set may grow: in a sweep, which comes back to it, and in a single lasso.
_MOST_GROWTHS, _MOST_GROWTHS_ALONE = 60, 100
# A column of a sweep is done once its squared excess over the box is this share of its squared
# move, or is only rounding. Its slack may be up to the last figure times what it should have been.
_OUTSIDE_SHARE, _OUTSIDE_ROUNDING, _SLACK_ERROR = 0.05, 1e-28, 10
_ON_THE_BOX = 1e-14  # In a single lasso, a smaller excess is only rounding.
# A scaled lasso's penalty has settled once it falls to no less than this share. The floor on its
# variance stops an exact fit from taking the penalty to 0.
_SETTLED, _LEAST_VARIANCE = 0.999, 1e-6
# See `_slack`. A column with less variance left than the second figure is solved exactly.
_SLACK, _NEARLY_DEPENDENT = 1e-3, 0.02
# See `_admit`: this many may always enter, and the level is raised at most so often.
_FEW, _MOST_RAISES = 12, 10
_JUST_BELOW = 0.999999
_MOST_SOLVES = 30  # In one regression.
_SOLVE_ROUNDING = 1e3 * _ROUNDING  # The squared step that a linear solve leaves, for a unit b.

# numba optimises a kernel again within each one that calls it. A step is compiled only there.
_step = njit(inline="always")


@kernel
def sweep(
    W: Array,
    B: Array,
    R: Array,
    down: Array,
    up: Array,
    left: Array,
    relaxation: float,
    first: int,
    last: int,
    factor: Array | None,
) -> float:
    """Move the columns ``first:last`` of ``W`` to their best place in ``[R − down, R + up]``.

    Row ``j`` of ``B`` is that column's regression, and ``left[j]`` the variance that it leaves.
    The result is the sum of the squared moves, each over that variance, or NaN on a breakdown.
    ``factor`` (p²,) is room for linear solves. With ``None`` they are not even compiled.
    """
    p, move = len(W), 0.0
    fitted, excess, low, high = np.empty(p), np.empty(p), np.empty(p), np.empty(p)
    active = np.empty(p, np.intp)
    for j in range(first, last):
        w, b, m = W[j], B[j], 0
        for k in range(p):
            low[k], high[k] = R[j, k] - down[j, k], R[j, k] + up[j, k]
        low[j], high[j] = -np.inf, np.inf
        for k in range(p):
            # An entry at its limit is an edge that the column at its other end has found.
            if (b[k] != 0) | (min(w[k] - low[k], high[k] - w[k]) <= 0):
                active[m] = k
                m += 1
        rest, moved = left[j], 0.0
        for _ in range(_MOST_GROWTHS):
            slack = _slack(rest)
            m = _regress(W, low, high, b, active, m, slack, fitted, factor)
            rest, fitted[j], moved, outside = 1.0, 1.0, 0.0, 0.0
            for a in range(m):
                k = active[a]
                limit = low[k] if b[k] > 0 else high[k]
                miss, fitted[k] = fitted[k] - limit, limit
                moved += miss * miss / GAP_PER_MOVE  # The precision errs though W stands still.
                rest -= b[k] * limit
            for k in range(p):
                excess[k] = max(low[k] - fitted[k], fitted[k] - high[k], 0.0)
                outside += excess[k] * excess[k]
                moved += (fitted[k] - w[k]) * (fitted[k] - w[k])
            allowed = _SLACK_ERROR * _slack(rest)
            if (
                slack <= allowed
                and outside <= min(_OUTSIDE_SHARE * moved, allowed) + _OUTSIDE_ROUNDING
            ):
                break
            m = _admit(excess, active, m)
        if not rest > _BREAKDOWN:
            return np.nan
        left[j] = rest
        move += moved / (rest * rest)
        for k in range(p):
            relaxed = min(max(w[k] + relaxation * (fitted[k] - w[k]), low[k]), high[k])
            w[k] = relaxed if b[k] == 0 else fitted[k]
        for k in range(p):
            W[k, j] = w[k]
    return move


@kernel
def lassos(R: Array, first: int, alphas: Array, scaled: bool, B: Array, factor: Array) -> None:
    """Fill row ``k`` of ``B`` with the lasso of column ``first + k`` at the penalty ``alphas[k]``.

    If ``scaled``, each penalty is replaced by itself times the residual deviation that it leaves.
    """
    p = len(R)
    fitted, excess, low, high = np.empty(p), np.empty(p), np.empty(p), np.empty(p)
    active = np.empty(p, np.intp)
    for row in range(len(B)):
        j, b, chance, m = first + row, B[row], alphas[row], 0
        while True:
            for k in range(p):
                low[k], high[k] = R[j, k] - alphas[row], R[j, k] + alphas[row]
            low[j], high[j] = -np.inf, np.inf
            for _ in range(_MOST_GROWTHS_ALONE):
                kept = _regress(R, low, high, b, active, m, 0.0, fitted, factor)
                for k in range(p):
                    outside = max(low[k] - fitted[k], fitted[k] - high[k]) - _ON_THE_BOX
                    excess[k] = outside if b[k] == 0 else 0.0
                m = _admit(excess, active, kept)
                if m == kept:
                    break
            left = 1.0
            for k in active[:m]:
                left += b[k] * (fitted[k] - 2 * R[j, k])
            following = chance * np.sqrt(max(left, _LEAST_VARIANCE))  # It falls to a fixed point.
            if not (scaled and following < _SETTLED * alphas[row]):
                break
            alphas[row] = following


@_step
def _slack(rest: float) -> float:
    """The squared error in a column with ``rest`` of its variance left that keeps W definite."""
    return _SLACK * rest * rest * rest if rest > _NEARLY_DEPENDENT else 0.0


@_step
def _admit(excess: Array, active: Indices, m: int) -> int:
    """Append the positions of largest positive ``excess`` to the first ``m`` of ``active``.

    Correlated columns all leave the box together, and a few of them bring the others back. So
    the set at most doubles.
    """
    level = 0.0
    for _ in range(_MOST_RAISES):
        count, total = 0, 0.0
        for k in range(len(excess)):
            count += excess[k] > level
            total += excess[k] if excess[k] > level else 0.0
        if count <= max(m, _FEW):
            break
        level = _JUST_BELOW * total / count  # Their mean, which equal ones must pass.
    for k in range(len(excess)):
        if excess[k] > level:
            active[m] = k
            m += 1
    return m


@_step
def _regress(
    W: Array,
    low: Array,
    high: Array,
    b: Array,
    active: Indices,
    m: int,
    slack: float,
    fitted: Array,
    factor: Array | None,
) -> int:
    """Improve ``b`` on the first ``m`` of ``active``, and set ``fitted`` to ``Wb``.

    Those that stay nonzero are kept in ``active``, and counted. Coordinate descent goes on until
    an epoch's squared steps are small, and below ``slack``. It gives way to a linear solve when it
    is slow, and at once if ``slack`` is 0.
    """
    G, order = np.empty((m, m)), np.empty(m, np.intp)
    for a in range(m):
        total, order[a] = 0.0, a
        for c in range(m):
            G[a, c] = entry = W[np.uintp(active[a]), np.uintp(active[c])]
            total += entry * b[np.uintp(active[c])]
        fitted[a] = total
    patience = 6 + m // 4 if slack else 2  # About the cost of a factorisation, in epochs.
    goal, state = _ROUNDING * m, 1
    for epoch in range(_MOST_SOLVES * patience):
        moved, state = 0.0, shuffle(order, m, state)
        for turn in range(m):
            a = order[turn]
            k = active[a]
            others = fitted[a] - b[k]
            new = min(max(others, low[k]), high[k]) - others
            if new != b[k]:
                step, b[k] = new - b[k], new
                moved += step * step
                for c in range(m):
                    fitted[c] += step * G[a, c]
        if not goal < moved < _DIVERGED:
            break
        if epoch == 0:
            goal = max(goal, min(moved * _REDUCTION, slack))
        if factor is not None and epoch % patience == patience - 1:
            square = _solve_face(G, low, high, b, active, fitted, factor)
            goal = max(goal, _SOLVE_ROUNDING * m * square)
    kept = 0
    for a in range(m):
        if b[active[a]] != 0:
            active[kept] = active[a]
            kept += 1
    _fit(W, b, active, kept, fitted)
    return kept


@_step
def _fit(W: Array, b: Array, active: Indices, m: int, fitted: Array) -> None:
    """Set ``fitted`` to ``Wb``, where the first ``m`` of ``active`` are the nonzero entries."""
    for k in range(len(W)):
        fitted[k] = 0.0
    for a in range(0, m, 4):  # Four rows in one pass, the last of them filled up with zeros.
        i0, i1 = active[a], active[min(a + 1, m - 1)]
        i2, i3 = active[min(a + 2, m - 1)], active[min(a + 3, m - 1)]
        b0, b1, b2, b3 = b[i0], b[i1] * (i1 != i0), b[i2] * (i2 != i1), b[i3] * (i3 != i2)
        for k in range(len(W)):
            fitted[k] += b0 * W[i0, k] + b1 * W[i1, k] + b2 * W[i2, k] + b3 * W[i3, k]


@kernel
def _solve_face(
    G: Array, low: Array, high: Array, b: Array, active: Indices, Gb: Array, factor: Array
) -> float:
    """Move ``b`` to the optimum that its signs allow, dropping each entry that reaches zero.

    At the first column that depends on those before it, the step follows that dependence. ``Gb``
    is kept up to date, and the result is ``‖b‖²``.
    """
    face, L, y = np.empty(len(G), np.intp), factor[: G.size].reshape(G.shape), np.empty(len(G))
    m, valid, square = 0, 0, 0.0
    for a in range(len(G)):
        if b[active[a]] != 0:
            face[m] = a
            m += 1
    while m:
        # Cholesky's method by rows, of which the first `valid` stand from before the last drop.
        # The diagonal of L holds reciprocals.
        size, regular = valid, True
        while size < m and regular:
            for c in range(size + 1):
                total = G[face[size], face[c]]
                for i in range(c):
                    total -= L[size, i] * L[c, i]
                regular = total > _DEPENDENT
                L[size, c] = total * L[c, c] if c < size else 1 / np.sqrt(max(total, _DEPENDENT))
            size += 1
        for a in range(size):  # Solve forwards.
            k = active[face[a]]
            total = (low[k] if b[k] > 0 else high[k]) - Gb[face[a]]
            for i in range(a):
                total -= L[a, i] * y[i]
            y[a] = total * L[a, a]
        # Solve backwards for the step y. The entry `valid` is the first to reach zero, after this
        # `share` of it. If none does, it is the last, which is dropped if it is dependent.
        share, valid, square = 1.0, size - 1, 0.0
        for a in range(size - 1, -1, -1):
            y[a] = solved = y[a] * L[a, a]
            for i in range(a):
                y[i] -= L[a, i] * solved
            k = active[face[a]]
            if 0 <= -b[k] / solved < share and low[k] < high[k]:
                share, valid = -b[k] / solved, a
        for a in range(size):
            k, row = active[face[a]], face[a]
            step = -b[k] if a == valid and share < 1 else share * y[a]
            b[k] += step
            square += b[k] * b[k]
            for i in range(len(G)):
                Gb[i] += step * G[row, i]
        if share == 1 and regular:
            break
        m -= 1
        for a in range(valid, m):
            face[a] = face[a + 1]
    return square
