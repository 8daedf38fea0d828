"""The loop that gives each pair its partial correlation, and sums the rows' shares of its error.

Of the two ends, let ``a`` be the one that its neighbours explain less.

1. Given its other neighbours, ``a`` depends on no column but perhaps ``b``. So the correlation
   ``r`` of the pair given those is zero exactly if the pair is no edge. The neighbours of ``b``
   stay free, which keeps the power at a hub.
2. But ``b`` may stand in for a neighbour that ``a`` has missed. So the likeliest of b's neighbours,
   the guard, is held fixed too.
3. The partial correlation given all columns is ``w = r·√s``, where ``s`` is the share of b's
   variance that its remaining neighbours then leave.
"""

from typing import NamedTuple

import numpy as np

from gengm._support.kernels import inner_kernel, kernel
from gengm._support.types import Array, Indices, Mask
from gengm.graphs.neighbours import LEFT
from gengm.numerics.regression import DEPENDENT

OPEN = -1  # A guard that is yet to be chosen.
_NEAR_ONE = 1 - 1e-12


class Rows(NamedTuple):
    """What the rows' shares are made of. Only pairs with a ``doubtful`` end get them.

    ``values`` (p, n) are standardised, with zeros where ``seen`` is 0. They have the correlations
    ``own``, and one row's product moves a measured correlation by ``factor``. Those three are empty
    where the measured correlations are the plain ones of complete rows.
    """

    doubtful: Mask
    values: Array = np.empty((0, 0))
    seen: Array = np.empty((0, 0))
    own: Array = np.empty((0, 0))
    factor: Array = np.empty((0, 0))


class Found(NamedTuple):
    """For each pair: ``w``, the ``variance`` of its Fisher's z from one Gaussian row, the number
    of columns that were ``given``, and the sums of the ``squares`` and ``fourths`` of the shares.
    """

    weight: Array
    variance: Array
    given: Array
    squares: Array
    fourths: Array


def given_all(R: Array, ends: Indices) -> Found:
    """What `condition` finds if each end brings all columns, but for the shares."""
    count, K = ends.shape[1], np.linalg.inv(R + DEPENDENT * np.eye(len(R)))
    lengths = np.sqrt(np.abs(K.diagonal()))  # Without a block, R may be indefinite.
    weight = np.clip(-K[*ends] / lengths[ends].prod(axis=0), -_NEAR_ONE, _NEAR_ONE)
    return Found(weight, np.ones(count), np.full(count, len(R) - 2.0), *np.zeros((2, count)))


@kernel
def condition(
    R: Array,
    ends: Indices,
    members: Indices,
    degrees: Indices,
    guards: Indices,
    rows: Rows,
    found: Found,
) -> None:
    """Fill in ``found``, which holds zeros, for the pairs ``ends`` (2, ·), and any open ``guards``.

    Each end brings the first of its ``members``, as many as ``degrees`` (2, ·) says.
    """
    most = 2 * members.shape[1] + 2
    at, M, residuals = np.empty(most, np.intp), np.empty((most, most)), np.empty((most, 3))
    is_listed, is_fixed = np.zeros(len(R), np.bool_), np.empty(most, np.bool_)
    shares, work = np.empty(rows.values.shape[1]), np.empty((3, rows.values.shape[1]))
    for k in range(ends.shape[1]):
        # The order is a, b, the neighbours of a, and from `rest` on those of b alone.
        a, b = at[0], at[1] = ends[0, k], ends[1, k]
        is_listed[a] = is_listed[b] = True
        rest = _extend(at, 2, members[a], degrees[0, k], is_listed)
        size = _extend(at, rest, members[b], degrees[1, k], is_listed)
        for i in range(size):
            is_listed[at[i]] = is_fixed[i] = False
            for j in range(size):
                M[i, j] = R[at[i], at[j]]

        for c in range(2, rest):
            _hold_fixed(M, size, c, is_fixed)
        if rest < size:
            if guards[k] == OPEN:
                guards[k] = _likeliest(M, rest, size)
            _hold_fixed(M, size, guards[k], is_fixed)
        found.given[k], found.variance[k] = rest - 2 + (rest < size), np.inf
        if min(M[0, 0], M[1, 1]) <= LEFT or M[0, 1] ** 2 > M[0, 0] * M[1, 1] * (1 + LEFT):
            continue
        r = max(min(M[0, 1] / np.sqrt(M[0, 0] * M[1, 1]), _NEAR_ONE), -_NEAR_ONE)
        for c in range(2):
            _residual(M, size, c, is_fixed, residuals, c)

        _hold_fixed(M, size, 0, is_fixed)
        before = M[1, 1]
        if before <= LEFT:  # The ends are copies of each other.
            found.weight[k], found.variance[k] = r, 1.0
            continue
        for c in range(rest, size):
            if not is_fixed[c]:
                _hold_fixed(M, size, c, is_fixed)
        if M[1, 1] <= LEFT:
            continue
        s = M[1, 1] / before
        w = found.weight[k] = r * np.sqrt(s)
        spread = s * (1 - r * r) ** 2 + w * w * (1 - s) * (2 - r * r)
        found.variance[k] = spread / (1 - w * w) ** 2

        if rows.doubtful[a] or rows.doubtful[b]:
            _residual(M, size, 1, is_fixed, residuals, 2)
            if len(rows.factor):
                _shares_by_entry(rows, at, size, residuals, r, w, np.sqrt(s), shares)
            else:
                _shares_by_residual(rows, at, size, residuals, r, w, np.sqrt(s), shares, work)
            squares = fourths = 0.0
            for i in range(len(shares)):
                squares += shares[i] ** 2
                fourths += shares[i] ** 4
            found.squares[k], found.fourths[k] = squares, fourths


@inner_kernel
def _extend(at: Indices, size: int, members: Indices, count: int, is_listed: Mask) -> int:
    """Append the first ``count`` of the ``members`` that are not listed, and give the new size."""
    for j in range(count):
        if not is_listed[members[j]]:
            at[size], is_listed[members[j]] = members[j], True
            size += 1
    return size


@inner_kernel
def _hold_fixed(M: Array, size: int, c: int, is_fixed: Mask) -> None:
    """Regress the free columns on ``c``, unless nothing is left of it.

    The row of a free column then holds its covariance with the free, and its slope on the fixed.
    """
    pivot, is_fixed[c] = 1 / M[c, c] if M[c, c] > LEFT else 0.0, True
    for i in range(size):
        if not is_fixed[i]:
            slope = M[i, c] * pivot
            for j in range(size):
                M[i, j] -= slope * M[c, j]
            M[i, c] = slope


@inner_kernel
def _likeliest(M: Array, first: int, size: int) -> int:
    """The column from ``first`` on that says most of column 0."""
    best, most = first, 0.0
    for c in range(first, size):
        if M[c, c] > LEFT and M[0, c] ** 2 > most * M[c, c]:
            best, most = c, M[0, c] ** 2 / M[c, c]
    return best


@inner_kernel
def _residual(M: Array, size: int, c: int, is_fixed: Mask, out: Array, place: int) -> None:
    """The combination of the columns that is what the fixed ones leave of ``c``, at variance 1."""
    scale = 1 / np.sqrt(M[c, c])
    for j in range(size):
        out[j, place] = -M[c, j] * scale if is_fixed[j] else 0.0
    out[c, place] = scale


@inner_kernel
def _slope(
    x: tuple[float, float, float], y: tuple[float, float, float], r: float, w: float, root: float
) -> float:
    """The derivative of Fisher's z of ``w`` along the covariance ``(x·yᵀ + y·xᵀ)/2``.

    Each triple holds the residuals of a and of b in step 2, and that of b in step 3.
    """
    of_r = (x[0] * y[1] + x[1] * y[0] - r * (x[0] * y[0] + x[1] * y[1])) / 2
    of_s = x[2] * y[2] - (x[1] - r * x[0]) * (y[1] - r * y[0]) * (1 / (1 - r * r))
    return (root * of_r + w / 2 * of_s) * (1 / (1 - w * w))


@inner_kernel
def _unmasked(share: float, x: float, y: float, weight: float) -> float:
    """What leaving a row out would do. A far row pulls the fit to itself, and hides its share."""
    return share / np.sqrt(max((1 - weight * x * x) * (1 - weight * y * y), LEFT))


@inner_kernel
def _shares_by_residual(
    rows: Rows,
    at: Indices,
    size: int,
    residuals: Array,
    r: float,
    w: float,
    root: float,
    shares: Array,
    work: Array,
) -> None:
    """Each row's share, where all correlations are plain, for ``size`` steps a row."""
    u, v, f, weight = work[0], work[1], work[2], 1 / len(shares)
    for i in range(len(shares)):
        u[i] = v[i] = f[i] = 0.0
    for c in range(size):
        z, in_u, in_v, in_f = rows.values[at[c]], residuals[c, 0], residuals[c, 1], residuals[c, 2]
        for i in range(len(shares)):
            u[i] += in_u * z[i]
            v[i] += in_v * z[i]
            f[i] += in_f * z[i]
    for i in range(len(shares)):
        row = u[i], v[i], f[i]
        shares[i] = _unmasked(weight * _slope(row, row, r, w, root), u[i], v[i], weight)


@inner_kernel
def _shares_by_entry(
    rows: Rows,
    at: Indices,
    size: int,
    residuals: Array,
    r: float,
    w: float,
    root: float,
    shares: Array,
) -> None:
    """Each row's share as the sum of those in all the correlations, for ``size²`` steps a row."""
    for i in range(len(shares)):
        shares[i] = 0.0
    for c in range(size):
        x, has_x = rows.values[at[c]], rows.seen[at[c]]
        of_c = residuals[c, 0], residuals[c, 1], residuals[c, 2]
        for d in range(c):
            y, has_y = rows.values[at[d]], rows.seen[at[d]]
            of_d = residuals[d, 0], residuals[d, 1], residuals[d, 2]
            slope = 2 * _slope(of_c, of_d, r, w, root) * rows.factor[at[c], at[d]]
            half = slope * rows.own[at[c], at[d]] / 2
            for i in range(len(shares)):
                squares = x[i] * x[i] * has_y[i] + y[i] * y[i] * has_x[i]
                shares[i] += slope * x[i] * y[i] - half * squares
    x, y, weight = rows.values[at[0]], rows.values[at[1]], 1 / len(shares)
    for i in range(len(shares)):
        shares[i] = _unmasked(shares[i], x[i], y[i], weight)
