import threading
import warnings

import pytest

from gengm._support.filters import filtered


def test_blocks_that_overlap_in_two_threads_leave_no_filter():
    before = list(warnings.filters)
    entered, may_leave = threading.Event(), threading.Event()

    def other():
        with filtered():
            entered.set()
            may_leave.wait()

    thread = threading.Thread(target=other)
    with filtered():
        thread.start()
        entered.wait()
    with pytest.warns(UserWarning, match="still heard"):
        warnings.warn("still heard", stacklevel=1)
    may_leave.set()
    thread.join()
    assert warnings.filters == before


def test_a_block_silences_only_its_own_thread_and_its_own_kind():
    thread = threading.Thread(target=warnings.warn, args=["from another thread"])
    with warnings.catch_warnings(record=True, action="always") as shown, filtered(UserWarning):
        warnings.warn("from here", stacklevel=1)
        warnings.warn("of another kind", FutureWarning, stacklevel=1)
        thread.start()
        thread.join()
    assert [str(warning.message) for warning in shown] == ["of another kind", "from another thread"]


def test_a_block_hears_a_warning_that_was_shown_before():
    def warn():
        warnings.warn("again", stacklevel=1)

    with warnings.catch_warnings(record=True, action="default"):
        warn()
        with filtered() as heard:
            warn()
    assert heard == ["again"]
