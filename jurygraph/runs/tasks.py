"""Running the user's app on a case, and making the case to judge from what it gives."""

import asyncio
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config

from jurygraph.core.case import Case, check_size, images_in, implied_in
from jurygraph.core.case_input import read_images
from jurygraph.core.errors import Failure, Incomplete, InputError, SetupError
from jurygraph.core.identity import describe_code, record
from jurygraph.core.redact import redact
from jurygraph.core.values import Json, plain
from jurygraph.datasets.agent_states import without_response_tool
from jurygraph.review.authors import Author, AuthorLike, Draft
from jurygraph.review.conversation import Request, last_request_at
from jurygraph.runtime.context import CallSite, RunContext, callers_own
from jurygraph.runtime.nodes import ambient

_ITS_OWN = ("output", "context", "messages", "images", "workspace")
"""The fields that a task may give. It has no say in the others."""


class Task(Author):
    """An author that writes once, and may give more of the case than its output."""

    role, timeout_option = "task", "task_timeout"

    def __init__(self, source: AuthorLike, timeout: float | None, trials: int) -> None:
        super().__init__(source, timeout)
        self.trials = trials

    def __reduce__(self) -> tuple[Any, ...]:
        return Task, (self.source, self._timeout, self.trials)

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
                return _answered(case, await self.write(site, _request(case)))
        except Failure as failure:
            kind = "task_timeout" if failure.kind == "timeout" else "task_error"
            raise Failure(kind, redact(failure.message)) from None
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (running := asyncio.current_task()) and running.cancelling():
                raise
            if self.model and isinstance(error, SetupError | Incomplete):
                raise
            cause = redact(f"{type(error).__name__}: {error}")
            raise Failure("task_error", f"The task raised {cause:.2000}") from None

    def _read(self, output: object) -> Draft:
        if not isinstance(output, Mapping):
            return super()._read(output)
        if output.get("__interrupt__"):
            raise Failure("bad_result", "The task paused for a person, and so gave no answer.")
        if "output" in output:
            return Draft("", fields=dict(output))
        if isinstance(output.get("messages"), list | tuple):
            messages = convert_to_messages(output["messages"])
            if last_request_at(messages) == len(messages) - 1 or not messages:
                raise Failure("bad_result", "The task's messages end without a reply.")
            draft = super()._read(output)
            fields = {name: output[name] for name in (*_ITS_OWN, "metadata") if name in output}
            return draft._replace(fields=fields | {"output": draft.answer})
        if "context" in output:  # as one JSON text, the passages would pass for the answer
            keys = ", ".join(map(str, output))
            raise Failure("bad_result", f'The task returned {keys:.200}. Call its answer "output".')
        return super()._read(output)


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
