"""What the paper's studies share: the settings of a run, its tables and its figures."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gengm.studies.comparison import compare
from gengm.studies.results import Comparison

Products = dict[str, pd.DataFrame | Figure]  # By file name, without the suffix.


@dataclass(frozen=True)
class Protocol:
    """The settings of one call of `reproduce`."""

    repeats: int
    seed: int
    n_jobs: int | None
    cache: Path

    def compare(self, methods: Any, data: Any, cv: Any = None) -> Comparison:
        """`compare` under these settings."""
        repeats = self.repeats if cv is None else None
        return compare(
            methods,
            data,
            repeats=repeats,
            cv=cv,
            seed=self.seed,
            n_jobs=self.n_jobs,
            folder=self.cache,
        )

    def tables(self, stem: str, comparisons: Mapping[Any, Comparison]) -> Products:
        """The rows, means and paired differences of comparisons, keyed by ``r`` or ``None``."""
        views = {
            stem: lambda comparison: comparison.table,
            f"{stem}_summary": Comparison.summary,
            f"{stem}_differences": Comparison.differences,
        }
        return {
            name: pd.concat(
                view(comparison).assign(**({} if r is None else {"r": r}), seed=self.seed)
                for r, comparison in comparisons.items()
            )
            for name, view in views.items()
        }


def panels(
    rows: int, columns: int, width: float, height: float, widths: Any = None
) -> tuple[Figure, list[Any]]:
    """A figure of this size in inches, unknown to pyplot, and its axes row by row."""
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, width_ratios=widths).flat)
