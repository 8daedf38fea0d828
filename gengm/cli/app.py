"""The commands, and the one place where an error becomes a message and an exit code.

Each command imports what it needs when it runs, so that ``--help`` answers at once.
"""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

from gengm._support.errors import Refusal
from gengm._support.version import __version__
from gengm.cli.commands.audit import audit
from gengm.cli.commands.check import check
from gengm.cli.commands.demo import demo
from gengm.cli.commands.fit import fit
from gengm.cli.commands.graph import graph
from gengm.cli.commands.predict import predict
from gengm.cli.commands.reproduce import reproduce
from gengm.cli.commands.verify import verify
from gengm.cli.options import Exit

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (demo, fit, predict, verify, audit, check, graph, reproduce):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gengm {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Gaussian graphical models whose answers come with a proof. Start with: gengm demo"""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default that of ``sys.argv``, and exit with its code."""
    os.environ["MPLBACKEND"] = "agg"  # Pictures go to files, so no display is needed.
    if arguments is None:  # The process is ours. Collecting the libraries' objects costs a second.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="gengm")
        except OSError as error:
            _stop(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except Refusal as error:
            _stop(str(error))
        except MemoryError:
            _stop("There is not enough memory for this. Use fewer columns or a larger machine.")
        except Exception as error:  # Python's own exit code, 1, would read as a verdict.
            _stop(f"gengm failed with {error!r}. Please report this command.", Exit.FAULT)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _stop(message: str, code: Exit = Exit.BAD_INPUT) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(code.value)
