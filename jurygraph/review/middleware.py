"""A review panel inside an agent from LangChain's `create_agent`: its options and its hooks."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, Self, cast

from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr
from langgraph.config import get_config

from jurygraph.core.checks import NonNegative, Positive, PositiveWhole, checked
from jurygraph.core.errors import InputError, unknown
from jurygraph.core.judgment import Verdict
from jurygraph.core.values import Json
from jurygraph.judges.agent.toolbox import ToolLike
from jurygraph.judges.function import JudgeLike
from jurygraph.juries.seats import Judges
from jurygraph.models.calling import Models
from jurygraph.review import agent_turn, drafts
from jurygraph.review.agent_review import AgentReview
from jurygraph.review.agent_turn import AgentTurn
from jurygraph.review.backlog import Backlog
from jurygraph.review.drafts import Drafts, Reply, Request, Response
from jurygraph.review.host import Host, PerAgent, built_for, name_of, per_agent
from jurygraph.review.monitor import TURN_KEY, Monitor
from jurygraph.review.panel import CaseOf, OnError, OnReject, Panel
from jurygraph.runtime.nodes import Node
from jurygraph.runtime.place import OnChange

_State = Mapping[str, Any]


class _ReviewState(AgentState[Any]):
    reviewed: NotRequired[Annotated[Json | None, OmitFromInput]]
    review_turn: NotRequired[Annotated[AgentTurn | None, PrivateStateAttr]]
    review_structured: NotRequired[Annotated[Any, PrivateStateAttr]]
    """The held answer's structured response, which needn't be JSON."""


class _BackgroundState(AgentState[Any]):
    review_background: NotRequired[Annotated[AgentTurn | None, PrivateStateAttr]]


class ReviewMiddleware(AgentMiddleware[Any, Any, Any]):
    """Reviews an agent's final answer, and puts the result in its state as `reviewed`.

    In mode `revise`, the answer is held back until it is approved or the revisions are spent. In
    mode `attach`, it streams as usual and is judged once. In mode `background`, a `sample` of the
    answers is judged after their turns, and each verdict goes to `on_verdict`.

    `timeout` is in seconds for all judging and revising of a turn. `revision_tools` names the only
    tools that a revision may use, and `agent_tools` those of the agent that judges may use too.
    `on_change` is as for a jury's `resume`. The other options are `Review`'s.

    >>> create_agent(model, tools, middleware=[ReviewMiddleware(judges=[cites_a_source])])
    """

    state_schema: Any = _ReviewState

    def __new__(cls, *args: Any, **options: Any) -> Self:
        is_background = cls is ReviewMiddleware and options.get("mode") == "background"
        return super().__new__(cast(type[Self], _Background) if is_background else cls)

    def __init_subclass__(cls, **options: Any) -> None:
        """Its own hooks may call ours, which then have to know their agent too."""
        super().__init_subclass__(**options)
        for name, hook in list(vars(cls).items()):
            is_a_hook = isinstance(vars(ReviewMiddleware).get(name), PerAgent)
            if (
                is_a_hook
                and inspect.isfunction(hook)
                and hook is not getattr(AgentMiddleware, name)
            ):
                setattr(cls, name, per_agent(hook))

    @checked
    def __init__(
        self,
        *,
        judges: Judges | JudgeLike | None = None,
        mode: Literal["revise", "attach", "background"] = "revise",
        tools: Iterable[ToolLike] = (),
        workspace: str | Path | None = None,
        auto_judges: bool = False,
        model: Models | None = None,
        max_revisions: int = 2,
        on_error: OnError = "pass",
        on_status: Callable[[str], object] | None = None,
        timeout: Positive | None = None,
        on_reject: OnReject | None = None,
        case: CaseOf | None = None,
        revision_tools: Iterable[ToolLike | str] | None = None,
        agent_tools: Iterable[ToolLike | str] | bool = False,
        on_change: OnChange = "refuse",
        sample: NonNegative = 1.0,
        on_verdict: Callable[[Verdict], object] | None = None,
        max_pending: PositiveWhole = 100,
    ) -> None:
        _check_mode(mode, "revise", on_reject=on_reject, revision_tools=revision_tools)
        _check_mode(mode, "background", on_verdict=on_verdict, sample=None if sample == 1 else 0)
        if sample > 1:
            raise InputError(f"sample must be a share from 0 to 1, such as 0.05, not {sample}.")
        if not (on_verdict is None or callable(on_verdict)):
            raise InputError(f"on_verdict must be a function of a verdict, not {on_verdict!r:.60}.")
        self._panel = Panel(
            judges,
            tools=tools,
            workspace=workspace,
            auto_judges=auto_judges,
            model=model,
            max_revisions=max_revisions,
            # Nothing waits for a background verdict, so an outage needn't count as anything.
            on_error=None if mode == "background" else on_error,
            on_status=on_status,
            timeout=timeout,
            on_reject=on_reject,
            case=case,
            on_change=on_change,
            gets_more_tools=bool(agent_tools),
        )
        self._agent_tools = agent_tools is True or _names("agent_tools", agent_tools or ())
        offered = None if revision_tools is None else _names("revision_tools", revision_tools)
        self._drafts = Drafts(self._panel, Host(), mode == "revise", offered)
        self._monitor = None
        if mode == "background":
            self._monitor = Monitor(sample, on_verdict, Backlog(max_pending))
            self.state_schema = _BackgroundState

    @property
    def name(self) -> str:
        """The start of its nodes' names. No two middlewares of an agent may have the same."""
        return "ReviewMiddleware[background]" if self._monitor else super().name

    def _within(self, host: Host) -> AgentReview:
        for name in self._drafts.revision_tools or ():
            if name not in (known := [*host.tools, *host.providers_tools]):
                raise unknown("tool in revision_tools:", name, known)
        for tool in host.tools.values() if self._panel.on_reject is not None else ():
            if tool.return_direct:
                raise InputError(
                    f"on_reject can't hold back what {tool.name!r} returns, which goes straight to "
                    "the user. Take `return_direct` off that tool."
                )
        panel = self._panel.with_tools(host.lend(self._agent_tools), host.filter_result)
        return AgentReview(replace(self._drafts, panel=panel, host=host))

    @property
    def _review(self) -> AgentReview:
        return built_for(self) or AgentReview(self._drafts)

    @property
    def dropped(self) -> int:
        """How many background reviews were left out because `max_pending` were under way."""
        return self._monitor.backlog.dropped if self._monitor else 0

    def drain(self, timeout: float | None = None) -> bool:
        """Wait for the background reviews. False if some are still pending after `timeout`."""
        return self._monitor is None or self._monitor.backlog.drain(timeout)

    async def adrain(self, timeout: float | None = None) -> bool:
        """The async twin of `drain`."""
        return self._monitor is None or await self._monitor.backlog.adrain(timeout)

    @per_agent
    def before_agent(self, state: _State, runtime: object) -> Any:
        return None if self._monitor else self._review.open(state)

    @per_agent
    async def abefore_agent(self, state: _State, runtime: object) -> Any:
        return None if self._monitor else self._review.open(state)

    @per_agent
    def wrap_model_call(
        self, request: Request, handler: Callable[[Request], Reply]
    ) -> Reply | Response:
        if self._monitor:
            return self._watched(request, handler(request))
        return self._review.call_model(request, handler)

    @per_agent
    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | Response:
        if self._monitor:
            return self._watched(request, await handler(request))
        return await self._review.acall_model(request, handler)

    def _watched(self, request: Request, reply: Reply) -> Response:
        turn: Any = request.state.get(TURN_KEY) or agent_turn.start(None)
        turn = drafts.watched(turn, request, drafts.is_final(reply), self._panel.needs_messages)
        return drafts.respond(reply, {TURN_KEY: turn})

    @per_agent
    @hook_config(can_jump_to=["model", "end"])
    def after_model(self, state: _State, runtime: object) -> Any:
        if self._monitor:
            return None
        if self._review.has_to_decide(state):
            return Node(self._review.decide).invoke(state, get_config())
        return self._review.pass_on(state)

    @per_agent
    @hook_config(can_jump_to=["model", "end"])
    async def aafter_model(self, state: _State, runtime: object) -> Any:
        if self._monitor:
            return None
        if self._review.has_to_decide(state):
            return await Node(self._review.decide).ainvoke(state, get_config())
        return self._review.pass_on(state)

    @per_agent
    def after_agent(self, state: _State, runtime: object) -> Any:
        if self._monitor:
            self._monitor.after_turn(self._review.panel, state, None)
            return {TURN_KEY: None}
        if self._review.has_to_finish(state):
            return Node(self._review.finish).invoke(state, get_config())
        return self._review.close(state)

    @per_agent
    async def aafter_agent(self, state: _State, runtime: object) -> Any:
        if self._monitor:
            self._monitor.after_turn(self._review.panel, state, asyncio.get_running_loop())
            return {TURN_KEY: None}
        if self._review.has_to_finish(state):
            return await Node(self._review.finish).ainvoke(state, get_config())
        return self._review.close(state)


class _Background(ReviewMiddleware):
    """LangChain makes a checkpointed step of each hook that a class has, used or not."""

    before_agent: Any = AgentMiddleware.before_agent
    abefore_agent: Any = AgentMiddleware.abefore_agent
    after_model: Any = AgentMiddleware.after_model
    aafter_model: Any = AgentMiddleware.aafter_model


def _check_mode(mode: str, needed: str, **options: object) -> None:
    for option, value in options.items():
        if value is not None and mode != needed:
            raise InputError(f'{option} is for mode="{needed}", not "{mode}". Drop one of them.')


def _names(option: str, tools: Any) -> frozenset[str]:
    if isinstance(tools, str) or not isinstance(tools, Iterable) or hasattr(tools, "name"):
        raise InputError(f"{option} must be a list of tools or their names, not {tools!r:.60}.")
    return frozenset(map(name_of, tools))
