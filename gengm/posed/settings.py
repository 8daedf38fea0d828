"""`Settings`: everything in a problem but its data, checked once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm.data.labels import align_square
from gengm.data.moments import Data
from gengm.penalties import L1, Penalty
from gengm.penalties.total import Total
from gengm.penalties.weighted import as_parts
from gengm.penalties.weights import Place, Weights
from gengm.posed.precision import Precision, as_precision
from gengm.posed.structure import Csr, as_structure

DEFAULT_PENALTY = L1()


@dataclass(frozen=True, eq=False)
class Added:
    """A user's own CVXPY costs and constraints, as a ``function`` of Ωyy and Ωyx.

    Beside them the smooth part has this ``weight``, which may be zero. ``objective_factor`` is the
    largest weight of any likelihood in the whole, or 1 if there is none.
    """

    function: Callable[[Any, Any], Any]
    weight: float = 1.0
    objective_factor: float = 1.0

    def __call__(self, precision: Any, direct_links: Any) -> list[Any]:
        """The costs and constraints, in one list."""
        return as_parts(self.function(precision, direct_links))


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of `Problem`, and the two penalties under their weights."""

    mu: Weights
    lam: Weights
    eta: float
    beta: float
    L: Csr
    links_penalty: Penalty
    precision_penalty: Penalty
    added: Added | None
    links: Total
    precision: Precision

    @property
    def smooth_weight(self) -> float:
        """The factor on the smooth part. It is zero if the user's terms are the whole objective."""
        return 1.0 if self.added is None else self.added.weight

    def with_mu(self, mu: Weights) -> "Settings":
        """The same under other weights on the links."""
        return replace(self, mu=mu, links=Total.of(self.links_penalty, mu))


def as_settings(data: Data, given: dict[str, Any], old: Settings | None = None) -> Settings:
    """Check the arguments ``given``, and take the others from ``old``."""
    q, p, given = data.Y.shape[1], data.X.shape[1], dict(given)
    new = {} if old is None else dict(vars(old))
    changed = set(given)
    known = given.pop("known_precision", old and old.precision.known)
    for name, value in given.items():
        if name == "mu":
            new[name] = Weights.of(value, name, Place((q, p), data.y_names, data.x_names))
        elif name == "lam":
            new[name] = Weights.of(value, name, Place((q, q), data.y_names, data.y_names, True))
        elif name in ("eta", "beta"):
            new[name] = _as_prior_parameter(value, name)
        elif name == "structure":
            new["L"] = as_structure(align_square(value, name, data.x_names), p)
        elif name in ("links_penalty", "precision_penalty"):
            new[name] = DEFAULT_PENALTY if value is None else value
        elif name == "constraints":
            new["added"] = as_added(value)
        else:
            raise TypeError(f"Problem has no setting {name!r}.")
    if changed & {"mu", "links_penalty"}:
        new["links"] = Total.of(new["links_penalty"] if p else DEFAULT_PENALTY, new["mu"])
    if changed & {"lam", "precision_penalty", "known_precision"}:
        new["precision"] = as_precision(Total.of(new["precision_penalty"], new["lam"]), known, data)
    return Settings(**new)


def as_added(value: Any) -> Added | None:
    """Check the argument ``constraints``."""
    if value is None or isinstance(value, Added):
        return value
    if not callable(value):
        raise Refusal(
            "constraints must be a function, such as "
            "lambda precision, direct_links: [direct_links <= 0]."
        )
    return Added(value)


def _as_prior_parameter(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.number) or not np.isfinite(value):
        raise Refusal(f"{name} must be one finite number, but is {value}.")
    if name == "beta" and value < 1:
        raise Refusal(
            f"beta is {value}, but below 1 the objective is not jointly convex, so no optimum "
            "could be proved. Use beta >= 1."
        )
    if value < 0:
        raise Refusal(f"{name} must not be negative, but is {value}.")
    return float(value)
