"""Find the likelihoods in a CVXPY cost, so that they keep their proximal maps.

A likelihood is ``−w·log_det(V)`` of an affine V, with each ``matrix_frac`` on the same V. Only the
atoms that are simply added to the cost count. Anywhere else they are compiled to cones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from gengm._support.types import Array
from gengm.compiled.rewriting import ADDING
from gengm.compiled.unknowns import at_random
from gengm.expressions import internals
from gengm.expressions.internals import Node
from gengm.expressions.multiples import Constants, multiple_of

MAX_PREDICTORS = 2000  # A matrix_frac of more columns is left to the cones.


@dataclass(frozen=True, eq=False)
class Found:
    """``weight·(−logdet A + tr(Xᵀ A⁻¹ X))`` with ``X = [A T] @ factor``, all real.

    With no ``matrix_frac`` there is no T, and ``factor`` has no column. See `LogDet` for
    ``is_laplacian``.
    """

    weight: float
    A: Node
    T: Node | None
    factor: Array
    is_laplacian: bool = False


class _Weighted(NamedTuple):
    """An ``atom``, and its coefficient in each entry of some expression."""

    atom: Node
    coefficient: Array


def taken_out(cost: Node, value: Constants) -> tuple[Node, list[Found]]:
    """``cost`` without its likelihoods, and those likelihoods."""
    atoms = [(atom, weight.item()) for atom, weight in _added_atoms(cost, value, {}).values()]
    log_dets = [(atom, -weight) for atom, weight in atoms if _is(atom, "log_det") and weight < 0]
    fractions = [
        (atom, weight) for atom, weight in atoms if _is(atom, "matrix_frac") and weight > 0
    ]
    found, taken, constant = [], {id(atom) for atom, _ in log_dets}, 0.0
    for log_det, weight in log_dets:
        (V,) = internals.arguments(log_det)
        own = [pair for pair in fractions if id(pair[0]) not in taken and _joins(pair[0], V)]
        scaled = [(internals.arguments(atom)[0], share) for atom, share in own]
        block: Found | None
        if not own and (laplacian := _as_laplacian(V, value)) is not None:
            block = Found(weight, laplacian[0], None, np.zeros((V.shape[0], 0)), is_laplacian=True)
            constant -= weight * np.log(laplacian[1] * V.size)
        elif (block := _block(V, weight, scaled, value)) is not None:
            taken |= {id(atom) for atom, _ in own}
        else:
            block = _block(V, weight, [], value)
        assert block is not None, "only a matrix_frac can be too large"
        found.append(block)
    rest = _without(cost, taken)
    return rest + constant if constant else rest, found


def holds_log_det(part: Node) -> bool:
    """Whether there is one anywhere in ``part``."""
    return any(_is(node, "log_det") for node in internals.nodes([part]))


def holds_fraction(part: Node) -> bool:
    """Whether there is a ``matrix_frac`` anywhere in ``part``."""
    return any(_is(node, "matrix_frac") for node in internals.nodes([part]))


def _is(node: Node, kind: str) -> bool:
    return internals.describe(node).kind == kind


def _added_atoms(
    node: Node, value: Constants, done: dict[int, dict[int, _Weighted]]
) -> dict[int, _Weighted]:
    """The two kinds of atom that only `ADDING` atoms lead to from ``node``, by their `id`."""
    if id(node) in done:
        return done[id(node)]
    atom, found = internals.describe(node), dict[int, _Weighted]()
    if atom.kind in ("log_det", "matrix_frac"):
        if not node.is_constant() and all(arg.is_affine() for arg in atom.args):
            found[id(node)] = _Weighted(node, np.ones(node.shape))
    elif atom.kind in ADDING and not node.is_affine():
        of_args = [_added_atoms(arg, value, done) for arg in atom.args]
        for key, (inner, _) in {k: v for some in of_args for k, v in some.items()}.items():
            coefficients = [some[key].coefficient if key in some else None for some in of_args]
            found[key] = _Weighted(inner, _linear_part(node, coefficients, value))
    done[id(node)] = found
    return found


def _linear_part(node: Node, coefficients: list[Array | None], value: Constants) -> Array:
    """An atom's coefficient in ``node``, given that in each of its arguments which holds it."""
    values = []
    for arg, coefficient in zip(internals.arguments(node), coefficients, strict=True):
        if coefficient is not None:
            values.append(coefficient)
        else:
            values.append(value(arg) if internals.operator(node) else np.zeros(arg.shape))
    return np.reshape(internals.numeric(node, values), node.shape)


def _without(node: Node, taken: set[int]) -> Node:
    """``node`` with zeros for the ``taken`` atoms, where they are added."""
    if id(node) in taken:
        return cp.Constant(np.zeros(node.shape))
    atom = internals.describe(node)
    if not taken or atom.kind not in ADDING or node.is_affine():
        return node
    return internals.rebuilt(node, [_without(arg, taken) for arg in atom.args])


def _as_laplacian(V: Node, value: Constants) -> tuple[Node, float] | None:
    """A symmetric L whose rows sum to zero and a positive number, if V is their sum."""
    atom, q = internals.describe(V), V.shape[0]
    if atom.kind != "add" or V.is_complex() or q < 2:
        return None
    constant = sum(value(arg) for arg in atom.args if arg.is_constant())
    others = [arg for arg in atom.args if not arg.is_constant()]
    L = sum(others[1:], others[0])
    if len(numbers := np.unique(constant)) > 1 or not numbers[0] > 0 or L.shape != V.shape:
        return None
    sample = at_random(L)
    if sample is None or sample.sum(axis=1).any() or not np.array_equal(sample, sample.T):
        return None
    return L, float(numbers[0])


def _joins(fraction: Node, V: Node) -> bool:
    X, matrix = internals.arguments(fraction)
    return internals.are_alike(matrix, V) and (V.is_complex() or not X.is_complex())


def _block(
    V: Node, weight: float, fractions: list[tuple[Node, float]], value: Constants
) -> Found | None:
    """The likelihood of V with these weighted ``fractions``, unless it has too many predictors."""
    fractions = [(X if X.ndim == 2 else cp.reshape(X, (-1, 1), "F"), w) for X, w in fractions]
    if V.is_complex():  # A Hermitian matrix is a real one of twice the side, at half the weight.
        real, imaginary = cp.real(V), cp.imag(V)
        V, weight = cp.bmat([[real, -imaginary], [imaginary, real]]), weight / 2
        fractions = [(cp.vstack([cp.real(X), cp.imag(X)]), w) for X, w in fractions]
    if not fractions:
        return Found(weight, V, None, np.zeros((V.shape[0], 0)))
    roots = [np.sqrt(w / weight) for _, w in fractions]
    matrices = [X for X, _ in fractions]
    T, factor = _in_links(matrices, V, value) or _as_links(matrices)
    if T.shape[1] > MAX_PREDICTORS:
        return None
    return Found(weight, V, T, factor * np.repeat(roots, [X.shape[1] for X in matrices]))


def _as_links(matrices: list[Node]) -> tuple[Node, Array]:
    """The ``matrices`` side by side as T, and the factor that gives them back."""
    T = matrices[0] if len(matrices) == 1 else cp.hstack(matrices)
    q, p = T.shape
    return T, np.eye(q + p, p, -q) if p <= MAX_PREDICTORS else np.zeros(0)


def _in_links(matrices: list[Node], A: Node, value: Constants) -> tuple[Node, Array] | None:
    """One T and the factor on [A T], if each of the ``matrices`` is a sum of their products."""
    products = [_products(X, value) for X in matrices]
    others = [left for some in products for left, _ in some if not internals.are_alike(left, A)]
    if not others or not all(internals.are_alike(left, others[0]) for left in others):
        return None
    T = others[0]
    q, p = T.shape
    if p > MAX_PREDICTORS:
        return None
    factors = [np.zeros((q + p, X.shape[1])) for X in matrices]
    for factor, some in zip(factors, products, strict=True):
        for left, right in some:
            rows = slice(q) if internals.are_alike(left, A) else slice(q, None)
            factor[rows] += right * np.eye(left.shape[1]) if not np.ndim(right) else right
    return T, np.hstack(factors)


def _products(X: Node, value: Constants) -> list[tuple[Node, Array | float]]:
    """X as a sum of expressions, each times a constant matrix or a number on its right."""
    atom, operator = internals.describe(X), internals.operator(X)
    if atom.kind == "add" and all(arg.shape == X.shape for arg in atom.args):
        return [product for arg in atom.args for product in _products(arg, value)]
    if operator == "@" and atom.args[1].is_constant() and all(a.ndim == 2 for a in atom.args):
        return [(atom.args[0], value(atom.args[1]))]
    inner, number = multiple_of(X, value)
    if inner is X:
        return [(X, 1.0)]
    return [(left, number * right) for left, right in _products(inner, value)]
