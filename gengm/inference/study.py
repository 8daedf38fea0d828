"""The arguments of `discover` as plain arrays, whose rows are independent."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.covariates import (
    Coding,
    Covariates,
    separate,
    structure_without,
    unit_columns,
    with_intercept,
)
from gengm.data.labels import (
    Label,
    Names,
    align_square,
    check_rows,
    distinct_names,
    labels,
)
from gengm.estimators.observations import as_responses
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
    names, responses = distinct_names(X), distinct_names(Y)
    check_rows(X=X, Y=Y, covariates=covariates, groups=groups)
    coding, X, Z = separate(X, covariates)
    Y = as_responses(Y, "Y")
    for label, part in {"Y": Y, "groups": groups}.items():
        if part is not None and len(part) != len(X):
            raise Refusal(f"X has {len(X)} rows and {label} has {len(part)}. They must agree.")
    if not X.size or not Y.size:
        raise Refusal("There is nothing to test: give rows, a response and a predictor.")

    predictors = [
        x for j, x in enumerate(labels(names, coding.width)) if j not in coding.covariates
    ]
    L, places = among(structure, coding)
    fixed = Covariates.of(Z).basis
    study = Study(X, Y, fixed, as_structure(L, X.shape[1]), predictors, responses, places)
    return study if groups is None else _allow_for_groups(study, groups)


def among(structure: Any, coding: Coding) -> tuple[Any, tuple[Any, Any] | None]:
    """A structure and its map, if any, among the columns that are not covariates."""
    names, kept = coding.names, ~np.isin(range(coding.width), coding.covariates)
    named = set(getattr(structure, "names", None) or ())
    covered = kept | np.isin(names or range(len(kept)), list(named))
    if np.shape(structure) == (len(kept),) * 2:
        covered[:] = True
    names = names and tuple(np.array(names)[covered].tolist())
    structure, places = align_square(structure, "structure", names), map_of(structure, names)
    if np.shape(structure) != (covered.sum(),) * 2:
        return structure, None
    inside = kept[covered]
    return structure_without(structure, ~inside), places and (places[0][inside], places[1][inside])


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
    fixed = with_intercept(means(study.fixed[:, 1:]).round(12))
    return replace(study, X=means(study.X), Y=means(study.Y), fixed=fixed)
