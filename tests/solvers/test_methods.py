"""The table of methods, the route of a solve, and a solver of one's own."""

import cvxpy as cp
import numpy as np
import pytest

import gengm
from gengm import penalties as pen
from gengm.solvers.methods import METHODS
from tests import small
from tests.conic.nested import Draw
from tests.cvx import correlations, latent


@pytest.mark.parametrize(
    ("problem", "route"),
    [
        (lambda: small.problem(), ("mixed",)),
        (lambda: gengm.Problem.from_moments(correlations(), lam=0.1), ("columns",)),
        (lambda: small.problem(links_penalty=pen.Nuclear()), ("proximal",)),
        (lambda: latent()[0], ("hidden",)),
        (lambda: small.problem(constraints=lambda A, T: [T <= 0]), ("relaxed",)),
        (lambda: small.problem(constraints=lambda A, T: [cp.sum(T) == 0]), ("admm",)),
        (lambda: small.problem(constraints=lambda A, T: [cp.sum(T) >= 5]), ("relaxed", "admm")),
        (lambda: Draw.of(27).model(), ("admm", "barrier")),
    ],
)
def test_a_solution_lists_the_methods_that_ran(problem, route):
    assert gengm.solve(problem()).route == route


@pytest.mark.parametrize("name", sorted({method.name for method in METHODS}))
def test_each_method_reaches_the_optimum_of_a_problem_that_it_takes(name):
    X, Y = small.data(n=600)
    problems = [
        small.problem(X, Y),
        gengm.Problem.from_moments(correlations(), lam=0.1),
        small.problem(constraints=lambda A, T: [T <= 0]),
        latent()[0],
        gengm.Problem.from_moments(
            correlations(),
            lam=0.0,
            constraints=lambda A, T: [0.1 * cp.norm1(A), 0.1 * cp.sum_squares(A)],
        ),
    ]
    taken = {"columns": 1, "relaxed": 2, "rescaled": 2, "hidden": 3, "entries": 4}
    problem = problems[taken.get(name, 0)]
    if name == "rescaled":  # It goes on from a precision that a constraint has forced down.
        problem = problem.replace(constraints=lambda A, T: [cp.trace(A) <= 0.01])
    optimum = gengm.solve(problem, "clarabel", tol=1e-7)
    solution = gengm.solve(problem, name, start=optimum if name == "rescaled" else None)
    assert solution.route == (name,)
    assert solution.objective == pytest.approx(optimum.objective, abs=1e-6)


def shrink_and_step(problem, precision, direct_links):
    """Proximal gradient steps of a fixed length on the graphical lasso."""
    off = 0.2 * 0.1 * (1 - np.eye(len(precision)))
    while True:
        precision -= 0.2 * problem.gradient(precision)[0]
        precision -= precision.clip(-off, off)
        yield precision, direct_links


@pytest.mark.parametrize("is_written", [False, True])
def test_a_solver_of_ones_own_gets_the_certificate_and_the_history(is_written):
    problem = model = gengm.Problem.from_moments(correlations(), lam=0.1)
    if is_written:
        model = gengm.conic.formulate(problem)
        edges = cp.upper_tri(model.precision)
        model.terms["precision_l1"] = 0.2 * cp.sum(cp.maximum(edges, -edges))
    solution = gengm.solve(model, shrink_and_step)
    assert solution.route == ("shrink_and_step",) == (solution.solver,)
    assert solution.objective == pytest.approx(gengm.solve(problem).objective, abs=1e-6)
    assert solution.history[0].gap > 0.1 > 1e-6 >= solution.history[-1].gap
    lower, upper, _ = gengm.check(solution.proof())
    assert upper - lower <= 1e-6


def test_a_wrong_solver_of_ones_own_is_not_converged():
    problem = gengm.Problem.from_moments(correlations(), lam=0.2)
    with pytest.warns(gengm.ConvergenceWarning, match="shrink_and_step stopped at a gap"):
        solution = gengm.solve(problem, shrink_and_step, max_iter=200)
    assert solution.lower_bound <= gengm.solve(problem).objective < solution.objective - 1e-3


def yields_one_matrix(problem, precision, direct_links):
    yield precision


@pytest.mark.parametrize(
    ("solver", "words"),
    [(lambda problem, A, T: (A, T), "must yield each"), (yields_one_matrix, "not a ndarray")],
)
def test_a_solver_that_does_not_yield_pairs_is_told_so(solver, words):
    with pytest.raises(gengm.Refusal, match=words):
        gengm.solve(small.problem(), solver)


def test_a_point_outside_the_domain_is_passed_over():
    best = gengm.solve(small.problem(), tol=1e-9)

    def stumbling(problem, precision, direct_links):
        yield -precision, direct_links
        yield precision * np.nan, direct_links
        yield best.precision, best.direct_links

    assert gengm.solve(small.problem(), stumbling).converged
