"""Tests that a graph, a neighbourhood or a set of direct links has left nothing out."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.types import Array, Mask
from gengm.data.arrays import as_matrix
from gengm.data.covariates import Covariates, separate, unit_columns
from gengm.data.groups import as_groups
from gengm.data.labels import (
    Label,
    align,
    check_rows,
    distinct_names,
    labels,
    positions,
    quote,
)
from gengm.graphs.account import account, with_constants
from gengm.graphs.edges import as_adjacency, edge_list
from gengm.graphs.neighbours import Neighbours
from gengm.graphs.observations import Observations, as_subjects
from gengm.graphs.pairs import Pairs
from gengm.graphs.sample import Sample
from gengm.graphs.serial import SERIAL_LEVEL, serial_p_values
from gengm.inference.support import Procedure, SupportTest, as_regression, only


@dataclass(frozen=True, eq=False)
class GraphTest:
    """The outcome of testing every node of a graph.

    Attributes
    ----------
    p_value : float
        The smallest adjusted p-value of any node. Small when an edge is missing.
    nodes : DataFrame
        A row for each node that was tested, strongest evidence first: ``node``, ``p_value``,
        ``adjusted_p_value`` (times the number of rows here), and ``missing``, the set of
        non-neighbours that drives it.
    untestable : tuple
        Nodes whose stated neighbours leave no residual. The p-value says nothing of them.
    """

    p_value: float
    nodes: pd.DataFrame = field(repr=False)
    untestable: tuple[Label, ...]
    _stated: nx.Graph = field(repr=False)

    def missing_edges(self, level: float = 0.05) -> list[tuple[Label, Label]]:
        """The pairs that drive the nodes rejected at ``level``, strongest first.

        A rejected node lacks a neighbour. The one named is the likeliest, and may stand in for it.
        """
        rejected = self.nodes[self.nodes["adjusted_p_value"] <= level]
        pairs: dict[frozenset[Label], tuple[Label, Label]] = {}
        for node, missing in zip(rejected["node"], rejected["missing"], strict=True):
            for other in missing:
                pairs.setdefault(frozenset((node, other)), (node, other))
        return list(pairs.values())

    def to_networkx(self, level: float = 0.05) -> nx.Graph:
        """The stated graph, plus `missing_edges` with the attribute ``missing=True``."""
        graph = self._stated.copy()
        graph.add_edges_from(self.missing_edges(level), missing=True)
        return graph


def goodness_of_fit(
    X: Any,
    edges: Any,
    max_size: int = 1,
    calibration: str = "bonferroni",
    *,
    covariates: Any = None,
    groups: Any = None,
    kind: str = "auto",
    nonparanormal: bool = False,
    precomputed: bool = False,
    n_samples: int | None = None,
    **options: Any,
) -> GraphTest:
    """Test that the Gaussian graphical model with these ``edges`` lacks none.

    Each node's regression on its neighbours gets `support_test`, and Bonferroni's rule joins the
    nodes. The level holds for ``p > n`` too, provided that the graph was not chosen on these rows.
    An edge too many cannot be detected.

    Parameters
    ----------
    X : array or data frame, (n, p)
    edges : pairs of names or positions, an edge table, a NetworkX graph or a (p, p) 0/1 array
    covariates : columns of ``X``, or a table with the same rows, optional
        Every regression has them. Positions in ``edges`` count the other columns.
    groups, kind, nonparanormal, precomputed, n_samples
        As for every `GraphEstimator`. Subjects, missing cells, ordered items and compositions are
        tested one missing neighbour at a time, each pair with its own error.
    max_size, calibration, **options
        As in `support_test`: also ``min_size``, ``collection``, ``n_simulations``,
        ``random_state`` and ``ranks``.
    """
    procedure = Procedure(max_size, calibration=calibration, **options)
    sample = account(
        X,
        covariates,
        groups,
        kind=kind,
        nonparanormal=nonparanormal,
        precomputed=precomputed,
        n_samples=n_samples,
    )
    return _test_nodes(procedure, sample, as_adjacency(edges, sample.names, sample.p))


def neighbourhood_test(
    X: Any,
    node: Label,
    neighbours: Any,
    *,
    covariates: Any = None,
    groups: Any = None,
    kind: str = "auto",
    nonparanormal: bool = False,
    precomputed: bool = False,
    n_samples: int | None = None,
    **options: Any,
) -> SupportTest:
    """Test that column ``node`` of ``X`` (n, p) is independent of the rest given ``neighbours``.

    Columns are given by name or position. The other arguments are those of `goodness_of_fit`.
    """
    procedure = Procedure(**options)
    sample = account(
        X,
        covariates,
        groups,
        kind=kind,
        nonparanormal=nonparanormal,
        precomputed=precomputed,
        n_samples=n_samples,
    )
    (a,) = positions([node], sample.names, sample.p)
    neighbours = [neighbours] if np.isscalar(neighbours) else neighbours
    others = positions(neighbours, sample.names, sample.p)
    if a in others:
        raise Refusal(f"Column {quote(sample.names, [a])} is among its own neighbours. Drop it.")
    outcomes = _test(procedure, sample, [(a, np.isin(np.arange(sample.p), others))])
    return only(outcomes, f"column {quote(sample.names, [a])}")


def direct_links_test(
    X: Any,
    Y: Any,
    direct_links: Any,
    *,
    covariates: Any = None,
    groups: Any = None,
    kind: str = "continuous",
    **options: Any,
) -> GraphTest:
    """Test that no predictor acts directly on a response, beyond the ``direct_links`` stated.

    Regressed on the other responses and on ``X``, response ``i`` has the coefficient
    ``−Ωyx[i, j] / Ωyy[i, i]`` on predictor ``j``, so a missing link is a missing predictor there.
    Links that were estimated from data must be tested on other rows.

    Parameters
    ----------
    X : array or data frame, (n, p)
    Y : array or data frame, (n, q)
    direct_links : array or data frame, (q, p)
        Nonzero where a link is stated, as in a solution or a fitted model. A data frame is
        matched by its labels.
    groups : array, (n,), optional
        Each row's subject.
    kind : {"continuous", "ordinal"}
    covariates, **options
        Those of `goodness_of_fit`.

    Returns
    -------
    GraphTest
        Its nodes are the responses. Columns are called ``x0, x1, …`` and ``y0, y1, …`` if they
        have no names, or if ``X`` and ``Y`` share one.
    """
    procedure = Procedure(**options)
    check_choice(kind, "kind", ("continuous", "ordinal"))
    subjects = None if groups is None else as_subjects(as_groups(groups, X, "groups"))
    predictors, responses = distinct_names(X), distinct_names(Y)
    Z: Array = np.empty((len(X), 0))
    if covariates is not None:
        check_rows(X=X, Y=Y)
        coding, X, Z = separate(X, covariates)
        predictors = predictors and tuple(predictors[j] for j in coding.others)
    X, Y = as_regression(X, Y, several=True)
    p, q = X.shape[1], Y.shape[1]
    direct_links = align(direct_links, "direct_links", responses, predictors)
    links = as_matrix(np.atleast_2d(direct_links), "direct_links") != 0
    if links.shape != (q, p):
        raise Refusal(f"direct_links must have shape {(q, p)}, but has {links.shape}.")
    if set(predictors or ()) & set(responses or ()):  # As in two frames with numbered columns.
        predictors = responses = None
    names = (
        *(responses or (f"y{i}" for i in range(q))),
        *(predictors or (f"x{j}" for j in range(p))),
    )
    supports = np.hstack([~np.eye(q, dtype=bool), links])
    apart = np.arange(len(X))
    sample = with_constants(Observations(np.hstack([Y, X]), Z, names, subjects=apart, kind=kind))
    # Predictors that are series do no harm unless a response is one too.
    if groups is not None or serial_p_values(sample.columns[:, :q]).min() < SERIAL_LEVEL / q:
        sample = sample.with_subjects(subjects)
    return _test_nodes(procedure, sample, supports)


def _test(
    procedure: Procedure, sample: Sample, hypotheses: list[tuple[int, Mask]]
) -> list[SupportTest | None]:
    """Test that each column depends on no other beyond its support."""
    is_one_at_a_time = procedure.max_size == 1 and procedure.calibration == "bonferroni"
    if sample.has_rows and not (sample.is_plain and sample.blocks is None):
        if is_one_at_a_time:
            return _by_pairs(sample, hypotheses)
        if not sample.is_plain:
            raise Refusal(
                "Missing cells, ordered items and compositions are tested one missing neighbour at "
                "a time. Use max_size=1 and calibration='bonferroni'."
            )
        if procedure.calibration == "monte-carlo":
            raise Refusal(
                "The rows depend on each other, and the simulation draws independent ones. Use "
                "calibration='bonferroni'."
            )
    nodes, free = labels(sample.names, sample.p), sample.n - 1
    if sample.covariates is None:  # Any rows with these inner products have the same regressions.
        # A simulation draws in all the dimensions that the rows had.
        rows = sample.root[:free]
        spare = free - len(rows) if procedure.calibration == "monte-carlo" else 0
        columns = unit_columns(np.pad(rows, ((0, spare), (0, 0))), centre=False)[0]
        return replace(procedure, ranks=False).run(columns, nodes, hypotheses, free)
    basis = Covariates.of(sample.covariates).basis[:, 1:]
    given = np.ones(basis.shape[1], dtype=bool)  # The covariates are in every support.
    hypotheses = [(a, np.append(support, given)) for a, support in hypotheses]
    return procedure.run(np.hstack([sample.columns, basis]), nodes, hypotheses, free + len(given))


def _by_pairs(sample: Sample, hypotheses: list[tuple[int, Mask]]) -> list[SupportTest | None]:
    """Each column's strongest other pair given its support, under Bonferroni's rule."""
    supports, is_open = np.zeros((2, sample.p, sample.p), dtype=bool)
    for node, support in hypotheses:
        supports[node], is_open[node] = support, ~support
    np.fill_diagonal(is_open, False)
    a, b = np.nonzero(is_open)
    pairs = Pairs.given_first(sample, a, b, Neighbours.stated(supports))
    (t, df), p_values, nodes = pairs.statistics(), pairs.p_values(), labels(sample.names, sample.p)

    def outcome(node: int) -> SupportTest | None:
        own = np.arange(*a.searchsorted([node, node + 1]))
        if not (own := own[np.isfinite(pairs.error[own])]).size:
            return None
        k = own[p_values[own].argmin()]
        p_value = min(float(p_values[k]) * len(own), 1.0)
        return SupportTest(p_value, (nodes[b[k]],), float(t[k] ** 2), (1, round(df[k])))

    return [outcome(node) for node, _ in hypotheses]


def _test_nodes(procedure: Procedure, sample: Sample, supports: Mask) -> GraphTest:
    """Test the first columns, one for each row of ``supports``."""
    names = labels(sample.names, sample.p)
    open_nodes = [a for a, support in enumerate(supports) if support.sum() < sample.p - 1]
    outcomes = _test(procedure, sample, [(a, supports[a]) for a in open_nodes])
    tested = {a: out for a, out in zip(open_nodes, outcomes, strict=True) if out is not None}
    untestable = [a for a in open_nodes if a not in tested]
    if untestable:
        cause = (
            f"The stated neighbours of {quote(tuple(map(str, names)), untestable)} leave no "
            "residual to test. State fewer of them, or use more rows."
        )
        if not tested:
            raise Refusal(cause)
        warnings.warn(f"{cause} The p-value covers the other nodes.", stacklevel=3)
    ranked = sorted(tested, key=lambda a: (tested[a].p_value, -tested[a].statistic))
    p_values = np.array([tested[a].p_value for a in ranked])
    adjusted = np.minimum(p_values * len(ranked), 1.0)
    table = pd.DataFrame(
        {
            "node": [names[a] for a in ranked],
            "p_value": p_values,
            "adjusted_p_value": adjusted,
            "missing": [tested[a].missing for a in ranked],
        }
    )
    stated = nx.empty_graph(names)
    stated.add_edges_from((names[a], names[b]) for a, b in edge_list(supports))
    skipped = tuple(names[a] for a in untestable)
    return GraphTest(float(adjusted.min(initial=1.0)), table, skipped, stated)
