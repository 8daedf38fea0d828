"""One column's regression from second moments, with its fitted covariances held in a box.

Given ``W`` with a unit diagonal, find ``b`` such that ``low ≤ Wb ≤ high``, with ``Wb`` at ``low``
where ``b > 0`` and at ``high`` where ``b < 0``. For the box ``s ∓ α`` these are the optimality
conditions of the lasso ``bᵀWb/2 − sᵀb + α‖b‖₁``. Every kernel returns its multiplications.
"""

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices

# Descent stops when an epoch's squared steps have fallen to this share of the first epoch's.
_REDUCTION = 3e-3
_ROUNDING = 1e-31  # A squared step that is only rounding.
_DEPENDENT = 1e-12  # The variance left to a column that others determine.
_MOST_FACTORISATIONS = 30


@kernel
def combine(W: Array, b: Array, active: Indices, fitted: Array) -> int:
    """Set ``fitted`` to ``Wb``, four rows at a time; ``b`` is zero off ``active``."""
    p, m = len(fitted), len(active)
    fitted[:] = 0.0
    for a in range(0, m - 3, 4):
        r0, r1, r2, r3 = W[active[a]], W[active[a + 1]], W[active[a + 2]], W[active[a + 3]]
        b0, b1, b2, b3 = b[active[a]], b[active[a + 1]], b[active[a + 2]], b[active[a + 3]]
        for k in range(p):
            fitted[k] += b0 * r0[k] + b1 * r1[k] + b2 * r2[k] + b3 * r3[k]
    for a in range(m - m % 4, m):
        r0, b0 = W[active[a]], b[active[a]]
        for k in range(p):
            fitted[k] += b0 * r0[k]
    return m * p


@kernel
def keep_nonzero(b: Array, active: Indices, m: int) -> int:
    """Drop the zeros of ``b`` from the first ``m`` of ``active``, and count the rest."""
    kept = 0
    for a in range(m):
        active[kept] = active[a]
        kept += b[active[a]] != 0
    return kept


@kernel
def admit(excess: Array, active: Indices, m: int) -> int:
    """Append the positions of largest positive ``excess`` to the first ``m`` of ``active``.

    Correlated columns all leave the box together, and a few of them bring the others back. So
    the set at most doubles.
    """
    room, level, top = max(m, 12), 0.0, 0.0
    if _count_above(excess, 0.0) > room:
        for value in excess:
            top = max(top, value)
        for _ in range(7):
            middle = (level + top) / 2
            level, top = (middle, top) if _count_above(excess, middle) > room else (level, middle)
    for k in range(len(excess)):
        if excess[k] > level:
            active[m] = k
            m += 1
    return m


@kernel
def _count_above(values: Array, level: float) -> int:
    count = 0
    for k in range(len(values)):
        count += values[k] > level
    return count


@kernel
def regress(W: Array, low: Array, high: Array, b: Array, active: Indices, slack: float) -> int:
    """Improve ``b`` on ``active`` until an epoch's squared steps are small, and below ``slack``.

    Coordinate descent gives way to a linear solve when it is slow, and at once if ``slack`` is 0.
    """
    m = len(active)
    G, vectors = np.empty((m, m)), np.empty((4, m))
    x, fitted, lo, hi = vectors[0], vectors[1], vectors[2], vectors[3]
    for a in range(m):
        x[a], lo[a], hi[a] = b[active[a]], low[active[a]], high[active[a]]
        row = W[active[a]]
        for c in range(m):
            G[a, c] = row[np.uintp(active[c])]
    _multiply(G, x, fitted)
    order, state = np.arange(m), np.uint64(1)
    patience = 6 + m // 4 if slack else 2  # About the cost of a factorisation, in epochs.
    work, goal = 2 * m * m, _ROUNDING * m
    for epoch in range(patience * _MOST_FACTORISATIONS):
        # A fixed order is far slower than a random one when the columns share a factor.
        for a in range(m - 1, 0, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = ((state >> np.uint64(32)) * np.uint64(a + 1)) >> np.uint64(32)
            order[a], order[other] = order[other], order[a]
        moved = 0.0
        for turn in range(m):
            a = order[turn]
            rest = fitted[a] - x[a]
            new = min(max(rest, lo[a]), hi[a]) - rest
            if new != x[a]:
                step, x[a] = new - x[a], new
                moved += step * step
                for c in range(m):
                    fitted[c] += step * G[a, c]
                work += m
        if not goal < moved < 1e30:
            break
        if epoch == 0:
            goal = max(goal, min(moved * _REDUCTION, slack))
        if epoch % patience == patience - 1:
            work += _solve_face(G, lo, hi, x)
            _multiply(G, x, fitted)
            goal = max(goal, 1e3 * _ROUNDING * m * np.sum(x * x))
    for a in range(m):
        b[active[a]] = x[a]
    return work


@kernel
def _multiply(G: Array, x: Array, product: Array) -> None:
    for a in range(len(x)):
        total = 0.0
        for c in range(len(x)):
            total += G[a, c] * x[c]
        product[a] = total


@kernel
def _solve_face(G: Array, lo: Array, hi: Array, x: Array) -> int:
    """Move ``x`` to the optimum that its signs allow, dropping each entry that reaches zero.

    At the first column that depends on those before it, the step follows that dependence.
    """
    face = np.arange(len(x))
    m, work, valid = keep_nonzero(x, face, len(x)), 0, 0
    L, y, fitted = np.empty((m, m)), np.empty(m), np.empty(len(x))
    while m:
        size, regular = valid, True
        while size < m and regular:  # Cholesky's method by rows: those before a dropped one stand.
            for c in range(size + 1):
                total = G[face[size], face[c]]
                for k in range(c):
                    total -= L[size, k] * L[c, k]
                regular = total > _DEPENDENT
                L[size, c] = total * L[c, c] if c < size else 1 / np.sqrt(max(total, _DEPENDENT))
            size += 1
        work += (size**3 - valid**3) // 6 + 2 * len(x) ** 2
        _multiply(G, x, fitted)
        for a in range(size):
            total = (lo[face[a]] if x[face[a]] > 0 else hi[face[a]]) - fitted[face[a]]
            for k in range(a):
                total -= L[a, k] * y[k]
            y[a] = total * L[a, a]
        for a in range(size - 1, -1, -1):
            y[a] *= L[a, a]
            solved = y[a]
            for k in range(a):
                y[k] -= L[a, k] * solved
        share, valid = 1.0, size - 1
        for a in range(size):
            if 0 <= -x[face[a]] / y[a] < share and lo[face[a]] < hi[face[a]]:
                share, valid = -x[face[a]] / y[a], a
        for a in range(size):
            x[face[a]] += share * y[a]
        if share < 1:
            x[face[valid]] = 0.0
        elif regular:
            break
        m -= 1
        for a in range(valid, m):
            face[a] = face[a + 1]
    return work
