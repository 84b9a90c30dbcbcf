"""LangGraph's `update_state` and forks: what was changed is what is judged."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.types import Command
from typing_extensions import TypedDict

from jurygraph import Cascade, HumanJudge, InputError, Jury, Review
from jurygraph.testing import ScriptedModel
from tests.votes import run

THREAD = {"configurable": {"thread_id": "1"}}
GOOD, BAD = {"case": {"output": "good"}}, {"case": {"output": "bad"}}


def is_good(case):
    return case.output == "good"


def pair(**options):
    return Jury({"a": is_good, "b": is_good}, strategy="all_must_pass", **options)


def review(judges=is_good):
    return Review(ScriptedModel(lambda sent: sent[0].text), judges=judges, max_revisions=0)


def status_in(state):
    return state.get("verdict", {}).get("status") or state.get("reviewed", {}).get("outcome")


def history_of(graph, given):
    graph.invoke(given, THREAD)
    return [step.config for step in graph.get_state_history(THREAD)]


GRAPHS = {
    "jury": (pair, GOOD, BAD, "fail"),
    "early stop": (lambda: pair(early_stop=True), GOOD, BAD, "fail"),
    "cascade": (lambda: Cascade([pair(), pair()]), GOOD, BAD, "fail"),
    "review": (review, {"request": "good"}, {"request": "bad"}, "rejected"),
}


@pytest.mark.parametrize("kind", GRAPHS)
def test_an_update_at_any_step_has_no_result_until_it_is_judged(kind, way):
    make, old, new, status = GRAPHS[kind]
    graph = make().compile(InMemorySaver())
    history = history_of(graph, old)
    result = graph.get_state(history[0]).values
    for step in history:
        fork = run(way, graph, "update_state", step, new)
        state = graph.get_state(fork)
        assert (state.next, status_in(state.values)) == (("open",), None)
        assert not state.values.get("passed")
        assert status_in(run(way, graph, "invoke", None, fork)) == status
    assert graph.get_state(history[0]).values == result


@pytest.mark.parametrize("kind", GRAPHS)
def test_a_commands_update_at_any_step_is_what_is_judged(kind):
    make, old, new, status = GRAPHS[kind]
    graph = make().compile(InMemorySaver())
    for step in history_of(graph, old):
        assert status_in(graph.invoke(Command(update=new), step)) == status


def test_a_whole_state_that_is_written_back_with_a_new_case_brings_no_votes():
    graph = pair().compile(InMemorySaver())
    graph.invoke(GOOD, THREAD)
    graph.update_state(THREAD, graph.get_state(THREAD).values | BAD, as_node="verdict")
    assert graph.get_state(THREAD).values["votes"] == {}
    assert status_in(graph.invoke(None, THREAD)) == "fail"


def test_an_update_that_is_no_case_is_refused_and_changes_nothing():
    graph = pair().compile(InMemorySaver())
    graph.invoke(GOOD, THREAD)
    with pytest.raises(InputError):
        graph.update_state(THREAD, {"case": 7})
    assert graph.get_state(THREAD).values["passed"]


def test_an_update_can_begin_a_thread():
    graph = pair().compile(InMemorySaver())
    graph.update_state(THREAD, BAD)
    assert status_in(graph.invoke(None, THREAD)) == "fail"


def waiting_for_the_second_person():
    graph = Cascade({"one": HumanJudge(), "two": HumanJudge()}).compile(InMemorySaver())
    graph.invoke(GOOD, THREAD)
    graph.invoke(Command(resume=True), THREAD)
    return graph


@pytest.mark.parametrize("edits", [[BAD], [BAD, GOOD]])
def test_an_answer_about_the_old_case_is_not_taken_for_the_new_one(edits):
    graph = waiting_for_the_second_person()
    for edit in edits:
        graph.update_state(THREAD, edit)
    [asked] = graph.invoke(Command(resume=True), THREAD)["__interrupt__"]
    assert asked.value["judge"] == "one"
    assert asked.value["case"]["output"] == edits[-1]["case"]["output"]


def test_writing_the_same_case_keeps_the_votes():
    graph = waiting_for_the_second_person()
    graph.update_state(THREAD, GOOD)
    assert status_in(graph.invoke(Command(resume=True), THREAD)) == "pass"


class Host(TypedDict):
    case: dict
    verdict: dict


def host_of(node):
    return StateGraph(Host).add_node("it", node).set_entry_point("it").compile(InMemorySaver())


def picking(state):
    return {"verdict": pair().pick([state["case"]["output"]]).verdicts[0].to_dict()}


@pytest.mark.parametrize(
    "make", [lambda: pair().as_node(), lambda: pair().compile(), lambda: picking]
)
def test_a_fork_of_a_hosts_graph_judges_the_new_case(make):
    host = host_of(make())
    before_the_jury = history_of(host, GOOD)[1]
    assert status_in(host.invoke(Command(update=BAD), before_the_jury)) == "fail"
    assert status_in(host.invoke(None, host.update_state(before_the_jury, BAD))) == "fail"


@pytest.mark.parametrize(
    "make",
    [lambda jury: host_of(jury.as_node()), lambda jury: Jury([jury]).compile(InMemorySaver())],
)
def test_an_inner_jurys_case_cant_be_edited(make, way):
    graph = make(Jury([HumanJudge()]))
    graph.invoke(GOOD, THREAD)
    inner = graph.get_state(THREAD, subgraphs=True).tasks[0].state.config
    with pytest.raises(InputError, match="outermost graph"):
        run(way, graph, "update_state", inner, BAD)


def test_a_reviews_edited_answer_is_judged(way):
    graph = review().compile(InMemorySaver())
    for step in history_of(graph, {"request": "good"})[:-2]:  # from the draft on
        fork = run(way, graph, "update_state", step, {"answer": "bad"})
        assert status_in(graph.get_state(fork).values) is None
        reviewed = graph.invoke(None, fork)["reviewed"]
        assert (reviewed["answer"], reviewed["outcome"]) == ("bad", "rejected")


def test_a_command_cant_slip_an_answer_past_the_panel():
    graph = review().compile(InMemorySaver())
    before_the_result = history_of(graph, {"request": "good"})[1]
    with pytest.raises(InputError, match="no judge has seen it"):
        graph.invoke(Command(update={"answer": "bad"}), before_the_result)
    graph.update_state(THREAD, {"answer": "bad"})
    assert status_in(graph.invoke(None, THREAD)) == "rejected"


def test_a_persons_approval_is_not_taken_for_an_edited_answer():
    graph = review(HumanJudge()).compile(InMemorySaver())
    graph.invoke({"request": "good"}, THREAD)
    graph.update_state(THREAD, {"answer": "bad"})
    [asked] = graph.invoke(Command(resume=True), THREAD)["__interrupt__"]
    assert asked.value["case"]["output"] == "bad"
