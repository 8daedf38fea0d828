"""What `verify` says that a program really solves, for compiled models and several groups."""

import warnings

import cvxpy as cp
import numpy as np
import pytest

import gengm
from gengm.penalties import L1, Bounds
from tests import small
from tests.cvx import add, correlations, l1

SIZES = 30, 60, 90


def periods(lam=0.1, diagonal=False, smooth=0.1, weights=(0.5, 1.0, 1.5)):
    penalty = L1(diagonal=diagonal)
    covariances = [correlations(6, n, seed) for seed, n in enumerate(SIZES)]
    problems = [
        gengm.Problem.from_moments(S, lam=lam, precision_penalty=penalty) for S in covariances
    ]
    model = gengm.conic.formulate(problems, weights)
    first, second, third = model.precision
    model.terms["smooth"] = smooth * (
        cp.sum_squares(second - first) + cp.sum_squares(third - second)
    )
    return model


@pytest.mark.parametrize(
    ("slips", "words", "factors"),
    [
        ({"lam": 0.05}, "lam is divided by 2", {"lam": 0.5}),
        ({"smooth": 0.37}, "the term 'smooth' is multiplied by 3.7", {"smooth": 3.7}),
        ({"smooth": 0.0}, "the term 'smooth' is left out", {"smooth": 0}),
        ({"weights": None}, "the groups are weighed equally", {"group 0": 2, "group 2": 2 / 3}),
        (
            {"diagonal": True, "smooth": 0.2},
            "the diagonal of the precision is penalised too, and the term 'smooth' is multiplied "
            "by 2",
            {"diagonal": 1, "smooth": 2},
        ),
    ],
)
def test_the_factors_of_several_groups_are_found(slips, words, factors):
    verdict = gengm.verify(periods(), periods(**slips).solve(tol=1e-9).precision)
    assert verdict.slips == (words,)
    usual = dict.fromkeys(["group 0", "group 1", "group 2", "fit", "lam", "smooth"], 1)
    assert verdict.factors == pytest.approx(usual | {"diagonal": 0} | factors, rel=5e-3)


def test_covariances_for_precisions_are_named_beside_a_factor():
    verdict = gengm.verify(periods(), periods(lam=0.2).solve(tol=1e-9).covariance)
    assert verdict.slips == ("lam is multiplied by 2, and precision holds the covariance",)


def test_a_term_of_a_plain_program_is_named_by_its_place():
    def program(gamma):
        K, L = (
            cp.Variable((8, 8), symmetric=True, name="K"),
            cp.Variable((8, 8), PSD=True, name="L"),
        )
        fit = cp.log_det(K - L) - cp.trace(correlations() @ (K - L))
        return cp.Problem(cp.Maximize(fit - 0.1 * l1(K) - gamma * cp.trace(L)))

    verdict = gengm.verify(program(0.3), parts=gengm.solve(program(0.15), tol=1e-9).parts)
    assert verdict.slips == ("term 3 of the objective (counting from 0) is divided by 2",)


def plain_lasso(S, lam, objective):
    K = cp.Variable(S.shape, symmetric=True, name="K")
    edges = 2 * cp.norm1(cp.upper_tri(K))
    return cp.Problem(objective(cp.trace(S @ K) - cp.log_det(K) + lam * edges))


@pytest.mark.parametrize(
    "objective", [lambda cost: cp.Minimize(cost / 2), lambda cost: cp.Maximize(50 * -cost)]
)
def test_a_factor_before_the_whole_objective_hides_no_term(objective):
    theirs = gengm.solve(gengm.Problem.from_moments(correlations(), lam=0.05), tol=1e-12).precision
    verdict = gengm.verify(plain_lasso(correlations(), 0.1, objective), theirs)
    assert verdict.slips == ("term 2 of the objective (counting from 0) is divided by 2",)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_penalised_diagonal_is_found_in_the_units_of_a_plain_program(unit):
    S, lam = unit * correlations(), 0.1 * unit
    slipped = gengm.Problem.from_moments(S, lam=lam, precision_penalty=L1(diagonal=True))
    theirs = gengm.solve(slipped, tol=1e-12).precision
    verdict = gengm.verify(plain_lasso(S, lam, cp.Minimize), theirs)
    assert verdict.factors["diagonal"] == pytest.approx(lam, rel=0.01)


def test_a_penalty_that_leaves_nothing_could_have_any_large_factor():
    theirs = gengm.solve(small.problem(mu=0.3 * 30), tol=1e-10)
    (slip,) = gengm.verify(small.problem(), theirs.precision, theirs.direct_links).slips
    assert slip == "mu is so large that it leaves nothing, as when it is multiplied by n"


@pytest.mark.parametrize("seed", range(6))
def test_a_candidate_that_merely_stopped_early_gets_no_diagnosis(seed):
    problem = small.problem(*small.data(seed=seed))
    with warnings.catch_warnings(action="ignore"):
        early = gengm.solve(problem, "owlqn", max_iter=1)
        rough = periods(smooth=0.1 * (seed + 1)).solve("scs", max_iters=25)
    verdicts = [
        gengm.verify(problem, early.precision, early.direct_links),
        gengm.verify(periods(smooth=0.1 * (seed + 1)), rough.precision),
    ]
    assert [(own.optimal, own.slips, own.factors) for own in verdicts] == 2 * [(False, (), {})]


def test_the_failed_conditions_of_a_compiled_model_are_those_of_the_closed_form():
    S = correlations(6)
    problem = gengm.Problem.from_moments(S, lam=0.1)
    A = gengm.solve(problem.replace(lam=0.3)).precision
    written = gengm.conic.formulate([gengm.Problem.from_moments(S)] * 2)
    written.terms["sparse"] = 0.1 * sum(map(l1, written.precision))
    verdict = gengm.verify(written, [gengm.solve(problem, tol=1e-12).precision, A])
    found, known = verdict.violations.head(3), gengm.verify(problem, A).violations.head(3)
    assert found.group.tolist() == [1, 1, 1]
    assert found.violation.tolist() == pytest.approx(known.violation.tolist(), abs=1e-3)
    assert "precision[1][" in str(verdict)


def test_what_a_constraint_may_be_missed_by_follows_tol():
    model = gengm.conic.formulate(gengm.Problem.from_moments(correlations(), lam=0.1))
    best = add(model, [cp.sum(model.precision, axis=0) == 1]).solve(tol=1e-10)
    rounded = best.precision.round(5)
    assert gengm.verify(model, rounded, tol=1e-3).optimal
    strict = gengm.verify(model, rounded)
    assert "is violated by" in strict.faults[0]
    value = gengm.Problem.from_moments(correlations(), lam=0.1).objective(rounded)
    assert strict.excess == pytest.approx(value - best.objective, abs=1e-6)


def test_a_broken_bound_gets_its_violation_and_the_excess_of_the_nearest_point():
    problem = small.problem(links_penalty=L1() + Bounds(upper=0))
    best = gengm.solve(problem, tol=1e-10)
    T = np.where(best.direct_links == 0, 1e-5, best.direct_links)
    assert gengm.verify(problem, best.precision, T, tol=1e-3).optimal
    verdict = gengm.verify(problem, best.precision, T)
    assert verdict.faults == ("direct_links is out of its bounds by up to 1e-05",)
    assert verdict.excess == pytest.approx(0, abs=1e-9)


def test_a_distance_in_raw_units_is_also_given_on_the_columns_own_scale():
    problem = gengm.Problem.from_moments(correlations() * 1e-6, lam=1e-7)
    verdict = gengm.verify(problem, gengm.solve(problem).precision)
    far = verdict.distance["precision"]
    assert far.scaled == pytest.approx(far.high * 1e-6)
    assert "on the columns' own scale" in str(verdict)


def lasso_program(S):
    K = cp.Variable(S.shape, symmetric=True, name="K")
    return cp.Problem(
        cp.Minimize(cp.trace(S @ K) - cp.log_det(K) + 0.2 * cp.norm1(cp.upper_tri(K)))
    )


@pytest.mark.parametrize("pose", [lasso_program, lambda S: gengm.Problem.from_moments(S, lam=0.1)])
@pytest.mark.parametrize(
    ("factor", "change", "words"),
    [
        (569 / 568, np.array, "the second moments have divisor n − 1"),
        (1.07, np.array, "the second moments are multiplied by 1.07"),
        (1, np.linalg.inv, "holds the covariance"),
        (1, lambda K: K.round(2), "it had not been rounded to 2 decimals"),
    ],
)
def test_a_program_of_one_matrix_gets_the_diagnoses_of_a_problem(pose, factor, change, words):
    S = 0.6 ** np.abs(np.subtract.outer(range(8), range(8)))
    theirs = gengm.solve(gengm.Problem.from_moments(factor * S, lam=0.1), tol=1e-12).precision
    (slip,) = gengm.verify(pose(S), change(theirs)).slips
    assert words in slip
