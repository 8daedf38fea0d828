# %% [markdown]
# # What does a gap prove, that "the iterates stopped moving" does not?
#
# The gap is the distance from an estimate's objective down to a proved lower bound. We take
# collinear spectra, whose objective is a narrow valley.

# %%
import warnings

import gengm

data = gengm.datasets.make_spectra(n=39, p=60)
problem = gengm.Problem(data.X, data.Y, lam=0.01, eta=0.01, structure=data.structure)
problem = problem.replace(mu=0.001 * problem.mu_max)

best = gengm.solve(problem, tol=1e-9)
best

# %% [markdown]
# The paper's algorithm stops once both matrices move by less than a share of their norm. gengm
# warns that this misses the tolerance, which is the point here.

# %%
stopped = {}
for share in (0.03, 0.1):
    with warnings.catch_warnings(action="ignore", category=gengm.ConvergenceWarning):
        early = gengm.solve(problem, "owlqn", iterate_tol=share)
    stopped[f"moves below {share:.0%}"] = early
    print(
        f"Moves below {share:.0%}: {early.n_links} links where the optimum has {best.n_links},"
        f" excess {early.objective - best.objective:.3f}, gap {early.gap:.3f}"
    )

# %%
ax = gengm.plots.convergence({"stopped by the gap": best} | stopped, against="iterations")
ax.figure.savefig("gap.png", bbox_inches="tight")

# %% [markdown]
# **Answer.** Small moves can mean a narrow valley, far from its lowest point. The gap bounds the
# excess over the optimum, without knowing the optimum.

# %% [markdown]
# ## Exercises
#
# 1. How small must `iterate_tol` be before the early stop has the optimum's number of links?
# 2. Raise `mu` a hundredfold. Are small moves still misleading?
