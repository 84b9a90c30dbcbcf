"""What the middleware does around a call of the agent's model: hold a draft, or release one."""

import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, cast

from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from jurygraph.core.errors import Failure
from jurygraph.models.reading import check_complete
from jurygraph.review import agent_messages, agent_turn
from jurygraph.review.agent_turn import AgentTurn
from jurygraph.review.conversation import answer_in
from jurygraph.review.host import Host, name_of
from jurygraph.review.panel import Panel
from jurygraph.review.steps import cause_of
from jurygraph.review.thinking import has_thinking, is_refused_thinking
from jurygraph.runtime.nodes import unstreamed

_log = logging.getLogger("jurygraph.review")

Request = ModelRequest[Any]
Reply = ModelResponse[Any]
Response = ExtendedModelResponse[Any]


@dataclass(frozen=True)
class Drafts:
    panel: Panel
    host: Host
    revises: bool
    revision_tools: frozenset[str] | None

    def holds_answers(self, turn: AgentTurn) -> bool:
        return self.revises and (self.panel.has_judges(turn) or self.panel.is_closed_to(turn))

    def hiding(self, turn: AgentTurn) -> AbstractContextManager[None]:
        return unstreamed() if self.holds_answers(turn) else nullcontext()

    def for_model(self, turn: AgentTurn, request: Request) -> Request:
        messages = cast(list[AnyMessage], agent_messages.for_model(turn, request.messages))
        if not turn["rounds"] or self.revision_tools is None:
            return request.override(messages=messages)
        tools = [each for each in request.tools if name_of(each) in self.revision_tools]
        choice = request.tool_choice if tools else None
        return request.override(messages=messages, tools=tools, tool_choice=choice)

    def without_refused_thinking(
        self, turn: AgentTurn, request: Request, error: Exception
    ) -> AgentTurn | None:
        """The turn to try next, in a thread whose every call would otherwise fail for good."""
        if not is_refused_thinking(error):
            return None
        sent = self.for_model(turn, request).messages
        ids = [each.id for each in sent if each.id and has_thinking(each)]
        if not ids or ids[-1] == turn.get("refused_thinking"):
            return None
        _log.warning("The thread was edited before the model's thinking, which is now left out.")
        return {**turn, "refused_thinking": ids[-1]}

    def after_error(self, turn: AgentTurn, error: Exception) -> tuple[AgentTurn, Reply]:
        """A revision may fail, as there is a draft to fall back on. A first draft may not."""
        if isinstance(error, GraphBubbleUp) or not turn["rounds"]:
            raise error
        return _failed(turn, cause_of(error))

    def after_reply(
        self, turn: AgentTurn, request: Request, reply: Reply
    ) -> tuple[AgentTurn, Reply]:
        """Hold a final answer back, and let all else through."""
        is_revision = bool(turn["rounds"])
        if is_revision and (cause := _why_unfinished(reply) or self._forbidden_call(reply)):
            return _failed(turn, cause)
        if cause := _why_unfinished(reply):
            # The agent would deliver it without us, and there is no draft to fall back on.
            _log.warning("%s", warning := f"unfinished draft: {cause}")
            turn = {**turn, "warnings": [*turn["warnings"], warning]}
        turn = watched(turn, request, is_final(reply), self.panel.needs_messages)
        if not self.holds_answers(turn):
            return turn, reply
        if not is_final(reply):
            return self._with_calls_alone(turn, reply)

        reply = self.host.filter_reply(request, reply)
        if self.panel.on_reject is not None:  # beside a structured answer's call
            said = [_unless_beside_a_call(each) for each in reply.result]
            reply = ModelResponse(said, reply.structured_response)
        answer = answer_in(reply.result, reply.structured_response)
        if is_revision and not answer.strip():
            return _failed(turn, None)
        held, messages = agent_messages.as_held(reply.result), request.state["messages"]
        after = messages[-1].id if messages else None
        return agent_turn.hold(turn, answer=answer, held=held, after=after), reply

    def _with_calls_alone(self, turn: AgentTurn, reply: Reply) -> tuple[AgentTurn, Reply]:
        """Nobody judges the words beside a tool call."""
        if turn["rounds"]:
            turn = agent_messages.keep_unedited(turn, reply.result)
            return turn, ModelResponse([agent_messages.calls_alone(each) for each in reply.result])
        if self.panel.on_reject is not None:
            reply = ModelResponse([agent_messages.without_words(each) for each in reply.result])
        return turn, reply

    def _forbidden_call(self, reply: Reply) -> str | None:
        """A model can call a tool that it wasn't offered, and the agent would run it."""
        if self.revision_tools is None:
            return None
        answered = {each.tool_call_id for each in reply.result if isinstance(each, ToolMessage)}
        for message in reply.result:
            for call in getattr(message, "tool_calls", ()):
                if call["id"] not in answered and call["name"] not in self.revision_tools:
                    return f"It called {call['name']!r:.80}, which is not in `revision_tools`."
        return None


def watched(turn: AgentTurn, request: Request, is_judged: bool, whole: bool) -> AgentTurn:
    """Judges are shown what the model was, after all filters: not the thread as it is stored."""
    sent = agent_messages.as_filtered(request.messages, request.state["messages"])
    turn = agent_messages.having_seen(turn, request.system_message, sent)
    if not is_judged:
        return {**turn, "thread": ""}
    case = agent_messages.fields_in(turn, sent, whole=whole)
    return {**turn, "case": case, "thread": agent_messages.key_of(request.state["messages"])}


def respond(reply: Reply, update: Mapping[str, Any]) -> Response:
    return ExtendedModelResponse(reply, Command(update=update))


def release(turn: AgentTurn, structured: object) -> Response:
    reply = ModelResponse(agent_messages.held_messages(turn), structured)
    return respond(reply, {"review_turn": agent_turn.release(turn), "reviewed": turn["reviewed"]})


def stand_in() -> Reply:
    return ModelResponse([agent_messages.stand_in()])


def _unless_beside_a_call(message: BaseMessage) -> BaseMessage:
    has_calls = isinstance(message, AIMessage) and message.tool_calls
    return agent_messages.without_words(message) if has_calls else message


def _failed(turn: AgentTurn, cause: str | None) -> tuple[AgentTurn, Reply]:
    return agent_turn.fail_revision(turn, cause=cause), stand_in()


def is_final(reply: Reply) -> bool:
    calls_tools = any(getattr(message, "tool_calls", None) for message in reply.result)
    return reply.structured_response is not None or not calls_tools


def _why_unfinished(reply: Reply) -> str | None:
    try:
        for message in reply.result:
            if isinstance(message, AIMessage):
                check_complete(message)
    except Failure as failure:
        return " ".join(cause_of(failure).split())
    return None
