"""The methods that a compiled model gets from its structure, against CVXPY alone."""

from itertools import combinations, pairwise

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import block_diag

import gengm
from tests.cvx import add, by_clarabel, correlations, l1
from tests.reference import LONG


def edges(As):
    return cp.vstack([A[np.triu_indices(A.shape[0], 1)] for A in As]).T


BY_ENTRIES = {
    "group": lambda As: [0.1 * cp.norm1(edges(As)), 0.2 * cp.sum(cp.norm(edges(As), axis=1))],
    "fused": lambda As: [
        0.05 * sum(map(l1, As)),
        *(0.03 * cp.norm1(A - B) for A, B in combinations(As, 2)),
    ],
    "chain": lambda As: [0.1 * cp.norm1(edges(As)), *(0.05 * l1(B - A) for A, B in pairwise(As))],
    "signs": lambda As: [
        0.2 * cp.sum(cp.norm(edges(As), axis=1)),
        cp.upper_tri(As[0]) <= 0,
        As[1][0, 1] == 0,
    ],
    "ridge": lambda As: [
        0.05 * l1(A) + 0.2 * cp.sum_squares(A - 0.1 * np.eye(A.shape[0])) for A in As
    ],
    "diagonal": lambda As: [0.1 * cp.norm1(A) + 0.05 * cp.sum(A) for A in As],
}


def assert_optimum(Ss, weights, parts, route):
    model = gengm.conic.formulate([gengm.Problem.from_moments(S) for S in Ss], weights)
    solution = add(model, parts(model.precision)).solve()
    assert solution.route[0] == route
    As = [cp.Variable(S.shape, symmetric=True) for S in Ss]
    own = parts(As)
    cost = sum(
        w * (cp.trace(S @ A) - cp.log_det(A)) for w, S, A in zip(weights, Ss, As, strict=True)
    )
    cost += sum(part for part in own if not isinstance(part, cp.Constraint))
    rules = [part for part in own if isinstance(part, cp.Constraint)]
    optimum = by_clarabel(cp.Problem(cp.Minimize(cost), rules))
    lower, upper, _ = gengm.check(solution.proof())
    assert lower - 2e-7 <= optimum <= upper + 2e-7 <= lower + 1.2e-6
    return solution


@pytest.mark.parametrize("seed", range(20 if LONG else 1))
@pytest.mark.parametrize("name", BY_ENTRIES)
def test_the_sweeps_alone_solve_a_penalty_by_entries(name, seed):
    scale = np.random.default_rng(seed).uniform(0.5, 2, 7)
    Ss = [correlations(7, 40, 3 * seed + k) * np.outer(scale, scale) for k in range(3)]
    solution = assert_optimum(Ss, [0.5, 1.0, 2.0], BY_ENTRIES[name], "entries")
    assert solution.route == ("entries",)
    assert not solution.precision[0].all()


def test_fused_entries_are_exactly_equal():
    model = gengm.conic.formulate(
        [gengm.Problem.from_moments(correlations(seed=k)) for k in (0, 1)]
    )
    first, second = (
        add(
            model,
            [0.02 * l1(model.precision[0]), 0.15 * l1(model.precision[0] - model.precision[1])],
        )
        .solve()
        .precision
    )
    is_near = (np.abs(first - second) < 1e-5) & (first != 0)
    assert is_near.sum() > 10
    assert (first == second)[is_near].all()


def test_components_are_solved_apart_and_proved_together():
    def solved(Ss):
        model = gengm.conic.formulate([gengm.Problem.from_moments(S) for S in Ss])
        return add(model, BY_ENTRIES["chain"](model.precision)).solve()

    blocks = [[correlations(20, 60, 2 * b + k) for k in range(2)] for b in range(3)]
    whole = solved([block_diag(*(block[k] for block in blocks)) for k in range(2)])
    assert whole.route == ("entries",)
    assert whole.objective == pytest.approx(sum(solved(own).objective for own in blocks), abs=4e-6)


@pytest.mark.parametrize(
    "parts",
    [
        lambda As: [0.1 * l1(As[0] - 2 * As[1])],
        lambda As: [0.1 * cp.sum(cp.norm(As[0] - As[1], axis=0))],
        lambda As: [cp.upper_tri(As[0]) <= -0.01],
        lambda As: [0.1 * l1(As[0] - As[1]), 0.1 * cp.sum(cp.norm(edges(As), axis=1))],
    ],
)
def test_any_other_penalty_goes_to_the_splitting(parts):
    assert_optimum([correlations(5, seed=k) for k in (0, 1)], [1.0, 1.0], parts, "admm")


def as_sum(As):
    L = cp.Variable(As[0].shape, PSD=True)
    return [0.1 * l1(As[0] + L), 0.3 * cp.trace(L)]


def as_variable(As, diagonal=False):
    K, L = (cp.Variable(As[0].shape, symmetric=True) for _ in range(2))
    sparse = cp.norm1(K) if diagonal else l1(K)
    return [0.1 * sparse, np.linspace(0.2, 0.4, 8) @ cp.diag(L), As[0] == K - L, L >> 0]


@pytest.mark.parametrize("parts", [as_sum, as_variable, lambda As: as_variable(As, diagonal=True)])
def test_a_graph_with_hidden_variables_starts_with_the_turns(parts):
    scale = np.linspace(0.7, 1.5, 8)
    solution = assert_optimum([correlations() * np.outer(scale, scale)], [1.5], parts, "hidden")
    assert 0 < min(map(np.linalg.matrix_rank, solution.parts.values())) < 8


def test_a_plain_program_with_hidden_variables_takes_the_turns_too():
    K, L = cp.Variable((8, 8), symmetric=True), cp.Variable((8, 8), PSD=True)
    fit = cp.trace(correlations() @ (K - L)) - cp.log_det(K - L)
    program = cp.Problem(cp.Minimize(50 * fit + 5 * l1(K) + 15 * cp.trace(L)))
    optimum, solution = by_clarabel(program), gengm.solve(program)
    assert solution.route == ("hidden",)
    assert solution.objective == pytest.approx(optimum, abs=1e-5)


def test_a_sum_of_the_two_parts_is_not_taken_for_their_difference():
    def parts(As):
        L = cp.Variable(As[0].shape, PSD=True)
        return [0.1 * l1(As[0] - L), 0.3 * cp.trace(L)]

    assert_optimum([correlations(5)], [1.0], parts, "admm")
