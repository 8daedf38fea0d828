"""What the theory promises, and what it rules out."""

from gengm.theory.detection import (
    SparseEigenvalues,
    estimation_risk_bound,
    known_variance_test,
    prediction_risk_bounds,
    separation_rate,
    sparse_eigenvalue_ceiling,
    sparse_eigenvalues,
)

__all__ = [
    "SparseEigenvalues",
    "estimation_risk_bound",
    "known_variance_test",
    "prediction_risk_bounds",
    "separation_rate",
    "sparse_eigenvalue_ceiling",
    "sparse_eigenvalues",
]
