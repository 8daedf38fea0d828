"""Writing results: never over an earlier one unasked, and never in part."""

import csv
import io
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.staging import staging
from gengm.files.text import protect

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def require_free(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Refuse, before any long work, a place where these files cannot or should not go."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise Refusal(f"{nearest} is not a folder that can be written to. Choose another --out.")
    for path in (folder / name for name in names):
        if path.exists() and not path.is_file():
            raise Refusal(f"{path} exists and is not a file. Choose another --out.")
        if path.exists() and not overwrite:
            raise Refusal(f"{path} already exists. Choose another --out, or add --overwrite.")


@contextmanager
def staged(folder: Path, names: Collection[str], overwrite: bool) -> Iterator[Path]:
    """A place to write the files ``names``, which move into ``folder`` once all are complete."""
    require_free(folder, names, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    with staging(folder) as aside:
        yield aside
    print(f"Wrote {', '.join(str(folder / name) for name in names)}")


def write_all(folder: Path, files: Mapping[str, bytes], overwrite: bool) -> None:
    """Write all of ``files``, or none."""
    with staged(folder, files, overwrite) as aside:
        for name, content in files.items():
            (aside / name).write_bytes(content)


def as_csv(table: pd.DataFrame) -> bytes:
    """The columns as UTF-8 CSV in which a spreadsheet finds no formula."""

    def cell(value: Any) -> Any:
        return protect(value) if isinstance(value, str) else value

    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(cell, row) for row in [table.columns, *table.to_numpy(dtype=object)])
    return text.getvalue().encode()


def as_pictures(ax: "Axes", *forms: str) -> list[bytes]:
    """The figure of ``ax`` in each of the ``forms`` ``"png"`` and ``"svg"``. It is then closed."""
    import matplotlib.pyplot as plt

    figure, contents = plt.figure(ax.figure), [io.BytesIO() for _ in forms]
    # As text, a name in any script is drawn by the browser. The salt makes the file repeatable.
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gengm"}):
        for form, content in zip(forms, contents, strict=True):
            figure.savefig(content, format=form, dpi=150, metadata={"Date": None})
    plt.close(figure)
    return [content.getvalue() for content in contents]
