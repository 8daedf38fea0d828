"""Bounds on each entry."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.markup import number
from gengm._support.types import Array, Indices
from gengm.penalties.base import Penalty
from gengm.penalties.entrywise import Entrywise
from gengm.penalties.term import Term
from gengm.penalties.weights import Place, Symbols, Weights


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

    lower: Any = -np.inf
    upper: Any = np.inf

    def typeset(self, symbols: Symbols) -> tuple[list[str], list[str]]:
        """No cost, and the bounds that are finite."""
        T, place = symbols.matrix, symbols.weights.place
        chain = [f"{T}_{{ij}}"]
        for end, line, at in ((self.lower, "underline", 0), (self.upper, "overline", 2)):
            values = place.array(end, "Bounds")
            if np.isfinite(values).any():
                chain.insert(
                    at, rf"\{line}{{{T}}}_{{ij}}" if values.ndim else number(float(values))
                )
        return [], [r" \le ".join(chain) + r"\ (i \ne j)" * place.is_precision] * (len(chain) > 1)

    def terms(self, weights: Weights) -> list[Term]:
        """One entrywise term with no weights."""
        place = weights.place
        lower, upper = place.array(self.lower, "lower"), place.array(self.upper, "upper")
        if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
            raise Refusal("Bounds needs lower <= upper, with no NaN and a finite value between.")
        whole = place.is_precision or lower.ndim or upper.ndim
        zeros = np.zeros(place.shape if whole else (1, place.shape[1]))
        lower, upper = lower + zeros, upper + zeros
        if place.is_precision:
            np.fill_diagonal(lower, -np.inf)
            np.fill_diagonal(upper, np.inf)
        return [Entrywise(zeros, (lower, upper))]

    def for_columns(self, kept: Indices, place: Place, unit: Array) -> "Bounds":
        """The same limits on the scaled matrix."""
        ends = (place.array(end, label) for label, end in vars(self).items())
        return Bounds(*((end * unit)[:, kept] for end in ends))
