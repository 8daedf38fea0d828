import gc
import os

# Two workers with threaded BLAS would fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("SCIPY_ARRAY_API", "1")  # Or scikit-learn skips one of its checks.
os.environ.setdefault("MPLBACKEND", "Agg")
gc.set_threshold(20_000)  # CVXPY makes so many objects that collecting them took 6% of the run.


def pytest_configure(config):
    # Named in pyproject.toml, the class would load NumPy and SciPy before the settings above.
    config.addinivalue_line("filterwarnings", "error::gengm.ConvergenceWarning")
