import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from gengm.graphs import GGMSelect, fit_graph, goodness_of_fit
from gengm.plots import graph
from tests.graphs.tables import draw, path

NAMES = ["a$b$", "_x", r"$\frac{$", "alone"]
X = pd.DataFrame(draw(400, 4, path(3), seed=1) * [1, 1, -1, 1], columns=NAMES)


@pytest.mark.filterwarnings("error:constrained_layout")
@pytest.mark.parametrize(
    ("result", "kinds"),
    [
        (lambda: GGMSelect().fit(X), {"positive": {"a$b$", "_x"}, "negative": set(NAMES[1:3])}),
        (lambda: goodness_of_fit(X, [(0, 1)]), {"stated": {"a$b$", "_x"}}),
        (lambda: fit_graph(X, []), {}),
    ],
)
def test_edges_join_their_nodes_and_names_are_literal(result, kinds):
    ax = graph(result())
    ax.figure.canvas.draw()  # Read as mathematics, the third name would raise here.
    at = {tuple(np.round(text.get_position(), 9)): text.get_text() for text in ax.texts}
    assert sorted(at.values()) == sorted(NAMES)
    drawn = {lines.get_label().split()[0]: lines for lines in ax.collections[:-1]}
    assert set(drawn) == set(kinds) | ({"missing"} if "stated" in kinds else set())
    for kind, ends in kinds.items():
        (segment,) = drawn[kind].get_segments()
        assert {at[tuple(np.round(end, 9))] for end in segment} == ends
    plt.close(ax.figure)
