"""Writing several files so that a failure leaves none of them, and keeps the earlier ones."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder, whose files move into ``folder`` once all of them are written."""
    # On Windows, files from one of tempfile's folders would keep its owner-only access.
    scratch = folder / f".partial-{uuid4().hex[:8]}"
    scratch.mkdir()
    try:
        yield scratch
        _move_all(scratch, folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _move_all(scratch: Path, folder: Path) -> None:
    """An earlier file may be locked, as by a spreadsheet. Every move before it is then undone."""
    earlier = []
    with ExitStack() as undo:
        for path in sorted(scratch.iterdir()):
            if (target := folder / path.name).is_file():
                # Not inside the scratch folder, which goes even if undoing fails.
                earlier.append(target.replace(folder / f"{scratch.name}-earlier-{path.name}"))
                undo.callback(earlier[-1].replace, target)
            undo.callback(path.replace(target).unlink)
        undo.pop_all()
    for path in earlier:
        path.unlink()
