"""The command line. Each command parses, calls the library and prints.

A command imports the library inside its function, so that `--help` answers at once.
"""

import logging
import sys
from contextlib import suppress

import typer

from jurygraph.cli import calibrate, chat, decide, init, judge, plan, runs, tally
from jurygraph.cli.common import BAD_INPUT, INCOMPLETE, say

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
app.command()(decide.decide)
app.command()(tally.tally)
app.command()(chat.chat)
app.command()(plan.plan)
app.command()(calibrate.calibrate)
app.command()(runs.runs)
app.command()(runs.show)
app.command()(runs.resume)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A closed standard error must not become the error of the judge that warns.
        with suppress(OSError):
            say(f"Warning: {record.getMessage()}", style="yellow")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a model's emoji must not crash a Windows-1252 pipe
            stream.reconfigure(errors="backslashreplace")
    # Not all of "jurygraph": a review and a calibration show their warnings in their own output.
    loggers = [logging.getLogger("jurygraph.files"), logging.getLogger("jurygraph.judges")]
    handler = _Warnings()
    for logger in loggers:
        logger.addHandler(handler)
    try:
        app()
    except Exception as error:
        from jurygraph.core.errors import InputError, JurygraphError, SetupError

        # Left to Python, a full disk under `> results.json` would exit with a failed gate's 1.
        if not isinstance(error, JurygraphError | OSError):
            raise
        say(f"Error: {error}", style="red")
        sys.exit(BAD_INPUT if isinstance(error, InputError | SetupError) else INCOMPLETE)
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
