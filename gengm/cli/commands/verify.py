"""``gengm verify``."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gengm._support.errors import Refusal
from gengm.cli import options as shared
from gengm.cli import peers
from gengm.cli.penalties import Links, Mtp2, Penalty, penalties

if TYPE_CHECKING:
    from gengm.verification import Verdict

# The options that go with each way to give the penalties. Any other would be dropped in silence.
_LINKS = ("--responses", "--direct-links", "--coefficients")
_ESTIMATE = (*_LINKS, "--precision", "--prepare")
_STRUCTURES = ("--differences", "--map", "--matrix")
_MODEL = ("--lam", "--eta", "--beta", "--penalty", "--mtp2", "--known-precision")
_GOES_WITH = {
    "--mu": (*_ESTIMATE, *_STRUCTURES, *_MODEL),
    "--spring": (*_ESTIMATE, *_STRUCTURES),
    "--mega-cggm": _ESTIMATE,
    "--glmnet": _LINKS,
    "--sklearn": (*_LINKS, "--penalty"),
    "--glasso": ("--precision",),
    "--huge": ("--precision",),
}


class Preparation(StrEnum):
    """What the other program did to the data before it fitted them."""

    none = "none"
    centre = "center"
    predictors = "predictors"
    standardize = "standardize"


def verify(
    data: shared.Data,
    precision: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The q-by-q matrix Omega_yy.")
    ] = None,
    responses: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The responses.  [default: all, as in a graphical lasso]"),
    ] = None,
    direct_links: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The q-by-p matrix Omega_yx.")
    ] = None,
    coefficients: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The p-by-q coefficients, in place of --direct-links."),
    ] = None,
    known_precision: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Hold Omega_yy at this matrix.  [default: the identity, if no --precision]",
        ),
    ] = None,
    mu: shared.Mu = None,
    lam: shared.Lam = None,
    eta: shared.Eta = None,
    beta: shared.Beta = 1.0,
    penalty: Penalty = Links.l1,
    mtp2: Mtp2 = False,
    spring: peers.Spring = None,
    mega_cggm: peers.MegaCggm = None,
    glmnet: peers.Glmnet = None,
    sklearn: peers.Sklearn = None,
    glasso: peers.Glasso = None,
    huge: peers.Huge = None,
    differences: shared.Differences = None,
    map_file: shared.Map = None,
    matrix: shared.Matrix = None,
    prepare: Annotated[
        Preparation,
        typer.Option(help="Centre DATA first; also scale its predictors; or scale every column."),
    ] = Preparation.none,
    tol: shared.Tol = 1e-6,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdict as JSON.")] = False,
    proof: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a proof for gengm check.")
    ] = None,
    overwrite: shared.Overwrite = False,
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
    import numpy as np

    from gengm import verification
    from gengm.cli.preparation import prepared
    from gengm.files import output
    from gengm.files.matrices import read_matrix
    from gengm.files.sheets import Reader
    from gengm.files.structure import read_structure
    from gengm.files.tables import read_observations, read_regression
    from gengm.problem import Problem

    options: dict[str, Any] = {
        "--mu": (mu or 0.0) if responses is None and lam is not None else mu,
        "--spring": spring,
        "--mega-cggm": mega_cggm,
        "--glmnet": glmnet,
        "--sklearn": sklearn,
        "--glasso": glasso,
        "--huge": huge,
        "--responses": responses,
        "--precision": precision,
        "--known-precision": known_precision,
        "--direct-links": direct_links,
        "--coefficients": coefficients,
        "--differences": differences,
        "--map": map_file,
        "--matrix": matrix,
        "--lam": lam,
        "--eta": eta,
        "--beta": None if beta == 1 else beta,
        "--penalty": None if penalty == Links.l1 else penalty,
        "--mtp2": mtp2 or None,
        "--prepare": None if prepare == Preparation.none else prepare,
    }
    way = _way({name: value for name, value in options.items() if value is not None})
    if proof is not None:
        output.require_free(proof.parent, [proof.name], overwrite)
    reader = Reader(encoding, decimal)
    reading: dict[str, Any] = {
        "ignore": shared.names(ignore),
        "worksheet": sheet,
        "row_labels": row_labels,
        "drop_incomplete": drop_incomplete,
    }
    if responses is None:
        Y = read_observations(reader, data, **reading)
        X = Y[[]]
    else:
        X, Y = read_regression(reader, data, shared.names(responses), **reading)
    x, y = list(X), list(Y)
    T = direct_links and read_matrix(reader, direct_links, y, x, upright=1 in (len(x), len(y)))
    B = coefficients and read_matrix(reader, coefficients, x, y, upright=True)
    A, known = (path and read_matrix(reader, path, y, y) for path in (precision, known_precision))
    if A is None and known is None and way == "--mu":
        reader.note("With no --precision, Omega_yy is held at the identity, as in a lasso.")
        known = np.eye(len(y))
    L = read_structure(reader, x, differences, map_file, matrix).matrix

    def judge(done: Preparation) -> "Verdict":
        rows = X, Y
        if done != Preparation.none:
            rows = (
                prepared(X, done != Preparation.centre),
                prepared(Y, done == Preparation.standardize),
            )
        if way == "--mu":
            levels = options[way], lam or 0.0, eta or 0.0, beta
            problem = Problem(*rows, *levels, L, known, **penalties(penalty, mtp2, L))
        else:
            problem = peers.pose(way, options[way], *rows, L, penalty == Links.group)
        return verification.verify(problem, A, T, tol, coefficients=B)

    verdict = judge(prepare)
    # Prepared columns have lost their means, so the verdict cannot see this slip.
    if not (verdict or verdict.slips) and prepare != Preparation.none and judge(Preparation.none):
        verdict = replace(verdict, slips=("the data are left uncentred: drop --prepare",))
    print(json.dumps(verdict.to_dict(), allow_nan=False) if as_json else verdict)
    if proof is not None:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            output.write_all(proof.parent, {proof.name: verdict.proof().to_bytes()}, overwrite)
    if not verdict.optimal:
        raise typer.Exit(shared.Exit.NO)


def _way(given: dict[str, Any]) -> str:
    """The one option that gives the penalties, if the other options ``given`` suit it."""
    ways = [way for way in _GOES_WITH if way in given]
    if len(ways) != 1:
        raise Refusal(
            "Give the penalties in one way: --mu with any of --lam, --eta and --beta, or one of "
            f"{', '.join(list(_GOES_WITH)[1:])}. A full graph needs only --lam."
        )
    way, has = ways[0], given.keys()
    if spare := [name for name in given if name not in (way, *_GOES_WITH[way])]:
        raise Refusal(f"{way} does not go with {' or '.join(spare)}. Leave one of them out.")
    regression = "--responses" in has or way not in ("--mu", "--glasso", "--huge")
    if len(has & {*_LINKS}) != 2 * regression or (regression and "--responses" not in has):
        raise Refusal(
            "Give --responses with one of --direct-links and --coefficients or, for a full graph, "
            "none of them."
        )
    lasso = way in ("--glmnet", "--sklearn") or (way == "--mu" and "--coefficients" in has)
    if not lasso and not has & {"--precision", "--known-precision"}:
        raise Refusal("Give the estimate's --precision.")
    if way == "--mu" and has & {*_STRUCTURES} and "--eta" not in has:
        raise Refusal("A structure needs its weight. Give --mu and --eta, or --spring.")
    if way == "--sklearn" and given.get("--penalty", Links.group) != Links.group:
        raise Refusal("With --sklearn, --penalty is l1 or, for the MultiTask forms, group.")
    return way
