"""The five terms of the objective, as CVXPY atoms.

    −log_det(A) + matrix_frac((AYᵀ + TXᵀ)/√n, A) + matrix_frac(TDᵀ, A)^β + λ·h(A) + μ·h(T)

Here DᵀD = η^(1/β)·L. The variables belong to columns of unit scale: on data far from that scale,
conic solvers report "optimal" at wrong values.
"""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from gengm._support.cones import matrix_frac, separate
from gengm._support.types import Array, Indices
from gengm.data.moments import dense
from gengm.numerics.linalg import root, scales
from gengm.problem import Block, Posed, Residual

SMOOTH = ("log_det", "fit", "structure")


@dataclass(frozen=True, eq=False)
class Terms:
    """The objective on the predictors of ``block``. Each term has the constraints that define it.

    ``A`` and ``T`` are ``precision`` times ``yy`` and ``direct_links`` times ``yx``. Each is a
    variable unless it is held fixed.
    """

    block: Block
    A: Any
    T: Any
    precision: Any
    direct_links: Any
    terms: dict[str, Any]
    constraints: dict[str, list[Any]]
    x: Array
    y: Array
    rows: Array  # The scaled Y and X, side by side on as few rows as hold their moments.
    D: Array

    @property
    def yy(self) -> Array:
        """The unit of each entry of the precision."""
        return np.outer(self.y, self.y)

    @property
    def yx(self) -> Array:
        """The unit of each link."""
        return np.outer(self.y, self.x)

    def values(self) -> tuple[Array, Array]:
        """The solver's (A, T) in the user's units. Fixed ones are exactly as they were given."""
        A, T = (
            np.array(getattr(m, "value", m), order="C") for m in (self.precision, self.direct_links)
        )
        return (A + A.T) / 2, T

    def multipliers(self, block: Block, unit: float) -> Residual | None:
        """The dual point in the multipliers of a solve whose objective was divided by ``unit``."""
        problem, q = block.problem, len(self.y)
        bindings = self.constraints["fit"] + self.constraints["structure"]
        solved = bindings and all(binding.dual_value is not None for binding in bindings)
        if not solved or not isinstance(self.T, cp.Variable):
            return None
        duals = [unit * np.atleast_2d(constraint.dual_value).T for constraint in bindings]
        left = [self.rows[:, q:]]
        right = [self.rows[:, :q] + duals[0] / 2]
        w = problem.effective_eta(0)
        if len(duals) > 1 and problem.eta > 0:
            scale = self.block.problem.prior_scale
            w = problem.eta if problem.beta == 1 else duals[2].item() * scale
            if not w > 0:
                return None
            left.append(np.sqrt(w / scale) * self.D)
            right.append(duals[1] / (2 * np.sqrt(w / scale)))
        # Z is best of the form Ỹ − X̃B, and the nearest such one has the same slope.
        B = linalg.lstsq(np.vstack(left), np.vstack(right), 1e-11, lapack_driver="gelsy")[0]
        return Residual.of(block, np.ascontiguousarray(self.y[:, None] * B.T / self.x), w)


def build(problem: Posed, columns: Indices, fixed_links: Array | None = None) -> Terms:
    """The terms on ``columns``. A known precision and ``fixed_links`` enter as constants."""
    block, data, q = Block.of(problem, columns), problem.data, problem.q
    x = scales(problem.curvature(problem.prior_scale, columns))
    y = problem.precision.link_unit(data)
    yy, yx = np.outer(y, y), np.outer(y, x)
    X, Y = dense(block.Xt).T / x, data.Y / y
    L = problem.prior_scale * block.L.to_sparse() / x / x[:, None]

    A: Any
    T: Any
    precision: Any
    links: Any
    direct_links: Any
    if problem.known_precision is None:
        A = cp.Variable((q, q), symmetric=True, name="A")
        precision = cp.multiply(A, 1 / yy)
    else:
        A = cp.Constant(problem.known_precision * yy)
        precision = cp.Constant(problem.known_precision)
    if fixed_links is None and len(columns):
        T = links = cp.Variable((q, len(columns)), name="T")
        direct_links = cp.multiply(T, 1 / yx)
    else:  # Fixed links act as q new predictors X Tᵀ with links I, which keeps the cones few.
        direct_links = np.zeros((q, 0)) if fixed_links is None else fixed_links
        T = direct_links * yx
        links, X, L = np.eye(q), X @ T.T, T @ L @ T.T
    rows: Any = np.linalg.qr(np.hstack([Y, X]) / np.sqrt(data.n), mode="r")  # At most p + q remain.
    D = root(dense(L)) if problem.eta > 0 else np.zeros((0, 0))

    parts: dict[str, list[Any]] = {"log_det": [2 * np.log(y).sum() - cp.log_det(A)]}
    if len(columns):
        parts["fit"] = _matrix_frac(A @ rows[:, :q].T + links @ rows[:, q:].T, A)
    parts["fit"] = [
        *parts.get("fit", []),
        cp.sum(cp.multiply((data.offset if len(columns) else data.Syy) / yy, A)),
    ]
    parts["structure"] = _matrix_frac(links @ sparse.csc_array(D.T), A) if len(D) else []
    if len(D) and problem.beta > 1:  # The multiplier of this bound gives w.
        (u, binding), bound = parts["structure"], cp.Variable(name="u")
        parts["structure"] = [cp.power(bound, problem.beta, approx=False), binding, u <= bound]
    for name, penalty, matrix, variable, unit in (
        ("precision_l1", problem.precision.penalty, precision, A, yy),
        ("links_l1", block.links, direct_links, T, yx),
    ):
        assert penalty is not None, "a working set needs a separable penalty"
        fixed = not isinstance(variable, cp.Variable)
        parts[name] = (
            [penalty.value(getattr(matrix, "value", matrix))]
            if fixed
            else penalty.parts(matrix, unit)
        )
    if problem.added is not None:
        if problem.added.stands_alone:
            parts |= {name: [] for name in SMOOTH}
        parts["own"] = problem.added(
            precision, cp.Expression.cast_to_const(direct_links) if len(columns) else direct_links
        )
    sources = {
        "precision_l1": "precision_penalty",
        "links_l1": "links_penalty",
        "own": "constraints",
    }
    split = {name: separate(some, sources.get(name, name)) for name, some in parts.items()}
    terms, constraints = ({name: pair[k] for name, pair in split.items()} for k in (0, 1))
    return Terms(block, A, T, precision, direct_links, terms, constraints, x, y, rows, D)


def _matrix_frac(argument: Any, A: Any) -> list[Any]:
    """``tr(Vᵀ A⁻¹ V)`` and the constraint ``V = argument``, which keeps the cones sparse."""
    V = cp.Variable(argument.shape)
    if not A.is_constant():
        return [matrix_frac(V, A), V - argument == 0]
    size = A.value[0, 0]
    whitened = np.linalg.inv(np.linalg.cholesky(A.value / size)) @ V
    return [cp.sum_squares(whitened) / size, V - argument == 0]
