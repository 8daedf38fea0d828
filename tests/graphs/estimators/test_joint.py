"""The joint graphical lasso, against a plain program, separate fits and simulated truths."""

import pickle
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gengm
from gengm import graphs
from gengm.graphs import JointGraphicalLasso
from tests.graphs.tables import draw, path, sachs, stocks
from tests.reference import table

both = pytest.mark.parametrize("penalty", ["group", "fused"])


def stacked(groups):
    return np.vstack(groups), np.repeat(range(len(groups)), list(map(len, groups)))


@both
def test_it_is_the_optimum_of_the_plain_program_in_each_groups_units(penalty):
    groups = [draw(n, 5, path(5), seed=n) * np.geomspace(1e-2, n, 5) + n for n in (20, 40, 90)]
    As = [cp.Variable((5, 5), symmetric=True) for _ in groups]
    cost = sum(
        len(X) / 50 * (cp.trace(np.corrcoef(X.T) @ A) - cp.log_det(A))
        for X, A in zip(groups, As, strict=True)
    )
    for pair in np.argwhere(~np.eye(5, dtype=bool)).tolist():
        entry = cp.hstack([A[*pair] for A in As])
        fused = sum(cp.abs(entry[k] - entry[m]) for k, m in combinations(range(3), 2))
        cost += 0.1 * cp.norm1(entry) + 0.04 * (cp.norm(entry) if penalty == "group" else fused)
    optimum = cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)
    model = JointGraphicalLasso(0.1, 0.04, penalty).fit(*stacked(groups))
    assert model.objective_ == pytest.approx(optimum, abs=2e-6)
    for X, A, graph in zip(groups, As, model.graphs_.values(), strict=True):
        assert_allclose(graph.precision_ * np.outer(X.std(0), X.std(0)), A.value, atol=2e-3)
        assert graph.edges_ == [*map(tuple, np.argwhere(np.triu(np.abs(A.value) > 1e-4, 1)))]
    lower, upper, _ = gengm.check(model.solution_.proof())
    assert optimum - 1e-5 < lower <= upper < optimum + 1e-5


@pytest.mark.filterwarnings("ignore:Single rows decide")
def test_on_three_periods_of_stocks_it_has_the_published_optimum():
    optima = table("cases/published.csv").set_index(["model", "size"]).optimum
    model = JointGraphicalLasso(0.1, 0.1).fit(
        *stacked(np.array_split(stocks().to_numpy()[:, :30], 3))
    )
    assert model.objective_ == pytest.approx(optima["group", 30], abs=1e-6)


def test_with_no_fusion_each_group_has_its_own_lasso_with_its_covariates_and_weights():
    X = pd.DataFrame(draw(200, 6, path(6)), columns=list("abcdez")).assign(sex=["m", "f"] * 100)
    model = JointGraphicalLasso(0.2, 0).fit(X, "sex", covariates="z")
    edges = pickle.loads(pickle.dumps(model)).edge_table(0.9)
    assert list(model.graphs_) == ["m", "f"]
    for label, rows in X.groupby("sex"):
        alone = graphs.GraphicalLasso(0.2).fit(rows.drop(columns="sex"), covariates="z")
        assert_allclose(model.graphs_[label].precision_, alone.precision_, atol=1e-3)
        own = edges[edges.group == label].drop(columns=["group", "shared"]).reset_index(drop=True)
        pd.testing.assert_frame_equal(own, alone.edge_table(0.9))


@both
def test_the_default_finds_what_differs(penalty):
    first, second = path(12), [edge for edge in path(12) if edge != (5, 6)]
    X, by = stacked([draw(400, 12, first, seed=104), draw(400, 12, second, seed=4)])
    model = JointGraphicalLasso(penalty=penalty).fit(X, by)
    assert [graph.edges_ for graph in model.graphs_.values()] == [first, second]
    (differs,) = model.edge_table().query("not shared").itertuples()
    assert (differs.source, differs.target, differs.group) == (5, 6, 0)


@both
def test_small_groups_find_together_what_they_miss_apart(penalty):
    groups, true = [draw(35, 15, path(15), seed=k) for k in range(4)], set(path(15))
    model = JointGraphicalLasso(penalty=penalty).fit(*stacked(groups))
    together = sum(len(true ^ set(graph.edges_)) for graph in model.graphs_.values())
    apart = sum(len(true ^ set(graphs.GraphicalLasso().fit(X).edges_)) for X in groups)
    assert together < apart / 2


@both
def test_noise_has_no_edges(penalty):
    X = np.random.default_rng(0).normal(size=(75, 20))
    model = JointGraphicalLasso(penalty=penalty).fit(X, [0] * 15 + [1] * 60)
    assert model.edge_table().empty
    assert [len(graph) for graph in model.to_networkx().values()] == [20, 20]


@pytest.mark.filterwarnings("ignore:Single rows decide")
def test_beside_collinear_columns_it_returns_the_graph_that_it_scored_with_every_strong_edge():
    model = JointGraphicalLasso().fit(*sachs("cd3_cd28", "pma"))
    scored = model.path_.query("alpha == @model.alpha_ and fusion == @model.fusion_").iloc[0]
    first, second = (set(graph.edges_) for graph in model.graphs_.values())
    assert (scored.n_edges, scored.n_shared) == (len(first | second), len(first & second))
    assert scored.score == model.path_.score.min()
    edges = model.edge_table().set_index(["source", "target"]).sort_index()
    for pair, full in {("erk", "pka"): [-0.37, -0.54], ("p38", "jnk"): [0.2, 0.52]}.items():
        assert_allclose(sorted(edges.weight[pair], key=abs), full, atol=0.02)
        assert edges.shared[pair].all()


@pytest.mark.filterwarnings("ignore:Single rows decide")
def test_an_edge_is_shared_by_the_signs_of_its_weights_and_not_of_its_shrunk_entries():
    model = JointGraphicalLasso(0.011, 0.124).fit(*sachs("cd3_cd28", "pma"))
    edge = model.edge_table().query("source == 'pkc' and target == 'jnk'")
    assert np.prod([graph.precision_[8, 10] for graph in model.graphs_.values()]) < 0
    assert (edge.weight < -0.2).tolist() == edge.shared.tolist() == [True, True]


def test_each_group_has_its_own_stability():
    X, by = stacked([draw(400, 4, [(0, 1)]), draw(400, 4, [(0, 1), (2, 3)], seed=2)])
    shares = graphs.edge_stability(JointGraphicalLasso(0.15, 0.1), X, by=by, n_subsamples=2)
    assert shares.to_numpy().tolist() == [[0, 1, 1, 0], [0, 1, 1, 1], [2, 3, 1, 1]]


@pytest.mark.parametrize(
    ("settings", "by", "message"),
    [
        ({}, None, "needs two or more groups"),
        ({}, [0] * 17 + [1] * 3, "In group 1: This needs at least 5 rows, but there are 3"),
        ({"alpha": 0, "penalty": "fused"}, [0, 1] * 10, "removes no edge"),
        ({"penalty": "ridge"}, [0, 1] * 10, "penalty must be .*'fused'"),
        ({"fusion": [0.1, 0.2]}, [0, 1] * 10, r"fusion must be a number .* but is \[0.1"),
    ],
)
def test_bad_input_is_refused(settings, by, message):
    with pytest.raises(ValueError, match=message):
        JointGraphicalLasso(**settings).fit(draw(20, 3, []), by)
