"""Solvers against known optima, closed forms and other programs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet

import gengm
from tests import small
from tests.reference import long_only, problem_of, seeded_rows, table


@pytest.mark.parametrize(
    ("solver", "number"),
    [(s, k) for s in small.FAST for k in range(24) if s != "cd" or not 6 <= k < 12],
)
def test_fast_solvers_reach_the_reference_optima(solver, number):
    row = table("cases/optima.csv").iloc[number]
    solution = gengm.solve(problem_of(row), solver, tol=1e-8)
    assert solution.gap <= 1e-8
    assert abs(solution.objective - row.optimum) <= 1e-8
    assert solution.lower_bound <= row.optimum + 5e-11  # The table has ten decimals.
    assert solution.n_links == row.links


@pytest.mark.parametrize(
    ("solver", "number"),
    [
        ("clarabel", 3),
        ("clarabel", 6),
        pytest.param("clarabel", 12, marks=long_only),
        ("scs", 3),
        ("owlqn", 3),
        ("alternating-conic", 0),
        pytest.param("alternating-conic", 3, marks=long_only),
        pytest.param("clarabel", 18, marks=long_only),
    ],
)
def test_the_other_solvers_certify_the_reference_optima(solver, number):
    row = table("cases/optima.csv").iloc[number]
    solution = gengm.solve(problem_of(row), solver)
    assert solution.converged
    assert abs(solution.objective - row.optimum) <= 1e-6
    assert solution.n_links == row.links


@pytest.mark.parametrize("solver", [*small.FAST, "clarabel"])
@pytest.mark.parametrize("row", seeded_rows("optima.csv"))
def test_solvers_reach_the_seeded_optima(solver, row):
    solution = gengm.solve(problem_of(row), solver, tol=1e-7)
    assert solution.lower_bound - 1e-7 <= row.optimum <= solution.objective + 1e-7
    assert solution.gap <= 1e-7
    assert solution.n_links == row.links


@pytest.mark.parametrize("solver", small.ALL)
@pytest.mark.parametrize("eta", [0.0, 0.4])
def test_the_oracle_with_one_response_is_the_elastic_net(solver, eta):
    X, y = small.data(p=12, q=1)
    # With Ωyy = a, F/2a is ‖y − Xb‖²/2n + (μ/2)|b|₁ + (η/2)‖b‖², whatever a is.
    net = ElasticNet(0.1 + eta, l1_ratio=0.1 / (0.1 + eta), fit_intercept=False, tol=1e-14)
    problem = gengm.Problem(X, y.ravel(), mu=0.2, eta=eta, known_precision=[[2.5]])
    solution = gengm.solve(problem, solver, tol=1e-7)
    assert_allclose(solution.coefficients.ravel(), net.fit(X, y).coef_.ravel(), atol=1e-5)
    assert solution.n_links == np.count_nonzero(net.coef_)


@pytest.mark.parametrize("solver", small.ALL)
def test_no_penalty_gives_least_squares(solver):
    X, Y = small.data()
    B = np.linalg.lstsq(X, Y)[0]
    R = (Y - X @ B).T @ (Y - X @ B) / len(X)
    solution = gengm.solve(gengm.Problem(X, Y, mu=0), solver, tol=1e-7)
    assert_allclose(solution.objective, np.linalg.slogdet(R)[1] + 3, atol=1e-7)
    assert_allclose(solution.coefficients, B, atol=1e-3)
    assert_allclose(solution.covariance, R, atol=2e-3)


@pytest.mark.parametrize("solver", [*small.FAST, "clarabel"])
@pytest.mark.parametrize("beta", [1.0001, 1.5, 6])
def test_beta_only_relabels_eta(solver, beta):
    shaped = gengm.solve(small.problem(beta=beta), solver, tol=1e-9)
    plain = gengm.solve(small.problem(beta=1, eta=shaped.effective_eta), tol=1e-12)
    assert abs(shaped.effective_eta - 0.2) > 1e-6
    assert_allclose(shaped.direct_links, plain.direct_links, atol=2e-5)


@pytest.mark.parametrize("solver", small.ALL)
def test_zero_and_infinite_weights_are_exact(solver):
    X, Y = small.data()
    mu, lam = np.full((3, 6), 0.4), np.full((3, 3), 0.05)
    mu[:, 0], mu[1, 4], mu[0, 2], mu[:, 5] = 0, 0, np.inf, np.inf
    lam[0, 1] = lam[1, 0] = np.inf
    lam[1, 2] = lam[2, 1] = 0
    problem = small.problem(X, Y, mu=mu, lam=lam)
    solution = gengm.solve(problem, solver)
    assert solution.precision[0, 1] == 0
    assert not solution.direct_links[np.isinf(mu)].any()
    assert solution.direct_links[mu == 0].all()
    assert solution.proved_zero[np.isinf(mu)].all()
    stand_in = problem.replace(mu=np.clip(mu, 1e-5, 50), lam=np.clip(lam, 1e-5, 50))
    assert_allclose(solution.objective, gengm.solve(stand_in).objective, atol=1e-4)


@pytest.mark.parametrize("solver", ["auto", "newton", "clarabel"])
@pytest.mark.parametrize(
    ("name", "optimum"), [("spectra", -24.44698129), ("few_rows", -11.40796863)]
)
def test_hard_graphical_lassos(solver, name, optimum):
    correlation = table(f"inputs/{name}.csv").corr()
    solution = gengm.solve(gengm.Problem.from_moments(correlation, lam=0.01), solver)
    assert abs(solution.objective - optimum) <= 1e-6


@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.parametrize("share", [1e-2, 1e-4])
@pytest.mark.parametrize(("lam", "eta", "beta"), [(0, 0, 1), (0, 0.01, 1), (0.01, 0.01, 1.05)])
def test_collinear_spectra_are_certified(solver, share, lam, eta, beta):
    problem = small.spectra(share=share, lam=lam, eta=eta, beta=beta)
    assert gengm.solve(problem, solver, tol=1e-7).gap <= 1e-7


def test_many_responses_agree_between_the_two_fast_methods():
    made = gengm.datasets.make_runs(80, 60, 25)
    problem = gengm.Problem(made.X, made.Y, 0.8, 0.2, 1.0, 1.05, made.structure)
    table = gengm.cross_check(problem, small.FAST, tol=1e-9)
    assert table.converged.all()
    assert (table.support_agreement == 1).all()
