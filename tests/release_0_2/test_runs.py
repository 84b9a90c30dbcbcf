"""The runs and threads that release 0.2 stored go on, and repeat nothing."""

from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from jurygraph import Picked, Results, Store, Verdict, evaluate
from tests.release_0_2 import jobs
from tests.release_0_2.jobs import RAN
from tests.release_0_2.seats import own_seats

each_answer = pytest.mark.parametrize("answer", ["pass", "fail"])


@pytest.fixture
def store():
    with Store("store.db") as opened:
        yield opened


def answers(run, answer):
    return {question.id: answer for question in run.questions}


def resume_thread(name, models, answer):
    with SqliteSaver.from_conn_string("threads.db") as saver:
        app = jobs.threads(models, saver)[name]
        waiting = {each.id: answer for each in app.get_state(jobs.thread(name)).interrupts}
        return app.invoke(Command(resume=waiting), jobs.thread(name))


@pytest.mark.parametrize(
    ("run_id", "key", "kind"), [("voted", "verdict", Verdict), ("picked", "picked", Picked)]
)
def test_a_finished_runs_result_opens_whole(run_id, key, kind, store):
    stored = store.run(run_id).result[key]
    assert kind.of(stored).passed
    assert jobs.lost(stored, kind.of(stored).to_dict()) == []


def test_a_finished_run_of_a_task_gives_its_results_again(cli):
    assert cli("show", "trials", "--store", "store.db", "--out", "again.jsonl")[0] == 0
    assert list(Results.read("again.jsonl")) == list(Results.read("results.jsonl"))


def test_a_new_run_reuses_answers_about_a_picture_and_a_backups_answer(models, store):
    verdict = jobs.panel(models).vote(jobs.CASE, store=store)
    assert jobs.lost(store.run("voted").result["verdict"], verdict.to_dict()) == []
    assert (models.calls, RAN) == ({}, ["build"])


@each_answer
def test_a_paused_vote_goes_on_with_its_picture(answer, models, store):
    run = store.run("vote")
    assert run.questions[0].case.images[0].data == jobs.PICTURE
    verdict = jobs.gate(models).resume("vote", answers(run, answer), store=store)
    assert (verdict.status, models.calls, RAN) == (answer, {}, [])


@pytest.mark.parametrize("answer", [True, False])
def test_a_users_graph_that_paused_in_its_seat_goes_on(answer, models, store):
    verdict = own_seats(models).resume("seats", answers(store.run("seats"), answer), store=store)
    assert (verdict.passed, verdict.decided_by, models.calls) == (answer, "graph", {})


def test_a_paused_pick_goes_on(models, store):
    picked = jobs.desk(models).resume("pick", answers(store.run("pick"), "pass"), store=store)
    assert (picked.best, len(picked.verdicts), models.calls, RAN) == ("In Oslo.", 3, {}, [])


@pytest.mark.parametrize(("answer", "delivered"), [("pass", "In Oslo."), ("fail", "Withheld.")])
def test_a_review_that_paused_on_its_revision_goes_on(answer, delivered, models, store):
    given = answers(store.run("review"), answer)
    reviewed = jobs.review(models).resume("review", given, store=store)
    assert (reviewed.answer, len(reviewed.rounds), models.calls, RAN) == (delivered, 2, {}, [])


def test_a_waiting_run_of_a_task_keeps_its_outputs_and_their_pictures(models, store):
    options = {"task": jobs.app, "trials": 2, "store": store, "run_id": "task"}
    waiting = evaluate(jobs.desk(models), jobs.QUESTIONS, **options)
    assert [len(question.case.images) for question in waiting.questions] == [2, 2]
    done = evaluate(jobs.desk(models), jobs.QUESTIONS, answers=answers(waiting, True), **options)
    assert (done.passed, done.failed, models.calls, RAN) == (2, 2, {}, [])


def test_a_persons_answer_holds_for_the_files_that_it_was_about(models, store):
    def outcomes(**options):
        results = evaluate(jobs.desk(models), jobs.IN_PROJECT, store=store, **options)
        return [row.outcome for row in results]

    assert (outcomes(run_id="files"), RAN) == (["fail", "waiting"], [])
    assert outcomes() == ["fail", "waiting"]
    Path("project/unseen.py").touch()
    assert (outcomes(), models.calls) == (["waiting", "waiting"], {})


def test_the_command_line_resumes_a_run_with_its_options(cli):
    with Store("command.db") as store:
        (run,) = store.runs(status="paused")
    code, out, _ = cli("resume", run.id, "--store", "command.db", stdin="fail\n\n")
    assert (code, "By language" in out) == (0, True)
    assert [row.outcome for row in Results.read("out.jsonl")] == ["fail", "fail"]
    assert not Path("asked.txt").exists()


@each_answer
@pytest.mark.parametrize("name", ["picture", "workspace"])
def test_a_jury_in_a_users_thread_goes_on(name, answer, models):
    state = resume_thread(name, models, answer)
    assert (state["verdict"]["status"], models.calls, RAN) == (answer, {}, [])


def test_a_users_thread_still_notices_changed_files(models):
    Path("project/unseen.py").touch()
    assert "__interrupt__" in resume_thread("workspace", models, "pass")


def test_a_pick_in_a_users_thread_goes_on(models):
    picked = Picked.of(resume_thread("pick", models, "pass")["picked"])
    assert (picked.best, models.calls, RAN) == ("In Oslo.", {}, [])


@pytest.mark.parametrize(("answer", "delivered"), [("pass", "In Oslo."), ("fail", "Withheld.")])
def test_an_agents_turn_that_paused_on_its_revision_goes_on(answer, delivered, models):
    state = resume_thread("middleware", models, answer)
    assert [message.text for message in state["messages"]] == ["Where?", delivered]
    assert (len(state["reviewed"]["rounds"]), models.calls, RAN) == (2, {}, [])


@pytest.mark.parametrize(("answer", "ran"), [("pass", ["refund"]), ("fail", [])])
def test_a_guarded_call_runs_only_if_the_person_passes_it(answer, ran, models):
    models.agent.replies = ["Done."]
    state = resume_thread("guard", models, answer)
    assert (state["messages"][-1].text, models.calls, RAN) == ("Done.", {"agent": 1}, ran)
