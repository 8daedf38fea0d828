"""Covariates give what the same method gives on as many fewer rows with none."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from sklearn import covariance

from gengm import graphs
from tests.graphs.estimators.test_estimators import ESTIMATORS
from tests.graphs.tables import draw, path, rss
from tests.reference import shared

N, NODES, COVARIATES = 90, list("abcd"), ["age", "site"]
_rng = np.random.default_rng(0)
AGE, SITE = _rng.uniform(20, 80, N), _rng.choice(["north", "south", "west"], N)
Z = np.column_stack([AGE, SITE == "south", SITE == "west"]).astype(float)
VALUES = draw(N, 4, path(3), 0.55) + Z @ [[0.1] * 4, [3, 0, 0, 3], [0, 2, 0, -2]]
TABLE = pd.DataFrame(VALUES, columns=NODES).assign(age=AGE)
TABLE.insert(1, "site", SITE)
# N − 3 rows whose centred products are those of the residuals.
_RESIDUALS = linalg.null_space(np.column_stack([np.ones(N), Z]).T).T @ VALUES
ROTATED = pd.DataFrame(linalg.null_space(np.ones((1, N - 3))) @ _RESIDUALS, columns=NODES)


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_every_estimator_loses_one_row_for_each_coded_covariate(model):
    expected = type(model)().fit(ROTATED).edge_table(0.9)
    model = type(model)().fit(TABLE, covariates=COVARIATES)
    assert (model.nodes_, model.edges_) == (NODES, path(3))
    pd.testing.assert_frame_equal(model.edge_table(0.9), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("X", "covariates"),
    [
        (pl.DataFrame(TABLE.to_dict("list")), COVARIATES),
        (TABLE[NODES], TABLE[COVARIATES]),
        (VALUES, Z),
        (np.hstack([Z, VALUES]), [0, 1, 2]),
    ],
)
def test_a_fit_is_the_same_however_the_covariates_are_given(X, covariates):
    fit, expected = (
        graphs.fit_graph(X, path(3), covariates=covariates),
        graphs.fit_graph(ROTATED, path(3)),
    )
    assert_allclose(fit.precision, expected.precision)
    assert_allclose(
        [fit.deviance, fit.log_likelihood], [expected.deviance, expected.log_likelihood]
    )


def test_the_tests_are_fishers_with_the_covariates_in_every_regression():
    whole = np.hstack([VALUES, Z])
    before = rss(whole, 0, [4, 5, 6])
    statistic = (before / rss(whole, 0, [1, 4, 5, 6]) - 1) * (N - 5)
    given = {"covariates": COVARIATES, "ranks": False}
    test = graphs.neighbourhood_test(TABLE, "a", [], **given)
    assert (test.missing, test.df) == (("b",), (1, N - 5))
    assert_allclose(
        [test.statistic, test.p_value], [statistic, 3 * stats.f.sf(statistic, 1, N - 5)]
    )
    links = graphs.direct_links_test(TABLE.drop(columns="a"), TABLE[["a"]], [0, 0, 0], **given)
    assert_allclose(links.p_value, test.p_value)
    expected = graphs.goodness_of_fit(ROTATED, path(3), ranks=False).p_value
    assert_allclose(graphs.goodness_of_fit(TABLE, path(3), **given).p_value, expected)


def test_new_rows_are_scored_about_their_own_means():
    model = graphs.GraphicalLasso(0.1).fit(TABLE, covariates=COVARIATES)
    design = np.column_stack([np.ones(N), Z])
    residuals = VALUES - design @ np.linalg.lstsq(design, VALUES)[0]
    density = stats.multivariate_normal(cov=model.covariance_)
    assert_allclose(model.score(TABLE[:2]), density.logpdf(residuals[:2]).mean())
    with pytest.raises(ValueError, match="as columns of X"):
        model.fit(VALUES, covariates=Z).score(VALUES)


@pytest.mark.parametrize("model", [graphs.GGMSelect(), covariance.GraphicalLasso(alpha=0.5)])
def test_stability_takes_them_out_of_each_half(model):
    table = graphs.edge_stability(model, TABLE, covariates=COVARIATES, n_subsamples=4)
    frequent = table[table["frequency"] > 0.5]
    assert sorted(frequent["source"] + frequent["target"]) == ["ab", "bc"]


def test_what_the_covariates_leave_nothing_of_is_named():
    with pytest.raises(ValueError, match="constant in column 'd' once the covariates"):
        graphs.GGMSelect().fit(TABLE.assign(d=2 * AGE), covariates=COVARIATES)
    with pytest.raises(ValueError, match="5 rows, but there are 7, of which the covariates take 3"):
        graphs.GGMSelect().fit(VALUES[:7], covariates=draw(7, 3, [], seed=1))
    with pytest.raises(ValueError, match="covariates need the rows"):
        graphs.GraphicalLasso(0.1, precomputed=True).fit(np.eye(3), covariates=[0])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_edges_that_the_studies_make_go_with_them():
    arrays = np.load(shared("real/stemcells.npz"))
    X, study = pd.DataFrame(arrays["X"][:, :80].astype(float)), arrays["study"].astype(str)
    made = np.abs(np.corrcoef((X - X.groupby(study).transform("mean")).T)) < 0.3
    model = graphs.GGMSelect("LA")
    assert (model.fit(X, groups=range(len(X))).adjacency_ & made).sum() > 20
    assert not (model.fit(X).adjacency_ & made).any()
    assert not (model.fit(X, covariates=study).adjacency_ & made).any()
