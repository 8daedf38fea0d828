"""How much each node of a graph is tied to the others."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gengm._support.types import Array, Indices
from gengm.graphs.sample import Sample

RANGES = {
    "strength": (0, np.inf),
    "expected_influence": (-np.inf, np.inf),
    "predictability": (0, 1),
}


def centrality(
    sample: Sample, nodes: list[Any], a: Indices, b: Indices, weights: Array
) -> pd.DataFrame:
    """A row for each node of the graph with these ``weights`` on the edges from ``a`` to ``b``."""
    ends, others, both = np.r_[a, b], np.r_[b, a], np.r_[weights, weights]
    explained = np.zeros(len(nodes))
    for node, at in pd.Series(ends).groupby(ends).indices.items():
        R = sample.moments(np.r_[node, others[at]])
        explained[node] = R[0, 1:] @ np.linalg.lstsq(R[1:, 1:], R[1:, 0])[0]
    return pd.DataFrame(
        {
            "strength": np.bincount(ends, np.abs(both), len(nodes)),
            "expected_influence": np.bincount(ends, both, len(nodes)),
            "predictability": np.minimum(explained, 1),
        },
        pd.Index(nodes, name="node"),
        dtype=float,
    )


def node_table(model: Any, errors: dict[Any, Array] | None = None) -> pd.DataFrame:
    """A fitted ``model``'s nodes, the strongest first, in each ``group`` if it has any.

    With each group's standard ``errors``, the measures get intervals.
    """
    tables = []
    for label, graph in getattr(model, "graphs_", {None: model}).items():
        table = graph.centrality()
        if errors is not None:
            table = _with_intervals(table, errors[label])
        table = table.sort_values("strength", ascending=False, kind="stable").reset_index()
        tables.append(table if label is None else table.assign(group=label))
    return pd.concat(tables, ignore_index=True)


def _with_intervals(table: pd.DataFrame, errors: Array) -> pd.DataFrame:
    """A table of `centrality` with the ends of each 95% interval, from its standard ``errors``."""
    columns = {}
    for (name, limits), margin in zip(RANGES.items(), special.ndtri(0.975) * errors.T, strict=True):
        columns[name] = table[name]
        columns[f"{name}_lower"] = (table[name] - margin).clip(*limits)
        columns[f"{name}_upper"] = (table[name] + margin).clip(*limits)
    return pd.DataFrame(columns)
