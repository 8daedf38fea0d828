from fractions import Fraction
from itertools import combinations, compress, product

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gengm import ConvergenceWarning
from gengm.graphs import PenalisedLikelihood, fit_graph, flips
from gengm.graphs.completion import completions
from gengm.graphs.edges import flip, from_pairs
from gengm.graphs.likelihood import fitted
from tests.graphs.tables import ORACLES, autoregressive, cycle, draw, oracle, path, spectra


@pytest.mark.parametrize("name", ORACLES)
def test_fits_agree_with_r(name):
    X, values = oracle(name)
    for case in values["fitConGraph"]:
        fit = fit_graph(X, case["edges"])
        assert_allclose(fit.covariance, case["covariance"], rtol=1e-9, atol=1e-9)
        assert_allclose(fit.deviance, case["deviance"] or np.nan, rtol=1e-9)
        assert fit.df == case["df"]


def test_the_butterfly_has_its_textbook_deviance():
    X, _ = oracle("marks")
    wings = ["mechanics", "vectors", "algebra"], ["algebra", "analysis", "statistics"]
    fit = fit_graph(X, [pair for wing in wings for pair in combinations(wing, 2)])
    assert (round(fit.deviance, 6), fit.df) == (0.895712, 4)


def test_a_path_has_the_closed_form_of_a_markov_chain():
    X = draw(30, 4, cycle(4)) * [1, 10, 0.1, 1] + 5
    fit, r = fit_graph(X, path(4)), np.diag(np.corrcoef(X.T), 1)
    assert_allclose(fit.covariance[0, 3], r.prod() * X[:, 0].std() * X[:, 3].std())
    assert_allclose(fit.covariance @ fit.precision, np.eye(4), atol=1e-12)
    density = stats.multivariate_normal(X.mean(axis=0), fit.covariance)
    assert_allclose(fit.log_likelihood, density.logpdf(X).sum())
    complete = fit_graph(X, combinations(range(4), 2))
    assert_allclose(fit.deviance, 2 * (complete.log_likelihood - fit.log_likelihood))
    assert_allclose([fit.p_value, complete.p_value], [stats.chi2.sf(fit.deviance, 3), 1])


@pytest.mark.parametrize(("n", "noise"), [(8, 1.0), (60, 1e-3)], ids=["wide", "collinear"])
def test_a_cycle_matches_the_sample_on_its_edges_and_is_zero_off_them(n, noise):
    X = noise * draw(n, 12, cycle(12)) + draw(n, 1, [], seed=1)
    fit, S = fit_graph(X, cycle(12)), np.cov(X.T, bias=True)
    free = fit.precision != 0
    assert free.sum() == 36
    assert fit.converged
    assert_allclose(fit.covariance[free], S[free], rtol=1e-6)
    assert np.isnan(fit.deviance) == (n < 12)


def test_a_clique_with_no_fit_is_named():
    X = pd.DataFrame(draw(20, 4, []), columns=list("abcd")).eval("total = a + b")
    with pytest.raises(ValueError, match=r"'a', 'b' and 'total' .* collinear"):
        fit_graph(X, [("a", "b"), ("a", "total"), ("b", "total"), ("c", "d")], kind="continuous")
    with pytest.raises(ValueError, match="too many for 3 rows"):
        fit_graph(X[:3], combinations("abc", 2))


def test_a_cycle_with_no_fit_is_named():
    # Buhl (1993): in a plane, the four-cycle has no fit when its vectors lie in cyclic order.
    angles = np.array([0.0, 0.4, 0.9, 1.5])
    plane = np.linalg.qr(np.eye(3) - 1 / 3)[0][:, :2]
    X = plane @ [np.cos(angles), np.sin(angles)]
    with pytest.raises(ValueError, match=r"[Nn]o maximum.*0, 1, 2 and 3"):
        fit_graph(X, cycle(4))
    assert fit_graph(X[:, [0, 2, 1, 3]], cycle(4)).converged


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("a", "z")], "no column 'z'"),
        ([(0, 3)], "no column 3"),
        ([(0, -1)], "no column -1"),
        ([("b", 1)], "'b' to itself"),
        ([(0, 1, 2)], "pair of columns"),
        (["ab"], "pair of columns"),
    ],
)
def test_bad_edges_are_named(edges, message):
    with pytest.raises(ValueError, match=message):
        fit_graph(pd.DataFrame(draw(9, 3, []), columns=list("abc")), edges)


def test_an_adjacency_frame_is_read_by_name():
    X = pd.DataFrame(draw(9, 3, []), columns=list("abc"))
    matrix = pd.DataFrame([[0, 1, 0], [1, 0, 0], [0, 0, 0]], list("cab"), list("cab"))
    assert fit_graph(X, matrix).edges == [(0, 2)]


@pytest.mark.parametrize("K", [0.02, 0.3, 1, 3])
@pytest.mark.parametrize("name", ["marks", "seeded-tall"])
def test_the_exhaustive_search_finds_the_best_of_the_1024_fits_by_r(K, name):
    X, values = oracle(name)
    deviances, candidates = values["all_graphs"]["deviance"], values["all_graphs"]["pairs"]
    scores = [d + 4 * K * g.bit_count() * np.log(5) for g, d in enumerate(deviances)]
    best = int(np.argmin(scores))
    model = PenalisedLikelihood(K).fit(X)
    assert model.edges_ == sorted(tuple(e) for j, e in enumerate(candidates) if best >> j & 1)
    assert_allclose(model.criterion_ - 88 * np.linalg.slogdet(X.corr())[1], scores[best], atol=1e-7)
    assert not model.local_


def score(X, edges, K):
    return -2 * fit_graph(X, edges).log_likelihood + 4 * K * len(edges) * np.log(X.shape[1])


def test_the_exhaustive_search_finds_what_single_moves_miss():
    X = draw(40, 4, [])
    X[:, 1] = X[:, 0] + 0.2 * X[:, 1]
    X[:, 2] = 5 * (X[:, 0] - X[:, 1]) + 0.3 * draw(40, 1, [], seed=5)[:, 0]
    graphs = [list(compress(combinations(range(4), 2), g)) for g in product((0, 1), repeat=6)]
    assert PenalisedLikelihood().fit(X).edges_ == min(graphs, key=lambda g: score(X, g, 1))
    local = PenalisedLikelihood(search="local").fit(X)
    assert local.criterion_ > PenalisedLikelihood().fit(X).criterion_ + 1


def test_no_single_move_improves_a_local_result():
    X = draw(30, 8, cycle(8), 0.45)
    model = PenalisedLikelihood(K=0.4).fit(X)
    assert model.local_
    others = [score(X, set(model.edges_) ^ {pair}, 0.4) for pair in combinations(range(8), 2)]
    assert score(X, model.edges_, 0.4) < min(others)


def test_too_many_graphs_are_refused():
    with pytest.raises(ValueError, match=r"2\^45 graphs.*search='local'"):
        PenalisedLikelihood(search="exhaustive").fit(draw(20, 10, []))


def test_flips_that_the_bounds_rule_out_are_useless_on_correlated_columns():
    X = autoregressive(60, 9, 0.9) + 0.4 * draw(60, 9, [], seed=1)
    edges = PenalisedLikelihood(K=0.3).fit(X).edges_
    others = [score(X, set(edges) ^ {pair}, 0.3) for pair in combinations(range(9), 2)]
    assert score(X, edges, 0.3) < min(others)


@pytest.mark.parametrize("seed", range(3))
def test_no_flip_that_pays_is_ruled_out_at_any_charge(seed):
    R = np.corrcoef((autoregressive(200, 12, 0.6) + 0.5 * draw(200, 12, [], seed=seed)).T)
    graph = from_pairs(np.random.default_rng(seed).random(66) < 0.35, 12)
    fit, pairs = fitted(R, graph), list(combinations(range(12), 2))
    changes = [fitted(R, flip(graph.copy(), *pair)).floor - fit.floor for pair in pairs]
    for charge in np.geomspace(1e-3, 0.5, 30):
        paying = {
            pair
            for pair, change in zip(pairs, changes, strict=True)
            if change + (-charge if graph[pair] else charge) < -1e-5
        }
        kept = set(map(tuple, flips._promising_flips(R, fit, graph, charge)[0].tolist()))
        assert paying <= kept
        assert len(kept) <= len(paying) + 12


def test_a_long_autoregression_needs_few_fits(monkeypatch):
    fits, fitted = [], flips.fitted
    monkeypatch.setattr(flips, "fitted", lambda *given: fits.append(1) or fitted(*given))
    model = PenalisedLikelihood().fit(autoregressive(300, 80))
    assert (model.search_, model.edges_) == ("local", path(80))
    assert len(fits) < 10


def test_no_single_move_to_a_decomposable_graph_improves_a_decomposable_result():
    X = draw(80, 8, cycle(8), 0.48)
    edges = PenalisedLikelihood(0.3, "decomposable").fit(X).edges_
    near = [set(edges) ^ {pair} for pair in combinations(range(8), 2)]
    assert nx.is_chordal(nx.Graph(edges))
    assert score(X, edges, 0.3) < min(score(X, g, 0.3) for g in near if nx.is_chordal(nx.Graph(g)))


def test_spectra_get_a_decomposable_graph_that_matches_them_on_its_edges():
    X = spectra(40, 60)
    model = PenalisedLikelihood().fit(X)
    assert model.search_ == "decomposable"
    assert nx.is_chordal(model.to_networkx())
    assert nx.is_connected(model.to_networkx())
    on = model.adjacency_
    assert_allclose(model.covariance_[on], np.cov(X.T, bias=True)[on], rtol=1e-5)


def test_a_fit_that_rounding_leaves_unproved_is_kept_with_a_warning():
    X = draw(40, 1, [], seed=1) + 1e-4 * draw(40, 300, []).cumsum(axis=1)
    with pytest.warns(ConvergenceWarning, match="without a proof"):
        model = PenalisedLikelihood().fit(X)
    assert len(set(path(300)) & set(model.edges_)) > 280
    assert model.dual_gap_ == np.inf


def test_polars_edges_are_read_by_row():
    X = pl.DataFrame(draw(30, 4, []), schema=list("abcd"))
    edges = pl.DataFrame({"source": ["a", "b"], "target": ["c", "d"]})
    assert fit_graph(X, edges).edges == [(0, 2), (1, 3)]


@pytest.mark.parametrize("seed", range(8))
def test_the_bounds_of_a_comparison_allow_for_rounding(seed):
    R = np.corrcoef(autoregressive(40, 12, 1 - 1e-7, seed).T)
    R = np.where(np.eye(12), 1.0, (R + R.T) / 2)
    exact = sum(np.log(float(1 - Fraction(r) ** 2)) for r in np.diag(R, 1))  # A Markov chain.
    (fit,) = completions(R, np.eye(12, k=1) + np.eye(12, k=-1) > 0, 1e-9)
    assert fit.floor < exact < fit.floor + fit.gap < exact + 1e-5
