"""A user's own expressions at a point, by CVXPY's numerics and with no compilation.

CVXPY's ``value`` will not do. It reads the variables, which other threads share, and it gives some
nodes another shape than they declare, so that ``2 * upper_tri(A)`` gets the wrong sum.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from gengm._support.filters import filtered
from gengm._support.types import Array
from gengm.data.moments import dense
from gengm.expressions import internals
from gengm.expressions.internals import Atom, Node
from gengm.numerics.linalg import EPS, scales

INEQUALITIES = "<=", "NonNeg", "NonPos"


@dataclass(frozen=True, eq=False)
class Condition:
    """A constraint at a point. It holds where ``excess`` is not positive.

    ``size`` is that of its sides, and ``constant`` that of what no variable moves in them.
    ``violation`` is the largest miss in the user's units.
    """

    excess: Array
    size: Array
    constant: Array | float
    violation: float

    @classmethod
    def of(cls, excess: Array, size: Array, constant: Array | float = 0.0) -> "Condition":
        """One whose ``excess`` is in the user's units. Outside a domain that is infinite."""
        excess = np.where(np.isnan(excess), np.inf, excess)
        return cls(excess, size, constant, float(np.max(excess, initial=0.0)))


@dataclass(eq=False)
class Evaluation:
    """The values of nodes, by their `id`. It starts with those of the variables and parameters.

    ``inner`` gathers the conditions inside expressions: of an indicator, or of an atom's domain.
    ``noise`` sums what one rounding of each entry of its matrix can do to a ``log_det``.
    """

    values: dict[int, Any]
    inner: list[Condition] = field(default_factory=list)
    noise: float = 0.0
    _made: list[Node] = field(default_factory=list)  # Kept, so that no other node gets their ids.

    def part(self, node: Node) -> tuple[float, list[Condition], Array]:
        """The cost of a term or a constraint, its conditions, and the room in an inequality."""
        slack: Array
        first, cost, slack = len(self.inner), 0.0, np.zeros(0)
        with np.errstate(all="ignore"), filtered():
            if isinstance(node, cp.Constraint):
                self.inner.append(condition := self.condition(node))
                if internals.describe(node).kind in INEQUALITIES:
                    slack = -condition.excess.ravel("F")
            else:
                cost = np.real(self(node)).item() if isinstance(node, cp.Expression) else node
        return cost, self.inner[first:], slack

    def __call__(self, node: Node) -> Array:
        """The value of an expression, as an array."""
        return np.asarray(dense(self._value(node)))

    def _value(self, node: Node) -> Any:
        if id(node) not in self.values:
            value = self._computed(node)
            if not sparse.issparse(value):
                value = np.asarray(value)
                value = value.real if np.iscomplexobj(value) and node.is_real() else value
                value = value.reshape(node.shape) if value.size == node.size else value
                value = np.broadcast_to(value, node.shape) if value.size != node.size else value
            self.values[id(node)] = value
        return self.values[id(node)]

    def _computed(self, node: Node) -> Any:
        if isinstance(node, cp.Constant):
            return node.value
        if isinstance(node, cp.Variable):  # It has no effect, so the compilation left it out.
            return np.zeros(node.shape)
        atom = internals.describe(node)
        if atom.kind == "indicator":
            self.inner += list(map(self.condition, atom.args))
            return 0.0
        if atom.kind == "partial_optimize":  # Its variables are minimised over with the others.
            self.inner += list(map(self.condition, atom.args[1:]))
            return self(atom.args[0])
        if atom.kind == "perspective":
            return self._perspective(atom)
        if atom.kind == "suppfunc":
            return _support(node, self(atom.args[0]))
        if not node.is_constant():
            self._made += (domain := internals.domain(node))
            self.inner += list(map(self.condition, domain))
        if internals.hides_parameter(node):
            node = internals.rebuilt(node, atom.args, lambda setting: cp.Constant(self(setting)))
        if atom.kind in ("pnorm", "geo_mean"):
            node = internals.exact_twin(node)
        is_product = atom.kind == "weighted sum" and len(atom.args) == 2
        values = list(map(self._value if is_product else self, atom.args))
        try:
            return (
                self._log_det(*values)
                if atom.kind == "log_det"
                else internals.numeric(node, values)
            )
        except np.linalg.LinAlgError:  # A matrix is outside the atom's domain.
            return np.nan

    def _log_det(self, matrix: Array) -> float:
        """By Cholesky's factor. CVXPY's own LU loses digits where the rows differ in scale."""
        factor = np.linalg.cholesky((matrix + matrix.conj().T) / 2)
        inverse = linalg.cho_solve((factor, True), np.eye(len(factor)), check_finite=False)
        self.noise += EPS * np.vdot(np.abs(inverse), np.abs(matrix))
        return 2 * np.log(factor.diagonal().real).sum()

    def _perspective(self, atom: Atom) -> Array | float:
        s, *inputs = atom.args
        if (scale := self(s).item()) > 0:
            function, divisor = atom.f, scale
        elif scale == 0 and atom.recession is not None:
            function, divisor = atom.recession, 1.0
        else:
            return np.nan
        given = {id(leaf): self(leaf) for leaf in internals.parameters([function])}
        given |= {id(x): self(x) / divisor for x in inputs}
        return divisor * Evaluation(given)(function)

    def condition(self, constraint: Node) -> Condition:
        """A constraint at these values."""
        atom = internals.describe(constraint)
        if atom.kind in ("==", "Zero", *INEQUALITIES):
            return self._comparison(atom)
        if atom.kind == "PSD":
            return self._semidefinite(atom.args[0])
        values = list(map(self, atom.args))
        if atom.kind == "FiniteSet":
            x, allowed = values
            return Condition.of(np.abs(x[..., None] - allowed).min(axis=-1), np.abs(x))
        if atom.kind == "ExpCone":
            x, y, z = values
            curve = y * np.exp(x / y)
            excess = np.where(y > 0, curve - z, np.maximum(-y, np.maximum(x, -z)))
            return Condition.of(excess, np.abs(z))
        if atom.kind == "SOC":
            t, X = values
            return _mean_above([t.ravel()], [1.0], _norms(X, atom.axis))
        if atom.kind == "RSOC":
            t, u, X = values
            return _mean_above([2 * t.ravel(), u.ravel()], [0.5, 0.5], _norms(X, atom.axis))
        alpha = self(atom.alpha)
        if atom.kind == "PowCone3D":
            x, y, z = values
            return _mean_above([x, y], [alpha, 1 - alpha], np.abs(z))
        W, z = values
        return _mean_above(np.moveaxis(W, atom.axis, 0), np.moveaxis(alpha, atom.axis, 0), abs(z))

    def _comparison(self, atom: Atom) -> Condition:
        difference: Array
        if len(atom.args) == 2:
            difference = self(atom.args[0]) - self(atom.args[1])
        else:
            difference = -self(atom.args[0]) if atom.kind == "NonNeg" else self(atom.args[0])
        excess = difference if atom.kind in INEQUALITIES else np.abs(difference)
        return Condition.of(excess, *self._sizes(atom.args))

    def _semidefinite(self, matrix: Node) -> Condition:
        """Each row and column is judged on the scale of its diagonal's terms."""
        S = self(matrix)
        if not np.isfinite(S).all():
            return Condition.of(np.array(np.inf), np.array(0.0))
        S = (S + S.conj().mT) / 2
        size = np.broadcast_to(self._sizes([matrix])[0], S.shape)
        scale = scales(size.diagonal(axis1=-2, axis2=-1))
        excess = -np.linalg.eigvalsh(S / scale[..., None] / scale[..., None, :])[..., 0]
        violation = -np.linalg.eigvalsh(S).min() if excess.max() > 1e-12 else 0.0
        return Condition(excess, np.ones(excess.shape), 0.0, max(float(violation), 0.0))

    def _sizes(self, sides: Iterable[Node]) -> tuple[Any, Any]:
        """The summed sizes of the terms on these ``sides``, and those of the constant ones."""
        size = constant = 0.0
        for side in sides:
            atom = internals.describe(side)
            if atom.kind in ("add", "negate"):
                own, fixed = self._sizes(atom.args)
            else:
                own = np.nan_to_num(np.abs(self(side)), posinf=0.0)
                fixed = own if side.is_constant() else 0.0
            size, constant = size + own, constant + fixed
        return size, constant


def violations(constraints: Sequence[Node]) -> tuple[float, ...]:
    """The largest miss of each of ``constraints``, at the variables' present values."""
    evaluation = Evaluation(internals.present_values(constraints))
    conditions = (evaluation.part(constraint)[1] for constraint in constraints)
    return tuple(max(condition.violation for condition in some) for some in conditions)


def _norms(X: Array, axis: int) -> Array:
    return np.asarray(np.linalg.norm(X, axis=axis if X.ndim > 1 else None))


def _mean_above(factors: Iterable[Array], shares: Iterable[Any], size: Array) -> Condition:
    """That no factor is negative, and that their weighted geometric mean is at least ``size``."""
    mean, least = np.array(1.0), np.array(np.inf)
    for factor, share in zip(factors, shares, strict=True):
        mean, least = mean * np.maximum(factor, 0.0) ** share, np.minimum(least, factor)
    return Condition.of(np.maximum(size - mean, -least), size + mean)


def _support(node: Node, direction: Array) -> float:
    """A support function. CVXPY solves for it and rounds the direction, so that is scaled first."""
    size = np.abs(direction).max() or 1.0
    return size * internals.rebuilt(node, [cp.Constant(direction / size)]).value
