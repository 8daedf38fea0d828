"""Each proximal map against Moreau's conditions, and each test of membership at the boundary."""

import numpy as np
import pytest

from gengm.numerics import projections as kinds
from gengm.numerics.cones import Cones, packed

SHAPES = {
    "nonnegative": (kinds.NONNEGATIVE, 1, 0),
    "second-order": (kinds.SECOND_ORDER, 4, 0),
    "semidefinite": (kinds.SEMIDEFINITE, 6, 3),
    "exponential": (kinds.EXPONENTIAL, 3, 0),
    "power": (kinds.POWER, 3, 0),
    "norm": (kinds.NORM, 3, 0),
    "nuclear": (kinds.NUCLEAR, 6, 2),
}


def mapped(name, count):
    kind, size, height = SHAPES[name]
    rng, cones = np.random.default_rng(0), Cones.of(kind, [size] * count, 0.3, height)
    v = rng.standard_normal(count * size) * 10 ** rng.uniform(-3, 1, count * size)
    s = cones.prox(v, np.ones(count))
    return cones, s, s - v, cones.lengths(v)[cones.of_row]


@pytest.mark.parametrize("name", SHAPES)
def test_a_proximal_map_splits_a_point_into_a_primal_and_a_dual_part(name):
    cones, s, y, size = mapped(name, 3000)
    assert cones.value(s) + y @ s == pytest.approx(0, abs=1e-8)
    assert cones.holds(s + 1e-9 * size * cones.centre(), 0 * s)
    assert cones.holds(y * (1 - 1e-9) + 1e-9 * size * cones.centre(True), 0 * s, dual=True)


@pytest.mark.parametrize("name", SHAPES)
def test_a_ball_that_reaches_past_the_boundary_is_not_inside(name):
    cones, s, y, size = mapped(name, 60)
    one = cones.take(np.arange(60) == 0)
    least = np.minimum(cones.lengths(s), cones.lengths(y)) / size[cones.starts]
    on_both = np.flatnonzero(least > 1e-9) if one.size[0] > 1 else [0]
    for k in on_both:
        rows = cones.of_row == k
        for point, dual in ((y[rows], True), (s[rows], False))[: 1 if one.is_cost[0] else 2]:
            point = point * (one.size[0] > 1)
            inside = point * (1 - 1e-6) + 1e-6 * size[rows] * one.centre(dual)
            assert one.holds(inside, 1e-9 * np.abs(inside).min() + 0 * inside, dual)
            assert not one.holds(inside, 1e-4 * size[rows], dual)
            assert not one.holds(2 * point - inside, 0 * inside, dual)


def test_a_semidefinite_cone_of_one_number_is_the_half_line(monkeypatch):
    monkeypatch.delattr("scipy.linalg.lapack.dsyevr")  # It would write past its arrays.
    cones = Cones.of(kinds.SEMIDEFINITE, [1], height=1)
    assert [cones.nearest(np.array([value])).item() for value in (-2.0, 3.0)] == [0, 3]


@pytest.mark.parametrize("negative", [0, 2, 24, 46, 48])
def test_large_matrices_lose_their_negative_eigenvalues(negative):
    rng, side = np.random.default_rng(negative), 48
    bases = np.linalg.qr(rng.standard_normal((2, side, side))).Q
    values = rng.uniform(0.1, 2, side) * np.where(np.arange(side) < negative, -1, 1)
    given, wanted = (packed((bases * own) @ bases.mT) for own in (values, values.clip(0)))
    cones = Cones.of(kinds.SEMIDEFINITE, [given.shape[1]] * 2, height=side)
    np.testing.assert_allclose(cones.nearest(given.ravel()), wanted.ravel(), atol=1e-12)
