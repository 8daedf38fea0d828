# %% [markdown]
# # How do I change the model, and keep the proof?
#
# Each function takes a problem whose penalties are ℓ1, and solves a variant of it.
#
# ## With built-in penalties
#
# They add up and take positive factors, and `mu` or `lam` multiplies the sum. The fast solvers
# take them.

# %%
import cvxpy as cp
import numpy as np

import gengm
from gengm import penalties as pen


def sign_constrained(problem):
    """Every effect is positive: a positive partial correlation is a negative entry of Ωyx."""
    return gengm.solve(problem.replace(links_penalty=pen.L1() + pen.Bounds(upper=0)), tol=1e-9)


def bounded(problem, limit):
    """No link is larger than ``limit``."""
    return gengm.solve(problem.replace(links_penalty=pen.L1() + pen.Bounds(-limit, limit)))


def grouped(problem, weight):
    """A predictor is linked to all the responses or to none."""
    return gengm.solve(problem.replace(mu=weight, links_penalty=pen.Group()))


def fused(problem, weight):
    """Neighbouring links are exactly equal, apart from a few jumps."""
    return gengm.solve(problem.replace(links_penalty=pen.L1() + weight / problem.mu * pen.Fused()))


def penalised_diagonal(problem):
    """Sohn and Kim's variant: λ also weighs on the diagonal of Ωyy."""
    return gengm.solve(problem.replace(precision_penalty=pen.L1(diagonal=True)))


# %% [markdown]
# ## With anything that CVXPY can write
#
# `formulate` gives the terms by name, and a list of constraints. Add, replace or delete any.


# %%
def contrasts(problem):
    """Each response's links add up to zero, as for the logarithms of a composition."""
    model = gengm.conic.formulate(problem)
    model.constraints.append(cp.sum(model.direct_links, axis=1) == 0)
    return model.solve()


def huber(problem, weight):
    """Small links are charged by their square, so none is pushed to zero."""
    model = gengm.conic.formulate(problem)
    model.terms["links_l1"] = weight * cp.sum(cp.huber(model.direct_links, 0.1))
    return model.solve()


# %%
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
        "contrasts": contrasts(problem),
        "Huber's penalty": huber(problem, 2.0),
    }
    print(f"{'':20}links  distinct values      gap")
    for name, solution in variants.items():
        distinct = len(np.unique(solution.direct_links.round(6)))
        print(f"{name:20}{solution.n_links:5}{distinct:17}{solution.gap:9.0e}")

# %% [markdown]
# **Answer.** Choose another penalty, or edit the CVXPY program. Either way the answer comes with a
# proved gap.

# %% [markdown]
# ## Exercises
#
# 1. Add the constraint that the first response has no link to the last five predictors.
# 2. Replace the ℓ1 term by the largest link's size, and compare the answer with
#    `gengm.cross_check`.
