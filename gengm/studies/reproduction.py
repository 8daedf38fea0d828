"""`reproduce`: run one of the paper's studies, and write its tables and figures."""

from os import PathLike
from pathlib import Path

import pandas as pd

from gengm._support.checks import as_count
from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.staging import staging
from gengm.studies import distributions, real, simulated
from gengm.studies.protocol import Protocol

# Those that may have to download data come first, so that they fail before any long wait.
_STUDIES = {
    "cookie": real.cookie,
    "brassica": real.brassica,
    "prior": distributions.prior,
    "noise": distributions.noise,
    "scenario1": simulated.scenario1,
    "scenario2": simulated.scenario2,
    "beta": simulated.beta,
}
STUDIES = (*_STUDIES, "all")


def reproduce(
    study: str, out: str | PathLike[str], repeats: int = 25, seed: int = 0, n_jobs: int | None = -1
) -> list[Path]:
    """Write the CSV tables and PNG figures of ``study`` into the folder ``out``.

    Finished fits are kept in ``out/cache`` under a hash of their settings and data, so a second
    call resumes, and takes over no result of other settings. A study's files replace its earlier
    ones once all of them are complete.

    Parameters
    ----------
    study : str
        One of `STUDIES`.
    out : path
    repeats : int
        ``noise`` takes 40 draws for each. ``cookie`` keeps its split and redraws its folds.
    seed, n_jobs
        As in `compare`.

    Returns
    -------
    list of Path
        The tables and figures.
    """
    if study not in STUDIES:
        raise Refusal(f"study must be one of {', '.join(STUDIES)}, but is {study!r}.")
    out, written = Path(out), []
    protocol = Protocol(
        as_count(repeats, "repeats"), as_count(seed, "seed", 0), n_jobs, out / "cache"
    )
    out.mkdir(parents=True, exist_ok=True)
    for name in _STUDIES if study == "all" else [study]:
        # The protocol fixes coarse grids, and the tables list every penalty chosen.
        with filtered(message="The chosen .* lies at the edge", in_workers=True):
            products = _STUDIES[name](protocol)
        with staging(out) as scratch:
            for stem, product in products.items():
                if isinstance(product, pd.DataFrame):
                    product.to_csv(path := scratch / f"{stem}.csv", index=False)
                else:
                    product.savefig(path := scratch / f"{stem}.png", dpi=150)
                written.append(out / path.name)
    return written
