"""Whole tasks with one's own model or a real study, on 15 columns of a real set and on 150.

``--sets a,b`` names other sets, and ``--only a,b`` keeps the rows whose names hold those words.
"""

import contextlib
import tempfile
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
from features import command, wanted
from measure import QUICK, row, timed
from search import options

import gengm
from gengm import graphs, plots
from gengm.conic import formulate

WARM_UP, SIZES = 6, (15, 150)
GRID = {"alpha": [0.4, 0.25, 0.15], "gamma": [0.5, 2.0]}


def hidden(problem, alpha=0.2, gamma=1.0):
    model = formulate(problem)
    K = cp.Variable(model.precision.shape, symmetric=True, name="K")
    L = cp.Variable(model.precision.shape, PSD=True, name="L")
    model.constraints.append(model.precision == K - L)
    model.terms["edges"] = 2 * alpha * cp.norm1(cp.upper_tri(K))
    model.terms["rank"] = gamma * cp.trace(L)
    return model


def own(X, **setting):
    return hidden(gengm.Problem.from_moments(X.corr()), **setting)


def program(X):
    K = cp.Variable((X.shape[1],) * 2, symmetric=True, name="K")
    likelihood = cp.log_det(K) - cp.trace(X.corr().to_numpy() @ K)
    edges = cp.upper_tri(K)
    return cp.Problem(cp.Maximize(len(X) * (likelihood - 0.4 * cp.norm1(edges))), [edges <= 0])


def verify_program(X):
    (posed := program(X)).solve(method="gengm")
    return gengm.verify(posed)


def diagnose(X):
    problem = gengm.Problem.from_moments(X.corr(), lam=0.2)
    return gengm.verify(problem, gengm.solve(problem.replace(lam=0.1)).precision)


def labels(X, count):
    return np.arange(len(X)) * count // len(X)


def default(X, groups=None, **settings):
    return graphs.PartialCorrelations(**settings).fit(X, groups=groups)


def published(X):
    return default(X.corr().round(3), precomputed=True, n_samples=len(X))


def with_gaps(X):
    return X.mask(np.random.default_rng(0).random(X.shape) < 0.1)


def tuned(X, score="ebic"):
    return graphs.ModelGraph(hidden, GRID, "K", score).fit(X)


def tune(X, score="cv"):
    return gengm.tune(hidden, X, grid=GRID, score=score, graph="K")


def lasso(S, alpha):
    return gengm.solve(gengm.Problem.from_moments(S, lam=alpha)).precision


def graph_command(more, X):
    X.assign(half=np.arange(len(X)) % 2, who=labels(X, 40)).to_csv("rows.csv", index=False)
    columns = ",".join(X)
    command(f"graph rows.csv --columns {columns} --out graph --overwrite {more}", X, [])


def goodness(X):
    chain = list(zip(X.columns[:-1], X.columns[1:], strict=True))
    return graphs.goodness_of_fit(X, chain, groups=labels(X, 40))


TASKS = {
    "solve, a formulation": lambda X: gengm.solve(own(X)),
    "solve, a program": lambda X: program(X).solve(method="gengm"),
    "check a formulation's proof": lambda X: gengm.check(gengm.solve(own(X)).proof()),
    "check a program's proof": lambda X: gengm.check(gengm.solve(program(X)).proof()),
    "cross_check": lambda X: gengm.cross_check(own(X)),
    "prove_support, a formulation": lambda X: gengm.prove_support(gengm.solve(own(X))),
    "prove_support, a program": lambda X: gengm.prove_support(gengm.solve(program(X))),
    "verify, a program": verify_program,
    "diagnosis, built in": diagnose,
    "diagnosis, a formulation": lambda X: gengm.verify(
        own(X), gengm.solve(own(X, alpha=0.1)).precision
    ),
    "PartialCorrelations": default,
    "PartialCorrelations, subjects": lambda X: default(X, labels(X, 40)),
    "PartialCorrelations, ordinal": lambda X: default(X.rank(pct=True) // 0.21, kind="ordinal"),
    "PartialCorrelations, composition": lambda X: default(np.exp(X), kind="composition"),
    "PartialCorrelations, gaps": lambda X: default(with_gaps(X)),
    "PartialCorrelations, a matrix": published,
    "intervals of GraphicalLasso": lambda X: graphs.GraphicalLasso().fit(X).edge_table(0.95),
    "difference_test": lambda X: graphs.difference_test(X, by=np.arange(len(X)) % 2),
    "difference_test, subjects": lambda X: graphs.difference_test(
        X, by=labels(X, 2), groups=labels(X, 40)
    ),
    "difference_test, gaps": lambda X: graphs.difference_test(with_gaps(X), by=labels(X, 2)),
    "goodness_of_fit, subjects": goodness,
    "TemporalGraph, up to 50 columns": lambda X: graphs.TemporalGraph().fit(
        X.iloc[:, :50], groups=labels(X, 10)
    ),
    "LatentGraphicalLasso": lambda X: graphs.LatentGraphicalLasso().fit(X),
    "JointGraphicalLasso": lambda X: graphs.JointGraphicalLasso().fit(X, labels(X, 3)),
    "ModelGraph, six settings": tuned,
    "ModelGraph, five folds": partial(tuned, score="cv"),
    "tune, six settings": partial(tune, score="ebic"),
    "tune, five folds": tune,
    "audit, at any size": lambda X: gengm.audit(lasso),
    "edge_stability, default": lambda X: graphs.edge_stability(graphs.PartialCorrelations(), X),
    "edge_stability, ModelGraph": lambda X: graphs.edge_stability(
        graphs.ModelGraph(hidden, {"alpha": [0.2]}, "K"), X
    ),
    "plots.graph": lambda X: plots.graph(default(X)).figure.savefig("graph.png"),
    "gengm graph": partial(graph_command, ""),
    "gengm graph --groups": partial(graph_command, "--groups who"),
    "gengm graph --by": partial(graph_command, "--by half"),
    "gengm graph --stability": partial(graph_command, "--stability 50"),
}


def table(name, p):
    """The first distinct columns that vary, standardised, with their rows shuffled."""
    with np.load(options().real / f"{name}.npz") as z:
        X = pd.DataFrame(z["X"]).add_prefix("x").T.drop_duplicates().T
    X = X.loc[:, X.nunique() > 12].iloc[:, :p].sample(frac=1, random_state=0, ignore_index=True)
    return (X - X.mean()) / X.std()


def seconds(work, X):
    quiet = warnings.catch_warnings(action="ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), quiet:
        return timed(partial(work, X), 1, warm_up=False)[0]


def rows():
    if not options().real.exists():
        yield row("whole tasks", "skipped: name the real sets with --real", "", None)
        return
    for name in options().sets or ["oes10"]:
        for task in filter(wanted, TASKS):
            warm_up = seconds(TASKS[task], table(name, WARM_UP))
            times = [warm_up] if QUICK else [seconds(TASKS[task], table(name, p)) for p in SIZES]
            yield row(f"{task}, {name}", ", ".join(f"{t:.2f}" for t in times) + " s", "", None)
