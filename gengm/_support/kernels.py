"""The one way in which gengm compiles a loop."""

import gc
import hashlib
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from time import perf_counter
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

LIBERTIES = {"reassoc", "contract"}
# After this many seconds of compiling, a line says so. It can only speak between two kernels.
SILENCE = 0.3


def kernel(function: Function, reorder: bool = True) -> Function:
    """Compile ``function`` with numba, cached on disk wherever a cache can be written.

    Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning. A kernel
    or a constant from another module must be imported by name, for the cache to follow it.
    """
    # numba notices a change in a kernel's own file only, although it compiles in what the kernel
    # calls. It names the cache after the kernel, so the name carries a digest of the rest.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    options = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
    jit = partial(numba.njit, fastmath=LIBERTIES if reorder else False, **options)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # A read-only installation with no writable home.
        return cast(Function, jit(cache=False)(function))


def inner_kernel(function: Function) -> Function:
    """A function that is compiled as a part of the kernels that call it, which takes less time.

    It can make no array, since it is spared the counting of references to those that it gets.
    """
    function.__qualname__ += f"_{_digest(function.__module__)}"
    register = register_jitable(fastmath=LIBERTIES, error_model="numpy", _nrt=False)
    return cast(Function, register(function))


def inline_kernel(function: Function) -> Function:
    """An `inner_kernel` that is so short that a call with its arrays would take longer than it."""
    function.__qualname__ += f"_{_digest(function.__module__)}"
    return cast(Function, register_jitable(inline="always")(function))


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
        elif isinstance(function := getattr(value, "py_func", value), FunctionType):
            digest.update(function.__qualname__.encode())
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


class _Notice(event.Listener):
    """Says once that kernels are being compiled. numba tells it of no kernel that was cached.

    It also pauses the garbage collector, whose passes take an eighth of a compilation.
    """

    def __init__(self) -> None:
        self.depth, self.last, self.spent = 0, 0.0, 0.0
        self.collects = False

    def on_start(self, happened: Any) -> None:
        self._count(happened, 1)

    def on_end(self, happened: Any) -> None:
        self._count(happened, -1)

    def _count(self, happened: Any, change: int) -> None:
        if not str(happened.data["dispatcher"].py_func.__module__).startswith("gengm."):
            return
        now, before = perf_counter(), self.spent
        self.spent += (now - self.last) * (self.depth > 0)
        if not self.depth:
            self.collects = gc.isenabled()
            gc.disable()
        self.depth, self.last = self.depth + change, now
        if not self.depth and self.collects:
            gc.enable()
        if before <= SILENCE < self.spent:
            from gengm._support.parallel import announce  # A run that compiles nothing is spared.

            announce("gengm is compiling its loops for this machine. Later runs will not wait.")


NOTICE = _Notice()
event.register("numba:compile", NOTICE)
