import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gengm import graphs, studies
from gengm.penalties import L1, Bounds
from tests.graphs.tables import cycle, draw, path


@pytest.mark.parametrize("model", [graphs.GraphicalLasso(0.2), graphs.SchaferStrimmer()])
def test_weights_are_those_of_the_unpenalised_fit(model):
    X = draw(500, 10, [*cycle(6), (7, 8)], 0.3)
    table = model.fit(X).edge_table()[["source", "target", "weight"]]
    pd.testing.assert_frame_equal(table, graphs.fit_graph(X, model.edges_).edge_table())
    assert_allclose(table["weight"][:7].mean(), 0.3, atol=0.03)


def test_the_interval_of_a_lone_edge_is_fishers():
    X = draw(40, 2, [(0, 1)], 0.9)
    table = graphs.GraphicalLasso(0.3).fit(X).edge_table(intervals=0.9)
    assert_allclose(table.loc[0, ["lower", "upper"]], stats.pearsonr(*X.T).confidence_interval(0.9))
    given = graphs.GraphicalLasso(0.3, precomputed=True, n_samples=40).fit(np.cov(X.T))
    pd.testing.assert_frame_equal(given.edge_table(0.9), table)
    with pytest.raises(ValueError, match="n_samples"):
        given.set_params(n_samples=None).fit(np.cov(X.T)).edge_table(0.9)
    with pytest.raises(ValueError, match="intervals must be a number between 0 and 1"):
        graphs.fit_graph(X, []).edge_table(95)


def test_a_chosen_edge_has_the_level_of_benjamini_and_yekutieli():
    X = draw(400, 5, [(0, 1), (2, 3)], 0.5)
    table = graphs.NeighbourhoodLasso().fit(X).edge_table(0.95)
    K = np.linalg.inv(np.cov(X.T))
    a, b = table["source"], table["target"]
    z = np.arctanh(-K[a, b] / np.sqrt(K[a, a] * K[b, b]))
    margin = stats.norm.isf(0.025 * 2 / 10) / np.sqrt(400 - 3 - 3)  # Two edges of ten pairs.
    assert_allclose(table[["lower", "upper"]].T, np.tanh([z - margin, z + margin]))


def test_intervals_cover_the_truth():
    held = []
    for seed in range(12):
        drawn = studies.make_graph("random", 300, 30, seed=seed)
        table = graphs.NeighbourhoodLasso().fit(drawn.X).edge_table(0.95)
        true = -drawn.precision[table["source"], table["target"]]
        held += list((table["lower"] < true) & (true < table["upper"]))
    assert np.mean(held) > 0.95


def test_a_component_with_no_fit_keeps_its_own_weights_and_says_so():
    X = draw(200, 6, [(0, 1), (3, 4)], 0.6)
    X[:, 5] = X[:, 3]
    model = graphs.GraphicalLasso(0.3).fit(X)
    table = model.edge_table(0.95).set_index(["source", "target"])
    assert list(table.index[table["refitted"]]) == [(0, 1)]
    assert table.loc[(3, 4), ["lower", "upper"]].tolist() == [-1, 1]  # Given its copy, 3 is flat.
    K = model.precision_
    assert_allclose(model.weights_[3, 5], -K[3, 5] / np.sqrt(K[3, 3] * K[5, 5]))


def test_the_refit_keeps_a_bound_on_the_signs():
    X = draw(300, 8, path(8), 0.49)
    model = graphs.GraphicalLasso(0.4, precision_penalty=L1() + Bounds(upper=0)).fit(X)
    assert graphs.fit_graph(X, model.edges_).edge_table()["weight"].min() < 0
    assert model.weights_.min() == 0
    assert_allclose(np.diag(model.weights_, 1), 0.49, atol=0.12)
