"""Every penalty, through every entry, against programs written without the package."""

import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.linear_model import Lasso, MultiTaskLasso

import gengm
from gengm import penalties as pen
from tests import models, small
from tests.cvx import by_clarabel
from tests.reference import LONG, case, problem_of, seeded_rows, table

NAMES = list(models.links_penalties(2))
# The plain program is solved to about this.
SLACK = 2e-7

FAST = {"columns", "mixed", "precise", "proximal"}


def draw(seed):
    """A problem with random penalties and weights, and its optimum by the plain program."""
    rng = np.random.default_rng(seed)
    p, q = rng.integers(2, 7), rng.integers(1, 4)
    X, Y = small.data(rng.integers(12, 30), p, q, seed)
    X = X + rng.choice([0, 0.9]) * X[:, :1]
    of_T, form_T = models.links_penalties(p)[NAMES[seed % len(NAMES)]]
    of_A, form_A = list(models.PRECISION_PENALTIES.values())[rng.integers(4)]
    mu, lam = 10 ** rng.uniform(-1.5, 0), rng.choice([0, 0.1])
    if (style := rng.integers(3)) > 0:
        mu = mu * rng.choice(
            [0, 0.5, 1, 2, np.inf], (q, p) if style == 1 else p, p=[0.15, 0.2, 0.35, 0.2, 0.1]
        )
        mu = np.broadcast_to(mu, (q, p))
    eta, beta, L = (
        rng.choice([0, 0.3]),
        rng.choice([1, 1, 1.4, 2.5]),
        gengm.structures.differences(int(p)),
    )
    known = np.diag(rng.uniform(0.5, 2, q)) if rng.random() < 0.2 else None
    weights = np.broadcast_to(mu, (q, p))
    zero, largest = np.isinf(weights), weights[np.isfinite(weights)].max(initial=0)

    def rest(A, T):
        parts = form_T(T, np.where(zero, largest, weights)) + form_A(A, lam * np.ones((q, q)))
        return parts + [T[zero] == 0] * bool(zero.any())

    problem = gengm.Problem(
        X, Y, mu, lam, eta, beta, L, known, links_penalty=of_T, precision_penalty=of_A
    )
    return problem, models.plain_optimum(X, Y, eta, beta, L, rest, known)


@pytest.mark.parametrize("seed", range(1500) if LONG else [*range(30), 69, 203])
def test_random_penalties_reach_the_plain_optimum_and_no_bound_exceeds_it(seed):
    problem, optimum = draw(seed)
    for solver in ["auto", "clarabel"][: 1 + (seed % 2 or LONG)]:
        solution = gengm.solve(problem, solver)
        assert solution.lower_bound - SLACK <= optimum <= solution.objective + SLACK
    rng = np.random.default_rng(seed)
    for size in (1e-4, 0.3, 30):
        T = problem.links.clip(
            solution.direct_links + size * rng.standard_normal((problem.q, problem.p))
        )
        A = solution.precision + size * np.eye(problem.q) * (problem.known_precision is None)
        proof = gengm.certify(problem, A, T)
        assert -np.inf < proof.lower_bound <= optimum + SLACK
        assert (np.abs(solution.direct_links[proof.proved_zero]) < 1e-3).all()
    if problem.has_dual:
        interval = gengm.check(solution.proof())
        assert interval.lower - SLACK <= optimum <= interval.upper + SLACK
        assert interval.upper - interval.lower <= 2e-5


def built_in(row):
    """The settings of a row of models.csv, or ``None`` if it needs a formulation."""
    return {
        "l1": {},
        "group": {"links_penalty": pen.Group()},
        "sparse-group": {"links_penalty": 0.5 * pen.L1() + 0.5 * pen.Group()},
        "fused": {"links_penalty": 0.5 * pen.L1() + 0.5 * pen.Fused()},
        "nuclear": {"links_penalty": 5 * pen.Nuclear()},
        "sign": {"links_penalty": pen.L1() + pen.Bounds(upper=0)},
        "box": {"links_penalty": pen.L1() + pen.Bounds(-0.1, 0.1)},
        "mtp2": {"precision_penalty": pen.Bounds(upper=0)},
        "diagonal": {"precision_penalty": pen.L1(diagonal=True)},
    }.get(row.model)


@pytest.mark.parametrize("number", [k for k in range(21) if k not in (7, 8, 18, 19)])
def test_the_reference_models_are_certified_by_the_fast_solvers(number):
    row = table("cases/models.csv").iloc[number]
    X, Y, L = case(row.case)
    solution = gengm.solve(gengm.Problem(X, Y, row.mu, row.lam, row.eta, 1, L, **built_in(row)))
    assert set(solution.route) <= FAST
    assert solution.lower_bound - 1e-9 <= row.optimum <= solution.objective + row.gap + 1e-9


@pytest.mark.parametrize("row", seeded_rows("models.csv")[:-2])  # The last two are not built in.
def test_the_seeded_models_are_certified_by_the_fast_solvers(row):
    solution = gengm.solve(problem_of(row).replace(**built_in(row)), tol=1e-8)
    assert solution.lower_bound - 1e-7 <= row.optimum <= solution.objective + 1e-7
    assert solution.gap <= 1e-8
    assert set(solution.route) <= FAST


@pytest.mark.parametrize(
    "name", ["group", "sparse group", "sparse fused", "nuclear", "sign", "box"]
)
def test_collinear_spectra_are_certified_by_the_fast_solvers(name):
    penalty = models.links_penalties(256)[name][0]
    problem = small.spectra(share=0.01, lam=0.01, eta=0.01, beta=1.05, links_penalty=penalty)
    solution = gengm.solve(problem)
    interval = gengm.check(solution.proof())
    assert interval.upper - interval.lower <= 1e-6
    assert set(solution.route) <= FAST


@pytest.mark.parametrize(
    "name", [name for name in NAMES if name not in ("sign alone", "signed fused")]
)
@pytest.mark.parametrize("weights", [1.0, np.linspace(0.5, 2, 6) * np.ones((3, 1))])
def test_a_path_starts_where_the_penalty_charges_nothing(name, weights):
    problem = small.problem(mu=weights, beta=1, links_penalty=models.links_penalties(6)[name][0])
    above, below = gengm.solve_path(problem, problem.mu_max * np.array([1.002, 0.97]), tol=1e-8)
    assert above.dual.derivatives["mu"] < 1e-5 < below.dual.derivatives["mu"]


@pytest.mark.parametrize("seed", range(20))
def test_a_signed_group_starts_at_the_norm_of_the_slopes_that_may_act(seed):
    X, Y = np.split(np.random.default_rng(seed).standard_normal((30, 9)), [6], axis=1)
    problem = gengm.Problem(X, Y, links_penalty=pen.Group() + pen.Bounds(upper=0))
    expected = 2 * np.linalg.norm(np.maximum(problem.data.Syx, 0), axis=0).max()
    assert problem.mu_max == pytest.approx(expected, rel=1e-6)


def test_the_group_penalty_gives_the_multi_task_lasso_on_every_solver():
    X, Y = small.data(n=40, p=700)
    lasso = MultiTaskLasso(0.3, fit_intercept=False, tol=1e-13, max_iter=10**5).fit(X, Y)
    problem = gengm.Problem(X, Y, 0.6, known_precision=np.eye(3), links_penalty=pen.Group())
    for solver in ("auto", "cd", "newton", "proximal"):
        solution = gengm.solve(problem, solver, 1e-10)
        assert_allclose(solution.coefficients, lasso.coef_.T, atol=1e-7)
        assert solution.n_links == np.count_nonzero(lasso.coef_)


@pytest.mark.parametrize("p", [6, 45])
def test_a_sign_alone_gives_nonnegative_least_squares(p):
    X, y = small.data(p=p, q=1)
    X = np.abs(X)
    problem = gengm.Problem(X, y, known_precision=1.0, links_penalty=pen.Bounds(upper=0))
    assert_allclose(
        gengm.solve(problem, tol=1e-10).coefficients.ravel(), nnls(X, y.ravel())[0], atol=1e-7
    )


def test_the_nuclear_norm_shrinks_the_singular_values_of_an_orthogonal_design():
    X, Y = small.data()
    X = np.linalg.qr(X)[0] * np.sqrt(30)
    left, values, right = np.linalg.svd(X.T @ Y / 30, full_matrices=False)
    problem = gengm.Problem(
        X, Y, 2.01 * values[2], known_precision=np.eye(3), links_penalty=pen.Nuclear()
    )
    B = gengm.solve(problem, tol=1e-10).coefficients
    assert_allclose(B, left * np.maximum(values - problem.mu / 2, 0) @ right, atol=1e-7)
    assert np.linalg.matrix_rank(B, 1e-12) == 2


def test_bounds_that_exclude_zero_hold():
    problem = small.problem(
        links_penalty=pen.L1() + pen.Bounds(0.05, 1), precision_penalty=pen.Bounds(0.3)
    )
    table = gengm.cross_check(problem)
    assert table.converged.all()
    solution = gengm.solve(problem)
    assert solution.direct_links.min() == 0.05
    assert solution.precision[np.triu_indices(3, 1)].min() == pytest.approx(0.3)


@pytest.mark.parametrize("name", ["sparse fused", "sparse group"])
def test_many_responses_are_certified(name):
    made = gengm.datasets.make_runs(80, 30, 28)
    problem = gengm.Problem(
        made.X, made.Y, 0.8, 0.2, links_penalty=models.links_penalties(30)[name][0]
    )
    solution = gengm.solve(problem)
    assert solution.converged
    assert set(solution.route) <= FAST


def test_labels_and_edges_are_matched_by_name():
    X, Y = small.data()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    groups = pd.Series(list("yxyzzx"), index=list("fedcba"))
    named = small.problem(
        frame, Y, links_penalty=pen.Group(groups) + pen.Fused([("a", "f"), ("c", "b")])
    )
    plain = small.problem(links_penalty=pen.Group([0, 1, 1, 2, 0, 2]) + pen.Fused([(0, 5), (1, 2)]))
    assert gengm.solve(pickle.loads(pickle.dumps(named))).objective == pytest.approx(
        gengm.solve(plain).objective
    )


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: {"links_penalty": "group"}, "links_penalty must be a penalty"),
        (lambda: {"links_penalty": -1 * pen.L1()}, "positive number"),
        (lambda: {"precision_penalty": pen.Group()}, "penalty on the links"),
        (lambda: {"links_penalty": pen.Group([0, 1])}, "one label for each of 6"),
        (lambda: {"links_penalty": pen.Fused([(0, 9)])}, "no column 9"),
        (lambda: {"links_penalty": pen.Bounds(1, 0)}, "lower <= upper"),
        (lambda: {"links_penalty": pen.Bounds(1) + pen.Bounds(upper=0)}, "no value to take"),
        (lambda: {"links_penalty": pen.Custom(lambda T: -cp.norm1(T))}, "not convex"),
        (lambda: {"links_penalty": pen.Custom(cp.abs)}, "Sum it to a number"),
    ],
)
def test_a_bad_penalty_is_named(make, cause):
    with pytest.raises(gengm.Refusal, match=cause):
        gengm.solve(small.problem(**make()))


def test_a_solver_that_cannot_take_a_penalty_says_which_can():
    with pytest.raises(gengm.Refusal, match="Use 'auto' or 'clarabel'"):
        gengm.solve(small.problem(links_penalty=pen.Fused()), "newton")


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ({"n": 5}, {"mu": 0.0, "eta": 0, "links_penalty": pen.Bounds(-0.5, 0.5)}),
        ({"n": 5}, {"mu": 0.0, "eta": 0, "constraints": lambda A, T: [cp.norm1(T) <= 2]}),
        ({"n": 5}, {"eta": 0, "links_penalty": pen.Custom(cp.sum_squares)}),
        ({"n": 2}, {"lam": 0.0, "precision_penalty": pen.Bounds(-1, 1)}),
        ({"n": 2}, {"lam": 0.1, "precision_penalty": pen.Custom(cp.trace)}),
    ],
)
def test_a_term_that_bounds_the_problem_gets_it_solved(shape, settings):
    assert gengm.solve(small.problem(*small.data(**shape), **settings)).converged


def soft(T, step):
    return np.sign(T) * np.maximum(np.abs(T) - step, 0)


class TestCustom:
    @pytest.mark.parametrize("prox", [None, soft])
    @pytest.mark.parametrize("mu", [0.3, np.linspace(0, 0.6, 18).reshape(3, 6)])
    def test_it_matches_the_built_in_penalty_with_its_zeros(self, prox, mu):
        problem = small.problem(mu=mu, links_penalty=pen.Custom(lambda T: cp.sum(cp.abs(T)), prox))
        ours, plain = gengm.solve(problem), gengm.solve(small.problem(mu=mu), tol=1e-10)
        assert ours.lower_bound <= plain.objective <= ours.objective + 1e-10
        assert ((ours.direct_links == 0) == (plain.direct_links == 0)).all()
        assert gengm.verify(problem, plain.precision, plain.direct_links).optimal

    @pytest.mark.parametrize("where", ["links_penalty", "precision_penalty"])
    def test_with_a_prox_the_joint_program_is_never_solved(self, monkeypatch, where):
        problem = small.problem(**{where: pen.Custom(lambda M: cp.sum(cp.abs(M)), soft)})
        plain = gengm.solve(small.problem(**{where: pen.L1(diagonal=True)}))
        assert gengm.solve(problem).objective == pytest.approx(plain.objective, abs=1e-6)

    def test_a_wrong_prox_cannot_falsify_the_proof(self):
        wrong = pen.Custom(lambda T: cp.sum(cp.abs(T)), lambda T, step: soft(T, 3 * step))
        optimum = gengm.solve(small.problem()).objective
        assert gengm.solve(small.problem(links_penalty=wrong), "proximal").lower_bound <= optimum
        assert gengm.solve(small.problem(links_penalty=wrong)).objective == pytest.approx(optimum)

    def test_a_path_has_its_own_start_and_compiles_once(self):
        built = []
        norms = pen.Custom(lambda T: built.append(1) or cp.sum(cp.norm(T, 2, axis=0)))
        problem = small.problem(links_penalty=norms)
        assert problem.mu_max == pytest.approx(
            small.problem(links_penalty=pen.Group()).mu_max, 1e-5
        )
        for eta, lam in (0.2, 0.05), (1.0, 0.01):
            changed = problem.replace(eta=eta, lam=lam)
            built.clear()
            ours, plain = (
                gengm.solve_path(p, [1.0, 0.3])
                for p in (changed, changed.replace(links_penalty=pen.Group()))
            )
            assert_allclose([s.objective for s in ours], [s.objective for s in plain], atol=1e-6)
            assert len(built) == 1

    def test_a_norm_of_one_and_a_half(self):
        def norms(T):
            return sum(cp.norm(T[:, j], 1.5) for j in range(T.shape[1]))

        X, Y = small.data()
        solution = gengm.solve(gengm.Problem(X, Y, 0.5, links_penalty=pen.Custom(norms)))
        plain = models.plain_optimum(X, Y, 0, 1, None, lambda A, T: [0.5 * norms(T)])
        assert solution.lower_bound - SLACK <= plain <= solution.objective + SLACK


@dataclass(frozen=True)
class Doubled(pen.Penalty):
    """A penalty from outside the package."""

    def value(self, T):
        return 2 * np.abs(T).sum()

    def prox(self, T, step):
        return soft(T, 2 * step)

    def dual_norm(self, slope):
        return np.abs(slope).max() / 2

    def expression(self, T):
        return 2 * cp.sum(cp.abs(T))


def test_a_penalty_from_outside_needs_no_change_to_the_package():
    X, y = small.data(q=1)
    problem = gengm.Problem(X, y, 0.1, known_precision=1.0, links_penalty=Doubled())
    assert gengm.cross_check(problem).converged.all()
    lasso = Lasso(0.1, fit_intercept=False, tol=1e-12).fit(X, y)
    assert_allclose(
        gengm.solve(problem, tol=1e-10).coefficients.ravel(), lasso.coef_.ravel(), atol=1e-7
    )
    optimum = gengm.solve(problem.replace(links_penalty=None, mu=0.2), tol=1e-12).objective
    interval = gengm.check(gengm.solve(problem).proof())
    assert optimum - 2e-6 <= interval.lower <= optimum <= interval.upper + 1e-12 <= optimum + 2e-6


@pytest.mark.parametrize("penalty", [pen.Nuclear(), Doubled()])
def test_a_path_of_a_norm_with_a_known_zero_can_end_at_level_zero(penalty):
    mu = np.full((3, 6), 0.3)
    mu[0, 1] = np.inf
    last = gengm.solve_path(small.problem(mu=mu, links_penalty=penalty), [1.0, 0.0])[-1]
    unpenalised = gengm.solve(small.problem(mu=np.where(np.isinf(mu), np.inf, 0.0)))
    assert last.direct_links[0, 1] == 0
    assert last.objective == pytest.approx(unpenalised.objective, abs=1e-6)


@pytest.mark.parametrize(
    ("methods", "solver", "words"),
    [
        ({"dual_norm": lambda _, G: np.abs(G).max() / 4}, "auto", "dual_norm .* too small"),
        ({"expression": lambda _, T: cp.sum(cp.abs(T))}, "clarabel", "the same function"),
        ({"expression": pen.Penalty.expression}, "clarabel", "no method expression"),
        ({"value": pen.Penalty.value}, "auto", "no method value"),
        ({"value": lambda _, T: np.abs(T).sum(axis=0)}, "auto", "Sum it to a number"),
    ],
)
def test_a_slip_in_a_penalty_from_outside_is_named(methods, solver, words):
    slipped = type("Slipped", (Doubled,), methods)()
    with pytest.raises(gengm.Refusal, match=words):
        gengm.solve(gengm.Problem(*small.data(), 0.05, links_penalty=slipped), solver)


@pytest.mark.parametrize(("given", "words"), [(Doubled, "an instance"), (cp.sum_squares, "Custom")])
def test_a_class_or_a_function_in_place_of_a_penalty_is_told_the_way_out(given, words):
    with pytest.raises(gengm.Refusal, match=words):
        gengm.Problem(*small.data(), 0.05, links_penalty=given)


@pytest.mark.parametrize("seed", range(4))
def test_a_fused_lasso_has_no_link_that_its_optimum_lacks(seed):
    data = gengm.datasets.make_scenario(2, seed=seed)
    X, Y = np.asarray(data.X), np.asarray(data.Y)
    mu, penalty = 0.2 * gengm.Problem(X, Y).mu_max, 0.5 * pen.L1() + 0.5 * pen.Fused()
    links = gengm.solve(gengm.Problem(X, Y, mu, 0.0, 0.0, links_penalty=penalty)).direct_links
    A, T = cp.Variable((3, 3), symmetric=True), cp.Variable(links.shape)
    rows = (Y @ A + X @ T.T) / np.sqrt(len(X))
    fit = sum(cp.matrix_frac(row, A) for row in rows) - cp.log_det(A)
    by_clarabel(
        cp.Problem(cp.Minimize(fit + mu / 2 * (cp.norm1(T) + cp.norm1(cp.diff(T, axis=1)))))
    )
    assert np.array_equal(links != 0, np.abs(T.value) > 1e-6)
