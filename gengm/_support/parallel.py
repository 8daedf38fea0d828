"""Parallel work with a progress bar, shown only where someone can see it."""

import multiprocessing
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed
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
    console = Console(stderr=True)
    visible = console.is_terminal and multiprocessing.parent_process() is None
    shown = visible and _bar.acquire(blocking=False)
    try:
        results = Parallel(n_jobs, return_as="generator")(delayed(function)(*t) for t in tasks)
        if shown:
            results = track(results, label, len(tasks), console=console, transient=True)
        yield from results
    finally:
        if shown:
            _bar.release()
