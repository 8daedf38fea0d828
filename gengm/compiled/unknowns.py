"""A user's CVXPY variable as a plain vector of its free real entries."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from gengm._support.types import Array, Indices
from gengm.compiled.piece import Imaginary, Unknown
from gengm.expressions import internals
from gengm.expressions.evaluation import Evaluation
from gengm.expressions.internals import Node
from gengm.numerics.cones import triangle

SYMMETRIC = {"symmetric", "PSD", "NSD"}


def unknown_of(variable: cp.Variable) -> Unknown:
    """The free entries of ``variable``. Imaginary parts come after the real ones."""
    attributes = internals.attributes(variable).keys()
    places = np.arange(variable.size).reshape(variable.shape)
    if "diag" in attributes:
        places = np.diag(np.arange(len(places)) + 1) - 1
    elif (entries := internals.sparsity(variable)) is not None:
        places[...] = -1
        places[entries] = np.arange(len(entries[0]))
    elif attributes & {*SYMMETRIC, "hermitian"}:
        side = variable.shape[-1]
        one, layer = triangle(side)[3], places[..., :1, :1] // side**2
        places = one + layer * (one.max() + 1)
    if not variable.is_complex():
        return Unknown(variable, places, variable)
    signs = np.ones(variable.shape)
    if "imag" in attributes:
        return Unknown(variable, np.full_like(places, -1), variable, Imaginary(places, signs))
    if attributes & {"hermitian", "PSD", "NSD"}:
        signs = np.triu(signs, 1) - np.tril(signs, -1)
    is_free = (places >= 0) & (signs != 0)
    imaginary = np.full_like(places, -1)
    imaginary[is_free] = places.max() + 1 + np.unique(places[is_free], return_inverse=True)[1]
    return Unknown(variable, places, variable, Imaginary(imaginary, signs))


def as_plain(unknown: Unknown, variable: cp.Variable) -> tuple[cp.Variable, Node]:
    """A vector of the free entries, and the expression in it that stands for ``variable``."""
    plain = cp.Variable(unknown.size)
    matrix = filled(plain, unknown.places, np.ones(variable.shape))
    attributes = set(internals.attributes(variable))
    if unknown.imaginary is not None:
        matrix = matrix + 1j * filled(plain, *unknown.imaginary)
        attributes -= {"symmetric", "diag"}
    if variable.ndim > 2:  # CVXPY takes no stack for symmetric.
        attributes -= {*SYMMETRIC, "hermitian"}
    return plain, internals.with_attributes(matrix, attributes)


def filled(plain: cp.Variable, places: Indices, signs: Array) -> Node:
    """The array that has ``signs`` times the entries of ``plain`` at these ``places``."""
    flat = places.ravel("F")
    at = np.flatnonzero(flat >= 0)
    fill = sparse.csc_array((signs.ravel("F")[at], (at, flat[at])), (len(flat), plain.size))
    return cp.reshape(fill @ plain, places.shape, "F")


def at_random(affine: Node) -> Array | None:
    """The value of an ``affine`` expression at random integers, or ``None`` if it has parameters.

    Sums of those are exact, so an identity that holds there to the last bit holds everywhere.
    """
    if internals.parameters([affine]):
        return None
    rng, values = np.random.default_rng(0), {}
    for variable in internals.variables([affine]):
        unknown = unknown_of(variable)
        values[id(variable)] = unknown.matrix(rng.integers(1, 2**30, unknown.size).astype(float))
    return Evaluation(values)(affine)
