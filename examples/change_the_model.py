"""How do I change the model? Five variants, each a few lines of CVXPY."""

import cvxpy as cp
import numpy as np

import gengm


def sign_constrained(problem):
    """Every link is an increase: a positive partial correlation is a negative entry of Ωyx."""
    model = gengm.conic.formulate(problem)
    model.constraints.append(model.direct_links <= 0)
    return model.solve()


def bounded(problem, limit):
    """No link is larger than ``limit``."""
    model = gengm.conic.formulate(problem)
    model.constraints.append(cp.abs(model.direct_links) <= limit)
    return model.solve()


def grouped(problem, weight):
    """A predictor is linked to all the responses or to none."""
    model = gengm.conic.formulate(problem)
    model.terms["links_l1"] = weight * cp.sum(cp.norm(model.direct_links, axis=0))
    return model.solve()


def fused(problem, weight):
    """Neighbouring links are exactly equal, apart from a few jumps."""
    model = gengm.conic.formulate(problem)
    model.terms["fused"] = weight * cp.sum(cp.abs(cp.diff(model.direct_links, axis=1)))
    return model.solve()


def penalised_diagonal(problem):
    """Sohn and Kim's variant: λ also weighs on the diagonal of Ωyy."""
    model = gengm.conic.formulate(problem)
    model.terms["precision_l1"] = problem.lam * cp.sum(cp.abs(model.precision))
    return model.solve()


if __name__ == "__main__":
    data = gengm.datasets.make_runs(n=40, p=20, q=2)
    problem = gengm.Problem(data.X, data.Y, mu=0.4, lam=0.1)
    variants = {
        "as it is": gengm.solve(problem),
        "sign constraints": sign_constrained(problem),
        "bounds": bounded(problem, 0.1),
        "group penalty": grouped(problem, 0.6),
        "fused penalty": fused(problem, 0.5),
        "penalised diagonal": penalised_diagonal(problem),
    }
    for name, solution in variants.items():
        links = np.round(solution.direct_links, 6)
        print(f"{name}: {len(np.unique(links))} distinct values\n  {solution}")
