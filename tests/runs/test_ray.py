import asyncio
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
import types
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import ConfigurableField
from langgraph.graph import StateGraph
from langgraph.store.memory import InMemoryStore

from jurygraph import (
    Cascade,
    Checklist,
    HumanJudge,
    InputError,
    Judgment,
    Jury,
    LLMJudge,
    SetupError,
    Store,
    evaluate,
    load,
)
from jurygraph.judges import ToolCalls
from jurygraph.testing import ScriptedModel
from tests.chats import BOOKING
from tests.pictures import base64, png
from tests.postgres import Postgres, free_port, sql
from tests.servers import Fault
from tests.votes import PASS

services = pytest.mark.services

CASES = [{"id": f"c{number}", "output": f"answer {number}."} for number in range(24)]
IDS = [case["id"] for case in CASES]
RAY = {"engine": "ray", "workers": 2, "concurrency": 4}
DEADLINE = 300


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="module")
def cluster():
    """A two-CPU Ray on loopback that this process is connected to, as if the user had done it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # those who join keep to loopback
        import ray

        from jurygraph.runs.ray import cluster

        cluster._connect("local", 2)
        try:
            yield ray.get_runtime_context().gcs_address
            assert ray.is_initialized()
        finally:
            cluster._shut_down()


def until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Gate:
    """Has the model server answer 8 requests, and hold the rest until it is opened."""

    def __init__(self, server):
        self.server, self.open = server, threading.Event()
        server.script(*[PASS] * 8, lambda _: self.open.wait(DEADLINE) and PASS)

    def wait(self, run, requests=12):
        """Until 4 are held. A case is kept before the next starts, so the first 8 are stored."""
        here = isinstance(run, Future)
        ended = run.done if here else lambda: run.poll() is not None
        until(lambda: len(self.server.requests) >= requests or ended())
        assert not ended(), run.result() if here else run.communicate()
        assert len(self.server.requests) == requests

    def check(self, repeats):
        """Every case was asked about, and only those that were held were asked about again."""
        asked = [json.dumps(request.body["messages"]) for request in self.server.requests]
        assert [Counter(asked)[stored] for stored in asked[:8]] == [1] * 8
        assert (len(set(asked)), len(asked)) == (24, 24 + repeats)


def with_pids(server, folder):
    def pid(case):
        Path(folder, f"{os.getpid()}.pid").touch()
        return True

    return Jury([pid, LLMJudge("Good.", model=server.options("ollama"))])


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"engine": "rey"}, "Did you mean 'ray'"),
        ({"workers": 2}, 'for the engine "ray"'),
        ({"ray_address": "auto"}, 'for the engine "ray"'),
        ({"engine": "ray", "workers": 0}, "workers must be"),
        ({"engine": "ray", "workers": 9}, "can't keep 9 workers busy"),
    ],
)
def test_senseless_engine_options_are_refused(options, says):
    with pytest.raises(InputError, match=says):
        evaluate(lambda case: True, CASES, **options)


@pytest.mark.parametrize(
    ("module", "options", "extra"),
    [
        ("ray", {"engine": "ray"}, "ray"),
        ("langgraph.store.postgres", {"store": "postgresql://127.0.0.1/x"}, "postgres"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, options, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SetupError, match=rf"pip install .*\[{extra}\]"):
        evaluate(lambda case: True, CASES, **options)


@services
def test_a_cluster_that_is_not_there_is_reported(cli):
    Path("checks.py").write_text("def fine(case): return True")
    Path("cases.json").write_text(json.dumps(CASES))
    address = f"127.0.0.1:{free_port()}"
    command = ["judge", "checks:fine", "cases.json", "--engine=ray", f"--ray-address={address}"]
    done = subprocess.run([sys.executable, "-m", "jurygraph", *command], capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")
    assert f"{address} can't be joined" in done.stderr.decode()


@services
def test_what_cannot_work_is_refused_before_any_call(cluster, server, tmp_path, monkeypatch):
    def refused(says, jury, **options):
        with pytest.raises(InputError, match=says):
            evaluate(jury, CASES, **RAY | options)

    judge = LLMJudge("Good.", model=server.options("ollama"))
    unsendable = Jury({"panel": Jury({"big": LLMJudge("Good.", model=server.chat("openai"))})})
    refused(r"'panel/big' can't be sent.*provider:name", unsendable)
    refused("can't share a store object", judge, store=InMemoryStore())
    refused("Use on_event", judge, config={"callbacks": [BaseCallbackHandler()]})
    refused("3 workers need a CPU each", judge, workers=3)
    refused("connected to another Ray", judge, ray_address=f"127.0.0.1:{free_port()}")
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "NodeManagerHostname": "other"}])
    refused(r"SQLite file.*postgresql://", judge, store=tmp_path / "runs.db")
    assert not server.requests


@services
def test_conversations_and_pictures_reach_the_workers_and_come_back_in_questions(cluster, server):
    cases = [{"messages": BOOKING, "images": [png(seed)]} for seed in range(3)]
    checklist = Checklist(["It fits."], model=server.options("ollama"))
    results = evaluate(Cascade([ToolCalls(["book"]), checklist, HumanJudge()]), cases, **RAY)
    sent = [request.body["messages"][-1]["images"] for request in server.requests]
    assert sorted(sent) == sorted([base64(png(seed))] for seed in range(3))
    assert [each.case.images[0].data for each in results.questions] == list(map(png, range(3)))


@services
def test_a_compiled_graph_rules_in_the_workers_as_it_does_here(cluster):
    graph = StateGraph(dict).add_node("rule", lambda case: {"verdict": "1" in case["output"]})
    jury = Jury([graph.set_entry_point("rule").compile()])
    there, here = evaluate(jury, CASES[:3], **RAY), evaluate(jury, CASES[:3])
    assert [row.outcome for row in there] == ["fail", "pass", "fail"]
    assert [row.verdict for row in there] == [row.verdict for row in here]


@services
def test_a_task_runs_in_the_workers_and_a_resume_keeps_its_outputs(cluster, server, tmp_path):
    def task(messages):
        return f"{os.getpid()} {time.time()}"

    questions = [{"id": name, "input": "What is it?", "images": [png()]} for name in "abc"]
    judge = LLMJudge("Good.", model=server.options("openai"))
    options = {"task": task, "trials": 2, "store": tmp_path / "runs.db", **RAY}
    first = evaluate(judge, questions, max_calls=2, **options)
    second = evaluate(judge, questions, run_id=first.run_id, **options)
    assert (first.passed, second.passed, len(server.requests)) == (2, 6, 6)
    assert {row.case.output for row in first if row.verdict} < {row.case.output for row in second}
    assert not any(row.case.output.startswith(f"{os.getpid()} ") for row in second)
    assert second[5].case.images[0].data == png()

    lock = threading.Lock()
    with pytest.raises(InputError, match="The task can't be sent"):
        evaluate(judge, questions, task=lambda _: str(lock), **RAY)


@services
def test_a_module_that_workers_lack_is_refused_before_any_call(cluster, monkeypatch):
    module = types.ModuleType("only_here")
    exec("def fine(case): return True", vars(module))
    monkeypatch.setitem(sys.modules, "only_here", module)
    events = []
    with pytest.raises(SetupError, match=r"No module named 'only_here'.*py_modules"):
        evaluate(module.fine, CASES, **RAY | {"workers": 1}, on_event=events.append)
    assert [event["event"] for event in events] == ["run_started"]


@services
def test_workers_keep_two_folders_modules_of_one_name_apart(cluster, tmp_path):
    for folder, passes in {"a": True, "b": False}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "twin_base.py").write_text(f"PASSES = {passes}")
        (tmp_path / folder / "twin.py").write_text(
            "import twin_base\ndef rule(case): return twin_base.PASSES"
        )
    seats = [{"type": "python", "function": f"{folder}/twin.py:rule"} for folder in "ab"]
    (tmp_path / "jury.json").write_text(json.dumps({"type": "jury", "judges": seats}))
    (row,) = evaluate(load(tmp_path / "jury.json"), CASES[:1], **RAY | {"workers": 1})
    assert [vote.status for vote in row.verdict.individual] == ["pass", "fail"]


@services
def test_a_bad_key_stops_the_run_as_it_does_without_ray(cluster, server, tmp_path):
    server.script(Fault(401))
    judge, messages = LLMJudge("Good.", model=server.options("ollama")), []
    for options in ({}, RAY | {"workers": 1}):
        with pytest.raises(SetupError) as stopped:
            evaluate(judge, CASES, store=tmp_path / "runs.db", **options)
        messages.append((type(stopped.value), str(stopped.value)))
    assert messages[0] == messages[1]
    with Store(tmp_path / "runs.db") as store:
        assert [run.status for run in store.runs()] == ["stopped"]


@services
def test_an_outage_stops_the_run_unless_there_is_a_backup(cluster, server):
    gone = Fault(429, headers={"Retry-After": 3600})  # the workers' clock is the real one
    server.script(lambda request: gone if request.provider == "openai" else PASS)
    primary, backup, cases = server.options("openai"), server.options("ollama"), CASES * 10
    results = evaluate(LLMJudge("Good.", model=primary), cases, **RAY)
    assert ("is down" in results.stopped, results.not_run > 200) == (True, True)
    assert evaluate(LLMJudge("Good.", model=[primary, backup]), cases, **RAY).passed == 240
    assert sum(request.provider == "openai" for request in server.requests) < 60


@services
def test_workers_share_one_order_one_rate_and_one_budget(cluster, tmp_path):
    async def slow_start(case):
        await asyncio.sleep(1 if case.id == "c0" else 0)
        return Judgment(status="pass", metadata={"pid": os.getpid()})

    def reply(_):
        return {"reasoning": str(time.time()), "verdict": "pass"}

    jury, events = Jury([slow_start, LLMJudge("Good.", model=ScriptedModel(reply))]), []

    def listen(event):
        events.append(event | {"time": time.time()})

    limits = {"store": tmp_path / "runs.db", "max_calls": 15, "requests_per_minute": 300}
    results = evaluate(jury, CASES, on_event=listen, **RAY, **limits)
    assert [row.id for row in results] == IDS
    assert (results.passed, results.not_run, results.spent.calls) == (15, 9, 15)
    assert sorted(e["case"] for e in events if e["event"] == "case_finished") == sorted(IDS)
    votes = [row.verdict.individual for row in results if row.verdict.passed]
    assert len({first.metadata["pid"] for first, _ in votes} - {os.getpid()}) == 2
    assert max(float(second.reasoning) for _, second in votes) - events[0]["time"] > 14 * 0.199
    rest = evaluate(jury, CASES, store=limits["store"])
    assert (rest.passed, rest.reused, rest.spent.calls) == (24, 15, 9)


@services
def test_a_killed_worker_is_replaced_within_the_same_budget(cluster, postgres, server, tmp_path):
    gate, jury, url = Gate(server), with_pids(server, tmp_path), postgres.new_database()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(evaluate, jury, CASES, store=url, max_calls=20, **RAY)
        try:
            gate.wait(run)
            os.kill(int(next(tmp_path.glob("*.pid")).stem), signal.SIGKILL)
            gate.wait(run, requests=14)  # its successor asks for its two cases
        finally:
            gate.open.set()
        assert (run.result(DEADLINE).passed, len(server.requests)) == (18, 20)
    results = evaluate(jury, CASES, store=url)
    assert ([row.id for row in results], results.passed) == (IDS, 24)
    gate.check(repeats=2)


@services
def test_a_restart_of_postgres_costs_no_call(cluster, postgres, server, tmp_path):
    gate, jury, url = Gate(server), with_pids(server, tmp_path), postgres.new_database()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(evaluate, jury, CASES, store=url, **RAY)
        try:
            gate.wait(run)
            with postgres.down():
                gate.open.set()
                time.sleep(1)
        finally:
            gate.open.set()
        results = run.result(DEADLINE)
    assert ([row.id for row in results], results.passed) == (IDS, 24)
    assert sql(url, "SELECT count(*) FROM store WHERE key LIKE 'result-%'") == [(24,)]
    gate.check(repeats=0)


@pytest.fixture
def driver():
    """Starts the command line. It and all in `driver.family` must end by themselves."""
    import psutil

    def start(*arguments, **environment):
        command = [sys.executable, "-m", "jurygraph", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = psutil.Popen(command, env=os.environ | environment, process_group=0, **pipes)
        start.family.append(process)
        return pipes_open.enter_context(process)

    def alive(member):
        with suppress(psutil.NoSuchProcess):
            return member.is_running() and member.status() != psutil.STATUS_ZOMBIE

    start.family = []
    with ExitStack() as pipes_open:
        yield start
        try:
            until(lambda: not any(map(alive, start.family)))  # one of Ray's agents takes a minute
        finally:
            for member in filter(alive, start.family):
                member.kill()


@services
def test_a_killed_driver_and_ctrl_c_leave_no_process_and_lose_no_answer(
    cluster, postgres, server, cli, tmp_path, driver
):
    gate, url = Gate(server), postgres.new_database()
    judges = [{"type": "llm", "criteria": "Good.", "model": server.options("ollama")}]
    judges.append({"type": "python", "function": "house:rules"})
    Path("panel").mkdir()
    Path("panel/house.py").write_text("def rules(case):\n    print('noise')\n    return True\n")
    Path("panel/jury.json").write_text(json.dumps({"type": "jury", "judges": judges}))
    Path("cases.json").write_text(json.dumps(CASES))
    command = ["judge", "panel/jury.json", "cases.json", "--engine=ray", "--workers=2", "--json"]
    command += ["--concurrency=4"]

    process = driver(*command, f"--store={url}", HOME=str(tmp_path))
    gate.wait(process)
    driver.family += process.children(recursive=True)
    sockets = [each for member in driver.family for each in member.net_connections()]
    ends = {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}
    assert {ip.removeprefix("::ffff:") for ip in ends} - {"::1"} == {"127.0.0.1"}
    assert not [each for each in driver.family if "dashboard.py" in str(each.cmdline())]
    (killed := process).kill()

    process = driver(*command, JURYGRAPH_STORE=url)
    gate.wait(process, requests=16)
    driver.family += process.children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does, to this driver's own group
    out, err = process.communicate(timeout=DEADLINE)
    assert (process.returncode, out) == (3, ""), err
    assert re.fullmatch(r"Columns: .*\nGoing on with .*\n(\d+/24: .*\n)*Stopped\. .*\n", err)

    gate.open.set()
    hint = shlex.split(err.partition("To go on: jurygraph ")[2])
    process = driver(*hint, "--json", JURYGRAPH_STORE=url, RAY_ADDRESS=cluster)
    out, err = process.communicate(timeout=DEADLINE)
    assert process.returncode == 0, err
    printed = json.loads(out)
    assert ([row["id"] for row in printed["results"]], printed["summary"]["passed"]) == (IDS, 24)
    gate.check(repeats=8)
    assert killed.communicate(timeout=DEADLINE)[0] == ""


@services
def test_workers_run_code_again_and_ask_the_model_that_the_config_chooses(cluster, tmp_path):
    (state := tmp_path / "state.txt").write_text("sound")
    strict = ScriptedModel("fail", model_name="strict")
    model = ScriptedModel(PASS).configurable_alternatives(
        ConfigurableField(id="llm"), strict=strict
    )
    jury = Cascade([lambda case: state.read_text() == "sound", LLMJudge("Good.", model=model)])
    options = {"store": tmp_path / "runs.db", **RAY}
    assert evaluate(jury, CASES[:4], {"configurable": {"llm": "strict"}}, **options).failed == 4
    assert evaluate(jury, CASES[:4], max_calls=2, **options).passed == 2
    state.write_text("broken")
    assert evaluate(jury, CASES[:4], **options).failed == 4


@services
@pytest.mark.usefixtures("cluster")
def test_a_second_opinion_keeps_its_rule_in_the_workers(server, tmp_path):
    server.script(lambda request: {"score": 5 if "answer 0." in str(request.body) else 3})
    models = [server.options("ollama", name) for name in ("one", "other")]
    jury = Jury.second_opinion("Good.", models=models)
    results = evaluate(jury, CASES[:4], store=tmp_path / "runs.db", **RAY)
    assert (results.passed, results.failed, len(server.requests)) == (1, 3, 7)
