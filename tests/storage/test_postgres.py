import json
import logging
import shlex
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

from jurygraph import (
    Cascade,
    HumanJudge,
    Incomplete,
    InputError,
    Jury,
    LLMJudge,
    Paused,
    Review,
    SetupError,
    Store,
    evaluate,
)
from jurygraph.testing import ScriptedModel
from tests.models.test_forks import check_a_fork_pool
from tests.postgres import PASSWORD, Postgres, free_port, sql
from tests.storage.test_answering import check_one_answer_wins, check_one_answer_wins_in_a_data_set
from tests.votes import CASE, PASS, run, scripted

pytestmark = pytest.mark.services

CASES = [{"id": f"c{number}", "output": f"answer {number}"} for number in range(12)]
ODD = "nul \x00 quote ' \\u0000 %s é 🙂 \u2028"


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture
def url(postgres, monkeypatch):
    for name in ("PGPASSWORD", "JURYGRAPH_STORE"):
        monkeypatch.delenv(name, raising=False)
    return postgres.new_database()


def test_a_paused_vote_resumes_with_its_odd_text_and_asks_nothing_twice(url, way):
    judge, model = scripted({"reasoning": ODD, "verdict": "pass"})
    gate = Cascade([Jury({ODD: judge}), HumanJudge()])
    with pytest.raises(Paused) as paused:
        run(way, gate, "vote", {"output": ODD}, store=url, run_id="ticket.7 é")
    (question,) = paused.value.questions
    answer = {"passed": False, "reasoning": ODD}
    verdict = run(way, gate, "resume", "ticket.7 é", {question.id: answer}, store=url)
    panel, person = verdict.individual
    assert (panel.individual[0].judge, panel.individual[0].reasoning) == (ODD, ODD)
    assert (person.reasoning, question.case.output, len(model.calls)) == (ODD, ODD, 1)


def test_a_nul_in_a_graphs_own_state_survives_a_checkpoint(url):
    with Store(url) as store:
        graph = Review(lambda request: ODD).compile(store.checkpointer)
        thread = {"configurable": {"thread_id": "t"}}
        graph.invoke({"request": ODD}, thread)
        kept = graph.get_state(thread).values
        assert (kept["request"], type(kept["request"])) == (ODD, str)
        assert len(list(graph.get_state_history(thread))) > 1


def test_a_run_id_that_the_server_cannot_hold_is_refused_before_any_call(url):
    judge, model = scripted()
    with pytest.raises(InputError, match="A run's id must be"):
        Jury([judge]).vote(CASE, store=url, run_id="a\x00b")
    assert not model.calls


def test_a_deleted_run_leaves_only_its_answers(url):
    judge, model = scripted()
    with Store(url) as store:
        Jury([judge]).vote(CASE, store=store, run_id="vote")
        evaluate(judge, CASES, store=store, run_id="all")
        assert [each.id for each in store.runs()] == ["all", "vote"]
        for each in store.runs():
            store.delete(each.id)
        assert sql(url, "SELECT DISTINCT prefix FROM store") == [("jurygraph.answers",)]
        assert sql(url, "SELECT count(*) FROM checkpoints") == [(0,)]
        assert (evaluate(judge, CASES, store=store).reused, len(model.calls)) == (12, 13)


def test_runs_written_at_one_instant_are_each_listed_once(url):
    Jury([scripted()[0]]).vote(CASE, store=url, run_id="first")
    sql(
        url,
        "INSERT INTO store (prefix, key, value) SELECT prefix, n, replace(value::text, 'first', "
        "n::text)::jsonb FROM store, generate_series(1, 1600) n WHERE key = 'first'",
    )
    with Store(url) as store:
        assert sorted(each.id for each in store.runs()) == sorted(
            ["first", *map(str, range(1, 1601))]
        )


def test_a_lookup_in_a_new_run_does_not_read_the_whole_run(cli, url):
    def fill(prefix, count):
        sql(
            url,
            f"INSERT INTO store (prefix, key, value) SELECT {prefix}, n, '{{}}' "
            f"FROM generate_series(1, {count}) n",
        )

    judge = scripted()[0]
    Store(url).close()
    fill("'jurygraph.answers'", 30_000)
    sql(url, "ANALYZE")
    evaluate(judge, CASES, store=url, run_id="new", max_calls=1)
    fill("(SELECT prefix FROM store WHERE key = 'result-1')", 5000)

    def rows_read():
        others = "FROM pg_stat_activity WHERE application_name = 'jurygraph'"
        while sql(url, f"SELECT 1 {others}"):  # a connection reports as it ends
            time.sleep(0.05)
        time.sleep(0.3)
        counts = "seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'store'"
        return sql(url, f"SELECT {counts}")[0][0]

    before = rows_read()
    assert len(json.loads(cli("show", "new", "--store", url, "--json")[1])["results"]) == 12
    assert 0 < rows_read() - before < 5000


def test_listing_runs_makes_no_tables(cli, url):
    assert cli("runs", "--store", url)[0] == 0
    assert sql(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []


def test_many_can_set_up_a_new_database_at_once(url):
    together = threading.Barrier(6)

    def vote(number):
        together.wait()
        return Jury([scripted()[0]]).vote(CASE, store=url, run_id=str(number)).passed

    with ThreadPoolExecutor(6) as pool:  # each has connections of its own, as a process would
        assert list(pool.map(vote, range(6))) == [True] * 6
    assert sql(url, "SELECT count(*) FROM pg_index WHERE NOT indisvalid") == [(0,)]


def test_a_user_who_may_not_create_tables_can_use_them_once_they_exist(postgres, url):
    sql(url, "CREATE USER clerk PASSWORD 'hunter2'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    clerk = postgres.url(url.rpartition("/")[2], "clerk:hunter2")
    with pytest.raises(SetupError, match=r"permission denied.*may create"):
        Store(clerk)
    Store(url).close()
    sql(url, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO clerk")
    assert Jury([scripted()[0]]).vote(CASE, store=clerk).passed


@pytest.mark.parametrize(
    ("spelled", "says"),
    [
        ("postgresql://jury:hunter2@{up}/postgres", "Check the user and the password"),
        ("postgres://jury@{up}/postgres?password=hunter2", "Check the user and the password"),
        ("postgresql://jury@{up}/postgres?%70assword=a@hunter2", "Check the user"),
        ("postgresql://jury:a?b#hunter2@{up}/postgres?sslpassword=hunter2", "Check the user"),
        ("postgresql://jury@{up}/postgres", "Set PGPASSWORD"),
        ("postgresql://jury:{right}@{up}/absent", "createdb"),
        (" postgresql://jury:hunter2@{down}/postgres\n", "server is running"),
        ("postgresql://jury:a@hunter2@{up}/postgres", "%40"),
        ("postgresql://jury:12/hunter2@{up}/postgres", "%2F"),
        ("postgresql://jury:hunter2%zz@{up}/postgres", "%25"),
        ("postgresql://jury:hunter2%ff@{up}/postgres", "%25"),
        ("postgresql://jury:a hunter2@{up}/postgres", "%20|Check the user"),
        ("postgresql://jury@{up}/postgres?password=a&hunter2", "%26"),
        ("postgresql://{up}?password=a@hunter2", "%40"),
        ("postgresql://jury:hunter2/postgres", "can't be read"),
        ("postgresql+psycopg://jury:hunter2@{up}/postgres", "of the form"),
        ("postgresql:/jury:hunter2@{up}/postgres", "of the form"),
        ("mysql://jury:hunter2@{up}/postgres", "of the form"),
        ("host=127.0.0.1 password=hunter2", "of the form"),
    ],
)
def test_a_bad_url_gets_one_clear_line_without_its_password(
    postgres, spelled, says, caplog, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PGPASSWORD", raising=False)
    caplog.set_level(logging.DEBUG)
    places = {"up": f"127.0.0.1:{postgres.port}", "down": f"127.0.0.1:{free_port()}"}
    with pytest.raises((InputError, SetupError), match=says) as refused:
        Store(spelled.format(right=quote(PASSWORD, safe=""), **places))
    assert "\n" not in str(refused.value)
    assert "hunter2" not in "".join(traceback.format_exception(refused.value)) + caplog.text
    assert not list(tmp_path.iterdir())


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    with pytest.raises(SetupError, match=r"LATIN1.*--encoding=UTF8"):
        Store(postgres.new_database("ENCODING LATIN1 TEMPLATE template0"))


@pytest.mark.parametrize("kept_in", ["JURYGRAPH_STORE", "PGPASSWORD"])
def test_the_printed_hint_resumes_a_run_and_nothing_shows_the_password(
    cli, url, server, kept_in, monkeypatch
):
    judge = {"type": "llm", "criteria": "Good.", "model": server.options("ollama")}
    Path("jury.json").write_text(json.dumps({"type": "jury", "judges": [judge]}))
    Path("cases.json").write_text(json.dumps(CASES))
    if kept_in == "JURYGRAPH_STORE":
        monkeypatch.setenv(kept_in, url)
    code, *said = cli("judge", "jury.json", "cases.json", "--store", url, "--max-calls", 5)
    assert (code, "PGPASSWORD" in said[1]) == (3, kept_in == "PGPASSWORD")
    hint = shlex.split(said[1].partition("To go on: jurygraph ")[2].splitlines()[0])
    if kept_in == "PGPASSWORD":
        monkeypatch.setenv(kept_in, PASSWORD)
    for command in (hint, ["runs", "--store", url], ["show", hint[1], "--store", url]):
        code, out, err = cli(*command)
        assert (code, "done" in out or "12 passed" in out) == (0, True)
        said += [out, err]
    assert len(server.requests) == 12
    assert "hunter2" not in f"{said}{sql(url, 'SELECT * FROM store')}"


def held_judge():
    """A judge whose fifth call and later ones wait for `go`."""
    reached, go = threading.Event(), threading.Event()

    def reply(_):
        if len(model.calls) > 4:
            reached.set()
            go.wait(120)
        return PASS

    model = ScriptedModel(reply)
    return LLMJudge("Good.", model=model), model, reached, go


@pytest.mark.parametrize("job", ["evaluate", "vote"])
def test_a_crash_and_restart_of_the_server_is_ridden_out(postgres, url, job):
    judge, model, reached, go = held_judge()
    jobs = {
        "evaluate": lambda: evaluate(judge, CASES, store=url, concurrency=3).passed,
        "vote": lambda: len(Jury.repeat(judge, 12).vote(CASE, store=url).individual),
    }
    with ThreadPoolExecutor(1) as pool:
        judged = pool.submit(jobs[job])
        assert reached.wait(120)
        with postgres.down():
            go.set()
            time.sleep(1)
            assert not judged.done()
        assert (judged.result(120), len(model.calls)) == (12, 12)


def test_a_server_that_stays_away_ends_the_run_resumably(postgres, url, monkeypatch):
    monkeypatch.setattr("jurygraph.storage.postgres.PATIENCE", 2)
    judge, model, reached, go = held_judge()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(evaluate, judge, CASES, store=url, concurrency=1)
        assert reached.wait(120)
        with postgres.down():
            go.set()
            with pytest.raises(Incomplete, match=r"can't be reached.*run again"):
                first.result(120)
    results = evaluate(judge, CASES, store=url)
    assert (results.passed, results.reused, len(model.calls)) == (12, 4, 13)


def test_one_of_two_answers_at_once_wins(url, way):
    check_one_answer_wins(url, way)


def test_one_of_two_answers_at_once_wins_in_a_data_set(url):
    check_one_answer_wins_in_a_data_set(url)


def test_forked_workers_have_their_own_connections(url, server):
    check_a_fork_pool(server, "openai", url)
