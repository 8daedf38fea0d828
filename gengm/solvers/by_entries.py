"""The sweeps of `gengm.solvers.entries` as a method for a compiled model."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from gengm.certificate.witness import Hint
from gengm.compiled.model import Model, ModelPoint
from gengm.numerics.cones import triangle
from gengm.solvers.entries.penalty import Entries, Fusions, of_model
from gengm.solvers.entries.prox import FUSION
from gengm.solvers.entries.sweeps import sweeps
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job
from gengm.solvers.prices import prices_at
from gengm.solvers.targets import Compiled, Target

# What `takes` has found, until `iterates` uses it.
_FOUND: "WeakKeyDictionary[Model, tuple[Entries, Fusions]]" = WeakKeyDictionary()
SWEEPS_PER_STEP = 5  # What `max_iter` counts as one iteration.


def takes(target: Target) -> bool:
    """Whether the model is of graphs alone, and all its other terms are sums over entries."""
    if not isinstance(target, Compiled) or (found := of_model(target.model)) is None:
        return False
    _FOUND[target.model] = found
    return True


def iterates(job: Job, start: Iterate[ModelPoint]) -> Iterator[Iterate[ModelPoint]]:
    """Points that are likely to meet the tolerance, with the prices that they suggest."""
    model, run = job.target.model, job.run
    found = _FOUND.pop(model, None) or of_model(model)
    assert found is not None, "it takes the target"
    entries, fusions = found
    count = 0

    def proceed() -> bool:
        nonlocal count
        count += 1
        return run.take_step() if count % SWEEPS_PER_STEP == 1 else run.seconds_left > 0

    first = job.warm.swept
    if first is not None and (first.A.shape != entries.S.shape):
        first = None
    for swept in sweeps(entries, job.goal, first, proceed, lambda: run.gap):
        A, _, flows, is_last = job.warm.swept = swept
        point = ModelPoint.at(model, model.vector([(own, own[:, :0]) for own in A]))
        if point is None:
            return
        i, j = (ends[fusions.entry] for ends in triangle(len(flows))[:2])
        whole = entries.costs.table[fusions.entry, FUSION, fusions.pair]
        own = model.form.cones.weight[model.form.cones.of_row[fusions.rows]]
        known = np.zeros(len(model.form.b))
        known[fusions.rows] = -flows[j, i, fusions.pair] / whole * own * np.sign(fusions.multiple)
        yield Iterate(point, Hint(prices=prices_at(point, known), can_improve=not is_last))
