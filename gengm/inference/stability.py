"""Stability selection: how often each link is found again in subsamples."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from gengm._support.arrays import Array, Mask, as_count, as_matrix
from gengm._support.errors import Refusal
from gengm._support.labels import column_names
from gengm._support.parallel import run_all
from gengm.estimators.base import GenGMBase
from gengm.estimators.selection import GenGMSearch


def stability_selection(
    estimator: GenGMBase,
    X: Any,
    y: Any,
    *,
    n_subsamples: int = 100,
    fraction: float = 0.5,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The share of subsamples in which each direct link is nonzero.

    Parameters
    ----------
    estimator : GenGM, GenGMCV or GenGMIC
        One that searches does so once, on all rows, unless it is fitted already. Its penalties
        then stay fixed.
    X, y : arrays or data frames of shapes (n, p) and (n, q)
    n_subsamples : int
    fraction : float
        The share of rows in each subsample, drawn without replacement.
    random_state : int
    n_jobs : int, optional
        Workers for joblib. The result does not depend on their number.

    Returns
    -------
    data frame with p·q rows
        The columns predictor, response and frequency, most frequent first.
    """
    rows, responses = as_matrix(X, "X"), as_matrix(y, "y")
    n, size = len(rows), round(fraction * len(rows))
    if len(responses) != n:
        raise Refusal(f"X has {n} rows and y has {len(responses)}.")
    if not 2 <= size < n:
        raise Refusal(f"fraction={fraction} keeps {size} of {n} rows; keep 2 to {n - 1}.")
    if isinstance(estimator, GenGMSearch):
        fitted = estimator if hasattr(estimator, "results_") else clone(estimator).fit(X, y)
        estimator = fitted.at_best()
    rng = np.random.default_rng(random_state)
    draws = [rng.permutation(n)[:size] for _ in range(as_count(n_subsamples, "n_subsamples"))]
    tasks = [(estimator, rows, responses, draw) for draw in draws]
    frequency = sum(run_all(_support, tasks, "Subsampling", n_jobs)) / n_subsamples
    q, p = responses.shape[1], rows.shape[1]
    table = pd.DataFrame(
        {
            "predictor": np.tile(column_names(X) or range(p), q),
            "response": np.repeat(column_names(y) or range(q), p),
            "frequency": np.ravel(frequency),
        }
    )
    return table.sort_values("frequency", ascending=False, kind="stable", ignore_index=True)


def _support(estimator: GenGMBase, X: Array, Y: Array, rows: Any) -> Mask:
    return clone(estimator).fit(X[rows], Y[rows]).direct_links_ != 0
