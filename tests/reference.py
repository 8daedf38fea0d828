"""Reference values. Those beside the checkout may be absent, and their tests then skip.

Their seeded twins are in tests/frozen, with the scripts that made them.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gengm

SHARED = Path(__file__).resolve().parents[2] / "shared"
FROZEN = Path(__file__).with_name("frozen")
LONG = bool(os.environ.get("GENGM_LONG"))
long_only = pytest.mark.skipif(not LONG, reason="slow; set GENGM_LONG=1 to run it")


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"the reference file shared/{relative} is not beside this checkout")
    return path


def locate(folder, name):
    return FROZEN / name if name.startswith("seeded-") else shared(f"{folder}/{name}")


def seeded_rows(name):
    """The rows of a frozen table, as a test's parameters. Clarabel's optima are good to 1e-7."""
    rows = pd.read_csv(FROZEN / name).itertuples()
    return [pytest.param(row, id=getattr(row, "model", f"{row.case}-{row.mu}")) for row in rows]


def case(name):
    """X, Y and L of a reference case."""
    with np.load(locate("cases", f"{name}.npz")) as z:
        p = z["X"].shape[1]
        return z["X"], z["Y"], sparse.csr_array((z["L_value"], (z["L_row"], z["L_col"])), (p, p))


def table(relative):
    return pd.read_csv(shared(relative))


def problem_of(row):
    """The problem in one row of a reference table."""
    X, Y, L = case(row.case)
    return gengm.Problem(X, Y, row.mu, row.lam, row.eta, row.beta, L)
