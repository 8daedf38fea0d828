"""What is proved of the user's own variables, which are what a paper reports."""

import cvxpy as cp
import numpy as np
import pytest

import gengm
from gengm.graphs import GraphicalLasso
from gengm.penalties import Custom
from tests.cvx import by_clarabel, correlations, l1, latent
from tests.reference import LONG


def hidden(A, level):
    K = cp.Variable(A.shape, symmetric=True, name="K")
    L = cp.Variable(A.shape, PSD=True, name="L")
    return [level * l1(K) + 3 * level * cp.trace(L), A == K - L]


def hubs(A, level):
    K, V = cp.Variable(A.shape, symmetric=True, name="K"), cp.Variable(A.shape, name="V")
    of_hubs = cp.norm1(V) / 2 + 2 * cp.sum(cp.norm(V, axis=0))
    return [level * (l1(K) + of_hubs), A == K + V + V.T, cp.diag(V) == 0]


def signs(A, level):
    return [cp.upper_tri(A) <= 0, level * cp.trace(A)]


def one_sided(A, level):
    edges = cp.multiply(1 - np.eye(A.shape[0]), A) / 2  # Each edge stands twice.
    return [3 * level * cp.sum(cp.pos(edges)) + level * cp.sum(cp.neg(edges))]


def two_copies(A, level):
    """Any split of an edge between the two is as good as any other."""
    K, M = (cp.Variable(A.shape, symmetric=True, name=name) for name in "KM")
    return [level * (cp.norm1(K) + cp.norm1(M)), A == K + M]


def program_of(S, parts, level):
    A = cp.Variable(S.shape, symmetric=True, name="A")
    own = parts(A, level)
    rules = [part for part in own if isinstance(part, cp.Constraint)]
    cost = sum(part for part in own if not isinstance(part, cp.Constraint))
    return cp.Problem(cp.Minimize(cp.trace(S @ A) - cp.log_det(A) + cost), rules)


DRAWS = [(k, [hidden, hubs, signs, two_copies][k % 4]) for k in range(300 if LONG else 12)]
DRAWS += [(k, one_sided) for k in range(4, 375 if LONG else 15, 5)]


@pytest.mark.parametrize(("seed", "parts"), DRAWS)
def test_no_entry_is_decided_wrongly(seed, parts):
    """Clarabel ends in the middle of the minimisers, so it is zero only where all of them are."""
    rng = np.random.default_rng(seed)
    S, level = correlations(rng.integers(3, 8), 30, seed), 10 ** rng.uniform(-1.5, -0.5)
    program = program_of(S, parts, level)
    by_clarabel(program, tol=1e-11)
    theirs = {variable.name(): variable.value for variable in program.variables()}
    solution = gengm.solve(program, tol=rng.choice([1e-2, 1e-5, 1e-10]))
    support, enclosure = gengm.prove_support(solution), solution.enclosure()
    for name, value in theirs.items():
        lower, upper = enclosure.parts[name]
        assert (lower - 1e-5 <= value).all()
        assert (value <= upper + 1e-5).all()
        assert np.abs(value[support.parts[name].zero]).max(initial=0) < 1e-6
        assert np.abs(value[support.parts[name].nonzero]).min(initial=1) > 1e-6


@pytest.mark.parametrize(
    ("parts", "name"), [(hidden, "K"), (hubs, "K"), (hubs, "V"), (signs, "A"), (one_sided, "A")]
)
def test_nearly_all_entries_of_a_unique_part_are_decided(parts, name):
    solution = gengm.solve(program_of(correlations(12), parts, 0.1), tol=1e-10)
    support = gengm.prove_support(solution).parts[name]
    assert support.undecided.mean() <= 0.05
    assert support.zero.any()
    assert support.nonzero.any()


def test_where_the_split_is_not_unique_no_entry_is_proved_nonzero():
    support = gengm.prove_support(gengm.solve(program_of(correlations(5), two_copies, 0.1)))
    assert support.parts["A"].nonzero.any()
    assert not support.parts["K"].nonzero.any()
    assert not (support.parts["K"].zero & support.parts["A"].nonzero).any()


def test_a_summary_counts_the_edges_and_the_rank_of_the_parts():
    solution = latent()[0].solve()
    edges = np.count_nonzero(np.triu(solution.parts["sparse"], 1))
    assert f"sparse: {edges} edges" in str(solution)
    assert f"low: rank {np.linalg.matrix_rank(solution.parts['low'])}" in str(solution)


def test_verify_lists_the_missing_and_spurious_entries_of_a_part():
    model = latent()[0]
    parts = model.solve(tol=1e-10).parts
    assert gengm.verify(model, parts=parts).optimal

    K = parts["sparse"].copy()
    above = np.triu(np.ones(K.shape, bool), 1)
    strongest = np.unravel_index(np.abs(K * above).argmax(), K.shape)
    absent = tuple(np.argwhere(above & (K == 0))[0])
    K[strongest] = K[strongest[::-1]] = 0.0
    K[absent] = K[absent[::-1]] = 0.01
    verdict = gengm.verify(model, parts=parts | {"sparse": K})
    assert verdict.excess_interval[0] > 1e-6
    assert verdict.parts["sparse"] == ((strongest,), (absent,), (), ())
    assert "Missing entries of sparse (1)" in str(verdict)


def test_a_poor_split_of_the_right_precision_is_not_optimal():
    model = latent()[0]
    best = model.solve(tol=1e-10)
    worse = {name: part + 0.1 * np.eye(8) for name, part in best.parts.items()}
    verdict = gengm.verify(model, parts=worse)
    assert verdict.excess_interval == pytest.approx(2 * [0.3 * 0.8], abs=1e-6)
    assert gengm.verify(model, best.precision).optimal


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"K": np.eye(8)}, "no variable 'K'. Its variables are"),
        ({"sparse": np.eye(3)}, r"sparse must have shape \(8, 8\)"),
        ({"sparse": np.eye(8)}, "do not determine the precision"),
    ],
)
def test_parts_that_do_not_fit_the_model_are_refused(parts, words):
    with pytest.raises(gengm.Refusal, match=words):
        gengm.verify(latent()[0], parts=parts)


def test_the_graph_of_a_custom_penalty_is_its_sparse_part():
    S, penalty = correlations(), Custom(lambda A: hidden(A, 1.0))
    fit = GraphicalLasso(0.1, precision_penalty=penalty, precomputed=True).fit(S)
    K = gengm.solve(program_of(S, hidden, 0.1), tol=1e-9).parts["K"]
    assert fit.precision_.all()
    assert fit.edges_ == [tuple(pair) for pair in np.argwhere(np.triu(K, 1))]


def test_a_dense_precision_with_no_sparse_part_is_no_graph():
    def cost(A):
        L = cp.Variable(A.shape, PSD=True)
        return l1(A + L) + 3 * cp.trace(L)

    with pytest.raises(gengm.Refusal, match="has no zero"):
        GraphicalLasso(0.1, precision_penalty=Custom(cost), precomputed=True).fit(correlations())


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("weight", "is_zero"), [(0.39, False), (0.41, True), (1e5, True)])
def test_a_hinge_holds_an_edge_at_zero_from_the_weight_of_its_correlation(sign, weight, is_zero):
    S = np.eye(2) - 0.4 * sign * (1 - np.eye(2))
    for side in 1, -1:
        A = cp.Variable((2, 2), symmetric=True, name="A")
        hinge = cp.pos if side > 0 else cp.neg
        cost = cp.trace(S @ A) - cp.log_det(A) + weight * (hinge(A[0, 1]) + hinge(A[1, 0]))
        support = gengm.prove_support(gengm.solve(cp.Problem(cp.Minimize(cost)))).parts["A"]
        assert support.zero[0, 1] == (is_zero and side == sign) != support.nonzero[0, 1]
