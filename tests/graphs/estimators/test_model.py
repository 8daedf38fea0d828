"""A model of one's own as an estimator."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn import covariance
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gengm
from gengm import graphs, plots
from tests.cvx import add, l1
from tests.graphs.tables import draw, path

CHAIN = [(k, k + 1) for k in range(5)]
ALPHAS = {"alpha": [0.6, 0.2, 0.02]}
pytestmark = pytest.mark.filterwarnings("ignore:The best .* is at the edge")


def lasso(problem, alpha):
    return problem.replace(lam=alpha)


def latent(problem, alpha, gamma):
    model, shape = gengm.conic.formulate(problem), (problem.q,) * 2
    K, L = cp.Variable(shape, symmetric=True, name="K"), cp.Variable(shape, PSD=True, name="L")
    return add(model, [alpha * l1(K), gamma * cp.trace(L), model.precision == K - L])


def fused(problems, alpha):
    model = gengm.conic.formulate(problems)
    first, second = model.precision
    return add(model, [alpha * (l1(first) + l1(second)), 0.1 * l1(first - second)])


def hubs(problem, alpha, share):
    model = gengm.conic.formulate(problem)
    V = cp.Variable(model.precision.shape, name="V")
    of_hubs = share * (0.5 * cp.norm1(V) + 1.5 * cp.sum(cp.norm(V, 2, axis=0)))
    return add(model, [alpha * (l1(model.precision - V - V.T) + of_hubs), cp.diag(V) == 0])


def table(n=400):
    return pd.DataFrame(draw(n, 6, path(6)) * np.logspace(-2, 3, 6), columns=list("abcdef"))


@pytest.fixture(autouse=True)
def no_open_figures():
    yield
    pyplot.close("all")


def test_a_lasso_is_chosen_and_weighed_as_by_its_own_estimator():
    ours, theirs = graphs.ModelGraph(lasso, ALPHAS), graphs.GraphicalLasso(ALPHAS["alpha"])
    ours, theirs = pickle.loads(pickle.dumps(clone(ours).fit(table()))), theirs.fit(table())
    assert (ours.best_, ours.edges_) == ({"alpha": theirs.alpha_}, CHAIN)
    np.testing.assert_allclose(ours.precision_, theirs.precision_, rtol=1e-2)
    pd.testing.assert_frame_equal(ours.edge_table(0.95), theirs.edge_table(0.95))


def with_hidden_factor():
    rng = np.random.default_rng(0)
    return draw(1000, 15, path(15)) + rng.standard_normal((1000, 1)) * rng.uniform(0.8, 1.2, 15)


def test_the_named_part_is_the_graph_and_what_it_has_beyond_the_precision_is_hidden():
    grid = {"alpha": [0.4, 0.2, 0.05], "gamma": [0.4, 1.0]}
    model = graphs.ModelGraph(latent, grid, graph="K").fit(X := with_hidden_factor())
    assert (model.rank_, model.edges_) == (1, [(k, k + 1) for k in range(14)])
    assert model.precision_.all()
    built_in = graphs.LatentGraphicalLasso(**model.best_).fit(X)
    np.testing.assert_allclose(model.weights_, built_in.weights_, atol=1e-3)
    assert pickle.loads(pickle.dumps(model)).edges_ == model.edges_
    assert plots.selection(model).get_xlabel() == "alpha"


def test_held_out_rows_choose_as_they_do_for_the_graphical_lasso():
    X, grid = table(60), [0.6, 0.3, 0.1, 0.03, 0.001]
    ours = graphs.ModelGraph(lasso, {"alpha": grid}, score="cv").fit(X)
    theirs = graphs.GraphicalLasso(grid, criterion="cv").fit(X)
    np.testing.assert_allclose(ours.path_.score, theirs.path_.score, atol=2e-2)


@pytest.mark.parametrize("score", ["ebic", "cv"])
def test_groups_get_a_graph_each(score):
    X = table(800).assign(site=["north", "south"] * 400)
    model = graphs.ModelGraph(fused, {"alpha": [0.6, 0.2]}, score=score).fit(X, by="site")
    assert [graph.edges_ for graph in model.graphs_.values()] == [CHAIN, CHAIN]
    assert model.edge_table().shared.all()
    assert len(plots.graph(model).child_axes) == 2


def test_it_takes_covariates_subjects_and_kinds_of_data():
    X = table(600)
    shifted = X + np.outer(np.arange(600) % 2, 3 * X.std())
    model = graphs.ModelGraph(lasso, ALPHAS)
    with_batch = shifted.assign(batch=["x", "y"] * 300, id=np.arange(600) // 3)
    assert model.fit(with_batch, covariates=["batch"], groups="id").edges_ == CHAIN
    items = (X > 0).astype(int) + (X.std() < X)
    assert model.set_params(kind="ordinal").fit(items).kind_ == "ordinal"
    assert set(CHAIN) <= set(model.edges_)


@pytest.mark.parametrize(
    "last", [graphs.ModelGraph(lasso, {"alpha": 0.25}), covariance.GraphicalLasso(0.25)]
)
def test_the_end_of_a_pipeline_is_drawn_and_resampled(last):
    pipeline = make_pipeline(StandardScaler(), last)
    shares = graphs.edge_stability(pipeline, table(), n_subsamples=4)
    assert shares.query("frequency == 1").source.sort_values().tolist() == list("abcde")
    ax = plots.graph(pipeline.fit(table()))
    assert {text.get_text() for text in ax.texts} == set("abcdef")


def test_it_is_compared_like_any_other():
    methods = {"mine": graphs.ModelGraph(lasso, ALPHAS), "lasso": graphs.GraphicalLasso()}
    found = gengm.studies.compare_graphs(methods, table(), edges=CHAIN, repeats=2)
    assert (found.table.true_positive_rate == 1).all()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (graphs.ModelGraph(latent, {"alpha": 0.1, "gamma": 1}, graph="M"), "variables are K, L"),
        (graphs.ModelGraph(lasso, {"alpha": [1e-6, 1e-7]}), "No setting removes an edge"),
        (graphs.ModelGraph(lasso, ALPHAS, score="aic"), "score"),
        (graphs.ModelGraph(lambda problem, alpha: None, ALPHAS), "returned a NoneType"),
    ],
)
def test_what_cannot_give_a_graph_is_refused(model, words):
    with pytest.raises(gengm.Refusal, match=words):
        model.fit(table())


def test_the_rough_fits_of_a_search_score_as_proved_ones_do():
    X, grid = with_hidden_factor(), {"alpha": [0.4, 0.2, 0.05], "gamma": [0.4, 1.0]}
    model = graphs.ModelGraph(latent, grid, graph="K").fit(X)
    for step in model.path_.itertuples():
        proved = graphs.LatentGraphicalLasso(step.alpha, step.gamma).fit(X)
        assert (step.n_edges, step.rank) == (len(proved.edges_), proved.rank_)
    rough = model.path_.reindex(columns=["gap", "status"]).query("gap != gap")
    assert len(rough) > 2
    assert rough.status.isna().all()  # Nothing is called converged without a proof.
    assert model.converged_


def test_a_setting_at_which_the_first_method_stalls_can_still_win():
    rng, p = np.random.default_rng(3), 15
    chain = np.eye(p) + 0.4 * (np.eye(p, k=1) + np.eye(p, k=-1))
    X = rng.multivariate_normal(np.zeros(p), np.linalg.inv(chain), 1000)
    X += rng.standard_normal((1000, 1)) @ rng.standard_normal((1, p))
    grid = {"alpha": [0.25, 0.16], "gamma": [1.73, 0.77]}
    model = graphs.ModelGraph(latent, grid, graph="K").fit(X)
    for step in model.path_.itertuples():
        proved = graphs.LatentGraphicalLasso(step.alpha, step.gamma).fit(X)
        assert step.rank == proved.rank_
        assert abs(step.n_edges - len(proved.edges_)) <= 1


def covariance_with_a_hub(rng, p=20):
    K = np.zeros((p, p))
    K[0, 1:12] = -0.3
    K[rng.integers(1, 10, 6), rng.integers(10, 20, 6)] = -0.35
    K += K.T
    return np.linalg.inv(K + np.eye(p) * (0.3 - np.linalg.eigvalsh(K)[0]))


@pytest.mark.parametrize(
    ("seed", "alpha", "share"),
    [(5, 0.4 * 0.1**0.2, 0.7), (7, 0.4, 0.7), (21, 0.4 * 0.1**0.4, 1.5), (29, 0.4, 0.7)],
)
def test_a_column_that_is_no_hub_at_the_optimum_brings_no_edges(seed, alpha, share):
    # In each of these, the splitting's multipliers only just hold one column of V at zero.
    truth = covariance_with_a_hub(np.random.default_rng(4))
    X = np.random.default_rng(seed).multivariate_normal(np.zeros(20), truth, 300, method="cholesky")
    A, V = cp.Variable((20, 20), symmetric=True), cp.Variable((20, 20))
    of_hubs = share * (0.5 * cp.norm1(V) + 1.5 * cp.sum(cp.norm(V, 2, axis=0)))
    cost = cp.trace(np.corrcoef(X.T) @ A) - cp.log_det(A) + alpha * (l1(A - V - V.T) + of_hubs)
    cp.Problem(cp.Minimize(cost), [cp.diag(V) == 0]).solve(cp.SCS, eps_abs=1e-10, eps_rel=1e-10)
    fitted = graphs.ModelGraph(hubs, {"alpha": [alpha], "share": [share]}).fit(X)
    assert fitted.converged_
    assert np.abs(A.value[fitted.precision_ != 0]).min() > 1e-7
    assert np.abs(A.value[fitted.precision_ == 0]).max() < 1e-4


def test_a_search_counts_the_edges_of_a_hub_model_as_a_proved_fit_does():
    rng = np.random.default_rng(4)
    X = rng.multivariate_normal(np.zeros(20), covariance_with_a_hub(rng), 300, method="cholesky")
    grid = {"alpha": np.geomspace(0.4, 0.04, 6), "share": [0.7, 1.5]}
    for step in graphs.ModelGraph(hubs, grid).fit(X).path_.itertuples():
        proved = graphs.ModelGraph(hubs, {"alpha": [step.alpha], "share": [step.share]}).fit(X)
        assert abs(step.n_edges - len(proved.edges_)) <= 1
