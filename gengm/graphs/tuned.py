"""`tune`: the settings of any CVXPY model, by held-out rows or by the extended BIC."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.compiled.compilation import problems_of
from gengm.data.arrays import as_matrix
from gengm.data.groups import as_groups, rows_by_label
from gengm.data.moments import Data, dense, from_rows
from gengm.graphs.account import account
from gengm.graphs.edges import network_of
from gengm.graphs.lasso.criterion import Criterion
from gengm.graphs.parts import Named, graphs_of
from gengm.graphs.scores import ROUGH, by_ebic, require_edges_removed
from gengm.numerics.gaussian import mean_log_density
from gengm.problem import Problem
from gengm.tuning.built import Builder, Built
from gengm.tuning.folds import split
from gengm.tuning.search import Outcome, Setting, table
from gengm.tuning.tuner import Tuner, as_axes, with_proof

Score = str | Callable[..., float]


@dataclass(frozen=True, eq=False)
class Tuned:
    """What `tune` chose.

    Attributes
    ----------
    best : dict
        The value of each setting.
    solution : Solution or JointSolution
        The model at those values, on all rows.
    results : data frame
        One row for each setting. A lower ``score`` is better. By default it is the held-out
        negative log-likelihood of a row.
    groups : list
        The labels of ``by``, in the order of the problems, which is that of their first rows.
    """

    best: dict[str, Any]
    solution: Any
    results: pd.DataFrame = field(repr=False)
    groups: list[Any] = field(repr=False)
    _graph: Named = field(default=None, repr=False)

    def to_networkx(self) -> nx.Graph | dict[Any, nx.Graph]:
        """The responses' graph with its partial correlations, or a dict of the groups' graphs."""
        names = problems_of(self.solution.problem)[0].response_names
        found = [network_of(graph.clean, names) for graph in graphs_of(self.solution, self._graph)]
        return dict(zip(self.groups, found, strict=True)) if self.groups else found[0]


def tune(
    build: Callable[..., Any],
    X: Any,
    Y: Any = None,
    grid: Mapping[str, Any] | None = None,
    cv: Any = 5,
    by: Any = None,
    *,
    score: Score = "cv",
    groups: Any = None,
    graph: Named = None,
    tol: float = 1e-6,
    random_state: Any = 0,
) -> Tuned:
    """Choose a model's settings from a grid, and solve it at the best of them.

    Parameters
    ----------
    build : callable
        ``build(problem, **setting)`` returns a formulation or a problem. It gets a `Problem` with
        no penalty on the centred training rows, in their own units. A number is given to it as a
        ``cp.Parameter`` where the model allows that, so that it is compiled only once.
    X : array or data frame of shape (n, p)
        The predictors or, with no ``Y``, the columns of a graph.
    Y : array or data frame of shape (n, q), optional
    grid : dict
        The values to try for each name, of any kind. Every combination is tried.
    cv : int or a scikit-learn splitter
    by : sequence of length n, or the name of a column of X, optional
        A label for each row. ``build`` then gets a list of problems, one for each label.
    score : "cv", "ebic" or callable
        The likelihood of held-out rows, the extended BIC of a graph, or a loss
        ``score(solution, X)``. That gets the held-out rows less the training means, with ``Y`` as a
        third argument if there is one, and as lists if there is ``by``.
    groups : sequence of length n, or the name of a column of X, optional
        Each row's subject. Folds keep a subject whole, and the extended BIC counts errors by it.
    graph : str or list of str, optional
        As for `ModelGraph`: the variable whose entries are the edges.
    tol : float
        The gap to prove for the final solution.
    random_state : int
        The seed of the folds.
    """
    X, by = _taken_out(X, by)
    X, groups = _taken_out(X, groups)
    rows = from_rows(dense(X), Y) if Y is not None else from_rows(as_matrix(X, "X")[:, :0], X)
    labels, subjects = (None if own is None else as_groups(own, X) for own in (by, groups))
    members = {None: np.arange(len(rows.Y))} if labels is None else rows_by_label(labels)
    whole = _Part.of(rows, list(members.values()), by is not None)
    builder = Builder.of(build, as_axes(grid), whole.problem)
    built = Built(builder, whole.problem)
    if not callable(score):
        check_choice(score, "score", ("cv", "ebic"))
    if score == "ebic":
        tuner = _by_ebic(built, whole, subjects, graph)
    else:
        splits = _splits(cv, rows, labels, subjects, random_state)
        loss = score if callable(score) else None
        judges = [whole.judge(builder, train, test, loss) for train, test in splits]
        tuner = Tuner(judges, [len(test) for _, test in splits])
    best = tuner.over(builder.settings())
    if score == "ebic":
        require_edges_removed(tuner.steps, rows.Y.shape[1])
    labelled = [] if by is None else list(members)
    return Tuned(best, built.solve(best, tol), table(tuner.steps), labelled, graph)


def _taken_out(X: Any, given: Any) -> tuple[Any, Any]:
    """``X`` and some labels, which leave ``X`` if they are one of its columns."""
    if isinstance(given, str) and given in getattr(X, "columns", ()):
        return X[[name for name in X.columns if name != given]], X[given]
    return X, given


def _splits(
    cv: Any, rows: Data, labels: Any, subjects: Any, seed: Any
) -> list[tuple[Indices, Indices]]:
    codes, blocks = (None if own is None else pd.factorize(own)[0] for own in (labels, subjects))
    if codes is not None and isinstance(cv, int):
        kind = StratifiedKFold if blocks is None else StratifiedGroupKFold
        cv = kind(cv, shuffle=True, random_state=seed)
    return split(cv, rows.Y, codes, blocks, seed)


def _by_ebic(built: Built, whole: "_Part", subjects: Any, graph: Named) -> Tuner:
    if whole.rows.X.shape[1]:
        raise Refusal("score='ebic' is for a graph. With predictors, use score='cv' or GenGMIC.")
    samples = [
        account(
            whole.rows.Y[at], groups=None if subjects is None else subjects[at], kind="continuous"
        )
        for at in whole.members
    ]
    scales = [sample.scale for sample in samples]
    return Tuner([partial(by_ebic, built, Criterion(samples), graph, scales)])


@dataclass(frozen=True, eq=False)
class _Part:
    """The ``problem`` of some rows, or a list of them. Each group has ``members`` and ``means``."""

    rows: Data
    members: list[Indices]
    means: list[tuple[Array, Array]]
    problem: Any

    @classmethod
    def of(cls, rows: Data, members: list[Indices], is_joint: bool) -> "_Part":
        if min(map(len, members)) < 2:
            raise Refusal("A fold leaves a group fewer than two rows. Use fewer folds, or drop it.")
        means = [(rows.X[at].mean(axis=0), rows.Y[at].mean(axis=0)) for at in members]
        problems = [
            Problem.unchecked(replace(rows, X=rows.X[at] - x, Y=rows.Y[at] - y, n=len(at)), mu=0.0)
            for at, (x, y) in zip(members, means, strict=True)
        ]
        return cls(rows, members, means, problems if is_joint else problems[0])

    def judge(
        self, builder: Builder, train: Indices, test: Indices, loss: Callable[..., float] | None
    ) -> Callable[[Setting], Outcome]:
        """That of one fold, by the user's ``loss`` or else by the likelihood."""
        is_joint, rows = isinstance(self.problem, list), self.rows
        part = _Part.of(rows, [np.intersect1d(at, train) for at in self.members], is_joint)
        built, held = (
            Built(builder, part.problem),
            [np.intersect1d(at, test) for at in self.members],
        )

        def outcome(setting: Setting) -> Outcome:
            Xs = [rows.X[at] - x for at, (x, _) in zip(held, part.means, strict=True)]
            Ys = [rows.Y[at] - y for at, (_, y) in zip(held, part.means, strict=True)]
            solution = built.solve(setting, ROUGH)
            if not solution.certified:
                return with_proof(Outcome(np.nan), solution)
            if loss is None:
                return with_proof(Outcome(_deviance(solution, Xs, Ys)), solution)
            tables = [
                own if is_joint else own[0] for own in ((Xs, Ys) if rows.X.shape[1] else (Ys,))
            ]
            return with_proof(Outcome(float(loss(solution, *tables))), solution)

        return outcome


def _deviance(solution: Any, Xs: Sequence[Array], Ys: Sequence[Array]) -> float:
    """The mean negative log-likelihood of a held-out row."""
    total = 0.0
    for X, Y, (A, T) in zip(Xs, Ys, solution.matrices, strict=True):
        if len(Y):
            total -= len(Y) * mean_log_density(Y + X @ np.linalg.solve(A, T).T, A)
    return total / sum(map(len, Ys))
