"""Sorted ℓ1 norms, which are solved through their proximal map."""

import cvxpy as cp
import numpy as np
import pytest

import gengm
from gengm.certificate.proof import Proof
from tests import small
from tests.cvx import add, correlations, plain_optimum

PENALTIES = {
    "slope": lambda A: [cp.dotsort(cp.abs(cp.upper_tri(A)), np.linspace(0.1, 0.5, 15))],
    "few weights": lambda A: [3 * cp.dotsort(cp.abs(A), [0.05, 0.2, 0.0, 0.1])],
    "two": lambda A: [
        cp.dotsort(cp.abs(cp.diff(A[0]) - 0.1), [0.3, 0.1]),
        cp.dotsort(cp.abs(cp.upper_tri(A)), np.linspace(0.05, 0.2, 15)),
    ],
    "under a constraint": lambda A: [
        cp.dotsort(cp.abs(cp.upper_tri(A)), np.linspace(0, 0.3, 15)),
        cp.trace(A) <= 5,
    ],
}


def model_of(S, parts):
    model = gengm.conic.formulate(gengm.Problem.from_moments(S))
    return add(model, parts(model.precision))


@pytest.mark.parametrize("spread", [1, 30])
@pytest.mark.parametrize("name", PENALTIES)
def test_the_optimum_is_that_of_cvxpy_alone(name, spread):
    scale = np.geomspace(1, spread, 6)
    S = correlations(6) * np.outer(scale, scale)
    solution = model_of(S, PENALTIES[name]).solve()
    lower, upper, _ = gengm.check(solution.proof())
    assert solution.converged
    # Clarabel gets the precision of the correlations, since in raw units its value is 4e-6 off.
    units = np.outer(scale, scale)
    optimum = plain_optimum(correlations(6), lambda A: PENALTIES[name](cp.multiply(A, 1 / units)))
    assert lower - 2e-7 <= optimum + 2 * np.log(scale).sum() <= upper + 2e-7 <= lower + 1.2e-6


def test_equal_weights_on_the_links_are_the_lasso():
    problem = small.problem(mu=0.2)
    model = gengm.conic.formulate(problem)
    links = model.direct_links
    model.terms["links_l1"] = cp.dotsort(cp.abs(links), np.full(links.size, 0.2))
    assert model.solve().objective == pytest.approx(gengm.solve(problem).objective, abs=2e-6)


def test_a_large_graph_has_exact_zeros_and_ties():
    def slope(A):
        return [cp.dotsort(cp.abs(cp.upper_tri(A)), np.linspace(0.2, 0.6, 1770))]

    solution = model_of(correlations(60, 100), slope).solve()
    sizes = np.abs(solution.precision[np.triu_indices(60, 1)])
    assert solution.converged
    assert 0 < len(np.unique(sizes[sizes > 0])) < np.count_nonzero(sizes) < len(sizes)


def test_the_checker_holds_the_multipliers_against_the_weights():
    proof = model_of(correlations(6), PENALTIES["slope"]).solve().proof()
    (name,) = (name for name in proof.arrays if name.startswith("cones.profile"))
    halved = Proof({**proof.arrays, name: proof.arrays[name] / 2})
    optimum = plain_optimum(correlations(6), lambda A: [PENALTIES["slope"](A)[0] / 2])
    assert gengm.check(halved)[0] <= optimum < gengm.check(proof)[0]


def test_weights_may_be_a_parameter():
    weights = cp.Parameter(15, nonneg=True, value=np.full(15, 0.1))
    model = model_of(correlations(6), lambda A: [cp.dotsort(cp.abs(cp.upper_tri(A)), weights)])
    model.solve()
    weights.value = np.linspace(0.1, 0.5, 15)
    optimum = plain_optimum(correlations(6), PENALTIES["slope"])
    assert model.solve().objective == pytest.approx(optimum, abs=2e-6)
