# %% [markdown]
# # What can be done for β in [1/2, 1)?
#
# The prior is $\eta u^\beta$ with $u = \operatorname{tr}(A^{-1} T L T^\top)$. At $\beta = 1/2$ it
# is a Laplace law. The paper leaves $\beta < 1$ open, and `Problem` refuses it, because the prior
# is no longer jointly convex. One response and one link show why: $(t^2/a)^\beta$ can lie above its
# chord.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import gengm

eta, beta = 1.0, 0.6

t, a = np.array([0, 1, 2]), np.array([1, 2, 3])
prior = (t**2 / a) ** beta
print(f"At the midpoint {prior[1]:.3f}, and on the chord {prior[[0, 2]].mean():.3f}")

# %% [markdown]
# ## With a known precision, it is convex
#
# Write $L = D^\top D$ and $A^{-1} = CC^\top$. Then
# $u^\beta = \lVert C^\top T D^\top\rVert_F^{2\beta}$.
# A power of a norm is convex from the exponent 1 on, which is $\beta \ge 1/2$. So we add it as a
# term, and the answer is certified like any other.

# %%
data = gengm.datasets.make_runs(n=40, p=20, q=2)
free = gengm.Problem(data.X, data.Y, mu=0.2, structure=gengm.structures.differences(20))
known = free.replace(known_precision=data.precision)
C = np.linalg.cholesky(np.linalg.inv(data.precision))

model = gengm.conic.formulate(known)
norm = cp.norm(C.T @ cp.diff(model.direct_links, axis=1), "fro")
model.terms["prior"] = eta * cp.power(norm, 2 * beta, approx=False)
model

# %%
certified = model.solve()
certified

# %% [markdown]
# ## Otherwise, reweight
#
# $\eta u^\beta$ is concave in $u$, so it lies below its tangent, whose slope is
# $w = \eta\beta u^{\beta-1}$. With the tangent in its place we have the convex problem at $(w, 1)$.
# Solve that, take the tangent at the new $u$, and repeat. No step can raise the true objective.


# %%
def reweight(problem, w, steps=12):
    """The last solution, and the true objective after each step."""
    fit, objectives = None, []
    for _ in range(steps):
        fit = gengm.solve(problem.replace(eta=w), tol=1e-10, start=fit)
        T = fit.direct_links
        u = np.trace(fit.covariance @ T @ problem.structure @ T.T)
        objectives.append(fit.objective - w * u + eta * u**beta)
        w = eta * beta * u ** (beta - 1)
    return fit, np.array(objectives)


# %% [markdown]
# First we try the method where the answer is known, and let the convex model judge it.

# %%
fit, _ = reweight(known, w=1.0)
verdict = gengm.verify(model, fit.precision, fit.direct_links)
print(verdict)

# %% [markdown]
# Now the precision is unknown. Since the method is local, we start it from several weights.

# %%
runs = {w: reweight(free, w) for w in (0.01, 1.0, 100.0)}

figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
for w, (fit, objectives) in runs.items():
    ax.plot(np.arange(len(objectives)) + 1, objectives, "o-", ms=4, label=f"from w = {w:g}")
    print(f"From w = {w:g}: objective {objectives[-1]:.8f} at w = {fit.effective_eta:.4f}")
ax.set(xlabel="convex solves", ylabel=f"objective at β = {beta}")
ax.legend(frameon=False)
figure.savefig("reweighting.png")

# %% [markdown]
# **Answer.** With a known precision the problem is convex, and the optimum is proved. Otherwise
# reweighting descends to a stationary point. Each of its gaps is about one convex step alone: the
# starts agree here, which is evidence of a global minimum and no proof.

# %% [markdown]
# ## Exercises
#
# 1. Start `reweight` on the free problem from `w=0.01` and from `w=100`. Does it end at one point?
# 2. At β = 1/2, raise η until all links vanish together. Could that happen at β = 1?
