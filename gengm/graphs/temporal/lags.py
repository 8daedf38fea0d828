"""The regression of each row on the one before it, where each subject has its own mean and trend.

Those are estimated from the same rows, and so hold their noise. That pulls the lags of
short series down by about 1/T (Nickell, 1981). Here the expected size of that pull is put back
into the normal equations (Breitung, Kripfganz and Hayakawa, 2022).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.data.labels import Names, quote
from gengm.graphs.serial import parts_of
from gengm.graphs.temporal.diary import Diary

LEAST_PARTS = 30  # With fewer subjects, the jackknife leaves out stretches of their series.
LONG_SERIES = 15  # From so many lags on, a subject has a trend of its own.
MOST_ROUNDS, SETTLED = 500, 1e-9
NEARLY = 0.1  # An equation that is missed by this share of a standard error is as good as solved.


class _Sums(NamedTuple):
    """The ``products`` of the centred rows ``[before, after]``, and their degrees of freedom.

    ``pulls[k]`` is how much the means and trends tie together the rows that lie k + 1 steps apart.
    """

    products: Array
    free: float
    pulls: Array

    def less(self, part: "_Sums") -> "_Sums":
        return _Sums(self.products - part.products, self.free - part.free, self.pulls - part.pulls)


@dataclass(frozen=True, eq=False)
class Lags:
    """``after ≈ before @ slopes`` (p, p) on the diary's ``rows``, with the ``noise`` covariance.

    ``errors`` are those of the slopes, on ``df`` degrees of freedom. ``spread`` is each column's
    standard deviation within subjects.
    """

    rows: Indices
    slopes: Array
    errors: Array
    df: float
    noise: Array
    residuals: Array
    spread: Array

    @classmethod
    def of(cls, diary: Diary) -> "Lags":
        """Fit the rows that follow another."""
        rows, p = diary.following(), diary.values.shape[1]
        subjects = diary.subjects[rows]
        if (free := len(rows) - len(np.unique(subjects))) < 2 * p + 5:
            raise Refusal(
                f"The lags of {p} columns take {2 * p + 5} complete rows that follow another, "
                f"beyond one for each subject, and there are {free}. Use fewer columns."
            )
        both = np.hstack([diary.values[rows - 1], diary.values[rows]])
        centred, taken = _detrended(diary, rows, both)
        spread = np.sqrt((centred[:, :p] ** 2).sum(axis=0) / (len(rows) - taken[:, 0].sum()))
        parts, sizes = _parts(subjects), np.bincount(subjects, minlength=len(taken)).clip(1)
        _require_change(centred, both, parts, diary.names)
        unit = centred / np.tile(spread, 2)

        def sums(at: Indices) -> _Sums:
            own = np.bincount(subjects[at], minlength=len(sizes)) / sizes @ taken
            return _Sums(unit[at].T @ unit[at], len(at) - own[0], own[1:])

        whole = sums(np.arange(len(rows)))
        _require_rank(whole.products, diary.names)
        slopes, noise = _fit(whole)
        if _persistence(slopes) >= 1:
            raise Refusal(
                "The series drift, or are too short for their lags to be told from their means. "
                "Use fewer columns, or the differences of the rows."
            )
        moved = np.array([_fit(whole.less(sums(at)), slopes)[0] for at in parts])
        classical = np.outer(linalg.inv(whole.products[:p, :p]).diagonal(), noise.diagonal())
        errors = np.sqrt(np.maximum(classical, (len(parts) - 1) * moved.var(axis=0)))
        residuals = unit[:, p:] - unit[:, :p] @ slopes
        return cls(rows, slopes, errors, len(parts) - 1, noise, residuals, spread)


def _detrended(diary: Diary, rows: Indices, values: Array) -> tuple[Array, Array]:
    """``values`` less each subject's mean and straight trend. Short series share one trend.

    Also each subject's sums along the diagonals of its hat matrix, from the main one on.
    """
    subjects, sizes = diary.subjects[rows], np.bincount(diary.subjects[rows])

    def totals(columns: Array, labels: Indices) -> Array:
        return pd.DataFrame(columns).groupby(labels).transform("sum").to_numpy()

    timed = np.column_stack([diary.ticks[rows], values])
    time, centred = np.hsplit(timed - totals(timed, subjects) / sizes[subjects, None], [1])
    is_long = sizes[subjects] >= LONG_SERIES
    trends = np.where(is_long, subjects, -1)
    time = time / np.sqrt(totals(time**2, trends)).clip(SETTLED)
    of_means = diary.pairs_by_lag(rows, sizes[subjects] ** -0.5)
    of_trends = diary.pairs_by_lag(rows, time[:, 0] * is_long)
    return centred - time * totals(time * centred, trends), of_means + of_trends


def _require_change(centred: Array, raw: Array, parts: list[Indices], names: Names) -> None:
    """Refuse columns that change in one of the ``parts`` at most, which gives them no error."""
    squares = np.array([(centred[at] ** 2).sum(axis=0) for at in parts])
    elsewhere = squares.sum(axis=0) - squares.max(axis=0)
    is_flat = elsewhere <= np.maximum(0.1 * squares.sum(axis=0), SETTLED**2 * (raw**2).sum(axis=0))
    if (flat := np.flatnonzero(is_flat.reshape(2, -1).any(axis=0))).size:
        raise Refusal(
            f"Column {quote(names, flat)} hardly changes within subjects, or only in one of them "
            "or along a straight line. Drop it."
        )


def _require_rank(products: Array, names: Names) -> None:
    values, vectors = np.linalg.eigh(products)
    if values[0] < SETTLED * values[-1]:
        tied = np.flatnonzero((np.abs(vectors[:, 0]) > 0.01).reshape(2, -1).any(axis=0))
        raise Refusal(
            f"Column {quote(names, tied)} follows exactly from the others here, or from the row "
            "before. Drop one."
        )


def _parts(subjects: Indices) -> list[Indices]:
    if len(np.unique(subjects)) >= LEAST_PARTS:
        return parts_of(subjects)
    return np.array_split(np.arange(len(subjects)), min(LEAST_PARTS, len(subjects)))


def _fit(sums: _Sums, start: Array | None = None) -> tuple[Array, Array]:
    """The slopes that allow for their own bias, and the covariance of what they leave.

    In short series, chance can leave their equation just without a stable solution. The rounds then
    nearly stop before they run off, and the slopes are those at which they came nearest.
    """
    p = len(sums.products) // 2
    inverse, cross = linalg.pinvh(sums.products[:p, :p]), sums.products[:p, p:]
    slopes = inverse @ cross if start is None else start
    least_step, nearest = NEARLY / np.sqrt(sums.free), None
    for _ in range(MOST_ROUNDS):
        persistence = _persistence(slopes)
        stable = slopes / max(1.0, persistence)  # Or the correction would feed on itself.
        left = np.vstack([-stable, np.eye(p)])
        noise = left.T @ sums.products @ left / sums.free
        last, slopes = slopes, inverse @ (cross + series(sums.pulls, stable.T) @ noise)
        step = np.abs(slopes - last).max()
        if persistence < 1 and step < least_step:
            least_step, nearest = step, (last, noise)
        if not SETTLED < step < 1 / SETTLED:
            break
    return nearest or (slopes, noise)


def _persistence(slopes: Array) -> float:
    """The share of a disturbance that is left after each step, in the long run."""
    return float(np.abs(np.linalg.eigvals(slopes)).max())


def series(weights: Array, B: Array) -> Array:
    """``Σ weights[k]·Bᵏ``, up to the power that vanishes."""
    total, power = np.zeros(B.shape), np.eye(len(B))
    for weight in weights:
        total += weight * power
        power = power @ B
        if not SETTLED < np.abs(power).max() < 1 / SETTLED:
            break
    return total
