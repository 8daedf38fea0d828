"""Measure the error rates that the manual gives for the edges of a graph, and for its tests.

    python measure_error_rates.py [edges intervals groups goodness] [--quick]

The questionnaire needs the reference sets beside the checkout, and is left out without them.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

from gengm import graphs

QUICK = "--quick" in sys.argv
BFI = Path(__file__).resolve().parents[2] / "shared" / "real" / "bfi.npz"
LEVEL = 0.05


class Study(NamedTuple):
    """The true partial correlations, and a function of them and a generator that draws a table.

    The table may have a last column called ``id``, with the subjects.
    """

    truth: np.ndarray
    draw: Callable
    kind: str = "auto"

    def table(self, seed):
        """A table, and its subjects if they are named."""
        X = pd.DataFrame(self.draw(self.truth, np.random.default_rng(seed)))
        groups = X.pop("id") if "id" in X else None
        return X.to_numpy(), groups


def chain(p, weight=0.4):
    upper = np.diag(np.full(p - 1, weight), 1)
    return upper + upper.T


def hubs(p):
    """Stars of a hub and nine leaves."""
    star = np.zeros((10, 10))
    star[0, 1:] = star[1:, 0] = 0.3
    return np.kron(np.eye(p // 10), star)


def questionnaire():
    """The 80 partial correlations of bfi that reach 0.08."""
    precision = np.linalg.inv(pd.DataFrame(np.load(BFI)["X"]).dropna().corr())
    scale = precision.diagonal() ** -0.5
    weights = np.eye(len(scale)) - precision * np.outer(scale, scale)
    return weights * (np.abs(weights) >= 0.08)


def rows(truth, rng, n, noise=None):
    """Rows with these partial correlations and variance 1, made of independent ``noise``."""
    mixing = np.linalg.inv(np.linalg.cholesky(np.eye(len(truth)) - truth))
    noise = noise or np.random.Generator.standard_normal
    return noise(rng, size=(n, len(truth))) @ mixing / np.linalg.norm(mixing, axis=0)


def student(truth, rng, n, df):
    """Rows that are far out in all columns at once."""
    return rows(truth, rng, n) / np.sqrt(rng.chisquare(df, (n, 1)) / df)


def items(truth, rng, n, levels=4):
    """Skewed answers. Each item's lowest answer takes from 42% to 84% of the rows."""
    lowest = np.linspace(-0.2, 1, len(truth))[np.random.default_rng(0).permutation(len(truth))]
    return np.digitize(rows(truth, rng, n) - lowest, 0.55 * np.arange(levels - 1))


def counts(truth, rng, n, mean=4.0, spread=1.0):
    """Reads of log-normal abundances, at a depth of each row's own."""
    logs = rows(truth, rng, n) + rng.normal(mean, spread, len(truth)) + rng.normal(0, 0.7, (n, 1))
    return rng.poisson(np.exp(logs))


def subjects(truth, rng, count, size, named=True):
    """Subjects whose means vary as much as their rows do, and by the same graph."""
    who = np.repeat(np.arange(count), size)
    table = pd.DataFrame(rows(truth, rng, len(who)) + rows(truth, rng, count)[who])
    return table.assign(id=who) if named else table


def series(truth, rng, n, rho):
    return lfilter([1], [1, -rho], rows(truth, rng, n + 100), axis=0)[100:]


def gaps(truth, rng, n, late=False):
    """Each column lacks up to 70% of its cells, or the last fifth are ``late`` and lack 90%."""
    X, p = rows(truth, rng, n), len(truth)
    if late:
        X[n // 10 :, -p // 5 :] = np.nan
    else:
        X[rng.random(X.shape) < rng.permutation(np.linspace(0, 0.7, p))] = np.nan
    return X


def main_studies():
    found = {
        "chain, 100 × 100": Study(chain(100), partial(rows, n=100)),
        "hubs, 100 × 100": Study(hubs(100), partial(rows, n=100)),
        "counts, 300 × 50": Study(chain(50, 0.35), partial(counts, n=300), "composition"),
        "40 subjects of 50 rows": Study(chain(12, 0.3), partial(subjects, count=40, size=50)),
    }
    if BFI.exists():
        truth = questionnaire()
        found |= {
            f"questionnaire, {n} rows": Study(truth, partial(rows, n=n)) for n in (100, 250, 1000)
        }
        found["its items, 3000 rows"] = Study(truth, partial(items, n=3000), "ordinal")
    return found


def further_studies():
    lognormal, unnamed = np.random.Generator.lognormal, partial(subjects, named=False)
    return {
        "chain, 100 × 300": Study(chain(300), partial(rows, n=100)),
        "noise, 100 × 300": Study(chain(300, 0), partial(rows, n=100)),
        "noise, 26 × 100": Study(chain(100, 0), partial(rows, n=26)),
        "log-normal noise, 250 × 50": Study(chain(50), partial(rows, n=250, noise=lognormal)),
        "t with 3 df, 250 × 50": Study(chain(50), partial(student, n=250, df=3)),
        "t with 5 df and no edge, 60 × 30": Study(chain(30, 0), partial(student, n=60, df=5)),
        "12 subjects of 50 rows": Study(chain(12, 0.3), partial(subjects, count=12, size=50)),
        "12 subjects and no edge": Study(chain(12, 0), partial(subjects, count=12, size=50)),
        "40 unnamed subjects": Study(chain(12, 0.3), partial(unnamed, count=40, size=50)),
        "12 unnamed subjects": Study(chain(12, 0.3), partial(unnamed, count=12, size=50)),
        "series of 0.8, 500 × 15": Study(chain(15), partial(series, n=500, rho=0.8)),
        "uneven gaps, 500 × 25": Study(chain(25, 0.3), partial(gaps, n=500)),
        "late columns, 1000 × 25": Study(chain(25, 0.3), partial(gaps, n=1000, late=True)),
        "binary items, 500 × 25": Study(chain(25), partial(items, n=500, levels=2), "ordinal"),
        "counts with many zeros": Study(
            chain(50, 0.35), partial(counts, n=300, mean=1, spread=1.5), "composition"
        ),
        "counts of hubs, 300 × 30": Study(hubs(30), partial(counts, n=300), "composition"),
    }


def covers(table, truth):
    true = truth[table.source, table.target]
    return (table.lower <= true) & (true <= table.upper)


def rates(study, draws, estimator=graphs.PartialCorrelations):
    """The mean shares of true edges found and of found edges that are false, and the coverage."""
    found, false, chosen, pairs = [], [], [], []
    for seed in range(draws):
        X, groups = study.table(seed)
        model = estimator(kind=study.kind).fit(X, groups=groups)
        table = model.edge_table(0.95)
        is_true = study.truth[table.source, table.target] != 0
        found.append(is_true.sum() / max(np.count_nonzero(study.truth) / 2, 1))
        false.append((~is_true).sum() / max(len(table), 1))
        chosen += list(covers(table, study.truth))
        if hasattr(model, "pair_table"):
            pairs.append(covers(model.pair_table(), study.truth).mean())
    means = {"found": found, "false": false, "pairs held": pairs, "edges held": chosen}
    return {name: np.mean(values) for name, values in means.items() if len(values)}


def some(cases, draws):
    """Each case's name, the case, and its number of draws."""
    listed = [(name, case, 1 if QUICK else draws) for name, case in cases.items()]
    return listed[:1] if QUICK else listed


def edges():
    """PartialCorrelations() over 400 draws, and the share that its 95% intervals hold."""
    for name, study, draws in some(main_studies() | further_studies(), 400):
        yield {"study": name} | rates(study, draws)


def intervals():
    """The share of each estimator's edges whose 95% interval holds the truth.

    There are 40 draws, or 4 for the posterior of more than 12 columns.
    """
    kinds = [kind for kind in vars(graphs).values() if isinstance(kind, type)]
    kinds.remove(graphs.ModelGraph)  # It has no model by default.
    kinds = [kind for kind in kinds if graphs.GraphEstimator in kind.__mro__[1:]]
    for name, study, draws in some(main_studies(), 40):
        row = {"study": name}
        for kind in kinds[1:3] if QUICK else kinds:
            is_slow = kind is graphs.BayesianGraph and len(study.truth) > 12
            row[kind.__name__] = rates(study, 4 if is_slow else draws, kind).get("edges held")
        yield row


def halves(table):
    return np.arange(len(table)) < len(table) // 2


def before_and_after(table):
    return table.groupby("id").cumcount() < 10


def equal_groups():
    """Studies with one graph, each with a function that parts its rows into two groups."""
    truth, unnamed = chain(12, 0.3), partial(subjects, named=False)
    uneven = np.round(np.geomspace(3, 60, 30)).astype(int)

    def of_uneven_sizes(truth, rng):
        return subjects(truth, rng, 30, rng.permutation(uneven))

    def late_in_one_group(truth, rng):
        return np.vstack([gaps(truth, rng, 300, late=True), rows(truth, rng, 300)])

    return {
        "40 subjects": (Study(truth, partial(subjects, count=40, size=50)), halves),
        "12 subjects": (Study(truth, partial(subjects, count=12, size=50)), halves),
        "40 unnamed subjects": (Study(truth, partial(unnamed, count=40, size=50)), halves),
        "12 unnamed subjects": (Study(truth, partial(unnamed, count=12, size=50)), halves),
        "30 subjects of 3 to 60 rows": (Study(truth, of_uneven_sizes), lambda t: t.id < 12),
        "20 paired subjects": (
            Study(truth, partial(subjects, count=20, size=20)),
            before_and_after,
        ),
        "series of 0.8": (Study(truth, partial(series, n=400, rho=0.8)), halves),
        "gaps in one group": (Study(truth, late_in_one_group), halves),
        "ordered items": (Study(truth, partial(items, n=600), "ordinal"), halves),
        "counts": (Study(chain(20, 0.35), partial(counts, n=300), "composition"), halves),
    }


def differences(study, part, draws, permutations=99):
    """The p-values of `difference_test`."""
    for seed in range(draws):
        X, groups = study.table(seed)
        by = np.asarray(part(pd.DataFrame(X).assign(id=groups)))
        settings = {"kind": study.kind, "n_permutations": permutations, "random_state": seed}
        yield graphs.difference_test(X, by, groups=groups, **settings).p_value


def groups():
    """How often two groups with one graph are said to differ, over 500 draws."""
    for name, case, draws in some(equal_groups(), 500):
        p_values = np.array([*differences(*case, draws)])
        yield {"study": name, "rejected": np.mean(p_values <= LEVEL)}


def true_graphs():
    truth = chain(15)
    found = {f"items, {n} rows": Study(truth, partial(items, n=n), "ordinal") for n in (150, 3000)}
    if BFI.exists():
        for n in 250, 3000:
            found[f"the questionnaire's items, {n} rows"] = Study(
                questionnaire(), partial(items, n=n), "ordinal"
            )
    return found | {
        "binary items, 500 rows": Study(truth, partial(items, n=500, levels=2), "ordinal"),
        "20 subjects": Study(truth, partial(subjects, count=20, size=20)),
        "uneven gaps": Study(truth, partial(gaps, n=500)),
        "counts": Study(chain(30, 0.35), partial(counts, n=300, mean=6), "composition"),
    }


def fits(study, draws):
    """The p-values of `goodness_of_fit` for the true graph."""
    for X, groups in map(study.table, range(draws)):
        yield graphs.goodness_of_fit(X, study.truth != 0, groups=groups, kind=study.kind).p_value


def goodness():
    """How often the true graph is rejected, over 1,000 draws."""
    for name, study, draws in some(true_graphs(), 1000):
        yield {"study": name, "rejected": np.mean(np.array([*fits(study, draws)]) <= LEVEL)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in edges, intervals, groups, goodness:
            if part.__name__ in sys.argv or not set(sys.argv[1:]) - {"--quick"}:
                table = pd.DataFrame(part()).round(3).to_string(index=False, na_rep="")
                print(f"\n{part.__doc__}\n{table}", flush=True)
