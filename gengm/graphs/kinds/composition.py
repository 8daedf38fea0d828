"""The correlations of log abundances, of which only the ratios within each row are known.

With C the covariance of the centred log-ratios, that of the logarithms is C + a·1ᵀ + 1·aᵀ for some
vector a, which no data can tell. As in SparCC (Friedman and Alm, 2012), it is taken to be the one
that leaves most pairs uncorrelated.
"""

import numpy as np

from gengm._support.types import Array
from gengm.numerics.linalg import correlation, scales

_MOST_STEPS, _SETTLED = 200, 1e-4
_CLEAR = 2.0  # A correlation of this many standard errors has half the say of one that is zero.
_NEARLY_WHOLE = 0.1  # Other numbers are a quarter from a whole one, on average.
_LEAST_SHARE = 0.05  # The variance of a logarithm is at least this share of its log-ratio's.


def log_ratios(values: Array) -> Array:
    """The centred log-ratios of counts or shares (n, p). Negative values show logarithms."""
    if (values < 0).any():
        return _centred(values)[0]
    if not (values == 0).any():
        return _centred(np.log(values))[0]
    positive = np.where(values > 0, values, np.inf)
    if (counts := _as_counts(values, positive.min(axis=1, keepdims=True))) is None:
        return _centred(np.log(np.maximum(values, positive.min(axis=0) / 2)))[0]
    return _without_depth(*_centred(np.log(counts + 0.5)))


def _as_counts(values: Array, least: Array) -> Array | None:
    """The counts that ``values`` are, or are the shares of: whole multiples of a row's least."""
    if not (values % 1 > 0).any():
        return values
    counts = values / least
    small = counts[(counts > 1.01) & (counts < 10.5)]
    return counts if small.size and np.abs(small - small.round()).mean() < _NEARLY_WHOLE else None


def _centred(logs: Array) -> tuple[Array, Array]:
    """``logs`` less the level of their row, and those levels, (n, 1)."""
    # About their columns' means, the cells that a row has tell its level as well as all would.
    levels = np.nanmean(logs - np.nanmean(logs, axis=0), axis=1, keepdims=True)
    return logs - levels, levels - levels.mean()


def _without_depth(ratios: Array, levels: Array) -> Array:
    """``ratios`` less what the depth of their row explains.

    A zero cannot fall with the depth as other counts do, so rare parts would move together.
    """
    shared = np.nanmean((ratios - np.nanmean(ratios, axis=0)) * levels, axis=0)
    variances = np.nanvar(ratios, axis=0)
    by_itself = (variances - variances.mean()) / len(variances)  # A part is in its row's level.
    return ratios - levels * (shared - by_itself) / scales(levels.var()) ** 2


def behind(C: Array, rows: int) -> Array:
    """The covariance of the logarithms, from ``C`` (p, p), which rests on so many ``rows``."""
    a, variances = np.zeros(len(C)), C.diagonal()
    for _ in range(_MOST_STEPS):
        S = C + a[:, None] + a
        says = 1 / (1 + rows * correlation(S) ** 2 / _CLEAR**2) / S.diagonal()
        np.fill_diagonal(says, 0.0)
        step = (says * S).sum(axis=1) / says.sum(axis=1) / 2  # The other end takes the other half.
        a, last = np.maximum(a - step, (_LEAST_SHARE - 1) * variances / 2), a
        if (np.abs(a - last) < _SETTLED * variances).all():
            break
    return C + a[:, None] + a
