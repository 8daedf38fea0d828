"""Nothing false is said of random nested expressions in raw units, and little is left undecided."""

import warnings

import numpy as np
import pytest

import gengm
from tests.conic.nested import Draw
from tests.reference import LONG

BATCH = 500  # The share of undecided draws is judged in each.


def challengers(draw, solution, rng):
    """Feasible points that no bound may exceed: near ours, and on the way to the anchor."""
    yield draw.anchor
    A, T = solution.precision, solution.direct_links
    scale = np.sqrt(np.abs(A.diagonal()))
    for size in (0, 1e-1, 1e-2, 1e-3, 1e-4):
        for _ in range(8):
            move = size * rng.standard_normal(A.shape) * np.outer(scale, scale)
            yield draw.made_feasible(A + move + move.T, T * (1 + size * rng.normal(size=T.shape)))


def is_decided(seed):
    """Whether the draw is solved. What is said of it is held against its twin in NumPy."""
    draw, rng = Draw.of(seed), np.random.default_rng(seed)
    model = draw.model()
    with warnings.catch_warnings(action="ignore", category=gengm.ConvergenceWarning):
        try:
            solution = model.solve()
        except gengm.Refusal as refusal:
            if "only approximates by" in str(refusal):  # CVXPY rounds an exponent of 1.9995 to 2.
                return False
            raise
    point, noise = (solution.precision, solution.direct_links), 1e-9
    least = min(draw.objective(*other) for other in challengers(draw, solution, rng))
    assert solution.lower_bound <= least + noise
    if solution.certified:
        assert draw.used(*point) <= 1 + 1e-5
        assert solution.lower_bound - noise <= draw.objective(*point) <= solution.objective + noise
    if not solution.converged:
        return False
    lower, upper, _ = gengm.check(solution.proof())
    assert lower <= least + noise
    assert upper - lower <= 1e-6
    assert solution.lower_bound <= upper
    judge(draw, model, solution, seed % 3)
    return True


def judge(draw, model, solution, kind):
    """A verdict on our own point, on the anchor, or on a point far out."""
    ours = solution.precision, solution.direct_links
    point = [ours, draw.anchor, (1.5 * ours[0], 2 * ours[1])][kind]
    verdict = gengm.verify(model, *point)
    low, high = verdict.excess_interval
    if draw.used(*point) > 1.002 or (kind == 2 and not draw.has_interior):
        assert verdict.faults
    elif draw.used(*point) <= 1:
        assert not verdict.faults
        value = draw.objective(*point)
        noise = 1e-9 * (1 + abs(value))
        assert low <= max(value - solution.lower_bound, 0) + noise
        assert high >= value - solution.objective - noise


@pytest.mark.parametrize("seed", [*range(14), 27, 68, 124, 141, 148, 811, 2172, 4772])
def test_a_nested_model_is_solved_or_has_no_interior(seed):
    assert is_decided(seed) or not Draw.of(seed).has_interior


@pytest.mark.parametrize("first", range(0, 10_000, BATCH) if LONG else [])
def test_under_one_in_a_hundred_with_an_interior_is_undecided(first):
    seeds = range(first, first + BATCH)
    undecided = [seed for seed in seeds if not is_decided(seed) and Draw.of(seed).has_interior]
    assert len(undecided) < 0.01 * sum(Draw.of(seed).has_interior for seed in seeds), undecided
