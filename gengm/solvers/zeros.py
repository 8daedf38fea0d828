"""The zeros that a method's own point lacks: all in an interior point, and some in the ADMM's."""

from collections.abc import Iterator

import numpy as np

from gengm._support.types import Array
from gengm.certificate.of_model import WELL_WITHIN
from gengm.certificate.witness import Hint, Prices
from gengm.compiled.model import ModelPoint
from gengm.numerics.projections import NORM
from gengm.solvers.cleaning import cleaned
from gengm.solvers.iterate import Iterate

BOLDNESS = 1e2, 1.0, 1e-2, 1e-4  # The lengths of the steps, on unit scale.
ON_THE_VERGE = 1e-7  # An entry whose multiplier is within this share of freeing it goes to zero.
# The sizes, as multiples of the ADMM's residual, below which groups are tried at zero.
BLURS = 1, 3, 10, 30, 100


def with_zeros(raw: ModelPoint, prices: Prices, goal: float) -> Iterator[Iterate[ModelPoint]]:
    """Points that cost little more than ``raw``, with ever fewer zeros, and then ``raw`` itself.

    A proximal step guesses where the zeros are.
    """
    model, form, hint = raw.model, raw.model.form, Hint(prices=prices)
    for boldness in BOLDNESS:
        stiffness = np.full(len(form.source), model.objective_unit / boldness)
        pull = (1 - ON_THE_VERGE) * prices.y / stiffness[form.cones.of_row]
        face = form.cones.prox(form.b - form.M @ raw.x - pull, stiffness)
        clean = ModelPoint.at(model, cleaned(form, raw.x, face))
        if clean is not None and clean.value <= raw.value + goal / 4:
            yield Iterate(clean, hint)
    yield Iterate(raw, hint)


def pruned(raw: ModelPoint, s: Array, sizes: Array, goal: float) -> ModelPoint:
    """The cheapest point among ``raw`` and those with its smallest groups at zero.

    Where norms overlap, their multipliers are not unique, and the ADMM may settle on some that only
    just hold a group at zero. Its rows ``s`` then stay a few residuals from zero, however long it
    runs, and each of them reads as a link. ``sizes`` has each cone's length in residuals.
    """
    model, cones = raw.model, raw.model.form.cones
    is_nonzero_group = (cones.kind == NORM) & (cones.size > 1) & (sizes > 0)
    best, tried = raw, 0
    for blur in BLURS:
        is_faint = is_nonzero_group & (sizes <= blur)
        if is_faint.sum() == tried:
            continue
        tried, face = is_faint.sum(), np.where(is_faint[cones.of_row], 0.0, s)
        trial = ModelPoint.at(model, cleaned(model.form, raw.x, face))
        if trial is None or trial.value > raw.value + goal:  # It has lost what is really there.
            break
        if trial.value <= best.value and not trial.broken(WELL_WITHIN).any():
            best = trial
    return best
