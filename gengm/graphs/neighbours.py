"""The columns that a test of a pair holds fixed."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gengm._support.parallel import progress
from gengm._support.types import Array, Indices, Mask
from gengm.graphs.sample import Sample

LEFT = 1e-9  # A column with less variance left is a combination of those that are held fixed.
_FALSE = 0.5  # Neighbours that a column gets by chance. A missed one costs more than a false one.
_MOST = 50
# So few columns with so many rows for each are all held fixed, which costs next to no power.
_FEW_COLUMNS, _ROWS_FOR_EACH = 40, 20


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Column ``a`` has the first ``degrees[a]`` entries of ``members[a]`` as its neighbours.

    They leave the share ``left[a]`` of its variance. ``ceilings`` has the most evidence, as a χ²,
    that each entry of ``members`` can claim. It is 0 for those that were not selected.
    """

    members: Indices
    degrees: Indices
    left: Array
    ceilings: Array

    @classmethod
    def of(cls, sample: Sample) -> "Neighbours":
        """Each column's neighbours by forward selection, or all others if the rows allow."""
        p, (R, rows) = sample.p, _guide(sample)
        if p <= _FEW_COLUMNS and min(sample.n, sample.worth.min()) >= _ROWS_FOR_EACH * p:
            return cls.stated(~np.eye(p, dtype=bool))
        most = max(min(sample.free_rows // 4, _MOST, p - 1), 1)
        members, ceilings = np.zeros((p, most), dtype=np.intp), np.zeros((p, most))
        degrees, left, bar = np.zeros(p, dtype=np.intp), np.ones(p), special.chdtri(1, _FALSE / p)
        for a in progress(range(p), "Finding neighbours"):
            chosen, gains, left[a] = _forward(R, a, rows[a] / sample.tails, bar, most)
            # A later choice is made to suit the earlier ones, and so flatters them. They keep the
            # evidence that they came in with, and what later ones add beyond any chance.
            sure = np.maximum(gains - 2 * bar, 0)
            k = degrees[a] = len(chosen)
            members[a, :k], ceilings[a, :k] = chosen, gains + sure.sum() - sure.cumsum()
        return cls(members, degrees, left, ceilings)

    @classmethod
    def stated(cls, supports: Mask) -> "Neighbours":
        """The neighbours that each row of ``supports`` marks. Fewer are taken to leave more."""
        degrees = supports.sum(axis=1)
        members = np.argsort(~supports, axis=1, kind="stable")[:, : degrees.max()].copy()
        return cls(members, degrees, 1 / (1 + degrees), np.zeros(members.shape))

    def least_p_values(self) -> tuple[Indices, Array]:
        """The selected pairs' places above the diagonal, row by row, and a floor for each one."""
        p, (a, k) = len(self.members), np.nonzero(self.ceilings)
        low, high = np.sort([a, self.members[a, k]], axis=0)
        places, pair = np.unique(low * (2 * p - low - 3) // 2 + high - 1, return_inverse=True)
        ceilings = np.zeros(len(places))
        np.maximum.at(ceilings, pair, self.ceilings[a, k])
        return places, special.chdtrc(1, ceilings)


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


def _forward(
    R: Array, a: int, rows: Array, bar: float, most: int
) -> tuple[list[int], Array, float]:
    """Add the column that says most of ``a``, for as long as its evidence passes the ``bar``.

    This gives the columns, the evidence of each as it came in, and the variance that they leave.
    """
    chosen: list[int] = []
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
