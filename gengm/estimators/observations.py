"""The rows that an estimator is given, in the user's units."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.data.arrays import as_matrix
from gengm.data.labels import Names, quote
from gengm.data.scaling import Columns

# A value this many standard deviations of the other rows away from them is a slip, not a tail.
OUTLYING = 100


@dataclass(frozen=True, eq=False)
class Observations:
    """A design, responses with NaN where they are missing, and how often each row counts."""

    X: Array
    Y: Array
    weights: Array
    x_names: Names
    y_names: Names

    def __getitem__(self, rows: Indices) -> "Observations":
        return replace(self, X=self.X[rows], Y=self.Y[rows], weights=self.weights[rows])

    def scaled(
        self, standardize: bool | str, columns: Any = slice(None)
    ) -> tuple[Columns, Columns]:
        """These ``columns`` of X, and Y, centred and scaled as an estimator's argument asks.

        A response's mean and scale are those of its observed cells.
        """
        if standardize not in (True, False, "predictors"):
            raise Refusal(f"standardize must be True, False or 'predictors', not {standardize!r}.")
        both, seen = standardize not in (False, "predictors"), ~np.isnan(self.Y)
        x = Columns.of(self.X[:, columns], self.weights, bool(standardize))
        if seen.all():
            return x, Columns.of(self.Y, self.weights, both)
        if not (counts := self.weights @ seen).all():
            raise Refusal(
                f"Response {quote(self.y_names, np.flatnonzero(counts == 0))} has no observed "
                "value. Drop it."
            )
        means = self.weights @ np.nan_to_num(self.Y) / counts
        y = Columns.of(np.where(seen, self.Y, means), self.weights, both)
        widening = np.sqrt(self.weights.sum() / counts) ** both
        return x, replace(y, values=y.values / widening, scale=y.scale * widening)

    def warn_of_outliers(self) -> None:
        """Name a row that alone sets the scale of a column."""
        rows = np.flatnonzero(self.weights)
        if len(rows) < 10:  # Fewer rows have no spread to speak of.
            return
        for label, table, names in ("X", self.X, self.x_names), ("y", self.Y, self.y_names):
            if found := _outlier(table if len(rows) == len(table) else table[rows]):
                row, column = rows[found[0]], found[1]
                warnings.warn(
                    f"Row {row} (counting from 0) has {table[row, column]:.6g} in column "
                    f"{quote(names, [column])} of {label}, more than {OUTLYING} standard "
                    "deviations from the other rows. It dominates the fit: correct it or drop it.",
                    stacklevel=4,
                )
                return


def _outlier(table: Array) -> tuple[int, int] | None:
    width = max(1, 10**6 // len(table))  # A few columns at a time need little memory.
    for first in range(0, table.shape[1], width):
        part = table[:, first : first + width]
        centred = part - part.mean(axis=0)
        if np.isnan(centred[0]).any():
            centred = np.nan_to_num(part - np.nanmean(part, axis=0))
        squares = centred**2
        for j in np.flatnonzero(squares.max(axis=0) > 0.8 * squares.sum(axis=0)):
            row = int(squares[:, j].argmax())
            others = np.delete(part[:, j], row)
            varies = np.nanmin(others) < np.nanmax(others)  # An indicator's lone 1 is no slip.
            if varies and abs(centred[row, j]) > OUTLYING * np.nanstd(others):
                return row, first + int(j)
    return None


def as_sample_weight(sample_weight: Any, n: int) -> Array:
    """One weight for each of ``n`` rows; ``None`` counts each once."""
    if sample_weight is None:
        return np.ones(n)
    weights = np.asarray(sample_weight)
    weights = as_matrix(np.full(n, weights) if weights.ndim == 0 else weights, "sample_weight")
    if weights.shape != (n, 1):
        raise Refusal(f"sample_weight must have one value for each of the {n} rows.")
    if weights.min() < 0 or not weights.any():
        raise Refusal("sample_weight must not be negative, and must not be all zero.")
    return weights.ravel()


def as_responses(y: Any, label: str = "y") -> Array:
    """``y`` as a matrix (n, q) with NaN in its missing cells."""
    return as_matrix(y, label, allow_missing=True)


def named(values: Array, names: Names) -> Any:
    """``values`` as a data frame, if its columns have ``names``."""
    return values if names is None else pd.DataFrame(values, columns=list(names), copy=False)


def mean_square(errors: Array, weights: Array, axis: int | None = None) -> Any:
    """The weighted mean square of the cells of ``errors`` (n, q) that are not NaN."""
    seen = ~np.isnan(errors)
    sums, counts = weights @ np.where(seen, errors, 0.0) ** 2, weights @ seen
    return sums / counts if axis == 0 else float(sums.sum() / counts.sum())
