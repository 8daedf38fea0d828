"""What every graph estimator promises."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from gengm import graphs
from gengm._support import parallel
from tests.graphs.tables import draw, path

ESTIMATORS = [
    graphs.BayesianGraph(),
    graphs.GGMSelect(),
    graphs.GraphicalLasso(),
    graphs.LatentGraphicalLasso(),
    graphs.NeighbourhoodLasso(),
    graphs.NeighbourhoodSubsets(),
    graphs.PCSkeleton(),
    graphs.PartialCorrelations(),
    graphs.PenalisedLikelihood(),
    graphs.SchaferStrimmer(),
    graphs.WilleBuhlmann(),
]
pytestmark = pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)


def table():
    return pd.DataFrame(draw(400, 4, path(3)) * [1, 1, -1, 1], columns=list("abcd"))


def test_defaults_find_a_clear_graph_with_its_signs_and_names(model):
    model = clone(model).fit(table())
    assert model.edges_ == [(0, 1), (1, 2)]
    assert_allclose(model.weights_[[0, 1, 0], [1, 2, 2]], [0.4, -0.4, 0], atol=0.2)
    network = model.to_networkx()
    assert list(network) == list(model.feature_names_in_) == list("abcd")
    assert_allclose(nx.to_numpy_array(network), model.weights_)
    for edges in (model.edges_, model.edge_table(), network, model.adjacency_):
        assert graphs.fit_graph(table(), edges).edges == model.edges_


def test_units_and_offsets_change_nothing(model):
    X = draw(80, 4, path(4), seed=2)
    plain, scaled = clone(model).fit(X), clone(model).fit((X + 50) * [1e-6, 1, 1e6, 3])
    assert plain.edges_ == scaled.edges_ != []
    assert_allclose(plain.weights_, scaled.weights_, atol=1e-6)


def test_independent_columns_give_an_empty_table(model):
    model = clone(model).fit(draw(100, 3, [], seed=3))
    assert list(model.edge_table().columns[:3]) == ["source", "target", "weight"]
    assert model.edge_table().empty
    assert model.to_networkx().number_of_nodes() == 3


def test_bad_cells_and_columns_are_named(model):
    with pytest.raises(ValueError, match="constant in column 'c'"):
        clone(model).fit(table().assign(c=0.1))
    with pytest.raises(ValueError, match="'n/a' in row 0, column 'b'"):
        clone(model).fit(table().assign(b="n/a"))
    with pytest.raises(ValueError, match="no value in column 'd'"):
        clone(model).fit(table().assign(d=np.nan))
    with pytest.raises(ValueError, match="covariance matrix, not a table"):
        clone(model).fit(pd.DataFrame(draw(50, 6, path(6))).corr().round(3))
    with pytest.raises(ValueError, match="row 0, column 'a'"):
        clone(model).fit(table().assign(a=pd.Timestamp("2020-01-01")))
    with pytest.raises(NotFittedError):
        clone(model).edge_table()


@pytest.mark.filterwarnings("ignore:.*too few pairs")
def test_a_copied_column_gives_finite_weights(model):
    model = clone(model).fit(table()[["a", "b", "d"]].assign(copy=lambda X: 2 * X["a"]))
    assert np.abs(model.weights_).max() <= 1
    assert not model.adjacency_[2].any()


@pytest.mark.filterwarnings("ignore:.*too few pairs", "ignore:The chains disagree")
def test_scikit_learn_accepts_it(model):
    quick = {
        "BayesianGraph": {"method": "mcmc", "n_sweeps": 20},
        "GraphicalLasso": {"alpha": 0.2},
        "LatentGraphicalLasso": {"alpha": 0.2, "gamma": 0.5},
        "NeighbourhoodLasso": {"alpha": 0.2},
    }
    model = clone(model).set_params(**quick.get(type(model).__name__, {}))
    exempt = {
        "check_dtype_object": "a bad cell raises ValueError, with its row and column",
        "check_array_api_input": "its table has columns that are exact combinations of others",
    }
    check_estimator(model, expected_failed_checks=exempt, on_skip=None)


def test_progress_is_shown_and_an_interrupt_leaves_no_result(model, monkeypatch):
    if isinstance(model, graphs.SchaferStrimmer):
        pytest.skip("it is one inversion, with no loop to count")

    def interrupted(*_, **__):
        raise KeyboardInterrupt

    model = clone(model).fit(table())
    monkeypatch.setenv("FORCE_COLOR", "1")  # As in a terminal.
    monkeypatch.setattr(parallel, "track", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(table())
    assert not hasattr(model, "edges_")
