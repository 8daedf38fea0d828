# %% [markdown]
# # Why estimate direct links, when a regression already has coefficients?
#
# A coefficient says that a predictor helps to predict a response. A direct link says that it still
# does once the other responses are known. The two are tied by $B = -\Omega_{yx}^\top R$, where $R$
# is the covariance of the noise.
#
# In these simulated data, predictors 0 to 29 act on response 0 alone, and the noise is correlated.

# %%
import matplotlib.pyplot as plt

import gengm

data = gengm.datasets.make_scenario(2, n=600, r=0.8)
model = gengm.GenGM(mu=0.06, eta=1.0, structure=data.structure).fit(data.X, data.Y)

links = abs(model.direct_links_[:, :30]).mean(axis=1)
coefficients = abs(model.coef_[:, :30]).mean(axis=1)
print("The mean size of those predictors, for each response:")
print("  direct links", links.round(2))
print("  coefficients", coefficients.round(2))

# %%
figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(8, 5), layout="constrained")
top.plot(model.direct_links_.T, label=[f"response {i}" for i in range(3)])
top.set_ylabel("direct links Ωyx")
top.legend()
bottom.plot(model.coef_.T)
bottom.set(xlabel="predictor", ylabel="coefficients B")
figure.savefig("direct_links.png")

# %% [markdown]
# **Answer.** Through $R$, the coefficients of every response inherit the effect. The links show
# which response it enters by.

# %% [markdown]
# ## Exercises
#
# 1. Set `r=0`, so that the noise is uncorrelated. Do links and coefficients still differ?
# 2. Compute the coefficients from `direct_links_` and `precision_`, and compare them with `coef_`.
