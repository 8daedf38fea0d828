"""Fit one method in one trial, and measure it."""

import warnings
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_matrix
from gengm.datasets import Scenario
from gengm.studies.trials import Draw, Trial

METRICS = (
    "prediction_error",
    "coefficient_error",
    "link_error",
    "true_positive_rate",
    "false_positive_rate",
    "seconds",
    "gap",
)
PENALTIES = ("mu", "lam", "eta")


class Score(NamedTuple):
    """One row of a comparison's table, and the squared error of each test row."""

    values: dict[str, Any]
    row_errors: Array


def score(estimator: Any, draw: Draw, filters: Sequence[Any]) -> Score:
    """Measure ``estimator`` under the caller's warning ``filters``; an exception is a failure."""
    # BLAS rounds differently with another number of threads.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filters = list(filters)
        trial = draw()
        try:
            return _measure(estimator, trial)
        except Exception as error:  # One method's failure must not cost the others their results.
            failure = f"{type(error).__name__}: {error}"
            return Score({"failure": failure}, np.full(len(trial.Y_test), np.nan))


def _measure(estimator: Any, trial: Trial) -> Score:
    started = perf_counter()
    model = _fit(estimator, trial.X, trial.Y)
    values = {"seconds": perf_counter() - started}
    predictions = as_matrix(model.predict(trial.X_test), "The prediction")
    observed = as_matrix(trial.Y_test, "Y", allow_missing=True)
    if predictions.shape != observed.shape:
        raise Refusal(f"The prediction has shape {predictions.shape}, not {observed.shape}.")
    squares = np.ma.array((observed - predictions) ** 2, mask=np.isnan(observed))
    row_errors, values["prediction_error"] = squares.mean(axis=1).filled(np.nan), squares.mean()

    model = getattr(model, "best_estimator_", model)
    final = model[-1] if hasattr(model, "named_steps") else model
    if hasattr(final, "dual_gap_"):
        values["gap"] = np.abs(final.dual_gap_).sum()
    for name in PENALTIES:
        if isinstance(chosen := getattr(final, f"{name}_", None), float):
            values[name] = chosen
    if trial.truth is not None:
        values |= _against_truth(model, trial.truth)
    return Score(values, row_errors)


def _fit(estimator: Any, X: Any, Y: Any) -> Any:
    try:
        return clone(estimator).fit(X, Y)
    except ValueError:
        # Many regressors take several responses without saying so in their tags, so try first.
        if np.ndim(Y) == 1 or get_tags(estimator).target_tags.multi_output:
            raise
        return MultiOutputRegressor(estimator).fit(X, Y)


def _against_truth(model: Any, truth: Scenario) -> dict[str, float]:
    parts = model.estimators_ if isinstance(model, MultiOutputRegressor) else [model]
    if not all(hasattr(part, "coef_") for part in parts):
        return {}
    Bt, T = np.vstack([part.coef_ for part in parts]), truth.direct_links
    if Bt.shape != T.shape:
        return {}
    values = {"coefficient_error": float(np.linalg.norm(Bt.T - truth.coefficients))}
    if hasattr(model, "direct_links_"):
        values["link_error"] = float(np.linalg.norm(model.direct_links_ - T))
    found = getattr(model, "direct_links_", Bt) != 0
    rates = {"true_positive_rate": found[T != 0], "false_positive_rate": found[T == 0]}
    return values | {name: float(hits.mean()) for name, hits in rates.items() if hits.size}
