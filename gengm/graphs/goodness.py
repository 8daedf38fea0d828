"""Tests that a graph, a neighbourhood or a set of direct links has left nothing out."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Array, Mask
from gengm.data.arrays import as_matrix
from gengm.data.covariates import Covariates, separate, unit_columns
from gengm.data.labels import (
    Label,
    Names,
    align,
    check_rows,
    distinct_names,
    labels,
    positions,
    quote,
)
from gengm.graphs.edges import as_adjacency, edge_list
from gengm.graphs.observations import Observations
from gengm.graphs.sample import Sample
from gengm.graphs.serial import effective_rows, series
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
    max_size, calibration, **options
        As in `support_test`: also ``min_size``, ``collection``, ``n_simulations``,
        ``random_state`` and ``ranks``.
    """
    procedure = Procedure(max_size, calibration=calibration, **options)
    design = _Design.of(Observations.of(X, covariates))
    adjacency = as_adjacency(edges, design.names, design.p)
    return _test_nodes(procedure, design, adjacency)


def neighbourhood_test(
    X: Any, node: Label, neighbours: Any, *, covariates: Any = None, **options: Any
) -> SupportTest:
    """Test that column ``node`` of ``X`` (n, p) is independent of the rest given ``neighbours``.

    Columns are given by name or position. The other arguments are those of `goodness_of_fit`.
    """
    procedure, design = Procedure(**options), _Design.of(Observations.of(X, covariates))
    (a,) = positions([node], design.names, design.p)
    neighbours = [neighbours] if np.isscalar(neighbours) else neighbours
    others = positions(neighbours, design.names, design.p)
    if a in others:
        raise Refusal(f"Column {quote(design.names, [a])} is among its own neighbours. Drop it.")
    outcomes = design.test(procedure, [(a, np.isin(np.arange(design.p), others))])
    return only(outcomes, f"column {quote(design.names, [a])}")


def direct_links_test(
    X: Any, Y: Any, direct_links: Any, *, covariates: Any = None, **options: Any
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
    covariates, **options
        Those of `goodness_of_fit`.

    Returns
    -------
    GraphTest
        Its nodes are the responses. Columns are called ``x0, x1, …`` and ``y0, y1, …`` if they
        have no names, or if ``X`` and ``Y`` share one.
    """
    procedure = Procedure(**options)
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
    given = Covariates.of(Z)
    columns = unit_columns(given.regress(np.hstack([Y, X]))[1])[0]
    free = len(X) - given.rank + 1
    # Predictors that are series do no harm unless a response is one too.
    n = effective_rows(columns, free, names) if (series(columns)[0] < q).any() else free
    return _test_nodes(
        procedure, _Design(columns, given.basis[:, 1:], names, n, n < free), supports
    )


@dataclass(frozen=True, eq=False)
class _Design:
    """Unit ``columns``, the covariates' ``basis``, and the ``n`` rows that they are then worth."""

    columns: Array
    basis: Array
    names: Names
    n: int
    is_serial: bool

    @classmethod
    def of(cls, data: Observations) -> "_Design":
        sample, basis = Sample.of(data), Covariates.of(data.covariates).basis[:, 1:]
        return cls(sample.columns, basis, sample.names, sample.n, sample.n < sample.free_rows)

    @property
    def p(self) -> int:
        return self.columns.shape[1]

    def test(
        self, procedure: Procedure, hypotheses: list[tuple[int, Mask]]
    ) -> list[SupportTest | None]:
        """`Procedure.run`, with the covariates in every support."""
        if self.is_serial and procedure.calibration == "monte-carlo":
            raise Refusal(
                "The rows are serially correlated, and the simulation draws independent ones. Use "
                "calibration='bonferroni'."
            )
        given = np.ones(self.basis.shape[1], dtype=bool)
        return procedure.run(
            np.hstack([self.columns, self.basis]),
            labels(self.names, self.p),
            [(a, np.append(support, given)) for a, support in hypotheses],
            self.n - 1 + len(given),
        )


def _test_nodes(procedure: Procedure, design: _Design, supports: Mask) -> GraphTest:
    """Test the first columns, one for each row of ``supports``."""
    names = labels(design.names, design.p)
    open_nodes = [a for a, support in enumerate(supports) if support.sum() < design.p - 1]
    outcomes = design.test(procedure, [(a, supports[a]) for a in open_nodes])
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
