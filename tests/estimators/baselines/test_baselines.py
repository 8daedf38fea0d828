import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils.estimator_checks import check_estimator

from gengm.datasets import make_runs, make_scenario, make_spectra
from gengm.estimators import MRCE, PLS, GLas, Las, Ridge

DRAWN = make_runs(48, 14, 3, seed=1)
X, Y = DRAWN.X + 5, DRAWN.Y - 2
pytestmark = pytest.mark.filterwarnings("ignore:The chosen mu")
TIGHT = {"tol": 1e-12, "max_iter": 100_000}
METHODS = [Las(), GLas(), MRCE(mus=[0.6, 0.3], lams=0.1, cv=2), PLS(), Ridge()]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Las(0.2), linear_model.Lasso(0.1, **TIGHT)),
        (GLas(0.2), linear_model.MultiTaskLasso(0.1, **TIGHT)),
        (Ridge(0.2), linear_model.Ridge(0.2 * 48)),
        (PLS(3), PLSRegression(3, scale=False, **TIGHT)),
    ],
)
def test_a_single_penalty_gives_scikit_learns_fit(ours, theirs):
    ours.set_params(standardize=False)
    assert_allclose(ours.fit(X, Y).predict(X), theirs.fit(X, Y).predict(X), atol=1e-3)


@pytest.mark.parametrize(
    ("ours", "theirs", "grid"),
    [
        (Las([1, 0.2, 0.02]), linear_model.Lasso(**TIGHT), {"alpha": [0.5, 0.1, 0.01]}),
        (PLS([1, 2, 5]), PLSRegression(scale=False, **TIGHT), {"n_components": [1, 2, 5]}),
    ],
)
def test_cross_validation_matches_a_grid_search(ours, theirs, grid):
    ours.set_params(cv=3, standardize=False).fit(X, Y)
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(theirs, grid, cv=folds, scoring="neg_mean_squared_error").fit(X, Y)
    assert_allclose(ours.results_.score, -search.cv_results_["mean_test_score"], rtol=1e-3)
    assert_allclose(ours.predict(X), search.predict(X), atol=1e-3)


@pytest.mark.parametrize(("method", "axis"), [(Las, ()), (GLas, 1)])
def test_the_lassos_meet_their_optimality_conditions_on_collinear_spectra(method, axis):
    spectra, mu = make_spectra(30, 80, n_test=0), 1e-3
    model = method(mu, standardize=False).fit(spectra.X, spectra.Y)
    B, slope = model.coef_.T, 2 * spectra.X.T @ (spectra.Y - model.predict(spectra.X)) / 30
    assert np.sqrt((slope**2).sum(axis)).max() <= mu * 1.001
    assert np.vdot(slope, B) == pytest.approx(mu * np.sqrt((B**2).sum(axis)).sum(), rel=1e-3)
    assert model.dual_gap_ < 1e-6 * spectra.Y.var(axis=0).sum()


@pytest.mark.parametrize("rows", [48, 10])
def test_neither_block_can_improve_on_mrce(rows):
    mu, lam, x, y = 0.3, 0.1, X[:rows], Y[:rows]
    model = MRCE(mu, lam, standardize=False).fit(x, y)
    E, precision = y - model.predict(x), model.precision_
    in_B, in_precision = 2 * x.T @ E @ precision / rows, np.linalg.inv(precision) - E.T @ E / rows
    for slope, value, penalty in [(in_B, model.coef_.T, mu), (in_precision, precision, lam)]:
        assert value.any()
        assert np.abs(slope).max() <= 1.02 * penalty
        assert_allclose(slope[value != 0], penalty * np.sign(value[value != 0]), rtol=0.02)


def test_mrce_does_not_stop_at_the_nearly_empty_local_minimum():
    drawn = make_scenario(1, r=0.8, seed=3521360814)
    model = MRCE(0.148, 0.75, standardize=False).fit(drawn.X, drawn.Y)
    # The noise has variance 1. From B = 0 the same penalties end at an error above 8.
    assert np.mean((model.predict(drawn.X_test) - drawn.Y_test) ** 2) < 3


def test_mrce_goes_on_where_only_the_folds_have_left_that_minimum():
    drawn, mus = make_scenario(1, r=0.8, seed=2710367621), [0.163, 0.103]
    settings = {"lams": 0.85, "cv": 3, "standardize": False, "random_state": 907508688}
    model, stuck = (MRCE(grid, **settings).fit(drawn.X, drawn.Y) for grid in (mus, mus[0]))
    assert model.results_.score.idxmin() == 0
    assert model.mu_ == mus[1]
    assert stuck.score(drawn.X_test, drawn.Y_test) < 0.5 < model.score(drawn.X_test, drawn.Y_test)


@pytest.mark.parametrize("method", METHODS)
def test_units_and_a_constant_predictor_do_not_matter(method):
    x_unit, y_unit = np.geomspace(1e-4, 1e4, 14), np.array([1e-3, 1, 1e5])
    expected, other = method.fit(X, Y).predict(X), np.c_[X * x_unit, np.full(48, 3.0)]
    assert_allclose(method.fit(other, Y * y_unit).predict(other) / y_unit, expected, atol=1e-2)
    assert not method.coef_[:, -1].any()


@pytest.mark.parametrize("method", METHODS)
def test_one_response_and_a_constant_response_are_fitted(method):
    assert method.fit(X, Y[:, 0]).predict(X).shape == (48,)
    assert_allclose(method.fit(X, np.full((48, 2), 7.0)).predict(X), 7)


@pytest.mark.parametrize("method", [Las(0.1), GLas(0.1), MRCE(0.1, 0.5), PLS(cv=2)])
def test_scikit_learns_checks_pass(method):
    check_estimator(method, on_skip=None)


def test_a_choice_at_the_edge_of_a_users_grid_is_reported():
    with pytest.warns(UserWarning, match="mu=0.8 lies at the edge"):
        Las([0.9, 0.8]).fit(X, Y)


def test_a_missing_value_is_located():
    with pytest.raises(ValueError, match="X has NaN in row 2, column 3"):
        Ridge().fit(np.where(X[2, 3] == X, np.nan, X), Y)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (Las([0.1, -1]), "mus must be one or more positive"),
        (MRCE(lams=0), "lams must be one or more positive"),
        (PLS(0), "components must be an integer"),
        (Ridge(standardize="responses"), "standardize must be"),
    ],
)
def test_bad_settings_are_named(method, message):
    with pytest.raises(ValueError, match=message):
        method.fit(X, Y)


@pytest.mark.parametrize("method", [Las, GLas, Ridge, PLS])
def test_weights_repeat_rows_and_groups_keep_the_copies_together(method):
    weights = 1 + np.arange(48) % 3
    copies = np.repeat(np.arange(48), weights)
    weighted = method().fit(X, Y, sample_weight=weights, groups=np.arange(48))
    repeated = method().fit(X[copies], Y[copies], groups=copies)
    assert_allclose(weighted.results_.score, repeated.results_.score, rtol=1e-3)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-3)
