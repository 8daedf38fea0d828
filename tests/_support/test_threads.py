from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from threadpoolctl import ThreadpoolController

import gengm
from gengm.solvers.run import Run
from tests import small


def in_a_passing_thread(function):
    """While a thread that has set a limit lives, threadpoolctl lets no other set one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def threads():
    """A function that reads the sizes of BLAS's pools, which start at 2."""
    gengm.solve(small.problem())  # Loads every pool.
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("this BLAS has no pool that threadpoolctl can set")
    limit = in_a_passing_thread(lambda: blas.limit(limits=2))
    # Some builds of SCS bring a BLAS that has one thread whatever is asked.
    pools = [pool for pool in blas.lib_controllers if pool.num_threads == 2]
    yield lambda: {pool.num_threads for pool in pools}
    in_a_passing_thread(limit.restore_original_limits)


def test_blas_is_restored_when_the_first_of_two_solves_ends_first(threads, monkeypatch):
    started, release, take_step = {1e-6: Event(), 1e-7: Event()}, Event(), Run.take_step

    def wait(run):
        started[run.tol].set()
        assert (started[1e-7] if run.tol == 1e-6 else release).wait(60)
        return take_step(run)

    monkeypatch.setattr(Run, "take_step", wait)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(gengm.solve, small.problem(), tol=1e-6)
        assert started[1e-6].wait(60)
        during = threads()
        second = pool.submit(gengm.solve, small.problem(), tol=1e-7)
        assert first.result().converged
        release.set()
        assert second.result().converged
    assert (during, threads()) == ({1}, {2})


def test_blas_is_restored_after_an_interrupt(threads, monkeypatch):
    def interrupt(run):
        assert threads() == {1}
        raise KeyboardInterrupt

    monkeypatch.setattr(Run, "take_step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gengm.solve(small.problem())
    assert threads() == {2}
