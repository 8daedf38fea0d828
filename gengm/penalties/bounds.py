"""Bounds on each entry."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gengm._support.errors import Refusal
from gengm._support.markup import number
from gengm._support.types import Array, Indices
from gengm.penalties.base import Penalty
from gengm.penalties.entrywise import Entrywise
from gengm.penalties.term import Term
from gengm.penalties.weights import Formulas, Place, Symbols, Weights


@dataclass(frozen=True)
class Bounds(Penalty):
    """The constraint ``lower ≤ T ≤ upper``, whatever ``mu`` is. Add `L1` to keep that penalty too.

    On the precision it holds off the diagonal, so ``Bounds(upper=0)`` there is MTP2. On the links,
    ``upper=0`` allows positive partial correlations only.

    Parameters
    ----------
    lower, upper : float, or array of the matrix's shape
        In an estimator they are in your data's units.
    """

    lower: ArrayLike = -np.inf
    upper: ArrayLike = np.inf

    def typeset(self, symbols: Symbols) -> Formulas:
        """No cost, and the bounds that are finite."""
        T, place = symbols.matrix, symbols.weights.place
        lower = _in_latex(place.array(self.lower, "Bounds"), rf"\underline{{{T}}}_{{ij}}")
        upper = _in_latex(place.array(self.upper, "Bounds"), rf"\overline{{{T}}}_{{ij}}")
        if not lower and not upper:
            return Formulas([], [])
        condition = r" \le ".join(filter(None, [lower, f"{T}_{{ij}}", upper]))
        if place.is_precision:
            condition += r"\ (i \ne j)"
        return Formulas([], [condition])

    def terms(self, weights: Weights) -> list[Term]:
        """One entrywise term with no weights."""
        place = weights.place
        lower, upper = place.array(self.lower, "lower"), place.array(self.upper, "upper")
        if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
            raise Refusal("Bounds needs lower <= upper, with no NaN and a finite value between.")
        rows_differ = place.is_precision or lower.ndim > 0 or upper.ndim > 0
        zeros = np.zeros(place.shape if rows_differ else (1, place.shape[1]))
        lower, upper = lower + zeros, upper + zeros
        if place.is_precision:
            np.fill_diagonal(lower, -np.inf)
            np.fill_diagonal(upper, np.inf)
        return [Entrywise(zeros, (lower, upper))]

    def for_columns(self, kept: Indices, place: Place, unit: Array) -> "Bounds":
        """The same limits on the scaled matrix."""
        lower, upper = place.array(self.lower, "lower"), place.array(self.upper, "upper")
        return Bounds((lower * unit)[:, kept], (upper * unit)[:, kept])


def _in_latex(bound: Array, symbol: str) -> str:
    """The number, the ``symbol`` for an array, or nothing for a bound that is infinite."""
    if not np.isfinite(bound).any():
        return ""
    return symbol if bound.ndim else number(float(bound))
