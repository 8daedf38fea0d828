"""Which row of a table follows which."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.data.labels import Names
from gengm.graphs.observations import Observations

LONGEST_LAG = 200  # In steps. What a row still tells after so many is taken for nothing.
ON_GRID = 0.25  # A step may be off by this share, since prompts are not answered at once.
_NUMBER_THEM = "number the measurements and skip a number at each night, as 100·day + prompt does."


@dataclass(frozen=True, eq=False)
class Diary:
    """The complete rows ``values`` (n, p), sorted by ``subjects`` and then by their ``ticks``.

    A row follows the one above it if both have one subject, and their ticks differ by 1. That is
    one ``step`` of time.
    """

    values: Array
    subjects: Indices
    ticks: Indices
    names: Names
    step: float | pd.Timedelta

    @classmethod
    def of(cls, data: Observations) -> "Diary":
        """That of a table whose ``by`` holds each row's time. With none, the rows are in order."""
        n = len(data.values)
        subjects = np.zeros(n, np.intp) if data.subjects is None else data.subjects
        given = pd.Series(subjects).groupby(subjects).cumcount() if data.by is None else data.by
        times, unit = _as_numbers(np.asarray(given))
        _require_distinct(times, subjects, given)
        order = np.lexsort([times, subjects])
        ticks, step = _ticks(times[order], subjects[order])
        is_complete = ~np.isnan(data.values[order]).any(axis=1)
        kept = order[is_complete]
        numbers = np.unique(subjects[kept], return_inverse=True)[1]
        return cls(data.values[kept], numbers, ticks[is_complete], data.names, step * unit)

    def following(self) -> Indices:
        """The rows that follow another."""
        return 1 + np.flatnonzero((np.diff(self.subjects) == 0) & (np.diff(self.ticks) == 1))

    def pairs_by_lag(self, rows: Indices, values: Array) -> Array:
        """Each subject's sums of products of the ``values`` on ``rows`` 0, 1, … steps apart."""
        longest = 0
        counts = np.zeros((self.subjects.max() + 1, LONGEST_LAG + 1))
        for subject, at in pd.Series(rows).groupby(self.subjects[rows]).indices.items():
            ticks = self.ticks[rows[at]]
            series = np.bincount(ticks - ticks[0], values[at])
            found = signal.correlate(series, series)[len(series) - 1 :][: LONGEST_LAG + 1]
            counts[subject, : len(found)], longest = found, max(longest, len(found))
        return counts[:, :longest]


def _as_numbers(times: Any) -> tuple[Array, float | pd.Timedelta]:
    """The ``times`` as multiples of a unit, and that unit."""
    if times.dtype.kind != "M":  # NumPy's dates would pass for numbers.
        with suppress(ValueError, TypeError):
            return pd.to_numeric(times).astype(float), 1.0
    dates = pd.to_datetime(times, format="ISO8601", utc=True, errors="coerce")
    if dates.hasnans:
        raise Refusal(
            f"The time {times[dates.isna().argmax()]!r} is neither a number nor a date such as "
            "2024-03-31. Write dates with the year first."
        )
    return (dates - dates.min()).total_seconds().to_numpy(), pd.Timedelta(seconds=1)


def _require_distinct(times: Array, subjects: Indices, given: Any) -> None:
    """Refuse two rows of one subject at one time, which the message quotes as it was ``given``."""
    if not (repeats := pd.MultiIndex.from_arrays([subjects, times]).duplicated()).any():
        return
    second = repeats.argmax()
    first = np.argmax((subjects == subjects[second]) & (times == times[second]))
    cure = "Delete one if it is a copy"
    if not subjects.any():
        cure = "If they are of two subjects, name those as groups (--groups)"
    raise Refusal(
        f"Rows {first} and {second} (counting from 0) have the same time, {given[first]}. {cure}. "
        f"Otherwise {_NUMBER_THEM}"
    )


def _ticks(times: Array, subjects: Indices) -> tuple[Indices, float]:
    """The sorted ``times`` in usual steps, and that step. A pause off their grid is a gap."""
    pauses, is_same = np.diff(times), np.diff(subjects) == 0
    if not is_same.any():
        raise Refusal("No subject has two rows, so there is no lag. Use PartialCorrelations.")
    is_short = is_same & (pauses < 1.5 * np.quantile(pauses[is_same], 0.25, method="lower"))
    step = np.median(pauses[is_short])
    steps = np.where(is_same, pauses / step, 1.0).clip(0, 2 * LONGEST_LAG)
    is_next = np.abs(steps - 1) <= ON_GRID
    if is_next[is_same & (steps < 1.5)].mean() < 0.8:
        raise Refusal(f"The times are not evenly spaced. Instead {_NUMBER_THEM}")
    moves = np.where(is_next, 1, np.maximum(steps.round(), 2))
    return np.r_[0, np.cumsum(moves)].astype(np.intp), float(step)
