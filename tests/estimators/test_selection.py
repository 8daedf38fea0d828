"""`GenGMCV` and `GenGMIC`."""

from contextlib import nullcontext

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

import gengm
from gengm import GenGM, GenGMCV, GenGMIC
from gengm import penalties as pen
from gengm.estimators.degrees import link_degrees
from gengm.structures import differences
from tests import small
from tests.reference import long_only, table

X, Y = small.data(n=40)
ONE = {"mus": 0.15, "lams": 0.02, "etas": 0.1}


@pytest.mark.parametrize("scoring", ["squared_error", "likelihood"])
def test_scores_are_those_of_refitting_in_each_fold(scoring):
    def loss(model, x, y):
        if scoring == "likelihood":
            return -2 * model.log_likelihood(x, y)
        return np.mean(((y - model.predict(x)) / Y.std(axis=0)) ** 2)

    groups, cv = np.arange(40) % 8, GroupKFold(4, shuffle=True, random_state=0)
    model = GenGMCV(**ONE, cv=cv, scoring=scoring, tol=1e-11).fit(X, Y, groups=groups)
    fixed = GenGM(0.15, 0.02, 0.1, tol=1e-11)
    expected = cross_val_score(fixed, X, Y, groups=groups, cv=cv, scoring=loss)
    row = model.results_.iloc[0]
    assert_allclose([row[f"score_{k}"] for k in range(4)], expected, rtol=1e-6)
    assert_allclose(
        [row.score, row.standard_error], [expected.mean(), expected.std(ddof=1) / 2], 1e-5
    )
    by_number = GenGMCV(**ONE, cv=4, scoring=scoring, tol=1e-11).fit(X, Y, groups=groups)
    assert by_number.results_.score[0] == row.score


def test_the_one_standard_error_rule_trades_score_for_fewer_links():
    best, lean = GenGMCV().fit(X, Y), GenGMCV(one_se=True).fit(X, Y)
    top, chosen = best.results_.loc[best.best_index_], lean.results_.loc[lean.best_index_]
    assert top.score < chosen.score <= top.score + top.standard_error
    assert chosen.links < top.links
    assert_allclose(lean.at_best().fit(X, Y).coef_, lean.coef_)


def test_the_result_does_not_depend_on_the_workers():
    model = GenGMCV(betas=[1, 1.5], lams=0, etas=[0, 0.1, 9], cv=2)
    shared = model.set_params(n_jobs=2).fit(X, Y).results_
    pd.testing.assert_frame_equal(model.set_params(n_jobs=1).fit(X, Y).results_, shared)
    assert set(shared.beta) == {1, 1.5}


@long_only
@pytest.mark.parametrize("backend", ["multiprocessing", "dask"])
def test_other_back_ends_give_the_same_search(backend):
    from dask.distributed import Client

    expected = GenGMCV(cv=2).fit(X, Y).results_
    cluster = Client(n_workers=2, dashboard_address=None) if backend == "dask" else nullcontext()
    with cluster, joblib.parallel_config(backend):
        pd.testing.assert_frame_equal(GenGMCV(cv=2, n_jobs=2).fit(X, Y).results_, expected)


def test_default_grids_grow_past_their_edge():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((30, 40))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    equal_links = x.sum(axis=1) + 0.5 * rng.standard_normal(30)
    model = GenGMCV(differences(40), standardize=False).fit(x, equal_links)
    results = model.results_
    assert model.eta_ > 10
    assert model.mu_ < results.mu.max() / 100
    unpenalised = GenGMCV(differences(40), standardize=False, mus=0, etas=model.eta_)
    best_possible = unpenalised.fit(x, equal_links).results_.score.min()
    assert results.score.min() == pytest.approx(best_possible, rel=0.01)


def test_a_grid_of_the_user_gets_a_warning_at_its_edge():
    with pytest.warns(UserWarning, match="mu=0.8 lies at the edge of mus"):
        GenGMCV(mus=[1.0, 0.8], lams=0, etas=0).fit(X, Y)


def test_unconverged_fits_keep_their_gap_and_warn():
    with pytest.warns(gengm.ConvergenceWarning) as caught:
        results = GenGMCV(max_iter=1).fit(X, Y).results_
    assert "settings missed the tolerance" in str(caught[0].message)
    assert (results.gap <= 3e-3).equals(results.status == "converged")
    assert results.score.notna().all()


def test_weights_keep_a_covariate_and_forbid_a_link():
    weights = np.ones((3, 6)) * [0, 1, 1, 1, 1, np.inf]
    model = GenGMCV(mu_weights=weights, one_se=True).fit(X, Y)
    assert model.direct_links_[:, 0].all()
    assert not model.direct_links_[:, 5].any()


def test_degrees_of_freedom_by_hand():
    # Sxx = I and L = [[1, −1], [−1, 1]], whose eigenvalues are 0 and 2. With both links on,
    # w·tr[L(I + wL)⁻¹] = 2w/(1 + 2w) = 0.6 at w = 0.75. Ωyy adds one.
    x = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]] * 5, dtype=float)
    y = x @ [2, 1] + x[:, 0] * x[:, 1]
    model = GenGMIC(differences(2), mus=0.01, etas=0.75).fit(x, y)
    assert model.degrees_of_freedom_ == pytest.approx(2 - 0.6 + 1)


@pytest.mark.parametrize(
    "penalty",
    [pen.L1(), pen.Group(), pen.Nuclear(), pen.L1() + pen.Fused(), pen.L1() + pen.Bounds(-0.2, 0)],
    ids=repr,
)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(penalty):
    X, Y = small.data(n=14, p=5, q=2)
    known = np.linalg.inv(np.cov(Y.T))

    def solution(responses):
        settings = {"beta": 1, "mu": 0.15, "known_precision": known, "links_penalty": penalty}
        return gengm.solve(small.problem(X, responses, **settings), tol=1e-12)

    base, divergence = solution(Y), 0.0
    for cell in np.ndindex(Y.shape):
        moved = Y.copy()
        moved[cell] += 1e-3
        divergence += (X @ (solution(moved).coefficients - base.coefficients))[cell] / 1e-3
    assert link_degrees(base).own == pytest.approx(divergence, rel=5e-3)


@pytest.mark.parametrize(
    ("criterion", "price"), [("aic", 2), ("bic", np.log(40)), ("ebic", np.log(40) + np.log(18))]
)
def test_criteria_are_deviance_plus_a_price(criterion, price):
    model = GenGMIC(criterion=criterion).fit(X, Y)
    expected = -2 * 40 * model.log_likelihood(X, Y) + price * model.degrees_of_freedom_
    counted = len(model.links()) + np.count_nonzero(np.triu(model.precision_))
    expected += 2 * (criterion != "aic") * (counted - model.degrees_of_freedom_)
    assert model.results_.score.min() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("model", [GenGMIC(), GenGMCV(cv=KFold(5))])
def test_noise_is_not_mistaken_for_signal_when_predictors_outnumber_rows(model):
    rng = np.random.default_rng(1)
    x, y = rng.standard_normal((30, 100)), rng.standard_normal((30, 2))
    assert model.fit(x, y).predict(rng.standard_normal((200, 100))).std(axis=0).max() < 0.4


def test_defaults_beat_spring_on_cookie_on_average_with_every_fit_certified():
    cookie = table("data/cookie.csv")
    x, y = cookie.iloc[:, 4:], cookie.iloc[:, :4]
    errors = []
    for seed in range(4):  # On 39 rows, one draw of the folds moves the error by a tenth.
        model = GenGMCV(structure=differences(256), random_state=seed).fit(x[:39], y[:39])
        assert model.results_.gap.max() <= 4e-3
        assert model.dual_gap_ <= 1e-6
        errors.append(((y[39:] - model.predict(x[39:])) ** 2).mean().sum())
    assert np.mean(errors) < 1.485  # spring, cross-validated.


def test_the_default_fit_is_certified_on_a_dense_map_with_a_polygenic_trait():
    """A ridge predicts best here, and rounding keeps the least mu from being proved."""
    rng = np.random.default_rng(0)
    steps = np.where(rng.random((20, 107)) < 0.1, 1e-6, rng.exponential(1.2, (20, 107)))
    flips = rng.random((142, 20, 107)) < np.where(np.arange(107), steps / 60, 0.5)
    X = (flips.cumsum(axis=2) % 2).reshape(142, -1)
    signal = X @ rng.standard_normal((2140, 2))
    Y = signal / signal.std(axis=0) + 0.9 * rng.standard_normal((142, 2))
    L = gengm.structures.genetic_map(np.repeat(range(20), 107), steps.cumsum(axis=1).ravel())
    model = GenGMCV(L).fit(X, Y)
    assert model.converged_
    assert model.eta_ > 0
