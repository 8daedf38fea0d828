# %% [markdown]
# # Does the graph differ between patients and controls?
#
# Sixteen genes form a ring. In the patients, one of its edges is lost and another changes sign.

# %%
import networkx as nx
import numpy as np
import pandas as pd

from gengm import graphs, plots, studies

genes = [f"g{a}" for a in range(16)]
control = np.eye(16) - 0.3 * nx.to_numpy_array(nx.cycle_graph(16))
patient = control.copy()
patient[[2, 3], [3, 2]], patient[[9, 10], [10, 9]] = 0.0, 0.3
truths = {
    "control": studies.make_graph(control, n=150, seed=5),
    "patient": studies.make_graph(patient, n=150, seed=6),
}
X = pd.concat(
    [pd.DataFrame(truth.X, columns=genes).assign(status=name) for name, truth in truths.items()],
    ignore_index=True,
)

# %% [markdown]
# Fitted apart, each group has only its own rows, and the two graphs differ by chance too. The joint
# graphical lasso charges less for an edge that both groups have, so each lends the other evidence.

# %%
apart = {name: graphs.GraphicalLasso().fit(truth.X) for name, truth in truths.items()}
joint = graphs.JointGraphicalLasso().fit(X, by="status")
errors = {
    way: sum(len(set(models[name].edges_) ^ set(truths[name].edges)) for name in truths)
    for way, models in {"apart": apart, "joint": joint.graphs_}.items()
}
print("Edges missed or false:", errors)
differing = joint.edge_table().query("not shared")
print(differing)

# %% [markdown]
# Those differences are estimates, with no error rate. The test permutes the rows, and its adjusted
# p-values allow for all 120 pairs.

# %%
test = graphs.difference_test(X, by="status")
print(f"Some edge differs: p = {test.p_value:.2g}")
print(test.edges.head())
plots.graph(joint, differences=test).figure.savefig("two_groups.png", dpi=120)

# %% [markdown]
# **Answer.** Yes. The joint fit makes fewer errors than two separate fits, and shows both changes.
# The test is sure of the change of sign. A lost edge is half as large a change, and with so few
# rows either method may miss it.

# %% [markdown]
# ## Exercises
#
# 1. Shuffle `status`. How many edges are not shared then, and how many pass the test?
# 2. How many rows does the test need to find the lost edge too?
