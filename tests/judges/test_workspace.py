import asyncio
import json
import os
import select
import shutil
import sys
from pathlib import Path

import pytest

from jurygraph.core.errors import InputError
from jurygraph.judges import Build, Command, FileContent, FileExists, Tests


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def rule(judge, root, files=(), **fields):
    for name, text in dict(files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return judge.vote({"output": "", "workspace": root, **fields})


def python(code, **options):
    return Command([sys.executable, "-c", code], **options)


@pytest.mark.parametrize("path", ["", " ", ".", "src/", "../x", "a/../../x", "..\\x", "/x", "C:x"])
def test_a_path_that_is_no_file_in_a_workspace_is_refused_at_construction(path):
    with pytest.raises(InputError):
        FileExists(path)
    with pytest.raises(InputError):
        FileContent(path, contains="a")


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("missing", "does not exist"),
        ("folder", "a folder"),
        ("pipe", "not a file"),
        ("out", "outside"),
        ("up/project-2", "outside"),
        ("loop", "'loop'"),
    ],
)
def test_only_a_regular_file_inside_the_workspace_passes(root, path, reason):
    (root.parent / "project-2").write_text("a")
    (root / "folder").mkdir()
    os.mkfifo(root / "pipe")
    for name, target in {"out": "../project-2", "up": "..", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    for judge in (FileExists(path), FileContent(path, contains="z", negate=True)):
        judgment = rule(judge, root)
        assert judgment.status == "fail"
        assert reason in judgment.reasoning


def test_links_that_stay_inside_are_followed(root):
    (root / "link").symlink_to("a.txt")
    (root.parent / "alias").symlink_to(root)
    assert rule(FileExists(["a.txt", "link"]), root.parent / "alias", {"a.txt": ""}).passed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(root, encoding):
    (root / "a").write_bytes("café\r\nopen\r\n".encode(encoding))
    assert rule(FileContent("a", equals="café\nopen"), root).passed
    assert rule(FileContent("a", pattern="(?m)^CAFÉ$", ignore_case=True), root).passed
    assert rule(FileContent("a", contains=["café", "shut"]), root).reasoning == (
        "'a' does not contain 'shut'."
    )


def test_a_file_over_the_limit_is_an_error(root):
    (root / "a").write_bytes(b"a" * 10_000_001)
    assert rule(FileContent("a", contains="a"), root).error.kind == "too_large"


@pytest.mark.parametrize(
    "judge", [FileExists("a"), FileContent("a", equals=""), Command("true"), Build(), Tests()]
)
def test_a_case_without_a_workspace_is_an_error(judge, root):
    assert rule(judge, None).error.kind == "missing_field"
    assert rule(judge, root / "gone").error.kind == "bad_workspace"


def test_a_command_passes_on_zero_and_otherwise_fails_with_its_output(root):
    assert rule(Command("test -f 'a b'"), root, {"a b": ""}).passed
    judgment = rule(Command(["sh", "-c", r"printf '\033[31mbro''ken\377' >&2; exit 3"]), root)
    assert (judgment.status, judgment.metadata["exit_code"]) == ("fail", 3)
    assert judgment.reasoning.endswith("code 3.\nbroken\ufffd")


@pytest.mark.parametrize("command", ["./absent", ["sh", "-c", "./absent"]])
def test_a_missing_program_is_an_error(root, command):
    assert rule(Command(command), root).error.kind == "not_installed"


def test_case_text_reaches_a_command_only_as_data(root):
    text = "$(touch made); `touch made` {output} é"
    assert rule(Command("tee got"), root, output=text).passed
    assert [file.read_text() for file in root.iterdir()] == [text]
    rule(Command("tee got", stdin="case"), root, input="why", label="pass")
    case = json.loads((root / "got").read_text())
    assert (case["input"], "label" in case) == ("why", False)
    assert rule(Command("true"), root, output="unread" * 100_000).passed


def test_a_command_sees_no_secret_unless_it_is_named(root, monkeypatch):
    names = {"A_API_KEY": "abc", "DB_URL": "postgres://u:pw@db/x", "B_TOKEN": "t", "PLAIN": "1"}
    for name, value in names.items():
        monkeypatch.setenv(name, value)
    rule(python("import os; print(*os.environ, file=open('env','w'))", keep_env=["B_TOKEN"]), root)
    assert set((root / "env").read_text().split()) & set(names) == {"B_TOKEN", "PLAIN"}


def test_a_flood_of_output_keeps_both_ends(root):
    reasoning = rule(python("print('FIRST'.lower(), 'x' * 20**5, 'LAST'.lower())"), root).reasoning
    assert "first" in reasoning
    assert reasoning.endswith("last")
    assert len(reasoning) < 1000


@pytest.mark.parametrize("ending", ["timeout", "cancel", "exit"])
def test_no_child_outlives_its_command(root, ending):
    # The child holds this pipe open, so reading gives an end of file only once it is dead.
    os.mkfifo(root / "alive")
    alive = os.open(root / "alive", os.O_RDONLY | os.O_NONBLOCK)
    script = "exec 3>alive; sleep 30 & echo begun | tr a-z A-Z; touch started"
    script += "" if ending == "exit" else "; wait"
    judge = Command(["sh", "-c", script], timeout=1 if ending == "timeout" else 20)

    async def vote():
        task = asyncio.create_task(judge.avote({"output": "", "workspace": root}))
        while ending == "cancel" and not task.done():
            await asyncio.sleep(0.01)
            if (root / "started").exists():
                task.cancel()
        return (await asyncio.gather(task, return_exceptions=True))[0]

    result = asyncio.run(vote())
    with os.fdopen(alive, "rb") as pipe:
        assert select.select([pipe], [], [], 10)[0]
        assert pipe.read() == b""
    if ending == "timeout":
        assert result.error.kind == "timeout"
        assert "BEGUN" in result.error.message
    else:
        assert result.passed if ending == "exit" else isinstance(result, asyncio.CancelledError)


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        ("def test_a(): assert 1", "pass", "1 passed"),
        ("def test_a(): assert 1 == 2", "fail", "assert 1 == 2"),
        ("", "fail", "no tests ran"),
        ("import pytest\ndef test_a(): pytest.skip()", "fail", "no test ran"),
    ],
)
def test_pytest_passes_only_when_a_test_ran_and_none_failed(
    root, monkeypatch, body, status, reason
):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    judgment = rule(Tests(), root, {"tests/test_a.py": body, "pytest.ini": "[pytest]\naddopts=-qq"})
    assert judgment.status == status
    assert reason in judgment.reasoning


def test_python_builds_when_its_own_files_compile(root):
    assert rule(Build(), root, {"app.py": "x = 1", ".venv/lib/old.py": "print 1"}).passed
    assert "SyntaxError" in rule(Build(), root, {"pkg/bad.py": "def"}).reasoning


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("makefile", "status"),
    [("test:\n\ttrue", "pass"), ("test:\n\tfalse", "fail"), ("test:", "fail"), ("all:", "fail"),
     ("test:\n\t./absent", "error")],
)  # fmt: skip
def test_make_has_to_run_something(root, makefile, status):
    assert rule(Tests(), root, {"Makefile": makefile}).status == status


SCRIPTS = json.dumps({"scripts": {"test": "x", "build": "x"}})
SUREFIRE = "Tests run: 2, Failures: 0, Errors: 0, Skipped: "


@pytest.mark.parametrize(
    ("marker", "program", "some", "none"),
    [
        ("package.json", "npm", "# pass 1", "# pass 0"),
        ("pom.xml", "mvn", SUREFIRE + "1", SUREFIRE + "2"),
        ("build.gradle.kts", "gradle", "> Task :app:test", "> Task :app:test NO-SOURCE"),
        ("Cargo.toml", "cargo", "ok. 10 passed;\nok. 0 passed;", "ok. 0 passed;"),
    ],
)
def test_each_tool_is_detected_and_its_empty_run_fails(
    root, monkeypatch, marker, program, some, none
):
    stand_in = root.parent / program
    stand_in.write_text(f"#!/bin/sh\n{shutil.which('cat')} says")
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", str(root.parent))
    assert rule(Tests(), root, {marker: SCRIPTS, "Makefile": "", "says": some}).passed
    assert "no test ran" in rule(Tests(), root, {"says": none}).reasoning
    assert rule(Build(), root).metadata["command"].startswith(program)
    stand_in.unlink()
    assert rule(Tests(), root).error.kind == "not_installed"


def test_no_project_or_two_is_an_error_until_a_tool_is_named(root):
    assert rule(Tests(), root).error.kind == "unknown_project"
    assert rule(Build(), root, {"setup.py": "", "package.json": "{}"}).passed
    assert "pytest or npm" in rule(Tests(), root, {"package.json": SCRIPTS}).error.message
    assert rule(Build("python"), root).passed


def test_a_named_tool_fails_where_it_has_no_project(root):
    judgment = rule(Tests("npm"), root, {"../package.json": SCRIPTS})
    assert (judgment.status, judgment.reasoning) == ("fail", "The workspace has no package.json.")
    assert rule(Build("python"), root).status == "fail"


def test_a_projects_own_environment_without_pytest_is_an_error(root):
    own = root / ".venv/bin/python"
    files = {own: f'#!/bin/sh\nexec "{Path(sys.executable)}" -I -S "$@"', "test_a.py": ""}
    rule(FileExists("test_a.py"), root, files)
    own.chmod(0o755)
    assert rule(Tests(), root).error.kind == "not_installed"


@pytest.mark.parametrize(
    "build",
    [
        *(lambda c=c: Command(c) for c in ["", [], [1], "a 'b", "a && b", "a|b", "A=1 b", "a\nb"]),
        lambda: Command("a", timeout=0),
        lambda: Command("a", stdin="input"),
        lambda: Tests("jest"),
        lambda: FileContent("a"),
        lambda: FileContent("a", equals="a", pattern="a"),
        lambda: FileContent("a", equals="a", negate=True),
    ],
)
def test_bad_arguments_are_refused_at_construction(build):
    with pytest.raises(InputError):
        build()


def test_every_option_changes_the_fingerprint():
    judges = [
        *(FileExists("a"), FileExists("b"), Build(), Tests(), Tests("npm")),
        *(FileContent("a", contains="a"), FileContent("a", contains="b")),
        *(Command("a"), Command("a '|'"), Command("a", stdin="case"), Command("a", keep_env=["A"])),
    ]
    assert len({judge.fingerprint() for judge in judges}) == len(judges)


def test_a_virtual_environment_alone_is_no_python_build(root):
    judgment = rule(Build(), root, {"pyproject.toml": "", ".venv/lib/six.py": "x = 1"})
    assert (judgment.status, judgment.reasoning) == ("fail", "The workspace has no Python file.")
