"""The weights, errors and p-values of single pairs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from examples.measure_error_rates import chain, gaps, hubs, items, rows, student, subjects
from gengm import graphs
from gengm.graphs.account import account
from gengm.graphs.neighbours import Neighbours
from gengm.graphs.pairs import Pairs
from tests.graphs.tables import draw, path, rss


def by_pair(model):
    return model.pair_table().sort_values(["source", "target"], ignore_index=True)


def given_all(X):
    K = np.linalg.inv(np.cov(X.T))
    return (-K / np.sqrt(np.outer(K.diagonal(), K.diagonal())))[np.triu_indices(len(K), 1)]


def test_with_many_rows_it_is_the_classical_test_under_benjamini_and_hochbergs_rule():
    X = draw(150, 6, path(5), 0.3)
    model = graphs.PartialCorrelations(fdr=0.1).fit(X)
    table, p_values = by_pair(model), []
    for a, b in zip(table["source"], table["target"], strict=True):
        rest = {*range(6)} - {a, b}
        p_values.append(stats.f.sf((rss(X, a, rest) / rss(X, a, rest | {b}) - 1) * 144, 1, 144))
    assert_allclose(table["weight"], given_all(X))
    assert_allclose(table["p_value"], p_values, rtol=1e-6)
    assert_allclose(table["q_value"], stats.false_discovery_control(p_values), rtol=1e-6)
    assert_allclose(np.arctanh(table["upper"]) - np.arctanh(table["weight"]), 1.959964 / 143**0.5)
    passed = table[table["q_value"] <= 0.1]
    assert model.edges_ == list(zip(passed["source"], passed["target"], strict=True)) != []
    assert list(model.edge_table()) == list(table)
    assert list(table) == ["source", "target", "weight", "lower", "upper", "p_value", "q_value"]


def test_the_true_correlations_give_the_true_weights_at_a_hub():
    truth = hubs(50)
    S = np.linalg.inv(np.eye(50) - truth)
    model = graphs.PartialCorrelations(precomputed=True, n_samples=5000).fit(S)
    assert_allclose(by_pair(model)["weight"], truth[np.triu_indices(50, 1)], atol=1e-12)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (lambda truth, rng: rows(truth, rng, 400), "continuous"),
        (lambda truth, rng: student(truth, rng, 2000, 10), "continuous"),
        (lambda truth, rng: gaps(truth, rng, 1500), "continuous"),
        (lambda truth, rng: items(truth, rng, 1500), "ordinal"),
    ],
    ids=["Gaussian", "heavy tails", "gaps", "items"],
)
def test_the_error_at_a_hub_is_the_spread_over_tables(table, kind):
    truth = hubs(10)[:7, :7]
    near, ends = Neighbours.stated(truth != 0), (np.zeros(6, dtype=int), np.arange(1, 7))
    tables = (table(truth, np.random.default_rng(seed)) for seed in range(120))
    found = [Pairs.of(account(X, kind=kind), *ends, near) for X in tables]
    z, errors = np.arctanh([each.weight for each in found]), np.array([e.error for e in found])
    assert_allclose(np.std((z - np.arctanh(0.3)) / errors), 1, atol=0.12)
    assert -0.7 < np.mean((z - np.arctanh(0.3)) / errors) < 0.1  # The guard leans to zero.


def test_the_error_of_subjects_is_that_of_leaving_each_out():
    table = subjects(chain(5), np.random.default_rng(0), 15, 30)
    X, who = table.drop(columns="id").to_numpy(), table["id"].to_numpy()
    moves = [np.arctanh(given_all(X[who != k])) - np.arctanh(given_all(X)) for k in range(15)]
    pairs = Pairs.of(account(X, groups=who), *np.triu_indices(5, 1))
    assert_allclose(pairs.error**2, np.sum(np.square(moves), axis=0) * 14 / 15, rtol=1e-6)
    assert pairs.df.max() == 14


def test_a_pair_counts_only_the_rows_that_have_both_cells():
    X = draw(400, 2, [(0, 1)], 0.5)
    X[:200, 0] = X[230:, 1] = np.nan
    (pair,) = graphs.PartialCorrelations().fit(X).pair_table().itertuples()
    theirs = stats.pearsonr(*X[200:230].T)
    assert_allclose(pair.weight, theirs.statistic)
    assert_allclose([pair.lower, pair.upper], theirs.confidence_interval(), atol=0.1)
    assert pair.p_value > 0.999 * theirs.pvalue


@pytest.mark.parametrize("kind", ["continuous", "ordinal"])
def test_the_order_of_rows_and_columns_changes_nothing(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(items(chain(45), rng, 90, 7)).add_prefix("x").mask(rng.random((90, 45)) < 0.05)
    found = []
    for table in X, X.iloc[rng.permutation(90), rng.permutation(45)]:
        pairs = graphs.PartialCorrelations(kind=kind).fit(table).pair_table()
        names = map(frozenset, zip(pairs["source"], pairs["target"], strict=True))
        found.append(dict(zip(names, pairs["p_value"], strict=True)))
    assert found[0] == pytest.approx(found[1], rel=1e-5)


def test_a_copy_is_joined_to_its_column_and_leaves_it_nothing_to_test():
    X = draw(200, 4, path(4))[:, [0, 1, 2, 3, 0]]
    table = graphs.PartialCorrelations().fit(X).pair_table().set_index(["source", "target"])
    assert_allclose(table.loc[(0, 4), ["weight", "p_value"]], [1, 0], atol=1e-9)
    assert table.loc[(0, 1), ["lower", "upper", "p_value"]].tolist() == [-1, 1, 1]
    assert table.loc[(2, 3), "q_value"] < 0.001


def test_intervals_of_very_many_columns_come_from_the_components(monkeypatch):
    X = draw(2000, 140, [(0, 1), (1, 2), (130, 135)], 0.5)
    expected = graphs.GraphicalLasso(0.3).fit(X).edge_table(0.95)
    monkeypatch.setattr("gengm.graphs.intervals.MOST_STORED", 0)
    found = graphs.GraphicalLasso(0.3).fit(X).edge_table(0.95)
    pd.testing.assert_frame_equal(found, expected, atol=0.01)
    assert len(found) == 3


@pytest.mark.parametrize("settings", [{"fdr": 5}, {"kind": "binary"}, {"precomputed": True}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        graphs.PartialCorrelations(**settings).fit(draw(30, 3, []))
