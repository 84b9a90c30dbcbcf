"""Asking again, with less deliberation, from a conversation, and inside a graph."""

from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from jurygraph import Deliberation, InputError
from jurygraph.reports.decision import markdown
from tests.deliberation.panels import JURORS, asked, flip, panel, prompts
from tests.votes import run

THREAD = {"configurable": {"thread_id": "t"}}
OLD, NEWS = {"notes": "A is free."}, {"load test": "A lost writes."}
REQUEST = {"question": "Which?", "evidence": OLD}
VAGUE = {"ambiguous": True, "ask": "For what?", "reading": "For the app."}


def swayed(**foreman):
    """Jurors who choose B once they have read the news."""
    return panel([lambda text: {"choice": "B" if "lost writes" in text else "A"}] * 3, **foreman)


@pytest.mark.parametrize(("rounds", "calls"), [(0, 6), (1, 9), (2, 12)])
def test_rounds_is_the_most_that_are_held(rounds, calls):
    model = panel("AAB", {1: [flip("B")]})
    record = Deliberation(model, rounds=rounds).decide("Which?").record
    assert (record.rounds, len(model.calls)) == (rounds, calls)
    assert record.tally.winner == ("B" if rounds else "A")


def test_reconsidering_keeps_the_frame_and_the_jurors_and_every_call_sees_the_news(way):
    model = swayed(frame=VAGUE)
    jury = Deliberation(model)
    first = jury.decide(**REQUEST)
    model.calls.clear()
    again = run(way, jury, "reconsider", first.to_dict(), evidence=NEWS)
    assert (first.choice, again.choice, again.record.tally.bandwagon_suspect) == ("A", "B", False)
    assert len(model.calls) == again.usage.calls == 7
    assert all(
        "A lost writes." in call[1].text and "A is free." in call[1].text for call in model.calls
    )
    assert not any("seat" in prompt for _, prompt in prompts("blind", model))
    changed = {"evidence", "earlier"}
    assert again.record.frame.model_dump(exclude=changed) == first.record.frame.model_dump(
        exclude=changed
    )
    assert [(each.persona, each.concern) for each in again.record.jurors] == [
        (each.persona, each.concern) for each in first.record.jurors
    ]
    assert "**Before:** A" in markdown(again)
    assert again.record.frame.earlier.added == ["load test"]


def test_a_named_piece_replaces_its_namesake_and_an_unnamed_one_replaces_none():
    jury = Deliberation(panel())
    listed = jury.reconsider(jury.decide("Which?", evidence="Old."), evidence="New.")
    assert listed.record.frame.evidence == {"piece 1": "Old.", "piece 2": "New."}
    named = jury.reconsider(listed, evidence={"piece 1": "Corrected."})
    assert named.record.frame.evidence == {"piece 1": "Corrected.", "piece 2": "New."}


def test_private_evidence_stays_private_when_another_jury_reconsiders():
    jurors = [*JURORS[:2], {"persona": "cook", "evidence": "notes"}]
    first, model = Deliberation(panel(), jurors=jurors).decide(**REQUEST), panel()
    Deliberation(model).reconsider(first, evidence=NEWS)
    assert [seat for seat, prompt in prompts("blind", model) if "is free" in prompt] == [3]
    with pytest.raises(InputError, match="had 3 jurors"):
        Deliberation(model, size=5).reconsider(first)
    with pytest.raises(InputError, match="'notes' was private"):
        Deliberation(model, jurors=JURORS).reconsider(first)


def test_a_stored_reconsideration_is_a_run_of_its_own(tmp_path):
    jury, kept = Deliberation(swayed()), {"store": tmp_path / "db"}
    first = jury.decide(**REQUEST, run_id="first", **kept)
    with pytest.raises(InputError, match="something else"):
        jury.reconsider(first, evidence=NEWS, run_id="first", **kept)
    again = jury.reconsider(first, evidence=NEWS, run_id="again", **kept)
    assert jury.resume("again", **kept) == again


def test_a_judges_decision_is_not_reconsidered_without_its_case():
    jury = Deliberation(panel(["pass"] * 3), jurors=JURORS)
    judgment = jury.as_judge("It is kind.").vote({"output": "Hello."})
    with pytest.raises(InputError, match="Judge the case again"):
        jury.reconsider(judgment.metadata["decision"], evidence=NEWS)


STEPS = ["frame", "assemble", "blind_round", "deliberate", "tally", "verdict", None]


def fork_before(graph, step):
    history = graph.get_state_history(THREAD)
    return next(each for each in history if each.next == ((step,) if step else ()))


@pytest.mark.parametrize("step", STEPS)
def test_a_fork_with_new_evidence_uses_it_at_any_step(step, way):
    model = swayed()
    graph = Deliberation(model).compile(InMemorySaver())
    graph.invoke(REQUEST, THREAD)
    fork = graph.update_state(fork_before(graph, step).config, {"evidence": NEWS})
    model.calls.clear()
    decision = run(way, graph, "invoke", None, fork)["decision"]
    assert (decision["choice"], decision["record"]["frame"]["evidence"]) == ("B", OLD | NEWS)
    assert all("A lost writes." in call[1].text for call in model.calls)
    assert graph.invoke(None, THREAD)["decision"] == decision


@pytest.mark.parametrize("step", STEPS[:-1])
def test_a_replay_without_an_edit_runs_only_the_later_steps(step):
    model = swayed()
    graph = Deliberation(model).compile(InMemorySaver())
    first = graph.invoke(REQUEST, THREAD)
    model.calls.clear()
    assert graph.invoke(None, fork_before(graph, step).config) == first
    assert len(model.calls) == [9, 8, 7, 4, 1, 1][STEPS.index(step)]


def test_a_second_edit_does_not_wipe_out_the_first():
    graph = Deliberation(swayed()).compile(InMemorySaver())
    graph.invoke(REQUEST, THREAD, interrupt_before=["tally"])
    graph.update_state(THREAD, {"evidence": "A lost writes."})
    graph.update_state(THREAD, {"rubric": ["safety"]})
    decision = graph.invoke(Command(update={"evidence": {"more": "Hm."}}), THREAD)["decision"]
    frame = decision["record"]["frame"]
    assert (decision["choice"], frame["rubric"]) == ("B", ["safety"])
    assert list(frame["evidence"]) == ["notes", "piece 2", "more"]


def test_an_edit_before_a_threads_second_question_is_framed_is_about_that_question():
    graph = Deliberation(swayed()).compile(InMemorySaver())
    graph.invoke(REQUEST, THREAD)
    graph.invoke({"question": "Second?"}, THREAD, interrupt_before=["frame"])
    graph.update_state(THREAD, {"evidence": NEWS})
    frame = graph.invoke(None, THREAD)["decision"]["record"]["frame"]
    assert (frame["asked"], frame["evidence"]) == ("Second?", NEWS)


def test_an_edited_question_is_framed_anew_on_the_same_evidence():
    model = swayed()
    graph = Deliberation(model).compile(InMemorySaver())
    graph.invoke(REQUEST, THREAD)
    graph.update_state(THREAD, {"question": "Other?"})
    frame = graph.invoke(None, THREAD)["decision"]["record"]["frame"]
    assert (frame["asked"], frame["evidence"], asked(model)["frame", 0]) == ("Other?", OLD, 2)


def test_edited_options_keep_a_persons_clarification():
    graph = Deliberation(swayed(frame=VAGUE)).compile(InMemorySaver())
    graph.invoke(REQUEST, THREAD)
    graph.invoke(Command(resume="Tests."), THREAD)
    graph.update_state(THREAD, {"options": ["C", "A"]})
    frame = graph.invoke(None, THREAD)["decision"]["record"]["frame"]
    assert (frame["options"], frame["question"]) == (["C", "A"], "Which?")
    assert frame["clarification"].endswith("Tests.")


def test_evidence_that_is_added_during_the_question_back_is_framed_anew():
    model = swayed(frame=lambda prompt: {} if "lost writes" in prompt else VAGUE)
    graph = Deliberation(model).compile(InMemorySaver())
    graph.invoke(REQUEST, THREAD)
    decision = graph.invoke(Command(resume="Tests.", update={"evidence": NEWS}), THREAD)["decision"]
    assert (decision["choice"], decision["record"]["frame"]["clarification"]) == ("B", None)


@pytest.mark.parametrize("step", STEPS[1:])
def test_no_vote_on_the_old_frame_is_counted_for_an_edited_one(step):
    graph = Deliberation(swayed()).compile(InMemorySaver())
    graph.invoke(REQUEST, THREAD)
    state = fork_before(graph, step)
    fork = graph.update_state(state.config, {"frame": state.values["frame"] | {"evidence": NEWS}})
    decision = graph.invoke(None, fork)["decision"]
    assert (decision["choice"], decision["record"]["frame"]["evidence"]) == ("B", NEWS)


class Plan(TypedDict, total=False):
    topic: str
    question: str
    evidence: dict
    decision: dict
    choice: dict


def app(node, state=Plan):
    graph = StateGraph(state).add_node("decide", node)
    return graph.add_edge(START, "decide").compile(InMemorySaver())


def test_as_node_takes_values_functions_and_the_states_keys(way):
    node = Deliberation(swayed()).as_node(
        question=lambda state: f"Which {state['topic']}?", options=["A", "B"], key="choice"
    )
    graph = app(node)
    decision = run(way, graph, "invoke", {"topic": "tool", "evidence": NEWS}, THREAD)["choice"]
    assert (decision["choice"], decision["record"]["frame"]["asked"]) == ("B", "Which tool?")
    assert "decide:blind_round:juror_1" in graph.get_graph(xray=True).nodes
    with pytest.raises(InputError, match="as_node"):
        app(Deliberation(panel()).as_node()).invoke({"topic": "tool"}, THREAD)


def test_a_node_asks_back_and_follows_an_edit_of_the_hosts_state():
    graph = app(Deliberation(swayed(frame=VAGUE)).as_node())
    assert graph.invoke(REQUEST, THREAD)["__interrupt__"][0].value["text"] == "For what?"
    graph.update_state(THREAD, {"evidence": NEWS})
    assert "__interrupt__" in graph.invoke(None, THREAD)
    assert graph.invoke(Command(resume="Tests."), THREAD)["decision"]["choice"] == "B"


def test_an_edit_of_a_nodes_inner_state_is_refused():
    graph = app(Deliberation(swayed(frame=VAGUE)).as_node())
    graph.invoke(REQUEST, THREAD)
    inner = graph.get_state(THREAD, subgraphs=True).tasks[0].state.config
    graph.update_state(inner, {"evidence": NEWS})
    with pytest.raises(InputError, match="Edit that graph's state"):
        graph.invoke(Command(resume="Tests."), THREAD)


TALK = [HumanMessage("We have twelve servers."), AIMessage("Noted."), HumanMessage("So which?")]


class Chat(MessagesState):
    decision: dict


def test_a_conversation_asks_its_last_question_with_the_whole_as_evidence():
    jury = Deliberation(panel())
    decisions = [
        jury.decide(TALK).to_dict(),
        jury.decide([{"role": each.type, "content": each.text} for each in TALK]).to_dict(),
        jury.compile(InMemorySaver()).invoke({"question": TALK}, THREAD)["decision"],
        app(jury.as_node(), Chat).invoke({"messages": TALK}, THREAD)["decision"],
    ]
    frame = decisions[0]["record"]["frame"]
    assert frame["asked"] == "So which?"
    assert "twelve servers" in frame["evidence"]["conversation"]
    assert decisions == [decisions[0]] * 4


PICTURE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}


@pytest.mark.parametrize(
    ("question", "evidence", "cause"),
    [
        ([], None, "no question"),
        ([AIMessage("Hello.")], None, "no question"),
        ([HumanMessage([PICTURE, {"type": "text", "text": "Which?"}])], None, "pictures"),
        (TALK, {"conversation": "Another."}, "is taken"),
    ],
)
def test_a_conversation_that_cannot_be_put_is_refused(question, evidence, cause):
    with pytest.raises(InputError, match=cause):
        Deliberation(panel()).decide(question, evidence=evidence)
