import numpy as np
import pytest
from numpy.testing import assert_allclose

from gengm.numerics import barriers
from gengm.numerics import projections as kinds
from gengm.numerics.cones import Cones

CONES = {
    "nonnegative": (Cones.of(kinds.NONNEGATIVE, [1]), [0.7]),
    "second-order": (Cones.of(kinds.SECOND_ORDER, [4]), [2.0, 0.9, 0.5, -0.8]),
    "semidefinite": (Cones.of(kinds.SEMIDEFINITE, [6], height=3), [2, 0.3, -0.5, 1, 0.4, 3]),
    "exponential": (Cones.of(kinds.EXPONENTIAL, [3]), [0.2, 0.8, 1.9]),
    "power": (Cones.of(kinds.POWER, [3], 0.3), [1.2, 0.6, -0.4]),
    "square": (Cones.of(kinds.SQUARE, [1], 1.5), [0.4]),
    "norm": (Cones.of(kinds.NORM, [3], 0.8), [0.4, -1.0, 0.2]),
    "norm at its kink": (Cones.of(kinds.NORM, [2], 0.8), [0.0, 0.0]),
    "tall nuclear": (Cones.of(kinds.NUCLEAR, [6], 0.8, 3), [0.4, -1.0, 0.2, 0.9, 0.1, -0.3]),
    "wide nuclear": (Cones.of(kinds.NUCLEAR, [6], 0.8, 2), [0.4, -1.0, 0.2, 0.9, 0.1, -0.3]),
}


@pytest.mark.parametrize("name", CONES)
def test_the_derivatives_are_the_finite_differences_of_the_value(name):
    cones, s = CONES[name]
    s, mu = np.array(s, float), 0.3
    moves = 1e-5 * np.eye(len(s))

    def local(s):
        ((_, found),) = barriers.derivatives(cones, s, mu)
        return found

    slopes = [barriers.value(cones, s + h, mu) - barriers.value(cones, s - h, mu) for h in moves]
    bends = [local(s + h).gradient[0] - local(s - h).gradient[0] for h in moves]
    (gradient,), (root,) = local(s)
    assert_allclose(gradient, np.array(slopes) / 2e-5, atol=1e-6)
    assert_allclose(root.T @ root, np.array(bends) / 2e-5, atol=1e-6)
