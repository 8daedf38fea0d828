"""A solve gives the result of a fresh model in a fresh process."""

import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import gengm
from gengm.conic import formulate
from tests.cvx import add, correlations, l1, latent


@pytest.fixture
def hasty_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("is_shared", [True, False])
def test_solves_in_two_threads_agree_and_leave_no_filter(is_shared, hasty_threads):
    optimum, filters = latent()[0].solve().objective, list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(5):
            models = [latent()[0]] * 2 if is_shared else [latent()[0], latent()[0]]
            for solution in pool.map(gengm.solve, models):
                assert solution.objective == pytest.approx(optimum, abs=1e-6)
    assert warnings.filters == filters


def test_a_solve_after_a_failed_one_is_that_of_a_fresh_model():
    budget = cp.Parameter(value=-1.0)

    def posed():
        model = formulate(gengm.Problem.from_moments(correlations()))
        return add(model, [0.1 * cp.sum_squares(model.precision), l1(model.precision) <= budget])

    model = posed()
    with pytest.raises(gengm.Refusal, match="infeasible"):
        model.solve()
    budget.value = 2.0
    assert (model.solve().precision == posed().solve().precision).all()


def test_variables_and_parameters_that_share_a_number_are_told_apart():
    level = cp.Parameter(nonneg=True, value=0.3)
    model, low, level = pickle.loads(pickle.dumps((*latent(level=level), level)))
    optimum = model.solve().objective
    # Another process counts from 1 again, and so hands out the same numbers.
    x, five = cp.Variable(low.shape, symmetric=True, var_id=low.id), cp.Parameter(id=level.id)
    five.value = 5.0
    model.terms["own 0"] += cp.sum_squares(x - five)
    assert model.solve().objective == pytest.approx(optimum, abs=2e-6)
    assert gengm.cross_check(model, ["auto", "cvxpy"]).converged.all()
    with pytest.raises(gengm.Refusal, match="from two processes"):
        model.program()


def test_a_sparse_parameter_may_change():
    D = cp.Parameter((8, 8), diag=True)
    model = formulate(gengm.Problem.from_moments(S := correlations()))
    model.terms["ridge"] = cp.trace(D @ model.precision)
    for values in np.arange(8.0), np.arange(8.0), np.ones(8):
        D.value = sparse.diags_array(values)
        optimum = 8 + np.linalg.slogdet(S + np.diag(values))[1]
        assert model.solve().objective == pytest.approx(optimum, abs=1e-6)


def test_a_relaxation_with_no_optimum_does_not_stop_the_model():
    S = correlations(q=30, n=10)
    model = formulate(gengm.Problem.from_moments(S))
    model.constraints.append(cp.trace(model.precision) <= 30)
    assert np.trace(model.solve().precision) == pytest.approx(30)


def test_an_own_l1_term_serves_more_predictors_than_may_be_unpenalised():
    X = np.random.default_rng(0).standard_normal((30, 4100))
    problem = gengm.Problem(X, X[:, :2] + X[:, 2:4], mu=1.5)
    model = formulate(problem)
    model.terms["links_l1"] = 1.5 * cp.norm1(model.direct_links)
    assert model.solve().objective == pytest.approx(gengm.solve(problem).objective, abs=1e-6)
