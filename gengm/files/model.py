"""``model.json``: a fitted model as strict JSON, which runs no code when it is opened."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

import gengm
from gengm._support.arrays import Array
from gengm._support.errors import Refusal

NAME = "model.json"
FORMAT = 1


@dataclass(frozen=True, eq=False)
class SavedModel:
    """What a prediction needs: ``intercept`` (q,) and ``coefficients`` (q, p), with their names."""

    responses: list[str]
    predictors: list[str]
    intercept: Array
    coefficients: Array

    def predict(self, X: pd.DataFrame) -> pd.DataFrame:
        """The mean responses for the rows of ``X``."""
        means = X[self.predictors].to_numpy() @ self.coefficients.T + self.intercept
        return pd.DataFrame(means, X.index, self.responses)


def describe(model: Any, rows: int, structure: str) -> dict[str, Any]:
    """The content of the file for a fitted `GenGM` or `GenGMCV`."""
    fixed = model.at_best() if hasattr(model, "at_best") else model
    return {
        "format": FORMAT,
        "gengm": gengm.__version__,
        "rows": rows,
        "structure": structure,
        "standardize": model.standardize,
        "penalties": {name: float(getattr(fixed, name)) for name in ("mu", "lam", "eta", "beta")},
        "certificate": {
            "objective": float(model.objective_),
            "gap": float(model.dual_gap_) if math.isfinite(model.dual_gap_) else None,
            "tol": model.tol,
            "converged": bool(model.converged_),
        },
        "responses": list(model.response_names_),
        "predictors": list(model.feature_names_in_),
        "intercept": model.intercept_.tolist(),
        "coefficients": model.coef_.tolist(),
        "direct_links": model.direct_links_.tolist(),
        "precision": model.precision_.tolist(),
    }


def as_json(content: dict[str, Any]) -> bytes:
    """One line for each key, so that the start of the file can be read by eye."""
    lines = (
        f'  "{name}": {json.dumps(value, allow_nan=False, ensure_ascii=False)}'
        for name, value in content.items()
    )
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def read_model(path: Path) -> SavedModel:
    """Read and check the file ``path``, or the model in the folder ``path``."""
    path = path / NAME if path.is_dir() else path

    def refuse(fault: str) -> NoReturn:
        raise Refusal(f"{path} is not a usable model: {fault}. Run gengm fit again.") from None

    try:
        content = json.loads(path.read_bytes(), parse_int=float, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        refuse(f"it is not JSON ({error})")
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, float):
        refuse("it has no format number")
    if version != FORMAT:
        raise Refusal(
            f"{path} has format {version:g}, and gengm {gengm.__version__} reads format {FORMAT}. "
            "Upgrade gengm, or fit the model again."
        )
    for field in ("responses", "predictors"):
        if not _are_names(content.get(field)):
            refuse(f"{field!r} must list distinct names")
    q, p = len(content["responses"]), len(content["predictors"])
    shapes = {"intercept": [q], "coefficients": [q, p], "direct_links": [q, p], "precision": [q, q]}
    for field, shape in shapes.items():
        if not _has_shape(content.get(field), shape):
            refuse(f"{field!r} must hold {' by '.join(map(str, shape))} finite numbers")
    arrays = np.array(content["intercept"]), np.array(content["coefficients"])
    return SavedModel(content["responses"], content["predictors"], *arrays)


def _not_json(constant: str) -> NoReturn:
    raise Refusal(f"it holds {constant}")


def _are_names(value: Any) -> bool:
    listed = isinstance(value, list) and all(isinstance(name, str) and name for name in value)
    return listed and 0 < len(value) == len(set(value))


def _has_shape(value: Any, shape: list[int]) -> bool:
    if not shape:
        return isinstance(value, float) and math.isfinite(value)
    sized = isinstance(value, list) and len(value) == shape[0]
    return sized and all(_has_shape(part, shape[1:]) for part in value)
