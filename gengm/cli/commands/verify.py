"""``gengm verify``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import gengm
from gengm._support.errors import Refusal
from gengm.cli import options as shared


class Preparation(StrEnum):
    """What the other program did to the data before it fitted them."""

    none = "none"
    centre = "center"
    predictors = "predictors"
    standardize = "standardize"


def verify(
    data: shared.Data,
    precision: Annotated[Path, typer.Option(metavar="FILE", help="The q-by-q matrix Omega_yy.")],
    responses: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The responses.  [default: all, as in a graphical lasso]"),
    ] = None,
    direct_links: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The q-by-p matrix Omega_yx.")
    ] = None,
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
    from gengm.cli.preparation import prepared
    from gengm.files.matrices import read_matrix
    from gengm.files.sheets import Reader
    from gengm.files.structure import read_structure
    from gengm.files.tables import read_observations, read_regression

    if (responses is None) != (direct_links is None):
        raise Refusal("Give both --responses and --direct-links or, for a full graph, neither.")
    if responses is None and lam is not None:
        mu = mu or 0.0
    ways = sum(way is not None for way in (mu, spring, mega_cggm))
    if ways != 1 or (mu is None and (lam, eta, beta) != (None, None, 1.0)):
        raise Refusal(
            "Give the penalties in one way: --mu with any of --lam, --eta and --beta, or --spring, "
            "or --mega-cggm. A full graph needs only --lam."
        )
    reader = Reader(encoding, decimal)
    reading: dict[str, Any] = {
        "ignore": shared.names(ignore),
        "worksheet": sheet,
        "row_labels": row_labels,
        "drop_incomplete": drop_incomplete,
    }
    if direct_links is None:
        Y = read_observations(reader, data, **reading)
        X, T = Y[[]], None
    else:
        X, Y = read_regression(reader, data, shared.names(responses), **reading)
        T = read_matrix(reader, direct_links, list(Y), list(X))
        if 1 in T.shape:  # A vector has no orientation to get wrong.
            T = T.reshape(Y.shape[1], -1)
    A = read_matrix(reader, precision, list(Y), list(Y))
    L = read_structure(reader, list(X), differences, map_file, matrix).matrix
    if L is not None and eta is None and spring is None:
        raise Refusal("A structure needs its weight. Give --mu and --eta, or --spring.")

    def judge(way: Preparation) -> "gengm.Verdict":
        x, y = X, Y
        if way != Preparation.none:
            x = prepared(X, scale=way != Preparation.centre)
            y = prepared(Y, scale=way == Preparation.standardize)
        if spring is not None:
            problem = gengm.from_spring(x, y, *spring, L)
        elif mega_cggm is not None:
            problem = gengm.from_mega_cggm(x, y, *mega_cggm)
        else:
            problem = gengm.Problem(x, y, mu, lam or 0.0, eta or 0.0, beta, L)
        return gengm.verify(problem, A, T, tol)

    verdict = judge(prepare)
    print(verdict)
    if not verdict.optimal:
        # Prepared columns have lost their means, so the verdict cannot see this slip.
        if prepare != Preparation.none and not verdict.slips and judge(Preparation.none):
            print("It would be the optimum if the data are left uncentred: drop --prepare.")
        raise typer.Exit(shared.Exit.NO)
