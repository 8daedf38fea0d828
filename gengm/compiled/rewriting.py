"""A user's CVXPY expression, rewritten so that it compiles to the very same function.

Left to itself, CVXPY rounds an exponent to a fraction, drops the small eigenvalues of a quadratic
form, and gives a sum of all the largest entries a variable that only rounding keeps bounded. Each
rule here is for one class of atom, on real arguments. CVXPY gets everything else as it is.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from gengm._support.types import Array
from gengm.data.moments import dense
from gengm.expressions import internals
from gengm.expressions.evaluation import Evaluation
from gengm.expressions.internals import Atom, Node
from gengm.expressions.multiples import factored
from gengm.numerics.linalg import root
from gengm.numerics.projections import NORM, NUCLEAR, SORTED, SQUARE

# matrix_frac of m columns is one semidefinite cone of side q + m, whose cost to an interior-point
# method grows as the sixth power of that side. A sum over small groups has the same value.
COLUMNS_PER_CONE = 3
LOPSIDED = 1e-3  # A slope below this share of the other would lose digits as their difference.
# The atoms through which a norm or a square still adds to the cost with a weight of its own.
ADDING = "add", "negate", "weighted sum"


def matrix_frac(V: Node, A: Node) -> Node:
    """``tr(Vᵀ A⁻¹ V)`` in small cones, or as a sum of squares if A is a constant."""
    if A.is_constant() and not A.parameters():
        return cp.sum_squares(np.linalg.inv(np.linalg.cholesky(dense(A.value))) @ V)
    if V.ndim < 2 or V.shape[1] <= COLUMNS_PER_CONE:
        return cp.matrix_frac(V, A)
    starts = range(0, V.shape[1], COLUMNS_PER_CONE)
    return cp.sum(cp.hstack([cp.matrix_frac(V[:, k : k + COLUMNS_PER_CONE], A) for k in starts]))


def nuclear_norm(matrix: Node) -> Node:
    """The least ``(tr K + tr TᵀK⁻¹T)/2``, whose cones are far smaller than CVXPY's own."""
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    K = cp.Variable((wide.shape[0],) * 2, symmetric=True)
    return (cp.trace(K) + matrix_frac(wide, K)) / 2


class Mark(NamedTuple):
    """A ``variable`` that stands in the cost for norms or squares of the given ``kind``."""

    variable: cp.Variable
    kind: int
    height: int
    profiles: tuple[Array, ...]


@dataclass
class Rewriter:
    """Rewrites expressions, with the nodes whose ids are in ``stand_ins`` replaced.

    A norm or a square that is simply added to the cost stays whole: a variable takes its place,
    and an equality marks its rows. ``constants`` knows the values of the parameters.
    """

    stand_ins: dict[int, Node]
    constants: Evaluation
    constraints: list[Node] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    read_parameter: bool = False  # Whether the result holds a parameter's present value.
    # Each node with its result. The node is kept, so that its id cannot pass to another.
    _done: dict[tuple[int, bool], tuple[Node, Node]] = field(default_factory=dict)

    def __call__(self, node: Node, is_added: bool = False) -> Node:
        """The new ``node``. It ``is_added`` if only `ADDING` atoms lead from it to the cost."""
        if id(node) in self.stand_ins:
            return self.stand_ins[id(node)]
        if (id(node), is_added) not in self._done:
            self._done[id(node), is_added] = node, with_sign_of(node, self._new(node, is_added))
        return self._done[id(node), is_added][1]

    def _new(self, node: Node, is_added: bool) -> Node:
        if isinstance(node, cp.Parameter):
            return self._fixed(node)
        atom = internals.describe(node)
        if not atom.args:
            return node
        is_constant = isinstance(node, cp.Expression) and node.is_constant()
        if is_constant and atom.kind not in (*ADDING, "indicator"):
            return self._fixed(node)
        if atom.kind == "indicator":
            self.constraints += list(map(self, atom.args))
            return cp.Constant(0.0)
        if atom.kind == "partial_optimize":
            self.constraints += list(map(self, atom.args[1:]))
            return self(atom.args[0], is_added)
        if atom.kind == "perspective":
            return self._perspective(atom)
        is_real = not any(arg.is_complex() for arg in atom.args)
        if is_real and is_added and (whole := self._sorted_norm(atom)) is not None:
            return whole
        if is_real and (plainer := self._plainer(node, atom)) is not None:
            return self(plainer, is_added)
        if is_real and is_added and (whole := self._whole(node, atom)) is not None:
            return whole
        if not is_real and is_added and (whole := self._of_complex(node, atom)) is not None:
            return whole
        args = [self(arg, is_added and is_real and atom.kind in ADDING) for arg in atom.args]
        if is_real and atom.kind == "matrix_frac":
            return matrix_frac(*args)
        if is_real and atom.kind == "nuclear norm" and args[0].ndim == 2:
            return nuclear_norm(args[0])
        copy = internals.rebuilt(
            node, args, self._fixed if internals.hides_parameter(node) else None
        )
        return internals.exact_twin(copy) if _needs_power_cones(atom) else copy

    def _plainer(self, node: Node, atom: Atom) -> Node | None:
        """The same function in other atoms, where CVXPY's own form of ``node`` will not do."""
        x, last = atom.args[0], atom.args[-1]
        if atom.kind in ("real", "imag"):  # CVXPY takes these only beside something complex.
            return x if atom.kind == "real" else cp.Constant(np.zeros(x.shape))
        if atom.kind == "huber" and x.is_affine():
            near = cp.Variable(x.shape)
            return cp.square(near) + 2 * atom.threshold * cp.abs(x - near)
        if atom.kind == "quad_form" and last.is_constant():
            sign = 1 if node.is_convex() else -1
            rows = root(sign * self.value(last))
            return sign * cp.sum_squares(sparse.csr_array(rows) @ x) if len(rows) else 0 * cp.sum(x)
        if atom.kind == "matrix_frac" and last.is_constant():
            return matrix_frac(x, self._fixed(last))
        if atom.kind == "sum_largest" and atom.k >= x.size / node.size:
            return cp.sum(x, atom.axis, atom.keepdims)
        if atom.kind == "dotsort" and last.size == x.size:
            weights = self.value(last).ravel()
            rest = weights[weights > weights.min()] - weights.min()
            return weights.min() * cp.sum(x) + (cp.dotsort(x, rest) if len(rest) else 0)
        return None

    def _perspective(self, atom: Atom) -> Node:
        """The atom on copies of its variables, since it takes no other arguments."""
        functions = [f for f in (atom.f, atom.recession) if f is not None]
        new = {id(x): cp.Variable(x.shape, nonneg=x.is_nonneg()) for x in atom.args}
        self.constraints += [new[id(x)] == self(x) for x in atom.args]
        new |= {id(leaf): self._fixed(leaf) for leaf in internals.parameters(functions)}
        f, *recession = (internals.substituted(function, new) for function in functions)
        return cp.perspective(f, new[id(atom.args[0])], *recession)

    def value(self, constant: Node) -> Array:
        """The present value of a ``constant``. The result is then of that value alone."""
        self.read_parameter |= bool(internals.parameters([constant]))
        return self.constants(constant)

    def _fixed(self, constant: Node) -> Node:
        return cp.Constant(self.value(constant))

    def _whole(self, node: Node, atom: Atom) -> Node | None:
        """The variable that stands for ``node``, if that is a norm or a square of an affine x."""
        x = atom.args[0]
        if atom.kind in ADDING or not x.is_affine() or x.ndim > 2:
            return None
        if atom.kind == "abs":
            return self._mark(x, x.shape, NORM)
        if atom.kind == "maximum" and len(atom.args) == 2 and x.shape == atom.args[1].shape:
            return self._tilted(*atom.args)
        if atom.kind == "power" and atom.p.value == 2:
            return self._mark(x, x.shape, SQUARE)
        if atom.kind == "norm1":
            return cp.sum(self._mark(x, x.shape, NORM), atom.axis, atom.keepdims)
        if atom.kind == "pnorm" and atom.p == 2:
            shape = np.zeros(x.shape).sum(atom.axis, keepdims=True).shape
            return cp.reshape(self._mark(x, shape, NORM), node.shape, "F")
        if atom.kind == "nuclear norm" and x.ndim == 2:
            return self._mark(x, (), NUCLEAR, x.shape[0])
        if atom.kind == "quad_over_lin" and atom.args[1].is_constant():
            divisor = self.value(atom.args[1]).item()
            if divisor > 0:
                return cp.sum(self._mark(x, x.shape, SQUARE), atom.axis, atom.keepdims) / divisor
        return None

    def _sorted_norm(self, atom: Atom) -> Node | None:
        """What stands for a `dotsort` of the sizes of a real affine x, with no negative weight."""
        if atom.kind != "dotsort" or (x := _inside_abs(atom.args[0])) is None:
            return None
        weights = np.sort(self.value(atom.args[1]), axis=None)[::-1]
        if not x.is_affine() or x.is_complex() or x.ndim > 2 or weights[-1] < 0 or not weights[0]:
            return None
        profile = np.pad(weights / weights[0], (0, x.size - len(weights)))
        return weights[0] * self._mark(x, (), SORTED, profiles=(profile,))

    def _tilted(self, first: Node, second: Node) -> Node | None:
        """The larger of two opposite multiples of an affine x, as multiples of |x| and of x."""
        if not second.is_affine():
            return None
        (x, a), (other, b) = factored(first, self.value), factored(second, self.value)
        is_balanced = np.minimum(abs(a), abs(b)) > LOPSIDED * abs(a - b)
        if not internals.are_alike(x, other) or not (is_balanced & (a * b < 0)).all():
            return None
        size = self._mark(x, x.shape, NORM)
        return cp.multiply(abs(a - b) / 2, size) + cp.multiply((a + b) / 2, self(x))

    def _of_complex(self, node: Node, atom: Atom) -> Node | None:
        """The same for the moduli of a complex x, which are norms of two real entries."""
        x = atom.args[0]
        if atom.kind not in ("abs", "norm1") or not x.is_affine() or x.ndim > 2:
            return None
        pairs = cp.vstack([cp.vec(cp.real(x), "F"), cp.vec(cp.imag(x), "F")])
        moduli = cp.reshape(self._mark(pairs, (1, x.size), NORM), x.shape, "F")
        return moduli if atom.kind == "abs" else cp.sum(moduli, atom.axis, atom.keepdims)

    def _mark(
        self,
        x: Node,
        shape: tuple[int, ...],
        kind: int,
        height: int = 0,
        profiles: tuple[Array, ...] = (),
    ) -> cp.Variable:
        """A variable of ``shape``, whose entries each stand for those that they spread on."""
        variable = cp.Variable(shape)
        spread: Node = variable
        if shape and shape != x.shape:
            groups = np.arange(variable.size).reshape(shape, order="F") + np.zeros(x.shape, int)
            spread = cp.reshape(cp.vec(variable, "F")[groups.ravel("F")], x.shape, "F")
        self.constraints.append(cp.Zero(self(x) - spread))
        self.marks.append(Mark(variable, kind, height, profiles))
        return variable


def _inside_abs(node: Node) -> Node | None:
    atom = internals.describe(node)
    return atom.args[0] if atom.kind == "abs" else None


def with_sign_of(old: Node, new: Node) -> Node:
    """``new``, with the sign by which the atoms around ``old`` are convex."""
    if isinstance(old, cp.Constraint) or new.is_complex():
        return new
    if old.is_nonneg() and not new.is_nonneg():
        return internals.with_attributes(new, ["nonneg"])
    if old.is_nonpos() and not new.is_nonpos():
        return internals.with_attributes(new, ["nonpos"])
    return new


def _needs_power_cones(atom: Atom) -> bool:
    """Whether the atom is to be compiled at its exact exponent.

    An even power is exact as it stands, and in a power cone it would have another domain.
    """
    if atom.kind == "power":
        return atom.p.value != -1 and atom.p.value % 2 != 0
    if atom.kind == "pnorm":
        return atom.p != 2
    if atom.kind == "geo_mean":
        return atom.error > 0
    return atom.kind == "PowCone3D"
