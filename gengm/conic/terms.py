"""The five terms of one problem's objective, as CVXPY atoms.

    −log_det(A) + matrix_frac((AYᵀ + TXᵀ)/√n, A) + matrix_frac(TDᵀ, A)^β + λ·h(A) + μ·h(T)

Here DᵀD = η^(1/β)·L. The variables belong to columns of about unit scale: on data far from that
scale, conic solvers report "optimal" at wrong values.
"""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from gengm._support.types import Array
from gengm.compiled.compiler import as_expression, split
from gengm.compiled.in_cvxpy import form_in_cvxpy
from gengm.compiled.piece import Leaf, Unknown
from gengm.compiled.squares import Squares
from gengm.expressions.checks import check
from gengm.numerics.normal import power_of_two, scaled
from gengm.penalties.total import Total
from gengm.penalties.weighted import Weighted
from gengm.posed import Posed

SMOOTH = "log_det", "fit", "structure"


@dataclass(frozen=True, eq=False)
class Terms:
    """A problem in CVXPY. Each term has the constraints that go with it."""

    problem: Posed
    precision: Any
    direct_links: Any
    leaves: tuple[Leaf, ...]
    terms: dict[str, Any]
    constraints: dict[str, list[Any]]


def build(problem: Posed, group: int = 0, fixed_links: Array | None = None) -> Terms:
    """The terms of ``problem``. A known precision and ``fixed_links`` enter as constants."""
    squares, q, p = Squares.of(problem, rounded=True), problem.q, problem.p
    yy, yx, leaves = np.outer(squares.y, squares.y), np.outer(squares.y, squares.x), []
    A: Any
    T: Any
    precision: Any
    links: Any
    if problem.known_precision is None:
        A = cp.Variable((q, q), symmetric=True, name=f"A{group or ''}")
        leaves.append(Leaf(precision := cp.multiply(A, 1 / yy), A, yy, Unknown.precision(q, group)))
    else:
        A = cp.Constant(problem.known_precision * yy)
        precision = cp.Constant(problem.known_precision)
    if fixed_links is None and p:
        T = cp.Variable((q, p), name=f"T{group or ''}")
        leaves.append(Leaf(links := cp.multiply(T, 1 / yx), T, yx, Unknown.links(q, p, group)))
    else:
        links = np.zeros((q, 0)) if fixed_links is None else fixed_links
        T = links * yx
    (fit, prior), (log_det, linear) = squares.arguments(A, T), squares.of_precision(problem, A)
    parts = {
        "log_det": [log_det],
        "fit": [linear] if fit is None else [cp.matrix_frac(fit, A), linear],
        "structure": [] if prior is None else [cp.matrix_frac(prior, A)],
        "precision_l1": _penalty(problem.precision.penalty, precision, A, yy, "precision_penalty"),
        "links_l1": _penalty(problem.links, links, T, yx, "links_penalty") if p else [],
    }
    if problem.beta > 1:
        parts["structure"] = [cp.power(u, problem.beta, approx=False) for u in parts["structure"]]
    if problem.added is not None:
        if (weight := problem.added.weight) != 1:
            parts |= {name: [weight * part for part in parts[name] if weight] for name in SMOOTH}
        parts["own"] = problem.added(precision, as_expression(links) if p else links)
        for part in parts["own"]:
            check("constraints", part)
    terms, rules = ({name: split(some)[k] for name, some in parts.items()} for k in (0, 1))
    return Terms(problem, precision, links, tuple(leaves), terms, rules)


def _penalty(total: Total, matrix: Any, variable: Any, unit: Array, name: str) -> list[Any]:
    if not isinstance(variable, cp.Variable):
        return [total.value(getattr(matrix, "value", matrix))]
    parts = []
    for term in total.terms:
        if (form := term.form(unit.shape)) is None:
            assert isinstance(term, Weighted), "every other term has a form"
            for part in term.expression(matrix):
                check(name, part)
                parts.append(part if isinstance(part, cp.Constraint) else term.level * part)
        elif len(form.b):
            M = scaled(form.M, columns=1 / unit.ravel())
            size = power_of_two(form.cones.largest(abs(M).sum(axis=1)))
            down = 1 / np.where(size > 0, size, 1.0)[form.cones.of_row]
            form = replace(form, M=scaled(M, down), b=down * form.b, cones=form.cones.times(size))
            parts += form_in_cvxpy(form, cp.vec(variable, "C"))
    return parts
