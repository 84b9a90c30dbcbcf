"""A node runs again after a crash or a pause. What it calls must answer for its new input."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from itertools import count
from typing import TypedDict

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

from jurygraph import Cascade, Deliberation, HumanJudge, InputError, Jury, LLMJudge, Review
from jurygraph.judges import FileContent
from jurygraph.testing import ScriptedModel
from tests.deliberation.panels import GIVEN, panel
from tests.test_formats import OPINION
from tests.votes import Fixed, run

THREAD = {"configurable": {"thread_id": "ticket"}}


class State(TypedDict, total=False):
    case: dict
    request: str
    question: str
    options: list
    rubric: list
    verdict: dict
    reviewed: dict
    decision: dict
    result: object
    cap: int


def app(node, saver=None):
    graph = StateGraph(State).add_node("work", node).add_edge(START, "work")
    return graph.compile(saver or InMemorySaver())


def capped(case):
    return int(case.output) <= 1000


def amount(number):
    return {"case": {"output": str(number)}}


def after_a_crash(way, target, method, inputs, read, **options):
    """The result of a node that calls the method, crashes, and runs again on the next input."""
    given = list(inputs)

    def finish(result):
        if given:
            raise RuntimeError("The node crashed.")
        return {"result": read(result)}

    def node(state):
        return finish(getattr(target, method)(given.pop(0), **options))

    async def async_node(state):
        return finish(await getattr(target, f"a{method}")(given.pop(0), **options))

    graph, start = app(node if way == "sync" else async_node), {}
    for _ in inputs[1:]:
        with pytest.raises(RuntimeError, match="crashed"):
            run(way, graph, "invoke", start, THREAD)
        start = None
    return run(way, graph, "invoke", None, THREAD)["result"]


def test_a_vote_is_on_the_new_draft(way):
    drafts = [{"output": "10"}, {"output": "10"}, {"output": "99999"}]
    assert after_a_crash(way, Jury([Jury([capped])]), "vote", drafts, bool) is False


def test_a_vote_on_the_same_draft_is_not_made_again(way):
    judge = Fixed("P")
    assert after_a_crash(way, Jury([judge]), "vote", [{"output": "10"}] * 2, bool)
    assert len(judge.seen) == 1


def test_a_vote_is_on_the_new_id(way):
    cases = [{"output": "10", "id": name} for name in ("known", "stranger")]
    assert after_a_crash(way, Jury([lambda case: case.id == "known"]), "vote", cases, bool) is False


def test_a_review_answers_the_new_request(way):
    review = Review(str.upper, judges=[lambda case: True])
    assert after_a_crash(way, review, "run", ["old", "new"], lambda done: done.answer) == "NEW"


def test_a_decision_is_on_the_new_question(way):
    def asked(decision):
        return decision.record.frame.asked

    jury = Deliberation(panel())
    assert after_a_crash(way, jury, "decide", ["Old?", "New?"], asked, **GIVEN) == "New?"


def test_a_deliberation_as_a_lone_judge_hears_the_new_case(way):
    def reply(sent):
        return OPINION | {"choice": "fail" if "99999" in sent[-1].text else "pass", "scores": [4]}

    judge = Deliberation(ScriptedModel(reply)).as_judge("It is at most 1000.")
    drafts = [{"output": "10"}, {"output": "99999"}]
    assert after_a_crash(way, judge, "vote", drafts, lambda vote: vote.status) == "fail"


def test_several_votes_in_one_node_each_get_their_own_case():
    batches, jury = [["10", "10", "20"], ["99999", "10", "99999"]], Jury([capped])

    def node(state):
        result = [jury.vote({"output": each}).passed for each in batches.pop(0)]
        return {"result": result} if not batches else 1 / 0

    graph = app(node)
    with pytest.raises(ZeroDivisionError):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD)["result"] == [False, True, False]


def test_a_finished_vote_is_not_handed_back_to_another_jury():
    def node_of(jury):
        return lambda state: {"result": [jury.vote(state["case"]).status, interrupt("Go on?")]}

    saver, seats = InMemorySaver(), {"a": Fixed("P"), "b": Fixed("P"), "c": Fixed("F")}
    app(node_of(Jury(seats)), saver).invoke(amount(10), THREAD)
    stricter = app(node_of(Jury(seats, strategy="all_must_pass")), saver)
    assert stricter.invoke(Command(resume="go"), THREAD)["result"] == ["fail", "go"]


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(("written", "status"), [("clean", "pass"), ("password", "fail")])
def test_a_workspace_that_the_node_wrote_anew_is_another_case(tmp_path, written, status, waits):
    (tmp_path / "target").mkdir()
    counted, texts = Fixed("P"), ["clean", written]
    no_leak = FileContent("target/app.log", contains="password", negate=True)
    gate = Cascade([counted, no_leak, *([HumanJudge()] if waits else [])])

    def node(state):
        (tmp_path / "target/app.log").write_text(texts.pop(0))
        with closing(sqlite3.connect(tmp_path / "checkpoints")) as database:
            database.execute(f"CREATE TABLE turn_{len(texts)} (at)")
        verdict = gate.vote({"output": "Done.", "workspace": tmp_path})
        return {"result": verdict.status} if waits or interrupt("Go on?") else {}

    graph = app(node)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume=True), THREAD)["result"] == status
    assert len(counted.seen) == (1 if written == "clean" else 2)


def hosts(gate, way):
    async def async_vote(state):
        return {"verdict": (await gate.avote(state["case"])).to_dict()}

    def vote(state):
        return {"verdict": gate.vote(state["case"]).to_dict()}

    return {
        "vote": app(vote if way == "sync" else async_vote),
        "compiled": app(gate.compile()),
        "with its own history": app(gate.compile(True)),
        "as_node": app(gate.as_node()),
        "own thread": gate.compile(InMemorySaver()),
        "nested": Jury([gate]).compile(InMemorySaver()),
    }


each_way_in = pytest.mark.parametrize("host", list(hosts(Jury([capped]), "sync")))


@each_way_in
@pytest.mark.parametrize("by", ["command", "update_state"])
def test_a_case_that_is_edited_during_a_pause_is_judged_anew(host, by, way):
    graph = hosts(Cascade([capped, HumanJudge()]), way)[host]
    run(way, graph, "invoke", amount(10), THREAD)
    if by == "update_state":
        graph.update_state(THREAD, amount(99999))
    resume = Command(resume=True, update=amount(99999) if by == "command" else None)
    assert run(way, graph, "invoke", resume, THREAD)["verdict"]["status"] == "fail"


@each_way_in
def test_a_yes_to_the_old_case_never_answers_for_the_new_one(host, way):
    graph = hosts(Cascade([capped, HumanJudge()]), way)[host]
    run(way, graph, "invoke", amount(10), THREAD)
    for resume in (Command(resume=True, update=amount(999)), None):
        (question,) = run(way, graph, "invoke", resume, THREAD)["__interrupt__"]
        assert question.value["case"]["output"] == "999"
    assert run(way, graph, "invoke", Command(resume=False), THREAD)["verdict"]["status"] == "fail"


@each_way_in
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_bare_answer_never_serves_the_next_person_too(host, way, durability):
    graph = hosts(Cascade({"ann": HumanJudge(), "bob": HumanJudge()}), way)[host]
    for given in (amount(10), Command(resume=True), None):
        state = run(way, graph, "invoke", given, THREAD, durability=durability)
    assert state["__interrupt__"][0].value["judge"].endswith("bob")


def test_an_answer_to_the_nodes_own_question_is_not_the_persons():
    gate = Jury([HumanJudge()])
    graph = app(lambda state: {"result": interrupt("Go on?") and gate.vote(state["case"]).status})
    for given in (amount(10), Command(resume=True), None):
        assert "__interrupt__" in graph.invoke(given, THREAD)


@pytest.mark.parametrize("nested", [False, True])
def test_a_request_that_is_edited_during_a_review_is_answered_anew(nested, way):
    review = Review(str.upper, judges=[HumanJudge()])
    graph = app(review.compile()) if nested else review.compile(InMemorySaver())
    run(way, graph, "invoke", {"request": "old"}, THREAD)
    state = run(way, graph, "invoke", Command(resume=True, update={"request": "new"}), THREAD)
    assert state["__interrupt__"][0].value["case"]["output"] == "NEW"


def test_a_question_that_is_edited_while_it_is_asked_back_is_framed_anew():
    vague = {"ambiguous": True, "ask": "For what?", "reading": "For the app."}
    graph = app(Deliberation(panel(frame=vague)).compile())
    graph.invoke({"question": "Old?"}, THREAD)
    state = graph.invoke(Command(resume="Tests.", update={"question": "New?", **GIVEN}), THREAD)
    frame = state["decision"]["record"]["frame"]
    assert (frame["asked"], frame["clarification"]) == ("New?", None)


def test_a_late_no_on_an_answered_thread_does_not_get_the_pass(way):
    graph = Jury([HumanJudge()]).compile(InMemorySaver())
    run(way, graph, "invoke", amount(10), THREAD)
    assert run(way, graph, "invoke", Command(resume=True), THREAD)["passed"]
    with pytest.raises(InputError, match="already answered"):
        run(way, graph, "invoke", Command(resume=False), THREAD)


def test_votes_that_run_side_by_side_keep_to_their_cases():
    jury, orders = Jury([capped]), [["10", "99999"], ["99999", "10"]]

    async def node(state):
        verdicts = await asyncio.gather(*(jury.avote({"output": each}) for each in orders.pop(0)))
        return {"result": [each.passed for each in verdicts]} if interrupt("Go on?") else {}

    graph = app(node)
    run("async", graph, "invoke", {}, THREAD)
    assert run("async", graph, "invoke", Command(resume=True), THREAD)["result"] == [False, True]


@pytest.mark.parametrize("job", ["function", "model", "author"])
@pytest.mark.parametrize(
    ("update", "passed"), [({"cap": 10}, False), ({"request": "Other."}, True)]
)
def test_state_that_a_judge_closes_over_is_part_of_what_was_judged(job, update, passed):
    calls = []

    def node(state):
        def within(given):
            calls.append(given)
            return "pass" if state["cap"] >= 500 else "fail"

        def judge(case):
            calls.append(case.output)
            return state["cap"] >= 500

        if job == "author":
            review = Review(within, judges=[lambda case: case.output == "pass"], max_revisions=0)
            result = review.run("Write.").outcome == "approved"
        else:
            seat = judge if job == "function" else LLMJudge("Low.", model=RunnableLambda(within))
            result = Jury([seat]).vote({"output": "500"}).passed
        return {"result": result} if interrupt("Go on?") else {}

    graph = app(node)
    graph.invoke({"cap": 1000}, THREAD)
    assert graph.invoke(Command(resume=True, update=update), THREAD)["result"] is passed
    assert len(calls) == (1 if passed else 2)


@pytest.mark.parametrize(
    ("judge", "status"), [(lambda case: case.id == "first", "fail"), (capped, "pass")]
)
def test_a_new_id_asks_a_person_again_only_if_code_reads_it(judge, status):
    ids, gate = ["first", "second"], Cascade([judge, HumanJudge()])
    graph = app(lambda state: {"result": gate.vote({"output": "1", "id": ids.pop(0)}).status})
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume=True), THREAD)["result"] == status


def test_a_node_that_is_retried_does_not_ask_a_person_twice():
    gate, faults = Jury([HumanJudge()]), [ConnectionError()]

    def node(state):
        status = gate.vote(state["case"]).status
        if faults:
            raise faults.pop()
        return {"result": status}

    retrying = RetryPolicy(initial_interval=0, jitter=False)
    graph = StateGraph(State).add_node("work", node, retry_policy=retrying).add_edge(START, "work")
    compiled = graph.compile(InMemorySaver())
    compiled.invoke(amount(10), THREAD)
    assert compiled.invoke(Command(resume=True), THREAD)["result"] == "pass"


@pytest.mark.parametrize("host", ["own thread", "nested"])
def test_a_no_while_a_yes_is_at_work_is_refused_and_a_repeated_yes_is_not(host):
    at_work, go_on = threading.Event(), threading.Event()
    gate = Cascade([HumanJudge(), lambda case: at_work.set() or go_on.wait(60)])
    graph = hosts(gate, "sync")[host]
    graph.invoke(amount(10), THREAD)
    paused = graph.get_state(THREAD).config
    (yes := threading.Thread(target=graph.invoke, args=[Command(resume=True), THREAD])).start()
    at_work.wait(60)
    try:
        for config in (THREAD, paused):
            with pytest.raises(InputError, match="already answered"):
                graph.invoke(Command(resume=False), config)
    finally:
        go_on.set()
        yes.join()
    assert graph.invoke(Command(resume=True), THREAD)["passed"]


@pytest.mark.parametrize("host", ["vote", "compiled", "as_node"])
@pytest.mark.parametrize("answered", [0, 1])
def test_an_update_to_another_key_keeps_the_answer_for_its_own_question(host, answered):
    graph = hosts(Cascade([Jury({"ann": HumanJudge()}), HumanJudge(name="bob")]), "sync")[host]
    for given in [amount(10), Command(resume=True)][: answered + 1]:
        graph.invoke(given, THREAD)
    graph.update_state(THREAD, {"cap": 1})
    (question,) = graph.invoke(Command(resume=True), THREAD)["__interrupt__"]
    assert question.value["judge"] == ("jury/ann" if answered else "bob")


def test_reports_that_judges_write_drop_no_answer(tmp_path):
    runs, case = count(), {"output": "Done.", "workspace": tmp_path}

    def writing(name):
        return lambda case: (tmp_path / name).write_text(str(next(runs))) > 0

    tests, gate = Jury([writing("junit.xml")]), Cascade([writing("lint.txt"), HumanJudge()])
    graph = app(lambda state: {"result": tests.vote(case) and gate.vote(case).status})
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume=True), THREAD)["result"] == "pass"


def test_a_judges_log_of_another_thread_drops_no_answer():
    log, other = [], {"configurable": {"thread_id": "other"}}
    graph = app(Cascade([HumanJudge(), lambda case: not log.append(case.output)]).as_node())
    for thread in (THREAD, other):
        graph.invoke(amount(10), thread)
    assert all(graph.invoke(Command(resume=True), each)["verdict"] for each in (THREAD, other))


def test_a_list_that_someone_edited_during_one_vote_still_counts():
    banned, edits = [], ["7"]

    def admin(sent):
        banned.extend(edits)
        edits.clear()
        return "pass"

    meanwhile = LLMJudge("Fine.", model=ScriptedModel(admin))
    graph = app(
        Cascade([lambda case: case.output not in banned, meanwhile, HumanJudge()]).as_node()
    )
    for thread in ({"configurable": {"thread_id": "other"}}, THREAD):
        graph.invoke(amount(10), thread)
    banned.append("10")
    assert graph.invoke(Command(resume=True), THREAD)["verdict"]["status"] == "fail"


def test_an_update_keeps_an_answer_only_for_the_files_of_its_question(way, tmp_path):
    graph = app(Jury([HumanJudge()]).as_node())
    run(way, graph, "invoke", {"case": {"output": "Done.", "workspace": str(tmp_path)}}, THREAD)
    (tmp_path / "unseen.py").touch()
    graph.update_state(THREAD, {"cap": 1})
    assert "__interrupt__" in run(way, graph, "invoke", Command(resume=True), THREAD)
    graph.update_state(THREAD, {"cap": 2})
    assert run(way, graph, "invoke", Command(resume=True), THREAD)["verdict"]["status"] == "pass"


def test_a_file_saved_while_only_a_model_is_at_work_is_a_change(tmp_path):
    (file := tmp_path / "app.py").write_text("sound")
    saving = ScriptedModel(lambda sent: file.write_text("password") and "pass")
    check = FileContent("app.py", contains="password", negate=True)
    graph = app(Cascade([check, LLMJudge("Fine.", model=saving), HumanJudge()]).as_node())
    graph.invoke({"case": {"output": "Done.", "workspace": str(tmp_path)}}, THREAD)
    assert graph.invoke(Command(resume=True), THREAD)["verdict"]["status"] == "fail"


@pytest.mark.parametrize(("then", "status"), [("password", "fail"), ("clean", "pass")])
def test_a_judge_that_deletes_its_file_does_not_make_all_versions_one(tmp_path, then, status):
    file, drafts = tmp_path / "out.txt", ["password", "clean", then]

    def check(case):
        text = file.read_text()
        file.unlink()
        return text == "clean"

    def node(state):
        file.write_text(drafts.pop(0))
        verdict = Cascade([check, HumanJudge()]).vote({"output": "Done.", "workspace": tmp_path})
        return {"result": verdict.status}

    graph = app(node)
    for thread in ({"configurable": {"thread_id": "other"}}, THREAD):
        graph.invoke({}, thread)
    assert graph.invoke(Command(resume=True), THREAD)["result"] == status
