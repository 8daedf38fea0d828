"""The ``gengm`` command: arguments, files and reports."""

from gengm.cli.app import main

__all__ = ["main"]
