import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gengm
from tests import small, sweep


def candidate(problem, seed=1):
    rng = np.random.default_rng(seed)
    half = rng.standard_normal((problem.q, 3 * problem.q))
    return half @ half.T / 5, rng.standard_normal((problem.q, problem.p))


@pytest.mark.parametrize("seed", range(20))
def test_objective_is_the_formula_of_the_paper(seed):
    given = sweep.draw(seed, gentle=True)
    problem = gengm.Problem(**given)
    A, T = candidate(problem)
    y, x = np.abs(given["Y"]).mean(), np.abs(given["X"]).mean()
    A = (
        np.where(
            np.isinf(problem.lam) & ~np.eye(problem.q, dtype=bool), 0, A + 9 * np.eye(problem.q)
        )
        / y**2
    )
    T = np.where(np.isinf(problem.mu), 0, T) / (x * y)
    assert_allclose(problem.objective(A, T), sweep.plain_objective(A, T, **given), rtol=1e-10)


@pytest.mark.parametrize("beta", [1, 1.05, 2.5])
def test_gradient_matches_finite_differences(beta):
    problem = small.problem(beta=beta)
    smooth = problem.replace(mu=0.0, lam=0.0)
    (A, T), (dA, dT), h = candidate(problem), candidate(problem, seed=2), 1e-6
    slope_A, slope_T = problem.gradient(A, T)
    for along_A, along_T in [(dA, 0 * dT), (0 * dA, dT)]:
        up, down = (smooth.objective(A + s * along_A, T + s * along_T) for s in (h, -h))
        exact = np.vdot(slope_A, along_A) + np.vdot(slope_T, along_T)
        assert_allclose(exact, (up - down) / (2 * h), rtol=1e-6)


def test_objective_is_infinite_outside_the_cone():
    assert small.problem().objective(np.diag([1, 1, -1]), np.zeros((3, 6))) == np.inf


def test_mu_max_is_where_the_first_link_appears():
    problem = small.problem()
    assert gengm.solve(problem.replace(mu=problem.mu_max * 1.0001), tol=1e-11).n_links == 0
    assert gengm.solve(problem.replace(mu=problem.mu_max * 0.999), tol=1e-11).n_links == 1


def test_mu_max_of_weights_is_a_factor_that_leaves_only_covariates():
    weights = np.ones((3, 6)) * [0, 1, 2, 3, np.inf, 1]
    problem = small.problem(mu=weights, beta=1)
    above, below = gengm.solve_path(problem, problem.mu_max * np.array([1.001, 0.99]), tol=1e-11)
    assert above.n_links == 3
    assert below.n_links == 4


@pytest.mark.parametrize("n", [4, 30, 500])
def test_second_moments_give_the_same_problem(n):
    X, Y = small.data(n)
    rows = small.problem(X, Y)
    settings = {"mu": 0.3, "lam": 0.05, "eta": 0.2, "beta": 1.3, "structure": rows.structure}
    moments = gengm.Problem.from_moments(Y.T @ Y / n, Y.T @ X / n, X.T @ X / n, **settings)
    A, T = candidate(rows)
    expected = sweep.plain_objective(A, T, X, Y, **settings)
    assert_allclose([moments.objective(A, T), rows.objective(A, T)], expected, rtol=1e-11)


def test_dense_and_sparse_structures_agree():
    L = gengm.structures.differences(6, 2)
    forms = [L, L.toarray(), sparse.coo_matrix(L), pd.DataFrame(L.toarray())]
    values = [
        small.problem(structure=form).objective(*candidate(small.problem())) for form in forms
    ]
    assert_allclose(values, values[0], rtol=1e-14)


def test_a_problem_cannot_be_changed_in_place():
    with pytest.raises(AttributeError):
        small.problem().mu = 1.0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"mu": -1}, "mu must not be negative"),
        ({"lam": np.nan}, "lam must not be negative or NaN"),
        ({"eta": -0.1}, "eta must not be negative"),
        ({"eta": np.inf}, "eta must be one finite number"),
        ({"beta": 0.5}, "not jointly convex"),
        ({"mu": np.ones((6, 3))}, r"shape \(3, 6\)"),
        ({"lam": np.triu(np.ones((3, 3)))}, "lam is not symmetric"),
        ({"structure": np.eye(5)}, "wrong size"),
        ({"structure": np.triu(np.ones((6, 6)))}, "not symmetric"),
        ({"structure": np.tril(np.ones((6, 6)))}, "not symmetric"),
        ({"structure": np.ones((6, 6)) - 0.01 * np.eye(6)}, "indefinite"),
        ({"structure": -np.eye(6)}, "indefinite"),
        ({"structure": np.ones((6, 6)) - np.eye(6)}, "indefinite"),
        ({"structure": np.full((6, 6), np.nan)}, "structure has NaN"),
        ({"known_precision": -np.eye(3)}, "not positive definite"),
        ({"known_precision": np.eye(2)}, r"shape \(3, 3\)"),
    ],
)
def test_bad_settings_are_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        small.problem(**changes)


@pytest.mark.parametrize(
    ("cell", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), ("n/a", "'n/a'")]
)
def test_a_bad_cell_is_named_by_row_and_column(cell, word):
    X, Y = small.data()
    frame = pd.DataFrame(X, columns=list("abcdef")).astype(object)
    frame.iloc[[7, 9], 2] = cell
    with pytest.raises(ValueError, match=f"X has {word} in row 7, column 'c'"):
        gengm.Problem(frame, Y)


def test_nan_in_a_sparse_matrix_is_named():
    X, Y = small.data()
    X[4, 5] = X[8, 1] = np.nan
    with pytest.raises(ValueError, match="row 4, column 5"):
        gengm.Problem(sparse.csr_array(X), Y)


def test_unequal_row_counts_are_named():
    X, Y = small.data()
    with pytest.raises(ValueError, match="X has 30 rows and Y has 29"):
        gengm.Problem(X, Y[1:])


def test_labelled_settings_are_matched_to_the_data_by_name():
    X, Y = small.data()
    x, y = list("abcdef"), list("uvw")
    mu, L = np.arange(18.0).reshape(3, 6), gengm.structures.differences(6).toarray()
    shuffled = small.problem(
        pd.DataFrame(X, columns=x),
        pd.DataFrame(Y, columns=y),
        mu=pd.DataFrame(mu, y, x).loc[list("wuv"), list("bacdef")],
        structure=pd.DataFrame(L, x, x).loc[list("cabdef"), list("cabdef")].reset_index(drop=True),
    )
    assert_allclose(shuffled.mu, mu)
    assert_allclose(shuffled.structure.toarray(), L)


class TestNoOptimum:
    def frame(self, **columns):
        X, Y = small.data()
        return X, pd.DataFrame(Y, columns=["a", "b", "c"]).assign(**columns)

    def test_a_response_of_zeros(self):
        with pytest.raises(ValueError, match=r"'flat' is constant.*no optimum exists"):
            gengm.Problem(*self.frame(flat=0.0), lam=0.1)

    def test_collinear_responses_need_lam(self):
        X, Y = self.frame(total=lambda t: t.a + t.c)
        with pytest.raises(ValueError, match=r"'a', 'c' and 'total' are collinear.*no optimum"):
            gengm.Problem(X, Y)
        assert gengm.solve(gengm.Problem(X, Y, lam=0.01)).converged

    def test_only_an_unpenalised_clique_matters(self):
        X, Y = self.frame(copy=lambda t: 2 * t.b)
        lam = np.full((4, 4), 0.1)
        lam[0, 1] = lam[1, 0] = 0
        assert gengm.solve(gengm.Problem(X, Y, lam=lam)).converged
        lam[1, 3] = lam[3, 1] = 0
        with pytest.raises(ValueError, match="'b' and 'copy'"):
            gengm.Problem(X, Y, lam=lam)

    def test_fewer_rows_than_responses(self):
        with pytest.raises(ValueError, match=r"rows are too few.*no optimum"):
            gengm.Problem(*small.data(n=2))

    def test_an_exact_fit_at_no_cost(self):
        X, Y = small.data(n=5)
        with pytest.raises(ValueError, match="mu=0 fit response 0 exactly, so no optimum"):
            gengm.Problem(X, Y, mu=0, lam=0.1)
        assert gengm.solve(gengm.Problem(X, Y, mu=0, lam=0.1, eta=0.5)).converged

    def test_moments_that_no_predictors_have(self):
        with pytest.raises(ValueError, match="Sxx is not positive semidefinite"):
            gengm.Problem.from_moments([[1]], [[0, 0]], [[1, 2], [2, 1]])
