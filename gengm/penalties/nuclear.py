"""The nuclear norm."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gengm._support.types import Array
from gengm.numerics.cones import Cones
from gengm.numerics.form import Form
from gengm.numerics.projections import NUCLEAR
from gengm.penalties.base import Penalty
from gengm.penalties.term import Record, SavedTerm, Term
from gengm.penalties.weighted import Weighted, WeightedNorm, WeightedProximal
from gengm.penalties.weights import Weights

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True)
class Nuclear(Penalty):
    """The sum of the singular values of T, which lowers its rank: reduced-rank regression."""

    suits_precision = False

    def value(self, matrix: Array) -> float:
        """The norm."""
        return float(np.linalg.svd(matrix, compute_uv=False).sum())

    def latex(self, matrix: str) -> str:
        """The usual symbol."""
        return rf"\lVert {matrix} \rVert_*"

    def prox(self, matrix: Array, step: float) -> Array:
        """Lower each singular value by ``step``, down to zero."""
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        return (left * np.maximum(values - step, 0)) @ right

    def dual_norm(self, slope: Array) -> float:
        """The largest singular value."""
        return float(np.linalg.svd(slope, compute_uv=False).max(initial=0.0))

    def expression(self, matrix: "cp.Expression") -> "cp.Expression":
        """CVXPY's atom."""
        import cvxpy as cp

        return cp.normNuc(matrix)

    def terms(self, weights: Weights) -> list[Term]:
        """What `term_of` would give, with a form and a record besides."""
        if weights.largest == 0:
            return []
        if not weights.zeros_fill_columns:
            return [_SingularValues(self, weights)]
        if weights.shares is not None:
            return [_WithDual(self, weights, own_dual_norm=self.dual_norm)]
        return [_WithProx(self, weights, own_dual_norm=self.dual_norm, own_prox=self.prox)]


class _SingularValues(Weighted):
    """The nuclear norm under any weights."""

    def form(self, shape: tuple[int, int]) -> Form:
        size = shape[0] * shape[1]
        by_columns = np.arange(size).reshape(shape).ravel("F")
        pattern = np.broadcast_to(self.pattern, shape).ravel("F")
        cones = Cones.of(NUCLEAR, [size], self.level, shape[0])
        return Form.on_entries(size, by_columns, pattern, 0, cones)


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithDual(_SingularValues, WeightedNorm, SavedTerm):
    """Under weights whose zeros fill whole columns."""

    kind = "nuclear"

    def record(self, slope: Array) -> Record:
        return {"weights": np.minimum(self.weights.rows, self.level), "slope": slope}


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithProx(_WithDual, WeightedProximal):
    """Under equal weights."""
