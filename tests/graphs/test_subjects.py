"""Rows that belong together, named or only adjacent."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone

from examples.measure_error_rates import chain, rows, subjects
from gengm import graphs
from gengm.graphs.account import account
from gengm.graphs.subsets import folds, subsample
from tests.graphs.estimators.test_estimators import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore::gengm.graphs.SerialCorrelationWarning")


def table(truth, count=40, size=50, seed=0):
    found = subjects(truth, np.random.default_rng(seed), count, size)
    return found.rename(columns=lambda name: name if name == "id" else f"x{name}")


def test_subjects_are_worth_what_the_design_effect_says():
    worths = [account(table(chain(12, 0), seed=s), groups="id").n for s in range(5)]
    assert_allclose(np.mean(worths), 2000 / (1 + 49 * 0.5**2), rtol=0.1)


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_no_estimator_takes_subjects_for_edges(model):
    model, tables = clone(model), [table(chain(4, 0), seed=seed) for seed in range(4)]
    assert sum(len(model.fit(X.iloc[:, :4], groups=range(2000)).edges_) for X in tables) >= 5
    assert sum(len(model.fit(X, groups="id").edges_) for X in tables) <= 2
    with pytest.warns(graphs.SerialCorrelationWarning, match="2,000 rows as .*--groups") as said:
        assert sum(len(model.fit(X.iloc[:, :4]).edges_) for X in tables) <= 2
    assert "shuffle" not in str(said[0].message)


def test_named_subjects_may_come_in_any_order_and_under_any_labels():
    X = table(chain(6), 20, 10)
    expected = graphs.PartialCorrelations().fit(X, groups="id").pair_table()
    shuffled = X.sample(frac=1, random_state=0)
    names = shuffled.pop("id").map("s{}".format)
    for given, groups in (shuffled, names), (shuffled.assign(who=names), "who"):
        model = graphs.PartialCorrelations().fit(given, groups=groups)
        pd.testing.assert_frame_equal(model.pair_table(), expected)


def test_guessed_blocks_part_subjects_where_they_change():
    X = table(chain(12), 30, 20)
    blocks = account(X.drop(columns="id")).blocks
    assert np.mean(pd.Series(blocks).groupby(X["id"]).nunique() == 1) > 0.8  # Blind cuts give 0.5.
    assert blocks[-1] >= 12


def test_rows_that_are_said_to_be_independent_count_in_full():
    X = table(chain(6), 4, 50).drop(columns="id")
    assert graphs.GGMSelect().fit(X).effective_rows_ < 50
    with warnings.catch_warnings(action="error"):
        assert graphs.GGMSelect().fit(X, groups=range(200)).effective_rows_ == 200


def test_independent_rows_are_seldom_taken_for_blocks():
    shapes = [(12, 4), (30, 60), (100, 10), (400, 3)] * 50
    tables = (rows(chain(p), np.random.default_rng(k), n) for k, (n, p) in enumerate(shapes))
    assert sum(account(X).blocks is not None for X in tables) <= 2


def test_folds_and_subsamples_keep_a_subject_whole():
    X = table(chain(4), 12, 10).sample(frac=1, random_state=0)
    sample, who = account(X, groups="id"), X["id"].to_numpy()
    parts = [test for _, test in folds(sample, 5, 0)]
    for part in *parts, subsample(sample, 70, np.random.default_rng(0)):
        assert set(np.bincount(who[part])) == {0, 10}


def test_cross_validation_by_subject_keeps_few_of_their_edges():
    X, model = table(chain(10, 0), 20, 30), graphs.GraphicalLasso(criterion="cv")
    assert len(model.fit(X.drop(columns="id"), groups=range(600)).edges_) > 30
    assert len(model.fit(X, groups="id").edges_) < 10
    density = model.score(X)
    assert_allclose(density, model.fit(X.iloc[:, :10], groups=X["id"]).score(X.iloc[:, :10]))


class Whole(BaseEstimator):
    """Finds an edge if each value of the first column stands ten times."""

    def fit(self, X):
        self.edges_ = [(0, 1)] if set(X["x0"].value_counts()) == {10} else []
        return self


def test_halves_keep_a_subject_whole():
    X = table(chain(3), 12, 10).assign(x0=lambda X: X["id"] ** 0.5).sample(frac=1, random_state=0)
    assert graphs.edge_stability(Whole(), X, groups="id")["frequency"].tolist() == [1]
    assert graphs.edge_stability(Whole(), X.drop(columns="id")).empty
    with pytest.raises(ValueError, match="needs 6, but the rows come in 4 blocks"):
        graphs.edge_stability(Whole(), X[X["id"] < 4], groups="id")


@pytest.mark.parametrize("is_paired", [False, True])
def test_a_difference_between_subjects_or_within_them_is_found(is_paired):
    X = table(chain(6), 40, 20)
    by = X.groupby("id").cumcount() < 10 if is_paired else X["id"] < 20
    X.loc[by, "x0"] *= -1
    test = graphs.difference_test(X, by, groups="id", n_permutations=99)
    assert test.p_value <= 0.02
    assert test.edges.iloc[0].tolist()[:2] == ["x0", "x1"]


def test_the_tests_of_a_graph_count_subjects():
    X = table(chain(8))
    stated, who = chain(8) != 0, X.pop("id")
    assert graphs.goodness_of_fit(X, stated, groups=range(2000)).p_value < 1e-4
    assert graphs.goodness_of_fit(X, stated, groups=who).p_value > 0.05
    assert graphs.neighbourhood_test(X, "x1", ["x0"], groups=who).missing == ("x2",)
    links = graphs.direct_links_test(X.iloc[:, 1:], X[["x0"]], np.eye(7)[0], groups=who)
    assert links.p_value > 0.05


@pytest.mark.parametrize(
    ("groups", "message"),
    [([0, 1] * 20, "takes 3, but groups names 2"), ([1, 2, 3], "groups needs a label for each")],
)
def test_bad_subjects_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        graphs.PartialCorrelations().fit(table(chain(3), 4, 10).iloc[:, :3], groups=groups)
