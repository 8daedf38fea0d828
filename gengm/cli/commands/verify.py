"""``gengm verify``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import gengm
from gengm.cli import options as shared


class Preparation(StrEnum):
    """What the other program did to the data before it fitted them."""

    none = "none"
    centre = "center"
    predictors = "predictors"
    standardize = "standardize"


def verify(
    data: shared.Data,
    responses: shared.Responses,
    precision: Annotated[Path, typer.Option(metavar="FILE", help="The q-by-q matrix Omega_yy.")],
    direct_links: Annotated[Path, typer.Option(metavar="FILE", help="The q-by-p matrix Omega_yx.")],
    mu: shared.Mu = None,
    lam: shared.Lam = None,
    eta: shared.Eta = None,
    beta: shared.Beta = 1.0,
    spring: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LAMBDA1 LAMBDA2", help="The penalties as R's spring takes them."),
    ] = None,
    mega_cggm: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="Y X", help="The penalties as mega-cggm's -y and -x."),
    ] = None,
    differences: shared.Differences = None,
    map_file: shared.Map = None,
    matrix: shared.Matrix = None,
    prepare: Annotated[
        Preparation,
        typer.Option(help="Centre DATA first; also scale its predictors; or scale every column."),
    ] = Preparation.none,
    tol: shared.Tol = 1e-6,
    ignore: shared.Ignore = None,
    row_labels: shared.RowLabels = None,
    drop_incomplete: shared.DropIncomplete = False,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = "utf-8",
    decimal: shared.Decimal = None,
) -> None:
    """Check whether another program's estimate is the optimum.

    The exit code is 0 if it is proved optimal, 1 if not, and 2 if the input cannot be read.
    """
    from gengm.cli.files.matrices import read_matrix
    from gengm.cli.files.sheets import Reader
    from gengm.cli.files.structure import read_structure
    from gengm.cli.files.tables import read_regression
    from gengm.cli.preparation import prepared

    ways = sum(way is not None for way in (mu, spring, mega_cggm))
    if ways != 1 or (mu is None and (lam, eta, beta) != (None, None, 1.0)):
        raise ValueError(
            "Give the penalties in one way: --mu with any of --lam, --eta and --beta, or --spring, "
            "or --mega-cggm."
        )
    reader = Reader(encoding, decimal)
    X, Y = read_regression(
        reader,
        data,
        shared.names(responses),
        ignore=shared.names(ignore),
        worksheet=sheet,
        row_labels=row_labels,
        drop_incomplete=drop_incomplete,
    )
    L = read_structure(reader, list(X), differences, map_file, matrix).matrix
    if L is not None and eta is None and spring is None:
        raise ValueError("A structure needs its weight. Give --mu and --eta, or --spring.")
    A = read_matrix(reader, precision, list(Y), list(Y))
    T = read_matrix(reader, direct_links, list(Y), list(X))
    if 1 in T.shape:  # A vector has no orientation to get wrong.
        T = T.reshape(len(A), -1)
    if prepare != Preparation.none:
        X = prepared(X, scale=prepare != Preparation.centre)
        Y = prepared(Y, scale=prepare == Preparation.standardize)

    if spring is not None:
        problem = gengm.from_spring(X, Y, *spring, L)
    elif mega_cggm is not None:
        problem = gengm.from_mega_cggm(X, Y, *mega_cggm)
    else:
        problem = gengm.Problem(X, Y, mu, lam or 0.0, eta or 0.0, beta, L)
    verdict = gengm.verify(problem, A, T, tol)
    print(verdict)
    if not verdict.optimal:
        raise typer.Exit(shared.Exit.NO)
