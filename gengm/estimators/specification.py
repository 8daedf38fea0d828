"""What an estimator holds fixed while its penalties vary, with every label settled."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gengm._support.checks import check_between
from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.data.arrays import as_symmetric
from gengm.data.covariates import Coding, structure_without
from gengm.data.labels import Names, align, align_square
from gengm.estimators.observations import Observations
from gengm.penalties import L1, Penalty
from gengm.posed.settings import as_added

# The arguments that `GenGM` and its searches have in common.
SHARED = (
    "structure",
    "covariates",
    "mu_weights",
    "links_penalty",
    "precision_penalty",
    "known_precision",
    "standardize",
    "constraints",
    "solver",
    "tol",
    "max_iter",
)


@dataclass(frozen=True, eq=False)
class Specification:
    """``free`` marks the design's covariates; ``structure`` and ``weights`` cover the others."""

    coding: Coding
    free: Mask
    structure: Any
    weights: Array | None
    links_penalty: Penalty
    precision_penalty: Penalty
    known_precision: Array | None
    standardize: bool | str
    constraints: Callable[[Any, Any], Iterable[Any]] | None
    solver: str
    tol: float
    max_iter: int

    @classmethod
    def of(cls, model: Any, rows: Observations, mu: Any = None) -> "Specification":
        """Read the arguments of ``model``. An array ``mu`` multiplies its ``mu_weights``."""
        as_added(model.constraints)
        check_between(model.tol, "tol", 0)
        coding, q = model.coding_, rows.Y.shape[1]
        everything = np.arange(coding.width)
        unnamed = coding.others
        if not unnamed.size:
            raise Refusal("Every column of X is a covariate, which leaves no link to find.")
        weights, linked = None, unnamed
        for label, given in ("mu_weights", model.mu_weights), ("mu", mu):
            if given is not None:
                factors = _as_weights(given, label, coding, unnamed, rows.y_names, q)
                weights = factors if weights is None else _product(weights, factors)
        if weights is not None and (penalised := weights.any(axis=0)).any():
            weights, linked = weights[:, penalised], unnamed[penalised]
            coding = replace(coding, covariates=tuple(np.setdiff1d(everything, linked).tolist()))
        known = align_square(model.known_precision, "known_precision", rows.y_names)
        return cls(
            coding,
            coding.free,
            _as_structure(model.structure, coding.names, (everything, unnamed, linked)),
            weights,
            _as_penalty(model.links_penalty, "links_penalty"),
            _as_penalty(model.precision_penalty, "precision_penalty"),
            None if known is None else as_symmetric(known, "known_precision", q),
            model.standardize,
            model.constraints,
            model.solver,
            model.tol,
            model.max_iter,
        )


def some(names: Names, columns: Iterable[int]) -> Names:
    """The names of ``columns``, if there are names."""
    return None if names is None else tuple(names[j] for j in columns)


def _as_penalty(given: Any, label: str) -> Penalty:
    if given is not None and not isinstance(given, Penalty):
        raise Refusal(f"{label} must be a penalty, such as gengm.penalties.L1(), but is {given!r}.")
    return L1() if given is None else given


def _as_weights(
    given: Any, label: str, coding: Coding, unnamed: Indices, responses: Names, q: int
) -> Array:
    """Factors (q, ·) on the columns ``unnamed``, from a table of those or of all columns."""
    try:
        aligned = align(given, label, responses, coding.names)
    except Refusal:
        aligned = align(given, label, responses, some(coding.names, unnamed))
    weights = np.atleast_2d(aligned)
    shapes = [(rows, columns) for rows in (1, q) for columns in (coding.width, len(unnamed))]
    if weights.shape not in shapes:
        raise Refusal(f"{label} must have shape {(q, coding.width)}, not {weights.shape}.")
    if weights.dtype.kind not in "biuf" or not (weights >= 0).all():
        raise Refusal(f"{label} must hold numbers, none of them negative or NaN.")
    if weights.shape[1] == coding.width:
        weights = weights[:, unnamed]
    return np.broadcast_to(weights, (q, len(unnamed))).astype(np.float64)


def _product(a: Array, b: Array) -> Array:
    """``a·b``, in which a known zero stays one."""
    return np.multiply(a, b, out=np.full(a.shape, np.inf), where=np.isfinite(a + b))


def _as_structure(structure: Any, names: Names, choices: tuple[Indices, ...]) -> Any:
    """L among the last of ``choices``, from a matrix that covers any of these sets of columns."""
    if structure is None or np.ndim(structure) != 2:
        return structure
    size, linked = np.shape(structure)[0], choices[-1]
    covered = next((columns for columns in choices if len(columns) == size), linked)
    aligned = align_square(structure, "structure", some(names, covered))
    if np.shape(aligned) != (len(covered),) * 2:
        return aligned  # The problem refuses it.
    return structure_without(aligned, ~np.isin(covered, linked))
