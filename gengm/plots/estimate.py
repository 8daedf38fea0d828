"""One view of a fitted estimator and of a `Solution`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gengm._support.arrays import Array
from gengm._support.errors import Refusal
from gengm.estimators.base import GenGMBase
from gengm.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class Estimate:
    """What the plots draw. All but the covariance (q, q) have shape (q, p)."""

    direct_links: Array
    coefficients: Array
    partial_correlations: Array
    covariance: Array
    predictors: list[str]
    responses: list[str]


def as_estimate(result: Any) -> Estimate:
    """Read a result. Columns without names are called ``x0, x1, …`` and ``y0, y1, …``."""
    if isinstance(result, Solution):
        T, Bt = result.direct_links, result.coefficients.T
        partial, R = result.partial_correlations, result.covariance
        predictors, responses = result.problem.predictor_names, result.problem.response_names
    elif isinstance(result, GenGMBase):
        check_is_fitted(result)
        T, Bt = result.direct_links_, np.atleast_2d(result.coef_)
        partial, R = result.partial_correlations_, result.covariance_
        predictors, responses = getattr(result, "feature_names_in_", None), result.response_names_
    else:
        raise Refusal(
            "This plot draws a Solution or a fitted GenGM, GenGMCV or GenGMIC, not a "
            f"{type(result).__name__}. From a pipeline or a path, pass one element."
        )
    q, p = T.shape
    return Estimate(T, Bt, partial, R, _names(predictors, "x", p), _names(responses, "y", q))


def _names(names: Any, letter: str, count: int) -> list[str]:
    return [f"{letter}{k}" for k in range(count)] if names is None else list(names)
