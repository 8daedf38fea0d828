"""A user's CVXPY expression, rewritten so that it compiles to the very same function.

Left to itself, CVXPY rounds an exponent to a fraction, drops the small eigenvalues of a quadratic
form, and gives a sum of all the largest entries a variable that only rounding keeps bounded.
"""

from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.transforms.partial_optimize import PartialProblem
from scipy import sparse

from gengm.data.moments import dense
from gengm.numerics.linalg import root
from gengm.numerics.projections import NORM, NUCLEAR, SQUARE

# matrix_frac of m columns is one semidefinite cone of side q + m, whose cost to an interior-point
# method grows as the sixth power of that side. A sum over small groups has the same value.
COLUMNS_PER_CONE = 3


def matrix_frac(V: Any, A: Any) -> Any:
    """``tr(Vᵀ A⁻¹ V)`` in small cones, or as a sum of squares if A is a constant."""
    if A.is_constant() and not A.parameters():
        return cp.sum_squares(np.linalg.inv(np.linalg.cholesky(dense(A.value))) @ V)
    if V.ndim < 2 or V.shape[1] <= COLUMNS_PER_CONE:
        return cp.matrix_frac(V, A)
    starts = range(0, V.shape[1], COLUMNS_PER_CONE)
    return cp.sum(cp.hstack([cp.matrix_frac(V[:, k : k + COLUMNS_PER_CONE], A) for k in starts]))


def nuclear_norm(matrix: Any) -> Any:
    """The least ``(tr K + tr TᵀK⁻¹T)/2``, whose cones are far smaller than CVXPY's own."""
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    K = cp.Variable((wide.shape[0],) * 2, symmetric=True)
    return (cp.trace(K) + matrix_frac(wide, K)) / 2


@dataclass
class Rewriter:
    """Rewrites expressions, with the nodes whose ids are in ``done`` replaced.

    A norm or a square that is simply added to the cost stays whole: a variable takes its place,
    and an equality marks its rows. ``marks`` holds each such variable, its kind and its height.
    """

    done: dict[Any, Any]
    constraints: list[Any] = field(default_factory=list)
    marks: list[tuple[Any, int, int]] = field(default_factory=list)
    read_parameter: bool = False  # Whether the result holds a parameter's present value.
    _alive: list[Any] = field(default_factory=list)  # An id must not pass to another node.

    def __call__(self, node: Any, is_added: bool = False) -> Any:
        """The new ``node``. It ``is_added`` if only affine atoms stand between it and the cost."""
        if id(node) in self.done:
            return self.done[id(node)]
        if (id(node), is_added) not in self.done:
            self._alive.append(node)
            self.done[id(node), is_added] = self._new(node, is_added)
        return self.done[id(node), is_added]

    def _new(self, node: Any, is_added: bool) -> Any:
        if not node.args or not node.variables():
            return node
        if (plainer := self._plainer(node)) is not None:
            return self(plainer, is_added)
        if is_added and (whole := self._whole(node)) is not None:
            return whole
        if isinstance(node, PerspectiveAtom):
            return self._perspective(node)
        args = [self(arg, is_added and isinstance(node, AffAtom)) for arg in node.args]
        if isinstance(node, Power) and node.p.value not in (2, -1):
            return cp.power(args[0], node.p, approx=False)
        if isinstance(node, cp.Pnorm) and node.original_p != 2:
            return cp.Pnorm(args[0], node.original_p, node.axis, node.keepdims)
        if isinstance(node, cp.MatrixFrac):
            return matrix_frac(*args)
        return nuclear_norm(args[0]) if isinstance(node, cp.normNuc) else node.copy(args)

    def _plainer(self, node: Any) -> Any:
        """The same function in other atoms, where CVXPY's own form of ``node`` will not do."""
        x, last = node.args[0], node.args[-1]
        if isinstance(node, cp.transforms.indicator):
            self.constraints += list(map(self, node.args))
            return cp.Constant(0.0)
        if isinstance(node, PartialProblem):
            self.constraints += list(map(self, x.constraints))
            return x.objective.expr
        if isinstance(node, HuberAtom) and x.is_affine():
            near = cp.Variable(x.shape)
            return cp.square(near) + 2 * node.M * cp.abs(x - near)
        if isinstance(node, cp.QuadForm) and last.is_constant() and x.is_real() and last.is_real():
            sign = 1 if node.is_convex() else -1
            rows = root(sign * self._value(last))
            return sign * cp.sum_squares(sparse.csr_array(rows) @ x) if len(rows) else 0 * cp.sum(x)
        if isinstance(node, cp.MatrixFrac) and last.is_constant():
            return matrix_frac(x, cp.Constant(self._value(last)))
        if isinstance(node, cp.sum_largest) and node.k >= x.size / node.size:
            return cp.sum(x, node.axis, node.keepdims)
        if isinstance(node, cp.dotsort) and last.size == x.size:
            weights = self._value(last).ravel()
            rest = weights[weights > weights.min()] - weights.min()
            return weights.min() * cp.sum(x) + (cp.dotsort(x, rest) if len(rest) else 0)
        return None

    def _perspective(self, node: Any) -> Any:
        """``node`` on copies of its variables, since this atom takes no other arguments."""
        copies = {id(v): cp.Variable(v.shape, nonneg=v.is_nonneg()) for v in node.args}
        self.constraints += [copies[id(v)] == self(v) for v in node.args]
        far = None if node.f_recession is None else node.f_recession.tree_copy(copies)
        return cp.perspective(node.f.tree_copy(copies), copies[id(node.args[0])], far)

    def _value(self, constant: Any) -> Any:
        self.read_parameter |= bool(constant.parameters())
        return np.asarray(dense(constant.value))

    def _whole(self, node: Any) -> Any:
        x = node.args[0]
        if isinstance(node, AffAtom) or not (x.is_affine() and x.is_real() and x.ndim <= 2):
            return None
        if isinstance(node, cp.abs):
            return self._mark(x, x.shape, NORM)
        if isinstance(node, Power) and node.p.value == 2 and not node.p.parameters():
            return self._mark(x, x.shape, SQUARE)
        if isinstance(node, cp.norm1):
            return cp.sum(self._mark(x, x.shape, NORM), node.axis, node.keepdims)
        if isinstance(node, cp.quad_over_lin) and node.args[1].is_constant():
            if (below := self._value(node.args[1]).item()) > 0:
                return cp.sum(self._mark(x, x.shape, SQUARE), node.axis, node.keepdims) / below
        elif isinstance(node, cp.Pnorm) and node.original_p == 2:
            shape = np.zeros(x.shape).sum(node.axis, keepdims=True).shape
            return cp.reshape(self._mark(x, shape, NORM), node.shape, "F")
        elif isinstance(node, cp.normNuc) and x.ndim == 2:
            return self._mark(x, (), NUCLEAR, x.shape[0])
        return None

    def _mark(self, x: Any, shape: tuple[int, ...], kind: int, height: int = 0) -> Any:
        """A variable of ``shape``, whose entries each stand for those that they spread on."""
        variable = cp.Variable(shape)
        spread: Any = variable
        if shape and shape != x.shape:
            groups = np.arange(variable.size).reshape(shape, order="F") + np.zeros(x.shape, int)
            spread = cp.reshape(cp.vec(variable, "F")[groups.ravel("F")], x.shape, "F")
        self.constraints.append(cp.Zero(self(x) - spread))
        self.marks.append((variable, kind, height))
        return variable
