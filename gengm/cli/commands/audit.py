"""``gengm audit``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gengm._support.checks import check_between
from gengm.cli import options as shared

if TYPE_CHECKING:
    from gengm.problem import Problem


def audit(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")
    ],
    penalize_diagonal: Annotated[
        bool, typer.Option("--penalize-diagonal", help="Its penalty is on the diagonal too.")
    ] = False,
    time_limit: Annotated[float, typer.Option(help="The seconds for each case.")] = 60.0,
    tol: shared.Tol = 1e-6,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table.")] = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Audit a graphical lasso in any language on hard cases.

    In COMMAND, {S} stands for a CSV file with the covariance and no labels, {alpha} for the
    penalty, and {out} for the CSV file to which it must write the precision. No shell is used.

    The exit code is 0 if every answer is proved optimal, 1 if not, and 2 if the command is wrong.
    """
    from gengm import verification
    from gengm.files import output
    from gengm.files.programs import Command
    from gengm.penalties import L1

    def lasso(problem: "Problem", alpha: float) -> "Problem":
        return problem.replace(lam=alpha, precision_penalty=L1(diagonal=penalize_diagonal))

    check_between(time_limit, "--time-limit", 0)
    program = Command(command, time_limit)
    if out is not None:
        output.require_free(out.parent, [out.name], overwrite)
    report = verification.audit(program, lasso, tol=tol)
    print(report)
    if out is not None:
        output.write_all(out.parent, {out.name: output.as_csv(report.table)}, overwrite)
    if not report.passed:
        raise typer.Exit(shared.Exit.NO)
