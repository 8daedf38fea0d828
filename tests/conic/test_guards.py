"""A proof is of the model as it was written, or there is none."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_wine

import gengm
from gengm.certificate.written import Reading
from gengm.compiled import compiler, rewriting
from gengm.expressions import internals
from tests.cvx import add, plain_optimum

WINE = np.corrcoef(load_wine().data.T)[:4, :4]
FOURIER = np.fft.fft(np.eye(4)) / 2


def posed(parts, S=WINE):
    model = gengm.conic.formulate(gengm.Problem.from_moments(S))
    return add(model, parts(model.precision))


def take_any_nuclear_norm_for_real(monkeypatch):
    def new(self, node, is_added, old=rewriting.Rewriter._new):
        if isinstance(node, cp.normNuc):
            return rewriting.nuclear_norm(self(node.args[0]))
        return old(self, node, is_added)

    monkeypatch.setattr(rewriting.Rewriter, "_new", new)


def take_cumsum_for_a_plain_sum(monkeypatch):
    monkeypatch.setitem(internals._KINDS, cp.cumsum, ("weighted sum", {}))


def put_every_power_in_a_cone(monkeypatch):
    monkeypatch.setattr(rewriting, "_needs_power_cones", lambda atom: atom.kind == "power")


def check_nothing(monkeypatch):
    for module in ("compiled.compiler", "conic.formulation"):
        monkeypatch.setattr(f"gengm.{module}.check", lambda *_: None)


def keep_first_values(monkeypatch):
    forms, piece = {}, compiler._Program.piece

    def stale(self, source):
        new, rows = piece(self, source)
        return replace(new, form=forms.setdefault(source.name, new.form)), rows

    monkeypatch.setattr(compiler._Program, "piece", stale)


FALSE_REWRITINGS = {
    "complex nuclear cost": (
        take_any_nuclear_norm_for_real,
        lambda A: [0.5 * cp.normNuc(FOURIER @ A)],
    ),
    "complex nuclear budget": (
        take_any_nuclear_norm_for_real,
        lambda A: [cp.normNuc(A[:2, :2] + 1j * A[2:, :2]) <= 1],
    ),
    "cumsum": (take_cumsum_for_a_plain_sum, lambda A: [0.05 * cp.sum(cp.cumsum(cp.abs(A[0])))]),
    "quadrature": (check_nothing, lambda A: [-cp.von_neumann_entr(A, (1, 1))]),
    "sixth power": (put_every_power_in_a_cone, lambda A: [cp.sum((cp.abs(A[0, 1:]) - 1) ** 6)]),
    "finite set": (check_nothing, lambda A: [cp.FiniteSet(A[0, 2], [-1.0, 0.0])]),
}


@pytest.mark.parametrize("name", FALSE_REWRITINGS)
def test_a_false_rewriting_is_caught_at_the_solve_and_at_a_verdict(name, monkeypatch):
    spoil, parts = FALSE_REWRITINGS[name]
    spoil(monkeypatch)
    named = "^(The term 'own 0'|Added constraint 0 .*) does not compile to what it says"
    for call in (gengm.solve, lambda model: gengm.verify(model, np.eye(4) / 10)):
        with pytest.raises(gengm.Refusal, match=named):
            call(posed(parts))


def perspective(A, a):
    x, s = cp.Variable(3), cp.Variable(nonneg=True)
    return [cp.perspective(a * cp.sum_squares(x), s), x == A[0, 1:], s == A[0, 0]]


@pytest.mark.parametrize(
    "parts", [perspective, lambda A, a: [cp.PowCone3D(A[0, 0], A[1, 1], 3 + A[0, 1], a)]]
)
def test_a_stale_parameter_is_caught_at_the_solve(parts, monkeypatch):
    keep_first_values(monkeypatch)
    a = cp.Parameter(nonneg=True, value=0.9)
    model = posed(lambda A: parts(A, a))
    model.solve()
    a.value = 0.05
    with pytest.raises(gengm.Refusal, match="does not compile to what it says"):
        model.solve()


def test_untouched_cvxpy_refutes_a_false_bound_that_no_point_of_ours_shows(monkeypatch):
    def parts(A):
        return [cp.NonNeg(A[0, 1] + 5)]

    def tighter(self, node, is_added, old=rewriting.Rewriter._new):
        if isinstance(node, cp.NonNeg):  # A domain that the user did not write.
            self.constraints.append(self(node.args[0]) >= 5.5)
        return old(self, node, is_added)

    monkeypatch.setattr(rewriting.Rewriter, "_new", tighter)
    with pytest.raises(RuntimeError, match=r"A proof is false: .* from cvxpy"):
        gengm.cross_check(posed(parts))


def test_the_reference_leaves_the_variables_at_our_solution():
    z = cp.Variable(bounds=[0.2, cp.Parameter(value=1.0)])
    model = posed(lambda A: [A[0, 1] == z])
    table = gengm.cross_check(model, ["cvxpy", "auto"])
    assert list(table.index) == ["cvxpy", "auto"]
    assert table.converged.all()
    assert z.value == model.precision.value[0, 1] == 0.2


def test_a_reference_that_ends_just_outside_a_domain_has_an_objective_that_can_be_compared():
    x = cp.Variable(40, name="x")  # The optimum is 0, where the domain of the power ends.
    program = cp.Problem(cp.Minimize(cp.sum(x**1.5) + np.linspace(1, 2, 40) @ x))
    table = gengm.cross_check(program, ["auto", "cvxpy"])
    assert table.objective["auto"] == pytest.approx(0, abs=1e-6)
    assert table.objective["cvxpy"] > -1e-6  # NaN would not be.


@pytest.mark.parametrize(
    "parts",
    [
        lambda A: [0.5 * cp.normNuc(FOURIER @ A)],
        lambda A: [cp.sum(A**6)],
        lambda A: [cp.sum(cp.maximum(-0.04 * cp.upper_tri(A), 0.6 * cp.upper_tri(A)))],
        lambda A: [cp.power(cp.normNuc(A), 1.5) / 10],
        lambda A: [cp.trace((L := cp.Variable((2, 4, 4), PSD=True))[0]) + cp.norm1(A + L[0])],
    ],
)
def test_a_model_that_was_once_compiled_wrongly_has_its_optimum(parts):
    assert posed(parts).solve().objective == pytest.approx(plain_optimum(WINE, parts), abs=2e-6)


def test_an_atom_outside_its_domain_at_the_answer_is_refused_by_name():
    with pytest.raises(gengm.Refusal, match="The term 'own 0' does not compile to what it says"):
        posed(lambda A: [cp.sum((cp.abs(A[0, 1:]) - 1) ** 3)]).solve()


RAW = np.cov(load_breast_cancer().data[:, [3, 23, 14, 19, 17, 0]].T, bias=True)


def test_a_quadratic_budget_in_raw_units_is_that_of_its_root():
    squared = posed(lambda A: [cp.sum_squares(A) <= 2e-5**2], RAW)
    solution, root = squared.solve(), posed(lambda A: [cp.norm(A, "fro") <= 2e-5], RAW).solve()
    assert solution.objective == pytest.approx(root.objective, abs=2e-6)
    assert np.linalg.norm(solution.precision) <= 2e-5 * (1 + 1e-7)
    assert gengm.verify(squared, root.precision, tol=1e-5).optimal
    assert "is violated by" in gengm.verify(squared, 1.01 * root.precision).faults[0]


def test_a_bound_on_the_eigenvalues_in_raw_units_clips_them():
    S = np.cov(load_breast_cancer().data[:, :10].T, bias=True)
    variances = np.linalg.eigvalsh(S)
    clipped = np.minimum(1 / variances, 2100)
    solution = posed(lambda A: [cp.lambda_max(A) <= 2100], S).solve()
    assert solution.objective == pytest.approx(
        clipped @ variances - np.log(clipped).sum(), abs=2e-6
    )


def test_a_variable_keeps_its_bounds_beside_a_huge_coefficient():
    x = cp.Variable()
    posed(lambda A: [x >= 1, x <= 2, x <= 1e9 * A[0, 0]]).solve()
    assert 1 - 1e-7 <= x.value <= 2 + 1e-7


@pytest.mark.filterwarnings("ignore::gengm.ConvergenceWarning")
def test_with_no_interior_the_exact_optimum_is_never_called_not_optimal():
    A = np.eye(4)
    A[1:, 1:] = np.linalg.inv(WINE[1:, 1:])
    model = posed(lambda A: [cp.sum_squares(A[0, 1:]) <= 0])
    solution, optimum = model.solve(), 4 - np.linalg.slogdet(A)[1]
    assert solution.lower_bound <= optimum <= solution.objective
    assert gengm.verify(model, A).excess_interval[0] == 0


@pytest.mark.parametrize(
    "parts",
    [lambda A: [cp.abs(A[0, 1:]) <= 0], lambda A: [A[0, 1:] <= 0.25, A[0, 1:] >= 0.25]],
)
def test_bounds_that_meet_exactly_are_proved(parts):
    solution = posed(parts).solve()
    lower, upper, _ = gengm.check(solution.proof())
    assert upper - lower <= 1e-6
    assert solution.objective == pytest.approx(plain_optimum(WINE, parts), abs=2e-6)


def test_the_reported_violations_are_those_of_cvxpy():
    model = posed(lambda A: [cp.sum(A) <= 1, cp.sum(cp.upper_tri(A)) >= 50, A[0, 0] >= 0])
    with pytest.warns(gengm.ConvergenceWarning):
        solution = model.solve(time_limit=1e-9)
    assert_allclose(solution.backend.residuals, [rule.violation() for rule in model.constraints])
    assert max(solution.backend.residuals) > 0


def test_a_reading_changes_no_variable():
    z = cp.Variable()
    answer = posed(lambda A: [A[0, 1] == z]).solve().answer
    z.value = 7.0
    assert not Reading(answer.feasible.point).breaches()
    assert z.value == 7


def test_the_proof_of_a_model_in_raw_units_is_within_its_tol():
    S = np.cov(load_breast_cancer().data.T, bias=True)
    W = np.sqrt(np.outer(S.diagonal(), S.diagonal())) * (1 - np.eye(30))
    model = posed(lambda A: [cp.sum(cp.maximum(*(cp.multiply(k * W, A) for k in (-0.02, 0.3))))], S)
    lower, upper, _ = gengm.check(model.solve().proof())
    assert upper - lower <= 1e-6
