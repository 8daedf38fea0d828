"""The repeats of a comparison: draws of a scenario, or splits of a data set."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable

from gengm.data.arrays import as_matrix
from gengm.data.labels import check_rows


@dataclass(frozen=True, eq=False)
class Trial:
    """What all methods share in one repeat.

    Attributes
    ----------
    repeat : int
        Counted from 0.
    X, Y : the training rows, of shapes (n, p) and (n, q) or (n,)
        Among graphs, ``Y`` is ``None``.
    X_test, Y_test : the test rows
    truth : Scenario, GraphScenario or None
        The true parameters, if the data are simulated. For a table with given edges, it has
        just those ``edges``.
    groups : array of shape (n,) or None
        Those of the training rows.
    """

    repeat: int
    X: Any
    Y: Any
    X_test: Any
    Y_test: Any
    truth: Any = None
    groups: Any = None


Draw = Callable[[], Trial]  # A trial's rows exist only while it runs.


def seed_for(seed: int, *purpose: int) -> int:
    """A seed that depends on ``seed`` and ``purpose`` alone."""
    return int(np.random.SeedSequence(seed, spawn_key=purpose).generate_state(1)[0])


def seeded(splitter: Any, seed: int) -> Any:
    """``splitter``, or a copy with ``seed`` if it has none."""
    if hasattr(splitter, "split") and getattr(splitter, "random_state", 0) is None:
        splitter = copy(splitter)
        splitter.random_state = seed
    return splitter


def simulations(scenario: Callable[..., Any], repeats: int, seed: int) -> list[Draw]:
    """Independent draws; the first k do not depend on ``repeats``."""
    return [partial(_simulate, scenario, k, seed_for(seed, k)) for k in range(repeats)]


def splits(X: Any, Y: Any, cv: Any, groups: Any, seed: int, truth: Any = None) -> list[Draw]:
    """One draw for each split of ``cv``. ``Y`` may be ``None``."""
    check_rows(X=X, Y=Y, groups=groups)
    if Y is not None:
        as_matrix(Y, "Y", allow_missing=True)  # X may hold anything that the methods accept.
    X, Y = (t if t is None or hasattr(t, "shape") else np.asarray(t) for t in (X, Y))
    X, Y, groups = indexable(X, Y, groups)
    pairs = check_cv(seeded(cv, seed)).split(X, Y, groups)
    return [partial(_split, X, Y, groups, k, pair, truth) for k, pair in enumerate(pairs)]


def _simulate(scenario: Callable[..., Any], repeat: int, seed: int) -> Trial:
    drawn = scenario(seed=seed)
    Y, Y_test = getattr(drawn, "Y", None), getattr(drawn, "Y_test", None)
    return Trial(repeat, drawn.X, Y, drawn.X_test, Y_test, drawn)


def _split(X: Any, Y: Any, groups: Any, repeat: int, pair: Any, truth: Any) -> Trial:
    def take(table: Any, rows: Any) -> Any:
        return None if table is None else _safe_indexing(table, rows)

    train, test = (np.arange(X.shape[0])[rows] for rows in pair)
    if Y is None:  # A graph estimator notices rows that are alike only while they are adjacent.
        train = np.sort(train)
    trained, tested = (take(X, train), take(Y, train)), (take(X, test), take(Y, test))
    return Trial(repeat, *trained, *tested, truth, take(groups, train))
