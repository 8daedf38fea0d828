"""What CVXPY accepts as convex is solved as it was written, or refused by name."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize
from numpy.testing import assert_allclose

import gengm
from gengm import penalties as pen
from gengm.compiled.compilation import compile_model
from gengm.compiled.model import Cache
from gengm.conic import formulate
from tests import small
from tests.cvx import add, correlations, l1, latent

W = np.diag([1e-12, 1, 1, 1, 1, 1])


def _free(shape, **attributes):
    return cp.Variable(shape, **attributes)


def _partial(T):
    z = cp.Variable(T.shape)
    return partial_optimize(cp.Problem(cp.Minimize(cp.sum(z)), [z >= T, z >= -T]), [z])


# Each pair is one model: as it is hard to compile, and as it is plain.
TWINS = {
    "indicator": (
        lambda A, T: [cp.transforms.indicator([cp.sum(T) == 0])],
        lambda A, T: [cp.sum(T) == 0],
    ),
    "infinite bound": (
        lambda A, T: [cp.sum(cp.abs(T), axis=0) <= np.array([0.1] + [np.inf] * 5)],
        lambda A, T: [cp.norm1(T[:, 0]) <= 0.1],
    ),
    "all the largest": (
        lambda A, T: [0.1 * cp.sum_largest(cp.abs(T), 18)],
        lambda A, T: [0.1 * cp.norm1(T)],
    ),
    "sorted weights": (
        lambda A, T: [cp.dotsort(cp.abs(T[0, :3]), np.array([0.3, 0.1, 0.1]))],
        lambda A, T: [0.1 * cp.norm1(T[0, :3]) + 0.2 * cp.norm_inf(T[0, :3])],
    ),
    "tiny eigenvalue": (
        lambda A, T: [cp.quad_form(cp.multiply([1e6, 1, 1, 1, 1, 1], T[0]), W)],
        lambda A, T: [cp.sum_squares(T[0])],
    ),
    "partial minimum": (lambda A, T: [0.1 * _partial(T)], lambda A, T: [0.1 * cp.norm1(T)]),
    "perspective": (
        lambda A, T: [
            cp.perspective(cp.square(z := _free(())), s := _free((), nonneg=True)),
            z == T[0, 0],
            s == 2,
        ],
        lambda A, T: [cp.square(T[0, 0]) / 2],
    ),
    "complex constant": (
        lambda A, T: [cp.abs(T[0, 0] + 1j * T[1, 1])],
        lambda A, T: [cp.norm(cp.diag(T[:2, :2]))],
    ),
    "parts of a real matrix": (
        lambda A, T: [cp.sum_squares(cp.real(T) + cp.imag(T))],
        lambda A, T: [cp.sum_squares(T)],
    ),
    "diagonal variable": (
        lambda A, T: [_free((3, 3), diag=True) == A],
        lambda A, T: [cp.upper_tri(A) == 0],
    ),
    "sparse variable": (
        lambda A, T: [_free((3, 6), sparsity=([0, 1], [0, 1])) == T],
        lambda A, T: [cp.multiply(1 - np.eye(3, 6) * [[1], [1], [0]], T) == 0],
    ),
    "bounded variable": (
        lambda A, T: [_free((3, 6), bounds=[-0.1, 0.1]) == T],
        lambda A, T: [cp.abs(T) <= 0.1],
    ),
    "semidefinite variable": (
        lambda A, T: [np.eye(3) == A + 2 * _free((3, 3), PSD=True)],
        lambda A, T: [cp.lambda_max(A) <= 1],
    ),
    "a sum that repeats": (
        lambda A, T: [
            cp.norm1(T - (z := _free((3, 6))) - (u := _free((3, 6)))),
            cp.sum_squares(z + u),
        ],
        lambda A, T: [cp.sum(cp.huber(T, 0.5))],
    ),
    "rows and columns": (
        lambda A, T: [cp.sum(T, axis=0) == 0, cp.sum(T, axis=1) == 0],
        lambda A, T: [cp.sum(T, axis=0) == 0, cp.sum(T[:2], axis=1) == 0],
    ),
    "geometric mean": (
        lambda A, T: [-cp.geo_mean(cp.diag(A))],
        lambda A, T: [-(z := _free(())), cp.PowConeND(cp.diag(A), z, np.full(3, 1 / 3))],
    ),
    "many constraints": (
        lambda A, T: [T[i, j] <= 0.02 * j for i in range(3) for j in range(6)],
        lambda A, T: [0.02 * np.arange(6)[None] >= T],
    ),
    "norms by rows": (
        lambda A, T: [0.2 * cp.sum(cp.norm(T, axis=1))],
        lambda A, T: [0.2 * sum(cp.norm(cp.abs(row)) for row in T)],
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_an_awkward_model_has_the_optimum_of_its_plain_twin(name):
    ours = gengm.solve(small.problem(constraints=TWINS[name][0]))
    plain = gengm.solve(small.problem(constraints=TWINS[name][1]), "clarabel")
    assert ours.objective == pytest.approx(plain.objective, abs=2e-6)
    assert ours.objective != pytest.approx(gengm.solve(small.problem()).objective, abs=1e-4)
    lower, upper, _ = gengm.check(ours.proof())
    assert plain.objective - 3e-6 <= lower <= upper <= plain.objective + 3e-6


def test_an_exponent_is_compiled_as_it_was_written():
    problem = small.problem(links_penalty=pen.Custom(lambda T: cp.sum(cp.power(cp.abs(T), 1.999))))
    solution, plain = gengm.solve(problem, tol=1e-8), small.problem(mu=0.0)
    A, T = solution.precision, solution.direct_links
    assert solution.objective == pytest.approx(
        plain.objective(A, T) + 0.3 * (np.abs(T) ** 1.999).sum(), abs=1e-7
    )


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (lambda A: cp.Variable(integer=True), "integer variable"),
        (lambda A: np.nan * A[0, 0], "NaN"),
        (lambda A: np.inf * cp.abs(A[0, 1]), "infinite"),
    ],
)
def test_what_cannot_be_compiled_is_refused_by_name(part, words):
    model = formulate(small.problem())
    model.terms["mine"] = part(model.precision)
    with pytest.raises(gengm.Refusal, match=f"The term 'mine' .*{words}"):
        model.solve()


@pytest.mark.parametrize("method", ["value", "expression", "prox", "dual_norm"])
@pytest.mark.parametrize("base", [pen.L1, pen.Nuclear])
def test_a_subclass_that_changes_a_built_in_penalty_is_refused(base, method):
    changed = type("Changed", (base,), {method: lambda self, T: 0.0})
    with pytest.raises(gengm.Refusal, match=f"Changed changes the method {method} of"):
        small.problem(links_penalty=changed())


@pytest.mark.parametrize(
    ("term", "old", "new"),
    [
        (lambda T, M: cp.sum(cp.huber(T, M)), 0.05, 1.0),
        (lambda T, M: cp.quad_form(T[0], M), np.eye(6), 5 * np.eye(6)),
        (lambda T, M: M * M * cp.sum_squares(M * T), 0.5, 2.0),
        (lambda T, M: cp.sum(cp.power(cp.abs(T), 1.5)) * M, 0.0, 2.0),
    ],
)
def test_a_solution_is_of_the_parameters_at_its_solve(term, old, new):
    parameter = cp.Parameter(
        np.shape(old), value=old, **{"PSD" if np.ndim(old) else "nonneg": True}
    )
    model = formulate(small.problem())
    model.terms["own"] = term(model.direct_links, parameter)
    function = small.problem(constraints=lambda A, T: term(T, parameter))
    firsts = model.solve(), gengm.solve(function)
    parameter.value = new
    for solutions, value in (firsts, old), ((model.solve(), gengm.solve(function)), new):
        fresh = gengm.solve(small.problem(constraints=lambda A, T, v=value: term(T, v)))
        for solution in solutions:
            again = solution.problem.objective(solution.precision, solution.direct_links)
            assert_allclose([solution.objective, again], fresh.objective, atol=2e-6)


@pytest.mark.parametrize(
    "solve", [gengm.solve, lambda m: m.solve("clarabel"), lambda m: m.solve("scs")]
)
def test_every_way_to_solve_leaves_the_variables_at_its_solution(solve):
    level = cp.Parameter(nonneg=True, value=0.5)
    model, low = latent(level=level)
    model.solve()
    level.value = 0.2
    solution = solve(model)
    assert_allclose(low.value, latent(level=0.2)[0].solve().parts["low"], atol=3e-3)
    assert (low.value == solution.parts["low"]).all()
    assert sum(term.value for term in model.terms.values()) == pytest.approx(solution.objective)
    gengm.verify(model, np.eye(8))
    assert (low.value == solution.parts["low"]).all()


def test_a_model_that_was_solved_can_be_saved_and_posed_again():
    solution = pickle.loads(pickle.dumps(latent()[0].solve()))
    assert solution.certificate().gap == solution.gap
    again = formulate(solution.problem)
    assert again.solve().objective == pytest.approx(solution.objective, abs=2e-6)
    assert again.program().solve(cp.CLARABEL) == pytest.approx(solution.objective, abs=1e-5)


def test_too_few_rows_are_judged_only_once_the_terms_are_there():
    S = correlations(q=8, n=5)
    model = formulate(gengm.Problem.from_moments(S))
    with pytest.raises(gengm.Refusal, match="rows are too few"):
        model.solve()
    expected = gengm.solve(gengm.Problem.from_moments(S, lam=0.2)).objective
    assert add(
        model, [0.2 * cp.norm1(cp.abs(l1(model.precision)))]
    ).solve().objective == pytest.approx(expected, abs=2e-6)


def test_a_model_can_be_rescaled_at_a_point_that_rounding_has_put_on_a_bound():
    problem = gengm.Problem.from_moments(np.eye(2), constraints=lambda A, T: [cp.trace(A) <= 2])
    model = compile_model(problem, Cache())
    at_bound = model.vector([(np.eye(2), np.zeros((2, 0)))])
    assert np.isfinite(model.rescaled(at_bound).form.M.data).all()
