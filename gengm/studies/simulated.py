"""Figures 4 and 5, the paper's two scenarios, and whether β gains anything on a fine grid."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gengm import plots
from gengm.datasets import make_scenario
from gengm.studies.methods import paper_methods
from gengm.studies.protocol import Products, Protocol, panels
from gengm.studies.results import Comparison
from gengm.studies.trials import Trial

MUS = (0.8, 0.4, 0.2, 0.1, 0.05, 0.025)
LAMS = (0.0, 0.05)
ETAS = {1: (0.0, 0.01, 0.1), 2: (0.5, 2.0, 8.0)}
FINE_ETAS = np.logspace(-0.4, 1, 8)
FINE_BETAS = (1.0, 1.05, 1.5)


def scenario1(protocol: Protocol) -> Products:
    """Figure 4: scattered links, at r = 0.2 and 0.8."""
    comparisons = {r: _run(protocol, 1, r) for r in (0.2, 0.8)}
    figure, axes = panels(1, 2, 11, 4.2)
    axes[1].sharey(axes[0])
    for ax, (r, comparison) in zip(axes, comparisons.items(), strict=True):
        comparison.plot(ax=ax).set_title(f"r = {r}")
    # Both values of r share their random numbers, so the rise from one to the other is paired.
    low, high = comparisons.values()
    rises = high.table.assign(
        prediction_error=high.table.prediction_error - low.table.prediction_error
    )
    rise = replace(high, table=rises)
    means = rise.summary().query("metric == 'prediction_error'")
    return {
        **protocol.tables("scenario1", comparisons),
        "scenario1_rise_summary": means.assign(seed=protocol.seed),
        "scenario1_rise_differences": rise.differences().assign(seed=protocol.seed),
        "figure04": figure,
    }


def scenario2(protocol: Protocol) -> Products:
    """Figure 5: runs of equal links, at r = 0.2 and 0.5."""
    comparisons = {r: _run(protocol, 2, r, without=("MRCE",)) for r in (0.2, 0.5)}
    figure, axes = panels(2, 2, 11, 8)
    for above, below, (r, comparison) in zip(axes[:2], axes[2:], comparisons.items(), strict=True):
        table = comparison.table
        comparison.plot(ax=above).set_title(f"r = {r}")
        structured = table[table.method.str.startswith(("Or", "GenGm", "Spr"))]
        plots.comparison(structured, ax=below).set_title(f"r = {r}, methods that use L")
    return {**protocol.tables("scenario2", comparisons), "figure05": figure}


def beta(protocol: Protocol) -> Products:
    """Scenario 2 at r = 0.5 and λ = 0, with five values of η to a decade."""

    def methods(trial: Trial) -> dict[str, Any]:
        labelled = _methods(trial, betas=FINE_BETAS, lams=0.0, etas=FINE_ETAS)
        return {label: method for label, method in labelled.items() if label.startswith("GenGm")}

    comparison = protocol.compare(methods, partial(make_scenario, 2, r=0.5))
    figure, (ax,) = panels(1, 1, 5, 4)
    table = comparison.table
    errors = table.prediction_error - table.groupby("repeat").prediction_error.transform("first")
    plots.comparison(table.assign(prediction_error=errors), ax=ax)
    ax.set_ylabel("Prediction error, less that of β = 1")
    return {**protocol.tables("beta", {0.5: comparison}), "figure_beta": figure}


def _run(protocol: Protocol, number: int, r: float, without: tuple[str, ...] = ()) -> Comparison:
    def methods(trial: Trial) -> dict[str, Any]:
        labelled = _methods(trial, lams=LAMS, etas=ETAS[number])
        return {label: method for label, method in labelled.items() if label not in without}

    return protocol.compare(methods, partial(make_scenario, number, r=r))


def _methods(trial: Trial, **grids: Any) -> dict[str, Any]:
    truth: Any = trial.truth
    return paper_methods(
        truth.structure, precision=truth.precision, mus=MUS, standardize=False, **grids
    )
