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
    assert (tuned.best, tuned.groups, built) == ({"fusion": fusion}, ["b", "a"], [2] * 4)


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
