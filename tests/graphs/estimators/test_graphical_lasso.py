import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.covariance import graphical_lasso
from sklearn.model_selection import KFold, cross_val_score

from gengm import ConvergenceWarning
from gengm.graphs import GraphicalLasso, fit_graph, graphical_lasso_path
from gengm.penalties import L1, Bounds
from tests.graphs.tables import ORACLES, cycle, draw, oracle, pairs, path
from tests.reference import shared

X = draw(60, 6, cycle(6)) * [1, 2, 3, 1, 2, 3] + 10
R = np.corrcoef(X.T)


@pytest.mark.parametrize("name", ORACLES)
def test_it_agrees_with_r(name):
    X, values = oracle(name)
    for case in values["glasso"]:
        standardize = case["input"] == "correlation"
        units = np.outer(X.std(ddof=0), X.std(ddof=0)) if standardize else 1
        model = GraphicalLasso(case["rho"], standardize).fit(X)
        assert model.edges_ == pairs(case["edges"])
        assert_allclose(model.precision_ * units, case["precision"], atol=1e-7, rtol=0)


@pytest.mark.parametrize(
    ("name", "optimum"), [("spectra", -24.44698129), ("few_rows", -11.40796863)]
)
def test_it_solves_inputs_that_break_other_programs(name, optimum):
    model = GraphicalLasso(0.01, standardize=False).fit(pd.read_csv(shared(f"inputs/{name}.csv")))
    assert model.converged_
    assert_allclose(model.objective_, optimum, atol=2e-8, rtol=0)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_the_fast_and_conic_routes_agree_with_scikit_learn(solver):
    _, expected = graphical_lasso(np.cov(X.T, bias=True), 0.5, tol=1e-10, enet_tol=1e-12)
    model = GraphicalLasso(0.5, standardize=False, solver=solver, tol=1e-7).fit(X)
    assert_allclose(model.precision_, expected, atol=1e-4)
    assert ((model.precision_ == 0) == (expected == 0)).all()
    assert_allclose(model.precision_ @ model.covariance_, np.eye(6), atol=1e-12)


def test_weights_and_known_zeros_meet_the_optimality_conditions():
    weights = 1 + np.add.outer(range(6), range(6)) / 5
    weights[0, 3] = weights[3, 0] = 0
    model = GraphicalLasso(0.05, penalty_weights=weights, known_zeros=[(0, 1)], tol=1e-11).fit(X)
    slack = model.covariance_ / np.outer(X.std(axis=0), X.std(axis=0)) - R
    assert (0, 3) in model.edges_
    assert (0, 1) not in model.edges_
    expected = 0.05 * weights * np.sign(model.precision_)
    assert_allclose(slack[model.adjacency_], expected[model.adjacency_], atol=1e-6)
    slack[0, 1] = slack[1, 0] = 0
    assert (np.abs(slack) <= 0.05 * weights + 1e-6).all()


def test_a_frame_of_weights_is_read_by_name():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    weights = pd.DataFrame(np.inf, index=list("fedcba"), columns=list("fedcba"))
    weights.loc["a", "b"] = weights.loc["b", "a"] = 1
    assert GraphicalLasso(0.01, penalty_weights=weights).fit(frame).edges_ == [(0, 1)]


def test_the_default_grid_starts_where_only_unpenalised_pairs_are_edges():
    weights = np.ones((6, 6))
    weights[0, 1] = weights[1, 0] = weights[1, 2] = weights[2, 1] = 0
    first, second, *_ = graphical_lasso_path(X, penalty_weights=weights)
    assert np.count_nonzero(first.precision) == 10 < np.count_nonzero(second.precision)


def test_a_path_follows_the_order_given_and_equals_single_fits():
    alphas = [0.1, 0.4, 0.0, 0.2]
    solutions = graphical_lasso_path(X, alphas)
    assert_allclose(solutions[2].covariance, R, atol=1e-4)
    for alpha, solution in zip(alphas, solutions, strict=True):
        assert_allclose(solution.objective, GraphicalLasso(alpha).fit(X).objective_, atol=1e-7)


def test_a_precomputed_covariance_gives_the_same_choice():
    given = GraphicalLasso(precomputed=True, n_samples=60).fit(np.cov(X.T, bias=True))
    assert_allclose(given.precision_, GraphicalLasso().fit(X).precision_, atol=1e-6)
    with pytest.raises(ValueError, match="n_samples"):
        GraphicalLasso(precomputed=True).fit(R)


def test_an_indefinite_matrix_gives_the_optimum_or_an_error():
    S = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
    model = GraphicalLasso(0.5, precomputed=True, tol=1e-12).fit(S)
    assert_allclose(model.covariance_, np.where(np.eye(3), 1, S * 4 / 9), atol=1e-6)
    with pytest.raises(ValueError, match="no optimum exists"):
        GraphicalLasso(0.1, precomputed=True).fit(S)
    chosen = GraphicalLasso(precomputed=True, n_samples=50).fit(S)
    assert chosen.converged_
    assert chosen.alpha_ > 0.4


def test_the_extended_bic_is_that_of_the_refitted_graph():
    model = GraphicalLasso(gamma=0.25).fit(X)
    gain = fit_graph(X, model.edges_).log_likelihood - fit_graph(X, []).log_likelihood
    expected = -2 * gain + len(model.edges_) * (np.log(60) + np.log(6))
    assert_allclose(model.path_["score"].min(), expected)


def test_the_default_grid_descends_past_strong_edges_to_a_weak_one():
    X = draw(20_000, 4, [(2, 3)], 0.05)
    X[:, 1] += 3 * X[:, 0]
    assert GraphicalLasso().fit(X).edges_ == [(0, 1), (2, 3)]


def test_cross_validation_scores_held_out_likelihood():
    alphas, folds = [3.0, 0.3, 1e-4], KFold(3)
    model = GraphicalLasso(alphas, False, criterion="cv", cv=folds).fit(X[:30])
    held_out = [cross_val_score(GraphicalLasso(a, False), X[:30], cv=folds).mean() for a in alphas]
    assert_allclose(model.path_["score"], -2 * np.array(held_out) - 6 * np.log(2 * np.pi), 1e-4)
    assert model.alpha_ == alphas[np.argmax(held_out)]
    density = stats.multivariate_normal(X[:30].mean(axis=0), model.covariance_)
    assert_allclose(model.score(X[30:]), density.logpdf(X[30:]).mean())


def test_a_choice_at_the_edge_of_a_given_grid_warns():
    with pytest.warns(UserWarning, match="edge of alpha"):
        GraphicalLasso([0.9, 0.4], criterion="cv").fit(draw(200, 6, path(6)))


def test_an_iteration_limit_is_reported_with_a_true_gap():
    with pytest.warns(ConvergenceWarning):
        model = GraphicalLasso(0.01, max_iter=1).fit(X)
    assert not model.converged_
    assert 0 < model.objective_ - GraphicalLasso(0.01).fit(X).objective_ <= model.dual_gap_


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": -1},
        {"criterion": "aic"},
        {"gamma": -1},
        {"penalty_weights": [[1]]},
        {"precision_penalty": "mtp2"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        GraphicalLasso(**settings).fit(X)


def test_frames_are_read_by_name():
    frame = pd.DataFrame(X, columns=[1100, 1102, 1104, 1106, 1108, 1110])
    model = GraphicalLasso(0.1).fit(frame)
    assert model.score(frame.iloc[:, ::-1]) == model.score(frame)
    labelled = pl.DataFrame(
        frame.corr()[::-1].rename(str).rename(columns=str).reset_index().to_dict("list")
    )
    given = GraphicalLasso(0.1, precomputed=True).fit(labelled)
    pd.testing.assert_frame_equal(given.edge_table(), model.edge_table(), atol=1e-6)


def test_new_rows_are_scored_by_their_rank_among_the_fitted_ones():
    scores = stats.norm.ppf(stats.rankdata(X, axis=0) / 61)
    model = GraphicalLasso(0.1, nonparanormal=True).fit(np.exp(X))
    assert_allclose(model.score(np.exp(X[:5])), GraphicalLasso(0.1).fit(scores).score(scores[:5]))


def test_a_penalised_diagonal_is_the_plain_lasso_of_a_raised_one():
    model = GraphicalLasso(0.2, False, precision_penalty=L1(diagonal=True)).fit(X)
    raised = np.cov(X.T, bias=True) + 0.2 * np.eye(6)
    assert_allclose(
        model.precision_, graphical_lasso(raised, 0.2, tol=1e-10, enet_tol=1e-12)[1], atol=1e-6
    )


@pytest.mark.parametrize(("n", "p"), [(60, 6), (8, 20), (100, 140)])
def test_mtp2_meets_its_optimality_conditions_with_no_alpha(n, p):
    rows = draw(n, p, cycle(p)) * np.where(np.arange(p) == 2, -1, 1)
    model = GraphicalLasso(precision_penalty=Bounds(upper=0)).fit(rows)
    excess = model.covariance_ - np.cov(rows.T, bias=True)
    assert model.weights_.min() == 0 < model.weights_.max()
    assert excess.min() > -1e-4
    assert_allclose(excess[model.precision_ != 0], 0, atol=1e-4)


def test_mtp2_with_a_penalty_chooses_among_positive_edges():
    rows = draw(300, 5, path(5)) * [1, 1, 1, -1, -1]
    model = GraphicalLasso(precision_penalty=L1() + Bounds(upper=0)).fit(rows)
    assert model.edges_ == [(0, 1), (1, 2), (3, 4)]


def test_finite_bounds_are_in_the_units_of_the_data():
    model = GraphicalLasso(0.01, precision_penalty=L1() + Bounds(lower=-0.05), tol=1e-6).fit(X)
    assert_allclose(model.precision_.min(), -0.05)


def test_unpenalised_pairs_of_collinear_columns_are_refused_by_name():
    frame = pd.DataFrame(X[:, :3], columns=list("abc")).assign(copy=X[:, 0])
    weights = np.ones((4, 4))
    weights[0, 3] = weights[3, 0] = 0
    with pytest.raises(ValueError, match="'a' and 'copy' are collinear"):
        GraphicalLasso(0.1, penalty_weights=weights).fit(frame)
