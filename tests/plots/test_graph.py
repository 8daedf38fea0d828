from types import SimpleNamespace

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from gengm.graphs import (
    GGMSelect,
    JointGraphicalLasso,
    NeighbourhoodLasso,
    fit_graph,
    goodness_of_fit,
)
from gengm.plots import graph
from gengm.plots.graph_layout import course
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


def test_groups_are_matched_by_name_and_coloured():
    groups = {"alone": None, "_x": "$in", "a$b$": "$in", NAMES[2]: "out"}
    ax = graph(GGMSelect().fit(X), groups=groups)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$in", "out", "no group"]
    colours = {text.get_text(): text.get_bbox_patch().get_edgecolor() for text in ax.texts}
    assert colours["_x"] == colours["a$b$"] != colours["alone"] != colours[NAMES[2]]
    plt.close(ax.figure)
    with pytest.raises(ValueError, match="each of the 4 nodes"):
        graph(GGMSelect().fit(X), groups=[1, 2])


def test_a_large_graph_gathers_its_clusters_and_no_names_overlap():
    groups = np.random.default_rng(0).permutation(200) // 40
    rows = draw(300, 200, []) + draw(300, 5, [], seed=1)[:, groups] + 0.7 * draw(300, 1, [], seed=2)
    model = NeighbourhoodLasso(0.12).fit(rows)
    assert nx.is_connected(model.to_networkx())
    ax = graph(model, groups=groups)
    ax.figure.canvas.draw()
    points = np.vstack([dots.get_offsets() for dots in ax.collections[-5:]])
    nearest = KDTree(points).query(points, 2)[1][:, 1]
    assert (nearest // 40 == np.arange(200) // 40).mean() > 0.95
    boxes = [text.get_window_extent().padded(-1) for text in ax.texts]
    assert len(boxes) > 100
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    plt.close(ax.figure)


@pytest.mark.parametrize("count", [5, 10])
def test_groups_under_many_weak_edges_lie_apart_and_own_the_colours(count):
    groups = np.arange(30) % count
    rows = draw(2000, 30, []) + draw(2000, count, [], seed=1)[:, groups] + draw(2000, 1, [], seed=2)
    ax = graph(fit_graph(rows, nx.complete_graph(30)), groups=groups)
    points = np.array([text.get_position() for text in ax.texts])
    assert (groups[KDTree(points).query(points, 2)[1][:, 1]] == groups).mean() > 0.9
    inks = np.vstack([lines.get_colors() for lines in ax.collections[:-count]])
    assert not np.ptp(inks[:, :3], axis=1).any()  # Grey.
    assert 0.2 < inks[:, 3].min() <= np.median(inks[:, 3]) < 0.3  # Faint, but to be seen.
    plt.close(ax.figure)


@pytest.mark.filterwarnings("error:constrained_layout")
def test_groups_have_one_layout_and_only_tested_differences_are_marked():
    other = pd.DataFrame(draw(400, 4, [(0, 1), (2, 3)], seed=2), columns=NAMES)
    model = JointGraphicalLasso(0.2, 0.05).fit(pd.concat([X, other]), [r"$\x$"] * 400 + [2] * 400)
    ax = graph(model, differences=pd.DataFrame({"source": NAMES[2:3], "target": NAMES[3:]}))
    ax.figure.canvas.draw()
    assert [panel.get_title() for panel in ax.child_axes] == [r"$\x$", "2"]
    at, same = (
        {tuple(np.round(text.get_position(), 9)): text.get_text() for text in panel.texts}
        for panel in ax.child_axes
    )
    assert at == same
    assert ax.child_axes[0].viewLim.bounds == ax.child_axes[1].viewLim.bounds
    own = {"positive": set(NAMES[:2]), "negative": set(NAMES[1:3])}, {"positive": set(NAMES)}
    for panel, expected in zip(ax.child_axes, own, strict=True):
        drawn = {
            lines.get_label().split()[0]: {at[tuple(end.round(9))] for end in ends}
            for lines in panel.collections[:-1]
            for ends in [np.vstack([course[[0, -1]] for course in lines.get_segments()])]
        }
        assert drawn == {"differs": set(NAMES[2:])} | expected
    plt.close(ax.figure)


def test_an_edge_goes_round_a_node_that_lies_in_its_way():
    places = {name: np.array([x, 0.0]) for x, name in enumerate("abc")}
    assert course(places, "a", "b").tolist() == [[0, 0], [1, 0]]
    around = course(places, "a", "c")
    assert around[[0, -1]].tolist() == [[0, 0], [2, 0]]
    assert np.linalg.norm(around - places["b"], axis=1).min() > 0.06


def test_long_names_all_appear_and_many_isolated_nodes_are_counted():
    network = nx.path_graph([f"lh_rostralmiddlefr{k}" for k in range(68)])
    names = set(network)
    network.add_nodes_from(range(40))
    ax = graph(SimpleNamespace(to_networkx=lambda: network))
    words = " ".join(text.get_text() for text in ax.texts)
    assert names <= set(words.split())
    assert "40 nodes without an edge" in words
    assert len(ax.collections[-1].get_offsets()) == 68
    plt.close(ax.figure)


def test_a_key_too_long_for_one_column_keeps_every_name():
    network = nx.relabel_nodes(nx.random_regular_graph(3, 400, seed=0), lambda k: f"ENSG{k:021}")
    ax = graph(SimpleNamespace(to_networkx=lambda: network))
    assert set(network) <= set(" ".join(text.get_text() for text in ax.texts).split())
    assert sum("\n" in text.get_text() for text in ax.texts) > 1
    plt.close(ax.figure)


@pytest.mark.parametrize(
    "shape", [nx.Graph((k, k + 15) for k in range(15)), nx.barbell_graph(9, 6)]
)
def test_long_names_of_a_few_nodes_do_not_cover_each_other(shape):
    network = nx.relabel_nodes(shape, lambda k: f"ENSG{k:011}")
    ax = graph(SimpleNamespace(to_networkx=lambda: network))
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent().padded(-1) for text in ax.texts]
    assert len(boxes) >= len(network)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    plt.close(ax.figure)
