"""For testing code that uses jurygraph, with no key and no network."""

import asyncio
import json
import threading
import time
from collections.abc import Sequence
from typing import Any, ClassVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from jurygraph.core.judgment import Judgment
from jurygraph.judges.base import CaseLike
from jurygraph.judges.function import JudgeLike, as_judge
from jurygraph.juries.composite import Composite
from jurygraph.juries.jury import Jury
from jurygraph.storage.store import StoreLike

__all__ = ["ScriptedModel", "assert_passes"]

_turns = threading.Lock()


def assert_passes(jury: JudgeLike, case: CaseLike, *, store: StoreLike | None = None) -> Judgment:
    """Fail the test, showing every vote and its reason, unless the case passes.

    With a `store`, model judges are asked only about what has changed. Code runs every time.
    """
    __tracebackhide__ = True
    judge = as_judge(jury)
    verdict: Judgment
    if store is None:
        verdict = judge.vote(case)
    elif isinstance(judge, Composite):
        verdict = judge.vote(case, store=store)
    else:
        verdict = Jury([judge]).vote(case, store=store).individual[0]
    if not verdict.passed:
        raise AssertionError(f"The case did not pass.\n{verdict.explain()}")
    return verdict


class ScriptedModel(BaseChatModel):
    """A chat model that gives the replies you wrote, in turn, and then the last one for ever.

    It stands in for the network alone: its replies go through the real reader, retries and
    store. A reply is a text, a dict (sent as JSON), an `AIMessage` (with tool calls, say), an
    exception to raise, or a function of the messages that returns one of those. `calls` holds
    the messages of every call, and `tools` the names of the tools that each was offered.

    >>> model = ScriptedModel({"reasoning": "It cites the context.", "verdict": "pass"})
    """

    replies: list[Any] = Field(repr=False)
    model_name: str = "scripted"
    delay: float = 0.0
    calls: list[list[BaseMessage]] = Field(default_factory=list, repr=False)
    tools: list[list[str]] = Field(default_factory=list, repr=False)

    _not_settings: ClassVar = ("replies", "delay")

    def __init__(self, *replies: Any, **fields: Any) -> None:
        """`model_name` tells scripted models apart, and `delay` is each reply's, in seconds."""
        listed = replies[0] if len(replies) == 1 and isinstance(replies[0], list) else replies
        super().__init__(**{"replies": list(listed) or ["pass"], **fields})

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        reply = self._take_turn(messages, kwargs.get("tools", ()))
        time.sleep(self.delay)
        return self._deliver(reply(messages) if callable(reply) else reply, messages)

    async def _agenerate(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> ChatResult:
        reply = self._take_turn(messages, kwargs.get("tools", ()))
        await asyncio.sleep(self.delay)
        return self._deliver(reply(messages) if callable(reply) else reply, messages)

    def _take_turn(self, messages: list[BaseMessage], tools: Sequence[Any]) -> Any:
        with _turns:
            self.calls.append(list(messages))
            self.tools.append([tool["function"]["name"] for tool in tools])
            return self.replies[min(len(self.calls), len(self.replies)) - 1]

    def _deliver(self, reply: Any, messages: list[BaseMessage]) -> ChatResult:
        if isinstance(reply, BaseException):
            raise reply
        if not isinstance(reply, AIMessage):
            reply = AIMessage(reply if isinstance(reply, str) else json.dumps(reply))
        read, written = sum(len(each.text.split()) for each in messages), len(reply.text.split())
        words = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        message = reply.model_copy(update={"usage_metadata": reply.usage_metadata or words})
        return ChatResult(generations=[ChatGeneration(message=message)])
