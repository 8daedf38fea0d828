"""Run the manual's ``sh`` blocks with no shell, since Windows has none."""

import re
import shlex
import subprocess
import sys

PROGRAMS = {"python": [sys.executable], "gengm": [sys.executable, "-m", "gengm"]}
# One line and its continuations, then perhaps a here-document that ends at END.
COMMAND = re.compile(r"((?:\\\n|[^\n])+?)(?: <<'END'\n(.*?\n)END)?\n", re.DOTALL)


def run_commands(block):
    """Each command must be ``python`` or ``gengm`` with plain arguments, and must succeed."""
    for line, document in COMMAND.findall(block):
        if words := shlex.split(line.replace("\\\n", ""), comments=True):
            subprocess.run([*PROGRAMS[words[0]], *words[1:]], input=document.encode(), check=True)
