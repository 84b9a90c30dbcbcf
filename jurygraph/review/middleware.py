"""A review panel inside an agent from LangChain's `create_agent`.

To revise, a final answer is held in private state and an empty message takes its place. The panel
hears it after the model node, which then runs again: to revise with the agent's own tools, or to
release the answer. So each draft is checkpointed, and what streams or other middleware see of the
answer comes from the model node, as ever.
"""

import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
from langchain.agents.middleware.types import (
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    OmitFromInput,
    PrivateStateAttr,
)
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    messages_from_dict,
    messages_to_dict,
)
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from jurygraph.core.errors import unknown
from jurygraph.core.values import Json, fix_surrogates, plain
from jurygraph.judges.agent.toolbox import ToolLike
from jurygraph.judges.function import JudgeLike
from jurygraph.juries.seats import Judges
from jurygraph.models.resolving import ModelLike
from jurygraph.review.conversation import answer_in, send_back, setting
from jurygraph.review.panel import OnError, Panel, cause_of, new_turn
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.nodes import Node, unstreamed

Response = ModelResponse[Any] | ExtendedModelResponse[Any]

_STAND_IN = "jurygraph-held-"


class _State(AgentState[Any]):
    reviewed: NotRequired[Annotated[Json | None, OmitFromInput]]
    review_turn: NotRequired[Annotated[Json | None, PrivateStateAttr]]
    """The panel's turn, with the agent's `system` prompt, the `held` messages, the id they come
    `after`, and what is `due`."""
    review_structured: NotRequired[Annotated[Any, PrivateStateAttr]]


class ReviewMiddleware(AgentMiddleware[Any, Any, Any]):
    """Reviews an agent's final answer, and puts the result in its state as `reviewed`.

    In mode `revise`, the answer is held back until it is approved or the revisions are spent. In
    mode `attach`, it streams as usual and is judged once. The other options are `Review`'s.

    >>> create_agent(model, tools, middleware=[ReviewMiddleware(judges=[cites_a_source])])
    """

    state_schema = _State

    def __init__(
        self,
        *,
        judges: Judges | JudgeLike | None = None,
        mode: Literal["revise", "attach"] = "revise",
        tools: Iterable[ToolLike] = (),
        workspace: str | Path | None = None,
        auto_judges: bool = False,
        model: ModelLike | None = None,
        max_revisions: int = 2,
        on_error: OnError = "pass",
        on_status: Callable[[str], Any] | None = None,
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
        self._graph = panel.subgraph(panel.bench) if panel.bench else None

    def before_agent(self, state: Any, runtime: Any) -> Any:
        return Node(self._open).invoke(state, get_config())

    async def abefore_agent(self, state: Any, runtime: Any) -> Any:
        return await Node(self._open).ainvoke(state, get_config())

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Response:
        if released := _release(request.state):
            return released
        try:
            with self._quiet(request.state):
                response = handler(_with_feedback(request))
        except Exception as error:
            return _failed(request.state, error)
        return self._hold(request, response)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[..., Awaitable[Any]]
    ) -> Response:
        if released := _release(request.state):
            return released
        try:
            with self._quiet(request.state):
                response = await handler(_with_feedback(request))
        except Exception as error:
            return _failed(request.state, error)
        return self._hold(request, response)

    @hook_config(can_jump_to=["model"])
    def after_model(self, state: Any, runtime: Any) -> Any:
        return Node(self._review).invoke(state, get_config())

    @hook_config(can_jump_to=["model"])
    async def aafter_model(self, state: Any, runtime: Any) -> Any:
        return await Node(self._review).ainvoke(state, get_config())

    def after_agent(self, state: Any, runtime: Any) -> Any:
        return Node(self._close).invoke(state, get_config())

    async def aafter_agent(self, state: Any, runtime: Any) -> Any:
        return await Node(self._close).ainvoke(state, get_config())

    async def _open(self, state: Json, site: CallSite) -> Json:
        turn = new_turn(setting(state["messages"])) | {"due": "draft", "held": None}
        turn |= await self._panel.choose(site, turn)
        return {"review_turn": turn, "reviewed": None, **_without_stand_ins(state)}

    def _holds(self, state: Any) -> bool:
        turn = state.get("review_turn")
        return bool(self._revises and turn and self._panel.sits(turn))

    def _quiet(self, state: Any) -> AbstractContextManager[None]:
        return unstreamed() if self._holds(state) else nullcontext()

    def _hold(self, request: ModelRequest[Any], response: ModelResponse[Any]) -> Response:
        state: Any = request.state
        if not state.get("review_turn"):
            return response
        system = fix_surrogates(str(request.system_message.text)) if request.system_message else ""
        turn = state["review_turn"] | {"due": "draft", "system": system}
        structured = response.structured_response
        works = structured is None and any(getattr(m, "tool_calls", None) for m in response.result)
        if works or not self._holds(state):
            if turn["rounds"]:  # what it says beside a revision's tool calls is about the feedback
                response = ModelResponse([*map(_wordless, response.result)])
            return ExtendedModelResponse(response, Command(update={"review_turn": turn}))
        answer = answer_in(response.result, structured)
        if turn["rounds"] and not answer.strip():
            return _stand_in(turn | {"due": "failure", "cause": None})
        draft = {
            "due": "review",
            "answer": answer,
            "case": _case(turn, state["messages"]),
            "held": plain(messages_to_dict(response.result)),
            "after": state["messages"][-1].id if state["messages"] else None,
        }
        return _stand_in(turn | draft, review_structured=structured)

    async def _review(self, state: Json, site: CallSite) -> Json | None:
        panel, turn = self._panel, dict(state.get("review_turn") or {})
        if turn.get("due") == "review":
            turn["case"] = _case(turn, state["messages"])  # they may be edited during a pause
            turn |= await panel.hear(site, turn, self._graph)
        elif turn.get("due") == "failure":
            turn |= await panel.revision_failed(site, turn, turn["cause"])
        else:
            return None
        if panel.sends_back(turn):
            turn |= await panel.request_revision(site, turn) | {"due": "draft"}
        else:
            turn |= {"due": "release", "reviewed": await panel.conclude(site, turn)}
        return {"review_turn": turn, "jump_to": "model", **_without_stand_ins(state)}

    async def _close(self, state: Json, site: CallSite) -> Json:
        """End a turn whose answer was not released in the usual way."""
        turn, messages = state.get("review_turn"), state["messages"]
        update: Json = {"review_turn": turn and _anew(turn, "nothing"), "review_structured": None}
        update |= _without_stand_ins(state)
        if not turn or _is_unanswered(turn, messages):
            return update | {"reviewed": None}  # or an earlier turn's would stand for this one
        if turn["due"] == "released":
            return update
        direct = turn["due"] == "draft" and isinstance(messages[-1], ToolMessage)
        if turn["held"] and not direct:
            # Another middleware, such as a limit on calls, ended the turn. Its answer is still due.
            update["messages"] = [*update.get("messages", ()), *messages_from_dict(turn["held"])]
            if (structured := state.get("review_structured")) is not None:
                update["structured_response"] = structured
            unheard = turn["due"] == "review"
        else:  # mode `attach`, or a tool's direct result
            answer = answer_in(messages, state.get("structured_response"))
            turn = turn | {"answer": answer, "case": _case(turn, messages[:-1])}
            unheard = self._panel.sits(turn)
        if unheard:
            turn = turn | await self._panel.hear(site, turn, self._graph)
        concluded = turn["reviewed"] if turn["due"] == "release" else None
        return update | {"reviewed": concluded or await self._panel.conclude(site, turn)}


def _anew(turn: Json, due: str) -> Json:
    """Other middleware may send the agent back to its model, and that answer is reviewed too."""
    return new_turn({}) | {"roster": turn["roster"], "due": due, "held": None}


def _case(turn: Json, messages: Sequence[BaseMessage]) -> Json:
    return setting([SystemMessage(turn.get("system", "")), *messages])


def _is_unanswered(turn: Json, messages: Sequence[BaseMessage]) -> bool:
    """Other middleware ended the turn before the model's say. What is held is an earlier turn's."""
    if turn["held"]:
        ids = [message.id for message in messages]
        since = messages[ids.index(turn["after"]) + 1 :] if turn["after"] in ids else []
        return any(isinstance(message, HumanMessage) for message in since)
    return turn["due"] == "nothing" or not messages or isinstance(messages[-1], HumanMessage)


def _with_feedback(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """The rejected draft and its feedback, where they would stand, for this one call."""
    turn: Any = request.state.get("review_turn")
    if not (turn and turn["rounds"]):
        return request
    ids = [message.id for message in request.messages]
    at = ids.index(turn["after"]) + 1 if turn["after"] in ids else len(ids)
    aside: list[Any] = send_back(turn["answer"], turn["rounds"][-1]["feedback"])
    return request.override(messages=[*request.messages[:at], *aside, *request.messages[at:]])


def _release(state: Any) -> Response | None:
    turn = state.get("review_turn")
    if not (turn and turn["due"] == "release"):
        return None
    response = ModelResponse(messages_from_dict(turn["held"]), state.get("review_structured"))
    fresh = _anew(turn, "released")
    update = {"review_turn": fresh, "review_structured": None, "reviewed": turn["reviewed"]}
    return ExtendedModelResponse(response, Command(update=update))


def _failed(state: Any, error: Exception) -> Response:
    turn = state.get("review_turn")
    if isinstance(error, GraphBubbleUp) or not (turn and turn["rounds"]):
        raise error
    return _stand_in(turn | {"due": "failure", "cause": cause_of(error)})


def _stand_in(turn: Json, **update: Any) -> Response:
    """Other middleware expects a message, and would otherwise act on an old one again."""
    response: ModelResponse[Any] = ModelResponse([AIMessage("", id=f"{_STAND_IN}{uuid.uuid4()}")])
    return ExtendedModelResponse(response, Command(update={"review_turn": turn, **update}))


def _without_stand_ins(state: Json) -> Json:
    messages: Sequence[BaseMessage] = state["messages"]
    found = [each.id for each in messages if each.id and each.id.startswith(_STAND_IN)]
    return {"messages": [RemoveMessage(each) for each in found]} if found else {}


def _wordless(message: BaseMessage) -> BaseMessage:
    if isinstance(message, ToolMessage):
        return message
    blocks = message.content if isinstance(message.content, list) else []
    kept = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
    return message.model_copy(update={"content": kept or ""})
