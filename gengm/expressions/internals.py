"""Every name that CVXPY does not document, and that we use. No other module touches one.

A new series of CVXPY may change any of them, so pyproject.toml caps CVXPY at the tested one.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy import atoms, constraints
from cvxpy.atoms.affine import binary_operators, wraps
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.lin_ops.lin_utils import get_id
from cvxpy.problems.problem import SolverStats
from cvxpy.reductions.solution import Solution
from cvxpy.transforms.partial_optimize import PartialProblem
from scipy import sparse

from gengm._support.filters import filtered
from gengm._support.types import Array, Indices

# An expression or a constraint. CVXPY's own annotations do not cover their operators.
Node: TypeAlias = Any

# The statuses under which CVXPY leaves values in the variables, and that of a failed solve.
HAS_POINT = cp.settings.SOLUTION_PRESENT
FAILED = cp.settings.SOLVER_ERROR

# The atoms whose every entry is a weighted sum of their arguments' entries, with no new variable.
_WEIGHTED_SUMS = (
    binary_operators.DivExpression,
    binary_operators.MulExpression,
    binary_operators.multiply,
    cp.Sum,
    cp.Trace,
    cp.broadcast_to,
    cp.reshape,
    cp.transpose,
    cp.upper_tri,
    Concatenate,
    Hstack,
    Promote,
    Vstack,
    diag_mat,
    diag_vec,
    index,
    special_index,
)
_AXIS = {"axis": "axis", "keepdims": "keepdims"}
# Our name for each class, and for each of its attributes that we read. A subclass has no entry.
_KINDS: dict[type, tuple[str, dict[str, str]]] = {
    **dict.fromkeys(_WEIGHTED_SUMS, ("weighted sum", {})),
    cp.AddExpression: ("add", {}),
    NegExpression: ("negate", {}),
    cp.abs: ("abs", {}),
    cp.real: ("real", {}),
    cp.imag: ("imag", {}),
    cp.dotsort: ("dotsort", {}),
    cp.GeoMeanApprox: ("geo_mean", {"error": "approx_error"}),
    cp.log_det: ("log_det", {}),
    cp.maximum: ("maximum", {}),
    cp.HuberAtom: ("huber", {"threshold": "M"}),
    cp.MatrixFrac: ("matrix_frac", {}),
    cp.norm1: ("norm1", _AXIS),
    cp.normNuc: ("nuclear norm", {}),
    cp.Pnorm: ("pnorm", {"p": "original_p", "rounded": "p", **_AXIS}),
    cp.PnormApprox: ("pnorm", {"p": "original_p", "rounded": "p", **_AXIS}),
    cp.Power: ("power", {"p": "p", "rounded": "p_used"}),
    cp.PowerApprox: ("power", {"p": "p", "rounded": "p_used"}),
    cp.quad_over_lin: ("quad_over_lin", _AXIS),
    cp.QuadForm: ("quad_form", {}),
    cp.sum_largest: ("sum_largest", {"k": "k", **_AXIS}),
    cp.transforms.indicator: ("indicator", {}),
    PartialProblem: ("partial_optimize", {}),
    PerspectiveAtom: ("perspective", {"f": "f", "recession": "f_recession"}),
    SuppFuncAtom: ("suppfunc", {}),
    constraints.Equality: ("==", {}),
    constraints.Inequality: ("<=", {}),
    constraints.ExpCone: ("ExpCone", {}),
    constraints.FiniteSet: ("FiniteSet", {}),
    constraints.NonNeg: ("NonNeg", {}),
    constraints.NonPos: ("NonPos", {}),
    constraints.PowCone3D: ("PowCone3D", {"alpha": "alpha"}),
    constraints.PowCone3DApprox: ("PowCone3D", {"alpha": "alpha"}),
    constraints.PowConeND: ("PowConeND", {"alpha": "alpha", "axis": "axis"}),
    constraints.PSD: ("PSD", {}),
    constraints.RSOC: ("RSOC", {"axis": "axis"}),
    constraints.SOC: ("SOC", {"axis": "axis"}),
    constraints.Zero: ("Zero", {}),
}


class Atom(SimpleNamespace):
    """A node's ``kind``, its ``args``, and the settings that `_KINDS` lists for that kind."""

    kind: str
    args: Sequence[Node]


def describe(node: Node) -> Atom:
    """``node`` under our names. One that we do not know has the kind ""."""
    kind, settings = _KINDS.get(type(node), ("", {}))
    values = {ours: getattr(node, theirs) for ours, theirs in settings.items()}
    return Atom(kind=kind, args=arguments(node), **values)


def operator(node: Node) -> str:
    """The sign of the product, quotient or transpose that ``node`` is, or "" for any other."""
    if type(node) is cp.transpose and node.axes is None:
        return "T"
    signs = {cp.multiply: "*", cp.MulExpression: "@", binary_operators.DivExpression: "/"}
    return signs.get(type(node), "")


def are_alike(first: Node, second: Node) -> bool:
    """Whether the same atoms build both from the same variables, parameters and numbers."""
    if first is second:
        return True
    if type(first) is not type(second) or first.shape != second.shape:
        return False
    if isinstance(first, cp.Constant):
        return np.array_equal(_dense(first.value), _dense(second.value))
    if not first.args or len(first.args) != len(second.args):
        return False
    has_same_settings = pickle.dumps(first.get_data()) == pickle.dumps(second.get_data())
    return has_same_settings and all(map(are_alike, first.args, second.args))


def arguments(node: Node) -> Sequence[Node]:
    """What ``node`` is a function of. For a partial minimum, its cost and then its constraints."""
    if isinstance(node, PartialProblem):
        (program,) = node.args
        return [program.objective.expr, *program.constraints]
    return node.args


def _settings(node: Node) -> list[Node]:
    """The expressions that ``node`` holds beside its arguments, such as Huber's threshold."""
    if not node.args or isinstance(node, PartialProblem):
        return []
    return [item for item in node.get_data() or () if isinstance(item, cp.Expression)]


def nodes(parts: Iterable[Node]) -> Iterator[Node]:
    """Each node under ``parts`` once, from left to right, and those of their settings too.

    Nodes are told apart as objects. CVXPY goes by numbers, which repeat after unpickling.
    """
    seen, waiting = set[int](), list(parts)[::-1]
    while waiting:
        node = waiting.pop()
        if isinstance(node, cp.Expression | cp.Constraint) and id(node) not in seen:
            seen.add(id(node))
            yield node
            waiting += reversed([*arguments(node), *_settings(node)])


def variables(parts: Iterable[Node]) -> list[cp.Variable]:
    """The distinct variables of ``parts``."""
    return [node for node in nodes(parts) if isinstance(node, cp.Variable)]


def parameters(parts: Iterable[Node]) -> list[cp.Parameter]:
    """The distinct parameters of ``parts``."""
    return [node for node in nodes(parts) if isinstance(node, cp.Parameter)]


def hides_parameter(node: Node) -> bool:
    """Whether a setting of ``node`` holds a parameter. CVXPY compiles its first value for good."""
    return bool(parameters(_settings(node)))


def rebuilt(
    node: Node, args: Sequence[Node], setting: Callable[[Node], Node] | None = None
) -> Node:
    """``node`` on other arguments, with ``setting`` applied to each expression in its settings."""
    if isinstance(node, PartialProblem):
        return node.copy([cp.Problem(type(node.args[0].objective)(args[0]), list(args[1:]))])
    if setting is None or not _settings(node):
        copy = node.copy(list(args))
    else:
        data = [setting(x) if isinstance(x, cp.Expression) else x for x in node.get_data()]
        copy = type(node)(*args, *data)
    if isinstance(copy, cp.Constraint):
        copy.id = get_id()
    return copy


def substituted(node: Node, new: dict[int, Node]) -> Node:
    """``node`` with ``new`` in the place of the nodes that have its keys as their `id`."""
    if id(node) not in new:
        if not arguments(node):
            return node
        args = [substituted(arg, new) for arg in arguments(node)]
        new[id(node)] = rebuilt(node, args, lambda setting: substituted(setting, new))
    return new[id(node)]


def exact_twin(node: Node) -> Node:
    """``node`` with the exponents that its author wrote, which CVXPY rounds to fractions."""
    exact: dict[type, type] = {
        cp.GeoMeanApprox: cp.GeoMean,
        cp.PnormApprox: cp.Pnorm,
        cp.PowerApprox: cp.Power,
        cp.PowCone3DApprox: cp.PowCone3D,
    }
    return exact[type(node)](*node.args, *node.get_data()) if type(node) in exact else node


def approximated(part: Node) -> str | None:
    """The name of a function in ``part`` that CVXPY only approximates, if there is one."""
    quadratures = cp.quantum_rel_entr, cp.RelEntrConeQuad, cp.OpRelEntrConeQuad
    for node in nodes([part]):
        if isinstance(node, quadratures):
            return type(node).__name__
        if isinstance(node, cp.von_neumann_entr) and node.quad_approx:
            return "von_neumann_entr with quad_approx"
        if isinstance(node, cp.Constant) and node.size < 50:
            for name, coefficients in _fitted_coefficients().items():
                if node.shape == coefficients.shape and (_dense(node.value) == coefficients).all():
                    return name
    return None


@cache
def _fitted_coefficients() -> dict[str, Array]:
    """Two functions are built from other atoms, and can be told only by a fitted coefficient."""
    x = cp.Variable()
    first = {f.__name__: f(x).constants()[0] for f in (atoms.loggamma, atoms.log_normcdf)}
    return {name: _dense(constant.value) for name, constant in first.items()}


def _dense(value: Any) -> Array:
    return value.toarray() if sparse.issparse(value) else np.asarray(value)


def numeric(node: Node, values: list[Any]) -> Any:
    """CVXPY's own value of ``node``, where its arguments have these ``values``."""
    return node.numeric(values)


def domain(node: Node) -> list[Node]:
    """The constraints on the arguments of the atom ``node`` under which it is finite."""
    is_even = type(node) is cp.Power and node.p.value > 0 and node.p.value % 2 == 0
    return [] if is_even else node._domain()  # CVXPY compiles an exact even power with none.


def attributes(leaf: cp.Variable | cp.Parameter) -> dict[str, Any]:
    """The keyword arguments with which ``leaf`` was made, where they are not the default."""
    given = leaf.attributes.items()
    return {name: value for name, value in given if value is not None and value is not False}


def copy_of(variable: cp.Variable, new: dict[int, Node]) -> cp.Variable:
    """A new variable like this one. Its bounds are `substituted` with ``new``."""
    given = attributes(variable)
    if "bounds" in given:
        is_node = [isinstance(bound, cp.Expression) for bound in given["bounds"]]
        pairs = zip(given["bounds"], is_node, strict=True)
        given["bounds"] = [substituted(bound, new) if node else bound for bound, node in pairs]
    return cp.Variable(variable.shape, **given)


def sparsity(variable: cp.Variable) -> tuple[Indices, ...] | None:
    """The entries that a sparse ``variable`` has."""
    return variable.sparse_idx


def with_attributes(expression: Node, names: Iterable[str]) -> Node:
    """``expression``, which CVXPY's rules take to have the attributes of these ``names``."""
    wrappers = {
        "diag": wraps.symmetric_wrap,
        "symmetric": wraps.symmetric_wrap,
        "hermitian": wraps.hermitian_wrap,
        "PSD": wraps.psd_wrap,
        "NSD": wraps.nsd_wrap,
        "nonneg": wraps.nonneg_wrap,
        "pos": wraps.nonneg_wrap,
        "nonpos": wraps.nonpos_wrap,
        "neg": wraps.nonpos_wrap,
    }
    for name, wrap in wrappers.items():
        if name in names:
            expression = wrap(expression)
    return expression


def put(leaf: cp.Variable | cp.Parameter, value: Any) -> None:
    """Set the value of ``leaf``, which may miss its attributes by a rounding."""
    leaf.save_value(value)


def present_values(parts: Iterable[Node]) -> dict[int, Array]:
    """The values of those variables and parameters in ``parts`` that have one, by their `id`."""
    leaves = [node for node in nodes(parts) if isinstance(node, cp.Variable | cp.Parameter)]
    with filtered(RuntimeWarning):  # CVXPY discourages reading a sparse one.
        return {id(leaf): np.array(_dense(leaf.value)) for leaf in leaves if leaf.value is not None}


def share_a_number(leaves: Sequence[cp.Variable | cp.Parameter]) -> bool:
    """Whether CVXPY would take two of these for one."""
    return len({leaf.id for leaf in leaves}) < len(leaves)


@dataclass(frozen=True, eq=False)
class Arrays:
    """A program as ``cᵀx + d`` under ``b − Mx`` in cones, which come in the order of the fields.

    ``first`` has the first column of each variable, and the first row of each linear constraint.
    """

    c: Array
    d: float
    M: sparse.csr_array
    b: Array
    zero: int
    nonnegative: int
    second_order: list[int]
    semidefinite: list[int]
    exponential: int
    power: list[float]
    first: dict[int, int]
    duals: "Duals"

    def place(self, item: cp.Variable | cp.Constraint) -> Indices | None:
        """The columns of a variable or the rows of a linear constraint, if it has any."""
        return self.first[item.id] + np.arange(item.size) if item.id in self.first else None


def arrays(program: cp.Problem) -> Arrays:
    """``program``, compiled at its parameters' values."""
    data: Any
    data, chain, inverse = program.get_problem_data(
        cp.SCS, ignore_dpp=not program.is_dpp(), solver_opts={"use_quad_obj": False}
    )
    compiled, dims = data[cp.settings.PARAM_PROB], data["dims"]
    first, row = dict(compiled.var_id_to_col), 0
    for constraint in compiled.constraints:
        if isinstance(constraint, constraints.Zero | constraints.NonNeg):
            first[constraint.id] = row
            row += constraint.size
    return Arrays(
        data["c"],
        float(inverse[-1][cp.settings.OFFSET]),
        sparse.csr_array(data["A"]),
        data["b"],
        dims.zero,
        dims.nonneg,
        dims.soc,
        dims.psd,
        dims.exp,
        dims.p3d,
        first,
        Duals(chain, inverse, len(data["c"])),
    )


@dataclass(frozen=True, eq=False)
class Duals:
    """The way back from a compiled program's multipliers to its constraints."""

    _chain: Any
    _inverse: Any
    _columns: int

    def of(self, constraints: Sequence[Node], y: Array) -> list[Any]:
        """What CVXPY would keep for each of ``constraints``, if a solver had found ``y``."""
        info = {"status_val": 1, "solve_time": 0, "setup_time": 0, "iter": 0, "pobj": 0.0}
        raw = {"x": np.zeros(self._columns), "y": y, "info": info}
        found = self._chain.invert(raw, self._inverse).dual_vars
        return [found.get(constraint.id) for constraint in constraints]


def put_dual(constraint: Node, value: Any) -> None:
    """Set the ``dual_value`` of ``constraint`` to one of `Duals`, or to ``None``."""
    if value is not None:
        constraint.save_dual_value(value)
        return
    for variable in constraint.dual_variables:
        variable.save_value(None)


def put_result(program: Any, status: str, value: float, seconds: float, details: object) -> None:
    """Set the ``status``, ``value``, ``solution`` and ``solver_stats`` of ``program``."""
    stats = {cp.settings.SOLVE_TIME: seconds, cp.settings.EXTRA_STATS: details}
    with filtered(RuntimeWarning):  # CVXPY discourages reading a sparse variable.
        primal = {variable.id: variable.value for variable in program.variables()}
    dual = {constraint.id: constraint.dual_value for constraint in program.constraints}
    program._status, program._value = status, value
    program._solution = Solution(status, value, primal, dual, stats)
    program._solver_stats = SolverStats.from_dict(stats, "GENGM")


@dataclass(frozen=True, eq=False)
class Prepared:
    """A program that is compiled for a solver. ``sides`` are those of its semidefinite cones."""

    program: cp.Problem
    sides: list[int]
    _data: Any
    _chain: Any
    _inverse: Any

    @classmethod
    def of(cls, program: cp.Problem, solver: str, **options: Any) -> "Prepared":
        """``options`` are those of ``get_problem_data``."""
        data: Any
        data, chain, inverse = program.get_problem_data(solver, **options)
        return cls(program, data["dims"].psd, data, chain, inverse)

    def solve(self, warm_start: bool, verbose: bool, options: dict[str, Any]) -> Any:
        """What the solver itself returns."""
        return self._chain.solve_via_data(self.program, self._data, warm_start, verbose, options)

    def unpack(self, raw: Any) -> None:
        """Put the solver's result in the program's variables."""
        self.program.unpack_results(raw, self._chain, self._inverse)
