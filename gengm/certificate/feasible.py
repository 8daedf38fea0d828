"""The upper end of a proof: an exactly feasible point of a compiled model, and what it costs."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from gengm._support.types import Array, Indices, Mask
from gengm.certificate.rounding import Rounding, of_objective
from gengm.compiled.model import Model, ModelPoint
from gengm.numerics.cones import Cones
from gengm.numerics.equations import Equations
from gengm.numerics.form import Form
from gengm.numerics.interior import ROUNDS, Region
from gengm.numerics.linalg import EPS
from gengm.numerics.normal import power_of_two
from gengm.numerics.projections import NONNEGATIVE, SQUARE, ZERO

GLANCE, NEGLIGIBLE_SHARE = 5, 1e-10  # The rounds of a quick search, and the share that ends it.
EASE_OF_TIED = 1e5  # A column that only stands for an expression follows it, and holds nothing.
CHEAP = 5e-7  # A repair that costs more than this, in the objective's unit, is worth another.
SPARE = 16.0  # The room that the point gets, as a multiple of the likely rounding error.
LARGE_SLACK = 16.0  # A cone with more slack than this has it measured in a unit of its own.
PAIRWISE = 160  # NumPy sums in pairs, which errs as little as a plain sum of this many terms.
TAYLOR_HOLDS = 1e-3  # Within this relative move, a likelihood is below twice its Taylor terms.


@dataclass(frozen=True, eq=False)
class Feasible:
    """Within ``radius`` of ``point`` is a feasible point that costs ``ceiling`` at most.

    ``equations`` are those that it settles: the form's ``rows``, on the ``moved`` columns.
    """

    point: ModelPoint
    radius: Array
    ceiling: float
    equations: Equations | None
    rows: Indices
    moved: Mask


def feasible_near(point: ModelPoint) -> Feasible | None:
    """An exactly feasible point near ``point``, if one can be shown.

    Known zeros stay as they are. If the constraints then leave no room, as when two bounds meet, or
    if the repair is costly, all entries that lie exactly at zero or at a bound stay too.
    """
    model, form, cones = point.model, point.model.form, point.model.form.cones
    if cones.is_cost.all():
        ceiling, moved = point.value + rounding_of(point), np.ones(len(point.x), bool)
        return Feasible(point, np.zeros(len(point.x)), ceiling, None, np.arange(0), moved)
    is_known_zero = (cones.kind == ZERO) & (cones.lengths(form.b) == 0)
    known_zeros = _columns_alone_in(form, is_known_zero)
    x = np.where(known_zeros, 0.0, point.x)
    found = _repaired(model, x, ~known_zeros)
    if found is not None and found.ceiling - point.value <= CHEAP * model.objective_unit:
        return found
    is_tight = _is_exact(form, x) & (cones.lengths(form.b - form.M @ x) == 0)
    held = (x == 0) | _columns_alone_in(form, is_tight & (cones.kind == NONNEGATIVE))
    other = _repaired(model, x, ~held) if (held != known_zeros).any() else None
    return min(filter(None, (found, other)), key=lambda option: option.ceiling, default=None)


def _columns_alone_in(form: Form, among: Mask) -> Mask:
    """The columns that are the only entry of one of these cones."""
    rows = form.cones.starts[among & (form.cones.sums(form.lengths) == 1)]
    alone = np.zeros(len(form.c), bool)
    alone[form.M.indices[form.M.indptr[rows]]] = True
    return alone


def _is_exact(form: Form, x: Array) -> Mask:
    """The cones for which ``Mx`` is not rounded: no row has more than one term, a power of two."""
    M = form.M
    is_used = x[M.indices] != 0
    roundings = is_used * np.where(np.abs(M.data) == power_of_two(np.abs(M.data)), 1, 2)
    per_row = sparse.csr_array((roundings, M.indices, M.indptr), M.shape).sum(axis=1)
    return form.cones.largest(per_row) <= 1


def _repaired(model: Model, x: Array, moved: Mask) -> Feasible | None:
    """Repair the ``moved`` entries of x, so that ``b − Mx`` lies in the cones."""
    form, cones = model.form, model.form.cones
    x, radius, equations = x.copy(), np.zeros(len(x)), None
    rules = form if moved.all() else form.given(~moved, x)
    is_constant = ~cones.is_cost & (cones.sums(rules.lengths) == 0)
    if not moved.all() and not _is_exact(form, np.where(moved, 0.0, x))[~cones.is_cost].all():
        return None
    if is_constant.any() and not _holds(rules.take(is_constant)):
        return None
    chosen = ~cones.is_cost & ~is_constant
    if chosen.any():
        if (found := _into_cones(rules.take(chosen), x[moved], model.is_tied[moved])) is None:
            return None
        x[moved], radius[moved], equations = found
    if (point := ModelPoint.at(model, x)) is None:
        return None
    ceiling = point.value + rounding_of(point) + _rise_within(point, radius)
    return Feasible(point, radius, ceiling, equations, np.flatnonzero(chosen[cones.of_row]), moved)


def _holds(constant: Form) -> bool:
    """Whether constraints with no unknown are met."""
    cones, s = constant.cones, constant.b
    return not s[(cones.kind == ZERO)[cones.of_row]].any() and cones.holds(s, np.zeros(len(s)))


def _into_cones(rules: Form, x: Array, is_tied: Mask) -> tuple[Array, Array, Equations] | None:
    """A point near ``x``, and a radius about it that holds one which meets the ``rules``."""
    cones, n = rules.cones, len(x)
    has_slack = (cones.kind != ZERO)[cones.of_row]
    s = rules.b - rules.M @ x
    unit = power_of_two(np.maximum(cones.largest(np.abs(s)) / LARGE_SLACK, 1.0))[cones.of_row]
    N = sparse.vstack([rules.Mt, sparse.diags_array(unit, format="csr")[has_slack]], "csr")
    sets = Cones.joined([Cones.of(SQUARE, np.ones(n)), cones.take(cones.kind != ZERO)])
    u = np.concatenate([x, (s / unit)[has_slack]])
    ease = np.where(np.pad(is_tied, (0, len(u) - n)), EASE_OF_TIED, 1.0)
    if (region := Region.of(N, rules.b, ~has_slack, sets, dual=False, ease=ease)) is None:
        return None
    search = partial(region.interior, u)
    serves = False  # A glance does, if its inner point costs nothing to speak of.
    if (interior := search(GLANCE)) is not None:
        mixed = interior.mix(u, rules.b, 0.0, SPARE)
        serves = interior.deepest or mixed[1] <= NEGLIGIBLE_SHARE
    if interior is None or not serves:
        efforts = ROUNDS, 10 * ROUNDS
        if (interior := next(filter(None, map(search, efforts)), interior)) is None:
            return None
        mixed = interior.mix(u, rules.b, 0.0, SPARE)
    u = mixed[0]
    if (ball := interior.proved(u, rules.b, 0.0)) is None:
        return None
    return u[:n], ball[:n], region.equations


def rounding_of(point: ModelPoint) -> float:
    """A bound on the error in ``point.value``."""
    model, form, size = point.model, point.model.form, np.abs(point.x)
    rows = form.sizes @ size + np.abs(form.b)
    s = form.b - form.M @ point.x
    error = _rise(form.cones, np.abs(s), EPS * (form.lengths + 2) * rows)
    count = np.count_nonzero(form.c) + form.cones.size.max(initial=0) + PAIRWISE
    error += EPS * count * (np.abs(form.c) @ size + abs(form.d) + form.cones.value(s))
    for group, own in zip(model.likelihoods, point.points, strict=True):
        of_own = of_objective(own, Rounding(own.residual), None)
        error += group.weight * (of_own + 4 * EPS * abs(own.objective))
    return float(error)


def _rise(cones: Cones, s: Array, radius: Array) -> float:
    """The most that the costs can rise within ``radius`` of rows of the sizes ``s``."""
    steepness = np.where((cones.kind == SQUARE)[cones.of_row], 2 * s + radius, 1.0)
    return float((cones.weight * cones.is_cost) @ cones.sums(steepness * radius))


def _rise_within(point: ModelPoint, radius: Array) -> float:
    """The most that the objective can rise within ``radius``: twice its Taylor terms."""
    if not radius.any():
        return 0.0
    model, form = point.model, point.model.form
    rows = np.abs(form.b - form.M @ point.x)
    rise = np.abs(form.c) @ radius + _rise(form.cones, rows, form.sizes @ radius)
    moves = model.matrices(radius)
    for group, own, (dA, dT) in zip(model.likelihoods, point.points, moves, strict=False):
        problem, spread = group.problem, np.sqrt(own.R.diagonal())
        dA = np.zeros(dA.shape) if problem.precision.is_fixed else dA
        B = np.abs(own.block.widen(own.residual.Bt))
        of_A = spread @ dA @ spread
        of_T = spread @ (dT + dA @ B) @ Rounding(own.residual).column_norms
        if not of_A + of_T < TAYLOR_HOLDS:
            return np.inf
        first = np.vdot(np.abs(own.slope_A), dA) + np.vdot(np.abs(own.residual.slope), dT)
        second = of_A**2 + 2 * problem.beta**2 * of_T**2
        rise += 2 * group.weight * (first + second)
    return float(rise)
