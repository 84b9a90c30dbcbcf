import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
from tqdm import tqdm

from tests.servers import HANG, KEY, Fault

JURY = """
type: cascade
name: gate
stages:
  - {type: length, name: short, max: 20}
  - {type: llm, name: kind, criteria: The output is kind., retries: 0}
"""
WITH_A_PERSON = JURY.replace("retries: 0", "stop_on: pass") + "  - {type: human, name: editor}\n"
RUN = ["judge", "jury.yaml", "cases.csv", "--model", "openai:test-model"]


def rule(request):
    rude = "rude" in request.body["messages"][-1]["content"]
    return {"reasoning": "It is rude." if rude else "Fine.", "verdict": "fail" if rude else "pass"}


@pytest.fixture(autouse=True)
def _project(cli, server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    server.script(rule)
    Path("jury.yaml").write_text(JURY)
    Path("cases.csv").write_text(f"id,answer\n007,thanks\nb,rude\nc,{'long ' * 9}\n")


def run_id(cli):
    return json.loads(cli("runs", "--json")[1])[0]["id"]


def test_the_table_shows_every_vote_and_the_reasons_for_failures(cli, server):
    code, out, err = cli(*RUN)
    assert code == 0
    assert re.search(r"007 +pass +short:pass +kind:pass", out)
    assert "kind: It is rude." in out
    assert "3 judged (1 passed, 2 failed), of 3" in out
    assert "Starting run" in err
    assert len(server.requests) == 2


def test_files_and_json_hold_the_same_results(cli):
    _, out, _ = cli(*RUN, "--json", "--out", "o.jsonl", "--report", "r.html", "--junit", "j.xml")
    printed = json.loads(out)
    assert printed["summary"]["passed"] == 1
    assert printed["results"] == [json.loads(x) for x in Path("o.jsonl").read_text().splitlines()]
    assert "It is rude." in Path("r.html").read_text()
    assert len(ElementTree.parse("j.xml").findall(".//failure")) == 2
    assert json.loads(cli("show", run_id(cli), "--json")[1])["results"] == printed["results"]
    assert "└─ kind: fail - It is rude." in cli("show", run_id(cli), "--case", "b")[1]


@pytest.mark.parametrize(
    ("down", "gate", "code"),
    [(False, 0.3, 0), (False, 0.5, 1), (True, None, 3), (True, 0.5, 3), (True, 0.9, 1)],
)
def test_exit_codes(cli, server, down, gate, code):
    server.script(Fault(500) if down else rule)
    assert cli(*RUN, *(["--min-pass-rate", gate] if gate else []))[0] == code


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["judge", "nope.yaml", "cases.csv"], "nope.yaml does not exist"),
        (["judge", "cases.csv", "cases.csv"], "cases.csv"),
        ([*RUN[:2], "nope.csv", *RUN[3:]], "nope.csv does not exist"),
        ([*RUN, "--map", "output=summary"], "no column 'summary'"),
        ([*RUN, "--map", "summary"], "NAME=VALUE"),
        ([*RUN[:-1], "nonsense"], "provider:name"),
        ([*RUN, "--min-pass-rate", "90"], "from 0 to 1"),
        ([*RUN, "--concurrency", "0"], "concurrency"),
        ([*RUN, "--requests-per-minute", "fast"], "give a number"),
        ([*RUN, "--out", "cases.csv"], "also used"),
        ([*RUN, "--store", "cases.csv"], "not a database"),
        ([*RUN, "--report", "x" * 300], "can't be written"),
        ([*RUN, "--report", "~no-such-user/r.html"], "can't be written"),
        (["show", "abc"], "no store"),
    ],
)
def test_bad_input_gives_one_message_and_costs_nothing(cli, server, arguments, message):
    code, out, err = cli(*arguments)
    assert (code, out, server.requests) == (2, "", [])
    assert message in err


def test_a_bad_key_names_the_judge_and_is_not_shown(cli, server):
    server.script(Fault(401, f"Incorrect API key provided: {KEY}"))
    code, _, err = cli(*RUN)
    assert code == 2
    assert re.search(r"Error: Judge 'kind'.*refused the API key", err)
    assert KEY not in err


def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_anthropic", None)
    code, _, err = cli(*RUN[:-1], "anthropic:some-model")
    assert code == 2
    assert 'pip install ".[anthropic]"' in err


def test_text_cannot_drive_the_terminal(cli, server):
    server.script({"reasoning": "\x1b[2J[bold]x[/nope]", "verdict": "fail"})
    assert "\\x1b[2J[bold]x[/nope]" in cli(*RUN)[1]


def test_a_spent_budget_is_resumed_from_any_folder(cli, server, monkeypatch, tmp_path):
    code, _, err = cli(*RUN, "--max-calls", 1, "--out", "o.jsonl")
    stopped = run_id(cli)
    assert code == 3
    assert f"To go on: jurygraph resume {stopped}" in err
    monkeypatch.chdir(tmp_path / ".jurygraph")
    assert cli("resume", stopped, "--store", "store.db")[0] == 0
    assert len(server.requests) == 2
    assert "not_run" not in (tmp_path / "o.jsonl").read_text()


def test_resuming_under_a_changed_jury_says_what_differs(cli):
    cli(*RUN, "--max-calls", 1)
    Path("jury.yaml").write_text(JURY.replace("max: 20", "max: 30"))
    code, _, err = cli("resume", run_id(cli))
    assert code == 2
    assert "short.max was 20 and is now 30" in err


def test_a_changed_jury_can_take_a_run_over(cli, server):
    Path("jury.yaml").write_text(WITH_A_PERSON)
    cli(*RUN)
    assert json.loads(cli("runs", "--json", "--status", "done")[1]) == []
    (paused,) = json.loads(cli("runs", "--json", "--status", "paused", "--limit", 1)[1])
    Path("jury.yaml").write_text(WITH_A_PERSON.replace("max: 20", "max: 5"))
    code, out, _ = cli("resume", paused["id"], "--on-change", "rejudge", stdin="p\n\n")
    assert (code, len(server.requests)) == (0, 2)
    assert re.search(r"007 +fail +short:fail", out)
    assert re.search(r"b +pass +short:pass +kind:fail +editor:pass", out)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("jury.yaml", JURY.replace("max: 20", "max: 30"), "was 20 and is now 30"),
        ("cases.csv", "answer\nnew\n", "other cases"),
    ],
)
def test_retrying_errors_refuses_changed_files_too(cli, server, file, text, message):
    server.script(Fault(500), rule)
    assert "To retry the errors: jurygraph resume" in cli(*RUN)[2]
    Path(file).write_text(text)
    code, _, err = cli("resume", run_id(cli))
    assert code == 2
    assert message in err
    assert "1 error, of 3" in cli("show", run_id(cli))[1]


def test_a_run_that_a_missing_key_stopped_is_shown_whole_and_resumed(cli, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert cli(*RUN)[0] == 2
    assert "3 not run, of 3" in cli("show", run_id(cli))[1]
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert cli("resume", run_id(cli))[0] == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_to_a_full_disk_is_not_a_failed_gate(cli, monkeypatch):
    full = io.TextIOWrapper(io.FileIO("/dev/full", "w"), write_through=True)
    with full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        code, _, err = cli(*RUN, "--json", "--min-pass-rate", 0.1)
    assert code == 3
    assert "No space left" in err


def test_a_person_is_asked_once_about_twin_rows_and_can_stop_at_the_reason(cli):
    Path("jury.yaml").write_text(WITH_A_PERSON)
    Path("cases.csv").write_text("answer\nrude\nrude\nso rude\n")
    cli(*RUN)
    _, out, err = cli("resume", run_id(cli), stdin="f\n")
    assert re.findall(r"\[\d/\d\]", err) == ["[1/2]"]
    assert "2 failed), 1 waiting" in out


def test_resume_asks_the_person_and_keeps_the_answer(cli, server):
    Path("jury.yaml").write_text(WITH_A_PERSON)
    assert cli(*RUN)[0] == 3
    assert cli("resume", run_id(cli), stdin="")[0] == 3
    code, out, err = cli("resume", run_id(cli), stdin="what\nf\nToo blunt.\n")
    assert code == 0
    assert "kind: fail - It is rude." in err
    assert "'what' is not one of those" in err
    assert "editor: Too blunt." in out
    assert (cli(*RUN)[0], len(server.requests)) == (0, 2)


def test_runs_are_listed_and_deleted(cli):
    assert cli("runs", "--json")[1] == "[]\n"
    cli(*RUN)
    assert re.search(r"evaluate +gate +done", cli("runs")[1])
    assert cli("runs", "--delete", "typo")[0] == 2
    assert len(json.loads(cli("runs", "--delete-older-than", 1, "--json")[1])) == 1
    assert cli("runs", "--delete", run_id(cli), "--json")[1] == "[]\n"


def test_ctrl_c_stops_cleanly_and_says_how_to_go_on(cli, server):
    asked = threading.Event()
    server.script(rule, lambda request: asked.set() or HANG, rule)
    command = [sys.executable, "-m", "jurygraph", *RUN, "--concurrency", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert asked.wait(60)
        os.kill(process.pid, signal.SIGINT)
        err = process.communicate(timeout=30)[1]
    assert process.returncode == 3
    assert err.endswith(f"To go on: jurygraph resume {run_id(cli)}\n")
    assert (cli("resume", run_id(cli))[0], len(server.requests)) == (0, 3)


def test_help_loads_no_heavy_package():
    code = "import sys, jurygraph.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"langgraph", "langchain_core", "pydantic", "numpy", "networkx"} & set(loaded)


def test_a_downloads_bar_is_not_printed_anew_at_each_step(cli, server, monkeypatch):
    def download(request):
        for _ in tqdm(range(500), bar_format="fetched {n}", mininterval=0, miniters=1):
            pass
        return rule(request)

    server.script(download)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    Path("cases.csv").write_text("answer\nthanks\n")
    _, _, err = cli(*RUN)
    assert "fetched 500\n" in err
    assert err.count("fetched") < 500


@pytest.mark.parametrize(("criteria", "code"), [("relevance", 3), ("It is kind.", 0)])
def test_a_question_under_an_unusual_header_is_pointed_out(cli, criteria, code):
    Path("jury.yaml").write_text(f"{{type: llm, criteria: {criteria}}}")
    Path("cases.csv").write_text("Customer asks,answer\nWhen?,Now.\n")
    exit_code, _, err = cli(*RUN)
    assert exit_code == code
    assert "--map input=NAME. Read as metadata: Customer asks." in " ".join(err.split())
    assert "resume" not in err
    assert "--map" not in cli(*RUN, "--map", "input=Customer asks")[2]


def test_cases_that_share_an_id_are_separate_tests_in_junit(cli):
    Path("cases.csv").write_text("id,answer\na,thanks\na,rude\n")
    cli(*RUN, "--junit", "j.xml")
    assert [each.get("name") for each in ElementTree.parse("j.xml").iter("testcase")] == [
        "a",
        "a (2)",
    ]
