"""Paths whose points are certified together, against ball arithmetic and scikit-learn."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import lasso_path

import gengm
from gengm.numerics.lasso import ActiveSet
from gengm.solvers import lassos
from gengm.solvers.run import Run
from tests import small
from tests.certificate.test_never_false import draw
from tests.reference import LONG


def together(problem, levels, tol=1e-6):
    """The points that stretches certify, with none from the loop that takes over after them."""
    assert lassos.suits(problem)
    found = lassos.stretches(problem, np.array(levels), Run(tol), None, eager=True)
    return [stretch.solution(k) for stretch in found for k in range(len(stretch.levels))]


def hard_lasso(seed):
    """A hard draw, with a diagonal precision and with a weight or a known zero on every link."""
    given, rng = draw(seed), np.random.default_rng(seed)
    X, Y, mu = given["X"], given["Y"], given["mu"]
    if np.ndim(mu):
        mu = np.where(mu > 0, mu, rng.choice([np.inf, 1e-3 * mu.max() or 1.0]))
    size = np.sqrt(np.mean(Y**2, axis=0))
    settings = {name: given[name] for name in ("eta", "structure", "known_precision")}
    settings |= {"mu": mu, "lam": rng.choice([1.5, np.inf]) * np.outer(size + 1e-9, size + 1e-9)}
    if seed % 7 or sparse.issparse(X):
        return gengm.Problem(X, Y, **settings)
    return gengm.Problem.from_moments(
        *(M / len(Y) for M in (Y.T @ Y, Y.T @ X, X.T @ X)), **settings
    )


@pytest.mark.parametrize("first", range(0, 4000 if LONG else 40, 20))
def test_no_point_of_a_hard_path_gets_a_false_bound(first):
    certified = 0
    for seed in range(first, first + 20):
        try:
            problem = hard_lasso(seed)
        except gengm.Refusal:
            continue
        levels = (problem.mu_max or 1.0) * np.array([1.1, 0.5, 0.05, 1e-4])
        for point in together(problem, levels, tol=10.0 ** -(seed % 9)):
            proved = gengm.check(point.proof())
            assert point.lower_bound <= proved.upper <= point.objective + point.gap
            assert proved.upper - proved.lower <= 4 * point.gap  # The saved witness serves too.
            certified += 1
    assert certified >= 30


@pytest.mark.parametrize("known", [None, np.diag([0.5, 2.0, 1.0])])
def test_one_wrong_point_is_not_hidden_among_right_ones(monkeypatch, known):
    exact = ActiveSet.path

    def spoiled(self, g, weights, start, levels, most):
        return (
            exact(self, g, weights, start, levels, most) * np.where(levels == 0.2, 0.9, 1)[:, None]
        )

    problem, levels = small.problem(beta=1, lam=np.inf, known_precision=known), [0.4, 0.3, 0.2, 0.1]
    optima = [gengm.solve(problem.replace(mu=mu), tol=1e-12).objective for mu in levels]
    monkeypatch.setattr(ActiveSet, "path", spoiled)
    assert len(together(problem, levels)) == 2
    loose = together(problem, levels, tol=10)
    assert loose[2].objective > optima[2] + 1e-4
    assert all(point.lower_bound <= best for point, best in zip(loose, optima, strict=True))
    assert_allclose([s.objective for s in gengm.solve_path(problem, levels)], optima, atol=2e-6)


@pytest.mark.parametrize("shape", [(300, 20), (40, 1500)])
@pytest.mark.parametrize("known", [None, 3.0])
def test_the_path_is_that_of_scikit_learn(shape, known):
    X, y = small.data(*shape, q=1)
    problem = gengm.Problem(X, y, known_precision=known)
    mus = problem.mu_max * np.geomspace(1, 0.03, 120)
    expected = lasso_path(X, y[:, 0], alphas=mus / 2, tol=1e-12, max_iter=10**5)[1]
    assert_allclose(
        np.hstack([s.coefficients for s in together(problem, mus)]), expected, atol=1e-6
    )


def test_a_path_reads_like_a_list_and_ends_where_stretches_cannot_go():
    problem = gengm.Problem(*small.data(q=1))
    path = gengm.solve_path(problem, [0.1, 0.0, 0.5])
    assert path[0] is path[-3] is path[:2][0]
    assert [point.problem.mu for point in pickle.loads(pickle.dumps(path))] == [0.1, 0.0, 0.5]
    assert_allclose(path[1].coefficients, np.linalg.lstsq(problem.X, problem.Y)[0], atol=1e-3)
    with warnings.catch_warnings(action="ignore", category=gengm.ConvergenceWarning):
        assert not gengm.solve_path(problem, [0.1], max_iter=0)[0].converged
        assert not gengm.solve_path(problem, [0.1], tol=1e-17)[0].converged
