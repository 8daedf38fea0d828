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
from gengm.datasets import Scenario


@dataclass(frozen=True, eq=False)
class Trial:
    """What all methods share in one repeat.

    Attributes
    ----------
    repeat : int
        Counted from 0.
    X, Y : the training rows, of shapes (n, p) and (n, q) or (n,)
    X_test, Y_test : the test rows
    truth : Scenario or None
        The true parameters, if the data are simulated.
    """

    repeat: int
    X: Any
    Y: Any
    X_test: Any
    Y_test: Any
    truth: Scenario | None = None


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


def simulations(scenario: Callable[..., Scenario], repeats: int, seed: int) -> list[Draw]:
    """Independent draws; the first k do not depend on ``repeats``."""
    return [partial(_simulate, scenario, k, seed_for(seed, k)) for k in range(repeats)]


def splits(X: Any, Y: Any, cv: Any, groups: Any, seed: int) -> list[Draw]:
    """One draw for each split of ``cv``."""
    check_rows(X=X, Y=Y, groups=groups)
    as_matrix(Y, "Y", allow_missing=True)  # X may hold anything that the methods accept.
    X, Y, groups = indexable(X if hasattr(X, "shape") else np.asarray(X), Y, groups)
    Y = Y if hasattr(Y, "shape") else np.asarray(Y)
    pairs = check_cv(seeded(cv, seed)).split(X, Y, groups)
    return [partial(_split, X, Y, k, train, test) for k, (train, test) in enumerate(pairs)]


def _simulate(scenario: Callable[..., Scenario], repeat: int, seed: int) -> Trial:
    drawn = scenario(seed=seed)
    return Trial(repeat, drawn.X, drawn.Y, drawn.X_test, drawn.Y_test, drawn)


def _split(X: Any, Y: Any, repeat: int, train: Any, test: Any) -> Trial:
    parts = (np.arange(Y.shape[0])[rows] for rows in (train, test))
    return Trial(repeat, *(_safe_indexing(table, rows) for rows in parts for table in (X, Y)))
