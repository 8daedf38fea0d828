"""The ball about a near solution holds an exact one."""

import numpy as np
import pytest
from scipy import sparse

from gengm.numerics.cones import Cones
from gengm.numerics.equations import Equations
from gengm.numerics.interior import Region
from gengm.numerics.projections import NONNEGATIVE


def planned(N, constants=None):
    every = np.ones(N.shape[1], bool)
    constants = np.zeros(N.shape[1]) if constants is None else np.array(constants, float)
    return Equations.of(sparse.csr_array(N), every, constants)


@pytest.mark.parametrize("seed", range(20))
def test_the_radius_covers_a_move_that_settles_every_equation(seed):
    rng = np.random.default_rng(seed)
    N = rng.standard_normal((30, 8)) * (rng.random((30, 8)) < 0.3)
    N[:, 1] = N[:, 0] + 10 ** rng.uniform(-3, 0) * rng.standard_normal(30)
    plan, residual = planned(N), rng.standard_normal(8)
    core, owned = plan.weight > 0, plan.owner >= 0
    assert (
        0
        < plan.floor
        <= np.linalg.svd((N * plan.weight)[plan.moves][:, core], compute_uv=False)[-1] ** 2
    )
    move = np.zeros(30)
    move[plan.moves] = np.linalg.lstsq(N[plan.moves][:, core].T, residual[core])[0]
    move[plan.owner[owned]] += (residual - N.T @ move)[owned] / N[plan.owner[owned], owned]
    assert N.T @ move == pytest.approx(residual)
    assert (np.abs(move) <= plan.radius(np.abs(residual))).all()


def test_an_equation_may_repeat_others_only_exactly():
    N = np.array([[1.0, 0, 1], [1, 1, 2], [0, 1, 1], [1, 3, 4]])
    assert np.count_nonzero(planned(N, [1, 2, 3]).weight) == 2
    assert planned(N, [1, 2, 3 + 2**-51]) is None
    N[3, 2] += 2**-50
    assert planned(N, [1, 2, 3]) is None


def test_a_near_solution_proves_nothing_if_its_ball_leaves_the_cone():
    N, one, cones = sparse.csr_array(np.ones((2, 1))), np.ones(1), Cones.of(NONNEGATIVE, [1, 1])
    interior = Region.of(N, one, one > 0, cones, False).interior(np.zeros(2))  # u ≥ 0 sums to 1.
    assert interior.proved(np.array([0.5, 0.6]), one, 0.0).max() >= 0.1
    assert interior.proved(np.array([-1e-9, 1.0]), one, 0.0) is None
