"""How a graph's edges and nodes vary between halves of the rows."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from gengm._support.checks import as_count
from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.parallel import run_all
from gengm._support.seeds import as_generator
from gengm._support.types import Array, Indices
from gengm.data.covariates import Covariates
from gengm.data.labels import labels
from gengm.graphs.account import group_samples, of_table, varies
from gengm.graphs.centrality import node_table
from gengm.graphs.edges import edge_table, edges_of, final_step
from gengm.graphs.observations import Observations
from gengm.graphs.sample import FEWEST_SUBJECTS
from gengm.inference.influence import DecisiveRowWarning

Edge = tuple[int, int, Any]  # Its ends and its group.


class Stability(NamedTuple):
    """The table of `edge_stability`, and each group's standard ``errors`` of its centralities."""

    edges: pd.DataFrame
    errors: dict[Any, Array]


def edge_stability(
    estimator: Any,
    X: Any,
    *,
    covariates: Any = None,
    by: Any = None,
    groups: Any = None,
    kind: str | None = None,
    n_subsamples: int = 50,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The share of subsamples in which each edge is found.

    The rows are cut at random into two halves, again and again, and a fresh copy of ``estimator``
    is fitted to each half. A subject, or a block of adjacent rows that are alike, stays whole. A
    column that is constant in a half has no edge there.

    Parameters
    ----------
    estimator : estimator
        Any of `gengm.graphs`, or another that learns ``edges_`` or a sparse ``precision_``, also at
        the end of a pipeline. One
        that chooses its penalty chooses it again on each half.
    X : array or data frame, (n, p)
    covariates : columns of ``X``, or a table with the same rows, optional
        They are regressed out in each half.
    by : column of ``X``, or array (n,), optional
        Each row's group. Every group is halved, and gets its own graph: from one fit if the
        estimator's ``fit`` takes ``by`` and learns ``graphs_``, and otherwise from its own fit.
    groups : column of ``X``, or array (n,), optional
        Each row's subject.
    kind : str, optional
        As for every `GraphEstimator`. By default it is the estimator's own.
    n_subsamples : int
    random_state : int, Generator or None
    n_jobs : int, optional
        The number of parallel workers.

    Returns
    -------
    DataFrame
        ``source``, ``target`` and ``frequency`` of every edge that was found, the most frequent
        first. With ``by``, its ``group`` too.
    """
    return on_halves(
        estimator,
        X,
        covariates,
        by,
        groups,
        kind,
        n_subsamples=n_subsamples,
        random_state=random_state,
        n_jobs=n_jobs,
    ).edges


def node_stability(
    model: Any,
    X: Any,
    *,
    covariates: Any = None,
    by: Any = None,
    groups: Any = None,
    n_subsamples: int = 100,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Each node's strength, expected influence and predictability, with 95% intervals.

    A copy of ``model``, which is any estimator of `gengm.graphs`, is fitted to all rows and to
    random halves of them. The arguments are those of `edge_stability`.

    Returns
    -------
    DataFrame
        A row for each ``node``, the strongest first, and with ``by`` for each ``group``. The ends
        of an interval are in columns such as ``strength_lower`` and ``strength_upper``.
    """
    given = {"covariates": covariates, "groups": groups}
    if has_fit_parameter(model, "by"):
        given["by"] = by
    elif by is not None:
        raise Refusal(f"{type(model).__name__} takes no by. Use JointGraphicalLasso.")
    halves = on_halves(
        model,
        X,
        covariates,
        by,
        groups,
        n_subsamples=n_subsamples,
        random_state=random_state,
        n_jobs=n_jobs,
        with_centrality=True,
    )
    return node_table(clone(model).fit(X, **given), halves.errors)


def on_halves(
    estimator: Any,
    X: Any,
    covariates: Any = None,
    by: Any = None,
    groups: Any = None,
    kind: str | None = None,
    *,
    n_subsamples: int,
    random_state: Any,
    n_jobs: int | None,
    with_centrality: bool = False,
) -> Stability:
    """`edge_stability`, and ``with_centrality`` also the errors of the nodes' centralities.

    An estimate varies between halves of the rows as much as it does between whole samples.
    """
    if getattr(final_step(estimator), "precomputed", False):
        raise Refusal("edge_stability needs the rows. Give them, and leave precomputed=False.")
    rng, count = as_generator(random_state), as_count(n_subsamples, "n_subsamples", least=2)
    has_kind = "kind" in final_step(estimator).get_params(deep=False)
    kind = kind or (final_step(estimator).kind if has_kind else "continuous")
    data = Observations.of(X, covariates, by, groups, kind)
    if has_kind:  # What was settled on all rows is not asked again of each half.
        final_step(estimator := clone(estimator)).set_params(kind=data.kind)
    elif data.kind != "continuous":
        raise Refusal(f"{type(estimator).__name__} has no setting kind. Use one of gengm.graphs.")
    if (n := min(map(len, data.groups().values()))) < 10:
        what = "X" if by is None else "a group"
        raise Refusal(f"edge_stability fits halves of the rows and needs 10, but {what} has {n}.")
    data = replace(data, subjects=_blocks(data))
    halves = [half for _ in range(-(-count // 2)) for half in _halved(data, rng)]
    tasks = [(estimator, data, rows, with_centrality) for rows in halves[:count]]
    edges, tables = zip(*run_all(_on_half, tasks, "Fitting subsamples", n_jobs), strict=True)
    found = Counter(edge for some in edges for edge in some)
    errors = {label: np.std([own[label] for own in tables], axis=0, ddof=1) for label in tables[0]}
    listed = sorted(found, key=lambda edge: edge[:2])
    a, b = np.array([edge[:2] for edge in listed], dtype=np.intp).reshape(-1, 2).T
    values: dict[str, Any] = {"frequency": np.array([found[edge] for edge in listed]) / count}
    if by is not None:
        values["group"] = [edge[2] for edge in listed]
    return Stability(edge_table(labels(data.names, data.values.shape[1]), a, b, **values), errors)


def _blocks(data: Observations) -> Indices:
    """Each row's subject or block. This also refuses what no half could mend."""
    samples = {None: of_table(data)} if data.by is None else group_samples(data, False, 2)
    blocks = np.arange(len(data.values)) if data.subjects is None else data.subjects
    for rows, sample in zip(data.groups().values(), samples.values(), strict=True):
        if sample.blocks is None:
            continue
        found, firsts = np.unique(sample.blocks, return_index=True)
        if len(found) < 2 * FEWEST_SUBJECTS:
            raise Refusal(
                f"edge_stability fits halves of the subjects and needs {2 * FEWEST_SUBJECTS}, but "
                f"the rows come in {len(found)} blocks. Give so few batches as a covariate "
                "(--categories), or for independent rows say groups=range(len(X)) (--groups none)."
            )
        if data.subjects is None:
            blocks[rows] = rows[firsts[sample.blocks]]
    return blocks


def _halved(data: Observations, rng: np.random.Generator) -> list[Indices]:
    """The rows of two halves of each group's subjects. A subject counts in its first group."""
    assert data.subjects is not None
    firsts = np.unique(data.subjects, return_index=True)[1]
    cuts = []
    for rows in data.groups().values():
        subjects = rng.permutation(data.subjects[np.intersect1d(rows, firsts)])
        cuts.append(subjects[: len(subjects) // 2 * 2].reshape(2, -1))
    return [np.flatnonzero(np.isin(data.subjects, half)) for half in np.hstack(cuts)]


def _on_half(
    estimator: Any, data: Observations, rows: Indices, with_centrality: bool
) -> tuple[list[Edge], dict[Any, pd.DataFrame]]:
    """The edges that are found on ``rows``, and each group's centralities if they are wanted."""
    half, flat = data.take(rows), {}
    for label, at in (groups := half.groups()).items():
        # Noise stands in for a flat column, since settings such as weights count on every column.
        flat[label] = mask = ~varies(half.values[at])
        half.values[np.ix_(at, mask)] = np.random.default_rng(rows).uniform(
            1, 2, (len(at), mask.sum())
        )
    with filtered(DecisiveRowWarning):
        try:
            if half.by is not None and has_fit_parameter(final_step(estimator), "by"):
                models = _fit(estimator, half, by=half.by).graphs_
            else:
                models = {label: _fit(estimator, half.take(at)) for label, at in groups.items()}
        except Refusal as refusal:
            raise Refusal(f"On a subsample of {len(rows)} rows: {refusal}") from None
    edges = [
        (a, b, label)
        for label, model in models.items()
        for a, b in edges_of(model)
        if not (flat[label][a] or flat[label][b])
    ]
    return edges, {label: model.centrality() for label, model in models.items() if with_centrality}


def _fit(estimator: Any, data: Observations, **more: Any) -> Any:
    values = data.values
    if data.covariates.size and has_fit_parameter(final_step(estimator), "covariates"):
        more["covariates"] = data.covariates
    elif data.covariates.size:
        values = Covariates.of(data.covariates).regress(values)[1]
    if has_fit_parameter(final_step(estimator), "groups"):
        more["groups"] = data.subjects
    X = values if data.names is None else pd.DataFrame(values, columns=data.names)
    if isinstance(estimator, Pipeline):
        more = {f"{estimator.steps[-1][0]}__{name}": value for name, value in more.items()}
    model = final_step(clone(estimator).fit(X, **more))
    if getattr(model, "n_features_in_", X.shape[1]) != X.shape[1]:
        raise Refusal("The pipeline drops or adds columns, so its edges cannot be named.")
    return model
