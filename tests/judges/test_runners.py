"""`runner_outputs.json` holds what real runners printed when they exited with 0, a little trimmed.

In a run named "some", one test passed and another may have been skipped. No other run should pass.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from jurygraph.judges import Build, Command, Tests

OUTPUTS = json.loads(Path(__file__).with_name("runner_outputs.json").read_text("utf-8"))
MARKERS = {
    "npm": {"package.json": '{"scripts": {"test": "x"}}'},
    "make": {"Makefile": ""},
    "mvn": {"pom.xml": ""},
    "gradle": {"build.gradle": ""},
    "cargo": {"Cargo.toml": ""},
}
REPORT = "build/test-results/test/TEST-ATest.xml"
CRATE = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'


def rule(judge, root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return judge.vote({"output": "", "workspace": root})


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Judges a project whose tool is a stand-in that prints `output`, runs `then`, and succeeds."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def replay(program, output, *, judge=None, files=None, then=""):
        (tmp_path / program).write_text(f"#!/bin/sh\ncat says\n{then}")
        (tmp_path / program).chmod(0o755)
        files = MARKERS[program] | {"says": output} | (files or {})
        return rule(judge or Tests(), tmp_path / "project", files)

    return replay


def report(tests, skipped):
    return f'<testsuite name="A" tests="{tests}" skipped="{skipped}" failures="0" errors="0">'


@pytest.mark.parametrize("run", [run for run in OUTPUTS if run != "gradle skipped"])
def test_a_run_passes_only_if_a_test_passed_and_none_failed(replay, run):
    runner, kind = run.split()
    own = {"maven": "mvn", "gradle": "gradle", "cargo": "cargo"}
    judgment = replay(own.get(runner, "npm"), OUTPUTS[run])
    assert judgment.status == ("pass" if kind == "some" else "fail")


@pytest.mark.parametrize("runner", ["maven", "gradle", "cargo", "pytest", "go"])
def test_a_runner_is_understood_behind_make(replay, runner):
    assert replay("make", OUTPUTS[f"{runner} some"] + OUTPUTS["jest empty"]).passed
    assert not replay("make", OUTPUTS[f"{runner} some"] + OUTPUTS["maven failed"]).passed


def test_a_monorepos_labels_hide_nothing(replay):
    for kind, status in {"some": "pass", "skipped": "fail", "failed": "fail"}.items():
        lines = OUTPUTS[f"vitest {kind}"].splitlines(keepends=True)
        assert replay("npm", "".join(f"app:test: {line}" for line in lines)).status == status


def test_a_tests_own_words_are_not_totals(replay):
    assert replay("npm", "  ✓ retries 2 failed jobs\n" + OUTPUTS["jest some"]).passed
    assert not replay("npm", "  ○ skipped shows 2 passed\n" + OUTPUTS["jest skipped"]).passed


@pytest.mark.parametrize(
    ("program", "middle", "end", "status"),
    [
        ("mvn", "maven failed", "maven some", "fail"),
        ("mvn", "maven some", "maven skipped", "pass"),
        ("npm", "jest skipped", None, "fail"),
    ],
)
def test_totals_count_even_where_long_output_is_cut(replay, program, middle, end, status):
    flood = ("log " * 25 + "\n") * 3000
    assert replay(program, flood + OUTPUTS[middle] + flood + OUTPUTS.get(end, "")).status == status


@pytest.mark.parametrize(("skipped", "status"), [(1, "pass"), (2, "fail")])
def test_gradles_new_reports_tell_whether_every_test_skipped(replay, skipped, status):
    files = {"new": report(2, skipped), REPORT.replace("ATest", "Old"): report(5, 0)}
    judgment = replay("gradle", OUTPUTS["gradle skipped"], files=files, then=f"cp new {REPORT}")
    assert judgment.status == status


def test_a_build_whose_failure_was_ignored_fails(replay):
    assert replay("mvn", OUTPUTS["maven broken"], judge=Build()).status == "fail"
    assert replay("mvn", OUTPUTS["maven switched-off"], judge=Build()).passed


@pytest.mark.parametrize(
    ("script", "status"),
    [("echo ok", "fail"), ("echo 'later' && exit 0", "fail"), ("true", "fail"),
     ("echo testing && node check.js", "pass")],
)  # fmt: skip
def test_an_npm_script_has_to_run_something(replay, script, status):
    files = {"package.json": json.dumps({"scripts": {"test": script}})}
    assert replay("npm", "", files=files).status == status


def test_a_command_is_judged_by_its_exit_code_alone(replay):
    assert replay("npm", OUTPUTS["jest failed"], judge=Command("npm test")).passed


@pytest.mark.parametrize(
    ("test", "status"),
    [
        ("def test_a(): assert 0\ndef test_b(): pass", "fail"),
        ("import pytest\ndef test_a(): pytest.skip('3 passed before')", "fail"),
        ("def test_a(): print('\\n1 failed in 0.1s')", "pass"),
    ],
)
def test_pytests_own_totals_outrank_its_exit_code(tmp_path, monkeypatch, test, status):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    files = {
        "conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 0",
        "pytest.ini": "[pytest]\naddopts = -s -rs --color=yes",
    }
    assert rule(Tests(), tmp_path, files | {"test_a.py": test}).status == status


@pytest.mark.parametrize("judge", [Build(), Tests()])
def test_cargo_takes_in_every_member_but_only_from_a_workspaces_root(replay, judge):
    for manifest, whole in {"[package]\n[workspace]": True, "[package]": False}.items():
        judgment = replay("cargo", "", judge=judge, files={"Cargo.toml": manifest})
        assert ("--workspace" in judgment.metadata["command"]) == whole


def test_go_is_asked_to_name_each_test(replay):
    judgment = replay("make", "", files={"go.mod": ""}, then="echo $GOFLAGS")
    assert "-test.v=true" in judgment.reasoning


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
@pytest.mark.parametrize(("member", "status"), [("", "pass"), ("fn", "fail")])
def test_real_cargo_finds_a_broken_member(tmp_path, member, status):
    files = {
        "Cargo.toml": CRATE.format("app") + '[workspace]\nmembers = ["part"]',
        "src/lib.rs": "#[test] fn works() {}",
        "part/Cargo.toml": CRATE.format("part"),
        "part/src/lib.rs": member,
    }
    assert [rule(judge, tmp_path, files).status for judge in (Build(), Tests())] == [status] * 2


@pytest.mark.skipif(not (shutil.which("go") and shutil.which("make")), reason="needs go and make")
@pytest.mark.parametrize(("body", "status"), [("", "pass"), ("t.Skip()", "fail")])
def test_real_go_needs_a_passed_test_in_only_one_package(tmp_path, body, status):
    files = {
        "Makefile": "test:\n\tgo test ./...",
        "go.mod": "module app",
        "a/a_test.go": f'package a\nimport "testing"\nfunc TestA(t *testing.T) {{ {body} }}',
        "b/b.go": "package b",
    }
    assert rule(Tests(), tmp_path, files).status == status


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize("reporter", ["tap", "spec"])
@pytest.mark.parametrize(("call", "status"), [("test", "pass"), ("test.skip", "fail")])
def test_a_node_file_that_defines_no_test_is_no_passed_test(tmp_path, reporter, call, status):
    script = f"node --test --test-reporter={reporter}"
    files = {
        "package.json": json.dumps({"scripts": {"test": script}}),
        "empty.test.js": "",
        "a.test.js": f"require('node:test').{call}('index.js', () => {{}})",
    }
    assert rule(Tests(), tmp_path, files).status == status
