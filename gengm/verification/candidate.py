"""The estimate that `verify` is given: read in the data's order, with its faults of form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.compiled.compilation import Joint
from gengm.compiled.model import Model, Values
from gengm.data.arrays import as_matrix, asymmetry
from gengm.data.labels import align, align_square
from gengm.data.moments import dense
from gengm.posed import Posed


def as_matrices(
    problem: Posed, precision: Any, direct_links: Any, coefficients: Any
) -> tuple[Array, Array]:
    """The candidate in the data's order, with ``direct_links`` as (q, p) or (p, q)."""
    p, q, x, y = problem.p, problem.q, problem.predictor_names, problem.response_names
    if (precision := problem.known_precision if precision is None else precision) is None:
        raise Refusal("Give the candidate's precision, which this problem does not know.")
    A = as_matrix(np.atleast_2d(align_square(precision, "precision", y)), "precision")
    if A.shape != (q, q):
        raise Refusal(f"precision must have shape {(q, q)}, but has {A.shape}.")
    if coefficients is not None:
        if direct_links is not None:
            raise Refusal("Give direct_links or coefficients, but not both.")
        B = as_matrix(
            align(
                coefficients, "coefficients", *((y, x) if np.ndim(coefficients) == 1 else (x, y))
            ),
            "coefficients",
        )
        if B.shape not in ((p, q), (q, p)):
            raise Refusal(f"coefficients must have shape (p, q) = {(p, q)}, but has {B.shape}.")
        return A, 0.0 - A @ (B.T if B.shape == (p, q) else B)
    if direct_links is None:
        return A, np.zeros((q, p))
    T = as_matrix(align(direct_links, "direct_links", y, x), "direct_links")
    if T.shape not in ((q, p), (p, q)):
        raise Refusal(f"direct_links must have shape (q, p) = {(q, p)}, but has {T.shape}.")
    return A, T.T if np.ndim(direct_links) == 1 and q == 1 else T


def faults_of(problem: Posed, A: Array, T: Array, tol: float) -> list[str]:
    """What is wrong with the form of a group's matrices."""
    faults = []
    # A tolerance leaves the entries open by about its root. Column-wise solvers use some of that.
    if (skew := asymmetry(A)) > np.sqrt(tol) / 10:
        faults.append(f"precision is not symmetric (by {skew:.1e}), so its symmetric part was used")
    if not problem.precision.admits((A + A.T) / 2):
        faults.append("precision differs from the known precision")
    if len(T) != problem.q:
        faults.append(f"direct_links has shape {T.shape}, so it was read transposed")
    return faults


def as_parts(model: Model | None, parts: Mapping[str, Any], tol: float) -> tuple[Values, list[str]]:
    """The values of the user's own variables, from ``parts`` by name, and their faults of form."""
    known, values, faults = {} if model is None else model.parts, Values(), []
    for name, given in parts.items():
        if name not in known:
            has = f"Its variables are {', '.join(known)}." if known else "It has none of its own."
            raise Refusal(f"The model has no variable {name!r}. {has}")
        assert model is not None, "it has variables"
        unknown, names = (
            known[name][0],
            model.shown[0].problem.response_names if model.shown else None,
        )
        if names is not None and unknown.places.shape == (len(names),) * 2:
            given = align_square(given, name, names)
        value = np.asarray(dense(given), complex if np.iscomplexobj(given) else float)
        if value.shape != unknown.places.shape:
            raise Refusal(f"{name} must have shape {unknown.places.shape}, but has {value.shape}.")
        if not np.isfinite(value).all():
            raise Refusal(f"{name} holds NaN or an infinite number.")
        values[unknown.key] = unknown.matrix(unknown.vector(value))
        miss = np.abs(values[unknown.key] - value).max()
        if miss > np.sqrt(tol) / 10 * np.abs(value).max():
            faults.append(
                f"{name} lacks the symmetry or the pattern of its variable (by {miss:.1e})"
            )
    return values, faults


def implied(target: Posed | Joint, model: Model, values: Values) -> tuple[Any, Any]:
    """The precision and the links, as `verify` takes them, that follow from these ``values``."""
    x, is_settled = model.holding(values)
    if not all(is_settled[group.of_A].all() for group in model.shown):
        raise Refusal("These parts do not determine the precision, so give that too.")
    precisions, links = map(list, zip(*model.matrices(x)[model.found :], strict=True))
    return (precisions, links) if isinstance(target, Joint) else (precisions[0], links[0])
