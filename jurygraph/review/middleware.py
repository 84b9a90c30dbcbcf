"""A review panel inside an agent from LangChain's `create_agent`.

To revise, a final answer is held in private state and an empty message takes its place. The panel
judges it after the model node, which then runs again: to revise with the agent's own tools, or to
release the answer. So each draft is checkpointed, and what streams or other middleware see of the
answer comes from the model node, as ever. `agent_turn.py` has the states.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict, cast

from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
from langchain.agents.middleware.types import (
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    OmitFromInput,
    PrivateStateAttr,
)
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolMessage
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from jurygraph.core.errors import Failure, unknown
from jurygraph.core.values import Json, fix_surrogates
from jurygraph.judges.agent.toolbox import ToolLike
from jurygraph.judges.function import JudgeLike
from jurygraph.juries.seats import Judges
from jurygraph.models.calling import Models
from jurygraph.models.reading import check_complete
from jurygraph.review import agent_messages, agent_turn
from jurygraph.review.agent_turn import AgentTurn, State, state_of
from jurygraph.review.conversation import answer_in, background_of
from jurygraph.review.panel import OnError, Panel
from jurygraph.review.steps import Steps, cause_of
from jurygraph.review.thinking import has_thinking, is_refused_thinking
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.nodes import Node, unstreamed

_log = logging.getLogger("jurygraph.review")

_Request = ModelRequest[Any]
_Reply = ModelResponse[Any]
_Response = _Reply | ExtendedModelResponse[Any]


class _AgentState(AgentState[Any]):
    reviewed: NotRequired[Annotated[Json | None, OmitFromInput]]
    review_turn: NotRequired[Annotated[AgentTurn | None, PrivateStateAttr]]
    review_structured: NotRequired[Annotated[Any, PrivateStateAttr]]
    """The held answer's structured response, which needn't be JSON."""


class _Update(TypedDict, total=False):
    messages: list[BaseMessage]
    structured_response: object
    jump_to: Literal["model"]
    reviewed: Json | None
    review_turn: AgentTurn | None
    review_structured: object


class ReviewMiddleware(AgentMiddleware[Any, Any, Any]):
    """Reviews an agent's final answer, and puts the result in its state as `reviewed`.

    In mode `revise`, the answer is held back until it is approved or the revisions are spent. In
    mode `attach`, it streams as usual and is judged once. The other options are `Review`'s.

    >>> create_agent(model, tools, middleware=[ReviewMiddleware(judges=[cites_a_source])])
    """

    state_schema = _AgentState

    def __init__(
        self,
        *,
        judges: Judges | JudgeLike | None = None,
        mode: Literal["revise", "attach"] = "revise",
        tools: Iterable[ToolLike] = (),
        workspace: str | Path | None = None,
        auto_judges: bool = False,
        model: Models | None = None,
        max_revisions: int = 2,
        on_error: OnError = "pass",
        on_status: Callable[[str], object] | None = None,
    ) -> None:
        if mode not in ("revise", "attach"):
            raise unknown("mode", mode, ("revise", "attach"))
        self._revises = mode == "revise"
        self._panel = panel = Panel(
            judges,
            tools=tools,
            workspace=workspace,
            auto_judges=auto_judges,
            model=model,
            max_revisions=max_revisions,
            on_error=on_error,
            on_status=on_status,
        )
        self._graph = panel.graph_of(panel.jury) if panel.jury else None

    def before_agent(self, state: _AgentState, runtime: object) -> Any:
        return Node(self._open).invoke(state, get_config())

    async def abefore_agent(self, state: _AgentState, runtime: object) -> Any:
        return await Node(self._open).ainvoke(state, get_config())

    def wrap_model_call(
        self, request: _Request, handler: Callable[[_Request], _Reply]
    ) -> _Response:
        if released := _release_if_ready(request):
            return released
        try:
            with self._hiding_drafts(request):
                reply = handler(_for_model(request))
        except Exception as error:
            if again := _without_refused_thinking(request, error):
                return self.wrap_model_call(again, handler)
            return _after_error(request, error)
        return self._after_reply(request, reply)

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[_Reply]]
    ) -> _Response:
        if released := _release_if_ready(request):
            return released
        try:
            with self._hiding_drafts(request):
                reply = await handler(_for_model(request))
        except Exception as error:
            if again := _without_refused_thinking(request, error):
                return await self.awrap_model_call(again, handler)
            return _after_error(request, error)
        return self._after_reply(request, reply)

    @hook_config(can_jump_to=["model"])
    def after_model(self, state: _AgentState, runtime: object) -> Any:
        return Node(self._review).invoke(state, get_config())

    @hook_config(can_jump_to=["model"])
    async def aafter_model(self, state: _AgentState, runtime: object) -> Any:
        return await Node(self._review).ainvoke(state, get_config())

    def after_agent(self, state: _AgentState, runtime: object) -> Any:
        return Node(self._close).invoke(state, get_config())

    async def aafter_agent(self, state: _AgentState, runtime: object) -> Any:
        return await Node(self._close).ainvoke(state, get_config())

    async def _open(self, state: _AgentState, site: CallSite) -> _Update:
        turn = agent_turn.start(background_of(state["messages"]), state.get("review_turn"))
        turn = {**turn, **await Steps(self._panel, site).choose_roster(turn)}
        return {"review_turn": turn, "reviewed": None, **_without_stand_ins(state)}

    def _holds_answers(self, turn: AgentTurn | None) -> bool:
        return self._revises and turn is not None and self._panel.has_judges(turn)

    def _hiding_drafts(self, request: _Request) -> AbstractContextManager[None]:
        return unstreamed() if self._holds_answers(_turn_in(request)) else nullcontext()

    def _after_reply(self, request: _Request, reply: _Reply) -> _Response:
        """Hold a final answer back, and let all else through."""
        if (turn := _turn_in(request)) is None:
            return reply
        system = str(request.system_message.text) if request.system_message else ""
        turn = agent_turn.model_replied(turn, system=fix_surrogates(system))
        structured, is_revision = reply.structured_response, bool(turn["rounds"])
        if cause := _why_unfinished(reply):
            if is_revision:
                return _withhold({"review_turn": agent_turn.fail_revision(turn, cause=cause)})
            # The agent would deliver it without us, and there is no draft to fall back on.
            _log.warning("%s", warning := f"unfinished draft: {cause}")
            turn = {**turn, "warnings": [*turn["warnings"], warning]}
        calls_tools = any(getattr(message, "tool_calls", None) for message in reply.result)
        if (calls_tools and structured is None) or not self._holds_answers(turn):
            if is_revision:
                turn = agent_messages.keep_unedited(turn, reply.result)
                reply = ModelResponse([agent_messages.calls_alone(each) for each in reply.result])
            return _respond(reply, {"review_turn": turn})

        answer = answer_in(reply.result, structured)
        if is_revision and not answer.strip():
            return _withhold({"review_turn": agent_turn.fail_revision(turn, cause=None)})
        messages = request.state["messages"]
        turn = agent_turn.hold(
            turn,
            answer=answer,
            case=agent_messages.background(turn, messages),
            held=agent_messages.as_held(reply.result),
            after=messages[-1].id if messages else None,
        )
        return _withhold({"review_turn": turn, "review_structured": structured})

    async def _review(self, state: _AgentState, site: CallSite) -> _Update | None:
        if (turn := state.get("review_turn")) is None:
            return None
        steps = Steps(self._panel, site)
        match state_of(turn):
            case State.AWAITING_REVIEW:
                # The messages may have been edited during a pause.
                turn = {**turn, "case": agent_messages.background(turn, state["messages"])}
                turn = {**turn, **await steps.judge_answer(turn, self._graph)}
            case State.REVISION_FAILED:
                turn = {**turn, **await steps.report_failed_revision(turn, turn["cause"])}
            case _:
                return None
        if self._panel.sends_back(turn):
            turn = agent_turn.send_back({**turn, **await steps.request_revision(turn)})
        else:
            turn = agent_turn.conclude(turn, reviewed=await steps.conclude(turn))
        return {"review_turn": turn, "jump_to": "model", **_without_stand_ins(state)}

    async def _close(self, state: _AgentState, site: CallSite) -> _Update:
        turn = state.get("review_turn")
        update = _without_stand_ins(state)
        update["review_turn"] = agent_turn.close(turn) if turn else None
        update["review_structured"] = None
        if not turn or agent_messages.is_unanswered(turn, state["messages"]):
            update["reviewed"] = None  # or an earlier turn's would stand for this one
        elif state_of(turn) is not State.RELEASED:
            update |= await self._finish_unreleased(state, turn, Steps(self._panel, site))
        return update

    async def _finish_unreleased(
        self, state: _AgentState, turn: AgentTurn, steps: Steps
    ) -> _Update:
        """Give the result of a turn whose answer did not come out through the model node."""
        messages, now, update = state["messages"], state_of(turn), _Update()
        is_from_a_tool = now is State.DRAFTING and isinstance(messages[-1], ToolMessage)
        if turn["held"] and not is_from_a_tool:
            # Another middleware, such as a limit on calls, ended the turn. Its answer is still due.
            removals = agent_messages.stand_in_removals(messages)
            update["messages"] = removals + agent_messages.held_messages(turn)
            if (structured := state.get("review_structured")) is not None:
                update["structured_response"] = structured
            needs_judging = now is State.AWAITING_REVIEW
        else:  # mode `attach`, or a tool's direct result
            answer = answer_in(messages, state.get("structured_response"))
            turn = {
                **turn,
                "answer": answer,
                "case": agent_messages.background(turn, messages[:-1]),
            }
            needs_judging = self._panel.has_judges(turn)
        if needs_judging:
            turn = {**turn, **await steps.judge_answer(turn, self._graph)}
        is_concluded = now is State.READY_TO_RELEASE
        update["reviewed"] = turn["reviewed"] if is_concluded else await steps.conclude(turn)
        return update


def _turn_in(request: _Request) -> AgentTurn | None:
    """None in a thread that was paused before this middleware was added."""
    return cast(_AgentState, request.state).get("review_turn")


def _release_if_ready(request: _Request) -> _Response | None:
    turn = _turn_in(request)
    if turn is None or state_of(turn) is not State.READY_TO_RELEASE:
        return None
    reply = ModelResponse(
        agent_messages.held_messages(turn), request.state.get("review_structured")
    )
    update: _Update = {
        "review_turn": agent_turn.release(turn),
        "review_structured": None,
        "reviewed": turn["reviewed"],
    }
    return _respond(reply, update)


def _for_model(request: _Request) -> _Request:
    if (turn := _turn_in(request)) is None:
        return request
    messages = agent_messages.for_model(turn, request.messages)
    return request.override(messages=cast(list[AnyMessage], messages))


def _without_refused_thinking(request: _Request, error: Exception) -> _Request | None:
    """The request to try next, in a thread whose every call would otherwise fail for good."""
    turn = _turn_in(request)
    if turn is None or not is_refused_thinking(error):
        return None
    ids = [each.id for each in _for_model(request).messages if each.id and has_thinking(each)]
    if not ids or ids[-1] == turn.get("refused_thinking"):
        return None
    _log.warning("The thread was edited before the model's thinking, which is now left out.")
    state = {**request.state, "review_turn": {**turn, "refused_thinking": ids[-1]}}
    return request.override(state=cast(_AgentState, state))


def _after_error(request: _Request, error: Exception) -> _Response:
    """A revision may fail, as there is a draft to fall back on. A first draft may not."""
    turn = _turn_in(request)
    if isinstance(error, GraphBubbleUp) or turn is None or not turn["rounds"]:
        raise error
    return _withhold({"review_turn": agent_turn.fail_revision(turn, cause=cause_of(error))})


def _why_unfinished(reply: _Reply) -> str | None:
    try:
        for message in reply.result:
            if isinstance(message, AIMessage):
                check_complete(message)
    except Failure as failure:
        return " ".join(cause_of(failure).split())
    return None


def _respond(reply: _Reply, update: _Update) -> _Response:
    return ExtendedModelResponse(reply, Command(update=update))


def _withhold(update: _Update) -> _Response:
    return _respond(ModelResponse([agent_messages.stand_in()]), update)


def _without_stand_ins(state: _AgentState) -> _Update:
    removals = agent_messages.stand_in_removals(state["messages"])
    return {"messages": removals} if removals else {}
