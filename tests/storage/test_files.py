"""A SQLite store beside other users of its file."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from langgraph.store.sqlite import SqliteStore

from jurygraph import Cascade, HumanJudge, Incomplete, Jury, LLMJudge, Paused, Store, aevaluate
from jurygraph.testing import ScriptedModel
from tests.votes import CASE, PASS, Fixed, run, scripted


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


def connect(path):
    return closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False))


@pytest.mark.parametrize("job", ["avote", "aevaluate"])
def test_a_write_lock_holds_up_neither_the_loop_nor_its_executor(path, job):
    async def judge_while_locked(other):
        loop, locked = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(1))

        def lock_and_reply(_):
            other.execute("BEGIN IMMEDIATE")
            loop.call_soon_threadsafe(locked.set)
            return PASS

        jury = Jury([LLMJudge("Right.", model=ScriptedModel(lock_and_reply))])
        if job == "avote":
            judging = asyncio.create_task(jury.avote(CASE, store=path))
        else:
            judging = asyncio.create_task(aevaluate(jury, [CASE], store=path))
        await locked.wait()
        for _ in range(200):  # far more turns of the loop than a reply needs to reach the store
            await asyncio.to_thread(int)
        assert not judging.done()
        other.execute("COMMIT")
        return await judging

    Store(path).close()
    with connect(path) as other:
        assert asyncio.run(judge_while_locked(other)).passed


@pytest.mark.parametrize("table", ["notes (line)", "store (shelf, item)"])
def test_reading_changes_nothing_in_somebody_elses_file(cli, path, table):
    with connect(path) as other:
        other.execute(f"CREATE TABLE {table}")
    before = path.read_bytes()
    with Store(path) as store:
        assert store.runs() == []
    commands = [["runs"], ["show", "r"], ["resume", "r"], ["runs", "--delete", "r"]]
    assert [cli(*command, "--store", path)[0] for command in commands] == [0, 2, 2, 2]
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_file_with_other_tables_can_hold_runs_too(path):
    with connect(path) as other:
        other.execute("CREATE TABLE notes (line)")
    with Store(path) as early:
        assert Jury([Fixed("P")]).vote(CASE, store=path, run_id="r").passed
        assert early.run("r").status == "done"


def test_the_tables_are_those_of_langgraphs_store(path):
    Jury([Fixed("P")]).vote(CASE, store=path, run_id="r")
    with SqliteStore.from_conn_string(str(path)) as theirs:
        theirs.put(("notes",), "n", {"line": 1})
        assert theirs.get(("jurygraph", "runs"), "r").value["format"] == 1


def test_listing_runs_takes_work_in_proportion_to_their_number(path, monkeypatch):
    steps, plain_connect = [], sqlite3.connect

    def counting_connect(*args, **options):
        connection = plain_connect(*args, **options)
        connection.set_progress_handler(lambda: steps.append(1), 100)
        return connection

    def steps_to_list(count):
        with connect(path) as other:
            copy = "INSERT OR IGNORE INTO store (prefix, key, value) SELECT prefix, ?, value"
            other.execute("BEGIN")
            other.executemany(f"{copy} FROM store WHERE key = '0'", [[n] for n in range(count)])
            other.execute("COMMIT")
        with Store(path) as store:
            steps.clear()
            assert len(store.runs()) == count
        return len(steps)

    Jury([Fixed("P")]).vote(CASE, store=path, run_id="0")
    monkeypatch.setattr(sqlite3, "connect", counting_connect)
    assert 5 * steps_to_list(1000) > steps_to_list(4000)


@pytest.mark.parametrize("letter", ["a", "я"])
def test_a_finished_vote_takes_at_most_three_times_its_case(path, way, letter):
    case = {"output": letter * 200_000}
    gate = Cascade([Jury([Fixed("P"), scripted()[0]]), Jury([HumanJudge()])])
    with pytest.raises(Paused) as paused:
        run(way, gate, "vote", case, store=path, run_id="r")
    verdict = run(way, gate, "resume", "r", {paused.value.questions[0].id: True}, store=path)
    assert path.stat().st_size <= 3 * len(case["output"].encode())
    assert gate.vote(case, store=path, run_id="r") == verdict


@pytest.mark.parametrize("damage", [b"{", b"\xff", b"[]", b'{"format": 1, "json": "{"}'])
def test_a_damaged_value_is_named_and_is_no_judgment(path, damage):
    jury = Jury([scripted()[0]])
    jury.vote(CASE, store=path, run_id="r")
    with connect(path) as other:
        other.execute("UPDATE store SET value = ?", [damage])
    with pytest.raises(Incomplete, match=r"damaged value.*jurygraph\.answers"):
        jury.vote(CASE, store=path)
    with Store(path) as store:
        with pytest.raises(Incomplete, match="damaged value, under 'r'"):
            store.runs()
        store.delete("r")
        assert len(store.runs()) == 1
