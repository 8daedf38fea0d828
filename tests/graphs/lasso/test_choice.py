"""The default penalty, on the inputs that make a search slow or wrong."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.utils import get_tags

from gengm import ConvergenceWarning
from gengm.graphs import GraphicalLasso, fit_graph, graphical_lasso_path
from gengm.graphs.lasso.choice import GRID
from gengm.penalties import Custom
from tests.graphs.tables import autoregressive, cycle, draw, path, spectra


@pytest.mark.parametrize("criterion", ["ebic", "cv"])
def test_a_repeated_column_or_a_total_leaves_the_chain(criterion):
    X = draw(200, 8, path(8))
    for extra in 1.8 * X[:, 0] + 32, X[:, 0] + X[:, 1]:
        model = GraphicalLasso(criterion=criterion, kind="continuous")
        edges = model.fit(np.column_stack([X, extra])).edges_
        assert {*path(8)[1:], (0, 8)} <= set(edges)


def test_more_copies_of_a_column_than_rows_leave_its_edge():
    X = draw(25, 2, [(0, 1)], 0.9)[:, [0] * 30 + [1]]
    assert GraphicalLasso().fit(X).adjacency_[0, 1:30].all()


def test_wide_noise_gives_the_empty_graph_in_a_few_steps():
    model = GraphicalLasso().fit(np.random.default_rng(0).normal(size=(15, 600)))
    assert not model.edges_
    assert len(model.path_) < 8


def test_a_wide_search_ends_once_new_edges_lose_most_of_their_charge():
    X = autoregressive(50, 150, 0.8)
    model = GraphicalLasso().fit(X)
    assert len(model.path_) <= 5
    assert GraphicalLasso(model.path_["alpha"][0] * GRID[:10]).fit(X).edges_ == model.edges_


def test_strong_correlations_do_not_hide_the_sparse_graphs():
    model = GraphicalLasso().fit(autoregressive(200, 60))
    assert len(set(model.edges_) ^ set(path(60))) <= 3
    model = GraphicalLasso().fit(spectra(40, 60))
    assert model.converged_
    assert set(path(60)) <= set(model.edges_)


def test_beaten_graphs_are_scored_from_below_and_within_a_twentieth_of_their_margin():
    X = draw(100, 12, cycle(12), 0.45)
    table = GraphicalLasso().fit(X).path_.tail(4)
    least, empty = GraphicalLasso().fit(X).path_["score"].min(), fit_graph(X, []).log_likelihood
    for row in table.itertuples():
        fit = fit_graph(X, GraphicalLasso(row.alpha).fit(X).edges_)
        exact = 2 * (empty - fit.log_likelihood) + len(fit.edges) * np.log(100 * 12**2)
        assert -1e-6 < exact - row.score < 0.05 * (exact - least)


def gappy(share=0.4):
    X = pd.DataFrame(draw(300, 15, path(15), 0.5))
    return X.mask(np.random.default_rng(0).random(X.shape) < share)


@pytest.mark.filterwarnings("ignore:The chosen alpha")
def test_a_penalty_with_no_optimum_does_not_lose_the_others():
    grid, S = np.geomspace(0.9, 0.001, 12), gappy().corr()
    assert np.linalg.eigvalsh(S)[0] < 0
    whole = GraphicalLasso(grid, precomputed=True, n_samples=300).fit(S)
    assert whole.converged_
    assert whole.alpha_ == GraphicalLasso(grid[:5], precomputed=True, n_samples=300).fit(S).alpha_
    assert set(path(15)) <= set(whole.edges_)
    assert not whole.path_["converged"].iloc[-1]
    with pytest.warns(ConvergenceWarning, match="At alpha=0: .* no optimum"):
        solutions = graphical_lasso_path(draw(6, 12, []), [0.5, 0.0, 0.1])
    assert [solution.converged for solution in solutions] == [True, False, True]


def test_missing_cells_give_the_fit_of_the_pairwise_correlations():
    X = gappy(0.2) * np.arange(1, 16) + 100
    model, given = GraphicalLasso(0.2).fit(X), GraphicalLasso(0.2, precomputed=True).fit(X.corr())
    assert_allclose(model.precision_ * np.outer(*[X.std(ddof=0)] * 2), given.precision_, atol=1e-7)
    assert_allclose(model.location_, X.mean())
    row = X.iloc[0].to_numpy()
    seen = ~np.isnan(row)
    density = stats.multivariate_normal(model.location_[seen], model.covariance_[seen][:, seen])
    assert not seen.all()
    assert_allclose(model.score(X[:1]), density.logpdf(row[seen]))


@pytest.mark.parametrize("criterion", ["ebic", "cv", "stars"])
def test_every_criterion_takes_missing_cells(criterion):
    model = GraphicalLasso(criterion=criterion, nonparanormal=True).fit(gappy(0.2))
    assert len(set(path(15)) - set(model.edges_)) <= 1


def test_contradictory_pairs_are_blamed_on_the_missing_cells():
    X = draw(60, 25, []) + 2 * draw(60, 1, [], seed=1)
    X[np.random.default_rng(0).random(X.shape) < 0.4] = np.nan
    with pytest.raises(ValueError, match=rf"{np.isnan(X).sum()} missing cells.* Raise alpha"):
        GraphicalLasso(0.02).fit(X)


def test_columns_that_are_never_seen_together_are_named():
    X = pd.DataFrame(draw(20, 3, []), columns=list("abc"))
    X.loc[:9, "a"] = X.loc[10:, "c"] = np.nan
    with pytest.raises(ValueError, match="'a' and 'c' vary together in fewer than 3 rows"):
        GraphicalLasso().fit(X)


def test_the_tags_say_what_the_input_is():
    assert get_tags(GraphicalLasso(precomputed=True)).input_tags.pairwise
    assert not get_tags(GraphicalLasso()).input_tags.pairwise


def test_a_penalty_that_removes_no_edge_is_tuned_on_held_out_rows():
    X, grid = draw(30, 4, path(4)), [100, 0.1, 1e-4]
    ridge = Custom(lambda A: cp.sum_squares(A - np.eye(4)))
    model = GraphicalLasso(grid, precision_penalty=ridge, cv=2).fit(X)
    assert (model.criterion_, model.alpha_, model.path_["score"].nunique()) == ("cv", 0.1, 3)
    assert not model.edge_table()["refitted"].any()
