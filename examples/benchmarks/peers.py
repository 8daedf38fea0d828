"""Other programs in the same process, each judged by gengm's certificate."""

import warnings
from importlib import import_module
from importlib.util import find_spec

import cvxpy as cp
import numpy as np
from measure import QUICK, row, timed

import gengm

GAP = 1e-6


def lasso_row(share):
    """With one response and Ωyy = 1, the problem is the lasso at α = μ/2."""
    data = gengm.datasets.make_runs(*((50, 200) if QUICK else (500, 20_000)), 1)
    X, y = np.asfortranarray(data.X), data.Y.ravel()  # The order that both peers prefer.
    mu = share * gengm.Problem(X, y).mu_max
    name = f"one response, known precision, p = {X.shape[1]:,}, μ = {share}·μ_max"

    def pose():
        return gengm.Problem(X, y, mu, known_precision=[[1.0]])

    peers = {}
    for peer in filter(find_spec, [] if QUICK else ["skglm", "celer"]):
        for tol in 10.0 ** -np.arange(2, 14):  # The loosest of its tolerances that reaches GAP.
            model = import_module(peer).Lasso(mu / 2, fit_intercept=False, tol=tol)
            peers[peer], _ = timed(lambda model=model: model.fit(X, y), 5)
            if gengm.certify(pose(), [[1.0]], -model.coef_).gap <= GAP:
                break
    ours, solution = timed(lambda: gengm.solve(pose(), tol=GAP), 5)
    times = ", ".join(f"{who} {1000 * t:.0f} ms" for who, t in {"gengm": ours, **peers}.items())
    met = solution.converged and ours <= min(peers.values()) if peers else None
    return row(name, times, "the fastest", met)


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
    yield from map(lasso_row, (0.3, 0.1))
    yield textbook_row()
