"""Covariates: how they are found in a table, coded as numbers, and regressed out.

`separate` parts them from the other columns, and `Covariates` regresses them out:

    coding, values, Z = separate(X, ["age", "study"])
    given = Covariates.of(Z)
    residuals = given.regress(values)[1]  # They have len(X) − given.rank degrees of freedom.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.data.arrays import as_matrix
from gengm.data.labels import (
    Names,
    as_frame,
    check_rows,
    column_names,
    is_frame,
    listed,
    positions,
    quote,
    row_labels,
)
from gengm.data.scaling import Columns
from gengm.numerics.linalg import EPS
from gengm.numerics.regression import DEPENDENT

# The covariates determine a column if they leave less than this share of its length.
DETERMINED = 1e-7


@dataclass(frozen=True, eq=False)
class Coding:
    """How a table becomes numbers: each category gives way to indicators of its later levels.

    Attributes
    ----------
    names : tuple of str, or None
        The table's column names.
    width : int
        Its number of columns.
    covariates : tuple of int
        The positions of the covariates in it.
    levels : dictionary
        From the position of each category to its levels. The first is the reference.
    """

    names: Names
    width: int
    covariates: tuple[int, ...]
    levels: dict[int, tuple[str, ...]]

    @classmethod
    def of(cls, X: Any, covariates: Any = None) -> "Coding":
        """Find ``covariates``, which are names or positions, in the table ``X``."""
        names, width = column_names(X), np.shape(X)[1]
        if covariates is not None and (is_frame(covariates) or np.ndim(covariates) > 1):
            raise Refusal("covariates must name columns of X. Join them to X and give their names.")
        given = (
            [] if covariates is None else [covariates] if np.isscalar(covariates) else covariates
        )
        at = tuple(sorted(set(positions(given, names, width))))
        categories = [j for j in at if is_frame(X) and _is_category(as_frame(X)[:, j])]
        return cls(names, width, at, {j: tuple(sorted(set(_text(X, j)))) for j in categories})

    @property
    def sources(self) -> Indices:
        """For each column of the design, the table's column that it comes from."""
        widths = np.ones(self.width, dtype=np.intp)
        widths[list(self.levels)] = [len(levels) - 1 for levels in self.levels.values()]
        return np.repeat(np.arange(self.width), widths)

    @property
    def free(self) -> Mask:
        """Which columns of the design are covariates."""
        return np.isin(self.sources, self.covariates)

    @property
    def others(self) -> Indices:
        """The positions in the table of the columns that are no covariates."""
        return np.setdiff1d(np.arange(self.width), self.covariates)

    @property
    def design_names(self) -> Names:
        """The names of the design's columns, such as ``sex=M``."""
        if not self.levels:
            return self.names
        return tuple(
            f"{name}={level}" if j in self.levels else str(name)
            for j, name in enumerate(self.names or range(self.width))
            for level in self.levels.get(j, ("", ""))[1:]
        )

    def design(self, X: Any, label: str = "X", allow_missing: bool = False) -> Array:
        """The numbers of a table that has these columns, in this order."""
        if not self.levels:
            return as_matrix(X, label, allow_missing=allow_missing)
        if not is_frame(X):
            raise Refusal("X must be a data frame, since some covariates are categories.")
        numeric, sources = [j for j in range(self.width) if j not in self.levels], self.sources
        design = np.zeros((len(X), len(sources)))
        if numeric:
            design[:, np.isin(sources, numeric)] = as_matrix(
                as_frame(X)[:, numeric].to_native(), label, allow_missing=allow_missing
            )
        for j, levels in self.levels.items():
            text = _text(X, j)
            if unknown := sorted(set(text) - set(levels)):
                raise Refusal(
                    f"Covariate {quote(self.names, [j])} has {listed(unknown)}, which the fit has "
                    f"not seen. Its levels are {listed(levels)}."
                )
            design[:, sources == j] = np.array(text)[:, None] == np.array(levels[1:], dtype=str)
        return design


def _is_category(column: Any) -> bool:
    kind = column.dtype
    return not (kind.is_numeric() or kind.is_boolean() or kind.is_temporal())


def _text(X: Any, j: int) -> list[str]:
    column = as_frame(X)[:, j]
    if (absent := np.flatnonzero(column.is_null().to_numpy())).size:
        raise Refusal(
            f"Covariate {column.name!r} is missing in row {absent[0]} (counting from 0). Drop that "
            "row, or give it a level of its own."
        )
    return list(map(str, column.to_list()))


def separate(X: Any, covariates: Any, allow_missing: bool = False) -> tuple[Coding, Array, Array]:
    """The coding of the table ``X``, its columns that are no covariates, and the coded covariates.

    ``covariates`` are names or positions of columns of ``X``, or a table of their own with the same
    rows. With ``allow_missing``, the other columns may hold NaN. Covariates never may.
    """
    apart = is_table(covariates, X)
    check_rows(X=X, covariates=covariates if apart else None)
    X = X if is_frame(X) else as_matrix(X, "X", allow_missing=allow_missing)
    coding = Coding.of(X, None if apart else covariates)
    design = coding.design(X, allow_missing=allow_missing)
    if not apart:
        for row, j in np.argwhere(np.isnan(Z := design[:, coding.free]))[:1]:
            raise Refusal(
                f"Covariate {quote(coding.design_names, np.flatnonzero(coding.free)[[j]])} is "
                f"missing in row {row} (counting from 0). Drop that row or fill in the value."
            )
        return coding, design[:, ~coding.free] if Z.size else design, Z
    table = _as_table(covariates)
    Z = Coding.of(table, column_names(table) or range(table.shape[1])).design(table, "covariates")
    if len(Z) != len(design):
        raise Refusal(f"X has {len(design)} rows and covariates has {len(Z)}. They must agree.")
    return coding, design, Z


def is_table(covariates: Any, X: Any) -> bool:
    """Whether these are the covariates' values, and not their names."""
    if is_frame(covariates) or row_labels(covariates) is not None:
        return True
    vector = hasattr(covariates, "dtype") and np.shape(covariates) == np.shape(X)[:1]
    return vector or np.ndim(covariates) == 2


def _as_table(values: Any) -> Any:
    import pandas as pd

    if hasattr(values, "to_frame"):
        return values.to_frame()
    return values if is_frame(values) else pd.DataFrame(values).infer_objects()


@dataclass(frozen=True, eq=False)
class Covariates:
    """The span of the intercept and the covariates, in terms that are uncorrelated on these rows.

    Powers of a year are collinear to ten digits. Their span is all that matters to a fit, and
    these terms are perfectly conditioned. Under weights, each row of the values that are regressed
    must carry the root of its weight, as those of `Columns` do.
    """

    columns: Columns
    rotation: Array
    weighted: Array  # The terms at these rows, each row times the root of its weight.

    @classmethod
    def of(cls, Z: Array, weights: Array | None = None) -> "Covariates":
        """The span of the coded covariates ``Z`` (n, c). Some may determine others, and c be 0."""
        columns = Columns.of(Z, weights)
        _, lengths, axes = np.linalg.svd(columns.values / np.sqrt(len(Z)), full_matrices=False)
        offsets = np.abs(columns.mean / columns.scale)[~columns.constant]
        real = lengths > 100 * EPS * (1 + offsets.sum())  # Centring leaves this much rounding.
        rotation = axes[real].T / lengths[real]
        roots = np.ones(len(Z)) if weights is None else np.sqrt(weights / weights.mean())
        return cls(columns, rotation, np.column_stack([roots, columns.values @ rotation]))

    @property
    def rank(self) -> int:
        """The degrees of freedom that the intercept and the covariates take from the rows."""
        return self.weighted.shape[1]

    @property
    def basis(self) -> Array:
        """The terms scaled to length 1, the intercept first, shape (n, rank)."""
        return self.weighted / np.linalg.norm(self.weighted, axis=0)

    def terms(self, Z: Array) -> Array:
        """A column of ones, then the other terms, at any rows ``Z``."""
        return np.column_stack([np.ones(len(Z)), self.columns.apply(Z) @ self.rotation])

    def regress(self, values: Array) -> tuple[Array, Array]:
        """The coefficients of ``values`` (n, k) on the terms, and their residuals.

        A column is regressed on its observed cells, and NaN stays NaN. A column that the
        covariates determine gets residuals of exactly zero.
        """
        terms, missing = self.weighted, np.isnan(values)
        filled = np.where(missing, 0.0, values)
        coefficients = np.linalg.solve(terms.T @ terms, terms.T @ filled)
        for j in np.flatnonzero(missing.any(axis=0)):
            seen = ~missing[:, j]
            coefficients[:, j] = np.linalg.lstsq(terms[seen], values[seen, j])[0]
        residuals = np.where(missing, 0.0, filled - terms @ coefficients)
        varying = filled - np.where(missing, 0.0, np.outer(terms[:, 0], coefficients[0]))
        left, whole, size = (np.linalg.norm(m, axis=0) for m in (residuals, varying, filled))
        residuals[:, left <= DETERMINED * whole + 100 * EPS * size] = 0.0
        residuals[missing] = np.nan
        return coefficients, residuals

    def in_units(self, coefficients: Array) -> tuple[Array, Array]:
        """``coefficients`` on the terms as intercepts (k,) and slopes (c, k) on ``Z`` itself."""
        slopes = self.rotation @ coefficients[1:] / self.columns.scale[:, None]
        return coefficients[0] - self.columns.mean @ slopes, slopes


def unit_columns(values: Array, centre: bool = True) -> tuple[Array, Array]:
    """The columns scaled to length 1, and their lengths. Flat ones become exactly zero."""
    columns = Columns.of(values, standardize=False).values if centre else values.copy()
    lengths = np.linalg.norm(columns, axis=0)
    columns /= np.where(lengths > 0, lengths, 1.0)
    return columns, lengths


def span(columns: Array) -> Array:
    """An orthonormal basis of ``columns``, whose lengths are about 1 or else 0."""
    return linalg.orth(columns, rcond=math.sqrt(DEPENDENT))


def without(basis: Array, values: Array) -> Array:
    """The residuals of ``values`` after regression on the orthonormal ``basis``."""
    return values - basis @ (basis.T @ values)


def structure_without(structure: Any, outside: Mask) -> Any:
    """The structure that is left among the other predictors once those ``outside`` are set free.

    It is the Schur complement: a chain or a map closes over the gap, and pulls nothing to zero.
    """
    if not outside.any():
        return structure
    L = sparse.csr_array(as_matrix(structure, "structure", allow_sparse=True))
    across = L[~outside][:, outside]
    inner = sparse.csr_array(np.linalg.pinv(L[outside][:, outside].toarray(), hermitian=True))
    return L[~outside][:, ~outside] - across @ inner @ across.T
