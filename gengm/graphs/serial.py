"""How much less a table's rows say of a correlation when each resembles the one before it."""

import math
import warnings

import numpy as np
from scipy import fft, special

from gengm._support.types import Array, Indices
from gengm.data.labels import Names, quote
from gengm.numerics.linalg import eigen
from gengm.numerics.regression import DEPENDENT

_FEWEST_ROWS = 5  # What the slowest of series is worth: a random walk, however long.
_NEGLIGIBLE = 1.1  # A variance that is inflated by less is left as it is.


class SerialCorrelationWarning(UserWarning):
    """The rows are a series, and so count as fewer independent ones."""


def effective_rows(columns: Array, n: int, names: Names) -> int:
    """What ``n`` rows are worth, with a warning if less. The unit ``columns`` may hold NaN.

    By Bartlett's formula, the variance of a correlation between two independent series is
    ``(1 + 2·Σ_k ρ_k²)/n``. Here ``ρ_k`` is the mean autocorrelation of the `series`, but they
    count for no more than autoregressions that wander as much. Anything slower is a shift that
    the columns share, as between batches, and is a matter for covariates.
    """
    found, wandering = series(columns)
    if not len(found):
        return n
    filled, seen = np.nan_to_num(columns[:, found]), ~np.isnan(columns[:, found])
    sums, counts = (_lagged_products(each) for each in (filled, seen.astype(float)))
    covariances = sums / np.maximum(counts, 1)
    rho = (covariances / covariances[0]).mean(axis=1)[1 : len(columns) // 2]
    inflation = 1 + 2 * np.sum(rho[np.logical_and.accumulate(rho > 0)] ** 2)
    if (wandering := wandering + math.sqrt(2 / len(columns))) < 1:  # It errs by so much.
        inflation = min(inflation, (1 + wandering**2) / (1 - wandering**2))
    if inflation < _NEGLIGIBLE:
        return n
    worth = min(max(round(n / inflation), _FEWEST_ROWS), n)
    warnings.warn(
        f"The rows are serially correlated in columns {quote(names, found)}, so tests and "
        f"criteria count these {len(columns):,} rows as {worth:,}. The series' differences may "
        "say more. If the order of the rows means nothing, shuffle them.",
        SerialCorrelationWarning,
        stacklevel=4,
    )
    return worth


def series(columns: Array) -> tuple[Indices, float]:
    """The unit ``columns`` that wander from row to row, if two or more do, and how much."""
    n, filled = len(columns), np.nan_to_num(columns) if np.isnan(columns.sum()) else columns
    squares = np.einsum("ij,ij->j", filled, filled)
    first = np.einsum("ij,ij->j", filled[1:], filled[:-1]) / np.where(squares > 0, squares, 1.0)
    ranked = np.sort(p_values := special.ndtr(-first * math.sqrt(n)))
    passed = ranked <= 0.01 * np.arange(1, len(ranked) + 1) / len(ranked)  # Benjamini and Hochberg.
    found = np.flatnonzero(p_values <= ranked[passed].max(initial=-1.0))
    steps = np.diff(columns[:, found], axis=0)
    bends = steps[1:] * steps[:-1]
    found = found[(bends < 0).sum(axis=0) > 0.05 * np.isfinite(bends).sum(axis=0)]  # No sort key.
    if len(found) < 2:
        return found[:0], 0.0
    wandering = _wandering(columns[:, found[:: 1 + len(found) // 200]])
    needed = max(np.median(first[found]) / 2, (2 + 4 / len(found)) * math.sqrt(2 / n))
    return (found, wandering) if wandering > needed else (found[:0], 0.0)


def _wandering(columns: Array) -> float:
    """The coefficient of a typical column as an autoregression, give or take ``√(2/n)``.

    Sorting independent rows also makes neighbours alike, but it leaves this at 0. A sort by some
    score orders one direction, so the leading one is taken out. In sorted groups, a row is as
    close to the next but one as to the next, except at a few jumps, so the largest steps are cut.
    """
    filled = np.nan_to_num(columns)
    leading = eigen(filled.T @ filled)[1][:, -1]
    rest = columns - np.outer(filled @ leading, leading)
    sizes = []
    for lag in 1, 2:
        squares = np.ma.masked_invalid((rest[lag:] - rest[:-lag]) ** 2)
        cap = 4 * np.ma.median(squares, axis=0)
        sizes.append(np.ma.minimum(squares, cap).mean(axis=0).filled(0.0) + DEPENDENT / len(rest))
    return float(np.median(sizes[1] / sizes[0]) - 1)


def _lagged_products(columns: Array) -> Array:
    """Each column's sum of products with itself at the lags 0, 1, …, (n, p)."""
    size = fft.next_fast_len(2 * len(columns), real=True)
    return fft.irfft(np.abs(fft.rfft(columns, size, axis=0)) ** 2, size, axis=0)[: len(columns)]
