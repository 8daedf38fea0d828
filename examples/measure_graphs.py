"""Measure the rates that the manual gives for graphs.

    python measure_graphs.py [level power edges series study recovery sachs] [--quick]

The rows on real data need the reference sets beside the checkout, and are left out without them.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn import covariance
from threadpoolctl import threadpool_limits

from gengm import graphs, studies

QUICK = "--quick" in sys.argv
REAL = Path(__file__).resolve().parents[2] / "shared" / "real"
LEVEL, PERMUTATIONS = 0.05, 19 if QUICK else 199


def seeds(count):
    return [np.random.default_rng(seed) for seed in range(1 if QUICK else count)]


def real(name):
    """A reference set's table and its other arrays."""
    arrays = dict(np.load(REAL / f"{name}.npz"))
    X = pd.DataFrame(arrays["X"].astype(float), columns=arrays["names"])
    X = np.log(X) if name == "sachs" else X
    return X.iloc[:, :12] if QUICK else X, arrays


def chain(p, changed=0.35, pair=(3, 4)):
    """The precision of a chain of 0.35, with the partial correlation of ``pair`` changed."""
    precision = np.eye(p) - 0.35 * (np.eye(p, k=1) + np.eye(p, k=-1))
    precision[pair] = precision[pair[::-1]] = -changed
    return precision


def draw(precision, n, rng, df=None):
    """Gaussian rows, or those of Student's t with ``df`` degrees of freedom."""
    rows = studies.make_graph(precision, n, n_test=1, seed=rng).X
    return rows if df is None else rows / np.sqrt(rng.chisquare(df, (n, 1)) / df)


def differ(groups, rng):
    """The test of these groups, after each has been given its own means and scales."""
    p = groups[0].shape[1]
    X = np.vstack([rows * rng.lognormal(size=p) + rng.normal(size=p) for rows in groups])
    by = np.repeat(range(len(groups)), list(map(len, groups)))
    return graphs.difference_test(X, by, n_permutations=PERMUTATIONS, random_state=rng)


def named(test):
    """The edges that a test says differ."""
    found = test.edges[test.edges.adjusted_p_value <= LEVEL]
    return set(zip(found.source, found.target, strict=True))


def level():
    """How often groups with one graph are said to differ."""

    def shuffled(X, sizes, rng):
        return np.split(rng.permutation(X)[: sum(sizes)], np.cumsum(sizes)[:-1])

    def drawn(p, sizes, df, rng):
        return [draw(chain(p), sizes[0], rng, df), draw(chain(p), sizes[1], rng)]

    cases = {
        "chain, 20 and 200 rows, p = 30": partial(drawn, 30, (20, 200), None),
        "chain, 15 and 40 rows, p = 80": partial(drawn, 80, (15, 40), None),
        "chain, 60 rows of t5 and 300 Gaussian": partial(drawn, 20, (60, 300), 5),
    }
    for name, by in {"bfi": "gender", "sachs": "condition", "stemcells": "celltype"}.items():
        if REAL.exists():
            X, arrays = real(name)
            sizes = np.unique(arrays[by][X.notna().all(axis=1)], return_counts=True)[1]
            cases[f"{name}, {by} permuted"] = partial(shuffled, X.dropna().to_numpy(), sizes)
    for name, groups in cases.items():
        tests = [differ(groups(rng), rng) for rng in seeds(1000 if "chain" in name else 300)]
        rejected = np.mean([test.p_value <= LEVEL for test in tests])
        yield {
            "case": name,
            "rejected": rejected,
            "any edge": np.mean([*map(bool, map(named, tests))]),
        }


def largest_difference(groups, estimate, rng):
    """The p-value of the usual permutation test of the largest difference in an ``estimate``."""
    rows = np.vstack([(rows - rows.mean(0)) / rows.std(0) for rows in groups])
    orders = [rows, *(rng.permutation(rows) for _ in range(PERMUTATIONS))]
    halves = (map(estimate, np.split(order, [len(groups[0])])) for order in orders)
    peaks = np.array([np.abs(first - second).max() for first, second in halves])
    return np.mean(peaks >= peaks[0])


def partial_correlations(rows):
    """Those of the sample, under a ridge if the rows are few."""
    n, p = rows.shape
    K = np.linalg.inv(np.corrcoef(rows.T) + (n < 2 * p) * p / n * np.eye(p))
    return K / np.sqrt(np.outer(K.diagonal(), K.diagonal()))


def power():
    """How often a difference is found, beside tests of the largest difference."""
    cases = {
        "an edge is lost, 200 and 200 rows, p = 25": (chain(25, 0), 200, 200),
        "an edge is lost, 300 and 60 rows, p = 20": (chain(20, 0), 300, 60),
        "an edge is lost, 60 and 300 rows, p = 20": (chain(20, 0), 60, 300),
        "an edge is new, 200 and 200 rows, p = 15": (chain(15, 0.3, (2, 9)), 200, 200),
        "an edge turns, 60 and 60 rows, p = 80": (chain(80, -0.35), 60, 60),
        "all edges halve, 100 and 100 rows, p = 25": ((chain(25) + np.eye(25)) / 2, 100, 100),
    }
    for name, (second, *sizes) in cases.items():
        found = []
        for rng in seeds(200):
            groups = draw(chain(len(second)), sizes[0], rng), draw(second, sizes[1], rng)
            estimates = partial_correlations, lambda rows: np.corrcoef(rows.T)
            peers = [largest_difference(groups, estimate, rng) for estimate in estimates]
            found.append([differ(groups, rng).p_value, *peers])
        tests = "difference_test", "partial correlations", "correlations"
        yield {"case": name} | dict(
            zip(tests, np.mean(np.less_equal(found, LEVEL), 0), strict=True)
        )


def edges():
    """Where one edge turns from 0.35 to −0.35, how often it is named, and how often another."""
    for n, p in (100, 20), (5000, 20), (100, 150), (400, 150):
        groups = (
            (draw(chain(p), n, rng), draw(chain(p, -0.35), n, rng), rng) for rng in seeds(200)
        )
        found = [named(differ(pair, rng)) for *pair, rng in groups]
        right, wrong = np.mean([((3, 4) in each, bool(each - {(3, 4)})) for each in found], axis=0)
        yield {"rows in each group": n, "p": p, "named": right, "any other": wrong}


def series():
    """False edges among 15 independent autoregressions of 200 rows."""
    for rho in 0, 0.3, 0.5, 0.8, 0.95, 1:
        found = []
        for rng in seeds(100):
            X = lfilter([1], [1, -rho], rng.standard_normal((300, 15)), axis=0)[100:]
            counts = [
                len(model.fit(X).edges_) for model in (graphs.GraphicalLasso(), graphs.GGMSelect())
            ]
            found.append([*counts, graphs.goodness_of_fit(X, []).p_value <= LEVEL])
        columns = "GraphicalLasso", "GGMSelect", "empty graph rejected"
        yield {"coefficient": rho} | dict(zip(columns, np.mean(found, axis=0), strict=True))


def study():
    """The edges of ``stemcells`` whose correlation lies between studies, and not within them."""
    if not REAL.exists():
        return
    X, arrays = real("stemcells")
    within = np.abs(np.corrcoef((X - X.groupby(arrays["study"]).transform("mean")).T))
    for model in graphs.GGMSelect(), graphs.GraphicalLasso():
        before = model.fit(X, groups=range(len(X))).adjacency_
        after = model.fit(
            X.assign(study=arrays["study"].astype(str)), covariates="study"
        ).adjacency_
        made = before & (within < 0.3)
        yield {
            "estimator": type(model).__name__,
            "edges": before.sum() // 2,
            "made by study": made.sum() // 2,
            "edges with the covariate": after.sum() // 2,
            "of those made by study": (made & after).sum() // 2,
        }


def recovery():
    """What the latent and the joint graphical lasso find by default, beside `GraphicalLasso`."""

    def counts(models, truths):
        pairs = [(set(m.edges_), set(t.edges)) for m, t in zip(models, truths, strict=True)]
        return [sum(len(f & t) for f, t in pairs), sum(len(f - t) for f, t in pairs)]

    cases = {
        "chain under 2 hidden variables, 200 rows": (["latent"], 200),
        "chain, 200 rows": (["chain"], 200),
        "noise, 200 rows": ([np.eye(30)], 200),
        "chain, 3 groups of 60 rows": (["chain"] * 3, 60),
        "chain that lacks an edge in 1 of 2 groups of 200 rows": ([chain(30), chain(30, 0)], 200),
        "noise, 3 groups of 60 rows": ([np.eye(30)] * 3, 60),
    }
    for name, (kinds, n) in list(cases.items())[: 1 if QUICK else None]:
        found = []
        for rng in seeds(20):
            truths = [studies.make_graph(kind, n, seed=rng) for kind in kinds]
            X, by = np.vstack([truth.X for truth in truths]), np.repeat(range(len(kinds)), n)
            if len(kinds) == 1:
                models = [graphs.LatentGraphicalLasso().fit(X)]
            else:
                models = list(graphs.JointGraphicalLasso().fit(X, by).graphs_.values())
            plain = [graphs.GraphicalLasso().fit(truth.X) for truth in truths]
            rank = getattr(models[0], "rank_", 0)
            found.append([*counts(models, truths), rank, *counts(plain, truths)])
        columns = "true", "false", "rank", "true by GraphicalLasso", "false by GraphicalLasso"
        yield {"case": name} | dict(zip(columns, np.mean(found, axis=0), strict=True))


def sachs():
    """Every estimator against the consensus edges, with a quarter of the rows held out."""
    if not REAL.exists():
        return
    X, arrays = real("sachs")
    X = X.sample(frac=1, random_state=0)  # The cells count as independent.
    kinds = [kind for kind in vars(graphs).values() if isinstance(kind, type)]
    kinds.remove(graphs.ModelGraph)  # It has no model by default.
    methods = {k.__name__: k() for k in kinds if graphs.GraphEstimator in k.__mro__[1:]}
    methods["scikit-learn's GraphicalLassoCV"] = covariance.GraphicalLassoCV()
    if QUICK:
        X, methods = X[:200], {"GGMSelect": methods["GGMSelect"]}
    result = studies.compare_graphs(methods, X, edges=arrays["edges"], repeats=1 if QUICK else 5)
    metrics = ["n_edges", "true_positive_rate", "false_positive_rate", "log_likelihood"]
    yield from result.table.groupby("method")[metrics].mean().reset_index().to_dict("records")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in level, power, edges, series, study, recovery, sachs:
            if part.__name__ in sys.argv or not set(sys.argv[1:]) - {"--quick"}:
                print(f"\n{part.__doc__}\n{pd.DataFrame(part()).round(3).to_string(index=False)}")
