"""Other programs in the same process, each judged by gengm's certificate."""

import subprocess
import tempfile
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import cvxpy as cp
import numpy as np
from measure import QUICK, row, timed
from search import ONE_THREAD, commands, options, standardised

import gengm

GAP = 1e-6


# adelie needs another NumPy than ours, so it runs in the interpreter that --adelie names.
ADELIE = """
import sys, time, adelie, numpy as np
z = np.load(sys.argv[1])
X, Y, mu, tol = np.asfortranarray(z["X"]), z["Y"], z["mu"], float(sys.argv[2])
p, q = X.shape[1], Y.shape[1]
family = adelie.glm.multigaussian(Y) if q > 1 else adelie.glm.gaussian(Y.ravel())
seconds = []
for _ in range(3):
    start = time.perf_counter()
    state = adelie.grpnet(X, family, lmda_path=np.array([mu / (2 * q)]), penalty=np.ones(p),
                          tol=tol, intercept=False, progress_bar=False, early_exit=False)
    seconds.append(time.perf_counter() - start)
np.savez(sys.argv[3], B=state.betas[-1].toarray().reshape(p, q), seconds=min(seconds))
"""


def by_library(peer, X, Y, mu):
    """A peer's time and coefficients (q, p) at each of its tolerances, from the loosest."""
    library, q = import_module(peer), Y.shape[1]

    def fit(tol):
        if peer == "celer" and q > 1:  # Its estimator needs an older scikit-learn than ours.
            return library.homotopy.mtl_path(X, Y, alphas=np.array([mu / 2]), tol=tol)[1][:, :, 0]
        model = library.MultiTaskLasso if q > 1 else library.Lasso
        return np.atleast_2d(model(mu / 2, fit_intercept=False, tol=tol).fit(X, Y.squeeze()).coef_)

    fit(1.0)
    for tol in 10.0 ** -np.arange(4, 14):
        yield timed(lambda tol=tol: fit(tol), 1 if q > 1 else 5, warm_up=False)


def by_adelie(X, Y, mu):
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "given.npz"), Path(folder, "found.npz")
        np.savez(given, X=X, Y=Y, mu=mu)
        for tol in 10.0 ** -np.arange(7, 24, 2):
            subprocess.run(
                [options().adelie, "-c", ADELIE, given, str(tol), found], env=ONE_THREAD, check=True
            )
            with np.load(found) as result:
                yield float(result["seconds"]), result["B"].T


def lasso_row(q, share):
    """With Ωyy = I, the problem is the multi-task lasso at α = μ/2."""
    data = gengm.datasets.make_runs(*((50, 200) if QUICK else (500, 20_000)), q)
    X, Y = np.asfortranarray(data.X), data.Y  # The order that the peers prefer.
    settings = {
        "known_precision": np.eye(q),
        "links_penalty": gengm.penalties.Group() if q > 1 else None,
    }
    mu = share * gengm.Problem(X, Y, **settings).mu_max
    name = f"{'multi-task ' * (q > 1)}lasso, p = {X.shape[1]:,}, q = {q}, μ = {share}·μ_max"

    def pose():
        return gengm.Problem(X, Y, mu, **settings)

    runs = {
        peer: by_library(peer, X, Y, mu)
        for peer in filter(find_spec, [] if QUICK else ["skglm", "celer"])
    }
    runs |= {"adelie": by_adelie(X, Y, mu)} if options().adelie else {}
    peers = {}
    for peer, attempts in runs.items():
        for peers[peer], coefficients in attempts:
            if gengm.certify(pose(), np.eye(q), -coefficients).gap <= GAP:
                break
    ours, solution = timed(lambda: gengm.solve(pose(), tol=GAP), 5)
    times = ", ".join(f"{who} {1000 * t:.0f} ms" for who, t in {"gengm": ours, **peers}.items())
    met = solution.gap <= GAP and 2 * ours <= min(peers.values()) if peers else None
    return row(name, times, "twice the fastest", met)


# glmnet's seconds and objectives at each of its thresholds, up to the first that takes a second.
GLMNET = """
arguments <- commandArgs(TRUE); size <- as.numeric(arguments[2:3]); n <- size[1]; p <- size[2]
cells <- readBin(arguments[1], "double", n * (p + 1) + 100)
X <- matrix(cells[1:(n * p)], n); y <- cells[n * p + 1:n]; lambda <- tail(cells, 100) / 2
for (thresh in 10^-(7:13)) {
  fit <- function() glmnet::glmnet(
    X, y, lambda = lambda, standardize = FALSE, intercept = FALSE, thresh = thresh, maxit = 1e7)
  if (thresh == 1e-7) fit()
  seconds <- c()
  while (sum(seconds) < 0.1) {
    start <- Sys.time(); B <- fit()$beta
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  B <- as.matrix(B); values <- colMeans((y - X %*% B)^2) + 2 * lambda[1:ncol(B)] * colSums(abs(B))
  cat(min(seconds), sprintf("%.17g", values), "\\n")
  if (min(seconds) > 1) break
}
"""


def by_glmnet(X, y, mus, optima):
    """glmnet's time at its loosest threshold that comes within GAP everywhere, or at its last."""
    with tempfile.TemporaryDirectory() as folder:
        np.concatenate([X.T.ravel(), y, mus]).tofile(file := Path(folder, "cells"))
        command = ["Rscript", "-e", GLMNET, file, *map(str, X.shape)]
        done = subprocess.run(command, env=ONE_THREAD, check=True, capture_output=True, text=True)
    for seconds, *values in (map(float, line.split()) for line in done.stdout.splitlines()):
        if len(values) == len(mus) and np.max(values - optima) <= GAP:
            return seconds, ""
    return seconds, ", short of that accuracy"


def path_row(name, X, y):
    """A certified lasso path of 100 points, as deep as glmnet's default path."""
    X, (n, p) = np.asfortranarray(X), X.shape
    mus = 2 * np.abs(y @ X).max() / n * np.geomspace(1, 0.01 if n < p else 1e-4, 100)
    ours, path = timed(lambda: gengm.solve_path(gengm.Problem(X, y, known_precision=1.0), mus), 9)
    work, limit = f"lasso path on {name}, p = {p}", 1 if p >= 50 else 5
    if QUICK or "cv.glmnet" not in commands():
        return row(work, f"{1000 * ours:.1f} ms", "", None)
    theirs, remark = by_glmnet(X, y, mus, np.array([point.objective for point in path]))
    measured = f"{1000 * ours:.1f} ms, against glmnet's {1000 * theirs:.1f} ms{remark}"
    met = all(point.gap <= GAP for point in path) and ours <= limit * theirs
    return row(work, measured, f"≤ {limit}× glmnet", met)


def path_rows():
    for file in sorted(options().real.glob("*.npz"))[: 1 if QUICK else None]:
        with np.load(file) as arrays:
            if "Y" not in arrays or file.stem not in (options().sets or [file.stem]):
                continue
            X, y = arrays["X"].astype(float), standardised(arrays["Y"][:, 0].astype(float))
        X = standardised(X[:, X.std(axis=0) > 0])
        widths = sorted({min(p, X.shape[1]) for p in (10, 50, 10 if QUICK else np.inf)})
        yield from (path_row(file.stem, X[:, :p], y) for p in widths)


def textbook(problem):
    """The program as one would first write it, with one large cone for each matrix_frac."""
    X, Y, q, p = problem.X, problem.Y, problem.q, problem.p
    A, T = cp.Variable((q, q), symmetric=True), cp.Variable((q, p))
    objective = (
        -cp.log_det(A)
        + cp.matrix_frac((A @ Y.T + T @ X.T) / np.sqrt(len(X)), A)
        + problem.eta * cp.power(cp.matrix_frac(cp.diff(T, axis=1), A), problem.beta, approx=False)
        + problem.lam * cp.sum(cp.abs(A - cp.diag(cp.diag(A))))
        + problem.mu * cp.sum(cp.abs(T))
    )
    with warnings.catch_warnings(action="ignore"):
        cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    return gengm.certify(problem, A.value, T.value)


def scenario():
    data = gengm.datasets.make_runs(15, 12, 2) if QUICK else gengm.datasets.make_scenario(2)
    problem = gengm.Problem(data.X, data.Y, lam=0.01, eta=1, beta=1.05, structure=data.structure)
    return problem.replace(mu=0.1 * problem.mu_max)


def textbook_row():
    ours, solution = timed(lambda: gengm.solve(scenario(), "clarabel"))
    theirs, proof = timed(lambda: textbook(scenario()), 1, warm_up=False)
    measured = (
        f"{theirs / ours:.0f}×: {ours:.2f} s at gap {solution.gap:.0e}, "
        f"against {theirs:.0f} s at gap {proof.gap:.0e}"
    )
    met = solution.converged and theirs >= 50 * ours
    return row("scenario 2 by Clarabel, against single large cones", measured, "≥ 50×", met)


def rows():
    yield from path_rows()
    yield from (lasso_row(q, share) for q in (1, 20) for share in (0.3, 0.1))
    yield textbook_row()
