# %% [markdown]
# # Which variables are directly connected, and has a graph left a connection out?
#
# Here no variable is a response. Two columns can be correlated only because both follow a third.
# Their *partial* correlation is what is left once all other columns are held fixed, and a graph
# joins the pairs for which it is not zero.
#
# We take the chemistry of 178 wines (Forina and others), less the mean of each wine's cultivar.

# %%
import sys

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

from gengm import graphs, plots

quick = "--quick" in sys.argv
wines = load_wine(as_frame=True)
chemistry = wines.data - wines.data.groupby(wines.target).transform("mean")

# %% [markdown]
# By hand, a partial correlation is the correlation of two residuals: regress both columns on all
# the others, and correlate what is left. Phenols and proanthocyanins go together, but nearly all of
# that is the flavanoids, to which both are tied.

# %%
pair = chemistry[["total_phenols", "proanthocyanins"]]
others = chemistry.drop(columns=pair.columns).to_numpy()
left = pair - others @ np.linalg.lstsq(others, pair)[0]
plain, partial = pair.corr().iloc[0, 1], left.corr().iloc[0, 1]
print(f"Correlation {plain:.2f}, partial correlation {partial:.2f}")

# %% [markdown]
# The methods differ in what they want. `PartialCorrelations` tests each pair, and keeps the share
# of false edges to 5%. `GraphicalLasso` shrinks all edges to fit the whole distribution, and a few
# false ones cost it little. `GGMSelect` seeks the graph that best predicts each column from its
# neighbours, and charges heavily for each edge. They agree on the strong edges.
#
# The file lists similar wines together, which gengm would take for repeated measurements. With
# `groups`, we say that each wine is a sample of its own.

# %%
methods = graphs.PartialCorrelations(), graphs.GraphicalLasso(), graphs.GGMSelect()
by_method = {}
for method in methods:
    edges = method.fit(chemistry, groups=range(178)).edge_table()
    by_method[type(method).__name__] = edges.set_index(["source", "target"]).weight
weights = pd.DataFrame(by_method)
print(weights.round(2).to_string(na_rep=""))

# %% [markdown]
# Real data cannot say who is right. So we now draw 100 rows from a law whose graph is a ring of 24.

# %%
truth = nx.relabel_nodes(nx.cycle_graph(24), lambda a: f"g{a}")
signs = np.where(np.arange(24) % 5, 1, -1)
precision = np.eye(24) - 0.45 * nx.to_numpy_array(truth) * np.outer(signs, signs)
rng = np.random.default_rng(0)
rows = rng.multivariate_normal(np.zeros(24), np.linalg.inv(precision), 100, method="cholesky")
X = pd.DataFrame(rows, columns=list(truth))

# %% [markdown]
# Ten methods estimate the graph from the same rows, or three with `quick`.

# %%
models = [graphs.GGMSelect(), graphs.GraphicalLasso(), graphs.PenalisedLikelihood()]
if not quick:
    models += [graphs.NeighbourhoodLasso(), graphs.NeighbourhoodSubsets(), graphs.PCSkeleton()]
    models += [graphs.SchaferStrimmer(), graphs.WilleBuhlmann(), graphs.BayesianGraph()]
    models += [graphs.PartialCorrelations()]
counts = pd.DataFrame(columns=["found", "false"])
for model in models:
    estimate = model.fit(X).to_networkx()
    found = nx.intersection(estimate, truth).number_of_edges()
    counts.loc[type(model).__name__] = found, estimate.number_of_edges() - found
print(counts)

# %% [markdown]
# The weights are not shrunk, so they lie near the true ±0.45, and they come with intervals.

# %%
print(models[1].edge_table(intervals=0.95).head())

# %% [markdown]
# Now we test the graph, once whole and once with an edge removed. Both graphs are stated in
# advance. One chosen on these rows would need other rows for its test.

# %%
whole = graphs.goodness_of_fit(X, truth)
print(f"The true graph: p = {whole.p_value:.2g}")
test = graphs.goodness_of_fit(X, nx.restricted_view(truth, [], [("g2", "g3")]))
print(f"Without g2-g3:  p = {test.p_value:.2g}, missing {test.missing_edges()}")

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 6), layout="constrained")
plots.graph(models[0], left).set_title("Estimated by GGMselect")
plots.graph(test, right).set_title("The test of a graph that lacks one edge")
figure.savefig("graph.png", dpi=120)

# %% [markdown]
# **Answer.** The estimates find most of the ring, and differ in their false edges. The test
# lets the true graph pass, rejects the one that lacks an edge, and names that edge.

# %% [markdown]
# ## Exercises
#
# 1. Leave the cultivars' means in the wines. Which edges appear? Then leave out `groups` too, and
#    explain what gengm warns of.
# 2. Count each method's false edges over 20 draws of 30 rows of the ring, and then of 1,000. Whose
#    go away, and whose stay at a fixed share?
# 3. Remove a weaker edge from a ring with weights of 0.2. Does the test still name it?
