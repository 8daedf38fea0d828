"""`Certificate`: both ends of a proof, whether its bound has a closed form or is compiled."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from gengm._support.markup import ends_of_proof, facts_in_html
from gengm._support.types import Mask
from gengm.certificate.feasible import Feasible
from gengm.certificate.witness import NO_HINT, Dual, Hint
from gengm.certificate.zeros import proved_zero
from gengm.compiled.model import ModelPoint
from gengm.posed import Point

Where = TypeVar("Where", bound=Point | ModelPoint, covariant=True)


@dataclass(frozen=True, eq=False)
class Certificate(Generic[Where]):
    """A proof that the optimum lies between ``lower_bound`` and ``objective``.

    Attributes
    ----------
    objective : float
        The objective at the candidate.
    lower_bound : float
        No point has a lower objective. It allows for rounding at both ends.
    upper_bound : float
        The same as ``objective``. For a program that is maximised, ``lower_bound`` is that, and no
        point has a higher objective than this.
    gap : float
        ``upper_bound − lower_bound``.
    """

    objective: float
    lower_bound: float
    gap: float = field(init=False)
    point: Where = field(repr=False)
    rounding: float = field(default=0.0, repr=False)  # A bound on the error in ``objective``.
    # A closed form has its dual point. A compiled model has its prices and its bound in
    # ``of_model``, and an exactly feasible point next to ``point``.
    dual: Dual | None = field(default=None, repr=False)
    of_model: Hint = field(default=NO_HINT, repr=False)
    feasible: Feasible | None = field(default=None, repr=False)
    of_maximum: float | None = field(default=None, repr=False)  # The bound, if it is one.

    def __post_init__(self) -> None:
        object.__setattr__(self, "gap", self.upper_bound - self.lower_bound)

    @property
    def upper_bound(self) -> float:
        """The optimum is at most this."""
        return self.objective if self.of_maximum is None else self.of_maximum

    def of_objective(self, sign: float) -> "Certificate[Where]":
        """For the user's objective, of which this one is ``sign`` times."""
        if sign > 0:
            return self
        value = -self.objective
        return replace(self, objective=value, lower_bound=value, of_maximum=-self.lower_bound)

    @property
    def hint(self) -> Hint:
        """The hint that gives this bound again."""
        if (dual := self.dual) is None:
            return self.of_model
        return Hint(dual.residual, dual.shares, dual.U, is_final=bool(dual.shares))

    @cached_property
    def proved_zero(self) -> Mask:
        """Where the direct links are zero in every minimiser, shape (q, p)."""
        if self.dual is not None:
            return proved_zero(self.dual, self.gap)
        assert isinstance(self.point, ModelPoint), "a closed form has a dual point"
        problem = self.point.model.shown[0].problem
        return problem.links.known_zeros | np.zeros((problem.q, problem.p), dtype=bool)

    def _repr_html_(self) -> str:
        ends = ends_of_proof(self.objective, self.lower_bound, self.gap)
        return facts_in_html("Certificate", ends)
