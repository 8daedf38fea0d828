"""The arguments ``by`` and ``groups``: a label for each row."""

from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Indices
from gengm.data.labels import check_rows


def as_groups(by: Any, X: Any, argument: str = "by") -> Any:
    """The labels ``by`` of the rows of ``X``, checked. Messages call them ``argument``."""
    check_rows(**{"X": X, argument: by})
    labels = np.asarray(by, dtype=object)
    if labels.shape != (len(X),):
        raise Refusal(
            f"{argument} needs a label for each of {len(X)} rows, but has shape {labels.shape}."
        )
    if (absent := np.flatnonzero(pd.isna(labels))).size:
        raise Refusal(
            f"Row {absent[0]} (counting from 0) has no group. Drop that row, or give it a label."
        )
    return labels


def rows_by_label(labels: Any) -> dict[Any, Indices]:
    """The rows of each group, in the order in which the groups first appear."""
    codes, found = pd.factorize(labels)
    return {label: np.flatnonzero(codes == k) for k, label in enumerate(found.tolist())}
