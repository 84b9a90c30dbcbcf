"""The bounded tool loop of agent judges and of jurors."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool

from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json, fix_surrogates
from jurygraph.judges.agent import prompts
from jurygraph.judges.agent.toolbox import for_model, use
from jurygraph.models.fallbacks import Handover
from jurygraph.models.single import SingleModel
from jurygraph.runtime.context import CallSite

T = TypeVar("T")

UseTool = Callable[[CallSite, Mapping[str, BaseTool], ToolCall], Awaitable[tuple[str, bool]]]

_MOST_CALLS_A_STEP = 10


@dataclass(frozen=True)
class Ending(Generic[T]):
    """The `tool` that a model calls to end its inquiry.

    `read` raises `ValueError` for a reply that won't do, and the model is then told `again`.
    """

    tool: Json
    read: Callable[[AIMessage], T]
    again: str


@dataclass
class Trail:
    """What has been used and done so far. It outlives an inquiry that fails."""

    usage: Usage = field(default_factory=Usage)
    calls: list[Json] = field(default_factory=list)
    last_words: str | None = None
    """The reply that was no ruling."""


@dataclass
class Inquiry(Generic[T]):
    """One model's loop. A backup starts afresh, as it can't take over signed reasoning."""

    model: SingleModel
    handover: Handover | None
    tools: Mapping[str, BaseTool]
    ending: Ending[T]
    messages: list[BaseMessage]
    trail: Trail
    use: UseTool = use

    async def run(self, site: CallSite, steps: int) -> T:
        # Claude refuses its own thinking once the tools or messages before it have changed. So
        # the tools stay to the end, and messages are only ever added.
        offered = [*(self.tools.values() if steps > 1 else ()), self.ending.tool]
        final, has_asked_again = self.ending.tool["name"], False
        for steps_left in reversed(range(steps)):
            if self.tools and not steps_left:
                self.messages.append(HumanMessage(prompts.LAST_STEP.format(final)))
                # The embedded model heeds its grammar, not a request, and signs nothing.
                if (await self.model.client(site.run)).is_embedded:
                    offered = [self.ending.tool]
            reply, used, _ = await self.model.converse(
                site, self.messages, self.handover, tools=offered, prose=False
            )
            self.trail.usage += used
            calls = calls_in(reply)
            if any(call["name"] != final for call in calls):
                if not steps_left:
                    self.trail.last_words = _spelled_out(reply)
                    break
                self.messages.append(reply)
                for number, call in enumerate(calls):
                    self.messages.append(await self._answer(site, call, number))
                continue
            try:
                return self.ending.read(reply)
            except ValueError as problem:
                if has_asked_again or not steps_left:
                    self.trail.last_words = _spelled_out(reply)
                    raise Failure("no_ruling", str(problem)) from None
                has_asked_again = True
                self.messages.append(AIMessage(_spelled_out(reply) or "(nothing)"))
                self.messages.append(HumanMessage(f"{problem} {self.ending.again}"))
        raise Failure("no_ruling", f"No ruling within {steps} steps. Raise `max_steps`.")

    async def _answer(self, site: CallSite, call: ToolCall, number: int) -> ToolMessage:
        entry = {"tool": call["name"], "arguments": call["args"], "ok": False, "result": None}
        self.trail.calls.append(entry)  # now, as the call may hang
        final, worked = self.ending.tool["name"], False
        if call["name"] == final:
            result = prompts.TOO_EARLY.format(final)
        elif number >= _MOST_CALLS_A_STEP:
            result = f"Not run: a step takes at most {_MOST_CALLS_A_STEP} calls."
        else:
            result, worked = await self.use(site, self.tools, call)
        entry.update(ok=worked, result=result)
        return for_model(call, result, worked)


def calls_in(reply: AIMessage) -> list[Any]:
    return [*reply.tool_calls, *reply.invalid_tool_calls]


def _spelled_out(reply: AIMessage) -> str:
    made = [f"{call['name']}({json.dumps(call['args'], default=str)})" for call in calls_in(reply)]
    return fix_surrogates("\n".join([reply.text, *made]).strip())
