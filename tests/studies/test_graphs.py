from functools import partial

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import covariance
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gengm import graphs
from gengm.studies import compare_graphs, make_graph
from tests.graphs.tables import draw, path


class Stated(BaseEstimator):
    def fit(self, X):
        self.edges_ = [(0, 1), (1, 2), (0, 4)]
        return self


@pytest.mark.parametrize(
    ("kind", "count"), [("chain", 19), ("hub", 18), ("random", 20), ("latent", 19)]
)
def test_rows_are_drawn_from_the_truth(kind, count):
    drawn = make_graph(kind, 20_000, 20)
    assert len(drawn.edges) == count
    assert_allclose(np.linalg.inv(np.cov(drawn.X.T)), drawn.precision, atol=0.05)
    if kind == "latent":
        sparse = np.eye(20) - 0.35 * nx.to_numpy_array(nx.Graph(drawn.edges))
        assert np.linalg.matrix_rank(sparse - drawn.precision, 1e-9) == 2
    else:
        assert make_graph(drawn.precision).edges == drawn.edges


def test_rates_are_counted_and_a_bare_graph_is_judged_by_its_fit():
    trials = []
    result = compare_graphs(
        lambda trial: trials.append(trial) or {"stated": Stated()},
        partial(make_graph, p=5),
        repeats=2,
    )
    row, X = result.table.iloc[1], trials[1].X
    rates = row[["true_positive_rate", "false_positive_rate", "false_discovery_rate", "n_edges"]]
    assert rates.tolist() == [2 / 4, 1 / 6, 1 / 3, 3]
    fit = graphs.fit_graph(X, [(0, 1), (1, 2), (0, 4)])
    density = stats.multivariate_normal(X.mean(axis=0), fit.covariance)
    assert_allclose(row["log_likelihood"], density.logpdf(trials[1].X_test).mean())
    assert_allclose(result.summary()["standard_error"][0], result.table["log_likelihood"].sem())
    assert repr(result).startswith("Log likelihood")
    assert [line.split() for line in repr(result).splitlines()[-2:]] == [
        ["method", "n_edges", "true_positive_rate", "false_positive_rate"],
        ["stated", "3", "0.5", "0.1667"],
    ]
    assert result.plot().get_ylabel() == "Log likelihood"
    plt.close()


def test_a_table_is_split_and_scikit_learn_scores_the_same(tmp_path):
    X, folds = pd.DataFrame(draw(300, 4, path(4)) * 3, columns=list("abcd")), KFold(3)
    theirs = covariance.GraphicalLasso(alpha=0.5, tol=1e-8, enet_tol=1e-10)
    methods = {
        "ours": graphs.GraphicalLasso(0.5, standardize=False),
        "theirs": theirs,
        "scaled": make_pipeline(StandardScaler(), covariance.GraphicalLasso(alpha=0.3)),
    }
    run = partial(
        compare_graphs, methods, X, edges=[("a", "b"), ("c", "b")], cv=folds, folder=tmp_path
    )
    result = run()
    scores = result.table.pivot(index="repeat", columns="method", values="log_likelihood")
    assert_allclose(scores["theirs"], cross_val_score(theirs, X, cv=folds))
    assert_allclose(scores["ours"], scores["theirs"], atol=1e-6)
    assert_allclose(
        scores["scaled"], scores["ours"], atol=0.05
    )  # It is judged in the data's units.
    assert (result.table["true_positive_rate"] == 1).all()
    assert result.overlap == 0.5
    pd.testing.assert_frame_equal(run().table, result.table)  # Even the seconds, so it resumed.


@pytest.mark.parametrize(
    ("methods", "data", "options", "message"),
    [
        ({"a": Stated()}, "ring", {}, "'chain', 'hub'"),
        ({"a": Stated()}, "hub", {"edges": []}, "brings its own"),
        ([Stated()], "hub", {}, "dictionary of graph estimators"),
        ({"a": StandardScaler()}, "hub", {}, "StandardScaler estimates no graph"),
        ({"a": Stated()}, partial(make_graph, -np.eye(2)), {}, "not positive definite"),
    ],
)
def test_bad_arguments_are_named(methods, data, options, message):
    with pytest.raises(ValueError, match=message):
        compare_graphs(methods, data, repeats=1, **options)


def test_graphs_are_also_compared_without_their_shrinkage():
    X = make_graph("chain", n=2000, p=6, seed=0).X
    methods = {"light": graphs.GraphicalLasso(0.2), "heavy": graphs.GraphicalLasso(0.25)}
    light, heavy = compare_graphs(methods, X, repeats=1).table.itertuples()
    assert light.n_edges == heavy.n_edges == 5
    assert light.refitted_likelihood == pytest.approx(heavy.refitted_likelihood)
    assert heavy.log_likelihood < light.log_likelihood < light.refitted_likelihood


def test_subjects_count_as_in_the_whole_table():
    rng, who = np.random.default_rng(0), np.arange(1200) // 40
    X = 3 * rng.standard_normal((30, 8))[who] + rng.standard_normal((1200, 8))  # No edge.
    methods = {"default": graphs.PartialCorrelations()}

    def edges(rows, **options):
        return compare_graphs(methods, rows, repeats=2, **options).table.n_edges.mean()

    order = rng.permutation(1200)
    assert edges(X[order]) > 14  # Shuffled and unnamed, the subjects cannot be seen.
    assert edges(X[order], groups=who[order]) < 3
    with pytest.warns(graphs.SerialCorrelationWarning):
        assert edges(X) < 3
