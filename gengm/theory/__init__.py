"""What the theory promises, and what it rules out."""

from gengm.theory.bound import Guarantee, Region, error_bound
from gengm.theory.detection import (
    SparseEigenvalues,
    estimation_risk_bound,
    known_variance_test,
    prediction_risk_bounds,
    separation_rate,
    sparse_eigenvalue_ceiling,
    sparse_eigenvalues,
)
from gengm.theory.prior import GeneralizedGaussian, LinkPrior
from gengm.theory.truth import Noise, Truth

__all__ = [
    "GeneralizedGaussian",
    "Guarantee",
    "LinkPrior",
    "Noise",
    "Region",
    "SparseEigenvalues",
    "Truth",
    "error_bound",
    "estimation_risk_bound",
    "known_variance_test",
    "prediction_risk_bounds",
    "separation_rate",
    "sparse_eigenvalue_ceiling",
    "sparse_eigenvalues",
]
