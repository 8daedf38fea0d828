"""The factors in which another program's model may differ from the one that was posed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from gengm._support.types import Array
from gengm.certificate.written import in_sentence
from gengm.compiled.compilation import Frozen, Joint, own_pieces, problems_of
from gengm.compiled.model import Cache, Values
from gengm.compiled.piece import MOMENTS, Piece, Source, Unknown
from gengm.data.moments import Data
from gengm.numerics.cones import Cones
from gengm.numerics.form import Form
from gengm.penalties import L1
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Posed
from gengm.posed.settings import Added

Kind = Literal["group", "fit", "diagonal", "setting", "term"]


class Knob(NamedTuple):
    """A factor, whose value in the posed model is ``usual``. ``name`` is its key in a verdict."""

    kind: Kind
    name: str
    usual: float = 1.0
    subject: str = ""  # What a sentence calls a setting or a term.


Factors = dict[Knob, float]
FIT = Knob("fit", "fit")


@dataclass(frozen=True, eq=False)
class Family:
    """A ``target`` with a factor on each group, on the data, on the diagonal and on each term.

    ``problems`` are the target's, with no penalty on the diagonal. The diagonal's factor is on
    ``lam`` if there is one, and else on the trace.
    """

    target: Posed | Joint
    problems: tuple[Posed, ...]
    pieces: tuple[Piece, ...]
    knobs: tuple[Knob, ...]

    @classmethod
    def of(cls, target: Posed | Joint) -> "Family":
        """All the factors that would change ``target``."""
        problems = problems_of(target)
        pieces = tuple(target.pieces if isinstance(target, Joint) else own_pieces(target, Cache()))
        is_charged = any(one.precision_penalty == L1(diagonal=True) for one in problems)
        if is_charged:
            problems = tuple(Posed.replace(one, precision_penalty=L1()) for one in problems)
        knobs = [_of_group(k) for k in range(len(problems)) if len(problems) > 1]
        has_likelihood = _added(target).weight > 0
        if has_likelihood and not any(one.precision.is_fixed for one in problems):
            knobs += [FIT, Knob("diagonal", "diagonal", float(is_charged))]
        elif any(piece.likelihoods for piece in pieces):
            knobs.append(Knob("diagonal", "diagonal", 0.0))
        knobs += [_of_setting(name) for name in ("mu", "lam", "eta") if _is_used(name, problems)]
        knobs += filter(None, map(_of_piece, pieces))
        return cls(target, problems, pieces, tuple(knobs))

    @property
    def has_lam(self) -> bool:
        """Whether ``lam`` gives the diagonal's penalty its unit."""
        return any(_diagonal_of_lam(one).any() for one in self.problems)

    @property
    def is_closed_form(self) -> bool:
        """Whether every penalty is built in. The diagonal's factor cannot be negative then."""
        return isinstance(self.target, Posed) and self.target.has_dual

    @property
    def weights(self) -> Array:
        """Each group's weight in the posed model."""
        return np.array(self.target.weights if isinstance(self.target, Joint) else [1.0])

    @property
    def rows(self) -> list[int]:
        """Each group's number of rows, or none if only moments were given."""
        counts = [round(one.rows.n) for one in self.problems if one.rows.moments is None]
        return counts if len(counts) == len(self.problems) else []

    def unit_of_diagonal(self, optimum: Values) -> float:
        """A cost on the trace adds to the weighted variances, so those are its unit."""
        blocks = [block for piece in self.pieces for block in piece.likelihoods]
        keys = {block.A.key for block in blocks}
        keys |= {key for key in optimum if isinstance(key, tuple) and key[0] == "A"}
        diagonals = [value.diagonal().real for key, value in optimum.items() if key in keys]
        if self.has_lam or not diagonals:
            return 1.0
        weight = max((block.weight for block in blocks), default=1.0)
        return float(weight / np.concatenate(diagonals).mean())

    def at_same_mean(self, factors: Factors) -> Factors:
        """``factors``, with those of the groups scaled to keep the mean of their weights."""
        groups = [knob for knob in self.knobs if knob.kind == "group"]
        mean = np.average([factors[knob] for knob in groups], weights=self.weights) if groups else 1
        return factors | {knob: float(factors[knob] / mean) for knob in groups}

    def at(self, factors: Factors) -> Posed | Joint:
        """The model under these ``factors``, which has one for each knob."""
        problems = [_varied(one, factors) for one in self.problems]
        shares = np.array([factors.get(_of_group(k), 1.0) for k in range(len(self.weights))])
        weights = self.weights * shares
        terms = zip(self.pieces, map(_of_piece, self.pieces), strict=True)
        pieces = [piece.times(factors[knob]) if knob else piece for piece, knob in terms]
        on_diagonal = sum(value for knob, value in factors.items() if knob.kind == "diagonal")
        if self.has_lam:
            pairs = zip(problems, weights, strict=True)
            diagonals = [on_diagonal * weight * _diagonal_of_lam(one) for one, weight in pairs]
        else:
            diagonals = [np.full(one.q, on_diagonal) for one in problems]
        if self.is_closed_form:
            return _with_diagonal(problems[0], diagonals[0])
        if on_diagonal:
            pieces += _diagonal_pieces(diagonals, pieces, on_diagonal)
        added = replace(_added(self.target), function=Frozen(tuple(pieces)))
        if isinstance(self.target, Posed):
            return Posed.replace(problems[0], constraints=added)
        return replace(self.target, problems=tuple(problems), weights=tuple(weights), added=added)


def _added(target: Posed | Joint) -> Added:
    return target.added or Added(Frozen())


def _of_group(number: int) -> Knob:
    return Knob("group", f"group {number}")


def _of_setting(name: str) -> Knob:
    return Knob("setting", name, subject=name)


def _of_piece(piece: Piece) -> Knob | None:
    """A likelihood sets the scale of the other factors, and a constraint has no cost to scale."""
    if piece.likelihoods or not (piece.form.c.any() or piece.form.cones.is_cost.any()):
        return None
    if piece.source.name == MOMENTS:
        return FIT
    subject = in_sentence(piece.source.name)
    quoted = re.fullmatch("the term '(.*)'", subject)
    return Knob("term", quoted[1] if quoted else subject, subject=subject)


def _is_used(name: str, problems: Sequence[Posed]) -> bool:
    if name == "lam":
        return any(one.settings.lam.largest and not one.precision.is_fixed for one in problems)
    return any(
        one.p and (one.eta if name == "eta" else one.settings.mu.largest) for one in problems
    )


def _diagonal_of_lam(problem: Posed) -> Array:
    weights = np.broadcast_to(problem.lam, (problem.q, problem.q)).diagonal()
    return np.where(np.isfinite(weights), weights, 0.0)


def _varied(problem: Posed, factors: Factors) -> Posed:
    """One group under the factors on its data and its settings."""
    mu, lam, eta = (factors.get(_of_setting(name), 1.0) for name in ("mu", "lam", "eta"))
    if (fit := factors.get(FIT, 1.0)) != 1:
        problem = problem.posed(_times(problem.data, fit))
    settings = problem.settings
    return Posed.replace(
        problem,
        mu=settings.mu.times(mu).given,
        lam=settings.lam.times(lam).given,
        eta=eta * problem.eta,
    )


def _times(data: Data, factor: float) -> Data:
    """The data whose second moments are ``factor`` times as large."""
    root = np.sqrt(factor)
    scaled = replace(data, X=root * data.X, Y=root * data.Y, offset=factor * data.offset)
    if data.moments is None:
        return scaled
    Syy, Syx, Sxx = data.moments
    return replace(scaled, moments=(factor * Syy, factor * Syx, factor * Sxx))


def _with_diagonal(problem: Posed, weights: Array) -> Posed:
    if not weights.any():
        return problem
    penalty = problem.precision.penalty.with_term(Entrywise(np.diag(weights)))
    precision = replace(problem.precision, penalty=penalty)
    return problem.posed(settings=replace(problem.settings, precision=precision))


def _diagonal_pieces(diagonals: list[Array], pieces: list[Piece], on_trace: float) -> list[Piece]:
    """A precision's diagonal is positive, so its penalty is a linear cost, of either sign."""
    found = [block.A for piece in pieces for block in piece.likelihoods]
    costs = [(A, np.full(len(A.places), on_trace)) for A in found]
    costs = costs or [(Unknown.precision(len(own), k), own) for k, own in enumerate(diagonals)]
    made = []
    for unknown, weights in costs:
        c = np.zeros(unknown.size)
        c[unknown.places.diagonal()] = weights
        form = Form.of(sparse.csr_array((0, unknown.size)), 0.0, Cones.joined([]), c)
        made.append(Piece(form, (unknown,), Source("The penalty on the diagonal")))
    return made
