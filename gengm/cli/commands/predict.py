"""``gengm predict``."""

from pathlib import Path
from typing import Annotated

import typer

from gengm._support.errors import Refusal
from gengm.cli import options as shared


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model.json, or the folder that fit wrote.")
    ],
    data: shared.Data,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file.  [default: print it]")
    ] = None,
    row_labels: shared.RowLabels = None,
    drop_incomplete: shared.DropIncomplete = False,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = "utf-8",
    decimal: shared.Decimal = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Predict the responses of new rows.

    The predictors are found by name, in any order. Row labels are kept, and other columns are
    passed over.
    """
    from gengm.files import output
    from gengm.files.model import read_model
    from gengm.files.sheets import Reader
    from gengm.files.tables import read_observations

    if out is not None and out.suffix.lower() in (".xlsx", ".xls"):
        raise Refusal(f"Predictions are written as CSV, so name the file {out.stem}.csv.")
    saved = read_model(model)
    X = read_observations(
        Reader(encoding, decimal),
        data,
        saved.predictors,
        others=False,
        worksheet=sheet,
        row_labels=row_labels,
        drop_incomplete=drop_incomplete,
    )
    means = saved.predict(X)
    if X.index.name is not None:
        means.insert(0, X.index.name, X.index, allow_duplicates=True)
    if out is None:
        typer.echo(output.as_csv(means), nl=False)
    else:
        output.write_all(out.parent, {out.name: output.as_csv(means)}, overwrite)
