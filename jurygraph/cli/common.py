"""What the commands share: options, exit codes, printing and reading."""

import json
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from jurygraph.storage.store import Store

GATE_FAILED, BAD_INPUT, INCOMPLETE = 1, 2, 3
DEFAULT_STORE = ".jurygraph/store.db"

StoreOption = Annotated[
    str,
    typer.Option(metavar="FILE|URL", envvar="JURYGRAPH_STORE", help="Where runs are kept."),
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="PROVIDER:NAME",
        help="The model for judges that name none. By default JURYGRAPH_MODEL, else local:.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for machines.")]


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP. It stops work as Ctrl-C does, but the command never carries on."""


@cache
def console(*, stderr: bool = False) -> "Console":
    """Results go to standard output, and all else to standard error. Neither reads markup."""
    from rich.console import Console

    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal and "COLUMNS" not in os.environ:
        made.width = 120
    return made


def say(message: str, *, style: str | None = None) -> None:
    """Tell the user something that is not the result."""
    from jurygraph.reports.text import visible

    console(stderr=True).print(visible(message), style=style, soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextmanager
def using_model(model: str | None) -> Iterator[list[str]]:
    """Give a model to whatever is built in here without one. Yields the one that was given out."""
    from jurygraph.models.resolving import default_model

    chosen = model or os.environ.get("JURYGRAPH_MODEL")
    used: list[str] = []

    def fallback() -> str:
        if not used:
            used.append(chosen or "local:")
            if not chosen:
                say(
                    "No model was named, so the embedded one is used. --model takes a stronger one."
                )
        return used[0]

    token = default_model.set(fallback)
    try:
        yield used
    finally:
        default_model.reset(token)


def open_store(location: str, *, create: bool = True) -> "Store":
    from jurygraph.storage.store import Store, open_backend

    store = Store(open_backend(location, create=create))
    ignore = Path(location).with_name(".gitignore")
    if location == DEFAULT_STORE and not ignore.exists():  # it holds cases and answers
        ignore.write_text("*\n")
    return store


def resume_hint(store: "Store", run_id: str) -> str:
    words = ["jurygraph", "resume", run_id]
    if store.name != DEFAULT_STORE:
        words += ["--store", store.name]
    hint = shlex.join(words)
    if store.backend.needs_password():
        return f"{hint}\nThat command needs the store's password in PGPASSWORD or ~/.pgpass."
    return hint


def read_input(path: str, *, limit: int) -> tuple[str, str]:
    """The name and the text of a file, or for `-` of standard input."""
    from jurygraph.core.decoding import decode
    from jurygraph.core.errors import InputError
    from jurygraph.datasets.tables import read_text

    if path != "-":
        return path, read_text(path, limit=limit)
    if len(data := sys.stdin.buffer.read(limit + 1)) > limit:
        raise InputError(f"Standard input is over the limit of {limit:,} bytes. Give less.")
    return "Standard input", decode(data, name="Standard input")


def read_line(prompt: str) -> str | None:
    """A line from the person, or from a pipe. None when there are no more."""
    console(stderr=True).print(prompt, end="", style="bold")
    try:
        return input().strip()
    except Terminated:
        raise
    except (EOFError, KeyboardInterrupt):
        say("")
        return None


def import_tools(references: Sequence[str]) -> list[Any]:
    """What `--tools` names: LangChain tools, lists of them, or toolkits."""
    from jurygraph.jury_files.importing import import_object

    tools: list[Any] = []
    for found in map(import_object, references):
        if hasattr(found, "get_tools") and not isinstance(found, type):
            found = found.get_tools()
        tools += found if isinstance(found, list | tuple) else [found]
    return tools
