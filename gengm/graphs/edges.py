"""A graph's edges as a table, and as a NetworkX graph."""

import networkx as nx
import pandas as pd

from gengm._support.types import Array, Indices
from gengm.data.labels import Label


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
