"""Products as if computed in twice the precision, then rounded (Ogita, Rump and Oishi, 2005)."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numba import types
from numba.extending import intrinsic

from gengm._support.kernels import strict_kernel
from gengm._support.types import Array, Indices


def product(left: Array, right: Array, start: Array | None = None) -> Array:
    """``start + left @ right``. Over k terms it errs by ``ε·|result| + (kε)²·Σ|terms|`` at most."""
    total = np.zeros((len(left), right.shape[1])) if start is None else np.array(start, order="C")
    _accumulate(total, np.array(left, order="C"), np.array(right, order="C"))
    return total


def _fma(_: object, a: types.Float, b: types.Float, c: types.Float) -> tuple[object, object]:
    """``a·b + c`` with a single rounding, as numba takes it: a signature, and code for LLVM."""
    return a(a, b, c), lambda context, builder, signature, values: builder.fma(*values)


_fused = cast(Callable[[float, float, float], float], intrinsic(_fma))


@strict_kernel
def _accumulate(total: Array, left: Array, right: Array) -> None:
    for i in range(len(left)):
        row, lost = total[i], np.zeros(total.shape[1])
        for k, a in enumerate(left[i]):
            if a == 0:
                continue
            for j in range(len(row)):
                term = a * right[k, j]
                new = row[j] + term
                kept = new - row[j]
                # Exactly what the sum has lost (Knuth), and then what the product has.
                lost[j] += (row[j] - (new - kept)) + (term - kept) + _fused(a, right[k, j], -term)
                row[j] = new
        for j in range(len(row)):
            row[j] += lost[j]


@strict_kernel
def sums_by(labels: Indices, terms: Array, count: int) -> Array:
    """The sum of the ``terms`` with each of ``count`` labels. It errs no more than a `product`."""
    total, lost = np.zeros(count), np.zeros(count)
    for at, label in enumerate(labels):
        new = total[label] + terms[at]
        kept = new - total[label]
        lost[label] += (total[label] - (new - kept)) + (terms[at] - kept)
        total[label] = new
    return total + lost
