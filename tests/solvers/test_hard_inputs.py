"""Inputs that break other libraries, on every solver."""

import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gengm
from gengm.solvers.run import Run
from tests import small, sweep
from tests.reference import LONG

every_solver = pytest.mark.parametrize("solver", small.ALL)


@every_solver
@pytest.mark.parametrize("units", ["tiny", "huge", "mixed"])
def test_other_units_give_the_same_solution(solver, units):
    X, Y = small.data()
    size = {"tiny": np.full(9, 1e-6), "huge": np.full(9, 1e6), "mixed": np.logspace(-6, 6, 9)}[
        units
    ]
    x, y = size[[0, 2, 3, 5, 6, 8]], size[[1, 4, 7]]
    L = gengm.structures.differences(6).toarray() * np.outer(x, x)
    weights = {"mu": 0.3 * np.outer(y, x), "lam": 0.05 * np.outer(y, y)}
    solution = gengm.solve(small.problem(X * x, Y * y, structure=L, **weights), solver)
    plain = gengm.solve(small.problem(), tol=1e-12)
    assert_allclose(solution.direct_links * np.outer(y, x), plain.direct_links, atol=1e-3)
    assert_array_equal(solution.direct_links != 0, plain.direct_links != 0)


@every_solver
def test_a_zero_and_a_duplicated_predictor(solver):
    X, Y = small.data()
    wider = np.column_stack([X, np.zeros(30), X[:, 0]])
    solution = gengm.solve(gengm.Problem(wider, Y, mu=0.2), solver)
    assert not solution.direct_links[:, 6].any()
    assert_allclose(solution.objective, gengm.solve(gengm.Problem(X, Y, 0.2)).objective, atol=1e-6)


@every_solver
def test_one_predictor_and_one_response_have_a_closed_form(solver):
    X, Y = small.data()
    x, y, mu = X[:, 0], Y[:, 0] + X[:, 0], 0.2
    b = (x @ y / 30 - mu / 2) / (x @ x / 30)
    variance = np.mean((y - b * x) ** 2) + mu * b
    solution = gengm.solve(gengm.Problem(x, y, mu), solver)
    assert_allclose(solution.objective, np.log(variance) + 1, atol=1e-6)
    assert_allclose(solution.coefficients, [[b]], atol=1e-3)


@every_solver
@pytest.mark.parametrize("mu", [1.0, 3.0, np.inf])
def test_mu_past_mu_max_leaves_no_links_though_beta_exceeds_one(solver, mu):
    _, Y = small.data()
    problem = small.problem(lam=0, beta=1.05)
    solution = gengm.solve(problem.replace(mu=mu * problem.mu_max), solver)
    assert solution.n_links == 0
    assert_allclose(solution.objective, np.linalg.slogdet(Y.T @ Y / 30)[1] + 3, atol=1e-6)


@every_solver
def test_the_type_of_an_array_does_not_matter(solver, tmp_path):
    X, Y = small.data()
    X = (X > 0).astype(float)
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    forms = [
        X.astype(int),
        X > 0,
        np.float32(X),
        frozen,
        mapped,
        pd.DataFrame(X),
        sparse.csr_matrix(X),
    ]
    if solver == "alternating-conic":
        forms = forms[-3::2]
    expected, before = gengm.solve(small.problem(X, Y), solver), (X.copy(), Y.copy())
    for form in forms:
        assert_allclose(gengm.solve(small.problem(form, Y), solver).objective, expected.objective)
    assert_array_equal(np.hstack([X, Y]), np.hstack(before))


@every_solver
def test_an_indefinite_matrix_has_an_optimum_only_if_lam_repairs_it(solver):
    S = np.array([[1, 1.2], [1.2, 1]])
    solution = gengm.solve(gengm.Problem.from_moments(S, lam=0.5), solver)
    assert_allclose(solution.objective, np.log(1 - 0.7**2) + 2, atol=1e-6)
    for lam in (0, 0.1):
        with pytest.raises(ValueError, match="no optimum exists"):
            gengm.solve(gengm.Problem.from_moments(S, lam=lam), solver)


@every_solver
@pytest.mark.parametrize("limit", ["max_iter", "time_limit"])
def test_a_limit_gives_a_true_gap_and_a_warning(solver, limit):
    problem = small.problem()
    steps = 0 if solver in ("clarabel", "scs") else 1
    with pytest.warns(gengm.ConvergenceWarning, match=f"at a gap of .* Raise {limit}"):
        solution = gengm.solve(
            problem, solver, 1e-9, **{limit: steps if limit == "max_iter" else 1e-9}
        )
    assert not solution.converged
    assert solution.lower_bound <= gengm.solve(problem, tol=1e-12).objective <= solution.objective
    assert solution.gap < np.inf


def test_a_side_problem_gets_no_time_once_the_limit_is_spent():
    assert not Run(time_limit=1e-9).aside(1e-6).take_step()
    assert Run(time_limit=60).aside(1e-6).take_step()


def test_scs_says_so_where_it_cannot_certify():
    problem = small.spectra(share=0.001, eta=0.0)
    with pytest.warns(gengm.ConvergenceWarning, match="scs stopped at a gap"):
        solution = gengm.solve(problem, "scs", time_limit=1.5)
    assert solution.lower_bound <= gengm.solve(problem).objective <= solution.objective


def test_scs_on_a_large_cone_is_held_to_its_time_before_it_starts(monkeypatch):
    settings, solve = {}, scs.solve

    def noted(*program, **options):
        settings.update(options)
        return solve(*program, **options)

    monkeypatch.setattr(scs, "solve", noted)
    monkeypatch.setattr(Run, "seconds", 0.0)  # A slow machine would be out of time before SCS.
    problem = gengm.Problem.from_moments(0.5 + 0.5 * np.eye(101), lam=0.1)
    with pytest.warns(gengm.ConvergenceWarning, match="scs stopped at a gap"):
        gengm.solve(problem, "scs", time_limit=0.05)
    assert settings["max_iters"] < 100
    assert settings["linear_solver"] == "qdldl"


def test_a_tolerance_below_rounding_is_explained():
    with pytest.warns(gengm.ConvergenceWarning, match="Rounding alone"):
        assert gengm.solve(small.problem(), tol=1e-18).gap < 1e-12


@pytest.mark.parametrize("solver", ["clarabel", "scs", "alternating-conic"])
def test_a_conic_problem_too_large_is_refused(solver):
    problem = gengm.Problem(*small.data(n=700, p=20, q=600 if solver == "scs" else 200), lam=0.1)
    with pytest.raises(ValueError, match=r"the limit is .* Use solver='auto'"):
        gengm.solve(problem, solver)


def test_it_fits_where_no_cache_can_be_written(tmp_path):
    package = tmp_path / "gengm"
    shutil.copytree(
        Path(gengm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *filter(Path.is_dir, list(package.rglob("*")))]:
        (folder / "__pycache__").touch()  # A file in the way stops even the superuser.
    nowhere = str(package / "__pycache__" / "home")
    env = os.environ | {"HOME": nowhere, "XDG_CACHE_HOME": nowhere}
    env.pop("NUMBA_CACHE_DIR", None)
    code = (
        "import gengm; problem = gengm.Problem([1, 2, 3], [1, 3, 2]);"
        "print(gengm.__file__, gengm.solve(problem, 'owlqn').converged)"
    )
    out = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert out.split() == [str(package / "__init__.py"), "True"]


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, gengm; heavy = {'cvxpy', 'sklearn', 'pandas', 'matplotlib'};"
        "print(sorted((heavy | {'numba', 'scipy'}) & set(sys.modules)));"
        "gengm.solve, gengm.Problem; print(sorted(heavy & set(sys.modules)));"
        "gengm.GenGM; print(sorted({'cvxpy', 'sklearn.linear_model'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["[]"] * 3


@pytest.mark.parametrize("seed", range(2000 if LONG else 90))
def test_a_random_problem_is_certified_or_has_no_optimum(seed):
    given = sweep.draw(seed)
    try:
        problem = gengm.Problem(**given)
    except ValueError as refusal:
        assert "no optimum exists" in str(refusal)  # noqa: PT017
        assert has_free_exact_fit(**given)
        return
    with warnings.catch_warnings(action="ignore", category=gengm.ConvergenceWarning):
        solution = gengm.solve(problem)
    A, T = solution.precision, solution.direct_links
    if not solution.converged:  # Three of the 2,000 meet the manual's limit on rounding.
        assert seed in (426, 1435, 1839)
        assert solution.failure.startswith("Rounding alone")
    assert_allclose(sweep.plain_objective(A, T, **given), solution.objective, rtol=0, atol=1e-5)
    further = gengm.verify(problem, A, T).solution
    assert solution.lower_bound <= further.objective


def has_free_exact_fit(X, Y, mu, lam, **_):
    """By ranks: some responses with no penalty between them depend on their free predictors."""
    q = Y.shape[1]
    free, joined = np.broadcast_to(mu, (q, X.shape[1])) == 0, np.broadcast_to(lam, (q, q)) == 0
    X, Y = X / (np.abs(X).max() or 1), Y / (np.abs(Y).max() or 1)
    for bits in range(1, 2**q):
        group = np.flatnonzero(bits >> np.arange(q) & 1)
        if (joined | np.eye(q, dtype=bool))[np.ix_(group, group)].all():
            common = X[:, free[group].all(axis=0)]
            left = Y[:, group] - common @ np.linalg.lstsq(common, Y[:, group])[0]
            if np.linalg.matrix_rank(left, tol=1e-6 * np.sqrt(len(Y))) < len(group):
                return True
    return False


@pytest.mark.parametrize("solver", small.FAST)
@pytest.mark.parametrize("beta", [1.05, 2, 4])
def test_a_steep_prior_does_not_trap_a_solver_at_no_links(solver, beta):
    assert gengm.solve(small.problem(eta=1e8, beta=beta, structure=None), solver).n_links
