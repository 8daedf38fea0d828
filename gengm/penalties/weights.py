"""``mu`` and ``lam``: a number or an array, told apart here and nowhere else."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gengm._support.cached import cached
from gengm._support.errors import Refusal
from gengm._support.markup import number
from gengm._support.types import Array
from gengm.data.labels import Names, align, align_square

# Entries (i, j) and (j, i) that differ by this share are one number, computed twice.
SYMMETRY = 1e-8


@dataclass(frozen=True)
class Place:
    """The matrix that a penalty stands on: its shape, its labels, and whether it is Ωyy."""

    shape: tuple[int, int]
    rows: Names = None
    columns: Names = None
    is_precision: bool = False

    def array(self, values: object, label: str) -> Array:
        """A number, or an array of this shape in the data's order."""
        if self.is_precision:
            values = align_square(values, label, self.columns)
        else:
            values = align(values, label, self.rows, self.columns)
        try:
            array = np.array(values, dtype=np.float64, order="C")
        except (TypeError, ValueError):
            message = f"{label} must be a number or an array, but is {values!r}."
            if hasattr(values, "is_dcp"):
                message += " A CVXPY parameter belongs in a term of a formulation."
            raise Refusal(message) from None
        if array.ndim and array.shape != self.shape:
            raise Refusal(
                f"{label} must be a number or have shape {self.shape}, not {array.shape}."
            )
        if not (array.ndim and self.is_precision) or np.array_equal(array, array.T, equal_nan=True):
            return array
        if not np.allclose(array, array.T, rtol=SYMMETRY, atol=0):
            raise Refusal(f"{label} is not symmetric: entries (i, j) and (j, i) are one parameter.")
        return (array + array.T) / 2


@dataclass(frozen=True, eq=False)
class Weights:
    """What multiplies a penalty: ``level`` times ``pattern``, where ``None`` is all ones."""

    place: Place
    level: float
    pattern: Array | None = None

    @classmethod
    def of(cls, values: object, label: str, place: Place) -> "Weights":
        """Check the argument ``label``."""
        array = place.array(values, label)
        if not (array >= 0).all():
            raise Refusal(f"{label} must not be negative or NaN, but holds {array.min()}.")
        return cls(place, 1.0, array) if array.ndim else cls(place, float(array))

    @property
    def given(self) -> float | Array:
        """The number or the array, as a user would write it. Infinity stays so at level 0."""
        if self.pattern is None:
            return self.level
        if self.level == 1:
            return self.pattern
        movable = (self.pattern > 0) & (self.pattern < np.inf)
        return np.multiply(self.pattern, self.level, out=self.pattern.copy(), where=movable)

    @property
    def rows(self) -> Array:
        """A row of weights for each row of the matrix, or one row that all of them share."""
        given = self.given
        return np.full((1, self.place.shape[1]), given) if isinstance(given, float) else given

    @property
    def has_infinity(self) -> bool:
        """Whether any entry is a known zero."""
        return bool(np.isinf(self.level if self.pattern is None else self.pattern).any())

    @cached
    def largest(self) -> float:
        """The largest finite weight."""
        rows = self.rows
        return float(rows[np.isfinite(rows)].max(initial=0.0))

    @cached
    def shares(self) -> Array | None:
        """Each weight over the `largest`, with 1 for a known zero; ``None`` if they are equal."""
        if self.largest == 0:
            return None
        shares = np.minimum(self.rows, self.largest) / self.largest
        return None if (shares == 1).all() else shares

    @property
    def zeros_fill_columns(self) -> bool:
        """Whether a column with one zero weight has no other kind."""
        zero = self.rows == 0
        return bool((zero == zero.all(axis=0)).all())

    def at_level(self, level: float) -> "Weights":
        """``level`` in place of a number, or as a factor on an array."""
        return replace(self, level=float(level) * (1.0 if self.pattern is None else self.level))

    def times(self, factor: float) -> "Weights":
        """These weights multiplied by ``factor``."""
        return replace(self, level=self.level * factor)

    def __repr__(self) -> str:
        return f"{self.level:.4g}" if self.pattern is None else "weights"


class Formulas(NamedTuple):
    """A penalty in LaTeX: what it adds to the objective, and what it requires."""

    costs: list[str]
    conditions: list[str]


@dataclass(frozen=True)
class Symbols:
    """What a penalty's formula is written with, such as T and ``0.5μ``."""

    matrix: str
    weight: str
    weights: Weights

    @classmethod
    def of(cls, weights: Weights, factor: float = 1.0) -> "Symbols":
        """The symbols for ``factor`` times ``weights``."""
        matrix, weight = ("A", r"\lambda") if weights.place.is_precision else ("T", r"\mu")
        if factor != 1:
            weight = rf"{number(factor)}\,{weight}"
        return cls(matrix, weight, weights)

    @property
    def is_array(self) -> bool:
        """Whether each entry has its own weight."""
        return self.weights.pattern is not None

    @property
    def is_idle(self) -> bool:
        """Whether a norm under these weights charges nothing."""
        return bool(np.isin(self.weights.given, (0, np.inf)).all())

    def of_norm(self, cost: str) -> Formulas:
        """The formulas of a norm with this ``cost``: none, if it charges nothing."""
        return Formulas([] if self.is_idle else [cost], [])
