# %% [markdown]
# # Which chromosomes bear on flowering and on winter survival?
#
# The data are markers and traits of *Brassica napus* (Ferreira, Satagopan, Yandell, Williams and
# Osborn, 1995). Markers that are close on a chromosome are inherited together, and the structure
# holds that map. With `quick`, a simulated cross takes their place, in which chromosome 1 acts on
# the first trait and chromosome 2 on the second.

# %%
import sys

import numpy as np
import pandas as pd

import gengm

quick = "--quick" in sys.argv
if quick:
    rng = np.random.default_rng(0)
    markers = pd.DataFrame(
        {"chromosome": np.repeat([1, 2, 3], 8), "position": [*range(0, 80, 10)] * 3}
    )
    X = np.where(rng.random((80, 3, 8)) < [0.5, *[0.1] * 7], -1, 1).cumprod(axis=2).reshape(80, 24)
    Y = X[:, [3, 12]] + rng.standard_normal((80, 2))
    X = pd.DataFrame(X).add_prefix("marker ")
else:
    data = gengm.datasets.fetch_brassica()
    X, Y, markers = data.X, data.Y, data.map

L = gengm.structures.genetic_map(markers.chromosome, markers.position, markers=list(X))

# %% [markdown]
# A fitted model has the links that predict the traits best. It promises nothing about one link.

# %%
model = gengm.GenGMCV(L).fit(X, Y)
gengm.plots.genetic_map(model).figure.savefig("brassica.png", bbox_inches="tight")

# %% [markdown]
# `discover` keeps the chance of any false locus to about 5%, over all markers and traits. It then
# says which traits each locus `affects`, and which of them it acts on directly. On the real data it
# also warns that a few survival scores are 0, far below the rest, since 0 could mean "missing".

# %%
findings = gengm.discover(X, Y, L)
print("Chromosomes with a finding:", findings.chromosome.unique().tolist())
findings

# %%
gengm.plots.findings(findings, L).figure.savefig("findings.png", bbox_inches="tight")

# %% [markdown]
# **Answer.** In the real cross, a locus on chromosome 2 moves all three flowering times, and one on
# chromosome 8 moves survival in one winter. Each finding is a stretch of candidate markers, because
# neighbours can stand for one another.

# %% [markdown]
# ## Exercises
#
# 1. Shuffle the rows of Y twenty times. How often is there a finding, and how often a fitted link?
# 2. Give `discover` one trait at a time. What does it find, and what can it no longer say?
