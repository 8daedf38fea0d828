import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, MultiTaskLasso

import gengm
from examples import change_the_model as variants
from gengm.conic import formulate, formulate_links, formulate_precision
from gengm.solvers import working_set
from tests import small, sweep


def test_each_term_has_its_value_in_the_units_of_the_data():
    X, Y = small.data()
    X, Y = 100 * X, Y / 50
    problem = small.problem(X, Y, mu=0.6, lam=2e-5, eta=2000)
    model = formulate(problem)
    assert model.solve().converged
    A, T = model.precision.value, model.direct_links.value
    R = np.linalg.inv(A)
    E = Y + X @ T.T @ R
    expected = {
        "log_det": -np.linalg.slogdet(A)[1],
        "fit": np.trace(A @ E.T @ E) / 30,
        "structure": 2000 * np.trace(R @ T @ problem.structure @ T.T) ** 1.3,
        "precision_l1": 2e-5 * (np.abs(A).sum() - np.trace(A)),
        "links_l1": 0.6 * np.abs(T).sum(),
    }
    assert {name: term.value for name, term in model.terms.items()} == pytest.approx(expected, 1e-6)


def test_the_program_is_disciplined_and_has_a_true_power_cone():
    program = formulate(small.problem(beta=1.0001)).program()
    assert program.is_dcp(dpp=True)
    assert program.get_problem_data("CLARABEL")[0]["dims"].p3d == pytest.approx([1 / 1.0001])


@pytest.mark.parametrize("seed", range(25))
def test_the_conic_and_fast_routes_agree_on_random_problems(seed):
    problem = gengm.Problem(**sweep.draw(seed, gentle=True))
    table = gengm.cross_check(problem, ["newton", "cd", "owlqn", "clarabel"])
    assert table.converged.all()
    assert np.ptp(table.objective) <= 1e-6


@pytest.mark.parametrize("solver", ["clarabel", cp.SCS])
def test_a_changed_model_is_certified_and_reports_for_itself(solver):
    model = formulate(small.problem())
    model.constraints.append(cp.sum(model.direct_links) == 1)
    solution = model.solve(solver)
    assert solution.converged
    assert not solution.proved_zero.any()
    assert solution.backend.gap < 1e-6
    assert solution.backend.residuals == pytest.approx([0], abs=1e-7)
    assert solution.direct_links.sum() == pytest.approx(1, abs=1e-5)


def test_deleting_a_term_is_setting_its_penalty_to_zero():
    model = formulate(small.problem())
    del model.terms["structure"]
    solution = model.solve()
    assert solution.converged
    assert solution.objective == pytest.approx(gengm.solve(small.problem(eta=0)).objective)


def test_parts_that_are_not_convex_are_refused_by_name():
    model = formulate(small.problem())
    model.constraints.append(cp.norm1(model.direct_links) >= 1)
    with pytest.raises(ValueError, match="Added constraint 0"):
        model.solve()
    model.terms["reward"] = -cp.sum_squares(model.direct_links)
    with pytest.raises(ValueError, match="'reward' is not convex"):
        model.solve()


def test_an_infeasible_model_does_not_return_an_earlier_answer():
    model = formulate(small.problem())
    model.solve()
    model.constraints += [model.direct_links >= 1, model.direct_links <= 0]
    with pytest.raises(ValueError, match=r"infeasible.*constraint 0 .*constraint 1"):
        model.solve()


def test_a_solver_without_the_cones_is_named():
    with pytest.raises(ValueError, match="SCIPY lacks a cone"):
        formulate(small.problem()).solve("scipy")


def test_the_optimum_solves_both_subproblems():
    problem = small.problem()
    best = gengm.solve(problem, tol=1e-12)
    links = formulate_links(problem, best.precision).solve(tol=1e-11)
    precision = formulate_precision(problem, best.direct_links).solve(tol=1e-11)
    assert_allclose(links.direct_links, best.direct_links, atol=1e-5)
    assert_allclose(precision.precision, best.precision, atol=1e-4)
    assert_allclose([links.objective, precision.objective], best.objective, atol=1e-7)


def test_a_conic_path_agrees_with_the_fast_one():
    problem, mus = small.problem(), [0.9, 0.5, 0.2]
    conic, fast = (gengm.solve_path(problem, mus, solver) for solver in ("clarabel", "auto"))
    assert_allclose([s.objective for s in conic], [s.objective for s in fast], atol=1e-6)


def test_a_working_set_admits_what_it_left_out(monkeypatch):
    monkeypatch.setattr(working_set, "SPARE_OF_MODEL", 8)
    made = gengm.datasets.make_runs(30, 600, 2)
    problem = small.problem(made.X, made.Y, mu=1.2)
    solution = gengm.solve(problem, "clarabel")
    assert solution.n_links == gengm.solve(problem).n_links > 16


class TestVariants:
    X, Y = small.data()

    def test_sign_constraints_give_the_positive_lasso(self):
        y = self.Y[:, 0] + self.X @ [1, 1, -1, 0, 0, 0]
        solution = variants.sign_constrained(gengm.Problem(self.X, y, mu=0.1))
        lasso = Lasso(0.05, positive=True, fit_intercept=False, tol=1e-12).fit(self.X, y)
        assert_allclose(solution.coefficients.ravel(), lasso.coef_, atol=1e-5)
        assert solution.n_links == np.count_nonzero(lasso.coef_)

    def test_bounds_clip_the_links_of_orthogonal_predictors(self):
        X = np.linalg.qr(self.X)[0] * np.sqrt(30)
        problem = gengm.Problem(X, self.Y, mu=0.1, known_precision=np.eye(3))
        free = gengm.solve(problem).direct_links
        assert np.abs(free).max() > 0.2
        assert_allclose(
            variants.bounded(problem, 0.2).direct_links, free.clip(-0.2, 0.2), atol=1e-6
        )

    def test_the_group_penalty_gives_the_multi_task_lasso(self):
        solution = variants.grouped(gengm.Problem(self.X, self.Y, known_precision=np.eye(3)), 0.8)
        lasso = MultiTaskLasso(0.4, fit_intercept=False, tol=1e-12).fit(self.X, self.Y)
        assert_allclose(solution.coefficients, lasso.coef_.T, atol=1e-5)

    def test_a_strong_fused_penalty_merges_the_predictors(self):
        merged = gengm.solve(gengm.Problem(self.X.sum(axis=1), self.Y, mu=6 * 0.02), tol=1e-10)
        solution = variants.fused(gengm.Problem(self.X, self.Y, mu=0.02), 100)
        assert_allclose(solution.direct_links, np.tile(merged.direct_links, 6), atol=1e-4)

    def test_a_penalised_diagonal_adds_to_the_variances(self):
        X, Y = self.X, self.Y
        Syy = Y.T @ Y / 30 + 0.2 * np.eye(3)
        shifted = gengm.Problem.from_moments(Syy, Y.T @ X / 30, X.T @ X / 30, lam=0.2)
        solution = variants.penalised_diagonal(gengm.Problem(X, Y, lam=0.2))
        assert solution.objective == pytest.approx(gengm.solve(shifted).objective, abs=1e-6)
