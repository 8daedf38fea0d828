"""What do L, η and β do?"""

import matplotlib.pyplot as plt
import numpy as np

import gengm
from gengm.structures import differences

data = gengm.datasets.make_scenario(2)
base = gengm.Problem(data.X, data.Y, mu=0.05)

print("L says what to smooth, and η how much. Mean squared error on new rows:")
figure, axes = plt.subplots(1, 3, sharey=True, figsize=(11, 3.2), layout="constrained")
for ax, order in zip(axes, (0, 1, 2), strict=True):
    ax.plot(data.coefficients[:, 0], "k:", label="truth")
    for eta in (0, 1, 10):
        fit = gengm.solve(base.replace(eta=eta, structure=differences(100, order)))
        error = np.mean((data.Y_test - data.X_test @ fit.coefficients) ** 2)
        print(f"  differences of order {order}, η = {eta:2}: {error:.2f}")
        ax.plot(fit.coefficients[:, 0], label=f"η = {eta}", alpha=0.8 if eta else 0.4)
    ax.set(title=f"differences of order {order}", xlabel="predictor")
axes[0].set_ylabel("coefficients of response 0")
axes[0].legend()
figure.savefig("structure.png")

print("β only re-labels η:")
for beta in (1.05, 1.5, 3):
    shaped = gengm.solve(base.replace(eta=1, beta=beta, structure=data.structure), tol=1e-10)
    plain = gengm.solve(shaped.problem.replace(eta=shaped.effective_eta, beta=1), tol=1e-10)
    distance = abs(shaped.direct_links - plain.direct_links).max()
    print(f"  (η, β) = (1, {beta}) is ({shaped.effective_eta:.3f}, 1), to within {distance:.0e}")
