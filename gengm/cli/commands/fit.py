"""``gengm fit``."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gengm._support.errors import Refusal
from gengm.cli import options as shared
from gengm.cli.penalties import Links, Mtp2, Penalty, penalties

if TYPE_CHECKING:
    import pandas as pd

    from gengm.files.cross import Cross
    from gengm.files.sheets import Reader
    from gengm.files.structure import Structure

FILES = ("findings.csv", "links.csv", "model.json", "report.html")
PROOF = "proof.npz"
MOST_PRINTED = 10


class Criterion(StrEnum):
    """What chooses the penalties."""

    cv = "cv"
    aic = "aic"
    bic = "bic"
    ebic = "ebic"


@shared.reads_files
def fit(
    data: shared.Data,
    responses: shared.Responses,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    covariates: shared.Covariates = None,
    groups: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A column that labels related rows, such as replicates."),
    ] = None,
    kinship: Annotated[
        str,
        typer.Option(
            metavar="FILE",
            help="For the findings: the rows' n-by-n kinship, none, or auto to use the genotypes.",
        ),
    ] = "auto",
    level: Annotated[float, typer.Option(help="The error rate of the findings.")] = 0.05,
    differences: shared.Differences = None,
    map_file: shared.Map = None,
    matrix: shared.Matrix = None,
    cross: shared.Cross = False,
    genotypes: shared.Genotypes = None,
    kind: shared.Kind = None,
    penalty: Penalty = Links.l1,
    mtp2: Mtp2 = False,
    mu: shared.Mu = None,
    lam: shared.Lam = None,
    eta: shared.Eta = None,
    beta: shared.Beta = 1.0,
    standardize: Annotated[bool, typer.Option(help="Scale each column to unit variance.")] = True,
    criterion: Annotated[
        Criterion, typer.Option(help="Choose by cross-validation or by an information criterion.")
    ] = Criterion.cv,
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
    proof: Annotated[
        bool, typer.Option("--proof", help=f"Also write {PROOF}, which gengm check can confirm.")
    ] = False,
    columns: shared.Columns = None,
    ignore: shared.Ignore = None,
    row_labels: shared.RowLabels = None,
    drop_incomplete: shared.DropIncomplete = False,
    sheet: shared.Sheet = None,
    overwrite: shared.Overwrite = False,
    *,
    reader: "Reader",
) -> None:
    """Find direct links and fit a model; write both, and a report.

    Cross-validation chooses each penalty that is not given. With --mu, lam and eta default to 0
    instead, except that eta is still chosen if there is a structure.
    """
    from gengm._support.checks import check_between
    from gengm.cli.crosses import cross_table, note_unused_sex, open_cross
    from gengm.estimators import GenGM, GenGMCV, GenGMIC
    from gengm.files import output, save_model, write_report
    from gengm.files.matrices import read_kinship
    from gengm.files.structure import read_structure
    from gengm.files.tables import note_levels, read_regression

    check_between(level, "--level", 0, 1)
    if criterion != Criterion.cv and (groups or one_se):
        raise Refusal("--groups and --one-se need cross-validation. Leave out --criterion.")
    if cross and (differences or map_file or matrix):
        raise Refusal("A cross has its own map. Leave out --differences, --map and --matrix.")
    targets, adjusted, ignored = map(shared.names, (responses, covariates, ignore))
    if (only := shared.names(columns)) and cross:
        raise Refusal("A cross has its own markers. Leave some out with --ignore, not --columns.")
    grouping = [] if groups is None else [groups]
    if len({*targets, *adjusted, *grouping}) < len(targets + adjusted + grouping):
        raise Refusal("A column can be in only one of --responses, --covariates and --groups.")
    written = (*FILES, PROOF) if proof else FILES
    output.require_free(out, written, overwrite)

    if read := open_cross(reader, data, cross, genotypes, kind, sheet):
        read, structure = _without_markers(read, ignored, data.name)
        table = cross_table(reader, read, adjusted + grouping, targets, drop_incomplete)
        X, Y = table.drop(columns=targets), table[targets]
        note_unused_sex(reader, read, adjusted + grouping + targets + ignored)
    else:
        X, Y = read_regression(
            reader,
            data,
            targets,
            [*only, *adjusted, *grouping] if only else [],
            ignore=ignored,
            categories=adjusted,
            text=grouping,
            gaps=targets,
            worksheet=sheet,
            row_labels=row_labels,
            drop_incomplete=drop_incomplete,
        )
        if X.index.name is None:  # A finding may name a row, and a file's rows count from 1.
            X.index = Y.index = X.index + 1
        linked = [name for name in X if name not in adjusted + grouping]
        structure = read_structure(reader, linked, differences, map_file, matrix)
    labels = None if groups is None else X.pop(groups).to_numpy()
    related: Any = None if kinship == "none" else kinship
    if related not in ("auto", None):
        related = read_kinship(reader, Path(kinship), X.index)
    if gaps := int(Y.isna().sum().sum()):
        reader.note(f"{gaps} of {Y.size} response values are missing; the others are used.")
    note_levels(reader, X[adjusted])

    settings: dict[str, Any] = {"standardize": standardize, "solver": solver, "tol": tol}
    settings |= {"structure": structure.matrix, "covariates": adjusted or None}
    settings |= penalties(penalty, mtp2, structure.matrix)
    if mu is not None:
        lam = lam or 0.0
        if eta is None and structure.matrix is None:
            eta = 0.0
        elif eta is None:
            reader.note("The search chooses eta, the structure's weight. --eta would fix it.")
    grids: dict[str, Any] = {"mus": mu, "lams": lam, "etas": eta, "betas": beta, "n_jobs": jobs}
    model: Any
    with _as_notes(reader):
        if mu is not None and eta is not None and labels is None:
            model = GenGM(mu, lam, eta, beta, **settings).fit(X, Y)
        elif criterion != Criterion.cv:
            model = GenGMIC(criterion=criterion.value, **grids, **settings).fit(X, Y)
        else:  # With groups, even given penalties need folds that keep each group together.
            _require_folds(len(X), labels, folds)
            model = GenGMCV(cv=folds, one_se=one_se, random_state=seed, **grids, **settings)
            model.fit(X, Y, groups=labels)

    with output.staged(out, written, overwrite) as aside:
        if proof:
            (aside / PROOF).write_bytes(model.solution_.proof().to_bytes())
        elif (out / PROOF).exists():
            reader.note(f"{out / PROOF} is from an earlier fit. --proof would replace it.")
        with _as_notes(reader):
            save_model(model, aside / "model.json", structure=structure.description)
        with _as_notes(reader):
            found = write_report(
                model,
                X,
                Y,
                aside / "report.html",
                level=level,
                groups=labels,
                kinship=related,
                random_state=seed,
                title=data.name,
                structure=structure.description,
                notes=reader.notes,
            )
        (aside / "findings.csv").write_bytes(output.as_csv(_as_text(found)))
        (aside / "links.csv").write_bytes(output.as_csv(model.links()))
        print(f"Rows: {len(X)}. Predictors: {X.shape[1] - len(adjusted)}. Responses: {Y.shape[1]}.")
        print(*_of_findings(found, level), *_of_model(model), sep="\n")
    if not model.converged_:
        raise typer.Exit(shared.Exit.NO)


def _without_markers(cross: "Cross", ignored: list[str], name: str) -> tuple["Cross", "Structure"]:
    from dataclasses import replace

    from gengm import structures
    from gengm.files.structure import Structure

    cross.phenotypes([column for column in ignored if column not in cross.X])  # Or it refuses.
    kept = cross.map[~cross.map.marker.isin(ignored)]
    if cross.structure is None:
        return replace(cross, X=cross.X[kept.marker]), Structure(None, "the identity")
    L = structures.genetic_map(kept.chromosome, kept.position, markers=kept.marker)
    return replace(cross, X=cross.X[kept.marker]), Structure(L, f"the map in {name}")


def _require_folds(rows: int, groups: Any, folds: int) -> None:
    if groups is not None and (count := len(set(groups))) < folds:
        raise Refusal(
            f"{count} groups are too few for {folds}-fold cross-validation. Lower --folds, or "
            "give that column as one of the --covariates."
        )
    if rows < max(folds, 4):
        raise Refusal(
            f"{rows} rows are too few for {folds}-fold cross-validation. Lower --folds, or give "
            "--mu and --eta."
        )


@contextmanager
def _as_notes(reader: "Reader") -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)
        yield
    for text in (str(warning.message) for warning in caught):
        if text not in reader.notes:
            reader.note(text)


def _as_text(found: "pd.DataFrame | None") -> "pd.DataFrame":
    import pandas as pd

    from gengm.inference.listing import KINDS, columns

    if found is None:
        return pd.DataFrame(columns=[*columns(), "meaning"])
    found = found.assign(**{name: found[name].map("; ".join) for name in ("candidates", "affects")})
    found["meaning"] = found.kind.map(KINDS)
    return found.astype(object).where(found.notna(), "")


def _of_findings(found: "pd.DataFrame | None", level: float) -> Iterator[str]:
    from gengm.data.labels import listed
    from gengm.inference.listing import KINDS

    if found is None:
        yield "Findings: the links could not be tested."
        return
    yield f"Findings at level {level:g}: {len(found) or 'none'}."
    for row in found.head(MOST_PRINTED).itertuples():
        place = (
            f" (chromosome {row.chromosome}, {row.position:.1f} cM)" if "position" in found else ""
        )
        run = f" and {row.width - 1} neighbours" if getattr(row, "width", 1) > 1 else ""
        if not run and len(row.candidates) > 1:
            run = f", one of {len(row.candidates)} candidates"
        size = f"total effect {row.total_effect:.3g}"
        if row.kind != "shared":
            size = f"{KINDS[row.kind]}, partial correlation {row.partial_correlation:.2f}, {size}"
        others = [name for name in row.affects if name != row.response]
        moves = "also moves" if row.response in row.affects else "moves only"
        also = f"; the locus {moves} {listed(others)}" if others else ""
        yield f"  {row.response}: {row.predictor}{place}{run}, {size}, p = {row.p_value:.2g}{also}"
    if len(found) > MOST_PRINTED:
        yield f"  and {len(found) - MOST_PRINTED} more."
    yield from found.attrs["notes"]
    if found.attrs["related"]:
        yield "Held-out rows have relatives in the fit, so their errors are optimistic."


def _of_model(model: Any) -> Iterator[str]:
    from gengm.files.model import describe
    from gengm.files.report import held_out_errors

    if (errors := held_out_errors(model)) is not None:
        baseline = "the covariates alone" if model.covariates else "the mean"
        yield f"Held-out root mean squared error, and that of {baseline}:"
        for row in errors.head(MOST_PRINTED).itertuples():
            yield f"  {row.response}: {row.error:.4g} against {row.baseline:.4g}"
        if len(errors) > MOST_PRINTED:
            yield f"  and {len(errors) - MOST_PRINTED} more in the report."
    levels = ", ".join(f"{k}={value:.6g}" for k, value in describe(model)["penalties"].items())
    yield f"Fitted links, which are not tested: {len(model.links())}, at {levels}."
    if model.separate_:
        yield "A separate lasso for each response predicted best, so that is the fit."
    verdict = "Certified" if model.converged_ else "Not certified: only proved"
    optimum = "the optimum of EM's last step, a local result" if model.local_ else "the optimum"
    yield f"{verdict} within {model.dual_gap_:.1e} of {optimum}; objective {model.objective_:.8g}."
