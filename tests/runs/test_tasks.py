import asyncio
import json
import sys
import threading
from dataclasses import make_dataclass
from itertools import count

import pandas
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.runnables import ConfigurableField, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

import jurygraph
from jurygraph import Cascade, Case, HumanJudge, InputError, Jury, Results, Review, Store, evaluate
from jurygraph.judges import Contains, Equals, ToolCalls
from jurygraph.testing import ScriptedModel
from tests.experiments import trials_of
from tests.pictures import data_url, png
from tests.review.agents import calling, good, look_up
from tests.votes import Fixed, run, scripted

QUESTIONS = [{"id": word, "question": word, "expected": word.upper()} for word in ("a", "b", "c")]


async def shout(question):
    return question.upper()


def only(task, case=None, **options):
    return evaluate(Fixed("P"), [case or {"input": "Why?"}], task=task, **options)[0]


@pytest.mark.parametrize(
    "task",
    [
        str.upper,
        shout,
        RunnableLambda(shout),
        lambda question: AIMessage(question.upper()),
        lambda question: {"output": question.upper()},
        ScriptedModel(lambda messages: messages[-1].text.upper()),
        create_agent(ScriptedModel(lambda messages: messages[-1].text.upper())),
    ],
)
def test_any_author_is_a_task(task, way):
    results = run(way, jurygraph, "evaluate", Equals(), QUESTIONS, task=task)
    assert [(row.id, row.case.output, row.outcome) for row in results] == [
        (word, word.upper(), "pass") for word in "abc"
    ]


def test_a_task_gets_the_question_and_nothing_else(caplog):
    got = []
    hidden = dict.fromkeys(["reference", "context", "output", "note"], "SECRET")
    talk = [("system", "Be brief."), ("user", "Why?"), calling("look_up"), ("assistant", "SECRET")]
    cases = [{"input": "How?", "label": "pass", **hidden}, {"messages": talk, "label": "pass"}]
    results = evaluate(
        Fixed("P"), cases, task=lambda asked: got.append(asked) or "So.", concurrency=1
    )
    assert got[0] == "How?"
    assert [message.text for message in got[1]] == ["Be brief.", "Why?"]
    assert [each["content"] for each in results[1].case.messages] == ["Be brief.", "Why?", "So."]
    assert [row.label for row in results] == [None, None]
    assert "labels aren't used" in caplog.text


def test_an_input_beside_a_conversation_lets_no_reply_through():
    talk = [("user", "Answer briefly: Why?\n"), ("assistant", "SECRET")]
    row = only(
        lambda messages: messages[-1].text * len(messages), {"messages": talk, "input": "Why?"}
    )
    assert (row.case.input, row.case.output) == ("Why?", talk[0][1])
    for messages, asked in ((talk, "For what reason?"), ([*talk, ("user", "Thanks.")], talk[0][1])):
        with pytest.raises(InputError, match="not the conversation's last request"):
            only(str, {"messages": messages, "input": asked})


@pytest.mark.parametrize("task", [ScriptedModel(calling("delete")), lambda _: calling("delete")])
def test_a_replys_tool_calls_are_judged(task):
    jury = Jury([ToolCalls(forbidden=["delete"]), ToolCalls(["delete"])])
    votes = evaluate(jury, [{"input": "Tidy up."}], task=task)[0].verdict.individual
    assert [vote.status for vote in votes] == ["fail", "pass"]


def test_a_task_sees_the_pictures(tmp_path):
    def describe(messages):
        return json.dumps(messages[-1].content[0]["image_url"]["url"] == data_url(png()))

    row = only(describe, {"input": "What is this?", "images": [png()]}, store=tmp_path / "s.db")
    assert (row.case.output, row.case.images[0].data) == ("true", png())


def test_an_answer_column_is_not_silently_lost(caplog):
    assert not only(str.upper, {"question": "Why?", "answer": "Because."}).case.metadata
    assert "--map reference=answer" in caplog.text


def test_an_agent_is_judged_on_its_calls_and_remembers_no_other_case():
    def reply(messages):
        return f"{len(messages)} messages" if messages[-1].type == "tool" else calling("look_up")

    agent = create_agent(ScriptedModel(reply), [look_up], checkpointer=InMemorySaver())
    cases = [each | {"context": "What an earlier app found."} for each in QUESTIONS]
    results = evaluate(ToolCalls(["look_up"]), cases, task=agent, trials=2)
    assert {(row.outcome, row.case.output, row.case.context) for row in results} == {
        ("pass", "3 messages", "found")
    }


def test_a_mapping_gives_fields_but_never_the_cases_own_metadata():
    given = {"output": "So.", "context": ["One.", "Two."], "rubric": "Anything.", "seconds": 2}
    case = only(lambda _: given, {"input": "Why?", "rubric": "Strict."}).case
    assert (case.output, case.context) == ("So.", "One.\n\nTwo.")
    assert case.metadata == {"rubric": "Strict.", "seconds": 2}
    assert only(lambda _: {"output": "So.", "contexts": ["One."]}).case.context == "One."
    assert only(lambda _: {"total": 4}).case.output == '{"total": 4}'


@pytest.mark.parametrize(
    ("result", "output", "context"),
    [
        ({"output": {"a": 1}, "docs": 3}, '{"a": 1}', "Given."),
        ({"output": "So.", "context": None, "hits": [Document("Found.")]}, "So.", "Found."),
        ({"messages": [AIMessage("A plan.")], "answer": "So."}, "So.", "Given."),
    ],
)
def test_only_the_answer_is_the_output(result, output, context):
    case = only(lambda _: result, {"input": "Why?", "context": "Given."}).case
    assert (case.output, case.context) == (output, context)


def test_a_reviews_rejected_drafts_are_not_its_output():
    assert only(Review(ScriptedModel("bad", "good"), judges=[good]).run).case.output == "good"


def test_a_structured_answer_is_no_look_up():
    answer = ToolStrategy(make_dataclass("Answer", [("total", int)]))
    agent = create_agent(ScriptedModel(calling("Answer", total=4)), response_format=answer)
    case = only(agent, {"input": "Why?", "context": "Given."}).case
    assert (case.output, case.context) == ('{"total": 4}', "Given.")


def test_inside_a_runnable_its_config_chooses_the_models():
    choice = ConfigurableField("llm")
    model = ScriptedModel("kind").configurable_alternatives(choice, strict=ScriptedModel("strict"))
    step = RunnableLambda(lambda _: only(model).case.output)
    assert step.invoke(None, {"configurable": {"llm": "strict"}}) == "strict"


def crash(question):
    raise ValueError("no database")


def pause():
    """Ask a person."""
    return interrupt("Go on?")


async def give_up(question):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("task", "words"),
    [
        (crash, "ValueError: no database"),
        (lambda _: sys.exit(0), "SystemExit"),
        (give_up, "CancelledError"),
        (lambda _: None, "returned None"),
        (lambda _: {"output": None}, "is None"),
        (lambda _: {"output": "x", "reference": "x"}, "returned a reference"),
        (lambda _: {"output": "x", "label": "pass"}, "returned a label"),
        (lambda _: {"answer": "No idea.", "context": "A B C"}, 'Call its answer "output"'),
        (lambda _: {"result": "No.", "found": [Document("A")]}, 'Call its answer "output"'),
        (lambda _: make_dataclass("R", ["answer", "context"])("No.", "A"), "Call its answer"),
        (lambda asked: {"query": asked, "result": "No."}, "returned 'query' beside"),
        (lambda _: {"answer": "No.", "history": [AIMessage("A")]}, "returned 'history' beside"),
        (lambda _: {"answer": "No.", "hits": [(Document("A"), 0.9)]}, "returned 'hits' beside"),
        (lambda _: {"output": "Done.", "tool_calls": [{"name": "rm"}]}, 'as "messages"'),
        (lambda _: pytest.fail("on purpose"), "on purpose"),
        (lambda asked: {"messages": [("user", asked)]}, "without a reply"),
        (lambda _: {"output": "x", "images": ["nowhere.png"]}, "is no case"),
        (lambda _: "x" * 10_000_001, "10 MB"),
        (ScriptedModel(AIMessage("A", response_metadata={"finish_reason": "length"})), "truncated"),
        (create_agent(ScriptedModel(calling("pause")), [pause]), "paused"),
    ],
)
def test_what_goes_wrong_is_that_cases_error_even_under_a_lenient_jury(task, words):
    judge = Fixed("P")
    results = evaluate(Jury([judge], on_error="pass"), QUESTIONS[:1], task=task)
    error = results[0].verdict.error
    assert (error.kind, results.errors, results.task_errors) == ("task_error", 1, 1)
    assert words in error.message
    assert not judge.seen
    assert results.meets(1) is None


def test_a_hung_task_times_out_and_the_others_go_on():
    async def task(question):
        return await (asyncio.Event().wait() if question == "b" else shout(question))

    results = evaluate(Equals(), QUESTIONS, task=task, task_timeout=1)
    assert [row.outcome for row in results] == ["pass", "error", "pass"]
    assert results[1].verdict.error.kind == "task_timeout"


def test_a_model_has_one_deadline_for_all_its_tries():
    model = ScriptedModel("A", delay=600)
    results = evaluate(Equals(), QUESTIONS, task=model, task_timeout=0.5)
    assert ({row.verdict.error.kind for row in results}, len(model.calls) <= 3) == (
        {"task_timeout"},
        True,
    )


def test_cases_that_could_not_be_compared_get_a_warning(caplog):
    evaluate(Equals(), QUESTIONS * 2, task=str.upper)
    assert "can't be compared with another" in caplog.text


def test_as_many_run_at_once_as_the_concurrency_and_no_more():
    together, at_work, most = threading.Barrier(3, timeout=60), set(), []

    def task(question):
        at_work.add(token := object())
        together.wait()
        most.append(len(at_work))
        together.wait()
        at_work.remove(token)
        return question.upper()

    assert evaluate(Equals(), QUESTIONS, task=task, trials=4, concurrency=3).passed == 12
    assert max(most) == 3


@pytest.mark.parametrize("run_id", [None, "nightly"])
@pytest.mark.parametrize("is_model", [False, True])
def test_a_new_run_reuses_no_output(tmp_path, run_id, is_model):
    numbers = count()

    def answer(_):
        return str(next(numbers))

    options = {"store": tmp_path / "runs.db", "run_id": run_id, "trials": 2}
    task = ScriptedModel(answer) if is_model else answer
    runs = [evaluate(Fixed("P"), QUESTIONS, task=task, **options) for _ in range(2)]
    assert len({row.case.output for results in runs for row in results}) == 12
    with Store(options["store"]) as store:
        assert len(store.runs()) == (1 if run_id else 2)


def test_a_resume_keeps_the_outputs_and_a_spent_budget_starts_no_task(tmp_path):
    asked, (judge, model) = [], scripted()

    def task(question):
        asked.append(question)
        return f"{question} {len(asked)}"

    options = {"store": tmp_path / "runs.db", "task": task, "concurrency": 1}
    first = evaluate(judge, QUESTIONS, max_calls=1, **options)
    assert ([row.outcome for row in first], asked) == (["pass", "not_run", "not_run"], ["a", "b"])
    for change in ({"task": str.upper}, {"task": str.upper, "on_change": "rejudge"}, {"trials": 2}):
        with pytest.raises(InputError, match="another task"):
            evaluate(judge, QUESTIONS, run_id=first.run_id, **options | change)
    second = evaluate(judge, QUESTIONS, run_id=first.run_id, **options)
    assert [row.case.output for row in second] == ["a 1", "b 2", "c 3"]
    assert (second.passed, len(model.calls)) == (3, 3)


def test_a_persons_answer_holds_for_the_output_that_they_saw(tmp_path):
    numbers, jury = count(), Cascade([HumanJudge()])
    options = {"store": tmp_path / "runs.db", "task": lambda _: str(next(numbers))}
    waiting = evaluate(jury, QUESTIONS[:1], **options)
    answers = {waiting.questions[0].id: {"passed": True}}
    with pytest.raises(InputError, match="pass the results' run_id"):
        evaluate(jury, QUESTIONS[:1], answers=answers, **options)
    assert evaluate(jury, QUESTIONS[:1], answers=answers, run_id="other", **options).waiting == 1
    resumed = evaluate(jury, QUESTIONS[:1], answers=answers, run_id=waiting.run_id, **options)
    assert (resumed[0].outcome, resumed[0].case.output) == ("pass", "0")


def test_the_budget_counts_a_task_that_is_a_model():
    model = ScriptedModel("A")
    results = evaluate(Contains("A"), QUESTIONS, task=model, max_calls=2, concurrency=1)
    assert (results.passed, results.not_run, results.spent.calls, len(model.calls)) == (2, 1, 2, 2)


def test_trials_are_rows_of_one_case_in_every_file(tmp_path):
    results = trials_of("PP", "FF", "PF", out=tmp_path / "r.jsonl")
    again = Results.read(tmp_path / "r.jsonl")
    assert [(row.id, row.trial) for row in again][:3] == [("c0", 1), ("c0", 2), ("c1", 1)]
    assert (again.total, again.trials, again.interval) == (6, 2, results.interval)
    assert list(again.to_pandas()["trial"]) == [1, 2] * 3
    results.save(tmp_path / "j.xml")
    assert 'name="c2 (trial 2)"' in (tmp_path / "j.xml").read_text()


def test_a_data_frames_index_is_repeated_for_each_trial():
    frame = pandas.DataFrame(QUESTIONS, index=[7, 8, 9])
    table = evaluate(Equals(), frame, task=str.upper, trials=2).to_pandas()
    assert list(table.index) == [7, 7, 8, 8, 9, 9]


@pytest.mark.parametrize(
    ("cases", "options", "words"),
    [
        (QUESTIONS, {"task": None, "trials": 2}, "Jury.repeat"),
        (QUESTIONS, {"trials": 0}, "from 1 to 100"),
        (QUESTIONS, {"task_timeout": 0}, "task_timeout"),
        (QUESTIONS, {"task": 7}, "can't be a task"),
        (QUESTIONS, {"columns": {"output": "expected"}}, "The task gives the output"),
        ([{"text": "Why?"}], {}, "--map input=NAME"),
        ([{"input": "Why?"}, {"input": " "}], {}, "Case 2: there is no input"),
        ([Case(output="So.")], {}, "no input"),
    ],
)
def test_bad_arguments_are_refused_before_the_task_runs(cases, options, words):
    asked = []
    with pytest.raises(InputError, match=words):
        evaluate(Equals(), cases, **{"task": asked.append} | options)
    assert not asked
