"""Edges that one row decides are named, and the ranks take their power away."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from gengm import graphs
from gengm.graphs import DecisiveRowWarning, GGMSelect, GraphicalLasso, NeighbourhoodLasso
from gengm.graphs.account import normal_scores
from tests.graphs.estimators.test_estimators import ESTIMATORS
from tests.graphs.tables import draw, path, stocks

each = pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
pytestmark = pytest.mark.filterwarnings("error::gengm.graphs.DecisiveRowWarning")


def spiked(size=30.0):
    """The chain a, b, c, and one day on which the unrelated d and e both jump."""
    days = pd.Index([f"day{k}" for k in range(300)])
    X = pd.DataFrame(draw(300, 5, path(3)), days, list("abcde"))
    X.loc["day17", ["d", "e"]] = size
    return X


def test_the_default_method_takes_no_edge_from_one_row():
    assert not graphs.PartialCorrelations().fit(spiked()).adjacency_[3, 4]


@pytest.mark.parametrize(
    "model",
    [model for model in ESTIMATORS if not isinstance(model, graphs.PartialCorrelations)],
    ids=lambda model: type(model).__name__,
)
def test_the_row_is_named_and_true_edges_are_left_alone(model):
    X = spiked()
    with pytest.warns(DecisiveRowWarning, match="'d' and 'e' fall .* without row day17"):
        model = clone(model).fit(X)
    (found,) = model.decisive_rows_.itertuples(index=False)
    assert found[:3] == ("d", "e", "day17")
    assert_allclose(found[3:], [X["d"].corr(X["e"]), X["d"].corr(X["e"].drop("day17"))])
    table = model.edge_table().set_index(["source", "target"])
    assert table["decisive_row"].dropna().to_dict() == {("d", "e"): "day17"}
    assert "decisive_row" in "".join(nx.generate_graphml(model.to_networkx()))


@each
def test_ranks_ignore_the_row_and_any_increasing_change(model):
    model = clone(model).set_params(nonparanormal=True)
    plain, skewed = clone(model).fit(spiked()), clone(model).fit(np.exp(3 * spiked()))
    assert plain.edges_ == skewed.edges_
    assert plain.adjacency_[[0, 1, 3], [1, 2, 4]].tolist() == [True, True, False]
    assert_allclose(plain.weights_, skewed.weights_)


@pytest.mark.parametrize("size", [1e3, 1e6, 1e12])
def test_a_row_that_is_huge_everywhere_is_named_on_every_edge(size):
    X = draw(40, 8, [])
    X[5] = size
    with pytest.warns(DecisiveRowWarning):
        model = NeighbourhoodLasso(0.3, tol=1e-6).fit(X)
    assert model.edges_
    assert list(model.edge_table()["decisive_row"]) == [5] * len(model.edges_)


def test_a_row_that_decides_only_a_partial_correlation_is_found():
    # Given b, the row is far out in both a and c, whose plain correlation is high anyway.
    X = draw(200, 3, []) * [0.1, 1, 0.1]
    X[:, [0, 2]] += X[:, [1]]
    X[9, [0, 2]] += 2
    with pytest.warns(DecisiveRowWarning):
        (found,) = GGMSelect().fit(X).decisive_rows_.itertuples(index=False)
    inverses = (np.linalg.inv(np.corrcoef(rows.T)) for rows in (X, np.delete(X, 9, axis=0)))
    assert found[:3] == (0, 2, 9)
    assert_allclose(found[3:], [-K[0, 2] / np.sqrt(K[0, 0] * K[2, 2]) for K in inverses], 1e-6)


def test_gaussian_rows_are_not_named():
    for seed in range(20):
        assert GraphicalLasso(0.15).fit(draw(60, 15, path(15), seed=seed)).decisive_rows_.empty


def test_on_stock_returns_every_edge_that_one_day_halves_is_named():
    X = stocks()
    with pytest.warns(DecisiveRowWarning):
        table = NeighbourhoodLasso().fit(X).edge_table().head(60)
    for edge in table.itertuples():
        pair = X[[edge.source, edge.target]]
        day = (pair.iloc[:, 0] * pair.iloc[:, 1]).abs().idxmax()
        if pair.drop(day).corr().iloc[0, 1] / pair.corr().iloc[0, 1] < 0.5:
            assert edge.decisive_row == day
    assert 5 < table["decisive_row"].count() < 55


def test_normal_scores_share_ties_and_keep_gaps():
    values = np.array([[3.0, 1, np.nan, 3, 10]]).T
    expected = stats.norm.ppf(np.array([2.5, 1, np.nan, 2.5, 4]) / 5)
    assert_allclose(normal_scores(values)[:, 0], expected)
    assert_allclose(
        normal_scores(np.array([[-9.0], [2]]), values)[:, 0], stats.norm.ppf([0.1, 0.3])
    )


def test_a_given_graph_can_be_fitted_to_the_ranks():
    X = draw(50, 3, path(3))
    scores = stats.norm.ppf(stats.rankdata(X, axis=0) / 51)
    fit = graphs.fit_graph(np.exp(X), path(3), nonparanormal=True)
    assert_allclose(fit.precision, graphs.fit_graph(scores, path(3)).precision)
