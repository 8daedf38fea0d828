from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from gengm.cli import main


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Run a command; its words are split at spaces, and further arguments are taken whole."""

    def run(words, *more):
        with pytest.raises(SystemExit) as stop:
            main([*words.split(), *map(str, more)])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def refusal(run):
    """Run a command that must be refused as bad input, and return its message."""

    def refusal(words):
        result = run(words)
        assert result.code == 2
        return result.err

    return refusal


@pytest.fixture
def data():
    """Two responses and five predictors, also saved as data.csv."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(10, 2, (40, 5)), columns=["a", "b", "c", "d", "e"])
    noise = rng.normal(size=(2, 40))
    table = X.assign(y=X.a + X.b + noise[0], z=-X.d + noise[0] / 2 + noise[1]).round(4)
    table.to_csv("data.csv", index=False)
    return table
