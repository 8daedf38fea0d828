"""`GenGM`, and what every fitted estimator offers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gengm import GenGM, GenGMCV, GenGMIC
from gengm.structures import differences
from tests import small

X, Y = small.data(n=40)
FRAMES = pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(Y, columns=["fat", "oil", "tar"])


@parametrize_with_checks([GenGM(), GenGMCV(), GenGMIC()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_one_response_is_the_lasso_with_an_intercept():
    ours = GenGM(mu=0.2, standardize=False, tol=1e-12).fit(X + 5, Y[:, 0] - 3)
    lasso = Lasso(0.1, tol=1e-14).fit(X + 5, Y[:, 0] - 3)
    assert_allclose(ours.coef_, lasso.coef_, atol=1e-6)
    assert ours.intercept_ == pytest.approx(lasso.intercept_, abs=1e-5)


def test_weighted_least_squares():
    weights = np.arange(40) % 4
    ours = GenGM(mu=0, tol=1e-12).fit(X, Y, sample_weight=weights)
    assert_allclose(ours.predict(X), LinearRegression().fit(X, Y, weights).predict(X), atol=1e-6)


@pytest.mark.parametrize("model", [GenGM(0.1, 0.05, 0.3, 1.1), GenGMCV(), GenGMIC()])
def test_units_and_large_means_change_no_prediction(model):
    model.set_params(structure=differences(6))
    x, y = np.logspace(-6, 6, 6), np.array([1e5, 1e-4, 3])
    plain, other = clone(model).fit(X, Y), clone(model).fit((X + 1e6) * x, (Y - 50) * y)
    assert_allclose(other.predict((X + 1e6) * x) / y + 50, plain.predict(X), atol=1e-6)
    assert_allclose(other.direct_links_ * np.outer(y, x), plain.direct_links_, atol=1e-6)
    assert_allclose(other.covariance_ @ other.precision_ * y / y[:, None], np.eye(3), atol=1e-12)
    assert_allclose(other.coef_, -other.covariance_ @ other.direct_links_, rtol=1e-9)


@pytest.mark.parametrize("solver", small.ALL)
def test_any_solver_and_a_constant_predictor_that_gets_no_link(solver):
    wider = np.insert(X, 3, 0.1, axis=1)
    model = GenGM(0.02, eta=2, structure=differences(7), solver=solver).fit(wider, Y)
    assert model.converged_
    assert not model.direct_links_[:, 3].any()


def test_a_known_precision_is_in_the_units_of_the_data():
    known = np.diag([4.0, 0.01, 1.0])
    assert_allclose(GenGM(known_precision=known).fit(X, Y * [1, 30, 2]).precision_, known)


def non_positive(precision, direct_links):
    return [direct_links <= 0, precision[0, 0] <= 1e-5]


@pytest.mark.parametrize("model", [GenGM(), GenGMCV(mus=0.1, lams=0, etas=0, cv=2)])
def test_constraints_survive_clone_and_pickle_and_use_the_units_of_the_data(model):
    model = pickle.loads(pickle.dumps(clone(model.set_params(constraints=non_positive))))
    model.fit(X, 100 * Y)
    assert model.direct_links_.min() < model.direct_links_.max() == 0
    assert model.precision_[0, 0] == pytest.approx(1e-5)
    assert model.dual_gap_ <= 1e-6


def test_constraints_may_be_one_but_must_come_from_a_function():
    assert GenGM(constraints=lambda A, T: T <= 0).fit(X, Y).direct_links_.max() == 0
    with pytest.raises(ValueError, match="must be a function"):
        GenGM(constraints=[]).fit(X, Y)
    with pytest.raises(ValueError, match="gives a list, not a CVXPY"):
        GenGM(constraints=lambda A, T: [[T <= 0]]).fit(X, Y)


def test_pipelines_and_grid_searches():
    search = GridSearchCV(make_pipeline(StandardScaler(), GenGM()), {"gengm__mu": [5.0, 0.1]}, cv=3)
    assert search.fit(*FRAMES).best_params_ == {"gengm__mu": 0.1}


def test_the_table_of_links_is_by_name():
    model = GenGM().fit(*FRAMES)
    wide = model.links().pivot(index="response", columns="predictor", values="direct_link")
    wide = wide.reindex(index=FRAMES[1].columns, columns=FRAMES[0].columns).fillna(0)
    assert_allclose(wide, model.direct_links_)


def test_log_likelihood_is_the_gaussian_one_and_matches_columns_by_name():
    model = GenGM().fit(*FRAMES)
    expected = stats.multivariate_normal(cov=model.covariance_).logpdf(Y - model.predict(FRAMES[0]))
    shuffled = FRAMES[1][["tar", "fat", "oil"]]
    assert model.log_likelihood(FRAMES[0], shuffled) == pytest.approx(expected.mean())


def test_samples_have_the_fitted_moments():
    model, rows = GenGM().fit(X, Y), np.tile(X[0], (40_000, 1))
    draws = model.sample(rows, random_state=0)
    assert_allclose(draws.mean(axis=0), model.predict(X[:1])[0], atol=0.03)
    assert_allclose(np.cov(draws.T), model.covariance_, atol=0.05)


def test_predicting_given_a_response_is_regressing_on_it_too():
    model = GenGM(mu=0, tol=1e-12).fit(*FRAMES)
    ours = model.predict_given(FRAMES[0], FRAMES[1][["oil"]])
    both = np.column_stack([X, Y[:, 1]])
    assert list(ours) == ["fat", "tar"]
    assert_allclose(ours, LinearRegression().fit(both, Y[:, [0, 2]]).predict(both), atol=1e-5)
    with pytest.raises(ValueError, match="'gas' is not a response"):
        model.predict_given(FRAMES[0], {"gas": Y[:, 1]})


@pytest.mark.parametrize("model", [GenGM(), GenGMCV(), GenGMIC()])
def test_bad_tables_are_named(model):
    x, y = FRAMES
    with pytest.raises(ValueError, match=r"'flat' is constant.*no optimum"):
        model.fit(x, y.assign(flat=0.1))
    with pytest.raises(ValueError, match="X has NaN in row 3, column 'b'"):
        model.fit(x.assign(b=x.b.mask(x.index == 3)), y)
    with pytest.raises(ValueError, match="y has 'high' in row 0, column 'oil'"):
        model.fit(x, y.assign(oil="high"))


def test_responses_with_a_constant_sum_need_lam_and_a_search_finds_one():
    x, y = FRAMES[0], FRAMES[1].assign(rest=100 - Y.sum(axis=1))
    with pytest.raises(ValueError, match="'fat', 'oil', 'tar' and 'rest' are collinear"):
        GenGM().fit(x, y)
    model = GenGMCV().fit(x, y)
    assert model.lam_ > 0
    with pytest.warns(UserWarning, match="edge of lams"):
        model = GenGMCV(lams=[0, 0.1]).fit(x, y)
    assert model.results_.query("lam == 0").status.str.contains("collinear").mean() == 1
