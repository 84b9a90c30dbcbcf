"""What the driver sends to each Ray worker, and how the worker unpacks it."""

import os
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from langchain_core.runnables import RunnableConfig

from jurygraph.core.errors import InputError, JurygraphError, SetupError
from jurygraph.core.redact import redact
from jurygraph.juries.composite import Composite
from jurygraph.jury_files import folders
from jurygraph.runs.ray.pickling import dumps, loads
from jurygraph.runs.tasks import Task
from jurygraph.runtime.context import RunContext, callers_own
from jurygraph.storage.answers import AnswerCache
from jurygraph.storage.store import Store


@dataclass(frozen=True)
class Assignment:
    """What a worker starts from. The jury stays pickled until its modules can be found."""

    work: bytes
    run: RunContext
    store: str | None
    listening: bool
    host: str
    folder: str
    jury_modules: dict[str, folders.Folders]
    path: list[str]


def assign(
    jury: Composite, run: RunContext, config: RunnableConfig, task: Task | None
) -> Assignment:
    store = run.answers.backend if isinstance(run.answers, AnswerCache) else None
    if store and store.address is None:
        raise InputError(
            f"Ray's workers can't share a store object ({store.name}). Give the store as a "
            "postgresql:// URL, or on one machine as the path of a SQLite file."
        )
    if config.get("callbacks"):
        raise InputError("Callbacks can't follow a run onto Ray's workers. Use on_event instead.")
    work = _pickled(jury, {**config, "configurable": callers_own(config)}, task)
    return Assignment(
        work=work,
        run=replace(run, answers=None, on_event=None),
        store=store.address if store else None,
        listening=run.on_event is not None,
        host=socket.gethostname(),
        folder=str(Path.cwd()),
        jury_modules=folders.origins(),
        path=list(sys.path),
    )


def _pickled(jury: Composite, config: object, task: Task | None) -> bytes:
    try:
        return dumps((jury, config, task))
    except Exception as error:
        culprit, cause = "The jury or its config", redact(str(error))
    judges = [(f"Judge {'/'.join(path) or jury.name!r}", judge) for path, judge in jury.walk()]
    for name, part in [("The task", task), *reversed(judges)]:  # members before their juries
        try:
            dumps(part)
        except Exception:
            culprit = name
            break
    raise InputError(
        f"{culprit} can't be sent to Ray's workers: {cause:.200}. Give a model as "
        '"provider:name" or {"model": "provider:name", …} and not as an object, and have a '
        "function open its clients, files and locks itself."
    )


def unpack(assignment: Assignment) -> tuple[Composite, RunnableConfig, Task | None]:
    """What is to be run. This changes the path and the folder of the worker's own process."""
    folders.adopt(assignment.jury_modules)
    if socket.gethostname() == assignment.host:  # relative paths and imports mean what they did
        sys.path += assignment.path
        with suppress(OSError):
            os.chdir(assignment.folder)
    try:
        jury, config, task = loads(assignment.work)
    except Exception as error:
        raise SetupError(
            f"The Ray worker on {socket.gethostname()} can't load the jury: {redact(str(error))}. "
            "Install its modules on every machine, or send them along: call "
            'ray.init(runtime_env={"py_modules": […]}) first.'
        ) from None
    return jury, config, task


def open_store(assignment: Assignment) -> AnswerCache | None:
    if assignment.store is None:
        return None
    where = f"On the Ray worker on {socket.gethostname()}"
    try:
        store = Store(assignment.store)
    except JurygraphError as error:
        raise SetupError(f"{where}: {error}") from None
    if store.log.find(str(assignment.run.run_id)) is None:
        raise SetupError(
            f"{where}, {store.name} is another store than here. Use a postgresql:// URL that "
            "means the same server on every machine."
        )
    return store.answers
