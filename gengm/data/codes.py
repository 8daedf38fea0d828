"""Numbers that stand for a missing value, such as PLINK's −9."""

import warnings

import numpy as np

from gengm._support.types import Array
from gengm.data.labels import Names, quote

# A far value lies this many standard deviations of the other values beyond the nearest of them,
# or else their whole range, as 9 does beside answers from 1 to 5.
FAR = 3
FEWEST_OTHERS = 10
MOST_CODES = 3  # At one end of a column, as in 97, 98 and 99 for the reasons of a missing answer.


def far_values(Y: Array) -> dict[float, list[int]]:
    """Each far value that repeats in a column of ``Y`` (n, q), with all such columns."""
    found: dict[float, list[int]] = {}
    for sign in 1, -1:
        ends = np.fmin.reduce(sign * Y, initial=np.inf)
        for k in np.flatnonzero(np.count_nonzero(sign * ends == Y, axis=0) > 1):
            for value in _far_below(sign * Y[:, k], sign):
                found.setdefault(sign * value + 0.0, []).append(int(k))
    return found


def warn_of_codes(Y: Array, names: Names, stacklevel: int) -> None:
    """Name each far value that repeats in a response of ``Y`` (n, q), which may hold NaN.

    ``stacklevel`` is that which the caller would give to a warning of its own.
    """
    for code, columns in far_values(Y).items():
        if code != round(code, 2):  # No one types such a code. It is a floor after a transform.
            continue
        warnings.warn(
            f"The value {code:g} stands {np.sum(Y[:, columns] == code)} times in response "
            f"{quote(names, columns)}, far from all other values. If it means that a value is "
            f"missing, make it NaN (--missing={code:g}).",
            stacklevel=stacklevel + 1,
        )


def is_typical(code: float) -> bool:
    """Whether people often write this number for a missing value."""
    return code < 0 or set(f"{code:g}") == {"9"}


def _far_below(values: Array, sign: int) -> list[float]:
    """The few lowest values, if they repeat and lie far below the others.

    The ``values`` are a column's times ``sign``.
    """
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for k in range(1, min(MOST_CODES, len(levels) - 2) + 1):
        others = values[values >= levels[k]]
        if counts[k - 1] < 2 or len(others) < FEWEST_OTHERS:
            break
        gap = levels[k] - levels[k - 1]
        is_far = gap >= min(FAR * others.std(), np.ptp(others))
        # Counts and long tails have wide steps among their other values too.
        step = np.diff(levels[k:]).max()
        if is_far and gap > 2 * step:
            return list(levels[:k])
        # A rating scale skips no answer, and unlike a count it ends on a common one.
        ends_a_scale = step == 1 and counts[k] >= FEWEST_OTHERS and not (levels % 1).any()
        if ends_a_scale and gap > (1 if is_typical(sign * levels[0]) else 2):
            return list(levels[:k])
    return []
