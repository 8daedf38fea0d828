"""One graph for each group of rows, fitted together so that the groups share their evidence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gengm._support.checks import check_between, check_choice
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.graphs.estimators import groups as by_group
from gengm.graphs.estimators.base import forget
from gengm.graphs.lasso import valley
from gengm.graphs.lasso.criterion import Criterion, Graph
from gengm.graphs.lasso.forms import joint_entries, joint_model, require_size
from gengm.graphs.sample import Sample
from gengm.solvers import solve
from gengm.solvers.entries.sweeps import Swept, sweeps
from gengm.tuning.search import Outcome, Setting

_RATIOS = (8.0, 1.0, 0.125)  # How hard the groups are tied on each ray, beside alpha.
_ROUGH = 1e-6  # A search needs graphs, not digits: it allows this gap for each column.


class JointGraphicalLasso(BaseEstimator):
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
        and the ``n_shared`` that all have.
    """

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
        forget(self)
        check_choice(self.penalty, "penalty", ("group", "fused"))
        check_between(self.tol, "tol", 0)
        for name in "alpha", "fusion":
            if (value := getattr(self, name)) is not None and not np.array_equal(value, 0):
                check_between(value, name, 0)
        if self.alpha == 0 and (self.penalty == "fused" or self.fusion == 0):
            raise Refusal(
                "With alpha=0 this penalty removes no edge. Raise alpha, or leave it unset."
            )
        samples = by_group.samples_of(self, X, by, covariates, groups)
        if len(samples) < 2:
            raise Refusal(
                "JointGraphicalLasso needs two or more groups. Give each row's group as by, or use "
                "GraphicalLasso."
            )
        require_size(next(iter(samples.values())).p, len(samples))
        with one_thread():
            precisions = self._precisions(list(samples.values()))
        self.graphs_ = {
            label: by_group.GroupGraph.of(sample, Graph(K), Graph(K).clean)
            for (label, sample), K in zip(samples.items(), precisions, strict=True)
        }
        return self

    def edge_table(self, intervals: float | None = None) -> pd.DataFrame:
        """Each ``group``'s `GraphEstimator.edge_table`, with the column ``shared``.

        An edge is shared if every group has it, with weights of one sign. That is an estimate:
        `difference_test` says which differences chance cannot explain.
        """
        check_is_fitted(self, "graphs_")
        return by_group.edge_table(self.graphs_, intervals)

    def to_networkx(self) -> dict[Any, nx.Graph]:
        """Each group's graph by its label, with the columns of `edge_table` on its edges."""
        check_is_fitted(self, "graphs_")
        return by_group.networks(self.graphs_)

    def _precisions(self, samples: list[Sample]) -> list[Array]:
        count, rows = len(samples), np.array([sample.free_rows for sample in samples])
        weights, Rs = rows / rows.mean(), [sample.correlation for sample in samples]
        top = max(w * valley.largest_correlation(R) for w, R in zip(weights, Rs, strict=True))
        if self.penalty == "group":  # An edge that all have meets α + fusion/√K in each.
            tops = [(top / (1 + r), top * r / (1 + r) * math.sqrt(count)) for r in _RATIOS]
        else:
            tops = [(top, top * r / (2 * count)) for r in _RATIOS]
        judge = _Judge(Criterion(samples), Rs, weights, self.penalty)
        given = {"alpha": self.alpha, "fusion": self.fusion}
        setting, steps = valley.chosen(given, np.array(tops), judge)
        self.alpha_, self.fusion_ = setting.values()
        solution = solve(joint_model(Rs, weights, self.penalty, **setting), tol=self.tol)
        valley.report(self, steps, solution)
        return solution.precision


@dataclass(eq=False)
class _Judge:
    """Scores rough fits, each from the ``last``. They need no proof, since only one is reported."""

    criterion: Criterion
    Rs: list[Array]
    weights: Array
    penalty: str
    last: Swept | None = None

    def __call__(self, setting: Setting) -> Outcome:
        model, tol = (self.Rs, self.weights, self.penalty), _ROUGH * len(self.Rs) * len(self.Rs[0])
        self.last = next(sweeps(joint_entries(*model, **setting), tol, self.last), None)
        precisions = (
            self.last.A if self.last else solve(joint_model(*model, **setting), tol=tol).precision
        )
        return self.criterion([Graph(A) for A in precisions])
