"""How fast are the graph methods, beside R's glassoFast and glasso?

    python graphs.py [--rscript-glassofast PATH] [--quick]

Each of gengm's times includes a certificate of a gap below GAP. Each peer runs at the loosest of
its own tolerances that leaves an excess below GAP, and proves nothing. Times are the best of three
runs after a warm-up, on one thread. PATH is the Rscript that has glassoFast.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from itertools import product
from pathlib import Path
from shutil import which

import networkx as nx
import numpy as np
import pandas as pd
from measure import QUICK, peak_bytes, row, timed
from search import simulated
from sklearn.covariance import graphical_lasso
from threadpoolctl import threadpool_limits

import gengm
from gengm import graphs

GAP = 1e-6
TOLERANCES = [1e-3, 1e-7] if QUICK else 10 ** -np.arange(1, 10, 0.5)
REAL = Path(__file__).resolve().parents[3] / "shared" / "real"
ONE_THREAD = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
OPTIONS = argparse.ArgumentParser(allow_abbrev=False)
OPTIONS.add_argument("--rscript-glassofast", default="Rscript", metavar="PATH")
RSCRIPT = {"glasso": "Rscript", "glassoFast": OPTIONS.parse_known_args()[0].rscript_glassofast}
# Arguments: a file that holds S and will hold the results, the call, p, runs, thr, the penalties.
PEER = """
options(warn = -1)  # approx = TRUE takes the logarithm of a negative determinant.
given <- commandArgs(TRUE); numbers <- as.numeric(given[-(1:2)]); p <- numbers[1]; thr <- numbers[3]
S <- matrix(readBin(given[1], "double", p * p), p)
penalties <- lapply(numbers[-(1:3)], function(alpha) alpha * (1 - diag(p)))
fit <- switch(given[2],
  glasso = function(rho, last) glasso::glasso(S, rho, thr = thr, penalize.diagonal = FALSE),
  approx = function(rho, last) glasso::glasso(S, rho, thr = thr, approx = TRUE),
  glassoFast = function(rho, last) if (is.null(last)) glassoFast::glassoFast(S, rho, thr) else
    glassoFast::glassoFast(S, rho, thr, start = "warm", w.init = last$w, wi.init = last$wi))
seconds <- Inf
for (run in seq_len(numbers[2])) {
  last <- NULL; start <- Sys.time()
  fits <- lapply(penalties, function(rho) (last <<- fit(rho, last))$wi)
  seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(seconds, unlist(fits)), given[1])
"""


def sample(n, p):
    """Rows from a random graph with three neighbours at each node, and that graph."""
    graph = nx.random_regular_graph(3, p, seed=0)
    precision = np.eye(p) - 0.3 * nx.to_numpy_array(graph, nodelist=range(p))
    noise = np.random.default_rng(0).standard_normal((n, p))
    return noise @ np.linalg.inv(np.linalg.cholesky(precision)), graph


def real(name):
    """Stock returns or spectra, or None where the reference data are not beside the checkout."""
    if not (REAL / f"{name}.npz").exists():
        return None
    with np.load(REAL / f"{name}.npz") as z:
        X = np.diff(np.log(z["cents"] / 100), axis=0) if name == "stocks" else z["X"]
    X = np.random.default_rng(0).permutation(X)  # As saved, the spectra count as a short series.
    return X[:, :25] if QUICK else X


@cache
def has(package):
    command = [RSCRIPT[package], "-e", f"library({package})"]
    return which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def by_r(call, S, alphas, tol, runs):
    rscript = RSCRIPT["glasso" if call == "approx" else call]
    with tempfile.TemporaryDirectory() as folder:
        S.tofile(file := Path(folder, "numbers"))
        (script := Path(folder, "peer.R")).write_text(PEER)
        arguments = script, file, call, len(S), runs, tol, *alphas
        subprocess.run([rscript, *map(str, arguments)], check=True, env=ONE_THREAD)
        numbers = np.fromfile(file)
    return numbers[0], numbers[1:].reshape(-1, *S.shape)


def by_scikit_learn(_, S, alphas, tol, runs):
    def work():
        return [graphical_lasso(S, a, tol=tol, enet_tol=tol, max_iter=20)[1] for a in alphas]

    with warnings.catch_warnings(action="ignore"):
        return timed(work, runs, warm_up=False)


def ours(S, alphas, tol=GAP):
    if len(alphas) == 1:
        return [gengm.solve(gengm.Problem.from_moments(S, lam=alphas[0]), tol=tol)]
    return graphs.graphical_lasso_path(S, alphas, precomputed=True, tol=tol)


def peer_seconds(name, S, alphas):
    """The peer's time at its loosest tolerance within GAP of every optimum, if it has one."""
    program = by_scikit_learn if name == "scikit-learn" else by_r
    optima = ours(S, alphas, GAP / 10)
    for tol in TOLERANCES:
        pairs = zip(optima, program(name, S, alphas, tol, 1)[1], strict=True)
        if all(s.problem.objective((K + K.T) / 2) - s.objective <= GAP for s, K in pairs):
            return program(name, S, alphas, tol, 1 if QUICK else 4)[0]
    return np.inf


def lasso_cases():
    """Each case's name, matrix and penalties, and its peers other than glassoFast."""
    if (returns := real("stocks")) is not None:
        R = np.corrcoef(returns.T)
        for p, alpha in [(100, 0.2)] if QUICK else product((30, 60, 100, 452), (0.5, 0.2, 0.05)):
            yield f"{min(p, len(R))} stocks, α = {alpha}", R[:p, :p].copy(), [alpha], ["glasso"]
        alphas = np.abs(np.triu(R, 1)).max() * np.geomspace(1, 0.1, 20)
        yield f"{len(R)} stocks, a path of 20", R, list(alphas), []
    for p in (30,) if QUICK else (30, 200, 2000):
        yield f"a sparse graph, p = {p}", np.corrcoef(sample(2 * p, p)[0].T), [0.1], []


def lasso_rows():
    ratios = []
    for work, S, alphas, others in lasso_cases():
        seconds, solutions = timed(lambda S=S, alphas=alphas: ours(S, alphas))
        theirs = {n: peer_seconds(n, S, alphas) for n in ("glassoFast", *others) if has(n)}
        measured = f"{seconds:.4f} s" + "".join(f"; {n} {t:.4f} s" for n, t in theirs.items())
        met = None
        if "glassoFast" in theirs:
            ratios.append(theirs["glassoFast"] / seconds)
            met = all(s.converged for s in solutions) and seconds <= theirs["glassoFast"]
        yield row(f"graphical lasso, {work}", measured, "≤ glassoFast", met)
        if len(alphas) == 1:
            model = graphs.GraphicalLasso(alphas[0], precomputed=True, tol=GAP)
            seconds = timed(partial(model.fit, S))[0]
            met = met if met is None else model.converged_ and seconds <= theirs["glassoFast"]
            yield row("the same by GraphicalLasso", f"{seconds:.4f} s", "≤ glassoFast", met)
    work = "these against glassoFast, geometric mean"
    if ratios:
        yield row(work, f"{(mean := np.exp(np.log(ratios).mean())):.1f}×", "≥ 2×", mean >= 2)
    else:
        yield row(work, "skipped: needs Rscript and its package glassoFast", "≥ 2×", None)


def scikit_learn_row(p):
    S = np.corrcoef(sample(2 * p, p)[0].T)
    seconds, theirs = timed(lambda: ours(S, [0.1]))[0], peer_seconds("scikit-learn", S, [0.1])
    measured = f"{theirs / seconds:.1f}×: {seconds:.4f} s against {theirs:.4f} s"
    work = f"graphical lasso, p = {p}, against scikit-learn"
    return row(work, measured, "≥ 5×", theirs >= 5 * seconds)


def neighbourhood_row(p):
    X, work = sample(2 * p, p)[0], f"NeighbourhoodLasso, p = {p}, against glasso(approx=TRUE)"
    seconds, _ = timed(lambda: graphs.NeighbourhoodLasso(0.1, tol=GAP).fit(X))
    if not has("glasso"):
        return row(work, f"{seconds:.4f} s; R's glasso is absent", "≥ 2×", None)
    # R starts from the correlations, and stops at its default tolerance.
    theirs = by_r("approx", np.corrcoef(X.T), [0.1], 1e-4, 4)[0]
    measured = f"{theirs / seconds:.1f}×: {seconds:.4f} s against {theirs:.4f} s"
    return row(work, measured, "≥ 2×", theirs >= 2 * seconds)


def limit_row(work, call, limit):
    with warnings.catch_warnings(action="ignore", category=graphs.DecisiveRowWarning):
        seconds, result = timed(call, 2)
    met = seconds < limit and getattr(result, "converged_", True)
    return row(work, f"{seconds:.3f} s", f"< {limit} s", met)


def default_rows():
    rng, p = np.random.default_rng(0), 30 if QUICK else 200
    chain = np.linalg.cholesky(0.95 ** np.abs(np.subtract.outer(range(p), range(p))))
    tables = {"AR(0.95)": rng.standard_normal((2 * p, p)) @ chain.T, "spectra": real("mash_nir")}
    for name, X in tables.items():
        for model in () if X is None else (graphs.GraphicalLasso(), graphs.PenalisedLikelihood()):
            work = f"{model} on {X.shape[1]} columns of {name}"
            yield limit_row(work, lambda model=model, X=X: model.fit(X), 2)
    if (returns := real("stocks")) is None:
        return
    stocks = f"{returns.shape[1]} stocks"
    yield limit_row(
        f"GraphicalLasso() on {stocks}", lambda: graphs.GraphicalLasso().fit(returns), 5
    )
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(returns).add_prefix("s").to_csv(file := Path(folder, "x.csv"), index=False)
        command = [sys.executable, "-m", "gengm", "graph", file, "--out", folder, "--overwrite"]
        options = {"check": True, "capture_output": True, "env": ONE_THREAD}
        run = partial(subprocess.run, command, **options)
        yield from [] if QUICK else [limit_row(f"`gengm graph` on {stocks}", run, 5)]


def components_row(p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, p)) + 1.5 * rng.standard_normal((200, p // 10)).repeat(10, axis=1)
    work = f"graphical lasso from 200 rows, p = {p:,} in components of 10"
    return limit_row(work, lambda: graphs.GraphicalLasso(0.5, tol=GAP).fit(X), 10)


def stability_row(p):
    X = pd.DataFrame(simulated(100, p, 1, 0.8, seed=5)[0]).add_prefix("x")
    model, count = graphs.GraphicalLasso(), 2 if QUICK else 50
    work = f"edge_stability of GraphicalLasso(), n = 100, p = {p}"
    return limit_row(work, lambda: graphs.edge_stability(model, X, n_subsamples=count), 5.25)


def pairs_rows():
    """The default method, in seconds of CPU, and the most memory that it holds."""
    rng, scale = np.random.default_rng(0), 20 if QUICK else 1

    def of_factors(n, p):
        return rng.standard_normal((n, 10)) @ rng.standard_normal(
            (10, p)
        ) / 2 + rng.standard_normal((n, p))

    wide = of_factors(200, 1000 // scale)
    tables = {
        "ordered items": (np.digitize(of_factors(3000, 25), [0, 1, 2]), "ordinal", 1),
        "Gaussian columns": (wide, "auto", 5),
        "skewed columns": (np.exp(wide / 3), "auto", 5),
        "columns of noise": (rng.standard_normal((26, 3700 // scale)), "auto", 20),
    }
    for name, (X, kind, limit) in tables.items():
        fit = partial(graphs.PartialCorrelations(kind=kind).fit, X)
        n, p = X.shape
        with warnings.catch_warnings(action="ignore", category=graphs.DecisiveRowWarning):
            seconds, peak = timed(fit, 2, clock=time.process_time)[0], peak_bytes(fit)
        measured = f"{seconds:.2f} s and {peak / 1e6:.0f} MB"
        work = f"PartialCorrelations, {p:,} {name} on {n:,} rows"
        yield row(work, measured, f"< {limit} s", seconds < limit)


def first_fit_row():
    """The first fit with no compiled kernels, beside the import of the libraries."""
    libraries = "import cvxpy, numba, pandas, sklearn"
    fit = (
        "import numpy as np; from gengm import graphs; "
        "X = np.random.default_rng(0).normal(size=(100, 20)); "
        "graphs.GraphicalLasso().fit(X + 0.6 * np.roll(X, 1, axis=1))"
    )
    with tempfile.TemporaryDirectory() as folder:
        environment = ONE_THREAD | {"NUMBA_CACHE_DIR": folder}
        run = partial(subprocess.run, check=True, env=environment)
        imports = timed(lambda: run([sys.executable, "-c", libraries]))[0]
        seconds = timed(lambda: run([sys.executable, "-c", fit]), 1, warm_up=False)[0]
    measured = f"{seconds / imports:.1f}×: {seconds:.1f} s against {imports:.1f} s"
    return row(
        "first GraphicalLasso, against the imports", measured, "≤ 4×", seconds <= 4 * imports
    )


def graph_test_row(n, p, limit):
    X, graph = sample(n, p)
    work = f"test of a graph, n = {n}, p = {p}"
    return limit_row(work, lambda: graphs.goodness_of_fit(X, graph), limit)


def rows():
    yield from lasso_rows()
    yield scikit_learn_row(30 if QUICK else 500)
    yield components_row(200 if QUICK else 20_000)
    yield neighbourhood_row(30 if QUICK else 200)
    yield from default_rows()
    yield from pairs_rows()
    yield stability_row(20 if QUICK else 600)
    if not QUICK:
        yield first_fit_row()
    yield graph_test_row(40, 8, 0.1)
    yield graph_test_row(100, 100 if QUICK else 1000, 5)


if __name__ == "__main__":
    with threadpool_limits(1):
        for line in rows():
            print(*line.values(), sep=" | ", flush=True)
