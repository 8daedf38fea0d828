"""The links' partial correlations, against residuals of least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gengm
from tests import small


def partial(x, y, given):
    a, b = (v - given @ np.linalg.lstsq(given, v)[0] for v in (x, y))
    return a @ b / np.sqrt(a @ a * (b @ b))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "p", "eta"), [(40, 60, 0), (200, 8, 0), (200, 8, 50)])
def test_a_short_list_is_given_in_full(n, p, eta, form):
    X, Y = small.data(n=n, p=p)
    solution = gengm.solve(small.problem(form(X), Y, eta=eta))
    expected = np.zeros((3, p))
    for i, j in zip(*solution.direct_links.nonzero(), strict=True):
        others = (solution.direct_links[i] != 0) & (np.arange(p) != j)
        expected[i, j] = partial(X[:, j], Y[:, i], np.c_[np.delete(Y, i, 1), X[:, others]])
    assert_allclose(solution.partial_correlations, expected, atol=1e-9)


def test_in_a_long_list_each_predictor_is_given_the_other_leads():
    rng = np.random.default_rng(0)
    causes = rng.standard_normal((150, 2))
    X = np.repeat(causes, 20, axis=1) + 0.3 * rng.standard_normal((150, 40))
    y = X[:, 5] - 0.7 * X[:, 30] + 0.5 * rng.standard_normal(150)
    solution = gengm.solve(small.problem(X, y, mu=0.001, eta=100, beta=1))
    expected = [partial(X[:, j], y, X[:, [30 if j < 20 else 5]]) for j in range(40)]
    assert_allclose(solution.partial_correlations[0], expected, atol=1e-9)
    assert solution.links().predictor[0] == 5


def test_copies_of_a_predictor_and_collinear_responses_keep_their_correlation():
    X, Y = small.data(n=200, q=1)
    x, y = X[:, 0], Y[:, 0] + X[:, 0]
    solution = gengm.solve(small.problem(np.c_[x, x, x], np.c_[y, -y], eta=1.0, beta=1))
    plain = x @ y / np.sqrt(x @ x * (y @ y))
    assert_allclose(solution.partial_correlations, np.outer([1, -1], [plain] * 3), atol=1e-6)
