"""Whom each locus acts on: its total effect on every response, and its direct link to each.

These are small regressions on the loci, each on the rows where its response was observed.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gengm._support.types import Array
from gengm.data.covariates import without
from gengm.inference.influence import judge_correlation
from gengm.inference.kinship import Kinship
from gengm.inference.residuals import Pattern, Responses, covariance_of, residuals_of
from gengm.numerics.gaussian import complete
from gengm.numerics.regression import DEPENDENT


@dataclass(frozen=True)
class Effect:
    """One locus in one regression, given the other loci. It is NaN where nothing can be tested.

    ``row`` decides the ``correlation``, which is ``without_row`` without it; or else it is −1.
    """

    correlation: float = np.nan
    slope: float = np.nan
    p_value: float = np.nan
    row: int = -1
    without_row: float = np.nan


def effects_of(
    Y: Responses, loci: Array, kinship: Kinship | None
) -> tuple[list[list[Effect]], list[list[Effect]]]:
    """The total effects and the direct links of ``loci`` (n, k), by response and then by locus."""
    q, k = Y.Y.shape[1], loci.shape[1]
    totals, links = [[Effect()] * k] * q, [[Effect()] * k] * q
    gaps = None if Y.precision is None else _Gaps(Y, loci)
    for pattern in Y.patterns:
        among, whole = kinship and kinship.among(pattern.rows, pattern.fixed), None
        for i in pattern.responses:
            totals[i] = _Regressions(np.hstack([loci, Y.Y[:, [i]]]), pattern, among, k).of(k, k)
            if q > 1 and Y.few:
                if whole is None or gaps or among:  # Otherwise one inverse serves every response.
                    filled = Y.Y if gaps is None else gaps.filled(i)
                    whole = _Regressions(np.hstack([loci, filled]), pattern, among, k + i)
                links[i] = whole.of(k + i, k, 1.0 if gaps is None else gaps.doubt(i))
    return totals, totals if q == 1 else links


class _Regressions:
    """Each of some columns on all the others and the covariates, on a pattern's rows.

    They come from ``P``, the inverse of the columns' moments, whose ridge lets collinear columns
    through. With ``kinship``, the rows are whitened as the regression of column ``target`` needs.
    """

    def __init__(
        self, columns: Array, pattern: Pattern, kinship: Kinship | None, target: int
    ) -> None:
        columns = without(pattern.fixed, columns[pattern.rows])
        if kinship is not None:
            share = kinship.share(columns[:, target], np.delete(columns, target, axis=1))
            columns = kinship.whiten(columns, share)
        left, values, right = np.linalg.svd(columns, full_matrices=len(columns) < columns.shape[1])
        squares = np.pad(values**2, (0, len(right) - len(values)))
        self.P = right.T / (squares + DEPENDENT) @ right
        self.duals, self.rows = self.P @ columns.T, pattern.rows
        basis = np.hstack([pattern.fixed, left[:, values**2 > DEPENDENT]])
        self.leverage, self.free = np.sum(basis**2, axis=1), len(basis) - basis.shape[1]

    def of(self, target: int, count: int, doubt: float = 1.0) -> list[Effect]:
        """The first ``count`` columns' effects on ``target``. ``doubt`` scales their variances."""
        return [self._effect([target, j], doubt) for j in range(count)]

    def _effect(self, pair: list[int], doubt: float) -> Effect:
        moments = np.linalg.inv(self.P[np.ix_(pair, pair)])  # Of the pair, given all the rest.
        if self.free < 2 or moments.diagonal().min() < 100 * DEPENDENT:
            return Effect()
        lengths = np.sqrt(moments.diagonal())
        y, x = moments @ self.duals[pair] / lengths[:, None]
        r = float(np.clip(moments[0, 1] / lengths.prod(), -1, 1))
        unexplained, verdict = max(1 - r**2, DEPENDENT), np.zeros(4)
        p_value = 2 * special.stdtr(self.free, -abs(r) * np.sqrt(self.free / unexplained / doubt))
        left = 1 - self.leverage + x**2 + (y - r * x) ** 2 / unexplained  # The pair's is taken off.
        gain = np.divide(1, left, out=np.zeros_like(left), where=left > 1e-7)
        judge_correlation(x, y, gain, self.free - 1, np.empty_like(x), verdict)
        decisive = (int(self.rows[int(verdict[1])]), verdict[3]) if verdict[0] else (-1, np.nan)
        return Effect(r, moments[0, 1] / moments[1, 1], p_value, *decisive)


class _Gaps:
    """Stand-ins for the missing cells of the responses that are held fixed.

    A mean would let a locus's effect on the missing response pass for a direct link to the tested
    one. So a cell gets its expectation given the loci and the row's other responses, leaving out
    the one that is tested.
    """

    def __init__(self, Y: Responses, loci: Array) -> None:
        self.residuals = residuals_of(Y.Y, Y.patterns, loci)
        self.covariance = covariance_of(self.residuals)
        self.means, design = np.empty_like(Y.Y), np.hstack([Y.fixed, loci])
        for pattern in Y.patterns:
            values = Y.Y[np.ix_(pattern.rows, pattern.responses)]
            slopes = np.linalg.lstsq(design[pattern.rows], values, rcond=DEPENDENT**0.5)[0]
            self.means[:, pattern.responses] = design @ slopes

    def filled(self, i: int) -> Array:
        """The responses (n, q), with gaps left only in response ``i``."""
        residuals, rest = self.residuals.copy(), np.arange(len(self.covariance)) != i
        precision = np.linalg.inv(self.covariance[np.ix_(rest, rest)])
        residuals[:, rest] = complete(residuals[:, rest], precision, np.ones(len(residuals)))[0]
        return self.means + residuals

    def doubt(self, i: int) -> float:
        """The factor by which the error of those expectations raises a link's variance.

        Response ``j``, with the slope ``b``, is filled in ``m`` of the ``n`` tested rows from a fit
        to ``n_j`` rows. That adds ``b²·var(j)·m²/(n·n_j)`` to the residual variance.
        """
        missing, precision = np.isnan(self.residuals), np.linalg.inv(self.covariance)
        tested = missing[~missing[:, i]]
        shares = tested.sum(axis=0) ** 2 / (len(tested) * (~missing).sum(axis=0))
        return 1 + shares @ (precision[i] ** 2 * self.covariance.diagonal()) / precision[i, i]
