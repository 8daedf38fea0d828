"""Stepwise selection of loci, with each step judged by permutation."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from gengm._support.types import Array
from gengm.inference import pairs
from gengm.inference.scan import WINDOW_PRICE, Scan, Term
from gengm.numerics.regression import DEPENDENT

# Candidates lie within 3 LOD of the lead. With the customary 2, a weak link that only just passes
# is often lost, since the lead was then lucky.
DROP = 6 * math.log(10)
# The forward pass admits terms up to this p-value, since one locus can hide another.
LENIENT = 0.3
# Predictors have a common baseline if their mean correlation is above this.
SHARED = 0.5


@dataclass(frozen=True)
class Locus:
    """A term that passed, and its ``candidates``, of which the first is the lead.

    ``rivals`` is the evidence that each single predictor would have in its place.
    """

    term: Term
    candidates: list[int]
    evidence: float
    p_value: float
    rivals: Array


class _Choice(NamedTuple):
    """A term, the scan that chose it, its evidence there, and that of each single predictor."""

    term: Term
    scan: Scan
    evidence: float
    rivals: Array


class _Model(NamedTuple):
    """Terms that all pass the ``threshold``, by the permutations of ``judge`` times ``tries``."""

    choices: list[_Choice]
    judge: Scan
    tries: int
    threshold: float

    @property
    def terms(self) -> list[Term]:
        return [choice.term for choice in self.choices]

    def moving(self, response: int) -> list[Term]:
        """The terms whose total effect on this response passes too."""
        return [
            term
            for term, scan, _, _ in self.choices
            if pairs.evidence_of(scan, response, [term]) > self.threshold
        ]


def select(start: Scan, level: float, draws: int, rng: np.random.Generator) -> list[Locus]:
    """The loci that pass at ``level``, each given the others; none unless a first step passes."""
    openings = _openings(start)
    first = [len(openings) * _first_p_value(opening, draws, rng) for opening in openings]
    if min(first) > level:
        return []
    opening = openings[np.argmin(first)]

    def pruned(terms: list[Term]) -> _Model | None:
        return _backward(start, terms, len(openings), level, draws, rng)

    if (model := pruned(_forward(start, [opening.best()], opening, rng))) is None:
        return []
    for response in range(start.residuals.shape[1]):
        if not (terms := _with_best_pair(start, model, response)):
            continue
        terms = _forward(start, terms, opening, rng)
        if not set(terms).issuperset(model.terms) and (other := pruned(terms)):
            model = min(model, other, key=partial(_cost, start, response))
    choices, judge, tries, threshold = model
    peaks = np.where(start.total_evidence > threshold, start.total_evidence, np.nan)
    return [
        Locus(
            choice.term,
            _candidates(choice, peaks, _with_a_partner(start, model, choice)),
            choice.evidence,
            tries * judge.p_value(choice.evidence, draws, rng),
            choice.rivals,
        )
        for choice in [*choices, *_overlooked(start, choices, threshold, level)]
    ]


def _openings(start: Scan) -> list[Scan]:
    """Where to look for a first term.

    A baseline that all predictors share, as spectra do, can hide every one of them until a second
    term cancels it. So they are then also tried without it.
    """
    p, total, squares = len(start.X.rows), start.X.rows.sum(axis=0), start.X.squares[:, 0].sum()
    if total @ total - squares <= SHARED * (p - 1) * squares + DEPENDENT:
        return [start]
    return [start, rest] if (rest := start.given([tuple(range(p))])).testable else [start]


def _first_p_value(scan: Scan, draws: int, rng: np.random.Generator) -> float:
    """The best term's p-value. If it beats all of a fifth of the draws, no more are needed."""
    evidence, few = scan.evidence.max(), draws // 5
    p_value = scan.p_value(evidence, few, rng)
    return p_value if p_value == 1 / (few + 1) else scan.p_value(evidence, draws, rng)


def _forward(start: Scan, terms: list[Term], judge: Scan, rng: np.random.Generator) -> list[Term]:
    """These terms, then more. One that beats all the draws of ``judge`` needs no new ones."""
    while (rest := start.given(terms)).testable:
        if (evidence := rest.evidence.max()) <= max(judge.drawn):
            judge = rest
            if judge.p_value(evidence, 99, rng) > LENIENT:
                break
        terms = [*terms, rest.best()]
    return terms


def _backward(
    start: Scan,
    terms: list[Term],
    openings: int,
    level: float,
    draws: int,
    rng: np.random.Generator,
) -> _Model | None:
    """Drop the weakest term until all pass. A single term pays for each of the ``openings``."""
    while terms:
        choices = _rechoose(start, terms)
        # The weakest term's permutations serve them all, since their scans differ by one column.
        weakest = min(choices, key=lambda choice: choice.evidence)
        judge, tries = weakest.scan, openings if len(terms) == 1 else 1
        if tries * judge.p_value(weakest.evidence, draws, rng) <= level:
            threshold = np.quantile(judge.drawn, 1 - level / tries, method="higher")
            return _Model(choices, judge, tries, float(threshold))
        terms = [choice.term for choice in choices if choice is not weakest]
    return None


def _with_best_pair(start: Scan, model: _Model, response: int) -> list[Term]:
    """Another start: the best pair in place of the terms that move a response, if it is new."""
    if len(moving := model.moving(response)) < 2:
        return []
    others = [term for term in model.terms if term not in moving]
    scan = start.given(others)
    pool = np.flatnonzero(np.any([scan.alike(term)[:, 0] for term in moving], axis=0))
    found = pairs.partners(scan, response, pool, pool)
    at = found.evidence.argmax()
    pair = [(int(pool[at]),), (int(found.best[at]),)]
    return [] if set(pair) == set(moving) else [*others, *pair]


def _cost(start: Scan, response: int, model: _Model) -> tuple[int, float]:
    """The fewer terms explain a response the better, and then the closer their fit."""
    price = WINDOW_PRICE * sum(len(term) > 1 for term in model.terms)
    return len(model.terms), price - pairs.evidence_of(start, response, model.terms)


def _rechoose(start: Scan, terms: list[Term]) -> list[_Choice]:
    """Replace each term by its best rival given the others, until none changes."""
    terms, scans, tried = list(terms), [start] * len(terms), {frozenset(terms)}
    k = settled = 0
    while settled < len(terms):
        others = terms[:k] + terms[k + 1 :]
        scan = scans[k] = start.given(others)
        rival = scan.best(scan.alike(terms[k]))
        better = scan.evidence_for(rival) > scan.evidence_for(terms[k]) + 1e-6
        # Rivals may be best for different responses, so changes could go round in a circle.
        if better and (chosen := frozenset([*others, rival])) not in tried:
            terms[k], settled = rival, 0
            tried.add(chosen)
        k, settled = (k + 1) % len(terms), settled + 1
    return [
        _Choice(term, scan, scan.evidence_for(term), scan.evidence[:, 0])
        for term, scan in zip(terms, scans, strict=True)
    ]


def _overlooked(
    start: Scan, choices: list[_Choice], threshold: float, level: float
) -> Iterator[_Choice]:
    """Total effects that pass alone, and given the loci that move their response.

    With few rows, the loci of other responses can hide them by chance.
    """
    q, terms = start.residuals.shape[1], [choice.term for choice in choices]
    moving = special.chdtri(1, level) - 2 * math.log(q)
    for i in np.flatnonzero(start.total_evidence.max(axis=0) > threshold):
        movers = [c.term for c in choices if c.scan.total_evidence[c.term, i].max() > moving]
        if len(movers) == len(choices):
            continue
        scan = start.given(movers)
        rivals = scan.total_evidence[:, i]
        j = int(rivals.argmax())
        known = any(start.alike(term)[j, 0] for term in terms)
        if min(rivals[j], start.total_evidence[j, i]) > threshold and not known:
            terms.append((j,))
            yield _Choice((j,), scan, rivals[j], rivals)


def _with_a_partner(start: Scan, model: _Model, choice: _Choice) -> Iterator[int]:
    """The predictors that could stand for a term, if a correlated one moved too."""
    term = choice.term
    response = int(choice.scan.total_evidence[list(term)].max(axis=0).argmax())
    if term not in (moving := model.moving(response)):
        return
    for partner in set(moving) - {term}:
        scan = start.given([other for other in model.terms if other not in (term, partner)])
        first, second = (np.flatnonzero(scan.alike(own)[:, 0]) for own in (term, partner))
        if not np.isin(first, second).any():
            continue
        slope = pairs.left_of(choice.scan, [term])[:, 0] @ choice.scan.residuals[:, response]
        signs = slope * start.X.rows[first] @ pairs.left_of(scan, [term])[:, 0]
        evidence = pairs.partners(scan, response, first, second, signs).evidence
        yield from first[evidence >= pairs.evidence_of(scan, response, [term, partner]) - DROP]


def _candidates(choice: _Choice, peaks: Array, more: Iterable[int]) -> list[int]:
    """The lead, and then all the predictors that could stand for it, and ``more``, best first.

    Among them is each response's own best predictor there, if its evidence is in ``peaks`` (p, q).
    """
    term, scan, evidence, rivals = choice
    alike = np.flatnonzero(scan.alike(term)[:, 0])
    highest = np.fmax.reduce(peaks[alike], initial=-np.inf)
    close = (rivals[alike] >= evidence - DROP) | (peaks[alike] >= highest - 1e-6).any(axis=1)
    # A member that moves against its run's sum would give the effect the opposite sign.
    members = scan.X.sums([(j,) for j in term])
    goes_along = members.T @ members.sum(axis=1) >= 0
    lead = max(np.array(term)[goes_along], key=rivals.__getitem__)
    return sorted(
        np.union1d([*term, *more], alike[close]).tolist(), key=lambda j: (j != lead, -rivals[j])
    )
