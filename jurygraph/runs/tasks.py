"""Running the user's app on a case, and making the case to judge from what it gives."""

import asyncio
import sysconfig
import traceback
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config

from jurygraph.core.case import Case, images_in
from jurygraph.core.errors import Failure, Incomplete, SetupError
from jurygraph.core.identity import describe_code, record
from jurygraph.core.redact import redact
from jurygraph.core.values import Json
from jurygraph.datasets.columns import field_of
from jurygraph.review.authors import Author, AuthorLike, Draft
from jurygraph.review.conversation import Request, last_request_at
from jurygraph.review.result import Reviewed
from jurygraph.runs.task_results import (
    OWN_FIELDS,
    answered,
    check_only_answer,
    parts_of,
    passages_in,
)
from jurygraph.runtime.context import CallSite, RunContext, callers_own
from jurygraph.runtime.deadline import deadline
from jurygraph.runtime.nodes import ambient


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
            if draft.fields and "output" in draft.fields:
                return answered(case, draft.fields)
            check_only_answer(draft.fields or {}, case.input)
            return answered(case, {"output": draft.answer})
        except Failure as failure:
            raise Failure("task_error", redact(failure.message)) from None
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if (running := asyncio.current_task()) and running.cancelling():
                raise
            if self.model and isinstance(error, SetupError | Incomplete):
                raise
            if clock.expired:
                late = f"The task gave no answer within {self._seconds:g} s. Raise `task_timeout`."
                raise Failure("task_timeout", late) from None
            cause = redact(f"{type(error).__name__}: {error}")
            raise Failure("task_error", f"The task raised {cause:.2000}{_place(error)}") from None

    def _draft_in(self, reply: BaseMessage) -> Draft:
        draft = super()._draft_in(reply)
        if getattr(reply, "tool_calls", None) or getattr(reply, "invalid_tool_calls", None):
            return draft._replace(fields={"output": draft.answer, "messages": [reply]})
        return draft

    def _read(self, output: Any) -> Draft:
        if isinstance(output, Reviewed):  # which also holds the drafts that were rejected
            return Draft(output.answer)
        if (given := parts_of(output)) is None:
            return super()._read(output)
        if given.get("__interrupt__"):
            raise Failure("bad_result", "The task paused for a person, and so gave no answer.")
        if "output" in given:
            return Draft("", fields=given)
        if not isinstance(given.get("messages"), list | tuple):
            return super()._read(output)._replace(fields=given)
        fields = {name: given[name] for name in (*OWN_FIELDS, "metadata") if name in given}
        if passages := passages_in(given):
            fields["context"] = given[passages]
        for name, value in given.items():  # a graph may keep its answer apart from its messages
            if field_of(name) == "output" and value:
                return Draft("", fields=fields | {"output": value})
        messages = convert_to_messages(given["messages"])
        if last_request_at(messages) == len(messages) - 1 or not messages:
            raise Failure("bad_result", "The task's messages end without a reply.")
        return Draft("", fields=fields | {"output": super()._read(given).answer})


def _place(error: BaseException) -> str:
    """The last line of the user's own code that the error came through, if any."""
    libraries = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1])
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        is_installed = {"site-packages", "dist-packages"} & set(file.parts)
        if file.suffix == ".py" and not (is_installed or any(map(file.is_relative_to, libraries))):
            shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
            return f" ({shown}, line {frame.lineno})"
    return ""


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
