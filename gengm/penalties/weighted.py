"""The terms of a penalty that knows nothing of weights, such as a user's own.

`Weighted` needs only its ``value`` and its ``expression``. `term_of` gives a subclass if the
penalty has a ``prox`` or a ``dual_norm`` too, and the weights leave that of use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from gengm._support.cached import cached
from gengm._support.errors import Refusal
from gengm._support.types import Array, Mask
from gengm.numerics.form import Form
from gengm.penalties.term import DualTerm, Grip, ProximalTerm, Term, where_zero
from gengm.penalties.weights import Weights

if TYPE_CHECKING:
    import cvxpy as cp

# The spot checks look for slips in a formula, so they allow far more than rounding.
VALUES_AGREE = 1e-5
HOLDER_SHARE, HOLDER_FLOOR = 1e-6, 1e-12
# A dual norm is taken to err by this share for each row and column, as a singular value does.
DUAL_NORM_ERROR = 4e-16


class Unweighted(Protocol):
    """The two methods that every `Penalty` of a user has."""

    def value(self, matrix: Array) -> float:
        """The penalty of a NumPy array."""

    def expression(self, matrix: "cp.Expression") -> object:
        """The penalty of a CVXPY expression."""


def term_of(penalty: Unweighted, weights: Weights) -> "Weighted":
    """``penalty`` under ``weights``, as the term that can do most."""
    # Unequal weights change a proximal map in no simple way.
    prox = getattr(penalty, "prox", None) if weights.shares is None else None
    # Zero weights that fill no whole column leave the dual norm a program to solve.
    has_dual = is_norm(penalty, weights) and weights.zeros_fill_columns
    dual_norm = getattr(penalty, "dual_norm", None) if has_dual else None
    if prox is not None and dual_norm is not None:
        return WeightedProximalNorm(penalty, weights, own_prox=prox, own_dual_norm=dual_norm)
    if prox is not None:
        return WeightedProximal(penalty, weights, own_prox=prox)
    if dual_norm is not None:
        return WeightedNorm(penalty, weights, own_dual_norm=dual_norm)
    return Weighted(penalty, weights)


def as_parts(result: Any) -> list[Any]:
    """What a user's CVXPY function returned, as a list of costs and constraints."""
    if isinstance(result, list | tuple) or hasattr(result, "__next__"):
        return list(result)
    return [result]


def is_built_in(kind: type) -> bool:
    """Whether this class of penalty is gengm's own, and not a user's subclass."""
    return kind.__module__.startswith("gengm.penalties.")


def is_norm(penalty: Unweighted, weights: Weights) -> bool:
    """Whether the penalty is a norm on the links that knows its dual."""
    return hasattr(penalty, "dual_norm") and not weights.place.is_precision


@dataclass(frozen=True, eq=False)
class Weighted(Term):
    """``level·penalty(pattern∘T)``, where the largest entry of the pattern is 1."""

    penalty: Unweighted
    weights: Weights

    @property
    def level(self) -> float:
        """The largest finite weight."""
        return self.weights.largest

    @property
    def pattern(self) -> Array | float:
        """Each weight over the largest. A known zero counts as 1."""
        return 1.0 if self.weights.shares is None else self.weights.shares

    def value(self, matrix: Array) -> float:
        """h. A broken constraint makes it infinite at a level of 0 too."""
        value = self._own_value(self.pattern * matrix)
        return value if value == np.inf else self.level * value

    def form(self, shape: tuple[int, int]) -> Form | None:
        """There is none until CVXPY has compiled the `expression`."""
        return None

    def expression(self, matrix: "cp.Expression") -> list["cp.Expression | cp.Constraint"]:
        """The penalty's own CVXPY costs and constraints, at a level of 1."""
        import cvxpy as cp

        if not is_built_in(type(self.penalty)):
            self._require_one_function()
        if self.weights.shares is not None:
            matrix = cp.multiply(self.weights.shares, matrix)
        return as_parts(self.penalty.expression(matrix))

    @cached
    def unpenalised(self) -> Mask | None:
        """The entries of zero weight, if the penalty is a norm: another may hold constraints."""
        return where_zero(self.weights.rows) if is_norm(self.penalty, self.weights) else None

    @property
    def grip(self) -> Grip:
        """That of a norm which shares its weight among a row."""
        return Grip.of(self.weights.rows, self.weights.place.shape[1])

    def _own_value(self, matrix: Array) -> float:
        value = self.penalty.value(matrix)
        if np.ndim(value):
            raise Refusal(
                f"The value of {self.penalty!r} has shape {np.shape(value)}. Sum it to a number."
            )
        return float(value)

    def _trial_matrix(self) -> Array:
        place = self.weights.place
        matrix = np.random.default_rng(0).standard_normal(place.shape)
        return matrix @ matrix.T + np.eye(len(matrix)) if place.is_precision else matrix

    def _require_one_function(self) -> None:
        """The objective comes from `value` and its bound from `expression`: compare them once."""
        trial = self._trial_matrix()
        written = self._value_of_expression(trial)
        if written is None:
            return
        with np.errstate(all="ignore"):  # The trial may lie outside the penalty's domain.
            value = self._own_value(trial.copy())
        is_finite = np.isfinite([value, written]).all()
        if is_finite and not np.isclose(value, written, rtol=VALUES_AGREE):
            raise Refusal(
                f"At a trial matrix, {self.penalty!r} has the value {value:.6g} but its expression "
                f"gives {written:.6g}. Make the two methods the same function."
            )

    def _value_of_expression(self, matrix: Array) -> float | None:
        """``None`` if it has constraints, further variables, or parameters with no value."""
        import cvxpy as cp

        from gengm.expressions import internals
        from gengm.expressions.evaluation import Evaluation

        variable = cp.Variable(
            matrix.shape, symmetric=self.weights.place.is_precision, value=matrix
        )
        parts = as_parts(self.penalty.expression(variable))
        if not all(isinstance(part, cp.Expression) and part.is_scalar() for part in parts):
            return None
        if set(internals.variables(parts)) - {variable}:
            return None
        values = internals.present_values(parts)
        if any(id(parameter) not in values for parameter in internals.parameters(parts)):
            return None
        return sum(Evaluation(values).part(part)[0] for part in parts)


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedProximal(Weighted, ProximalTerm):
    """A penalty with a proximal map, under equal weights."""

    own_prox: Callable[..., Array]

    def prox(self, matrix: Array, step: Array | float) -> Array:
        """The penalty's own map."""
        result = np.asarray(self.own_prox(matrix.copy(), step * self.level), dtype=np.float64)
        if result.shape != matrix.shape or not np.isfinite(result).all():
            raise Refusal(f"prox must return finite numbers of shape {matrix.shape}.")
        return np.ascontiguousarray(result)


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedNorm(Weighted, DualTerm):
    """A norm that knows its dual, under weights whose zeros fill whole columns."""

    own_dual_norm: Callable[[Array], float]

    def overshoot(self, slope: Array, error: Array, matrix: Array) -> Array:
        """The dual norm, allowing for its own rounding."""
        weights = self.level * self.pattern
        per_weight = np.divide(1, weights, out=np.zeros(slope.shape), where=weights > 0)
        size = self._dual_norm(slope * per_weight) + self._dual_norm(error * per_weight)
        return np.full(len(slope), size * (1 + DUAL_NORM_ERROR * sum(slope.shape)))

    @cached
    def _dual_norm(self) -> Callable[[Array], float]:
        """The penalty's own. A user's is first tried on Hölder's inequality."""
        if not is_built_in(type(self.penalty)):
            for slope, matrix in self._trial_pairs():
                self._require_holder(slope, matrix)
        return self.own_dual_norm

    def _trial_pairs(self) -> list[tuple[Array, Array]]:
        """Slopes and matrices at which the inequality is likely to be tight."""
        trial = self._trial_matrix()
        pairs = [(trial, trial), (np.sign(trial), trial)]
        if isinstance(self, ProximalTerm):  # A proximal pair always is.
            near = self.prox(trial, 0.5 * self.own_dual_norm(trial.copy()) / self.level)
            pairs.append((trial - near, near))
        return pairs

    def _require_holder(self, slope: Array, matrix: Array) -> None:
        product = abs(np.vdot(slope, matrix))
        dual_norm = max(self.own_dual_norm(slope.copy()), self.own_dual_norm(-slope))
        most = dual_norm * self._own_value(matrix.copy())
        if product > (1 + HOLDER_SHARE) * most + HOLDER_FLOOR:
            raise Refusal(
                f"The dual_norm of {self.penalty!r} is too small for its value: at a trial "
                f"pair, |<G, T>| is {product:.6g} but dual_norm(G) * value(T) is {most:.6g}. "
                "Correct it, or remove that method."
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedProximalNorm(WeightedProximal, WeightedNorm):
    """A norm with both, which needs no compilation at all."""
