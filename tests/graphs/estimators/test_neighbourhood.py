from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Lasso, lars_path

from gengm.graphs import GGMSelect, NeighbourhoodLasso, NeighbourhoodSubsets
from gengm.graphs.estimators import ggmselect
from gengm.graphs.estimators.ggmselect import ggmselect_penalty
from gengm.graphs.homotopy import lasso_path
from tests.graphs.tables import ORACLES, SHARED_ORACLES, cycle, draw, oracle, pairs, rss


@pytest.mark.parametrize("name", ORACLES)
def test_the_lasso_agrees_with_glmnet(name):
    X, values = oracle(name)
    for case, rule in zip(values["neighbourhood_lasso"], ("and", "or"), strict=True):
        model = NeighbourhoodLasso(case["lambda"], rule, tol=1e-11).fit(X)
        assert_allclose(model.coef_, case["coefficients"], atol=1e-7)
        assert model.edges_ == pairs(case[f"edges_{rule}"])


def test_the_default_lasso_penalty_is_proportional_to_the_noise_it_leaves():
    Z = stats.zscore(draw(80, 6, cycle(6), 0.48))
    model = NeighbourhoodLasso().fit(Z)
    expected = Lasso(model.alpha_[0], tol=1e-12).fit(Z[:, 1:], Z[:, 0]).coef_
    assert_allclose(model.coef_[0, 1:], expected, atol=1e-6)
    t = stats.t.isf(0.05 / 15 / 2, 78)
    assert_allclose(
        model.alpha_ / (Z - Z @ model.coef_.T).std(axis=0), t / np.hypot(t, 78**0.5), 2e-3
    )


def test_subsets_are_the_best_by_least_squares_and_the_rules_join_them():
    X = draw(25, 7, cycle(7), 0.45)
    both, either = (NeighbourhoodSubsets(2.1, rule, 3).fit(X) for rule in ("and", "or"))
    for a, row in enumerate(both.selected_):
        sets = [s for k in range(4) for s in combinations(set(range(7)) - {a}, k)]
        best = min(sets, key=lambda s: rss(X, a, s) * (1 + 2.1 * len(s) * np.log(7) / 25))
        assert tuple(np.flatnonzero(row)) == best
    assert set(both.edges_) < set(either.edges_)
    assert len(both.edges_) + len(either.edges_) == both.selected_.sum()


@pytest.mark.parametrize("name", SHARED_ORACLES)
def test_ggmselect_agrees_with_r(name):
    X, values = oracle(name)
    penalty = values["ggmselect_penalty"]
    assert_allclose(ggmselect_penalty(*X.shape, penalty["dmax"]), penalty["values"], rtol=1e-5)
    for case in values["ggmselect"]:
        for family in ("QE", "C01", "LA", "C01_LA"):
            model = GGMSelect(family.split("_"), case["K"], case["input"] != "raw").fit(X)
            assert model.edges_ == pairs(case[family]["edges"])
            assert_allclose(model.criterion_, case[family]["criterion"], rtol=1e-5)


def test_the_ggmselect_penalty_solves_its_defining_expectation():
    n, p, d = 12, 5, 1
    x = ggmselect_penalty(n, p, d, K=2)[d] / 2 * (n - d - 1) / (n - d)
    # E(χ²₂ − t)₊ = 2·exp(−t/2), and its mean over t = x·χ²_N/N is a moment generating function.
    assert_allclose((1 + x / 10) ** -5, 1 / (4 * 2**2))


@pytest.mark.parametrize("family", ["QE", "C01", "LA"])
def test_the_ggmselect_criterion_is_a_sum_of_penalised_residuals_within_the_caps(family):
    X, caps = draw(200, 8, cycle(8)) * np.arange(1, 9), np.array([3, 3, 1, 3, 3, 3, 3, 3])
    model = GGMSelect(family, standardize=False, max_degree=caps).fit(X)
    degrees = model.adjacency_.sum(axis=1)
    assert degrees.any()
    assert (degrees <= caps).all()
    factors = 1 + ggmselect_penalty(200, 8, 3)[degrees] / (200 - degrees)
    residuals = [rss(X, a, np.flatnonzero(row)) for a, row in enumerate(model.adjacency_)]
    assert_allclose(model.criterion_, factors @ residuals)


def test_a_stepwise_qe_search_says_so_and_cannot_beat_enumeration(monkeypatch):
    X = draw(30, 12, cycle(12), 0.49)
    exact = GGMSelect("QE", K=1.1).fit(X)
    monkeypatch.setattr(ggmselect, "_MOST_OPTIONAL_EDGES", 0)
    stepwise = GGMSelect("QE", K=1.1).fit(X)
    assert (exact.local_, stepwise.local_) == (False, True)
    assert exact.criterion_ <= stepwise.criterion_ + 1e-9 <= 1.01 * exact.criterion_


@pytest.mark.parametrize("model", [GGMSelect("QE"), NeighbourhoodSubsets(max_degree=3)])
def test_too_many_regressions_are_refused(model):
    with pytest.raises(ValueError, match=r"166,167,999,000 regressions.*Lower max_degree"):
        model.fit(draw(20, 1000, []))


@pytest.mark.parametrize("settings", [{"family": "EW"}, {"K": 1}, {"max_degree": 0}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        GGMSelect(**settings).fit(draw(20, 4, []))


@pytest.mark.parametrize(("n", "p"), [(12, 30), (80, 40)])
def test_the_lasso_path_has_the_knots_of_scikit_learn(n, p):
    Z = stats.zscore(draw(n, p, cycle(p), 0.49) + draw(n, 1, [], seed=1))
    ours = [event[0] for event in lasso_path(Z.T @ Z / n, 0, n // 2 + 4)]
    assert_allclose(ours, lars_path(Z[:, 1:], Z[:, 0], method="lasso")[0][: len(ours)], rtol=1e-6)
    assert len(ours) == n // 2 + 4


def test_wide_and_repeated_columns_meet_the_conditions_of_the_lasso_in_every_batch():
    Z = stats.zscore(draw(20, 130, cycle(130))[:, [*range(130), 0, 0]])
    model, R = NeighbourhoodLasso(0.02).fit(Z), Z.T @ Z / 20
    slopes, chosen = (R - model.coef_ @ R) * ~np.eye(132, dtype=bool), model.coef_ != 0
    assert np.abs(slopes).max() < 0.02 + 1e-8
    assert_allclose(slopes[chosen], 0.02 * np.sign(model.coef_[chosen]), atol=1e-8)
    assert model.dual_gap_ <= 1e-8
