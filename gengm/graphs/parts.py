"""Which of a solution's matrices is the graph, in a model that a user wrote."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.graphs.lasso.criterion import Graph

Named = str | Sequence[str] | None
SEMIDEFINITE = 1e-9  # On unit scale, a smaller negative eigenvalue is rounding.


def graphs_of(solution: Any, named: Named) -> list[Graph]:
    """Each group's graph: its precision, or the part that is ``named`` for it.

    What such a part has beyond the precision counts as hidden variables, if it is semidefinite.
    """
    precisions = [A for A, _ in solution.matrices]
    if named is None:
        return [_graph(sparse_part(A, solution.parts), A) for A in precisions]
    names = [named] if isinstance(named, str) else list(named)
    if len(names) != len(precisions):
        raise Refusal(f"graph must name one variable for each of the {len(precisions)} groups.")
    if not solution.parts:
        raise Refusal(
            f"graph names {names[0]!r}, but the model has no variables of its own. Leave graph "
            "unset for the edges of the precision."
        )
    for name in names:
        if name not in solution.parts:
            has = ", ".join(solution.parts)
            raise Refusal(f"graph names {name!r}, but the model's variables are {has}.")
        if not _is_like(part := solution.parts[name], precisions[0]):
            raise Refusal(
                f"graph names {name!r}, which has shape {part.shape}. It must be a symmetric "
                "matrix like the precision, with a positive diagonal."
            )
    return [_graph(solution.parts[name], A) for name, A in zip(names, precisions, strict=True)]


def sparse_part(precision: Array, parts: dict[str, Array]) -> Array:
    """The precision, unless that is a dense sum of ``parts`` of which one is a sparse precision."""
    if not precision.all() or not parts:
        return precision
    found = [part for part in parts.values() if _is_like(part, precision) and not part.all()]
    if len(found) != 1:
        raise Refusal(
            "The precision has no zero, and the model has variables of its own, so the graph may "
            "be in one of those. Give the sparse part a symmetric variable, as K in A == K - L. "
            "For the precision alone, use gengm.solve or gengm.tune."
        )
    return found[0]


def _is_like(part: Array, precision: Array) -> bool:
    is_symmetric = part.shape == precision.shape and np.array_equal(part, part.T)
    return is_symmetric and bool((part.diagonal() > 0).all())


def _graph(K: Array, precision: Array) -> Graph:
    if K is precision:
        return Graph(K)
    unit = np.sqrt(np.outer(K.diagonal(), K.diagonal()))
    values = np.linalg.eigvalsh((K - precision) / unit)
    return Graph(K, int((values > SEMIDEFINITE).sum()) if values[0] > -SEMIDEFINITE else 0)
