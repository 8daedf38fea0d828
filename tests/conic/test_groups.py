"""Several problems in one formulation."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gengm
from gengm.conic import formulate
from tests import small

PROBLEMS = [small.problem(*small.data(seed=k)) for k in range(2)]


def tied(level=0.05):
    model = formulate(PROBLEMS, weights=[1.0, 2.0])
    (A, B), (S, T) = model.precision, model.direct_links
    model.terms["fusion"] = level * (cp.sum(cp.abs(A - B)) + cp.sum(cp.abs(S - T)))
    return model


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_untied_groups_give_the_weighted_sum_of_their_own_optima(solver):
    joint, own = (
        formulate(PROBLEMS, [1.0, 2.0]).solve(solver),
        [gengm.solve(p, tol=1e-10) for p in PROBLEMS],
    )
    assert joint.objective == pytest.approx(own[0].objective + 2 * own[1].objective, abs=1e-6)
    assert_allclose(joint.coefficients, [solution.coefficients for solution in own], atol=2e-3)


def test_groups_that_must_be_equal_give_the_fit_of_the_pooled_rows():
    (X, Y), (U, V) = small.data(seed=0), small.data(n=60, seed=1)
    model = formulate([small.problem(X, Y, beta=1), small.problem(U, V, beta=1)], [1 / 3, 2 / 3])
    model.constraints += [
        first == second for first, second in (model.precision, model.direct_links)
    ]
    pooled = gengm.solve(small.problem(np.vstack([X, U]), np.vstack([Y, V]), beta=1), tol=1e-10)
    solution = model.solve()
    lower, upper, _ = gengm.check(solution.proof())
    assert pooled.objective - 2e-6 < lower <= pooled.objective <= upper + 1e-10 < lower + 3e-6
    for low, high in solution.enclosure().direct_links:
        assert ((low <= pooled.direct_links + 1e-5) & (pooled.direct_links - 1e-5 <= high)).all()
    assert (model.precision[1].value == solution.precision[1]).all()


def test_a_candidate_is_judged_group_by_group():
    best, other = tied().solve(tol=1e-9), tied(level=0.0).solve()
    assert gengm.verify(tied(), best.precision, best.direct_links).optimal
    fusion = sum(np.abs(a - b).sum() for a, b in (other.precision, other.direct_links))
    excess = other.objective + 0.05 * fusion - best.objective
    verdict = gengm.verify(tied(), other.precision, other.direct_links)
    assert verdict.excess_interval == pytest.approx([excess] * 2, abs=1e-6)
    assert gengm.certify(tied(), other.precision, other.direct_links).gap == pytest.approx(
        excess, abs=1e-6
    )
    links = [best.direct_links[0], 0 * best.direct_links[1]]
    missing = gengm.verify(tied(), best.precision, links).missing
    assert sorted(missing) == [(1, i, j) for i, j in np.argwhere(best.direct_links[1])]
    assert [s.nonzero.sum() for s in gengm.prove_support(best)] == [
        np.count_nonzero(T) for T in best.direct_links
    ]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: formulate([]), "a Problem, or a list"),
        (lambda: formulate(PROBLEMS, [1.0]), "2 positive numbers"),
        (lambda: formulate(PROBLEMS, [1.0, 0.0]), "2 positive numbers"),
        (lambda: gengm.verify(tied(), np.eye(3)), "a list of 2"),
        (lambda: tied().solve("newton"), "cannot take"),
        (lambda: gengm.solve_path(tied()), "one group"),
    ],
)
def test_a_slip_with_groups_is_named(call, words):
    with pytest.raises(gengm.Refusal, match=words):
        call()
