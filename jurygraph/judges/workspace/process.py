"""Running a command: no shell, no keys, bounded output, and nothing left running."""

import atexit
import io
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jurygraph.core.errors import Failure, InputError
from jurygraph.core.redact import is_secret, redact
from jurygraph.judges.workspace import windows
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.deadline import deadline

_KEPT_BYTES = 256_000  # of the output's start, and as many of its end
_LONGEST_LINE = 4_000
_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\(B|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# No watch mode, no colours, messages that we can read, and no bytecode left to go stale.
_UNATTENDED = {"CI": "true", "NO_COLOR": "1", "LANGUAGE": "en", "PYTHONDONTWRITEBYTECODE": "1"}
_running: set["subprocess.Popen[bytes]"] = set()

Watch = Callable[[str], None]


@dataclass(frozen=True)
class Finished:
    """How a command ended. `code` is None if its deadline ended it."""

    code: int | None
    output: str

    @property
    def ending(self) -> str:
        if self.code is None:
            return "ran out of time and was stopped"
        if self.code < 0:
            return f"was ended by signal {-self.code}"
        return f"exited with code {self.code}"

    def excerpt(self, limit: int) -> str:
        """The output's start and, at greater length, its end, where summaries are."""
        text = self.output.strip()
        if len(text) > limit:
            text = f"{text[: limit // 4]}\n[… output cut …]\n{text[-(limit * 3 // 4) :]}"
        return redact(text)


def split(line: str) -> list[str]:
    """The words of a line with a shell's quoting. On Windows, a backslash is part of a path."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if windows.IS_WINDOWS:
        lexer.escape = ""
    return list(lexer)


def read_command(command: object) -> list[str]:
    """A command's words, from a list of them or from a line with a shell's quoting."""
    words = command
    if isinstance(command, str):
        try:
            words = split(command)
        except ValueError as error:
            raise InputError(f"The command {command!r:.80} can't be read: {error}.") from None
        line = command.replace("\\", "/") if windows.IS_WINDOWS else command
        unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "_", line.strip())
        # Run as it stands, `true && false` would pass.
        if re.search(r"[|&;<>`$\n]|^\w+=", unquoted):
            raise InputError(
                f"The command {command!r:.80} needs a shell, and none is used. "
                "Name one yourself: ['sh', '-c', '…']."
            )
    if not (
        isinstance(words, list | tuple)
        and all(isinstance(word, str) and "\0" not in word for word in words)
        and words
        and words[0].strip()
    ):
        raise InputError(f"A command is a string or a list of strings, not {command!r:.80}.")
    return list(words)


def read_commands(commands: object) -> list[list[str]]:
    """The words of each command in a list of them."""
    if isinstance(commands, str) or not isinstance(commands, Iterable):
        raise InputError(f"commands must be a list, such as ['pytest -q'], not {commands!r:.80}.")
    read = [read_command(command) for command in commands]
    for program, *_ in read:
        if program.startswith("-"):  # ["git", "--version"] would allow a bare `git` instead
            raise InputError(
                f"{program!r:.80} is not a command. Each item is a whole one, as in ['pytest -q']."
            )
    return read


def _environment(keep: Sequence[str]) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in (*keep, "PATH", "HOME") or not (is_secret(name) or redact(value) != value)
    }
    if "GIT_CONFIG_KEY_0" not in kept:  # git won't start with the count but not the keys
        kept.pop("GIT_CONFIG_COUNT", None)
    return kept | {name: value for name, value in _UNATTENDED.items() if name not in keep}


class _Capture(threading.Thread):
    """Drains a pipe, keeping both ends of what comes through it. `watch` sees every line."""

    def __init__(self, pipe: io.FileIO, watch: Watch | None) -> None:
        super().__init__(daemon=True)
        self.watch = watch
        self.pipe = pipe
        self.head = self.tail = b""
        self.size = 0

    def run(self) -> None:
        unfinished = b""
        with self.pipe:
            while chunk := self.pipe.read(65536):
                self.size += len(chunk)
                room = _KEPT_BYTES - len(self.head)
                self.head += chunk[:room]
                self.tail = (self.tail + chunk[room:])[-_KEPT_BYTES:]
                lines, _, unfinished = (unfinished[:_LONGEST_LINE] + chunk).rpartition(b"\n")
                self.show(lines)
        self.show(unfinished)

    def show(self, lines: bytes) -> None:
        if self.watch:
            self.watch(_readable(lines))

    def text(self) -> str:
        gap = b"\n[...]\n" if self.size > 2 * _KEPT_BYTES else b""
        return _readable(self.head + gap + self.tail)


def _readable(output: bytes) -> str:
    return _CONTROLS.sub("", output.decode(errors="replace"))


def _end(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):  # the group is gone already
        if sys.platform == "win32":
            windows.end_with_children(process)
        else:
            os.killpg(process.pid, signal.SIGKILL)


@atexit.register
def _end_all() -> None:
    # A sync caller's loop is a daemon thread, whose `finally` blocks don't run at exit.
    for process in list(_running):
        _end(process)


async def run(
    words: Sequence[str],
    folder: Path,
    *,
    timeout: float,
    stdin: str = "",
    keep_env: Sequence[str] = (),
    set_env: Mapping[str, str] | None = None,
    watch: Watch | None = None,
) -> Finished:
    """Run a command in a process group of its own, which ends with it however it ends."""
    over: Future[None] = Future()
    code = None
    environment = _environment(keep_env) | dict(set_env or {})
    try:
        process, capture = await in_thread(_start, words, folder, stdin, environment, watch, over)
        with suppress(TimeoutError):
            async with deadline(timeout):
                code = await in_thread(process.wait)
    finally:
        over.set_result(None)
    # A daemon that left the group may hold the pipe open. A watcher needs time for the last lines.
    await in_thread(capture.join, 5 if watch else 1)
    return Finished(code, capture.text())


def _start(
    words: Sequence[str],
    folder: Path,
    stdin: str,
    environment: dict[str, str],
    watch: Watch | None,
    over: Future[None],
) -> tuple["subprocess.Popen[bytes]", _Capture]:
    """Start a command that ends with `over`, even if its caller was cancelled in the meantime."""
    with tempfile.TemporaryFile() as source:  # a pipe would block on a command that never reads
        source.write(stdin.encode())
        source.seek(0)
        try:
            process = subprocess.Popen(
                windows.startable(words, folder) if windows.IS_WINDOWS else words,
                bufsize=0,
                cwd=folder,
                env=environment,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise Failure(
                "not_installed",
                f"{words[0]!r} can't be started ({error.strerror}). "
                "Install it, or give the path of an executable file.",
            ) from None

    def end(_: object) -> None:
        _end(process)
        _running.discard(process)

    _running.add(process)
    over.add_done_callback(end)
    assert isinstance(process.stdout, io.FileIO)
    capture = _Capture(process.stdout, watch)
    capture.start()
    if over.done():  # nobody else will collect it
        process.wait()
    return process, capture
