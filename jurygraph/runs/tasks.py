"""Running the user's app on a case, and making the case to judge from what it gives."""

import asyncio
import uuid
from collections.abc import Mapping
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass, replace
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic import BaseModel

from jurygraph.core.case import Case, check_size, images_in, implied_in
from jurygraph.core.case_input import read_images
from jurygraph.core.errors import Failure, Incomplete, InputError, SetupError
from jurygraph.core.identity import describe_code, record
from jurygraph.core.redact import redact
from jurygraph.core.values import Json, plain
from jurygraph.datasets.agent_states import without_response_tool
from jurygraph.datasets.columns import field_of, fold
from jurygraph.review.authors import Author, AuthorLike, Draft
from jurygraph.review.conversation import Request, last_request_at
from jurygraph.runtime.context import CallSite, RunContext, callers_own
from jurygraph.runtime.deadline import deadline
from jurygraph.runtime.nodes import ambient

_ITS_OWN = ("output", "context", "messages", "images", "workspace")
"""The fields that a task may give. It has no say in the others."""


class Task(Author):
    """An author that writes once, and may give more of the case than its output."""

    role = "task"

    def __init__(self, source: AuthorLike, timeout: float | None, trials: int) -> None:
        super().__init__(source, None)  # which would be for each of a model's tries
        self._seconds, self.trials = timeout, trials

    def __reduce__(self) -> tuple[Any, ...]:
        return Task, (self.source, self._seconds, self.trials)

    def record(self, config: RunnableConfig) -> Json:
        """What a resume must find unchanged. It can't see into the code that the task calls."""
        code = {str(at): describe_code(each) for at, each in enumerate(self.functions())}
        is_chosen = self.model and self.model.is_configurable
        choices = [self.model.choice(ensure_config(config))] if self.model and is_chosen else []
        return record({"task": self.settings(), "code": code, "trials": self.trials}, choices)

    async def answer(self, case: Case, run: RunContext, config: RunnableConfig) -> Case:
        """The case with the task's output. Whatever goes wrong in the task is a `Failure`."""
        # With no store, as no output is ever reused, and no slot, for which a jury would wait.
        own_run = replace(run, answers=None, slots=None, in_flight=None)
        site = CallSite(run=own_run) if self.model else CallSite()
        # A thread of its own, or an agent with a checkpointer would remember the other cases.
        configurable = callers_own(config) | {"thread_id": str(uuid.uuid4())}
        try:
            with ambient({**config, "configurable": configurable}):
                async with deadline(self._seconds) as clock:
                    draft = await self.write(site.under(clock), _request(case))
            return _answered(case, draft)
        except Failure as failure:
            raise Failure("task_error", redact(failure.message)) from None
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (running := asyncio.current_task()) and running.cancelling():
                raise
            if self.model and isinstance(error, SetupError | Incomplete):
                raise
            if clock.expired:
                late = f"The task gave no answer within {self._seconds:g} s. Raise `task_timeout`."
                raise Failure("task_timeout", late) from None
            cause = redact(f"{type(error).__name__}: {error}")
            raise Failure("task_error", f"The task raised {cause:.2000}") from None

    def _draft_in(self, reply: BaseMessage) -> Draft:
        draft = super()._draft_in(reply)
        if getattr(reply, "tool_calls", None) or getattr(reply, "invalid_tool_calls", None):
            return draft._replace(fields={"output": draft.answer, "messages": [reply]})
        return draft

    def _read(self, output: Any) -> Draft:
        if (given := _parts_of(output)) is None:
            return super()._read(output)
        if given.get("__interrupt__"):
            raise Failure("bad_result", "The task paused for a person, and so gave no answer.")
        passages = [name for name, value in given.items() if _holds_passages(name, value)]
        if passages and "context" not in given:
            given["context"] = given.pop(passages[0])
        if "output" in given:
            return Draft("", fields=given)
        if isinstance(given.get("messages"), list | tuple):
            messages = convert_to_messages(given["messages"])
            if last_request_at(messages) == len(messages) - 1 or not messages:
                raise Failure("bad_result", "The task's messages end without a reply.")
            draft = super()._read(given)
            fields = {name: given[name] for name in (*_ITS_OWN, "metadata") if name in given}
            return draft._replace(fields=fields | {"output": draft.answer})
        if passages:  # as one JSON text, they would pass for the answer
            found = f"The task returned {passages[0]!r:.60} beside its answer."
            raise Failure("bad_result", f'{found} Call its answer "output".')
        return super()._read(output)


def _parts_of(output: Any) -> Json | None:
    if isinstance(output, Mapping):
        return {str(name): value for name, value in output.items()}
    if isinstance(output, BaseModel) and not isinstance(output, BaseMessage):
        return dict(output)
    if is_dataclass(output):
        return {each.name: getattr(output, each.name) for each in dataclass_fields(output)}
    return None


def _holds_passages(name: str, value: object) -> bool:
    if isinstance(value, list | tuple) and any(isinstance(each, Document) for each in value):
        return True
    return field_of(name) == "context" or fold(name) in ("docs", "documents", "sourcedocuments")


def _request(case: Case) -> Request:
    """The input as a string, or the conversation if there is one or there are pictures."""
    if not (case.messages or case.images):
        return case.input or ""
    urls = {image.key: image.url for image in case.images}

    def written(message: Json) -> Json:
        if not (keys := message.get("images")):
            return message
        blocks = [{"type": "image_url", "image_url": {"url": urls[key]}} for key in keys]
        text = [{"type": "text", "text": message["content"]}] if message["content"] else []
        others = {name: value for name, value in message.items() if name != "images"}
        return others | {"content": [*blocks, *text]}

    *earlier, last = case.messages or [{"role": "user", "content": case.input or ""}]
    beside = [image.key for image in case.images if image not in images_in(case)]
    return [*map(written, earlier), written(last | {"images": [*last.get("images", ()), *beside]})]


def _answered(case: Case, draft: Draft) -> Case:
    given = draft.fields or {"output": draft.answer}
    if given["output"] is None:
        raise Failure("bad_result", 'The task\'s "output" is None. Return a string.')
    if stray := [name for name in ("reference", "references", "label") if given.get(name)]:
        raise Failure("bad_result", f"The task returned a {stray[0]}, which only the cases give.")
    update = {name: given[name] for name in _ITS_OWN if given.get(name) is not None}
    others = {name: value for name, value in given.items() if name not in Case.model_fields}
    fields = dict(case)
    if "context" in implied_in(fields):  # it will follow from the longer conversation
        fields["context"] = None
    try:
        pictures = [*case.images, *read_images(update.get("images"))]
        if said := update.get("messages"):
            said = convert_to_messages(said)
            is_whole = last_request_at(said) is not None
            if any(each.type == "tool" for each in said[(last_request_at(said) or 0) :]):
                fields["context"] = None  # what it found now, not what the data set once had
            asked = case.messages or [{"role": "user", "content": case.input or ""}]
            update["messages"] = said if is_whole else [*asked, *said]
        elif case.messages and isinstance(update["output"], str):
            update["messages"] = [*case.messages, AIMessage(update["output"])]
        # The case's own keys win: they may be its rubric, or its slice.
        metadata = plain({**others, **(given.get("metadata") or {})}) | case.metadata
        made = Case.of(fields | update | {"images": pictures, "metadata": metadata})
        check_size(vars(made))
    except (InputError, ValueError, TypeError, NotImplementedError) as error:
        raise Failure("bad_result", f"The task's result is no case: {error!s:.600}") from None
    return without_response_tool(made)
