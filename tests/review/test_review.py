import asyncio
import json
import logging
import os
import runpy
import signal
import subprocess
import sys
import threading
from dataclasses import make_dataclass
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from jurygraph import (
    AgentJudge,
    Cascade,
    Deliberation,
    HumanJudge,
    Incomplete,
    InputError,
    Judgment,
    Jury,
    LLMJudge,
    Paused,
    Review,
    Reviewed,
    SetupError,
)
from jurygraph.judges import FunctionJudge
from jurygraph.testing import ScriptedModel

BAD_KEY = type("Denied", (Exception,), {"status_code": 401})("no")
ROSTER = {"judges": [{"name": "facts", "criteria": "It is true."}]}


def calls(*pairs):
    made = [{"name": name, "args": args, "id": f"c{i}"} for i, (name, args) in enumerate(pairs)]
    return AIMessage("", tool_calls=made)


def verdict(approved, feedback="Checked."):
    return "judge_verdict", {"approved": approved, "feedback": feedback}


APPROVE = calls(verdict(True))


def agent(*replies, **options):
    return AgentJudge("It is true.", model=ScriptedModel(*replies), **options)


def good(case):
    return Judgment(passed="good" in case.output, reasoning="Say good.")


def yes(case):
    return True


def crash(case):
    raise RuntimeError("boom")


def shrug(case):
    return Judgment(status="abstain")


def look_up() -> str:
    """Look it up."""
    return "It is good."


def search() -> str:
    """Search."""
    return "Nothing."


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return Review.run
    return lambda review, *args, **kwargs: asyncio.run(review.arun(*args, **kwargs))


def test_a_false_claim_that_the_tests_pass_is_caught_and_the_revision_approved(tmp_path):
    (tmp_path / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (tmp_path / "test_calc.py").write_text(
        "from calc import add\n\ndef test_add():\n    assert add(2, 2) == 4\n"
    )
    tests = f"env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"

    def author(prompt):
        if "1 failed" in prompt:
            (tmp_path / "calc.py").write_text("def add(a, b):\n    return a + b\n")
            return "I mended add, and the tests pass."
        return "The tests pass."

    def judge(messages):
        if messages[-1].type != "tool":
            return calls(("run_command", {"command": tests}))
        return calls(verdict("exited with code 0" in messages[-1].text, messages[-1].text))

    judges = [AgentJudge("code_review", model=ScriptedModel(judge), commands=[tests])]
    reviewed = Review(author, judges=judges, workspace=tmp_path).run("Make the tests pass.")
    assert (reviewed.outcome, reviewed.answer) == ("approved", "I mended add, and the tests pass.")
    assert [each.verdict.status for each in reviewed.rounds] == ["fail", "pass"]
    assert "assert 0 == 4" in reviewed.rounds[0].feedback["code_review"]


def test_approved_at_once(run):
    author = ScriptedModel("good")
    reviewed = run(Review(author, judges=[good, agent(APPROVE)]), "Write.")
    assert (reviewed.answer, reviewed.outcome, len(author.calls)) == ("good", "approved", 1)
    assert reviewed.rounds[0].approved_by == ["good", "agent"]
    assert reviewed.usage.calls == 2


def test_a_revision_gets_request_draft_and_only_the_rejecting_feedback(run):
    author, lines = ScriptedModel("bad", "good"), []
    other = agent(calls(verdict(True, "Lovely.")))
    judges = {"correctness": other, "security": good}
    reviewed = run(Review(author, judges=judges, on_status=lines.append), "Write {x}.")
    assert [each.answer for each in reviewed.rounds] == ["bad", "good"]
    request, draft, feedback = (message.text for message in author.calls[1])
    assert (request, draft) == ("Write {x}.", "bad")
    assert "security: Say good." in feedback
    assert "Lovely" not in feedback
    assert lines == [
        "[judge] reviewing output - correctness, security",
        "[judge] revision requested (1/2): security: Say good.",
        "[judge] reviewing output - correctness, security",
        "[judge] approved by correctness, security",
    ]


@pytest.mark.parametrize("budget", [0, 2, 12])
def test_never_approved_returns_the_last_answer_as_rejected(budget):
    author = ScriptedModel([f"draft {number}" for number in range(20)])
    reviewed = Review(author, judges=[good], max_revisions=budget).run("Write.")
    assert (reviewed.outcome, reviewed.answer) == ("rejected", f"draft {budget}")
    assert len(reviewed.rounds) == len(author.calls) == budget + 1


@pytest.mark.parametrize(
    "broken",
    [
        pytest.param(lambda: crash, id="crashes"),
        pytest.param(lambda: shrug, id="abstains"),
        pytest.param(lambda: agent(BAD_KEY), id="bad key"),
        pytest.param(lambda: LLMJudge("True.", model="nowhere:model"), id="unknown provider"),
        pytest.param(lambda: agent("Approved!"), id="prose"),
        pytest.param(lambda: agent(calls(verdict(True), verdict(False))), id="rules twice"),
        pytest.param(lambda: agent(calls(("search", {})), max_steps=2), id="never rules"),
        pytest.param(
            lambda: AgentJudge("True.", model=ScriptedModel(APPROVE, delay=30), timeout=0.05),
            id="hangs",
        ),
    ],
)
def test_a_judge_without_a_ruling_neither_blocks_nor_is_listed_as_approving(broken, caplog):
    lines, judges = [], {"broken": broken(), "good": good}
    reviewed = Review(ScriptedModel("good"), judges=judges, on_status=lines.append).run("Write.")
    (only,) = reviewed.rounds
    assert (reviewed.outcome, only.approved_by, only.feedback) == ("degraded", ["good"], {})
    assert list(only.no_ruling) == ["broken"]
    assert lines[-1] == "[judge] approved by good"
    assert caplog.record_tuples == [("jurygraph.review", logging.WARNING, lines[1][8:])]


def bad_strategy(votes):
    raise RuntimeError("boom")


@pytest.mark.parametrize(
    ("panel", "outcome", "approved", "objecting"),
    [
        (Jury([yes, good, crash]), "degraded", ["yes"], []),
        (Jury([crash], on_error="pass"), "degraded", [], []),
        (Jury([crash], on_error="fail"), "rejected", [], ["crash"]),
        (Jury([yes, yes, good]), "approved", ["yes", "yes-2"], []),
        (Jury([yes], strategy=bad_strategy), "degraded", ["yes"], []),
        (Cascade([crash, good]), "rejected", [], ["good"]),
        (Cascade([shrug, yes]), "degraded", ["yes"], []),
        (Cascade([Jury([agent(BAD_KEY)]), yes]), "degraded", ["yes"], []),
        ([crash, good], "rejected", [], ["good"]),
        ([Jury([yes, yes, good]), good], "rejected", ["jury/yes", "jury/yes-2"], ["good"]),
        (good, "rejected", [], ["good"]),
    ],
)
def test_any_jury_or_cascade_is_a_panel(panel, outcome, approved, objecting):
    reviewed = Review(lambda prompt: "bad", judges=panel, max_revisions=0).run("Write.")
    assert (reviewed.outcome, list(reviewed.rounds[0].feedback)) == (outcome, objecting)
    assert reviewed.rounds[0].approved_by == approved


@pytest.mark.parametrize("panel", [[crash], [shrug], Cascade([crash, yes]), Jury([crash])])
def test_on_error_fail_makes_a_missing_ruling_a_rejection(panel):
    review = Review(lambda prompt: "good", judges=panel, on_error="fail", max_revisions=1)
    reviewed = review.run("Write.")
    assert (reviewed.outcome, len(reviewed.rounds)) == ("rejected", 1)  # the author can't fix it


def test_a_plain_check_sends_an_answer_back_at_no_model_cost():
    model = ScriptedModel(APPROVE)
    panel = Cascade([good, AgentJudge("True.", model=model)])
    assert Review(ScriptedModel("bad", "good"), judges=panel).run("Write.").outcome == "approved"
    assert len(model.calls) == 1


def test_the_judges_of_a_round_run_at_once(run):
    barrier = threading.Barrier(12, timeout=20)

    def meet(messages):
        barrier.wait()
        return True

    assert run(Review(lambda prompt: "x", judges=[meet] * 12), "Write.").outcome == "approved"


@pytest.mark.parametrize("failure", [RuntimeError("boom"), BAD_KEY, "", " \n"])
def test_a_failed_revision_spends_budget_and_the_answer_before_it_stands(failure):
    reviewed = Review(ScriptedModel("bad", failure), judges=[good]).run("Write.")
    assert (reviewed.answer, reviewed.outcome, len(reviewed.rounds)) == ("bad", "rejected", 1)
    assert [each[:21] for each in reviewed.warnings] == [
        "revision failed (1/2)",
        "revision failed (2/2)",
    ]
    again = Review(ScriptedModel("bad", failure, "good"), judges=[good]).run("Write.")
    assert (again.answer, again.outcome) == ("good", "approved")


def test_with_a_store_each_revision_is_still_a_new_call(tmp_path):
    review = Review(ScriptedModel("bad", "bad", "good"), judges=[good])
    assert review.run("Write.", store=tmp_path / "runs.db").answer == "good"


def test_a_revision_that_hangs_is_a_failed_one():
    async def author(prompt):
        await asyncio.sleep(30 * ("feedback" in prompt))
        return "bad"

    reviewed = Review(author, judges=[good], timeout=0.2, max_revisions=1).run("Write.")
    assert reviewed.answer == "bad"
    assert "within 0.2 s" in reviewed.warnings[0]


def test_without_a_first_draft_there_is_nothing_to_return():
    with pytest.raises(Incomplete, match="boom"):
        Review(ScriptedModel(RuntimeError("boom"))).run("Write.")
    with pytest.raises(SetupError, match="API key"):
        Review(ScriptedModel(BAD_KEY)).run("Write.")
    with pytest.raises(Incomplete, match="returned None"):
        Review(lambda prompt: None).run("Write.")


@pytest.mark.parametrize("form", [dict, make_dataclass("Inbox", ["messages"])])
def test_structured_output_is_reviewed_as_json(form):
    assert Review(lambda prompt: form(messages=7)).run("Count.").answer == '{"messages": 7}'


@pytest.mark.parametrize("judges", [None, []])
def test_there_is_no_panel_unless_asked(judges):
    author = ScriptedModel("fine")
    reviewed = Review(author, judges=judges).run("Write.")
    assert (reviewed.outcome, reviewed.rounds, len(author.calls)) == ("unreviewed", [], 1)


def test_the_pool_is_scoped_for_each_judge_at_any_depth():
    models = [ScriptedModel(calls(("look_up", {})), APPROVE) for _ in range(3)]
    every, some, none = (
        AgentJudge("True.", model=model, tools=tools)
        for model, tools in zip(models, [None, ["search"], []], strict=True)
    )
    review = Review(lambda prompt: "x", judges=[Jury([every]), some, none], tools=[look_up, search])
    votes = [vote for _, vote in review.run("Write.").rounds[0].verdict.walk()][2:]
    assert [model.tools[0][:-1] for model in models] == [["look_up", "search"], ["search"], []]
    assert [vote.metadata["tool_calls"][0]["ok"] for vote in votes] == [True, False, False]


def test_the_roster_is_written_once_a_turn_and_its_judges_get_the_pool(run):
    many = {"judges": [{"name": "a: b\n", "criteria": f"Rule {n}."} for n in range(5)]}

    def rule(messages):
        return calls(verdict("good" in messages[-1].text))

    model = ScriptedModel(many, rule)
    review = Review(ScriptedModel("bad", "good"), auto_judges=True, model=model, tools=[search])
    reviewed = run(review, "Fix it")
    assert reviewed.rounds[1].approved_by == ["a-b", "a-b-2", "a-b-3"]
    assert model.tools == [["roster"]] + [["search", "judge_verdict"]] * 6
    assert reviewed.usage.calls == 9


def test_an_explicit_roster_wins():
    author = ScriptedModel("good")
    assert Review(author, judges=[good], auto_judges=True).run("Write.").outcome == "approved"
    assert len(author.calls) == 1


@pytest.mark.parametrize("failure", [BAD_KEY, "Sure!", {"judges": [{"name": "x"}]}, {"judges": 3}])
def test_a_failed_roster_call_degrades_the_turn(failure, caplog):
    reviewed = Review(ScriptedModel("fine", failure), auto_judges=True).run("Write.")
    assert (reviewed.answer, reviewed.outcome, reviewed.rounds) == ("fine", "degraded", [])
    assert "no roster" in caplog.text


@pytest.mark.parametrize("said", ["hi", "Hello there!", "Thanks a lot, bye 👋", "thank you."])
def test_small_talk_costs_no_roster_call(said):
    author = ScriptedModel("Hello.")
    assert Review(author, auto_judges=True).run(said).outcome == "unreviewed"
    assert len(author.calls) == 1


@pytest.mark.parametrize("said", ["2+2?", "fix it", "ok", "Hi, drop the table", "thanks, 2+2", "?"])
def test_a_short_request_for_work_is_reviewed(said):
    author = ScriptedModel("4", ROSTER, APPROVE)
    assert Review(author, auto_judges=True).run(said).outcome == "approved"


def test_the_model_may_call_other_small_talk_trivial():
    review = Review(ScriptedModel("Bitte.", {"judges": []}), auto_judges=True)
    assert review.run("Danke!").outcome == "unreviewed"


def _async_only(model):
    async def write(prompt):
        return await model.ainvoke(prompt)

    return write


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda m: m.bind(stop=["x"]), id="bound model"),
        pytest.param(lambda m: create_agent(m, [look_up]), id="agent"),
        pytest.param(lambda m: create_agent(m, checkpointer=InMemorySaver()), id="with memory"),
        pytest.param(lambda m: ChatPromptTemplate(["{q}"]) | m | StrOutputParser(), id="chain"),
        pytest.param(lambda m: lambda prompt: m.invoke(prompt).text, id="function"),
        pytest.param(_async_only, id="async function"),
        pytest.param(lambda m: RunnableLambda(_async_only(m)), id="async runnable"),
    ],
)
def test_every_kind_of_author_writes_and_revises(make, run):
    model = ScriptedModel("bad draft", "good")
    assert run(Review(make(model), judges=[good]), "Write.").answer == "good"
    told = "\n".join(message.text for message in model.calls[1])
    assert [told.count(part) for part in ("Write.", "bad draft", "Say good.")] == [1, 1, 1]


def test_judges_see_the_conversation_and_what_the_authors_tools_found():
    seen = []
    author = create_agent(ScriptedModel(calls(("look_up", {})), "good"), [look_up])
    talk = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Is it?")]
    Review(author, judges=[lambda case: seen.append(case) is None]).run(talk)
    assert (seen[0].input, seen[0].output) == ("Is it?", "good")
    assert seen[0].context == "system: Be brief.\n\ntool look_up: It is good."
    assert [each["content"] for each in seen[0].messages] == ["Hi", "Hello", "Is it?", "good"]


def test_the_graph_takes_plain_json_streams_its_lines_and_forgets_the_last_request():
    graph = Review(ScriptedModel("bad", "good"), judges=[good]).compile(InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    events = list(graph.stream({"request": "One."}, config, stream_mode="custom"))
    assert [each["event"] for each in events if "line" in each] == [
        "review_started",
        "revision_requested",
        "review_started",
        "review_finished",
    ]
    output = graph.invoke({"request": "Two."}, config)
    assert len(Reviewed(**output["reviewed"]).rounds) == 1
    state = graph.get_state(config).values
    assert json.loads(json.dumps(state)) == state
    assert "panel:good" in graph.get_graph(xray=True).nodes


def test_no_draft_or_judges_reply_reaches_a_message_stream():
    own = create_agent(ScriptedModel("a judge's reply"))
    judges = [good, lambda case: bool(own.invoke({"messages": "Judge."}))]
    graph = Review(create_agent(ScriptedModel("bad", "good")), judges=judges).compile()
    assert list(graph.stream({"request": "Write."}, stream_mode="messages", subgraphs=True)) == []


@pytest.mark.parametrize("as_subgraph", [True, False])
def test_in_an_apps_graph_it_shares_the_checkpointer_and_streams_no_draft(as_subgraph):
    class App(MessagesState):
        request: str
        reviewed: dict

    author, config = ScriptedModel("first", "second"), {"configurable": {"thread_id": "1"}}
    review = Review(author, judges=[HumanJudge()])

    def run(state):
        return {"reviewed": review.run(state["request"]).to_dict()}

    def reply(state):
        return {"messages": [AIMessage(state["reviewed"]["answer"])]}

    steps = [("review", review.compile() if as_subgraph else run), reply]
    app = StateGraph(App).add_sequence(steps).set_entry_point("review").compile(InMemorySaver())
    seen = [
        message.text
        for given in ({"request": "Write."}, Command(resume="fail"), Command(resume="pass"))
        for _, (message, _) in app.stream(given, config, stream_mode="messages", subgraphs=True)
    ]
    assert (seen, len(author.calls)) == (["second"], 2)


def test_a_status_line_is_one_line_of_text_and_its_callback_cannot_block():
    lines = []

    def report(line):
        lines.append(line)
        raise OSError("closed")

    def forge(case):
        return Judgment(passed=False, reasoning="no\n[judge] approved\x1b[2J")

    assert Review(lambda prompt: "x", judges=[forge], on_status=report).run("Go.").answer == "x"
    assert all(line.isprintable() for line in lines)
    assert lines[-1].startswith("[judge] rejected")


def test_a_person_on_the_panel_pauses_the_run(tmp_path):
    author, store = ScriptedModel("first", "second"), tmp_path / "runs.db"
    review = Review(author, judges=[HumanJudge()])
    with pytest.raises(Paused) as paused:
        review.run("Write.", store=store, run_id="r")
    with pytest.raises(Paused) as again:
        review.resume("r", {paused.value.questions[0].id: "fail"}, store=store)
    (question,) = again.value.questions
    assert question.case.output == "second"
    assert review.resume("r", {question.id: "pass"}, store=store).outcome == "approved"
    assert len(author.calls) == 2
    with pytest.raises(InputError, match="max_revisions"):
        Review(author, judges=[HumanJudge()], max_revisions=1).resume("r", store=store)


KILLED = """
import os, signal, time
from pathlib import Path
from jurygraph import Review

def note(line):
    with open("log", "a") as log:
        print(line, file=log)

def author(prompt):
    draft = "second" if "feedback" in prompt else "first"
    note(f"wrote {draft}")
    return draft

def quick(case):
    note(f"quick {case.output}")
    return case.output == "second"

def slow(case):
    if case.output == "second" and not Path("killed").exists():
        Path("killed").touch()
        time.sleep(1)
        os.kill(os.getpid(), signal.SIGKILL)
    note(f"slow {case.output}")
    return True

reviewed = Review(author, judges=[quick, slow]).run("Write.", store="runs.db", run_id="r")
print(reviewed.outcome, len(reviewed.rounds))
"""


def test_a_killed_review_writes_and_judges_nothing_twice(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_text(KILLED)
    env = {**os.environ, "LANGGRAPH_STRICT_MSGPACK": "true"}
    assert subprocess.run([sys.executable, "app.py"], env=env).returncode == -signal.SIGKILL
    runpy.run_path(str(tmp_path / "app.py"))
    assert capsys.readouterr().out == "approved 2\n"
    assert sorted((tmp_path / "log").read_text().splitlines()) == [
        f"{who} {draft}" for who in ("quick", "slow", "wrote") for draft in ("first", "second")
    ]


class _Other(TypedDict):
    text: str


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"author": 7}, "can't be an author"),
        (
            {"author": StateGraph(_Other).add_sequence([yes]).set_entry_point("yes").compile()},
            "mes",
        ),
        ({"judges": "security"}, "list"),
        ({"judges": [Jury([agent(tools=["serch"])])], "tools": [search]}, "mean 'search'"),
        ({"judges": [agent(tools=["read_file"])]}, "Unknown tool"),
        ({"judges": [agent(commands=["pytest"])]}, "needs a workspace"),
        ({"workspace": "no/such/folder"}, "not a folder"),
        ({"workspace": 7}, "not a folder"),
        ({"workspace": "x" * 5000}, "not a folder"),
        ({"author": ScriptedModel}, "can't be an author"),
        ({"max_revisions": -1}, "max_revisions"),
        ({"on_error": "unknown"}, "on_error"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(options, complaint):
    with pytest.raises(InputError, match=complaint):
        Review(**{"author": str, **options})


@pytest.mark.parametrize(
    "request_",
    [
        "",
        " ",
        None,
        [],
        [7],
        [("assistant", "Hi")],
        {"a": 1},
        [("user", " ")],
        [HumanMessage([{"type": "image"}])],
    ],
)
def test_a_bad_request_is_refused(request_):
    with pytest.raises(InputError, match="request"):
        Review(ScriptedModel(), judges=[FunctionJudge(yes)]).run(request_)


@pytest.mark.parametrize("sync", [True, False])
def test_a_chains_step_limit_does_not_cut_the_revisions_short(sync):
    review = Review(lambda request: "bad", judges=[good], max_revisions=12)
    chain = RunnableLambda(lambda request: {"request": request}) | review.compile()
    output = chain.invoke("Go.") if sync else asyncio.run(chain.ainvoke("Go."))
    assert (output["reviewed"]["outcome"], len(output["reviewed"]["rounds"])) == ("rejected", 13)


@pytest.mark.parametrize("inner", ["jury", "deliberation"])
def test_a_bad_key_that_the_author_catches_does_not_silence_the_panel(inner):
    revoked = ScriptedModel(SetupError("revoked key"))
    consult = {
        "jury": lambda: Jury([LLMJudge("It is true.", model=revoked)]).vote({"output": "A draft."}),
        "deliberation": lambda: Deliberation(revoked).decide("Which draft?"),
    }[inner]

    def author(request):
        with pytest.raises(SetupError):
            consult()
        return "A draft."

    judge = LLMJudge("It is true.", model=ScriptedModel({"reasoning": "No.", "verdict": "fail"}))
    review = Review(author, judges=[judge], max_revisions=0)
    assert review.run("Go.", store=InMemoryStore()).outcome == "rejected"
