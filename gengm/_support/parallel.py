"""Parallel work with a progress bar, shown only where someone can see it."""

import multiprocessing
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from rich.console import Console
from rich.progress import track

Result = TypeVar("Result")

_bar = threading.Lock()  # Held by the outermost loop; those inside it stay silent.


def run_all(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    label: str,
    n_jobs: int | None,
) -> Iterator[Result]:
    """``function(*task)`` for each task, in order, through joblib's active back end."""
    # The multiprocessing back end hands over its results only when all are done.
    one_by_one = get_active_backend()[0].supports_return_generator

    def results() -> Iterator[Result]:
        parallel = Parallel(n_jobs, return_as="generator" if one_by_one else "list")
        yield from parallel(delayed(function)(*task) for task in tasks)

    return progress(results(), label, len(tasks))


def progress(items: Iterable[Result], label: str, total: int | None = None) -> Iterator[Result]:
    """``items``, counted by a bar. ``total`` is by default their length, if they have one."""
    if (console := _console()) is None or not _bar.acquire(blocking=False):
        yield from items
        return
    try:
        yield from track(items, label, total, console=console, transient=True)
    finally:
        _bar.release()


def announce(line: str) -> None:
    """Say what a wait is for."""
    if (console := _console()) is not None:
        console.print(line, style="dim", highlight=False)


def _console() -> Console | None:
    """Standard error, if it is the main process's terminal or notebook."""
    console = Console(stderr=True)
    if console.is_jupyter:  # It draws a terminal's bar well enough, and then needs no widgets.
        console = Console(stderr=True, force_jupyter=False, force_terminal=True)
    return console if console.is_terminal and multiprocessing.parent_process() is None else None
