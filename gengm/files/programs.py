"""A program in any language as a function ``fit(S, alpha)``, by way of CSV files."""

import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.files.matrices import read_matrix
from gengm.files.sheets import Reader
from gengm.verification.auditing import Unreadable

PLACES = "{S}", "{alpha}", "{out}"
MOST_QUOTED = 200  # The characters of a program's last words that go into a note.


@dataclass(frozen=True)
class Command:
    """The ``words`` of a command, which hold each of `PLACES`. No shell reads them."""

    words: Sequence[str]
    seconds: float

    def __post_init__(self) -> None:
        if absent := [place for place in PLACES if not any(place in word for word in self.words)]:
            raise Refusal(
                f"The command lacks {' and '.join(absent)}. Write it as in: "
                "gengm audit -- Rscript fit.R {S} {alpha} {out}"
            )
        if shutil.which(self.words[0]) is None:
            raise Refusal(f"No program {self.words[0]!r} was found, or it may not be run.")

    def __call__(self, S: Array, alpha: float) -> Array:
        """The precision that it writes. A change to its input file is made in ``S`` too."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            given, out, log = (Path(folder, name) for name in ("S.csv", "precision.csv", "log"))
            np.savetxt(given, S, "%.17g", ",")
            before, words = given.read_bytes(), list(self.words)
            for place, value in zip(PLACES, (given, repr(alpha), out), strict=True):
                words = [word.replace(place, str(value)) for word in words]
            self._run(words, log)
            if not given.exists() or given.read_bytes() != before:
                S.fill(np.nan)
            if not out.exists():
                raise FileNotFoundError("it wrote nothing to {out}")
            names = [f"V{k + 1}" for k in range(len(S))]
            try:
                return read_matrix(Reader("utf-8", "."), out, names, names)
            except Refusal as reason:
                raise Unreadable(str(reason).replace(str(out), "{out}")) from None

    def _run(self, words: list[str], log: Path) -> None:
        """Its errors go to a file, since a pipe would wait for any process that it has started."""
        with log.open("wb") as errors:
            try:
                done = subprocess.run(
                    words,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    timeout=self.seconds,
                )
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"it was stopped after {self.seconds:g} s") from None
        said = " ".join(log.read_text("utf-8", "replace").split())[-MOST_QUOTED:]
        if done.returncode:
            raise ChildProcessError(f"exit code {done.returncode}. {said}")
        if said:
            warnings.warn(said, stacklevel=2)
