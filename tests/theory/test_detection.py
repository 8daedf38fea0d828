import math
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gengm import theory


def design(n, p, seed=0):
    X = np.random.default_rng(seed).standard_normal((n, p))
    return X / np.linalg.norm(X, axis=0)


def test_rates_at_one_predictor_have_their_closed_forms():
    load = (1 + math.log(1000)) / 100
    expected = {
        "known support": 0.01,
        "fisher": load,
        "known variance": load,
        "unknown variance": load * (1000 * math.e) ** 0.03,
    }
    for setting, rate in expected.items():
        assert_allclose(theory.separation_rate(100, 1000, 1, setting, c=2, c_exp=3), 2 * rate)


def test_only_an_unknown_variance_makes_the_rate_blow_up():
    assert theory.separation_rate(25, 10**6, 50, "known variance") == 0.2
    assert theory.separation_rate(25, 10**6, 50) > 1e9
    assert theory.separation_rate(2, 10**9, 1000) == math.inf


def test_the_known_variance_test_sees_sparse_and_dense_signals():
    X, spike = np.eye(50), np.append([4.0, -4.0], np.zeros(48))
    sparse = theory.known_variance_test(X, 3 * spike, sigma=3, max_size=2)
    assert_allclose(sparse, 2 * 2 * math.comb(50, 2) * math.exp(-16))
    dense = theory.known_variance_test(X, np.full(50, 1.5), sigma=1)
    assert_allclose(dense, 2 * stats.chi2.sf(112.5, 50))


@pytest.mark.parametrize("k", [1, 2, 4, 7])
def test_sparse_eigenvalues_are_the_extreme_singular_values_and_lie_within_their_bounds(k):
    X = design(6, 9) * np.linspace(1, 2, 9)
    values = [np.linalg.svd(X[:, m], compute_uv=False) ** 2 for m in combinations(range(9), k)]
    low, high = np.min(values) if k <= 6 else 0, np.max(values)
    exact, bounds = (theory.sparse_eigenvalues(X, k, method=m) for m in ("auto", "bounds"))
    assert (exact.exact, bounds.exact) == (True, False)
    assert_allclose([*exact.smallest, *exact.largest], [low, low, high, high], atol=1e-12)
    assert bounds.smallest[0] - 1e-12 <= low <= bounds.smallest[1] + 1e-12
    assert bounds.largest[0] - 1e-12 <= high <= bounds.largest[1] + 1e-12


def test_the_greedy_search_finds_a_planted_cluster():
    X = design(200, 300)
    X[:, [10, 20, 30, 40, 50]] = X[:, [10]]
    found = theory.sparse_eigenvalues(X, 5)
    assert not found.exact
    assert_allclose([*found.smallest, *found.largest], [0, 0, 5, 5], atol=1e-9)
    with pytest.raises(ValueError, match=r"19,582,837,560 sets.*method='bounds'"):
        theory.sparse_eigenvalues(X, 5, method="exact")


@pytest.mark.parametrize("k", [1, 8])
def test_an_orthogonal_design_has_the_risk_of_a_sequence_model(k):
    bounds = theory.prediction_risk_bounds(3 * np.eye(60), k, sigma=2, c=0.5)
    assert_allclose(bounds, [2 * k * math.log(60 / k), 240])


def test_wide_designs_force_small_eigenvalues_and_large_risks():
    ceiling = theory.sparse_eigenvalue_ceiling(4, 800, 2)
    assert_allclose(ceiling, 0.01)
    assert theory.sparse_eigenvalues(design(4, 800), 4).smallest[1] < ceiling
    assert theory.sparse_eigenvalue_ceiling(1000, 800, 2) == 1
    assert_allclose(theory.estimation_risk_bound(4, 800, 2, sigma=3, c_exp=2), 9 * 400)


def test_impossible_arguments_are_named():
    with pytest.raises(ValueError, match="5 predictors"):
        theory.separation_rate(10, 5, 6)
    with pytest.raises(ValueError, match="sigma must be"):
        theory.known_variance_test(np.eye(3), np.ones(3), sigma=0)
