# %% [markdown]
# # Why should anyone believe the lower bound?
#
# We build the bound by hand, read the multipliers, and hand the proof to a program that knows
# nothing of gengm. With $\eta = 0$ the formulas are at their shortest.

# %%
import subprocess
import sys
from importlib.resources import files

import matplotlib.pyplot as plt
import numpy as np

import gengm

data = gengm.datasets.make_runs(n=60, p=20, q=2)
X, Y, n, q, mu, lam = data.X, data.Y, 60, 2, 0.4, 0.05
problem = gengm.Problem(X, Y, mu, lam)
solution = gengm.solve(problem, tol=1e-10)
problem

# %% [markdown]
# ## Weak duality
#
# Write $A = \Omega_{yy}$ for the precision, $T = \Omega_{yx}$ for the links and
# $B = -T^\top A^{-1}$ for the coefficients. The terms in $S$ add up to
# $\operatorname{tr}(A E^\top E)/n$, with the residuals $E = Y - XB$. For any $Z$,
# $\operatorname{tr}(A (E - Z)^\top (E - Z)) \ge 0$. Since $BA = -T^\top$, those terms are at least
#
# $$\langle A, W\rangle + \langle T, G\rangle, \qquad
# W = (Y^\top Z + Z^\top Y - Z^\top Z)/n, \qquad G = 2 Z^\top X / n.$$
#
# If every $|G_{ij}| \le \mu$, the links' penalty outweighs $\langle T, G\rangle$. If $U$ has a zero
# diagonal and every $|U_{ij}| \le \lambda$, the precision's penalty is at least
# $\langle A, U\rangle$. What is left is $-\log\det A + \langle A, W + U\rangle$, and its minimum is
#
# $$\log\det(W + U) + q,$$
#
# at $A = (W + U)^{-1}$, provided that $W + U$ is positive definite.
#
# Any such $Z$ and $U$ give a bound. The solution's multipliers give the best one.


# %%
def lower_bound(Z, U):
    Z = Z / max(1, abs(2 * Z.T @ X / n).max() / mu)  # Shrink Z until it is feasible.
    W = (Y.T @ Z + Z.T @ Y - Z.T @ Z) / n
    return np.log(np.linalg.eigvalsh(W + U)).sum() + q


dual = solution.dual
crude, sharp = lower_bound(Y, np.zeros((q, q))), lower_bound(dual.Z, dual.U)
print(f"From Z = Y and U = 0:  {crude:.9f}")
print(f"From the multipliers:  {sharp:.9f}")
print(f"The objective:         {solution.objective:.9f}")

# %% [markdown]
# ## The optimality conditions
#
# The two ends meet only if no step above gave anything away. So $Z$ is the residual, and a link is
# nonzero only where its slope $G_{ij}$ has reached $\pm\mu$, with the opposite sign.

# %%
figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
reach = 1.1 * abs(solution.direct_links).max()
ax.plot([-reach, 0, 0, reach], [mu, mu, -mu, -mu], color="0.75", label="what optimality allows")
ax.plot(solution.direct_links.ravel(), dual.slope.ravel(), "o", ms=4, label="the 40 links")
ax.set(xlabel="link T", ylabel="slope G")
ax.legend(frameon=False)
figure.savefig("conditions.png")

conditions = solution.kkt()
print(conditions.groupby(["matrix", "condition"]).violation.agg(["count", "max"]))

# %% [markdown]
# ## The price of a penalty
#
# By the envelope theorem, the optimum's derivative in μ is the norm that μ multiplies.

# %%
below, above = (gengm.solve(problem.replace(mu=mu + h), tol=1e-10) for h in (-1e-4, 1e-4))
difference = (above.objective - below.objective) / 2e-4
print(f"By the theorem {dual.derivatives['mu']:.5f}, and by a finite difference {difference:.5f}")

# %% [markdown]
# ## A proof to hand over
#
# Our bound by hand ignored rounding. `checker.py` proves both ends in ball arithmetic, from the
# saved data, point and multipliers. It is one file, and it imports nothing from gengm.

# %%
solution.proof().save("proof.npz")
checker = files("gengm.certificate") / "checker.py"
checked = subprocess.check_output([sys.executable, str(checker), "proof.npz"], text=True)
print(checked)

# %% [markdown]
# **Answer.** The bound takes three inequalities and a pair $(Z, U)$. Finding the best pair is the
# solver's work, but anyone can check it, with no solver and no trust in this one.

# %% [markdown]
# ## Exercises
#
# 1. Use the residual of least squares as Z. How far is that bound from the optimum?
# 2. Multiply the solution's Z by 0.9, and by 1.1. Why is the bound lower both times?
