"""The revise loop, as a graph."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.errors import GraphBubbleUp
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.checks import text
from jurygraph.core.errors import Failure, Incomplete, RefusedResume, StoreFault
from jurygraph.core.values import Json
from jurygraph.judges.agent.toolbox import ToolLike
from jurygraph.judges.function import JudgeLike
from jurygraph.juries.seats import Judges
from jurygraph.models.resolving import ModelLike
from jurygraph.review.authors import Author, AuthorLike, Draft
from jurygraph.review.conversation import Request, joined, messages_of, read_request, setting
from jurygraph.review.panel import OnError, Panel, Turn, cause_of, new_turn, spent, usage_in
from jurygraph.review.result import Reviewed, Round
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Builder
from jurygraph.runtime.job import Job
from jurygraph.runtime.nodes import Node, PureNode
from jurygraph.runtime.place import Place
from jurygraph.runtime.stamps import Stamp
from jurygraph.storage.store import StoreLike


class Input(TypedDict):
    request: str | list[dict[str, Any]]


class Output(TypedDict):
    reviewed: dict[str, Any]


class _State(Input, Output, Turn):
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
    is called with each `[judge]` line. `timeout` is the author's, in seconds for each draft.

    >>> review = Review(model, judges=[AgentJudge("code_review", model=model)], workspace=".")
    >>> review.run("Why does the build fail?").answer
    """

    _kind = "review"

    def __init__(
        self,
        author: AuthorLike,
        *,
        judges: Judges | JudgeLike | None = None,
        tools: Iterable[ToolLike] = (),
        workspace: str | Path | None = None,
        auto_judges: bool = False,
        model: ModelLike | None = None,
        max_revisions: int = 2,
        on_error: OnError = "pass",
        on_status: Callable[[str], Any] | None = None,
        timeout: float | None = 900.0,
        name: str = "review",
    ) -> None:
        self._name = text("A review's name", name)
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
        )

    @property
    def name(self) -> str:
        return self._name

    def settings(self) -> dict[str, Any]:
        return {"type": "review", "author": self._author.settings(), **self._panel.settings()}

    def run(
        self,
        request: Request,
        config: RunnableConfig | None = None,
        *,
        store: StoreLike | None = None,
        run_id: str | None = None,
    ) -> Reviewed:
        """Answer a text, or a list of messages that ends with the user's.

        With a `store`, the run is durable: after a crash, the same call with the same `run_id`
        goes on from where it stopped. A run that needs a person raises `Paused`.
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
        author, bench = self._author.source, self._panel.bench
        judges = bench._stamp(Place()).functions if bench else ()
        writes = author if not isinstance(author, Runnable) else getattr(author, "func", None)
        return Stamp(
            settings=self.settings(),
            models=[*filter(None, [self._author.model]), *self._panel.models()],
            inputs=("request",),
            result="reviewed",
            read=lambda given: {"request": read_request(given.get("request"))},
            workspace=lambda given: self._panel.settings()["workspace"],
            functions=[*filter(callable, [writes]), *judges],
            writer="author",
        )

    def _build(self, place: Place) -> Builder:
        panel, stamp = self._panel, self._stamp(place)

        def checked(step: Callable[[Json, CallSite], Any]) -> Node:
            async def node(state: Json, site: CallSite) -> Any:
                stamp.check(state["stamp"])
                return await step(state, site)

            return Node(node)

        def open_turn(state: Json) -> Json:
            # A thread that is invoked again still holds its previous request's rounds.
            request = read_request(state.get("request"))
            turn = new_turn(setting(messages_of(request)))
            opened = {"request": request, "stamp": stamp.write(state)}
            return turn | opened | {"reviewed": {}, "revised": False}

        async def give_result(state: Json, site: CallSite) -> Json:
            return {"reviewed": await panel.conclude(site, state)}

        def if_seated(state: Json) -> str:
            return "panel" if panel.sits(state) else "result"

        def if_rejected(state: Json) -> str:
            return "revise" if panel.sends_back(state) else "result"

        def if_revised(state: Json) -> str:
            return "panel" if state["revised"] else if_rejected(state)

        graph: Builder = StateGraph(_State, input_schema=Input, output_schema=Output)
        graph.add_node("open", PureNode(open_turn))
        graph.add_node("draft", checked(self._draft))
        graph.add_node("roster", checked(self._roster))
        graph.add_node("panel", _panel_node(panel, checked))
        graph.add_node("revise", checked(self._revise))
        graph.add_node("result", checked(give_result))
        graph.add_edge(START, "open").add_edge("open", "draft").add_edge("draft", "roster")
        graph.add_conditional_edges("roster", PureNode(if_seated), ["panel", "result"])
        graph.add_conditional_edges("panel", PureNode(if_rejected), ["revise", "result"])
        graph.add_conditional_edges("revise", PureNode(if_revised), ["panel", "revise", "result"])
        graph.set_finish_point("result")
        return graph

    async def _draft(self, state: Json, site: CallSite) -> Json:
        try:
            return _taken(state, await self._author.write(site, state["request"]))
        except Failure as failure:
            raise Incomplete(f"There is no answer to review. {cause_of(failure)}") from None

    async def _roster(self, state: Json, site: CallSite) -> Json:
        # Without what the author's tools found: the roster is the request's, not the answer's.
        return await self._panel.choose(
            site, state | {"case": setting(messages_of(state["request"]))}
        )

    async def _revise(self, state: Json, site: CallSite) -> Json:
        update = await self._panel.request_revision(site, state)
        try:
            rejected = Round.of(state["rounds"][-1])
            draft = await self._author.write(site, state["request"], rejected, update["revisions"])
            cause, usage = None, draft.usage
            if draft.answer.strip():
                return update | _taken(state, draft) | {"revised": True}
        except (GraphBubbleUp, RefusedResume, StoreFault):
            raise
        except Exception as error:
            cause, usage = cause_of(error), usage_in(error)
        update |= await self._panel.revision_failed(site, state | update, cause)
        return update | spent(state, usage) | {"revised": False}


def _taken(state: Json, draft: Draft) -> Json:
    case = state["case"] | {"context": joined(state["case"]["context"], draft.findings)}
    return {"answer": draft.answer, "case": case, **spent(state, draft.usage)}


def _panel_node(panel: Panel, checked: Callable[..., Node]) -> Runnable[Any, Any]:
    seated = panel.subgraph(panel.bench) if panel.bench else None

    # LangGraph finds a subgraph, to draw it and show its state, in the closure of a function.
    def hear(state: Json, config: RunnableConfig) -> Any:
        node = checked(lambda turn, site: panel.hear(site, turn, seated))
        return node.invoke(state, config)

    async def ahear(state: Json, config: RunnableConfig) -> Any:
        node = checked(lambda turn, site: panel.hear(site, turn, seated))
        return await node.ainvoke(state, config)

    return RunnableLambda(hear, ahear, name="hear")
