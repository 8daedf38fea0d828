"""`tune`: the parameters of any CVXPY model, by held-out likelihood."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.parallel import progress
from gengm._support.types import Indices
from gengm.conic import Formulation
from gengm.data.arrays import as_matrix
from gengm.data.groups import as_groups, rows_by_label
from gengm.data.moments import Data, dense, from_rows
from gengm.numerics.gaussian import mean_log_density
from gengm.problem import Problem
from gengm.solvers.entry import solve
from gengm.tuning.folds import split
from gengm.tuning.search import Fold, Outcome, Path, Setting, best, descend, table

# The held-out likelihood varies far more between folds than a gap of this size can change it.
ROUGH = 1e-4


@dataclass(frozen=True, eq=False)
class Tuned:
    """What `tune` chose.

    Attributes
    ----------
    best : dict
        The value of each parameter.
    solution : Solution or JointSolution
        The model at those values, on all rows.
    results : data frame
        One row for each setting. ``score`` is the held-out negative log-likelihood of a row.
    groups : list
        The labels of ``by``, in the order of the problems, which is that of their first rows.
    """

    best: dict[str, float]
    solution: Any
    results: pd.DataFrame = field(repr=False)
    groups: list[Any] = field(repr=False)


def tune(
    build: Callable[..., Formulation],
    X: Any,
    Y: Any = None,
    grid: Mapping[str, Any] | None = None,
    cv: Any = 5,
    by: Any = None,
    *,
    tol: float = 1e-6,
    random_state: Any = 0,
) -> Tuned:
    """Choose a model's parameters by cross-validation, and solve it at the best of them.

    Parameters
    ----------
    build : callable
        ``build(problem, **parameters)`` returns a formulation. It gets a `Problem` with no penalty
        on the centred training rows, in their own units, and a ``cp.Parameter`` for each name.
    X : array or data frame of shape (n, p)
        The predictors or, with no ``Y``, the columns of a graph.
    Y : array or data frame of shape (n, q), optional
    grid : dict
        The values to try for each name. Every combination is tried, each from the one before.
    cv : int or a scikit-learn splitter
    by : sequence of length n, or the name of a column of X, optional
        A label for each row. ``build`` then gets a list of problems, one for each label.
    tol : float
        The gap to prove for the final solution.
    random_state : int
        The seed of the folds.
    """
    if isinstance(by, str) and by in getattr(X, "columns", ()):
        X, by = X[[name for name in X.columns if name != by]], X[by]
    rows = from_rows(dense(X), Y) if Y is not None else from_rows(as_matrix(X, "X")[:, :0], X)
    settings, labels = _settings(grid), None if by is None else as_groups(by, X)
    groups = {None: np.arange(len(rows.Y))} if labels is None else rows_by_label(labels)
    if labels is not None and isinstance(cv, int):
        cv = StratifiedKFold(cv, shuffle=True, random_state=random_state)
    codes = None if labels is None else pd.factorize(labels)[0]

    signs = {name: min(setting[name] for setting in settings) >= 0 for name in settings[0]}

    def fitted_to(train: Indices) -> _Fit:
        own = [np.intersect1d(members, train) for members in groups.values()]
        return _Fit(build, rows, own, signs, by is not None)

    folds = [
        Fold(fitted_to(train).scorer([np.intersect1d(m, test) for m in groups.values()]), len(test))
        for train, test in split(cv, rows.Y, codes, None, random_state)
    ]
    steps = [
        step
        for setting in progress(settings, "Choosing parameters")
        for step in descend(folds, Path([setting]))
    ]
    chosen = best(steps).setting
    for name, value in chosen.items():
        tried = sorted({setting[name] for setting in settings})
        if len(tried) > 2 and value in (tried[0], tried[-1]) and value != 0:
            warnings.warn(
                f"The best {name}, {value:g}, is at the edge of its grid. Extend it.", stacklevel=2
            )
    solution = fitted_to(np.arange(len(rows.Y))).at(chosen, tol)
    return Tuned(dict(chosen), solution, table(steps), [] if by is None else list(groups))


def _settings(grid: Mapping[str, Any] | None) -> list[Setting]:
    """Every combination, from the largest values down, each next to the one before."""
    if (
        not isinstance(grid, Mapping)
        or not grid
        or not all(np.size(values) for values in grid.values())
    ):
        raise Refusal("grid must give some values for each parameter, as in {'a': [0.1, 0.3]}.")
    settings: list[Setting] = [{}]
    for name, given in grid.items():
        values = np.unique(as_matrix(np.ravel(given), f"The grid of {name}")).tolist()
        turns = zip(settings, itertools.cycle([values[::-1], values]))
        settings = [setting | {name: value} for setting, turn in turns for value in turn]
    return settings


class _Fit:
    """The model of some rows, built once for all settings. ``members`` has each group's rows.

    ``signs`` says of each parameter whether it is never negative.
    """

    def __init__(
        self,
        build: Callable[..., Any],
        rows: Data,
        members: Sequence[Indices],
        signs: dict[str, bool],
        is_joint: bool,
    ) -> None:
        if min(map(len, members)) < 2:
            raise Refusal("A fold leaves a group fewer than two rows. Use fewer folds, or drop it.")
        self.rows, self.means = (
            rows,
            [(rows.X[at].mean(axis=0), rows.Y[at].mean(axis=0)) for at in members],
        )
        problems = [
            Problem.unchecked(replace(rows, X=rows.X[at] - x, Y=rows.Y[at] - y, n=len(at)), mu=0.0)
            for at, (x, y) in zip(members, self.means, strict=True)
        ]
        self.parameters = {
            name: cp.Parameter(name=name, nonneg=sign) for name, sign in signs.items()
        }
        self.model = build(problems if is_joint else problems[0], **self.parameters)
        if not isinstance(self.model, Formulation):
            raise Refusal(
                f"build must return a formulation, but returned a {type(self.model).__name__}."
            )

    def at(self, setting: Setting, tol: float) -> Any:
        """The solution at ``setting``."""
        for name, value in setting.items():
            self.parameters[name].value = value
        return solve(self.model, tol=tol)

    def scorer(self, held_out: Sequence[Indices]) -> Callable[..., Iterator[Outcome]]:
        """The walk of a `Fold` that tests on each group's ``held_out`` rows."""

        def walk(settings: Sequence[Setting], _: Any) -> Iterator[Outcome]:
            for setting in settings:
                with filtered(ConvergenceWarning):
                    solution = self.at(setting, ROUGH)
                loss = self._loss(solution, held_out) if solution.certified else math.nan
                yield Outcome(loss, gap=solution.gap, failure=solution.failure)

        return walk

    def _loss(self, solution: Any, held_out: Sequence[Indices]) -> float:
        matrices = solution.matrices
        total = 0.0
        for at, (x, y), (A, T) in zip(held_out, self.means, matrices, strict=True):
            residuals = self.rows.Y[at] - y + (self.rows.X[at] - x) @ np.linalg.solve(A, T).T
            total -= len(at) * mean_log_density(residuals, A) if len(at) else 0.0
        return total / sum(map(len, held_out))
