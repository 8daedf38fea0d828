"""A permutation test of whether groups of rows have the same graph, and where they do not.

Each group is standardised, and each column is regressed on its neighbours in the pooled graph. The
residuals' correlation then moves as the pair's partial correlation does, also when p > n. The
evidence on a pair is the spread of its Fisher's z between the groups.
"""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special, stats

from gengm._support.checks import as_count
from gengm._support.errors import Refusal
from gengm._support.parallel import progress
from gengm._support.threads import one_thread
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import labels, listed, quote
from gengm.graphs.account import varies
from gengm.graphs.exchange import Exchange
from gengm.graphs.observations import Observations
from gengm.graphs.pairs import Pairs
from gengm.graphs.sample import Sample, mean_of_pairs
from gengm.graphs.sums import Sums
from gengm.inference.support import fresh_generator
from gengm.numerics.box_lasso import lassos
from gengm.solvers.columns.closed_form import regressions
from gengm.solvers.columns.components import pairs

MOST_COLUMNS = 2000  # Each permutation forms every group's correlations.
_FEWEST_ROWS = 8
_TINY = 1e-9
_NEAR_ONE = 0.9999  # Beyond this, Fisher's z would be the rounding of single precision.


@dataclass(frozen=True, eq=False)
class DifferenceTest:
    """The outcome of `difference_test`.

    Attributes
    ----------
    p_value : float
        Small when the groups' graphs differ anywhere, even if no single edge stands out.
    edges : DataFrame
        The pairs with any evidence of a difference, strongest first: ``source``, ``target``, each
        group's partial correlation as ``weight_<label>``, and ``adjusted_p_value``. That of every
        other pair is 1. To keep those below 0.05 risks any false one with a chance of about 5%.
    sizes : dict
        The number of rows in each group, by its label.
    """

    p_value: float
    edges: pd.DataFrame = field(repr=False)
    sizes: dict[Any, int]


def difference_test(
    X: Any,
    by: Any,
    *,
    covariates: Any = None,
    groups: Any = None,
    kind: str = "auto",
    nonparanormal: bool = False,
    n_permutations: int = 999,
    random_state: Any = 0,
) -> DifferenceTest:
    """Test that two or more groups of rows have the same partial correlations.

    The groups may differ in size, and in the mean and scale of each column. Cells may be
    missing, and there may be more columns than rows. A column that is constant in a group is left
    out, with a warning.

    Parameters
    ----------
    X : array or data frame, (n, p)
    by : column of ``X``, or array (n,)
        Each row's group.
    covariates : columns of ``X``, or a table with the same rows, optional
        They are regressed out within each group, and may be categories.
    groups : column of ``X``, or array (n,), optional
        Each row's subject. Whole subjects are permuted, and one with rows in several groups has
        those permuted among them. Without it, adjacent rows that are alike stay together.
    kind : str
        As for every `GraphEstimator`.
    nonparanormal : bool
        Test the normal scores of the ranks within each group.
    n_permutations : int
        No p-value is below ``1/(n_permutations + 1)``.
    random_state : int, Generator or None
    """
    count, rng = as_count(n_permutations, "n_permutations", 19), fresh_generator(random_state)
    data = Observations.of(X, covariates, by, groups, kind)
    if (p := data.values.shape[1]) > MOST_COLUMNS:
        raise Refusal(
            f"difference_test takes up to {MOST_COLUMNS:,} columns, but X has {p:,}. Use fewer."
        )
    if len(found := data.groups()) < 2:
        raise Refusal(f"by must part the rows into groups, but its only label is {listed(found)}.")
    kept = _varying_in_all(data)
    nodes = pd.Index(labels(data.names, p))[kept]
    exchange = Exchange.of(
        data if len(kept) == p else data.columns(kept), nonparanormal, _FEWEST_ROWS
    )
    with one_thread():
        judge = _Judge.of(exchange)
        observed = judge.evidence(exchange.groups, exchange.samples)
        # Few subjects often fall into their true groups again, which must tie with the data.
        drawn = (
            observed if exchange.is_true(groups) else judge.evidence(groups)
            for groups in progress(exchange.shuffles(count, rng), "Permuting", count)
        )
        peaks = np.array([judge.peaks(observed), *map(judge.peaks, drawn)])
        # The p-value that each permutation would get from each of the four kinds of peak.
        shares = stats.rankdata(-peaks, "max", axis=0) / len(peaks)
        a, b, adjusted = _candidates(observed[0], judge.graph, peaks, shares)
        weights, confirmed = _confirm(exchange.samples, a, b)
    overall = (1 / shares).sum(axis=1)
    table = pd.DataFrame(
        {"source": nodes[a], "target": nodes[b]}
        | {f"weight_{label}": values for label, values in zip(found, weights, strict=True)}
        | {"adjusted_p_value": np.maximum(adjusted, np.minimum(confirmed * len(a), 1.0))}
    )
    table = table.iloc[np.lexsort((confirmed, table["adjusted_p_value"]))]
    return DifferenceTest(
        p_value=float(np.mean(overall >= overall[0])),
        edges=table[table["adjusted_p_value"] < 1].reset_index(drop=True),
        sizes={label: len(rows) for label, rows in found.items()},
    )


def _varying_in_all(data: Observations) -> Indices:
    """The columns that vary in every group. The others get a warning."""
    is_kept = np.ones(data.values.shape[1], dtype=bool)
    for label, rows in data.groups().items():
        if len(rows) < _FEWEST_ROWS:  # Such a group is refused for its size.
            continue
        flat = np.flatnonzero(~varies(data.values[rows]))
        is_kept[flat] = False
        if flat.size:
            cause = f"Column {quote(data.names, flat)} does not vary in group {label!r}"
            if is_kept.sum() < 2:
                raise Refusal(f"{cause}, which leaves no pair to compare.")
            warnings.warn(f"{cause}, so the groups are compared without it.", stacklevel=3)
    return np.flatnonzero(is_kept)


class _Scores(NamedTuple):
    """One group's Fisher's ``z`` of each pair, and its ``variance`` if the rows were Gaussian.

    ``tails`` is the mean square of two columns' product, by which that variance grows.
    """

    z: Array
    variance: Array
    tails: float


@dataclass(frozen=True, eq=False)
class _Judge:
    """The ``rows`` that are exchanged, with their ``pooled`` sample and its ``graph``.

    ``residuals`` (p, p) takes from each column its regression on its neighbours in that graph.
    ``likeness`` is what two rows of one block add to the variance of a correlation.
    """

    pooled: Sample
    rows: Array
    graph: Mask
    residuals: sparse.csr_array
    likeness: float

    @classmethod
    def of(cls, exchange: Exchange) -> "_Judge":
        pooled = exchange.pooled
        R, p = pooled.correlation, pooled.p
        B, penalties = np.zeros((p, p)), np.full(p, math.sqrt(2 * math.log(p) / pooled.n))
        lassos(R, 0, penalties, True, B, np.empty(p * p))
        graph = (B != 0) | (B.T != 0)
        residuals = sparse.csr_array(np.eye(p) - regressions(R, graph)[0])
        likeness = 0.0
        if pooled.blocks is not None:
            inflation = max(mean_of_pairs(pooled.worth) / pooled.n, 1)
            likeness = (inflation - 1) / max(_companions(pooled.blocks), _TINY)
        return cls(pooled, exchange.rows, graph, residuals, likeness)

    def evidence(self, groups: Indices, samples: list[Sample] | None = None) -> list[Array]:
        """Every pair's χ² of the residuals, and that of the columns, if the rows had these groups.

        The true groups come with their own ``samples``.
        """
        parts = [np.flatnonzero(groups == k) for k in range(groups.max() + 1)]
        scores = [
            self._scores(part, samples[k] if samples else None) for k, part in enumerate(parts)
        ]
        return [_evidence(kind, [*map(len, parts)]) for kind in zip(*scores, strict=True)]

    def peaks(self, evidence: list[Array]) -> list[float]:
        """The largest of each kind of evidence on the pooled graph's edges and off them.

        The edges are few, so a smaller difference stands out among them.
        """
        return [float((each * on).max()) for each in evidence for on in (self.graph, ~self.graph)]

    def _scores(self, part: Indices, sample: Sample | None) -> tuple[_Scores, _Scores]:
        """Those of the residuals and of the columns, for the rows ``part``."""
        rows, A, source = self.rows[part], self.residuals, sample or self.pooled
        sums = Sums.of(rows)
        own = sums.correlation()
        own[np.isnan(own)] = 0.0
        R = self.pooled.moved(own) if sample is None else sample.measured
        inflation = 1.0
        if self.pooled.blocks is not None:
            inflation += self.likeness * _companions(self.pooled.blocks[part])
        free = len(part) if sample is None else sample.free_rows
        least = np.float32(inflation / max(free - 3, 1))
        left = A @ (A @ R).T
        spread = np.where(left.diagonal() > _TINY, left.diagonal(), np.inf)
        units = np.outer(spread, spread)
        variance = of_residuals = np.array(least)
        if self.pooled.observed is not None or source.gain is not None:
            gain = 1 if source.gain is None else source.gain
            variance = least * np.maximum(gain**2 * len(part) / np.maximum(sums.counts, _TINY), 1)
            excess = (
                np.broadcast_to(variance, R.shape) - least
            )  # That of every entry which a residual is made of.
            np.fill_diagonal(excess, 0.0)
            of_residuals = least + A**2 @ (A**2 @ excess).T / units
        is_seen = None if self.pooled.observed is None else 1.0 - np.isnan(rows)
        rows = rows if is_seen is None else np.nan_to_num(rows)
        residuals = (A @ rows.T).T
        return (
            _Scores(_fisher(left / np.sqrt(units)), of_residuals, _tails(residuals, is_seen)),
            _Scores(_fisher(R), variance, _tails(rows, is_seen)),
        )


def _companions(blocks: Indices) -> float:
    """The number of further rows in a block of the mean size."""
    return len(blocks) / len(np.unique(blocks)) - 1


def _tails(rows: Array, is_seen: Array | None) -> float:
    """The mean square of the product of two cells in one row, once the columns are standardised.

    ``is_seen`` has zeros at the missing cells, if there are any.
    """
    (n, p), ones = rows.shape, np.ones(len(rows))
    if is_seen is None:
        counts, cells = np.full(p, n), np.full(n, p)
        squares = (rows - ones @ rows / n) ** 2
    else:
        counts, cells = np.maximum(ones @ is_seen, 1), is_seen.sum(axis=1)
        squares = (rows - ones @ (rows * is_seen) / counts) ** 2 * is_seen
    squares /= ones @ squares / counts + _TINY
    sums = squares @ np.ones(p)
    return float((sums @ sums - np.vdot(squares, squares)) / max(cells @ (cells - 1), 1))


def _fisher(r: Array) -> Array:
    r = np.clip(r.astype(np.float32), -_NEAR_ONE, _NEAR_ONE)
    return np.log((1 + r) / (1 - r)) / 2  # Several times as fast as arctanh.


def _evidence(groups: tuple[_Scores, ...], sizes: list[int]) -> Array:
    """Every pair's χ² between the ``groups``."""
    # A group with heavy tails is trusted less, but one with light tails no more, since few rows
    # understate them.
    usual = float(np.average([group.tails for group in groups], weights=sizes)) + _TINY
    weights = [1 / (group.variance * max(group.tails, usual)) for group in groups]
    found = _spread([group.z for group in groups], weights)
    np.fill_diagonal(found, 0.0)
    return found


def _spread(scores: Any, weights: Any) -> Array:
    """The weighted sum of squares of the groups' ``scores`` about their weighted mean."""
    mean, weight, total = scores[0], weights[0], 0.0
    for score, own in zip(scores[1:], weights[1:], strict=True):
        step, share = score - mean, own / (weight + own)
        mean, weight, total = mean + share * step, weight + own, total + share * weight * step**2
    return np.asarray(total)


def _candidates(
    evidence: Array, graph: Mask, peaks: Array, shares: Array
) -> tuple[Indices, Indices, Array]:
    """The pairs that beat some permutation's peaks, with Westfall and Young's adjusted p-values."""
    beaten = [np.searchsorted(np.sort(peaks[:, kind]), evidence) for kind in (0, 1)]
    own = (len(peaks) - np.where(graph, *beaten)) / len(peaks)
    least = np.sort(shares[:, :2].min(axis=1))
    adjusted = np.searchsorted(least, own, side="right") / len(peaks)
    a, b = pairs(np.triu(adjusted < 1, 1))
    return a, b, adjusted[a, b]


def _confirm(samples: list[Sample], a: Indices, b: Indices) -> tuple[list[Array], Array]:
    """Each group's own partial correlation of each pair, and the p-value of their being equal.

    With pooled slopes, a large difference in one edge shows a little in those around it.
    """
    found = [Pairs.of(sample, a, b) for sample in samples]
    weights = [own.weight for own in found]
    spread = _spread(np.arctanh(weights), [own.error**-2 + _TINY for own in found])
    return weights, special.chdtrc(len(samples) - 1, spread)
