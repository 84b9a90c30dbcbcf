import json
import subprocess
import sys
from pathlib import Path

import pytest

from jurygraph import Jury, Policy, evaluate
from jurygraph.judges import Length
from tests.recorded import ROWS, SKILLS, as_case, fitted, readers, simulate, write


@pytest.fixture
def votes(tmp_path):
    return write(tmp_path / "votes.csv", simulate(24))


def test_it_prints_the_report_and_saves_the_policy_and_the_page(cli):
    votes = write(Path("votes.csv"), ROWS)
    code, out, _ = cli("calibrate", votes, "--out=p.json", "--report=r.html")
    assert (code, out) == (0, f"{fitted()}\n")
    assert Policy.load("p.json") == fitted()
    assert "<svg" in Path("r.html").read_text("utf-8")


def test_json_has_the_diagnosis_and_the_policy(cli, votes):
    code, out, _ = cli("calibrate", votes, "--json", *(f"--cost={name}=0.5" for name in SKILLS))
    printed = json.loads(out)
    assert (code, printed["diagnosis"]["labelled"]) == (0, 24)
    assert Policy.of(printed["policy"]).judges[0].cost == 0.5


def test_a_failed_certificate_is_a_failed_gate_and_keeps_the_old_policy(cli, votes):
    Path("p.json").write_text("old")
    code, out, err = cli(
        "calibrate", votes, "--max-error=0.001", "--confidence=0.95", "--out=p.json"
    )
    assert (code, Path("p.json").read_text()) == (1, "old")
    assert "under 0.1% can't be certified at 95% confidence" in out
    assert "p.json was not written" in err


def test_slices_and_a_limit_on_false_passes_reach_the_saved_policy(cli):
    rows = [row | {"topic": row["label"] if n % 9 else "fail"} for n, row in enumerate(ROWS[:150])]
    options = "--by=topic", "--max-false-pass=0.2", "--out=p.json"
    assert cli("calibrate", write(Path("votes.csv"), rows), *options)[0] == 0
    policy = Policy.load("p.json")
    assert (policy.by, policy.certificate.max_false_pass) == ("topic", 0.2)


def test_a_limit_on_false_passes_that_is_not_certified_fails_the_gate(cli, votes):
    assert cli("calibrate", votes, "--max-false-pass=0.01")[0] == 1


def test_a_requirement_is_announced_once_and_is_in_the_order(tmp_path):
    jury = Jury({"short": Length(max=9), **readers(["ace"])}, veto=["short"])
    evaluate(jury, map(as_case, simulate(24)), out=tmp_path / "results.jsonl")
    # In this process, pytest's own log handler would hide a warning on standard error.
    command = [sys.executable, "-m", "jurygraph", "calibrate", tmp_path / "results.jsonl"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout + done.stderr).count("needed a pass from short") == 1
    assert [line.split()[0] for line in done.stdout.splitlines()[-2:]] == ["short", "ace"]


def test_without_labels_it_gives_the_agreement_and_what_to_label(cli, tmp_path):
    rows = [row | {"label": ""} for row in simulate(30)]
    code, out, _ = cli("calibrate", write(tmp_path / "votes.csv", rows))
    assert code == 0
    assert "Krippendorff's alpha" in out
    assert "Most worth labelling" in out


@pytest.mark.parametrize(
    "options",
    [["--out=votes.csv"], ["--out=x", "--report=x"], ["--max-error=20"], ["--cost=ace"]],
)
def test_bad_usage_writes_nothing(cli, votes, options):
    before = votes.read_bytes()
    assert cli("calibrate", votes, *options)[0] == 2
    assert (list(Path().iterdir()), votes.read_bytes()) == ([Path("votes.csv")], before)
