"""``gengm check``."""

from pathlib import Path
from typing import Annotated

import typer

import gengm
from gengm.cli import options as shared


def check(
    proof: Annotated[
        Path, typer.Argument(metavar="PROOF", help="A proof.npz, or the folder that fit wrote.")
    ],
    tol: shared.Tol = 1e-6,
) -> None:
    """Prove a saved proof again, in ball arithmetic.

    The exit code is 0 if its estimate is proved within --tol of the optimum, 1 if not, and 2 if
    the proof is refused.
    """
    interval = gengm.check(proof / "proof.npz" if proof.is_dir() else proof)
    gap = interval.upper - interval.lower
    print(f"The optimum is at least {interval.lower!r}.")
    print(f"The estimate's objective is at most {interval.upper!r}.")
    if interval.shift:
        share = f"{interval.shift:.1e}"
        print(f"This holds with the diagonal of L or the moments raised by a share of {share}.")
    if not gap <= tol:
        print(f"Not proved within {tol:g} of the optimum: the gap is {gap:.1e}.")
        raise typer.Exit(shared.Exit.NO)
    print(f"Proved within {gap:.1e} of the optimum.")
