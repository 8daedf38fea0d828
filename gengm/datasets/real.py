"""The cookie and Brassica data, as the R package spring distributes them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pooch
import rdata

from gengm import structures
from gengm._support.types import Array

SOURCE = (
    "https://raw.githubusercontent.com/jchiquet/spring/"
    "b8b77b4a9a86af70a0c0502ea7a47adedc5d2f7d/inst/extdata/"
)
SHA256 = {
    "cookies.RData": "d2add2f0faf7d35d1e07673f4501a80901f1ad44ec85d1590b21194f1e614a12",
    "brassica.RData": "550574f94d0592a6f3b1b6a806f237f054635e1047a2891c528a72401a4c4f90",
}


@dataclass(frozen=True, eq=False)
class Cookie:
    """Near-infrared spectra of biscuit doughs (Osborne, Fearn, Miller and Douglas, 1984).

    Attributes
    ----------
    X : data frame of shape (70, 256)
        The spectra, neither centred nor scaled.
    Y : data frame of shape (70, 4)
        Percentages of fat, sucrose, dry flour and water.
    wavelengths : array of shape (256,)
        In nanometres.
    structure : sparse matrix of shape (256, 256)
        First differences.
    n_train : int
        The first ``n_train`` rows are the customary training set.
    """

    X: pd.DataFrame
    Y: pd.DataFrame
    wavelengths: Array
    structure: Any
    n_train: int = 39


@dataclass(frozen=True, eq=False)
class Brassica:
    """Lines of *Brassica napus* (Ferreira, Satagopan, Yandell, Williams and Osborn, 1995).

    Attributes
    ----------
    X : data frame of shape (103, 295)
        Markers, coded −1, 0 and 1.
    Y : data frame of shape (103, 8)
        Five winter survival rates and three flowering times.
    map : data frame of shape (295, 3)
        The ``marker``, ``chromosome`` and ``position`` (cM) of each column of ``X``.
    structure : sparse matrix of shape (295, 295)
        The exact `structures.genetic_map`.
    """

    X: pd.DataFrame
    Y: pd.DataFrame
    map: pd.DataFrame
    structure: Any


def fetch_cookie() -> Cookie:
    """Load the cookie data from the folder ``GENGM_DATA``, or download and cache them."""
    objects = _load("cookies.RData")
    X, Y = _frame(objects["nri"]), _frame(objects["chem.comp"])
    wavelengths = X.columns.str.removeprefix("pos").to_numpy(dtype=float)
    return Cookie(X, Y, wavelengths, structures.differences(X.shape[1]))


def fetch_brassica() -> Brassica:
    """Load the Brassica data from the folder ``GENGM_DATA``, or download and cache them."""
    objects = _load("brassica.RData")
    X, Y, loci = _frame(objects["markers"]), _frame(objects["traits"]), objects["map"]
    chromosomes, positions = np.asarray(loci["chrom"]).astype(int), np.asarray(loci["loci"], float)
    table = pd.DataFrame({"marker": X.columns, "chromosome": chromosomes, "position": positions})
    return Brassica(X, Y, table, structures.genetic_map(chromosomes, positions, markers=X.columns))


def locate(name: str) -> Path:
    """The path of a pinned file whose checksum has been verified."""
    url, checksum = SOURCE + name, SHA256[name]
    if chosen := os.environ.get("GENGM_DATA"):
        path = Path(chosen) / name
        if not path.is_file():
            raise FileNotFoundError(
                f"GENGM_DATA is set, but {path} does not exist. Save {url} there, "
                "or unset GENGM_DATA to have it downloaded."
            )
        if pooch.file_hash(str(path)) != checksum:
            raise OSError(f"{path} does not have the expected SHA-256. Replace it with {url}.")
        return path
    cache = Path(pooch.os_cache("gengm"))
    try:
        return Path(pooch.retrieve(url, checksum, name, cache))
    except (OSError, ValueError) as error:
        cause = "its SHA-256 is wrong" if isinstance(error, ValueError) else type(error).__name__
        raise OSError(
            f"Could not download {name} ({cause}). Save {url} as {cache / name}, "
            "or in a folder that GENGM_DATA names."
        ) from error


def _load(name: str) -> dict[str, Any]:
    return rdata.read_rda(locate(name), default_encoding="ascii")


def _frame(matrix: Any) -> pd.DataFrame:
    table = matrix if isinstance(matrix, pd.DataFrame) else matrix.to_pandas()
    return pd.DataFrame(table.to_numpy(dtype=float), columns=[str(name) for name in table.columns])
