"""Findings where predictors are nearly collinear, and where samples are scanned more than once."""

import numpy as np
import pandas as pd
import pytest

import gengm
from gengm import datasets, discover, structures
from gengm.data.covariates import Covariates
from gengm.estimators import Ridge
from gengm.inference.pairs import partners
from gengm.inference.residuals import Responses
from gengm.inference.scan import Predictors, Scan


def spectra(n=80, p=120):
    X = np.asarray(datasets.make_spectra(n, p, n_test=0, seed=0).X)
    return (X - X.mean(axis=0)) / X.std(axis=0)


def test_the_evidence_of_a_pair_is_that_of_its_regression():
    X, y = spectra(30, 20), np.random.default_rng(0).standard_normal(30)
    fixed = Covariates.of(X[:, :0]).basis
    predictors = Predictors.of(X, fixed, np.arange(20)[:, None])
    scan = Scan(predictors, Responses.of(y[:, None], fixed), None, [(11,)])

    def squares(*columns):
        return np.linalg.lstsq(np.c_[np.ones(30), X[:, [11, *columns]]], y)[1][0]

    ratios = 28 * np.log([[squares() / squares(j, k) for k in range(4, 9)] for j in range(4)])
    found = partners(scan, 0, np.arange(4), np.arange(4, 9))
    assert found.evidence == pytest.approx(ratios.max(axis=1), rel=1e-5)
    assert found.best.tolist() == (4 + ratios.argmax(axis=1)).tolist()


def test_detours_on_the_way_to_a_close_pair_are_no_loci():
    difference = spectra()[:, [20, 24]] @ [1, -1]
    y = difference / difference.std() + 0.01 * np.random.default_rng(2).standard_normal(80)
    assert sorted(discover(spectra(), y).predictor) == [20, 24]


@pytest.mark.filterwarnings("ignore:Single rows")
def test_two_wavelengths_that_cancel_each_other_bring_no_false_locus():
    X, false, held = spectra(), 0, 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        pair = rng.choice(120, 2, replace=False)
        difference = X[:, pair] @ [1, -1]
        y = difference / difference.std() + 0.3 * rng.standard_normal(80)
        found = discover(X, y, structures.differences(120)).candidates
        false += any(set(pair).isdisjoint(candidates) for candidates in found)
        held += set(pair) <= set().union(*found)
    assert false <= 3
    assert held >= 17


def replicates():
    rng, sample = np.random.default_rng(0), np.repeat(np.arange(20), 3)
    scans = spectra(20, 30)[sample] + 1e-3 * rng.standard_normal((60, 30))
    return pd.DataFrame(scans, [f"S{k}" for k in sample]), rng.standard_normal(20)[sample], sample


def test_rows_with_one_label_are_one_sample_in_the_findings():
    X, noise, sample = replicates()
    y = X[7].to_numpy() + 0.3 * noise
    found = discover(X, y)
    assert len(found) > 0
    pd.testing.assert_frame_equal(found, discover(X.to_numpy(), y, groups=sample))
    assert "replicates" in found.attrs["notes"][0]


@pytest.mark.parametrize("estimator", [gengm.GenGMCV, Ridge])
def test_rows_with_one_label_share_a_fold(estimator):
    X, y, _ = replicates()
    grouped = estimator().fit(X.to_numpy(), y, groups=X.index)
    assert estimator().fit(X, y).coef_ == pytest.approx(grouped.coef_)
    assert estimator().fit(X.to_numpy(), y).coef_ != pytest.approx(grouped.coef_)


@pytest.mark.parametrize("labels", [np.tile(np.arange(30), 2), np.repeat(list("abc"), 20)])
def test_stacked_row_numbers_and_a_few_classes_are_no_samples(labels):
    X, noise, _ = replicates()
    y = X[7].to_numpy() + 0.3 * noise
    pd.testing.assert_frame_equal(discover(X.set_axis(labels), y), discover(X.to_numpy(), y))
