import json
import re
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from jurygraph import Results
from tests.experiments import trials_of, write_labels
from tests.pictures import png
from tests.reports.markup import Page

APP = """
from pathlib import Path

def good(question):
    print("Looking it up.")
    with Path("asked.txt").open("a") as log:
        print(question, file=log)
    if Path(f"down-{question}").exists():
        raise ConnectionError("no database")
    return f"yes {question}"

def builds(case):
    return not Path("broken").exists()

def seen(messages):
    return "yes"

def worse(question):
    return f"{'no' if int(question) < 10 else 'yes'} {question}"
"""
JUDGE = ["judge", "jury.yaml", "questions.csv", "--task"]
GOOD, WORSE = [*JUDGE, "shop.py:good"], [*JUDGE, "shop.py:worse"]


@pytest.fixture(autouse=True)
def _project(cli):
    Path("shop.py").write_text(APP)
    Path("jury.yaml").write_text("type: contains\ntext: 'yes'\n")
    rows = "".join(f"q{at},{at},{'de' if at < 10 else 'en'}\n" for at in range(40))
    Path("questions.csv").write_text(f"id,question,language\n{rows}")
    yield
    sys.modules.pop("shop", None)


def asked():
    return len(Path("asked.txt").read_text().split())


def keys_on(page):
    return json.loads(dict(Page(Path(page).read_text()).attributes)["data-keys"])


def test_a_drop_fails_the_gate_and_the_report_and_the_list_say_so(cli):
    code, out, _ = cli(*GOOD, "--out", "main.jsonl")
    assert (code, "leaves out the judges' own error" in out) == (0, True)
    gated = [*WORSE, "--baseline", "main.jsonl", "--by", "language", "--max-drop"]
    assert cli(*gated, "0.25")[0] == 0
    code, out, err = cli(*gated, "0.02", "--min-pass-rate", "0.5", "--report", "r.html")
    assert code == 1
    assert "this run passes less often than main.jsonl" in out
    assert re.search(r"de +10 +100.0% +0.0% +-100.0", out)
    assert "Gate failed: -25.0 points against main.jsonl; allowed drop: 2." in err
    page = Page(Path("r.html").read_text()).text
    for fact in (str(date.today()), "questions.csv", "Gate failed", "Gate passed", "By language"):
        assert fact in page
    listed = json.loads(cli("runs", "--json")[1])
    assert [(run["cases"], run["pass_rate"], run["gate"]) for run in listed] == [
        ("questions.csv", 0.75, "failed"),
        ("questions.csv", 0.75, "passed"),
        ("questions.csv", 1, None),
    ]
    assert re.search(r"questions\S* +75.0% +failed", cli("runs")[1])
    assert "Gate failed" in cli("show", listed[0]["id"])[2]


def test_a_crash_leaves_the_gate_undecided_and_a_resume_runs_just_that_case(cli):
    cli(*GOOD, "--out", "main.jsonl")
    Path("down-7").touch()
    code, out, _ = cli(*GOOD, "--baseline", "main.jsonl", "--max-drop", "0", "--json")
    printed = json.loads(out)
    assert (code, printed["gates"][0]["is_met"]) == (3, None)
    assert printed["comparison"]["unjudged"] == ["q7"]
    Path("down-7").unlink()
    run = printed["summary"]["run_id"]
    assert [cli("resume", run)[0], cli("resume", run)[0], asked()] == [0, 0, 81]
    Path("jury.yaml").write_text("type: length\nmax: 9\n")
    assert cli("resume", run)[0] == 2
    assert json.loads(cli("runs", "--json")[1])[0]["status"] == "done"


def test_resuming_an_ended_run_keeps_its_outputs_but_not_what_code_said(cli):
    code, out, _ = cli("judge", "shop.py:builds", *GOOD[2:], "--min-pass-rate", "1", "--json")
    Path("broken").touch()
    assert (code, cli("resume", json.loads(out)["summary"]["run_id"])[0], asked()) == (0, 1, 40)


def test_a_gated_run_writes_the_markdown_for_its_pull_request(cli):
    cli(*GOOD, "--out", "main.jsonl")
    assert cli(*WORSE, "--baseline", "main.jsonl", "--max-drop", "0", "--report", "pr.md")[0] == 1
    assert "- **Gate failed" in Path("pr.md").read_text()


def test_a_case_that_often_crashes_is_no_likelier_to_be_drawn(cli):
    trials_of(*["PPPP", [None, None, None, "P"]] * 100, out="r.jsonl")
    cli("label", "r.jsonl", "--sample", "200")
    flaky = sum(int(key[0][1:]) % 2 for key in keys_on("label.html"))
    assert 12 < flaky < 38


def test_an_earlier_verdict_in_the_metadata_stays_off_the_page(cli):
    cli(*WORSE, "--out", "r.csv")
    cli("judge", "jury.yaml", "r.csv", "--out", "r.jsonl")
    assert Results.read("r.jsonl")[0].case.metadata["status"] == "fail"
    cli("label", "r.jsonl")
    assert "status" not in Page(Path("label.html").read_text()).text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--max-drop", "0.1"], "add --baseline"),
        (["--baseline", "main.jsonl", "--max-drop", "2"], "0.02 for 2 points"),
        (["--baseline", "gone.jsonl"], "does not exist"),
        (["--baseline", "questions.csv"], "not a result"),
        (["--baseline", "main.jsonl", "--out", "main.jsonl"], "also used by this run"),
        (
            ["--baseline", "main.jsonl", "--map", "id=question", "--map", "input=id"],
            "no case in common",
        ),
        (["--baseline", "main.jsonl", "--map", "id=language"], "is repeated"),
        (["--task", "shop.py"], "as in shop.py:answer"),
        (["--baseline", "0123abcd"], "jurygraph show 0123abcd --out"),
        (["--labels", "label.html"], "is a page for people"),
        (["--task", "shop.py:goood"], "Did you mean 'good'"),
    ],
)
def test_bad_options_are_refused_before_the_task_runs(cli, options, words):
    cli(*WORSE, "--out", "main.jsonl")
    code, _, err = cli(*GOOD, *options)
    assert (code, words in err, Path("asked.txt").exists()) == (2, True, False)


def test_a_run_is_saved_even_if_its_task_adds_no_column_to_slice_by(cli):
    code, _, err = cli(*GOOD, "--by", "langauge", "--out", "r.jsonl")
    assert err.index("Did you mean 'language'") < err.index("Starting run")
    assert (code, Results.read("r.jsonl").passed) == (2, 40)


def test_compare_prints_writes_and_gates(cli):
    cli(*GOOD, "--out", "old.jsonl", "--no-cases")
    cli(*WORSE, "--out", "new.jsonl", "--trials", "2")
    assert '"case": {' not in Path("old.jsonl").read_text()
    both = ["compare", "old.jsonl", "new.jsonl"]
    code, out, _ = cli(*both, "--report", "c.html", "--report", "c.md")
    assert (code, "0 fixed and 10 regressed, of 40 cases paired by id" in out) == (0, True)
    assert "| q0 | pass → 0 of 2 |" in Path("c.md").read_text()
    assert "no 3" in Page(Path("c.html").read_text()).text
    code, out, _ = cli(*both, "--json", "--by", "language", "--max-drop", "0.1")
    printed = json.loads(out)
    assert (code, printed["difference"], printed["slices"][1]["value"]) == (1, -0.25, "en")
    ranking = json.loads(cli(*both, "new.jsonl", "--json", "--by", "language")[1])
    assert ranking["order"][0] == "old.jsonl"
    assert cli(*both, "--report", "old.jsonl")[0] == 2


def test_a_stored_run_gives_its_files_later(cli):
    cli(*GOOD, "--out", "then.jsonl")
    run = json.loads(cli("runs", "--json")[1])[0]["id"]
    assert cli("show", run, "--out", "later.jsonl", "--by", "language")[0] == 0
    assert (Path("later.jsonl").read_text(), asked()) == (Path("then.jsonl").read_text(), 40)


def test_the_sample_is_seeded_blind_and_the_same_for_another_run(cli):
    cli(*GOOD, "--out", "old.jsonl")
    cli(*WORSE, "--out", "new.jsonl", "--trials", "3")

    def drawn(results, *options):
        assert cli("label", results, "--sample", "12", "--out", "l.html", *options)[0] == 0
        return [key[0] for key in keys_on("l.html")]

    first = drawn("old.jsonl")
    assert len(set(first)) == 12
    assert first == drawn("new.jsonl") != drawn("new.jsonl", "--seed", "1")
    assert drawn("new.jsonl", "--sample", "99")[:12] == first
    assert len(keys_on("l.html")) == 40
    assert {key[1] for key in keys_on("l.html")} == {1, 2, 3}

    page = Path("l.html").read_text()
    assert 'The output contains "yes".' in Page(page).text
    lines = [json.loads(line) for line in Path("new.jsonl").read_text().splitlines()]
    other = {"verdict": {"status": "abstain"}, "label": "fail"}
    Path("new.jsonl").write_text("\n".join(json.dumps(line | other) for line in lines))
    drawn("new.jsonl", "--sample", "99")
    assert Path("l.html").read_text() == page


def test_a_failed_task_is_not_put_to_a_person_and_counts_as_a_fail(cli):
    for at in range(10):
        Path(f"down-{at}").touch()
    cli(*GOOD, "--out", "r.jsonl")
    cli("label", "r.jsonl")
    assert len(keys_on("label.html")) == 30
    write_labels(Path("l.csv"), Results.read("r.jsonl")[10:], lambda row: "pass")
    summary = json.loads(cli("show", "r.jsonl", "--labels", "l.csv", "--json")[1])["summary"]
    assert (summary["pass_rate"], summary["corrected"]["rate"]) == (1, 0.75)


def test_nobody_is_asked_to_label_a_picture_that_is_not_there(cli):
    Path("cat.png").write_bytes(png())
    Path("cases.csv").write_text("input,output,images\n1,yes,cat.png\n")
    for task, code in ([], 2), (["--task", "shop.py:seen"], 0):
        printed = cli("judge", "jury.yaml", "cases.csv", "--json", *task)[1]
        command = ["show", json.loads(printed)["summary"]["run_id"], "--out", "r.jsonl"]
        subprocess.run([sys.executable, "-m", "jurygraph", *command], check=True)
        labelled = subprocess.run([sys.executable, "-m", "jurygraph", "label", "r.jsonl"])
        assert labelled.returncode == code


def test_results_without_cases_cannot_be_labelled(cli):
    cli(*GOOD, "--out", "r.jsonl", "--no-cases")
    code, _, err = cli("label", "r.jsonl")
    assert (code, "holds no outputs" in err, Path("label.html").exists()) == (2, True, False)


def test_the_corrected_rate_gates_on_request(cli):
    cli(*GOOD, "--out", "r.jsonl")
    write_labels(Path("l.csv"), Results.read("r.jsonl"), lambda row: str(int(row.id[1:]) % 2))
    show = ["show", "r.jsonl", "--labels", "l.csv", "--min-corrected-rate"]
    assert [cli(*show, rate)[0] for rate in ("0.3", "0.5", "0.9")] == [0, 3, 1]
    assert "Corrected pass rate 50.0% of all cases" in cli(*show[:4], "--report", "r.html")[1]
    assert "Corrected pass rate 50.0%" in Page(Path("r.html").read_text()).text
    assert cli("show", "r.jsonl", "--min-corrected-rate", "0")[0] == 3
    assert cli(*GOOD, "--labels", "l.csv", "--min-corrected-rate", "0.9")[0] == 1
    code, _, err = cli(*WORSE, "--labels", "l.csv", "--out", "w.jsonl")
    assert (code, "has changed" in err, Results.read("w.jsonl").total) == (2, True, 40)
