import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import toeplitz

from gengm import Problem, solve, structures
from gengm.datasets import make_scenario
from gengm.theory import Noise, Region, Truth, error_bound
from gengm.theory.spectrum import extreme_eigenvalues

A = np.array([[1.0, 0.4], [0.4, 2.0]])
T = np.array([[0.5, 0.5, 0, 0, 0], [0, 0, 0, -1, 0.3]])
SIGMA = 1.5 * toeplitz(0.4 ** np.arange(5))
L = structures.differences(5).toarray() + 0.5 * np.eye(5)
CONSTANTS = {"b1": 1.0, "b2": 1.0}


def sample(n, seed=0):
    """Rows from the joint Gaussian whose precision has the blocks A and T, and its covariance."""
    joint = np.linalg.inv(
        np.block([[A, T], [T.T, np.linalg.inv(SIGMA) + T.T @ np.linalg.solve(A, T)]])
    )
    Z = np.random.default_rng(seed).multivariate_normal(np.zeros(7), joint, n, method="cholesky")
    return Z[:, 2:], Z[:, :2], joint


def scalar_region(beta=1.0):
    """With p = q = 1 every constant can be worked out by hand."""
    truth = Truth([[2.0]], [[3.0]], [[5.0]], [[4.0]])
    return Region(truth, Noise(np.array([[-0.1]]), np.array([[0.2]])), beta)


def test_the_noise_is_that_of_the_papers_formulas():
    X, Y, joint = sample(30)
    excess, RT = np.cov(Y.T, X.T, bias=True), np.linalg.solve(A, T)
    means = np.r_[Y.mean(axis=0), X.mean(axis=0)]
    excess += np.outer(means, means) - joint
    noise = Truth(A, T, L, SIGMA).noise(X, Y)
    assert_allclose(noise.A, excess[:2, :2] - RT @ excess[2:, 2:] @ RT.T)
    assert_allclose(noise.B, 2 * (excess[:2, 2:] + RT @ excess[2:, 2:]))


def test_the_noise_is_the_gradient_at_the_truth_when_eta_is_zero():
    X, Y, _ = sample(30)
    noise, (in_A, in_T) = Truth(A, T).noise(X, Y), Problem(X, Y).gradient(A, T)
    assert_allclose(noise.A, in_A)
    assert_allclose(noise.B, in_T)
    assert (noise.h_a, noise.h_b) == pytest.approx((abs(in_A).max(), abs(in_T).max()))


def test_l_a_l_b_and_s_l_give_the_priors_share_of_the_gradient():
    X, Y, _ = sample(30)
    truth, plain = Truth(A, T, L, SIGMA), Problem(X, Y, beta=1.4, structure=L)
    structured = plain.replace(eta=1.0)
    assert structured.objective(A, T) - plain.objective(A, T) == pytest.approx(truth.s_L**1.4)
    pairs = zip(structured.gradient(A, T), plain.gradient(A, T), strict=True)
    shifts = [abs(with_prior - without).max() for with_prior, without in pairs]
    assert_allclose(shifts, 1.4 * truth.s_L**0.4 * np.array([truth.l_a, truth.l_b]))


def test_the_constants_of_a_scalar_model_match_a_hand_calculation():
    region = scalar_region()
    truth = region.truth
    assert (truth.s_L, truth.l_a, truth.l_b, truth.m_star) == pytest.approx((22.5, 11.25, 15, 13))
    assert truth.r == pytest.approx(3 * (10**0.5 - 7**0.5) / 5**0.5 * 2 * 2**0.5 / (3 * 3**0.5))
    assert (*region.lam_range, *region.mu_range) == pytest.approx((0.2, 0.3, 0.4, 0.6))
    assert region.c_lam_mu == 5.5
    assert region.eta_max(0.3, 0.4) == pytest.approx(0.1 / 11.25)
    assert scalar_region(2).eta_max(0.3, 0.4) == pytest.approx(0.1 / 11.25 / 45)
    assert region.alpha(0.2, 0.4, 0.004) == pytest.approx((0.6 + 0.06) / (0.1 - 0.045))

    promise = error_bound(region, 0.2, 0.4, 0.0, n=100, b1=1, b2=0.02, b3=0.1)
    # With ω̄_S = 72, γ is where (1 − 72ε)/32 meets (2ε/(2 + ε))·4/80.
    eps = np.roots([720, 1462, -20]).max()
    assert promise.gamma == pytest.approx((1 - 72 * eps) / 32)
    assert promise.s_alpha == pytest.approx(2 * (1 + 12 * 36))
    assert promise.bound == pytest.approx(
        16 * 13 * 5.5 / promise.gamma * (2 * np.log(400) / 100) ** 0.5
    )
    assert promise.probability == pytest.approx(0.9 - np.exp(-2))
    assert not promise.applies


def test_gamma_is_the_best_that_5_17_allows():
    region, eta = scalar_region(1.5), 0.001
    eps_S, eps_L = np.meshgrid(np.linspace(0, 0.014, 600), np.linspace(0, 0.8, 600))
    a1 = 1 - 72 * eps_S - eta * 1.5 * 90**1.5 * eps_L
    a2, a3 = 2 * eps_S / (2 + eps_S), eta * 1.5 * (45 / 8) ** 0.5 * 2 * eps_L / (2 + eps_L)
    searched = np.minimum(a1 / 32, a2 * 4 / 80 + a3 * 5 / 8).max()
    gamma = error_bound(region, 0.2, 0.4, eta, n=9, **CONSTANTS).gamma
    assert searched <= gamma <= 1.005 * searched


def test_at_n0_the_bound_is_the_radius_unless_b1_takes_over():
    region = scalar_region()
    n0 = error_bound(region, 0.2, 0.4, 0.0, n=9, **CONSTANTS).n0
    promise = error_bound(region, 0.2, 0.4, 0.0, n=int(n0) + 2, **CONSTANTS)
    assert promise.applies
    assert promise.bound == pytest.approx(region.truth.r)
    n0 = error_bound(region, 0.2, 0.4, 0.0, n=9, b1=1e20, b2=1).n0
    assert n0 == pytest.approx(1e20 * (1 + 866 * np.log(2)), rel=2e-3)


def test_at_the_top_of_etas_range_nothing_is_promised():
    region = scalar_region()
    promise = error_bound(region, 0.2, 0.4, region.eta_max(0.2, 0.4), n=10**30, **CONSTANTS)
    assert promise.alpha == promise.n0 == np.inf
    assert not promise.applies


def test_gamma_bounds_the_curvature_within_the_radius():
    X, Y, _ = sample(2000)
    truth, rng = Truth(A, T, L, SIGMA), np.random.default_rng(0)
    region = Region(truth, truth.noise(X, Y), 1.2)
    lam, mu = region.lam_range[0], region.mu_range[0]
    eta = region.eta_max(lam, mu) / 2
    gamma = error_bound(region, lam, mu, eta, n=2000, **CONSTANTS).gamma
    smooth = Problem(X, Y, 0.0, 0.0, eta, 1.2, L)
    slope = np.hstack(smooth.gradient(A, T))
    for step in rng.standard_normal((50, 2, 7)):
        step[0, 1] = step[1, 0]
        step *= truth.r / np.linalg.norm(step)
        rise = smooth.objective(A + step[:, :2], T + step[:, 2:]) - smooth.objective(A, T)
        assert rise - np.vdot(slope, step) > gamma * truth.r**2


@pytest.mark.parametrize("beta", [1.0, 1.05, 1.5])
def test_the_cone_condition_holds_inside_the_region(beta):
    rng, off_support = np.random.default_rng(0), []
    for seed in range(8):
        drawn = make_scenario(2, n=2000, r=0.7, n_test=0, seed=seed)
        truth = Truth(drawn.precision, drawn.direct_links, drawn.structure)
        region = Region(truth, truth.noise(drawn.X, drawn.Y), beta, c_mu=1.2, d_mu=2.0)
        lam, mu = rng.uniform(*region.lam_range), rng.uniform(*region.mu_range)
        eta = rng.uniform(0, region.eta_max(lam, mu))
        assert region.contains(lam, mu, eta)
        fit = solve(Problem(drawn.X, drawn.Y, mu, lam, eta, beta, drawn.structure), tol=1e-9)
        theta = np.hstack([drawn.precision, drawn.direct_links])
        error = np.abs(np.hstack([fit.precision, fit.direct_links]) - theta)
        off_support.append(error[theta == 0].sum())
        assert off_support[-1] <= region.alpha(lam, mu, eta) * error[theta != 0].sum()
    assert max(off_support) > 0


@pytest.mark.parametrize(
    ("truth", "parts"),
    [
        (Truth(A, T, L, SIGMA), []),
        (Truth(A, T, L, np.ones((5, 5))), ["Σxx is not"]),
        (Truth(np.ones((2, 2)), T), ["Ωyy is not"]),
        (Truth(A, 0 * T), ["Ωyx is zero", "Ωyx L Ωyxᵀ"]),
        (Truth(A, T[[0, 0]]), ["Ωyx L Ωyxᵀ"]),
        (Truth(A, [T[0], np.ones(5)], structures.differences(5)), ["Ωyx L Ωyxᵀ"]),
    ],
)
def test_h1_names_the_parts_that_fail(truth, parts):
    for part, failure in zip(parts, truth.h1_failures(), strict=True):
        assert part in failure
        with pytest.raises(ValueError, match=part):
            Region(truth, Noise(A, T))


def test_extreme_eigenvalues_of_a_large_sparse_matrix_match_the_closed_form():
    p = 3000
    matrix = sparse.csc_array(structures.differences(p, order=1))
    assert extreme_eigenvalues(matrix) == pytest.approx((0, 2 + 2 * np.cos(np.pi / p)), abs=1e-11)
    squared = sparse.csc_array(matrix @ matrix + sparse.eye_array(p))
    assert extreme_eigenvalues(squared) == pytest.approx((1, 1 + (2 + 2 * np.cos(np.pi / p)) ** 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Truth(A, T.T), "one row for each of the 2 responses"),
        (lambda: Truth(A, T, np.triu(L)), "structure is not symmetric"),
        (lambda: Truth(A, T).noise(np.ones((4, 5)), np.ones((3, 2))), "must have shapes"),
        (lambda: Region(Truth(A, T), Noise(A, T), 0.5), "beta >= 1"),
        (lambda: Region(Truth(A, T), Noise(A, T), c_mu=4), "d_mu > c_mu > 1"),
        (lambda: Region(Truth(A, T, np.diag([1, 1, -1, 1, 1])), Noise(A, T)), "indefinite"),
        (lambda: scalar_region().alpha(0.2, 0.7, 0), r"mu=0.7 is not in \[0.4, 0.6\]"),
        (lambda: error_bound(scalar_region(), 0.2, 0.4, 0, n=9, b1=1, b2=1, b3=1), "b3 < 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_labelled_truth_is_matched_by_label():
    y, x = ["u", "v"], ["a", "b", "c"]
    A, T = pd.DataFrame([[2, 1], [1, 3]], y, y), pd.DataFrame([[1, 0, 2], [0, 4, 0]], y, x)
    L = pd.DataFrame(np.diag([1, 5, 9]), x, x)
    plain = Truth(A.to_numpy(), T.to_numpy(), L.to_numpy())
    assert Truth(A.iloc[::-1, ::-1], T, L.iloc[::-1, ::-1]).s_L == pytest.approx(plain.s_L)
