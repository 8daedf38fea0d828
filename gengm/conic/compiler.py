"""CVXPY costs and constraints as a `Piece`. Whatever cannot be compiled is refused by name."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import wraps
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm.conic.piece import Leaf, Piece, Source, Unknown
from gengm.conic.rewriting import Rewriter
from gengm.numerics import projections as kinds
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.form import Form

APART = 8  # More constraints than this are compiled together, which is faster.

_WRAPS = {
    "symmetric": wraps.symmetric_wrap,
    "PSD": wraps.psd_wrap,
    "NSD": wraps.nsd_wrap,
    "nonneg": wraps.nonneg_wrap,
    "pos": wraps.nonneg_wrap,
    "nonpos": wraps.nonpos_wrap,
    "neg": wraps.nonpos_wrap,
}


def check(name: str, part: Any) -> None:
    """Refuse a ``part`` that is neither a convex cost nor a convex constraint."""
    if isinstance(part, cp.Constraint):
        if not part.is_dcp():
            raise Refusal(
                f"{name} is not a convex CVXPY constraint. Write it as convex <= concave, or as "
                "affine == affine."
            )
    elif not isinstance(part, cp.Expression | float | int) or isinstance(part, bool):
        raise Refusal(f"{name} gives a {type(part).__name__}, not a CVXPY cost or constraint.")
    elif not (part := cp.Expression.cast_to_const(part)).is_scalar():
        raise Refusal(f"{name} has shape {part.shape}. Sum it to a number.")
    elif not part.is_convex():
        raise Refusal(
            f"{name} is not convex by CVXPY's rules (its curvature is {part.curvature.lower()}), "
            "so no solver could find its minimum."
        )
    for variable in part.variables():
        if variable.attributes["boolean"] or variable.attributes["integer"]:
            raise Refusal(f"{name} has an integer variable, so it is not convex.")
        if variable.is_complex():
            raise Refusal(
                f"{name} has the complex variable {variable.name()}. Give its real and imaginary "
                "parts a variable each."
            )


def split(parts: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The sum of the costs among ``parts``, and the constraints."""
    costs = [cp.Expression.cast_to_const(p) for p in parts if not isinstance(p, cp.Constraint)]
    costs = [cp.sum(cost) if cost.ndim else cost for cost in costs] or [cp.Constant(0.0)]
    return sum(costs[1:], costs[0]), [part for part in parts if isinstance(part, cp.Constraint)]


def distinct(parts: Sequence[Any], kind: str) -> list[Any]:
    """The distinct "variables" or "parameters" of ``parts``."""
    found = [getattr(part, kind)() for part in parts if hasattr(part, kind)]
    return list({leaf.id: leaf for some in found for leaf in some}.values())


class Compiler:
    """Compiles one `Source` once, and again only where a parameter's new value needs that."""

    def __init__(self, source: Source, leaves: Sequence[Leaf]) -> None:
        for name, part in source.parts:
            check(name, part)
        self._source = replace(source, leaves=leaves)
        self._parts = [part for _, part in source.parts]
        self._parameters = distinct(self._parts, "parameters")
        self._piece: Piece | None = None
        self._program: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_program": None}

    def piece(self) -> Piece:
        """The piece at the parameters' present values."""
        if unset := [p.name() for p in self._parameters if p.value is None]:
            raise Refusal(f"The parameter {unset[0]} has no value. Set its value first.")
        before = self._piece.source.parameters if self._piece else ()
        if self._piece is None or not all(np.array_equal(p.value, old) for p, old in before):
            values = [(p, deepcopy(p.value)) for p in self._parameters]
            try:
                with filtered(), np.errstate(all="ignore"):
                    form = self._form()
            except Exception as error:  # CVXPY has no one kind for what it cannot do.
                reason = str(error).strip().split("\n")[0] or type(error).__name__
                raise Refusal(f"{self._source.name} cannot be compiled: {reason}") from error
            unknowns = tuple(unknown for unknown, _ in self._columns)
            self._piece = Piece(form, unknowns, replace(self._source, parameters=values))
        return self._piece

    def _rewrite(self) -> None:
        """Put plain vectors in the place of all variables, so that their columns can be found."""
        variables, done = {v.id: v for v in distinct(self._parts, "variables")}, {}
        self._columns: list[tuple[Unknown, Any]] = []
        for leaf in self._source.leaves:
            if variables.pop(leaf.variable.id, None) is not None:
                matrix = self._plain(leaf.unknown, leaf.variable)
                done[id(leaf.variable)] = cp.multiply(matrix, leaf.unit)
                done[id(leaf.matrix)] = matrix
        for variable in variables.values():
            done[id(variable)] = self._plain(_unknown(variable), variable)
        originals, self._rewriter = distinct(self._parts, "variables"), Rewriter(done)
        cost, constraints = split(self._parts)
        cost, constraints = self._rewriter(cost, True), list(map(self._rewriter, constraints))
        constraints += self._rewriter.constraints
        if not constraints and cost.variables():  # CVXPY compiles nothing for SCS without one.
            constraints = [0 * cost.variables()[0] >= 0]
        self._program = cp.Problem(cp.Minimize(cost), constraints)
        left = {variable.id for variable in self._program.variables()}
        self._columns = [column for column in self._columns if column[1].id in left]
        if any(variable.id in left for variable in originals):
            raise ValueError("one of its atoms holds a variable outside its arguments.")

    def _plain(self, unknown: Unknown, variable: Any) -> Any:
        plain, places = cp.Variable(unknown.size), unknown.places.ravel("F")
        self._columns.append((unknown, plain))
        at = np.flatnonzero(places >= 0)
        fill = sparse.csc_array((np.ones(len(at)), (at, places[at])), (len(places), unknown.size))
        matrix: Any = cp.reshape(fill @ plain, variable.shape, "F")
        for attribute, wrap in _WRAPS.items():
            matrix = wrap(matrix) if variable.attributes[attribute] else matrix
        return cp.symmetric_wrap(matrix) if variable.attributes["diag"] else matrix

    def _form(self) -> Form:
        if self._program is None or self._rewriter.read_parameter or not self._program.is_dpp():
            self._rewrite()
        if not self._program.variables():
            if not all(rule.value() for rule in self._program.constraints):
                raise ValueError("it has no variable, and does not hold.")
            empty, d = sparse.csr_array((0, 0)), float(self._program.objective.value)
            return Form.of(empty, 0.0, Cones.joined([]), d=d)
        data, _, inverse = self._program.get_problem_data(
            cp.SCS, ignore_dpp=not self._program.is_dpp(), solver_opts={"use_quad_obj": False}
        )
        first = data[cp.settings.PARAM_PROB].var_id_to_col
        M, d = sparse.csr_array(data["A"]), float(inverse[-1][cp.settings.OFFSET])
        M.eliminate_zeros()
        form = Form.of(M, data["b"], _cones(data["dims"]), data["c"], d)
        marks = [(first[v.id] + np.arange(v.size), *rest) for v, *rest in self._rewriter.marks]
        named = [first[plain.id] + np.arange(plain.size) for _, plain in self._columns]
        form = _unmarked(form, marks, np.concatenate([np.zeros(0, np.intp), *named])).tidied()
        if not all(
            np.isfinite(v).all() for v in (form.c, form.d, form.M.data, form.b, form.cones.weight)
        ):
            raise ValueError("it holds NaN, or an infinite number that is not an idle bound.")
        return form


def compilers(
    terms: Sequence[tuple[str, Any]],
    constraints: Sequence[tuple[str, Any]],
    leaves: Sequence[Leaf],
    known: dict[Any, Compiler],
) -> list[Compiler]:
    """One compiler for each named part. ``known`` keeps them by their parts' ids, for next time."""
    sources = [Source(name, [(name, part)]) for name, part in [*terms, *constraints]]
    if len(constraints) > APART:
        sources[len(terms) :] = [Source("The list of constraints", constraints)]
    keys = [(source.name, *(id(part) for _, part in source.parts)) for source in sources]
    found = {k: known.get(k) or Compiler(s, leaves) for k, s in zip(keys, sources, strict=True)}
    known.clear()
    known.update(found)
    return list(found.values())


def compilers_of_function(
    function: Callable[..., Sequence[Any]], name: str, q: int, p: int, known: Any
) -> list[Compiler]:
    """Those of what a ``function`` of Ωyy, which may be ``known``, and of Ωyx returns."""
    A = cp.Variable((q, q), "precision", symmetric=True) if known is None else cp.Constant(known)
    T = cp.Variable((q, p), "direct_links") if p else np.zeros((q, 0))
    both = (A, Unknown.precision(q)), (T, Unknown.links(q, p))
    leaves = [Leaf(m, m, 1.0, unknown) for m, unknown in both if isinstance(m, cp.Variable)]
    parts = function(A, T)
    named = [(f"Item {k} of {name}" if len(parts) > 1 else name, v) for k, v in enumerate(parts)]
    costs, rules = (
        [n for n in named if isinstance(n[1], cp.Constraint) == kind] for kind in (0, 1)
    )
    return compilers(costs, rules, leaves, {})


def _unknown(variable: Any) -> Unknown:
    places = np.arange(variable.size).reshape(variable.shape)
    if variable.attributes["diag"]:
        places = np.diag(np.arange(len(places)) + 1) - 1
    elif variable.sparse_idx is not None:
        places[...] = -1
        places[variable.sparse_idx] = np.arange(len(variable.sparse_idx[0]))
    elif any(variable.attributes[name] for name in ("symmetric", "PSD", "NSD")):
        one, stack = triangle(variable.shape[-1])[3], places[..., :1, :1] // variable.shape[-1] ** 2
        places = one + stack * (one.max() + 1)
    return Unknown(variable.id, places, variable)


def _cones(dims: Any) -> Cones:
    sides = np.array(dims.psd, np.intp)
    return Cones.joined(
        [
            Cones.of(kinds.ZERO, np.ones(dims.zero)),
            Cones.of(kinds.NONNEGATIVE, np.ones(dims.nonneg)),
            Cones.of(kinds.SECOND_ORDER, dims.soc),
            Cones.of(kinds.SEMIDEFINITE, sides * (sides + 1) // 2, height=sides),
            Cones.of(kinds.EXPONENTIAL, [3] * dims.exp),
            Cones.of(kinds.POWER, [3] * len(dims.p3d), np.array(dims.p3d, float)),
        ]
    )


def _unmarked(form: Form, marks: list[tuple[Any, ...]], named: Any) -> Form:
    """Make each mark's rows a norm, weighted by its cost, and put ``named`` columns first."""
    others, cones, rows = np.ones(len(form.c), bool), [], []
    others[named], rest = False, np.ones(len(form.cones.size), bool)
    by_column = form.M.tocsc() if marks else None
    for at, kind, height in marks:
        assert by_column is not None, "there are marks"
        ends = by_column.indptr[at[0] : at[-1] + 2]
        rows.append(by_column.indices[ends[0] : ends[-1]])
        cones.append(Cones.of(kind, np.diff(ends), form.c[at], height))
        others[at] = rest[rows[-1]] = False  # The equalities come first, each a cone of one row.
    order = np.concatenate([np.flatnonzero(rest[form.cones.of_row]), *rows])
    columns = np.concatenate([named, np.flatnonzero(others)])
    whole = Cones.joined([form.cones.take(rest), *cones])
    return Form.of(form.M[order][:, columns], form.b[order], whole, form.c[columns], form.d)
