"""Stopwatches and the rows of the benchmark table."""

import sys
import time
import tracemalloc

QUICK = "--quick" in sys.argv


def timed(work, repeat=3, warm_up=True, clock=time.perf_counter):
    """The least time of ``repeat`` calls, and the last result."""
    if warm_up:
        work()
    seconds = []
    for _ in range(1 if QUICK else repeat):
        start = clock()
        result = work()
        seconds.append(clock() - start)
    return min(seconds), result


def peak_bytes(work):
    """The most memory that ``work`` holds at once, beyond what existed before it."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def row(work, measured, target, met):
    """One line of the table; ``met`` is None where nothing was measured or aimed at."""
    return {"work": work, "measured": measured, "target": target, "met": met}
