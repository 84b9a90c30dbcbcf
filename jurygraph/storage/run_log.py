"""The run log: a record of each run, and the steps from its beginning to its end."""

import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from jurygraph.core.errors import InputError, StoreFault, unknown
from jurygraph.core.images import by_key
from jurygraph.core.question import Question
from jurygraph.core.values import Json, Value, plain
from jurygraph.storage.backends import Backend, Saver
from jurygraph.storage.images import StoredImages
from jurygraph.storage.records import COMMANDS, RUNS, Records, work_of

RunStatus = Literal["running", "stopped", "paused", "incomplete", "done"]


class Run(Value):
    """The record of one run. `running` is also what a run that was killed is left as."""

    id: str
    kind: Literal["vote", "decide", "review", "evaluate", "pick"]
    name: str
    status: RunStatus = "running"
    started: float = Field(default_factory=time.time)
    settings: Json
    input: Json
    result: Json | None = None
    questions: list[Question] = Field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return self.status in ("incomplete", "done")


def new_run_id() -> str:
    return uuid.uuid4().hex[:8]


class RunLog:
    """A run goes from `begin` or `restart` to `stop`, `pause` or `finish`.

    Several callers may work on one run at once, and the first to finish it wins. So each step
    returns the record that stands after it, which is theirs if it is `done`.

    The methods may wait for the database, so async code calls them in a thread.
    """

    def __init__(self, backend: Backend, checkpointer: Saver) -> None:
        self._backend, self._checkpointer = backend, checkpointer
        self._runs = Records(backend, RUNS)
        self._commands = Records(backend, COMMANDS)
        self.images = StoredImages(backend)

    def all(self, status: RunStatus | None = None, limit: int | None = None) -> list[Run]:
        """Newest first."""
        records = self._backend.call(self._runs.values)
        chosen = [record for record in records if status in (None, record["status"])]
        chosen.sort(key=lambda record: -record["started"])
        return [self._read(record) for record in chosen[:limit]]

    def find(self, run_id: str) -> Run | None:
        record = self._backend.call(self._runs.get, run_id)
        return None if record is None else self._read(record)

    def _read(self, record: Json) -> Run:
        """With the pictures that its questions show a person."""
        _held = self.images.load(image_keys(*record.get("questions", ())))
        return Run.of(record)

    def get(self, run_id: str) -> Run:
        if run := self.find(run_id):
            return run
        raise self._unknown(run_id)

    def find_or_add(self, new: Run) -> Run:
        """The run with this one's id, in one step, so that two inputs can't share an id."""
        record = self._backend.call(self._runs.put_first, new.id, new.to_dict())
        return new if record is None else self._read(record)

    def check_exists(self, run_id: str) -> None:
        """Without reading the record, so that a damaged one can be deleted."""
        if self._backend.call(self._backend.get, RUNS, run_id) is None:
            raise self._unknown(run_id)

    def _unknown(self, run_id: str) -> InputError:
        newest = [run.id for run in self.all(limit=10)]
        return unknown(f"run in {self._backend.name}:", run_id, newest)

    def delete(self, run_id: str) -> None:
        self.check_exists(run_id)
        self._forget_progress(run_id)
        with suppress(StoreFault, InputError):  # a record that can't be read names no picture
            self._delete_images(run_id)
        for namespace in (RUNS, COMMANDS):
            self._backend.call(self._backend.delete, namespace, run_id)

    def _delete_images(self, run_id: str) -> None:
        """Those that no other run names."""
        if keys := set(image_keys(self._backend.call(self._runs.get, run_id)["input"])):
            records = self._backend.call(self._runs.values)
            others = [record["input"] for record in records if record["id"] != run_id]
            self.images.delete(keys.difference(image_keys(*others)))

    def begin(self, run: Run) -> Run:
        """Take up a new or an unfinished run."""
        return self._save(run, status="running", result=None)

    def restart(self, run: Run) -> Run:
        """Take up a run from its beginning, in place of any that has its id."""
        self._forget_progress(run.id)
        run = run.model_copy(update={"status": "running", "result": None})
        self.put(run)
        return run

    def put(self, run: Run) -> None:
        """In place of whatever has its id, even a run that is done."""
        self._backend.call(self._runs.put, run.id, _written(run))

    def stop(self, run: Run, result: Json | None = None) -> Run:
        return self._save(run, status="stopped", result=result)

    def pause(self, run: Run, questions: Sequence[Question], result: Json | None = None) -> Run:
        return self._save(run, status="paused", questions=list(questions), result=result)

    def finish(self, run: Run, result: Json, *, is_final: bool) -> Run:
        """A result that isn't final leaves the run `incomplete`, for the same call to restart."""
        status = "done" if is_final else "incomplete"
        return self._save(run, status=status, result=result, questions=[])

    def add_to_result(self, run_id: str, started: float | None, **fields: object) -> None:
        """Note more of how a run ended, unless somebody has started it again meanwhile."""

        def has_moved_on(record: Json) -> bool:
            return record["result"] is None or record["started"] != started

        record = self._backend.call(self._runs.get, run_id)
        if record and not has_moved_on(record):
            record["result"] |= fields
            self._backend.call(self._runs.put_unless, run_id, record, has_moved_on)

    def _save(self, run: Run, **changes: object) -> Run:
        run = run.model_copy(update=changes)
        if done := self._backend.call(self._runs.put_unless, run.id, _written(run), _is_done):
            run = Run.of(done)
        # Each checkpoint holds a copy of the input, and the record is all that is read from now
        # on. A checkpointer of the user's keeps its history.
        if run.has_ended and self._checkpointer is self._backend.checkpointer:
            self._checkpointer.delete_thread(run.id)
        return run

    def _forget_progress(self, run_id: str) -> None:
        with self._backend.reporting_faults():
            self._checkpointer.delete_thread(run_id)
        self._backend.call(self._backend.clear, work_of(run_id))

    def answer(self, run: Run, answers: Mapping[str, object]) -> Json:
        """Keep these answers, and give all that the run's open questions have got.

        The first answer to a question is final. So whoever resumes the run, at the same time or
        after a crash, resumes with the same one.
        """
        call, work = self._backend.call, Records(self._backend, work_of(run.id))
        waiting = [question.id for question in run.questions]
        for question in answers:
            if question not in waiting:
                stranger = unknown(f"question of run {run.id!r}:", question, waiting)
                if call(work.get, f"answer-{question}"):
                    raise InputError(f"It is already answered. {stranger}")
                raise stranger
        for question in sorted(answers):  # in one order, so that of two who give several, one wins
            given = [plain(answers[question])]  # in a list, as None is an answer too
            first = call(work.put_first, f"answer-{question}", given)
            if first and first != given:
                raise InputError(
                    f"Question {question!r} of run {run.id!r} is already answered, with "
                    f"{first[0]!r:.80}, and that stands. "
                    "For the result, call resume() without answers."
                )
        found = {question: call(work.get, f"answer-{question}") for question in waiting}
        return {question: kept[0] for question, kept in found.items() if kept}

    def keep_command(self, run_id: str, command: Mapping[str, object]) -> None:
        """Keep what `jurygraph resume` needs to know of the command that began a run."""
        self._backend.call(self._commands.put, run_id, command)

    def command(self, run_id: str) -> Any:
        """What `keep_command` kept. None for a run that was begun from Python."""
        return self._backend.call(self._commands.get, run_id)


def image_keys(*holders: Json) -> list[str]:
    """The pictures of the `case` or `drafts` in each of these: a run's input, or a question."""
    cases = [case for each in holders for case in each.get("drafts") or [each.get("case") or {}]]
    return list(dict.fromkeys(key for case in cases for key in case.get("images", ())))


def _written(run: Run) -> Json:
    """Only the input's pictures are kept apart, and a judge's own jury may ask about others."""
    record = by_key(run)
    is_whole = set(image_keys(*record["questions"])) <= set(image_keys(run.input))
    return record if is_whole else run.to_dict()


def _is_done(record: Json) -> bool:
    return bool(record["status"] == "done")
