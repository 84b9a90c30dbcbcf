"""The graph: streaming, the clarifying question, checkpoints and crashes."""

import asyncio
import pickle
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from jurygraph import Deliberation, Incomplete, InputError, Paused, SetupError, Store
from tests.deliberation.panels import DOWN, GIVEN, asked, panel, prompts

PHASES = ["frame", "assemble", "blind_round", "deliberate", "tally", "verdict"]
THREAD = {"configurable": {"thread_id": "t"}}
VAGUE = {"ambiguous": True, "ask": "For the app or the tests?", "reading": "For the app."}


def test_the_graph_streams_six_named_phases_with_a_node_for_each_juror():
    graph = Deliberation(panel()).compile()
    updates = list(graph.stream({"question": "Which?"}))
    assert [next(iter(update)) for update in updates] == PHASES
    assert updates[-1]["verdict"]["decision"]["choice"] == "A"
    assert {"blind_round:juror_1", "deliberate:juror_5"} <= graph.get_graph(xray=True).nodes.keys()


def test_events_show_the_frame_and_the_panel_before_any_juror_starts():
    stream = (
        Deliberation(panel())
        .compile()
        .stream({"question": "Which?"}, stream_mode="custom", subgraphs=True)
    )
    a_round = ["round_started", *["juror_finished"] * 3]
    expected = ["framed", "assembled", *a_round, *a_round, "tallied", "decided"]
    assert [event["event"] for _, event in stream] == expected


def test_the_async_twin_and_a_pickled_copy_decide_alike():
    decision = Deliberation(panel("AAB")).decide("Which?")
    assert asyncio.run(Deliberation(panel("AAB")).adecide("Which?")) == decision
    jury = Deliberation("openai:some-model", size=5)
    assert pickle.loads(pickle.dumps(jury)).settings() == jury.settings()


def test_an_ambiguous_question_is_asked_back_once_and_never_twice():
    model, store = panel(frame=VAGUE), InMemoryStore()
    jury = Deliberation(model)
    with pytest.raises(Paused) as paused:
        jury.decide("Which?", store=store, run_id="r")
    (question,) = paused.value.questions
    assert (question.judge, question.text, len(model.calls)) == ("foreman", VAGUE["ask"], 1)
    with pytest.raises(Paused) as paused:
        jury.resume("r", {question.id: {"passed": True}}, store=store)
    (question,) = paused.value.questions
    assert "not a text" in question.problem
    decision = jury.resume("r", {question.id: "The tests."}, store=store)
    assert (decision.record.frame.reading, decision.usage.calls, len(model.calls)) == (None, 10, 10)
    assert all("The tests." in prompt for _, prompt in prompts("blind", model))


def test_a_blank_answer_takes_the_reading_and_repeats_no_call():
    model = panel(frame=VAGUE)
    graph = Deliberation(model).compile(InMemorySaver())
    (pause,) = graph.invoke({"question": "Which?"}, THREAD)["__interrupt__"]
    decision = graph.invoke(Command(resume={pause.id: ""}), THREAD)["decision"]
    assert (decision["record"]["frame"]["reading"], len(model.calls)) == ("For the app.", 9)


def test_where_nobody_can_answer_the_reading_is_stated():
    jury = Deliberation(panel(frame=VAGUE))
    decisions = [
        jury.decide("Which?").to_dict(),
        jury.decide("Which?", clarify=False, store=InMemoryStore()).to_dict(),
        jury.compile().invoke({"question": "Which?"}, THREAD)["decision"],
    ]
    assert all(each["caveats"][0].endswith("read as: For the app.") for each in decisions)


def test_a_thread_that_is_used_again_keeps_nothing_of_its_last_question():
    model = panel("AAB")
    graph = Deliberation(model).compile(InMemorySaver())
    graph.invoke({"question": "First?", "evidence": "Old news.", **GIVEN}, THREAD)
    again = graph.invoke({"question": "Second?"}, THREAD)
    assert again == Deliberation(panel("AAB")).compile().invoke({"question": "Second?"})
    with pytest.raises(InputError, match="question"):
        graph.invoke({"options": ["A", "B"]}, THREAD)


@pytest.mark.parametrize("phase", ["blind", "deliberate"])
def test_each_jurors_call_is_checkpointed_on_its_own_and_only_for_the_same_deliberation(phase):
    turns = iter([SetupError("no quota"), {"choice": "A"}])

    def third(prompt):
        return next(turns)

    model = panel(["A", "A", third]) if phase == "blind" else panel("AAA", {3: [third] * 2})
    saver, config = InMemorySaver(), {**THREAD, "max_concurrency": 1}
    with pytest.raises(SetupError):
        Deliberation(model).compile(saver).invoke({"question": "Which?"}, config)
    with pytest.raises(InputError, match="chasing_flips was 1 and is now 2"):
        Deliberation(model, chasing_flips=2).compile(saver).invoke(None, config)
    assert Deliberation(model).compile(saver).invoke(None, config)["decision"]["choice"] == "A"
    assert [call for call, times in asked(model).items() if times > 1] == [(phase, 3)]


@pytest.mark.parametrize("kept_in", ["store", "checkpointer"])
def test_after_all_jurors_were_lost_a_resume_asks_them_again(kept_in, tmp_path):
    reply = [DOWN]
    model = panel([lambda prompt: reply[0]] * 3)
    jury = Deliberation(model)
    graph = jury.compile(InMemorySaver())

    def run(given):
        if kept_in == "store":
            return jury.decide("Which?", store=tmp_path / "db", run_id="r").to_dict()
        return graph.invoke(given, THREAD)["decision"]

    for given in ({"question": "Which?"}, None):
        with pytest.raises(Incomplete, match="Every juror was lost"):
            run(given)
    reply[0] = {"choice": "B"}
    assert run(None)["choice"] == "B"
    assert (asked(model)["frame", 0], asked(model)["blind", 1]) == (1, 3)


def test_once_a_servers_context_is_enlarged_only_the_juror_who_overflowed_is_asked_again():
    turns = iter([RuntimeError("context length exceeded"), {"choice": "A"}])
    model = panel(["A", lambda prompt: next(turns), "A"])
    graph = Deliberation(model).compile(InMemorySaver())
    with pytest.raises(InputError, match="too long"):
        graph.invoke({"question": "Which?"}, THREAD)
    assert graph.invoke(None, THREAD)["decision"]["record"]["tally"]["caps"] == []
    assert len(model.calls) == 10


# One import serves all six crashes: each is a fork, which kills itself by its own id.
CRASHES = """
import os, signal, sys, threading
import genai_prices.data
from jurygraph import Deliberation
from jurygraph.runtime.context import RUN_KEY
from jurygraph.runtime.context import RunContext
from tests.deliberation.panels import panel

def crash(phase):
    def die(prompt=None):
        os.kill(os.getpid(), signal.SIGKILL)

    def hang(prompt):
        threading.Event().wait(60)

    seen = []
    def on_event(event):
        seen.append(event["event"])
        finished = seen.count("juror_finished")
        if (phase, finished) in [("blind_round", 2), ("deliberate", 5)]:
            die()
        if (phase, event["event"]) == ("tally", "tallied"):
            die()

    script = {
        "frame": {"frame": die}, "assemble": {"panel": die}, "verdict": {"verdict": die},
        "blind_round": {"blind": ["A", "A", hang]}, "deliberate": {"later": {3: [hang]}},
    }
    config = {"configurable": {RUN_KEY: RunContext(on_event=on_event)}}
    Deliberation(panel(**{"blind": "AAB", **script.get(phase, {})})).decide(
        "Which?", config, store=os.path.join(sys.argv[1], phase), run_id="r"
    )

for phase in sys.argv[2:]:
    if (child := os.fork()) == 0:
        crash(phase)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, phase
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_kill_9_in_each_phase_resumes_with_no_finished_call_repeated(tmp_path):
    command = [sys.executable, "-c", CRASHES, tmp_path, *PHASES]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=120)
    whole = panel("AAB")
    expected, calls = Deliberation(whole).decide("Which?"), list(asked(whole))
    in_order = [*calls[:2], *sorted(calls[2:8]), calls[8]]
    for phase, finished in zip(PHASES, [0, 1, 4, 7, 8, 8], strict=True):
        model = panel("AAB")
        with Store(tmp_path / phase) as store:
            assert Deliberation(model).resume("r", store=store) == expected
        assert asked(model) == Counter(in_order[finished:]), phase


def test_a_step_limit_that_a_chain_hands_down_does_not_cut_a_deliberation_short():
    graph = Deliberation(panel()).compile()
    chain = RunnableLambda(lambda question: {"question": question, **GIVEN}) | graph
    assert chain.invoke("Which?", {"recursion_limit": 3})["decision"]["choice"] == "A"
