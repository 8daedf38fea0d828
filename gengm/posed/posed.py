"""`Posed`: data and settings, which is all that the objective is a function of."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gengm._support.types import Array, Indices
from gengm.data.labels import Names
from gengm.data.moments import Data
from gengm.numerics.linalg import power
from gengm.penalties import L1, Penalty
from gengm.penalties.total import Total
from gengm.posed.precision import Precision
from gengm.posed.settings import Added, Settings, as_settings
from gengm.posed.structure import Csr, restrict


class Posed:
    """Data under settings. `Problem` adds the checks, and the methods that evaluate."""

    @classmethod
    def smooth(cls, rows: Data) -> Self:
        """The likelihood of ``rows``, with no prior and no penalty."""
        none = dict.fromkeys(["structure", "links_penalty", "precision_penalty", "constraints"])
        settings = none | {"mu": 1.0, "lam": 0.0, "eta": 0.0, "beta": 1.0}
        problem = cls.__new__(cls)
        problem._hold(rows, as_settings(rows, settings))
        return problem

    def replace(self, **settings: Any) -> Self:
        """The same data under other settings. Nothing checks that an optimum exists."""
        return self.posed(settings=as_settings(self.rows, settings, self.settings))

    def posed(self, rows: Data | None = None, settings: Settings | None = None) -> Self:
        """The problem with other data or settings, unchecked."""
        problem = copy(self)
        problem._hold(rows or self.rows, settings or self.settings)
        return problem

    def current(self) -> Self:
        """This problem, with nothing kept from before a change to ``X`` in place."""
        rows = self.rows.current()
        return self if rows is self.rows else self.posed(rows).replace()

    def _hold(self, rows: Data, settings: Settings) -> None:
        # `rows` are the user's data, and `data` is what solvers read: the same moments, perhaps on
        # fewer rows. Unpenalised columns keep their rows, since moments hide near collinearity.
        self.data = rows.compact if settings.links.unpenalised is None else rows
        self.rows, self.settings = rows, settings
        self.compiled: Any = None  # A solution's problem keeps the model that was solved.
        self.q, self.p = rows.Y.shape[1], int(rows.X.shape[1])

    def __repr__(self) -> str:
        shown = [f"{name}={getattr(self.settings, name)!r}" for name in ("mu", "lam")]
        shown += [f"{name}={getattr(self, name):.4g}" for name in ("eta", "beta")]
        shown = shown if self.p else shown[1:2]  # A graph has no links, and so no prior.
        penalties = {name: getattr(self, name) for name in ("links_penalty", "precision_penalty")}
        shown += [f"{name}={penalty!r}" for name, penalty in penalties.items() if penalty != L1()]
        shown += ["known precision"] * self.precision.is_fixed + ["own terms"] * bool(self.added)
        return f"Problem(p={self.p}, q={self.q}, {', '.join(shown)})"

    @property
    def X(self) -> Any:
        """The predictors, shape (n, p), or ``None`` if the problem came from moments."""
        return None if self.rows.moments else self.rows.X

    @property
    def Y(self) -> Array | None:
        """The responses, shape (n, q), or ``None`` if the problem came from moments."""
        return None if self.rows.moments else self.rows.Y

    @property
    def Syy(self) -> Array:
        """The second moments ``YᵀY/n`` of the responses. For a graph, that is its covariance."""
        return self.rows.Syy.copy()

    @property
    def mu(self) -> float | Array:
        """The factor on the links' penalty."""
        return self.settings.mu.given

    @property
    def lam(self) -> float | Array:
        """The factor on the precision's penalty."""
        return self.settings.lam.given

    @property
    def eta(self) -> float:
        """The strength of the prior."""
        return self.settings.eta

    @property
    def beta(self) -> float:
        """The shape of the prior."""
        return self.settings.beta

    @property
    def L(self) -> Csr:
        """The structure, as kernels take it."""
        return self.settings.L

    @property
    def structure(self) -> Any:
        """L as a sparse matrix of shape (p, p)."""
        return self.L.to_sparse()

    @property
    def known_precision(self) -> Array | None:
        """The value at which Ωyy is held, if it is."""
        return self.precision.known

    @property
    def links_penalty(self) -> Penalty:
        """The penalty that ``mu`` multiplies."""
        return self.settings.links_penalty

    @property
    def precision_penalty(self) -> Penalty:
        """The penalty that ``lam`` multiplies."""
        return self.settings.precision_penalty

    @property
    def links(self) -> Total:
        """The links' penalty under its weights."""
        return self.settings.links

    @property
    def precision(self) -> Precision:
        """The precision's penalty under its weights, and whether it is fixed."""
        return self.settings.precision

    @property
    def added(self) -> Added | None:
        """The user's own costs and constraints."""
        return self.settings.added

    @property
    def predictor_names(self) -> Names:
        """The column names of ``X``, if it had any."""
        return self.rows.x_names

    @property
    def response_names(self) -> Names:
        """The column names of ``Y``, if it had any."""
        return self.rows.y_names

    @property
    def units(self) -> tuple[Array, Array]:
        """What brings each entry of Ωyy, and each of Ωyx, to unit scale."""
        y, data = self.data.y_scale, self.data
        return np.outer(y, y), np.outer(self.precision.link_unit(data), data.x_scale)

    @property
    def objective_unit(self) -> float:
        """The size in which tolerances are measured."""
        return self.objective_factor * self.precision.objective_unit(self.data)

    @property
    def objective_factor(self) -> float:
        """The factor that the user has put on the likelihood, and so on the tolerance."""
        return 1.0 if self.added is None else self.added.objective_factor

    @property
    def has_dual(self) -> bool:
        """Whether the certificate has a closed form, and so needs no conic solve."""
        return self.added is None and self.links.has_dual and self.precision.penalty.has_dual

    def prior(self, u: float) -> float:
        """The structural term ``η·u^β``."""
        return self.eta * power(u, self.beta)

    @property
    def prior_scale(self) -> float:
        """``η^(1/β)``, the factor on L that makes the prior ``u^β``: a typical size for w."""
        return power(self.eta, 1 / self.beta)

    def effective_eta(self, u: float) -> float:
        """``w = ηβu^(β−1)``: the η that gives the same solution at β = 1."""
        return self.eta * self.beta * power(u, self.beta - 1)

    def curvature(self, w: float, columns: Indices | slice = slice(None)) -> Array:
        """The diagonal of ``M = Sxx + wL`` on ``columns``."""
        squares = self.data.x_squares[columns]
        return squares + w * self.L.diagonal[columns] if w > 0 else squares

    def has_smooth_part_of(self, other: Posed) -> bool:
        """Whether the two differ in their penalties and constraints at most."""
        same_data = self.data is other.data and self.known_precision is other.known_precision
        return same_data and self.L is other.L and (self.eta, self.beta) == (other.eta, other.beta)

    def at_level(self, level: float) -> Self:
        """One point of a path, unchecked: ``level`` replaces a number ``mu`` and scales weights."""
        return self.posed(settings=self.settings.with_mu(self.settings.mu.at_level(level)))

    def restricted(self, columns: Indices) -> Self:
        """The problem on the sorted predictors ``columns`` alone, for a solver's use only."""
        data = replace(self.data, X=self.data.take(columns).T, x_names=None, moments=None)
        L, links = Csr(*restrict(columns, *self.L)), self.links.restricted(columns)
        return self.posed(data.compressed, replace(self.settings, L=L, links=links or self.links))
