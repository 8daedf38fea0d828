"""The arguments of `discover` as plain arrays, whose rows are independent."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.arrays import Array, as_matrix
from gengm._support.errors import Refusal
from gengm._support.labels import (
    Label,
    Names,
    align_square,
    as_frame,
    check_rows,
    distinct_names,
    is_frame,
    labels,
    positions,
    row_labels,
)
from gengm._support.regression import unit_columns, with_intercept
from gengm.problem.structure import Csr, as_structure
from gengm.structures import map_of


@dataclass(frozen=True, eq=False)
class Study:
    """``X`` (n, p), ``Y`` (n, q) with NaN where missing, and the intercept and covariates."""

    X: Array
    Y: Array
    fixed: Array
    L: Csr
    predictors: list[Label]
    responses: Names
    map: tuple[Any, Any] | None


def as_study(X: Any, Y: Any, structure: Any, covariates: Any, groups: Any) -> Study:
    """Check the arguments, match their labels, and part the covariates from the predictors."""
    check_rows(X=X, Y=Y, covariates=covariates, groups=groups)
    names, responses, table = distinct_names(X), distinct_names(Y), _as_table(X, "X")
    n, total = table.shape
    tested = np.arange(total)
    if covariates is None:
        covariates = table.iloc[:, :0]
    elif _is_table(covariates, n):
        covariates = _as_table(covariates, "covariates")
    else:
        chosen = positions([covariates] if np.isscalar(covariates) else covariates, names, total)
        covariates, tested = table.iloc[:, chosen], np.setdiff1d(tested, chosen)
    X, Y = as_matrix(table.iloc[:, tested], "X"), _with_gaps(Y)
    for label, part in {"Y": Y, "covariates": covariates, "groups": groups}.items():
        if part is not None and len(part) != n:
            raise Refusal(f"X has {n} rows and {label} has {len(part)}. They must be the same.")
    if not X.size or not Y.size:
        raise Refusal("There is nothing to test: give rows, a response and a predictor.")

    predictors = [labels(names, total)[j] for j in tested]
    if np.shape(structure) == (total, total):  # It covers the covariates too.
        L = Csr.of(
            as_structure(align_square(structure, "structure", names), total).to_sparse()[tested][
                :, tested
            ]
        )
        places = map_of(structure, names)
        places = places and (places[0][tested], places[1][tested])
    else:
        names = names and tuple(map(str, predictors))
        L = as_structure(align_square(structure, "structure", names), len(tested))
        places = map_of(structure, names)
    fixed = with_intercept(_coded(covariates))
    study = Study(X, Y, fixed, L, predictors, responses, places)
    return study if groups is None else _allow_for_groups(study, groups)


def _is_table(covariates: Any, n: int) -> bool:
    """Whether these are the covariates' values, and not their names."""
    if is_frame(covariates) or np.ndim(covariates) == 2:
        return True
    return row_labels(covariates) is not None or (
        hasattr(covariates, "dtype") and np.shape(covariates) == (n,)
    )


def _as_table(values: Any, label: str) -> pd.DataFrame:
    if isinstance(values, pd.DataFrame | pd.Series):
        return pd.DataFrame(values)
    if is_frame(values):
        return pd.DataFrame(as_frame(values).to_dict(as_series=False))
    if getattr(values, "dtype", np.dtype(float)) in (float, int):
        return pd.DataFrame(as_matrix(values, label), copy=False)
    return pd.DataFrame(np.asarray(values)).infer_objects()


def _with_gaps(Y: Any) -> Array:
    table = _as_table(Y if is_frame(Y) or row_labels(Y) is not None else np.asarray(Y, object), "Y")
    absent = table.isna()
    return np.where(absent, np.nan, as_matrix(table.astype(object).mask(absent, 0.0), "Y"))


def _coded(covariates: pd.DataFrame) -> Array:
    """Numbers as they are, and a column of zeros and ones for each category."""
    if not covariates.shape[1]:
        return covariates.to_numpy(float)
    for row, column in np.argwhere(covariates.isna())[:1]:
        raise Refusal(
            f"The covariate {covariates.columns[column]!r} is missing in row {row} (counting "
            "from 0). Drop that row or fill in the value."
        )
    return as_matrix(pd.get_dummies(covariates, dtype=float), "covariates")


def _allow_for_groups(study: Study, groups: Any) -> Study:
    """Compare groups by their means, or rows within groups: whichever varies ``X`` more."""
    codes, found = pd.factorize(np.asarray(groups).ravel())
    if codes.min() < 0:
        raise Refusal(f"groups is missing in row {codes.argmin()} (counting from 0). Fill it in.")

    def means(values: Array) -> Array:
        return pd.DataFrame(values).groupby(codes).mean().to_numpy()

    X = unit_columns(study.X)[0]
    if np.sum(means(X)[codes] ** 2) < np.sum(X**2) / 2:
        return replace(study, fixed=np.hstack([study.fixed, np.eye(len(found))[codes]]))
    return replace(study, X=means(study.X), Y=means(study.Y), fixed=means(study.fixed))
