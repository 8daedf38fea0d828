# %% [markdown]
# # Does the error follow the theorem, and how loose is its bound?
#
# The theorem's rate is $\sqrt{|S| \ln p / n}$, and we follow it up to $p = 100{,}000$. Each sample
# is solved with penalties inside the theorem's region Λ, which only a simulation can know.

# %%
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gengm
from gengm.theory import Region, Truth, error_bound

QUICK = "--quick" in sys.argv
PREDICTORS = [100, 1000] if QUICK else [100, 1000, 10_000, 100_000]
ROWS = [500, 2000] if QUICK else [500, 2000, 8000, 32_000]
RUNS = 2 if QUICK else 10
MOST_CELLS = 50_000_000  # 400 MB for X.
PRECISION = np.array([[1.0, 0.3], [0.3, 1.0]])


def make_truth(p):
    links = np.zeros((2, p))
    links[0, 10], links[1, 50] = 0.5, -0.5
    return Truth(PRECISION, links, gengm.structures.differences(p))


def trial(truth, n, rng):
    R = np.linalg.inv(PRECISION)
    X = rng.standard_normal((n, truth.p))
    Y = rng.multivariate_normal([0, 0], R, n, method="cholesky") - X @ truth.direct_links.T @ R
    region = Region(truth, truth.noise(X, Y), c_lam=1.1, d_lam=1.2, c_mu=1.1, d_mu=1.2)
    lam, mu = region.lam_range[0], region.mu_range[0]
    eta = region.eta_max(lam, mu) / 2
    fit = gengm.solve(gengm.Problem(X, Y, mu, lam, eta, structure=truth.structure))
    misses = np.hstack([fit.precision - PRECISION, fit.direct_links - truth.direct_links])
    # The bound does not depend on b1 and b2, and a tiny b1 gives the least n0 of any.
    promise = error_bound(region, lam, mu, eta, n=n, b1=1e-9, b2=1)
    rate = np.sqrt(truth.support_size * np.log(truth.p) / n)
    return truth.p, n, rate, np.linalg.norm(misses), promise.bound, promise.n0


# %%
rng = np.random.default_rng(0)
trials = [
    trial(truth, n, rng)
    for truth in map(make_truth, PREDICTORS)
    for n in ROWS
    if n * truth.p <= MOST_CELLS
    for _ in range(RUNS)
]
table = pd.DataFrame(trials, columns=["p", "n", "rate", "error", "bound", "n0"])
table = table.groupby(["p", "n"], as_index=False).mean()
table["error/rate"], table["bound/error"] = table.error / table.rate, table.bound / table.error
print(table.to_string(index=False, float_format="{:.3g}".format))
slope = np.polyfit(np.log(table.rate), np.log(table.error), 1)[0]
print(f"The error grows like rate^{slope:.2f}.")
print(f"The bound is at least {table['bound/error'].min():.1e} times the error,")
print(f"and is proved only beyond n = {table.n0.min():.1e}.")

# %%
figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, column in zip(axes, ["error", "bound"], strict=True):
    for p, rows in table.groupby("p"):
        ax.plot(rows.rate, rows[column], "o", label=f"p = {p:,}")
    ends = np.array([0, table.rate.max()])
    ax.plot(ends, ends * (table[column] / table.rate).mean(), "k:", label="proportional")
    ax.set(xlabel="√(|S| ln p / n)", ylabel=f"Mean {column}")
axes[0].legend(frameon=False)
figure.savefig("error_bound.png", dpi=150)

# %% [markdown]
# **Answer.** The error follows the rate, and bends below it as the penalty takes most of each link.
# The bound has the same rate, far higher up.

# %% [markdown]
# ## Exercises
#
# 1. Give the truth ten links in place of two. Does the ratio of error to rate stay the same?
# 2. Compare `n0` with the rows that were used. Does the theorem apply to any of these samples?
