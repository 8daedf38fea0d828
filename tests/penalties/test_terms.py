"""A term derives from just the kinds that it can honour, and then keeps their promises."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gengm import penalties as pen
from gengm.penalties.term import DualTerm, ProximalTerm, SavedTerm, SparseTerm
from gengm.penalties.total import Total
from gengm.penalties.weights import Place, Weights

SHAPE = 2, 3
UNEQUAL = np.array([[0.2, 0.4, 0.0], [0.3, 0.1, 0.0]])
SCATTERED = np.array([[0.2, 0.0, 0.4], [0.3, 0.1, 0.0]])
KINDS = {ProximalTerm, DualTerm, SavedTerm, SparseTerm}


class Written(pen.Penalty):
    def value(self, T):
        return np.linalg.norm(T)

    def expression(self, T):
        return cp.norm(T, "fro")


class WithProx(Written):
    def prox(self, T, step):
        return T * max(1 - step / np.linalg.norm(T), 0)


class WithDual(Written):
    def dual_norm(self, slope):
        return np.linalg.norm(slope)


class WithBoth(WithProx, WithDual):
    pass


def term_of(penalty, mu):
    (term,) = Total.of(penalty, Weights.of(mu, "mu", Place(SHAPE))).terms
    return term


@pytest.mark.parametrize(
    ("penalty", "mu", "kinds"),
    [
        (pen.L1(), SCATTERED, KINDS),
        (pen.Group(), SCATTERED, KINDS),
        (pen.Fused(), SCATTERED, {ProximalTerm, DualTerm, SavedTerm}),
        (pen.Nuclear(), 0.3, {ProximalTerm, DualTerm, SavedTerm}),
        (pen.Nuclear(), UNEQUAL, {DualTerm, SavedTerm}),
        (pen.Nuclear(), SCATTERED, set()),
        (Written(), 0.3, set()),
        (WithProx(), 0.3, {ProximalTerm}),
        (WithDual(), 0.3, {DualTerm}),
        (WithBoth(), 0.3, {ProximalTerm, DualTerm}),
        (WithBoth(), UNEQUAL, {DualTerm}),
        (WithBoth(), SCATTERED, set()),
    ],
)
def test_the_methods_and_the_weights_decide_what_a_term_can_do(penalty, mu, kinds):
    term = term_of(penalty, mu)
    assert {kind for kind in KINDS if isinstance(term, kind)} == kinds


@pytest.mark.parametrize("penalty", [pen.L1(), pen.Group(), pen.Fused(), pen.Nuclear(), WithBoth()])
def test_what_a_proximal_map_takes_off_is_a_slope_that_the_dual_just_holds(penalty):
    term, matrix = term_of(penalty, 0.3), np.array([[3.0, -1.0, 2.0], [-2.0, 4.0, 1.0]])
    near = term.prox(matrix, 0.5)
    slope = (near - matrix) / 0.5
    assert_allclose(term.overshoot(slope, np.zeros(SHAPE), near), 1)
    assert term.value(near) == pytest.approx(-np.vdot(slope, near))
