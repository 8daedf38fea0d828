import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, sparse, special, stats

from gengm import Problem, structures
from gengm.theory import GeneralizedGaussian, LinkPrior

V = np.array([[2.0, 0.6], [0.6, 0.5]])
L = structures.grid((2, 3)) + sparse.diags_array(np.linspace(0.2, 1, 6))


def test_beta_one_is_the_gaussian():
    z = np.random.default_rng(0).standard_normal((4, 3, 2))
    law = GeneralizedGaussian(V, 1)
    assert_allclose(law.log_density(z), stats.multivariate_normal(cov=V).logpdf(z))
    assert_allclose(law.covariance, V)


@pytest.mark.parametrize("beta", [0.5, 1.05, 3, 20])
def test_one_dimension_is_scipys_generalised_normal(beta):
    law, z = GeneralizedGaussian(4.0, beta), np.linspace(-2, 2, 9)
    reference = stats.gennorm(2 * beta, scale=2 * 2 ** (1 / (2 * beta)))
    assert_allclose(law.log_density(z), reference.logpdf(z))
    assert_allclose(law.covariance, [[reference.var()]])
    assert stats.kstest(law.sample(5000, seed=1).ravel(), reference.cdf).pvalue > 0.01


@pytest.mark.parametrize("beta", [1e9, np.inf])
def test_a_huge_beta_is_uniform(beta):
    law = GeneralizedGaussian(4.0, beta)
    assert_allclose(np.exp(law.log_density([-1.9, 0, 2.1])), [0.25, 0.25, 0])
    assert stats.kstest(law.sample(5000, seed=0).ravel(), stats.uniform(-2, 4).cdf).pvalue > 0.01


@pytest.mark.parametrize(("beta", "reach"), [(0.5, 70), (1.05, 12), (2.5, 4)])
def test_the_density_integrates_to_one_and_to_the_covariance(beta, reach):
    law, axis = GeneralizedGaussian(V, beta), np.linspace(-reach, reach, 701)
    z = np.stack(np.meshgrid(axis, axis), axis=-1)
    density = np.exp(law.log_density(z))

    def integral(values):
        return integrate.trapezoid(integrate.trapezoid(values, axis), axis)

    assert integral(density) == pytest.approx(1, rel=1e-3)
    assert integral(density * z[..., 0] * z[..., 1]) == pytest.approx(law.covariance[0, 1], 1e-3)


@pytest.mark.parametrize("beta", [0.5, 1, 2])
def test_draws_of_the_links_have_the_moments_of_the_kronecker_law(beta):
    draws = LinkPrior(V, L, beta).sample(100_000, seed=0).reshape(-1, 12)
    scatter = np.kron(V, np.linalg.inv(L.toarray()))
    factor = 2 ** (1 / beta) * special.gamma(14 / (2 * beta)) / (12 * special.gamma(6 / beta))
    white = draws @ np.linalg.inv(np.linalg.cholesky(scatter)).T
    assert_allclose(white.mean(axis=0) / np.sqrt(factor), 0, atol=0.02)
    assert_allclose(np.cov(white.T) / factor, np.eye(12), atol=0.02)
    radii = (white**2).sum(axis=1) ** beta
    assert stats.kstest(radii, stats.chi2(12 / beta).cdf).pvalue > 0.01


def test_the_link_prior_is_the_kronecker_law_and_at_beta_one_matrix_normal():
    T, among_columns = (
        np.random.default_rng(0).standard_normal((5, 2, 6)),
        np.linalg.inv(L.toarray()),
    )
    reference = GeneralizedGaussian(np.kron(V, among_columns), 1.3)
    assert_allclose(LinkPrior(V, L, 1.3).log_density(T), reference.log_density(T.reshape(5, 12)))
    normal = stats.matrix_normal(rowcov=V, colcov=among_columns)
    assert_allclose(LinkPrior(V, L.toarray(), 1).log_density(T[0]), normal.logpdf(T[0]))


def test_the_objectives_structural_term_is_the_priors_exponent():
    rng = np.random.default_rng(0)
    X, Y, T = (rng.standard_normal(shape) for shape in [(9, 6), (9, 2), (2, 6)])
    problem, prior = Problem(X, Y, beta=1.3, structure=L), LinkPrior(V, L, 1.3)
    term = problem.replace(eta=1.0).objective(V, T) - problem.objective(V, T)
    assert term == pytest.approx(2 * (prior.log_density(0 * T) - prior.log_density(T)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GeneralizedGaussian(V, 0), "beta must be positive"),
        (lambda: GeneralizedGaussian(-V, 1), "scatter is not positive definite"),
        (lambda: GeneralizedGaussian(V, 1).log_density(np.ones(3)), r"must end in \(2,\)"),
        (lambda: LinkPrior(V, structures.differences(6), 1), "multiple of the identity"),
        (lambda: LinkPrior(V, 0.1 * structures.grid((5, 7)), 1), "multiple of the identity"),
        (lambda: LinkPrior(V, L, 1).log_density(np.ones((6, 2))), r"must end in \(2, 6\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
