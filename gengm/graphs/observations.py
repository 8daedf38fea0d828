"""A user's table, parted into the graph's columns, the covariates and the labels of the rows."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.data.arrays import as_matrix
from gengm.data.covariates import Coding, is_table, separate
from gengm.data.groups import as_groups, rows_by_label
from gengm.data.labels import Names, as_frame, distinct_names, is_frame, positions, row_labels
from gengm.data.published import is_matrix
from gengm.graphs import questions

KINDS = ("auto", "continuous", "ordinal", "composition")


@dataclass(frozen=True, eq=False)
class Observations:
    """The ``values`` (n, p) whose graph is sought, with NaN in any missing cells.

    ``covariates`` (n, c) are coded as numbers, and ``coding`` found them if they were columns of
    the table. ``rows`` holds the rows' labels if they have any, ``by`` their groups, and
    ``subjects`` numbers their subjects. ``kind`` is settled, and so is never ``"auto"``.
    ``labelling`` has the positions of the table's columns that gave groups or subjects.
    """

    values: Array
    covariates: Array
    names: Names
    rows: Any = None
    coding: Coding | None = None
    by: Any = None
    subjects: Indices | None = None
    kind: str = "continuous"
    labelling: tuple[int, ...] = ()

    @classmethod
    def of(
        cls,
        X: Any,
        covariates: Any = None,
        by: Any = None,
        groups: Any = None,
        kind: str = "auto",
        by_is_called: str = "by",
    ) -> "Observations":
        """Check ``X``. ``covariates``, ``by`` and ``groups`` are columns of it, or come apart."""
        check_choice(kind, "kind", KINDS)
        names, rows, coding = distinct_names(X), row_labels(X), None
        X = X if is_frame(X) else as_matrix(X, "X", allow_missing=True)
        if is_matrix(X):
            raise Refusal(
                "X is a correlation or covariance matrix, not a table of observations. Give the "
                "rows behind it, or their number: precomputed=True, n_samples=N (--rows N)."
            )
        at_by, by = _labels(X, by, by_is_called)
        at_groups, groups = _labels(X, groups, "groups")
        kept, labelling = np.arange(X.shape[1]), (*at_by, *at_groups)
        X = as_numbers(X, labelling, covariates, kind)
        Z: Array
        if covariates is None:
            values, Z = as_matrix(X, "X", allow_missing=True), np.empty((len(X), 0))
        else:
            coding, values, Z = separate(X, covariates, allow_missing=True)
            kept = coding.others
        if (is_label := np.isin(kept, labelling)).any():
            values, kept = values[:, ~is_label], kept[~is_label]
        if min(values.shape) < 2:
            raise Refusal(
                f"A graph needs at least 2 rows and 2 columns, but X has shape {values.shape}."
            )
        names = None if names is None else tuple(names[j] for j in kept.tolist())
        data = cls(values, Z, names, rows, coding, by, as_subjects(groups))
        data = replace(data, kind=questions.recognised(values, kind), labelling=labelling)
        if kind != "continuous":  # That is the answer to every question.
            data._ask(is_guessed=kind == "auto")
        return data

    def take(self, at: Indices) -> "Observations":
        """Some of the rows."""
        return replace(
            self,
            values=self.values[at],
            covariates=self.covariates[at],
            rows=pd.Index(at) if self.rows is None else self.rows[at],
            by=None if self.by is None else self.by[at],
            subjects=None if self.subjects is None else self.subjects[at],
        )

    def columns(self, at: Indices) -> "Observations":
        """Some of the columns."""
        names = tuple(str(j) if self.names is None else self.names[j] for j in at)
        return replace(self, values=self.values[:, at], names=names)

    def groups(self) -> dict[Any, Indices]:
        """The rows of each group by its label, in the order in which the groups first appear."""
        return {None: np.arange(len(self.values))} if self.by is None else rows_by_label(self.by)

    def _ask(self, is_guessed: bool) -> None:
        """Refuse what is in doubt, and would give a wrong graph if it were taken as it is."""
        is_composition = self.kind == "composition"
        questions.ask_about_codes(self.values, self.names, self.kind)
        if not is_composition:
            questions.ask_about_totals(self.values, self.names)
        if is_guessed and not is_composition:
            questions.ask_about_counts(self.values)
        if self.covariates.size:
            questions.ask_about_numbered(self.values, self.covariates, self._covariate_names())

    def _covariate_names(self) -> list[Any]:
        if self.coding is None or not self.coding.covariates:
            return list(range(self.covariates.shape[1]))
        names = self.coding.design_names or range(self.coding.width)
        return [names[j] for j in np.flatnonzero(self.coding.free)]


def as_subjects(groups: Any) -> Indices | None:
    """A number for each label of ``groups``, which does not depend on the order of the rows."""
    return None if groups is None else np.unique(groups.astype(str), return_inverse=True)[1]


def _labels(X: Any, labels: Any, argument: str) -> tuple[list[int], Any]:
    """The column of ``X`` that ``labels`` names, if it names one, and the label of each row."""
    if labels is None:
        return [], None
    at = positions([labels], distinct_names(X), X.shape[1]) if np.isscalar(labels) else []
    for j in at:
        labels = as_frame(X)[:, j].to_list() if is_frame(X) else X[:, j]
    return at, as_groups(labels, X, argument)


def as_numbers(X: Any, labelling: tuple[int, ...], covariates: Any, kind: str) -> Any:
    """``X`` with numbers in place of the columns of labels, and of any ordered categories."""
    if not is_frame(X) or not (labelling or kind == "ordinal"):
        return X
    frame = as_frame(X)
    named = () if is_table(covariates, X) else Coding.of(X, covariates).covariates
    for j in sorted(set(range(X.shape[1])) - set(named)):
        column = frame[:, j]
        if j in labelling:
            frame = frame.with_columns(column.is_null())
        elif kind == "ordinal" and nw.is_ordered_categorical(column):
            levels = column.cat.get_categories().to_list()
            ranks = pd.Index(levels).get_indexer(column.to_list())
            ranks = np.where(ranks < 0, np.nan, ranks)
            backend = frame.implementation
            frame = frame.with_columns(nw.new_series(column.name, ranks, backend=backend))
    return frame.to_native()
