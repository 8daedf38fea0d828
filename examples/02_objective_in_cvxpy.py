# %% [markdown]
# # What is being minimised?
#
# A `Problem` holds data and penalties, and displays its objective.

# %%
import cvxpy as cp
import numpy as np
import pandas as pd

import gengm

data = gengm.datasets.make_runs(n=20, p=12, q=2)
X, Y, mu, lam, eta, beta = data.X, data.Y, 0.5, 0.05, 1.0, 1.05
problem = gengm.Problem(X, Y, mu, lam, eta, beta, data.structure)
problem

# %% [markdown]
# The three terms in $S$ add up to $\operatorname{tr}(V^\top A^{-1} V)$ with
# $V = (AY^\top + TX^\top)/\sqrt n$. That is CVXPY's `matrix_frac`, which is jointly convex. So is
# the prior, in which $L$ takes first differences here. Now we can write the program by hand.

# %%
A = cp.Variable((2, 2), symmetric=True)
T = cp.Variable((2, 12))
by_hand = {
    "log_det": -cp.log_det(A),
    "fit": cp.matrix_frac((A @ Y.T + T @ X.T) / np.sqrt(len(X)), A),
    "structure": eta * cp.power(cp.matrix_frac(cp.diff(T, axis=1), A), beta, approx=False),
    "precision_l1": 2 * lam * cp.abs(A[0, 1]),
    "links_l1": mu * cp.sum(cp.abs(T)),
}
print("The minimum:", cp.Problem(cp.Minimize(sum(by_hand.values()))).solve(cp.CLARABEL))

# %% [markdown]
# `formulate` builds the same terms, under the same names.

# %%
model = gengm.conic.formulate(problem)
solution = model.solve()
solution

# %%
values = {name: (by_hand[name].value, term.value) for name, term in model.terms.items()}
terms = pd.DataFrame(values, index=["by hand", "gengm"], dtype=float).T
print(terms.round(4))

verdict = gengm.verify(problem, A.value, T.value)
verdict

# %% [markdown]
# **Answer.** Five convex terms: two for the likelihood, the prior, and two penalties. The program
# by hand agrees with gengm in each, and its answer is proved optimal. A conic solver leaves no
# exact zeros, so the verdict may call one of its tiny entries spurious.

# %% [markdown]
# ## Exercises
#
# 1. Drop the factor 2 from `precision_l1` in the program by hand. What does `verify` say?
# 2. Set `beta` to 1, and write the prior without `cp.power`. Does the optimum move far?
