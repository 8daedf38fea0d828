"""The one account of the data: their correlations, and how uncertain each of those is."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import Names, quote
from gengm.graphs import serial
from gengm.graphs.repair import definite, evened
from gengm.graphs.sums import FEWEST_SHARED, pairwise_correlation, without_each
from gengm.inference.tails import far_from_gaussian
from gengm.numerics.linalg import root
from gengm.solvers.columns.components import take

MOST_DENSE_COLUMNS = 15_000  # One matrix of this size takes 1.8 GB, and a method holds several.
MOST_STORED = 3000  # Beyond this many columns, what can do without that matrix does.
FEWEST_SUBJECTS = 3
_HANDFUL = 20  # Fewer rows can give nearly any correlation.


@dataclass(frozen=True, eq=False)
class Sample:
    """A table with its units and its covariates taken out, or a matrix that stands for one.

    ``columns`` (rows, p) are centred and have length 1, with zeros in any missing cells. A matrix
    has none. ``observed`` marks the other cells, and is ``None`` for a complete table. Before, each
    column was ``mean + covariates·slopes`` plus a residual with the standard deviation ``scale``.
    Each covariate takes one row away, which leaves ``free_rows``, the divisor of that variance.

    ``latent`` holds the correlations, unless they are those of the columns. Each then moves by
    ``gain`` times as much as the columns' own does, or by as much if that is ``None``. ``blocks``
    numbers the rows that depend on each other, and is ``None`` if none do.

    A test of one pair reads `measured`, `worth` and `replicates`. A method that treats all pairs
    alike reads `correlation` and `n`.
    """

    columns: Array
    mean: Array
    slopes: Array
    scale: Array
    free_rows: int
    names: Names
    covariates: Array | None
    rows: Any = None
    observed: Mask | None = None
    kind: str = "continuous"
    latent: Array | None = None
    gain: Array | None = None
    blocks: Indices | None = None

    def with_subjects(self, subjects: Indices | None) -> "Sample":
        """The same, with these ``subjects`` as its blocks, or else with any that it shows."""
        if subjects is not None:
            if (count := len(np.unique(subjects))) == len(subjects):
                return self
            if count < FEWEST_SUBJECTS:
                raise Refusal(
                    f"Errors are counted by subject, which takes {FEWEST_SUBJECTS}, but groups "
                    f"names {count}. Give so few batches as a covariate (--categories)."
                )
            return replace(self, blocks=subjects)
        if (blocks := serial.adjacent_blocks(self.columns)) is None:
            return self
        sample = replace(self, blocks=blocks)
        warnings.warn(
            f"Adjacent rows are alike, so tests and criteria count these {len(blocks):,} rows as "
            f"{sample.n:,}, in {blocks[-1] + 1} blocks. If they are subjects, name them as groups "
            "(--groups). If they are batches or classes, give those as a covariate (--categories). "
            "If they are a series, its differences may say more. If they were sampled one by one "
            "and then sorted, say groups=range(len(X)) (--groups none).",
            serial.SerialCorrelationWarning,
            stacklevel=5,
        )
        return sample

    @property
    def p(self) -> int:
        """The number of columns."""
        return self.columns.shape[1]

    @property
    def has_rows(self) -> bool:
        """Whether this is a table, and not a matrix."""
        return len(self.columns) > 0

    @property
    def is_plain(self) -> bool:
        """Whether the correlations are the inner products of `columns`."""
        return self.latent is None and self.observed is None

    @property
    def standardised(self) -> Array:
        """The columns with variance 1, and with NaN in the missing cells."""
        if self.observed is None:
            return self.columns * np.sqrt(len(self.columns))
        return np.where(self.observed, self.columns * np.sqrt(self.observed.sum(axis=0)), np.nan)

    @cached_property
    def own(self) -> Array:
        """The correlations of `columns`, (p, p), each from the rows that have both cells."""
        if self.p > MOST_DENSE_COLUMNS:
            raise Refusal(
                f"This needs the whole correlation matrix, which is limited to "
                f"{MOST_DENSE_COLUMNS:,} columns, but X has {self.p:,}. Use fewer, or use "
                "GraphicalLasso with no weights on complete rows."
            )
        R: Array
        if self.observed is None:
            R = self.columns.T @ self.columns
        else:
            R = pairwise_correlation(self.standardised)
        flat = np.flatnonzero(~self.columns.any(axis=0))  # Only `widened` adds such columns.
        R[flat], R[:, flat], R[flat, flat] = 0.0, 0.0, 1.0
        for pair in [] if self.observed is None else np.argwhere(np.isnan(R))[:1]:
            raise Refusal(
                f"Columns {quote(self.names, pair)} vary together in fewer than {FEWEST_SHARED} "
                "rows, so their correlation is unknown. Drop one of them."
            )
        return R

    @cached_property
    def measured(self) -> Array:
        """Each pair's correlation, (p, p). Together they need not be positive semidefinite.

        One from a handful of rows would spoil the tests of other pairs, and is that of `even`.
        """
        R = self.own if self.latent is None else self.latent
        if self.observed is None:
            return R
        is_scarce = self.counts < min(_HANDFUL, mean_of_pairs(self.counts) / 4)
        return np.where(is_scarce, self.even, R) if is_scarce.any() else R

    @cached_property
    def counts(self) -> Array:
        """The number of rows that have both cells of each pair, (p, p)."""
        if self.observed is None:
            return np.broadcast_to(float(len(self.columns)), (self.p, self.p))
        seen = self.observed.astype(float)
        return seen.T @ seen

    @cached_property
    def worth(self) -> Array:
        """What each pair's rows would be worth as Gaussian ones, were they independent, (p, p)."""
        if self.observed is None and self.gain is None:
            return np.broadcast_to(float(self.free_rows), (self.p, self.p))
        free = self.counts * self.free_rows / len(self.columns)
        return free if self.gain is None else free / np.maximum(self.gain, 1) ** 2

    @cached_property
    def doubtful(self) -> Mask:
        """Which columns are clearly skewed or heavy-tailed."""
        return far_from_gaussian(self.columns)

    @cached_property
    def tails(self) -> float:
        """How many times as much a correlation varies, as some rows are far out in all columns."""
        if not (self.has_rows and self.doubtful.any()):
            return 1.0
        squares = np.nan_to_num(self.standardised) ** 2
        fourths = np.sum(squares.sum(axis=1) ** 2) - np.sum(squares**2)
        gaussian = mean_of_pairs(self.counts * (1 + 2 * self.own**2)) * math.perm(self.p, 2)
        return max(float(fourths / gaussian), 1.0)

    @cached_property
    def n(self) -> int:
        """What the rows are worth to a typical pair, as independent and Gaussian ones."""
        if self.observed is None and self.gain is None and self.blocks is None:
            return self.free_rows
        rows = mean_of_pairs(self.worth)
        if self.blocks is not None:
            in_blocks = serial.effective_rows(self.standardised, self.blocks)
            rows *= min(in_blocks / mean_of_pairs(self.counts), 1)
        return max(round(rows), min(serial.FEWEST_ROWS, self.free_rows))

    @cached_property
    def even(self) -> Array:
        """The correlations, among which one with few rows makes an edge no more easily."""
        R = self.own if self.latent is None else self.latent
        return R if self.observed is None else evened(R, self.worth, mean_of_pairs(self.worth))

    @cached_property
    def correlation(self) -> Array:
        """`even`, made positive semidefinite."""
        if self.is_plain:
            return self.own
        return definite(self.even, is_wide=self.free_rows <= self.p, was_printed=not self.has_rows)

    @cached_property
    def root(self) -> Array:
        """At most ``p`` rows with the inner products, and so the regressions, of `correlation`."""
        is_short = self.is_plain and self.free_rows <= self.p
        return self.columns if is_short else root(self.correlation)

    def moments(self, members: Indices) -> Array:
        """The correlations of some columns. The whole matrix is not formed for them."""
        if self.is_plain and "own" not in vars(self):
            chosen = self.columns[:, members]
            return chosen.T @ chosen
        return take(vars(self).get("correlation", self.even), members)

    def moved(self, own: Array) -> Array:
        """About what `measured` would be, if the columns had the correlations ``own``."""
        if self.measured is self.own:
            return own
        change = own - self.own
        return self.measured + (change if self.gain is None else self.gain * change)

    def replicates(self, parts: list[Indices]) -> Iterator[Array]:
        """`measured` without each of the ``parts`` of the rows in turn."""
        return map(self.moved, without_each(self.standardised, parts))

    def widened(self, at: Indices, names: Names, p: int) -> "Sample":
        """These columns ``at`` their places among ``p``. The others are unrelated to all."""

        def spread(values: Array | Mask, rest: float) -> Any:
            wide = np.full((*values.shape[:-1], p), rest, dtype=values.dtype)
            wide[..., at] = values
            return wide

        def square(matrix: Array, rest: Array) -> Array:
            rest[np.ix_(at, at)] = matrix
            return rest

        wide = replace(
            self,
            columns=spread(self.columns, 0),
            mean=spread(self.mean, 0),
            slopes=spread(self.slopes, 0),
            scale=spread(self.scale, 1),
            names=names,
            observed=None if self.observed is None else spread(self.observed, True),
            latent=None if self.latent is None else square(self.latent, np.eye(p)),
            gain=None if self.gain is None else square(self.gain, np.ones((p, p))),
        )
        vars(wide)["n"] = self.n  # The added columns have no say in it.
        return wide


def mean_of_pairs(matrix: Array) -> float:
    """The mean of a square matrix off its diagonal."""
    return float(matrix.sum() - matrix.trace()) / math.perm(len(matrix), 2)
