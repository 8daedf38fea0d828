"""`Penalty`: what users write, add and multiply."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gengm._support.cached import cached
from gengm._support.errors import Refusal
from gengm._support.markup import function_name
from gengm._support.types import Array, Indices, Mask
from gengm.numerics.cones import Cones
from gengm.numerics.form import Form
from gengm.numerics.projections import NUCLEAR
from gengm.penalties.term import Term, grip_of, where_zero
from gengm.penalties.weights import Place, Symbols, Weights


class Penalty:
    """A convex function of the links Ωyx (q, p), or of the precision Ωyy (q, q).

    To write your own, subclass this and define `value` and `expression`. That is enough for a
    certified answer. A norm needs no compilation if it has two more methods:

    - ``prox(matrix, step)`` is the T that minimises ``step·value(T) + ‖T − matrix‖²/2``;
    - ``dual_norm(slope)`` gives the certificate. The gap then rests on your formula, which must be
      no smaller at ``abs(slope)`` than at ``slope``, and grow with each entry there.

    ``latex(matrix)`` gives the formula that a notebook shows.

    None of them sees ``mu``. A number multiplies the penalty, and an array first scales each entry.
    """

    suits_precision = True
    __array_ufunc__ = None  # So that a NumPy number times a penalty comes to `__rmul__`.

    def value(self, matrix: Array) -> float:
        """The penalty of a NumPy array."""
        raise Refusal(f"{self!r} has no method value. Define it, for a NumPy array.")

    def expression(self, matrix: Any) -> Any:
        """The penalty of a CVXPY expression: a cost, a constraint, or a list of both kinds."""
        raise Refusal(f"{self!r} has no method expression. Define it, as the penalty in CVXPY.")

    def latex(self, matrix: str) -> str:
        """The formula at the symbol ``matrix``. By default it is the class's name, applied."""
        return f"{function_name(type(self).__name__)}({matrix})"

    def typeset(self, symbols: Symbols) -> tuple[list[str], list[str]]:
        """The costs and the conditions under a weight, in LaTeX."""
        T, mu, is_norm = symbols.matrix, symbols.weight, hasattr(self, "dual_norm")
        if is_norm and symbols.is_idle:
            return [], []
        if symbols.is_array and is_norm:
            return [self.latex(rf"{{({mu} \circ {T})}}")], []
        if symbols.is_array:
            T, mu = rf"{{(\tfrac{{{mu}}}{{\max {mu}}} \circ {T})}}", rf"(\max {mu})"
        formula = self.latex(T)
        is_sum = "+" in formula or "-" in formula
        return [rf"{mu} \left[{formula}\right]" if is_sum else rf"{mu}\, {formula}"], []

    def terms(self, weights: Weights) -> list[Term]:
        """The penalty under ``weights``. Built-in ones give terms that take weights faster."""
        return [Weighted(self, weights)]

    def for_columns(self, kept: Indices, place: Place, unit: Array) -> "Penalty":
        """The penalty for an estimator's own matrix, ``(matrix·unit)[:, kept]``.

        ``place`` and ``unit`` cover all the user's columns. Bounds stay in the user's units.
        Other penalties refer to the scaled columns, as ``mu`` does.
        """
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __add__(self, other: Any) -> "Penalty":
        if isinstance(other, int) and other == 0:  # Where `sum` starts.
            return self
        if not isinstance(other, Penalty):
            return NotImplemented
        return Sum(_summands(self) + _summands(other))

    __radd__ = __add__

    def __mul__(self, factor: Any) -> "Penalty":
        if not isinstance(factor, Real):
            return NotImplemented
        if not 0 < float(factor) < np.inf:
            raise Refusal(f"A penalty can be multiplied by a positive number, but not by {factor}.")
        return Sum(tuple((float(factor) * old, part) for old, part in _summands(self)))

    __rmul__ = __mul__


@dataclass(frozen=True, repr=False)
class Sum(Penalty):
    """Positive multiples of penalties, added up."""

    summands: tuple[tuple[float, Penalty], ...]

    def terms(self, weights: Weights) -> list[Term]:
        """The terms of every summand."""
        return [t for factor, part in self.summands for t in terms_of(part, weights.times(factor))]

    def for_columns(self, kept: Indices, place: Place, unit: Array) -> "Sum":
        """Each summand for those columns."""
        return Sum(tuple((f, part.for_columns(kept, place, unit)) for f, part in self.summands))

    def typeset(self, symbols: Symbols) -> tuple[list[str], list[str]]:
        """Those of every summand."""
        each = [part.typeset(Symbols.of(symbols.weights, f)) for f, part in self.summands]
        return [c for costs, _ in each for c in costs], [c for _, held in each for c in held]

    def __repr__(self) -> str:
        return " + ".join(f"{f:g} * " * (f != 1) + repr(part) for f, part in self.summands)


def _summands(penalty: Penalty) -> tuple[tuple[float, Penalty], ...]:
    return penalty.summands if isinstance(penalty, Sum) else ((1.0, penalty),)


def terms_of(penalty: Any, weights: Weights) -> list[Term]:
    """The terms of a user's argument, which must be a penalty that suits its place."""
    label = "precision_penalty" if weights.place.is_precision else "links_penalty"
    if not isinstance(penalty, Penalty):
        hint = " Wrap a CVXPY function in gengm.penalties.Custom." if callable(penalty) else ""
        if isinstance(penalty, type) and issubclass(penalty, Penalty):
            hint = f" Pass an instance: {penalty.__name__}()."
        raise Refusal(
            f"{label} must be a penalty, such as gengm.penalties.L1(), but is {penalty!r}.{hint}"
        )
    if weights.place.is_precision and not penalty.suits_precision:
        raise Refusal(
            f"{penalty!r} is a penalty on the links. As {label}, use L1, Bounds or Custom."
        )
    if (changed := _overridden(type(penalty))) is not None:
        raise Refusal(
            f"{type(penalty).__name__} changes {changed}, which the solvers and the proofs of a "
            "built-in penalty would ignore. Subclass Penalty instead."
        )
    return penalty.terms(weights)


def _overridden(kind: type) -> str | None:
    """A method by which ``kind`` would make a built-in penalty another function."""
    ours = [k for k in kind.__mro__ if k.__module__.startswith("gengm.penalties.")]
    for name in ("value", "expression", "prox", "dual_norm") * (ours[0] is not Penalty):
        if getattr(kind, name, None) is not getattr(ours[0], name, None):
            return f"the method {name} of {ours[0].__name__}"
    return None


def as_parts(result: Any) -> list[Any]:
    """What a user's CVXPY function returned, as a list of costs and constraints."""
    return (
        list(result)
        if isinstance(result, list | tuple) or hasattr(result, "__next__")
        else [result]
    )


@dataclass(frozen=True, eq=False)
class Weighted(Term):
    """``level·penalty(pattern∘T)``, where the largest finite entry of the pattern is 1."""

    penalty: Any
    weights: Weights

    @cached
    def _split(self) -> tuple[float, Array | None]:
        rows = self.weights.rows
        level = float(rows[np.isfinite(rows)].max(initial=0.0))
        pattern = np.minimum(rows, level) / (level or 1.0)
        return level, None if level == 0 or (pattern == 1).all() else pattern

    @property
    def level(self) -> float:
        """The largest finite weight."""
        return self._split[0]

    @property
    def pattern(self) -> Array | float:
        """Each weight over the largest. A known zero counts as 1."""
        return 1.0 if self._split[1] is None else self._split[1]

    @property
    def has_prox(self) -> bool:  # type: ignore[override]
        """Unequal weights change the proximal map in no simple way."""
        return getattr(self.penalty, "prox", None) is not None and self._split[1] is None

    @property
    def is_norm(self) -> bool:
        """Whether the penalty is a norm on the links that knows its dual."""
        return hasattr(self.penalty, "dual_norm") and not self.weights.place.is_precision

    @property
    def has_dual(self) -> bool:  # type: ignore[override]
        """Zero weights that fill no whole column leave the dual norm a program to solve."""
        zero = self.weights.rows == 0
        return self.is_norm and bool((zero == zero.all(axis=0)).all())

    def value(self, matrix: Array) -> float:
        """h."""
        value = self._own_value(self.pattern * matrix)
        return value if value == np.inf else self.level * value

    def _own_value(self, matrix: Array) -> float:
        value = self.penalty.value(matrix)
        if np.ndim(value):
            raise Refusal(
                f"The value of {self.penalty!r} has shape {np.shape(value)}. Sum it to a number."
            )
        return float(value)

    @property
    def _is_built_in(self) -> bool:
        return type(self.penalty).__module__.startswith("gengm.penalties.")

    def _require_one_function(self) -> None:
        """The objective comes from `value` and its bound from `expression`: compare them once."""
        import cvxpy as cp

        from gengm.expressions import internals
        from gengm.expressions.evaluation import Evaluation

        place = self.weights.place
        probe = np.random.default_rng(0).standard_normal(place.shape)
        if place.is_precision:
            probe = probe @ probe.T + np.eye(len(probe))
        variable = cp.Variable(place.shape, symmetric=place.is_precision, value=probe)
        parts = as_parts(self.penalty.expression(variable))
        if not all(isinstance(part, cp.Expression) and part.is_scalar() for part in parts):
            return
        if set(internals.variables(parts)) - {variable}:
            return
        values = internals.present_values(parts)
        if any(id(parameter) not in values for parameter in internals.parameters(parts)):
            return
        theirs = sum(Evaluation(values).part(part)[0] for part in parts)
        with np.errstate(all="ignore"):  # The probe may lie outside the penalty's domain.
            ours = self._own_value(probe.copy())
        if np.isfinite([ours, theirs]).all() and not np.isclose(ours, theirs, rtol=1e-5):
            raise Refusal(
                f"At a trial matrix, {self.penalty!r} has the value {ours:.6g} but its expression "
                f"gives {theirs:.6g}. Make the two methods the same function."
            )

    @cached
    def _dual_norm(self) -> Callable[[Array], float]:
        """The penalty's own, tried once on Hölder's inequality. A proximal pair is tight in it."""
        dual_norm: Callable[[Array], float] = self.penalty.dual_norm
        if self._is_built_in:
            return dual_norm
        probe = np.random.default_rng(0).standard_normal(self.weights.place.shape)
        pairs: list[tuple[Array, Array]] = [(probe, probe), (np.sign(probe), probe)]
        if self.has_prox and self.level > 0:
            near = self.prox(probe, 0.5 * dual_norm(probe.copy()) / self.level)
            pairs.append((probe - near, near))
        for slope, matrix in pairs:
            product = abs(np.vdot(slope, matrix))
            most = max(dual_norm(slope.copy()), dual_norm(-slope)) * self._own_value(matrix.copy())
            if product > (1 + 1e-6) * most + 1e-12:
                raise Refusal(
                    f"The dual_norm of {self.penalty!r} is too small for its value: at a trial "
                    f"pair, |<G, T>| is {product:.6g} but dual_norm(G) * value(T) is {most:.6g}. "
                    "Correct it, or remove that method."
                )
        return dual_norm

    def prox(self, matrix: Array, step: Any) -> Array:
        """The penalty's own map."""
        result = np.asarray(self.penalty.prox(matrix.copy(), step * self.level), dtype=np.float64)
        if result.shape != matrix.shape or not np.isfinite(result).all():
            raise Refusal(f"prox must return finite numbers of shape {matrix.shape}.")
        return np.ascontiguousarray(result)

    def form(self, shape: tuple[int, int]) -> Form | None:
        """That of the nuclear norm. CVXPY compiles any other."""
        if not self.kind:
            return None
        at = np.arange(shape[0] * shape[1]).reshape(shape).ravel("F")
        cones = Cones.of(NUCLEAR, [len(at)], self.level, shape[0])
        return Form.on_entries(
            len(at), at, np.broadcast_to(self.pattern, shape).ravel("F"), 0, cones
        )

    def expression(self, matrix: Any) -> list[Any]:
        """The penalty's own CVXPY costs and constraints, at a level of 1."""
        import cvxpy as cp

        if not self._is_built_in:
            self._require_one_function()
        argument = matrix if self._split[1] is None else cp.multiply(self.pattern, matrix)
        return as_parts(self.penalty.expression(argument))

    def overshoot(self, slope: Array, error: Array, matrix: Array) -> Array:
        """The dual norm, allowing for its own rounding."""
        weights = self.level * self.pattern
        per_weight = np.divide(1, weights, out=np.zeros(slope.shape), where=weights > 0)
        size = sum(self._dual_norm(part * per_weight) for part in (slope, error))
        return np.full(len(slope), size * (1 + 4e-16 * sum(slope.shape)))

    @cached
    def unpenalised(self) -> Mask | None:
        """The entries of zero weight, if the penalty is a norm: another may hold constraints."""
        return where_zero(self.weights.rows) if self.is_norm else None

    @property
    def grip(self) -> tuple[float, float]:
        """That of a norm which shares its weight among a row."""
        return grip_of(self.weights.rows, self.weights.place.shape[1])

    @property
    def kind(self) -> str:  # type: ignore[override]
        """The nuclear norm is the one built-in penalty that comes this way."""
        return getattr(self.penalty, "kind", "") if self._is_built_in else ""

    def record(self, slope: Array) -> dict[str, Any]:
        """The weights."""
        return {"weights": np.minimum(self.weights.rows, self.level), "slope": slope}
