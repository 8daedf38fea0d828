"""One view of a fitted estimator and of a `Solution`."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.labels import align
from gengm.estimators.base import GenGMBase
from gengm.inference.study import among
from gengm.solvers.solution import Solution
from gengm.structures import map_of


@dataclass(frozen=True, eq=False)
class Estimate:
    """What the plots draw. All but the covariance (q, q) have shape (q, p)."""

    direct_links: Array
    coefficients: Array
    partial_correlations: Array
    covariance: Array
    predictors: list[str]
    responses: list[str]
    map: tuple[Any, Array] | None
    named: bool

    def per_predictor(self, values: Any, label: str) -> Any:
        """``values`` with one for each predictor. A series or a dictionary is matched by label."""
        names = tuple(self.predictors) if self.named else None
        values = np.asarray(align(values, label, None, names), dtype=object).ravel()
        if len(values) != (p := len(self.predictors)):
            raise Refusal(f"{label} has {len(values)} values, but there are {p} predictors.")
        return values


def as_estimate(result: Any) -> Estimate:
    """Read a result, without its covariates. Unnamed columns are ``x0, x1, …`` and ``y0, …``."""
    if isinstance(result, Solution):
        T, Bt = result.direct_links, result.coefficients.T
        partial, R = result.partial_correlations, result.covariance
        predictors, responses = result.problem.predictor_names, result.problem.response_names
        kept, places = np.ones(T.shape[1], bool), map_of(result.problem.structure, predictors)
    elif isinstance(result, GenGMBase):
        check_is_fitted(result)
        T, Bt = result.direct_links_, np.atleast_2d(result.coef_)
        partial, R = result.partial_correlations_, result.covariance_
        predictors, responses = result.predictor_names_, result.response_names_
        kept, places = ~result.coding_.free, among(result.structure, result.coding_)[1]
    else:
        raise Refusal(
            "This plot draws a Solution or a fitted GenGM, GenGMCV or GenGMIC, not a "
            f"{type(result).__name__}. From a pipeline or a path, pass one element."
        )
    names = list(compress(_names(predictors, "x", len(kept)), kept))
    T, Bt, partial = (matrix[:, kept] for matrix in (T, Bt, partial))
    return Estimate(
        T, Bt, partial, R, names, _names(responses, "y", len(T)), places, predictors is not None
    )


def _names(names: Any, letter: str, count: int) -> list[str]:
    return [f"{letter}{k}" for k in range(count)] if names is None else list(names)
