"""Covariates: columns that no penalty shrinks, and that stand outside the structure."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.data.arrays import as_matrix
from gengm.data.labels import Names, as_frame, column_names, is_frame, listed, positions, quote
from gengm.data.scaling import Columns
from gengm.numerics.linalg import EPS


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
    def design_names(self) -> Names:
        """The names of the design's columns, such as ``sex=M``."""
        if not self.levels:
            return self.names
        return tuple(
            f"{name}={level}" if j in self.levels else str(name)
            for j, name in enumerate(self.names or range(self.width))
            for level in self.levels.get(j, ("", ""))[1:]
        )

    def design(self, X: Any) -> Array:
        """The numbers of a table that has these columns, in this order."""
        if not self.levels:
            return as_matrix(X, "X")
        if not is_frame(X):
            raise Refusal("X must be a data frame, since some covariates are categories.")
        numeric, sources = [j for j in range(self.width) if j not in self.levels], self.sources
        design = np.zeros((len(X), len(sources)))
        if numeric:
            design[:, np.isin(sources, numeric)] = as_matrix(
                as_frame(X)[:, numeric].to_native(), "X"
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


@dataclass(frozen=True, eq=False)
class CovariateBasis:
    """Combinations of the covariates that are orthonormal under the rows' weights.

    Powers of a year are collinear to ten digits. Their span is all that matters to the fit, and
    this basis of it is perfectly conditioned.
    """

    columns: Columns
    rotation: Array

    @classmethod
    def of(cls, Z: Array, weights: Array | None = None) -> "CovariateBasis":
        """The basis of the centred columns of ``Z`` (n, c), without those that others determine."""
        columns = Columns.of(Z, weights)
        _, lengths, axes = np.linalg.svd(columns.values / np.sqrt(len(Z)), full_matrices=False)
        offsets = np.abs(columns.mean / columns.scale)[~columns.constant]
        real = lengths > 100 * EPS * (1 + offsets.sum())  # Centring leaves this much rounding.
        return cls(columns, axes[real].T / lengths[real])

    def terms(self, Z: Array) -> Array:
        """A column of ones, then the combinations, at the rows ``Z``."""
        return np.column_stack([np.ones(len(Z)), self.columns.apply(Z) @ self.rotation])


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
