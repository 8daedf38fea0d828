"""`Table`: a data frame for results that hold users' names."""

import pandas as pd

from gengm._support.markup import without_mathematics


class Table(pd.DataFrame):
    """A data frame in which a notebook does not read a name such as ``cost$net$`` as a formula."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def _repr_html_(self) -> str | None:
        markup = super()._repr_html_()
        return markup and without_mathematics(markup)
