"""``gengm predict``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gengm._support.errors import Refusal
from gengm.cli import options as shared

if TYPE_CHECKING:
    import pandas as pd

    from gengm.files.model import SavedModel
    from gengm.files.sheets import Reader

LEVEL = 0.9


@shared.reads_files
def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model.json, or the folder that fit wrote.")
    ],
    data: shared.Data,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file.  [default: print it]")
    ] = None,
    level: Annotated[
        float | None, typer.Option(help=f"The coverage of the intervals.  [default: {LEVEL}]")
    ] = None,
    cross: shared.Cross = False,
    genotypes: shared.Genotypes = None,
    kind: shared.Kind = None,
    row_labels: shared.RowLabels = None,
    drop_incomplete: shared.DropIncomplete = False,
    sheet: shared.Sheet = None,
    overwrite: shared.Overwrite = False,
    *,
    reader: "Reader",
) -> None:
    """Predict the responses of new rows, with intervals, and flag unfamiliar rows.

    The predictors are found by name, in any order. Row labels are kept, and other columns are
    passed over.
    """
    from gengm.cli.crosses import cross_table, open_cross
    from gengm.files import load_model, output
    from gengm.files.tables import read_observations

    if out is not None and out.suffix.lower() in (".xlsx", ".xls"):
        raise Refusal(f"Predictions are written as CSV, so name the file {out.stem}.csv.")
    saved = load_model(model)
    columns = saved.coding.names or ()
    if read := open_cross(reader, data, cross, genotypes, kind, sheet):
        covariates = [columns[j] for j in saved.coding.covariates if columns[j] not in read.X]
        X = cross_table(reader, read, covariates, [], drop_incomplete)
    else:
        X = read_observations(
            reader,
            data,
            columns,
            others=False,
            text=[columns[j] for j in saved.coding.levels],
            worksheet=sheet,
            row_labels=row_labels,
            drop_incomplete=drop_incomplete,
        )
    table = _predictions(reader, saved, X, level)
    if X.index.name is not None:
        table.insert(0, X.index.name, X.index, allow_duplicates=True)
    if out is None:
        typer.echo(output.as_csv(table), nl=False)
    else:
        output.write_all(out.parent, {out.name: output.as_csv(table)}, overwrite)


def _predictions(
    reader: "Reader", saved: "SavedModel", X: "pd.DataFrame", level: float | None
) -> "pd.DataFrame":
    import numpy as np
    import pandas as pd

    from gengm.data.labels import listed

    def by_response(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(X), -1).T

    table = dict(zip(saved.responses, by_response(saved.predict(X)), strict=True))

    def add(name: str, values: np.ndarray) -> None:
        while name in table:  # A response may be called "distance" too.
            name += "_"
        table[name] = values

    try:
        ends = map(by_response, saved.predict_interval(X, LEVEL if level is None else level))
    except Refusal as refusal:
        if level is not None:
            raise
        reader.note(f"No intervals are written. {refusal}")
    else:
        for name, lower, upper in zip(saved.responses, *ends, strict=True):
            add(f"{name}_lower", lower)
            add(f"{name}_upper", upper)
    if saved.domain is not None:
        diagnostics = saved.diagnostics(X)
        for name, column in diagnostics.items():
            add(str(name), column.to_numpy())
        if (outside := np.flatnonzero(diagnostics.outside)).size:
            rows = listed(X.index[outside]) if X.index.name is not None else listed(outside + 1)
            reader.note(
                f"{len(outside)} of {len(X)} rows lie outside the training data, so their "
                f"predictions and intervals cannot be trusted: row {rows}."
            )
    return pd.DataFrame(table)
