"""The latent and the joint graphical lasso as compiled models.

Their rows are simple, and CVXPY would take longer to compile them than the solver takes.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.compiled.compilation import Joint, frozen
from gengm.compiled.piece import Piece, Source, Unknown
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.form import Form
from gengm.numerics.projections import NORM, SEMIDEFINITE
from gengm.problem import Problem
from gengm.solvers.entries.penalty import Costs, Entries

MOST_ENTRIES = 3 * 1000**2  # Of all precisions together. The model then takes up to 2.3 GB.


def require_size(p: int, groups: int = 1) -> None:
    """Refuse a model that is too large to hold."""
    if groups * p**2 > MOST_ENTRIES:
        raise Refusal(
            f"This model is limited to {math.isqrt(MOST_ENTRIES // groups):,} columns"
            f"{f' in {groups} groups' if groups > 1 else ''}, but X has {p:,}. Use fewer, or use "
            "GraphicalLasso."
        )


def latent_model(R: Array, alpha: float, gamma: float) -> Problem:
    """Its variable ``low_rank`` is L."""
    import cvxpy as cp  # It takes a second, which the other estimators need not wait.

    from gengm.compiled.unknowns import unknown_of

    q, upper = len(R), triangle(len(R))
    variable = cp.Variable(R.shape, symmetric=True, name="low_rank")
    A, L = Unknown.precision(q), unknown_of(variable)
    edges = _edges(q)
    sums = np.column_stack([edges, A.size + L.places[upper[:2]][edges]])
    trace, cone = np.zeros(L.size), Cones.of(SEMIDEFINITE, [L.size], height=q)
    trace[L.places.diagonal()] = gamma
    low_rank = Form.on_entries(L.size, L.places[upper[:2]], upper.factor, 0.0, cone)
    source = partial(Source, variables=(variable,))
    pieces = [
        Piece(_norms(sums, [1, 1], 2 * A.size, 2 * alpha), (A, L), source("alpha·‖A + L‖₁")),
        Piece(Form.of(low_rank.M, 0.0, cone, trace), (L,), source("gamma·tr L, with L ⪰ 0")),
    ]
    return Problem.from_moments(R, constraints=frozen(pieces, 1.0))


def joint_model(
    Rs: Sequence[Array], weights: Array, penalty: str, alpha: float, fusion: float
) -> Joint:
    """The groups have the correlations ``Rs``."""
    q, count = len(Rs[0]), len(Rs)
    unknowns = tuple(Unknown.precision(q, k) for k in range(count))
    width = count * unknowns[0].size
    stacked = _edges(q)[:, None] + unknowns[0].size * np.arange(count)  # An edge in each row.
    forms = {"alpha·‖A‖₁": _norms(stacked.reshape(-1, 1), [1], width, 2 * alpha)} if alpha else {}
    if fusion and penalty == "group":
        forms["The group penalty"] = _norms(stacked.reshape(-1, 1), [1], width, 2 * fusion, count)
    elif fusion:
        pairs = stacked[:, _pairs(count)].reshape(-1, 2)
        forms["The fused penalty"] = _norms(pairs, [1, -1], width, 2 * fusion)
    pieces = [Piece(form, unknowns, Source(name)) for name, form in forms.items()]
    problems = tuple(Problem.from_moments(R) for R in Rs)
    return Joint(problems, tuple(weights.tolist()), frozen(pieces, 1.0))


def joint_entries(
    Rs: Sequence[Array], weights: Array, penalty: str, alpha: float, fusion: float
) -> Entries:
    """The same for the sweeps alone. All edges share one row of costs, and the diagonal another."""
    count, on_edges = len(Rs), np.array([[2.0], [0.0]])
    rates, none = alpha * on_edges.repeat(count, axis=1), np.zeros((2, 0))
    if penalty == "group":
        costs = Costs.of(rates, rates, none, fusion * on_edges[:, 0], none, _pairs(0))
    else:
        pairs = _pairs(count)
        costs = Costs.of(
            rates, rates, none, np.zeros(2), fusion * on_edges.repeat(len(pairs), axis=1), pairs
        )
    return Entries(np.array(Rs), weights, costs, np.eye(len(Rs[0]), dtype=np.intp))


def _edges(q: int) -> Indices:
    """The places in the upper triangle that are off the diagonal."""
    return np.flatnonzero(triangle(q).rows != triangle(q).columns)


def _pairs(count: int) -> Indices:
    return np.array([*combinations(range(count), 2)], np.intp).reshape(-1, 2)


def _norms(columns: Indices, signs: list[int], width: int, weight: float, size: int = 1) -> Form:
    """Norms of ``size`` rows each. A row adds its ``columns`` with these ``signs``."""
    rows, length = columns.shape
    entries = -np.tile(np.array(signs, float), rows), columns.ravel(), length * np.arange(rows + 1)
    cones = Cones.of(NORM, np.full(rows // size, size), weight)
    return Form.of(sparse.csr_array(entries, (rows, width)), 0.0, cones)
