"""The regression of each row on the one before it, where each subject has its own mean.

A subject's mean is estimated from the same rows, and so holds their noise. That pulls the lags of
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
from gengm.graphs.serial import parts_of
from gengm.graphs.temporal.diary import Diary
from gengm.numerics.linalg import cholesky

LEAST_PARTS = 30  # With fewer subjects, the jackknife leaves out stretches of their series.
MOST_ROUNDS, SETTLED = 500, 1e-9


class _Sums(NamedTuple):
    """The ``products`` of the centred rows ``[before, after]``, and their degrees of freedom.

    ``pulls[k]`` counts the pairs of rows that lie k + 1 steps apart, each over its subject's rows.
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
        both = pd.DataFrame(np.hstack([diary.values[rows - 1], diary.values[rows]]))
        centred = (both - both.groupby(subjects).transform("mean")).to_numpy()
        spread = np.sqrt((centred[:, :p] ** 2).sum(axis=0) / free)
        unit = centred / np.tile(np.where(spread > 0, spread, 1), 2)
        pairs = diary.pairs_by_lag(rows)
        sizes = np.maximum(pairs[:, 0], 1)

        def sums(at: Indices) -> _Sums:
            shares = np.bincount(subjects[at], minlength=len(sizes)) / sizes
            pulls = shares / sizes @ pairs[:, 1:]
            return _Sums(unit[at].T @ unit[at], len(at) - shares.sum(), pulls)

        whole = sums(np.arange(len(rows)))
        if cholesky(whole.products - 1e-9 * free * np.eye(2 * p)) is None:
            raise Refusal(
                "A column is constant within every subject, or follows exactly from the others or "
                "from the row before, as a counter does. Drop it."
            )
        slopes, noise = _fit(whole)
        if _persistence(slopes) >= 1:
            raise Refusal(
                "The series drift, or are too short for their lags to be told from their means. "
                "Take out the trends, or use fewer columns."
            )
        parts = _parts(subjects)
        moved = np.array([_fit(whole.less(sums(at)), slopes)[0] for at in parts])
        classical = np.outer(linalg.inv(whole.products[:p, :p]).diagonal(), noise.diagonal())
        errors = np.sqrt(np.maximum(classical, (len(parts) - 1) * moved.var(axis=0)))
        residuals = unit[:, p:] - unit[:, :p] @ slopes
        return cls(rows, slopes, errors, len(parts) - 1, noise, residuals, spread)


def _parts(subjects: Indices) -> list[Indices]:
    if len(np.unique(subjects)) >= LEAST_PARTS:
        return parts_of(subjects)
    return np.array_split(np.arange(len(subjects)), min(LEAST_PARTS, len(subjects)))


def _fit(sums: _Sums, start: Array | None = None) -> tuple[Array, Array]:
    """The slopes that allow for their own bias, and the covariance of what they leave."""
    p = len(sums.products) // 2
    inverse, cross = linalg.inv(sums.products[:p, :p]), sums.products[:p, p:]
    slopes = inverse @ cross if start is None else start
    for _ in range(MOST_ROUNDS):
        stable = slopes / max(1.0, _persistence(slopes))  # Or the correction would feed on itself.
        left = np.vstack([-stable, np.eye(p)])
        noise = left.T @ sums.products @ left / sums.free
        last, slopes = slopes, inverse @ (cross + series(sums.pulls, stable.T) @ noise)
        if not SETTLED < np.abs(slopes - last).max() < 1 / SETTLED:
            break
    return slopes, noise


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
