"""Expected genotypes, from the hidden Markov chain that runs along each chromosome.

Crossovers follow Haldane's map function. ``allowed`` has the shape (markers, individuals, states),
and says which states agree with what was typed.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gengm._support.filters import filtered
from gengm._support.types import Array, Indices, Mask

# The chance that a typed genotype is wrong, as in R/qtl. It reconciles markers at one position.
_ERROR = 1e-4
# The chance that two loci of one individual differ, from the recombination fraction of a meiosis.
SWITCHES = {
    "backcross": lambda r: r,
    "doubled haploid": lambda r: r,
    "selfed": lambda r: 2 * r / (1 + 2 * r),
    "sib-mated": lambda r: 4 * r / (1 + 6 * r),
    "intercross": lambda r: r,
}


def posterior(allowed: Mask, centimorgans: Array, kind: str) -> tuple[Array, Array]:
    """The chance of each of two or three states, and each individual's log-likelihood."""
    order, states = np.argsort(centimorgans, kind="stable"), allowed.shape[2]
    r = np.maximum(-np.expm1(-np.diff(centimorgans[order]) / 50) / 2, 1e-14)
    r = SWITCHES[kind](r)
    s = 1 - r
    if states == 2:
        start, steps = [0.5, 0.5], np.array([[s, r], [r, s]])
    else:
        start = [0.25, 0.5, 0.25]
        steps = np.array(
            [[s * s, 2 * r * s, r * r], [r * s, s * s + r * r, r * s], [r * r, 2 * r * s, s * s]]
        )
    allowed = allowed[order]
    wrong = _ERROR / (states - 1)
    size = allowed.sum(axis=2, keepdims=True)
    typed = np.where(allowed, 1 - wrong * (states - size), wrong * np.maximum(size, 1))

    forward, log_likelihood = typed.copy(), np.zeros(typed.shape[1])
    for k in range(len(typed)):
        forward[k] *= forward[k - 1] @ steps[..., k - 1] if k else start
        total = forward[k].sum(axis=1)
        forward[k] /= total[:, None]
        log_likelihood += np.log(total)
    backward = np.ones(typed.shape[1:])
    for k in reversed(range(len(typed) - 1)):
        backward = (backward * typed[k + 1]) @ steps[..., k].T
        backward /= backward.sum(axis=1, keepdims=True)
        forward[k] *= backward
    return (forward / forward.sum(axis=2, keepdims=True))[np.argsort(order)], log_likelihood


def distances_in_order(allowed: Mask, chromosomes: Any) -> Array:
    """Positions at which each marker has its observed correlation with the one before it."""
    typed = pd.DataFrame(np.where(allowed.sum(axis=2) == 1, allowed.argmax(axis=2), np.nan))
    with filtered():  # Two markers may have no typed row in common.
        correlations = typed.corrwith(typed.groupby(chromosomes).shift(), axis=1)
    return np.cumsum(-50 * np.log(correlations.fillna(0.9).clip(1e-3, 1).to_numpy()))


def intercross_x(allowed: Mask, centimorgans: Array, groups: Indices) -> Array:
    """The chance of each genotype on the X chromosome of an intercross.

    Only the mother's X recombines, so an individual has two genotypes to choose from: a male
    either hemizygote, and a female the heterozygote or her father's homozygote. Which pair is
    learnt for each of the ``groups`` of one sex and direction, however those are written.
    """
    pairs = [0, 2], [0, 1], [1, 2]
    fits = [posterior(allowed[..., pair], centimorgans, "backcross") for pair in pairs]
    likelihoods = special.softmax([log_likelihood for _, log_likelihood in fits], axis=0)
    weights = likelihoods.copy()
    for group in np.unique(groups):
        members = groups == group
        for _ in range(100):  # EM for the group's shares; the error about halves in each step.
            joint = likelihoods[:, members] * weights[:, members].mean(axis=1, keepdims=True)
            weights[:, members] = joint / joint.sum(axis=0)
    chances = np.zeros(allowed.shape)
    for pair, (within, _), weight in zip(pairs, fits, weights, strict=True):
        chances[..., pair] += within * weight[:, None]
    return chances
