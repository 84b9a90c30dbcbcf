"""The run log: a record of each run, and the steps from its beginning to its end."""

import time
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from jurygraph.core.errors import InputError, unknown
from jurygraph.core.question import Question
from jurygraph.core.values import Value
from jurygraph.storage.backends import Backend, Saver
from jurygraph.storage.records import COMMANDS, RUNS, Records, work_of


class Run(Value):
    """The record of one run. `running` is also what a run that was killed is left as."""

    id: str
    kind: Literal["vote", "decide", "review", "evaluate"]
    name: str
    status: Literal["running", "stopped", "paused", "incomplete", "done"] = "running"
    started: float = Field(default_factory=time.time)
    settings: dict[str, Any]
    input: dict[str, Any]
    result: dict[str, Any] | None = None
    questions: list[Question] = Field(default_factory=list)


class RunLog:
    """Its methods may wait for the database, so async code calls them in a thread."""

    def __init__(self, backend: Backend, checkpointer: Saver) -> None:
        self._backend, self._checkpointer = backend, checkpointer
        self._runs = Records(backend, RUNS)
        self._commands = Records(backend, COMMANDS)

    def all(self) -> list[Run]:
        """Newest first."""
        runs = map(Run.of, self._backend.call(self._runs.values))
        return sorted(runs, key=lambda run: -run.started)

    def find(self, run_id: str) -> Run | None:
        record = self._backend.call(self._runs.get, run_id)
        return None if record is None else Run.of(record)

    def get(self, run_id: str) -> Run:
        if run := self.find(run_id):
            return run
        raise self._unknown(run_id)

    def check_exists(self, run_id: str) -> None:
        """Without reading the record, so that a damaged one can be deleted."""
        if self._backend.call(self._backend.get, RUNS, run_id) is None:
            raise self._unknown(run_id)

    def _unknown(self, run_id: str) -> InputError:
        newest = [run.id for run in self.all()[:10]]
        return unknown(f"run in {self._backend.name}:", run_id, newest)

    def delete(self, run_id: str) -> None:
        self.check_exists(run_id)
        self.clear(run_id)
        for namespace in (RUNS, COMMANDS):
            self._backend.call(self._backend.delete, namespace, run_id)

    def save(self, run: Run, **changes: Any) -> Run:
        run = run.model_copy(update=changes)
        self._backend.call(self._runs.put, run.id, run.to_dict())
        return run

    def clear(self, run_id: str) -> None:
        """Forget how far a run got."""
        with self._backend.reporting_faults():
            self._checkpointer.delete_thread(run_id)
        self._backend.call(self._backend.clear, work_of(run_id))

    def keep_command(self, run_id: str, command: Mapping[str, object]) -> None:
        """Keep what `jurygraph resume` needs to know of the command that began a run."""
        self._backend.call(self._commands.put, run_id, command)

    def command(self, run_id: str) -> Any:
        """What `keep_command` kept. None for a run that was begun from Python."""
        return self._backend.call(self._commands.get, run_id)
