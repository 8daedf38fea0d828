"""``gengm check``."""

from pathlib import Path
from typing import Annotated

import typer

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
    from gengm.certificate.proof import check as check_proof

    interval = check_proof(proof / "proof.npz" if proof.is_dir() else proof)
    gap = interval.upper - interval.lower
    print(interval)
    if not gap <= tol:
        print(f"Not proved within {tol:g} of the optimum: the gap is {gap:.1e}.")
        raise typer.Exit(shared.Exit.NO)
    print(f"Proved within {gap:.1e} of the optimum.")
