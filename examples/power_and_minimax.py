# %% [markdown]
# # How strong must a sparse signal be to be detected, and when does detection collapse?
#
# Three of 100 predictors carry a signal $\rho^2 = \lVert\theta\rVert^2/\sigma^2$. We measure the
# power of the Fisher test as the rows get fewer.

# %%
import sys

import matplotlib.pyplot as plt
import numpy as np

from gengm.graphs import support_test
from gengm.theory import separation_rate

P, K = 100, 3
ROWS = np.array([80, 40, 20, 13, 10, 8, 7])
SIGNALS = np.geomspace(0.05, 1e5, 10 if "--quick" in sys.argv else 28)
RUNS = 10 if "--quick" in sys.argv else 200


def power(n, signal):
    rng, rejected = np.random.default_rng(n), 0
    for _ in range(RUNS):
        X = rng.standard_normal((n, P))
        y = np.sqrt(signal / K) * X[:, :K].sum(axis=1) + rng.standard_normal(n)
        rejected += support_test(X, y, min_size=K, max_size=K, intercept=False).p_value <= 0.05
    return rejected / RUNS


def rates(setting, rows, **constants):
    return np.array([separation_rate(int(n), P, K, setting, **constants) for n in rows])


# %%
powers = np.array([[power(n, signal) for signal in SIGNALS] for n in ROWS])
needed = np.exp([np.interp(0.8, np.maximum.accumulate(row), np.log(SIGNALS)) for row in powers])
# The theory leaves two constants open: log(ρ² / load) = log c + c_exp·load.
c_exp, log_c = np.polyfit(rates("fisher", ROWS), np.log(needed / rates("fisher", ROWS)), 1)
constants = {"c": np.exp(log_c), "c_exp": c_exp}
minimax, crowding = rates("unknown variance", ROWS, **constants), K * np.log(P / K) / ROWS

print(f"Fitted constants: c = {constants['c']:.2f}, c_exp = {c_exp:.2f}")
print("   n  k·log(p/k)/n  signal for 80% power  minimax rate")
for row in zip(ROWS, crowding, needed, minimax, strict=True):
    print("{:4}{:14.2f}{:22.2f}{:14.2f}".format(*row))

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
colours = plt.cm.viridis(np.linspace(0, 0.9, len(ROWS)))
for n, curve, rate, colour in zip(ROWS, powers, minimax, colours, strict=True):
    left.semilogx(SIGNALS, curve, color=colour, label=f"n = {n}")
    left.axvline(rate, color=colour, linestyle=":")
left.set(xlabel="signal ρ²", ylabel="power at level 5%", title="Power, and minimax rates (dotted)")
left.legend(loc="lower right")
grid = np.arange(ROWS.min(), ROWS.max() + 1)
linear = rates("fisher", grid, c=needed[0] / rates("fisher", ROWS)[0])
right.scatter(crowding, needed, c=colours, zorder=3, label="signal for 80% power")
curve = rates("unknown variance", grid, **constants)
right.semilogy(K * np.log(P / K) / grid, curve, "k", label="minimax rate, constants fitted")
right.semilogy(K * np.log(P / K) / grid, linear, "k--", label="linear growth")
right.axvspan(1, 1.05 * crowding.max(), color="0.92", label="k·log(p/k) > n")
right.set(xlabel="k·log(p/k) / n", ylabel="signal ρ²", title="The collapse of detection")
right.legend()
figure.savefig("power_and_minimax.png", dpi=120)

# %% [markdown]
# **Answer.** The signal that the test needs first grows like $k\log(p/k)/n$. Once $k\log(p/k)$
# passes $n$ it grows exponentially, as the minimax rate says that it must for any test.

# %% [markdown]
# ## Exercises
#
# 1. Set `K = 1`. At how many rows does detection collapse now?
# 2. Set the signal to zero, and check that the test rejects about 5% of the time.
