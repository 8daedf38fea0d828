"""A table in the form that every graph method works on."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.data.covariates import Covariates
from gengm.data.labels import Names, quote
from gengm.data.scaling import Columns
from gengm.graphs.observations import Observations
from gengm.graphs.serial import effective_rows
from gengm.graphs.weights import Moments
from gengm.numerics.linalg import root
from gengm.numerics.regression import DEPENDENT
from gengm.solvers.columns.components import take

MOST_DENSE_COLUMNS = 15_000  # One matrix of this size takes 1.8 GB, and a method holds several.


@dataclass(frozen=True)
class Sample:
    """A table with its units and its covariates taken out.

    ``columns`` (rows, p) are centred and have length 1, with zeros in any missing cells.
    ``observed`` marks the other cells, and is ``None`` for a complete table. Before, each column
    was ``mean + covariates·slopes`` plus a residual with the standard deviation ``scale``.

    Each covariate takes one row away, which leaves ``free_rows``, the divisor of that variance.
    ``n`` is what they are worth as independent rows, and is the number for tests and criteria.
    """

    columns: Array
    mean: Array
    slopes: Array
    scale: Array
    free_rows: int
    n: int
    names: Names
    rows: Any = None
    observed: Mask | None = None

    @classmethod
    def of(
        cls,
        data: Observations,
        nonparanormal: bool = False,
        allow_missing: bool = False,
        least: int = 2,
    ) -> "Sample":
        """Standardise ``data``, or their `normal_scores`. They need ``least`` free rows."""
        values, names, missing = data.values, data.names, np.isnan(data.values)
        (rows, p), complete = values.shape, not missing.any()
        if not (complete or allow_missing):
            data.require_complete()
        if not (counts := np.full(p, rows) if complete else rows - missing.sum(axis=0)).all():
            raise Refusal(
                f"X has no value in column {quote(names, np.flatnonzero(counts == 0))}. Drop it."
            )
        values = normal_scores(values) if nonparanormal else values
        mean: Array = np.zeros(p)
        slopes: Array = np.zeros((0, p))
        used = 0
        if data.covariates.size:
            given = Covariates.of(data.covariates)
            coefficients, values = given.regress(values)
            (mean, slopes), used = given.in_units(coefficients), given.rank - 1
        if rows - used < least:
            taken = f", of which the covariates take {used}" * bool(used)
            raise Refusal(f"This needs at least {least} rows, but there are {rows}{taken}.")
        if not complete:
            values = np.where(missing, np.nansum(values, axis=0) / counts, values)
        if (columns := Columns.of(values)).constant.any():
            raise Refusal(
                f"X is constant in column {quote(names, np.flatnonzero(columns.constant))}"
                f"{' once the covariates are taken out' * bool(used)}, and a constant has no "
                "partial correlations. Drop every such column."
            )
        unit, free = np.divide(columns.values, np.sqrt(rows), out=columns.values), rows - used
        scale = columns.scale * np.sqrt(rows / np.maximum(counts - used, 1))
        n = effective_rows(unit if complete else np.where(missing, np.nan, unit), free, names)
        observed = None if complete else ~missing
        return cls(unit, mean + columns.mean, slopes, scale, free, n, names, data.rows, observed)

    @property
    def p(self) -> int:
        """The number of columns."""
        return self.columns.shape[1]

    @cached_property
    def correlation(self) -> Array:
        """The correlation matrix, (p, p). Each entry comes from the rows that have both cells."""
        if self.p > MOST_DENSE_COLUMNS:
            raise Refusal(
                f"This needs the whole correlation matrix, which is limited to "
                f"{MOST_DENSE_COLUMNS:,} columns, but X has {self.p:,}. Use fewer, or use "
                "GraphicalLasso with no weights on complete rows."
            )
        if self.observed is None:
            return self.columns.T @ self.columns
        R = pairwise_correlation(self.standardised)
        for pair in np.argwhere(np.isnan(R))[:1]:
            raise Refusal(
                f"Columns {quote(self.names, pair)} vary together in fewer than 3 rows, so their "
                "correlation is unknown. Drop one of them."
            )
        return R

    @cached_property
    def root(self) -> Array:
        """At most ``p`` rows with the same inner products, and so regressions, as ``columns``."""
        return root(self.correlation) if self.free_rows > self.p else self.columns

    @property
    def standardised(self) -> Array:
        """The columns with variance 1, and with NaN in the missing cells."""
        if self.observed is None:
            return self.columns * np.sqrt(len(self.columns))
        return np.where(self.observed, self.columns * np.sqrt(self.observed.sum(axis=0)), np.nan)

    @property
    def rows_per_pair(self) -> float:
        """`n` times the mean share of the rows that have both cells of a pair of columns."""
        if self.observed is None:
            return self.n
        cells = self.observed.sum(axis=1)
        return self.n * float(np.mean(cells * (cells - 1.0))) / (self.p * (self.p - 1))

    @property
    def moments(self) -> Moments:
        """The `correlation` of some columns. It holds the rows only if the whole was not formed."""
        if "correlation" in vars(self) or self.observed is not None:
            return partial(take, self.correlation)
        return partial(_products, self.columns)


def _products(columns: Array, members: Indices) -> Array:
    chosen = columns[:, members]
    return chosen.T @ chosen


def group_samples(
    data: Observations, nonparanormal: bool = False, allow_missing: bool = False, least: int = 2
) -> dict[Any, Sample]:
    """Each group by its label, standardised and freed of the covariates on its own."""
    if not allow_missing:
        data.require_complete()
    samples = {}
    for label, rows in data.groups().items():
        try:
            samples[label] = Sample.of(data.take(rows), nonparanormal, allow_missing, least)
        except Refusal as refusal:
            raise Refusal(f"In group {label!r}: {refusal}") from None
    return samples


def normal_scores(values: Array, among: Array | None = None) -> Array:
    """Each cell as ``Φ⁻¹(rank/(n + 1))``, by its rank in its column of ``among``, or of its own.

    Ties share their mean rank, and NaN stays NaN.
    """
    shares = np.empty(values.shape[::-1])
    for j, known in enumerate(np.sort((values if among is None else among).T)):
        below, up_to = (known.searchsorted(values[:, j], side) for side in ("left", "right"))
        shares[j] = (below + up_to + 1) / (2 * known.searchsorted(np.nan) + 2)
    return special.ndtri(np.where(np.isnan(values), np.nan, shares.T))


def pairwise_correlation(standardised: Array) -> Array:
    """Each pair's correlation over the rows that have both; NaN where those cannot tell it."""
    seen, Z = 1.0 - np.isnan(standardised), np.nan_to_num(standardised)
    counts, sums = seen.T @ seen, Z.T @ seen
    means = sums / np.maximum(counts, 1)
    squares = (Z**2).T @ seen - sums * means
    squares[(counts < 3) | (squares <= DEPENDENT * counts)] = np.nan
    R = (Z.T @ Z - sums * means.T) / np.sqrt(squares * squares.T)
    np.fill_diagonal(R, 1.0)
    return np.clip((R + R.T) / 2, -1, 1)
