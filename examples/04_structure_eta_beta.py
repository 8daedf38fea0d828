# %% [markdown]
# # What do L, η and β do?
#
# The prior is $\eta u^\beta$, with $u = \operatorname{tr}(A^{-1} T L T^\top)$. With differences of
# order 0, $L$ charges the size of the links. With order 1 it charges their steps, and with order 2
# their bends. The true links here come in flat runs.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gengm
from gengm.structures import differences

data = gengm.datasets.make_scenario(2)
base = gengm.Problem(data.X, data.Y, mu=0.05)

errors = pd.DataFrame(index=[0, 1, 2], columns=[0, 1, 10], dtype=float)
figure, axes = plt.subplots(1, 3, sharey=True, figsize=(11, 3.2), layout="constrained")
for ax, order in zip(axes, errors.index, strict=True):
    ax.plot(data.coefficients[:, 0], "k:", label="truth")
    for eta in errors.columns:
        fit = gengm.solve(base.replace(eta=eta, structure=differences(100, order)))
        errors.loc[order, eta] = np.mean((data.Y_test - data.X_test @ fit.coefficients) ** 2)
        ax.plot(fit.coefficients[:, 0], label=f"η = {eta}", alpha=0.8 if eta else 0.4)
    ax.set(title=f"differences of order {order}", xlabel="predictor")
axes[0].set_ylabel("coefficients of response 0")
axes[0].legend()
figure.savefig("structure.png")

print("Mean squared error on new rows:")
print(errors.rename_axis(index="order", columns="η").round(2))

# %% [markdown]
# From left to right, η falls and the links of each run drift apart.

# %%
smooth = base.replace(structure=data.structure)
path = [gengm.solve(smooth.replace(eta=eta)) for eta in np.geomspace(30, 0.03, 10)]
gengm.plots.path(path, named=0).figure.savefig("eta.png")

# %% [markdown]
# The slope of $\eta u^\beta$ in $u$ is $w = \eta\beta u^{\beta-1}$. So the optimality conditions at
# $(\eta, \beta)$ are those at $(w, 1)$.

# %%
distances = []
for beta in (1.05, 1.5, 3):
    shaped = gengm.solve(smooth.replace(eta=1, beta=beta), tol=1e-10)
    plain = gengm.solve(smooth.replace(eta=shaped.effective_eta), tol=1e-10)
    distances.append(abs(shaped.direct_links - plain.direct_links).max())
    print(f"(η, β) = (1, {beta}) is ({shaped.effective_eta:.3f}, 1), within {distances[-1]:.0e}")

# %% [markdown]
# **Answer.** L says what to smooth and η how much, and smoothing that suits the truth lowers the
# error. β only re-labels η.

# %% [markdown]
# ## Exercises
#
# 1. Shuffle the columns of X and of the test rows alike. Which order of differences is best then?
# 2. Find the η at β = 2 that gives the same links as η = 10 at β = 1.
