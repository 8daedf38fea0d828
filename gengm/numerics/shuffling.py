"""The order of coordinate descent. A fixed one is far slower when the columns share a factor."""

from gengm._support.kernels import inline_kernel
from gengm._support.types import Indices


@inline_kernel
def shuffle(entries: Indices, count: int, state: int) -> int:
    """Reorder the first ``count`` entries, and return the ``state`` for the next call.

    This is the shuffle of Fisher and Yates, by the congruential generator of C's ``rand``.
    """
    for turn in range(count):
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        other = turn + (state * (count - turn) >> 31)
        entries[turn], entries[other] = entries[other], entries[turn]
    return state
