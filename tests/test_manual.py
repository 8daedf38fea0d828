"""Every code block of the README and the manual runs, and so do its measurements."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import gengm
from tests.commands import run_commands

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MEASUREMENTS = [*sorted(ROOT.glob("examples/measure_*.py")), ROOT / "examples/benchmarks/run.py"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_code_blocks_run(page):
    """``bash`` blocks install the package, so ``.ci/run`` runs them; ``text`` is not code."""
    names = {}
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)
    for language, code in blocks:
        assert language in ("python", "sh", "bash", "text", "json")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            run_commands(code)


@pytest.mark.parametrize("script", MEASUREMENTS, ids=lambda path: path.name)
def test_measurements_run(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script.name, "--quick"])
    monkeypatch.syspath_prepend(script.parent)
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\bnan\b", printed)


def test_every_public_name_has_a_docstring():
    public = [getattr(gengm, name) for name in gengm.__all__]
    public += [getattr(part, name) for part in public for name in getattr(part, "__all__", [])]
    assert [thing for thing in public if callable(thing) and not thing.__doc__] == []
