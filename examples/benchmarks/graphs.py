"""How fast are the graphical lasso and the test of a graph?

Each program solves the same graphical lasso at the loosest of its own tolerances whose answer
gengm can certify to within GAP of the optimum. Times are the best of three runs after a warm-up.
"""

import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
from measure import QUICK, row, timed
from sklearn.covariance import graphical_lasso

from gengm.certificate.bound import certify
from gengm.graphs import GraphicalLasso, goodness_of_fit
from gengm.problem import Problem

P, ALPHA, GAP = 40 if QUICK else 500, 0.1, 1e-6
TOLERANCES = 10.0 ** -np.arange(1, 11)
GLASSO = """
arguments <- commandArgs(TRUE); numbers <- as.numeric(arguments[-1]); p <- numbers[1]
S <- matrix(readBin(arguments[1], "double", p * p), p); invisible(loadNamespace("glasso"))
seconds <- Inf
for (run in 1:3) {
  start <- Sys.time()
  fit <- glasso::glasso(S, numbers[2], thr = numbers[3], penalize.diagonal = FALSE)
  seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(seconds, fit$wi), arguments[1])
"""


def sample(n, p):
    """Rows from a random graph with three neighbours at each node, and that graph."""
    graph = nx.random_regular_graph(3, p, seed=0)
    precision = np.eye(p) - 0.3 * nx.to_numpy_array(graph, nodelist=range(p))
    noise = np.random.default_rng(0).standard_normal((n, p))
    return noise @ np.linalg.inv(np.linalg.cholesky(precision)), graph


def by_gengm(S, _):
    return timed(lambda: GraphicalLasso(ALPHA, precomputed=True, tol=GAP).fit(S).precision_)


def by_scikit_learn(S, tol):
    with warnings.catch_warnings(action="ignore"):
        return timed(lambda: graphical_lasso(S, ALPHA, tol=tol, enet_tol=tol, max_iter=20)[1])


def by_r(S, tol):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "matrix")
        S.tofile(file)
        subprocess.run(["Rscript", "-e", GLASSO, *map(str, (file, P, ALPHA, tol))], check=True)
        numbers = np.fromfile(file)
    return numbers[0], numbers[1:].reshape(P, P)


def has_glasso():
    command = ["Rscript", "-e", "library(glasso)"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def certified_run(program, S):
    """The seconds and the gap of the first run that reaches GAP, or else of the tightest."""
    problem = Problem.from_moments(S, lam=ALPHA)
    for tol in TOLERANCES:
        seconds, precision = program(S, tol)
        if (gap := certify(problem, (precision + precision.T) / 2).gap) <= GAP:
            break
    return seconds, gap


def lasso_rows():
    S = np.corrcoef(sample(2 * P, P)[0], rowvar=False)
    ours, our_gap = certified_run(by_gengm, S)
    for name, program, factor in ("scikit-learn", by_scikit_learn, 5), ("R's glasso", by_r, 1):
        work, target = f"graphical lasso, p = {P}, against {name}", f"≥ {factor}×"
        if program is by_r and not has_glasso():
            yield row(work, "skipped: needs Rscript and its package glasso", target, None)
            continue
        theirs, gap = certified_run(program, S)
        measured = (
            f"{theirs / ours:.1f}×: {ours:.3f} s at gap {our_gap:.0e}, "
            f"against {theirs:.3f} s at gap {gap:.0e}"
        )
        yield row(work, measured, target, our_gap <= GAP and theirs >= factor * ours)


def graph_test_row(n, p, limit):
    X, graph = sample(n, p)
    seconds, _ = timed(lambda: goodness_of_fit(X, graph))
    work = f"test of a graph, n = {n}, p = {p}"
    return row(work, f"{seconds:.3f} s", f"< {limit} s", seconds < limit)


def rows():
    yield from lasso_rows()
    yield graph_test_row(40, 8, 0.1)
    yield graph_test_row(100, 100 if QUICK else 1000, 5)
