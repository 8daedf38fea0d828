"""The multipliers and the optimality conditions, in the user's units and names."""

from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from gengm._support.types import Array
from gengm.certificate.bound import natural_step
from gengm.certificate.witness import Witness
from gengm.data.labels import labels
from gengm.numerics.linalg import power
from gengm.penalties.total import Total
from gengm.posed import Block, Point, Residual

if TYPE_CHECKING:
    import pandas as pd

# On unit scale, a smaller entry is another solver's way of writing zero.
NEGLIGIBLE = 1e-8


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
        witness = witness or Witness(
            own.block.columns, own.Bt, own.w, np.ones(problem.q), 0 * point.A, ()
        )
        residual, s = witness.hint(problem).residual, witness.s[:, None]
        assert residual is not None, "a witness has a residual"
        rows = problem.posed(problem.rows.precise) if problem.data is not problem.rows else problem
        Z = Residual.of(Block.of(rows, witness.columns), witness.Bt, witness.w).Et * s
        settings, T = problem.settings, point.full_links()
        # By the envelope theorem, each derivative is the term that the parameter multiplies.
        derivatives = {
            "mu": Total.of(settings.links_penalty, settings.mu.at_level(1.0)).value(T)
            if problem.p
            else 0.0,
            "lam": Total.of(settings.precision_penalty, settings.lam.at_level(1.0)).value(point.A),
            "eta": power(
                max(-float(np.vdot(point.T, own.Bt @ point.block.L.to_sparse())), 0.0), problem.beta
            ),
        }
        B = residual.block.widen(witness.Bt * s).T
        return cls(
            None if problem.rows.moments else Z.T,
            B,
            witness.U,
            witness.w,
            s * residual.slope,
            derivatives,
        )


def conditions(
    point: Point, witness: Witness | None = None, most: int | None = None
) -> "pd.DataFrame":
    """One row for each entry's optimality condition, or for the ``most`` that fail worst.

    The condition is ``slope + multiplier = 0``, with the multiplier a subgradient of the penalty.
    """
    import pandas as pd

    from gengm.data.table import Table

    problem = point.problem
    dual = None if witness is None else Multipliers.of(point, witness)
    tables = [_rows(point, "direct_links", None if dual is None else -dual.slope, most)]
    if not problem.precision.is_fixed:
        tables.append(_rows(point, "precision", None if dual is None else dual.U, most))
    table = pd.concat(map(Table, tables), ignore_index=True)
    return table.sort_values("violation", ascending=False, kind="stable", ignore_index=True)[:most]


def _rows(point: Point, matrix: str, given: Array | None, most: int | None) -> dict[str, Any]:
    """The columns of the table for one matrix. ``given`` is the witness's multiplier."""
    problem, (yy, yx) = point.problem, point.problem.units
    if matrix == "precision":
        values, slope, penalty, scale = point.A, point.slope_A, problem.precision.penalty, yy
        names, weights, wanted = problem.response_names, problem.lam, np.triu(yy) > 0
    else:
        values, slope, penalty, scale = point.full_links(), point.residual.slope, problem.links, yx
        names, weights, wanted = problem.predictor_names, problem.mu, yx > 0
    values = np.where(np.abs(values * scale) > NEGLIGIBLE, values, 0.0)
    if (problem.added is None and penalty.has_prox) or (problem.has_dual and given is None):
        multiplier = _nearest(point, penalty, values, slope)
    else:  # Only a conic solve gives these. Without one, no condition is known to fail.
        multiplier = -slope if given is None else given
    violation = np.abs(slope + multiplier) / scale / problem.precision.objective_unit(problem.data)
    i, j = np.nonzero(wanted if most is None else wanted & (violation > NEGLIGIBLE))
    worst = np.argsort(-violation[i, j], kind="stable")[:most]
    at = i[worst], j[worst]
    weights = penalty.as_entrywise.weights if penalty.is_entrywise else weights
    return {
        "matrix": np.full(len(worst), matrix, dtype=object),
        "response": np.array(labels(problem.response_names, problem.q), dtype=object)[at[0]],
        "other": np.array(labels(names, values.shape[1]), dtype=object)[at[1]],
        "condition": _names(penalty, values, problem.has_dual)[at],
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
    # A very short proximal step stays on the same face of the penalty.
    return -reduce(np.add, penalty.share(slope, values, 1e-6 * natural_step(point))[0])


def _names(penalty: Total, values: Array, has_dual: bool) -> Any:
    if not (has_dual and penalty.is_entrywise):
        return np.full(values.shape, "stationary: −slope is a subgradient", dtype=object)
    term = penalty.as_entrywise
    lower, upper = term.limits
    cases = {
        "known zero: any slope": np.isinf(term.weights) | np.zeros(values.shape, dtype=bool),
        "fixed: any slope": (values <= lower) & (values >= upper),
        "at its lower bound: the slope pushes down": values <= lower,
        "at its upper bound: the slope pushes up": values >= upper,
        "unpenalised: slope = 0": (term.weights == 0) | np.zeros(values.shape, dtype=bool),
        "zero: |slope| ≤ weight": values == 0,
    }
    chosen = np.select(list(cases.values()), range(len(cases)), len(cases))
    return np.array([*cases, "nonzero: slope = −weight·sign"], dtype=object)[chosen]
