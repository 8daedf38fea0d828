"""The multipliers and the optimality conditions, in the user's units and names."""

from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gengm._support.types import Array, Mask
from gengm.certificate.bound import natural_step
from gengm.certificate.witness import Witness
from gengm.data.labels import Names, labels
from gengm.numerics.linalg import power
from gengm.penalties.total import Total
from gengm.posed import Block, Point, Residual

if TYPE_CHECKING:
    import pandas as pd

# On unit scale, a smaller entry is another solver's way of writing zero.
NEGLIGIBLE = 1e-8
# A proximal step of this share of the natural one stays on the same face of the penalty.
VERY_SHORT = 1e-6


@dataclass(frozen=True, eq=False)
class Multipliers:
    """A solution's dual point.

    Attributes
    ----------
    Z : array of shape (n, q), or None for a problem given by its moments
        The multiplier of the fit: the residuals ``Y − XB``, shrunk until they are feasible.
    B : array of shape (p, q)
        The coefficients that leave those residuals, shrunk alike. The prior's rows of the stacked
        multiplier are ``−√w·D·B``.
    U : array of shape (q, q)
        The multiplier of the precision's penalty. At the optimum it is a subgradient there.
    w : float
        The multiplier of the prior: the effective η.
    slope : array of shape (q, p)
        ``2(ZᵀX/n − wBᵀL)``. At the optimum, its negative is a subgradient of the links' penalty.
    derivatives : dict
        Of the optimum in "mu", "lam" and "eta". For an array of weights it is the derivative in a
        factor on them.
    """

    Z: Array | None = field(repr=False)
    B: Array = field(repr=False)
    U: Array = field(repr=False)
    w: float
    slope: Array = field(repr=False)
    derivatives: dict[str, float]

    @classmethod
    def of(cls, point: Point, witness: Witness | None) -> "Multipliers":
        """Expand ``witness``. Without one, the point's own residual stands in."""
        problem, own = point.problem, point.residual
        if witness is None:
            ones, no_U = np.ones(problem.q), np.zeros(point.A.shape)
            witness = Witness(own.block.columns, own.Bt, own.w, ones, no_U, ())
        s = witness.s[:, None]
        residual = Residual.of(Block.of(problem, witness.columns), witness.Bt, witness.w)
        Z = None
        if not problem.rows.moments:
            on_rows = residual
            if problem.data is not problem.rows:  # Solvers read fewer rows with the same moments.
                block = Block.of(problem.posed(problem.rows.precise), witness.columns)
                on_rows = Residual.of(block, witness.Bt, witness.w)
            Z = (on_rows.Et * s).T
        B = residual.block.widen(witness.Bt * s).T
        return cls(Z, B, witness.U, witness.w, s * residual.slope, _derivatives(point))


def _derivatives(point: Point) -> dict[str, float]:
    """By the envelope theorem, each derivative is the term that its parameter multiplies."""
    problem, settings = point.problem, point.problem.settings
    in_mu = 0.0
    if problem.p:
        links = Total.of(settings.links_penalty, settings.mu.at_level(1.0))
        in_mu = links.value(point.full_links())
    in_lam = Total.of(settings.precision_penalty, settings.lam.at_level(1.0)).value(point.A)
    # The point's own u is left at zero where η is.
    u = -float(np.vdot(point.T, point.residual.Bt @ point.block.L.to_sparse()))
    return {"mu": in_mu, "lam": in_lam, "eta": power(max(u, 0.0), problem.beta)}


class _Matrix(NamedTuple):
    """One of a point's two matrices, with all that its conditions need."""

    name: str
    values: Array
    slope: Array
    penalty: Total
    weights: Array | float
    unit: Array
    columns: Names
    is_listed: Mask

    @classmethod
    def links(cls, point: Point) -> "_Matrix":
        problem, unit = point.problem, point.problem.units[1]
        return cls(
            name="direct_links",
            values=point.full_links(),
            slope=point.residual.slope,
            penalty=problem.links,
            weights=problem.mu,
            unit=unit,
            columns=problem.predictor_names,
            is_listed=unit > 0,
        )

    @classmethod
    def precision(cls, point: Point) -> "_Matrix":
        problem, unit = point.problem, point.problem.units[0]
        return cls(
            name="precision",
            values=point.A,
            slope=point.slope_A,
            penalty=problem.precision.penalty,
            weights=problem.lam,
            unit=unit,
            columns=problem.response_names,
            is_listed=np.triu(unit) > 0,
        )


def conditions(
    point: Point, multipliers: tuple[Array, Array] | None = None, most: int | None = None
) -> "pd.DataFrame":
    """One row for each entry's optimality condition, or for the ``most`` that fail worst.

    The condition is ``slope + multiplier = 0``, with the multiplier a subgradient of the penalty.
    The ``multipliers`` of the two matrices serve where no closed form gives the nearest ones.
    """
    from gengm.data.table import Table

    problem = point.problem
    of_A, of_T = multipliers or (None, None)
    tables = [_rows(point, _Matrix.links(point), of_T, most)]
    if not problem.precision.is_fixed:
        tables.append(_rows(point, _Matrix.precision(point), of_A, most))
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    worst = np.argsort(-columns["violation"].astype(float), kind="stable")[:most]
    return Table({name: values[worst] for name, values in columns.items()})


def _rows(
    point: Point, matrix: _Matrix, given: Array | None, most: int | None
) -> dict[str, NDArray[np.generic]]:
    """The columns of the table for one matrix. ``given`` is a multiplier from elsewhere."""
    problem, penalty, slope = point.problem, matrix.penalty, matrix.slope
    values = np.where(np.abs(matrix.values * matrix.unit) > NEGLIGIBLE, matrix.values, 0.0)
    can_project = problem.added is None and penalty.has_prox
    if can_project or (problem.has_dual and given is None):
        multiplier = _nearest(point, penalty, values, slope)
    else:  # Only a conic solve gives these. Without one, no condition is known to fail.
        multiplier = -slope if given is None else given
    violation = np.abs(slope + multiplier) / matrix.unit / problem.objective_unit
    wanted = matrix.is_listed if most is None else matrix.is_listed & (violation > NEGLIGIBLE)
    i, j = np.nonzero(wanted)
    worst = np.argsort(-violation[i, j], kind="stable")[:most]
    at = i[worst], j[worst]
    weights = penalty.as_entrywise.weights if penalty.is_entrywise else matrix.weights
    return {
        "matrix": np.full(len(worst), matrix.name, dtype=object),
        "response": np.array(labels(problem.response_names, problem.q), dtype=object)[at[0]],
        "other": np.array(labels(matrix.columns, values.shape[1]), dtype=object)[at[1]],
        "condition": _in_words(penalty, values, problem.has_dual)[at],
        "value": values[at],
        "slope": slope[at],
        "weight": np.broadcast_to(weights, values.shape)[at],
        "multiplier": multiplier[at],
        "violation": violation[at],
    }


def _nearest(point: Point, penalty: Total, values: Array, slope: Array) -> Array:
    """The subgradient at ``values`` that comes nearest to cancelling ``slope``."""
    if penalty.is_entrywise:
        return np.clip(-slope, *penalty.as_entrywise.subgradients(values))
    if not penalty.has_prox:
        return -penalty.dual_terms[0].admit(slope, values)[0]
    shares = penalty.share(slope, values, VERY_SHORT * natural_step(point))
    return -reduce(np.add, shares)


def _in_words(penalty: Total, values: Array, has_dual: bool) -> NDArray[np.object_]:
    """Each entry's condition. The first case that applies is the one."""
    if not (has_dual and penalty.is_entrywise):
        return np.full(values.shape, "stationary: −slope is a subgradient", dtype=object)
    term = penalty.as_entrywise
    weights, (lower, upper) = np.broadcast_to(term.weights, values.shape), term.limits
    cases = {
        "known zero: any slope": weights == np.inf,
        "fixed: any slope": (values <= lower) & (values >= upper),
        "at its lower bound: the slope pushes down": values <= lower,
        "at its upper bound: the slope pushes up": values >= upper,
        "unpenalised: slope = 0": weights == 0,
        "zero: |slope| ≤ weight": values == 0,
    }
    chosen = np.select(list(cases.values()), range(len(cases)), len(cases))
    return np.array([*cases, "nonzero: slope = −weight·sign"], dtype=object)[chosen]
