"""What ``gengm graph`` checks of its table, and what it says of it."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from gengm._support.errors import Refusal
from gengm.data.labels import listed, positions
from gengm.data.published import as_covariance, is_matrix
from gengm.files.sheets import Reader
from gengm.files.text import respell
from gengm.graphs.kinds.ordinal import MOST_LEVELS

NO_SUBJECTS = "none"
REPEATING = 0.9  # A few labels that stand twice are slips, or too few to matter.


def as_matrix(X: pd.DataFrame, only: list[str], path: Path) -> pd.DataFrame:
    """The matrix that a file prints, without its margins, or ``only`` some of its columns."""
    if abs(len(X) - X.shape[1]) > X.shape[1]:
        raise Refusal(f"{path} is a table of {len(X)} rows, and --rows is for a matrix. Drop it.")
    S, names = as_covariance(X)
    at = positions(only, names, len(S)) if only else slice(None)
    return pd.DataFrame(S, names, names).iloc[at, at]


def usable(reader: Reader, X: pd.DataFrame, nodes: list[str], path: Path) -> pd.DataFrame:
    """The rows and columns that tell something. Unlabelled rows count from 1, as in a file."""
    if is_matrix(X):
        raise Refusal(
            f"{path} is a correlation or covariance matrix, not a table of observations. Give the "
            "number of rows behind it, as in --rows 300."
        )
    if isinstance(X.index, pd.RangeIndex):
        X.index += 1
    X = _without_blanks(reader, X, nodes)
    if len(nodes := [name for name in nodes if name in X]) < 2:
        raise Refusal(f"A graph needs two or more columns, and {path} has {len(nodes)} for it.")
    gaps = X.drop(columns=nodes).isna()
    if gaps.any(axis=None):
        column = gaps.any().idxmax()
        raise Refusal(
            f"{path} has no value in column {column!r}, {X.index.name or 'row'} "
            f"{gaps[column].idxmax()}. Fill that in or delete the row. --drop-incomplete would "
            "also drop the rows that lack only a node's value, which the graph can use."
        )
    return X


def _without_blanks(reader: Reader, X: pd.DataFrame, nodes: list[str]) -> pd.DataFrame:
    """``X`` without the nodes that never vary, and the rows in which every node is missing."""
    if constant := [name for name, count in X[nodes].nunique().items() if count < 2]:
        reader.note(f"Left out, since they never vary: {listed(constant)}.")
    if (is_empty := X[nodes].isna().all(axis=1)).any():
        reader.note(f"Left out {is_empty.sum()} of {len(X)} rows, since they have no value.")
    return X[~is_empty].drop(columns=constant)


def ask_about_labels(labels: pd.Index, path: Path) -> None:
    """Refuse a named column of labels that repeat, as those of subjects do."""
    distinct = labels.nunique()
    if labels.name and 1 < distinct < REPEATING * len(labels):
        raise Refusal(
            f"The {len(labels)} rows of {path} have {distinct} labels in {labels.name!r}. If rows "
            f"with one label are one subject, add --groups {labels.name!r}. If the rows are "
            f"independent, add --groups {NO_SUBJECTS}."
        )


def describe(X: pd.DataFrame, nodes: list[str], kind: str, subjects: str | None) -> Iterator[str]:
    """What the data were taken for."""
    items = int((X[nodes].nunique() <= min(MOST_LEVELS, len(X) // 2)).sum())
    if kind == "composition":
        yield "Kind: composition. The graph is that of the log abundances behind the ratios."
    elif kind == "ordinal":
        yield f"Kind: ordinal. The graph is that of the variables behind the {items} items."
    elif items:
        yield (
            f"Kind: continuous. The graph is that of the scores of the {items} items; "
            "--kind ordinal gives that of the variables behind them."
        )
    else:
        yield "Kind: continuous."
    if subjects is not None:
        yield f"Subjects: {X[subjects].nunique()}. Errors are counted by subject."
    if missing := X.isna().to_numpy().sum():
        yield f"Missing cells: {missing}. Each pair counts the rows that have both columns."


def adjustments(covariates: list[str], has_ranks: bool) -> Iterator[str]:
    """What else a report must say of the data."""
    if covariates:
        yield f"These were regressed out first: {', '.join(covariates)}."
    if has_ranks:
        yield "Each column was replaced by the normal scores of its ranks."
    else:
        yield "Relations are linear. A curved one may be missed, or shown as several edges."
    yield "An edge may come from a common cause that is not in the table, and has no direction."


def read_node_groups(reader: Reader, path: Path, nodes: list[str]) -> list[str | None]:
    """Each node's group, from the last two columns. Lines that name no node are passed over."""
    sheet = reader.sheet(path)
    if (last := len(sheet.names) - 1) in (1, 2):
        named = respell(sheet.column(last - 1, 0), nodes)
        groups = dict(zip(named, sheet.column(last, 0), strict=True))
        if not groups.keys().isdisjoint(nodes):
            if absent := [node for node in nodes if node not in groups]:
                reader.note(f"{path.name} gives no group to {listed(absent)}.")
            return [groups.get(node) or None for node in nodes]
    raise Refusal(f"{path} needs two columns: names such as {nodes[0]!r}, and their groups.")
