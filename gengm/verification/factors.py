"""The factors that programs differ by, and any factors in the user's terms."""

import math
from collections.abc import Container

import numpy as np

from gengm.verification.knobs import FIT, Factors, Family, Knob

UNBIASED = "the second moments have divisor n − 1, as from R's cov"
ALIKE = 2e-3  # Factors that were found apart are one factor if they differ by less than this share.
FEWEST_ROWS = 5  # With fewer, n/(n − 1) would be a guess too many.


def plain_factors(family: Family) -> list[Factors]:
    """Guesses at some factors each, from the likeliest on."""
    groups = _of_kind(family, "group")
    guesses = [dict.fromkeys(groups, 1.0), *weighings(family)] if groups else []
    guesses += [{knob: knob.usual} for knob in family.knobs if knob not in groups]
    if family.has_lam:
        guesses += [{knob: 1 - knob.usual} for knob in _of_kind(family, "diagonal")]
    if FIT in family.knobs and (n := rows_of(family)):
        guesses.append({FIT: n / (n - 1)})
    numbers = _numbers(family).values()
    for factor in [*numbers, *(1 / number for number in numbers), 0.0]:
        guesses += [{knob: factor} for knob in penalties_of(family)]
    return guesses


def weighings(family: Family) -> list[Factors]:
    """The factors on the groups that would weigh them in one of the usual other ways."""
    groups = _of_kind(family, "group")
    others = [pattern for pattern in _patterns(family).values() if not np.allclose(pattern, 1)]
    return [dict(zip(groups, pattern.tolist(), strict=True)) for pattern in others]


def unexplained(family: Family, factors: Factors) -> int:
    """How many of the ``factors`` are none of the plain ones."""
    plain = {knob for guess in plain_factors(family) if _fits(guess, factors) for knob in guess}
    return len(factors) - len(plain)


def penalties_of(family: Family) -> list[Knob]:
    """The knobs of the settings and of the user's terms."""
    return _of_kind(family, "setting") + _of_kind(family, "term")


def rows_of(family: Family) -> int:
    """The number of rows if all groups have the same, and else 0."""
    counts = set(family.rows)
    return max(counts) if len(counts) == 1 and max(counts) > 1 else 0


def in_words(family: Family, factors: Factors, saturated: Container[Knob] = ()) -> list[str]:
    """One clause for each way in which ``factors`` differ from the posed model.

    Any larger factor would do as well on a ``saturated`` penalty, which leaves nothing to charge.
    """
    changed = {knob: value for knob, value in factors.items() if not _is(value, knob.usual)}
    said = [_of_diagonal(family, changed[knob]) for knob in changed if knob.kind == "diagonal"]
    penalties = penalties_of(family)
    if FIT in changed:
        fit = changed[FIT]
        if not said and _are_alike([fit, *(factors[knob] for knob in penalties)]):
            has_links = any(one.p for one in family.problems)
            subject = "both matrices are" if has_links else "the precision is"
            return [f"{subject} multiplied by {_digits(fit)}", *_of_groups(family, factors)]
        said.append(_of_fit(family, fit))
    said += _of_groups(family, factors)
    said += [_of_saturated(family, knob, factors[knob]) for knob in penalties if knob in saturated]
    moved = {k.subject: changed[k] for k in penalties if k in changed and k not in saturated}
    if len(moved) == len(penalties) > 1 and _are_alike(list(moved.values())):
        moved = {"every penalty": factors[penalties[0]]}
    return said + [f"{subject} is {_times(family, factor)}" for subject, factor in moved.items()]


def _of_kind(family: Family, kind: str) -> list[Knob]:
    return [knob for knob in family.knobs if knob.kind == kind]


def _numbers(family: Family) -> dict[str, float]:
    n = rows_of(family)
    return {"2": 2.0} | ({"n": n, "2n": 2 * n, "n/2": n / 2} if n else {})


def _patterns(family: Family) -> dict[str, np.ndarray]:
    """The factors on the posed weights that give the usual ones, at the same mean."""
    if not len(weights := family.weights):
        return {}
    rows = np.array(family.rows, float)
    usual = {"equally": np.ones(len(weights))} | ({"by their rows": rows} if len(rows) else {})
    return {words: own / own.mean() * weights.mean() / weights for words, own in usual.items()}


def _is(value: float, plain: float) -> bool:
    return math.isclose(value, plain, rel_tol=1e-9)


def _fits(guess: Factors, factors: Factors) -> bool:
    return all(_is(factors[knob], value) for knob, value in guess.items())


def _are_alike(values: list[float]) -> bool:
    """Factors near 1 must also be much nearer to each other than to 1."""
    return max(values) - min(values) <= min(ALIKE * max(values), abs(values[0] - 1) / 10)


def _digits(factor: float) -> str:
    """Three digits, or enough to show two of its distance from 1."""
    return f"{factor:.{max(3, 2 - math.floor(math.log10(abs(factor - 1))))}g}"


def _times(family: Family, factor: float) -> str:
    if not factor:
        return "left out"
    for label, number in _numbers(family).items():
        if _is(factor, number):
            return f"multiplied by {label}"
        if _is(factor, 1 / number):
            return f"divided by {label}"
    return f"multiplied by {_digits(factor)}"


def _of_saturated(family: Family, knob: Knob, factor: float) -> str:
    example = _times(family, max(factor, rows_of(family)))
    return f"{knob.subject} is so large that it leaves nothing, as when it is {example}"


def _of_diagonal(family: Family, factor: float) -> str:
    if not family.has_lam:
        how = f"by {abs(factor):.3g} {'more' if factor > 0 else 'less'}"
    elif not factor:
        return "the diagonal of the precision is not penalised"
    else:
        how = "too" if _is(factor, 1) else f"by {factor:.3g} times lam"
    return f"the diagonal of the precision is penalised {how}"


def _of_fit(family: Family, factor: float) -> str:
    """A covariance does not say its n, so that is guessed from the factor."""
    if n := rows_of(family):
        is_unbiased = _is(factor, n / (n - 1))
    else:
        guess = factor / (factor - 1)
        is_unbiased = round(guess) >= FEWEST_ROWS and math.isclose(
            guess, round(guess), rel_tol=0.01
        )
    return UNBIASED if is_unbiased else f"the second moments are multiplied by {_digits(factor)}"


def _of_groups(family: Family, factors: Factors) -> list[str]:
    groups = _of_kind(family, "group")
    shares = np.array([factors[knob] for knob in groups])
    if np.allclose(shares, 1, rtol=1e-9):
        return []
    for words, pattern in _patterns(family).items():
        if np.allclose(shares, pattern, rtol=1e-9):
            return [f"the groups are weighed {words}"]
    weights = ", ".join(f"{weight:.3g}" for weight in shares * family.weights)
    return [f"the groups have the weights {weights}"]
