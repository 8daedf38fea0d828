"""The correlations of the Gaussian variables that ordered items are cut from.

Each answer is scored by the mean of its item's Gaussian variable, given that answer. If two such
variables have the correlation ρ, Mehler's formula gives that of their scores,

    r = Σ_k c_k·d_k·ρ^k,

where c and d are the scores' coefficients in Hermite's polynomials. Solving this for ρ gives the
polychoric correlation. A continuous column is its own score, with c = (1, 0, 0, …).
"""

import math

import numpy as np
from scipy import special

from gengm._support.types import Array

MOST_LEVELS = 12  # A column with more values is continuous.
_TERMS = 80  # They leave an error of 1e-4 at ρ = 0.95.
LARGEST = 0.98  # Beyond this ρ, the terms no longer tell.
_MOST_STEPS, _LONGEST_STEP, _SETTLED = 50, 0.25, 1e-7


def scores(values: Array) -> tuple[Array, Array]:
    """The scores of ``values`` (n, p), and each column's coefficients, (terms, p)."""
    scored, series = values.copy(), np.zeros((_TERMS, values.shape[1]))
    series[0] = 1.0
    for j, column in enumerate(values.T):
        seen = ~np.isnan(column)
        levels, answers, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
        if not 1 < len(levels) <= MOST_LEVELS:
            continue
        shares = counts / counts.sum()
        cuts = special.ndtri(shares.cumsum()[:-1])
        heights = np.exp(-(cuts**2) / 2) / math.sqrt(2 * math.pi)
        means = -np.diff(heights, prepend=0, append=0) / shares
        means /= math.sqrt(shares @ means**2)
        scored[seen, j] = means[answers]
        series[:, j] = _hermite(cuts) @ (heights * np.diff(means))
    return scored, series


def _hermite(cuts: Array) -> Array:
    """``He_{k−1}/√k!`` at the ``cuts``. Times their density, it is a unit step's coefficient."""
    k = np.arange(1, _TERMS + 1)[:, None]
    return special.eval_hermitenorm(k - 1, cuts) / np.sqrt(special.factorial(k))


def behind(r: Array, series: Array, rows: Array) -> tuple[Array, Array]:
    """The ρ that give the scores the correlations ``r`` (p, p), and the derivatives ``dρ/dr``.

    Rare answers that never meet would give ρ = ±1. So ``r`` must also pay for Fisher's z of ρ, at
    about half a row of the ``rows`` (p, p) that each pair has.
    """
    kept = np.outer(series[0], series[0])
    price = (1 / kept**2 - 1) / (2 * rows)
    rho = np.clip(r, -LARGEST, LARGEST)
    for _ in range(_MOST_STEPS):
        value, slope = _mehler(rho, series)
        slope = np.maximum(slope, 0) + price / (1 - rho**2)
        step = np.clip((r - value - price * np.arctanh(rho)) / slope, -_LONGEST_STEP, _LONGEST_STEP)
        rho, last = np.clip(rho + step, -LARGEST, LARGEST), rho
        if np.abs(rho - last).max() < _SETTLED:
            break
    rho = np.where(kept == 1, r, rho)
    np.fill_diagonal(rho, 1.0)
    return rho, 1 / slope


def _mehler(rho: Array, series: Array) -> tuple[Array, Array]:
    """The sum and its derivative, by Horner's rule."""
    value, slope = np.zeros(rho.shape), np.zeros(rho.shape)
    for coefficients in series[::-1]:
        value += np.outer(coefficients, coefficients)
        slope = slope * rho + value
        value *= rho
    return value, slope
