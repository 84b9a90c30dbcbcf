"""Gating a pull request against main."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from jurygraph import Results, compare, load
from tests.experiments import trials_of
from tests.test_docs import ROOT, blocks

APP = """\
def main(q): return "ok" if int(q) <= 36 else "no"
def crashes_on_new(q): return main(q) if int(q) <= 40 else {}[1]
def crashes_on_failed(q): return "ok" if int(q) <= 36 else {}[1]
def never(q): return "no"
"""
GATE = ["--baseline", "base.jsonl", "--max-drop", "0.02", "--report", "pr.md"]
AT_TOP = "from own_bot import kb\ndef answer(q): return kb.A\n"
LAZY = "def answer(q):\n    from own_bot import kb\n    return kb.A\n"


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture
def judge(cli):
    write("own_app.py", APP)
    write("jury.yaml", "type: contains\n")

    def run(task, *options, cases=40):
        rows = "".join(f"q{at},{at},ok\n" for at in range(1, cases + 1))
        write("q.csv", f"id,question,reference\n{rows}")
        task = task if ":" in task else f"own_app.py:{task}"
        return cli("judge", "jury.yaml", "q.csv", "--task", task, *options)

    yield run
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def two_checkouts(app, *, inits=("main", ".")):
    for root, answer in (("main", "ok"), (".", "wrong")):
        write(f"{root}/own_bot/own_entry.py", app)
        for module in ("kb", "own_kb"):
            write(f"{root}/own_bot/{module}.py", f"A = {answer!r}")
    for root in inits:
        write(f"{root}/own_bot/__init__.py")


@pytest.mark.parametrize("on_path", [False, True])
@pytest.mark.parametrize("inits", [("main", "."), ("main",), ()])
@pytest.mark.parametrize(
    "app", [AT_TOP, LAZY, "def answer(q):\n    import own_kb\n    return own_kb.A\n"]
)
def test_an_app_imports_from_its_own_checkout(judge, monkeypatch, app, inits, on_path):
    two_checkouts(app, inits=inits)
    if on_path:  # as under `python -m`
        monkeypatch.syspath_prepend(Path.cwd())
    before = list(sys.path)
    assert judge("main/own_bot/own_entry.py:answer", "--min-pass-rate", "1", cases=1)[0] == 0
    assert sys.path == before


def test_a_checkout_above_the_current_folder_keeps_its_own_package(judge, monkeypatch):
    two_checkouts(AT_TOP)
    write("main/jury.yaml", "type: contains\n")
    monkeypatch.chdir("main")
    assert judge("../own_bot/own_entry.py:answer", "--min-pass-rate", "1", cases=1)[0] == 1


def test_a_package_that_python_would_take_from_the_other_checkout_is_refused(judge):
    two_checkouts(AT_TOP, inits=["."])
    code, _, err = judge("main/own_bot/own_entry.py:answer")
    assert (code, "would import own_bot from" in err) == (2, True)


@pytest.mark.usefixtures("judge")
def test_a_jury_files_code_imports_from_its_own_checkout():
    two_checkouts("from own_bot import kb\ndef rule(case): return kb.A == 'ok'\n")
    write("main/jury.yaml", "{type: python, function: 'own_bot/own_entry.py:rule'}")
    assert load("main/jury.yaml").vote({"output": "x"}).passed


def test_a_baseline_that_passed_nothing_is_pointed_out(judge):
    judge("never", "--out", "base.jsonl")
    _, out, err = judge("never", *GATE)
    assert "base.jsonl passed nothing" in out
    assert "which passed nothing" in err


def test_crashes_on_added_questions_pass_no_gate(judge):
    judge("main", "--out", "base.jsonl")
    code, out, err = judge("crashes_on_new", *GATE, cases=60)
    assert (code, "crashed or timed out on 20 of the cases" in err) == (3, True)
    for text in (" ".join(out.split()), Path("pr.md").read_text()):
        assert "doesn't gate their verdicts: 0 passed, 0 failed and 20 had no pass" in text
    assert judge("main", *GATE, cases=60)[0] == 0
    assert "0 passed, 20 failed and 0 had" in Path("pr.md").read_text()


def test_crashes_on_failed_questions_pass_no_gate_and_raise_no_rate(judge):
    judge("main", "--out", "base.jsonl")
    code, out, _ = judge("crashes_on_failed", *GATE, "--json")
    assert (code, json.loads(out)["comparison"]["crashed"]) == (3, ["q37", "q38", "q39", "q40"])
    comment = Path("pr.md").read_text()
    assert comment.index("base.jsonl passed 90.0% (36 of 40)") < comment.index("100.0%")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([None, "F"], [None, "F"], True),
        ([None, "F"], [None, None], None),
        ("FF", ["F", None], None),
    ],
)
def test_only_a_crash_that_the_baseline_had_too_is_tolerated(old, new, expected):
    assert compare(trials_of("PP", old), trials_of("PP", new)).meets(0.5) is expected


def test_a_comment_leads_with_the_gates_result(judge):
    judge("main", "--out", "base.jsonl")
    assert judge("never", *GATE, "--min-pass-rate", "0")[0] == 1
    assert Path("pr.md").read_text().startswith("## Gate failed\n")


def test_a_crash_names_its_line_and_what_to_do(judge):
    _, _, err = judge("crashes_on_failed", "--out", "r.jsonl")
    error = Results.read("r.jsonl")[-1].verdict.error
    assert error.message == "The task raised KeyError: 1 (own_app.py, line 3)"
    assert "Fix the app, and run this command again" in err


def test_a_markdown_report_needs_no_baseline(judge, cli):
    assert judge("main", "--min-pass-rate", "1", "--report", "pr.md", "--out", "r.jsonl")[0] == 1
    comment = Path("pr.md").read_text()
    assert comment.startswith("## Gate failed\n\n- **Gate failed: 36 of 40 passed; 100% must.**")
    assert "| q37 | fail |" in comment
    assert cli("show", "r.jsonl", "--report", "pr.md")[0] == 0
    assert Path("pr.md").read_text().startswith("## 40 judged (36 passed, 4 failed), of 40\n")


def test_results_given_as_cases_point_to_a_recount_that_works(judge, cli):
    judge("main", "--out", "pr.jsonl")
    code, _, err = cli("judge", "jury.yaml", "pr.jsonl")
    assert (code, "load('jury.yaml').recount(Results.read('pr.jsonl'))" in err) == (2, True)
    assert load("jury.yaml").recount(Results.read("pr.jsonl")).passed == 36


@pytest.mark.skipif(sys.platform == "win32", reason="The recipe is for a POSIX shell.")
def test_the_guides_recipe_fails_a_pull_request_that_breaks_a_neighbour(tmp_path):
    scripts = [block.code for block in blocks(ROOT / "docs" / "experiments.md")]
    recipe = [each for each in scripts if "git worktree" in each or "--baseline" in each]
    pr = tmp_path / "pr"
    write(pr / "app.py", "import kb\ncurrent = candidate = lambda question: kb.A\n")
    write(pr / "kb.py", "A = 'ok'")
    write(pr / "checks.py", "def right(case): return case.output == 'ok'\n")
    write(pr / "jury.yaml", "{type: python, function: 'checks:right'}")
    write(pr / "questions.csv", "id,question\nq1,1\n")
    setup = """\
git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm main
git update-ref refs/remotes/origin/main HEAD
echo "A = 'wrong'" > kb.py
"""
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    subprocess.run(["sh", "-ec", setup + "".join(recipe)], cwd=pr, env=env)
    assert "Gate failed: -100.0 points" in (pr / "pr.md").read_text()


@pytest.mark.usefixtures("judge")
def test_an_app_imports_from_its_own_checkout_on_ray():
    pytest.importorskip("ray")
    two_checkouts(LAZY)
    write("q.csv", "question,reference\n1,ok\n")
    command = [Path(sys.executable).with_name("jurygraph"), "judge", "jury.yaml", "q.csv"]
    command += ["--task", "main/own_bot/own_entry.py:answer", "--min-pass-rate", "1"]
    assert subprocess.run([*command, "--engine", "ray", "--workers", "1"]).returncode == 0
