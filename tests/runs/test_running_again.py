"""Code runs again, unless its run is resumed by its id."""

import sys
from itertools import count
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from jurygraph import AgentJudge, Cascade, HumanJudge, InputError, Jury, Paused, evaluate, load
from jurygraph.judges import FunctionJudge
from jurygraph.testing import ScriptedModel
from tests.servers import Fault
from tests.votes import CASE, PASS, scripted

CASES = [{"id": name, "output": name, "workspace": "project"} for name in "ab"]


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("project").mkdir()
    (file := Path("project/state.txt")).write_text("sound")
    return file


def judge_all(jury, **options):
    return evaluate(jury, CASES, store="runs.db", concurrency=1, **options)


@pytest.mark.parametrize("stopped_by", ["budget", "key"])
def test_the_same_command_does_not_pass_a_workspace_that_broke(cli, server, state, stopped_by):
    check = [sys.executable, "-c", "assert open('state.txt').read() == 'sound'"]
    model = server.options("openai")
    Path("jury.yaml").write_text(
        f"type: cascade\nstages:\n- {{type: command, command: {check}}}\n"
        f"- {{type: llm, criteria: Fine., model: {model}}}\n"
    )
    Path("cases.csv").write_text("output,workspace\nDone.,project\n")
    command = ["judge", "jury.yaml", "cases.csv", "--min-pass-rate", 1]
    if stopped_by == "key":
        server.script(Fault(401), PASS)
    assert cli(*command, *(["--max-calls", 0] if stopped_by == "budget" else []))[0] in (2, 3)
    state.write_text("broken")
    assert cli(*command)[0] == 1


def test_a_closures_list_may_change_between_two_calls():
    banned = []
    jury = Cascade([lambda case: case.output not in banned, scripted()[0]])
    assert judge_all(jury, max_calls=1).passed == 1
    banned.append("a")
    assert [row.outcome for row in judge_all(jury, max_calls=0)] == ["fail", "not_run"]


def test_a_resume_keeps_what_code_said_in_the_latest_attempt(state):
    jury = Cascade([lambda case: state.read_text() == "sound", scripted()[0]])
    judge_all(jury, max_calls=0)
    state.write_text("broken")

    def stop(event):
        if event["event"] == "run_started":
            started.append(event["run_id"])
            raise InputError("Stopped.")

    started = []
    with pytest.raises(InputError, match="Stopped"):
        judge_all(jury, on_event=stop)
    assert judge_all(jury, run_id=started[0]).failed == 2


@pytest.mark.parametrize(("now", "outcome", "calls"), [("sound", "pass", 4), ("broken", "fail", 5)])
def test_an_agents_tools_run_again_and_the_same_transcript_is_free(state, now, outcome, calls):
    def reply(sent):
        call = {"name": "read_file", "args": {"path": "state.txt"}, "id": "1"}
        if isinstance(sent[-1], ToolMessage):
            call |= {"name": "judge_verdict", "args": {"approved": "sound" in sent[-1].text}}
        return AIMessage("", tool_calls=[call])

    model = ScriptedModel(reply)
    assert judge_all(AgentJudge("True.", model=model), max_calls=2).passed == 1
    state.write_text(now)
    assert [row.outcome for row in judge_all(AgentJudge("True.", model=model))] == [outcome] * 2
    assert len(model.calls) == calls


def test_a_persons_answer_holds_for_the_files_that_were_there(state):
    answers = {question.id: True for question in judge_all(HumanJudge()).questions}
    assert judge_all(HumanJudge(), answers=answers).passed == 2
    Path("project/__pycache__").mkdir()
    Path("project/__pycache__/state.pyc").write_text("")
    assert judge_all(HumanJudge()).passed == 2
    state.write_text("broken")
    again = {question.id: False for question in judge_all(HumanJudge(), answers=answers).questions}
    assert judge_all(HumanJudge(), answers=again).failed == 2


@pytest.mark.parametrize("runs_between", [0, 1])
def test_an_answer_is_not_for_files_that_changed_since_the_question(state, caplog, runs_between):
    answers = {question.id: True for question in judge_all(HumanJudge()).questions}
    state.write_text("broken")
    for _ in range(runs_between):
        judge_all(HumanJudge())
    assert judge_all(HumanJudge(), answers=answers).waiting == 2
    assert "'state.txt' in project has changed" in caplog.text


def test_a_resume_does_not_carry_an_answer_over_to_other_files(state):
    asked = judge_all(HumanJudge())
    state.write_text("broken")
    answers = {question.id: True for question in asked.questions}
    assert judge_all(HumanJudge(), run_id=asked.run_id, answers=answers).passed == 2
    assert judge_all(HumanJudge()).waiting == 2
    state.write_text("sound")
    assert judge_all(HumanJudge()).passed == 2


def test_a_question_that_a_resume_asks_is_about_the_files_as_they_are_then(state):
    jury = Cascade([scripted(PASS)[0], HumanJudge()])
    state.write_text("broken")
    stopped = judge_all(jury, max_calls=0)
    state.write_text("sound")
    answers = {question.id: True for question in judge_all(jury, run_id=stopped.run_id).questions}
    assert judge_all(jury, run_id=stopped.run_id, answers=answers).passed == 2
    assert judge_all(jury).passed == 2
    state.write_text("broken")
    assert judge_all(jury).waiting == 2


def test_a_file_saved_during_a_run_is_not_taken_for_the_judges(state):
    jury = Cascade([lambda case: True, HumanJudge()])
    answers = {question.id: True for question in judge_all(jury).questions}

    def save(event):
        if event["event"] == "case_finished":
            state.write_text("broken")

    assert judge_all(jury, answers=answers, on_event=save).passed == 2
    assert judge_all(jury).waiting == 2


@pytest.mark.parametrize("report", ["junit.xml", "junit-{}.xml"])
@pytest.mark.parametrize(("order", "runs"), [("at", 2), ("ta", 2), ("tab", 3), ("atb", 5)])
def test_a_report_asks_nobody_without_end(order, runs, report):
    builds, answers = count(), {}
    seats = {"a": HumanJudge(), "b": HumanJudge()}
    seats["t"] = lambda case: (
        Path("project", report.format(at := next(builds))).write_text(f"{at}") > 0
    )
    for _ in range(runs):
        results = judge_all(Cascade({name: seats[name] for name in order}), answers=answers)
        answers = {question.id: True for question in results.questions}
    assert results.passed == 2


def test_what_builds_and_the_run_itself_write_drops_no_answer():
    builds, report = count(), Path("project/junit.xml")
    jury = Cascade([lambda case: report.write_text(str(next(builds))) > 0, HumanJudge()])
    out = "project/results.jsonl"
    for question in judge_all(jury, out=out).questions:
        judge_all(jury, answers={question.id: True}, out=out)
    assert judge_all(jury, out=out).passed == 2


def test_an_edit_does_not_hide_behind_a_judge_that_formats_the_file(state):
    jury = Cascade([lambda case: state.write_text(state.read_text().upper()) > 0, HumanJudge()])
    answers = {question.id: True for question in judge_all(jury).questions}
    assert judge_all(jury, answers=answers).passed == 2
    state.write_text("broken")
    assert judge_all(jury).waiting == 2


def test_a_version_says_what_counts_as_a_change():
    def gate(function, version):
        return Cascade({"code": FunctionJudge(function, version=version), "person": HumanJudge()})

    with pytest.raises(Paused) as paused:
        gate(bool, 1).vote(CASE, store="runs.db", run_id="r")
    answers = {paused.value.questions[0].id: True}
    with pytest.raises(InputError, match="version was '1' and is now '2'"):
        gate(bool, 2).resume("r", answers, store="runs.db")
    assert gate(lambda case: True, "1").resume("r", answers, store="runs.db").passed


def test_a_jury_file_takes_a_version():
    Path("jury.yaml").write_text("type: python\nfunction: operator:truth\nversion: 3\n")
    (judge,) = Jury([load("jury.yaml")]).seats.values()
    assert "'version': '3'" in str(judge.settings())


def test_a_judges_own_jury_judges_every_case_that_it_is_given():
    inner = Jury([lambda case: case.output == "good"])

    def every_word(case):
        return all(inner.vote({"output": word}).passed for word in case.output.split())

    assert evaluate(every_word, [{"output": "good bad"}], store="runs.db").failed == 1


def test_a_judges_own_jury_judges_anew_when_it_is_asked_again(state):
    inner = Jury([lambda case: state.read_text() == "sound"])

    def after_a_change(case):
        assert inner.vote(case).passed
        state.write_text("broken")
        return inner.vote(case).passed

    assert evaluate(after_a_change, [CASE], store="runs.db").failed == 1
