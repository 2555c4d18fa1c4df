"""Parses, calls, prints. Commands import what they need when they run, so that `--help` is quick."""

import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from vgpubench._version import __version__
from vgpubench.cli import examples, exploring, labs, reports, runs, scenarios, selftest
from vgpubench.cli.help_pages import CommandPage, FrontPage
from vgpubench.errors import VgpubenchError, os_error_message
from vgpubench.interrupts import interrupt_on_termination, is_disguised_interrupt
from vgpubench.wording import printable_lines

_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Describe the study": (scenarios.init, scenarios.layouts, scenarios.validate, scenarios.schema),
    "Prepare the lab": (selftest.selftest, labs.doctor, labs.host, runs.fetch, labs.provision),
    "Measure": (runs.run, exploring.explore, labs.status),
    "Read the results": (reports.report, reports.advise, reports.import_),
    "Clean up": (labs.teardown,),
}
"""By their heading in `--help`, in the order of use."""
_INTERRUPTED = 130

app = typer.Typer(
    cls=FrontPage,
    epilog=examples.FRONT_PAGE,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for heading, commands in _COMMANDS.items():
    for command in commands:
        name = command.__name__.removesuffix("_")
        app.command(name, cls=CommandPage, epilog=examples.BY_COMMAND[name], rich_help_panel=heading)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vgpubench {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show a traceback when something fails.")] = False,
) -> None:
    """Measure how to split an NVIDIA GPU and what virtualizing it costs."""


def main() -> None:
    """Run the command line. A failure becomes a short message and an exit status, unless `--debug` is given."""
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]  # it may stand anywhere
    debug = "--debug" in sys.argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it would lack the tables' characters
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        interrupt_on_termination()
        app(arguments, prog_name="vgpubench")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        # The reader has gone. Python flushes standard output as it exits, which would fail once more.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        if is_disguised_interrupt(error):
            sys.exit(_INTERRUPTED)
        if debug:
            raise
        print(_message(error), file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, VgpubenchError) else 1)


def _message(error: Exception) -> str:
    if isinstance(error, VgpubenchError):
        return printable_lines(str(error))
    if isinstance(error, OSError):
        return os_error_message(error)
    return f"Unexpected error: {error!r}. Run again with --debug for a traceback."
