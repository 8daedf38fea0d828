"""``gengm reproduce``."""

from pathlib import Path
from typing import Annotated

import typer

from gengm.cli import options as shared


def reproduce(
    study: Annotated[
        str,
        typer.Argument(
            metavar="STUDY",
            help="prior, noise, scenario1, scenario2, beta, cookie, brassica or all.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for tables and figures.")],
    repeats: Annotated[int, typer.Option(min=1, help="The repeats of each experiment.")] = 25,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = -1,
) -> None:
    """Redo one of the paper's studies.

    A run that was interrupted resumes when it is given the same --out.
    """
    from gengm import studies

    for path in studies.reproduce(study, out, repeats=repeats, seed=seed, n_jobs=jobs):
        print(f"Wrote {path}")
