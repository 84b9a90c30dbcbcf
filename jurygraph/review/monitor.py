"""Background mode: a sample of an agent's answers is judged after the user has them."""

import asyncio
import logging
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config, get_stream_writer
from opentelemetry.trace import Span, get_current_span

from jurygraph.core.judgment import Cause, Verdict
from jurygraph.review import agent_messages, agent_turn
from jurygraph.review.agent_turn import AgentTurn
from jurygraph.review.backlog import Backlog
from jurygraph.review.conversation import answer_in
from jurygraph.review.panel import Panel
from jurygraph.review.steps import Steps, cause_of
from jurygraph.runtime.context import CallSite, RunContext, callers_own
from jurygraph.runtime.nodes import ambient
from jurygraph.runtime.telemetry import as_current
from jurygraph.runtime.user_code import call

_log = logging.getLogger("jurygraph.review")

TURN_KEY = "review_background"


class _Origin(NamedTuple):
    """All that a review keeps of its request's run: no checkpointer, stream or callbacks."""

    config: RunnableConfig
    thread_id: object
    span: Span


@dataclass(frozen=True)
class Monitor:
    sample: float
    on_verdict: Callable[[Verdict], object] | None
    backlog: Backlog

    def after_turn(
        self, panel: Panel, state: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None
    ) -> None:
        if not agent_messages.ends_with_an_answer(state["messages"]):
            return
        if (state.get("review_turn") or {}).get("held"):  # a review is yet to deliver the answer
            return
        if random.random() >= self.sample:
            return
        config = get_config()
        thread_id = config["configurable"].get("thread_id")
        origin = _Origin({"configurable": callers_own(config)}, thread_id, get_current_span())
        snapshot = {**state, "messages": list(state["messages"])}
        if not self.backlog.add(partial(self._review, panel, snapshot, origin), loop):
            line = "[judge] background review dropped"
            get_stream_writer()({"event": "review_dropped", "line": line})

    async def _review(self, panel: Panel, state: Mapping[str, Any], origin: _Origin) -> None:
        site, messages = CallSite(run=RunContext(has_stream=False)), state["messages"]
        turn: AgentTurn = state.get(TURN_KEY) or agent_turn.start(None)
        turn = {
            **turn,
            "answer": answer_in(messages, state.get("structured_response")),
            "case": agent_messages.fields_for(turn, messages, whole=panel.needs_messages),
        }
        with ambient(origin.config), as_current(origin.span):
            verdict = await _verdict_on(turn, state, Steps.at(panel, site, turn))
            if verdict is None or self.on_verdict is None:
                return
            about = {
                "thread_id": origin.thread_id,
                "message_id": messages[-1].id,
                "input": turn["case"]["input"],
                "output": turn["answer"],
            }
            described = Verdict.of({**dict(verdict), "metadata": verdict.metadata | about})
            try:
                await call(site, self.on_verdict, described)
            except Exception as error:
                _log.warning("on_verdict failed: %s", cause_of(error))


async def _verdict_on(turn: AgentTurn, state: Mapping[str, Any], steps: Steps) -> Verdict | None:
    """None for a turn without judges. A failure is a verdict, so that no count misses it."""
    try:
        turn = {**turn, **await steps.choose_roster(turn)}
        if steps.panel.has_judges(turn):
            heard = await steps.judge_answer(turn, state, steps.panel.graph)
            return Verdict.of(heard["rounds"][-1]["verdict"])
        if turn["roster"] is not None:
            return None
        cause = turn["warnings"][-1]
    except Exception as error:
        _log.warning("A background review failed: %s", cause := cause_of(error))
    return Verdict(judge="panel", status="error", error=Cause(kind="exception", message=cause))
