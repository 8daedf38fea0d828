"""The table of fitted links, which a solution and an estimator both give."""

from typing import TYPE_CHECKING

from gengm._support.types import Array
from gengm.data.labels import Names

if TYPE_CHECKING:
    import pandas as pd


def link_table(
    direct_links: Array,
    partial_correlations: Array,
    coefficients: Array,
    predictors: Names,
    responses: Names,
) -> "pd.DataFrame":
    """One row for each nonzero link. ``coefficients`` is (p, q), and the other two are (q, p)."""
    import pandas as pd

    i, j = direct_links.nonzero()
    table = pd.DataFrame(
        {
            "predictor": j if predictors is None else [predictors[k] for k in j],
            "response": i if responses is None else [responses[k] for k in i],
            "direct_link": direct_links[i, j],
            "partial_correlation": partial_correlations[i, j],
            "coefficient": coefficients[j, i],
        }
    )
    return table.sort_values("partial_correlation", key=abs, ascending=False, ignore_index=True)
