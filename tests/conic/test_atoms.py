"""Each atom and constraint of CVXPY gives the optimum of untouched CVXPY, or a refusal by name."""

import ast
import inspect
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import gengm
from tests.conic.atoms import AFFINE, CONSTRAINTS, CURVED, EYE, OTHERS, REFUSED, W
from tests.cvx import add, correlations, plain_optimum
from tests.reference import LONG

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

S = correlations(q=4)
ATOMS = AFFINE | CURVED
# Plain CVXPY takes a real or an imaginary part only beside something complex.
OUTER = AFFINE | {"real": cp.real, "imag": cp.imag}
PLAIN = AFFINE | {"real": lambda M: M, "imag": lambda M: 0 * M, "conj": lambda M: M}
FOURIER = np.fft.fft(EYE) / 2


def posed(parts):
    model = gengm.conic.formulate(gengm.Problem.from_moments(S))
    return add(model, parts(model.precision))


def assert_same_optimum(parts, model=None):
    solution, optimum = (model or posed(parts)).solve(), plain_optimum(S, parts)
    assert solution.converged
    assert solution.lower_bound - 2e-7 <= optimum <= solution.objective + 2e-7


def convex(expression):
    return expression if expression.is_convex() else -expression


def total(expression):
    """A sum with unequal weights, so that an entry in the wrong place shows."""
    weights = np.linspace(0.5, 1.5, expression.size).reshape(expression.shape)
    return cp.sum(cp.multiply(weights, expression)) / expression.size


def cost(expression):
    return 0.1 * total(convex(expression))


def test_the_table_has_all_that_cvxpy_exports():
    exported = {
        name
        for module in (cp, cp.constraints, cp.transforms, cp.nlp, cp.logic)
        for name, value in vars(module).items()
        if callable(value) and name[0] != "_" and value.__module__.startswith("cvxpy")
    }
    assert len(exported) > 150
    assert exported - {*ATOMS, *CONSTRAINTS, *REFUSED, *OTHERS} == set()


@pytest.mark.parametrize("name", ATOMS)
def test_an_atom_as_a_cost_whose_parameters_change(name):
    weight, shift, setting = (cp.Parameter(nonneg=True, value=v) for v in (1.0, 0.0, 0.3))

    def parts(A):
        has_setting = "k" in inspect.signature(ATOMS[name]).parameters
        atom = ATOMS[name](A + shift * EYE, *[setting] if has_setting else [])
        return [weight * cost(atom)]

    model = posed(parts)
    assert_same_optimum(parts, model)
    weight.value, shift.value, setting.value = 0.6, 0.1, 0.8
    assert_same_optimum(parts, model)


@pytest.mark.parametrize("name", ATOMS)
def test_an_atom_in_a_constraint(name):
    def used(M):
        return total(convex(ATOMS[name](M))) + cp.trace(M) / 4

    at_identity = plain_optimum(S, lambda A: [used(A), A == EYE]) - np.trace(S)
    most = at_identity + 0.05
    assert_same_optimum(lambda A: [used(A) <= most])


def as_square(expression):
    return expression if expression.shape == W.shape else total(expression) * W


@pytest.mark.parametrize("name", ATOMS if LONG else CURVED)
def test_an_atom_under_each_affine_atom(name):
    def term(outer, atom):
        return 0.002 * total(outer(as_square(atom)))

    model, kept = posed(lambda A: []), []
    atom = convex(ATOMS[name](model.precision))
    for outer in OUTER:
        model.terms["mine"] = term(OUTER[outer], atom)
        if model.terms["mine"].is_convex():
            kept.append(outer)
        else:
            with pytest.raises(gengm.Refusal, match="The term 'mine' is not convex"):
                model.solve()

    def plain(A):
        atom = convex(ATOMS[name](A))
        if name not in ("indicator", "partial_optimize", "perspective"):
            return [term(PLAIN[outer], atom) for outer in kept]
        z = cp.Variable()  # Plain CVXPY cannot nest these, so a variable stands for them.
        return [*(term(PLAIN[outer], z) for outer in kept), atom <= z]

    model.terms["mine"] = sum(term(OUTER[outer], atom) for outer in kept)
    assert_same_optimum(plain, model)


@pytest.mark.parametrize("name", [*ATOMS, *CONSTRAINTS])
def test_an_atom_on_complex_arguments_if_it_takes_them(name):
    def parts(A):
        found = (ATOMS | CONSTRAINTS)[name](cp.hermitian_wrap(FOURIER @ A @ FOURIER.conj().T))
        if isinstance(found, cp.Constraint):
            return [found]
        return [cost(cp.abs(found) if found.is_complex() else found)]

    try:
        model = posed(parts)
    except (ValueError, TypeError, AssertionError):
        return  # It takes none.
    try:
        plain_optimum(S, parts)
    except Exception:
        if name in ("indicator", "perspective"):  # We take them apart, and CVXPY then copes.
            assert model.solve().converged
            return
        with pytest.raises(gengm.Refusal, match=r"'own 0'|constraint 0"):
            model.solve()
    else:
        assert_same_optimum(parts, model)


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_a_constraint_whose_parameters_change(name):
    shift, setting = (cp.Parameter(nonneg=True, value=value) for value in (0.0, 0.3))

    def parts(A):
        has_setting = "k" in inspect.signature(CONSTRAINTS[name]).parameters
        return [CONSTRAINTS[name](A + shift * EYE, *[setting] if has_setting else [])]

    model = posed(parts)
    assert_same_optimum(parts, model)
    assert plain_optimum(S, parts) > 4 + np.linalg.slogdet(S)[1] + 1e-3  # It binds.
    assert gengm.verify(model, np.linalg.inv(S)).faults[0].startswith("added constraint 0")
    shift.value, setting.value = 0.1, 0.8
    assert_same_optimum(parts, model)


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_convex_or_only_approximate_is_refused_by_name(name):
    function, words = REFUSED[name]

    def parts(A):
        found = function(A)
        return [found if isinstance(found, cp.Constraint) else cp.sum(found)]

    with pytest.raises(gengm.Refusal, match=f"^(The term 'own 0'|Added constraint 0).*{words}"):
        posed(parts).solve()


def test_only_one_module_uses_what_cvxpy_does_not_document():
    hidden = {"canonical_form", "cast", "cast_to_const", "get_data", "numeric", "original_p"}
    hidden |= {"attributes", "save_value", "solve_via_data", "sparse_idx", "tree_copy", "id"}
    for path in Path(gengm.__file__).parent.rglob("*.py"):
        if path.name == "internals.py" or "cvxpy" not in (text := path.read_text("utf-8")):
            continue
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom):
                assert not node.module.startswith("cvxpy"), path
            elif isinstance(node, ast.Attribute):
                owner = getattr(node.value, "id", "")
                assert owner == "internals" or node.attr not in hidden, (path, node.attr)
                assert (owner, node.attr) != ("cp", "settings"), path
                assert node.attr != "args" or owner == "atom", path


def test_a_constant_that_cvxpy_folds_wrongly_is_right_or_refused():
    """CVXPY 1.10 finds this term constant, and then gives it about six times its value."""
    model = posed(lambda A: [total(2 * cp.upper_tri(cp.imag(A + 1j * W)))])
    constant = np.linspace(0.5, 1.5, 6) @ W[np.triu_indices(4, 1)] / 3
    try:
        objective = model.solve().objective
    except gengm.Refusal as refusal:
        assert f"at the answer it is {constant:.7g}" in str(refusal)  # noqa: PT017
    else:
        assert objective == pytest.approx(4 + np.linalg.slogdet(S)[1] + constant)
