"""What `solve`, `solve_path` and `Solution` promise beyond the optimum."""

import pickle
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gengm
from gengm.numerics import lasso
from gengm.solvers.newton import entrywise as newton
from tests import small, sweep


def test_a_solution_carries_names_and_reads_well():
    X, Y = small.data()
    frames = pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(Y, columns=["fat", "oil", "tar"])
    solution = pickle.loads(pickle.dumps(gengm.solve(small.problem(*frames))))
    first = solution.links().iloc[0]
    i, j = ["fat", "oil", "tar"].index(first.response), "abcdef".index(first.predictor)
    assert first.direct_link == solution.direct_links[i, j]
    assert first.coefficient == solution.coefficients[j, i]
    assert len(solution.links()) == solution.n_links
    assert repr(solution).startswith("Solution(converged: proved within")
    assert_allclose(solution.covariance @ solution.precision, np.eye(3), atol=1e-14)


def test_unpenalised_partial_correlations_are_those_of_the_sample():
    X, Y = small.data()
    X = X.cumsum(axis=1) * [1, 2, 3, 4, 5, 6]
    joint = np.linalg.inv(np.hstack([Y, X]).T @ np.hstack([Y, X]))
    partial = 2 * np.eye(9) - joint / np.sqrt(np.outer(joint.diagonal(), joint.diagonal()))
    solution = gengm.solve(gengm.Problem(X, Y, mu=0), tol=1e-12)
    assert_allclose(solution.partial_correlations, partial[:3, 3:], atol=1e-6)
    assert_allclose(solution.response_partial_correlations, partial[:3, :3], atol=1e-6)


@pytest.mark.parametrize("solver", [*small.FAST, "owlqn"])
def test_history_descends_and_a_warm_start_needs_no_step(solver):
    problem = small.problem()
    solution = gengm.solve(problem, solver)
    history = pd.DataFrame(solution.history)
    assert (history.objective.diff().dropna() <= 1e-12).all()
    assert history.gap.iloc[0] > 1e-6 >= history.gap.iloc[-1]
    assert len(gengm.solve(problem, solver, start=solution).history) == 1


@pytest.mark.parametrize("solver", ["owlqn", "alternating-conic"])
def test_the_rule_of_the_paper_stops_short(solver):
    with pytest.warns(gengm.ConvergenceWarning, match="iterates stopped moving"):
        early = gengm.solve(small.problem(), solver, iterate_tol=0.1)
    assert 1e-6 < early.objective - gengm.solve(small.problem()).objective <= early.gap


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"solver": "sgd"}, "solver must be one of"),
        ({"tol": 0}, "tol"),
        ({"max_iter": -1}, "max_iter"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gengm.solve(small.problem(), **arguments)
    with pytest.raises(ValueError, match=cause):
        gengm.solve_path(small.problem(), **arguments)


@pytest.mark.parametrize("solver", small.FAST)
def test_a_path_equals_separate_solves_in_the_order_given(solver):
    made = gengm.datasets.make_runs(50, 1500, 3)
    problem = small.problem(made.X, made.Y)
    mus = problem.mu_max * np.array([0.5, 1.0, 0.2, 0.7, 0.35])
    for mu, point in zip(mus, gengm.solve_path(problem, mus, solver, 1e-9), strict=True):
        alone = gengm.solve(problem.replace(mu=mu), "newton", 1e-9)
        assert point.problem.mu == mu
        assert point.sparse_links.nnz == alone.n_links
        assert_allclose(point.objective, alone.objective, atol=1e-9)
        assert gengm.certify(point.problem, point.precision, point.direct_links).gap <= 1e-9


def test_a_point_with_no_optimum_does_not_lose_the_path():
    problem = gengm.Problem(*small.data(n=5), lam=0.1)
    with pytest.warns(gengm.ConvergenceWarning, match="no optimum exists"):
        path = gengm.solve_path(problem, [0.5, 0.0, 0.1])
    assert [point.converged for point in path] == [True, False, True]


def test_newton_refuses_a_hessian_past_its_limit(monkeypatch):
    monkeypatch.setattr(newton, "MAX_UNKNOWNS", 5)
    with pytest.raises(ValueError, match=r"the limit is 5\. Use solver='auto'"):
        gengm.solve(small.problem(), "newton")


@pytest.mark.parametrize("solver", small.FAST)
@pytest.mark.parametrize(("n", "p"), [(60, 900), (3000, 40), (4000, 700)])
def test_sparse_and_tall_data_are_certified_on_the_original_rows(solver, n, p):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.1))
    Y = X[:, :4] @ rng.standard_normal((4, 2)) + rng.standard_normal((n, 2))
    settings = {"mu": 0.05, "lam": 0.01, "eta": 0.1, "beta": 1.05}
    settings["structure"] = gengm.structures.differences(p)
    ours, dense = (gengm.solve(gengm.Problem(x, Y, **settings), solver) for x in (X, X.toarray()))
    plain = sweep.plain_objective(ours.precision, ours.direct_links, X.toarray(), Y, **settings)
    assert_allclose([ours.objective, dense.objective], plain, atol=1e-6, rtol=0)


@pytest.mark.parametrize("rank", [8, 60])
def test_the_active_set_method_meets_the_optimality_conditions(rank):
    rng = np.random.default_rng(rank)
    D = np.cumsum(rng.standard_normal((rank, 40)), axis=1)
    H, g, x = (
        D.T @ D,
        D.T @ rng.standard_normal(rank),
        rng.standard_normal(40) * (np.arange(40) % 2),
    )
    weights = np.r_[0.0, rng.uniform(0.1, 1, 39)]
    model, unbounded = lasso.ActiveSet(H.copy()), (np.full(40, -np.inf), np.full(40, np.inf))
    model.minimise(
        -g, weights, x[::-1].copy(), *unbounded
    )  # It leaves a factor for another support.
    d = model.minimise(g, weights, x, *unbounded)
    slope, on = g + H @ d, x + d != 0
    assert_allclose(slope[on], -weights[on] * np.sign(x + d)[on], atol=1e-6)
    assert (np.abs(slope[~on]) <= weights[~on] + 1e-6).all()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    ("solver", "problem"),
    [
        ("cd", "small.spectra(share=1e-4)"),
        ("scs", "small.spectra(share=1e-4)"),
        ("auto", "cvx.latent(cvx.correlations(700))[0]"),
    ],
)
def test_ctrl_c_ends_a_solve_that_would_go_on(solver, problem):
    code = f"""
import signal, gengm
from tests import cvx, small
signal.signal(signal.SIGINT, signal.default_int_handler)
gengm.solve(cvx.latent()[0] if {solver == "auto"} else small.problem(), {solver!r})
problem = {problem}
try:
    print("started", flush=True)
    gengm.solve(problem, {solver!r}, max_iter=10**9)
except KeyboardInterrupt:
    print("interrupted")
"""
    root = sweep.__file__.removesuffix("tests/sweep.py")
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, cwd=root) as child:
        assert child.stdout.readline() == b"started\n"
        time.sleep(1)
        child.send_signal(signal.SIGINT)
        assert child.communicate()[0].endswith(b"interrupted\n")


def test_solving_twice_gives_the_same_bits():
    first, second = (gengm.solve(small.spectra(share=0.01)) for _ in range(2))
    assert_array_equal(first.direct_links, second.direct_links)


@pytest.mark.parametrize("share", [0.1, 0.01])
def test_newton_steps_on_sparse_groups_leave_the_zeros_of_the_splitting_method(share):
    both = gengm.penalties.L1() + gengm.penalties.Group()
    problem = small.spectra(share=share, lam=0.01, links_penalty=both)
    ours, other = (gengm.solve(problem, solver, 1e-9) for solver in ("newton", "proximal"))
    assert ours.objective == pytest.approx(other.objective, abs=2e-9)
    assert np.array_equal(ours.direct_links != 0, other.direct_links != 0)
