"""What a program really solves: the reading and the factors under which its answer is optimal."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.compiled.compilation import Joint, problems_of
from gengm.compiled.model import Matrices, Values, keyed
from gengm.data.moments import Data
from gengm.numerics.linalg import scales, symmetric_part
from gengm.posed import Posed
from gengm.solvers.job import WarmStart, tolerance_of
from gengm.verification.excess import excess_of
from gengm.verification.factors import in_words, penalties_of, unexplained
from gengm.verification.fitting import TOLERANCES, Ruler, Search, roughly
from gengm.verification.knobs import Factors, Family
from gengm.verification.support import sharp_enough

TRANSPOSED = "direct_links is transposed"
NEARER = 1000  # A diagnosis must make the candidate optimal, or divide its excess by this.
ENTRIES_PER_FACTOR = 5  # With fewer distinct entries, an arbitrary factor may fit by chance.
CLEARLY = 0.9  # Another reading is tried first if it leaves less than this share of the distance.
UNCHANGED = 1e-7  # A preparation that moves no column by this share of its scale does nothing.
# How another program may have prepared X and Y: the ddof of each one's scale, if it scaled them.
_PREPARATIONS = {
    "the data are centred first, and here they are uncentred": (None, None),
    "the data are centred and standardised first": (0, 0),
    "the data are centred and the predictors standardised first": (0, None),
    "the data are standardised with divisor n − 1, as by R's scale": (1, 1),
    "the predictors are standardised with divisor n − 1, as by R's scale": (1, None),
}
_OF_PRECISION: dict[str, Callable[[Array], Array]] = {
    "": lambda A: A,
    "precision is negated": lambda A: -A,
    "precision holds the covariance": np.linalg.inv,
}
_OF_LINKS: dict[str, Callable[[Array, Array], Array]] = {
    "": lambda A, T: T,
    TRANSPOSED: lambda A, T: T.T,
    "direct_links is negated": lambda A, T: -T,
    "direct_links is transposed and negated": lambda A, T: -T.T,
    "direct_links holds the coefficients B": lambda A, T: -A @ T.T,
    "direct_links holds the coefficients B, transposed": lambda A, T: -A @ T,
}


class Diagnosis(NamedTuple):
    """The ``slips`` in words, and the ``factors`` by name."""

    slips: tuple[str, ...] = ()
    factors: dict[str, float] | None = None


@dataclass(frozen=True, eq=False)
class _Reading:
    """A model with its ``optimum``, and a ``ruler`` from the candidate as it is read there."""

    ruler: Ruler
    optimum: Values
    of_data: tuple[str, ...] = ()
    of_matrices: tuple[str, ...] = ()

    @cached_property
    def distance(self) -> float:
        """From the candidate to the optimum. The reading as it was given wins a near tie."""
        slips = len(self.of_data) + len(self.of_matrices)
        return float(np.linalg.norm(self.ruler.move_to(self.optimum))) / CLEARLY**slips


def explain(
    target: Posed | Joint,
    best: Any,
    given: list[Matrices],
    parts: Values,
    excess: float,
    tol: float,
) -> Diagnosis:
    """The diagnosis of the matrices as they were ``given``, where ``best`` solves ``target``."""
    ours = [M for pair in best.matrices for M in pair] or [best.values[key] for key in parts]
    theirs = [M for pair in given for M in pair] or list(parts.values())
    if (decimals := _decimals_kept(ours, theirs)) is not None:
        digits = "1 decimal" if decimals == 1 else f"{decimals} decimals"
        return Diagnosis((f"it had not been rounded to {digits}",))
    enough = tolerance_of(target, tol, best.objective)
    nearest, as_given = list[_Reading](), list[_Reading]()
    for reading in _readings(target, best.values, given, parts):
        nearest = [min([*nearest, reading], key=lambda own: own.distance)]
        if not reading.of_data and not reading.of_matrices:
            as_given.append(reading)
    for reading in dict.fromkeys(nearest + as_given):
        with suppress(Refusal):
            if (found := _under(reading, best, excess, tol, enough)).slips:
                return found
    return Diagnosis()


def _under(reading: _Reading, best: Any, excess: float, tol: float, enough: float) -> Diagnosis:
    """The diagnosis under one ``reading``, with the factors that it needs, if any."""
    target, candidate = reading.ruler.target, reading.ruler.candidate

    def left_under(solution: Any) -> float:
        found = excess_of(solution, candidate, tol)
        return np.inf if found.fault else found.high

    def is_cured(before: float, after: float) -> bool:
        return after <= max(enough, min(before, enough / tol) / NEARER)

    def said(clauses: list[str], left: float) -> tuple[str, ...]:
        words = ", and ".join([*reading.of_data, *clauses, *reading.of_matrices])
        return (words if left <= enough else f"{words} (up to an excess of {left:.1e})",)

    family, alone, found = Family.of(target), excess, Diagnosis()
    if reading.of_data or reading.of_matrices:
        alone = left_under(sharp_enough(target, tol) if reading.of_data else best)
        if is_cured(excess, alone):
            found = Diagnosis(said([], alone), {knob.name: knob.usual for knob in family.knobs})
    if alone <= enough or (fitted := _factors(family, reading, tol)) is None:
        return found
    factors, clauses = fitted
    left = left_under(sharp_enough(family.at(factors), tol))
    if not is_cured(min(alone, excess), left):
        return found
    by_name = {knob.name: value for knob, value in factors.items()}
    return Diagnosis(said(clauses, left), by_name)


def _factors(family: Family, reading: _Reading, tol: float) -> tuple[Factors, list[str]] | None:
    """Factors that bring the optimum near, and not by chance, with their words."""
    if not family.knobs:
        return None
    search = Search(family, reading.ruler, reading.optimum)
    factors, distance = search.factors(tol)
    before = float(np.linalg.norm(reading.ruler.move_to(reading.optimum)))
    if not in_words(family, factors) or distance > max(before / 10, np.sqrt(tol)):
        return None
    arrays = reading.ruler.candidate.values()
    entries = sum(len(np.unique(array.astype(np.complex64))) for array in arrays)
    if entries < ENTRIES_PER_FACTOR * unexplained(family, factors):
        return None
    raised = [knob for knob in penalties_of(family) if factors[knob] > 1]
    saturated = [k for k in raised if search.stays(factors, {k: 2 * factors[k]}, before)]
    return factors, in_words(family, factors, saturated)


def _decimals_kept(best: list[Array], given: list[Array]) -> int | None:
    """The number of decimals to which the ``given`` matrices are the rounded optimum, if any."""
    if not given or [M.shape for M in best] != [M.shape for M in given]:
        return None
    ours, theirs = (np.concatenate([M.ravel() for M in own]) for own in (best, given))
    if not theirs.any():  # Zeros show no sign of rounding.
        return None
    for decimals in range(1, 10):
        if (theirs == theirs.round(decimals)).all():
            return decimals if np.abs(theirs - ours).max() <= 0.6 / 10**decimals else None
    return None


def _readings(
    target: Posed | Joint, optimum: Values, given: list[Matrices], parts: Values
) -> Iterator[_Reading]:
    """Each way to read the matrices, under each way to prepare the data."""
    if not given:
        yield from _of_program(target, optimum, parts)
        return
    for of_data, model, own in chain([((), target, optimum)], _prepared(target, optimum)):
        for words, matrices in _matrices(problems_of(target), given):
            candidate = keyed([(symmetric_part(A), T) for A, T in matrices])
            if not words:
                candidate |= parts
            if (ruler := Ruler.of(model, candidate)) is not None:
                yield _Reading(ruler, own, of_data, words)


def _of_program(target: Posed | Joint, optimum: Values, parts: Values) -> Iterator[_Reading]:
    """A program's variables as they are. One that stands alone in a log_det is a precision."""
    candidates: dict[tuple[str, ...], Values] = {(): parts}
    pieces = target.pieces if isinstance(target, Joint) else ()
    precisions = [block.A.key for piece in pieces for block in piece.likelihoods]
    if len(parts) == 1 and any(key is next(iter(parts)) for key in precisions):
        ((variable, A),) = parts.items()
        for words, read in _OF_PRECISION.items():
            with suppress(np.linalg.LinAlgError):
                clauses = (words.replace("precision", variable.name()),) if words else ()
                candidates[clauses] = {variable: read(A)}
    for of_matrices, candidate in candidates.items():
        if (ruler := Ruler.of(target, candidate)) is not None:
            yield _Reading(ruler, optimum, (), of_matrices)


def _matrices(
    problems: tuple[Posed, ...], given: list[Matrices]
) -> Iterator[tuple[tuple[str, ...], list[Matrices]]]:
    """The readings of the candidate that have the right shapes, in which all groups are alike."""
    of_links = _OF_LINKS if any(T.any() for _, T in given) else {"": _OF_LINKS[""]}
    for (first, precision), (second, links) in product(_OF_PRECISION.items(), of_links.items()):
        with suppress(ValueError):  # A singular inverse, or a product of the wrong shapes.
            precisions = [precision(A) for A, _ in given]
            matrices = [(A, links(A, T)) for A, (_, T) in zip(precisions, given, strict=True)]
            if [T.shape for _, T in matrices] == [(one.q, one.p) for one in problems]:
                yield tuple(filter(None, (first, second))), matrices


def _prepared(
    target: Posed | Joint, optimum: Values
) -> Iterator[tuple[tuple[str, ...], Posed | Joint, Values]]:
    """The problem on data that were prepared in another way, with its optimum."""
    if isinstance(target, Joint) or not target.has_dual or target.rows.moments is not None:
        return
    X, Y = target.rows.X, target.rows.Y
    if len(Y) < 2 or sparse.issparse(X):
        return
    for words, (x_ddof, y_ddof) in _PREPARATIONS.items():
        if not target.p and x_ddof != y_ddof:
            continue
        if _is_prepared(X, x_ddof) and _is_prepared(Y, y_ddof):
            continue
        with suppress(Refusal):
            problem = target.posed(_standardised(target.rows, x_ddof, y_ddof)).replace()
            if (values := roughly(problem, optimum, TOLERANCES[1], WarmStart())) is not None:
                yield (words,), problem, values


def _standardised(rows: Data, x_ddof: int | None, y_ddof: int | None) -> Data:
    """The centred ``rows``, of which X and Y are each scaled if they have a ddof."""
    centred = rows.centred()
    for matrix, ddof in (centred.X, x_ddof), (centred.Y, y_ddof):
        if ddof is not None:
            matrix /= _scales(matrix, rows.n - ddof)
    return centred


def _is_prepared(rows: Array, ddof: int | None) -> bool:
    """Whether `_standardised` would leave ``rows`` as they are."""
    scale = _scales(rows, len(rows) - (ddof or 0))
    is_centred = (np.abs(rows.mean(axis=0)) <= UNCHANGED * scale).all()
    return bool(is_centred and (ddof is None or (np.abs(scale - 1) <= UNCHANGED).all()))


def _scales(rows: Array, divisor: float) -> Array:
    return scales(np.einsum("ij,ij->j", rows, rows) / divisor)
