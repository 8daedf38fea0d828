"""``gengm fit``."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import gengm
from gengm._support.errors import Refusal
from gengm.cli import options as shared

FILES = ("links.csv", "model.json", "report.html")


def fit(
    data: shared.Data,
    responses: shared.Responses,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    differences: shared.Differences = None,
    map_file: shared.Map = None,
    matrix: shared.Matrix = None,
    mu: shared.Mu = None,
    lam: shared.Lam = None,
    eta: shared.Eta = None,
    beta: shared.Beta = 1.0,
    standardize: Annotated[bool, typer.Option(help="Scale each column to unit variance.")] = True,
    folds: Annotated[int, typer.Option(min=2, help="The folds of the cross-validation.")] = 5,
    one_se: Annotated[
        bool, typer.Option("--one-se", help="Keep the fewest links that predict about as well.")
    ] = False,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = 1,
    solver: Annotated[
        str, typer.Option(metavar="NAME", help="Such as newton or clarabel.")
    ] = "auto",
    tol: shared.Tol = 1e-6,
    ignore: shared.Ignore = None,
    row_labels: shared.RowLabels = None,
    drop_incomplete: shared.DropIncomplete = False,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = "utf-8",
    decimal: shared.Decimal = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Fit a model; write its links and a report.

    Cross-validation chooses each penalty that is not given. With --mu, lam and eta default to 0
    instead, except that eta is still chosen if there is a structure.
    """
    from gengm.files import output
    from gengm.files.model import as_json, describe
    from gengm.files.sheets import Reader
    from gengm.files.structure import read_structure
    from gengm.files.tables import read_regression

    output.require_free(out, FILES, overwrite)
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
    structure = read_structure(reader, list(X), differences, map_file, matrix)

    model: Any
    settings: dict[str, Any] = {"standardize": standardize, "solver": solver, "tol": tol}
    if mu is not None and (eta is not None or structure.matrix is None):
        model = gengm.GenGM(mu, lam or 0.0, eta or 0.0, beta, structure.matrix, **settings)
    else:
        if len(X) < max(folds, 4):
            raise Refusal(
                f"{len(X)} rows are too few for {folds}-fold cross-validation. Lower --folds, or "
                "give --mu and --eta."
            )
        if mu is not None:
            reader.note("Cross-validation chooses eta, the structure's weight. --eta would fix it.")
            lam = lam or 0.0
        settings |= {"cv": folds, "one_se": one_se, "random_state": seed, "n_jobs": jobs}
        model = gengm.GenGMCV(structure.matrix, mus=mu, lams=lam, etas=eta, betas=beta, **settings)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)
        model.fit(X, Y)
    for warning in caught:
        reader.note(str(warning.message))

    from gengm.files.report import report

    saved, links = describe(model, len(X), structure.description), model.links()
    page = report(model, saved, structure, data.name, reader.notes)
    contents = output.as_csv(links), as_json(saved), page
    penalties = ", ".join(f"{name}={value:.6g}" for name, value in saved["penalties"].items())
    verdict = "Certified" if model.converged_ else "Not certified: only proved"
    print(f"Rows: {len(X)}. Predictors: {X.shape[1]}. Responses: {Y.shape[1]}.")
    print(f"Direct links: {len(links)}, at {penalties}.")
    if hasattr(model, "results_"):
        best, unit = model.results_.loc[model.best_index_], ", as a share of the variance"
        error = f"{best.score:.3g} (standard error {best.standard_error:.2g})"
        print(f"Held-out squared error{unit * standardize}: {error}.")
    print(
        f"{verdict} within {model.dual_gap_:.1e} of the optimum; objective {model.objective_:.8g}."
    )
    output.write_all(out, dict(zip(FILES, contents, strict=True)), overwrite)
    if not model.converged_:
        raise typer.Exit(shared.Exit.NO)
