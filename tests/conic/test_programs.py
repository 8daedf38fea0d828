"""Plain CVXPY programs: their optima, their proofs, and what CVXPY's users expect of a solve."""

import runpy
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import gengm
import gengm.conic
from tests.cvx import by_clarabel, correlations, l1, published_program
from tests.reference import LONG, shared, table

S = correlations(5)
FROZEN = Path(__file__).parents[1] / "certificate" / "proof-format-3.npz"


def lasso(weight=1.0, level=0.1, S=S):
    """The graphical lasso as a log-likelihood to maximise, with its variable."""
    A = cp.Variable(S.shape, symmetric=True, name="A")
    fit = cp.log_det(A) - cp.trace(S @ A)
    return cp.Problem(cp.Maximize(weight * fit - weight * level * l1(A))), A


def two_weights():
    A, B = (cp.Variable((5, 5), symmetric=True) for _ in range(2))
    fit = 3 * (cp.trace(S @ A) - cp.log_det(A)) + cp.trace(B) - cp.log_det(2 * B + np.eye(5)) / 2
    return cp.Problem(cp.Minimize(fit + 0.2 * cp.norm1(A - B)))


def with_links():
    A, T = cp.Variable((2, 2), symmetric=True), cp.Variable((2, 3))
    fit = cp.trace(S[:2, :2] @ A) + 2 * cp.trace(T @ S[2:, :2]) - cp.log_det(A)
    fit += cp.matrix_frac(T @ np.linalg.cholesky(S[2:, 2:]), A)
    return cp.Problem(cp.Minimize(7 * fit + cp.norm1(T)))


def hermitian():
    fourier = np.fft.fft(np.eye(5)) / np.sqrt(5)
    H, A = fourier @ S @ fourier.conj().T, cp.Variable((5, 5), hermitian=True)
    fit = cp.real(cp.trace(H @ A)) - cp.log_det(A)
    return cp.Problem(cp.Minimize(fit + 0.1 * cp.sum(cp.abs(A))))


def least_ellipse():
    points = np.random.default_rng(0).standard_normal((2, 12))
    A, b = cp.Variable((2, 2), PSD=True), cp.Variable((2, 1))
    return cp.Problem(cp.Maximize(cp.log_det(A)), [cp.norm(A @ points + b, axis=0) <= 1])


def no_likelihood():
    A = cp.Variable((5, 5), symmetric=True)
    loss = cp.sum_squares(A @ np.linalg.cholesky(S)) / 2 - cp.trace(A)
    return cp.Problem(cp.Minimize(loss + 0.1 * l1(A)), [A >> 0.1 * np.eye(5)])


def tilted():
    A = cp.Variable((5, 5), symmetric=True)
    edges = cp.upper_tri(A)
    cost = cp.trace(S @ A) - cp.log_det(A) + cp.sum(cp.maximum(-0.05 * edges, 0.4 * edges))
    return cp.Problem(cp.Minimize(cost))


OWN = [two_weights, with_links, hermitian, least_ellipse, no_likelihood, tilted]


def assert_proved(program, optimum, accuracy):
    """The solve and its saved proof both hold ``optimum``, which is known to this ``accuracy``."""
    solution = gengm.solve(program)
    assert program.status == cp.OPTIMAL
    assert program.value == solution.objective
    lower, upper, _ = gengm.check(solution.proof())
    for low, high in (solution.lower_bound, solution.upper_bound), (lower, upper):
        assert low - accuracy <= optimum <= high + accuracy
        assert high - low <= solution.tolerance
    return solution


@pytest.mark.parametrize("build", OWN)
def test_a_program_gets_the_optimum_of_clarabel_with_a_saved_proof(build):
    assert_proved(build(), by_clarabel(build()), 1e-7)


@pytest.mark.parametrize("number", range(24 if LONG else 12))
def test_a_program_of_the_reference_table_is_at_its_optimum(number):
    row, module = (
        table("cases/programs.csv").iloc[number],
        runpy.run_path(str(shared("cases/programs.py"))),
    )
    program = module["PROGRAMS"][row.program](module["rows"](row["size"]))
    assert_proved(program, row.optimum, 1e-6 + 1e-8 * abs(row.optimum))


@pytest.mark.parametrize("number", range(27 if LONG else 14))
def test_the_plain_form_of_a_published_model_is_at_its_optimum(number):
    row = table("cases/published.csv").iloc[number]
    assert_proved(published_program(row.model, row["size"]), row.optimum, 1e-6)


@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e4])
@pytest.mark.parametrize("weight", [1.0, 1257.0])
def test_neither_units_nor_a_factor_on_the_likelihood_change_the_graph(weight, unit):
    built_in = gengm.solve(gengm.Problem.from_moments(S, lam=0.1), tol=1e-12).precision
    program, A = lasso(weight, 0.1 * unit**2, S * unit**2)
    solution = gengm.solve(program, tol=1e-9)
    assert solution.route == ("relaxed",)
    assert solution.tolerance == pytest.approx(1e-9 * weight)
    np.testing.assert_allclose(A.value * unit**2, built_in, atol=1e-4)
    assert ((A.value == 0) == (built_in == 0)).all()


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_laplacian_is_found_in_raw_units(unit):
    def program(S):
        W = cp.Variable((5, 5), symmetric=True)
        laplacian = cp.diag(cp.sum(W, axis=1)) - W
        cost = cp.trace(S @ laplacian) - cp.log_det(laplacian + 1 / 5)
        return cp.Problem(cp.Minimize(cost), [W >= 0, cp.diag(W) == 0])

    # Four eigenvalues follow the unit, and the fifth stays 1.
    assert_proved(program(S * unit**2), by_clarabel(program(S)) + 4 * np.log(unit**2), 1e-7)


def test_a_laplacian_by_constraints_is_told_that_its_units_stand_in_the_way():
    model = gengm.conic.formulate(gengm.Problem.from_moments(S * 1e9))
    laplacian = model.precision - 1 / 5
    model.constraints += [cp.sum(laplacian, axis=0) == 0, cp.upper_tri(laplacian) <= 0]
    with pytest.warns(gengm.ConvergenceWarning, match="Rounding alone .* Standardise"):
        assert not model.solve().converged


def test_a_formulation_whose_likelihood_is_scaled_keeps_its_zeros_and_limits():
    model = gengm.conic.formulate(gengm.Problem.from_moments(S))
    model.terms["log_det"] *= 1000
    model.terms["fit"] *= 1000
    model.terms["sparse"] = 100 * l1(model.precision)
    solution = model.solve(tol=1e-9)
    plain = gengm.solve(gengm.Problem.from_moments(S, lam=0.1), tol=1e-12)
    assert ((solution.precision == 0) == (plain.precision == 0)).all()
    lower, upper = solution.enclosure().precision
    assert (lower - 1e-5 <= plain.precision).all()
    assert (plain.precision <= upper + 1e-5).all()
    assert (upper - lower).max() < 1e-2


def test_the_method_leaves_a_value_a_status_and_the_solution():
    program, A = lasso()
    assert program.solve(method="gengm") == program.value
    assert program.value == pytest.approx(program.objective.value, abs=1e-6)
    assert program.status == cp.OPTIMAL
    edges = np.count_nonzero(np.triu(A.value, 1))
    assert f"A: {edges} edges" in str(program.solver_stats.extra_stats)


def test_the_dual_values_are_those_of_the_optimality_conditions():
    A = cp.Variable((5, 5), symmetric=True)
    signs = cp.upper_tri(A) <= 0
    gengm.solve(cp.Problem(cp.Minimize(cp.trace(S @ A) - cp.log_det(A)), [signs]), tol=1e-10)
    slack = 2 * (np.linalg.inv(A.value) - S)[np.triu_indices(5, 1)]
    assert slack.max() > 0.1
    np.testing.assert_allclose(signs.dual_value.ravel(), slack, atol=1e-4)

    model = gengm.conic.formulate(gengm.Problem.from_moments(S))
    model.constraints.append(cp.upper_tri(model.precision) <= 0)
    model.solve(tol=1e-10)
    np.testing.assert_allclose(model.constraints[-1].dual_value.ravel(), slack, atol=1e-4)


def test_a_parameter_may_change():
    level = cp.Parameter(nonneg=True, value=0.3)
    program, _ = lasso(level=level)
    for level.value in 0.3, 0.05:
        program.solve(method="gengm")
        built_in = gengm.solve(gengm.Problem.from_moments(S, lam=level.value))
        assert program.value == pytest.approx(-built_in.objective, abs=2e-6)


def test_the_last_point_is_a_warm_start():
    program = two_weights()
    program.solve(method="gengm", tol=1e-10)
    program.solve(method="gengm", max_iter=1)
    assert program.status == cp.OPTIMAL
    with pytest.warns(gengm.ConvergenceWarning):
        program.solve(method="gengm", max_iter=1, warm_start=False)
    assert program.status != cp.OPTIMAL


def test_a_parameter_may_weigh_the_likelihood():
    weight, A = cp.Parameter(nonneg=True), cp.Variable((5, 5), symmetric=True)
    program = cp.Problem(cp.Minimize(cp.trace(S @ A) - weight * cp.log_det(A)))
    for weight.value in 1.0, 30.0:
        program.solve(method="gengm", tol=1e-10)
        np.testing.assert_allclose(A.value / weight.value, np.linalg.inv(S), atol=1e-3)


@pytest.mark.parametrize("sense", [cp.Minimize, cp.Maximize])
def test_a_program_with_no_optimum_sets_its_status_as_cvxpy_does(sense):
    A, sign = cp.Variable((3, 3), symmetric=True), 1 if sense is cp.Minimize else -1
    objective = sense(-sign * cp.log_det(A))
    infeasible, unbounded = cp.Problem(objective, [A[0, 0] <= -1]), cp.Problem(objective)
    assert infeasible.solve(method="gengm") == sign * np.inf
    assert infeasible.status == cp.INFEASIBLE
    assert unbounded.solve(method="gengm") == -sign * np.inf
    assert unbounded.status == cp.UNBOUNDED
    assert A.value is None
    with pytest.raises(gengm.Refusal):
        gengm.solve(infeasible)


def test_the_status_is_not_optimal_without_a_proof():
    program = two_weights()
    with pytest.warns(gengm.ConvergenceWarning):
        program.solve(method="gengm", tol=1e-12, max_iter=1)
    assert program.status == cp.USER_LIMIT


def test_what_is_not_convex_is_cvxpys_own_error():
    A = cp.Variable((3, 3), symmetric=True)
    with pytest.raises(cp.DCPError, match="Term 1 of the objective"):
        cp.Problem(cp.Minimize(cp.trace(A) + cp.log_det(A))).solve(method="gengm")


@pytest.mark.parametrize("build", OWN)
def test_verify_judges_what_another_solver_left_and_leaves_it_there(build):
    program = build()
    by_clarabel(program)
    before = [variable.value.copy() for variable in program.variables()]
    assert gengm.verify(program, tol=1e-5).optimal
    assert gengm.certify(program).gap < 1e-5
    for variable, value in zip(program.variables(), before, strict=True):
        assert (variable.value == value).all()


def test_the_shortfall_of_a_poor_point_is_proved():
    program, A = lasso()
    best, A.value = by_clarabel(program), np.eye(5)
    verdict = gengm.verify(program)
    assert not verdict.optimal
    assert verdict.objective == pytest.approx(-5)
    assert verdict.excess_interval == pytest.approx((best + 5, best + 5), abs=1e-6)
    assert "falls short of the optimum" in str(verdict)
    assert gengm.check(verdict.proof())[:2] == pytest.approx((-5, best), abs=1e-6)
    assert gengm.certify(program).gap == pytest.approx(best + 5, abs=1e-6)


def test_a_point_outside_the_domain_or_a_constraint_is_named():
    program, A = lasso()
    with pytest.raises(gengm.Refusal, match="A has no value"):
        gengm.verify(program)
    A.value = -np.eye(5)
    assert "log_det" in gengm.verify(program).faults[0]
    A.value = np.eye(5)
    capped = cp.Problem(program.objective, [cp.trace(A) <= 4])
    assert gengm.verify(capped).faults[0].startswith("constraint 0")


@pytest.mark.parametrize("build", [two_weights, hermitian, no_likelihood])
def test_cross_check_holds_a_program_against_untouched_cvxpy(build):
    rows = gengm.cross_check(build())
    assert list(rows.index) == ["auto", "clarabel", "cvxpy"]
    assert rows.converged.all()
    assert np.ptp(rows.objective) < 1e-5


def test_the_frozen_proof_of_format_3_opens():
    lower, upper, _ = gengm.check(FROZEN)
    assert lower - 1e-6 <= by_clarabel(lasso(40.0)[0]) <= upper + 1e-6 < lower + 2e-6
