"""Files that appear whole or not at all, and the scores from which a comparison resumes."""

import json
from pathlib import Path
from pickle import PicklingError
from typing import Any

import joblib
import numpy as np

from gengm._support.errors import Refusal
from gengm._support.staging import staging
from gengm._support.version import __version__
from gengm.studies.scores import Score


def file_name(label: str, estimator: Any, data_hash: str) -> str:
    """A name that changes with the estimator's settings, the data and the version of gengm."""
    try:
        return joblib.hash((__version__, estimator, data_hash)) + ".json"
    except PicklingError as error:
        raise Refusal(
            f"Method {label!r} cannot be pickled, so its results could not be recognised later. "
            "Define its functions and classes at the top of a module, or leave folder unset."
        ) from error


def save(path: Path, score: Score) -> None:
    """Write ``score`` to ``path``."""
    with staging(path.parent) as scratch:
        (scratch / path.name).write_text(json.dumps([score.values, score.row_errors.tolist()]))


def load(path: Path) -> Score | None:
    """The score at ``path``, or ``None`` if it is absent or damaged."""
    try:
        values, row_errors = json.loads(path.read_text())
    except (FileNotFoundError, ValueError):
        return None
    return Score(values, np.array(row_errors))
