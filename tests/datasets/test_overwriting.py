import csv
import json
import os
from pathlib import Path

import pytest

from jurygraph import HumanJudge, InputError, LLMJudge, Results, calibrate, evaluate
from jurygraph.testing import ScriptedModel
from tests.deliberation.panels import replier

CASES = [{"id": name, "output": name} for name in "abc"]
RUN = ["judge", "jury.yaml", "cases.csv", "--model", "openai:test-model"]
OUTPUTS = [("--out", "r.csv"), ("--out", "r.jsonl"), ("--report", "r.html"), ("--junit", "r.xml")]


@pytest.fixture(autouse=True)
def _project(cli, server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    server.script({"reasoning": "Fine.", "verdict": "pass"})
    Path("jury.yaml").write_text("{type: llm, criteria: It is kind., retries: 0}")
    Path("cases.csv").write_text("id,answer\na,one\nb,two\nc,three\n")


def kept():
    return [path.read_bytes() for path in sorted(Path().glob("*.kept-*"))]


def edit(name, column, value, *, encoding="utf-8", delimiter=","):
    """Sets one cell of the last row, and returns the file's new content."""
    path = Path(name)
    if path.suffix == ".jsonl":
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        rows[-1][column] = value
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
        rows[-1][column] = value
        with path.open("w", encoding=encoding, newline="") as file:
            writer = csv.DictWriter(file, list(rows[-1]), delimiter=delimiter)
            writer.writeheader()
            writer.writerows(rows)
    return path.read_bytes()


@pytest.mark.parametrize(("column", "message"), [("label", "labels"), ("notes", "'notes'")])
@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("r.jsonl", {}),
        ("r.csv", {}),
        ("r.csv", {"encoding": "cp1252", "delimiter": ";"}),
        ("r.csv", {"encoding": "utf-16", "delimiter": "\t"}),
    ],
)
def test_added_labels_and_columns_stop_a_run_before_any_call(
    cli, server, name, saved, column, message
):
    cli(*RUN, "--out", name)
    edited = edit(name, column, "fail", **saved)
    code, _, err = cli(*RUN, "--out", name, "--fresh")
    assert (code, len(server.requests), Path(name).read_bytes()) == (2, 3, edited)
    assert message in err


def test_evaluate_refuses_added_labels_before_any_call():
    model = ScriptedModel("pass")
    evaluate(lambda case: True, CASES, out="r.csv")
    edited = edit("r.csv", "label", "fail")
    with pytest.raises(InputError, match="labels"):
        evaluate(LLMJudge("Good.", model=model), CASES, out="r.csv")
    assert (model.calls, Path("r.csv").read_bytes()) == ([], edited)


def test_resume_refuses_labels_that_were_added_while_the_run_stood_still(cli, server):
    cli(*RUN, "--out", "r.csv", "--max-calls", 1)
    edited = edit("r.csv", "label", "fail")
    code, _, _ = cli("resume", json.loads(cli("runs", "--json")[1])[0]["id"])
    assert (code, len(server.requests), Path("r.csv").read_bytes()) == (2, 1, edited)


@pytest.mark.parametrize(("flag", "name"), OUTPUTS)
def test_an_unrelated_file_stops_a_run_before_any_call(cli, server, flag, name):
    Path(name).write_text("My thesis")
    code, _, err = cli(*RUN, flag, name)
    assert (code, server.requests, Path(name).read_text()) == (2, [], "My thesis")
    assert "Move or delete it" in err


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("name", ["r.csv", "r.jsonl"])
def test_a_stopped_run_leaves_complete_results_where_they_are(cli, name, copied):
    cli(*RUN, "--out", name)
    complete = Path(name).read_bytes()
    if copied:
        os.utime(name)
    code, _, err = cli(*RUN, "--out", name, "--fresh", "--max-calls", 1)
    partial = Path(name.replace(".", ".partial."))
    assert (code, Path(name).read_bytes(), kept()) == (3, complete, [])
    assert partial.name in err
    assert "not_run" in partial.read_text()


@pytest.mark.parametrize(("flag", "name"), OUTPUTS[2:])
def test_a_stopped_run_keeps_a_complete_report_and_ends_as_usual(cli, flag, name):
    cli(*RUN, flag, name)
    complete = Path(name).read_bytes()
    code, _, err = cli(*RUN, flag, name, "--fresh", "--max-calls", 1)
    assert (code, kept()) == (3, [complete])
    assert "To go on: jurygraph resume" in err
    assert f"r.kept-1{Path(name).suffix}" in err
    assert (cli(*RUN, flag, name)[0], kept()) == (0, [complete])


@pytest.mark.parametrize(
    ("judge", "complete", "new"),
    [(HumanJudge(), "r", "r.partial"), (lambda case: 1 / 0, "r.kept-1", "r")],
    ids=["waits", "errs"],
)
def test_a_run_that_waits_or_errs_keeps_complete_results(judge, complete, new):
    evaluate(lambda case: True, CASES, out="r.jsonl")
    evaluate(judge, CASES, out="r.jsonl")
    assert [Results.read(f"{name}.jsonl").passed for name in (complete, new)] == [3, 0]


@pytest.mark.parametrize(("flag", "name"), OUTPUTS)
def test_a_rerun_replaces_our_own_output_and_leaves_nothing_else(cli, server, flag, name):
    cli(*RUN, flag, name)
    first = Path(name).read_bytes()
    server.script({"reasoning": "Rude.", "verdict": "fail"})
    assert (cli(*RUN, flag, name, "--fresh")[0], kept()) == (0, [])
    assert Path(name).read_bytes() != first


@pytest.mark.parametrize(("flag", "name"), OUTPUTS)
def test_our_output_from_another_machine_does_not_stop_a_run(cli, flag, name):
    Path("cases.csv").write_text("id,answer,label\na,one,pass\na,two,\n")
    cli(*RUN, flag, name)
    os.utime(name)
    assert cli(*RUN, flag, name)[0] == 0


def test_each_edited_version_is_kept_as_private_as_it_was():
    versions = []
    evaluate(lambda case: True, CASES, out="r.csv")
    Path("r.csv").chmod(0o640)
    for column in ("status", "reasons"):
        versions.append(edit("r.csv", column, "fail"))
        evaluate(lambda case: True, CASES, out="r.csv")
    assert kept() == versions
    assert Path("r.kept-2.csv").stat().st_mode & 0o777 == 0o640


def test_a_file_that_appears_during_the_run_is_kept_and_so_are_the_results():
    evaluate(lambda case: Path("r.jsonl").write_text("Mine") > 0, CASES[:1], out="r.jsonl")
    assert (kept(), Results.read("r.jsonl").passed) == ([b"Mine"], 1)


def test_labels_that_were_added_in_python_are_not_taken_for_a_runs_own():
    results = evaluate(lambda case: True, CASES)
    Results(row.model_copy(update={"label": "fail"}) for row in results).save("r.jsonl")
    results.save("r.jsonl")
    assert Results.read("r.kept-1.jsonl").labelled == 3


def test_a_policy_and_its_report_keep_what_they_replace():
    votes = [{"label": n % 2, "a": n % 2, "b": n % 3 > 0} for n in range(60)]
    policy = calibrate(votes)
    Path("p.html").write_text("My page")
    Path("p.json").write_text("My settings")
    policy.report("p.html")
    policy.save("p.json")
    assert kept() == [b"My page", b"My settings"]


@pytest.mark.parametrize("name", ["record.md", "record.json"])
def test_decide_refuses_an_unrelated_file_and_keeps_an_edited_record(cli, server, name):
    reply = replier("AAB")
    server.script(lambda request: reply(request.body["messages"][1]["content"]))
    ask = ["decide", "Which?", "--model", "openai:owl", "--model", "openai:yak", "--out", name]
    record = Path(name)
    record.write_text("# My notes\n")
    assert (cli(*ask)[0], server.requests, record.read_text()) == (2, [], "# My notes\n")
    record.unlink()
    cli(*ask)
    record.write_bytes(edited := record.read_bytes() + b"We chose B after all.\n")
    assert (cli(*ask)[0], kept()) == (0, [edited])
