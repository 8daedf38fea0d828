"""Meinshausen and Bühlmann's stability selection, with their bound on false selections.

If half-samples select ``k`` of the ``m`` possible links on average, then on average at most
``k² / ((2π − 1)·m)`` false links reach a frequency ``π > 1/2``. So the fits must be sparse, which
those that predict best are not.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from gengm._support.arrays import Array, Indices, Mask, as_count
from gengm._support.checks import check_between
from gengm._support.errors import Refusal
from gengm._support.labels import labels
from gengm._support.parallel import run_all
from gengm.estimators.fixed import GenGM
from gengm.estimators.observations import as_responses
from gengm.estimators.selection import GenGMSearch

# These many subsamples settle μ. The bound comes from all of them, so it need not be precise.
PILOTS = 8
BISECTIONS = 6
MOST_RISES = 20


def stability_selection(
    estimator: GenGM | GenGMSearch,
    X: Any,
    y: Any,
    *,
    threshold: float = 0.9,
    false_selections: float = 0.5,
    n_subsamples: int = 100,
    fraction: float = 0.5,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The share of subsamples in which a sparse fit contains each direct link.

    Parameters
    ----------
    estimator : GenGM, GenGMCV or GenGMIC
        One that searches does so once, on all rows, unless it is fitted already.
    X, y : arrays or data frames of shapes (n, p) and (n, q)
    threshold, false_selections : float
        The estimator's μ is raised until about ``false_selections`` false links, at most, are
        expected at a frequency of ``threshold`` or more.
    n_subsamples : int
    fraction : float
        The share of rows in each subsample, drawn without replacement. The bound needs 0.5 or less.
    random_state : int
    n_jobs : int, optional
        Workers for joblib. The result does not depend on their number.

    Returns
    -------
    data frame with a row for each possible link, most frequent first
        The columns predictor, response, frequency and false_selections: the bound on the expected
        number of false links that are at least as frequent. It is infinite where there is none.
    """
    check_between(threshold, "threshold", 0.5, 1)
    check_between(false_selections, "false_selections", 0)
    check_between(fraction, "fraction", 0, 1)
    count = as_count(n_subsamples, "n_subsamples")
    searched = isinstance(estimator, GenGMSearch) and hasattr(estimator, "results_")
    fixed = estimator.at_best() if searched else estimator
    whole = clone(fixed).fit(X, y)  # It checks the data, so that no fault is laid on a subsample.
    fixed = whole.at_best() if isinstance(whole, GenGMSearch) else whole
    Y, rng = as_responses(y), np.random.default_rng(random_state)
    n, size = len(Y), round(fraction * len(Y))
    if not 2 <= size < n:
        raise Refusal(f"fraction={fraction} keeps {size} of {n} rows; keep 2 to {n - 1}.")
    draws = [_draw(Y, size, rng) for _ in range(count)]
    predictors = np.array(labels(whole.predictor_names_, whole.direct_links_.shape[1]))
    predictors = predictors[~whole.coding_.free]
    possible = len(predictors) * Y.shape[1]

    def frequencies(factor: float, subsamples: list[Indices]) -> Array:
        model = clone(fixed).set_params(mu=_times(fixed.mu, factor))
        tasks = [(model, X, y, rows) for rows in subsamples]
        total, faults = np.zeros((Y.shape[1], len(predictors))), []
        for outcome in run_all(_support, tasks, "Subsampling", n_jobs):
            if isinstance(outcome, str):
                faults.append(outcome)
            else:
                total += outcome
        if 2 * len(faults) > len(tasks):
            raise Refusal(f"Most subsamples of {size} rows cannot be fitted. In one: {faults[0]}")
        return total / (len(tasks) - len(faults))

    most = max(math.sqrt(false_selections * (2 * threshold - 1) * possible), 1.0)
    factor = _least_factor(lambda factor: frequencies(factor, draws[:PILOTS]).sum() <= most)
    frequency = frequencies(factor, draws).ravel()
    bounded = (frequency > 0.5) & (size <= math.ceil(n / 2))
    bound = np.full(possible, np.inf)
    bound[bounded] = frequency.sum() ** 2 / ((2 * frequency[bounded] - 1) * possible)
    table = pd.DataFrame(
        {
            "predictor": np.tile(predictors, Y.shape[1]),
            "response": np.repeat(labels(whole.response_names_, Y.shape[1]), len(predictors)),
            "frequency": frequency,
            "false_selections": bound,
        }
    )
    return table.sort_values("frequency", ascending=False, kind="stable", ignore_index=True)


def _draw(Y: Array, size: int, rng: np.random.Generator) -> Indices:
    """Random rows, which include two different values of each response that has them."""
    order = rng.permutation(len(Y))
    needed = np.zeros(len(Y), bool)
    for column in Y[order].T:
        if (seen := np.flatnonzero(~np.isnan(column))).size:
            needed[[seen[0], seen[(column[seen] != column[seen[0]]).argmax()]]] = True
    return order[np.argsort(~needed, kind="stable")[:size]]


def _times(mu: Any, factor: float) -> Any:
    if isinstance(mu, dict):
        return {name: factor * value for name, value in mu.items()}
    return factor * (np.asarray(mu) if isinstance(mu, list | tuple) else mu)


def _least_factor(sparse_enough: Callable[[float], bool]) -> float:
    """About the least factor on μ, from 1 upwards, at which the fits are ``sparse_enough``."""
    high = next((4.0**k for k in range(MOST_RISES) if sparse_enough(4.0**k)), None)
    if high is None:
        raise Refusal(
            "No multiple of mu makes the fits sparse enough. Use mu > 0, name the unpenalised "
            "predictors as covariates, or allow more false_selections."
        )
    low = high / 4
    for _ in range(BISECTIONS if high > 1 else 0):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if sparse_enough(middle) else (middle, high)
    return high


def _support(estimator: GenGM, X: Any, y: Any, rows: Indices) -> Mask | str:
    """The links of one subsample, or why it has no fit."""
    try:
        model = clone(estimator).fit(_safe_indexing(X, rows), _safe_indexing(y, rows))
    except Refusal as refusal:
        return str(refusal)
    return model.direct_links_[:, ~model.coding_.free] != 0
