"""What a problem says about Ωyy: its penalty, and whether it is an unknown at all."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_symmetric
from gengm.data.labels import align_square
from gengm.data.moments import Data
from gengm.numerics.linalg import cholesky, inverse, scales
from gengm.penalties.total import Total


@dataclass(frozen=True, eq=False)
class Precision:
    """A precision that is estimated, under ``penalty``."""

    penalty: Total
    known: Array | None = None
    is_fixed = False

    def admits(self, A: Array) -> bool:
        """Whether a candidate may have this precision."""
        return True

    def settle(self, A: Array) -> Array:
        """``A`` moved within its bounds. What each row loses goes to the diagonal."""
        clipped = self.penalty.clip(A)
        scale = scales(np.abs(A.diagonal()))
        return clipped + np.diag(np.abs(clipped - A) @ (1 / scale) * scale)

    def guesses(self, data: Data) -> list[Array]:
        """Cheap guesses at the precision that suits no links."""
        Syy, term = data.Syy, self.penalty.entrywise
        lam = np.zeros(Syy.shape) if term is None else term.weights
        variances = Syy.diagonal() + lam.diagonal()
        guesses = [np.diag(scales(variances) ** -2)]
        # This one is exact where λ = 0. It is dense, so it would slow the search of a large graph.
        if len(Syy) <= 20 or self.penalty.is_nothing:
            shrunk = Syy - np.clip(Syy, -lam, lam)
            np.fill_diagonal(shrunk, variances)
            if (factor := cholesky(shrunk)) is not None:
                guesses.append(inverse(factor))
        if term is None or term.allows_zero:
            return guesses
        return [self.settle(A) for A in guesses]

    def objective_unit(self, data: Data) -> float:
        """The size in which tolerances are measured. Here the gap has no units."""
        return 1.0

    def link_unit(self, data: Data) -> Array:
        """For each response, what brings its links to unit scale, with the predictors' scales."""
        return data.y_scale


class KnownPrecision(Precision):
    """A precision that is held at ``known``."""

    known: Array
    is_fixed = True

    def admits(self, A: Array) -> bool:
        """Whether ``A`` is the known precision, up to rounding in a saved file."""
        scale = np.sqrt(self.known.diagonal())
        return bool((np.abs(A - self.known) <= 1e-6 * np.outer(scale, scale)).all())

    def settle(self, A: Array) -> Array:
        """The known precision."""
        return self.known

    def guesses(self, data: Data) -> list[Array]:
        """The known precision."""
        return [self.known]

    def objective_unit(self, data: Data) -> float:
        """``⟨A, Syy⟩/q``, which is 1 for the precision that would be estimated with no links."""
        return abs(float(np.vdot(self.known, data.Syy))) / len(self.known) or 1.0

    def link_unit(self, data: Data) -> Array:
        """The scale that each response would have if the objective's unit were 1."""
        return 1 / np.sqrt(self.known.diagonal() * self.objective_unit(data))


def as_precision(penalty: Total, known: Any, data: Data) -> Precision:
    """Check the argument ``known_precision``."""
    if known is None:
        return Precision(penalty)
    label = "known_precision"
    known = as_symmetric(align_square(known, label, data.y_names), label, data.Y.shape[1])
    if cholesky(known) is None:
        raise Refusal("known_precision is not positive definite.")
    if penalty.value(known) == np.inf:
        raise Refusal("known_precision is not zero where lam is infinite, or is out of bounds.")
    return KnownPrecision(penalty, known)
