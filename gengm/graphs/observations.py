"""A user's table, parted into the graph's columns, the covariates and the rows' groups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.data.arrays import as_matrix, is_symmetric
from gengm.data.covariates import Coding, separate
from gengm.data.groups import as_groups, rows_by_label
from gengm.data.labels import (
    Names,
    as_frame,
    distinct_names,
    is_frame,
    positions,
    quote,
    row_labels,
)


@dataclass(frozen=True, eq=False)
class Observations:
    """The ``values`` (n, p) whose graph is sought, with NaN in any missing cells.

    ``covariates`` (n, c) are coded as numbers, and ``coding`` found them if they were columns of
    the table. ``rows`` holds the rows' labels if they have any, and ``by`` their groups.
    """

    values: Array
    covariates: Array
    names: Names
    rows: Any = None
    coding: Coding | None = None
    by: Any = None

    @classmethod
    def of(cls, X: Any, covariates: Any = None, by: Any = None) -> "Observations":
        """Check ``X``. ``covariates`` and ``by`` are columns of it, or are given apart."""
        names, rows, coding = distinct_names(X), row_labels(X), None
        X = X if is_frame(X) else as_matrix(X, "X", allow_missing=True)
        kept, grouping = np.arange(X.shape[1]), -1
        if np.isscalar(by):
            (grouping,) = positions([by], names, len(kept))
            X, by = _without_labels(X, grouping)
        Z: Array
        if covariates is None:
            values, Z = as_matrix(X, "X", allow_missing=True), np.empty((len(X), 0))
        else:
            coding, values, Z = separate(X, covariates, allow_missing=True)
            kept = coding.others
        if grouping in kept:
            values, kept = values[:, kept != grouping], kept[kept != grouping]
        if min(values.shape) < 2:
            raise Refusal(
                f"A graph needs at least 2 rows and 2 columns, but X has shape {values.shape}."
            )
        if is_symmetric(values):
            raise Refusal(
                "X is a symmetric matrix, not a table of observations. Give the rows behind it, or "
                "use GraphicalLasso(precomputed=True) for a covariance or correlation matrix."
            )
        names = None if names is None else tuple(names[j] for j in kept.tolist())
        return cls(values, Z, names, rows, coding, None if by is None else as_groups(by, X))

    def take(self, at: Indices) -> "Observations":
        """Some of the rows."""
        rows = pd.Index(at) if self.rows is None else self.rows[at]
        by = None if self.by is None else self.by[at]
        return replace(
            self, values=self.values[at], covariates=self.covariates[at], rows=rows, by=by
        )

    def groups(self) -> dict[Any, Indices]:
        """The rows of each group by its label, in the order in which the groups first appear."""
        return {None: np.arange(len(self.values))} if self.by is None else rows_by_label(self.by)

    def require_complete(self) -> None:
        """Refuse a missing cell."""
        if (missing := np.isnan(self.values)).any():
            row, column = divmod(int(missing.argmax()), missing.shape[1])
            raise Refusal(
                f"X has NaN in row {row}, column {quote(self.names, [column])} (counting from 0). "
                "Drop the incomplete rows, or use GraphicalLasso, which takes missing cells."
            )


def _without_labels(X: Any, j: int) -> tuple[Any, Any]:
    """``X`` with only numbers in column ``j``, and that column as it was."""
    if not is_frame(X):
        return X, X[:, j]
    frame = as_frame(X)
    return frame.with_columns(frame[:, j].is_null()).to_native(), frame[:, j].to_list()
