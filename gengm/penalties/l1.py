"""The ℓ1 norm."""

from dataclasses import dataclass

import numpy as np

from gengm.penalties.base import Penalty
from gengm.penalties.entrywise import Entrywise
from gengm.penalties.term import Term
from gengm.penalties.weights import Formulas, Symbols, Weights


@dataclass(frozen=True)
class L1(Penalty):
    """``Σ |T_ij|``, which sets single entries to zero. It is the default in both places.

    Parameters
    ----------
    diagonal : bool
        On the precision, charge the diagonal too, as R's glasso does.
    """

    diagonal: bool = False

    def typeset(self, symbols: Symbols) -> Formulas:
        """The sum over the entries that are charged."""
        mu, size = symbols.weight, f"|{symbols.matrix}_{{ij}}|"
        skips = symbols.weights.place.is_precision and not self.diagonal
        total = r"\sum_{i \ne j}" if skips else r"\sum_{i,j}"
        cost = f"{total} {mu}_{{ij}} {size}" if symbols.is_array else f"{mu} {total} {size}"
        return symbols.of_norm(cost)

    def terms(self, weights: Weights) -> list[Term]:
        """One entrywise term."""
        if not weights.place.is_precision:
            return [Entrywise(weights.rows)]
        matrix = np.full(weights.place.shape, weights.given)
        charged = matrix.diagonal() if self.diagonal else 0.0
        np.fill_diagonal(matrix, np.where(charged == np.inf, 0.0, charged))
        return [Entrywise(matrix)]
