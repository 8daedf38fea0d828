from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import gengm
from gengm.verification import cross
from tests import small
from tests.reference import case, problem_of, shared, table


def optimum(problem):
    solution = gengm.solve(problem, tol=1e-11)
    return solution.precision, solution.direct_links


@pytest.mark.parametrize("number", range(5))
def test_the_excess_of_other_programs_is_reproduced(number):
    row = table("peer-estimates/index.csv").iloc[number]
    with np.load(shared(f"peer-estimates/{row.estimate}.npz")) as saved:
        verdict = gengm.verify(problem_of(row), saved["precision"], saved["direct_links"])
    low, high = verdict.excess_interval
    assert verdict.excess == pytest.approx(row.excess_over_optimum, rel=5e-4, abs=1e-12)
    assert low <= verdict.excess <= high <= low + 1e-9
    assert verdict.optimal == (row.excess_over_optimum < 1e-6)
    assert not verdict.slips


def test_converters_pose_the_problems_that_the_peers_solved():
    X, Y, L = case("brassica")
    with np.load(shared("peer-estimates/spring-brassica.npz")) as saved:
        problem = gengm.from_spring(X, Y, 0.1395278833931648 / 2, 1.0, L)
        assert gengm.verify(problem, saved["precision"], saved["direct_links"]).optimal
    tight = gengm.solve(gengm.from_mega_cggm(X, Y, lambda_y=0.01, lambda_x=0.4185836501794944))
    assert tight.objective == pytest.approx(4.5057816887, abs=1e-6)  # mega-cggm's optimum.


def test_links_and_conditions_are_named():
    X, Y = small.data()
    problem = small.problem(
        pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(Y, columns=list("uvw"))
    )
    A, T = optimum(problem)
    (lost, flipped), extra = np.argwhere(T)[:2], np.argwhere(T == 0)[0]
    T[*lost], T[*flipped], T[*extra] = 0, -T[*flipped], 3.0
    verdict = gengm.verify(problem, A, T)
    names = [(("uvw"[i], "abcdef"[j]),) for i, j in (lost, extra, flipped)]
    assert [verdict.missing, verdict.spurious, verdict.wrong_sign] == names
    assert not verdict
    assert verdict.excess == pytest.approx(problem.objective(A, T) - gengm.solve(problem).objective)
    worst = verdict.violations.query("matrix == 'direct_links'").iloc[0]
    assert (worst.response, worst.other) == names[1][0]
    assert str(verdict).startswith("Not optimal.")


def test_a_labelled_candidate_is_matched_by_name():
    X, Y = small.data()
    problem = small.problem(
        pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(Y, columns=list("uvw"))
    )
    A, T = optimum(problem)
    A, T = pd.DataFrame(A, list("uvw"), list("uvw")), pd.DataFrame(T, list("uvw"), list("abcdef"))
    assert gengm.verify(problem, A.iloc[::-1, ::-1], T.iloc[::-1, ::-1]).optimal


def test_an_invalid_precision_gets_a_verdict():
    A, T = optimum(small.problem())
    skewed = gengm.verify(small.problem(), A + 0.01 * (np.eye(3, k=1) - np.eye(3, k=-1)), T)
    assert not skewed.optimal
    assert "not symmetric" in str(skewed)
    assert skewed.excess < 1e-9
    indefinite = gengm.verify(small.problem(), A - 0.9 * np.diag(A.diagonal()), T)
    assert "not positive definite" in str(indefinite)
    assert indefinite.excess == np.inf


def test_an_oracle_candidate_must_keep_the_known_precision():
    problem = small.problem(known_precision=np.eye(3))
    assert gengm.verify(problem, *optimum(problem)).optimal
    assert "differs from the known" in str(gengm.verify(problem, *optimum(small.problem())))


@pytest.mark.parametrize("p", [3, 6])
@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda A, T: (A, T.T), "direct_links is transposed"),
        (lambda A, T: (A, -T), "direct_links is negated"),
        (lambda A, T: (-A, T), "precision is negated"),
        (lambda A, T: (A, -T.T @ np.linalg.inv(A)), "direct_links holds the coefficients B"),
        (
            lambda A, T: (A, -np.linalg.solve(A, T)),
            "direct_links holds the coefficients B, transposed",
        ),
        (lambda A, T: (np.linalg.inv(A), T), "precision holds the covariance"),
    ],
)
def test_a_slip_in_the_matrices_is_recognised(slip, words, p):
    problem = small.problem(*small.data(p=p), mu=0.1)
    verdict = gengm.verify(problem, *slip(*optimum(problem)))
    assert not verdict.optimal
    assert verdict.slips == (words,)


@pytest.mark.parametrize(
    ("solved", "words"),
    [
        ({"mu": 0.6}, "mu is multiplied by 2"),
        ({"mu": 0.01}, "mu is divided by n"),
        ({"lam": 0.025}, "lam is divided by 2"),
        ({"eta": 6.0}, "eta is multiplied by n"),
        ({"mu": 0.15, "lam": 0.025, "eta": 0.1}, "every penalty is divided by 2"),
    ],
)
def test_a_slip_in_a_penalty_is_recognised(solved, words):
    A, T = optimum(small.problem(**solved))
    assert gengm.verify(small.problem(), A.round(6), T.round(6)).slips[0] == words


def test_a_penalised_diagonal_is_recognised():
    X, Y = small.data()
    Syy = Y.T @ Y / 30 + 0.05 * np.eye(3)
    theirs = gengm.Problem.from_moments(Syy, Y.T @ X / 30, X.T @ X / 30, mu=0.3, lam=0.05)
    assert "diagonal" in gengm.verify(small.problem(eta=0), *optimum(theirs)).slips[0]


def test_uncentred_data_are_recognised():
    X, Y = small.data()
    raw, centred = small.problem(X + 1, Y + 2), small.problem(X - X.mean(0), Y - Y.mean(0))
    assert "uncentred" in gengm.verify(raw, *optimum(centred)).slips[0]


@pytest.mark.parametrize("n", [30, 203])  # Tall rows are centred in blocks.
def test_predictors_that_were_standardised_are_recognised_beside_large_means(n):
    X, Y = small.data(n)
    raw = small.problem(3 * X + 100, Y + 2)
    theirs = small.problem((X - X.mean(0)) / X.std(0), Y - Y.mean(0))
    slips = gengm.verify(raw, *optimum(theirs)).slips
    assert slips == ("the data are centred and the predictors standardised first",)


def test_a_verdict_keeps_its_candidate_when_the_arrays_change():
    problem = small.problem()
    A, T = (matrix.copy() for matrix in optimum(problem))
    verdict = gengm.verify(problem, A, T)
    A *= 2
    T += 1
    lower, upper, _ = gengm.check(verdict.proof())
    assert upper - lower < 1e-6


def test_the_habits_of_r_are_recognised():
    X, Y = small.data()
    ours, scaled = ([(M - M.mean(0)) / M.std(0, ddof=k) for M in (X, Y)] for k in (0, 1))
    (slip,) = gengm.verify(small.problem(*ours), *optimum(small.problem(*scaled))).slips
    assert "R's scale" in slip
    moments = np.cov(np.hstack(ours[::-1]).T)
    theirs = gengm.Problem.from_moments(moments[:3, :3], moments[:3, 3:], moments[3:, 3:], mu=0.3)
    assert "R's cov" in gengm.verify(gengm.Problem(*ours, mu=0.3), *optimum(theirs)).slips[0]

    least_squares = gengm.Problem(X, Y, mu=0)
    A, T = optimum(least_squares)
    by_residual_degrees = gengm.verify(least_squares, A * 24 / 30, T * 24 / 30)
    assert by_residual_degrees.slips == ("both matrices are multiplied by 1.25",)
    rounded = gengm.verify(least_squares, A.round(2), T.round(2))
    assert rounded.slips == ("it had not been rounded to 2 decimals",)


def test_changes_that_change_nothing_are_not_slips():
    X, Y = (M - M.mean(0) for M in small.data())
    A, T = optimum(centred := small.problem(X, Y))
    assert gengm.verify(centred, A, T.T).slips == ("direct_links is transposed",)
    graph = gengm.Problem.from_moments(Y.T @ Y / 30, lam=0.05)
    A, skew = optimum(graph)[0], np.eye(3, k=1) - np.eye(3, k=-1)
    assert gengm.verify(graph, A + 0.01 * skew).slips == ()
    assert gengm.verify(graph, A + 1e-5 * skew).optimal  # As R's glasso leaves it.


def test_cross_check_sets_all_solvers_side_by_side():
    table = gengm.cross_check(small.problem(), small.ALL)
    assert list(table.index) == small.ALL
    assert table.converged.all()
    assert (table.distance < 1e-2).all()
    assert (table.support_agreement == 1).all()


@pytest.mark.parametrize(("q", "reference"), [(8, "clarabel"), (60, "scs")])
def test_cross_check_compares_the_edges_of_a_graph_of_any_size(q, reference):
    chain = 0.5 ** np.abs(np.subtract.outer(range(q), range(q)))
    table = gengm.cross_check(gengm.Problem.from_moments(chain, lam=0.3))
    assert table.index[-1] == reference
    assert table.converged.all()
    assert (table.links == q - 1).all()  # Only neighbours are correlated by more than lam.


def test_cross_check_fails_loudly_on_a_false_bound(monkeypatch):
    def lying(problem, solver, *args, **options):
        solution = gengm.solve(problem, solver, *args, **options)
        shift = 1e-3 * (solver == "cd")
        return replace(solution, lower_bound=solution.lower_bound + shift)

    monkeypatch.setattr(cross, "solve", lying)
    with pytest.raises(RuntimeError, match=r"A proof is false.*from cd"):
        gengm.cross_check(small.problem(), ["newton", "cd"])


def test_a_matrix_of_zeros_is_not_taken_for_a_rounded_optimum():
    problem = gengm.Problem.from_moments(1e4 * (np.eye(3) + 0.5), lam=10.0)
    assert not gengm.verify(problem, np.zeros((3, 3))).slips


def test_cross_check_counts_the_sparse_part_of_a_dense_precision():
    K = 1.5 * np.eye(6) - 0.4 * (np.eye(6, k=1) + np.eye(6, k=-1))
    model = gengm.conic.formulate(gengm.Problem.from_moments(np.linalg.inv(K - 0.08)))
    sparse, L = cp.Variable((6, 6), symmetric=True, name="K"), cp.Variable((6, 6), PSD=True)
    model.constraints.append(model.precision == sparse - L)
    model.terms["cost"] = 0.2 * cp.norm1(cp.upper_tri(sparse)) + 0.3 * cp.trace(L)
    assert model.solve().precision.all()
    assert gengm.cross_check(model).links.tolist() == [5, 5, 5]
