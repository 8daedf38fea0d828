"""Missing responses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import r2_score

import gengm
from gengm import GenGM, GenGMCV, GenGMIC
from gengm.estimators import Las
from tests import small


def test_a_monotone_pattern_has_andersons_closed_form():
    X, Y = small.data(n=60, p=3, q=2)
    weights, D = 1 + np.arange(60) % 3, np.c_[np.ones(60), X]

    def regress(design, response, rows):
        roots = np.sqrt(weights[rows])
        slopes, squares = np.linalg.lstsq(design[rows] * roots[:, None], response[rows] * roots)[:2]
        return slopes, squares[0] / weights[rows].sum()

    first, v1 = regress(D, Y[:, 0], slice(None))
    (*second, slope), v2 = regress(np.c_[D, Y[:, 0]], Y[:, 1], slice(40))
    Y[40:, 1] = np.nan
    model = GenGM(mu=0, covariates=[0], tol=1e-13).fit(X, Y, weights)
    assert_allclose(
        np.c_[model.intercept_, model.coef_], [first, second + slope * first], atol=1e-5
    )
    expected = [[v1, slope * v1], [slope * v1, v2 + slope**2 * v1]]
    assert_allclose(model.covariance_, expected, atol=1e-5)
    assert model.local_
    assert model.converged_


def test_em_beats_dropping_rows_and_filling_in_means():
    errors = []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        X, B = (
            rng.standard_normal((80, 10)),
            rng.standard_normal((10, 4)) * (np.arange(10) < 4)[:, None],
        )
        Y = X @ B + rng.standard_normal((80, 1)) + 0.5 * rng.standard_normal((80, 4))
        Y[rng.random(Y.shape) < 0.3] = np.nan
        whole = ~np.isnan(Y).any(axis=1)
        tables = (X, Y), (X[whole], Y[whole]), (X, np.where(np.isnan(Y), np.nanmean(Y, 0), Y))
        errors.append([((GenGM(0.05).fit(*t).coef_.T - B) ** 2).sum() for t in tables])
    em, dropping, filling = np.mean(errors, axis=0)
    assert em < 0.7 * min(dropping, filling)


@pytest.mark.parametrize("model", [GenGM(), GenGMCV(scoring="likelihood"), GenGMIC()])
def test_scores_and_intervals_use_the_observed_cells(model):
    X, Y = small.data(n=40, q=2)
    Y[:5, 0], Y[3:9, 1] = np.nan, np.nan
    seen, means = ~np.isnan(Y), model.fit(X, pd.DataFrame(Y).astype("Float64")).predict(X)
    densities = [
        stats.multivariate_normal(mean[at], model.covariance_[at][:, at]).logpdf(row[at])
        for row, mean, at in zip(Y, means, seen, strict=True)
        if at.any()
    ]
    assert model.log_likelihood(X, Y) == pytest.approx(sum(densities) / 40)
    expected = [r2_score(Y[seen[:, i], i], means[seen[:, i], i]) for i in range(2)]
    assert model.score(X, Y) == pytest.approx(np.mean(expected))
    assert model.intervals_.counts.tolist() == [35, 34]


def test_with_one_response_a_missing_cell_is_a_dropped_row():
    X, Y = small.data(q=1)
    Y[:4] = np.nan
    model = GenGM().fit(X, Y)
    assert_allclose(model.coef_, GenGM().fit(X[4:], Y[4:]).coef_, atol=1e-6)
    assert not model.local_


def test_what_em_cannot_do_is_said():
    X, Y = small.data()
    Y[:20, 0] = np.nan
    with pytest.warns(gengm.ConvergenceWarning, match="EM was still moving"):
        assert not GenGM(max_iter=8, tol=1e-9).fit(X, Y).converged_
    with pytest.raises(ValueError, match="y has NaN in row 0, column 0"):
        Las().fit(X, Y)
    Y[:, 0] = np.nan
    with pytest.raises(ValueError, match="Response 0 has no observed value"):
        GenGM().fit(X, Y)


def test_responses_that_are_never_observed_together_get_no_edge_and_the_fit_of_each_alone():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 3))
    Y = X[:, :2] @ (1 + rng.random((2, 2))) + rng.standard_normal((30, 2))
    Y[:15, 0] = Y[15:, 1] = np.nan
    model = GenGM(0.0, tol=1e-10).fit(X, Y)
    assert model.precision_[0, 1] == 0
    alone = np.linalg.lstsq(np.c_[X, np.ones(30)][:15], Y[:15, 1])[0]
    assert_allclose(model.coef_[1], alone[:3], atol=1e-3)
