"""Audit the graphical lassos of several packages, each at its defaults and at a tight tolerance.

    python peers.py [--glasso RSCRIPT] [--glassofast RSCRIPT]

It needs gglasso, nilearn and regain beside gengm. The options name an Rscript with that package.
"""

import argparse
import contextlib
import io
import subprocess
import warnings
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from gglasso.solver.single_admm_solver import ADMM_SGL
from nilearn.connectome import group_sparse_covariance
from regain.covariance.graphical_lasso_ import graphical_lasso as regain_lasso
from sklearn.covariance import graphical_lasso

import gengm
from gengm.files.programs import Command

TIGHT, ROUNDS, SECONDS = 1e-10, 10_000, 10


def by_gengm(S, alpha, **options):
    return gengm.solve(gengm.Problem.from_moments(S, lam=alpha), **options).precision


def by_sklearn(S, alpha, **options):
    return graphical_lasso(S, alpha, **options)[1]


def by_gglasso(S, alpha, **options):
    """It prints its status, and does not warn."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        found = ADMM_SGL(S, alpha, np.eye(len(S)), **options)[0]["Theta"]
    if "status: optimal" not in printed.getvalue():
        warnings.warn(printed.getvalue(), stacklevel=1)
    return found


def by_nilearn(S, alpha, **options):
    """It takes rows, so it gets one subject whose covariance is S."""
    scale = np.sqrt(S.diagonal())
    values, vectors = np.linalg.eigh(S / np.outer(scale, scale))
    root = (vectors * np.sqrt(len(S) * values.clip(0))).T * scale
    return group_sparse_covariance([np.vstack([root, -root])], alpha, **options)[1][..., 0]


def by_regain(S, alpha, **options):
    return regain_lasso(S, alpha, **options)[0]


def with_diagonal(problem, alpha):
    return problem.replace(lam=alpha, precision_penalty=gengm.penalties.L1(diagonal=True))


def solvers(options):
    """Each one's name, setting, function and model."""
    for solver in "auto", "admm", "clarabel", "scs":
        yield f"gengm, `{solver}`", "default", partial(by_gengm, solver=solver), None
    admm = {"tol": TIGHT, "rtol": TIGHT, "max_iter": ROUNDS}
    for package, fit, tight in [
        ("scikit-learn", by_sklearn, {"tol": TIGHT, "enet_tol": TIGHT, "max_iter": 1000}),
        ("gglasso", by_gglasso, admm),
        ("nilearn", by_nilearn, {"tol": TIGHT, "max_iter": 200}),
        ("regain", by_regain, admm),
    ]:
        yield f"{package} {version(package)}", "default", fit, None
        yield f"{package} {version(package)}", "tight", partial(fit, **tight), None
    for package, rscript in ("glasso", options.glasso), ("glassoFast", options.glassofast):
        for setting in ("default", "tight") if rscript else ():
            asked = [rscript, "-e", f'cat(format(packageVersion("{package}")))']
            name = f"{package} {subprocess.check_output(asked, text=True)}"
            words = [rscript, str(Path(__file__).with_name("fit.R")), package, setting]
            yield (
                name,
                setting,
                Command([*words, "{S}", "{alpha}", "{out}"], SECONDS),
                with_diagonal,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--glasso", metavar="RSCRIPT")
    parser.add_argument("--glassofast", metavar="RSCRIPT")
    for name, setting, fit, build in solvers(parser.parse_args()):
        table = gengm.audit(fit, build).table
        far = table[table.verdict.eq("not optimal") & (table.excess > 1e-2)]
        poor = table[table.verdict.isin(["invalid", "not finite"]) | table.index.isin(far.index)]
        counts = [
            table.verdict.eq("optimal").sum(),
            table.verdict.eq("not optimal").sum() - len(far),
            len(far),
            len(poor) - len(far),
            table.verdict.isin(["error", "timed out"]).sum(),
            (~poor.warned).sum(),
        ]
        print("", name, setting, *counts, "", sep=" | ")
        others = table[~table.verdict.isin(["optimal"]) & ~(table.excess < 1e-2)]
        for row in others.itertuples():
            print(f"    {row.case}: {row.verdict} {row.excess:.2g} {row.note[:80]}", flush=True)
