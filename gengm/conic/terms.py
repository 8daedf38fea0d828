"""The five terms of the objective, as CVXPY atoms.

    −log_det(A) + matrix_frac((AYᵀ + TXᵀ)/√n, A) + matrix_frac(TDᵀ, A)^β + λ|A|₁ + μ|T|₁

Here DᵀD = η^(1/β)·L. The variables belong to columns of unit scale: on data far from that scale,
conic solvers report "optimal" at wrong values.
"""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from gengm._support.arrays import Array, Indices
from gengm._support.linalg import root, scales
from gengm.problem import Block, Problem, Residual
from gengm.problem.data import dense

# matrix_frac of m columns is one semidefinite cone of side q + m, whose cost to an interior-point
# method grows as the sixth power of that side. A sum over small groups has the same value.
COLUMNS_PER_CONE = 3


@dataclass(frozen=True, eq=False)
class Terms:
    """The objective on the predictors of ``block``, with the constraints that define it."""

    block: Block
    precision: Any
    direct_links: Any
    level: Any  # A parameter that multiplies μ, so that a path compiles once.
    terms: dict[str, Any]
    constraints: dict[str, Any]
    x: Array
    y: Array
    basis: Array
    D: Array
    links_are_fixed: bool

    def multipliers(self, block: Block) -> Residual | None:
        """The dual point in the last solve's multipliers, in the user's units."""
        problem, constraints = block.problem, self.constraints
        if self.links_are_fixed or "fit" not in constraints:
            return None
        y = self.y[:, None]
        Et = y * (constraints["fit"].dual_value @ self.basis.T) * (-np.sqrt(problem.data.n) / 2)
        if "structure" not in constraints:
            return Residual(block, Et, np.zeros((problem.q, len(self.x))), problem.effective_eta(0))
        w = 1.0 if problem.beta == 1 else np.ravel(constraints["u"].dual_value).item()
        if not w > 0:
            return None
        B = linalg.lstsq(self.D, constraints["structure"].dual_value.T / (2 * w))[0]
        return Residual(block, Et, np.ascontiguousarray(y * B.T / self.x), w * problem.prior_scale)


def build(problem: Problem, columns: Indices, fixed_links: Array | None = None) -> Terms:
    """The terms on ``columns``. A known precision and ``fixed_links`` enter as constants."""
    block, data, q = Block.of(problem, columns), problem.data, problem.q
    x, y = scales(problem.curvature(problem.prior_scale, columns)), data.y_scale
    yy, yx = np.outer(y, y), np.outer(y, x)
    X, Y = dense(block.Xt).T / x, data.Y / y
    L = problem.prior_scale * block.L.to_sparse() / x / x[:, None]
    lam, mu = problem.lam_matrix / yy, problem.mu_matrix[:, columns] / yx

    known = problem.known_precision
    A = cp.Variable((q, q), symmetric=True, name="A") if known is None else cp.Constant(known * yy)
    T: Any
    links: Any
    if fixed_links is None and len(columns):
        T = links = cp.Variable((q, len(columns)), name="T")
    else:  # Fixed links act as q new predictors X Tᵀ with links I, which keeps the cones few.
        T = np.zeros((q, 0)) if fixed_links is None else fixed_links * yx
        links, X, L = np.eye(q), X @ T.T, T @ L @ T.T
    basis, rows = np.linalg.qr(np.hstack([Y, X]) / np.sqrt(data.n))  # At most p + q rows remain.
    D = root(dense(L)) if problem.eta > 0 else np.zeros((0, 0))

    constraints: dict[str, Any] = {}
    level = cp.Parameter(nonneg=True, value=1.0, name="level")
    if len(columns):
        fit, constraints["fit"] = _matrix_frac(A @ rows[:, :q].T + links @ rows[:, q:].T, A)
        fit += cp.sum(cp.multiply(data.offset / yy, A))
    else:
        fit = cp.sum(cp.multiply(data.Syy / yy, A))
    structure: Any = cp.Constant(0.0)
    if len(D):
        structure, constraints["structure"] = _matrix_frac(links @ sparse.csc_array(D.T), A)
        if problem.beta > 1:  # The multiplier of this bound gives w.
            bound = cp.Variable(name="u")
            constraints["u"] = structure <= bound
            structure = cp.power(bound, problem.beta, approx=False)
    for name, matrix, weights in (("known_zeros_A", A, lam), ("known_zeros_T", T, mu)):
        if isinstance(matrix, cp.Variable) and np.isinf(weights).any():
            constraints[name] = matrix[np.isinf(weights)] == 0
    terms = {
        "log_det": -cp.log_det(A) + 2 * np.log(y).sum(),
        "fit": fit,
        "structure": structure,
        "precision_l1": _l1(lam, A),
        "links_l1": level * _l1(mu, T),
    }
    direct_links = cp.multiply(T, 1 / yx) if isinstance(T, cp.Variable) else T / yx
    precision = cp.multiply(A, 1 / yy)
    return Terms(
        block,
        precision,
        direct_links,
        level,
        terms,
        constraints,
        x,
        y,
        basis,
        D,
        fixed_links is not None,
    )


def _matrix_frac(argument: Any, A: Any) -> tuple[Any, Any]:
    """``tr(Vᵀ A⁻¹ V)`` and the constraint ``V = argument``, which keeps the cones sparse."""
    V = cp.Variable(argument.shape)
    binding = V - argument == 0
    if A.is_constant():
        return cp.sum_squares(np.linalg.inv(np.linalg.cholesky(A.value)) @ V), binding
    starts = range(0, V.shape[1], COLUMNS_PER_CONE)
    parts = [cp.matrix_frac(V[:, k : k + COLUMNS_PER_CONE], A) for k in starts]
    return cp.sum(cp.hstack(parts)), binding


def _l1(weights: Array, matrix: Any) -> Any:
    """``Σ weights·|matrix|`` over the weights that are neither zero nor infinite."""
    counted = (weights > 0) & (weights < np.inf)
    return weights[counted] @ cp.abs(matrix[counted]) if counted.any() else cp.Constant(0.0)
