"""Held-out predictions, intervals and diagnostics."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, cross_val_predict

from gengm import GenGM, GenGMCV
from gengm._support.errors import Refusal
from gengm.datasets import make_spectra
from gengm.estimators.uncertainty import Domain, Intervals
from tests import small
from tests.reference import shared


@pytest.mark.parametrize("model", [GenGM(), GenGMCV(), GenGMCV(one_se=True)])
def test_held_out_predictions_are_those_of_refitting(model):
    X, Y = small.data(n=40)
    held_out = model.set_params(tol=1e-11).fit(X[::-1], Y[::-1]).held_out_
    held_out = model.fit(X, Y).held_out_  # The last fit's must not linger.
    fixed = model.at_best() if hasattr(model, "at_best") else model
    expected = cross_val_predict(fixed, X, Y, cv=KFold(5, shuffle=True, random_state=0))
    assert_allclose(held_out.predicted, expected[held_out.rows], atol=1e-3)
    assert_allclose(held_out.error, np.sqrt(((Y - expected) ** 2).mean(axis=0)), rtol=1e-3)


def test_the_width_is_the_conformal_order_statistic():
    errors = np.c_[np.arange(1.0, 20), np.r_[-np.arange(1.0, 10), np.full(10, np.nan)]]
    assert Intervals.of(errors).around(np.zeros((1, 2)), 0.8)[1].tolist() == [[16, 8]]
    with pytest.raises(Refusal, match="at most 9/10"):
        Intervals.of(errors).around(np.zeros((1, 2)), 0.95)
    many = Intervals.of(np.arange(1.0, 1000)[:, None])
    assert 900 <= many.around(np.zeros(1), 0.9)[1][0] <= 905
    assert len(many.quantiles) == 200


def test_intervals_hold_their_level_on_few_rows_with_heavy_tails():
    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((221, 30))
        y = 2 * X[:, 0] + rng.standard_t(3, 221)
        lower, upper = GenGM(0.1).fit(X[:21], y[:21]).predict_interval(X[21:])
        covered.append(np.mean((lower <= y[21:]) & (y[21:] <= upper)))
    assert 0.87 <= np.mean(covered) <= 0.95


def test_a_scaled_or_spiked_spectrum_is_outside_and_ordinary_ones_are_not():
    made = make_spectra(30, 80, n_test=200)
    model, new = GenGM(0.3, 0.1).fit(made.X, made.Y), made.X_test.copy()
    new[0] *= 100
    new[1, 40] += 20 * made.X[:, 40].std()
    table = model.diagnostics(pd.DataFrame(new, index=range(5, 205)))
    assert table.outside.loc[[5, 6]].all()
    assert table.outside.mean() < 0.05


def test_on_few_columns_leverage_is_the_hat_value():
    X = small.data(n=40)[0]
    table, centred = Domain.of(X).diagnose(X), X - X.mean(axis=0)
    assert_allclose(table.leverage, (centred @ np.linalg.pinv(centred)).diagonal())
    assert not table.outside.any()


def test_listing_or_showing_a_fit_computes_nothing():
    X = np.random.default_rng(0).normal(size=(30, 6))
    model = GenGM(0.1).fit(X, np.c_[X[:, 0] + X[:, 1] ** 2, np.arange(30) == 3])
    before = set(vars(model))
    assert "coef_" in dir(model)
    assert "GenGM" in model._repr_html_()
    assert set(vars(model)) == before


def test_spectra_that_are_too_noisy_for_their_intervals_are_flagged():
    with np.load(shared("real/mash_nir.npz")) as mash:
        X, Y, test = mash["X"].astype(float), mash["Y"], np.arange(166) % 4 == 0
    model = GenGM(0.003, 0.001).fit(X[~test], Y[~test])
    noise = X.std(axis=0).mean() * np.random.default_rng(0).standard_normal(X[test].shape)
    assert not model.diagnostics(X[test]).outside.any()
    assert model.diagnostics(X[test] + 0.06 * noise).outside.mean() > 0.9
