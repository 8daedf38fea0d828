"""Run any methods on the same repeats, in parallel, and resume if interrupted."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, KFold, ShuffleSplit
from threadpoolctl import threadpool_limits

from gengm._support.checks import as_count, check_choice
from gengm._support.errors import Refusal
from gengm._support.filters import CopiedFilters
from gengm._support.parallel import run_all
from gengm.data.arrays import as_matrix
from gengm.data.labels import distinct_names
from gengm.datasets import Scenario
from gengm.graphs.edges import as_adjacency, edge_list
from gengm.studies import storage
from gengm.studies.graph_scenarios import KINDS, GraphScenario, make_graph
from gengm.studies.graph_scores import GRAPHS
from gengm.studies.results import Comparison
from gengm.studies.scores import REGRESSIONS, Measures, Score, score
from gengm.studies.trials import Draw, Trial, seed_for, seeded, simulations, splits
from gengm.tuning.folds import groups_for

Methods = Mapping[str, Any]


class _Task(NamedTuple):
    method: str
    repeat: int
    estimator: Any
    draw: Draw
    path: Path | None


def compare(
    methods: Methods | Callable[[Trial], Methods],
    data: Callable[..., Scenario] | tuple[Any, Any],
    *,
    repeats: int | None = None,
    cv: Any = None,
    groups: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    folder: str | PathLike[str] | None = None,
) -> Comparison:
    """Fit every method in every repeat, and measure it on rows that it has not seen.

    Parameters
    ----------
    methods : dictionary from labels to scikit-learn regressors, or a function that returns one
        The function gets each `Trial`, so that an oracle can read its ``truth``. A regressor that
        takes one response only is fitted to each in turn.
    data : callable, or a pair ``(X, Y)`` of shapes (n, p) and (n, q) or (n,)
        A callable takes ``seed=`` and returns a `Scenario`, as
        ``functools.partial(make_scenario, 2, r=0.2)`` does.
    repeats : int, optional
        The number of simulations, or of random splits that test on a quarter; 25 by default.
    cv : int, splitter or iterable of (train, test), optional
        Splits of ``(X, Y)``, in place of ``repeats``. A number means that many shuffled folds.
    groups : array of shape (n,), optional
        Rows that must stay on one side of a split.
    seed : int
        Decides the data, the splits and every ``random_state`` left at ``None``. Nothing but the
        ``seconds`` depends on ``n_jobs``.
    n_jobs : int, optional
        Workers for joblib's active back end, which may be a Dask cluster.
    folder : path, optional
        Each finished fit is kept here under a hash of its settings and data, and never redone.
    """
    if not callable(data) and not (isinstance(data, tuple | list) and len(data) == 2):
        raise Refusal(
            "data must be a pair (X, Y), or a function that draws a scenario from a seed, such as "
            f"functools.partial(make_scenario, 2), but is a {type(data).__name__}."
        )
    draws = _draws(data, repeats, cv, groups, seed)
    return _compare(REGRESSIONS, methods, draws, callable(data), seed, n_jobs, folder)


def compare_graphs(
    methods: Methods | Callable[[Trial], Methods],
    data: str | Callable[..., GraphScenario] | Any,
    *,
    edges: Any = None,
    repeats: int | None = None,
    cv: Any = None,
    groups: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    folder: str | PathLike[str] | None = None,
) -> Comparison:
    """Do for estimators of a graph what `compare` does for regressors.

    Parameters
    ----------
    methods : dictionary from labels to estimators, or a function of the `Trial` that returns one
        Each learns ``edges_``, as those of `gengm.graphs` do, or a sparse ``precision_``.
    data : {"chain", "hub", "random", "latent"}, callable, or a table of shape (n, p)
        A name is that truth of `make_graph`. A callable takes ``seed=`` and returns a
        `GraphScenario`, as ``functools.partial(make_graph, "hub", n=50, p=100)`` does.
    edges : optional
        The true graph of a table, in any form that `fit_graph` takes.
    repeats, cv, groups, seed, n_jobs, folder
        As in `compare`. The training rows keep their order, and an estimator gets their ``groups``
        if its ``fit`` takes them.

    Returns
    -------
    Comparison
        Its main metric is ``log_likelihood``, the mean over the test rows. A method with no
        ``precision_`` in the data's units is judged by the unpenalised fit of its graph, as all are
        in ``refitted_likelihood``. The others are ``true_positive_rate``, ``false_positive_rate``
        and ``false_discovery_rate`` where the truth is known, ``n_edges``, ``seconds`` and ``gap``.
        The table also has each ``alpha``.
    """
    truth = None
    if isinstance(data, str):
        check_choice(data, "data", KINDS)
        data = partial(make_graph, data)
    if not callable(data):
        p = as_matrix(data, "data", allow_missing=True).shape[1]
        if edges is not None:
            truth = SimpleNamespace(edges=edge_list(as_adjacency(edges, distinct_names(data), p)))
        data = data, None
    elif edges is not None:
        raise Refusal(
            "edges are the truth of a table. A scenario brings its own, so leave them out."
        )
    draws = _draws(data, repeats, cv, groups, seed, truth)
    return _compare(GRAPHS, methods, draws, callable(data), seed, n_jobs, folder)


def _compare(
    measures: Measures,
    methods: Any,
    draws: list[Draw],
    simulated: bool,
    seed: int,
    n_jobs: int | None,
    folder: str | PathLike[str] | None,
) -> Comparison:
    if folder is not None:
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
    tasks, shares = [], []
    # Workers that are threads change the limit for the whole process, and finish in any order.
    with threadpool_limits(1):
        for draw in draws:
            trial = draw()
            if not (tested := np.shape(trial.X_test)[0]):
                raise Refusal(f"Repeat {trial.repeat} has no test rows to measure errors on.")
            shares.append(0.0 if simulated else tested / np.shape(trial.X)[0])
            tasks += _tasks(measures, methods, trial, draw, seed, folder)
        scores = _run(measures, tasks, n_jobs)
    table = pd.DataFrame(
        [
            {"method": task.method, "repeat": task.repeat, **result.values}
            for task, result in zip(tasks, scores, strict=True)
        ],
        columns=["method", "repeat", *measures.metrics, *measures.penalties, "failure"],
    )
    _report_failures(table)
    row_errors = None
    if len(draws) == 1 and not simulated and measures is REGRESSIONS:
        row_errors = pd.DataFrame([result.row_errors for result in scores], table.method).T
    return Comparison(table, float(np.mean(shares)), row_errors, measures.metrics)


def _draws(
    data: Any, repeats: int | None, cv: Any, groups: Any, seed: int, truth: Any = None
) -> list[Draw]:
    as_count(seed, "seed", least=0)
    count = 25 if repeats is None else as_count(repeats, "repeats")
    if callable(data):
        if cv is not None or groups is not None:
            raise Refusal("cv and groups split a data set. For a scenario, give repeats.")
        return simulations(data, count, seed)
    groups = groups_for(cv, groups, *data[:2])
    if cv is None:
        cv = (ShuffleSplit if groups is None else GroupShuffleSplit)(count, test_size=0.25)
    elif repeats is not None:
        raise Refusal("cv already decides the number of repeats. Give one of the two.")
    elif isinstance(cv, int | np.integer):
        cv = KFold(cv, shuffle=True) if groups is None else GroupKFold(cv, shuffle=True)
    if not (draws := splits(data[0], data[1], cv, groups, seed_for(seed), truth)):
        raise Refusal("cv gives no split. A generator of splits can be used only once.")
    return draws


def _tasks(
    measures: Measures, methods: Any, trial: Trial, draw: Draw, seed: int, folder: Path | None
) -> list[_Task]:
    labelled = methods(trial) if callable(methods) else methods
    if not isinstance(labelled, Mapping) or not labelled:
        raise Refusal(f"methods must give a dictionary of {measures.example}.")
    data_hash = "" if folder is None else joblib.hash(trial)
    tasks = []
    for label, method in labelled.items():
        if isinstance(method, type) or not hasattr(method, "get_params"):
            raise Refusal(f"Method {label!r} is not an instance of a scikit-learn estimator.")
        estimator = _with_seed(method, seed_for(seed, trial.repeat, 0))
        path = None if folder is None else folder / storage.file_name(label, estimator, data_hash)
        tasks.append(_Task(label, trial.repeat, estimator, draw, path))
    return tasks


def _with_seed(method: Any, seed: int) -> Any:
    """A copy in which no estimator or splitter, however deep, is left without a seed."""
    estimator, changes = clone(method), {}
    for name, value in estimator.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            changes[name] = seed
        elif (splitter := seeded(value, seed)) is not value:
            changes[name] = splitter
    return estimator.set_params(**changes)


def _run(measures: Measures, tasks: Sequence[_Task], n_jobs: int | None) -> list[Score]:
    done = {
        k: kept for k, task in enumerate(tasks) if task.path and (kept := storage.load(task.path))
    }
    pending = [k for k in range(len(tasks)) if k not in done]
    filters = CopiedFilters.of_this_process()
    arguments = [(measures, tasks[k].estimator, tasks[k].draw, filters) for k in pending]
    # Only this process writes, so remote workers need no access to the folder.
    for k, result in zip(pending, run_all(score, arguments, "Comparing", n_jobs), strict=True):
        done[k] = result
        if (path := tasks[k].path) and "failure" not in result.values:
            storage.save(path, result)
    return [done[k] for k in range(len(tasks))]


def _report_failures(table: pd.DataFrame) -> None:
    failed = table[table.failure.notna()]
    if len(failed):
        method, repeat, failure = failed[["method", "repeat", "failure"]].iloc[0]
        first = f"The first was {method!r} in repeat {repeat}: {failure}"
        if len(failed) == len(table):
            raise Refusal(f"Every fit failed. {first}")
        message = f"{len(failed)} of {len(table)} fits failed; see the table's failure column."
        warnings.warn(f"{message} {first}", stacklevel=3)
