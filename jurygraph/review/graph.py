"""The revise loop, as a graph."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.graph import END, START, StateGraph
from langgraph.types import StateUpdate
from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.checks import NonBlank, Positive, checked
from jurygraph.core.errors import Failure, Incomplete, RefusedResume, StoreFault
from jurygraph.core.judgment import spent_on
from jurygraph.core.values import Json, fix_surrogates
from jurygraph.judges.agent.toolbox import ToolLike
from jurygraph.judges.function import JudgeLike
from jurygraph.juries.seats import Judges
from jurygraph.models.calling import Models
from jurygraph.review.authors import Author, AuthorLike, Draft
from jurygraph.review.cases import (
    fields_of,
    joined,
    pictures_in,
    readable,
    results_in,
    within_limits,
)
from jurygraph.review.conversation import Request, as_json, messages_of, read_request
from jurygraph.review.panel import CaseOf, OnError, OnReject, Panel
from jurygraph.review.result import Reviewed
from jurygraph.review.steps import Steps, cause_of
from jurygraph.review.turn import Turn, new_turn, usage_after
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Builder, Graph
from jurygraph.runtime.job import Job
from jurygraph.runtime.nodes import Node, PureNode, with_subgraph
from jurygraph.runtime.place import Place
from jurygraph.runtime.stamps import Stamp
from jurygraph.storage.store import StoreLike


class Input(TypedDict):
    request: str | list[Json]


class Output(TypedDict):
    reviewed: Json


class _State(Turn, total=False):
    """A node returns the keys that it changes."""

    request: str | list[Json]
    reviewed: Json
    stamp: Json
    revised: bool
    """Whether the latest revision gave a new draft to review."""


class Review(Job[Reviewed]):
    """An author answers, a panel checks the answer, and a rejected one goes back for revision.

    `author` is a chat model or its name, a LangChain agent, another runnable or a function.
    `judges` is a list or mapping of judges, any of whom can reject, or a jury or a cascade.
    Without any, `auto_judges` has `model` (by default the author, if that is a chat model) write
    and play 1 to 3 for each request. `tools` is the pool for agent judges, and `workspace` the
    folder that judges may look into. `on_error` is what a missing ruling counts as. `on_status`
    is called with each `[judge]` line. `timeout` is the author's, in seconds for each draft, and
    `total_timeout` is for all drafts, judges and retries together.

    `on_reject` takes the place of an answer that stays rejected: a string, a function of the
    result, or `"raise"`. `case` is a function of `{"messages": […]}`, which end with the draft. It
    returns the `Case` to judge, or the fields to change in the usual one.

    >>> review = Review(model, judges=[AgentJudge("code_review", model=model)], workspace=".")
    >>> review.run("Why does the build fail?").answer
    """

    _kind = "review"

    @checked
    def __init__(
        self,
        author: AuthorLike,
        *,
        judges: Judges | JudgeLike | None = None,
        tools: Iterable[ToolLike] = (),
        workspace: str | Path | None = None,
        auto_judges: bool = False,
        model: Models | None = None,
        max_revisions: int = 2,
        on_error: OnError = "pass",
        on_status: Callable[[str], object] | None = None,
        timeout: Positive | None = 900.0,
        name: NonBlank = "review",
        total_timeout: Positive | None = None,
        on_reject: OnReject | None = None,
        case: CaseOf | None = None,
    ) -> None:
        self._name = name
        self._author = Author(author, timeout)
        self._panel = Panel(
            judges,
            tools=tools,
            workspace=workspace,
            auto_judges=auto_judges,
            model=self._author.source if model is None and self._author.model else model,
            max_revisions=max_revisions,
            on_error=on_error,
            on_status=on_status,
            timeout=total_timeout,
            on_reject=on_reject,
            case=case,
        )

    @property
    def name(self) -> str:
        return self._name

    def settings(self) -> Json:
        return {"type": "review", "author": self._author.settings(), **self._panel.settings()}

    def run(
        self,
        request: Request,
        config: RunnableConfig | None = None,
        *,
        store: StoreLike | None = None,
        run_id: str | None = None,
    ) -> Reviewed:
        """Answer a string, or a list of messages that ends with the user's.

        With a `store`, the run is durable: after a crash, the same call with the same `run_id`
        resumes from where it stopped. A run that needs a person raises `Paused`.
        """
        return self._run({"request": read_request(request)}, config, store, run_id)

    async def arun(
        self,
        request: Request,
        config: RunnableConfig | None = None,
        *,
        store: StoreLike | None = None,
        run_id: str | None = None,
    ) -> Reviewed:
        """The async twin of `run`."""
        return await self._arun({"request": read_request(request)}, config, store, run_id)

    def _read(self, output: Json) -> Reviewed:
        return Reviewed.of(output["reviewed"])

    def _stamp(self, place: Place) -> Stamp:
        author, panel = self._author, self._panel
        author_models = [author.model] if author.model else []
        judges = panel.jury._stamp(Place()) if panel.jury else None
        workspace = str(panel.workspace) if panel.workspace else None
        return Stamp(
            name=self.name,
            settings=self.settings(),
            models=author_models + panel.models(),
            inputs=("request",),
            result="reviewed",
            read=lambda given: {"request": read_request(given.get("request"))},
            workspace=lambda given: workspace,
            functions=[*author.functions(), *(judges.functions if judges else ())],
            seats=["" for _ in author.functions()] + list(judges.seats if judges else ()),
            writer="author",
            adapts=place.on_change == "rejudge",
            blank=("result", {"reviewed": {}}),
            redo=_to_judge_again,
        )

    def _build(self, place: Place) -> Builder:
        panel = self._panel
        jury = panel.graph_of(panel.jury, place.on_change) if panel.jury else None
        nodes = _Nodes(self._author, panel, jury, self._stamp(place))
        judging = nodes.checked(nodes.judge)
        graph: Builder = StateGraph(_State, input_schema=Input, output_schema=Output)
        graph.add_node("open", PureNode(nodes.open_turn))
        graph.add_node("draft", nodes.checked(nodes.draft))
        graph.add_node("roster", nodes.checked(nodes.roster))
        graph.add_node("panel", with_subgraph(judging, jury) if jury else judging)
        graph.add_node("revise", nodes.checked(nodes.revise))
        graph.add_node("result", nodes.checked(nodes.result))

        graph.add_edge(START, "open")
        graph.add_edge("open", "draft")
        graph.add_edge("draft", "roster")
        graph.add_conditional_edges("roster", PureNode(nodes.if_seated), ["panel", "result"])
        graph.add_conditional_edges("panel", PureNode(nodes.if_rejected), ["revise", "result"])
        graph.add_conditional_edges(
            "revise", PureNode(nodes.if_revised), ["panel", "revise", "result"]
        )
        graph.add_edge("result", END)
        return graph


def _is_unjudged(answer: str, rounds: list[Json]) -> bool:
    return bool(rounds) and fix_surrogates(answer) != rounds[-1]["answer"]


def _to_judge_again(state: Json, edits: Json) -> StateUpdate | None:
    """An answer or a case that was edited by hand goes to the panel, like any other draft."""
    if not (state.get("stamp") and edits.keys() & {"answer", "case"}):
        return None
    new = state | edits
    is_changed = any(new[key] != state[key] for key in ("answer", "case"))
    if not (is_changed or _is_unjudged(new["answer"], state["rounds"])):
        return None
    has_its_judges = state["rounds"] or state["roster"]
    return StateUpdate(edits | {"reviewed": {}}, "roster" if has_its_judges else "draft")


@dataclass(frozen=True)
class _Nodes:
    author: Author
    panel: Panel
    jury: Graph | None
    stamp: Stamp

    def checked(self, work: Callable[[_State, Steps], Awaitable[Turn]]) -> Node:
        """A node that refuses a checkpoint which a different review wrote."""

        async def node(state: _State, site: CallSite) -> _State:
            self.stamp.check(state["stamp"])
            steps = Steps.at(self.panel, site, state)
            update = cast(_State, await work(state, steps) | steps.spent())
            if self.stamp.adapts:
                update["stamp"] = state["stamp"] | {"settings": self.stamp.record()}
            return update

        return Node(node)

    def open_turn(self, state: _State) -> _State:
        # A thread that is invoked again still holds its previous request's rounds.
        request = read_request(state.get("request"))
        return {
            **new_turn(fields_of(messages_of(request), whole=self.panel.needs_messages)),
            "spent": 0.0,
            "request": request,
            "stamp": self.stamp.write(dict(state)),
            "reviewed": {},
            "revised": False,
        }

    async def draft(self, state: _State, steps: Steps) -> Turn:
        try:
            draft = await steps.in_time(self.author.write(steps.site, state["request"]))
        except Failure as failure:
            raise Incomplete(f"There is no answer to review. {cause_of(failure)}") from None
        return self._with_draft(state, draft)

    async def roster(self, state: _State, steps: Steps) -> Turn:
        # Without what the author's tools found: the roster is the request's, not the answer's.
        asked: _State = {**state, "case": fields_of(messages_of(state["request"]))}
        return await steps.choose_roster(asked)

    async def judge(self, state: _State, steps: Steps) -> Turn:
        messages = [*messages_of(state["request"]), AIMessage(state["answer"])]
        return await steps.judge_answer(state, {"messages": messages}, self.jury)

    async def revise(self, state: _State, steps: Steps) -> _State:
        requested = await steps.request_revision(state)
        rejected, number = state["rounds"][-1], requested["revisions"]
        cause: str | None
        try:
            writing = self.author.write(steps.site, state["request"], rejected, number)
            draft = await steps.in_time(writing)
        except (GraphBubbleUp, RefusedResume, StoreFault):
            raise
        except Exception as error:
            cause, usage = cause_of(error), spent_on(error)
        else:
            if draft.answer.strip():
                return {**requested, **self._with_draft(state, draft), **_State(revised=True)}
            cause, usage = None, draft.usage
        warned = await steps.report_failed_revision(state | {"revisions": number}, cause)
        return {**requested, **warned, **_State(usage=usage_after(state, usage), revised=False)}

    async def result(self, state: _State, steps: Steps) -> _State:
        # No judge is left to ask again, so no other review may take this one's last round over.
        replace(self.stamp, adapts=False).check(state["stamp"])
        if _is_unjudged(state["answer"], state["rounds"]):
            raise RefusedResume(
                "The answer was edited after its last round, so no judge has seen it. To have it "
                'judged, set it with update_state(config, {"answer": …}), and resume.'
            )
        return {"reviewed": await steps.conclude(state)}

    def if_seated(self, state: _State) -> str:
        return "panel" if self.panel.has_judges(state) else "result"

    def if_rejected(self, state: _State) -> str:
        return "revise" if self.panel.sends_back(state) else "result"

    def if_revised(self, state: _State) -> str:
        return "panel" if state["revised"] else self.if_rejected(state)

    def _with_draft(self, turn: Turn, draft: Draft) -> Turn:
        case = turn["case"].copy()
        case["context"] = joined(case["context"], *results_in(draft.steps))
        if self.panel.needs_messages:
            case["messages"] = [*case.get("messages", ()), *as_json(readable(draft.steps))]
            case["images"] = within_limits([*case.get("images", ()), *pictures_in(draft.steps)])
        return {"answer": draft.answer, "case": case, "usage": usage_after(turn, draft.usage)}
