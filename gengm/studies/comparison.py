"""`compare`: run any regressors on the same repeats, in parallel, and resume if interrupted."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, KFold, ShuffleSplit
from threadpoolctl import threadpool_limits

from gengm._support.checks import as_count
from gengm._support.errors import Refusal
from gengm._support.parallel import run_all
from gengm.datasets import Scenario
from gengm.studies import storage
from gengm.studies.results import Comparison
from gengm.studies.scores import METRICS, PENALTIES, Score, score
from gengm.studies.trials import Draw, Trial, seed_for, seeded, simulations, splits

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
    draws = _draws(data, repeats, cv, groups, as_count(seed, "seed", least=0))
    if folder is not None:
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
    tasks, shares = [], []
    # Workers that are threads change both settings for the whole process, and finish in any order.
    with threadpool_limits(1), warnings.catch_warnings():
        for draw in draws:
            trial = draw()
            if not len(trial.Y_test):
                raise Refusal(f"Repeat {trial.repeat} has no test rows to measure errors on.")
            shares.append(0.0 if callable(data) else len(trial.Y_test) / len(trial.Y))
            tasks += _tasks(methods, trial, draw, seed, folder)
        scores = _run(tasks, n_jobs)
    table = pd.DataFrame(
        [
            {"method": task.method, "repeat": task.repeat, **result.values}
            for task, result in zip(tasks, scores, strict=True)
        ],
        columns=["method", "repeat", *METRICS, *PENALTIES, "failure"],
    )
    _report_failures(table)
    row_errors = None
    if len(draws) == 1 and not callable(data):
        row_errors = pd.DataFrame([result.row_errors for result in scores], table.method).T
    return Comparison(table, float(np.mean(shares)), row_errors)


def _draws(data: Any, repeats: int | None, cv: Any, groups: Any, seed: int) -> list[Draw]:
    count = 25 if repeats is None else as_count(repeats, "repeats")
    if callable(data):
        if cv is not None or groups is not None:
            raise Refusal("cv and groups split a data set. For a scenario, give repeats.")
        return simulations(data, count, seed)
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise Refusal(
            "data must be a pair (X, Y), or a function that draws a scenario from a seed, such as "
            f"functools.partial(make_scenario, 2), but is a {type(data).__name__}."
        )
    if cv is None:
        cv = (ShuffleSplit if groups is None else GroupShuffleSplit)(count, test_size=0.25)
    elif repeats is not None:
        raise Refusal("cv already decides the number of repeats. Give one of the two.")
    elif isinstance(cv, int | np.integer):
        cv = KFold(cv, shuffle=True) if groups is None else GroupKFold(cv, shuffle=True)
    if not (draws := splits(data[0], data[1], cv, groups, seed_for(seed))):
        raise Refusal("cv gives no split. A generator of splits can be used only once.")
    return draws


def _tasks(methods: Any, trial: Trial, draw: Draw, seed: int, folder: Path | None) -> list[_Task]:
    labelled = methods(trial) if callable(methods) else methods
    if not isinstance(labelled, Mapping) or not labelled:
        raise Refusal("methods must give a dictionary of regressors, such as {'Las': Las()}.")
    data_hash = "" if folder is None else joblib.hash(trial)
    tasks = []
    for label, method in labelled.items():
        if isinstance(method, type) or not hasattr(method, "get_params"):
            raise Refusal(f"Method {label!r} is not an instance of a scikit-learn regressor.")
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


def _run(tasks: Sequence[_Task], n_jobs: int | None) -> list[Score]:
    done = {
        k: kept for k, task in enumerate(tasks) if task.path and (kept := storage.load(task.path))
    }
    pending = [k for k in range(len(tasks)) if k not in done]
    filters = tuple(warnings.filters)
    arguments = [(tasks[k].estimator, tasks[k].draw, filters) for k in pending]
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
