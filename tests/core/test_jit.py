"""Compiled kernels and Ctrl-C."""

import signal

import numpy as np
import pytest

from gengm.problem.structure import restrict
from gengm.structures import differences


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_an_interrupt_inside_a_kernel_that_returns_arrays_stays_an_interrupt():
    L, columns = differences(50_000), np.arange(50_000)
    arguments = columns, L.indptr.astype(np.intp), L.indices.astype(np.intp), L.data
    restrict(*arguments)

    def keep_busy():
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        while True:
            restrict(*arguments)

    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(10):
            with pytest.raises(KeyboardInterrupt):
                keep_busy()
    finally:
        signal.signal(signal.SIGALRM, before)
