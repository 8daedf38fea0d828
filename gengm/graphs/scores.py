"""The extended BIC of a model that a user wrote."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.graphs.lasso.criterion import Criterion, Graph
from gengm.graphs.parts import Named, graphs_of
from gengm.tuning.search import Outcome, Setting, Step
from gengm.tuning.tuner import with_proof

if TYPE_CHECKING:
    from gengm.tuning.built import Built

# A score varies far more between settings than a gap of this size can change it.
ROUGH = 1e-4


def by_ebic(
    built: "Built",
    criterion: Criterion,
    named: Named,
    scales: Sequence[Array] | None,
    setting: Setting,
) -> Outcome:
    """The score at ``setting``. The model is of columns with these ``scales``, or standardised."""
    solution = built.roughly(setting, ROUGH)
    graphs = graphs_of(solution, named)
    # Where the named part is not all of a sparse precision, as beside hubs, the rest costs too.
    pairs = zip(graphs, solution.matrices, strict=True)
    graphs = [graph if graph.rank else Graph(A) for graph, (A, _) in pairs]
    if scales is not None:
        graphs = [
            Graph(K * np.outer(s, s), rank) for (K, rank), s in zip(graphs, scales, strict=True)
        ]
    return with_proof(criterion(graphs), solution)


def require_edges_removed(steps: Sequence[Step], p: int) -> None:
    """Refuse a search in which every graph is complete, since their scores are then all alike."""
    edges = [step.count("n_edges") for step in steps if not math.isnan(step.score)]
    if min(edges) == math.comb(p, 2):
        raise Refusal(
            "No setting removes an edge, so the extended BIC cannot tell them apart. Name the "
            "sparse part as graph, raise the penalties, or use score='cv'."
        )
