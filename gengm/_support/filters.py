"""Warning filters that hold in one thread, for one block.

``warnings.catch_warnings`` saves and restores the whole list of filters. When two threads overlap,
one restores the other's filter, which then silences the process for good. Here a block adds one
entry of its own, and takes out only that.
"""

import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(eq=False)
class _Matcher:
    """Stands where a filter has its regular expression, and keeps the texts that it matched."""

    pattern: str
    thread: int | None
    heard: list[str] = field(default_factory=list)
    is_open: bool = True

    def match(self, text: str) -> bool:
        is_ours = self.is_open and self.thread in (None, threading.get_ident())
        if is_ours and re.match(self.pattern, text):
            self.heard.append(text)
            return True
        return False


@contextmanager
def filtered(
    category: type[Warning] = Warning,
    message: str = "",
    *,
    action: Literal["ignore", "error"] = "ignore",
    in_workers: bool = False,
) -> Iterator[list[str]]:
    """Ignore this thread's warnings of ``category`` whose text starts with the pattern ``message``.

    The block gets the list of all texts that matched the pattern. With ``in_workers``, the filter
    holds in other threads too, and in processes that copy the filters.
    """
    matcher = _Matcher(message, None if in_workers else threading.get_ident())
    entry = action, matcher, category, None, 0
    filters: Any = warnings.filters
    filters.insert(0, entry)
    warnings._filters_mutated()  # type: ignore[attr-defined]  # Or a repeated warning is skipped.
    try:
        yield matcher.heard
    finally:
        matcher.is_open = False  # Another library may have copied the list meanwhile.
        with suppress(ValueError):
            filters.remove(entry)


@dataclass(frozen=True)
class CopiedFilters:
    """The filters of one process, to hand to its workers."""

    process: int
    entries: tuple[Any, ...]

    @classmethod
    def of_this_process(cls) -> "CopiedFilters":
        """The filters as they stand."""
        return cls(os.getpid(), tuple(warnings.filters))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """A block under these filters. A worker that is a thread has them already."""
        if os.getpid() == self.process:
            yield
            return
        with warnings.catch_warnings():
            warnings.filters = list(self.entries)
            yield
