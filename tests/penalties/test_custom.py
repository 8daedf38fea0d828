"""In an estimator, the constraints of `Custom` are in the data's units and its costs are not."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gengm import GenGM, GenGMCV, graphs
from gengm import penalties as pen
from tests import small
from tests.graphs.tables import draw, path

X, Y = small.data(n=80)
TABLE = pd.DataFrame(X * [1, 10, 100, 1, 10, 100], columns=list("abcdef"))
TABLE.insert(0, "sex", ["F", "M"] * 40)


def toeplitz(A):
    return A[1:, 1:] == A[:-1, :-1]


def within(T):
    return [cp.norm1(T), T >= -1e-3, T <= 2e-3]


@pytest.mark.parametrize("weights", [None, 1 + np.add.outer(range(4), range(4))])
def test_a_toeplitz_precision_is_toeplitz(weights):
    penalty = pen.L1() + pen.Custom(toeplitz)
    model = graphs.GraphicalLasso(0.01, precision_penalty=penalty, penalty_weights=weights)
    K = model.fit(draw(100, 4, path(4)) * [1, 2, 3, 1]).precision_
    assert model.converged_
    assert K[0, 1] < -0.01
    assert_allclose(K[1:, 1:], K[:-1, :-1], atol=1e-6)


@pytest.mark.parametrize("weights", [None, np.arange(21).reshape(3, 7) % 4 + 1.0])
def test_a_cost_with_bounds_is_the_built_in_pair(weights):
    ours, expected = (
        GenGM(0.02, covariates=["sex"], links_penalty=penalty, mu_weights=weights, tol=1e-9)
        for penalty in (pen.Custom(within), pen.L1() + pen.Bounds(-1e-3, 2e-3))
    )
    ours = pickle.loads(pickle.dumps(ours.fit(TABLE, 5 * Y)))
    assert ours.links().direct_link.min() == pytest.approx(-1e-3)
    assert_allclose(ours.direct_links_, expected.fit(TABLE, 5 * Y).direct_links_, atol=1e-6)


def test_a_search_keeps_constraints_on_both_matrices_and_counts_the_covariates_column():
    links = pen.L1() + pen.Custom(lambda T: T[:, 1] == T[:, 6])
    precision = pen.Custom(lambda A: A[0, 0] == A[1, 1])
    model = GenGMCV(etas=0, lams=0.01, cv=2, covariates=["sex"], links_penalty=links)
    model.set_params(precision_penalty=precision).fit(TABLE, Y * [1, 3, 1])
    assert model.direct_links_[:, 1].any()
    assert_allclose(model.direct_links_[:, 1], model.direct_links_[:, 6], atol=1e-6)
    assert model.precision_[0, 0] == pytest.approx(model.precision_[1, 1], rel=1e-5)


def test_constraints_that_define_a_cost_stay_with_it():
    def l1(T):
        size, above = cp.Variable(T.shape), cp.Variable(T.shape)
        return [above >= cp.abs(T), size >= above, cp.sum(size)]

    ours, expected = (
        GenGM(0.1, covariates=["sex"], links_penalty=penalty, tol=1e-8).fit(TABLE, 5 * Y)
        for penalty in (pen.Custom(l1), pen.L1())
    )
    assert ours.objective_ == pytest.approx(expected.objective_, abs=1e-6)
