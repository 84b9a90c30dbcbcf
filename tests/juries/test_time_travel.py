"""LangGraph's `update_state` and forks: what was changed is what is judged."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.types import Command
from typing_extensions import TypedDict

from jurygraph import Cascade, HumanJudge, InputError, Judgment, Jury, Review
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
    edit = Command(update={"answer": "bad"})
    history = history_of(graph, {"request": "good"})
    for step in history:
        if graph.get_state(step).next in [("roster",), ("panel",)]:
            assert status_in(graph.invoke(edit, step)) == "rejected"
        else:
            with pytest.raises(InputError, match=r"no judge would see|hasn't begun"):
                graph.invoke(edit, step)
    with pytest.raises(InputError, match="no judge has seen it"):
        graph.invoke(Command(update=edit.update, goto="result"), history[0])


def test_a_persons_approval_is_not_taken_for_an_edited_answer():
    graph = review(HumanJudge()).compile(InMemorySaver())
    graph.invoke({"request": "good"}, THREAD)
    graph.update_state(THREAD, {"answer": "bad"})
    [asked] = graph.invoke(Command(resume=True), THREAD)["__interrupt__"]
    assert asked.value["case"]["output"] == "bad"


@pytest.mark.parametrize("kind", GRAPHS)
def test_an_update_may_be_a_command(kind):
    make, old, new, status = GRAPHS[kind]
    graph = make().compile(InMemorySaver())
    graph.invoke(old, THREAD)
    graph.update_state(THREAD, Command(update=new))
    assert status_in(graph.get_state(THREAD).values) is None
    assert status_in(graph.invoke(None, THREAD)) == status


@pytest.mark.parametrize(
    ("kind", "edit", "last", "at_once", "resumed"),
    [
        ("jury", {}, "verdict", "pass", "pass"),
        ("jury", BAD, "verdict", None, "fail"),
        ("review", {}, "result", "approved", "approved"),
        ("review", {"request": "bad"}, "result", None, "rejected"),
        ("review", {"answer": "bad"}, "result", None, "rejected"),
    ],
)
def test_a_copy_in_another_thread_keeps_its_result_unless_it_was_edited(
    kind, edit, last, at_once, resumed
):
    make, old, *_ = GRAPHS[kind]
    graph, other = make().compile(InMemorySaver()), {"configurable": {"thread_id": "2"}}
    graph.invoke(old, THREAD)
    graph.update_state(other, graph.get_state(THREAD).values | edit, as_node=last)
    assert status_in(graph.get_state(other).values) == at_once
    assert status_in(graph.invoke(None, other)) == resumed


OBJECTION = {"votes": {"a": Judgment(judge="a", passed=False).to_dict()}}


@pytest.mark.parametrize("edit", [OBJECTION, {"output": "bad"}])
def test_an_edit_that_would_leave_an_old_verdict_standing_is_refused(edit):
    graph = pair().compile(InMemorySaver())
    graph.invoke(GOOD, THREAD)
    with pytest.raises(InputError, match="has ended"):
        graph.update_state(THREAD, edit)
    with pytest.raises(InputError, match="has ended"):
        graph.invoke(Command(update=edit), THREAD)


def test_a_vote_that_is_edited_before_the_count_is_counted():
    graph = pair().compile(InMemorySaver())
    end, before_the_count, *_ = history_of(graph, GOOD)
    seat = graph.get_state(graph.get_state(before_the_count).parent_config).next[0]
    for step in (end, before_the_count):
        fork = graph.update_state(step, OBJECTION, as_node=seat)
        assert status_in(graph.invoke(None, fork)) == "fail"


def test_an_answer_that_the_author_would_overwrite_is_refused():
    graph, both = review().compile(InMemorySaver()), {"request": "good", "answer": "bad"}
    with pytest.raises(InputError, match="hasn't begun"):
        graph.update_state(THREAD, both)
    graph.invoke({"request": "other"}, THREAD)
    with pytest.raises(InputError, match="would be lost"):
        graph.update_state(THREAD, both)
