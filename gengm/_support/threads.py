"""Keep BLAS on one thread while a solver runs.

NumPy and SciPy each bring a pool of threads that spin between calls. On the many small products
of a solve they get in each other's way, and make it several times slower than one thread does.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The limit holds for the whole process, and only the thread that set it can lift it. So one block
# at a time is in charge: another, begun meanwhile, would take 1 for the value to restore.
_in_charge = threading.Lock()


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """A block or a function in which BLAS uses one thread."""
    if not _in_charge.acquire(blocking=False):
        yield
        return
    try:
        with _pools().limit(limits=1):
            yield
    finally:
        _in_charge.release()
