import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from gengm.solvers.columns.closed_form import Ordered, closed_form
from gengm.solvers.columns.components import blocks, components
from gengm.solvers.columns.sweeps import sweeps
from tests.graphs.tables import autoregressive, spectra
from tests.reference import shared


def moments(n, p, seed=0, rho=0.5):
    """A covariance of columns that share a factor, in unequal units."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (1 - rho) ** 0.5 + rng.normal(size=(n, 1)) * rho**0.5
    return np.cov(X * rng.uniform(0.5, 2, p), rowvar=False)


def bounds(S, lower, upper, K, W):
    """The objective at K and the dual objective at W, once W is checked to be feasible."""
    off = ~np.eye(len(S), dtype=bool)
    U, edges = W - S, off & (K != 0)
    assert (~off | ((lower - 1e-12 <= U) & (upper + 1e-12 >= U))).all()
    assert_allclose(U.diagonal(), 0, atol=1e-14)
    penalty = np.where(K > 0, upper, lower)[edges] @ K[edges]
    log_K, log_W = (2 * np.log(np.linalg.cholesky(M).diagonal()).sum() for M in (K, W))
    return np.vdot(S, K) - log_K + penalty, log_W + len(S)


def swept(S, lower, upper, *given, **options):
    return sweeps(S, -lower + np.zeros(S.shape), upper + np.zeros(S.shape), *given, **options)


def settle(S, lower, upper, tol=1e-8, start=None):
    """The first pair within tol, with its objective and the numbers of pairs and of sweeps."""
    asked = []
    pairs = swept(S, lower, upper, tol, start, lambda: asked.append(1) or True)
    for count, (K, W) in enumerate(pairs, 1):
        objective, bound = bounds(S, lower, upper, K, W)
        if objective - bound <= tol:
            return K, objective, count, len(asked)
    raise AssertionError("the sweeps ended short of the tolerance")


KNOWN = np.where(np.add.outer(range(8), range(8)) % 3 == 0, np.inf, 0.05)
FREE = np.where(np.isinf(KNOWN), np.inf, 0.0)


@pytest.mark.parametrize("n", [6, 50])
@pytest.mark.parametrize(
    ("lower", "upper"), [(-0.1, 0.1), (-KNOWN, KNOWN), (0.0, np.inf), (-0.02, 0.3)]
)
def test_the_optimum_is_that_of_a_conic_solver(n, lower, upper):
    S, W = moments(n, 8), cp.Variable((8, 8), symmetric=True)
    low, high = (np.clip(limit, -99, 99) * (1 - np.eye(8)) for limit in (lower, upper))
    dual = cp.Problem(cp.Maximize(cp.log_det(W) + 8), [low <= W - S, high >= W - S])
    assert_allclose(settle(S, lower, upper)[1], dual.solve("CLARABEL"), atol=1e-5)


def test_with_no_penalty_on_a_graph_the_covariance_is_matched_on_its_edges():
    S = moments(50, 8)
    K = settle(S, -FREE, FREE, 1e-12)[0]
    assert_allclose(np.linalg.inv(K)[FREE == 0], S[FREE == 0], atol=1e-5)


def test_components_are_solved_apart_and_in_any_order_of_columns():
    parts = [moments(200, p, seed=p) for p in (130, 20, 3, 5)]
    order = np.random.default_rng(0).permutation(159)
    S = block_diag(*parts, 2.0)[np.ix_(order, order)]
    assert [len(block) for block in blocks(components(*S.nonzero(), 159), 25)] == [9, 20, 130]
    alone = sum(settle(part, -0.01, 0.01)[1] for part in parts) + 1 + np.log(2)
    assert_allclose(settle(S, -0.01, 0.01)[1], alone, atol=1e-7)


def test_a_warm_start_saves_sweeps_and_a_false_one_does_no_harm():
    S = moments(200, 60)
    K, objective, _, cold = settle(S, -0.05, 0.05)
    assert settle(S, -0.05, 0.05, start=(K, np.linalg.inv(K)))[3] < cold - 1
    assert_allclose(settle(S, -0.05, 0.05, start=(K, 2 * np.eye(60) - 1))[1], objective, atol=1e-8)


def test_nothing_is_given_where_no_optimum_exists():
    S = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
    assert not list(swept(S, -0.1, 0.1, 1e-6))


def test_an_indefinite_matrix_is_solved_where_a_graph_avoids_its_contradictions():
    S = np.corrcoef(autoregressive(50, 6, 0.9).T)
    cycle = np.roll(np.eye(6), 1, axis=1) + np.roll(np.eye(6), -1, axis=1) > 0
    wrong = np.where(cycle | np.eye(6, dtype=bool), S, -0.9 * np.sign(S))
    limit = np.where(cycle, 0.0, np.inf)
    assert np.linalg.eigvalsh(wrong)[0] < -0.5
    assert_allclose(settle(wrong, -limit, limit)[1], settle(S, -limit, limit)[1], atol=1e-7)


def test_the_sweeps_end_at_rounding_and_when_told_to():
    S = moments(50, 8)
    assert 0 < len(list(swept(S, -0.1, 0.1, 1e-6))) < 100
    assert len(list(swept(S, -0.1, 0.1, 1e-12, proceed=iter([True, False]).__next__))) == 1


@pytest.mark.parametrize(
    ("p", "alpha", "optimum"),
    [(100, 0.2, 89.767959737), (452, 0.5, 445.616493633), (452, 0.05, 285.903572967)],
)
def test_stock_returns_take_few_sweeps_and_one_certificate(p, alpha, optimum):
    returns = np.diff(np.log(np.load(shared("real/stocks.npz"))["cents"][:, :p] / 100), axis=0)
    _, objective, pairs, count = settle(np.corrcoef(returns.T), -alpha, alpha, 1e-6)
    assert_allclose(objective, optimum, atol=1e-6, rtol=0)
    assert pairs == 1
    assert count <= 8


def test_a_decomposable_graph_is_exact_on_collinear_columns():
    S = np.corrcoef(spectra(40, 60).T)
    limit = np.where(np.abs(np.subtract.outer(range(60), range(60))) <= 3, 0.0, np.inf)
    K, W = closed_form(S, (limit == 0) & ~np.eye(60, dtype=bool))
    windows = [S[k : k + 4, k : k + 4] for k in range(57)]
    cliques, separators = (
        np.linalg.slogdet(M)[1].sum() for M in (windows, [B[1:, 1:] for B in windows[:-1]])
    )
    assert_allclose(bounds(S, -limit, limit, K, W), 60 + cliques - separators, atol=1e-4, rtol=0)


def test_the_decomposable_graphs_are_the_chordal_ones():
    graphs = nx.graph_atlas_g()[1:209]  # All of up to six nodes.
    found = [Ordered.of(nx.to_numpy_array(graph, dtype=bool)).is_decomposable for graph in graphs]
    assert found == [nx.is_chordal(graph) for graph in graphs]
