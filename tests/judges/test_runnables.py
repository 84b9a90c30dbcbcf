"""A user's compiled graph or runnable in a seat."""

import operator
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from typing_extensions import TypedDict

from jurygraph import (
    Cascade,
    HumanJudge,
    InputError,
    Judgment,
    Jury,
    Paused,
    Review,
    Stage,
    evaluate,
    load,
)
from jurygraph.judges import FunctionJudge
from jurygraph.review import ReviewMiddleware
from jurygraph.testing import ScriptedModel
from tests.votes import CASE, FAIL, PASS, run, seats

THREAD = {"configurable": {"thread_id": "1"}}
LIMIT = 10
SEEN = []


class State(TypedDict, total=False):
    output: str
    verdict: Any
    reasoning: str


def graph_of(*nodes, state=State, **options):
    steps = [(f"step{at}", node) for at, node in enumerate(nodes)]
    return StateGraph(state).add_sequence(steps).set_entry_point("step0").compile(**options)


def is_paris(state):
    return {"verdict": state["output"] == "Paris", "reasoning": "The capital is Paris."}


async def is_paris_async(state):
    return is_paris(state)


def asks(state):
    return {"verdict": interrupt(f"Is {state['output']} right?")}


def under_the_limit(state):
    return {"verdict": len(state["output"]) < LIMIT}


def chain(prompt="Is {output} right?", model=None):
    prompt = ChatPromptTemplate.from_messages([("user", prompt)])
    return prompt | (model or ScriptedModel(PASS)) | JsonOutputParser()


def calling(inner):
    def node(state):
        state.update(inner.invoke(state))
        return state

    return graph_of(node)


def vote_of(output):
    return Jury([RunnableLambda(lambda case: output)]).vote(CASE).individual[0]


@pytest.mark.parametrize("node", [is_paris, is_paris_async])
def test_a_graph_rules_by_the_verdict_in_its_state(node, way):
    jury = Jury([graph_of(node, name="capital")])
    assert run(way, jury, "vote", CASE).passed
    [vote] = run(way, jury, "vote", {"output": "Lyon"}).individual
    assert (vote.judge, vote.status, vote.reasoning) == ("capital", "fail", "The capital is Paris.")


def test_a_chains_prompt_is_filled_from_the_case(way):
    model = ScriptedModel(FAIL)
    jury = Jury([chain("{input} {output}", model)])
    [vote] = run(way, jury, "vote", CASE | {"input": "Capital?"}).individual
    assert (vote.status, vote.reasoning) == ("fail", "Wrong.")
    assert model.calls[0][0].text == "Capital? Paris"


def test_a_runnable_gets_neither_the_label_nor_a_field_that_the_case_lacks():
    seen = []
    Jury([RunnableLambda(seen.append)]).vote(CASE | {"label": "pass"})
    assert seen[0]["output"] == seen[0]["case"]["output"] == "Paris"
    assert not {"label", "reference"} & {*seen[0], *seen[0]["case"]}
    assert Jury([chain("{output} {reference}")]).vote(CASE).status == "error"


class Grade(BaseModel):
    verdict: bool


@dataclass
class Mark:
    verdict: float


@pytest.mark.parametrize(
    ("output", "status"),
    [
        (True, "pass"),
        (0.2, "fail"),
        (Judgment(status="abstain"), "abstain"),
        ({"verdict": False}, "fail"),
        ({"verdict": 0.0}, "fail"),
        ({"verdict": "pass"}, "pass"),
        ({"verdict": Judgment(passed=False)}, "fail"),
        ({"verdict": {"passed": True}}, "pass"),
        (Grade(verdict=False), "fail"),
        (Mark(0.9), "pass"),
    ],
)
def test_these_are_rulings(output, status):
    assert vote_of(output).status == status


@pytest.mark.parametrize(
    "output",
    [None, "yes", [True], {"ok": True}, *({"verdict": v} for v in (None, "false", 7, {}, [1]))],
)
def test_an_output_without_a_ruling_is_an_error(output):
    assert vote_of(output).status == "error"


class Elsewhere(TypedDict):
    text: str
    verdict: bool


class Chat(MessagesState):
    verdict: bool


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (ScriptedModel, "LLMJudge"),
        (lambda: ScriptedModel().bind(stop=["x"]).with_retry(), "LLMJudge"),
        (lambda: ScriptedModel() | JsonOutputParser(), "LLMJudge"),
        (lambda: ChatPromptTemplate.from_messages(["{output}"]) | ScriptedModel(), "LLMJudge"),
        (lambda: create_agent(ScriptedModel()), 'Add "verdict"'),
        (lambda: graph_of(is_paris, state=Elsewhere), "never see the case"),
        (lambda: graph_of(is_paris, checkpointer=True), "carry one case's verdict over"),
        (lambda: graph_of(is_paris, asks, interrupt_before=["step1"]), "half its work"),
        (lambda: StateGraph(State), r"graph\.compile\(\)"),
    ],
)
def test_what_can_give_no_ruling_on_the_case_is_refused_at_once(make, message):
    with pytest.raises(InputError, match=message):
        Jury([make()])


@pytest.mark.parametrize("kind", [Jury, Cascade])
def test_a_chain_is_no_list_of_judges(kind):
    with pytest.raises(InputError, match="Expected a list"):
        kind(chain())


def test_a_graph_of_messages_rules_only_on_a_case_that_has_some():
    jury = Jury([graph_of(lambda state: {"verdict": len(state["messages"]) < 3}, state=Chat)])
    said = [{"role": "user", "content": "Capital?"}, {"role": "assistant", "content": "Paris"}]
    assert jury.vote({"messages": said}).passed
    assert "the case has none" in jury.vote(CASE).error.message


def test_a_runnable_that_can_be_called_is_still_a_function_of_a_case():
    class Both(Runnable):
        def invoke(self, input, config=None):
            return False

        def __call__(self, case):
            return case.output == "Paris"

    assert Jury([Both()]).vote(CASE).passed


def test_an_agent_a_compiled_jury_and_an_entrypoint_can_sit(way):
    agent = (
        RunnableLambda(lambda case: {"messages": [case["output"]]})
        | create_agent(ScriptedModel("yes"))
        | (lambda state: state["messages"][-1].text == "yes")
    )
    flow = entrypoint()(lambda case: case["output"] == "Paris")
    verdict = run(way, Jury([agent, Jury(seats("F")).compile(), flow]), "vote", CASE)
    assert [vote.status for vote in verdict.individual] == ["pass", "fail", "pass"]


def test_it_sits_in_a_cascade_a_review_and_a_data_set_run():
    graph = graph_of(is_paris)
    assert Cascade([Stage(graph, stop_on="pass"), *seats("F").values()]).vote(CASE).passed
    for judges in (graph, [graph], RunnableLambda(dict) | graph):
        reviewed = Review(ScriptedModel("Lyon", "Paris"), judges=judges).run("Capital?")
        assert (reviewed.outcome, len(reviewed.rounds)) == ("approved", 2)
    results = evaluate(graph, [CASE, {"output": "Lyon"}])
    assert (results.passed, results.failed) == (1, 1)


@pytest.mark.parametrize("make", [lambda: graph_of(is_paris), lambda: RunnableLambda(is_paris)])
def test_it_guards_an_agent(make, way):
    agent = create_agent(
        ScriptedModel("Lyon", "Paris"), middleware=[ReviewMiddleware(judges=make())]
    )
    assert run(way, agent, "invoke", {"messages": ["Capital?"]})["messages"][-1].text == "Paris"


def test_a_jury_file_names_it_as_it_does_a_function(tmp_path):
    (tmp_path / "own_seat.py").write_text(
        "from tests.judges.test_runnables import graph_of, is_paris\ngraph = graph_of(is_paris)"
    )
    (tmp_path / "jury.yaml").write_text("{type: python, function: 'own_seat:graph', name: own}")
    [vote] = load(tmp_path / "jury.yaml").vote(CASE).individual
    assert (vote.judge, vote.passed) == ("own", True)


def test_its_nodes_show_in_xray():
    jury = Jury(
        {"own": graph_of(asks, is_paris), "piped": RunnableLambda(dict) | graph_of(is_paris, asks)}
    )
    assert {"own:step1", "piped:step1"} <= jury.compile().get_graph(xray=True).nodes.keys()


def test_it_pauses_and_resumes_without_repeating_a_finished_node(way, tmp_path):
    seen, kept = [], {"store": tmp_path / "runs.db"}

    def jury():
        return Jury([graph_of(lambda state: seen.append(state), asks)])

    with pytest.raises(Paused) as paused:
        run(way, jury(), "vote", CASE, run_id="r", **kept)
    [question] = paused.value.questions
    assert question.text == "Is Paris right?"
    assert run(way, jury(), "resume", "r", {question.id: "fail"}, **kept).status == "fail"
    assert len(seen) == 1


def test_a_graphs_own_checkpointer_carries_no_verdict_over():
    def passes_paris(state):
        return {"verdict": True} if state["output"] == "Paris" else {}

    judge = FunctionJudge(graph_of(passes_paris, checkpointer=InMemorySaver()))
    assert judge.vote(CASE, THREAD).passed
    assert judge.vote({"output": "Lyon"}, THREAD).status == "error"


def test_in_a_data_set_run_only_a_human_judge_can_pause(tmp_path):
    [row] = evaluate(graph_of(asks), [CASE])
    assert (row.outcome, row.questions) == ("error", [])
    assert "Seat a HumanJudge" in row.verdict.error.message

    person, store = Jury([HumanJudge()]).compile(), tmp_path / "runs.db"
    [question] = evaluate(person, [CASE], store=store).questions
    assert evaluate(person, [CASE], store=store, answers={question.id: False}).failed == 1


def test_a_pause_outside_a_jury_is_an_error():
    graph = graph_of(lambda state: {"verdict": True}, asks)
    assert "needs a jury" in FunctionJudge(graph).vote(CASE).error.message


class Host(MessagesState):
    case: dict
    verdict: dict


def test_its_model_calls_stay_off_the_hosts_message_stream():
    model = ScriptedModel(PASS)
    jury = Jury([chain(model=model), calling(chain(model=model))])
    host = graph_of(jury.as_node(), lambda state: {"messages": [("ai", "Done.")]}, state=Host)
    chunks = list(host.stream({"case": CASE}, stream_mode="messages", subgraphs=True))
    assert len(model.calls) == 2
    assert [message.text for _, (message, _) in chunks if message.text != "Done."] == []


def test_in_a_hosts_node_a_pause_repeats_no_call_and_a_changed_case_is_asked_about_anew():
    model = ScriptedModel(PASS)
    jury = Jury([calling(chain(model=model)), graph_of(asks)], strategy="all_must_pass")
    host = graph_of(jury.as_node(), state=Host, checkpointer=InMemorySaver())
    host.invoke({"case": CASE}, THREAD)
    again = host.invoke(Command(resume=True, update={"case": {"output": "Lyon"}}), THREAD)
    assert [each.value for each in again["__interrupt__"]] == ["Is Lyon right?"]
    assert host.invoke(Command(resume=False), THREAD)["verdict"]["status"] == "fail"
    assert len(model.calls) == 2


class Longer(Runnable):
    def __init__(self, than):
        self.than = than

    def invoke(self, input, config=None):
        return len(input["output"]) > self.than


class Summed(State):
    verdict: Annotated[float, operator.add]


def routed(to):
    graph = StateGraph(State).add_node(is_paris).add_node(asks)
    return graph.set_conditional_entry_point(lambda state: "go", {"go": to}).compile()


def agent_with(prompt):
    return RunnableLambda(dict) | create_agent(ScriptedModel(), system_prompt=prompt) | bool


def banning(words):
    def node(state):
        SEEN.append(state)
        state["verdict"] = state["output"] not in words
        return state

    return graph_of(node)


def variants():
    return [
        graph_of(is_paris),
        graph_of(under_the_limit),
        graph_of(is_paris, state=Summed),
        graph_of(is_paris, under_the_limit),
        graph_of(under_the_limit, is_paris),
        graph_of(graph_of(is_paris)),
        graph_of(graph_of(asks)),
        *map(routed, ["is_paris", "asks"]),
        *map(banning, [["Lyon"], ["Paris"], {"Nice", "Metz", "Caen"}]),
        *map(Longer, [1, 9]),
        *map(agent_with, ["Be kind.", "Be strict."]),
        chain(),
        chain("Is {output} wrong?"),
        chain(model=ScriptedModel(model_name="other")),
        chain(model=ScriptedModel().bind(temperature=1)),
        calling(chain()),
        calling(chain("Is {output} wrong?")),
        *[RunnableLambda(lambda case: True), RunnableLambda(lambda case: False)],
        *(Jury(seats(votes)).compile() for votes in "PF"),
    ]


def fingerprints():
    return [FunctionJudge(each).fingerprint() for each in variants()]


def test_graphs_that_differ_in_anything_are_different_judges_in_every_process():
    assert len(set(fingerprints())) == len(variants())
    code = "from tests.judges.test_runnables import fingerprints; print(*fingerprints())"
    root = Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    assert printed.split() == fingerprints()


def test_a_graph_that_has_run_is_the_same_judge():
    for each in (chain(), calling(chain()), agent_with("Be kind."), banning(["Lyon"])):
        before = FunctionJudge(each).fingerprint()
        Jury([each]).vote(CASE)
        assert FunctionJudge(each).fingerprint() == before


def test_another_graphs_vote_is_not_reused_on_a_resume(tmp_path, monkeypatch):
    def jury(**options):
        own = FunctionJudge(graph_of(under_the_limit), **options)
        return Jury([own, HumanJudge()], strategy="all_must_pass")

    kept = {"store": tmp_path / "runs.db"}
    with pytest.raises(Paused) as paused:
        jury().vote(CASE, run_id="r", **kept)
    answers, versioned = {paused.value.questions[0].id: True}, jury(version=1).fingerprint()
    monkeypatch.setitem(globals(), "LIMIT", 2)
    with pytest.raises(InputError, match="other settings"):
        jury().resume("r", answers, **kept)
    assert jury().resume("r", answers, on_change="rejudge", **kept).status == "fail"
    assert jury(version=1).fingerprint() == versioned
