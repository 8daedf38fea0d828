"""What keeps Fisher's test valid when the residuals are skewed or heavy-tailed.

The test needs only one side of a correlation to be Gaussian. Where both have outliers, two that
share a row by chance look like a strong dependence. Normal scores make one side Gaussian again.
"""

import numpy as np
from scipy import special, stats

from gengm._support.filters import filtered
from gengm._support.types import Array, Mask
from gengm.numerics.regression import DEPENDENT

# The level of each check. It is low, so that Gaussian residuals nearly always keep Fisher's test.
DOUBT = 0.004
LEAST_ROWS = 8  # D'Agostino's approximation holds from here on.


def far_from_gaussian(residuals: Array) -> Mask:
    """Which columns of ``residuals`` (n, m) are clearly skewed or heavy-tailed.

    All are, if they are so taken together: with few rows, no single column shows it.
    """
    far = np.zeros(residuals.shape[1], bool)
    varying = len(residuals) * residuals.var(axis=0) > DEPENDENT
    if len(residuals) < LEAST_ROWS or not varying.any():
        return far
    with filtered(UserWarning):  # Of few rows.
        skew = stats.skewtest(residuals[:, varying]).statistic
        tails = stats.kurtosistest(residuals[:, varying]).statistic
    each = np.minimum(special.chdtrc(1, skew**2), special.ndtr(-tails))
    m = len(each)
    together = min(special.chdtrc(m, skew @ skew), special.ndtr(-tails.sum() / m**0.5))
    far[varying] = (each < DOUBT) | (together < DOUBT**2)  # Stricter, as columns are correlated.
    return far


def untied_scores(residuals: Array, rng: np.random.Generator) -> Array:
    """Gaussian quantiles in the order of ``residuals``, whose length is 1.

    Ties are broken at random: a column that is mostly zeros would otherwise stay skewed.
    """
    n = len(residuals)
    order = np.lexsort((rng.random(n), residuals.round(12)))
    return special.ndtri((order.argsort() + 1) / (n + 1))
