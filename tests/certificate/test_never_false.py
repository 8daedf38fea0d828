"""Hard numbers, judged in ball arithmetic: no false bound, no false zero and no false refusal."""

import itertools
import warnings

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import gengm
from gengm import penalties as pen
from gengm.verification.support import sharpest
from tests import models, small
from tests.reference import LONG

YEARS = np.random.default_rng(12).integers(2000, 2021, 200).astype(float)


def draw(seed):
    """Arguments for `Problem`, with every habit of real tables that costs digits."""
    rng = np.random.default_rng(seed)
    n, p, q = rng.choice([4, 8, 25, 60, 300]), rng.choice([1, 3, 5, 8, 14]), rng.choice([1, 2, 3])
    X = rng.standard_normal((n, p))
    X += rng.choice([0, 1, 30]) * X[:, :1]
    if rng.random() < 0.2:
        X *= rng.random((n, p)) < 0.4
    Y = X[:, :2] @ rng.standard_normal((min(p, 2), q)) + rng.choice(
        [1, 0.01]
    ) * rng.standard_normal((n, q))
    free = np.zeros((q, p), dtype=bool)
    if (kind := rng.integers(5)) == 0:  # Powers of the year.
        k, year = min(p, rng.integers(2, 5)), rng.integers(2000, 2021, n).astype(float)
        X[:, :k], free[:, :k] = np.vander(year, k, increasing=True), True
        Y += ((year[:, None] - 2010) / 6) ** 2
    elif kind == 1:  # An intercept, and Unix times.
        X[:, :2] = np.column_stack(
            [np.ones(n), 1.7e9 + rng.integers(0, 10 ** rng.integers(3, 8), n)]
        )[:, :p]
        free[:, :2] = True
    elif kind == 2:  # Large means, with or without an intercept.
        X, Y = X + 10 ** rng.uniform(1, 6), Y + 10 ** rng.uniform(0, 5, q)
        X[:, 0], free[:, 0] = 1.0, rng.random() < 0.7
    elif kind == 3:
        free = rng.random((q, p)) < 0.25
    if rng.random() < 0.25:
        X, Y = X.round(rng.integers(3)), Y.round(rng.integers(1, 4))
    if p > 3 and rng.random() < 0.15:
        X[:, -1], free[:, -1] = X[:, 1], free[:, 1]
    spread = rng.choice([0, 0, 3])
    x, y = (10 ** (rng.uniform(-4, 4) + rng.uniform(-spread, spread, k)) for k in (p, q))
    X, Y = X * x, Y * y
    mu = 10 ** rng.uniform(-2, 0.3) * (
        np.outer(y, x) if free.any() or rng.random() < 0.5 else y.mean() * x.mean()
    )
    mu = np.where(free, 0.0, mu) if np.ndim(mu) else mu
    penalties = list(models.links_penalties(p, 1 / (x.mean() * y.mean())).values())
    of_A = [pen.L1(), pen.L1(diagonal=True), pen.L1() + pen.Bounds(upper=0)][rng.integers(3)]
    L = gengm.structures.differences(int(p), int(rng.integers(3)))
    return {
        "X": sparse.csr_array(X) if rng.random() < 0.15 else X,
        "Y": Y,
        "mu": mu,
        "lam": rng.choice([0, 0.05]) * np.outer(y, y),
        "eta": rng.choice([0, 0, 0.01, 10]),
        "beta": rng.choice([1, 1, 1.05, 2]),
        "structure": sparse.csr_array(L.toarray() * np.outer(x, x)),
        "known_precision": np.diag(10 ** rng.uniform(-3, 3) / y**2) if rng.random() < 0.2 else None,
        "links_penalty": penalties[rng.integers(len(penalties)) * (rng.random() < 0.6)][0],
        "precision_penalty": of_A,
    }


def free_directions(free, penalty):
    """The moves of the links that cost nothing to any response with these zero weights.

    Alone, the fused penalty leaves free a common shift of each connected part.
    """
    p = free.shape[1]
    if not isinstance(penalty, pen.Fused):
        return np.eye(p)[free.all(axis=0)]
    edges = [(j, j + 1) for j in range(p - 1)] if penalty.edges is None else penalty.edges
    joined = np.eye(p)
    for a, b in edges:
        joined[a, b] += not (free[:, a] | free[:, b]).all()
    count, labels = connected_components(joined, directed=False)
    return 1.0 * (labels == np.arange(count)[:, None])


def has_exact_fit(X, Y, mu, lam, links_penalty, **_):
    """In 60 digits: the free predictors fit some responses to within the data's own rounding."""
    X, q = X.toarray() if sparse.issparse(X) else X, Y.shape[1]
    free = np.broadcast_to(mu, (q, X.shape[1])) == 0
    groups = [
        g
        for size in range(1, 2 if lam.any() else q + 1)
        for g in itertools.combinations(range(q), size)
    ]
    with mpmath.workdps(60):
        for group in map(list, groups):
            directions = free_directions(free[group], links_penalty)
            used = [mpmath.matrix(X.tolist()) * mpmath.matrix(d.tolist()) for d in directions]
            columns = used + [mpmath.matrix(column.tolist()) for column in Y[:, group].T]
            basis = []
            for number, column in enumerate(columns):
                left, weight = column, mpmath.norm(column)
                for unit, reach in basis:
                    share = (unit.T * left)[0]
                    left, weight = left - share * unit, weight + abs(share) * reach
                size = mpmath.norm(left)
                if number >= len(used) and size <= 1e-12 * weight:
                    return True
                if size > 1e-40 * weight:
                    basis.append((left / size, weight / size))
    return False


HARDEST = [120, 219, 1192, 1617, 2532, 13351, 18593, 18889, 19227, 19929]


@pytest.mark.parametrize("seed", range(20_000) if LONG else [*range(60), *HARDEST])
def test_nothing_false_is_said_of_a_hard_problem(seed):
    given = draw(seed)
    try:
        problem = gengm.Problem(**given)
    except gengm.Refusal as refusal:
        assert "no optimum exists" not in str(refusal) or has_exact_fit(**given)  # noqa: PT017
        return
    if not problem.has_dual:  # Some weights on a nuclear norm. Compiled models have their own test.
        problem = problem.replace(links_penalty=pen.Group())
    with warnings.catch_warnings(action="ignore", category=gengm.ConvergenceWarning):
        solution = gengm.solve(problem, max_iter=60)
    best = sharpest(problem, 1e-10, solution)
    own, sharp = gengm.check(solution.proof()), gengm.check(best.proof())
    ceiling, last_digit = min(own.upper, sharp.upper), 2 * np.spacing(abs(own.upper))
    for claim in solution, best:
        assert claim.lower_bound <= ceiling
    proof = solution.certificate()
    assert abs(proof.objective - own.upper) <= proof.rounding + last_digit
    assert max(own.lower, sharp.lower) <= ceiling
    if best.gap < 1e-9 * problem.precision.objective_unit(problem.data):
        size = np.abs(best.direct_links)  # A link that costs less than the gap shows nothing.
        is_there = (size * problem.units[1] > 1e-6) & (size * problem.mu > 10 * best.gap)
        assert not is_there[proof.proved_zero].any()
    poor = gengm.certify(problem, solution.precision, solution.direct_links * (1 - 1e-5))
    assert poor.lower_bound <= ceiling


@pytest.mark.parametrize("seed", [21, 51, 56, 141, 208, 542, 551, 567, 594, 978])
def test_tiny_weights_on_huge_columns_and_nearly_exact_fits_are_certified(seed):
    solution = gengm.solve(gengm.Problem(**draw(seed)))
    assert solution.converged
    assert solution.lower_bound <= gengm.check(solution.proof()).upper


def least_squares_optimum(Z, y):
    return 1 + np.log(np.linalg.lstsq(Z, y)[1][0] / len(y))


@pytest.mark.parametrize("solver", ["auto", "newton", "clarabel"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("degree", [2, 3])
def test_powers_of_the_year_have_their_optimum(degree, seed, solver):
    scaled = (YEARS - 2010) / 6
    y = scaled**2 + 0.3 * np.random.default_rng(seed).standard_normal(200)
    solution = gengm.solve(gengm.Problem(np.vander(YEARS, degree + 1), y, mu=0.0), solver)
    optimum = least_squares_optimum(np.vander(scaled, degree + 1), y)
    assert optimum - 1e-6 <= solution.lower_bound <= optimum + 1e-14


def test_unix_times_and_large_means_give_the_fit_of_centred_data():
    X, Y = small.data(n=200)
    times = np.random.default_rng(1).integers(0, 10**5, 200)
    mu = np.ones((3, 1)) * [0, 0, *[0.2] * 6]
    near, far = (
        gengm.solve(gengm.Problem(np.c_[np.ones(200), times + start, X + mean], Y + mean, mu, 0.05))
        for start, mean in [(-5e4, 0), (1.7e9, 1e6)]
    )
    assert far.objective == pytest.approx(near.objective, abs=2e-6)
    assert_allclose(far.direct_links[:, 2:], near.direct_links[:, 2:], atol=1e-4)


def test_dependent_covariates_are_certified_only_if_they_depend_exactly():
    X, Y = small.data()
    dummies = np.eye(3)[np.arange(30) % 3]
    exact = gengm.solve(gengm.Problem(np.c_[np.ones(30), dummies], Y, mu=0.0))
    assert exact.objective == pytest.approx(
        gengm.solve(gengm.Problem(dummies, Y, mu=0.0)).objective
    )
    assert gengm.check(exact.proof()).lower >= exact.lower_bound - 1e-9
    with pytest.warns(gengm.ConvergenceWarning, match="collinear to within rounding"):
        rounded = gengm.solve(gengm.Problem(np.c_[X, X[:, 0] + X[:, 1] / 3], Y, mu=0.0))
    assert gengm.check(rounded.proof()).lower < rounded.objective - 1e-3  # It is truly lower.


@pytest.mark.parametrize("shape", [(20, 40), (400, 6)])
@pytest.mark.parametrize(
    "change", [lambda X: np.multiply(X, 3, out=X), lambda X: np.add(X, 1, out=X)]
)
def test_a_change_to_x_in_place_is_noticed(shape, change):
    X, Y = small.data(*shape)
    problem = gengm.Problem(X, Y - Y.mean(axis=0), mu=0.2)
    first = gengm.solve(problem)
    change(X)
    again, fresh = gengm.solve(problem), gengm.solve(gengm.Problem(X, problem.Y, mu=0.2))
    assert again.objective == pytest.approx(fresh.objective, abs=1e-6)
    assert (
        gengm.certify(problem, first.precision, first.direct_links).lower_bound <= fresh.objective
    )


@pytest.mark.parametrize("seed", range(15))
def test_moments_that_are_barely_indefinite_get_no_false_bound(seed):
    rows = 1000 + np.random.default_rng(seed).standard_normal((6, 9))
    S = rows.T @ rows / 6
    Syy = S[:2, :2] * (1 - 1e-12 * np.eye(2))
    problem = gengm.Problem.from_moments(Syy, S[:2, 2:], S[2:, 2:], mu=0.1, lam=0.1)
    with warnings.catch_warnings(action="ignore", category=gengm.ConvergenceWarning):
        solution = gengm.solve(problem)
    with mpmath.workdps(50):
        A, T, yy, yx, xx = (
            mpmath.matrix(m.tolist())
            for m in (solution.precision, solution.direct_links, Syy, S[:2, 2:], S[2:, 2:])
        )
        inside = yy * A + 2 * yx * T.T + A**-1 * T * xx * T.T
        penalty = mpmath.mpf(0.1) * (2 * abs(A[0, 1]) + sum(map(abs, T)))
        assert (
            solution.lower_bound
            <= inside[0, 0] + inside[1, 1] - mpmath.log(mpmath.det(A)) + penalty
        )


def test_a_structure_that_is_barely_indefinite_cannot_be_magnified():
    L = gengm.structures.differences(6).toarray()
    L -= 5e-13 * np.eye(6)
    with pytest.raises(gengm.Refusal, match="structure is indefinite by about"):
        small.problem(structure=L, eta=1e13, beta=1)
    assert 5e-13 <= gengm.check(gengm.solve(small.problem(structure=L)).proof()).shift <= 1e-10


@pytest.mark.parametrize("solver", ["auto", "cd", "proximal", "owlqn", "clarabel"])
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_a_lasso_does_not_depend_on_the_units_of_its_response(scale, solver):
    X, y = small.data(p=12, q=1)
    plain = gengm.solve(gengm.Problem(X, y, 0.2, known_precision=1.0), tol=1e-12)
    problem = gengm.Problem(X, scale * y, 0.2 * scale, known_precision=1.0)
    scaled = gengm.solve(problem, solver)
    assert_allclose(scaled.direct_links / scale, plain.direct_links, atol=1e-4)
    assert scaled.n_links == plain.n_links
    for factor in (0, 0.99, 0.9999, 1):
        ours, theirs = (
            gengm.verify(p, 1.0, factor * s * plain.direct_links)
            for p, s in [(problem, scale), (plain.problem, 1)]
        )
        assert ours.optimal == theirs.optimal == (factor > 0.999)
        assert ours.missing == theirs.missing


def test_a_bug_inside_a_path_is_not_taken_for_bad_input(monkeypatch):
    def broken(*_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr("gengm.solvers.newton.entrywise.step", broken)
    with pytest.raises(np.linalg.LinAlgError):
        gengm.solve_path(small.problem())
