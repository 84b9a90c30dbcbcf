import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from jurygraph.calibration.policy import Policy
from jurygraph.cli import app

NAMES = [
    'a"] --> b["c',
    "<b>x</b> `y` $$z$$",
    "%%{init: {}}%%",
    "direction LR",
    "[red]\x1b[2J\nend",
]


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(jury, *options):
    Path("jury.yaml").write_text(jury if isinstance(jury, str) else json.dumps(jury), "utf-8")
    return CliRunner().invoke(app, ["plan", "jury.yaml", *options], catch_exceptions=False)


def test_it_needs_no_key_builds_no_model_and_writes_no_file(monkeypatch):
    monkeypatch.delattr("jurygraph.models.resolving.build")
    seats = [{"type": "llm", "criteria": "x"}, {"type": "pairwise", "model": "openai:a"}]
    found = json.loads(plan({"type": "jury", "judges": seats}, "--json").stdout)
    assert [seat["models"] for seat in found["tree"]["seats"]] == [["local:"], ["openai:a"]]
    assert found["calls"] == {"fewest": 3, "most": 3}
    assert [(each["path"], each["kind"]) for each in found["warnings"]] == [([], "even_majority")]
    assert [path.name for path in Path().iterdir()] == ["jury.yaml"]


def test_any_seat_name_stays_text():
    jury = {"type": "cascade", "stages": {name: {"type": "human"} for name in NAMES}}
    assert "└─ [red]\\x1b[2J end: human" in plan(jury).stdout
    chart = plan(jury, "--mermaid").stdout
    labels = re.findall(r'^ +n\d\["([^"<>`$%]*)<br>[^"]*"\]$', chart, re.MULTILINE)
    read = [re.sub(r"#(\d+);", lambda hit: chr(int(hit[1])), label) for label in labels]
    assert read == [*NAMES[:-1], "[red]\\x1b[2J end"]
    assert "direction LR" not in chart
    assert re.findall(r"-->\|(.*?)\|", chart) == ["passed"] * 4


def test_warnings_stay_out_of_the_diagram():
    result = plan({"type": "repeat", "times": 2, "judge": {"type": "human"}}, "--mermaid")
    assert "Warning" in result.stderr
    assert "Warning" not in result.stdout


def test_one_format_at_a_time():
    assert plan({"type": "human"}, "--mermaid", "--json").exit_code == 2


@pytest.mark.parametrize(("min_gain", "fewest"), [(0, 2), (0.5, 1)])
def test_a_policy_asks_only_its_own_judges(min_gain, fewest):
    common = {"reads": "vote", "weight": 3, "cost": 1, "mean": 0.5}
    members = [{"name": "b", "covariance": [0.25]}, {"name": "a", "covariance": [0.1, 0.25]}]
    judges = [common | member for member in members]
    Policy(judges=judges, seats=dict.fromkeys("abc"), bias=-3, min_gain=min_gain).save("p.json")
    seats = {name: {"type": "llm", "criteria": "x", "model": "openai:a"} for name in "abc"}
    jury = {"type": "jury", "judges": seats, "strategy": {"type": "policy", "path": "p.json"}}
    found = json.loads(plan(jury, "--json").stdout)
    assert found["calls"] == {"fewest": fewest, "most": 2}
    assert [step["path"] for step in found["longest_chain"]] == [["b"], ["a"]]
    assert found["warnings"] == []
    assert "policy (order b → a)" in plan(jury).stdout
