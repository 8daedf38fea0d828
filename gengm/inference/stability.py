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

from gengm._support.checks import as_count, check_between
from gengm._support.errors import Refusal
from gengm._support.parallel import run_all
from gengm._support.seeds import as_generator
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import labels
from gengm.estimators.base import GenGMBase
from gengm.estimators.fixed import GenGM, subsample_path
from gengm.estimators.observations import as_responses
from gengm.estimators.selection import GenGMSearch

# The search for μ strides, by factors that are squared each time, and then bisects to this ratio.
FIRST_STRIDE, RESOLUTION, LARGEST_FACTOR = 1.2, 1.02, 1e20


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
        Each subsample keeps the first links that enter as μ falls to the estimator's: so few that
        at most ``false_selections`` false ones are expected at the frequency ``threshold``. It may
        always keep one.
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
    if not isinstance(estimator, GenGM | GenGMSearch):
        raise Refusal(f"Give a GenGM, GenGMCV or GenGMIC, not a {type(estimator).__name__}.")
    check_between(threshold, "threshold", 0.5, 1)
    check_between(false_selections, "false_selections", 0)
    check_between(fraction, "fraction", 0, 1)
    count = as_count(n_subsamples, "n_subsamples")
    searched = isinstance(estimator, GenGMSearch) and hasattr(estimator, "results_")
    fixed = estimator.at_best() if searched else estimator
    whole = clone(fixed).fit(X, y)  # It checks the data, so that no fault is laid on a subsample.
    Y, rng = as_responses(y), as_generator(random_state)
    n, size = len(Y), round(fraction * len(Y))
    if not 2 <= size < n:
        raise Refusal(f"fraction={fraction} keeps {size} of {n} rows; keep 2 to {n - 1}.")
    draws = [_draw(Y, size, rng) for _ in range(count)]
    predictors = np.array(labels(whole.predictor_names_, whole.direct_links_.shape[1]))
    predictors = predictors[~whole.coding_.free]
    possible = len(predictors) * Y.shape[1]

    most = max(math.isqrt(int(false_selections * (2 * threshold - 1) * possible)), 1)
    pilot = _outcome(whole, draws[0], most, 1.0)
    start = 1.0 if isinstance(pilot, str) else pilot[1]
    tasks = [(whole, rows, most, start) for rows in draws]
    total, faults = np.zeros(possible), []
    for outcome in run_all(_outcome, tasks, "Subsampling", n_jobs):
        if isinstance(outcome, str):
            faults.append(outcome)
        else:
            total += outcome[0].ravel()
    if 2 * len(faults) > count:
        raise Refusal(f"Most subsamples of {size} rows cannot be used. In one: {faults[0]}")
    frequency = total / (count - len(faults))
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


def _outcome(model: GenGMBase, rows: Indices, most: int, factor: float) -> tuple[Mask, float] | str:
    """The `_first_links` of a subsample, or why it has none."""
    try:
        return _first_links(subsample_path(model, rows), most, factor)
    except Refusal as refusal:
        return str(refusal)


def _first_links(path: Callable[[float], Mask], most: int, factor: float) -> tuple[Mask, float]:
    """The first ``most`` links of a ``path``, and the factor on μ there.

    The search begins at ``factor``. The path ends at the estimator's own μ.
    """
    low, high, stride, found = 0.0, math.inf, FIRST_STRIDE, None
    while factor < LARGEST_FACTOR:
        links = path(factor)
        if links.sum() > most:
            low = factor
        else:
            high, found = factor, (links, factor)
        if found and (found[0].sum() == most or high <= max(low * RESOLUTION, 1.0)):
            return found
        if low and found:
            factor = math.sqrt(low * high)
        else:
            factor, stride = max(high / stride if found else low * stride, 1.0), stride**2
    raise Refusal(
        "No multiple of mu makes the fit sparse enough. Use mu > 0, name the unpenalised "
        "predictors as covariates, or allow more false_selections."
    )
