import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from gengm import graphs
from tests.graphs.tables import draw, path

quiet = pytest.mark.filterwarnings("ignore::gengm.graphs.SerialCorrelationWarning")


def series(rho, n=200, p=15, edges=(), seed=0):
    return lfilter([1], [1, -rho], draw(n + 50, p, edges, seed=seed), axis=0)[50:]


@pytest.mark.parametrize("rho", [0.5, 0.8])
def test_rows_are_worth_what_bartletts_formula_says(rho):
    tables = [series(rho, 4000, 6, seed=seed) for seed in range(12)]
    with pytest.warns(graphs.SerialCorrelationWarning, match="count these 4,000 rows as"):
        worths = [graphs.fit_graph(X, []).effective_rows for X in tables]
    assert_allclose(np.mean(worths), 4000 * (1 - rho**2) / (1 + rho**2), rtol=0.07)


@quiet
@pytest.mark.parametrize("rho", [0.8, 1.0])
def test_independent_series_get_no_edges(rho):
    X = series(rho)
    assert len(graphs.GraphicalLasso().fit(X).edges_) <= 1
    assert not graphs.GGMSelect().fit(X).edges_
    assert graphs.goodness_of_fit(X, []).p_value > 0.05
    assert graphs.direct_links_test(X[:, 1:], X[:, :1], np.zeros(14)).p_value > 0.05
    assert graphs.difference_test(X, np.arange(200) // 100, n_permutations=99).p_value > 0.05


@quiet
def test_true_edges_of_series_are_found_though_cells_are_missing():
    X = series(0.8, 1500, 6, path(6))
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    assert graphs.GraphicalLasso().fit(X).edges_ == path(6)


@quiet
def test_a_simulation_of_independent_rows_is_refused():
    with pytest.raises(ValueError, match=r"depend on each other.*'bonferroni'"):
        graphs.goodness_of_fit(series(0.8), [], calibration="monte-carlo")


def test_sorted_rows_are_no_series():
    X = draw(200, 12, path(12)) + draw(200, 1, [], seed=1)
    classes = X + 3 * draw(2, 12, [], seed=2).repeat(100, axis=0)
    by_one = X[np.argsort(X[:, 0])]
    tables = classes, X[np.argsort(X.sum(axis=1))], np.column_stack([by_one, np.exp(by_one[:, 0])])
    with warnings.catch_warnings(action="error"):
        assert [graphs.fit_graph(table, []).effective_rows for table in tables] == [200] * 3
