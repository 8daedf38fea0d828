import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import covariance
from sklearn.base import BaseEstimator

from gengm.graphs import GGMSelect, GraphicalLasso, edge_stability
from tests.graphs.tables import draw, path

X = pd.DataFrame(draw(400, 6, path(4)), columns=list("abcdef"))


@pytest.mark.parametrize(
    "model", [GGMSelect(), GraphicalLasso(), covariance.GraphicalLasso(alpha=0.25)]
)
def test_true_edges_are_frequent_and_others_rare(model):
    table = edge_stability(model, X, n_subsamples=10)
    frequent = table[table["frequency"] > 0.8]
    assert sorted(frequent["source"] + frequent["target"]) == ["ab", "bc", "cd"]
    assert table["frequency"].is_monotonic_decreasing


class Witness(BaseEstimator):
    """Finds the edge 0–1 exactly when it is shown the largest row."""

    def fit(self, X):
        self.edges_ = [(0, 1)] * int(X.max() > 99)
        return self


def test_each_row_is_in_one_half_of_every_cut():
    rows = draw(20, 3, [])
    rows[4, 0] = 100
    assert edge_stability(Witness(), rows).to_numpy().tolist() == [[0, 1, 0.5]]


def test_a_column_that_is_flat_in_a_half_has_no_edge_there():
    rare = X.assign(f=np.arange(400) == 3).astype(float)
    table = edge_stability(GraphicalLasso(1e-3, known_zeros=[("a", "b")]), rare, n_subsamples=6)
    assert table.loc[table["target"] == "f", "frequency"].max() == 0.5
    assert "ab" not in set(table["source"] + table["target"])


def test_what_has_no_rows_to_resample_is_refused():
    with pytest.raises(ValueError, match="needs the rows"):
        edge_stability(GraphicalLasso(0.1, precomputed=True), X.corr())
    with pytest.raises(ValueError, match="needs 10"):
        edge_stability(GGMSelect(), X[:8])


def test_stars_takes_the_least_penalty_whose_instability_is_allowed():
    rows = draw(400, 30, path(30))
    model = GraphicalLasso(criterion="stars").fit(rows)
    at = model.path_["alpha"].tolist().index(model.alpha_)
    assert model.path_["score"][at] <= 0.05 < model.path_["score"][at + 1]
    assert set(path(30)) <= set(model.edges_)
    assert len(model.edges_) < 70
    rng = np.random.default_rng(0)
    parts = [rows[rng.choice(400, 200, replace=False)] for _ in range(20)]
    theta = np.mean([GraphicalLasso(model.alpha_).fit(part).adjacency_ for part in parts], axis=0)
    assert_allclose(model.path_["score"][at], (2 * theta * (1 - theta)).sum() / (30 * 29), 0.02)


def test_stars_goes_past_true_edges_that_enter_together_but_not_into_noise():
    assert set(path(6)) <= set(GraphicalLasso(criterion="stars").fit(draw(500, 6, path(6))).edges_)
    assert len(GraphicalLasso(criterion="stars").fit(draw(200, 6, [])).edges_) <= 1


class Together(BaseEstimator):
    """Fits all groups in one call, and gives each the graph of its own rows."""

    def fit(self, X, by):
        self.graphs_ = {label: GGMSelect().fit(X[by == label]) for label in set(by)}
        return self


@pytest.mark.parametrize("model", [GGMSelect(), Together()])
def test_each_group_is_halved_and_has_its_own_frequencies(model):
    rows = np.vstack([draw(200, 3, [(0, 1)], 0.7), draw(100, 3, [(1, 2)], 0.7, seed=1)])
    table = edge_stability(model, rows, by=["u"] * 200 + ["v"] * 100, n_subsamples=4)
    assert table.to_numpy().tolist() == [[0, 1, 1.0, "u"], [1, 2, 1.0, "v"]]
