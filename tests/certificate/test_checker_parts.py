"""Each step of the checker's argument, on numbers that can be checked by hand."""

import math

import numpy as np
import pytest
from scipy import sparse

import gengm
from gengm.certificate import checker
from tests.cvx import correlations

E, ROOT = math.e, math.sqrt(2)


def cone(kind, size, weight=0.0, height=0):
    return checker.Cone(kind, np.arange(size), weight, height, 0)


def at(function, values):
    return function(checker.balls(np.array(values, float)))


@pytest.mark.parametrize(
    ("kind", "weight", "height", "edge", "dual_edge"),
    [
        ("second-order", 0, 0, [5, 3, 4], [5, -3, 4]),
        ("semidefinite", 0, 2, [1, 2 * ROOT, 4], [4, -2 * ROOT, 1]),
        ("exponential", 0, 0, [2, 2, 2 * E], [-1, 1, E**-2]),
        ("power", 0.25, 0, [16, 1, 2], [4, 0.75, -2]),
    ],
)
def test_a_cone_and_its_dual_end_at_their_edges(kind, weight, height, edge, dual_edge):
    one, inward = cone(kind, 3, weight, height), 2 * (kind == "exponential")
    step = 1 + 1e-6 * (np.arange(3) == inward)
    for judge, point in (one.value, edge), (one.cost, dual_edge):
        assert at(judge, point * step) == 0
        assert not at(judge, point / step).is_finite()


def test_a_norm_takes_no_multiplier_beyond_its_weight_and_a_square_charges_for_any():
    for kind, height, y in ("norm", 0, [3, 4, 0, 0]), ("nuclear norm", 2, [5, 0, 0, 4]):
        assert at(cone(kind, 4, 5.001, height).cost, y) == 0
        assert not at(cone(kind, 4, 4.999, height).cost, y).is_finite()
    assert at(cone("square", 1, 0.5).cost, [3]) == 4.5  # The most of −3s − s²/2.


def ball(N, constants, **plan):
    """About u = (1, 1, 1), for the equations Nᵀu = constants."""
    N, constants, u = sparse.csr_array(np.array(N, float)), np.array(constants, float), np.ones(3)
    plan = {"scale": u, "move": u > 0, "owner": [-1, -1], "weight": [1.0, 1.0]} | plan
    equations = checker.Equations(checker.File({"floor": 0.0} | plan), "", 3, 2)
    residual = checker.balls(N.T @ u - constants)
    with np.errstate(all="ignore"):
        return equations.ball(u, N, 0 * N, residual, constants, np.ones(2, bool))


def test_a_claimed_singular_value_is_checked():
    N = [[1, 1], [1, 1.01], [0, 0]]  # σ² = 2.49e-5, and the one solution is (0, 2).
    assert ball(N, [2, 2.02], floor=1.0) is None
    first, second, _ = ball(N, [2, 2.02], floor=1e-5)
    assert first.contains(0)
    assert second.contains(2)


def test_an_unknown_may_not_settle_an_equation_at_the_cost_of_another():
    plan = {"weight": [0.0, 0.0], "owner": [0, 1]}
    assert ball([[1, 0], [0, 1], [1, 1]], [2, 3], **plan)[1].contains(2)
    assert ball([[1, 0], [1, 1], [0, 0]], [2, 3], **plan) is None


def test_an_equation_that_is_left_out_must_follow_from_the_others():
    N, plan = [[1, 2], [1, 2], [0, 0]], {"weight": [1.0, 0.0], "floor": 1.0}
    assert ball(N, [3, 6], **plan)[0].contains(1.5)
    assert ball(N, [3, 6.5], **plan) is None


def test_a_positive_determinant_is_not_taken_for_definiteness():
    arrays = gengm.solve(gengm.Problem.from_moments(correlations(3), lam=99.0)).proof().arrays
    two_negative_eigenvalues = 90 * (1 - np.eye(3))
    assert checker.check(arrays | {"witness.U": two_negative_eigenvalues}).lower == -np.inf


def test_groups_that_nothing_ties_prove_the_weighted_sum_of_their_optima():
    problems = [gengm.Problem.from_moments(correlations(3, seed=k), lam=0.1) for k in range(2)]
    optimum = np.dot([0.5, 3], [gengm.solve(one, tol=1e-10).objective for one in problems])
    lower, upper, _ = gengm.check(gengm.conic.formulate(problems, [0.5, 3]).solve().proof())
    assert lower - 1e-9 <= optimum <= upper < lower + 1e-5
