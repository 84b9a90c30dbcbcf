import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from langgraph.store.memory import InMemoryStore

from jurygraph import (
    Cascade,
    Deliberation,
    HumanJudge,
    InputError,
    Jury,
    LLMJudge,
    Paused,
    Stage,
    Store,
    evaluate,
    load,
)
from jurygraph.analysis.topology import shape
from jurygraph.testing import ScriptedModel
from jurygraph.voting import AtLeast, WeightedAverage
from tests.servers import DROP, Fault
from tests.votes import CASE, PASS, Fixed, Hung, run, seats


def statuses(verdict):
    return {"/".join(path): vote.status for path, vote in verdict.walk()}


def once(event):
    return lambda case: event.wait(30)


def test_a_race_cancels_and_skips_the_seats_that_can_change_nothing(way):
    inner, started = Hung(), threading.Event()
    slow = Jury([inner, lambda case: started.set() is None], strategy="all_must_pass")
    jury = Jury({"a": once(started), "b": once(started), "slow": slow}, early_stop="race")
    verdict = run(way, jury, "vote", CASE)
    assert (verdict.status, verdict.skipped, verdict.degraded) == ("pass", ["slow"], False)
    assert inner.cancelled.wait(30)


def test_a_race_leaves_a_blocking_function_and_a_deliberation_behind(way):
    never = threading.Event()
    deliberation = Deliberation(ScriptedModel(delay=20)).as_judge("Right.")
    judges = {"a": Fixed("F"), "blocks": once(never), "talks": deliberation}
    verdict = run(way, Jury(judges, strategy="all_must_pass", early_stop="race"), "vote", CASE)
    never.set()
    assert (verdict.status, verdict.skipped) == ("fail", ["blocks", "talks"])


def test_a_race_waits_for_a_veto():
    jury = Jury(seats("P P") | {"veto": Hung()}, veto=["veto"], early_stop="race", timeout=1)
    assert jury.vote(CASE).status == "error"


class Line:
    """A reply that never comes. It notes when the client calls, and when it hangs up."""

    def __init__(self, server):
        self.server, self.asked, self.hung_up = server, threading.Event(), threading.Event()
        server.script(self)

    def __call__(self, request):
        self.asked.set()
        if not self.server.connections[-1].recv(1):
            self.hung_up.set()
        return DROP


@pytest.mark.parametrize("ended_by", ["race", "timeout"])
def test_a_cancelled_call_is_hung_up_on(server, provider, way, ended_by):
    line, slow = Line(server), LLMJudge("Right.", model=server.options(provider))
    if ended_by == "race":
        jury = Jury([slow, once(line.asked)], strategy=AtLeast(1), early_stop="race")
    else:
        jury = Jury([slow], timeout=0.5)
    while not line.asked.is_set():  # to load the client may take a whole timeout
        run(way, jury, "vote", CASE)
    assert line.hung_up.wait(30)


def test_a_sync_call_of_the_users_own_client_ends_with_the_timeout(server, provider):
    line, jury = Line(server), Jury([LLMJudge("Right.", model=server.chat(provider))], timeout=0.5)
    while not line.asked.is_set():
        assert jury.vote(CASE).error.kind == "timeout"
    assert line.hung_up.wait(30)


def test_a_person_is_asked_only_if_the_others_leave_the_race_open(way):
    def jury(votes):
        return Jury(seats(votes) | {"person": HumanJudge()}, early_stop="race")

    assert run(way, jury("P P"), "vote", CASE).skipped == ["person"]
    with pytest.raises(Paused):
        run(way, jury("P F"), "vote", CASE, {"max_concurrency": 1})


def test_a_resumed_race_counts_the_votes_from_before_the_pause(way):
    store = InMemoryStore()
    jury = Jury({"a": Fixed("P"), "b": HumanJudge(), "c": HumanJudge()}, early_stop="race")
    with pytest.raises(Paused) as paused:
        run(way, jury, "vote", CASE, store=store, run_id="r")
    verdict = run(way, jury, "resume", "r", {paused.value.questions[0].id: True}, store=store)
    assert (verdict.status, verdict.skipped, len(jury.seats["a"].seen)) == ("pass", ["c"], 1)


KILLED = """
import sys, time
from pathlib import Path
from jurygraph import Jury, Store

def seat(name):
    def judge(case):
        with open("asked", "a") as log:
            log.write(name)
        if name == "c" or (name == "b" and sys.argv[1] == "first"):
            time.sleep(600)
        return True
    return judge

jury = Jury({"a": seat("a"), "b": seat("b"), "in": Jury([seat("c")])}, early_stop="race")
verdict = jury.vote({"output": "x"}, store="runs.db", run_id="r")
print(verdict.status, *verdict.skipped)
"""


def test_a_race_resumes_after_it_is_killed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app.py").write_text(KILLED)
    with Store("runs.db") as store, subprocess.Popen([sys.executable, "app.py", "first"]) as first:
        thread, writes = {"configurable": {"thread_id": "r", "checkpoint_ns": ""}}, []
        while "votes" not in writes or "verdict" in writes:
            assert first.poll() is None
            saved = store.checkpointer.get_tuple(thread)
            writes = [key for _, key, _ in saved.pending_writes] if saved else []
        os.kill(first.pid, signal.SIGKILL)
    printed = subprocess.check_output([sys.executable, "app.py", "again"], text=True, timeout=120)
    assert (printed, Path("asked").read_text().count("a")) == ("pass in\n", 1)


def test_at_the_timeout_every_level_counts_those_who_have_voted(way):
    checks = Jury({"no": Fixed("F"), "hung": Hung()}, strategy="all_must_pass")
    stages = Cascade(
        {
            "first": Stage(Hung(), stop_on="pass"),
            "later": LLMJudge("Right.", model=(later := ScriptedModel())),
        }
    )
    talks = Deliberation(ScriptedModel(delay=20)).as_judge("Right.")
    jury = Jury({"checks": checks, "stages": stages, "talks": talks}, timeout=1)
    verdict = run(way, jury, "vote", CASE)
    assert statuses(verdict) == {
        **dict.fromkeys(["", "checks/hung", "stages", "stages/first", "stages/later"], "error"),
        "checks": "fail",
        "checks/no": "fail",
        "talks": "error",
    }
    assert (verdict.error.kind, later.calls) == ("timeout", [])


def test_the_timeout_covers_retries(server, way):
    server.script(
        Fault(503, headers={"retry-after": "50"})
    )  # a fifth of a second, by the test's clock
    judge = LLMJudge("Right.", model=server.chat("openai"))
    assert run(way, Cascade([judge], timeout=0.3), "vote", CASE).error.kind == "timeout"


def test_a_pass_that_comes_after_the_cancellation_counts_for_nothing(way):
    async def stubborn(case):
        try:
            await Hung().assess(case)
        except BaseException:
            return True

    assert run(way, Jury([stubborn], timeout=0.2), "vote", CASE).status == "error"


@pytest.fixture
def behind_a_slow_model(monkeypatch):
    monkeypatch.setattr("jurygraph.juries.asking._GRACE", 30)
    slow = LLMJudge("Right.", model=ScriptedModel(delay=20))
    return lambda check: Cascade([Stage(slow, stop_on="sure"), check], timeout=0.2)


@pytest.mark.parametrize(
    ("check", "status"),
    [
        (Fixed("P"), "error"),
        (Fixed("A"), "error"),
        (Fixed("F"), "fail"),
        (Jury([Fixed(".4")], strategy=WeightedAverage(threshold=0.3)), "error"),
        (Jury(seats(".6 .1"), strategy="weighted_average"), "fail"),
        (Jury(seats("A P F"), on_error="pass"), "fail"),
        (Jury([Cascade(seats("P P")), Fixed("F")]), "fail"),
    ],
)
def test_a_check_reached_as_the_time_ends_can_only_object(way, behind_a_slow_model, check, status):
    assert run(way, behind_a_slow_model(check), "vote", CASE).status == status


def test_a_late_pass_switches_off_no_check_behind_it(way, behind_a_slow_model):
    jury = Cascade([Stage(behind_a_slow_model(Fixed("P")), stop_on="sure"), Fixed("F")])
    assert run(way, jury, "vote", CASE).status == "fail"


def test_a_late_check_passes_behind_a_gate_that_did_without_its_slow_seat(way, behind_a_slow_model):
    gate = Jury([*seats("P P").values(), LLMJudge("Right.", model=ScriptedModel(delay=20))])
    assert run(way, Cascade([gate, Fixed("P")], timeout=0.5), "vote", CASE).passed


@pytest.mark.parametrize(
    ("stage", "answer", "status"),
    [
        (Cascade([Fixed("P"), HumanJudge()]), True, "pass"),
        (Jury([Fixed("P"), HumanJudge()], strategy=AtLeast(1)), False, "error"),
    ],
)
def test_beside_a_late_check_only_the_person_can_pass(behind_a_slow_model, stage, answer, status):
    jury, store = behind_a_slow_model(stage), InMemoryStore()
    with pytest.raises(Paused) as paused:
        jury.vote(CASE, store=store, run_id="r")
    assert jury.resume("r", {paused.value.questions[0].id: answer}, store=store).status == status


def test_a_person_is_asked_and_heard_whatever_the_time(way):
    store, jury = (
        InMemoryStore(),
        Cascade([Stage(Hung(), stop_on="sure"), HumanJudge()], timeout=0.1),
    )
    with pytest.raises(Paused) as paused:
        run(way, jury, "vote", CASE, store=store, run_id="r")
    assert run(way, jury, "resume", "r", {paused.value.questions[0].id: True}, store=store).passed


def test_in_a_data_set_no_time_is_lost_waiting_for_other_cases():
    events, jury = [], Jury.repeat(LLMJudge("Right.", model=ScriptedModel(PASS)), 3, timeout=60)
    assert evaluate(jury, [CASE] * 4, concurrency=4, on_event=events.append).passed == 4
    steps = [{"judge_started": 1, "judge_finished": -1}.get(each["event"], 0) for each in events]
    assert max(sum(steps[:end]) for end in range(len(steps))) == 3


def test_in_a_data_set_a_race_leaves_no_thread_behind():
    at_work, most = set(), []

    def slow(case):
        at_work.add(case.id)
        most.append(len(at_work))
        time.sleep(0.05)
        at_work.remove(case.id)
        return True

    jury = Jury([slow, Fixed("P")], strategy=AtLeast(1), early_stop="race")
    evaluate(jury, [CASE | {"id": number} for number in range(12)], concurrency=2)
    assert max(most) <= 2


def test_a_jury_file_can_race_and_its_plan_counts_every_call(tmp_path):
    (file := tmp_path / "jury.yaml").write_text(
        "{type: repeat, times: 3, early_stop: race, timeout: 2, "
        "judge: {type: llm, criteria: It is right., model: 'openai:m'}}"
    )
    plan = shape(load(file))
    assert (plan["early_stop"], plan["calls"]) == ("race", {"fewest": 3, "most": 3})


def test_a_timeout_is_no_change_to_a_jury():
    assert Jury(seats("P"), timeout=1).fingerprint() == Jury(seats("P")).fingerprint()


@pytest.mark.parametrize(
    "options", [{"early_stop": "Race"}, {"timeout": 0}, {"early_stop": "race", "strategy": all}]
)
def test_what_cannot_work_is_refused(options):
    with pytest.raises(InputError, match=r"early_stop|timeout"):
        Jury(seats("P"), **options)
