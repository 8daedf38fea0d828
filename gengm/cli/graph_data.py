"""What ``gengm graph`` checks of its table, and what it says of it."""

from pathlib import Path

import pandas as pd

from gengm._support.errors import Refusal
from gengm.data.published import as_covariance, is_matrix
from gengm.graphs.kinds.ordinal import MOST_LEVELS

NO_SUBJECTS = "none"
REPEATING = 0.9  # A few labels that stand twice are slips, or too few to matter.


def as_matrix(X: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The whole matrix that a file prints, without its margins."""
    if abs(len(X) - X.shape[1]) > X.shape[1]:
        raise Refusal(f"{path} is a table of {len(X)} rows, and --rows is for a matrix. Drop it.")
    S, names = as_covariance(X)
    return pd.DataFrame(S, names, names)


def check_table(X: pd.DataFrame, nodes: list[str], path: Path) -> None:
    """Refuse what is no table of observations, and count unlabelled rows from 1, as a file does."""
    if len(nodes) < 2:
        raise Refusal(f"A graph needs two or more columns, and {path} has {len(nodes)} for it.")
    if is_matrix(X):
        raise Refusal(
            f"{path} is a correlation or covariance matrix, not a table of observations. Give the "
            "number of rows behind it, as in --rows 300."
        )
    if isinstance(X.index, pd.RangeIndex):
        X.index += 1
    gaps = X.drop(columns=nodes).isna()
    if gaps.any(axis=None):
        column = gaps.any().idxmax()
        raise Refusal(
            f"{path} has no value in column {column!r}, {X.index.name or 'row'} "
            f"{gaps[column].idxmax()}. Fill in what is missing, or add --drop-incomplete."
        )


def ask_about_labels(labels: pd.Index, path: Path) -> None:
    """Refuse a named column of labels that repeat, as those of subjects do."""
    distinct = labels.nunique()
    if labels.name and 1 < distinct < REPEATING * len(labels):
        raise Refusal(
            f"The {len(labels)} rows of {path} have {distinct} labels in {labels.name!r}. If rows "
            f"with one label are one subject, add --groups {labels.name!r}. If the rows are "
            f"independent, add --groups {NO_SUBJECTS}."
        )


def describe(X: pd.DataFrame, nodes: list[str], kind: str, subjects: str | None) -> None:
    """Say what the data were taken for."""
    items = int((X[nodes].nunique() <= min(MOST_LEVELS, len(X) // 2)).sum())
    if kind == "composition":
        print("Kind: composition. The graph is that of the log abundances behind the ratios.")
    elif kind == "ordinal":
        print(f"Kind: ordinal. The graph is that of the variables behind the {items} items.")
    elif items:
        print(
            f"Kind: continuous. The graph is that of the scores of the {items} items; "
            "--kind ordinal gives that of the variables behind them."
        )
    else:
        print("Kind: continuous.")
    if subjects is not None:
        print(f"Subjects: {X[subjects].nunique()}. Errors are counted by subject.")
    if missing := X.isna().to_numpy().sum():
        print(f"Missing cells: {missing}. Each pair counts the rows that have both columns.")
