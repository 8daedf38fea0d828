"""A graph's edges in the forms that users give and get, and as a matrix."""

from contextlib import suppress
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import (
    Label,
    Names,
    align_square,
    as_frame,
    is_frame,
    labels,
    positions,
    quote,
)
from gengm.numerics.linalg import partial_correlations


def edge_table(nodes: list[Label], a: Indices, b: Indices, /, **values: Array) -> pd.DataFrame:
    """The edges from ``a`` to ``b`` by label, by falling size of the first of their ``values``."""
    ends = pd.Index(nodes)
    table = pd.DataFrame({"source": ends[a], "target": ends[b]} | values)
    first = next(iter(values))
    return table.sort_values(first, key=abs, ascending=False, kind="stable", ignore_index=True)


def to_networkx(table: pd.DataFrame, nodes: list[Label]) -> nx.Graph:
    """The graph on ``nodes`` whose edges and their attributes are the rows of ``table``."""
    graph = nx.empty_graph(nodes)
    graph.add_edges_from(
        (row.pop("source"), row.pop("target"), {k: v for k, v in row.items() if v == v})
        for row in table.to_dict("records")
    )
    return graph


def network_of(precision: Array, names: Names) -> nx.Graph:
    """The graph of a sparse ``precision``, with its partial correlations as weights."""
    a, b = np.nonzero(np.triu(precision, 1))
    nodes, weights = labels(names, len(precision)), partial_correlations(precision)[a, b]
    return to_networkx(edge_table(nodes, a, b, weight=weights), nodes)


def final_step(model: Any) -> Any:
    """The estimator at the end of a pipeline, or ``model`` itself."""
    return final_step(model[-1]) if isinstance(model, Pipeline) else model


def edges_of(model: Any) -> list[tuple[int, int]]:
    """The edges of a fitted estimator, which may be another library's, or end a pipeline."""
    model = final_step(model)
    if hasattr(model, "edges_"):
        return list(model.edges_)
    if not hasattr(model, "precision_"):
        raise Refusal(
            f"{type(model).__name__} estimates no graph: it has neither edges_ nor precision_. For "
            "direct links, use gengm.stability_selection or gengm.studies.compare."
        )
    return edge_list(model.precision_ != 0)


def networks_of(result: Any) -> Any:
    """The graph of any fitted ``result``, a dict of them, or ``None`` if it has none."""
    model = final_step(result)
    if hasattr(model, "to_networkx") and not _has_lost_names(result):
        return model.to_networkx()
    names = _names_of(result)
    if hasattr(model, "to_networkx"):
        return nx.relabel_nodes(model.to_networkx(), dict(enumerate(names or ())))
    is_graph = hasattr(model, "precision_") and not hasattr(model, "direct_links_")
    return network_of(np.asarray(model.precision_), names) if is_graph else None


def _has_lost_names(result: Any) -> bool:
    """Whether earlier steps of a pipeline have handed the last one a plain array."""
    model = final_step(result)
    return (
        model is not result and hasattr(model, "edges_") and not hasattr(model, "feature_names_in_")
    )


def _names_of(result: Any) -> Names:
    """Those of the columns that reach the last step, if the steps before it can tell."""
    if hasattr(model := final_step(result), "feature_names_in_"):
        return tuple(model.feature_names_in_)
    if model is not result and hasattr(result, "feature_names_in_"):
        with suppress(AttributeError):
            return tuple(result[:-1].get_feature_names_out())
    return None


def as_adjacency(edges: Any, names: Names, p: int) -> Mask:
    """The symmetric (p, p) mask of a graph.

    ``edges`` holds pairs of columns, or is a fitted estimator, a NetworkX graph, a data frame whose
    first two columns are the pairs, or a (p, p) matrix of zeros and ones.
    """
    if not is_frame(edges) and hasattr(edges, "edges_"):
        edges = edges.to_networkx()
    if hasattr(edges, "edges") and not is_frame(edges):
        edges = edges.edges()
    elif _is_adjacency(edges, p):
        matrix = np.asarray(align_square(edges, "edges", names), dtype=bool)
        return (matrix | matrix.T) & ~np.eye(p, dtype=bool)
    elif is_frame(edges):
        edges = as_frame(edges)[:, :2].rows()
    ends: list[Any] = []
    for edge in edges:
        if np.shape(edge) != (2,):
            raise Refusal(f"An edge is a pair of columns, but one is given as {edge!r}.")
        ends.extend(edge)
    a, b = np.array(positions(ends, names, p), dtype=np.intp).reshape(-1, 2).T
    if (a == b).any():
        raise Refusal(f"An edge joins column {quote(names, a[a == b][:1])} to itself. Drop it.")
    adjacency = np.zeros((p, p), dtype=bool)
    adjacency[a, b] = adjacency[b, a] = True
    return adjacency


def _is_adjacency(edges: Any, p: int) -> bool:
    if is_frame(edges) and edges.shape == (p, p + 1):  # polars keeps row labels in a column.
        edges = as_frame(edges)[:, 1:].to_numpy()
    square = getattr(edges, "shape", None) == (p, p)
    return square and bool(np.isin(np.asarray(edges), (0, 1)).all())


def edge_list(adjacency: Mask) -> list[tuple[int, int]]:
    """The pairs ``(a, b)`` with ``a < b`` that ``adjacency`` joins, sorted."""
    return [(a, b) for a, b in np.argwhere(np.triu(adjacency, 1)).tolist()]


def check_enumerable(p: int, most: int, way_out: str) -> None:
    """Refuse to go through all graphs on more than ``most`` columns."""
    if p > most:
        raise Refusal(
            f"{p:,} columns have 2^{p * (p - 1) // 2:,} graphs, and the limit for going through "
            f"them all is {most} columns. {way_out}"
        )


def from_pairs(values: Any, p: int) -> Any:
    """The symmetric (p, p) matrix with ``values`` above its zero diagonal, row by row."""
    matrix = np.zeros((p, p), dtype=np.asarray(values).dtype)
    upper = np.triu_indices(p, 1)
    matrix[upper] = matrix.T[upper] = values
    return matrix


def flip(adjacency: Mask, a: Any, b: Any) -> Mask:
    """Add each edge from ``a`` to ``b``, or remove it if it is there, in place."""
    adjacency[a, b] = adjacency[b, a] = ~adjacency[a, b]
    return adjacency
