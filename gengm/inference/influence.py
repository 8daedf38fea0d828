"""Whether a single row decides a correlation, be it a graph's edge or a finding.

A verdict is an array of four numbers: the fall in Fisher's z, the row, and the correlation with
and without that row. It stays zero unless a row is decisive.
"""

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array
from gengm.numerics.regression import DEPENDENT

# A row decides a correlation that falls by half without it, and by this many standard errors. An
# edge or a finding needs about four, and one Gaussian row seldom moves it by one.
_STANDARD_ERRORS = 2.0


class DecisiveRowWarning(UserWarning):
    """An edge of an estimated graph, or a finding, rests on a single row of the data."""


@kernel
def judge_correlation(
    x: Array, y: Array, gain: Array, freedom: int, after: Array, found: Array
) -> None:
    """`judge` the correlation of two residuals of length 1. ``after`` (n,) is scratch space.

    ``gain`` is ``1/(1 − h)`` for each row's leverage ``h`` on what was regressed out.
    """
    r = 0.0
    for i in range(len(x)):
        r += x[i] * y[i]
    for i in range(len(x)):
        x_left, y_left = 1 - gain[i] * x[i] * x[i], 1 - gain[i] * y[i] * y[i]
        rest = (r - gain[i] * x[i] * y[i]) / np.sqrt(x_left * y_left)
        after[i] = rest if min(x_left, y_left) > 1e-14 else 0.0
    judge(r, after, freedom, found)


@kernel
def judge(r: float, after: Array, freedom: int, found: Array) -> None:
    """Keep in the verdict ``found`` the row whose removal lowers ``|r|`` most, if it is decisive.

    ``after`` (n,) holds the correlation without each row.
    """
    sign, halved = (1.0 if r > 0 else -1.0), 0
    for i in range(len(after)):
        halved += sign * after[i] < abs(r) / 2
    if halved and freedom > 0:
        row = 0
        for i in range(len(after)):
            row = i if sign * after[i] < sign * after[row] else row
        fall = np.arctanh(min(abs(r), 1 - DEPENDENT)) - np.arctanh(max(sign * after[row], 0.0))
        if fall * np.sqrt(freedom) > _STANDARD_ERRORS and fall > found[0]:
            found[0], found[1], found[2], found[3] = fall, row, r, after[row]
