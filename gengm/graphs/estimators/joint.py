"""One graph for each group of rows, fitted together so that the groups share their evidence."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import combinations
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gengm._support.checks import check_between, check_choice
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.graphs.account import group_samples, of_matrix, refuse_what_needs_rows
from gengm.graphs.edges import to_networkx
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.lasso.ebic import Refit, choice_charge
from gengm.graphs.lasso.two_penalties import (
    ROUGH,
    TwoPenalties,
    graph_of,
    largest_correlation,
    require_size,
)
from gengm.graphs.observations import Observations
from gengm.graphs.sample import Sample
from gengm.numerics.linalg import partial_correlations
from gengm.numerics.regression import log_determinant
from gengm.problem import Problem
from gengm.tuning.search import Outcome

_RATIOS = (8.0, 1.0, 0.125)  # How hard the groups are tied on each ray, beside alpha.
_LEAST_ROWS = 5


class JointGraphicalLasso(TwoPenalties, BaseEstimator):
    """Minimise ``Σ_k w_k·(tr(S_kΩ_k) − logdet Ω_k) + Σ_{a≠b} (α·‖Ω_ab‖₁ + fusion·h(Ω_ab))``.

    These are the models of Danaher, Wang and Witten (2014), with a proof. ``S_k`` holds the
    correlations of group k, and ``w_k`` is its number of rows over the groups' mean. ``Ω_ab`` lists
    one entry of every group.

    Parameters
    ----------
    alpha, fusion : float, optional
        By default they are chosen by the extended BIC of the graphs' unpenalised fits. Either may
        be zero, as long as some term still removes edges.
    penalty : {"group", "fused"}
        ``h`` is the Euclidean norm, under which the groups share their edges, or the sum of the
        absolute differences of every two groups, under which they share the edges' values too.
    nonparanormal, kind
        As for every `GraphEstimator`, within each group.
    precomputed : bool
        ``fit`` is given a dictionary from each group's label to its correlations.
    n_samples : dict, optional
        The number of rows behind each of those matrices, by the same labels.
    tol : float
        The gap to prove.

    Attributes
    ----------
    graphs_ : dict
        For each label, in the order of their first rows, a fitted `GraphEstimator`. It also has the
        certified ``precision_`` and its ``covariance_``, in the units of the data.
    alpha_, fusion_ : float
    solution_ : JointSolution
        On the scale of the correlations. It has the ``proof()``.
    objective_, dual_gap_, converged_
        As for `GraphicalLasso`.
    path_ : DataFrame
        The settings that were tried, each with its ``score``, the ``n_edges`` that any group has,
        the ``n_shared`` that all have, and its ``promise``: about what the strongest pair that no
        group has would take off the score.
    """

    _penalties = "alpha", "fusion"

    def __init__(
        self,
        alpha: float | None = None,
        fusion: float | None = None,
        penalty: str = "group",
        *,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: Mapping[Any, int] | None = None,
        tol: float = 1e-6,
    ) -> None:
        self.alpha = alpha
        self.fusion = fusion
        self.penalty = penalty
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples
        self.tol = tol

    def fit(self, X: Any, by: Any = None, *, covariates: Any = None, groups: Any = None) -> Self:
        """Estimate the graphs of ``X`` (n, p). ``by`` is a column of it, or a label for each row.

        ``covariates`` and ``groups``, which names subjects, are as for every `GraphEstimator`, and
        are allowed for within each group. A column that is constant in a group has no edge there.
        """
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        check_choice(self.penalty, "penalty", ("group", "fused"))
        check_between(self.tol, "tol", 0)
        for name in "alpha", "fusion":
            if (value := getattr(self, name)) is not None and not np.array_equal(value, 0):
                check_between(value, name, 0)
        if self.alpha == 0 and (self.penalty == "fused" or self.fusion == 0):
            raise Refusal(
                "With alpha=0 this penalty removes no edge. Raise alpha, or leave it unset."
            )
        samples = self._samples(X, by, covariates, groups)
        if len(samples) < 2:
            raise Refusal(
                "JointGraphicalLasso needs two or more groups. Give each row's group as by, or use "
                "GraphicalLasso."
            )
        require_size(next(iter(samples.values())).p, len(samples))
        with one_thread():
            precisions = self._precisions(list(samples.values()))
        self.graphs_ = {
            label: GroupGraph.of(sample, K)
            for (label, sample), K in zip(samples.items(), precisions, strict=True)
        }
        return self

    def edge_table(self, intervals: float | None = None) -> pd.DataFrame:
        """Each ``group``'s `GraphEstimator.edge_table`, with the column ``shared``.

        An edge is shared if every group has it, with weights of one sign. That is an estimate:
        `difference_test` says which differences chance cannot explain.
        """
        check_is_fitted(self, "graphs_")
        tables = [graph.edge_table(intervals) for graph in self.graphs_.values()]
        table = pd.concat(tables, ignore_index=True)
        table["group"] = pd.Index([*self.graphs_], tupleize_cols=False).repeat([*map(len, tables)])
        if "refitted" in table:
            table["refitted"] = table["refitted"].ne(False)
        graphs = self.graphs_.values()
        shared = np.abs(sum(np.sign(graph.weights_) for graph in graphs)) == len(graphs)
        position = pd.Index(next(iter(graphs)).nodes_).get_indexer
        return table.assign(shared=shared[position(table["source"]), position(table["target"])])

    def to_networkx(self) -> dict[Any, nx.Graph]:
        """Each group's graph by its label, with the columns of `edge_table` on its edges."""
        tables = dict(iter(self.edge_table().groupby("group", sort=False)))
        return {
            label: to_networkx(tables.get(label, pd.DataFrame()), graph.nodes_)
            for label, graph in self.graphs_.items()
        }

    def _samples(self, X: Any, by: Any, covariates: Any, groups: Any) -> dict[Any, Sample]:
        if not self.precomputed:
            data = Observations.of(X, covariates, by, groups, self.kind)
            return group_samples(data, self.nonparanormal, _LEAST_ROWS)
        refuse_what_needs_rows(covariates, groups, self.kind, self.nonparanormal)
        rows = self.n_samples
        if not (isinstance(X, Mapping) and isinstance(rows, Mapping) and X.keys() == rows.keys()):
            raise Refusal(
                "Precomputed groups need a matrix and a number of rows for each. Give X and "
                "n_samples as dictionaries with the same labels."
            )
        samples = {label: of_matrix(X[label], rows[label], _LEAST_ROWS) for label in X}
        if len({(sample.p, sample.names) for sample in samples.values()}) > 1:
            raise Refusal("The groups' matrices must have the same columns, in the same order.")
        return samples

    def _precisions(self, samples: list[Sample]) -> list[Array]:
        import cvxpy as cp  # It takes a second, which the other estimators need not wait.

        from gengm.conic import formulate

        count, rows = len(samples), np.array([sample.free_rows for sample in samples])
        weights, Rs = rows / rows.mean(), [sample.correlation for sample in samples]
        model = formulate([Problem.from_moments(R) for R in Rs], weights)
        alpha, fusion = (cp.Parameter(name=name, nonneg=True) for name in ("alpha", "fusion"))
        edges = [cp.upper_tri(A) for A in model.precision]
        model.terms["sparse"] = 2 * alpha * cp.norm1(cp.hstack(edges))
        top = max(w * largest_correlation(R) for w, R in zip(weights, Rs, strict=True))
        if self.penalty == "group":  # An edge that all have meets α + fusion/√K in each.
            tie = cp.sum(cp.norm(cp.hstack(edges), axis=1))
            tops = [(top / (1 + r), top * r / (1 + r) * math.sqrt(count)) for r in _RATIOS]
        else:
            tie = cp.norm1(cp.hstack([first - second for first, second in combinations(edges, 2)]))
            tops = [(top, top * r / (2 * count)) for r in _RATIOS]
        model.terms[self.penalty] = 2 * fusion * tie

        def solution(tol: float, **setting: float) -> Any:
            alpha.value, fusion.value = setting.values()
            return model.solve(tol=tol)

        def judge(fit: Any, **setting: float) -> Outcome:
            fit = fit or solution(ROUGH * count * samples[0].p, **setting)
            return _judge(samples, gains, fit.precision)

        gains = sum(map(_gains, samples), np.zeros_like(Rs[0]))
        return list(self._fit(np.array(tops), partial(solution, self.tol), judge).precision)


class GroupGraph(GraphEstimator):
    """One group's part of a `JointGraphicalLasso`."""

    precision_: Array
    covariance_: Array

    def fit(self, X: Any, y: Any = None, *, covariates: Any = None, groups: Any = None) -> Self:
        """Refuse, since the graph depends on the other groups."""
        raise Refusal("One group's graph cannot be fitted alone. Use its JointGraphicalLasso.")

    @classmethod
    def of(cls, sample: Sample, K: Array) -> "GroupGraph":
        """The graph of the precision ``K`` of the standardised ``sample``."""
        graph, units, adjacency = cls(), np.outer(sample.scale, sample.scale), graph_of(K)
        graph.precision_ = np.where(adjacency, K, np.diag(K.diagonal())) / units
        graph.covariance_ = np.linalg.inv(K) * units
        a, b = np.nonzero(np.triu(adjacency))
        graph._conclude(sample, a, b, partial_correlations(K)[a, b])
        return graph


def _gains(sample: Sample) -> Array:
    """What each pair repays of the deviance beyond its parameter, given all the other columns.

    Beside nearly collinear columns, a strong edge can enter long after the score has turned up.
    """
    if sample.n <= sample.p + 1 or log_determinant(R := sample.correlation) == -math.inf:
        return np.zeros((sample.p, sample.p))
    squares = np.minimum(np.triu(partial_correlations(np.linalg.inv(R)), 1) ** 2, 0.999)
    return -(sample.n - sample.p) * np.log1p(-squares) - math.log(sample.n)


def _judge(samples: list[Sample], gains: Array, precisions: list[Array]) -> Outcome:
    """The extended BIC. An edge is chosen once, with the groups that have it.

    Groups whose entries are equal pay for one number, and for Wald's statistic of that equality.
    """
    graphs, n = np.array([*map(graph_of, precisions)]), np.array([s.n for s in samples])
    a, b = np.nonzero(np.triu(graphs.any(axis=0)))
    has, entries = graphs[:, a, b], np.array([K[a, b] for K in precisions])
    charge = choice_charge(n.mean(), samples[0].p)
    promise = (gains[~graphs.any(axis=0)] - charge).max(initial=0)
    counts = {"n_edges": len(a), "n_shared": has.all(axis=0).sum(), "promise": promise}
    score, z = 0.0, np.zeros(has.shape)
    for k, sample in enumerate(samples):
        refit = Refit(sample.correlation, graphs[k], sample.n)
        if (K := refit.precision()) is None:
            return Outcome(math.inf, counts)
        score += (sample.n - 2.5) * refit.log_det  # Bartlett's factor, since groups can be small.
        z[k] = np.arctanh(np.clip(partial_correlations(K)[a, b], -0.999, 0.999))
    for k in range(len(samples)):
        alike = np.isclose(entries, entries[k], rtol=1e-8)
        rows = n @ alike
        misfit = n[k] * (z[k] - n @ (alike * z) / rows) ** 2
        score += (misfit + np.log(rows) / alike.sum(axis=0)) @ has[k]
    choices = 2 * np.log(special.comb(len(samples), has.sum(axis=0))).sum()
    return Outcome(score + choices + len(a) * charge, counts)
