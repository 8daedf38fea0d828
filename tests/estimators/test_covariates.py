"""Covariates, and arguments that carry labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression

import gengm
from gengm import GenGM, GenGMCV, GenGMIC
from gengm._support.errors import Refusal
from gengm.estimators import Las
from gengm.structures import differences, genetic_map
from tests import small

X, Y = small.data(n=60)
x, y = pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(Y, columns=["fat", "oil", "tar"])
SEX = np.array(["F", "M", "unknown"])[np.arange(60) % 3]


def test_profiling_solves_the_problem_in_which_a_covariate_is_free():
    mu, L = np.full((3, 6), 0.2) * [0, 1, 1, 1, 1, 1], differences(5)
    centred = X - X.mean(axis=0), Y - Y.mean(axis=0)
    problem = gengm.Problem(*centred, mu, 0.05, 2.0, 1.3, sparse.block_diag([[[0]], L]))
    expected = gengm.solve(problem, tol=1e-12)
    for how in (
        {"mu": 0.2, "covariates": [0], "structure": L},
        {"mu": 0.2, "mu_weights": mu / 0.2, "structure": differences(6)},
        {"mu": mu, "structure": differences(6)},
    ):
        model = GenGM(lam=0.05, eta=2.0, beta=1.3, standardize=False, tol=1e-12, **how).fit(X, Y)
        assert_allclose(model.direct_links_, expected.direct_links, atol=1e-5)
        assert model.objective_ == pytest.approx(expected.objective, abs=1e-9)
        assert 0 not in set(model.links().predictor)


@pytest.mark.parametrize("model", [GenGM(eta=0.5), GenGMCV(), GenGMIC()])
def test_powers_of_a_year_give_the_fit_of_centred_years(model):
    t = np.arange(60) % 21 - 10.0
    raw, centred = (np.c_[X, years, years**2, years**3] for years in (t + 2010, t))
    responses = Y + 0.01 * t[:, None] ** 3
    expected = model.set_params(covariates=[6, 7, 8]).fit(centred, responses).predict(centred)
    assert_allclose(model.fit(raw, responses).predict(raw), expected, atol=1e-5)
    assert model.converged_


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_category_is_its_indicators(frame):
    table, shifted = frame({"sex": SEX, **x.to_dict("list")}), y + 3.0 * (SEX == "M")[:, None]
    model = GenGM(mu=100.0, covariates="sex").fit(table, shifted)
    indicators = SEX[:, None] == ["M", "unknown"]
    plain = LinearRegression().fit(indicators, shifted)
    assert model.predictor_names_[:3] == ("sex=M", "sex=unknown", "a")
    assert_allclose(model.coef_[:, :2], plain.coef_)
    assert_allclose(model.predict(table[:1]), plain.predict(indicators[:1]))
    assert model.links().empty
    with pytest.raises(Refusal, match="'sex' has 'X', which the fit has not seen"):
        model.predict(frame({"sex": ["X"] * 60, **x.to_dict("list")}))


def test_a_level_that_one_fold_lacks_and_a_predictor_that_covariates_determine():
    table = x.assign(site=["rare"] + ["usual"] * 59, age=X[:, 1] * 2 + 1)
    model = GenGMCV(differences(6), covariates=["site", "age"]).fit(table, y)
    assert len(model.links())
    assert "b" not in set(model.links().predictor)
    with pytest.raises(Refusal, match="covariates fit response 'fat' exactly"):
        model.fit(table, y.assign(fat=table.age))


def test_constraints_keep_their_indices_beside_covariates():
    model = GenGM(0.01, covariates=["a"], constraints=lambda A, T: T[:, 2] == 0).fit(x, y)
    assert set(model.links().predictor) == set("bdef")


def test_labelled_arguments_are_matched_in_any_order_and_survive_at_best():
    weights = pd.DataFrame(1.0, y.columns, x.columns).assign(a=0.0, e=np.inf)
    loci = pd.Series([1, 1, 1, 2, 2, 2], x.columns), pd.Series([0, 5, 30, 0, 2, 50], x.columns)
    expected = GenGMCV(genetic_map(*loci), mu_weights=weights.to_numpy(), etas=0.5).fit(x, y)
    L = genetic_map(*(series.iloc[[3, 0, 5, 1, 2, 4]] for series in loci))
    model = GenGMCV(L, mu_weights=weights.iloc[::-1, ::-1], etas=0.5).fit(x, y)
    assert_allclose(model.coef_, expected.coef_)
    assert_allclose(model.at_best().fit(x, y).coef_, expected.coef_)
    assert not model.direct_links_[:, 4].any()


@pytest.mark.parametrize("model", [GenGM(), Las(0.1)])
def test_numeric_names_and_the_order_of_rows_and_responses(model):
    spectra = x.set_axis(range(1100, 1112, 2), axis=1)
    model.fit(spectra, y)
    assert model.predictor_names_[0] == "1100"
    assert_allclose(model.predict(spectra.iloc[:, ::-1]), model.predict(spectra))
    assert model.score(spectra, y.iloc[:, ::-1]) == pytest.approx(model.score(spectra, y))
    with pytest.raises(Refusal, match="same row labels in different orders"):
        model.fit(spectra, y.iloc[::-1])


def test_polars_serves_as_pandas_does():
    a, b = pl.DataFrame(x.to_dict("list")), pl.DataFrame(y.to_dict("list"))
    ours, expected = GenGM().fit(a, b), GenGM().fit(x, y)
    assert ours.log_likelihood(a, b[:, ::-1]) == pytest.approx(expected.log_likelihood(x, y))
    assert_allclose(ours.predict_given(a, b[["oil"]]), expected.predict_given(x, y[["oil"]]))
