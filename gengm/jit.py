"""The one way in which gengm compiles a loop."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile ``function`` with numba, cached on disk wherever a cache can be written.

    Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
    """
    jit = partial(numba.njit, fastmath={"reassoc", "contract"}, error_model="numpy", nogil=True)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # A read-only installation with no writable home.
        return cast(Function, jit(cache=False)(function))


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
