"""The partial correlation of any pair of columns, with its error, also when p > n.

The error is Fisher's for Gaussian rows. It is raised to what the rows themselves show where they
are not Gaussian, have gaps or stand for other variables, and to what leaving out each block shows
where they depend on each other.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gengm._support.parallel import progress
from gengm._support.threads import one_thread
from gengm._support.types import Array, Indices
from gengm.graphs.conditioning import OPEN, Found, Rows, condition, given_all
from gengm.graphs.neighbours import Neighbours, is_regular
from gengm.graphs.sample import Sample
from gengm.graphs.serial import parts_of

_WORK_PER_CALL = 10**8  # Multiplications between two chances to notice Ctrl-C.
_TAILS_LEFT = 0.75  # The neighbours absorb a part of what far rows add to a plain correlation.


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each pair's partial correlation as ``weight``, and the standard ``error`` of its Fisher's z.

    ``df`` says how well that error is known, and is infinite for Fisher's own. A pair of which
    nothing can be told has the weight 0 and an infinite error.
    """

    weight: Array
    error: Array
    df: Array

    @classmethod
    def of(cls, sample: Sample, a: Indices, b: Indices, near: Neighbours | None = None) -> "Pairs":
        """The pairs from ``a`` to ``b``. The neighbours are found unless they are given."""
        near = Neighbours.of(sample) if near is None else near
        ends = np.array([a, b], dtype=np.intp)
        is_turned = near.left[a] < near.left[b]
        ends[:, is_turned] = ends[::-1, is_turned]
        return _estimate(sample, ends, near, has_both=True)

    @classmethod
    def given_first(cls, sample: Sample, a: Indices, b: Indices, near: Neighbours) -> "Pairs":
        """The same pairs given the neighbours of each ``a``, and no other column."""
        return _estimate(sample, np.array([a, b], dtype=np.intp), near, has_both=False)

    @classmethod
    def unknown(cls, count: int) -> "Pairs":
        """So many pairs of which nothing is told yet."""
        return cls(np.zeros(count), np.full(count, np.inf), np.full(count, np.inf))

    def take(self, at: Indices | slice) -> "Pairs":
        """Some of the pairs."""
        return Pairs(self.weight[at], self.error[at], self.df[at])

    def statistics(self) -> tuple[Array, Array]:
        """Student's t and its degrees of freedom: exactly the classical ones for Gaussian rows."""
        free = 1 + self.error**-2
        t = self.weight * np.sqrt(free / (1 - self.weight**2))
        return t, 1 / (1 / free + 1 / self.df)

    def p_values(self) -> Array:
        """Those of the test that each pair is no edge."""
        t, df = self.statistics()
        return 2 * special.stdtr(df, -np.abs(t))

    def intervals(self, level: float) -> dict[str, Array]:
        """The ``lower`` and the ``upper`` end of each pair's interval."""
        quantiles = np.full(len(self.df), special.ndtri((1 + level) / 2))
        is_estimated = np.isfinite(self.df)
        quantiles[is_estimated] = special.stdtrit(self.df[is_estimated], (1 + level) / 2)
        z, margin = np.arctanh(self.weight), quantiles * self.error
        return {"lower": np.tanh(z - margin), "upper": np.tanh(z + margin)}


@one_thread()
def _estimate(sample: Sample, ends: Indices, near: Neighbours, has_both: bool) -> Pairs:
    """The pairs ``ends`` (2, ·). The second end brings its neighbours only with ``has_both``."""
    R, rows, count = np.ascontiguousarray(sample.measured), _rows(sample), ends.shape[1]
    size, guards = 2 + 2 * near.degrees.mean(), np.full(count, OPEN)
    # One inverse serves all pairs that are given all columns, but it gives no shares.
    at_once = near.degrees.min() == sample.p - 1 and not rows.doubtful.any() and is_regular(R)
    work = size**2 * (size + len(sample.columns))
    step = 1 + (count if at_once else int(_WORK_PER_CALL / work))
    batches = [slice(first, first + step) for first in range(0, count, step)]

    def fit(R: Array, at: slice) -> Found:
        batch = np.ascontiguousarray(ends[:, at])
        if at_once:
            return given_all(R, batch)
        degrees, found = near.degrees[batch], Found(*np.zeros((5, batch.shape[1])))
        if not has_both:
            degrees[1] = 0
        condition(R, batch, near.members, degrees, guards[at], rows, found)
        return found

    pairs = Pairs.unknown(count)
    for at in progress(batches, "Testing pairs"):
        found, worth = fit(R, at), sample.worth[*ends[:, at]]
        free = np.maximum(worth - found.given - 3, 0) / sample.tails**_TAILS_LEFT
        with np.errstate(divide="ignore"):
            pairs.weight[at], pairs.error[at] = found.weight, np.sqrt(found.variance / free)
        _allow_for_rows(pairs.take(at), found, sample.counts[*ends[:, at]])
    if sample.blocks is None:
        return pairs
    parts, z = parts_of(sample.blocks), np.arctanh(pairs.weight)
    squares, fourths = np.zeros(count), np.zeros(count)
    for replicate in progress(sample.replicates(parts), "Leaving out blocks", len(parts)):
        for at in batches:
            moves = np.arctanh(fit(replicate, at).weight) - z[at]
            squares[at] += moves**2
            fourths[at] += moves**4
    _allow_for_blocks(pairs, squares, fourths, len(parts))
    return pairs


def _rows(sample: Sample) -> Rows:
    if not sample.has_rows or sample.blocks is not None:
        return Rows(np.zeros(sample.p, dtype=bool))
    columns = sample.standardised.T
    values = np.ascontiguousarray(np.nan_to_num(columns))
    if sample.is_plain:
        return Rows(sample.doubtful, values)
    seen = np.ascontiguousarray(1.0 - np.isnan(columns))
    factor = np.ascontiguousarray((1 if sample.gain is None else sample.gain) / sample.counts)
    return Rows(np.ones(sample.p, dtype=bool), values, seen, sample.own, factor)


def _allow_for_rows(pairs: Pairs, found: Found, counts: Array) -> None:
    """Raise the errors to what the rows' shares show. Only that excess is an estimate."""
    variance = found.squares * counts / np.maximum(counts - found.given - 1, 1)
    at = np.flatnonzero(variance > pairs.error**2)
    excess = 1 - pairs.error[at] ** 2 / variance[at]
    pairs.df[at] = 3 * _as_many(found.squares[at], found.fourths[at]) / excess
    pairs.error[at] = np.sqrt(variance[at])


def _allow_for_blocks(pairs: Pairs, squares: Array, fourths: Array, count: int) -> None:
    """Raise the errors to the jackknife's over ``count`` blocks, of which a few may decide."""
    at = np.flatnonzero(fourths > 0)
    pairs.df[at] = np.minimum(6 * _as_many(squares[at], fourths[at]), count - 1)
    pairs.error[at] = np.maximum(pairs.error[at], np.sqrt(squares[at] * (count - 1) / count))


def _as_many(squares: Array, fourths: Array) -> Array:
    """How many equal shares would have these sums.

    That is a third of their number if they are Gaussian, and a ninth if they are products of two
    Gaussians. A block's share lies in between.
    """
    return squares**2 / fourths
