"""Compiled kernels and Ctrl-C."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import gengm
from gengm._support import kernels
from gengm.numerics.lasso import shrink
from gengm.posed.structure import restrict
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


def test_the_cache_follows_a_kernel_and_a_constant_in_other_files(tmp_path):
    head = "from gengm._support.kernels import kernel\n"
    (tmp_path / "outer.py").write_text(
        f"{head}from middle import twice\nfrom limits import SHIFT\n"
        "@kernel\ndef whole(x): return twice(x) + SHIFT"
    )
    (tmp_path / "middle.py").write_text(
        f"{head}from inner import once\n@kernel\ndef twice(x): return once(once(x))"
    )
    code = "from outer import whole; print(whole(1), sum(whole.stats.cache_hits.values()))"
    env = os.environ | {"PYTHONPATH": str(Path(gengm.__file__).parents[1])}

    def run(factor, shift):
        (tmp_path / "inner.py").write_text(f"{head}@kernel\ndef once(x): return {factor} * x")
        (tmp_path / "limits.py").write_text(f"SHIFT = {shift}")
        out = subprocess.check_output([sys.executable, "-Bc", code], cwd=tmp_path, env=env)
        return [*map(int, out.split())]

    assert [run(2, 0), run(2, 0), run(3, 0), run(3, 1)] == [[4, 0], [4, 1], [9, 0], [10, 0]]


@pytest.mark.parametrize(("terminal", "lines"), [(True, 1), (False, 0)])
def test_a_long_compilation_is_announced_once_and_only_on_a_terminal(
    monkeypatch, capsys, terminal, lines
):
    monkeypatch.setattr("rich.console.Console.is_terminal", terminal)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    monkeypatch.setattr(kernels, "SILENCE", 0.0)
    monkeypatch.setattr(kernels.NOTICE, "spent", 0.0)
    numba.njit(lambda: 0)()
    assert kernels.NOTICE.spent == 0  # That was not ours.
    for number in 1, 1.0:
        numba.njit(shrink)(number, 1.0, 1.0, 1.0)
    assert capsys.readouterr().err.count("gengm is compiling") == lines
    assert gc.isenabled()
