from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gengm import ConvergenceWarning
from gengm.graphs import BayesianGraph, log_marginal_likelihood
from gengm.graphs.edges import as_adjacency
from gengm.graphs.posterior import chain
from gengm.graphs.posterior.wishart import Constants, peel
from tests.graphs.tables import cycle, draw, oracle, path

X = draw(30, 5, cycle(5), 0.4, seed=1)


@pytest.mark.parametrize("name", ["marks", "seeded-tall"])
def test_normalising_constants_agree_with_bdgraph(name):
    X, values = oracle(name)
    rng = np.random.default_rng(0)
    laws = {
        "log_prior_constant": Constants(3.0, np.eye(5), 50_000, rng),
        "log_posterior_constant": Constants(
            90.0, np.eye(5) + 88 * X.corr().to_numpy(), 50_000, rng
        ),
    }
    for case in values["gnorm"]:
        for key, law in laws.items():
            value, error = law.log(peel(as_adjacency(case["edges"], None, 5)))
            assert abs(value - case[key]["value"]) < 4 * np.hypot(error, case[key]["se"]) + 1e-9


def test_the_complete_graph_has_the_evidence_that_bayes_rule_gives():
    Z, precision = stats.zscore(X), np.eye(5)
    likelihood = -29 * 5 / 2 * np.log(2 * np.pi) - np.sum(Z**2) / 2
    prior = stats.wishart(3 + 4, np.eye(5)).logpdf(precision)
    posterior = stats.wishart(3 + 4 + 29, np.linalg.inv(np.eye(5) + Z.T @ Z)).logpdf(precision)
    value, error = log_marginal_likelihood(X, combinations(range(5), 2))
    assert_allclose([value, error], [likelihood + prior - posterior, 0])


def test_simulation_reproduces_the_closed_form_of_a_decomposable_graph():
    law = Constants(10.0, np.eye(5) + np.cov(X.T), 50_000, np.random.default_rng(0))
    adjacency = as_adjacency([(0, 1), (0, 2), (0, 3), (1, 2), (3, 4)], None, 5)
    unpeeled = [], tuple(int(row @ 2 ** np.arange(5)) for row in adjacency)
    (exact, none), (value, error) = law.log(peel(adjacency)), law.log(unpeeled)
    assert none == 0 < error
    assert abs(value - exact) < 4 * error


def test_enumeration_lists_the_822_decomposable_graphs_with_their_odds():
    table = BayesianGraph(0.2, decomposable=True).fit(X).graphs_
    assert len(table) == 822  # Wormald (1985)
    assert all(nx.is_chordal(nx.Graph(edges)) for edges in table["edges"][::20])
    logs = [log_marginal_likelihood(X, e)[0] + len(e) * np.log(0.25) for e in table["edges"][:9]]
    assert_allclose(np.diff(np.log(table["probability"][:9])), np.diff(logs), atol=1e-9)


def test_mcmc_is_within_two_hundredths_of_enumeration():
    exact = {}
    for decomposable in (True, False):
        exact[decomposable] = BayesianGraph(decomposable=decomposable).fit(X).edge_probabilities_
        model = BayesianGraph(decomposable=decomposable, method="mcmc").fit(X)
        errors = np.abs(model.edge_probabilities_ - exact[decomposable])
        assert model.converged_
        assert errors.max() < 0.02
        assert (errors <= 5 * model.standard_errors_ + 0.002).all()
    assert np.abs(exact[True] - exact[False]).max() > 0.04  # The two targets can be told apart.


@pytest.mark.parametrize(("p", "inexact"), [(6, False), (22, True)])
def test_with_no_data_the_chain_returns_the_prior(p, inexact):
    adjacency, Sigma, tally = np.zeros((p, p), dtype=bool), np.eye(p), np.zeros(3)
    target, rng = (np.eye(p), 3.0, 3.0, np.log(0.3 / 0.7), False), np.random.default_rng(0)
    chain.run(adjacency, Sigma, *target, 10, rng, tally)
    shares = chain.run(adjacency, Sigma, *target, 40_000 // p**2, rng, tally)
    assert abs(shares.sum() / (p * (p - 1)) - 0.3) < 0.015
    assert (tally[2] > 0.1 * tally[1]) == inexact


def test_chains_that_are_too_short_say_so():
    with pytest.warns(ConvergenceWarning, match="Raise n_sweeps from 20"):
        assert not BayesianGraph(n_sweeps=20).fit(draw(20, 12, path(12))).converged_


def test_work_too_large_is_refused():
    with pytest.raises(ValueError, match=r"2\^28 graphs.*method='mcmc'"):
        BayesianGraph(method="enumerate").fit(draw(20, 8, []))
    with pytest.raises(ValueError, match="up to 100 columns, but X has 101"):
        BayesianGraph().fit(draw(20, 101, []))


def test_very_many_columns_are_refused_without_counting_their_graphs():
    X = np.random.default_rng(0).normal(size=(3, 400_000))  # The count would take 10 GB.
    for method, message in ("auto", "up to 100 columns"), ("enumerate", "limit .* is 5 columns"):
        with pytest.raises(ValueError, match=message):
            BayesianGraph(method=method).fit(X)
