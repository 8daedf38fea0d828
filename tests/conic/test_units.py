"""One random model in any units has one optimum and gets one verdict."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_wine

import gengm
from tests.conic.random_models import Draw
from tests.cvx import latent
from tests.reference import LONG


@pytest.mark.parametrize("seed", range(2000) if LONG else [*range(12), 120, 363, 602, 668, 1978])
def test_the_optimum_and_the_verdicts_are_those_of_scale_one(seed):
    draw = Draw.of(seed)
    optimum, (A, T) = draw.plain()
    poor = 0.7 * A + 0.3 * np.eye(len(A)), 0.7 * T
    wild = 3 * A + 2 * np.sqrt(np.outer(A.diagonal(), A.diagonal())), 4 * T + 0.3
    values = [draw.plain(point)[0] for point in (poor, wild)]

    rng = np.random.default_rng([seed, 1])
    for u in draw.units(rng), draw.units(rng):
        model, shift = draw.model(u), 2 * np.log(u.y).sum()
        solution = model.solve()
        assert solution.converged
        assert solution.lower_bound - 1e-7 <= optimum + shift <= solution.objective + 1e-7

        good = gengm.verify(model, A / u.yy, T / u.yx, tol=1e-5)
        assert good.optimal, good
        for point, value in zip((poor, wild), values, strict=True):
            verdict = gengm.verify(model, point[0] / u.yy, point[1] / u.yx)
            if value == np.inf:
                assert "is violated by" in verdict.faults[0] or "away, on unit" in verdict.faults[0]
            else:
                assert not verdict.faults
                low, high = verdict.excess_interval  # A large excess is known to a thousandth.
                assert low - 5e-6 <= value - optimum <= high + 5e-6
                assert high - low <= max(1e-3 * high, 5e-6)

    interval, box = gengm.check(solution.proof()), good.solution.enclosure()
    assert interval.lower - 1e-7 <= optimum + shift <= interval.upper + 1e-7
    assert interval.upper - interval.lower <= 1e-5
    # The plain program's point is good to the root of twice its excess, which can reach 1e-8.
    slack = 2e-4 * A.max()
    for (lower, upper), matrix, unit in (box.precision, A, u.yy), (box.direct_links, T, u.yx):
        assert (lower * unit - slack <= matrix).all()
        assert (matrix <= upper * unit + slack).all()
        assert ((upper - lower) * unit < 0.1).all()


def test_a_penalty_that_is_negligible_for_one_column_is_certified():
    S = np.cov(load_wine().data[:, 6:].T)  # Proline varies 2,500 times as much as the least.
    model, _ = latent(S)
    interval = gengm.check(model.solve().proof())
    assert interval.upper - interval.lower < 1e-5


def test_a_constraint_may_force_the_precision_far_from_the_scale_of_the_data():
    S = np.cov(load_wine().data[:, 7:].T)
    model, floor = gengm.conic.formulate(gengm.Problem.from_moments(S)), cp.Variable() * np.eye(6)
    model.constraints += [model.precision >> floor, model.precision << 5 * floor]
    e = np.linalg.eigvalsh(S)  # The largest alone gets the floor t, and the other five get 5t.
    a = np.array([5, 5, 5, 5, 5, 1]) * 6 / (e[-1] + 5 * e[:-1].sum())
    assert model.solve().objective == pytest.approx(a @ e - np.log(a).sum(), abs=2e-6)
