"""A model of one's own as a graph estimator."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gengm._support.checks import check_between, check_choice
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array, Mask
from gengm.graphs.estimators import groups as by_group
from gengm.graphs.estimators.base import forget
from gengm.graphs.estimators.hidden import GivenHidden
from gengm.graphs.lasso.criterion import Criterion
from gengm.graphs.lasso.valley import report
from gengm.graphs.parts import Named, graphs_of
from gengm.graphs.sample import Sample
from gengm.graphs.scores import ROUGH, by_ebic, require_edges_removed
from gengm.graphs.subsets import Subsets, folds
from gengm.problem import Problem
from gengm.tuning.search import Outcome, Setting, Step
from gengm.tuning.tuner import Tuner, as_axes, with_proof

if TYPE_CHECKING:
    from gengm.tuning.built import Builder, Built


class ModelGraph(GivenHidden):
    """The graph of any convex model, at the setting of a grid that scores best, with a proof.

    Parameters
    ----------
    build : callable
        ``build(problem, **setting)`` returns a formulation. It gets a `Problem` with no penalty on
        the correlations or, where ``fit`` is given ``by``, a list with one for each group.
    grid : dict
        The values to try for each name, of any kind. Every combination is tried.
    graph : str or list of str, optional
        The name of the variable whose entries are the edges, or one for each group. By default
        they are those of the precision.
    score : {"ebic", "cv"}
        The extended BIC of the graph's unpenalised fit, or the likelihood of held-out rows.
    cv : int or splitter
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.
    tol : float
        The gap to prove.
    random_state : int or None
        The seed of the folds.

    Attributes
    ----------
    best_ : dict
        The chosen setting.
    precision_, covariance_ : array, (p, p)
        The certified optimum, in the units of the data.
    rank_ : int
        The rank of what the named part has beyond the precision, if that is semidefinite.
    graphs_ : dict
        With ``by``, one fitted graph for each label, in place of the attributes of a single one.
    solution_, objective_, dual_gap_, converged_, path_
        As for `LatentGraphicalLasso`.
    """

    def __init__(
        self,
        build: Callable[..., Any],
        grid: Mapping[str, Any],
        graph: Named = None,
        score: str = "ebic",
        *,
        cv: Any = 5,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: Any = None,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        self.build = build
        self.grid = grid
        self.graph = graph
        self.score = score
        self.cv = cv
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples
        self.tol = tol
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any = None, *, by: Any = None, covariates: Any = None, groups: Any = None
    ) -> Self:
        """Estimate the graph of ``X`` (n, p), or one for each label of ``by``.

        ``by`` is a column of ``X`` or a label for each row. The rest is as for every
        `GraphEstimator`. Folds keep a subject whole.
        """
        if by is None and not isinstance(X, Mapping):
            return super().fit(X, covariates=covariates, groups=groups)
        forget(self)
        samples = by_group.samples_of(self, X, by, covariates, groups)
        with one_thread():
            solution = self._tuned(list(samples.values()), is_joint=True)
        each = zip(samples.items(), graphs_of(solution, self.graph), solution.matrices, strict=True)
        self.graphs_ = {
            label: by_group.GroupGraph.of(sample, graph, A)
            for (label, sample), graph, (A, _) in each
        }
        return self

    def edge_table(self, intervals: float | None = None) -> pd.DataFrame:
        """As for every `GraphEstimator`, or with ``by`` as for `JointGraphicalLasso`."""
        if hasattr(self, "graphs_"):
            return by_group.edge_table(self.graphs_, intervals)
        return super().edge_table(intervals)

    def to_networkx(self) -> Any:
        """The graph, or with ``by`` a dict of them."""
        check_is_fitted(self, "solution_")
        return (
            by_group.networks(self.graphs_) if hasattr(self, "graphs_") else super().to_networkx()
        )

    def _select(self, sample: Sample) -> Mask:
        solution = self._tuned([sample], is_joint=False)
        (self._graph,), ((A, _),) = graphs_of(solution, self.graph), solution.matrices
        units, self.rank_ = np.outer(sample.scale, sample.scale), self._graph.rank
        self.precision_, self.covariance_ = A / units, np.linalg.inv(A) * units
        return self._graph.adjacency

    def _tuned(self, samples: list[Sample], is_joint: bool) -> Any:
        from gengm.tuning.built import Builder, Built  # They load CVXPY.

        check_choice(self.score, "score", ("ebic", "cv"))
        check_between(self.tol, "tol", 0)
        pose = partial(_problems, samples[0].names, is_joint)
        problem = pose([sample.correlation for sample in samples])
        builder = Builder.of(self.build, as_axes(self.grid), problem)
        built, settings = Built(builder, problem), builder.settings()
        if len(settings) == 1:
            self.best_, steps = settings[0], [Step(settings[0], [Outcome(np.nan)], np.nan)]
        elif self.score == "ebic":
            tuner = Tuner([partial(by_ebic, built, Criterion(samples), self.graph, None)])
            self.best_, steps = tuner.over(settings), tuner.steps
            require_edges_removed(steps, samples[0].p)
        else:
            tuner = self._by_folds(builder, samples, pose)
            self.best_, steps = tuner.over(settings), tuner.steps
        report(self, steps, solution := built.solve(self.best_, self.tol))
        return solution

    def _by_folds(
        self, builder: "Builder", samples: list[Sample], pose: Callable[..., Any]
    ) -> Tuner:
        from gengm.tuning.built import Built

        if not all(sample.has_rows for sample in samples):
            raise Refusal("A precomputed matrix has no rows to hold out. Use score='ebic'.")
        subsets = [Subsets(sample, np.ones(sample.p)) for sample in samples]
        judges, sizes = [], []
        for splits in zip(
            *(folds(own, self.cv, self.random_state) for own in samples), strict=False
        ):
            pairs = list(zip(subsets, splits, strict=True))
            trained = [own.moments(train) for own, (train, _) in pairs]
            rows = np.array([len(test) for _, test in splits])
            tested = [
                own.about(test, mean)
                for (own, (_, test)), (_, mean) in zip(pairs, trained, strict=True)
            ]
            built = Built(builder, pose([S for S, _ in trained]))
            judges.append(partial(_held_out, built, tested, rows / rows.sum()))
            sizes.append(rows.sum())
        return Tuner(judges, sizes)


def _problems(names: Any, is_joint: bool, matrices: list[Array]) -> Any:
    problems = [Problem.from_moments(pd.DataFrame(S, names, names)) for S in matrices]
    return problems if is_joint else problems[0]


def _held_out(built: "Built", moments: list[Array], shares: Array, setting: Setting) -> Outcome:
    """The deviance of a held-out row, where each group's have these second ``moments``."""
    solution = built.roughly(setting, ROUGH)
    pairs = zip(moments, solution.matrices, strict=True)
    losses = [np.vdot(S, A) - np.linalg.slogdet(A)[1] for S, (A, _) in pairs]
    return with_proof(Outcome(float(shares @ losses)), solution)
