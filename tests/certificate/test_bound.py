from dataclasses import replace

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gengm
from gengm.certificate.bound import complete
from tests import small, sweep


def candidates(problem, best, rng):
    """Valid points from next to the optimum to absurdly far from it."""
    y, x = problem.data.y_scale, problem.data.x_scale
    for size in (0, 1e-9, 1e-6, 1e-3, 0.1, 1, 1e3):
        T = best.direct_links + size * rng.standard_normal((len(y), len(x))) / np.outer(y, x)
        T = np.where(np.isinf(problem.mu), 0, T)
        A = best.precision
        if problem.known_precision is None:
            stretch = np.exp(min(size, 4) * rng.standard_normal(len(y)))
            A = A * np.outer(stretch, stretch)
        yield A, T
        yield A, T * (best.direct_links != 0)
    yield best.precision, 0 * T


@pytest.mark.parametrize("seed", range(150))
def test_no_bound_exceeds_the_optimum_and_no_proved_zero_is_false(seed):
    given = sweep.draw(seed, gentle=True)
    problem = gengm.Problem(**given)
    best = gengm.solve(problem, tol=1e-10)
    attained = sweep.plain_objective(best.precision, best.direct_links, **given)
    for A, T in candidates(problem, best, np.random.default_rng(seed)):
        proof = gengm.certify(problem, A, T)
        assert 0 <= proof.gap < np.inf
        assert proof.lower_bound <= attained + 1e-13
        assert not best.direct_links[proof.proved_zero].any()


@pytest.mark.parametrize("beta", [1, 1.05, 3])
@pytest.mark.parametrize("known", [None, 0.01 * np.eye(3)])
def test_most_zeros_are_proved_at_the_optimum(beta, known):
    solution = gengm.solve(
        small.problem(*small.data(p=40), beta=beta, known_precision=known), tol=1e-9
    )
    zeros = solution.direct_links == 0
    assert solution.proved_zero[zeros].mean() > 0.9
    assert not solution.proved_zero[~zeros].any()


def test_zeros_are_proved_from_no_links_when_beta_exceeds_one():
    problem = small.problem()
    assert gengm.solve(problem.replace(mu=1.2 * problem.mu_max), tol=1e-10).proved_zero.all()


def test_the_gap_does_not_depend_on_units():
    X, Y = small.data()
    A, T = np.eye(3), np.full((3, 6), 0.01)
    scaled = small.problem(1e3 * X, 1e-4 * Y, mu=0.03, lam=5e-10, eta=2e5)
    gap = gengm.certify(small.problem(), A, T).gap
    assert_allclose(gengm.certify(scaled, 1e8 * A, 10 * T).gap, gap, rtol=1e-9)


def test_certify_says_why_a_candidate_has_no_objective():
    with pytest.raises(ValueError, match="not positive definite"):
        gengm.certify(small.problem(), -np.eye(3))
    with pytest.raises(ValueError, match="infinite weight"):
        gengm.certify(small.problem(lam=np.inf), np.eye(3) + 0.1)
    with pytest.raises(ValueError, match="known_precision"):
        gengm.certify(small.problem(known_precision=np.eye(3)), 2 * np.eye(3))


def exact_certificate(problem, A, T):
    """The objective and the bound of the manual, in 50 digits."""
    exact = np.vectorize(mpmath.mpf, otypes=[object])
    used = T.any(axis=0)
    X, Y, A, T = exact(problem.X), exact(problem.Y), exact(A), exact(T[:, used])
    L, n = exact(problem.structure.toarray()[:, used]), len(X)
    mu, lam, eta, beta = exact([problem.mu, problem.lam, problem.eta, problem.beta])

    def log_det(matrix):
        return mpmath.log(mpmath.det(mpmath.matrix(matrix.tolist())))

    R = np.array((mpmath.matrix(A.tolist()) ** -1).tolist())
    B = -T.T @ R
    E, LB, off = Y - X[:, used] @ B, L @ B, 1 - np.eye(len(A), dtype=int)
    u = np.trace(A @ B.T @ LB[used])
    w = eta * beta * u ** (beta - 1)
    penalties = eta * u**beta + lam * abs(A * off).sum() + mu * abs(T).sum()
    objective = -log_det(A) + np.trace(A @ E.T @ E) / n + penalties
    s = np.diag([min(1, mu / abs(g).max()) for g in 2 * (X.T @ E / n - LB * w).T])
    C = Y.T @ E @ s / n
    W = C + C.T - s @ (E.T @ E / n + B.T @ LB[used] * w) @ s
    nearest = np.clip(R - W, -lam, lam) * off
    signed = np.where(A == 0, nearest, np.sign(A) * lam * off)
    bound = max(log_det(W + nearest), log_det(W + signed)) + len(A) - (beta - 1) * eta * u**beta
    return objective, bound


@pytest.mark.parametrize(("lam", "beta", "allowance"), [(0.01, 1.05, 1e-9), (0.0, 1.0, 2e-8)])
def test_a_certificate_holds_in_50_digits_on_collinear_data(lam, beta, allowance):
    problem = small.spectra(share=0.01, lam=lam, eta=0.01, beta=beta)
    solution = gengm.solve(problem, tol=1e-7)
    proof = gengm.certify(problem, solution.precision, solution.direct_links)
    with mpmath.workdps(50):
        objective, bound = exact_certificate(problem, solution.precision, solution.direct_links)
        assert 0 <= objective - bound <= proof.gap
        assert proof.lower_bound <= bound <= proof.lower_bound + allowance
        assert abs(objective - proof.objective) <= allowance


@pytest.mark.parametrize("tol", [1e-10, 10.0])
def test_the_bound_holds_for_every_moment_within_its_doubt(tol):
    solution = gengm.solve(small.problem(beta=1), tol=tol)
    dual, doubt = solution.certificate().dual, np.full((3, 3), 1e-4)
    W = dual.residual.moment(dual.s)
    worst = W + dual.U - doubt * np.sign(np.linalg.inv(W + dual.U))
    bound = complete(solution.point(), replace(dual, bound=0.0), W, dual.U, doubt).bound
    assert -0.01 < bound - np.linalg.slogdet(worst)[1] - 3 <= 0
