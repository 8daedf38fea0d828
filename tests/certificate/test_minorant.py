"""Certificates for users' own terms, constraints and variables."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.solvers.solving_chain import SolvingChain
from numpy.testing import assert_allclose

import gengm
from gengm import penalties as pen
from gengm.certificate import minorant
from gengm.conic import formulate, formulate_links, formulate_precision
from gengm.numerics.cones import Cones
from tests import models, small
from tests.cvx import add
from tests.reference import LONG, case, seeded_rows, table

SLACK = 3e-7


def _latent(A, T):
    part = cp.Variable(T.shape)
    return [0.2 * cp.norm1(part), 0.3 * cp.sum(cp.norm(T - part, axis=0))]


def _exponential_cone(A, T):
    t = cp.Variable(T.shape[1])
    return [0.1 * cp.sum(t), cp.ExpCone(3 * T[0], np.ones(T.shape[1]), t)]


# One or more for each cone: zero, nonnegative, second-order, semidefinite, exponential and power.
PARTS = {
    "sum zero": lambda A, T: [cp.sum(T, axis=1) == 0],
    "equal links": lambda A, T: [cp.diff(T, axis=1) == 0],
    "budget": lambda A, T: [cp.sum(cp.abs(T)) <= 0.4],
    "ordered": lambda A, T: [cp.diff(T[0]) >= 0.01],
    "ball": lambda A, T: [cp.norm(T, "fro") <= 0.3],
    "huber": lambda A, T: [cp.sum(cp.huber(T, 0.05))],
    "coupled": lambda A, T: [cp.norm(T[0]) <= 0.2 * A[0, 0]],
    "ceiling": lambda A, T: [A << 0.6 * np.eye(A.shape[0])],
    "spectral": lambda A, T: [0.3 * cp.sigma_max(T), 0.1 * cp.lambda_max(A)],
    "soft maximum": lambda A, T: [0.3 * cp.log_sum_exp(4 * cp.vec(T, order="C"))],
    "entropy": lambda A, T: [-0.2 * cp.sum(cp.entr(cp.diag(A)))],
    "exponential cone": _exponential_cone,
    "bridge": lambda A, T: [0.4 * cp.sum(cp.power(cp.abs(T), 1.37, approx=False))],
    "latent": _latent,
    "linear": lambda A, T: [0.05 * cp.sum(T)],
}


@pytest.mark.parametrize("seed", range(600 if LONG else 30))
def test_no_bound_on_a_changed_model_exceeds_the_plain_optimum(seed):
    rng = np.random.default_rng(seed)
    X, Y = small.data(20, rng.integers(2, 6), rng.integers(1, 4), seed)
    q, parts = Y.shape[1], list(PARTS.values())[seed % len(PARTS)]
    mu, eta, beta = rng.choice([0, 0.2]), rng.choice([0, 0.3]), rng.choice([1, 1.5])
    known = 0.5 * np.eye(q) if rng.random() < 0.2 else None
    problem = small.problem(X, Y, mu=mu, eta=eta, beta=beta, known_precision=known)

    def rest(A, T):
        return [
            *parts(A, T),
            mu * cp.sum(cp.abs(T)),
            0.05 * cp.sum(cp.abs(cp.multiply(1 - np.eye(q), A))),
        ]

    optimum = models.plain_optimum(X, Y, eta, beta, problem.structure, rest, known)
    model = formulate(problem)
    solution = add(model, parts(model.precision, model.direct_links)).solve()
    assert solution.lower_bound - SLACK <= optimum <= solution.objective + SLACK
    # Any point between two feasible ones is feasible, and the other here is a poor one.
    other = gengm.solve(
        small.problem(X, -3 * Y[::-1], known_precision=known, constraints=parts), tol=1e-4
    )
    for share in (1e-4, 0.5):
        A = (1 - share) * solution.precision + share * other.precision
        proof = gengm.certify(
            model, A, (1 - share) * solution.direct_links + share * other.direct_links
        )
        assert -np.inf < proof.lower_bound <= optimum + SLACK <= proof.objective + 2 * SLACK


def reference_model(row):
    X, Y, L = case(row.case)
    model = formulate(gengm.Problem(X, Y, row.mu, row.lam, row.eta, structure=L))
    A, T, mu = model.precision, model.direct_links, row.mu
    l1, group = cp.sum(cp.abs(T)), cp.sum(cp.norm(T, axis=0))
    replaced, parts = {
        "l1": (None, []),
        "group": ("links_l1", [mu * group]),
        "sparse-group": ("links_l1", [mu / 2 * (l1 + group)]),
        "fused": ("links_l1", [mu / 2 * (l1 + cp.sum(cp.abs(cp.diff(T, axis=1))))]),
        "nuclear": ("links_l1", [5 * mu * pen.Nuclear().expression(T)]),
        "sign": (None, [T <= 0]),
        "box": (None, [cp.abs(T) <= 0.1]),
        "sum-zero": (None, [cp.sum(T, axis=1) == 0]),
        "budget": ("links_l1", [l1 <= 3]),
        "mtp2": ("precision_l1", [cp.upper_tri(A) <= 0]),
        "diagonal": ("precision_l1", [row.lam * cp.sum(cp.abs(A))]),
    }[row.model]
    model.terms.pop(replaced, None)
    return add(model, parts)


@pytest.mark.parametrize("number", range(21))
def test_the_reference_models_are_certified(number):
    row = table("cases/models.csv").iloc[number]
    solution = reference_model(row).solve()
    assert solution.lower_bound - 1e-9 <= row.optimum <= solution.objective + row.gap + 1e-8
    lower, upper, _ = gengm.check(solution.proof())
    assert lower - 1e-9 <= row.optimum <= upper + row.gap + 1e-8
    assert upper - lower <= 1e-5


@pytest.mark.parametrize("row", seeded_rows("models.csv"))
def test_the_seeded_models_are_certified(row):
    solution = reference_model(row).solve()
    assert solution.lower_bound - 1e-7 <= row.optimum <= solution.objective + 1e-7
    assert solution.gap <= 1e-6


@pytest.mark.parametrize("idle", [True, False])
def test_a_constraint_on_collinear_spectra_keeps_the_exact_zeros(idle):
    problem = small.spectra(share=0.01, lam=0.01, eta=0.01)
    model = formulate(problem)
    model.constraints.append(model.precision[0, 0] >= 0 if idle else model.direct_links <= 0)
    plain = gengm.solve(
        problem.replace(links_penalty=pen.L1() + pen.Bounds(upper=np.inf if idle else 0)), tol=1e-9
    )
    support = gengm.prove_support(plain)
    for solution in model.solve(), model.solve("clarabel"):
        # Only what the gap decides is asked, and that the zeros are exact.
        lower, upper = solution.enclosure().direct_links
        assert (lower <= plain.direct_links + 1e-3).all()
        assert (plain.direct_links - 1e-3 <= upper).all()
        assert not (support.zero & ((lower > 0) | (upper < 0))).any()
        assert np.count_nonzero(solution.direct_links) <= 2 * plain.n_links


@pytest.mark.parametrize("known", [False, True])
def test_a_changed_model_in_other_units_has_the_same_solution(known):
    X, Y = small.data()
    found = []
    for x, y in (1, 1), (1e4, 1e-4):
        unit = y / x if known else 1 / (x * y)
        settings = {"known_precision": np.eye(3), "lam": 0} if known else {"lam": 0.05 * y**2}
        model = formulate(
            small.problem(x * X, y * Y, mu=0.3 * x * y, eta=0.2 * x**2, beta=1, **settings)
        )
        model.constraints.append(cp.sum(model.direct_links, axis=1) == 0)
        found.append(model.solve().direct_links / unit)
    assert_allclose(*found, atol=1e-4)
    assert ((found[0] == 0) == (found[1] == 0)).all()


def test_a_variable_at_the_edge_of_its_cone_cannot_flatter_the_objective():
    problem = small.problem(mu=1.6, links_penalty=pen.Nuclear())
    model, best = formulate(problem.replace(mu=0.0)), gengm.solve(problem, tol=1e-9)
    model.terms["nuclear"] = 1.6 * pen.Nuclear().expression(model.direct_links)
    assert np.linalg.matrix_rank(best.direct_links, 1e-9) == 1
    assert model.solve().objective == pytest.approx(best.objective, abs=1e-6)


def test_verify_judges_the_changed_model():
    model = formulate(small.problem())
    model.constraints.append(cp.sum(model.direct_links, axis=1) == 0)
    model.terms["ridge"] = cp.sum_squares(model.direct_links)
    solution, plain = pickle.loads(pickle.dumps(model.solve())), gengm.solve(small.problem())
    for posed in model, solution.problem:
        assert gengm.verify(posed, solution.precision, solution.direct_links).optimal
        assert "added constraint 0" in str(gengm.verify(posed, plain.precision, plain.direct_links))
        halved = gengm.verify(posed, solution.precision, solution.direct_links / 2)
        assert halved.excess_interval[0] > 1e-3
    assert gengm.cross_check(model).converged.all()
    assert gengm.plots.convergence(solution).lines


def test_feasibility_is_judged_on_unit_scale():
    for factor in (1e-6, 1, 1e6):
        problem = small.problem(constraints=lambda A, T, f=factor: [f * cp.sum(T) == 0])
        T = np.zeros((3, 6))
        for size, feasible in (1e-9, True), (1e-4, False):
            T[0, 0] = size
            assert np.isfinite(problem.objective(np.eye(3), T)) == feasible


def test_a_negligible_penalty_beside_a_constraint_is_certified():
    tiny, none = (
        gengm.solve(small.problem(*small.data(p=30), mu=mu, constraints=PARTS["sum zero"]))
        for mu in (1e-9, 0.0)
    )
    assert tiny.objective == pytest.approx(none.objective, abs=2e-6)


def test_a_breach_within_the_allowance_earns_the_candidate_nothing():
    problem = small.problem(constraints=lambda A, T: [T[0, 0] == 3])
    best = gengm.solve(problem, tol=1e-9)
    links = best.direct_links.copy()
    links[0, 0] -= 1e-8
    assert small.problem().objective(best.precision, links) < best.lower_bound - 5e-9
    assert gengm.certify(problem, best.precision, links).objective > best.lower_bound - 1e-9


def test_the_bound_holds_for_all_multipliers_within_its_radius():
    answer = gengm.solve(small.problem(constraints=lambda A, T: [cp.sum(T) == 30])).answer
    point, hint = answer.point, answer.hint
    y, b = hint.bound.exact.y, point.model.form.b

    def bound(y, radius):
        exact = replace(hint.bound.exact, y=y, radius=radius)
        (dual,) = minorant._duals(point, exact, hint.prices.residuals, 1.0, [0.0])
        return dual.bound + minorant._least_constant(point.model.form, exact)

    radius = 1e-3 * (b != 0)
    assert bound(y, radius) <= min(bound(y + side * radius, 0 * y) for side in (-1, 1)) + 1e-12


@pytest.mark.parametrize("name", ["fit", "log_det", "structure"])
def test_a_smooth_term_may_be_replaced(name):
    X, Y = small.data()
    model = formulate(small.problem(beta=1))
    model.terms[name] = 2 * model.terms[name]
    solution = model.solve()
    if name == "log_det":  # F(2A, 2T) is twice the plain objective, up to a constant.
        expected = 2 * gengm.solve(small.problem(beta=1)).objective - 6 * np.log(2)
    else:
        twin = (
            small.problem(beta=1, eta=0.4)
            if name == "structure"
            else small.problem(2**0.5 * X, 2**0.5 * Y, beta=1)
        )
        expected = gengm.solve(twin).objective
    assert solution.objective == pytest.approx(expected, abs=3e-6)


def test_both_subproblems_are_certified_with_and_without_changes():
    problem = small.problem()
    best = gengm.solve(problem, tol=1e-12)
    for model in (
        formulate_links(problem, best.precision),
        formulate_precision(problem, best.direct_links),
    ):
        assert model.solve().objective == pytest.approx(best.objective, abs=1e-6)
        assert gengm.verify(model, best.precision, best.direct_links).optimal
        model.terms["more"] = cp.sum_squares(model.precision) + cp.sum_squares(model.direct_links)
        changed = model.solve()
        assert (
            changed.objective
            < gengm.certify(model, best.precision, best.direct_links).objective - 1e-3
        )


def test_the_usual_options_of_cvxpy_work(capfd):
    assert (
        formulate(small.problem())
        .solve("scs", verbose=True, time_limit=60, warm_start=True)
        .converged
    )
    assert "SCS" in capfd.readouterr().out


def test_a_parameter_changes_without_another_compilation(monkeypatch):
    model, weight = formulate(small.problem(mu=0.0)), cp.Parameter(nonneg=True, value=0.5)
    model.terms["links_l1"] = weight * cp.sum(cp.abs(model.direct_links))
    first = model.solve()
    monkeypatch.setattr(SolvingChain, "apply", None)  # What compiles a program.
    weight.value = 0.2
    second = model.solve()
    monkeypatch.undo()
    for solution, mu in (first, 0.5), (second, 0.2):
        assert solution.objective == pytest.approx(
            gengm.solve(small.problem(mu=mu)).objective, abs=1e-6
        )
        assert solution.problem.objective(
            solution.precision, solution.direct_links
        ) == pytest.approx(solution.objective)


def test_a_model_with_no_minimum_is_never_called_solved():
    X, Y = small.data(n=4)
    problem = gengm.Problem(X, Y, mu=0.0, lam=0.1, constraints=lambda A, T: [cp.sum(T) <= 1])
    with pytest.raises(gengm.Refusal, match="unbounded"):
        gengm.solve(problem)


def test_where_no_proof_can_be_made_the_warning_says_why(monkeypatch):
    monkeypatch.setattr(Cones, "holds", lambda self, s, radius, dual=False: not dual)
    with pytest.warns(
        gengm.ConvergenceWarning, match="No lower bound could be proved: the multipliers"
    ):
        solution = gengm.solve(small.problem(constraints=PARTS["ball"]), "proximal")
    assert "not certified" in repr(solution)
    assert not solution.converged


@pytest.mark.parametrize("atom", ["sum_largest", "dotsort"])
def test_a_term_that_leaves_some_multipliers_no_room_is_certified(atom):
    data = gengm.datasets.make_runs(n=30, p=10, q=2)
    problem = gengm.Problem(data.X, data.Y, mu=0.4, lam=0.05)
    model = gengm.conic.formulate(problem)
    sizes = cp.abs(model.direct_links)
    model.terms["links_l1"] = (  # Both are the ℓ1 penalty in disguise.
        cp.dotsort(sizes, np.full(20, 0.4))
        if atom == "dotsort"
        else 0.4 * cp.sum_largest(sizes, 20)
    )
    solution, plain = model.solve(), gengm.solve(problem, tol=1e-10)
    assert solution.converged
    assert solution.lower_bound <= plain.objective <= solution.objective + 1e-10
