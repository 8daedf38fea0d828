"""CVXPY costs and constraints as a `Piece`. Whatever cannot be compiled is refused by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.types import Array, Indices
from gengm.compiled.finding import holds_fraction, holds_log_det, taken_out
from gengm.compiled.piece import Leaf, LogDet, Piece, Source, Unknown
from gengm.compiled.rewriting import Mark, Rewriter
from gengm.compiled.ties import Ties
from gengm.compiled.unknowns import SYMMETRIC, as_plain, unknown_of
from gengm.expressions import internals
from gengm.expressions.checks import check
from gengm.expressions.evaluation import INEQUALITIES, Evaluation
from gengm.expressions.internals import Arrays, Node
from gengm.numerics import projections as kinds
from gengm.numerics.cones import Cones
from gengm.numerics.form import Form

APART = 8  # More constraints than this are compiled together, which is faster.
SIGNED = {"nonneg", "pos", "nonpos", "neg"}

Named = tuple[str, Node]
Values = dict[cp.Parameter, Array]


def as_expression(value: Node) -> Node:
    """An expression as it is, and a number or an array as a constant."""
    return value if isinstance(value, cp.Expression) else cp.Constant(value)


def split(parts: Sequence[Node]) -> tuple[Node, list[Node]]:
    """The sum of the costs among ``parts``, and the constraints."""
    costs = [as_expression(part) for part in parts if not isinstance(part, cp.Constraint)]
    costs = [cp.sum(cost) if cost.ndim else cost for cost in costs] or [cp.Constant(0.0)]
    return sum(costs[1:], costs[0]), [part for part in parts if isinstance(part, cp.Constraint)]


def parameter_values(parameters: Sequence[cp.Parameter]) -> Values:
    """A copy of each parameter's present value."""
    values = internals.present_values(parameters)
    for parameter in parameters:
        if id(parameter) not in values:
            raise Refusal(f"The parameter {parameter.name()} has no value. Set its value first.")
    return {parameter: values[id(parameter)] for parameter in parameters}


class Compiler:
    """Compiles one `Source` once, and again only where a parameter's new value needs that."""

    def __init__(self, source: Source, leaves: Sequence[Leaf]) -> None:
        for name, part in source.parts:
            check(name, part)
        parts = [part for _, part in source.parts]
        self._source = replace(source, leaves=leaves, variables=_own_variables(parts, leaves))
        self._parameters = internals.parameters(parts)
        self._piece: Piece | None = None
        self._program: _Program | None = None
        self._rows: _Rows | None = None

    def piece(self) -> Piece:
        """The piece at the parameters' present values."""
        values = parameter_values(self._parameters)
        if self._piece is None or not _are_equal(values, self._piece.source.parameters):
            source = replace(self._source, parameters=values)
            try:
                with filtered(), np.errstate(all="ignore"):
                    if self._program is None or not self._program.is_reusable:
                        self._program = _Program.of(source)
                    self._piece, self._rows = self._program.piece(source)
            except Exception as error:  # CVXPY has no one kind for what it cannot do.
                reason = str(error).strip().split("\n")[0] or type(error).__name__
                raise Refusal(f"{source.name} cannot be compiled: {reason}") from error
        return self._piece

    @property
    def constraints(self) -> list[Node]:
        """Those among its parts."""
        return [part for _, part in self._source.parts if isinstance(part, cp.Constraint)]

    def duals(self, y: Array) -> list[tuple[Node, Any]]:
        """Each constraint with its dual value, given ``y`` on the last piece's rows."""
        constraints = self.constraints
        if not constraints or self._program is None or self._rows is None:
            return [(constraint, None) for constraint in constraints]
        form, order, duals = self._rows
        compiled = np.zeros(len(order))
        compiled[order] = form.untidied(y) if len(y) else 0.0  # The model may have dropped it.
        rewritten = self._program.program.constraints[: len(constraints)]
        return list(zip(constraints, duals.of(rewritten, compiled), strict=True))


class _Rows(NamedTuple):
    """A piece's ``form`` before it was tidied, whose rows are CVXPY's in this ``order``."""

    form: Form
    order: Indices
    duals: internals.Duals


def _are_equal(new: Values, old: Values) -> bool:
    return all(np.array_equal(value, old[parameter]) for parameter, value in new.items())


def _own_variables(parts: Sequence[Node], leaves: Sequence[Leaf]) -> tuple[cp.Variable, ...]:
    ours = {leaf.variable for leaf in leaves}
    return tuple(variable for variable in internals.variables(parts) if variable not in ours)


@dataclass(frozen=True, eq=False)
class _Program:
    """A source, rewritten on new variables and parameters, so that it shares no state with it.

    Each of ``columns`` is a plain vector, whose place in the compiled arrays can be found.
    """

    program: cp.Problem
    columns: dict[Unknown, cp.Variable]
    proxies: dict[cp.Parameter, cp.Parameter]
    marks: list[Mark]
    inequalities: list[Node]
    likelihoods: tuple[LogDet, ...]
    is_reusable: bool

    @classmethod
    def of(cls, source: Source) -> "_Program":
        parts = [part for _, part in source.parts]
        used, columns, stand_ins = set(internals.variables(parts)), {}, dict[int, Node]()
        for leaf in source.leaves:
            if leaf.variable in used:
                columns[leaf.unknown], matrix = as_plain(leaf.unknown, leaf.variable)
                stand_ins[id(leaf.variable)] = cp.multiply(matrix, leaf.unit)
                stand_ins[id(leaf.matrix)] = matrix
        for variable in source.variables:
            unknown = unknown_of(variable)
            columns[unknown], stand_ins[id(variable)] = as_plain(unknown, variable)
        proxies = {}
        for parameter, value in source.parameters.items():
            attributes = internals.attributes(parameter)
            if attributes.keys() <= SYMMETRIC | SIGNED:  # Any other is compiled as a constant.
                proxy = cp.Parameter(parameter.shape, **attributes)
                proxies[parameter] = stand_ins[id(parameter)] = proxy
                internals.put(proxy, value)
        constants = Evaluation({id(leaf): value for leaf, value in source.parameters.items()})
        rewriter = Rewriter(stand_ins, constants)
        cost, constraints = split(parts)
        cost, found = taken_out(cost, rewriter.value)
        likelihoods = tuple(map(Ties(cost, rewriter, columns, not source.leaves).placed, found))
        cost, constraints = rewriter(cost, is_added=True), list(map(rewriter, constraints))
        inequalities = [c for c in constraints if internals.describe(c).kind in INEQUALITIES]
        constraints += rewriter.constraints
        if not constraints and cost.variables():  # CVXPY compiles nothing for SCS without one.
            constraints = [0 * cost.variables()[0] >= 0]
        if used & set(internals.variables([cost, *constraints])):
            raise ValueError("one of its atoms holds a variable outside its arguments.")
        program = cp.Problem(cp.Minimize(cost), constraints)
        is_reusable = bool(proxies) and not rewriter.read_parameter and program.is_dpp()
        return cls(
            program, columns, proxies, rewriter.marks, inequalities, likelihoods, is_reusable
        )

    def piece(self, source: Source) -> tuple[Piece, _Rows | None]:
        """The piece at the parameters' values in ``source``."""
        for parameter, proxy in self.proxies.items():
            internals.put(proxy, source.parameters[parameter])
        if not self.program.variables():
            if not all(rule.value() for rule in self.program.constraints):
                raise ValueError("it has no variable, and does not hold.")
            cost = self.program.objective.expr
            d = Evaluation(internals.present_values([cost]))(cost).item()
            empty = sparse.csr_array((0, 0))
            return Piece(
                Form.of(empty, 0.0, Cones.joined([]), d=d), (), source, self.likelihoods
            ), None
        arrays = internals.arrays(self.program)
        arrays.M.eliminate_zeros()
        places = {unknown: arrays.place(plain) for unknown, plain in self.columns.items()}
        named = {unknown: at for unknown, at in places.items() if at is not None}
        form = Form.of(arrays.M, arrays.b, _cones(arrays), arrays.c, arrays.d)
        form = replace(form, source=np.arange(len(form.source)))  # To see which cones stay.
        untidy, order = _unmarked(form, arrays, self.marks, [*named.values()])
        form = untidy.tidied()
        numbers = form.c, form.d, form.M.data, form.b, form.cones.weight
        if not all(np.isfinite(values).all() for values in numbers):
            raise ValueError("it holds NaN, or an infinite number that is not an idle bound.")
        entries = self._entries(arrays)[form.source[form.cones.kind == kinds.NONNEGATIVE]]
        piece = Piece(form, tuple(named), replace(source, entries=entries), self.likelihoods)
        return piece, _Rows(untidy, order, arrays.duals)

    def _entries(self, arrays: Arrays) -> Indices:
        """For each linear row, its place among the entries of the source's inequalities, or −1."""
        entries, first = np.full(arrays.zero + arrays.nonnegative, -1), 0
        for inequality in self.inequalities:
            if (rows := arrays.place(inequality)) is not None:
                entries[rows] = first + np.arange(len(rows))
            first += inequality.size
        return entries


def compilers(
    terms: Sequence[Named],
    constraints: Sequence[Named],
    leaves: Sequence[Leaf],
    known: dict[tuple[object, ...], Compiler],
) -> list[Compiler]:
    """One compiler for each named part. ``known`` keeps them by their parts' ids, for next time."""
    sources = _sources_of_terms(terms)
    if len(constraints) > APART:
        sources.append(Source("The list of constraints", constraints))
    else:
        sources += [Source(name, [(name, part)]) for name, part in constraints]
    keys = [(source.name, *(id(part) for _, part in source.parts)) for source in sources]
    found = {k: known.get(k) or Compiler(s, leaves) for k, s in zip(keys, sources, strict=True)}
    known.clear()
    known.update(found)
    return list(found.values())


def _sources_of_terms(terms: Sequence[Named]) -> list[Source]:
    """One for each term. Those that may make up a likelihood are compiled together."""
    joined = [(name, t) for name, t in terms if holds_log_det(t) or holds_fraction(t)]
    if len(joined) < 2 or not any(holds_log_det(term) for _, term in joined):
        joined = []
    names = {name for name, _ in joined}
    apart = [Source(name, [(name, term)]) for name, term in terms if name not in names]
    return [Source("The likelihood", joined), *apart] if joined else apart


def compilers_of_function(
    function: Callable[..., Sequence[Node]], name: str, q: int, p: int, known: Array | None
) -> list[Compiler]:
    """Those of what a ``function`` of Ωyy, which may be ``known``, and of Ωyx returns."""
    A = cp.Variable((q, q), "precision", symmetric=True) if known is None else cp.Constant(known)
    T = cp.Variable((q, p), "direct_links") if p else np.zeros((q, 0))
    both = (A, Unknown.precision(q)), (T, Unknown.links(q, p))
    leaves = [Leaf(m, m, 1.0, unknown) for m, unknown in both if isinstance(m, cp.Variable)]
    parts = function(A, T)
    named = [(f"Item {k} of {name}" if len(parts) > 1 else name, v) for k, v in enumerate(parts)]
    costs = [pair for pair in named if not isinstance(pair[1], cp.Constraint)]
    rules = [pair for pair in named if isinstance(pair[1], cp.Constraint)]
    return compilers(costs, rules, leaves, {})


def _cones(arrays: Arrays) -> Cones:
    sides = np.array(arrays.semidefinite, np.intp)
    return Cones.joined(
        [
            Cones.of(kinds.ZERO, np.ones(arrays.zero)),
            Cones.of(kinds.NONNEGATIVE, np.ones(arrays.nonnegative)),
            Cones.of(kinds.SECOND_ORDER, arrays.second_order),
            Cones.of(kinds.SEMIDEFINITE, sides * (sides + 1) // 2, height=sides),
            Cones.of(kinds.EXPONENTIAL, [3] * arrays.exponential),
            Cones.of(kinds.POWER, [3] * len(arrays.power), np.array(arrays.power, float)),
        ]
    )


def _unmarked(
    form: Form, arrays: Arrays, marks: list[Mark], named: list[Indices]
) -> tuple[Form, Indices]:
    """Make each mark's rows a norm, weighted by its cost, and put the ``named`` columns first.

    Also returns the old number of each row.
    """
    first = np.concatenate([np.zeros(0, np.intp), *named])
    is_other = np.ones(len(form.c), bool)
    is_other[first] = False
    stays, cones, rows = np.ones(len(form.cones.size), bool), [], []
    by_column = form.M.tocsc() if marks else form.M
    for variable, kind, height, profiles in marks:
        at = arrays.place(variable)
        assert at is not None, "an equality holds each mark"
        ends = by_column.indptr[at[0] : at[-1] + 2]
        rows.append(by_column.indices[ends[0] : ends[-1]])
        cones.append(replace(Cones.of(kind, np.diff(ends), form.c[at], height), profiles=profiles))
        is_other[at] = False
        stays[rows[-1]] = False  # The equalities come first, each a cone of one row.
    order = np.concatenate([np.flatnonzero(stays[form.cones.of_row]), *rows])
    columns = np.concatenate([first, np.flatnonzero(is_other)])
    whole = Cones.joined([form.cones.take(stays), *cones])
    source = np.pad(form.source[stays], (0, len(whole.size) - stays.sum()))
    M = form.M[order][:, columns]
    return Form(form.c[columns], form.d, M, form.b[order], whole, source), order
