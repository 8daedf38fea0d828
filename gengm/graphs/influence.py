"""Each edge's partial correlation given one end's neighbours, and whether one row decides it."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.data.labels import labels, quote
from gengm.graphs.sample import Sample
from gengm.inference.influence import DecisiveRowWarning, judge, judge_correlation
from gengm.numerics.regression import DEPENDENT

_WORK_PER_CALL = 10**8  # Multiplications between two chances to notice Ctrl-C.
_MOST_NAMED = 3


class Examination(NamedTuple):
    """For each edge: its ``weight``, and the ``row`` that decides it or −1.

    That row's removal takes a correlation of the edge from ``before`` to ``after``.
    """

    weight: Array
    row: Indices
    before: Array
    after: Array


def examine(sample: Sample, a: Indices, b: Indices, weigh: bool) -> Examination:
    """Leave out each row from the correlations of the edges from ``a`` to ``b``.

    These are the plain correlation, and the partial one given either end's other neighbours. The
    weight is the mean of the two partial ones. Unless it is asked for, an end with more neighbours
    than half the rows is passed over.
    """
    edges = len(a)
    if not (sample.has_rows or weigh):
        return Examination(np.zeros(edges), np.full(edges, -1), *np.zeros((2, edges)))
    ends = np.concatenate([a, b]), np.concatenate([b, a])
    graph = sparse.csr_array((np.tile(np.arange(edges), 2), ends), shape=(sample.p, sample.p))
    starts, others, ids = (x.astype(np.intp) for x in (graph.indptr, graph.indices, graph.data))
    Z, node = np.ascontiguousarray((sample.columns if sample.has_rows else sample.root).T), 0
    weight, found = np.zeros(edges), np.zeros((edges, 4))
    while node < sample.p and edges:
        node = _examine(Z, starts, others, ids, node, weigh, weight, found)
    fall, row, before, after = found.T
    return Examination(
        weight, np.where((fall > 0) & sample.has_rows, row, -1).astype(np.intp), before, after
    )


def decisive_rows(sample: Sample, a: Indices, b: Indices, found: Examination) -> pd.DataFrame:
    """The edges that one row decides, by label, the largest fall first. They raise a warning."""
    at = np.flatnonzero(found.row >= 0)
    at = at[np.argsort(-np.abs(found.before - found.after)[at], kind="stable")]
    nodes = pd.Index(labels(sample.names, sample.p))
    rows = found.row[at] if sample.rows is None else sample.rows.to_flat_index()[found.row[at]]
    if len(at):
        kind = getattr(rows, "name", None) or "row"
        named = "; ".join(
            f"{quote(sample.names, [a[k], b[k]])} fall from {found.before[k]:.2f} to "
            f"{found.after[k]:.2f} without {kind} {row}"
            for k, row in zip(at[:_MOST_NAMED], rows, strict=False)
        )
        warnings.warn(
            f"Single rows decide {len(at)} of the {len(a)} edges: {named}. The edge table names "
            "each such row. Check them, or fit the ranks with the option nonparanormal.",
            DecisiveRowWarning,
            stacklevel=4,
        )
    ends = {"source": nodes[a[at]], "target": nodes[b[at]], "row": rows}
    return pd.DataFrame(ends | {"with_row": found.before[at], "without_row": found.after[at]})


@kernel
def _examine(
    Z: Array,
    starts: Indices,
    neighbours: Indices,
    edges: Indices,
    first: int,
    weigh: bool,
    weight: Array,
    found: Array,
) -> int:
    """Examine the edges at the nodes from ``first`` on, and return the next node.

    With ``P`` the inverse moments of a node and its neighbours, removing the row ``z`` adds
    ``uuᵀ/(1 − h)`` to ``P``, where ``u = Pz`` and ``h = 1/n + zᵀu``.
    """
    p, n = Z.shape
    work, gain, after = 0, np.empty(n), np.empty(n)
    centring = np.full(n, n / (n - 1))
    for a in range(first, p):
        if work > _WORK_PER_CALL:
            return a
        m = starts[a + 1] - starts[a]
        work += (m + 8) * m * n
        for at in range(starts[a], starts[a + 1]):
            b = neighbours[at]
            if b > a:
                judge_correlation(Z[a], Z[b], centring, n - 3, after, found[edges[at]])
        if m == 0 or (2 * m > n and not weigh):
            continue
        family = np.empty((m + 1, n))
        for k in range(m + 1):
            source = a if k == m else neighbours[starts[a] + k]
            for i in range(n):
                family[k, i] = Z[source, i]
        P = _inverse(np.dot(family, family.T))
        U = np.dot(P, family)
        gain[:] = 1 - 1 / n
        for k in range(m + 1):
            for i in range(n):
                gain[i] -= family[k, i] * U[k, i]
        for i in range(n):  # A row past this leverage is left to the plain correlation.
            gain[i] = 1 / gain[i] if gain[i] > 1e-7 else 0.0
        for k in range(m):
            r, edge = -P[k, m] / np.sqrt(P[k, k] * P[m, m]), edges[starts[a] + k]
            weight[edge] += min(max(r, -1.0), 1.0) / 2
            if m > 1 and 2 * m <= n:
                Pkm, Pkk, Pmm = P[k, m], P[k, k], P[m, m]
                for i in range(n):
                    u, v, g = U[k, i], U[m, i], gain[i]
                    after[i] = -(Pkm + g * u * v) / np.sqrt((Pkk + g * u * u) * (Pmm + g * v * v))
                judge(r, after, n - m - 2, found[edge])
    return p


@kernel
def _inverse(G: Array) -> Array:
    """Gauss and Jordan's inverse, in place, with a ridge that lets collinear columns through."""
    for k in range(len(G)):
        pivot = 1 / max(G[k, k] + DEPENDENT, DEPENDENT)
        G[k, k] = 1.0
        for j in range(len(G)):
            G[k, j] *= pivot
        for i in range(len(G)):
            if i != k:
                factor, G[i, k] = G[i, k], 0.0
                for j in range(len(G)):
                    G[i, j] -= factor * G[k, j]
    return G
