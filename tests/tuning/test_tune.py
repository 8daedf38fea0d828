"""`tune` against scikit-learn's cross-validation, and on groups."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import stats
from sklearn.covariance import GraphicalLassoCV
from sklearn.model_selection import KFold

import gengm
from tests import small
from tests.cvx import add, l1
from tests.graphs.tables import draw, path

FOLDS = KFold(3)


def lasso(problem, a):
    model = gengm.conic.formulate(problem)
    return add(model, [a * l1(model.precision)])


def test_a_graphical_lasso_gets_the_scores_and_the_choice_of_scikit_learn():
    Y, alphas = small.data(n=45, q=5)[1] + 7, [2.0, 0.5, 0.1, 0.02, 0.004]
    tuned = gengm.tune(lasso, Y, grid={"a": alphas}, cv=FOLDS)
    theirs = GraphicalLassoCV(alphas=alphas, cv=FOLDS, tol=1e-8, enet_tol=1e-10, max_iter=500).fit(
        Y
    )
    assert tuned.best == {"a": theirs.alpha_}
    assert tuned.solution.precision == pytest.approx(theirs.precision_, abs=2e-3)
    train, test = next(FOLDS.split(Y))
    S = np.cov(Y[train].T, bias=True)
    fit = gengm.solve(gengm.Problem.from_moments(S, lam=0.1), tol=1e-10)
    expected = -stats.multivariate_normal(Y[train].mean(0), fit.covariance).logpdf(Y[test]).mean()
    assert tuned.results.set_index("a").score_0[0.1] == pytest.approx(expected, abs=5e-3)


def test_a_regression_is_scored_on_its_residuals():
    X, Y = small.data(n=45)

    def build(problem, a):
        model = gengm.conic.formulate(problem)
        return add(model, [a * cp.sum(cp.norm(model.direct_links, axis=0))])

    tuned = gengm.tune(build, X + 3, Y, {"a": [0.0, 50.0]}, FOLDS)
    train, test = next(FOLDS.split(Y))
    design = np.column_stack([np.ones(45), X])
    residuals = Y - design @ np.linalg.lstsq(design[train], Y[train])[0]
    density = stats.multivariate_normal(np.zeros(3), np.cov(residuals[train].T, bias=True))
    assert tuned.results.set_index("a").score_0[0.0] == pytest.approx(
        -density.logpdf(residuals[test]).mean(), abs=2e-2
    )


@pytest.mark.parametrize(("sign", "fusion"), [(1, 3.0), (-1, 0.0)])
def test_groups_are_fused_only_if_they_are_alike(sign, fusion):
    Y = small.data(n=80, q=6)[1]
    Y[:, 1] += 2 * Y[:, 0]
    by = np.tile(["b", "a"], 40)
    Y[by == "a", 1] *= sign
    built = []

    def build(problems, fusion):
        built.append(len(problems))
        model = gengm.conic.formulate(problems)
        return add(model, [fusion * cp.sum(cp.abs(model.precision[0] - model.precision[1]))])

    tuned = gengm.tune(build, Y, grid={"fusion": [0.0, 3.0]}, cv=3, by=by)
    # It is built once to try the parameter, once for each fold, and once for all rows.
    assert (tuned.best, tuned.groups, built) == ({"fusion": fusion}, ["b", "a"], [2] * 5)


def test_a_setting_with_no_optimum_is_passed_over_and_an_edge_is_told():
    with pytest.warns(UserWarning, match="The best a, 0.003, is at the edge"):
        tuned = gengm.tune(lasso, small.data(n=6, q=6)[1], grid={"a": [0, 0.001, 0.003]}, cv=3)
    assert list(tuned.results.score.isna()) == [False, False, True]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"grid": {}}, "some values"),
        ({"by": [1, 2]}, "label for each"),
        ({"build": lambda problem, a: 1}, "return a formulation"),
    ],
)
def test_a_slip_is_named(arguments, words):
    with pytest.raises(gengm.Refusal, match=words):
        gengm.tune(**{"build": lasso, "X": small.data()[1], "grid": {"a": [1.0]}} | arguments)


def test_a_setting_may_be_any_value_and_is_a_parameter_only_where_the_model_allows():
    given = []

    def build(problem, a, width, norm):
        given.append((a, width, norm))
        model = gengm.conic.formulate(problem)
        band = model.precision[np.triu_indices(5, width + 1)] == 0
        return add(model, [a * norm(cp.upper_tri(model.precision)), band])

    Y = draw(200, 5, path(5))
    grid = {"a": [0.01, 0.02], "width": [0, 1], "norm": [cp.norm1, cp.sum_squares]}
    tuned = gengm.tune(build, Y, grid=grid, cv=2)
    assert (tuned.best["width"], len(tuned.results)) == (1, 8)
    a, width, norm = given[-1]
    assert (type(a), width, norm) == (cp.Parameter, 1, tuned.best["norm"])


def test_a_loss_of_ones_own_gets_whole_subjects_less_the_training_means():
    subjects, seen = np.arange(60) // 6, []
    Y = np.column_stack([subjects, draw(60, 2, path(2))])

    def loss(solution, held_out):
        seen.append(np.unique(held_out[:, 0], return_counts=True)[1])
        return np.count_nonzero(solution.precision)

    tuned = gengm.tune(lasso, Y, grid={"a": [0.001, 9.0]}, score=loss, groups=subjects)
    assert tuned.best == {"a": 9.0}
    assert set(np.concatenate(seen)) == {6}


def test_the_extended_bic_finds_a_chain_in_the_datas_own_units():
    Y = 10 * draw(400, 6, path(6))
    tuned = gengm.tune(lasso, Y, grid={"a": [200.0, 30.0, 1.0]}, score="ebic")
    assert sorted(tuned.to_networkx().edges) == [(k, k + 1) for k in range(5)]
    assert gengm.plots.selection(tuned).get_xlabel() == "a"
    assert gengm.plots.graph(tuned).collections


def test_a_graph_has_no_path_in_mu():
    model = lasso(gengm.Problem.from_moments(np.eye(3)), 0.1)
    with pytest.raises(gengm.Refusal, match="no links for mu"):
        gengm.solve_path(model, [1, 0.5])
