"""How often each edge is found again on half of the rows."""

import warnings
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from gengm._support.checks import as_count
from gengm._support.errors import Refusal
from gengm._support.parallel import run_all
from gengm._support.seeds import as_generator
from gengm._support.types import Array, Indices
from gengm.data.arrays import as_matrix
from gengm.data.labels import Names, labels
from gengm.graphs.edges import edge_table
from gengm.graphs.sample import as_sample, edge_list
from gengm.inference.influence import DecisiveRowWarning


def edge_stability(
    estimator: Any,
    X: Any,
    *,
    n_subsamples: int = 50,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The share of subsamples in which each edge is found.

    The rows are cut at random into two halves, again and again, and a fresh copy of ``estimator``
    is fitted to each half. A column that is constant in a half has no edge there.

    Parameters
    ----------
    estimator : estimator
        Any of `gengm.graphs`, or another that learns ``edges_`` or a sparse ``precision_``. One
        that chooses its penalty chooses it again on each half.
    X : array or data frame, (n, p)
    n_subsamples : int
    random_state : int, Generator or None
    n_jobs : int, optional
        The number of parallel workers.

    Returns
    -------
    DataFrame
        ``source``, ``target`` and ``frequency`` of every edge that was found, the most frequent
        first.
    """
    if getattr(estimator, "precomputed", False):
        raise Refusal("edge_stability needs the rows. Give them, and leave precomputed=False.")
    names = as_sample(X, allow_missing=True).names
    values, rng = as_matrix(X, "X", allow_missing=True), as_generator(random_state)
    (n, p), count = values.shape, as_count(n_subsamples, "n_subsamples", least=2)
    if n < 10:
        raise Refusal(f"edge_stability fits halves of the rows and needs 10, but X has {n}.")
    cuts = [rng.permutation(n)[: n // 2 * 2].reshape(2, -1) for _ in range(-(-count // 2))]
    halves = np.sort(np.concatenate(cuts)[:count])
    tasks = [(estimator, values, rows, names) for rows in halves]
    found: Counter[tuple[int, int]] = Counter()
    for edges in run_all(_edges, tasks, "Fitting subsamples", n_jobs):
        found.update(edges)
    pairs = sorted(found)
    a, b = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    shares = np.array([found[pair] for pair in pairs]) / count
    return edge_table(labels(names, p), a, b, frequency=shares)


def _edges(estimator: Any, values: Array, rows: Indices, names: Names) -> list[tuple[int, int]]:
    half = values[rows]
    # Noise stands in for a flat column, since settings such as weights count on every column.
    flat = ~(np.fmax.reduce(half) > np.fmin.reduce(half))
    half[:, flat] = np.random.default_rng(rows).normal(size=(len(rows), flat.sum()))
    with warnings.catch_warnings(action="ignore", category=DecisiveRowWarning):
        try:
            model = clone(estimator).fit(
                half if names is None else pd.DataFrame(half, columns=names)
            )
        except Refusal as refusal:
            raise Refusal(f"On a subsample of {len(rows)} rows: {refusal}") from None
    if not hasattr(model, "edges_") and not hasattr(model, "precision_"):
        raise Refusal(
            f"{type(estimator).__name__} estimates no graph. For direct links, use "
            "gengm.stability_selection."
        )
    edges = model.edges_ if hasattr(model, "edges_") else edge_list(model.precision_ != 0)
    return [(a, b) for a, b in edges if not (flat[a] or flat[b])]
