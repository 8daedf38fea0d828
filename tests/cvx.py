"""Small models in CVXPY that several tests share, and the published ones beside the checkout."""

import runpy
import warnings
from functools import cache

import cvxpy as cp
import numpy as np

import gengm
from tests.reference import shared


def correlations(q=8, n=50, seed=0):
    """Those of columns with two hidden factors."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, q)) + rng.standard_normal((n, 2)) @ rng.normal(0, 0.6, (2, q))
    return np.corrcoef(Z.T)


def l1(A):
    return cp.sum(cp.abs(cp.multiply(1 - np.eye(A.shape[0]), A)))


def add(model, parts):
    for number, part in enumerate(parts):
        if isinstance(part, cp.Constraint):
            model.constraints.append(part)
        else:
            model.terms[f"own {number}"] = part
    return model


def latent(S=None, level=0.3, unit=1.0):
    """Sparse less low rank, on columns of the standard deviation ``unit``."""
    S = correlations() if S is None else S
    model = gengm.conic.formulate(gengm.Problem.from_moments(S * unit**2))
    sparse, low = (cp.Variable(S.shape, symmetric=True, name=name) for name in ("sparse", "low"))
    cost = unit**2 * (0.1 * l1(sparse) + level * cp.trace(low))
    return add(model, [cost, model.precision == sparse - low, low >> 0]), low


@cache
def _published():
    return runpy.run_path(str(shared("cases/published.py")))


def published(name, size):
    """A published model on the first ``size`` stocks."""
    module = _published()
    problems = [gengm.Problem(X, Y, mu=0.0) for X, Y in module["data"](name, size)]
    model = gengm.conic.formulate(problems if len(problems) > 1 else problems[0])
    matrices = model.precision, model.direct_links
    return add(model, module["MODELS"][name](*(m if len(problems) > 1 else [m] for m in matrices)))


def published_program(name, size):
    """The same model in plain CVXPY."""
    module = _published()
    return module["plain"](name, module["data"](name, size))


def by_clarabel(program, tol=1e-9, **options):
    """The optimum by CVXPY alone, whose own `value` of some sums is wrong."""
    options |= {"tol_gap_abs": tol, "tol_gap_rel": tol, "tol_feas": tol}
    with warnings.catch_warnings(action="ignore"):
        program.solve(cp.CLARABEL, **options)
        if program.status == cp.OPTIMAL_INACCURATE:  # Shorter steps stall less often.
            program.solve(cp.CLARABEL, max_step_fraction=0.8, **options)
    return program.solution.opt_val


def plain_optimum(S, parts):
    """The likelihood of S with the costs and constraints ``parts(A)``, by CVXPY alone."""
    A = cp.Variable(S.shape, symmetric=True)
    own = parts(A)
    rules = [part for part in own if isinstance(part, cp.Constraint)]
    costs = [part for part in own if not isinstance(part, cp.Constraint)]
    return by_clarabel(cp.Problem(cp.Minimize(cp.trace(S @ A) - cp.log_det(A) + sum(costs)), rules))
