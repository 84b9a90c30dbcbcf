"""The command line. Each command parses, calls the library and prints.

A command imports the library inside its function, so that `--help` answers at once.
"""

import sys
import traceback
from contextlib import suppress

import typer

from jurygraph.cli import (
    calibrate,
    chat,
    check,
    compare,
    decide,
    init,
    judge,
    label,
    plan,
    runs,
    show,
    tally,
)
from jurygraph.cli.common import BAD_INPUT, INCOMPLETE, say
from jurygraph.cli.process import owned_process

app = typer.Typer(
    help="Put an AI's output, or a hard decision, before a jury.",
    epilog="Exit codes: 0 done, 1 a gate failed, 2 bad usage or input, 3 incomplete.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(init.init)
app.command()(judge.judge)
app.command()(compare.compare)
app.command()(label.label)
app.command()(decide.decide)
app.command()(tally.tally)
app.command()(chat.chat)
app.command()(plan.plan)
app.command()(check.check)
app.command()(calibrate.calibrate)
app.command()(runs.runs)
app.command()(show.show)
app.command()(runs.resume)


_TYPER_INTERRUPTED = 130


def main() -> None:
    with owned_process():
        try:
            app()
        except KeyboardInterrupt:
            sys.exit(INCOMPLETE)
        except SystemExit as ending:
            sys.exit(INCOMPLETE if ending.code == _TYPER_INTERRUPTED else ending.code)
        except Exception as error:
            sys.exit(_report(error))


def _report(error: Exception) -> int:
    """Show an error and give its exit code. Python's own would be 1, which means a failed gate."""
    from jurygraph.core.errors import InputError, JurygraphError, SetupError

    with suppress(OSError):
        if isinstance(error, JurygraphError | OSError):
            say(f"Error: {error}", style="red")
        else:
            traceback.print_exception(error)
    return BAD_INPUT if isinstance(error, InputError | SetupError) else INCOMPLETE
