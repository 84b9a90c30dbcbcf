import asyncio
import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.store.memory import InMemoryStore

from jurygraph import Cascade, HumanJudge, InputError, Jury, LLMJudge, Paused, SetupError, Store
from jurygraph.testing import ScriptedModel
from tests.servers import Server
from tests.votes import CASE, FAIL, PASS, Fixed, run, scripted


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


def test_samples_and_twin_seats_each_have_their_own_stored_answer(path, way):
    judge, model = scripted(PASS, FAIL, FAIL, PASS)
    jury = Jury([Jury.repeat(judge, 3), judge])
    first, second = (run(way, jury, "vote", CASE, store=path) for _ in range(2))
    assert first == second
    assert len(model.calls) == first.usage.calls == 4


def test_new_names_rules_thresholds_and_labels_cost_no_call(path):
    model = ScriptedModel({"score": 4})
    before, after = (LLMJudge("Right.", model=model, scale=(1, 5), threshold=t) for t in (0.5, 1))
    assert Jury({"old": before}).vote(CASE, store=path).passed
    moved = Cascade([Fixed("P"), Jury({"new": after}, weights={"new": 2})])
    assert moved.vote(CASE | {"label": "fail"}, store=path).status == "fail"
    assert len(model.calls) == 1


def test_any_change_to_the_request_is_asked_anew(server, provider):
    def ask(criteria="Right.", case=CASE, **options):
        judge = LLMJudge(criteria, model=server.chat(provider, **options))
        assert Jury([judge]).vote(case, store=store).passed
        return len(server.requests)

    store = InMemoryStore()
    harmless = {"keep_alive": 5} if provider == "ollama" else {"api_key": "other", "timeout": 9}
    assert [ask(), ask(**harmless)] == [1, 1]
    changed = [ask("Polite."), ask(case={"output": "Lyon"}), ask(name="b"), ask(temperature=1)]
    assert changed == [2, 3, 4, 5]
    with Server() as other:
        ask(base_url=other.options(provider)["base_url"])
        assert len(other.requests) == 1


def test_an_endpoint_from_the_environment_is_part_of_the_request(provider, monkeypatch):
    store = InMemoryStore()
    with Server() as first, Server() as second:
        for server in (first, second):
            for name, value in server.environment.items():
                monkeypatch.setenv(name, value)
            Jury([LLMJudge("Right.", model=f"{provider}:test-model")]).vote(CASE, store=store)
            assert len(server.requests) == 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model.with_retry(),
        lambda model: model.with_fallbacks([ScriptedModel()]),
        lambda model: RunnableLambda(list) | model,
    ],
    ids=["with_retry", "with_fallbacks", "pipe"],
)
def test_wrapped_models_are_told_apart(wrap, path):
    def vote(reply, name):
        judge = LLMJudge("Right.", model=wrap(ScriptedModel(reply, model_name=name)))
        return Jury([judge]).vote(CASE, store=path).status

    assert [vote(PASS, "a"), vote(FAIL, "b"), vote(FAIL, "a")] == ["pass", "fail", "pass"]


def test_an_error_is_tried_again_and_a_finished_run_is_handed_back(path, way):
    (steady, paid), (flaky, _) = scripted(criteria="Polite."), scripted(ValueError(), PASS)
    check = Fixed("P")
    jury = Cascade([steady, flaky, check])
    statuses = [run(way, jury, "vote", CASE, store=path, run_id="r").status for _ in range(3)]
    assert (statuses, len(paid.calls), len(check.seen)) == (["error", "pass", "pass"], 1, 1)


def test_a_judge_that_runs_code_is_asked_again_in_a_new_run(path):
    inner, model = scripted()
    jury = Jury([lambda case: inner.vote(case)])
    for _ in range(2):
        jury.vote(CASE, store=path)
    assert len(model.calls) == 2


def test_a_set_up_fault_starts_no_new_call_and_loses_none_under_way(path, way):
    model, faults = ScriptedModel(PASS, delay=0.3), [SetupError("The key is wrong.")]

    async def late(case):
        while not model.calls:
            await asyncio.sleep(0.001)
        if faults:
            raise faults.pop()
        return True

    judge = LLMJudge("Right.", model=model)
    jury = Jury([Cascade([judge, judge]), late])
    with pytest.raises(SetupError, match=r"^Judge 'late': The key is wrong(.|\n)*'r'"):
        run(way, jury, "vote", CASE, store=path, run_id="r")
    assert len(model.calls) == 1
    model.delay = 0
    assert run(way, jury, "vote", CASE, store=path, run_id="r").passed
    assert len(model.calls) == 2


def test_a_run_is_not_resumed_under_a_changed_jury_or_case(path):
    jury = Jury({"a": Fixed("P"), "ann": HumanJudge()})
    with pytest.raises(Paused) as paused:
        jury.vote(CASE, store=path, run_id="r")
    answers = {paused.value.questions[0].id: True}
    for changed, message in [
        (Jury({"a": Fixed("F"), "ann": HumanJudge()}), "judges.a.says was 'P' and is now 'F'"),
        (Jury({"a": Fixed("P"), "bob": HumanJudge()}), "judges.ann was removed"),
        (Jury(jury.seats, weights={"a": 2}), "weights.a"),
    ]:
        with pytest.raises(InputError, match=message):
            changed.resume("r", answers, store=path)
    with pytest.raises(InputError, match=r"case\.output was 'Paris'"):
        jury.vote({"output": "Lyon"}, store=path, run_id="r")
    assert jury.resume("r", answers, store=path).passed


def test_runs_are_listed_and_deleted_and_their_answers_stay(path):
    judge, model = scripted()
    with Store(path) as store:
        Jury([judge]).vote(CASE, store=store, run_id="first")
        with pytest.raises(Paused):
            Jury([HumanJudge()]).vote(CASE, store=store, run_id="second")
        listed = [(each.id, each.status) for each in store.runs()]
        assert listed == [("second", "paused"), ("first", "done")]
        store.delete("first")
        with pytest.raises(InputError, match="Unknown run"):
            Jury([judge]).resume("first", store=store)
        Jury([judge]).vote(CASE, store=store)
    assert len(model.calls) == 1


def test_a_store_takes_an_async_checkpointer(path):
    async def pause_and_resume(jury):
        async with AsyncSqliteSaver.from_conn_string(str(path)) as saver:
            store = Store(InMemoryStore(), checkpointer=saver)
            with pytest.raises(Paused) as paused:
                await jury.avote(CASE, store=store)
            answers = {paused.value.questions[0].id: True}
            return await jury.aresume(paused.value.run_id, answers, store=store)

    assert asyncio.run(pause_and_resume(Jury([HumanJudge()]))).passed


def test_many_runs_share_one_new_file(path):
    jury = Jury([scripted()[0], Fixed("P")])
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda n: jury.vote({"output": n}, store=path), range(6)))


def test_a_record_in_a_newer_format_is_refused(path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("jurygraph.storage.records.FORMAT", 2)
        Jury([Fixed("P")]).vote(CASE, store=path, run_id="r")
    with pytest.raises(InputError, match=r"runs\.db has format 2"):
        Jury([Fixed("P")]).resume("r", store=path)


def test_a_bad_store_is_refused_and_left_as_it_was(path):
    jury = Jury([Fixed("P")])
    path.write_text("My notes. " * 100)
    for store, message in [
        (path, "can't be opened"),
        (path.parent, "can't be opened"),
        (7, "path"),
    ]:
        with pytest.raises(InputError, match=message):
            jury.vote(CASE, store=store)
    with pytest.raises(InputError, match="needs a store"):
        jury.vote(CASE, run_id="r")
    assert path.read_text() == "My notes. " * 100


PROGRAM = """
import asyncio, json, sys, time
from pathlib import Path
from jurygraph import Cascade, Judge, Jury

class Logged(Judge):
    def assess(self, case):
        with open("log", "a") as log:
            print(self.name, file=log)
        if self.name == "slow" and sys.argv[2] == "hang":
            time.sleep(60)
        return len(self.name) / 10

def vote(**options):
    low = Jury([Logged(name="deep"), Logged(name="slow")], strategy="median")
    middle = Cascade([Logged(name="gatekeeper"), low])
    jury = Jury([middle, Jury([Logged(name="cousin")]), Logged(name="sibling")])
    if sys.argv[1] == "sync":
        return jury.vote({"output": "x"}, **options).to_dict()
    return asyncio.run(jury.avote({"output": "x"}, **options)).to_dict()

resumed = vote(store="runs.db", run_id="r")
print(json.dumps([Path("log").read_text().split(), resumed, vote()]))
"""


def finished_judges(path):
    with Store(path) as store:
        saved = list(store.checkpointer.list(None))
    writes = [value for each in saved for _, key, value in each.pending_writes if key == "votes"]
    return {seat for votes in writes for seat in votes or ()}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("way", "blow"), [("sync", "SIGKILL"), ("async", "SIGKILL"), ("sync", "SIGINT")]
)
def test_a_run_killed_in_mid_step_goes_on_in_a_new_process(path, way, blow):
    folder, done = path.parent, {"deep", "gatekeeper", "cousin", "sibling"}
    ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    (folder / "program.py").write_text(ctrl_c + PROGRAM)
    command = [sys.executable, "program.py", way]
    with subprocess.Popen([*command, "hang"], cwd=folder, stderr=subprocess.DEVNULL) as first:
        try:
            log = folder / "log"
            while not (
                log.exists() and "slow" in log.read_text() and done <= finished_judges(path)
            ):
                assert first.poll() is None
                time.sleep(0.05)
            first.send_signal(getattr(signal, blow))
            assert first.wait(20) == -getattr(signal, blow)
        finally:
            first.kill()
    asked, resumed, unbroken = json.loads(subprocess.check_output([*command, "go"], cwd=folder))
    assert sorted(asked) == sorted([*done, "slow", "slow"])
    assert resumed == unbroken


def test_a_ruling_made_without_a_model_as_the_run_ends_is_not_kept(path):
    under_way, refused = threading.Event(), threading.Event()
    strict, _ = scripted(FAIL)

    def slowly(messages):
        under_way.set()
        refused.wait(30)
        return PASS

    def revoked(case):
        if not refused.is_set():
            under_way.wait(30)
            raise SetupError("The key is revoked.")
        return True

    def lenient(case):
        try:
            while not refused.is_set():
                strict.vote(case)
            return strict.vote(case)
        except SetupError:
            refused.set()
            return True

    slow, _ = scripted(slowly)
    jury = Jury([revoked, slow, lenient], strategy="all_must_pass")
    with pytest.raises(SetupError, match="revoked"):
        jury.vote(CASE, store=path, run_id="one")
    assert jury.vote(CASE, store=path, run_id="one").status == "fail"


def test_an_interrupt_that_a_judge_raises_leaves_the_run_stopped(path):
    def interrupted(case):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="is kept in"):
        Jury([interrupted]).vote(CASE, store=path, run_id="r")
    with Store(path) as store:
        assert store.run("r").status == "stopped"
