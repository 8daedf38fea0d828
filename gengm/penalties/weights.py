"""``mu`` and ``lam``: a number or an array, told apart here and nowhere else."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.markup import number
from gengm._support.types import Array
from gengm.data.labels import Names, align, align_square


@dataclass(frozen=True)
class Place:
    """The matrix that a penalty stands on: its shape, its labels, and whether it is Ωyy."""

    shape: tuple[int, int]
    rows: Names = None
    columns: Names = None
    is_precision: bool = False

    def array(self, values: Any, label: str) -> Array:
        """A number, or an array of this shape in the data's order."""
        if self.is_precision:
            values = align_square(values, label, self.columns)
        else:
            values = align(values, label, self.rows, self.columns)
        try:
            array = np.array(values, dtype=np.float64, order="C")
        except (TypeError, ValueError):
            advice = " A CVXPY parameter belongs in a term of a formulation."
            raise Refusal(
                f"{label} must be a number or an array, but is {values!r}."
                + advice * hasattr(values, "is_dcp")
            ) from None
        if array.ndim and array.shape != self.shape:
            raise Refusal(
                f"{label} must be a number or have shape {self.shape}, not {array.shape}."
            )
        if not (array.ndim and self.is_precision) or np.array_equal(array, array.T, True):
            return array
        if not np.allclose(array, array.T, rtol=1e-8, atol=0):
            raise Refusal(f"{label} is not symmetric: entries (i, j) and (j, i) are one parameter.")
        return (array + array.T) / 2


@dataclass(frozen=True, eq=False)
class Weights:
    """What multiplies a penalty: ``level`` times ``pattern``, where ``None`` is all ones."""

    place: Place
    level: float
    pattern: Array | None = None

    @classmethod
    def of(cls, values: Any, label: str, place: Place) -> "Weights":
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

    def at_level(self, level: float) -> "Weights":
        """``level`` in place of a number, or as a factor on an array."""
        return replace(self, level=float(level) * (1.0 if self.pattern is None else self.level))

    def times(self, factor: float) -> "Weights":
        """These weights multiplied by ``factor``."""
        return replace(self, level=self.level * factor)

    def __repr__(self) -> str:
        return f"{self.level:.4g}" if self.pattern is None else "weights"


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
        return cls(matrix, rf"{number(factor)}\," * (factor != 1) + weight, weights)

    @property
    def is_array(self) -> bool:
        """Whether each entry has its own weight."""
        return self.weights.pattern is not None

    @property
    def is_idle(self) -> bool:
        """Whether a norm under these weights charges nothing."""
        return bool(np.isin(self.weights.given, (0, np.inf)).all())
