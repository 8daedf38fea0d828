"""Run the manual's ``sh`` blocks in this process, since Windows has no such shell."""

import re
import shlex

import pytest

from gengm.cli import main

# One line and its continuations, then perhaps a here-document that ends at END.
COMMAND = re.compile(r"((?:\\\n|[^\n])+?)(?: <<'END'\n(.*?\n)END)?\n", re.DOTALL)


def run_commands(block):
    """Each command must be ``python -`` or ``gengm`` with plain arguments, and must succeed."""
    for line, document in COMMAND.findall(block):
        match shlex.split(line.replace("\\\n", ""), comments=True):
            case ["python", "-"]:
                exec(document, {})
            case ["gengm", *arguments]:
                with pytest.raises(SystemExit) as stop:
                    main(arguments)
                assert stop.value.code == 0, line
            case words:
                assert not words, line
