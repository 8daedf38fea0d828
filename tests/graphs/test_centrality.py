"""Centralities and fit indices, against qgraph and lavaan. See tests/frozen/networks.R."""

import json
import math
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest

from gengm import graphs
from gengm.graphs.stability import on_halves
from tests.graphs.tables import draw, path
from tests.reference import FROZEN

FROM_R = json.loads((FROZEN / "networks.json").read_text())
SWISS = np.reshape(FROM_R["columns"], (6, -1)).T
CHAIN = list(pairwise(range(6)))


class Chain(graphs.GraphEstimator):
    nonparanormal, kind, precomputed, n_samples = False, "continuous", False, None

    def _select(self, sample):
        return np.eye(sample.p, k=1, dtype=bool)


@pytest.mark.parametrize("index", ["rmsea", "cfi", "bic"])
def test_the_fit_indices_are_lavaans(index):
    fit = graphs.fit_graph(SWISS, CHAIN, kind="continuous", groups=range(47))
    assert getattr(fit, index) == pytest.approx(FROM_R[index][0], rel=1e-7)


def test_the_complete_graph_fits_perfectly_and_a_wide_table_has_no_index():
    whole = graphs.fit_graph(draw(40, 4, path(4)), list(combinations(range(4), 2)))
    assert (whole.rmsea, whole.cfi) == pytest.approx((0, 1))
    wide = graphs.fit_graph(draw(6, 8, path(4)), [(0, 1)])
    assert math.isnan(wide.rmsea)
    assert math.isnan(wide.cfi)


@pytest.mark.filterwarnings("ignore::gengm.graphs.DecisiveRowWarning")
def test_the_centralities_are_qgraphs():
    table = Chain().fit(SWISS, groups=range(47)).centrality()
    for name in "strength", "expected_influence", "predictability":
        assert table[name].tolist() == pytest.approx(FROM_R[name], abs=1e-5)


def test_a_node_without_an_edge_has_no_centrality():
    assert graphs.GraphicalLasso(0.95).fit(draw(50, 4, path(2))).centrality().eq(0).all(axis=None)


def test_halves_vary_as_much_as_whole_samples():
    X = draw(40 * 200, 5, path(5)).reshape(40, 200, 5)
    between = np.std([Chain().fit(rows).centrality() for rows in X], axis=0, ddof=1)
    options = {"n_subsamples": 40, "random_state": 0, "n_jobs": 1, "with_centrality": True}
    errors = on_halves(Chain(), X[0], **options).errors[None]
    assert errors.mean(axis=0) == pytest.approx(between.mean(axis=0), rel=0.3)


def test_the_nodes_of_each_group_get_intervals_about_their_estimates():
    X, by = draw(400, 4, path(4)), np.repeat(["a", "b"], 200)
    model = graphs.JointGraphicalLasso(0.1, 0.05)
    table = graphs.node_stability(model, X, by=by, n_subsamples=6).set_index(["group", "node"])
    whole = model.fit(X, by).graphs_["b"].centrality()
    assert table.strength["b"].sort_index().tolist() == pytest.approx(list(whole.strength))
    assert table.eval("strength_lower < strength < strength_upper").all()
    with pytest.raises(ValueError, match="takes no by"):
        graphs.node_stability(graphs.PartialCorrelations(), X, by=by)


def test_a_fitted_estimator_stands_for_its_edges():
    X = pd.DataFrame(draw(300, 4, path(4)), columns=list("abcd"))
    model = graphs.PartialCorrelations().fit(X)
    stated = graphs.fit_graph(X, list(pairwise("abcd")))
    assert graphs.fit_graph(X[list("cadb")], model).cfi == pytest.approx(stated.cfi)
