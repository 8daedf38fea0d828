"""Solving component by component gives the solution of the whole."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gengm
from gengm.graphs import GraphicalLasso
from gengm.graphs.estimators import graphical_lasso
from gengm.penalties import L1, Bounds


def clusters(n, p, size=4):
    """Columns in shuffled groups that share a factor, in unequal units."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(p) // size
    X = rng.normal(size=(n, p)) + 1.5 * rng.normal(size=(n, p // size + 1))[:, groups]
    return X * rng.uniform(0.8, 1.2, p), groups


@pytest.mark.parametrize("stored", [0, 3000])
@pytest.mark.parametrize(("standardize", "alpha"), [(True, 0.6), (False, 2.0)])
def test_the_whole_problem_accepts_the_blocks(monkeypatch, stored, standardize, alpha):
    monkeypatch.setattr(graphical_lasso, "MOST_STORED", stored)
    X, _ = clusters(60, 270)
    model = GraphicalLasso(alpha, standardize, tol=1e-9).fit(X)
    units = np.outer(X.std(axis=0), X.std(axis=0)) if standardize else 1
    problem = gengm.Problem.from_moments(np.cov(X.T, bias=True) / units, lam=alpha)
    proof = gengm.certify(problem, model.precision_ * units)
    assert proof.gap < 1e-6
    assert_allclose(model.objective_, proof.objective)
    assert_allclose(model.covariance_ @ model.precision_, np.eye(270), atol=1e-10)
    assert np.count_nonzero(model.precision_) == 270 + 2 * len(model.edges_) > 500


@pytest.mark.parametrize("stored", [0, 3000])
@pytest.mark.parametrize("penalty", [L1(diagonal=True), 0.9 * L1() + Bounds(upper=0)], ids=repr)
def test_other_penalties_split_the_columns_in_their_own_way(monkeypatch, stored, penalty):
    monkeypatch.setattr(graphical_lasso, "MOST_STORED", stored)
    X = clusters(60, 200)[0] * np.tile([1, -1], 100)
    model = GraphicalLasso(0.6, precision_penalty=penalty).fit(X)
    whole = gengm.solve(
        gengm.Problem.from_moments(np.corrcoef(X.T), lam=0.6, precision_penalty=penalty), "newton"
    )
    assert_allclose(model.objective_, whole.objective, atol=1e-6, rtol=0)
    assert len(model.edges_) > 100


def test_the_choice_of_alpha_goes_on_across_merging_blocks():
    X, groups = clusters(150, 200)
    model = GraphicalLasso().fit(X)
    assert (
        model.adjacency_ == np.equal.outer(groups, groups) & ~np.eye(200, dtype=bool)
    ).mean() > 0.998
    assert_allclose(model.objective_, GraphicalLasso(model.alpha_).fit(X).objective_, atol=1e-7)


def test_many_columns_in_small_components_need_no_full_matrix():
    X, groups = clusters(120, 4000)
    GraphicalLasso(0.55).fit(X[:, :200])  # Compiles.
    tracemalloc.start()
    model = GraphicalLasso(0.55).fit(X)
    table, precision = model.edge_table(), model.sparse_precision_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 2
    assert model.converged_
    assert (groups[table["source"]] == groups[table["target"]]).all()
    assert precision.nnz == 4000 + 2 * len(table) > 15_000
