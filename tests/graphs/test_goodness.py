from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gengm.graphs import direct_links_test, goodness_of_fit, neighbourhood_test, support_test
from tests.graphs.tables import ORACLES, cycle, draw, oracle, path, rss


@pytest.mark.parametrize("name", ORACLES)
def test_p_values_agree_with_r(name):
    X, values = oracle(name)
    for case in values["anova"]:
        V, m, y = case["V"], case["m"], X.iloc[:, case["response"]]
        sizes = {"min_size": len(m), "max_size": len(m)}
        test = support_test(
            X.iloc[:, V + m], y, range(len(V)), intercept=case["intercept"], **sizes
        )
        assert_allclose([test.p_value, test.statistic], [case["p_value"], case["F"]], rtol=1e-10)
        assert test.df == (case["df1"], case["df2"])
    singles = np.array(values["anova_singletons"]["p_value"], dtype=float)
    nodes = goodness_of_fit(X.to_numpy(), values["anova_singletons"]["edges"]).nodes
    expected = [min(1, np.nanmin(row) * np.isfinite(row).sum()) for row in singles[nodes["node"]]]
    assert_allclose(nodes["p_value"], expected, rtol=1e-10)
    for case in values["graph_test_p1"]:
        assert_allclose(goodness_of_fit(X, case["edges"]).p_value, case["p_value"], rtol=1e-10)


def test_the_adaptive_p_value_is_the_least_weighted_fisher_test():
    X = draw(15, 9, [])
    X[:, 0] += 2 * X[:, [1, 3, 4, 8]].sum(axis=1)
    weighted = {}
    for k in (1, 2, 3, 4):
        for m in combinations(range(2, 9), k):
            statistic = (rss(X, 0, [1]) / rss(X, 0, [1, *m]) - 1) * (13 - k) / k
            weighted[m] = stats.f.sf(statistic, k, 13 - k) * 4 * comb(7, k)
    test = neighbourhood_test(X, 0, [1], max_size=4)
    assert test.missing == min(weighted, key=weighted.get) == (3, 4, 8)
    assert_allclose(test.p_value, min(weighted.values()))


@pytest.mark.parametrize("calibration", ["bonferroni", "monte-carlo"])
def test_the_lasso_collection_finds_three_predictors_among_thousands(calibration):
    X = np.random.default_rng(0).standard_normal((80, 3001))
    y = X[:, [5, 50, 500]].sum(axis=1) + 0.5 * X[:, -1]
    options = {"collection": "lasso", "calibration": calibration, "n_simulations": 39}
    test = support_test(X[:, :-1], y, max_size=6, **options)
    assert test.missing == (5, 50, 500)
    assert test.p_value <= 1 / 40


def test_simulation_sees_that_correlated_predictors_are_nearly_one_test():
    noise = draw(30, 42, [], seed=3)
    X, y = noise[:, [0]] + 1e-4 * noise[:, 2:], 0.4 * noise[:, 0] + noise[:, 1]
    single = stats.pearsonr(noise[:, 0], y).pvalue
    assert_allclose(support_test(X, y).p_value, min(1, 40 * single), rtol=0.01)
    simulated = support_test(X, y, calibration="monte-carlo", n_simulations=99_999)
    assert_allclose(simulated.p_value, single, rtol=0.4)


def test_data_from_the_default_seed_are_not_mistaken_for_null_draws():
    X = np.random.default_rng(0).standard_normal((30, 100))
    y = X[:, 0] + 0.1 * np.random.default_rng(1).standard_normal(30)
    assert support_test(X, y, calibration="monte-carlo").p_value == 1 / 1000


def test_a_missing_edge_is_named_when_columns_outnumber_rows():
    X = pd.DataFrame(draw(60, 80, path(80), 0.49)).add_prefix("g")
    assert goodness_of_fit(X, path(80)).p_value > 0.05
    test = goodness_of_fit(X, set(path(80)) - {(7, 8)})
    assert test.p_value < 0.05
    assert sorted(test.missing_edges()[0]) == ["g7", "g8"]
    assert test.to_networkx().edges["g7", "g8"] == {"missing": True}
    rescaled = goodness_of_fit((X + 9) * np.logspace(-6, 6, 80), set(path(80)) - {(7, 8)})
    assert_allclose(rescaled.p_value, test.p_value)


def test_a_missing_direct_link_is_named_and_an_indirect_effect_is_not():
    noise = draw(100, 152, [])
    X, first = noise[:, 2:], noise[:, 0] + 2 * noise[:, 2]
    Y = np.column_stack([first, first + noise[:, 1] + 2 * X[:, 1]])
    links = np.zeros((2, 150))
    links[0, 0] = links[0, 1] = 1  # Given y1, y0 depends on x1 too.
    assert direct_links_test(X, Y, links).missing_edges() == [("y1", "x1")]
    links[1, 1] = 1
    assert direct_links_test(X, Y, links).p_value > 0.05
    with pytest.raises(ValueError, match=r"shape \(2, 150\)"):
        direct_links_test(X, Y, links.T)


def test_copies_and_constants_among_the_predictors_cost_nothing():
    X = draw(20, 4, path(4))
    plain = support_test(X[:, 1:], X[:, 0], [2], max_size=2)
    padded = np.column_stack([X[:, 1:], 3 * X[:, 3], np.full(20, 0.1), X[:, 3] + 1])
    test = support_test(padded, X[:, 0], [2, 3], max_size=2)
    assert (test.missing, test.df) == (plain.missing, plain.df)
    assert_allclose(test.p_value, plain.p_value)
    assert support_test(X, 2 * X[:, 0], max_size=2).p_value < 1e-100


def test_a_node_with_too_many_neighbours_is_reported_untestable():
    X, star = draw(6, 8, []), [(0, b) for b in range(1, 5)]
    with pytest.warns(UserWarning, match="neighbours of '0' leave no residual"):
        assert goodness_of_fit(X, star).untestable == (0,)
    with pytest.raises(ValueError, match="Nothing is left to test: column 0"):
        neighbourhood_test(X, 0, [1, 2, 3, 4])
    with pytest.raises(ValueError, match="leave no residual"):
        goodness_of_fit(X[:4], cycle(8))


def test_the_complete_graph_lacks_nothing():
    test = goodness_of_fit(draw(9, 3, path(3)), cycle(3))
    assert (test.p_value, test.missing_edges()) == (1, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_size": 6}, r"1\.6e13 Fisher tests.*collection='lasso'"),
        ({"calibration": "monte-carlo", "collection": "lasso"}, "3,999,800 lasso paths"),
        ({"calibration": "monte-carlo", "n_simulations": 999}, "at least 3999"),
        ({"calibration": "exact"}, "calibration must be one of"),
        ({"max_size": 0}, "max_size must be"),
    ],
)
def test_hopeless_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        goodness_of_fit(draw(30, 200, []), [], **options)


def test_two_outliers_in_one_row_are_no_edge_but_a_skewed_dependence_is():
    X = draw(100, 10, [])
    X[7, :2] = 40
    assert goodness_of_fit(X, [], ranks=False).p_value < 1e-20
    assert goodness_of_fit(X, []).p_value > 0.05
    X = np.exp(draw(100, 10, [(3, 4)], 0.7))
    assert sorted(goodness_of_fit(X, []).missing_edges()[0]) == [3, 4]
    assert neighbourhood_test(X, 3, []).ranked


def test_stated_links_are_matched_by_label():
    noise = draw(60, 5, [])
    X = pd.DataFrame(noise[:, :3], columns=["a", "b", "c"])
    Y = pd.DataFrame({"u": 3 * X.a + noise[:, 3], "v": noise[:, 4]})
    links = pd.DataFrame([[1, 0, 0], [0, 0, 0]], ["u", "v"], ["a", "b", "c"])
    expected = direct_links_test(X, Y, links.to_numpy()).p_value
    assert direct_links_test(X, Y, links.iloc[::-1, ::-1]).p_value == expected > 0.05
    mask = pd.Series({"c": False, "b": False, "a": True})
    assert support_test(X, Y.u, mask) == support_test(X, Y.u, ["a"])
    with pytest.raises(ValueError, match="different orders"):
        direct_links_test(X, Y[::-1], links)
