# %% [markdown]
# # Is a hidden factor making these edges?
#
# Thirty columns form a chain. Two more variables act on all of them, and nobody has measured those.

# %%
import matplotlib.pyplot as plt
import numpy as np

import gengm
from gengm import graphs, plots, studies

truth = studies.make_graph("latent", n=500, p=30)

# %% [markdown]
# Leaving variables out of a Gaussian law subtracts a matrix from its precision: Ω = K − L. Here K
# holds the chain, and L is dense, but has rank 2. The graphical lasso seeks a sparse Ω, and there
# is none. The latent graphical lasso seeks a sparse K and an L of low rank.

# %%
plain = graphs.GraphicalLasso().fit(truth.X)
latent = graphs.LatentGraphicalLasso().fit(truth.X)
for model in plain, latent:
    false = set(model.edges_) - set(truth.edges)
    print(f"{model}: {len(model.edges_) - len(false)} of 29 true edges, and {len(false)} false")
print("Hidden variables:", latent.rank_)

# %% [markdown]
# The loadings say how each column moves with each hidden variable. Any rotation of those variables
# fits as well, so we compare the planes that the loadings span, by the cosines of their angles.

# %%
covariance = np.linalg.inv(truth.precision)
chain = np.eye(30) - 0.35 * (np.eye(30, k=1) + np.eye(30, k=-1))
explained = (covariance - np.linalg.inv(chain)) / np.outer(truth.X.std(0), truth.X.std(0))
true_plane, plane = np.linalg.eigh(explained)[1][:, -2:], np.linalg.qr(latent.loadings_)[0]
cosines = np.linalg.svd(true_plane.T @ plane)[1]
print("Cosines:", cosines.round(3))

# %% [markdown]
# The program is convex, so its solution comes with a proof. That proves the optimum at the chosen
# penalties. It does not prove that there are hidden variables: a measured hub can pass for one.

# %%
print(gengm.check(latent.solution_.proof()))

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 6), layout="constrained")
plots.graph(plain, left).set_title("Given the other columns")
plots.graph(latent, right).set_title("Given the hidden variables too")
figure.savefig("hidden_variables.png", dpi=120)

# %% [markdown]
# **Answer.** Yes. Most of the graphical lasso's edges are the work of two hidden variables. The
# latent model counts them, finds how they act, and leaves the chain.

# %% [markdown]
# ## Exercises
#
# 1. Fit both models to a plain chain. What rank does the latent one choose?
# 2. Halve the rows until the rank is wrong. Which goes first, the rank or the chain?
