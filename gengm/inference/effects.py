"""Whom each locus acts on: its total effect on every response, and its direct link to each.

These are small regressions on the loci, each on the rows where its response was observed.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gengm._support.types import Array, Indices
from gengm.data.covariates import unit_columns, without
from gengm.inference.influence import judge_correlation
from gengm.inference.kinship import Kinship
from gengm.inference.residuals import Responses, beyond, covariance_of, residuals_of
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
    q = Y.Y.shape[1]
    totals, links = [[Effect()] * loci.shape[1]] * q, [[Effect()] * loci.shape[1]] * q
    gaps = None if Y.precision is None else _Gaps(Y, loci)
    for pattern in Y.patterns:
        rows, fixed = pattern.rows, pattern.fixed
        among = kinship and kinship.among(rows, fixed)
        for i in pattern.responses:
            y, others = Y.Y[:, i], np.delete(Y.Y, i, axis=1) if gaps is None else gaps.others(i)
            totals[i] = _regress(y, loci, others[:, :0], rows, fixed, among)
            if q == 1:
                links[i] = totals[i]
            elif Y.few:
                doubt = 1.0 if gaps is None else gaps.doubt(i)
                links[i] = _regress(y, loci, others, rows, fixed, among, doubt)
    return totals, links


def _regress(
    y: Array,
    loci: Array,
    others: Array,
    rows: Indices,
    fixed: Array,
    kinship: Kinship | None,
    doubt: float = 1.0,
) -> list[Effect]:
    """Each locus given the rest. ``doubt`` is a factor on the variance of every slope."""
    columns, k = without(fixed, np.column_stack([y, loci, others])[rows]), loci.shape[1]
    if kinship is not None:
        columns = kinship.whiten(columns, kinship.share(columns[:, 0], columns[:, 1:]))
    given = np.hstack([fixed, beyond(fixed, columns[:, 1 + k :])])
    effects = []
    for j in range(k):
        basis = np.hstack([given, beyond(given, np.delete(columns[:, 1 : 1 + k], j, axis=1))])
        pair, lengths = unit_columns(without(basis, columns[:, [0, 1 + j]]), centre=False)
        (u, v), free = pair.T.copy(), len(rows) - basis.shape[1]
        if free < 3 or lengths.min() ** 2 <= DEPENDENT:
            effects.append(Effect())
            continue
        r, verdict = float(np.clip(u @ v, -1, 1)), np.zeros(4)
        t = r * np.sqrt((free - 1) / max(1 - r**2, DEPENDENT) / doubt)
        left = 1 - np.einsum("ij,ij->i", basis, basis)
        gain = np.divide(1, left, out=np.zeros_like(left), where=left > 1e-7)
        judge_correlation(u, v, gain, free - 2, np.empty_like(u), verdict)
        decisive = (int(rows[int(verdict[1])]), verdict[3]) if verdict[0] else (-1, np.nan)
        p_value = 2 * special.stdtr(free - 1, -abs(t))
        effects.append(Effect(r, r * lengths[0] / lengths[1], p_value, *decisive))
    return effects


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

    def others(self, i: int) -> Array:
        """The responses other than ``i``, with no gaps: (n, q − 1)."""
        rest = np.arange(len(self.covariance)) != i
        precision = np.linalg.inv(self.covariance[np.ix_(rest, rest)])
        filled = complete(self.residuals[:, rest], precision, np.ones(len(self.means)))
        return self.means[:, rest] + filled.residuals

    def doubt(self, i: int) -> float:
        """The factor by which the error of those expectations raises a link's variance.

        Response ``j``, with the slope ``b``, is filled in ``m`` of the ``n`` tested rows from a fit
        to ``n_j`` rows. That adds ``b²·var(j)·m²/(n·n_j)`` to the residual variance.
        """
        missing, precision = np.isnan(self.residuals), np.linalg.inv(self.covariance)
        tested = missing[~missing[:, i]]
        shares = tested.sum(axis=0) ** 2 / (len(tested) * (~missing).sum(axis=0))
        return 1 + shares @ (precision[i] ** 2 * self.covariance.diagonal()) / precision[i, i]
