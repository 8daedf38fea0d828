"""Each test rejects a true hypothesis at most 5% of the time.

With GENGM_LONG=1 each has 2,000 runs instead of 100; add ``-s`` to see the rates.
"""

from functools import cache, partial

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import toeplitz

from gengm.graphs import direct_links_test, goodness_of_fit, neighbourhood_test, support_test
from gengm.theory import known_variance_test
from tests.graphs.tables import cycle, draw, path
from tests.reference import LONG, shared

RUNS = 2000 if LONG else 100
SIMULATED = {"calibration": "monte-carlo"}
LASSO = {"collection": "lasso", "max_size": 3}


def regression(seed, **options):
    X = draw(20, 25, cycle(25), 0.45, seed)
    y = 3 + X[:, 0] - X[:, 1] + np.random.default_rng([seed, 1]).standard_normal(20)
    return support_test(X, y, [0, 1], random_state=[seed, 2], **options).p_value


def neighbourhood(seed, **options):
    X = draw(20, 25, cycle(25), 0.45, seed)
    return neighbourhood_test(X, 1, [0, 2], random_state=[seed, 2], **options).p_value


def graph(seed, n, p, **options):
    X = draw(n, p, cycle(p), 0.45, seed)
    return goodness_of_fit(X, cycle(p), random_state=[seed, 2], **options).p_value


def direct_links(seed):
    noise, links = draw(20, 27, [], seed=seed), np.eye(2, 25)
    covariance = np.array([[1, 0.6], [0.6, 1]])
    Y = noise[:, 2:] @ links.T @ covariance + noise[:, :2] @ np.linalg.cholesky(covariance).T
    return direct_links_test(noise[:, 2:], Y, links).p_value


def known_variance(seed):
    noise = draw(20, 26, [], seed=seed)
    return known_variance_test(noise[:, 1:], 2 * noise[:, 0], sigma=2, max_size=2)


def independent(seed, law, n, p=20):
    return goodness_of_fit(law(np.random.default_rng(seed), (n, p)), []).p_value


@cache
def returns():
    return np.diff(np.log(np.load(shared("real/stocks.npz"))["cents"]), axis=0)


def permuted_stocks(rng, shape):
    return rng.permuted(rng.choice(returns(), shape[1], replace=False, axis=1), axis=0)[: shape[0]]


def skewed_chain(seed):
    """Each column is half the one before it, plus log-normal noise."""
    X = np.random.default_rng(seed).lognormal(size=(60, 12)) @ np.triu(toeplitz(0.5 ** np.r_[:12]))
    return goodness_of_fit(X, path(12)).p_value


TESTS = {
    "support": regression,
    "support, sizes 1 to 3": partial(regression, max_size=3),
    "support, sizes 1 to 2, simulated": partial(regression, max_size=2, **SIMULATED),
    "support, lasso": partial(regression, **LASSO),
    "support, lasso, simulated": partial(regression, **LASSO, **SIMULATED, n_simulations=19),
    "neighbourhood, sizes 1 to 2": partial(neighbourhood, max_size=2),
    "graph": partial(graph, n=20, p=25),
    "graph, lasso": partial(graph, n=10, p=6, **LASSO),
    "graph, simulated": partial(graph, n=10, p=6, **SIMULATED),
    "direct links": direct_links,
    "known variance": known_variance,
    "exponential": partial(independent, law=lambda rng, s: rng.exponential(size=s), n=20),
    "t with 3 df": partial(independent, law=lambda rng, s: rng.standard_t(3, s), n=60),
    "rare events": partial(independent, law=lambda rng, s: rng.poisson(0.1, s), n=200),
    "skewed chain": skewed_chain,
    "permuted stocks": partial(independent, law=permuted_stocks, n=1257, p=60 if LONG else 12),
}


@pytest.mark.parametrize("name", TESTS)
def test_the_level_holds(name):
    runs = min(RUNS, 500) if name == "permuted stocks" else RUNS  # Its tables are large.
    p_values = np.array([TESTS[name](seed) for seed in range(runs)])
    print(f"\n{name}: {np.mean(p_values <= 0.05):.4f} of {runs} runs")
    for level in (0.05, 0.5):
        assert np.sum(p_values <= level) <= stats.binom.isf(0.001, runs, level)
    if name.startswith("support") and "simulated" in name:  # These are exact, not just valid.
        assert np.sum(p_values <= 0.5) >= stats.binom.ppf(0.001, runs, 0.5)
