"""A permutation test of whether groups of rows have the same graph, and where they do not.

Each group is standardised, and each column is regressed on its neighbours in the pooled graph. The
residuals' correlation then moves as the pair's partial correlation does, also when p > n. The
evidence on a pair is the spread of its Fisher's z between the groups.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from gengm._support.checks import as_count
from gengm._support.errors import Refusal
from gengm._support.parallel import progress
from gengm._support.threads import one_thread
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import labels, listed
from gengm.graphs.observations import Observations
from gengm.graphs.sample import Sample, group_samples
from gengm.inference.support import fresh_generator
from gengm.numerics.box_lasso import lassos
from gengm.numerics.regression import DEPENDENT, eliminate
from gengm.solvers.columns.closed_form import regressions
from gengm.solvers.columns.components import pairs

MOST_COLUMNS = 2000  # Each permutation forms every group's correlations.
_FEWEST_ROWS = 8
_BATCH = 500_000  # The cells that are permuted at a time.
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
    nonparanormal: bool = False,
    n_permutations: int = 999,
    random_state: Any = 0,
) -> DifferenceTest:
    """Test that two or more groups of rows have the same partial correlations.

    The groups may differ in size, and in the mean and scale of each column. Their rows must be
    different subjects. There may be more columns than rows.

    Parameters
    ----------
    X : array or data frame, (n, p)
    by : column of ``X``, or array (n,)
        Each row's group.
    covariates : columns of ``X``, or a table with the same rows, optional
        They are regressed out within each group, and may be categories.
    nonparanormal : bool
        Test the normal scores of the ranks within each group.
    n_permutations : int
        No p-value is below ``1/(n_permutations + 1)``.
    random_state : int, Generator or None
    """
    count, rng = as_count(n_permutations, "n_permutations", 19), fresh_generator(random_state)
    data = Observations.of(X, covariates, by)
    if (p := data.values.shape[1]) > MOST_COLUMNS:
        raise Refusal(
            f"difference_test takes up to {MOST_COLUMNS:,} columns, but X has {p:,}. Use fewer."
        )
    if len(found := data.groups()) < 2:
        raise Refusal(f"by must part the rows into groups, but its only label is {listed(found)}.")
    samples = group_samples(data, nonparanormal, least=_FEWEST_ROWS)
    with one_thread():
        pooled = _Pooled.of(list(samples.values()))
        worth = np.array([sample.n for sample in samples.values()])
        observed = pooled.evidence(np.arange(len(pooled.rows))[None], worth)
        peaks = np.vstack([pooled.peaks(observed), *pooled.permuted_peaks(count, rng)])
        # The p-value that each permutation would get from each of the four kinds of peak.
        shares = stats.rankdata(-peaks, "max", axis=0) / len(peaks)
        a, b, adjusted = _candidates(observed[0][0], pooled.graph, peaks, shares)
        weights, confirmed = _confirm(list(samples.values()), pooled.slopes, a, b)
    nodes, overall = pd.Index(labels(data.names, p)), (1 / shares).sum(axis=1)
    table = pd.DataFrame(
        {"source": nodes[a], "target": nodes[b]}
        | {f"weight_{label}": values for label, values in zip(samples, weights, strict=True)}
        | {"adjusted_p_value": np.maximum(adjusted, np.minimum(confirmed * len(a), 1.0))}
    )
    table = table.iloc[np.lexsort((confirmed, table["adjusted_p_value"]))]
    return DifferenceTest(
        p_value=float(np.mean(overall >= overall[0])),
        edges=table[table["adjusted_p_value"] < 1].reset_index(drop=True),
        sizes={label: len(rows) for label, rows in found.items()},
    )


@dataclass(frozen=True, eq=False)
class _Pooled:
    """All groups' standardised ``rows``, their ``graph``, and each column's ``slopes`` on it."""

    rows: Array
    sizes: Indices
    graph: Mask
    slopes: Array

    @classmethod
    def of(cls, samples: list[Sample]) -> "_Pooled":
        rows = np.vstack([sample.standardised for sample in samples])
        (n, p), sizes = rows.shape, np.array([len(sample.columns) for sample in samples])
        R, B = rows.T @ rows / n, np.zeros((p, p))
        lassos(R, 0, np.full(p, math.sqrt(2 * math.log(p) / n)), True, B, np.empty(p * p))
        graph = (B != 0) | (B.T != 0)
        return cls(rows.astype(np.float32), sizes, graph, regressions(R, graph)[0])

    def evidence(self, orders: Indices, worth: Indices) -> tuple[Array, Array]:
        """For each order of the rows, every pair's χ² of the residuals and of the columns.

        The groups take the rows in turn, and count as ``worth`` rows each.
        """
        parts = np.split(orders, self.sizes.cumsum()[:-1], axis=1)
        groups = [_standardised(self.rows[part]) for part in parts]
        slopes = self.slopes.T.astype(np.float32)
        residuals = [_standardised(group - group @ slopes) for group in groups]
        return _evidence(residuals, worth), _evidence(groups, worth)

    def peaks(self, evidence: tuple[Array, Array]) -> Array:
        """The largest of each kind of evidence on the pooled graph's edges and off them, (·, 4).

        The edges are few, so a smaller difference stands out among them.
        """
        found = []
        for values in evidence:
            found += [
                values[:, self.graph].max(axis=1, initial=0),
                (values * ~self.graph).max((1, 2)),
            ]
        return np.column_stack(found)

    def permuted_peaks(self, count: int, rng: np.random.Generator) -> list[Array]:
        """The `peaks` of ``count`` random orders, in batches."""
        (n, p), found = self.rows.shape, []
        step = 1 + _BATCH // (p * max(n, p))
        for first in progress(range(0, count, step), "Permuting rows"):
            orders = rng.permuted(np.tile(np.arange(n), (min(step, count - first), 1)), axis=1)
            found.append(self.peaks(self.evidence(orders, self.sizes)))
        return found


def _standardised(rows: Array) -> Array:
    """Each table of a stack (·, n, p) with columns of variance 1, or 0 if they are flat."""
    ones = np.full((1, rows.shape[1]), 1 / rows.shape[1], dtype=rows.dtype)
    centred = rows - ones @ rows
    centred /= np.sqrt(ones @ centred**2 + 1e-9)
    return centred


def _evidence(groups: list[Array], worth: Indices) -> Array:
    """Every pair's χ² for each permutation of the ``groups``, which are stacks (·, n_k, p)."""
    p, sizes = groups[0].shape[2], [group.shape[1] for group in groups]
    # Correlations vary as much as the products of two columns do. A group with heavy tails is
    # trusted less for that, but one with light tails no more, since few rows understate them.
    own = [(np.einsum("kij,kij->ki", g, g) ** 2 - ((g * g) ** 2).sum(2)).mean(1) for g in groups]
    tails = np.maximum(own, np.average(own, axis=0, weights=sizes) + 1e-9)
    weights = ((worth[:, None] - 3) * p * (p - 1) / tails).astype(np.float32)[:, :, None, None]
    scores = []
    for group in groups:
        r = group.transpose(0, 2, 1) @ group
        r *= _NEAR_ONE / group.shape[1]
        scores.append(np.log((1 + r) / (1 - r)) / 2)  # Several times as fast as arctanh.
    found = _spread(scores, weights)
    found[:, range(p), range(p)] = 0.0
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


def _confirm(samples: list[Sample], slopes: Array, a: Indices, b: Indices) -> tuple[Array, Array]:
    """Each group's own partial correlation of each pair, and the p-value of their being equal.

    With pooled slopes, a large difference in one edge shows a little in those around it. Here
    each group has its own slopes on both ends' neighbours, or on as many as its rows allow.
    """
    p, worth = len(slopes), np.array([sample.n for sample in samples])
    strength = np.abs(slopes) + 1e-9 * (worth.min() > 4 * p)  # With rows to spare, all count.
    strength[a, b] = strength[b, a] = np.maximum(strength[a, b], 0.1)
    weights, counts = np.empty((len(samples), len(a))), np.empty(len(a))
    for k, ends in enumerate(np.column_stack([a, b])):
        near = strength[ends].max(axis=0)
        near[ends] = 0.0
        given = np.argsort(-near)[: min(np.count_nonzero(near), worth.min() // 3)]
        for g, sample in enumerate(samples):
            left = eliminate(sample.correlation, np.append(given, ends), len(given))
            weights[g, k] = left[-2, -1] / math.sqrt(max(left[-2, -2] * left[-1, -1], DEPENDENT**2))
        counts[k] = len(given)
    weights = np.clip(weights, -1, 1)
    spread = _spread(np.arctanh(_NEAR_ONE * weights), worth[:, None] - counts - 3)
    return weights, stats.chi2.sf(spread, len(samples) - 1)
