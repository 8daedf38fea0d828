"""How a candidate's entries differ from those of every minimiser."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from gengm._support.types import Array, Mask
from gengm.certificate.duality import NEGLIGIBLE
from gengm.certificate.enclosure import Enclosed
from gengm.certificate.spread import Limits
from gengm.compiled.compilation import Joint, problems_of
from gengm.compiled.model import Values
from gengm.data.labels import Names, labels
from gengm.verification.support import Support, of_part, support_at

Entry = tuple[Any, ...]


class Differences(NamedTuple):
    """The entries that are proved to differ from those of every minimiser, and those that may."""

    missing: tuple[Entry, ...] = ()
    spurious: tuple[Entry, ...] = ()
    wrong_sign: tuple[Entry, ...] = ()
    undecided: tuple[Entry, ...] = ()


class Distance(NamedTuple):
    """The largest error of a matrix's entries is from ``low`` to ``high``, in the data's units.

    ``low`` is reached at ``entry``. On the columns' own scale, the error is at most ``scaled``.
    """

    low: float
    high: float
    entry: Entry
    scaled: float


def compared(solution: Any, values: Values) -> dict[str, Any]:
    """The fields of a verdict that speak of single entries, for a candidate with these values."""
    parts = dict(_parts(solution, values))
    limits = solution.limits(thorough=False)
    if any(pair.has_doubts(limits.parts[name]) for name, pair in parts.items()):
        limits = solution.limits()
    found = {"precision": Differences(), "direct_links": Differences()}
    distance = dict[str, Distance]()
    for name, pair, own, support in _matrices(solution, values, limits):
        found[name] = Differences(*map(tuple.__add__, found[name], pair.differences(own, support)))
        far = pair.distance(own)
        old = distance.get(name, far)
        distance[name] = max(far, old)._replace(
            high=max(far.high, old.high), scaled=max(far.scaled, old.scaled)
        )
    main = found["direct_links" if "direct_links" in distance else "precision"]
    of_parts = {name: pair.differences(limits.parts[name]) for name, pair in parts.items()}
    distance = {name: pair.distance(limits.parts[name]) for name, pair in parts.items()} | distance
    return main._asdict() | {"edges": found["precision"], "parts": of_parts, "distance": distance}


@dataclass(frozen=True, eq=False)
class _Pair:
    """A candidate's array and ``ours``. Times ``unit`` they are on unit scale.

    An entry is called by its ``group``, if there are several, and by the ``names`` along each axis.
    """

    theirs: Array
    ours: Array
    unit: Array
    is_symmetric: bool
    names: tuple[Names, ...]
    group: Entry = ()

    def differing(self) -> list[Mask]:
        """The entries that it lacks, those that it adds, and those whose sign it flips."""
        theirs, ours = self.theirs, self.ours
        has, needs = np.abs(theirs * self.unit) > NEGLIGIBLE, np.abs(ours * self.unit) > NEGLIGIBLE
        flips = has & needs & ((theirs * ours.conj()).real < 0)
        masks = [needs & (theirs == 0), has & (ours == 0), flips]
        return [np.triu(mask, 1) for mask in masks] if self.is_symmetric else masks

    def has_doubts(self, limits: Limits) -> bool:
        """Whether these ``limits`` leave a difference undecided."""
        return bool(self.differences(limits).undecided)

    def differences(self, limits: Limits, support: Support | None = None) -> Differences:
        """Those that the ``limits`` prove, or the ``support`` that follows from them."""
        support, (lacks, adds, flips) = support or of_part(limits), self.differing()
        zero = support.zero | (np.abs(limits).max(axis=0) * self.unit <= NEGLIGIBLE)
        open_ = (lacks | adds | flips) & ~zero & ~support.nonzero
        where = lacks & support.nonzero, adds & zero, flips & support.nonzero, open_
        size = np.abs(self.theirs - self.ours) * self.unit
        return Differences(*(self._named(mask, size) for mask in where))

    def distance(self, limits: Limits) -> Distance:
        """The real and the imaginary part of a complex entry each have their limits."""
        least = most = np.zeros(self.theirs.shape)
        for part in (np.real, np.imag):
            theirs, lower, upper = part(self.theirs), part(limits.lower), part(limits.upper)
            least = np.hypot(least, np.maximum(np.maximum(lower - theirs, theirs - upper), 0.0))
            most = np.hypot(most, np.maximum(theirs - lower, upper - theirs))
        worst = np.arange(least.size).reshape(least.shape) == least.argmax()
        scaled = float(np.max(most * self.unit, where=self.unit > 0, initial=0.0))
        return Distance(float(least.max()), float(most.max()), self._named(worst, least)[0], scaled)

    def _named(self, where: Mask, size: Array) -> tuple[Entry, ...]:
        """The entries ``where``, from the largest ``size`` down."""
        places = np.argwhere(where)[np.argsort(-size[where], kind="stable")]
        axes = list(map(labels, self.names, size.shape))
        return tuple((*self.group, *map(getitem, axes, place)) for place in places)


def _matrices(
    solution: Any, values: Values, limits: Enclosed
) -> Iterator[tuple[str, _Pair, Limits, Support | None]]:
    """Each group's precision and links, with what is proved of them."""
    each = zip(problems_of(solution.problem), solution.matrices, limits.groups, strict=True)
    for k, (problem, (A, T), (of_A, of_T)) in enumerate(each):
        group = (k,) if isinstance(solution.problem, Joint) else ()
        y, x = problem.response_names, problem.predictor_names
        edges = _Pair(values["A", k], A, problem.units[0], True, (y, y), group)
        links = _Pair(values["T", k], T, problem.units[1], False, (y, x), group)
        support = support_at(solution, (of_A, of_T), np.any(links.differing(), axis=0))
        yield "precision", edges, of_A, support.edges
        if problem.p:
            yield "direct_links", links, of_T, support


def _parts(solution: Any, values: Values) -> Iterator[tuple[str, _Pair]]:
    """Each of the user's variables that the candidate has a value for."""
    if solution.answer is None:
        return
    model, problems = solution.answer.point.model, problems_of(solution.problem)
    for name, (unknown, at) in model.parts.items():
        if unknown.key not in values:
            continue
        theirs, ours = (np.atleast_1d(v) for v in (values[unknown.key], solution.parts[name]))
        unit = np.abs(unknown.matrix(1 / (model.columns * model.unit)[at]))
        is_symmetric = ours.ndim == 2 and np.array_equal(unknown.places, unknown.places.T)
        is_like_precision = bool(problems) and ours.shape == (problems[0].q,) * 2
        names = (problems[0].response_names if is_like_precision else None,) * ours.ndim
        yield name, _Pair(theirs, ours, unit, is_symmetric and len(ours) > 1, names)
