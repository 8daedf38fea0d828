"""The nuclear norm."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gengm._support.types import Array
from gengm.penalties.base import Penalty


@dataclass(frozen=True)
class Nuclear(Penalty):
    """The sum of the singular values of T, which lowers its rank: reduced-rank regression."""

    suits_precision = False
    kind = "nuclear"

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

    def expression(self, matrix: Any) -> Any:
        """CVXPY's atom."""
        import cvxpy as cp

        return cp.normNuc(matrix)
