"""`TemporalGraph`. Its rates over many draws are in examples/measure_diaries.py."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import solve_discrete_lyapunov
from sklearn.base import clone

from examples.measure_diaries import BETWEEN, LAGS, WITHIN, diary
from gengm import Refusal
from gengm.graphs import TemporalGraph
from gengm.numerics.linalg import partial_correlations

pytestmark = pytest.mark.filterwarnings("ignore:There is no graph between")


def table(count, rows, missed=0.0):
    X, subjects, times = diary(np.random.default_rng(0), count, rows, missed)
    return pd.DataFrame(X).add_prefix("x").assign(id=subjects, day=times)


def fit(X):
    return TemporalGraph().fit(X, groups="id", time="day")


def slopes(model):
    lagged = model.lagged_.pivot_table("weight", "source", "target")
    return lagged.reindex(index=model.nodes_, columns=model.nodes_).fillna(0).to_numpy()


@pytest.mark.parametrize("missed", [0, 0.2])
def test_many_short_series_give_the_three_true_graphs(missed):
    """Least squares about each subject's mean would put the lags of 0.3 near 0.1."""
    model = fit(table(4000, 8, missed))
    assert slopes(model) == pytest.approx(LAGS, abs=0.04)
    for graph, truth in (model.within_, WITHIN), (model.between_, BETWEEN):
        edges = partial_correlations(truth) * (1 - np.eye(8))
        assert graph.weights_ == pytest.approx(edges, abs=0.07)


def test_short_series_whose_equation_just_lacks_a_solution_keep_their_lags():
    X, subjects, times = diary(np.random.default_rng(116), 100, 8, 0)
    lagged = TemporalGraph().fit(X, groups=subjects, time=times).lagged_
    assert len(lagged) >= 8
    assert LAGS[lagged.source.to_numpy(int), lagged.target.to_numpy(int)].all()


def test_one_long_series_gives_the_slopes_of_least_squares():
    X = table(1, 3000).drop(columns=["id", "day"])
    model = clone(TemporalGraph(fdr=0.999)).fit(X)
    Z = (X / X.std()).to_numpy()
    plain = np.linalg.lstsq(np.c_[Z[:-1], np.ones(2999)], Z[1:])[0][:-1]
    assert slopes(model)[LAGS != 0] == pytest.approx(plain[LAGS != 0], abs=2e-3)
    assert model.between_ is None


def test_order_units_and_dates_change_nothing():
    X = table(40, 12, 0.2)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * X.day, "D")
    for day in dates, dates.dt.strftime("%Y-%m-%d"), X.day / 10:
        other = X.assign(day=day, x0=1e4 * X.x0 + 1e6).sample(frac=1, random_state=0)
        pd.testing.assert_frame_equal(fit(other).lagged_, fit(X).lagged_, rtol=1e-5)


def test_the_step_is_in_the_unit_of_the_times():
    X = table(10, 30, 0.2)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(3 * X.day, "h")
    for day in dates, dates.astype(str), dates.dt.tz_localize("UTC"):
        assert fit(X.assign(day=day)).step_ == pd.Timedelta(hours=3)
    assert fit(X.assign(day=5 * X.day)).step_ == 5


@pytest.mark.parametrize(("rows", "is_own"), [(30, True), (10, False)])
def test_straight_trends_change_no_lag(rows, is_own):
    X = table(60, rows)
    trend = X.day * (X.id % 4 if is_own else 1) / 5
    trending = fit(X.assign(x0=X.x0 + trend, x5=X.x5 - trend))
    pd.testing.assert_frame_equal(trending.lagged_, fit(X).lagged_, rtol=1e-5)


def test_prompts_may_be_answered_late():
    X = table(20, 24)
    hours = 24 * (X.day // 4) + 3 * (X.day % 4) + np.random.default_rng(0).random(len(X)) / 2
    assert fit(X.assign(day=hours)).n_lags_ == 20 * 18


def test_long_series_with_their_own_trends_give_the_true_lags():
    spread = np.sqrt(solve_discrete_lyapunov(LAGS.T, np.linalg.inv(WITHIN)).diagonal())
    standardised = LAGS * spread[:, None] / spread
    assert slopes(fit(table(1500, 18))) == pytest.approx(standardised, abs=0.025)


def test_no_lag_crosses_a_subject_a_gap_or_a_missing_cell():
    X = table(10, 30)
    assert fit(X).n_lags_ == 290
    assert fit(X[X.day != 4]).n_lags_ == 270
    X.loc[3, "x2"] = np.nan
    assert fit(X).n_lags_ == 288


def test_too_few_subjects_have_no_graph_between_them():
    with pytest.warns(UserWarning, match="the 5 means are too few"):
        assert fit(table(5, 40)).between_ is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X: X.assign(day=X.day // 2), "Rows 0 and 1 .* the same time, 0. Delete one"),
        (lambda X: X.assign(day=np.random.default_rng(0).random(len(X))), "not evenly spaced"),
        (lambda X: X.assign(day="day " + X.day.astype(str)), "neither a number nor a date"),
        (lambda X: X.assign(day=X.day.where(X.day > 0)), "has no time"),
        (lambda X: X.assign(x1=X.id % 3), "'x1' hardly changes"),
        (lambda X: X.assign(x1=X.day), "'x1' hardly changes"),
        (lambda X: X.assign(x1=1.0 * (X.index == 14)), "'x1' hardly changes"),
        (lambda X: X.assign(x1=X.x2 + X.x3), "'x1', 'x2' and 'x3' follows exactly"),
        (lambda X: X.assign(x0=X.x0 + 2.0**X.day), "The series drift"),
        (lambda X: X[X.day < 2], "Use fewer columns"),
        (lambda X: X[X.day < 1], "No subject has two rows"),
    ],
)
def test_what_is_no_diary_is_refused(change, words):
    with pytest.raises(Refusal, match=words):
        fit(change(table(10, 10)))
