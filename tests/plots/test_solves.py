"""Paths in any parameter, and histories from any solver."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

import gengm
from gengm import plots
from tests import small

PROBLEM = gengm.Problem(*small.data(), mu=0.1)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(("name", "symbol"), [("eta", "η"), ("lam", "λ")])
def test_a_path_follows_the_parameter_that_varies(name, symbol):
    steps = [gengm.solve(PROBLEM.replace(**{name: value})) for value in (0, 0.1, 1)]
    ax = plots.path(steps)
    assert ax.get_xlabel().endswith(symbol)
    assert list(ax.lines[0].get_xdata()) == [1, 0.1, 0]
    links = np.transpose([step.direct_links.ravel() for step in steps[::-1]])
    drawn = {tuple(line.get_ydata()) for line in ax.lines[:-1]}
    assert drawn == set(map(tuple, links[links.any(axis=1)]))
    with pytest.raises(gengm.Refusal, match="two or more values of mu"):
        plots.path(steps, along="mu")


@pytest.mark.parametrize(
    ("history", "label", "x"),
    [
        ([1, 0.1], "Iterations", [0, 1]),
        (np.array([1, 0.1]), "Iterations", [0, 1]),
        ([(2, 9, 1), (3, 8, 0.1)], "Seconds", [2, 3]),
        (pd.DataFrame({"iteration": [5, 10], "gap": [1, 0.1]}), "Iterations", [5, 10]),
        (pl.DataFrame({"seconds": [2, 3], "gap": [1.0, 0.1]}), "Seconds", [2, 3]),
    ],
)
def test_a_history_of_ones_own_is_drawn(history, label, x):
    for runs in (history, {"mine": history}):
        ax = plots.convergence(runs)
        assert ax.get_xlabel() == label
        assert ax.lines[0].get_xydata().T.tolist() == [x, [1, 0.1]]


def test_certificates_are_drawn_beside_a_solution():
    best, poor = gengm.solve(PROBLEM), gengm.certify(PROBLEM, np.eye(3))
    ours, theirs = plots.convergence([best, [poor]]).lines
    assert list(ours.get_xdata()) == list(range(len(best.history)))
    assert list(theirs.get_ydata()) == [poor.gap]
    assert plots.convergence(best, against="iterations").get_xlabel() == "Iterations"
    with pytest.raises(gengm.Refusal, match="no seconds"):
        plots.convergence([poor], against="seconds")


@pytest.mark.parametrize("bad", [[], {}, "gap", [(1, 2)], pd.DataFrame({"error": [1.0]})])
def test_what_is_no_history_is_refused(bad):
    with pytest.raises(gengm.Refusal, match="or a history"):
        plots.convergence(bad)
