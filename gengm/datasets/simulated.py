"""Data drawn from the model itself: ``Y = XB + E``, with ``B = −ΩyxᵀR`` and ``R_ij = r^|i−j|``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import toeplitz

from gengm import structures
from gengm._support.checks import as_count, check_between
from gengm._support.errors import Refusal
from gengm._support.seeds import as_generator
from gengm._support.types import Array


@dataclass(frozen=True, eq=False)
class Scenario:
    """A simulated sample, a validation sample, and the parameters behind both.

    Attributes
    ----------
    X, Y : arrays of shapes (n, p) and (n, q)
    X_test, Y_test : arrays of shapes (n_test, p) and (n_test, q)
    precision, covariance : arrays of shape (q, q)
        The true Ωyy and its inverse R.
    direct_links : array of shape (q, p)
        The true Ωyx.
    structure : sparse matrix of shape (p, p)
        The L that suits the links.
    """

    X: Array
    Y: Array
    X_test: Array
    Y_test: Array
    precision: Array
    covariance: Array
    direct_links: Array
    structure: Any

    @property
    def coefficients(self) -> Array:
        """The true B, shape (p, q)."""
        return -self.direct_links.T @ self.covariance


def make_scenario(
    number: int = 2, *, n: int = 60, r: float = 0.5, n_test: int = 1000, seed: Any = 0
) -> Scenario:
    """One of the paper's two scenarios, with standard normal predictors.

    Scenario 1 has q = 2, p = 50, a random tenth of the links at ±1, and L = I. Scenario 2 has
    q = 3, p = 100, one run of equal links at ±0.5 for each response, and first differences.
    """
    rng = as_generator(seed)
    if number == 1:
        T = np.zeros((2, 50))
        T.flat[rng.choice(T.size, T.size // 10, replace=False)] = _signs(rng, T.size // 10)
    elif number == 2:
        T = np.zeros((3, 100))
        T[0, :30], T[1, 40:50], T[2, 70:90] = 0.5 * _signs(rng, 3)
    else:
        raise Refusal(f"The paper has scenarios 1 and 2, not {number!r}.")
    L = structures.differences(T.shape[1], order=number - 1)
    return _sample(rng, rng.standard_normal, _autoregressive(r, len(T)), T, L, n, n_test)


def make_runs(
    n: int, p: int, q: int, *, r: float = 0.5, n_test: int = 0, seed: Any = 0
) -> Scenario:
    """Scenario 2 at any size: each response has one run of ten links at ±0.5, placed at random."""
    rng = as_generator(seed)
    T = np.zeros((as_count(q, "q"), as_count(p, "p", least=10)))
    for row, start, sign in zip(T, rng.integers(p - 9, size=q), _signs(rng, q), strict=True):
        row[start : start + 10] = 0.5 * sign
    R = _autoregressive(r, q)
    return _sample(rng, rng.standard_normal, R, T, structures.differences(p), n, n_test)


def make_spectra(n: int = 40, p: int = 256, *, n_test: int = 1000, seed: Any = 0) -> Scenario:
    """A stand-in for the cookie data: collinear spectra, and four parts of a near-constant sum.

    Each spectrum mixes 20 broad peaks, with a little noise. The responses depend on three bands.
    """
    rng = as_generator(seed)
    axis = np.linspace(0, 1, as_count(p, "p", least=20))
    centres, widths = rng.uniform(0, 1, (20, 1)), rng.uniform(0.02, 0.15, (20, 1))
    peaks = np.exp(-(((axis - centres) / widths) ** 2)) * 0.3 * rng.uniform(0.1, 1, (20, 1))

    def spectra(shape: tuple[int, int]) -> Array:
        baseline = rng.standard_normal((shape[0], 1))
        return baseline + rng.standard_normal((shape[0], 20)) @ peaks + rng.normal(0, 2e-3, shape)

    width = p // 20
    T = np.zeros((4, p))
    for row, start in enumerate(rng.choice(19, size=3, replace=False) * width):
        T[row, start : start + 2 * width] = np.repeat([1, -1], width) * 100 / width
    R = 0.3 * (np.eye(4) - 1 / 4) + 1e-5 / 4  # The sum of the four has almost no variance.
    return _sample(rng, spectra, R, T, structures.differences(p), n, n_test)


def _signs(rng: np.random.Generator, count: int) -> Array:
    return rng.choice([-1.0, 1.0], count)


def _autoregressive(r: float, q: int) -> Array:
    check_between(r, "r", -1, 1)
    return toeplitz(float(r) ** np.arange(q))


def _sample(
    rng: np.random.Generator,
    predictors: Callable[[tuple[int, int]], Array],
    R: Array,
    T: Array,
    L: Any,
    n: int,
    n_test: int,
) -> Scenario:
    def draw(rows: int) -> tuple[Array, Array]:
        X = predictors((rows, T.shape[1]))
        return X, rng.standard_normal((rows, len(R))) @ np.linalg.cholesky(R).T - X @ T.T @ R

    train, test = draw(as_count(n, "n")), draw(as_count(n_test, "n_test", least=0))
    precision = np.linalg.inv(R)
    precision[np.abs(precision) < 1e-12] = 0.0  # The true zeros, which rounding hides.
    return Scenario(*train, *test, (precision + precision.T) / 2, R, T, L)
