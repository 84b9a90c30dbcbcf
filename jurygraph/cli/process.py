"""Process-wide settings. They are the command line's to make, and never the library's."""

import gc
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

from jurygraph.cli.common import Terminated, say

output_is_lost = threading.Event()
"""Set once nobody reads standard output any more."""


@contextmanager
def owned_process() -> Iterator[None]:
    """Set the process up for a command, and put everything back afterwards."""
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(_sturdy(sys.stdout, stack, output_is_lost)))
        stack.enter_context(redirect_stderr(_sturdy(sys.stderr, stack, threading.Event())))
        _route_logs(stack)
        _catch_termination(stack)
        # By default, the cycle collector takes a seventh of a run's CPU. With a threshold above
        # what the cases in flight allocate, they end before a pass has to look at them.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(50_000)
        yield


class _Output(io.FileIO):
    """Drops what a closed pipe can't take, so that `| head` changes no file and no exit code.

    Typer and rich would exit with 1, which means a failed gate.
    """

    def __init__(self, descriptor: int, is_lost: threading.Event) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._is_lost = is_lost

    def write(self, data: Any) -> int:
        if not self._is_lost.is_set():
            try:
                return super().write(data)
            except OSError as error:
                self._is_lost.set()  # a full disk is reported once, and not again at exit
                if not isinstance(error, BrokenPipeError):
                    raise
        return len(data)


def _sturdy(stream: TextIO | None, stack: ExitStack, is_lost: threading.Event) -> TextIO:
    if stream is None:  # closed from the start, as by `>&-`
        return stack.enter_context(open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123
    is_real = stream is sys.__stdout__ or stream is sys.__stderr__
    if is_real and not stream.isatty():
        output = io.BufferedWriter(_Output(stream.fileno(), is_lost))
        stream = io.TextIOWrapper(output, stream.encoding, line_buffering=True)
    if isinstance(stream, io.TextIOWrapper):  # a model's emoji must not crash a Windows-1252 pipe
        stream.reconfigure(errors="backslashreplace")
    return stream


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A broken standard error must not become the error of the judge that warns.
        with suppress(OSError):
            if record.levelno < logging.WARNING:
                say(record.getMessage(), style="dim")
            else:
                say(f"Warning: {record.getMessage()}", style="yellow")


def _route_logs(stack: ExitStack) -> None:
    shown, hidden = _Notices(), logging.NullHandler()
    columns = logging.getLogger("jurygraph.columns")
    stack.callback(columns.setLevel, columns.level)
    columns.setLevel(logging.INFO)
    handlers = {
        "jurygraph.columns": shown,
        "jurygraph.files": shown,
        "jurygraph.judges": shown,
        # A review and a calibration show their warnings in their own output.
        "jurygraph.review": hidden,
        "jurygraph.calibration": hidden,
        "psycopg": hidden,  # its pool logs each connection that it replaces
    }
    for name, handler in handlers.items():
        logger = logging.getLogger(name)
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)


def _catch_termination(stack: ExitStack) -> None:
    """By default the process would die at once, and leave its judges' commands running."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        return
    process, is_stopping = os.getpid(), False

    def stop(number: int, frame: object) -> None:
        nonlocal is_stopping
        if os.getpid() != process:  # a judge's own forked worker
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif not is_stopping:  # `timeout` signals twice, and would cut the clean-up short
            is_stopping = True
            _raise_between_tasks()

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has SIGHUP ignored
            signal.signal(number, stop)
            stack.callback(signal.signal, number, signal.SIG_DFL)


def _raise_between_tasks() -> None:
    """Raised in the middle of a task, it could leave another waiting for good."""
    import asyncio

    def terminate() -> None:
        raise Terminated

    try:
        asyncio.get_running_loop().call_soon_threadsafe(terminate)
    except RuntimeError:
        terminate()
