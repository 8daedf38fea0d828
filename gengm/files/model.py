"""``model.json``: a fitted model as strict JSON, which runs no code when it is opened."""

import json
import math
import warnings
from dataclasses import asdict, dataclass
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm._support.version import __version__
from gengm.data.arrays import as_matrix
from gengm.data.covariates import Coding
from gengm.data.labels import (
    align_columns,
    as_frame,
    column_names,
    is_frame,
    listed,
    row_labels,
    text_named,
)
from gengm.estimators.base import GenGMBase
from gengm.estimators.selection import GenGMSearch
from gengm.estimators.uncertainty import Domain, Intervals
from gengm.structures import map_of

NAME = "model.json"
FORMAT = 2


@dataclass(frozen=True, eq=False)
class SavedModel:
    """A model that was read from a file. It predicts as the estimator did.

    Attributes
    ----------
    responses, predictors : tuple of str
        The names of the q rows and p columns below.
    intercept : array of shape (q,)
    coefficients, direct_links : arrays of shape (q, p)
    precision : array of shape (q, q)
    """

    responses: tuple[str, ...]
    predictors: tuple[str, ...]
    intercept: Array
    coefficients: Array
    direct_links: Array
    precision: Array
    coding: Coding
    flat: bool = False
    intervals: Intervals | None = None
    domain: Domain | None = None

    def predict(self, X: Any) -> Array:
        """The mean responses. A data frame's columns are found by name, and others passed over."""
        means = self._design(X) @ self.coefficients.T + self.intercept
        return means[:, 0] if self.flat else means

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper ends, as from the estimator's method."""
        if self.intervals is None:
            raise Refusal("The model holds no held-out errors. Fit it again to get intervals.")
        return self.intervals.around(self.predict(X), level)

    def diagnostics(self, X: Any) -> pd.DataFrame:
        """Each row's ``leverage``, its ``distance`` and whether it is ``outside``."""
        if self.domain is None:
            raise Refusal("The model does not describe its rows. Fit it again to get diagnostics.")
        table, index = self.domain.diagnose(self._design(X)), row_labels(X)
        return table if index is None else table.set_axis(index)

    def _design(self, X: Any) -> Array:
        names, found = self.coding.names or (), set(column_names(X) or ())
        if is_frame(X) and not found.isdisjoint(names):
            if absent := [name for name in names if name not in found]:
                raise Refusal(f"X lacks {listed(absent)}, which the model needs.")
            X = as_frame(text_named(X)).select(names).to_native()
        X = align_columns(X, "X", names) if is_frame(X) else as_matrix(X, "X")
        if X.shape[1] != len(names):
            raise Refusal(f"X has {X.shape[1]} columns, and the model needs {len(names)}.")
        return self.coding.design(X)


def save_model(
    model: GenGMBase, path: str | PathLike[str], *, structure: str | None = None
) -> None:
    """Write a fitted `GenGM`, `GenGMCV` or `GenGMIC` to ``path``, or to ``model.json`` in it.

    ``structure`` describes L in words. Columns without names are called ``x0, x1, …`` and
    ``y0, y1, …``. The file holds summaries of the training rows, but not the rows.
    """
    content = describe(model, structure)
    try:
        content["intervals"] = _lists(model.intervals_)
    except Refusal as refusal:
        warnings.warn(f"The saved model will give no intervals. {refusal}", stacklevel=2)
    content["domain"] = _lists(model.domain_)
    # One line for each key, so that the start of the file can be read by eye.
    lines = (
        f'  "{name}": {json.dumps(value, allow_nan=False, ensure_ascii=False)}'
        for name, value in content.items()
    )
    _file(path).write_bytes(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def describe(model: GenGMBase, structure: str | None = None) -> dict[str, Any]:
    """The settings and the estimate of a fitted model, as the file holds them."""
    if not isinstance(model, GenGMBase):
        raise Refusal(f"Give a fitted GenGM, GenGMCV or GenGMIC, not a {type(model).__name__}.")
    check_is_fitted(model)
    fixed, coding = model.at_best() if isinstance(model, GenGMSearch) else model, model.coding_
    columns = coding.names or tuple(f"x{j}" for j in range(coding.width))
    responses = model.response_names_ or [f"y{i}" for i in range(len(model.precision_))]
    if structure is None:
        structure = "a genetic map" if map_of(model.structure) else "a matrix"
        structure = "the identity" if model.structure is None else structure
    penalties = {name: getattr(fixed, name) for name in ("mu", "lam", "eta", "beta")}
    return {
        "format": FORMAT,
        "gengm": __version__,
        "rows": model.n_rows_,
        "structure": structure,
        "standardize": model.standardize,
        "penalties": {k: float(v) if isinstance(v, Real) else None for k, v in penalties.items()},
        "links_penalty": repr(model.links_penalty) if model.links_penalty else "L1()",
        "precision_penalty": repr(model.precision_penalty) if model.precision_penalty else "L1()",
        "separate": model.separate_,
        "certificate": {
            "objective": float(model.objective_),
            "gap": float(model.dual_gap_) if math.isfinite(model.dual_gap_) else None,
            "tol": model.tol,
            "converged": bool(model.converged_),
            "local": bool(model.local_),
        },
        "responses": list(responses),
        "flat": model.coef_.ndim == 1,
        "columns": list(columns),
        "covariates": [columns[j] for j in coding.covariates],
        "levels": {columns[j]: list(levels) for j, levels in coding.levels.items()},
        "predictors": list(model.predictor_names_ or columns),
        "intercept": np.atleast_1d(model.intercept_).tolist(),
        "coefficients": np.atleast_2d(model.coef_).tolist(),
        "direct_links": model.direct_links_.tolist(),
        "precision": model.precision_.tolist(),
    }


def load_model(path: str | PathLike[str]) -> SavedModel:
    """Read and check the file ``path``, or the ``model.json`` in the folder ``path``.

    The result has ``predict``, ``predict_interval`` and ``diagnostics``. A file of format 1 holds
    enough only for the first.
    """
    path = _file(path)

    def refuse(fault: Any) -> NoReturn:
        raise Refusal(f"{path} is not a usable model: {fault}. Fit it again.") from None

    try:
        content = json.loads(path.read_bytes(), parse_int=float, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        refuse(f"it is not JSON ({error})")
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, float):
        refuse("it has no format number")
    if version not in (1, FORMAT):
        raise Refusal(
            f"{path} has format {version:g}, and gengm {__version__} reads formats up to "
            f"{FORMAT}. Upgrade gengm, or fit the model again."
        )
    try:
        return _model(content)
    except Refusal as refusal:
        refuse(refusal)


def _file(path: str | PathLike[str]) -> Path:
    return Path(path, NAME) if Path(path).is_dir() else Path(path)


def _lists(summary: Intervals | Domain) -> dict[str, Any]:
    return {name: values.tolist() for name, values in asdict(summary).items()}


def _model(content: dict[str, Any]) -> SavedModel:
    responses, predictors = (_names(content.get(key), key) for key in ("responses", "predictors"))
    q, p = len(responses), len(predictors)
    estimate = _arrays(
        content, intercept=[q], coefficients=[q, p], direct_links=[q, p], precision=[q, q]
    )
    intervals = domain = None
    if (part := content.get("intervals")) is not None:
        intervals = Intervals(*_arrays(part, quantiles=[_length(part, "quantiles"), q], counts=[q]))
        if not intervals.quantiles.size or intervals.quantiles.min() < 0:
            raise Refusal("'quantiles' must hold errors, none of them negative")
    if (part := content.get("domain")) is not None:
        k = _length(part, "axes")
        domain = Domain(*_arrays(part, mean=[p], scale=[p], axes=[k, p], variances=[k], limits=[2]))
        if np.r_[domain.scale, domain.variances].min() <= 0:
            raise Refusal("'scale' and 'variances' must be positive")
    coding, flat = _coding(content, predictors), content.get("flat") is True and q == 1
    intercept, coefficients, links, precision = estimate
    return SavedModel(
        responses,
        predictors,
        intercept,
        coefficients,
        links,
        precision,
        coding,
        flat,
        intervals,
        domain,
    )


def _coding(content: dict[str, Any], predictors: tuple[str, ...]) -> Coding:
    columns = _names(content.get("columns", list(predictors)), "columns")
    covariates, levels = content.get("covariates", []), content.get("levels", {})
    if not (isinstance(covariates, list) and all(name in columns for name in covariates)):
        raise Refusal("'covariates' must list some of the columns")
    if not (isinstance(levels, dict) and all(name in covariates for name in levels)):
        raise Refusal("'levels' must belong to covariates")
    at = {columns.index(name): _names(found, "levels") for name, found in levels.items()}
    coding = Coding(columns, len(columns), tuple(map(columns.index, covariates)), at)
    if coding.design_names != predictors:
        raise Refusal("'predictors' do not follow from 'columns' and 'levels'")
    return coding


def _not_json(constant: str) -> NoReturn:
    raise Refusal(f"it holds {constant}")


def _names(value: Any, key: str) -> tuple[str, ...]:
    texts = isinstance(value, list) and all(isinstance(name, str) for name in value)
    if not (texts and 0 < len(value) == len(set(value))):
        raise Refusal(f"{key!r} must list distinct names")
    return tuple(value)


def _length(part: Any, key: str) -> int:
    if not (isinstance(part, dict) and isinstance(part.get(key), list)):
        raise Refusal(f"it lacks the list {key!r}")
    return len(part[key])


def _arrays(part: dict[str, Any], **shapes: list[int]) -> list[Array]:
    for key, shape in shapes.items():
        if not _has_shape(part.get(key), shape):
            raise Refusal(f"{key!r} must hold {' by '.join(map(str, shape))} finite numbers")
    return [np.reshape(part[key], shape) for key, shape in shapes.items()]


def _has_shape(value: Any, shape: list[int]) -> bool:
    if not shape:
        return isinstance(value, float) and math.isfinite(value)
    sized = isinstance(value, list) and len(value) == shape[0]
    return sized and all(_has_shape(part, shape[1:]) for part in value)
