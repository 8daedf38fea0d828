"""Missing cells, and columns that a group lacks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from examples.measure_error_rates import chain, gaps
from gengm import graphs
from gengm.graphs.account import account
from tests.graphs.estimators.test_estimators import ESTIMATORS
from tests.graphs.tables import draw, path


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_five_shared_rows_make_no_edge(model):
    X = draw(600, 5, path(5))
    X[:298, 0] = X[303:, 4] = np.nan
    X[298:303, 4] = X[298:303, 0] + 0.3 * X[298:303, 4]
    assert account(X).own[0, 4] > 0.9
    edges = clone(model).fit(X).edges_
    assert (0, 4) not in edges
    assert set(path(5)) <= set(edges)


def test_columns_that_few_rows_have_bring_the_lasso_no_false_edges():
    tables = [gaps(chain(20, 0.3), np.random.default_rng(k), 1000, late=True) for k in range(5)]
    found = [set(graphs.GraphicalLasso().fit(X).edges_) for X in tables]
    assert sum(len(edges - set(path(20))) for edges in found) <= 2
    assert all(set(path(16)) <= edges for edges in found)


def test_correlations_that_contradict_each_other_are_made_possible():
    X = draw(80, 25, []) + 2 * draw(80, 1, [], seed=1)
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    sample = account(X)
    assert np.linalg.eigvalsh(sample.measured)[0] < 0 < np.linalg.eigvalsh(sample.correlation)[0]
    assert np.abs(sample.correlation - sample.measured).mean() < 0.15


def groups(missing):
    X = np.vstack([draw(400, 6, path(6)), draw(400, 6, path(5), seed=1)])
    X[np.random.default_rng(0).random(X.shape) < missing] = np.nan
    return X, np.repeat(["u", "v"], 400)


def test_groups_are_fitted_and_compared_with_gaps():
    X, by = groups(0.15)
    joint = graphs.JointGraphicalLasso(0.15, 0.05).fit(X, by)
    assert (joint.graphs_["u"].edges_, joint.graphs_["v"].edges_) == (path(6), path(5))
    test = graphs.difference_test(X, by, n_permutations=99)
    assert test.p_value == 0.01
    assert_allclose(test.edges.iloc[0].tolist()[:4], [4, 5, 0.4, 0], atol=0.12)


@pytest.mark.parametrize("value", [0, np.nan])
@pytest.mark.parametrize("kind", ["continuous", "ordinal"])
def test_a_column_that_one_group_lacks_has_no_edge_there(value, kind):
    X, by = groups(0.05)
    X[400:, 5] = value
    with pytest.warns(UserWarning, match="Column 5 does not vary in group 'v'"):
        joint = graphs.JointGraphicalLasso(0.15, 0.05, kind=kind).fit(X, by)
    assert not joint.graphs_["v"].adjacency_[5].any()
    table = joint.edge_table(0.95)
    assert table[table["lower"] > 0.15].groupby("group").size().to_dict() == {"u": 5, "v": 4}
    with pytest.warns(UserWarning, match="compared without it"):
        test = graphs.difference_test(X, by, kind=kind, n_permutations=39)
    assert (
        test.p_value == graphs.difference_test(X[:, :5], by, kind=kind, n_permutations=39).p_value
    )


def test_columns_that_agree_within_one_group_are_joined_there():
    for seed in range(8):
        X = draw(40, 4, [], seed=seed)
        X[:20, 3] = X[:20, 2]
        joint = graphs.JointGraphicalLasso(0.2, 0.1).fit(X, by=np.arange(40) // 20)
        assert (2, 3) in joint.graphs_[0].edges_
