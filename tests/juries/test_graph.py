"""A jury as a LangGraph graph, alone and inside a host application's."""

import asyncio
import json
import warnings
from dataclasses import dataclass
from typing import TypedDict
from unittest.mock import ANY

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from jurygraph import Cascade, Case, HumanJudge, InputError, Jury, Paused, Verdict
from tests.votes import CASE, Fixed, run, scripted, seats

THREAD = {"configurable": {"thread_id": "t"}}


class App(TypedDict, total=False):
    draft: str
    case: dict
    left: dict
    right: dict


def app(checkpointer=None, store=None, state=App, **nodes):
    graph = StateGraph(state)
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge(START, name)
    return graph.compile(checkpointer, store=store)


def three_levels():
    return Cascade({"mid": Jury({"low": Jury(seats("P P")), "c": Fixed("P")})})


def test_the_graph_takes_and_gives_plain_json():
    output = three_levels().compile().invoke({"case": CASE})
    assert output == json.loads(json.dumps(output))
    assert list(output) == ["passed", "verdict"]
    assert Verdict.of(output["verdict"]) == three_levels().vote(CASE)


def test_xray_shows_every_level():
    jury = three_levels()
    assert {"open", "mid:c", "mid:low:a"} <= set(jury.compile().get_graph(xray=True).nodes)
    assert "guard:mid:low:a" in app(guard=jury.as_node()).get_graph(xray=True).nodes


def test_streams_show_every_level_and_every_judges_events():
    stream = (
        three_levels()
        .compile()
        .stream({"case": CASE | {"id": "7"}}, stream_mode=["updates", "custom"], subgraphs=True)
    )
    chunks = list(stream)
    assert any(len(where) == 2 and "a" in data for where, _, data in chunks)
    events = [data for _, mode, data in chunks if mode == "custom"]
    assert len(events) == 10
    about = {"judge": "a", "path": ["mid", "low", "a"], "case": "7"}
    assert [event for event in events if event["judge"] == "a"] == [
        {"event": "judge_started", **about},
        {"event": "judge_finished", **about, "status": "pass", "duration": ANY},
    ]


def test_a_reused_thread_forgets_the_last_cases_votes():
    def is_yes(case):
        return case.output == "yes"

    graph = Cascade([is_yes, Jury.repeat(is_yes, 3, early_stop=True)]).compile(InMemorySaver())
    verdicts = [graph.invoke({"case": {"output": o}}, THREAD)["verdict"] for o in ("yes", "no")]
    assert [(len(v["individual"]), v["status"]) for v in verdicts] == [(2, "pass"), (1, "fail")]


def test_two_nodes_share_the_hosts_checkpointer_and_callbacks(way):
    class Watcher(BaseCallbackHandler):
        calls = 0

        def on_chat_model_start(self, *args, **kwargs):
            self.calls += 1

    judge, model = scripted()
    jury, watcher = Cascade([judge, Jury([HumanJudge()])]), Watcher()
    graph = app(
        InMemorySaver(),
        one=jury.as_node(case=lambda state: {"output": state["draft"]}, key="left"),
        two=jury.as_node(key="right"),
    )
    config = THREAD | {"callbacks": [watcher]}
    paused = run(way, graph, "invoke", {"draft": "Lyon", "case": CASE}, config)["__interrupt__"]
    answers = {each.id: each.value["case"]["output"] == "Paris" for each in paused}
    state = run(way, graph, "invoke", Command(resume=answers), config)
    assert (state["left"]["status"], state["right"]["status"]) == ("fail", "pass")
    assert len(model.calls) == watcher.calls == 2


def test_a_node_reads_the_case_from_any_kind_of_state():
    @dataclass
    class Typed:
        case: dict
        verdict: dict | None = None

    node = Jury(seats("P")).as_node()
    assert app(state=Typed, guard=node).invoke({"case": CASE})["verdict"]["passed"]
    with pytest.raises(InputError, match="case=lambda"):
        app(guard=node).invoke({"draft": "Paris"})


def test_judges_replies_stay_out_of_the_hosts_message_stream():
    judge, model = scripted()
    graph = app(guard=Jury([judge]).as_node(key="left"), own=lambda _: model.invoke("Hi") and {})
    chunks = graph.stream({"case": CASE}, stream_mode="messages", subgraphs=True)
    assert [about["langgraph_node"] for _, (_, about) in chunks] == ["own"]


def test_answers_are_reused_only_from_a_store_that_was_handed_over():
    (judge, model), store = scripted(), InMemoryStore()
    hosted = app(store=store, guard=Jury([judge]).as_node(key="left"))
    handed = Jury([judge]).compile(InMemorySaver(), store=store)
    for graph, calls in [(hosted, 1), (hosted, 2), (handed, 3), (handed, 3)]:
        graph.invoke({"case": CASE}, THREAD)
        assert len(model.calls) == calls


def test_a_stored_run_inside_a_host_node_is_a_run_of_its_own(tmp_path):
    jury, store = Jury([HumanJudge()]), tmp_path / "runs.db"

    def guard(state):
        with pytest.raises(Paused) as paused:
            jury.vote(CASE, store=store, run_id="r")
        return {"draft": paused.value.questions[0].id}

    question = app(InMemorySaver(), guard=guard).invoke({"case": CASE}, THREAD)["draft"]
    assert jury.resume("r", {question: True}, store=store).passed


def test_sync_and_async_checkpointers_resume_each_others_runs(tmp_path):
    first, path = Fixed("P"), str(tmp_path / "threads.db")
    jury = Jury([Cascade([first, HumanJudge(), HumanJudge()])])

    async def answer():
        async with AsyncSqliteSaver.from_conn_string(path) as saver:
            return await jury.compile(saver).ainvoke(Command(resume="pass"), THREAD)

    with SqliteSaver.from_conn_string(path) as saver:
        jury.compile(saver).invoke({"case": CASE}, THREAD)
        assert asyncio.run(answer())["__interrupt__"][0].value["judge"] == "cascade/human-2"
        assert jury.compile(saver).invoke(Command(resume="pass"), THREAD)["passed"]
    assert len(first.seen) == 1


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (Cascade({"a": Fixed("F"), "b": Jury({"ann": HumanJudge()})}), "a.says was 'P'"),
        (Cascade({"a": Fixed("P"), "b": Jury({"bob": HumanJudge()})}), "ann was removed"),
        (Cascade({"a": Fixed("P"), "c": Jury({"ann": HumanJudge()})}), "b was removed"),
        (Cascade({"a": Fixed("P")}), "b was removed"),
        (Jury({"x": HumanJudge()}), "type was 'cascade'"),
    ],
)
def test_a_thread_is_not_resumed_under_a_changed_jury(changed, message, way):
    saver = InMemorySaver()
    graph = Cascade({"a": Fixed("P"), "b": Jury({"ann": HumanJudge()})}).compile(saver)
    graph.invoke({"case": CASE}, THREAD)
    with pytest.raises(InputError, match=message):
        run(way, changed.compile(saver), "invoke", Command(resume="fail"), THREAD)
    assert "verdict" in graph.invoke(Command(resume="fail"), THREAD)


def test_a_changed_jury_may_take_a_new_case_on_an_old_thread():
    saver = InMemorySaver()
    assert "__interrupt__" in Jury({"a": HumanJudge()}).compile(saver).invoke(
        {"case": CASE}, THREAD
    )
    for jury in (Jury({"a": Fixed("P")}), Jury({"b": Fixed("P")})):
        assert jury.compile(saver).invoke({"case": CASE}, THREAD)["passed"]


def test_a_checkpoint_in_a_newer_format_is_refused(monkeypatch):
    saver, jury = InMemorySaver(), Jury([HumanJudge()])
    with monkeypatch.context() as later:
        later.setattr("jurygraph.runtime.stamps.FORMAT", 2)
        jury.compile(saver).invoke({"case": CASE}, THREAD)
    with pytest.raises(InputError, match="format 2"):
        jury.compile(saver).invoke(Command(resume="pass"), THREAD)


@pytest.mark.parametrize(
    ("draft", "statuses"),
    [("a", ["pass", "pass"]), ("too long", ["fail"]), ("b", ["pass", "fail"])],
)
def test_a_draft_edited_during_a_pause_is_judged_anew(way, draft, statuses):
    gate = Cascade({"short": lambda case: len(case.output) < 5, "person": HumanJudge()})
    node = gate.as_node(case=lambda state: {"output": state["draft"]}, key="left")
    graph = app(InMemorySaver(), guard=node)
    run(way, graph, "invoke", {"draft": "a"}, THREAD)
    state = run(way, graph, "invoke", Command(resume=True, update={"draft": draft}), THREAD)
    if "__interrupt__" in state:
        assert state["__interrupt__"][0].value["case"]["output"] == state["draft"]
        state = run(way, graph, "invoke", Command(resume=False), THREAD)
    assert [vote["status"] for vote in state["left"]["individual"]] == statuses


@pytest.mark.parametrize("case", ["draft", asyncio.sleep])
def test_a_nodes_case_must_be_a_sync_function(case):
    with pytest.raises(InputError, match="case must be a sync function"):
        three_levels().as_node(case=case)


def test_a_node_judges_a_case_that_was_never_validated_once(way):
    asked = []
    case = Case(output="a").model_copy(update={"workspace": "some/folder/"})
    jury = Jury([lambda case: asked.append(case) or True])
    with warnings.catch_warnings(action="ignore"):  # pydantic's, about the unvalidated field
        run(way, app(guard=jury.as_node(case=lambda state: case, key="left")), "invoke", {})
    assert len(asked) == 1
