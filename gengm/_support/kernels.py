"""The one way in which gengm compiles a loop."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, reorder: bool = True) -> Function:
    """Compile ``function`` with numba, cached on disk wherever a cache can be written.

    Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning. A kernel
    or a constant from another module must be imported by name, for the cache to follow it.
    """
    # numba notices a change in a kernel's own file only, although it compiles in what the kernel
    # calls. It names the cache after the kernel, so the name carries a digest of the rest.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    liberties = {"reassoc", "contract"} if reorder else False
    jit = partial(numba.njit, fastmath=liberties, error_model="numpy", nogil=True)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # A read-only installation with no writable home.
        return cast(Function, jit(cache=False)(function))


def strict_kernel(function: Function) -> Function:
    """A `kernel` whose arithmetic is done exactly as written."""
    return kernel(function, reorder=False)


@cache
def _digest(name: str) -> str:
    """A digest of a module's source, of the numbers it holds and of the kernels it imports."""
    module = sys.modules[name]
    digest = hashlib.sha256(Path(__file__).read_bytes() + Path(str(module.__file__)).read_bytes())
    for value in list(vars(module).values()):
        if isinstance(value, int | float):
            digest.update(repr(value).encode())
        elif is_jitted(value):
            digest.update(value.py_func.__qualname__.encode())
    return digest.hexdigest()[:8]


def tuple_kernel(function: Function) -> Function:
    """A `kernel` that returns several arrays. Other kernels cannot call it.

    When Ctrl-C arrives during such a kernel, numba buries it under a ``SystemError``.
    """
    compiled = kernel(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    return cast(Function, call)
