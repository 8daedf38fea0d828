"""The knots of one column's lasso path, in order, which a solver at given penalties would skip."""

from collections.abc import Iterator

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.numerics.regression import DEPENDENT


def lasso_path(R: Array, a: int, most: int) -> Iterator[tuple[float, int, int, bool]]:
    """The first ``most`` changes on the lasso path of column ``a``, computed as they are asked for.

    Each is (penalty, ``a``, the other column, whether it enters).
    """
    done = 0
    while done < most:
        asked = min(max(2 * done, 24), most)
        penalties, columns = np.empty(asked), np.empty((asked, 2), dtype=np.intp)
        count = _homotopy(R, a, penalties, columns)
        events = zip(penalties[done:count].tolist(), columns[done:count].tolist(), strict=True)
        yield from ((penalty, a, b, bool(enters)) for penalty, (b, enters) in events)
        done = asked if count == asked else most


@kernel
def _homotopy(R: Array, a: int, penalties: Array, columns: Indices) -> int:
    """Fill in the knots of the path until there is no room or no more, and count them.

    Between knots, the coefficients move along ``R_AA⁻¹·signs``, so that the active columns'
    correlations with the residual fall with the penalty. A dependent column is passed over.
    """
    p, room = len(R), len(penalties)
    slope, b, direction, rate = R[a].copy(), np.zeros(p), np.zeros(p), np.zeros(p)
    active, free = np.empty(room, np.intp), np.ones(p, dtype=np.bool_)
    L, y = np.empty((room, room)), np.empty(room)
    free[a], penalty, m, count, dropped = False, 1.0, 0, 0, -1
    while count < room:
        step, column, place = penalty, -1, -1
        for k in range(p):
            if free[k]:
                for sign in (1.0, -1.0):
                    distance, speed = max(penalty - sign * slope[k], 0.0), 1 - sign * rate[k]
                    if distance < step * speed and (k != dropped or sign * slope[k] < 0):
                        step, column = distance / speed, k
        for i in range(m):
            k = active[i]
            if b[k] * direction[k] < 0 and -b[k] / direction[k] < step:
                step, column, place = -b[k] / direction[k], k, i
        penalty -= step
        if column < 0 or penalty < 1e-10:
            break
        for k in range(p):
            slope[k] -= step * rate[k]
            b[k] += step * direction[k]
        if place < 0:
            active[m], free[column], dropped = column, False, -1
            if not _extend(R, active, L, m):
                continue
            m += 1
        else:
            b[column], direction[column], free[column], dropped, m = 0.0, 0.0, True, column, m - 1
            for i in range(place, m):
                active[i] = active[i + 1]
                _extend(R, active, L, i)
        penalties[count], columns[count, 0], columns[count, 1] = penalty, column, place < 0
        count += 1
        for i in range(m):
            total = np.sign(slope[active[i]])
            for j in range(i):
                total -= L[i, j] * y[j]
            y[i] = total / L[i, i]
        for i in range(m - 1, -1, -1):
            direction[active[i]] = solved = y[i] / L[i, i]
            for j in range(i):
                y[j] -= L[i, j] * solved
        rate[:] = 0.0
        for j in active[:m]:
            solved = direction[j]
            for k in range(p):
                rate[k] += solved * R[j, k]
    return count


@kernel
def _extend(R: Array, active: Indices, L: Array, i: int) -> bool:
    """Fill in row ``i`` of the Cholesky factor of ``R`` on ``active``, unless it is dependent."""
    total = 0.0
    for j in range(i + 1):
        total = R[active[i], active[j]]
        for k in range(j):
            total -= L[i, k] * L[j, k]
        L[i, j] = total / L[j, j] if j < i else np.sqrt(max(total, DEPENDENT))
    return total > DEPENDENT
