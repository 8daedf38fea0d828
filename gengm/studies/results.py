"""`Comparison`: a tidy table, with means, paired differences and their standard errors."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gengm import plots
from gengm._support.errors import Refusal
from gengm.studies.scores import REGRESSIONS

_OF_EDGES = ["n_edges", "true_positive_rate", "false_positive_rate"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare` or `compare_graphs`.

    Attributes
    ----------
    table : data frame
        One row for each ``method`` and ``repeat``. What does not apply is NaN. `compare_graphs`
        lists its own columns, and these are those of `compare`:

        - ``prediction_error``: the mean squared error over test rows and responses.
        - ``coefficient_error``, ``link_error``: Frobenius distances from the true B and Ωyx.
        - ``true_positive_rate``, ``false_positive_rate``: against the support of the true Ωyx.
          A method without ``direct_links_`` answers with its ``coef_``.
        - ``seconds`` to fit, tuning included, and the final fit's duality ``gap``.
        - ``mu``, ``lam``, ``eta``: the penalties that it chose.
        - ``failure``: the message, if the method raised an exception.
    overlap : float
        ``n_test / n_train`` for splits of one data set, and 0 for simulations. Splits share rows,
        so the variance of a mean over N of them is ``s²·(1/N + overlap)`` (Nadeau and Bengio).
    row_errors : data frame or None
        With a single split, each method's squared error on each test row. The standard errors
        of ``prediction_error`` then come from these rows.
    metrics : tuple of str
        The columns that can be summarised. The first is the default of every method here.
    """

    table: pd.DataFrame
    overlap: float
    row_errors: pd.DataFrame | None
    metrics: tuple[str, ...] = REGRESSIONS.metrics

    def summary(self) -> pd.DataFrame:
        """The ``mean`` and ``standard_error`` of each method and metric, with its ``repeats``."""
        rows = [
            {
                "method": method,
                "metric": metric,
                "mean": values.mean(),
                "standard_error": self._standard_error(values, metric),
                "repeats": self.table.loc[self.table.method == method, metric].count(),
            }
            for metric in self.metrics
            for method, values in self._samples(metric).items()
        ]
        return pd.DataFrame(rows)

    def differences(self, reference: str | None = None, metric: str | None = None) -> pd.DataFrame:
        """Each ``method`` less the ``reference`` on the same data, or by default every pair.

        The columns are method, reference, ``difference`` and its ``standard_error``.
        """
        samples = self._samples(metric := metric or self.metrics[0])
        if reference is not None and reference not in samples:
            raise Refusal(f"reference must be one of {list(samples)}, not {reference!r}.")
        rows = []
        for other, method in permutations(samples, 2):
            if reference in (None, other):
                paired = samples[method] - samples[other]
                rows.append((method, other, paired.mean(), self._standard_error(paired, metric)))
        return pd.DataFrame(rows, columns=["method", "reference", "difference", "standard_error"])

    def plot(self, metric: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw a box for each method over the repeats."""
        return plots.comparison(self.table, metric or self.metrics[0], ax)

    def __repr__(self) -> str:
        summary, main = self.summary(), self.metrics[0]
        shown = summary[summary.metric == main].drop(columns="metric")
        title = main.replace("_", " ").capitalize()
        tables = {title: shown}
        if "n_edges" in self.metrics:
            edges = self.table.groupby("method", sort=False)[_OF_EDGES].mean()
            tables["Edges, on average"] = edges.dropna(axis=1, how="all").reset_index()
        return "\n\n".join(
            f"{name}\n{table.to_string(index=False, float_format='{:.4g}'.format)}"
            for name, table in tables.items()
        )

    def _samples(self, metric: str) -> pd.DataFrame:
        """One column for each method that has the metric; its rows are paired."""
        if metric not in self.metrics:
            raise Refusal(f"metric must be one of {', '.join(self.metrics)}, not {metric!r}.")
        if self._by_row(metric):
            wide = self.row_errors
        else:
            wide = self.table.pivot(index="repeat", columns="method", values=metric)
        return pd.DataFrame(wide, columns=self.table.method.unique()).dropna(axis=1, how="all")

    def _by_row(self, metric: str) -> bool:
        return self.row_errors is not None and metric == "prediction_error"

    def _standard_error(self, values: pd.Series, metric: str) -> float:
        return standard_error(values, 0.0 if self._by_row(metric) else self.overlap)


def standard_error(values: pd.Series, overlap: float) -> float:
    """Of the mean of ``values``, with the ``overlap`` of `Comparison`; NaN values are left out."""
    if values.count() < 2 or np.isinf(values).any():
        return np.nan
    return float(np.sqrt(values.var() * (1 / values.count() + overlap)))
