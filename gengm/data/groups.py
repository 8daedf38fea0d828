"""The arguments ``by`` and ``groups``: a label for each row."""

from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Indices
from gengm.data.labels import check_rows, row_labels

# Fewer labels than this name classes, such as species, and not samples.
LEAST_SAMPLES = 10


def as_groups(by: Any, X: Any, argument: str = "by") -> Any:
    """The labels ``by`` of the rows of ``X``, checked. Messages call them ``argument``."""
    check_rows(**{"X": X, argument: by})
    labels = np.asarray(by, dtype=object)
    if labels.shape != (len(X),):
        raise Refusal(
            f"{argument} needs a label for each of {len(X)} rows, but has shape {labels.shape}."
        )
    if (absent := np.flatnonzero(pd.isna(labels))).size:
        what = "time" if argument == "time" else "group"
        raise Refusal(
            f"Row {absent[0]} (counting from 0) has no {what}. Drop that row, or give it a label."
        )
    return labels


def or_replicates(groups: Any, *tables: Any) -> Any:
    """``groups``, or else the row labels of the ``tables`` if some of those stand twice.

    Whole numbers without a name only count the rows, and repeat wherever tables were stacked.
    """
    index = next((index for index in map(row_labels, tables) if index is not None), None)
    if groups is not None or index is None:
        return groups
    if index.name is None and pd.api.types.is_integer_dtype(index):
        return None
    codes, samples = pd.factorize(index.to_flat_index())
    return (
        index.to_flat_index()
        if LEAST_SAMPLES <= len(samples) < len(index) and codes.min() >= 0
        else None
    )


def rows_by_label(labels: Any) -> dict[Any, Indices]:
    """The rows of each group, in the order in which the groups first appear."""
    codes, found = pd.factorize(labels)
    return {label: np.flatnonzero(codes == k) for k, label in enumerate(found.tolist())}
