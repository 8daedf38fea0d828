"""Ordered items and compositions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn import covariance
from sklearn.base import clone

from examples.measure_error_rates import chain, counts, items, rows
from gengm import graphs
from gengm.graphs.account import account
from tests.graphs.estimators.test_estimators import ESTIMATORS
from tests.graphs.tables import draw, path


def behind(X, **settings):
    return account(X, kind="ordinal", **settings).measured


def test_binary_items_cut_at_their_medians_follow_sheppards_formula():
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [40_000, 10_000, 10_000, 40_000], axis=0)
    assert_allclose(behind(X, groups=range(len(X)))[0, 1], np.sin(0.6 * np.pi / 2), atol=1e-4)


@pytest.mark.parametrize(("rho", "levels"), [(-0.5, 2), (0.3, 5), (0.85, 3)])
def test_the_correlation_is_near_that_of_highest_likelihood(rho, levels):
    X = items(chain(2, rho), np.random.default_rng(0), 4000, levels)
    cuts = [np.r_[-7, stats.norm.ppf(np.bincount(x).cumsum()[:-1] / len(X)), 7] for x in X.T]
    corners, seen = np.stack(np.meshgrid(*cuts, indexing="ij"), -1), pd.crosstab(*X.T).to_numpy()

    def loss(r):
        below = stats.multivariate_normal(cov=[[1, r], [r, 1]], seed=0).cdf(corners)
        return -np.sum(seen * np.log(np.diff(np.diff(below, axis=0)).clip(1e-12)))

    best = optimize.minimize_scalar(loss, bounds=(-0.95, 0.95), options={"xatol": 1e-3}).x
    assert_allclose(behind(X)[0, 1], best, atol=0.01)


def test_continuous_columns_and_covariates_may_stand_among_the_items():
    Z = rows(chain(4), np.random.default_rng(0), 60_000)
    X = np.column_stack([Z[:, 0] > 1, np.digitize(Z[:, 1], [-0.5, 0.2]), 5 * Z[:, 2], Z[:, 3]])
    found = behind(X)
    assert_allclose(found, np.corrcoef(Z.T), atol=0.015)
    assert_allclose(found[2, 3], np.corrcoef(Z.T)[2, 3])
    left = Z[:, [0, 1, 3]] - np.outer(Z[:, 2], np.linalg.lstsq(Z[:, [2]], Z[:, [0, 1, 3]])[0])
    assert_allclose(behind(X, covariates=[2]), np.corrcoef(left.T), atol=0.015)


def test_rare_answers_that_never_meet_are_no_perfect_correlation():
    X = np.zeros((200, 3))
    X[[3, 50, 90, 120], 0] = X[[7, 60, 100, 180], 1] = 1
    X[:, 2] = draw(200, 1, [])[:, 0]
    assert -0.3 < behind(X)[0, 1] < 0
    assert not graphs.PartialCorrelations(kind="ordinal").fit(X).edges_


def test_only_the_order_of_the_answers_matters():
    X, words = items(chain(3), np.random.default_rng(0), 200, 3), ["never", "at times", "always"]
    texts = {name: np.take(words, x).tolist() for name, x in zip("abc", X.T, strict=True)}
    ordered = pd.DataFrame(texts).astype(pd.CategoricalDtype(words, ordered=True))
    for same in 1 + X**1.3, ordered, pl.DataFrame(texts).cast(pl.Enum(words)):
        assert_allclose(behind(same), behind(X))


def test_the_scores_have_edges_that_the_variables_behind_them_lack():
    X = rows(chain(3, 0.6), np.random.default_rng(0), 3000) > 0.3
    assert graphs.goodness_of_fit(X, path(3)).p_value < 1e-6
    assert graphs.goodness_of_fit(X, path(3), kind="ordinal").p_value > 0.05
    assert graphs.goodness_of_fit(X, [(0, 1)], kind="ordinal").p_value < 1e-6
    assert graphs.direct_links_test(X[:, 1:], X[:, :1], [1, 0], kind="ordinal").p_value > 0.05
    with pytest.raises(ValueError, match="max_size=1"):
        graphs.goodness_of_fit(X, path(3), max_size=2, kind="ordinal")


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_every_estimator_finds_the_graph_behind_items(model):
    X = rows(chain(4, 0.5), np.random.default_rng(1), 3000) > [0, 0.5, -0.3, 0.2]
    model = clone(model).set_params(kind="ordinal").fit(X)
    assert_allclose(model.weights_, chain(4, 0.5), atol=0.08)
    assert (model.kind_, 1000 < model.effective_rows_ < 2000) == ("ordinal", True)


@pytest.mark.parametrize("criterion", ["cv", "stars"])
def test_folds_and_subsamples_are_of_the_variables_behind_the_items(criterion):
    X = rows(chain(8, 0.45), np.random.default_rng(0), 2000) > 0
    model = graphs.GraphicalLasso(criterion=criterion, kind="ordinal").fit(X)
    assert_allclose(np.diag(model.weights_, 1), 0.45, atol=0.1)
    with pytest.raises(ValueError, match="rows have no score"):
        model.score(X)


def test_groups_may_differ_in_their_answers_but_not_in_the_graph_behind_them():
    Z = rows(chain(4, 0.5), np.random.default_rng(0), 8000)
    by, how = np.arange(8000) % 2, {"n_permutations": 39}
    X = 1.0 * (1.3 * by[:, None] < Z)
    assert graphs.difference_test(X, by, **how).p_value <= 0.05
    assert graphs.difference_test(X, by, kind="ordinal", **how).p_value > 0.1
    X[by == 1, 0] = 1 - X[by == 1, 0]
    first = graphs.difference_test(X, by, kind="ordinal", **how).edges.iloc[0]
    assert_allclose(first.tolist()[:4], [0, 1, 0.5, -0.5], atol=0.1)


def test_shares_and_log_ratios_are_recognised_and_give_the_graph_of_the_abundances():
    logs = rows(chain(25), np.random.default_rng(0), 2000) + np.linspace(-1, 1, 25)
    shares = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    ratios = logs - logs.mean(axis=1, keepdims=True)
    models = [graphs.PartialCorrelations().fit(X) for X in (shares, 100 * shares, ratios)]
    for model in models:
        assert model.kind_ == "composition"
        assert_allclose(model.weights_, models[0].weights_, atol=1e-9)
    assert_allclose(model.weights_, chain(25), atol=0.09)
    assert len(graphs.PartialCorrelations(kind="continuous").fit(ratios).edges_) > 100


@pytest.mark.parametrize("model", [graphs.PartialCorrelations(), graphs.GraphicalLasso()])
def test_the_depth_of_sparse_counts_joins_no_taxa_also_when_they_are_shares(model):
    X = counts(chain(40, 0), np.random.default_rng(0), 500, mean=0.5)
    assert np.mean(X == 0) > 0.2
    assert len(clone(model).set_params(kind="continuous").fit(np.log1p(X)).edges_) > 20
    assert len(clone(model).set_params(kind="composition").fit(X).edges_) <= 1
    assert len(clone(model).fit((X / X.sum(axis=1, keepdims=True)).round(6)).edges_) <= 1


def test_shares_below_a_limit_of_detection_or_missing_leave_the_graph():
    rng = np.random.default_rng(0)
    X = np.exp(rows(chain(20), rng, 600))
    X = (100 * X / X.sum(axis=1, keepdims=True)).round(2)
    X[X < 0.4], X[rng.random(X.shape) < 0.02] = 0, np.nan
    assert len(set(graphs.PartialCorrelations().fit(X).edges_) ^ set(path(20))) <= 2


def test_three_shares_have_no_graph():
    with pytest.raises(ValueError, match="composition of 3 parts"):
        graphs.PartialCorrelations().fit(np.random.default_rng(0).dirichlet([2, 3, 4], 50))


def test_stability_hands_the_kind_to_each_half():
    X = counts(chain(20), np.random.default_rng(0), 600)
    table = graphs.edge_stability(graphs.GraphicalLasso(), X, kind="composition", n_subsamples=4)
    stable = table[table["frequency"] == 1]
    assert sorted(zip(stable["source"], stable["target"], strict=True)) == path(20)
    with pytest.raises(ValueError, match="has no setting kind"):
        graphs.edge_stability(covariance.GraphicalLasso(), X, kind="composition")
