"""What the genotype codes of a cross mean, and so which kind of cross it is."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gengm._support.errors import Refusal
from gengm.data.labels import listed

# A code stands for the counts of the second parent's allele that it allows.
Coding = dict[str, tuple[int, ...]]
# In R/qtl's order: AA, AB, BB, not BB and not AA.
_MEANINGS = ((0,), (1,), (2,), (0, 1), (1, 2))
# Inbred lines keep up to this share of heterozygotes.
_FEW = 0.15
_PAIR = re.compile(r"(not )?(\w)[/|:]?([\w-])")
_ASK = (
    "Say what they mean with genotypes= (--genotypes), in the order AA, AB, BB, not BB, not AA, "
    "and name any code for a missing genotype with missing= (--missing)."
)


def stated(genotypes: Sequence[str], counts: Counter[str]) -> Coding:
    """The coding that the user gave, which must cover the codes in the file."""
    if not 2 <= len(genotypes) <= 5 or len(set(genotypes)) < len(genotypes):
        raise Refusal(f"genotypes must be 2 to 5 different codes, but is {list(genotypes)}.")
    if unknown := [code for code in counts if code not in genotypes]:
        raise Refusal(f"The cross also has the genotype codes {listed(unknown)}. {_ASK}")
    return dict(zip(genotypes, _MEANINGS, strict=False))


def guessed(counts: Counter[str]) -> Coding:
    """The one natural reading of these codes, or a question."""
    for reading in (_letters, _pairs, _numbers):
        if coding := reading(counts):
            return coding
    if len(counts) == 2:  # Whatever two genotypes are called, they are coded −1 and 1.
        return dict(zip(sorted(counts), [(0,), (2,)], strict=True))
    raise Refusal(f"The genotype codes {_tally(counts)} could be read in several ways. {_ASK}")


def _letters(counts: Counter[str]) -> Coding | None:
    """R/qtl's A, H, B, D and C, or H between the initials of any two parents."""
    spelt = {code: code.upper().replace("NOT A", "C").replace("NOT B", "D") for code in counts}
    tally = Counter[str]()
    for code, letter in spelt.items():
        tally[letter] += counts[code]
    letters, parents = list("AHBDC"), sorted(tally.keys() - {"H"})
    if not {"A", "B"} <= tally.keys() <= set(letters):
        if "H" not in tally or len(parents) not in (1, 2) or not all(map(str.isalpha, parents)):
            return None
        letters = [parents[0], "H", *parents[1:]]
        shares = [tally[letter] for letter in letters]
        if parents[1:] and not _like_an_intercross(*shares) and shares[1] > _FEW * tally.total():
            return None
    return {code: _MEANINGS[letters.index(letter)] for code, letter in spelt.items()}


def _pairs(counts: Counter[str]) -> Coding | None:
    """Two alleles, as in ``CB``, ``C/B``, ``not CC`` and the dominant ``B-``."""
    parts = {code: match.groups() for code in counts if (match := _PAIR.fullmatch(code))}
    alleles = sorted({allele for _, *pair in parts.values() for allele in pair} - {"-", "_"})
    if len(parts) < len(counts) or len(alleles) != 2:
        return None
    coding = {}
    for code, (negated, *pair) in parts.items():
        least, most = pair.count(alleles[1]), 2 - pair.count(alleles[0])
        coding[code] = tuple(k for k in range(3) if (least <= k <= most) != bool(negated))
    return coding


def _numbers(counts: Counter[str]) -> Coding | None:
    """Dosages, or R/qtl's own numbers."""
    for codes in (("0", "1", "2"), ("-1", "0", "1"), ("1", "2", "3", "4", "5")):
        if counts.keys() <= set(codes) and _like_an_intercross(*(counts[c] for c in codes[:3])):
            return dict(zip(codes, _MEANINGS, strict=False))
    return None


def _like_an_intercross(first: int, middle: int, last: int) -> bool:
    """Whether the counts are near 1:2:1. If not, one code may stand for a missing genotype."""
    return 1.2 * max(first, last) < middle < 5 * min(first, last)


def classes(coding: Coding, counts: Counter[str]) -> tuple[int, ...]:
    """The genotypes that segregate, from the ``counts`` of the codes on the autosomes."""
    seen = np.array([sum(n for c, n in counts.items() if coding[c] == (k,)) for k in range(3)])
    shares = seen / max(seen.sum(), 1)
    if np.count_nonzero(seen) == 2:
        return tuple(np.flatnonzero(seen).tolist())
    if min(shares[0], shares[2]) < 0.05:
        raise Refusal(
            f"The genotypes {_tally(counts)} fit neither a backcross, inbred lines nor an "
            "intercross. Mend any stray code, name it with missing= (--missing), or give kind= "
            "(--kind)."
        )
    return (0, 2) if shares[1] < _FEW else (0, 1, 2)


def _tally(counts: Counter[str]) -> str:
    shown = ", ".join(f"{code!r} ({count} times)" for code, count in counts.most_common(8))
    return shown + ", ..." * (len(counts) > 8)
