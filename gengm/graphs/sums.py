"""The sums behind correlations, each over the rows that have both cells of its pair."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gengm._support.types import Array, Indices
from gengm.numerics.regression import DEPENDENT

FEWEST_SHARED = 3  # Rows, for a pair to have a correlation.


@dataclass(frozen=True, eq=False)
class Sums:
    """Entry ``(a, b)`` of each counts the rows, or adds ``x_a``, ``x_a²`` or ``x_a·x_b``.

    For complete rows, all but the ``products`` have one column, which stands for every ``b``.
    """

    counts: Array
    totals: Array
    squares: Array
    products: Array

    @classmethod
    def of(cls, rows: Array) -> "Sums":
        """The sums of ``rows`` (n, p), which are about standardised and may hold NaN."""
        if (missing := np.isnan(rows)).any():
            seen, rows = (~missing).astype(rows.dtype), np.where(missing, 0, rows)
        else:
            seen = np.ones((len(rows), 1), dtype=rows.dtype)
        return cls(seen.T @ seen, rows.T @ seen, (rows**2).T @ seen, rows.T @ rows)

    def __sub__(self, part: "Sums") -> "Sums":
        return Sums(
            self.counts - part.counts,
            self.totals - part.totals,
            self.squares - part.squares,
            self.products - part.products,
        )

    def correlation(self) -> Array:
        """Each pair's correlation, (p, p). It is NaN where the pair's rows cannot tell it."""
        means = self.totals / np.maximum(self.counts, 1)
        spread = self.squares - self.totals * means
        is_known = (self.counts >= FEWEST_SHARED) & (spread > DEPENDENT * self.counts)
        lengths = np.sqrt(np.where(is_known, spread, np.nan))
        R = (self.products - means * means.T * self.counts) / (lengths * lengths.T)
        np.fill_diagonal(R, 1.0)
        return np.clip(R, -1, 1)


def pairwise_correlation(standardised: Array) -> Array:
    """Each pair's correlation over the rows that have both; NaN where those cannot tell it."""
    return Sums.of(standardised).correlation()


def without_each(standardised: Array, parts: list[Indices]) -> Iterator[Array]:
    """The correlations without each of the ``parts`` of the rows. Those that are lost are 0."""
    whole = Sums.of(standardised)
    for part in parts:
        yield np.nan_to_num((whole - Sums.of(standardised[part])).correlation(), copy=False)
