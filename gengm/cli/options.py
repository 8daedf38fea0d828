"""Arguments that several commands share, and the exit codes."""

import csv
import functools
import inspect
import math
from collections.abc import Callable
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from gengm.files.text import clean


class Exit(IntEnum):
    """The exit codes other than success."""

    NO = 1
    BAD_INPUT = 2
    FAULT = 3


class Mark(StrEnum):
    """A decimal mark."""

    point = "."
    comma = ","


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise BadParameter("it must be a finite number.")
    return value


def _not_zero(value: int) -> int:
    if value == 0:
        raise BadParameter("it must not be 0.")
    return value


Data = Annotated[
    Path,
    Argument(metavar="DATA", help="A CSV, text, Excel, R, SPSS or Stata table, with column names."),
]
Responses = Annotated[
    list[str], Option(metavar="A,B", help="The responses. Every other column is a predictor.")
]
Ignore = Annotated[list[str] | None, Option(metavar="A,B", help="Columns to leave out.")]
Columns = Annotated[
    list[str] | None, Option(metavar="A,B", help="Use only these columns.  [default: all]")
]
RowLabels = Annotated[
    bool | None,
    Option(
        "--row-labels/--no-row-labels",
        help="Whether the first column labels the rows.  [default: recognised]",
        show_default=False,
    ),
]
DropIncomplete = Annotated[
    bool, Option("--drop-incomplete", help="Leave out the rows that have a missing value.")
]
Sheet = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The worksheet or R object of DATA.  [default: the first with cells]"
    ),
]
Encoding = Annotated[
    str, Option(metavar="NAME", help="The encoding of the text files, such as cp1252 or utf-16.")
]
Decimal = Annotated[Mark | None, Option(help="The decimal mark, where the files leave it open.")]
Missing = Annotated[
    list[str] | None,
    Option(metavar="CODE", help="Further codes for a missing value in DATA, such as -9."),
]
Transpose = Annotated[
    bool,
    Option("--transpose", help="DATA has a row for each variable, and a column for each case."),
]
Skip = Annotated[
    int, Option(min=0, metavar="N", help="Rows under DATA's header to skip, such as units.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]

Covariates = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Columns to adjust for without a penalty. They may be categories."),
]
Cross = Annotated[
    bool, Option("--cross", help="DATA is a cross in R/qtl's CSV format, with its own map.")
]
Genotypes = Annotated[
    list[str] | None,
    Option(metavar="A,H,B", help="The cross's codes for AA, AB, BB, not BB and not AA."),
]
Kind = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The cross: backcross, intercross, selfed, sib-mated or doubled haploid.  "
        "[default: recognised]",
    ),
]

Differences = Annotated[
    int | None,
    Option(min=1, metavar="ORDER", help="Structure: neighbouring columns act alike. Try order 1."),
]
Map = Annotated[
    Path | None,
    Option("--map", metavar="FILE", help="Structure: each marker's chromosome and position in cM."),
]
Matrix = Annotated[Path | None, Option(metavar="FILE", help="Structure: the p-by-p matrix L.")]
Mu = Annotated[float | None, Option(callback=_finite, help="The penalty on the direct links.")]
Lam = Annotated[
    float | None, Option(callback=_finite, help="The penalty on the edges between responses.")
]
Eta = Annotated[float | None, Option(callback=_finite, help="The weight of the structure.")]
Beta = Annotated[float, Option(help="The shape of the structural prior, at least 1.")]
Tol = Annotated[
    float, Option(callback=_finite, help="The distance from the optimum that must be proved.")
]
Seed = Annotated[int, Option(min=0, help="The seed of the random draws.")]
Jobs = Annotated[
    int, Option(callback=_not_zero, help="The number of parallel workers; -1 is one for each core.")
]


def _reader(
    *,
    transpose: Transpose = False,
    missing: Missing = None,
    skip: Skip = 0,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
) -> Any:
    from gengm.files.sheets import Reader

    return Reader(encoding, decimal, transpose, tuple(names(missing)), skip)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """``command`` with the options for reading in place of its parameter ``reader``."""
    own, options = (dict(inspect.signature(f).parameters) for f in (command, _reader))
    del own["reader"]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reader = _reader(**{name: given.pop(name) for name in options})
        command(**given, reader=reader)

    parameters = own | options
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return run


def names(lists: list[str] | None) -> list[str]:
    """The distinct names in an option's comma-separated lists. Quotes protect a comma."""
    cells = (clean(cell) for row in csv.reader(lists or [], skipinitialspace=True) for cell in row)
    return list(dict.fromkeys(filter(None, cells)))
