"""The latent graphical lasso, against a plain program, simulated truths and the stock market."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import gengm
from gengm import graphs, studies
from gengm.graphs import LatentGraphicalLasso
from tests.graphs.tables import sachs, stocks
from tests.reference import table


@pytest.fixture(scope="module")
def hidden():
    truth = studies.make_graph("latent", n=800, p=24)
    return truth, LatentGraphicalLasso().fit(truth.X)


def test_it_is_the_optimum_of_the_plain_program_in_the_units_of_the_data():
    X = studies.make_graph("latent", n=100, p=8).X * np.geomspace(1e-3, 1e3, 8)
    K, L = cp.Variable((8, 8), symmetric=True), cp.Variable((8, 8), PSD=True)
    cost = cp.trace(np.corrcoef(X.T) @ (K - L)) - cp.log_det(K - L)
    cost += 0.1 * cp.sum(cp.abs(K - cp.diag(cp.diag(K)))) + 0.25 * cp.trace(L)
    optimum = cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)
    model, units = LatentGraphicalLasso(0.1, 0.25).fit(X), np.outer(X.std(0), X.std(0))
    assert model.objective_ == pytest.approx(optimum, abs=2e-6)
    assert_allclose(model.sparse_ * units, K.value, atol=2e-3)
    assert_allclose(model.low_rank_ * units, L.value, atol=2e-3)
    assert model.rank_ == np.linalg.matrix_rank(L.value, 1e-4) > 0
    assert model.edges_ == [*map(tuple, np.argwhere(np.triu(np.abs(K.value) > 1e-4, 1)))] != []
    assert_allclose(model.precision_ * units @ (model.covariance_ / units), np.eye(8), atol=1e-9)
    explained = model.covariance_ / units - np.linalg.inv(model.sparse_ * units)
    assert_allclose(model.loadings_ @ model.loadings_.T, explained, atol=1e-9)
    lower, upper, _ = gengm.check(model.solution_.proof())
    assert optimum - 1e-5 < lower <= upper < optimum + 1e-5


def test_the_default_finds_the_chain_and_the_two_hidden_variables(hidden):
    truth, model = hidden
    assert (model.rank_, model.converged_) == (2, True)
    assert set(truth.edges) <= set(model.edges_)
    assert len(model.edges_) <= len(truth.edges) + 2
    assert len(graphs.GraphicalLasso().fit(truth.X).edges_) > 2 * len(truth.edges)
    again = pickle.loads(pickle.dumps(model))
    assert again.edge_table().equals(model.edge_table())


def test_weights_are_those_of_the_unpenalised_fit_of_the_graph_and_the_rank(hidden):
    truth, model = hidden
    (a, b), S, p = np.transpose(model.edges_), np.corrcoef(truth.X.T), 24

    def parts(x):
        K = np.diag(x[:p])
        K[a, b] = K[b, a] = x[p : p + len(a)]
        return K, x[p + len(a) :].reshape(p, 2)

    def deviance(x):
        K, F = parts(x)
        if np.linalg.eigvalsh(A := K - F @ F.T)[0] <= 0:
            return 1e3, 0 * x
        G = S - np.linalg.inv(A)
        slope = np.r_[G.diagonal(), 2 * G[a, b], -2 * (G @ F).ravel()]
        return np.vdot(S, A) - np.linalg.slogdet(A)[1], slope

    start = np.r_[np.full(p, 2.0), 0 * a, 0.1 * model.loadings_.ravel()]
    K = parts(optimize.minimize(deviance, start, jac=True, tol=1e-8).x)[0]
    assert_allclose(model.weights_[a, b], -K[a, b] / np.sqrt(K[a, a] * K[b, b]), atol=1e-3)
    assert np.median(model.weights_[a, b]) == pytest.approx(0.35, abs=0.02)


@pytest.mark.parametrize(("n", "p", "by_chance"), [(200, 15, 0), (20, 30, 2)])
def test_noise_has_nothing_hidden_and_only_the_plain_lassos_edges(n, p, by_chance):
    model = LatentGraphicalLasso().fit(X := np.random.default_rng(0).normal(size=(n, p)))
    assert (len(model.edges_), model.rank_, model.loadings_.shape) == (by_chance, 0, (p, 0))
    assert model.edges_ == graphs.GraphicalLasso().fit(X).edges_


@pytest.mark.parametrize("given", ["alpha", "gamma"])
def test_one_penalty_is_chosen_beside_a_given_one(hidden, given):
    truth, both = hidden
    model = LatentGraphicalLasso(**{given: getattr(both, f"{given}_")}).fit(truth.X)
    assert set(model.path_[given]) == {getattr(both, f"{given}_")}
    assert (model.rank_, set(truth.edges) <= set(model.edges_)) == (2, True)


@pytest.mark.filterwarnings("error")
def test_two_columns_need_nothing_hidden():
    model = LatentGraphicalLasso().fit(studies.make_graph(n=120, p=6).X[:, :2])
    assert (model.edges_, model.rank_) == ([(0, 1)], 0)


def test_a_covariate_is_no_longer_hidden():
    batch = np.tile(["a", "b"], 150)
    X = pd.DataFrame(studies.make_graph(n=300, p=10).X + 3.0 * (batch == "a")[:, None])
    model = LatentGraphicalLasso(0.15, 0.9)
    assert model.fit(X).rank_ == 1
    assert model.fit(X, covariates=pd.DataFrame({"batch": batch})).rank_ == 0


def test_it_can_be_subsampled_and_compared(hidden):
    truth, chosen = hidden
    model = LatentGraphicalLasso(chosen.alpha_, chosen.gamma_)
    shares = graphs.edge_stability(model, truth.X, n_subsamples=2).query("frequency == 1")
    assert len({*zip(shares.source, shares.target, strict=True)} ^ set(truth.edges)) <= 4
    methods = {"latent": model, "plain": graphs.GraphicalLasso(chosen.alpha_)}
    scores = studies.compare_graphs(methods, truth.X, edges=truth.edges, repeats=2).table
    rates = scores.groupby("method")["false_discovery_rate"].mean()
    assert rates["latent"] < 0.2 < 0.5 < rates["plain"]


@pytest.mark.filterwarnings("ignore:Single rows decide")
def test_on_stocks_it_has_the_published_optimum_and_its_first_loading_is_the_market():
    X, optima = (
        stocks().to_numpy()[:, :30],
        table("cases/published.csv").set_index(["model", "size"]),
    )
    model = LatentGraphicalLasso(0.1, 0.1 * np.sqrt(30)).fit(X)
    assert model.objective_ == pytest.approx(optima.optimum["latent", 30], abs=1e-6)
    first, market = LatentGraphicalLasso().fit(X).loadings_[:, 0], (X / X.std(0)).mean(axis=1)
    assert first.min() > 0
    assert np.corrcoef(first, np.corrcoef(X.T, market)[-1, :-1])[0, 1] > 0.95


@pytest.mark.filterwarnings("ignore:Single rows decide")
def test_it_scores_no_worse_than_the_plain_lasso_whose_best_penalties_are_a_narrow_range():
    X = sachs("pma")[0]
    model, plain = LatentGraphicalLasso().fit(X), graphs.GraphicalLasso().fit(X)
    assert (model.rank_, model.edges_) == (0, plain.edges_)
    assert model.path_.score.min() == pytest.approx(plain.path_.score.min(), abs=0.1)


def test_bad_settings_and_sizes_are_refused():
    X = np.random.default_rng(0).normal(size=(6, 1733))
    with pytest.raises(ValueError, match="gamma must be a number above 0, but is -1"):
        LatentGraphicalLasso(gamma=-1).fit(X[:, :3])
    with pytest.raises(ValueError, match="limited to 1,732 columns, but X has 1,733"):
        LatentGraphicalLasso().fit(X)
