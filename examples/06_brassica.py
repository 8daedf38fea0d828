"""Which chromosomes bear on flowering and on winter survival? ``--quick`` simulates a cross."""

import sys

import numpy as np
import pandas as pd

import gengm

if "--quick" in sys.argv:
    rng = np.random.default_rng(0)
    markers = pd.DataFrame(
        {"chromosome": np.repeat([1, 2, 3], 8), "position": [*range(0, 80, 10)] * 3}
    )
    X = np.where(rng.random((80, 3, 8)) < [0.5, *[0.1] * 7], -1, 1).cumprod(axis=2).reshape(80, 24)
    Y = X[:, [3, 12]] + rng.standard_normal((80, 2))
else:
    data = gengm.datasets.fetch_brassica()
    X, Y, markers = data.X, data.Y, data.map

L = gengm.structures.genetic_map(markers.chromosome, markers.position)
model = gengm.GenGMIC(L).fit(X, Y)

strength = pd.DataFrame(abs(model.partial_correlations_).T, columns=model.response_names_)
strength = strength.groupby(markers.chromosome).sum()
print("Summed partial correlations on each chromosome that has a link:")
print(strength[strength.any(axis=1)].round(3))

ax = gengm.plots.genetic_map(model, markers.chromosome, markers.position)
ax.figure.savefig("brassica.png", bbox_inches="tight")
