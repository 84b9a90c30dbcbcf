"""Threads of users' own graphs, and runs on named models, that a release stored.

`threads.db`, `named.db` and `waiting.db` were written by the release, with
`python -m tests.test_format_runs FOLDER`. The functions below are hashed by their source, so don't
edit them.
"""

import shutil
import socket
import sqlite3
import sys
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from typing import TypedDict

import anyio
import pytest
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from jurygraph import (
    AgentJudge,
    Cascade,
    Deliberation,
    HumanJudge,
    Jury,
    LLMJudge,
    Paused,
    Review,
    Store,
    evaluate,
)
from jurygraph.review import ReviewMiddleware
from jurygraph.runs.stored import stored_results
from jurygraph.testing import ScriptedModel
from tests.servers import KEY, Reply, Server
from tests.test_formats import OPINION

FORMAT_1 = Path(__file__).with_name("fixtures") / "format-1"
CASE = {"output": "Paris"}
CASES = [{"id": name, "output": name, "workspace": "project"} for name in "ab"]
HOST = "http://models.test"
RAN = []


def build(case):
    RAN.append(case.id)
    return True


class Ticket(TypedDict, total=False):
    case: dict
    verdict: dict
    decision: dict
    reviewed: dict


def threads(model, saver):
    """Apps that each wait for one answer, by their threads' ids."""
    polite = LLMJudge("Polite.", model=model)
    gate = Cascade([build, polite, Jury([HumanJudge()])])
    question = {"options": ["PostgreSQL", "SQLite"], "rubric": ["cost", "speed"]}

    def after_all_three_jobs(state):
        results = {
            "verdict": Jury([build, polite]).vote(state["case"]),
            "decision": Deliberation(model).decide("Which?", **question),
            "reviewed": Review(model, judges=[build]).run("Write."),
        }
        interrupt("Send it?")
        return {key: result.to_dict() for key, result in results.items()}

    nodes = {
        "as_node": gate.as_node(),
        "compiled": gate.compile(),
        "vote": lambda state: {"verdict": gate.vote(state["case"]).to_dict()},
        "finished": after_all_three_jobs,
    }
    apps = {
        name: StateGraph(Ticket).add_node("check", node).add_edge(START, "check").compile(saver)
        for name, node in nodes.items()
    }
    review = ReviewMiddleware(judges=[polite, HumanJudge()], max_revisions=0)
    agent = create_agent(model, middleware=[review], checkpointer=saver)
    return apps | {"own": gate.compile(saver), "middleware": agent}


def thread(name):
    return {"configurable": {"thread_id": name}}


def scripted():
    return ScriptedModel(OPINION | {"verdict": "pass"})


@contextmanager
def hosted():
    """A server under a fixed name, as its address is part of every stored answer's key."""
    resolve, connect = socket.getaddrinfo, anyio.connect_tcp
    with Server() as server, pytest.MonkeyPatch.context() as patch:
        here = ("127.0.0.1", server.server_port)
        patch.setattr(socket, "getaddrinfo", lambda _, __, *rest, **kw: resolve(*here, *rest, **kw))
        patch.setattr(anyio, "connect_tcp", lambda **_: connect(*here))  # for async clients
        patch.setenv("no_proxy", "*")
        for name, value in server.environment.items():
            patch.setenv(name, value.replace(server.url, HOST))
        yield server


def named():
    seats = {}
    for provider in ("openai", "anthropic", "ollama"):
        tuned = {"model": f"{provider}:m", "temperature": 0.5, "top_p": 0.9}
        models = {"name": f"{provider}:m", "options": tuned, "object": init_chat_model(**tuned)}
        seats |= {f"{provider} {how}": LLMJudge("Kind.", model=m) for how, m in models.items()}
    body = {"model": "openai:m", "api_key": KEY, "extra_body": {"top_k": 5}, "stop": ["END"]}
    return Jury(seats | {"body": LLMJudge("Kind.", model=body)})


def routed():
    """Its header was no part of the release's settings, and its query's secret was."""
    options = {"default_headers": {"x-route": "a"}, "default_query": {"sig": "not-a-real-secret"}}
    return Cascade([LLMJudge("Kind.", model={"model": "openai:m", **options}), HumanJudge()])


def inquiry():
    return Cascade([build, AgentJudge("True.", model="openai:m")])


def agent_reply(request):
    looked = any(message["role"] == "tool" for message in request.body["messages"])
    return Reply(tools={"judge_verdict": {"approved": True}} if looked else {"list_files": {}})


def write_fixtures():
    with SqliteSaver.from_conn_string("threads.db") as saver:
        for name, app in threads(scripted(), saver).items():
            given = {"messages": ["The capital?"]} if name == "middleware" else {"case": CASE}
            assert "__interrupt__" in app.invoke(given, thread(name))
    Path("project").mkdir()
    with hosted() as server:
        assert named().vote(CASE, store="named.db").passed
        with pytest.raises(Paused):
            routed().vote(CASE, store="named.db", run_id="routed")
        people = [CASE, {"output": "Lyon"}]
        asked = evaluate(HumanJudge(), people, store="named.db").questions
        answers = {question.id: question.case.output == "Paris" for question in asked}
        assert evaluate(HumanJudge(), people, store="named.db", answers=answers).complete
        server.script(agent_reply)
        stopped = evaluate(inquiry(), CASES, store="named.db", max_calls=3, concurrency=1)
        assert stopped.not_run == 1
    assert evaluate(HumanJudge(), CASES, store="waiting.db").waiting == 2
    Path("project").rmdir()
    for name in ("threads.db", "named.db", "waiting.db"):
        with closing(sqlite3.connect(name)) as database:
            database.execute("VACUUM")


@pytest.fixture(autouse=True)
def _stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "stored"))
    Path("project").mkdir()
    RAN.clear()


@pytest.mark.parametrize("answer", ["pass", "fail"])
@pytest.mark.parametrize("name", ["own", "as_node", "compiled", "vote", "middleware"])
def test_a_paused_thread_takes_its_answer_and_repeats_nothing(name, answer):
    model = scripted()
    with SqliteSaver.from_conn_string("threads.db") as saver:
        state = threads(model, saver)[name].invoke(Command(resume=answer), thread(name))
    verdict = state.get("verdict") or state["reviewed"]["rounds"][0]["verdict"]
    assert (verdict["status"], model.calls, RAN) == (answer, [], [])


def test_jobs_that_a_paused_node_had_finished_are_not_done_again():
    model = scripted()
    with SqliteSaver.from_conn_string("threads.db") as saver:
        state = threads(model, saver)["finished"].invoke(Command(resume=True), thread("finished"))
    assert state["verdict"]["passed"]
    assert (state["decision"]["choice"], state["reviewed"]["outcome"]) == ("PostgreSQL", "approved")
    assert (model.calls, RAN) == ([], [])


def test_a_named_models_answers_cost_no_new_call():
    with hosted() as server:
        assert named().vote(CASE, store="named.db").usage.calls == 10
        assert server.requests == []
        assert named().vote({"output": "Lyon"}, store="named.db").passed
        assert len(server.requests) == 10


def test_a_run_goes_on_although_its_model_was_described_less_exactly():
    with hosted() as server, Store("named.db") as store:
        answers = {question.id: True for question in store.run("routed").questions}
        assert routed().resume("routed", answers, store=store).passed
        assert server.requests == []


def test_a_changed_jury_can_take_over_a_stored_run():
    with hosted() as server, Store("named.db") as store:
        answers = {question.id: True for question in store.run("routed").questions}
        deployed = Cascade([build, *routed().seats.values()])
        assert deployed.resume("routed", answers, store=store, on_change="rejudge").passed
        assert (server.requests, RAN) == ([], [None])


def test_peoples_answers_in_a_data_set_run_still_hold():
    results = evaluate(HumanJudge(), [CASE, {"output": "Lyon"}], store="named.db")
    assert [row.outcome for row in results] == ["pass", "fail"]


@pytest.mark.parametrize(("by_id", "passed"), [(True, 2), (False, 0)])
def test_a_waiting_run_on_a_workspace_takes_its_answers_when_it_is_resumed(by_id, passed):
    """Otherwise they may be about other files, which format 1 didn't record."""
    with Store("waiting.db") as store:
        (waiting,) = store.runs()
        options = {"store": store, "run_id": waiting.id if by_id else None}
        for row in list(stored_results(store, waiting)):
            results = evaluate(HumanJudge(), CASES, answers={row.questions[0].id: True}, **options)
        assert (results.passed, results.waiting) == (passed, 2 - passed)
        Path("project/unseen.py").touch()
        assert evaluate(HumanJudge(), CASES, store=store).waiting == 2


def test_a_stopped_data_set_run_keeps_its_codes_votes_and_its_agents_answers():
    with hosted() as server, Store("named.db") as store:
        server.script(agent_reply)
        (stopped,) = [run.id for run in store.runs() if run.status == "stopped"]
        assert evaluate(inquiry(), CASES, store=store, run_id=stopped).passed == 2
        assert (len(server.requests), RAN) == (1, [])


if __name__ == "__main__":
    with chdir(sys.argv[1]):
        write_fixtures()
