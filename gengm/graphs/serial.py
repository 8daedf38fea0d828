"""Rows that are not independent: the blocks that they come in, and what they are worth."""

import math

import numpy as np
from scipy import fft, special

from gengm._support.types import Array, Indices
from gengm.graphs.sums import without_each
from gengm.numerics.linalg import eigen, scales
from gengm.numerics.regression import DEPENDENT

FEWEST_ROWS = 5  # What the slowest of series is worth: a random walk, however long.
SERIAL_LEVEL = 0.01
_MOST_PARTS = 100  # Each is left out in turn, and more of them would tell an error no better.
_MOST_GUESSED = 60  # Blocks of adjacent rows. Fewer and longer ones depend less on each other.
_MOST_COLUMNS = 200  # So many speak for all.
_NEGLIGIBLE = 0.1  # A variance that is inflated by a smaller share is left as it is.
_CHANCE = 0.001  # That of taking independent rows for dependent ones.
_SPACING = 1.25  # The shortest block, over the lag at which rows cease to be alike.
_FADED = 0.1  # The share of the first autocorrelation at which rows no longer count as alike.


class SerialCorrelationWarning(UserWarning):
    """Adjacent rows are alike, and so count as fewer independent ones."""


def serial_p_values(columns: Array) -> Array:
    """Those of the test that each of the centred ``columns`` does not follow its last row."""
    lengths = scales(np.einsum("ij,ij->j", columns, columns))
    first = np.einsum("ij,ij->j", columns[1:], columns[:-1]) / lengths**2
    return special.ndtr(-first * math.sqrt(len(columns)))


def alike_columns(columns: Array) -> Indices:
    """The unit ``columns`` that follow their last row, or all of them unless two stand out.

    One that only rises or only falls is what the rows were sorted by, and is left out.
    """
    p, ranked = columns.shape[1], np.sort(p_values := serial_p_values(columns))
    passed = ranked <= SERIAL_LEVEL * np.arange(1, p + 1) / p  # Benjamini and Hochberg.
    found = np.flatnonzero(p_values <= ranked[passed].max(initial=-1.0))
    found = found if len(found) > 1 else np.arange(p)
    found = found[:: 1 + len(found) // _MOST_COLUMNS]
    rises, falls = columns[1:] > columns[:-1], columns[1:] < columns[:-1]
    return np.intersect1d(found, np.flatnonzero(rises.any(axis=0) & falls.any(axis=0)))


def adjacent_blocks(columns: Array) -> Indices | None:
    """A block for each row, if adjacent rows of the unit ``columns`` (n, p) are alike.

    The cuts fall where the rows change most, so they part subjects that no one has named.
    """
    at = alike_columns(columns)
    alike = columns if len(at) == columns.shape[1] else columns[:, at]
    if alike.shape[1] < 2 or not _are_dependent(alike):
        return None
    n, rho = len(alike), _autocorrelation(alike)
    reach = max(1 + int(np.argmin(np.append(rho, -1) > _FADED * rho[0])), n // _MOST_GUESSED, 2)
    # The means over the last and the next few rows differ most at the start of a new subject.
    width = max(reach // 4, 1)
    totals = np.vstack([np.zeros(alike.shape[1]), alike.cumsum(axis=0)])
    at = np.arange(width, n - width + 1)
    jumps = ((totals[at + width] - 2 * totals[at] + totals[at - width]) ** 2).sum(axis=1)
    is_free, starts = np.ones(n + 1, dtype=bool), np.zeros(n, dtype=np.intp)
    spacing = min(math.ceil(_SPACING * reach), n // 3)
    is_free[:spacing] = is_free[n + 1 - spacing :] = False
    for cut in at[np.argsort(-jumps, kind="stable")]:
        if is_free[cut]:
            starts[cut], is_free[cut - spacing + 1 : cut + spacing] = 1, False
    return starts.cumsum()


def _are_dependent(columns: Array) -> bool:
    """Whether the rows are alike by more than chance or sorting would make them, and it matters.

    A sort by some score orders one direction, so the slowest one is taken out.
    """
    lagged = columns[1:].T @ columns[:-1]
    others = eigen(lagged + lagged.T)[1][:, :-1]
    moments, first = others.T @ (columns.T @ columns) @ others, np.vdot(others, lagged @ others)
    if moments.trace() <= DEPENDENT * len(lagged):
        return False
    error = np.linalg.norm(moments) / math.sqrt(len(columns))
    if special.ndtr(-first / error) > _CHANCE:
        return False
    rho = _autocorrelation(columns @ others)
    return bool(2 * np.sum(rho[np.logical_and.accumulate(rho > 0)] ** 2) > _NEGLIGIBLE)  # Bartlett.


def _autocorrelation(columns: Array) -> Array:
    """That of all ``columns`` together, at the lags from 1 to half of their length."""
    size = fft.next_fast_len(2 * len(columns), real=True)
    power = (np.abs(fft.rfft(columns, size, axis=0)) ** 2).sum(axis=1)
    products = fft.irfft(power, size)
    return products[1 : len(columns) // 2 + 1] / products[0]


def parts_of(blocks: Indices) -> list[Indices]:
    """The rows of each block. Where blocks are very many, several share a part."""
    labels = np.unique(blocks, return_inverse=True)[1] % _MOST_PARTS
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


def effective_rows(standardised: Array, blocks: Indices) -> float:
    """How many independent rows would give correlations as steady as these ``blocks`` do.

    It is the jackknife's figure for the columns in which a block's rows are most alike.
    """
    by_block = np.nan_to_num(standardised[np.argsort(blocks, kind="stable")])
    at = alike_columns(by_block)
    rows = standardised[:, at] if len(at) > 1 else standardised[:, :_MOST_COLUMNS]
    upper = np.triu_indices(rows.shape[1], 1)
    replicates = np.array([R[upper] for R in without_each(rows, parts_of(blocks))])
    z = np.arctanh(np.clip(replicates, DEPENDENT - 1, 1 - DEPENDENT))
    variance = (len(z) - 1) * z.var(axis=0).mean()
    return max(3 + 1 / max(variance, DEPENDENT), FEWEST_ROWS)
