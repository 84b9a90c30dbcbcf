import asyncio
import random
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from jurygraph import Incomplete, Jury, LLMJudge, SetupError, Store, aevaluate, evaluate
from jurygraph.testing import ScriptedModel
from tests.runs import killed_run
from tests.servers import DROP, HANG, Fault


def test_twenty_kills_change_nothing_and_repeat_only_calls_in_flight(tmp_path):
    subprocess.run([sys.executable, killed_run.__file__], cwd=tmp_path, check=True, timeout=240)
    assert (tmp_path / "killed.jsonl").read_text() == (tmp_path / "unbroken.jsonl").read_text()
    assert len((tmp_path / "killed.jsonl").read_text().splitlines()) == len(killed_run.CASES)
    killed, unbroken = (
        (tmp_path / f"{n}.calls").read_text().split() for n in ("killed", "unbroken")
    )
    assert set(killed) == set(unbroken)
    assert len(killed) - len(unbroken) <= killed_run.KILLS * killed_run.CONCURRENCY


def test_no_fault_of_a_server_ever_passes_a_case(server):
    chance = random.Random(1)
    faults = [Fault(429), Fault(500), HANG, DROP, b"<html>pass</html>", '{"verdict": "pass', "ok!"]

    def reply(request):
        if chance.random() < 0.2:
            return chance.choice(faults)
        return {"reasoning": "", "verdict": "fail" if "bad" in str(request.body) else "pass"}

    server.script(reply)
    judge = LLMJudge("Good.", model=server.options("openai"), timeout=2, retries=1)
    cases = [{"output": f"bad {number}"} for number in range(50)]
    results = evaluate(Jury.repeat(judge, 3), cases, concurrency=12)
    assert (results.passed, results.failed + results.errors) == (0, 50)
    assert results.failed > 40
    assert results.judges["llm"].passed == 0
    named = {"rate_limit", "server", "timeout", "connection", "unreadable", "model"}
    assert set() < results.error_kinds.keys() <= named


def test_a_full_disk_stops_the_run_clearly_and_loses_nothing_stored(tmp_path, monkeypatch):
    connect = sqlite3.connect

    def cramped(*args, **options):
        connection = connect(*args, **options)
        connection.execute("PRAGMA max_page_count=30")  # SQLite then reports a full disk
        return connection

    model = ScriptedModel({"reasoning": "word " * 200, "verdict": "pass"})
    judge, path = LLMJudge("Good.", model=model), tmp_path / "runs.db"
    cases = [{"output": str(number)} for number in range(60)]
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", cramped)
        with pytest.raises(Incomplete, match=r"runs\.db failed: database or disk is full"):
            evaluate(judge, cases, store=path, concurrency=2)
    assert 2 < len(model.calls) < 60
    assert evaluate(judge, cases, store=path).passed == 60
    assert len(model.calls) <= 60 + 2


def test_two_processes_share_a_new_store(tmp_path):
    code = (
        "import sys; from jurygraph import *; from jurygraph.testing import ScriptedModel\n"
        "judge = LLMJudge(sys.argv[1], model=ScriptedModel('pass'))\n"
        "print(flush=True); input()\n"
        "print(evaluate(judge, [{'output': n} for n in range(100)], store='runs.db').passed)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    both = [subprocess.Popen([sys.executable, "-c", code, text], **pipes) for text in "ab"]
    for process in both:
        process.stdout.readline()
    for process in both:
        print(file=process.stdin, flush=True)
    assert [process.communicate(timeout=120)[0] for process in both] == ["100\n"] * 2
    with Store(Path(tmp_path, "runs.db")) as store:
        assert [run.status for run in store.runs()] == ["done"] * 2


def test_a_set_up_fault_stops_a_stored_vote_without_noise(tmp_path, caplog):
    def slow(case):
        time.sleep(0.3)
        return True

    jury = Jury([LLMJudge("Good.", model=ScriptedModel(SetupError("Bad key."))), slow])
    with pytest.raises(SetupError, match="Bad key"):
        jury.vote({"output": "x"}, store=tmp_path / "runs.db", run_id="r")
    assert caplog.records == []
    with Store(tmp_path / "runs.db") as store:
        assert store.run("r").status == "stopped"


def test_a_bad_key_waits_for_no_call_that_the_rate_limit_holds_back(server, tmp_path):
    server.script(Fault(401))
    judge = LLMJudge("Good.", model=server.options("openai"))
    cases = [{"output": "a"}, {"output": "b"}]
    run = aevaluate(judge, cases, store=tmp_path / "runs.db", requests_per_minute=0.01)
    with pytest.raises(SetupError, match="refused the API key"):
        asyncio.run(asyncio.wait_for(run, 60))
