"""Only a judge's own failure may let an answer through."""

import sqlite3

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from jurygraph import Cascade, HumanJudge, Incomplete, InputError, Jury, Paused, Review
from jurygraph.judges import FileContent
from jurygraph.review import ReviewMiddleware
from jurygraph.testing import ScriptedModel
from tests.votes import Fixed, run, scripted

THREAD = {"configurable": {"thread_id": "chat"}}
ASKED = {"messages": [HumanMessage("The capital?", id="asked")]}


def agent(saver, judges, **options):
    review = ReviewMiddleware(judges=judges, max_revisions=0, **options)
    return create_agent(ScriptedModel("Paris."), middleware=[review], checkpointer=saver)


def seated(other="P"):
    return {"other": Fixed(other), "person": HumanJudge()}


def asking_inside(other):
    inner = Jury(seated(other), strategy="all_must_pass")
    return [lambda case: inner.vote(case)]


@pytest.mark.parametrize(
    ("before", "deployed", "mode"),
    [
        (seated(), seated("A"), "revise"),
        (seated(), seated("A"), "attach"),
        (seated(), {"other": Fixed("P")}, "revise"),
        (seated(), None, "revise"),
        (asking_inside("P"), asking_inside("A"), "revise"),
    ],
    ids=["changed seat", "attached", "no person", "no panel", "jury in a function"],
)
def test_a_persons_no_outlasts_a_deploy(before, deployed, mode, way):
    saver = InMemorySaver()
    run(way, agent(saver, before, mode=mode), "invoke", ASKED, THREAD)
    with pytest.raises(InputError, match="Restore"):
        run(way, agent(saver, deployed, mode=mode), "invoke", Command(resume=False), THREAD)
    restored = run(way, agent(saver, before, mode=mode), "invoke", None, THREAD)
    assert restored["reviewed"]["outcome"] == "rejected"


def test_a_message_that_is_edited_during_the_pause_is_reviewed_anew(way):
    app = agent(InMemorySaver(), [HumanJudge()])
    run(way, app, "invoke", ASKED, THREAD)
    edit = {"messages": [HumanMessage("Peru's capital?", id="asked")]}
    (question,) = run(way, app, "invoke", Command(resume=True, update=edit), THREAD)[
        "__interrupt__"
    ]
    assert question.value["case"]["input"] == "Peru's capital?"


def without_a_quorum():
    return Jury({"person": HumanJudge(), "a": Fixed("A"), "b": Fixed("A")})


@pytest.mark.parametrize(
    "panel",
    [
        without_a_quorum(),
        [without_a_quorum(), Fixed("P")],
        Cascade([without_a_quorum(), Fixed("P")]),
        Jury([HumanJudge(), Fixed("P"), Fixed("E")]),
    ],
)
def test_a_persons_no_holds_in_a_jury_that_gives_no_ruling(panel):
    review, store = Review(str.upper, judges=panel, max_revisions=0), InMemoryStore()
    with pytest.raises(Paused) as paused:
        review.run("Write.", store=store, run_id="r")
    answers = {paused.value.questions[0].id: False}
    assert review.resume("r", answers, store=store).outcome == "rejected"


def test_a_strategy_that_crashes_drops_no_rejection():
    panel = Jury([Fixed("F"), Fixed("F")], strategy=lambda votes: 1 / 0)
    assert Review(str.upper, judges=panel, max_revisions=0).run("Write.").outcome == "rejected"


def test_a_store_that_fails_is_no_missing_ruling():
    class Full(InMemoryStore):
        def put(self, namespace, *args, **kwargs):
            if "answers" in namespace:
                raise sqlite3.OperationalError("disk is full")
            return super().put(namespace, *args, **kwargs)

    with pytest.raises(Incomplete, match="disk is full"):
        Review(str.upper, judges=[scripted("fail")[0]]).run("Write.", store=Full())


def test_files_that_change_during_the_pause_are_reviewed_anew(tmp_path, caplog):
    (file := tmp_path / "app.py").write_text("clean")
    gate = Cascade([FileContent("app.py", contains="password", negate=True), HumanJudge()])
    app = agent(InMemorySaver(), gate, workspace=tmp_path)
    app.invoke(ASKED, THREAD)
    file.write_text("password")
    assert app.invoke(Command(resume=True), THREAD)["reviewed"]["outcome"] == "rejected"
    assert "changed during the pause" in caplog.text
