"""Keep BLAS on one thread while a solver runs.

NumPy and SciPy each bring a pool of threads that spin between calls. On the many small products
of a solve they get in each other's way, and make it several times slower than one thread does.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0  # The limit holds for the whole process, so the last one to leave lifts it.


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """A block or a function in which BLAS uses one thread."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_pools().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
