"""Every other feature and command, at a usual size and at ten times its n, p and q.

``--only a,b`` keeps the rows whose names hold one of those words. Commands run inside this process,
so their times leave out its start, which ``scale`` measures.
"""

import argparse
import contextlib
import io
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import QUICK, peak_bytes, row, timed
from search import simulated

import gengm
from gengm import estimators, graphs, penalties
from gengm.cli.app import main

SMALLEST = 30, 8, 2
SIZES = [(100, 60, 4), (1000, 60, 4), (100, 600, 4), (100, 60, 40)]


def problem(X, Y, **settings):
    posed = gengm.Problem(X, Y, lam=0.05, eta=0.3, **settings)
    return posed.replace(mu=0.2 * posed.mu_max)


def model():
    return gengm.GenGM(0.15, 0.05, 0.3)


def chain(X):
    return list(zip(X.columns[:-1], X.columns[1:], strict=True))


def rough(X, Y):
    solution = gengm.solve(problem(X, Y), tol=1e-2)
    return solution.problem, solution.precision, solution.direct_links


def command(line, X, Y):
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            main(line.format(responses=",".join(Y)).split())
    except SystemExit as end:
        if end.code > 1:  # 1 is a verdict.
            raise RuntimeError(said.getvalue()) from None


def write_inputs(X, Y):
    X.join(Y).to_csv("rows.csv", index=False)
    X.to_csv("columns.csv", index=False)
    pd.DataFrame(chain(X), columns=["source", "target"]).to_csv("edges.csv", index=False)
    solution = gengm.solve(gengm.Problem(X, Y, 0.5, 0.05))
    np.savetxt("yy.txt", solution.precision)
    np.savetxt("yx.txt", solution.direct_links)
    solution.proof().save("proof.npz")
    gengm.files.save_model(model().fit(X, Y), "model.json")


def fitting(estimator):
    return lambda X, Y: estimator().fit(X, Y)


REGRESSIONS = {
    **{name: fitting(getattr(gengm, name)) for name in ("GenGMCV", "GenGMIC")},
    **{n: fitting(getattr(estimators, n)) for n in ("Las", "GLas", "MRCE", "Ridge", "PLS")},
    "missing responses": lambda X, Y: model().fit(
        X, Y.mask(np.random.default_rng(0).random(Y.shape) < 0.2)
    ),
    "predict_interval": lambda X, Y: model().fit(X, Y).predict_interval(X),
    "diagnostics": lambda X, Y: model().fit(X, Y).diagnostics(X),
    "discover": gengm.discover,
    "stability_selection": partial(gengm.stability_selection, model()),
    "write_report": lambda X, Y: gengm.files.write_report(model().fit(X, Y), X, Y, "report.html"),
    "verify": lambda X, Y: gengm.verify(*rough(X, Y)),
    "prove_support": lambda X, Y: gengm.prove_support(gengm.solve(problem(X, Y))),
    "solve, fused": lambda X, Y: gengm.solve(
        problem(X, Y, links_penalty=penalties.L1() + penalties.Fused())
    ),
    "solve, nuclear": lambda X, Y: gengm.solve(problem(X, Y, links_penalty=penalties.Nuclear())),
    "gengm fit": partial(command, "fit rows.csv --responses {responses} --out fit --overwrite"),
    "gengm predict": partial(command, "predict model.json rows.csv --out new.csv --overwrite"),
    "gengm verify": partial(
        command,
        "verify rows.csv --responses {responses} --mu 0.5 --lam 0.05 --precision yy.txt "
        "--direct-links yx.txt",
    ),
    "gengm check": partial(command, "check proof.npz"),
}
GRAPH_ESTIMATORS = (
    graphs.PartialCorrelations,
    graphs.GGMSelect,
    graphs.GraphicalLasso,
    graphs.PenalisedLikelihood,
    graphs.NeighbourhoodLasso,
    graphs.NeighbourhoodSubsets,
    graphs.SchaferStrimmer,
    graphs.WilleBuhlmann,
    graphs.PCSkeleton,
)
GRAPHS = {
    **{each.__name__: lambda X, Y, each=each: each().fit(X) for each in GRAPH_ESTIMATORS},
    "fit_graph": lambda X, Y: graphs.fit_graph(X, chain(X)),
    "goodness_of_fit": lambda X, Y: graphs.goodness_of_fit(X, chain(X)),
    "support_test": lambda X, Y: graphs.support_test(X, Y.y0),
    "edge_stability": lambda X, Y: graphs.edge_stability(graphs.GraphicalLasso(), X),
    "gengm graph": partial(command, "graph columns.csv --out graph --overwrite"),
    "gengm graph --test": partial(command, "graph columns.csv --test edges.csv"),
}


def seconds(work, size):
    X, B, noise = simulated(*size, 0.8, seed=5)
    X, Y = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(X @ B + noise).add_prefix("y")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(Path(folder)):
        write_inputs(X, Y)
        with warnings.catch_warnings(action="ignore"):
            return timed(lambda: work(X, Y), 1, warm_up=False)[0]


def genome_scan(related):
    """One trait with five loci, on 20,000 markers of 2,000 lines that may be in 100 families."""
    (n, p), rng = (200, 400) if QUICK else (2000, 20_000), np.random.default_rng(0)
    family = np.arange(n) // (20 if related else 1)
    parents = rng.integers(0, 2, (2, family.max() + 1, p), dtype=np.int8)[:, family]
    X = np.where(rng.random((n, p)) < 0.5, *parents).astype(float)
    background = X @ rng.standard_normal(p) * related * 2 / p**0.5
    y = 0.5 * X[:, : p // 4 : p // 20].sum(axis=1) + background + rng.standard_normal(n)
    quarter = timed(partial(gengm.discover, X[:, : p // 4].copy(), y), 1)[0]
    whole = timed(partial(gengm.discover, X, y), 1, warm_up=False)[0]
    memory = peak_bytes(partial(gengm.discover, X, y)) / X.nbytes
    return row(
        f"discover, {n}×{p}, {'related' if related else 'unrelated'} rows",
        f"{whole:.1f} s, {memory:.1f} times X; {quarter:.1f} s on a quarter of the markers",
        "10 s, 2 times X",
        whole <= 10 and memory <= 2,
    )


def wanted(name):
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--only", type=lambda words: words.split(","), default=["gengm " * QUICK])
    return any(word in name for word in parser.parse_known_args()[0].only)


def rows():
    for name, work in (REGRESSIONS | GRAPHS).items():
        if wanted(name):
            warm_up = seconds(work, SMALLEST)
            sizes = SIZES[: 3 if name in GRAPHS else 4]
            times = [warm_up] if QUICK else [seconds(work, size) for size in sizes]
            yield row(name, ", ".join(f"{time:.2f}" for time in times) + " s", "", None)
    if wanted("discover"):
        yield from map(genome_scan, (False, True))
