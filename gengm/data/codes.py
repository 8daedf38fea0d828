"""Numbers that stand for a missing value, such as PLINK's −9."""

import warnings

import numpy as np

from gengm._support.types import Array
from gengm.data.labels import Names, quote

# A far value lies this many standard deviations of the other values beyond the nearest of them.
FAR = 3
FEWEST_OTHERS = 10


def warn_of_codes(Y: Array, names: Names, stacklevel: int) -> None:
    """Name each far value that repeats in a response of ``Y`` (n, q), which may hold NaN.

    ``stacklevel`` is that which the caller would give to a warning of its own.
    """
    found: dict[float, list[int]] = {}
    for sign, ends in (
        (1, np.fmin.reduce(Y, initial=np.inf)),
        (-1, np.fmax.reduce(Y, initial=-np.inf)),
    ):
        for k in np.flatnonzero(np.count_nonzero(ends == Y, axis=0) > 1):
            if _stands_apart(sign * Y[:, k], sign * ends[k]):
                found.setdefault(ends[k], []).append(int(k))
    for code, columns in found.items():
        warnings.warn(
            f"The value {code:g} stands {np.sum(Y[:, columns] == code)} times in response "
            f"{quote(names, columns)}, far from all other values. If it means that a value is "
            f"missing, make it NaN (--missing={code:g}).",
            stacklevel=stacklevel + 1,
        )


def _stands_apart(values: Array, lowest: float) -> bool:
    others = np.sort(values[values > lowest])
    if len(others) < FEWEST_OTHERS or others[0] == others[-1]:
        return False
    # Counts and long tails have wide steps among their other values too.
    return bool(others[0] - lowest > max(FAR * others.std(), 2 * np.diff(others).max()))
