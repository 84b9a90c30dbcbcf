"""A review that an agent's turn waits for: in mode `revise` or `attach`.

To revise, a final answer is held in private state and an empty message takes its place. The panel
judges it after the model node, which then runs again: to revise with the agent's own tools, or to
release the answer. So each draft is checkpointed, and what streams or other middleware see of the
answer comes from the model node, as ever. A panel with nothing worth a checkpoint judges inside the
model node, which saves an approved answer two steps. `agent_turn.py` has the states.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langgraph.config import get_config

from jurygraph.core.values import Json
from jurygraph.review import agent_messages, agent_turn, drafts
from jurygraph.review.agent_turn import AgentTurn, State, state_of
from jurygraph.review.conversation import answer_in
from jurygraph.review.drafts import Drafts, Reply, Request, Response
from jurygraph.review.panel import Panel
from jurygraph.review.quick import run_unsaved
from jurygraph.review.steps import Steps
from jurygraph.review.turn import last_feedback
from jurygraph.runtime.bridge import block, in_thread
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.nodes import Node, with_bridge
from jurygraph.runtime.shared_loop import shared_loop

AgentState = Mapping[str, Any]

_UNDECIDED = (State.AWAITING_REVIEW, State.REVIEWED, State.REVISION_FAILED)


@dataclass(frozen=True)
class AgentReview:
    """The hooks for one agent. Those that mostly have nothing to wait for say so first, as a sync
    agent pays for an event loop otherwise."""

    drafts: Drafts

    @property
    def panel(self) -> Panel:
        return self.drafts.panel

    def open(self, state: AgentState) -> Json:
        earlier, messages = state.get("review_turn"), state["messages"]
        update: Json = {"review_turn": agent_turn.start(earlier), "reviewed": None}
        removals = agent_messages.stand_in_removals(messages)
        if earlier and (unjudged := earlier.get("unjudged")) in (each.id for each in messages):
            removals.append(RemoveMessage(str(unjudged)))  # its turn raised, and so never closed
        return update | {"messages": removals} if removals else update

    # The model node

    def call_model(self, request: Request, handler: Callable[[Request], Reply]) -> Reply | Response:
        if (turn := self._turn_in(request)) is None:
            return handler(request)
        if state_of(turn) is State.READY_TO_RELEASE:
            return drafts.release(turn, request.state.get("review_structured"))
        if self._needs_roster(turn):
            turn = Node(self._choose_roster).invoke((turn, request), get_config())
        turn, reply = self._draft(turn, request, handler)
        if self._is_judged_at_once(turn):
            config = with_bridge(get_config(), shared_loop())  # a new loop costs a sixth of a turn
            turn = Node(self._judge_at_once).invoke((turn, request), config)
        return _response(turn, reply)

    async def acall_model(
        self, request: Request, handler: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | Response:
        if (turn := self._turn_in(request)) is None:
            return await handler(request)
        if state_of(turn) is State.READY_TO_RELEASE:
            return drafts.release(turn, request.state.get("review_structured"))
        if self._needs_roster(turn):
            turn = await Node(self._choose_roster).ainvoke((turn, request), get_config())
        turn, reply = await self._adraft(turn, request, handler)
        if self._is_judged_at_once(turn):
            turn = await Node(self._judge_at_once).ainvoke((turn, request), get_config())
        return _response(turn, reply)

    def _draft(
        self, turn: AgentTurn, request: Request, handler: Callable[[Request], Reply]
    ) -> tuple[AgentTurn, Reply]:
        if turn["rounds"] and self.panel.timeout:  # only a call on another thread can be left
            return block(self._adraft(turn, request, lambda sent: in_thread(handler, sent)))
        try:
            with self.drafts.hiding(turn):
                reply = handler(self.drafts.for_model(turn, request))
        except Exception as error:
            if again := self.drafts.without_refused_thinking(turn, request, error):
                return self._draft(again, request, handler)
            return self.drafts.after_error(turn, error)
        return self.drafts.after_reply(turn, request, reply)

    async def _adraft(
        self, turn: AgentTurn, request: Request, handler: Callable[[Request], Awaitable[Reply]]
    ) -> tuple[AgentTurn, Reply]:
        steps = Steps.at(self.panel, CallSite(), turn)
        try:
            with self.drafts.hiding(turn):
                call = handler(self.drafts.for_model(turn, request))
                reply = await (steps.in_time(call) if turn["rounds"] else call)
        except Exception as error:
            turn = {**turn, **steps.spent()} if turn["rounds"] else turn
            if again := self.drafts.without_refused_thinking(turn, request, error):
                return await self._adraft(again, request, handler)
            return self.drafts.after_error(turn, error)
        turn = {**turn, **steps.spent()} if turn["rounds"] else turn
        return self.drafts.after_reply(turn, request, reply)

    def _turn_in(self, request: Request) -> AgentTurn | None:
        """A thread that was paused before this middleware was added has none."""
        turn: Any = request.state.get("review_turn")
        return turn or (None if self.panel.on_reject is None else agent_turn.start(None))

    def _needs_roster(self, turn: AgentTurn) -> bool:
        return bool(self.panel.roster_model and turn.get("is_roster_due"))

    async def _choose_roster(self, given: tuple[AgentTurn, Request], site: CallSite) -> AgentTurn:
        """Here and not as the turn opens, when the host's filters haven't had the request yet."""
        turn, request = given
        sent = agent_messages.as_filtered(request.messages, request.state["messages"])
        asked: AgentTurn = {**turn, "case": agent_messages.fields_in(turn, sent)}
        chosen = await Steps.at(self.panel, site, turn).choose_roster(asked)
        return {**turn, **chosen, **AgentTurn(is_roster_due=False)}

    def _is_judged_at_once(self, turn: AgentTurn) -> bool:
        return state_of(turn) is State.AWAITING_REVIEW and self.panel.is_quick

    async def _judge_at_once(self, given: tuple[AgentTurn, Request], site: CallSite) -> AgentTurn:
        turn, request = given
        steps = Steps.at(self.panel, site, turn)
        try:
            state = _with_draft(request.state, turn)
            heard = await steps.judge_answer(turn, state, self.panel.graph, run=run_unsaved)
        except Exception:
            # It is judged in the next step instead. A person whom a function asks must get a draft
            # that is stored, and other middleware would take an error here for the model's.
            return turn
        turn = {**turn, **heard}
        if last_feedback(turn):
            return agent_turn.reviewed(turn)
        return agent_turn.conclude(turn, reviewed=await steps.conclude(turn))

    # After the model node

    def has_to_decide(self, state: AgentState) -> bool:
        turn = state.get("review_turn")
        return turn is not None and state_of(turn) in _UNDECIDED

    def pass_on(self, state: AgentState) -> Json | None:
        turn, last = state.get("review_turn"), state["messages"][-1:]
        if turn is None or self.panel.on_reject is None:
            return None
        if state_of(turn) is State.RELEASED:
            # An agent with a `response_format` would ask its model again after a replacement.
            is_cut_short = "structured_response" in state and self.panel.replaces(state["reviewed"])
            return {"jump_to": "end"} if is_cut_short else None
        if last and isinstance(last[0], AIMessage) and not last[0].tool_calls:
            return {"review_turn": {**turn, "unjudged": last[0].id}}
        return None

    async def decide(self, state: AgentState, site: CallSite) -> Json:
        turn: AgentTurn = state["review_turn"]
        steps = Steps.at(self.panel, site, turn)
        if state_of(turn) is State.REVISION_FAILED:
            turn = {**turn, **await steps.report_failed_revision(turn, turn["cause"])}
        elif state_of(turn) is State.AWAITING_REVIEW:
            turn = await self._judge_held(turn, state, steps)
        update = {"jump_to": "model", **_without_stand_ins(state)}
        if is_sent_back := self.panel.sends_back(turn):
            turn = agent_turn.send_back({**turn, **await steps.request_revision(turn)})
        else:
            turn = await self._conclude(turn, steps, update)
        counts = self.drafts.host.call_counts(state, is_releasing=not is_sent_back)
        return {**update, **counts, "review_turn": turn}

    async def _judge_held(self, turn: AgentTurn, state: AgentState, steps: Steps) -> AgentTurn:
        if self.panel.is_closed_to(turn):
            return turn
        shown = agent_messages.without_stand_ins(state["messages"])
        case = agent_messages.fields_for(turn, shown, whole=self.panel.needs_messages, held=True)
        turn = {**turn, "case": case}
        heard = await steps.judge_answer(turn, _with_draft(state, turn), self.panel.graph)
        return {**turn, **heard}

    async def _conclude(self, turn: AgentTurn, steps: Steps, update: Json) -> AgentTurn:
        turn = agent_turn.conclude(turn, reviewed=await steps.conclude(turn))
        if not self.panel.replaces(turn["reviewed"]):
            return turn
        update["review_structured"] = None
        return {**turn, "held": agent_messages.as_held([AIMessage(turn["reviewed"]["answer"])])}

    # The end of the turn

    def has_to_finish(self, state: AgentState) -> bool:
        """Whether there is an answer that did not come out through the model node."""
        turn = state.get("review_turn")
        if turn is None or agent_messages.is_unanswered(turn, state["messages"]):
            return False
        return state_of(turn) is not State.RELEASED

    def close(self, state: AgentState) -> Json:
        turn = state.get("review_turn")
        update = {"review_turn": turn and agent_turn.close(turn)}
        if state.get("review_structured") is not None:
            update["review_structured"] = None
        if turn is None or agent_messages.is_unanswered(turn, state["messages"]):
            update["reviewed"] = None  # or an earlier turn's would stand for this one
        return {**update, **_without_stand_ins(state)}

    async def finish(self, state: AgentState, site: CallSite) -> Json:
        turn, messages = state["review_turn"], state["messages"]
        steps = Steps.at(self.panel, site, turn)
        is_from_a_tool = state_of(turn) is State.DRAFTING and isinstance(messages[-1], ToolMessage)
        if turn["held"] and not is_from_a_tool:
            return self.close(state) | await self._deliver_held(turn, state, steps)
        return self.close(state) | await self._judge_delivered(turn, state, steps)

    async def _deliver_held(self, turn: AgentTurn, state: AgentState, steps: Steps) -> Json:
        """Another middleware, such as a limit on calls, ended the turn. Its answer is still due."""
        kept = {"review_structured": state.get("review_structured")}
        if state_of(turn) is State.AWAITING_REVIEW and not self.panel.is_closed_to(turn):
            heard = await steps.judge_answer(turn, _with_draft(state, turn), self.panel.graph)
            turn = {**turn, **heard}
        if state_of(turn) is not State.READY_TO_RELEASE:
            turn = await self._conclude(turn, steps, kept)
        removals = agent_messages.stand_in_removals(state["messages"])
        update: Json = {"messages": removals + agent_messages.held_messages(turn)}
        if kept["review_structured"] is not None:
            update["structured_response"] = kept["review_structured"]
        return {**update, "reviewed": turn["reviewed"]}

    async def _judge_delivered(self, turn: AgentTurn, state: AgentState, steps: Steps) -> Json:
        """In mode `attach`, or where a tool or other middleware gave the answer."""
        messages = state["messages"]
        turn = {
            **turn,
            "answer": answer_in(messages, state.get("structured_response")),
            "case": agent_messages.fields_for(turn, messages, whole=self.panel.needs_messages),
        }
        if self.panel.has_judges(turn):
            turn = {**turn, **await steps.judge_answer(turn, state, self.panel.graph)}
        reviewed = await steps.conclude(turn)
        if not self.panel.replaces(reviewed):
            return {"reviewed": reviewed}
        replaced = messages[-1].model_copy(update={"content": reviewed["answer"]})
        return {"reviewed": reviewed, "messages": [replaced], "structured_response": None}


def _response(turn: AgentTurn, reply: Reply) -> Response:
    match state_of(turn):
        case State.DRAFTING:
            return drafts.respond(reply, {"review_turn": turn})
        case State.READY_TO_RELEASE:
            return drafts.release(turn, reply.structured_response)
        case State.REVISION_FAILED:
            return drafts.respond(drafts.stand_in(), {"review_turn": turn})
    held = {"review_turn": turn, "review_structured": reply.structured_response}
    return drafts.respond(drafts.stand_in(), held)


def _with_draft(state: AgentState, turn: AgentTurn) -> Json:
    """The state as a `case` function gets it."""
    messages = agent_messages.without_stand_ins(state["messages"])
    return {**state, "messages": [*messages, AIMessage(turn["answer"])]}


def _without_stand_ins(state: AgentState) -> Json:
    removals = agent_messages.stand_in_removals(state["messages"])
    return {"messages": removals} if removals else {}
