"""Why estimate direct links, when a regression already has coefficients?"""

import matplotlib.pyplot as plt

import gengm

data = gengm.datasets.make_scenario(2, n=600, r=0.8)
model = gengm.GenGM(mu=0.06, eta=1.0, structure=data.structure).fit(data.X, data.Y)

print("Predictors 0 to 29 act on response 0 alone. Their mean size for each response:")
print("  direct links", abs(model.direct_links_[:, :30]).mean(axis=1).round(2))
print("  coefficients", abs(model.coef_[:, :30]).mean(axis=1).round(2))
print("The responses are correlated, so every coefficient inherits the effect. The links do not.")

figure, axes = plt.subplots(2, sharex=True, figsize=(8, 5), layout="constrained")
for ax, values, name in zip(
    axes, (model.direct_links_, model.coef_), ("direct links Ωyx", "coefficients B"), strict=True
):
    ax.plot(values.T, label=[f"response {i}" for i in range(3)])
    ax.set_ylabel(name)
axes[0].legend()
axes[1].set_xlabel("predictor")
figure.savefig("direct_links.png")
