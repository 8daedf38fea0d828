"""Related rows in `discover`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats

from gengm import datasets, discover
from gengm.inference.kinship import Kinship
from tests.genotypes import families, gametes


def test_families_give_false_findings_only_without_kinship():
    calls = {"auto": 0, None: 0}
    for seed in range(12):
        X, y = families(np.random.default_rng(seed), 15, 10, 150)
        for kinship in calls:
            calls[kinship] += len(discover(X, y, kinship=kinship)) > 0
    assert calls[None] >= 10
    assert calls["auto"] <= 2


def test_a_heritable_difference_of_two_responses_is_allowed_for():
    hits = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, difference = families(rng, 15, 10, 150)
        common = 8 * rng.standard_normal(150)
        hits += len(discover(X, np.column_stack([common, common + difference]))) > 0
    assert hits <= 2


@pytest.mark.parametrize("p", [60, 200])
@pytest.mark.parametrize("gaps", [0, 20])
def test_the_total_effect_is_that_of_a_dense_mixed_model(p, gaps):
    X, background = families(np.random.default_rng(1), 12, 10, p)
    Y = np.column_stack([background + 1.5 * X[:, 5], np.random.default_rng(2).normal(size=120)])
    Y[:gaps, 0] = np.nan
    K = (stats.zscore(X) @ stats.zscore(X).T / p)[gaps:, gaps:]
    design, y = np.column_stack([X[gaps:, 5], np.ones(120 - gaps)]), Y[gaps:, 0]

    def fit(share):
        root = linalg.cholesky(share * K + (1 - share) * np.eye(len(K)), lower=True)
        D = linalg.solve_triangular(root, design, lower=True)
        slopes, (squares,), *_ = np.linalg.lstsq(D, linalg.solve_triangular(root, y, lower=True))
        log_dets = 2 * np.log(root.diagonal()).sum() + np.linalg.slogdet(D.T @ D)[1]
        return log_dets + (len(y) - 2) * np.log(squares), slopes[0]

    share = optimize.minimize_scalar(lambda share: fit(share)[0], bounds=(0, 0.99)).x
    table = discover(X, Y).query("predictor == 5 and response == 0")
    assert_allclose(table.total_effect, [fit(share)[1]], rtol=2e-3)
    assert table.attrs["related"]
    assert "genotypes show related rows" in table._repr_html_()


@pytest.mark.parametrize("markers", [5, 60])
def test_whitening_is_the_inverse_root_of_the_covariance(markers):
    rng = np.random.default_rng(0)
    root, rows = rng.standard_normal((30, markers)), rng.standard_normal((4, 30))
    K = root @ root.T * 30 / np.sum(root**2)
    expected = rows @ linalg.inv(linalg.sqrtm(np.eye(30) + 3 * K))
    assert_allclose(Kinship.of(root, 30).whiten(rows.T, 0.75).T, expected, atol=1e-5)
    Kinship.of(root, 30).whiten_in_place(rows, 0.75)
    assert_allclose(rows, expected, atol=1e-5)


def test_a_kinship_matrix_is_matched_to_the_rows_by_label():
    X, background = families(np.random.default_rng(3), 12, 10, 40)
    X = pd.DataFrame(X, [f"line{k}" for k in range(120)])
    y, K = background + 1.5 * X[5].to_numpy(), X @ X.T
    expected = discover(X, y, kinship=K.to_numpy())
    assert list(expected.predictor) == [5]
    pd.testing.assert_frame_equal(discover(X, y, kinship=K.iloc[::-1, ::-1]), expected)


def test_simple_crosses_and_spectra_lose_nothing():
    rng = np.random.default_rng(0)
    cross, spectra = gametes(rng, 150, 8, 15), datasets.make_spectra(60, 100, n_test=0).X
    for X in cross, rng.permutation(cross, axis=1), np.asarray(spectra):
        y = stats.zscore(X[:, 20]) + rng.standard_normal(len(X))
        table = discover(X, y)
        assert len(table)
        assert not table.attrs["related"]
        pd.testing.assert_frame_equal(table, discover(X, y, kinship=None))
