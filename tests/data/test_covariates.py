"""Coding covariates and regressing them out, against dummy variables and least squares."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from gengm import Refusal
from gengm.data.covariates import Covariates, separate

rng = np.random.default_rng(0)
VALUES, AGE = rng.standard_normal((30, 2)), rng.uniform(20, 80, 30)
STUDY = np.array(["a", "b", "c"])[np.arange(30) % 3]
TABLE = {"u": VALUES[:, 0], "age": AGE, "study": STUDY, "v": VALUES[:, 1]}
CODED = np.c_[AGE, STUDY == "b", STUDY == "c"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_and_a_table_apart_give_the_same_numbers(frame):
    table = frame(TABLE)
    coding, values, Z = separate(table, ["age", "study"])
    assert coding.others.tolist() == [0, 3]
    for found in (values, Z), separate(table[["u", "v"]], table[["age", "study"]])[1:]:
        assert_allclose(found[0], VALUES)
        assert_allclose(found[1], CODED)


def test_only_the_other_columns_may_have_gaps():
    table = pd.DataFrame(TABLE)
    table.loc[4, "u"] = np.nan
    assert np.isnan(separate(table, ["age", "study"], allow_missing=True)[1][4, 0])
    with pytest.raises(Refusal, match="Covariate 'u' is missing in row 4"):
        separate(table, ["u", "study"], allow_missing=True)


def test_residuals_and_rank_are_those_of_least_squares_on_the_observed_cells():
    given = Covariates.of(np.c_[CODED, STUDY == "a", np.full(30, 0.1)])  # Two add nothing.
    values, design = np.c_[VALUES + 1e6, 3 * AGE + 1], np.c_[np.ones(30), CODED]
    values[:5, 1] = np.nan
    coefficients, residuals = given.regress(values)
    assert given.rank == 4
    assert_allclose(given.basis.T @ given.basis, np.eye(4), atol=1e-12)
    for j, rows in enumerate([slice(None), slice(5, None)]):
        fitted = design @ np.linalg.lstsq(design[rows], values[rows, j])[0]
        assert_allclose(residuals[:, j], values[:, j] - fitted, atol=1e-7)
    assert not residuals[:, 2].any()
    intercepts, slopes = given.in_units(coefficients)
    assert_allclose(intercepts[2] + np.c_[CODED, STUDY == "a"] @ slopes[:4, 2], values[:, 2])
