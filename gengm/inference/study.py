"""The arguments of `discover` as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_symmetric
from gengm.data.codes import warn_of_codes
from gengm.data.covariates import (
    Coding,
    Covariates,
    separate,
    span,
    structure_without,
    unit_columns,
)
from gengm.data.groups import or_replicates
from gengm.data.labels import (
    Label,
    Names,
    align_square,
    check_rows,
    distinct_names,
    labels,
    row_labels,
)
from gengm.estimators.observations import as_responses
from gengm.inference.kinship import as_root
from gengm.inference.sexes import classes_of, is_x
from gengm.posed.structure import Csr, as_structure
from gengm.structures import map_of


@dataclass(frozen=True, eq=False)
class Study:
    """``X`` (n, p), ``Y`` (n, q) with NaN where missing, and the basis of the covariates.

    ``root`` (n, m) is a root of the user's kinship matrix, if there is one. ``rows`` holds their
    labels, and ``notes`` says what was adjusted for unasked.
    """

    X: Array
    Y: Array
    fixed: Array
    root: Array | None
    rows: pd.Index
    L: Csr
    predictors: list[Label]
    responses: Names
    map: tuple[Any, Any] | None
    notes: tuple[str, ...]


def as_study(X: Any, Y: Any, structure: Any, covariates: Any, groups: Any, kinship: Any) -> Study:
    """Check the arguments, match their labels, and part the covariates from the predictors.

    ``kinship`` is a matrix or ``None``.
    """
    names, responses = distinct_names(X), distinct_names(Y)
    check_rows(X=X, Y=Y, covariates=covariates, groups=groups)
    index = next((i for i in map(row_labels, (X, Y)) if i is not None), None)
    classes, replicates = classes_of(X), or_replicates(None, X, Y)
    coding, X, Z = separate(X, covariates)
    Y = as_responses(Y, "Y")
    for label, part in {"Y": Y, "groups": groups}.items():
        if part is not None and len(part) != len(X):
            raise Refusal(f"X has {len(X)} rows and {label} has {len(part)}. They must agree.")
    if not X.size or np.isnan(Y).all():
        raise Refusal("There is nothing to test: give rows, a response and a predictor.")
    warn_of_codes(Y, responses, stacklevel=4)

    L, places = among(structure, coding)
    notes: tuple[str, ...] = ()
    if classes is not None and (places is None or is_x(places[0]).any()):
        Z = np.hstack([Z, classes])
        notes = ("The findings are adjusted for sex and direction, as the X chromosome needs.",)
    if groups is None and (groups := replicates) is not None:
        notes += ("Rows with the same label are taken for replicates of one sample.",)
    study = Study(
        X,
        Y,
        Covariates.of(Z).basis,
        None if kinship is None else _root(kinship, index, len(X)),
        pd.RangeIndex(len(X)) if index is None else index.to_flat_index(),
        as_structure(L, X.shape[1]),
        [x for j, x in enumerate(labels(names, coding.width)) if j not in coding.covariates],
        responses,
        places,
        notes,
    )
    return study if groups is None else _allow_for_groups(study, groups)


def _root(kinship: Any, index: Any, n: int) -> Array:
    names = None if index is None else tuple(map(str, index))
    return as_root(as_symmetric(align_square(kinship, "kinship", names), "kinship", n))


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
    if np.bincount(codes) @ np.sum(means(X) ** 2, axis=1) < np.vdot(X, X) / 2:
        indicators = np.equal.outer(codes, range(len(found)))
        fixed = Covariates.of(np.hstack([study.fixed[:, 1:], indicators])).basis
        note = f"The findings compare rows within each of the {len(found):,} groups."
        return replace(study, fixed=fixed, notes=(*study.notes, note))
    note = f"The findings compare the means of the {len(found):,} groups."
    return replace(
        study,
        notes=(*study.notes, note),
        X=means(study.X),
        Y=means(study.Y),
        fixed=Covariates.of(means(study.fixed[:, 1:]).round(12)).basis,
        root=None if study.root is None else means(study.root),
        rows=pd.Index(found, name="group"),
    )


def observed(study: Study) -> Study:
    """The study without the rows in which every response is missing."""
    if (kept := ~np.isnan(study.Y).all(axis=1)).all():
        return study
    return replace(
        study,
        X=study.X[kept],
        Y=study.Y[kept],
        fixed=span(study.fixed[kept]),
        root=None if study.root is None else study.root[kept],
        rows=study.rows[kept],
    )
