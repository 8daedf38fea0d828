from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gengm import ConvergenceWarning
from gengm.graphs import PCSkeleton, SchaferStrimmer, WilleBuhlmann
from gengm.graphs.estimators import multiple_testing
from tests.graphs.tables import ORACLES, SHARED_ORACLES, cycle, draw, oracle, pairs, path, rss


@pytest.mark.parametrize("name", ORACLES)
def test_shrinkage_agrees_with_corpcor(name):
    X, values = oracle(name)
    upper = np.triu_indices(X.shape[1], 1)
    shrunk, expected = SchaferStrimmer().fit(X), np.array(values["corpcor"]["partial_correlation"])
    assert_allclose(shrunk.shrinkage_, values["corpcor"]["intensity"], atol=1e-10, rtol=0)
    assert_allclose(shrunk.partial_correlations_[upper], expected[upper], atol=1e-10, rtol=0)


@pytest.mark.parametrize("name", SHARED_ORACLES)
def test_conditional_tests_agree_with_r(name):
    X, values = oracle(name)
    upper = np.triu_indices(X.shape[1], 1)
    z = stats.norm.isf(WilleBuhlmann().fit(X).p_values_[upper] / 2)
    assert_allclose(z, np.array(values["c01_min_abs_z"])[upper], atol=1e-10, rtol=0)
    for case in values["pc_stable"]:
        assert PCSkeleton(case["alpha"]).fit(X).edges_ == pairs(case["edges"])


@pytest.mark.parametrize("name", ["wide", "seeded-wide"])
def test_false_discovery_rates_agree_with_fdrtool(name):
    X, values = oracle(name)
    model, expected = SchaferStrimmer().fit(X), values["fdrtool_pct0"]
    at = tuple(np.transpose(expected["pairs"]))
    assert_allclose([model.kappa_, model.null_share_], [expected["kappa"], expected["eta0"]], 1e-5)
    assert_allclose(model.p_values_[at], expected["p_value"], rtol=1e-3)
    assert_allclose(model.q_values_[at], expected["q_value"], rtol=1e-3)
    assert_allclose(model.local_fdr_[at], expected["local_fdr"], rtol=1e-3)


def test_the_fitted_null_separates_a_path_from_noise():
    model = SchaferStrimmer().fit(draw(200, 40, path(40)))
    assert set(path(40)) <= set(model.edges_)
    assert len(model.edges_) < 39 / 0.8
    assert (3, 4) in SchaferStrimmer().fit(draw(200, 40, [(3, 4)], 0.8)).edges_


def test_few_pairs_get_the_exact_null_of_a_regression_coefficient():
    X = draw(20, 4, path(4))
    statistic = (rss(X, 0, [2, 3]) / rss(X, 0, [1, 2, 3]) - 1) * 16
    assert_allclose(SchaferStrimmer().fit(X).p_values_[0, 1], stats.f.sf(statistic, 1, 16))
    with pytest.warns(UserWarning, match="too few pairs"):
        SchaferStrimmer().fit(draw(6, 8, path(8)))


def test_the_zero_one_graph_keeps_the_diagonals_of_a_square_and_pc_cuts_them():
    X = draw(3000, 4, cycle(4))
    assert WilleBuhlmann().fit(X).edges_ == list(combinations(range(4), 2))
    assert PCSkeleton(max_order=1).fit(X).edges_ == list(combinations(range(4), 2))
    assert PCSkeleton().fit(X).edges_ == cycle(4)


def test_the_skeleton_does_not_depend_on_the_order_of_columns():
    X, order = draw(25, 15, cycle(15), 0.49), np.random.default_rng(0).permutation(15)
    plain, shuffled = PCSkeleton(0.2).fit(X), PCSkeleton(0.2).fit(X[:, order])
    assert (plain.adjacency_[np.ix_(order, order)] == shuffled.adjacency_).all()


def test_a_hub_stops_the_default_search_and_is_refused_by_a_deeper_one(monkeypatch):
    monkeypatch.setattr(multiple_testing, "_QUICK_TESTS", 5000)
    monkeypatch.setattr(multiple_testing, "_MOST_TESTS", 5000)
    star = [(0, b) for b in range(1, 21)]
    X = draw(3000, 21, star, 0.2)
    with pytest.warns(ConvergenceWarning, match="before order 3"):
        assert set(star) <= set(PCSkeleton().fit(X).edges_)
    with pytest.raises(ValueError, match=r"tests of order 3.*max_order=2"):
        PCSkeleton(max_order=5).fit(X)
