"""How far to trust a prediction. Both classes hold plain arrays, and need no estimator."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from gengm._support.checks import check_between
from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.scaling import Columns

MOST_QUANTILES = 200
# A fit leans on axes far down the list, and only off all of those does a little noise stand out.
MOST_AXES = 40
# A row is outside at these multiples of the leverage and the distance that 95% of held-out rows
# stay below. Both mean twice as far, since leverage is a square.
MARGINS = np.array([4.0, 2.0])
# Below this many standard deviations, a direction or a distance is rounding.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Intervals:
    """Cross-conformal intervals: a prediction, give or take a quantile of the held-out errors.

    Attributes
    ----------
    quantiles : array of shape (k, q)
        Each response's absolute errors at the shares 1/k, 2/k, …, 1 of their ranks, rounded up.
    counts : array of shape (q,)
        The number of errors behind each column.
    """

    quantiles: Array
    counts: Array

    @classmethod
    def of(cls, residuals: Array) -> "Intervals":
        """Summarise held-out ``residuals`` (m, q), which are NaN where a response is missing."""
        counts, k = (~np.isnan(residuals)).sum(axis=0), min(len(residuals), MOST_QUANTILES)
        ranks = -(-np.arange(1, k + 1)[:, None] * counts // k)
        ordered = np.nan_to_num(np.sort(np.abs(residuals), axis=0))
        return cls(np.take_along_axis(ordered, ranks - 1, axis=0), counts.astype(np.float64))

    def around(self, predictions: Array, level: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper ends, shaped like ``predictions``: (n, q), or (n,) if q is 1."""
        check_between(level, "level", 0, 1)
        ranks = np.ceil((self.counts + 1) * level - 1e-9).clip(1)
        if (ranks > self.counts).any():
            m = int(self.counts.min())
            raise Refusal(
                f"{m} held-out rows support a level of at most {m}/{m + 1}, not {level}. Lower "
                "the level, or fit more rows."
            )
        at = ((ranks - 1) * len(self.quantiles) // self.counts).astype(np.intp)
        widths = self.quantiles[at, np.arange(len(at))]
        return predictions - widths, predictions + widths


@dataclass(frozen=True, eq=False)
class Domain:
    """Where the training rows lie: along their main axes, and how far off them.

    Attributes
    ----------
    mean, scale : arrays of shape (p,)
    axes : array of shape (k, p)
        The principal axes of the standardised rows.
    variances : array of shape (k,)
        The sum of the training rows' squares along each axis.
    limits : array of shape (2,)
        The leverage and the distance beyond which a row is outside.
    """

    mean: Array
    scale: Array
    axes: Array
    variances: Array
    limits: Array

    @classmethod
    def of(cls, X: Array) -> "Domain":
        """Describe the rows ``X`` (n, p).

        A row lies closer to axes that it has helped to fit than a new row would. So the limits
        come from rows that were held out, a fifth at a time.
        """
        columns, n = Columns.of(X), len(X)
        Z, folds = columns.values, np.random.default_rng(0).permutation(n) % 5
        count = min(MOST_AXES, X.shape[1], max(n // 3, 1))
        held_out = []
        for k in np.unique(folds):
            centre = Z[folds != k].mean(axis=0)
            held_out.append(
                _measures(Z[folds == k] - centre, *_axes(Z[folds != k] - centre, count))
            )
        usual = np.quantile(np.vstack(held_out), 0.95, axis=0)
        limits = np.maximum(MARGINS * usual, NEGLIGIBLE)
        return cls(columns.mean, columns.scale, *_axes(Z, count), limits)

    def diagnose(self, X: Array) -> pd.DataFrame:
        """The columns ``leverage``, ``distance`` and ``outside``, for the rows ``X`` (n, p)."""
        measures = _measures((X - self.mean) / self.scale, self.axes, self.variances)
        table = pd.DataFrame(measures, columns=["leverage", "distance"])
        return table.assign(outside=~(measures <= self.limits).all(axis=1))


def _axes(Z: Array, count: int) -> tuple[Array, Array]:
    _, lengths, axes = randomized_svd(Z, count, n_iter=2, random_state=0)
    real = lengths > NEGLIGIBLE * np.sqrt(len(Z))
    return axes[real], lengths[real] ** 2


def _measures(Z: Array, axes: Array, variances: Array) -> Array:
    """The hat value along ``axes``, and the root mean square of what they leave: shape (n, 2)."""
    scores = Z @ axes.T
    distance = np.sqrt(((Z - scores @ axes) ** 2).mean(axis=1))
    return np.column_stack([(scores**2 / variances).sum(axis=1), distance])
