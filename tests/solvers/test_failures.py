""" "Infeasible", "unbounded" and a broken constraint each rest on a check, in any units."""

import cvxpy as cp
import numpy as np
import pytest

import gengm
from gengm.conic import formulate
from tests import small
from tests.cvx import add, correlations, latent


def posed(parts, unit=1.0):
    X, Y = small.data()
    model = formulate(gengm.Problem(X * unit, Y * unit, mu=0.3 * unit**2, lam=0.05 * unit**2))
    return add(model, parts(model.precision * unit**2, model.direct_links * unit**2))


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize(
    ("parts", "guilty"),
    [
        (lambda A, T: [T[0, 0] >= 1, cp.norm(T[1]) <= 5, T[0, 0] <= 0.999], [0, 2]),
        (lambda A, T: [cp.sum(T) == 1, cp.sum(T) == 2], [0, 1]),
        (lambda A, T: [cp.sum(cp.abs(T)) <= 1, cp.sum(T) >= 2], [0, 1]),
        (lambda A, T: [A[0, 0] <= -1], [0]),
        (lambda A, T: [cp.diag(A) <= 1, A[0, 1] >= 2], [0, 1]),
    ],
)
def test_an_infeasible_model_is_refused_with_the_constraints_at_fault(parts, guilty, unit):
    with pytest.raises(gengm.Refusal, match="infeasible") as refusal:
        posed(parts, unit).solve()
    assert [k for k in range(3) if f"constraint {k} " in str(refusal.value)] == guilty


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
@pytest.mark.parametrize(
    ("parts", "grown"),
    [
        (lambda A, T: [cp.Variable(name="z")], "the variable z"),
        (lambda A, T: [-(z := cp.Variable(name="z")), z >= T[0, 0]], "the variable z"),
        (lambda A, T: [-10 * cp.trace(A)], "the precision"),
    ],
)
def test_an_unbounded_model_is_refused_with_what_grows(parts, grown, solver):
    with pytest.raises(gengm.Refusal, match=f"unbounded: no constraint stops {grown}"):
        posed(parts).solve(solver)


def test_what_is_neither_solved_nor_refuted_is_called_undecided():
    with pytest.warns(gengm.ConvergenceWarning):  # No precision has a zero on its diagonal.
        assert not posed(lambda A, T: [A[0, 0] <= 0]).solve(max_iter=30).converged


def test_a_far_bound_that_binds_is_not_left_out():
    model = posed(lambda A, T: [-1e-7 * (z := cp.Variable(name="z")), z <= 1e7 + T[0, 0]])
    assert model.solve().objective == pytest.approx(
        posed(lambda A, T: []).solve().objective - 1, abs=2e-6
    )


@pytest.mark.parametrize("factor", [1e-6, 1.0, 1e6])
def test_a_constraint_that_is_just_missed_is_named_with_its_violation(factor):
    model = posed(lambda A, T: [cp.sum(T) <= 5, factor * A[0, 1] == 0])
    A, T = model.solve().precision, model.direct_links.value
    A[0, 1] = A[1, 0] = 1.3e-7
    (fault,) = gengm.verify(model, A, T).faults
    assert fault.startswith("added constraint 1 ")
    assert fault.endswith(f"is violated by {1.3e-7 * factor:.2g}")
    A[0, 1] = A[1, 0] = 1e-9
    assert gengm.verify(model, A, T, tol=1e-5).optimal


def test_a_budget_holds_on_columns_of_mixed_units():
    X, Y = small.data(n=60, p=4, q=1, seed=3)
    x = np.array([1e6, 1e6, 1e6, 0.05])
    problem = gengm.Problem(X * x, Y + X[:, :1], mu=0.5 * x[None])
    free = gengm.solve(problem)
    budget = np.abs(free.direct_links[:, :3]).sum() / 2
    model = formulate(problem)
    model.constraints.append(cp.sum(cp.abs(model.direct_links)) <= budget)
    assert np.abs(model.solve().direct_links).sum() == pytest.approx(budget, rel=1e-6)
    assert "is violated by" in gengm.verify(model, free.precision, free.direct_links).faults[0]


def test_a_low_rank_part_of_zero_leaves_the_graphical_lasso():
    model = latent(level=5.0)[0]
    solution = model.solve()
    lasso = gengm.solve(gengm.Problem.from_moments(correlations(), lam=0.1), tol=1e-10)
    assert solution.objective == pytest.approx(lasso.objective, abs=1e-6)
    assert not solution.parts["low"].any()
    assert gengm.verify(model, np.eye(8)).excess == pytest.approx(8 - lasso.objective, abs=1e-6)


@pytest.mark.parametrize(
    "parts", [lambda A, T: [cp.Variable(), A[0, 0] <= 0], lambda A, T: [A[0, 0] == 0]]
)
def test_a_model_with_no_feasible_point_is_not_called_unbounded(parts):
    with pytest.warns(gengm.ConvergenceWarning, match="with no proof"):
        assert not posed(parts).solve(max_iter=100).certified


@pytest.mark.parametrize(
    "parts", [lambda A: [A[0, 1] == 0], lambda A: [cp.abs(A[0, 1]), A[2, 2] <= 3]]
)
def test_a_model_that_grows_in_the_null_space_of_its_data_is_unbounded(parts):
    model = formulate(gengm.Problem.from_moments(correlations(q=8, n=4)))
    with pytest.raises(gengm.Refusal, match="unbounded: no constraint stops the precision"):
        add(model, parts(model.precision)).solve()


def test_a_tiny_penalty_bounds_singular_data():
    model = formulate(gengm.Problem.from_moments(S := correlations(q=8, n=4)))
    model.terms["ridge"] = 1e-6 * cp.trace(model.precision)
    optimum = 8 + np.linalg.slogdet(S + 1e-6 * np.eye(8))[1]
    assert model.solve().objective == pytest.approx(optimum, abs=2e-6)
