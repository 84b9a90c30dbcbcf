"""A jury in front of an agent's tools."""

import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, NotRequired
from weakref import WeakKeyDictionary

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    HumanInTheLoopMiddleware,
    LLMToolEmulator,
    PIIMiddleware,
    ToolErrorMiddleware,
    ToolRetryMiddleware,
)
from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from jurygraph.core.case import Case
from jurygraph.core.checks import NonBlank, check, checked
from jurygraph.core.errors import InputError, RefusedResume, StoreFault, unknown
from jurygraph.core.images import by_key
from jurygraph.core.judgment import Cause, Verdict
from jurygraph.core.values import Json, digest, plain
from jurygraph.judges.function import JudgeLike
from jurygraph.juries.composite import Composite
from jurygraph.juries.seats import Judges
from jurygraph.models.sections import sections
from jurygraph.review import agent_messages, agent_turn, drafts
from jurygraph.review.agent_turn import AgentTurn
from jurygraph.review.cases import case_of
from jurygraph.review.doubts import policy_of, standing_doubts
from jurygraph.review.drafts import Reply, Request, Response
from jurygraph.review.host import Host, Middleware, per_agent
from jurygraph.review.panel import as_jury
from jurygraph.review.result import read_round
from jurygraph.review.steps import cause_of
from jurygraph.review.turn import to_fix
from jurygraph.runtime import internals
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.nodes import Node, run_graph, unstreamed
from jurygraph.runtime.place import OnChange, Place
from jurygraph.voting.slices import slice_key

_log = logging.getLogger("jurygraph.review")

_LEAVE_CALLS_ALONE = (LLMToolEmulator, PIIMiddleware, ToolErrorMiddleware, ToolRetryMiddleware)

_verdicts: WeakKeyDictionary[object, dict[str, Verdict]] = WeakKeyDictionary()
"""For each run of a node. Were a retry to pause again, the resume would repeat the first try."""


class _GuardState(AgentState[Any]):
    guard_turn: NotRequired[Annotated[AgentTurn, PrivateStateAttr]]


class ToolGuard(AgentMiddleware[Any, Any, Any]):
    """Runs each of the named tools only if its judges pass the call. Otherwise the model is told.

    A tool has a jury, a cascade, a judge, or a list of judges who must all pass. Their case has the
    call as its `output`, the conversation as `messages`, and `tool` and `args` in its `metadata`.
    A `HumanJudge` pauses the agent. `on_change` is as for a jury's `resume`.

    >>> create_agent(model, [refund], middleware=[ToolGuard({"refund": [is_small, HumanJudge()]})])
    """

    state_schema: Any = _GuardState

    @checked
    def __init__(
        self, guards: Mapping[str, Judges | JudgeLike], *, on_change: OnChange = "refuse"
    ) -> None:
        if not (isinstance(guards, Mapping) and guards):
            raise InputError(
                f'ToolGuard takes judges by tool, as in {{"refund": jury}}, not {guards!r:.60}.'
            )
        self._juries: dict[str, Composite] = {}
        self._graphs: dict[str, Graph] = {}
        for tool, judges in guards.items():
            check("A tool's name", tool, NonBlank)
            if (jury := as_jury(judges, on_error="unknown", name=tool)) is None:
                raise InputError(f"The guard of {tool!r} has no judges. Give it at least one.")
            _check_slices(tool, jury)
            self._juries[tool] = jury
            self._graphs[tool] = jury.graph_at(Place(in_review=True, on_change=on_change))

    @property
    def guarded_tools(self) -> list[str]:
        return list(self._graphs)

    def _within(self, host: Host) -> None:
        """Refuse an agent in which a guarded tool could run unjudged."""
        if any(isinstance(each, ToolGuard) for each in host.others):
            raise InputError(
                "An agent takes one ToolGuard. Name all the guarded tools in that one."
            )
        for each in filter(_may_change_calls, host.after):
            raise InputError(
                f"List ToolGuard after {each.name}, which could otherwise change a call once the "
                "judges have passed it."
            )
        for tool in self._graphs.keys() - host.tools.keys():
            # A tool that middleware adds has to be run by a hook for tool calls.
            adders = (each for each in host.before if type(each) is not HumanInTheLoopMiddleware)
            if not any(map(_may_change_calls, adders)):
                raise unknown("tool in ToolGuard:", tool, host.tools)
            _log.warning("ToolGuard's %r is not among the agent's tools, unless it is added.", tool)

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Reply]) -> Response:
        return self._watched(request, handler(request))

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Reply]]
    ) -> Response:
        return self._watched(request, await handler(request))

    def _watched(self, request: Request, reply: Reply) -> Response:
        calls = [call for each in reply.result for call in getattr(each, "tool_calls", ())]
        guarded = [call["id"] for call in calls if call["name"] in self._graphs]
        before: Any = request.state.get("guard_turn", {})
        turn: AgentTurn = {**agent_turn.start(None), "asked": before.get("asked", {})}
        turn |= {"guarded": guarded, "guarded_tools": self.guarded_tools}
        turn = drafts.watched(turn, request, bool(guarded), whole=True)
        return drafts.respond(reply, {"guard_turn": turn})

    @per_agent
    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        if not self._guards(request):
            return handler(request)
        refusal = Node(self._refusal).invoke(request, get_config())
        return handler(request) if refusal is None else refusal

    @per_agent
    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        if not self._guards(request):
            return await handler(request)
        refusal = await Node(self._refusal).ainvoke(request, get_config())
        return await handler(request) if refusal is None else refusal

    def _guards(self, request: ToolCallRequest) -> bool:
        """Also a call made before a deploy removed its guard, as a person may have said no."""
        turn, call = request.state.get("guard_turn", {}), request.tool_call
        names = {call["name"], request.tool.name if request.tool else ""}
        was_guarded = call["id"] in turn.get("guarded", ()) and names.intersection(
            turn.get("guarded_tools", names)
        )
        return bool(was_guarded) or self._guarded_as(request) is not None

    def _guarded_as(self, request: ToolCallRequest) -> str | None:
        # Other middleware may have put another tool in the place of the one that was called.
        runs = request.tool.name if request.tool else ""
        return next(
            (name for name in (runs, request.tool_call["name"]) if name in self._graphs), None
        )

    async def _refusal(self, request: ToolCallRequest, site: CallSite) -> ToolMessage | None:
        call, node = request.tool_call, get_config()["configurable"][internals.SCRATCHPAD]
        given = _verdicts.setdefault(node.get_null_resume, {})
        if (key := digest(call["id"], _call_in(request))) not in given:
            given[key] = await self._verdict(request)
        verdict = given[key]
        about = {"tool": call["name"], "call_id": call["id"], "status": verdict.status}
        site.run.emit("tool_judged", **about, verdict=verdict.to_dict())
        heard = read_round("", verdict, (), lenient=False)
        fate = "is run, as the other votes pass it" if verdict.passed else "is not run"
        for judge, cause in heard.no_ruling.items():
            _log.warning("%s %s. No ruling from %s: %s", call["name"], fate, judge, cause)
        if verdict.passed:
            return None
        return ToolMessage(
            _why_not(to_fix(heard.to_dict())),
            name=call["name"],
            tool_call_id=call["id"],
            status="error",
        )

    async def _verdict(self, request: ToolCallRequest) -> Verdict:
        try:
            if (tool := self._guarded_as(request)) is None:
                raise InputError("This call was made under a guard that is gone.")
            case = _case_of(request)
            with unstreamed():
                output = await run_graph(self._graphs[tool], {"case": by_key(case)})
            verdict = Verdict.of(output["verdict"])
            if verdict.passed and standing_doubts(self._juries[tool], verdict):
                why = "A policy that limits false passes abstained."
                return verdict.model_copy(update={"status": "abstain", "reasoning": why})
            return verdict
        except (GraphBubbleUp, RefusedResume, StoreFault):
            raise
        except Exception as error:  # such as a conversation that can't be read
            cause = Cause(kind="exception", message=cause_of(error))
            return Verdict(judge="guard", status="error", error=cause)


def _check_slices(tool: str, jury: Composite) -> None:
    for _, judge in jury.walk():
        by = policy.by if (policy := policy_of(judge)) else None
        if by and slice_key(by, dict.fromkeys(["tool", "args"])) is None:
            raise InputError(
                f"The guard of {tool!r} has a policy with slices by {by!r:.80}, but a call's "
                'metadata has only tool and args. Calibrate with by="tool", or without by.'
            )


def _call_in(request: ToolCallRequest) -> Json:
    name = request.tool.name if request.tool else request.tool_call["name"]
    return {"tool": name, "args": plain(request.tool_call["args"])}


def _case_of(request: ToolCallRequest) -> Case:
    call, messages = _call_in(request), request.state["messages"]
    turn = request.state.get("guard_turn") or agent_turn.start(None)
    at = max(at for at, each in enumerate(messages) if each.type == "ai")
    fields = agent_messages.fields_for(turn, messages[:at], whole=True, held=True)
    output = json.dumps(call, ensure_ascii=False, sort_keys=True)
    return Case.of(case_of(fields, messages[at:], output=output, metadata=call))


def _why_not(feedback: Mapping[str, str]) -> str:
    """An error's text stays in the log, as a tool's message is streamed to the user."""
    if not feedback:
        return "The tool was not run, as its review gave no ruling. Don't say that it was done."
    said = "\n".join(f"{judge}: {words}" for judge, words in feedback.items())
    return f"The tool was not run, as a review rejected this call.\n{sections({'feedback': said})}"


def _may_change_calls(middleware: Middleware) -> bool:
    kind = type(middleware)
    if kind in _LEAVE_CALLS_ALONE:
        return False
    return any(
        getattr(kind, hook) not in (getattr(AgentMiddleware, hook), getattr(ToolGuard, hook))
        for hook in ("wrap_tool_call", "awrap_tool_call")
    )
