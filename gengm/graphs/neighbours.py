"""The columns that a test of a pair holds fixed."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from gengm._support.parallel import progress
from gengm._support.types import Array, Indices, Mask
from gengm.graphs.sample import Sample, mean_of_pairs
from gengm.numerics.regression import log_determinant

LEFT = 1e-9  # A column with less variance left is a combination of those that are held fixed.
_FALSE = 0.5  # Neighbours that a column gets by chance. A missed one costs more than a false one.
_MOST = 50
# So few columns with so many rows for each are all held fixed, which costs next to no power.
_FEW_COLUMNS, _ROWS_FOR_EACH = 40, 20
# Dependent rows need fewer. A selection would follow their blocks, which the jackknife cannot see.
_DEPENDENT_FOR_EACH = 4


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Column ``a`` has the first ``degrees[a]`` entries of ``members[a]`` as its neighbours.

    They leave the share ``left[a]`` of its variance. ``gains`` has the evidence, as a χ², with
    which each entry of ``members`` was selected, and is 0 for any other.
    """

    members: Indices
    degrees: Indices
    left: Array
    gains: Array

    @classmethod
    def of(cls, sample: Sample) -> "Neighbours":
        """Each column's neighbours by forward selection, or all others if the rows allow."""
        p = sample.p
        if _holds_all_fixed(sample):
            return cls.stated(~np.eye(p, dtype=bool))
        R, rows = _guide(sample)
        most = max(min(sample.free_rows // 4, _MOST, p - 1), 1)
        members, gains = np.zeros((p, most), dtype=np.intp), np.zeros((p, most))
        degrees, left, share = np.zeros(p, dtype=np.intp), np.ones(p), _share(sample)
        for a in progress(range(p), "Finding neighbours"):
            chosen, evidence, left[a] = _forward(R, a, rows[a] * share, most)
            k = degrees[a] = len(chosen)
            members[a, :k], gains[a, :k] = chosen, evidence
        return cls(members, degrees, left, gains)

    @classmethod
    def stated(cls, supports: Mask) -> "Neighbours":
        """The neighbours that each row of ``supports`` marks. Fewer are taken to leave more."""
        degrees = supports.sum(axis=1)
        members = np.argsort(~supports, axis=1, kind="stable")[:, : degrees.max()].copy()
        return cls(members, degrees, 1 / (1 + degrees), np.zeros(members.shape))

    def least_p_values(self) -> tuple[Indices, Array]:
        """The selected pairs' places among all pairs, row by row, and a floor for their p-values.

        A later choice is made to suit the earlier ones, and so flatters them. They may claim only
        the evidence that they came in with, and what later ones add beyond any chance.
        """
        p, gains, (a, k) = len(self.members), self.gains, np.nonzero(self.gains)
        low, high = np.sort([a, self.members[a, k]], axis=0)
        sure = np.maximum(gains - 2 * _bar(p), 0)
        claims = gains + sure.sum(axis=1, keepdims=True) - sure.cumsum(axis=1)
        places, pair = np.unique(low * (2 * p - low - 3) // 2 + high - 1, return_inverse=True)
        ceilings = np.zeros(len(places))
        np.maximum.at(ceilings, pair, claims[a, k])
        return places, special.chdtrc(1, ceilings)


def _holds_all_fixed(sample: Sample) -> bool:
    rows, p = sample.worth.min(), sample.p
    if sample.blocks is not None and rows >= _DEPENDENT_FOR_EACH * p:
        return is_regular(sample.measured)
    return p <= _FEW_COLUMNS and rows >= _ROWS_FOR_EACH * p


def is_regular(R: Array) -> bool:
    """Whether every column has some variance left, given the others."""
    return log_determinant(R) > -math.inf


def _bar(p: int) -> float:
    return float(special.chdtri(1, _FALSE / p))


def _share(sample: Sample) -> float:
    """The share of the rows that the selection counts.

    Of dependent rows, some pairs have nearly all and others only `Sample.n`, so it lies between.
    """
    if sample.blocks is None:
        return 1 / sample.tails
    return math.sqrt(sample.n / mean_of_pairs(sample.worth)) / sample.tails


def _guide(sample: Sample) -> tuple[Array, Array]:
    """The correlations to select by, and the rows that each is worth.

    Those that were measured pair by pair contradict each other a little, which a search would
    exploit. The scores of items, and columns with zeros in their gaps, show the same neighbours.
    """
    measured = sample.measured  # This refuses a pair that has no rows.
    if sample.kind == "composition" or (sample.observed is None and sample.gain is None):
        return measured, sample.worth
    cells, free_share = sample.counts.diagonal(), sample.free_rows / len(sample.columns)
    return sample.columns.T @ sample.columns, np.outer(cells, cells) / sample.counts * free_share


def _forward(R: Array, a: int, rows: Array, most: int) -> tuple[list[int], Array, float]:
    """Add the column that says most of ``a``, for as long as it says more than chance would.

    This gives the columns, the evidence of each as it came in, and the variance that they leave.
    """
    chosen: list[int] = []
    bar = _bar(len(R))
    gains, factors = np.empty(most), np.empty((most, len(R)))
    shared, left = R[a].copy(), np.ones(len(R))
    while (k := len(chosen)) < most and left[a] > LEFT:
        squares = shared**2 / (np.maximum(left, LEFT) * left[a])
        # Only correlations that contradict each other can explain more than all.
        is_open = (left > LEFT) & (squares < 1 + LEFT)
        is_open[a] = False
        evidence = (k + 2.5 - rows) * np.log(np.maximum(1 - squares, LEFT))  # Bartlett's χ².
        b = int(np.argmax(np.where(is_open, evidence, 0.0)))
        if not is_open[b] or evidence[b] < bar:
            break
        factors[k] = (R[b] - factors[:k, b] @ factors[:k]) / np.sqrt(left[b])
        shared -= factors[k, a] * factors[k]
        left -= factors[k] ** 2
        gains[k] = evidence[b]
        chosen.append(b)
    return chosen, gains[: len(chosen)], left[a]
