"""Fit one method in one trial, and measure it."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

from gengm._support.errors import Refusal
from gengm._support.filters import CopiedFilters
from gengm._support.types import Array
from gengm.data.arrays import as_matrix
from gengm.datasets import Scenario
from gengm.graphs.edges import final_step
from gengm.studies.trials import Draw, Trial


class Score(NamedTuple):
    """One row of a comparison's table, and the squared error of each test row."""

    values: dict[str, Any]
    row_errors: Array


class Measures(NamedTuple):
    """How one kind of method is fitted and scored. The first of its ``metrics`` is the main one."""

    measure: Callable[[Any, Trial], Score]
    metrics: tuple[str, ...]
    penalties: tuple[str, ...]
    example: str  # Of the methods, for a message.


def score(measures: Measures, estimator: Any, draw: Draw, filters: CopiedFilters) -> Score:
    """Measure ``estimator`` under the caller's warning ``filters``; an exception is a failure."""
    # BLAS rounds differently with another number of threads.
    with threadpool_limits(1), filters.applied():
        trial = draw()
        try:
            return measures.measure(estimator, trial)
        except Exception as error:  # One method's failure must not cost the others their results.
            failure = f"{type(error).__name__}: {error}"
            return Score({"failure": failure}, np.full(np.shape(trial.X_test)[0], np.nan))


def own_report(model: Any, penalties: Sequence[str]) -> dict[str, float]:
    """The gap and the ``penalties`` that a fitted ``model`` states."""
    chosen = {name: getattr(model, f"{name}_", None) for name in penalties}
    values = {name: value for name, value in chosen.items() if isinstance(value, float)}
    return values | ({"gap": np.abs(model.dual_gap_).sum()} if hasattr(model, "dual_gap_") else {})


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
    values |= own_report(final_step(model), REGRESSIONS.penalties)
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
    T, values, found = truth.direct_links, {}, None
    if all(hasattr(part, "coef_") for part in parts):
        Bt = np.vstack([part.coef_ for part in parts])
        if Bt.shape == T.shape:
            values["coefficient_error"] = float(np.linalg.norm(Bt.T - truth.coefficients))
            found = Bt != 0
    if (links := np.asarray(getattr(model, "direct_links_", ()))).shape == T.shape:
        values["link_error"], found = float(np.linalg.norm(links - T)), links != 0
    if found is None:
        return values
    rates = {"true_positive_rate": found[T != 0], "false_positive_rate": found[T == 0]}
    return values | {name: float(hits.mean()) for name, hits in rates.items() if hits.size}


REGRESSIONS = Measures(
    _measure,
    metrics=(
        "prediction_error",
        "coefficient_error",
        "link_error",
        "true_positive_rate",
        "false_positive_rate",
        "seconds",
        "gap",
    ),
    penalties=("mu", "lam", "eta"),
    example="regressors, such as {'Las': Las()}",
)
