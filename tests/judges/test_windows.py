"""The rules for Windows, with shell scripts that stand in for its programs."""

import pytest

from jurygraph import InputError
from jurygraph.judges import Build, Command, workspace_tools
from tests.judges.test_workspace import rule


@pytest.fixture(autouse=True)
def programs(monkeypatch, tmp_path):
    monkeypatch.setattr("jurygraph.judges.workspace.windows.IS_WINDOWS", True)
    monkeypatch.setenv("PATH", str(tmp_path / "programs"))
    return tmp_path / "programs"


def install(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f'#!/bin/sh\nprintf "%s " ran {name} "$@"\n')
        (folder / name).chmod(0o755)


def test_backslashes_survive_in_a_command_and_escape_nothing():
    line = r'C:\tools\lint.exe src\app.py "C:\My Files\" \\host\share'
    words = [r"C:\tools\lint.exe", r"src\app.py", "C:\\My Files\\", r"\\host\share"]
    assert Command(line).command == words
    with pytest.raises(InputError, match="needs a shell"):
        Command(r"lint src\& other")


def test_a_model_may_give_an_allowed_command_with_or_without_quotes(programs, tmp_path):
    install(programs, "lint.cmd")
    tool = workspace_tools(tmp_path, commands=[r"lint src\app.py"])[-1]
    for command in (r"lint src\app.py", tool.description.splitlines()[-1]):
        assert r"ran lint.cmd src\app.py" in tool.invoke({"command": command})


@pytest.mark.parametrize(
    ("marker", "own", "chosen"),
    [
        ("package.json", ["npm.cmd"], "ran npm.cmd run build"),
        ("pom.xml", [], "ran mvn.cmd -B compile"),
        ("pom.xml", ["mvnw", "mvnw.cmd"], "ran mvnw.cmd"),
        ("build.gradle", ["gradlew", "gradlew.bat"], "ran gradlew.bat"),
        ("setup.py", [".venv/Scripts/python.exe"], "ran .venv/Scripts/python.exe"),
    ],
)
def test_a_build_finds_the_program_for_windows(programs, tmp_path, marker, own, chosen):
    install(programs, "npm", "npm.cmd", "mvn", "mvn.cmd")
    install(tmp_path, *own)
    assert chosen in rule(Build(), tmp_path, {marker: '{"scripts": {"build": "tsc"}}'}).reasoning


def test_only_a_path_finds_a_program_in_the_workspace(tmp_path, monkeypatch):
    install(tmp_path, "check.bat")
    assert rule(Command("./check"), tmp_path).passed
    monkeypatch.chdir(tmp_path)
    assert rule(Command("check"), tmp_path).error.kind == "not_installed"


@pytest.mark.parametrize("word", ["a&b", "%PATH%", 'say "no"', "a\nb"])
def test_a_script_is_given_nothing_that_it_would_take_as_code(programs, tmp_path, word):
    install(programs, "script.cmd", "program.exe")
    assert "as code" in rule(Command(["script", word]), tmp_path).error.message
    assert rule(Command(["program", word]), tmp_path).passed


def test_a_wrapper_is_not_run_from_a_folder_whose_name_it_would_take_as_code(tmp_path):
    install(tmp_path / "R&D", "mvnw.cmd")
    assert "'&' as code" in rule(Build(), tmp_path / "R&D", {"pom.xml": ""}).error.message
