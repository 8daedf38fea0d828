"""The splitting solver, with the conic reference out of its reach."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest

import gengm
from gengm import penalties as pen
from gengm._support import parallel
from gengm.conic import formulate
from tests import small
from tests.conic.random_models import OF_LINKS, OF_PRECISION, Draw
from tests.cvx import add, latent


def l1_in_disguise(level):
    """The ℓ1 norm in a form that no built-in solver is given."""
    return lambda A, T: [level * cp.sum(cp.maximum(T, -T))]


@pytest.mark.parametrize("part", OF_PRECISION + OF_LINKS, ids=lambda part: part.__name__)
def test_every_cone_is_solved_and_certified_from_its_own_multipliers(part):
    draw = Draw(*small.data(), 0.1, 0.05, [part])
    solution = draw.model(draw.units()).solve("admm")
    assert solution.lower_bound - 1e-7 <= draw.plain()[0] <= solution.objective + 1e-7


@pytest.mark.parametrize(
    "settings",
    [
        {"beta": 1.0},
        {"beta": 3.0, "eta": 20.0},
        {"known_precision": 1e3 * (np.eye(3) + 0.3)},
        {"lam": np.where(np.eye(3)[::-1], np.inf, 0.05), "mu": np.where(np.eye(3, 6), np.inf, 0.0)},
    ],
)
def test_the_built_in_settings_carry_over(settings):
    problem = small.problem(**{"mu": 0.0} | settings)
    ours = gengm.solve(problem.replace(constraints=l1_in_disguise(0.3)), "admm")
    newton = gengm.solve(problem.replace(mu=problem.mu + 0.3), tol=1e-10)
    assert ours.lower_bound <= newton.objective <= ours.objective + 1e-9 * problem.objective_unit
    assert ((ours.direct_links == 0) == (newton.direct_links == 0)).all()


@pytest.mark.parametrize("penalty", [pen.L1(), pen.Group(), pen.L1() + pen.Group()])
def test_many_predictors_are_solved_on_working_sets_in_little_memory(penalty):
    data = gengm.datasets.make_runs(40, 3000, 2)
    problem = gengm.Problem(
        data.X, data.Y, eta=0.1, structure=data.structure, links_penalty=penalty
    )
    problem = problem.replace(mu=0.5 * problem.mu_max)
    free = gengm.solve(problem, tol=1e-9)
    model = formulate(problem)  # The free optimum's own sums, so that it is the optimum here too.
    model.constraints.append(cp.sum(model.direct_links, axis=1) == free.direct_links.sum(axis=1))
    tracemalloc.start()
    solution = model.solve("proximal")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.objective == pytest.approx(free.objective, abs=1e-6)
    assert peak < 8 * 3000**2 / 2


@pytest.mark.parametrize("solver", ["admm", "hidden"])
def test_the_parts_have_exact_zeros_and_an_exact_rank(solver):
    solution = latent()[0].solve(solver)
    sharp = latent()[0].solve(tol=1e-10).parts
    sparse, low = solution.parts["sparse"], solution.parts["low"]
    assert ((sparse != 0) == (np.abs(sharp["sparse"]) > 1e-6)).all()
    assert np.linalg.matrix_rank(low) == np.linalg.matrix_rank(sharp["low"], 1e-6) == 1
    assert np.abs(sparse - low - solution.precision).max() < 1e-12


@pytest.mark.parametrize("solver", ["admm", "hidden"])
def test_a_new_value_of_a_parameter_goes_on_from_the_last_point(solver):
    level = cp.Parameter(nonneg=True, value=0.3)
    model = latent(level=level)[0]
    model.solve(solver)
    level.value = 0.3000001
    moved = model.solve(solver, max_iter=1)  # Far too few from a cold start.
    assert moved.objective == pytest.approx(latent()[0].solve().objective, abs=2e-6)
    with pytest.warns(gengm.ConvergenceWarning):
        latent()[0].solve(solver, max_iter=1)


def test_a_limit_leaves_a_true_gap_and_a_warning():
    problem = small.problem(mu=0.0, constraints=l1_in_disguise(0.3))
    optimum = gengm.solve(small.problem()).objective
    for limit, word in ({"max_iter": 1}, "max_iter"), ({"time_limit": 1e-9}, "time_limit"):
        with pytest.warns(gengm.ConvergenceWarning, match=f"Raise {word}"):
            solution = gengm.solve(problem, **limit)
        assert solution.lower_bound <= optimum < solution.objective


@pytest.mark.parametrize("solver", ["admm", "hidden"])
def test_a_long_solve_says_how_far_it_is(monkeypatch, solver):
    lines = []
    monkeypatch.setattr("gengm.solvers.run.SILENCE", 0.0)
    monkeypatch.setattr(parallel, "announce", lines.append)
    latent()[0].solve(solver)
    assert "the residual is" in lines[-1]


def test_links_that_no_penalty_holds_are_certified_by_moving_the_residual():
    model = formulate(small.problem(mu=0.0))
    add(model, [0.2 * cp.sum(cp.abs(cp.diff(model.direct_links, axis=1)))])
    built_in = gengm.solve(small.problem(mu=0.2, links_penalty=pen.Fused()), tol=1e-10)
    lower, upper, _ = gengm.check(model.solve("admm").proof())
    assert built_in.objective - 2e-6 < lower <= built_in.objective <= upper + 1e-10
