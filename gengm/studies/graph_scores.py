"""Fit one graph estimator in one trial, and measure it."""

import math
from contextlib import suppress
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from gengm._support.errors import Refusal
from gengm.data.arrays import as_matrix
from gengm.graphs import fit_graph
from gengm.graphs.edges import edges_of, final_step
from gengm.numerics.gaussian import mean_log_density
from gengm.studies.scores import Measures, Score, own_report
from gengm.studies.trials import Trial


def _measure(estimator: Any, trial: Trial) -> Score:
    started = perf_counter()
    takes_groups = trial.groups is not None and has_fit_parameter(estimator, "groups")
    model = clone(estimator).fit(trial.X, **({"groups": trial.groups} if takes_groups else {}))
    values = {"seconds": perf_counter() - started}
    model = getattr(model, "best_estimator_", model)
    found = set(edges_of(final := final_step(model)))
    values |= own_report(final, GRAPHS.penalties)
    values |= {"n_edges": len(found), **_log_likelihoods(model, found, trial)}
    if trial.truth is not None:
        true, pairs = set(trial.truth.edges), math.comb(np.shape(trial.X)[1], 2)
        values["false_discovery_rate"] = len(found - true) / max(len(found), 1)
        if true:
            values["true_positive_rate"] = len(found & true) / len(true)
        if len(true) < pairs:
            values["false_positive_rate"] = len(found - true) / (pairs - len(true))
    return Score(values, np.empty(0))


def _log_likelihoods(model: Any, edges: set[tuple[int, int]], trial: Trial) -> dict[str, float]:
    """Of the test rows, under the model's own precision and under its graph's unpenalised fit.

    The second stands for both if the model has no precision in the data's units.
    """
    X, X_test = (as_matrix(rows, "X", allow_missing=True) for rows in (trial.X, trial.X_test))
    centred = X_test - np.nanmean(X, axis=0)
    own = refitted = math.nan
    with suppress(Refusal):  # The graph has no such fit.
        fit = fit_graph(X, sorted(edges), kind="continuous", groups=range(len(X)))
        own = refitted = mean_log_density(centred, fit.precision)
    is_latent = getattr(model, "kind_", "continuous") != "continuous"
    if hasattr(model, "precision_") and not (is_latent or getattr(model, "nonparanormal", False)):
        own = mean_log_density(centred, np.asarray(model.precision_))
    return {"log_likelihood": own, "refitted_likelihood": refitted}


GRAPHS = Measures(
    _measure,
    metrics=(
        "log_likelihood",
        "refitted_likelihood",
        "true_positive_rate",
        "false_positive_rate",
        "false_discovery_rate",
        "n_edges",
        "seconds",
        "gap",
    ),
    penalties=("alpha", "gamma"),
    example="graph estimators, such as {'GGMSelect': graphs.GGMSelect()}",
)
