"""Measure the error rates and the power of `TemporalGraph` on simulated diaries.

python measure_diaries.py [--quick]
"""

import sys
import warnings
from collections import Counter

import numpy as np
from threadpoolctl import threadpool_limits

from gengm.graphs import TemporalGraph

DRAWS = 1 if "--quick" in sys.argv else 200
P = 8
LAGS = 0.3 * np.eye(P) + 0.2 * np.eye(P, k=1)  # Each column predicts itself and the next.
WITHIN = np.eye(P) - 0.3 * (np.eye(P, k=1) + np.eye(P, k=-1))
BETWEEN = np.eye(P) - 0.35 * (np.eye(P, k=2) + np.eye(P, k=-2))


def diary(rng, count, rows, missed):
    """The table, each row's subject and each row's time. A share of the rows is ``missed``."""
    X = rng.multivariate_normal(
        np.zeros(P), np.linalg.inv(WITHIN), (count, rows + 20), method="cholesky"
    )
    for t in range(1, rows + 20):
        X[:, t] += X[:, t - 1] @ LAGS
    means = rng.multivariate_normal(
        np.zeros(P), np.linalg.inv(BETWEEN), (count, 1), method="cholesky"
    )
    X = X[:, 20:] + means
    subjects, times = np.nonzero(rng.random((count, rows)) >= missed)
    return X[subjects, times], subjects, times


def shares(name, table, truth):
    """The false share of a table's edges, and the found share of the true ones."""
    table = table[table.source != table.target]
    is_true = truth[table.source.to_numpy(int), table.target.to_numpy(int)] != 0
    return {
        f"{name}, false": (~is_true).sum() / max(len(table), 1),
        f"{name}, found": is_true.sum() / np.count_nonzero(np.triu(truth, 1)),
    }


def study(count, rows, missed):
    tally = Counter()
    for seed in range(DRAWS):
        X, subjects, times = diary(np.random.default_rng(seed), count, rows, missed)
        model = TemporalGraph().fit(X, groups=subjects, time=times)
        tally.update(shares("lagged", model.lagged_, LAGS))
        tally.update(shares("within", model.within_.edge_table(), WITHIN))
        if model.between_ is not None:
            tally.update(shares("between", model.between_.edge_table(), BETWEEN))
    return "; ".join(f"{name} {total / DRAWS:.1%}" for name, total in tally.items())


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "There is no graph between")
    with threadpool_limits(1):
        for count, rows, missed in (
            (50, 30, 0),
            (100, 8, 0),
            (50, 30, 0.25),
            (10, 60, 0),
            (1, 300, 0),
        ):
            print(f"{count} of {rows} rows, {missed:.0%} missed: {study(count, rows, missed)}")
