"""Reading a wide CSV file, against pandas."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import QUICK, row, timed

from gengm.files.sheets import Reader
from gengm.files.tables import read_observations


def rows():
    n, p = (20, 40) if QUICK else (500, 4000)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n, p))).add_prefix("x")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "wide.csv"
        for digits in (6, 17):
            table.to_csv(path, index=False, float_format=f"%.{digits}g")
            ours = timed(lambda: read_observations(Reader(), path))[0]
            ratio = ours / timed(lambda: pd.read_csv(path))[0]
            measured = f"{ours:.2f} s, {ratio:.1f} times pandas"
            yield row(f"A {n}×{p} CSV, {digits} digits", measured, "2 times", ratio <= 2)
