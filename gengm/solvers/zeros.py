"""An interior point has no exact zeros. A proximal step guesses where they are."""

from collections.abc import Iterator

import numpy as np

from gengm.certificate.witness import Hint, Prices
from gengm.compiled.model import ModelPoint
from gengm.solvers.cleaning import cleaned
from gengm.solvers.iterate import Iterate

BOLDNESS = 1e2, 1.0, 1e-2, 1e-4  # The lengths of the steps, on unit scale.
ON_THE_VERGE = 1e-7  # An entry whose multiplier is within this share of freeing it goes to zero.


def with_zeros(raw: ModelPoint, prices: Prices, goal: float) -> Iterator[Iterate[ModelPoint]]:
    """Points that cost little more than ``raw``, with ever fewer zeros, and then ``raw`` itself."""
    model, form, hint = raw.model, raw.model.form, Hint(prices=prices)
    for boldness in BOLDNESS:
        stiffness = np.full(len(form.source), model.objective_unit / boldness)
        pull = (1 - ON_THE_VERGE) * prices.y / stiffness[form.cones.of_row]
        face = form.cones.prox(form.b - form.M @ raw.x - pull, stiffness)
        clean = ModelPoint.at(model, cleaned(form, raw.x, face))
        if clean is not None and clean.value <= raw.value + goal / 4:
            yield Iterate(clean, hint)
    yield Iterate(raw, hint)
