# %% [markdown]
# # How do I write my own penalty and my own solver, and know that they are right?
#
# Suppose that negative effects are less plausible than positive ones. A link has the opposite sign
# to its effect, so our penalty charges a positive link three times as much as a negative one.
#
# A penalty needs its `value` and its CVXPY `expression`. Our own solver will use its proximal map,
# and `latex` is its formula in a notebook.

# %%
import cvxpy as cp
import numpy as np
import pandas as pd

import gengm


class Tilted(gengm.penalties.Penalty):
    def value(self, T):
        return np.maximum(3 * T, -T).sum()

    def expression(self, T):
        return cp.sum(cp.maximum(3 * T, -T))

    def prox(self, T, step):
        return T - T.clip(-step, 3 * step)

    def latex(self, T):
        return rf"\sum_{{i,j}} \max(3{T}_{{ij}}, -{T}_{{ij}})"


rng = np.random.default_rng(0)
X = rng.standard_normal((60, 10))
Y = X[:, :4] @ [[0.6, 0], [0.4, 0], [0, 0.5], [0, -0.5]] + rng.standard_normal((60, 2))
problem = gengm.Problem(X, Y, mu=0.1, links_penalty=Tilted())
problem

# %% [markdown]
# ## A solver
#
# The proximal gradient method steps down the smooth part's gradient, and then applies the proximal
# map. We halve the step until the objective falls enough, which also keeps $A$ positive definite.
# Every few iterations, `certify` says how far from the optimum we can still be.


# %%
def descend(problem, prox, iterations=100):
    A, T = np.eye(problem.q), np.zeros((problem.q, problem.p))
    gaps = []
    for iteration in range(iterations + 1):
        if iteration % 10 == 0:
            gaps.append((iteration, gengm.certify(problem, A, T).gap))
        slope_A, slope_T = problem.gradient(A, T)
        before = problem.objective(A, T)
        for step in 0.5 ** np.arange(1, 20):
            new_A, new_T = A - step * slope_A, prox(T - step * slope_T, step * problem.mu)
            moved = ((new_A - A) ** 2).sum() + ((new_T - T) ** 2).sum()
            if problem.objective(new_A, new_T) <= before - moved / (2 * step):
                A, T = new_A, new_T
                break
    return A, T, pd.DataFrame(gaps, columns=["iteration", "gap"])


A, T, history = descend(problem, Tilted().prox)
right = gengm.verify(problem, A, T)
print(right)

# %% [markdown]
# ## A solver with a slip
#
# Now tilt the proximal map the wrong way. The objective still falls and the iterates still come to
# rest, so nothing inside the solver looks amiss.

# %%
A, T, stalled = descend(problem, lambda T, step: T - T.clip(-3 * step, step))
wrong = gengm.verify(problem, A, T)
print(wrong)

# %%
ax = gengm.plots.convergence({"the right map": history, "tilted the wrong way": stalled})
ax.figure.savefig("own_solver.png")

# %% [markdown]
# **Answer.** Let the certificate judge. It uses the penalty's CVXPY form and none of our solver. It
# proves the first solver optimal, and proves that the second is not.

# %% [markdown]
# ## Exercises
#
# 1. Swap the two ends of the clip in `prox`. What happens to the gap?
# 2. Add momentum to `descend`. How many iterations does a gap of 1e-6 take then?
