"""The converters, on what the programs really return; peers/make.R wrote R's."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import covariance, linear_model
from sklearn.base import clone

import gengm

SAVED = Path(__file__).parent / "peers"
DATA = pd.read_csv(SAVED / "data.csv")
X, Y = DATA.iloc[:, :6], DATA.iloc[:, 6:]


def saved(name):
    """The matrix without glmnet's intercept."""
    table = pd.read_csv(SAVED / f"{name}.csv", index_col=0)[-6:]
    return table.to_numpy() if "V1" in table else table


GRAPHS = {
    "glasso": lambda: gengm.from_glasso(X.cov(), 0.1),
    "glasso-off-diagonal": lambda: gengm.from_glasso(X.cov(), 0.1, penalize_diagonal=False),
    "glasso-vector": lambda: gengm.from_glasso(X.cov(), np.arange(1, 7) / 20),
    "huge": lambda: gengm.from_huge(X, 0.2),
    "huge-covariance": lambda: gengm.from_huge(X.cov(), 0.2),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_graphs_of_r_are_optimal(name):
    verdict = gengm.verify(GRAPHS[name](), saved(name))
    assert verdict.optimal, verdict


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lasso", {"alpha": 1}),
        ("elastic-net", {}),
        ("unscaled", {"standardize": False}),
        ("no-intercept", {"intercept": False}),
        ("factors", {"penalty_factor": [0, 1, 2, 1, 3, 1]}),
        ("excluded", {"penalty_factor": [np.inf, 1, 2, 0, 3, 1]}),
        ("multi-task-1", {"family": "mgaussian", "alpha": 1}),
        ("multi-task-0.4", {"family": "mgaussian"}),
    ],
)
def test_the_coefficients_of_glmnet_are_optimal(name, settings):
    responses = Y if "family" in settings else Y.y
    problem = gengm.from_glmnet(X, responses, 0.3, **{"alpha": 0.4} | settings)
    verdict = gengm.verify(problem, coefficients=saved(name)[::-1])
    assert verdict.optimal, verdict


def test_glmnet_stopping_early_is_found_out():
    problem = gengm.from_glmnet(X, Y.y, 0.3, 0.4, intercept=False)
    verdict = gengm.verify(problem, coefficients=saved("no-intercept-default"))
    assert not verdict.optimal
    assert verdict.excess < 1e-4


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (linear_model.Lasso(), Y.y),
        (linear_model.Lasso(0.1, positive=True), Y),
        (linear_model.ElasticNet(), Y.y),
        (linear_model.ElasticNet(fit_intercept=False), Y.z),
        (linear_model.MultiTaskLasso(), Y),
        (linear_model.MultiTaskElasticNet(), Y),
        (linear_model.ElasticNetCV(l1_ratio=[0.3, 0.8], cv=2), Y.y),
        (linear_model.MultiTaskLassoCV(cv=2), Y),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_coefficients_of_scikit_learn_are_optimal(estimator, y):
    fitted = clone(estimator).fit(X, y)
    verdict = gengm.verify(gengm.from_sklearn(fitted, X, y), coefficients=fitted.coef_.T)
    assert verdict.optimal, verdict


@pytest.mark.parametrize("intercept", [True, False])
def test_weights_and_sparse_rows_follow_scikit_learn(intercept):
    rows, weights = sparse.csr_array(X), 1.0 + np.arange(40) % 5
    lasso = linear_model.Lasso(0.2, fit_intercept=intercept, tol=1e-10, max_iter=10**5)
    B = lasso.fit(rows, Y.y, weights).coef_
    assert gengm.verify(gengm.from_sklearn(lasso, rows, Y.y, weights), coefficients=B)
    assert not gengm.verify(gengm.from_sklearn(lasso, rows, Y.y), coefficients=B)


@pytest.mark.parametrize(
    ("settings", "table"),
    [({}, X), ({"assume_centered": True}, X - 4.5), ({"covariance": "precomputed"}, X.corr())],
)
def test_the_graph_of_scikit_learn_is_optimal(settings, table):
    fitted = covariance.GraphicalLasso(**settings).fit(table)
    verdict = gengm.verify(gengm.from_sklearn(fitted, table), fitted.precision_)
    assert verdict.optimal, verdict


@pytest.mark.parametrize(
    "problem",
    [
        lambda: gengm.Problem(X[[]], X - X.mean(), lam=0.1),
        lambda: gengm.Problem(X[[]], X, lam=0.1),
        lambda: gengm.Problem.from_moments(X.cov(ddof=0), lam=0.1),
    ],
)
def test_both_habits_of_glasso_are_named(problem):
    (slip,) = gengm.verify(problem(), saved("glasso")).slips
    assert "the diagonal of the precision is penalised too, and" in slip
    assert "n − 1" in slip


def test_two_slips_in_a_regression_are_named():
    x, y = X - X.mean(), Y - Y.mean()
    theirs = gengm.solve(gengm.Problem(x, y, mu=0.3))
    verdict = gengm.verify(gengm.Problem(x, y, mu=0.6), theirs.precision, -theirs.direct_links)
    assert verdict.slips == ("mu is divided by 2, and direct_links is negated",)
    verdict = gengm.verify(gengm.Problem(x, y, mu=0.5), theirs.precision, -theirs.direct_links)
    assert verdict.slips == ("mu is multiplied by 0.6, and direct_links is negated",)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gengm.from_glmnet(X, Y, 0.3), "mgaussian"),
        (lambda: gengm.from_glmnet(X, Y.y, [0.3, 0.1]), "one number"),
        (lambda: gengm.from_glmnet(X, Y.y, 0.3, 2), "alpha from 0 to 1"),
        (lambda: gengm.from_glmnet(X, Y.y, 0.3, penalty_factor=[1]), "6 numbers"),
        (lambda: gengm.from_glasso(X.cov(), -np.ones(6)), "negative"),
        (lambda: gengm.from_sklearn(linear_model.Ridge(), X, Y), "but not sklearn.*Ridge"),
        (lambda: gengm.from_sklearn(linear_model.LassoCV(), X, Y.y), "Fit the LassoCV first"),
        (lambda: gengm.from_sklearn(linear_model.Lasso(), X), "Give the responses"),
        (lambda: gengm.from_sklearn(linear_model.Lasso(), X, Y[::-1]), "different orders"),
    ],
)
def test_what_a_program_does_not_solve_is_refused(call, message):
    with pytest.raises(gengm.Refusal, match=message):
        call()
