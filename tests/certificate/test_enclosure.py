"""Limits on every entry, and the edges that they decide."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import gengm
from gengm import penalties as pen
from tests import models, small
from tests.cvx import correlations, latent
from tests.reference import LONG


@pytest.mark.parametrize("seed", range(1500 if LONG else 36))
def test_no_enclosure_of_a_rough_solution_misses_the_optimum(seed):
    rng = np.random.default_rng(seed)
    X, Y = small.data(rng.choice([5, 30]), 6, rng.integers(1, 4), seed)
    x, y = 10 ** rng.uniform(-3, 3, 2)
    penalty = list(models.links_penalties(6, 1 / (x * y)).values())[seed % 15 * (seed % 2)][0]
    settings = {"eta": rng.choice([0, 0.5]) * x**2, "beta": rng.choice([1, 2])}
    settings["eta"] *= x ** (2 * settings["beta"] - 2)
    known = np.eye(Y.shape[1]) / y**2 if rng.random() < 0.2 else None
    problem = small.problem(
        X * x, Y * y, mu=0.5 * x * y, lam=0.2 * y * y, known_precision=known, **settings
    )
    problem = problem.replace(links_penalty=penalty + 0.2 * pen.L1())
    best = gengm.solve(problem, tol=1e-10)
    in_cvxpy = problem.replace(
        constraints=lambda A, T: [cp.norm(T[0]) <= 1e3 / (x * y), 0 * cp.max(T)]
    )
    for rough in (
        gengm.solve(problem, "owlqn" if seed % 2 == 0 else "auto", 1e-2),
        gengm.solve(in_cvxpy, "proximal", 1e-3),
    ):
        box = rough.enclosure()
        for (low, high), matrix, unit in zip(
            (box.precision, box.direct_links),
            (best.precision, best.direct_links),
            problem.units,
            strict=True,
        ):
            slack = 3e-5 * (1 + np.abs(matrix * unit).max())
            assert ((low - matrix) * unit <= slack).all()
            assert ((matrix - high) * unit <= slack).all()


def test_the_limits_are_as_wide_as_the_gap_allows():
    # With one column of unit variance, the excess of a is a − log a − 1.
    for a in 0.99, 1.01:
        far = gengm.verify(gengm.Problem.from_moments([[1.0]]), [[a]]).distance["precision"]
        assert far.low <= 0.01 <= far.high < far.low + 1e-5
    X, Y = small.data(q=1)
    problem = gengm.Problem(X[:, :1], Y, mu=0.0, known_precision=1.0)
    exact = gengm.solve(problem).direct_links
    with pytest.warns(gengm.ConvergenceWarning):
        rough = gengm.solve(problem, start=(np.eye(1), exact + 0.1), max_iter=0)
    assert rough.enclosure().direct_links[0] == pytest.approx(exact, abs=2e-3)


def test_an_enclosure_has_the_labels_and_the_units_of_the_data():
    X, Y = small.data()
    frames = pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(1e3 * Y, columns=list("xyz"))
    lower, upper = gengm.solve(gengm.Problem(*frames, mu=300.0), tol=1e-10).enclosure().direct_links
    plain = gengm.solve(gengm.Problem(X, Y, mu=0.3), tol=1e-12).direct_links / 1e3
    assert (list(lower.index), list(upper.columns)) == (list("xyz"), list("abcdef"))
    assert np.abs(lower.to_numpy() - plain).max() < 1e-7
    assert ((upper.to_numpy() == 0) == (plain == 0)).all()


def test_duplicated_predictors_get_no_limits():
    X, Y = small.data(q=1)
    solution = gengm.solve(gengm.Problem(X[:, [0, 0]], Y + X[:, :1], mu=0.1), tol=1e-10)
    assert np.isinf(solution.enclosure().direct_links).all()
    assert np.isfinite(solution.enclosure().precision).all()


@pytest.mark.parametrize("beta", [1.0, 1.5])
@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-10])
def test_an_edge_is_proved_zero_only_if_it_is(beta, tol):
    problem = small.problem(*small.data(q=6), lam=0.25, beta=beta)
    zero = gengm.solve(problem, tol=1e-12).precision == 0
    lower, upper = gengm.solve(problem, "cd", tol).enclosure().precision
    proved = (lower == 0) & (upper == 0)
    assert not (proved & ~zero).any()
    assert tol > 1e-6 or proved.sum() == zero.sum() > 0


def test_the_edges_of_a_graph_are_proved_and_judged():
    problem = gengm.Problem.from_moments(correlations(), lam=0.1)
    ours = gengm.solve(problem, tol=1e-10).precision
    edges = gengm.prove_support(gengm.solve(problem)).edges
    assert (edges.nonzero == (ours != 0)).all()
    assert (edges.zero == (ours == 0)).all()
    (lost, flipped, *_), (added, *_) = (
        map(tuple, np.argwhere(np.triu(m, 1))) for m in (ours != 0, ours == 0)
    )
    theirs = ours + np.eye(8)
    for at, value in (lost, 0.0), (flipped, -ours[flipped]), (added, 0.05):
        theirs[at] = theirs[at[::-1]] = value
    verdict = gengm.verify(problem, theirs)
    assert (verdict.missing, verdict.spurious, verdict.wrong_sign) == (
        (lost,),
        (added,),
        (flipped,),
    )
    farthest = np.abs(theirs - ours).max()
    assert verdict.distance["precision"][:2] == pytest.approx([farthest] * 2, abs=1e-4)
    assert f"Missing edges (1): ({lost[0]}, {lost[1]})" in str(verdict)


def test_the_entries_of_a_model_with_its_own_terms_are_decided():
    X, Y = small.data(n=5)  # Fewer rows than predictors, so only the small links can be left out.
    problem = gengm.Problem(X, Y, mu=0.8, lam=0.1)
    links = gengm.solve(problem, tol=1e-12).direct_links
    support = gengm.prove_support(
        gengm.solve(problem.replace(constraints=lambda A, T: [1e-9 * cp.max(A)]))
    )
    assert (support.nonzero == (links != 0)).all()
    assert (support.zero == (links == 0)).all()
    assert gengm.prove_support(latent()[0].solve()).edges.nonzero.all()
