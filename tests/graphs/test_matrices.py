"""A published matrix with its number of rows gives what the rows would."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import gengm
from gengm import graphs
from tests.graphs.estimators.test_estimators import ESTIMATORS
from tests.graphs.tables import draw, path

X = pd.DataFrame(draw(200, 5, path(4)) * [1, 2, 3, 4, 5], columns=list("abcde"))
R, GIVEN = X.corr().round(2), {"precomputed": True, "n_samples": 200}
LOWER = np.tri(5, dtype=bool)
PRINTED = {
    "whole": R,
    "lower": R.where(LOWER),
    "upper with zeros": R.where(LOWER.T, 0),
    "no diagonal": R.mask(LOWER.T),
    "rows of means": pd.concat([R, X.agg(["mean", "std"])]),
    "columns of means": X.agg(["mean", "std"]).T.join(R.where(LOWER)),
    "numbered columns": R.where(LOWER).set_axis(list("12345"), axis=1),
    "last digit": R + 0.01 * np.eye(5, k=4),
}


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_every_estimator_takes_a_matrix(model):
    given = clone(model).set_params(**GIVEN).fit(X.cov())
    expected = clone(model).fit(X).edge_table(0.9)
    pd.testing.assert_frame_equal(given.edge_table(0.9), expected, rtol=1e-5)
    assert (given.effective_rows_, list(given.feature_names_in_)) == (200, list(X))


@pytest.mark.parametrize("shape", [(200, 5), (12, 30)])
def test_the_tests_take_a_matrix(shape):
    rows = draw(*shape, path(5))
    S, given = np.cov(rows.T, bias=True), {"precomputed": True, "n_samples": len(rows)}
    stated = path(4)
    ours, theirs = graphs.fit_graph(S, stated, **given), graphs.fit_graph(rows, stated)
    assert_allclose([ours.log_likelihood, ours.deviance], [theirs.log_likelihood, theirs.deviance])
    assert_allclose(
        graphs.log_marginal_likelihood(S, stated, **given),
        graphs.log_marginal_likelihood(rows, stated),
    )
    assert_allclose(
        graphs.goodness_of_fit(S, stated, 2, **given).nodes["p_value"],
        graphs.goodness_of_fit(rows, stated, 2, ranks=False).nodes["p_value"],
    )
    drawn = {"calibration": "monte-carlo", "ranks": False}
    assert_allclose(
        graphs.neighbourhood_test(S, 0, [1], **drawn, **given).p_value,
        graphs.neighbourhood_test(rows, 0, [1], **drawn).p_value,
        atol=0.15,
    )


def test_groups_take_a_matrix_each():
    by, model = np.arange(200) % 3 == 0, graphs.JointGraphicalLasso(0.2, 0.05)
    expected = clone(model).fit(X, by).edge_table(0.9)
    matrices = {label: X[by == label].corr() for label in (True, False)}
    model.set_params(precomputed=True, n_samples={True: 67, False: 133})
    pd.testing.assert_frame_equal(model.fit(matrices).edge_table(0.9), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="dictionaries with the same labels"):
        model.fit(R)


@pytest.mark.parametrize("form", PRINTED)
def test_a_printed_matrix_is_read_and_is_not_taken_for_rows(form):
    model, expected = (graphs.PartialCorrelations(**GIVEN).fit(S) for S in (PRINTED[form], R))
    assert model.nodes_ == list(X)
    assert_allclose(model.weights_, expected.weights_, atol=0.005)
    with pytest.raises(ValueError, match=r"covariance matrix, not a table.*--rows"):
        graphs.GGMSelect().fit(PRINTED[form])


def test_single_precision_is_symmetric_enough():
    S = X.corr().to_numpy(np.float32, copy=True)
    S[0, 1] = np.nextafter(S[0, 1], 1)
    expected = graphs.GraphicalLasso(0.2).fit(X).objective_
    assert_allclose(graphs.GraphicalLasso(0.2, precomputed=True).fit(S).objective_, expected, 1e-6)
    assert_allclose(gengm.solve(gengm.Problem.from_moments(S, lam=0.2)).objective, expected, 1e-6)


def test_what_no_rows_could_give_is_refused():
    model = graphs.GGMSelect(**GIVEN)
    with pytest.raises(ValueError, match="not symmetric"):
        model.fit(R + 0.1 * np.eye(5, k=4))
    with pytest.raises(ValueError, match="no entry for 'a' and 'b'"):
        model.fit(PRINTED["lower"].mask(np.eye(5, k=-1) > 0))
    with pytest.raises(ValueError, match=r"eigenvalue -0\.8"):
        model.fit([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
    with pytest.raises(ValueError, match="groups need the rows"):
        model.fit(R, groups=range(5))
    with pytest.raises(ValueError, match="kind='ordinal' needs the rows"):
        model.set_params(kind="ordinal").fit(R)
