import asyncio
import os
import re

import pytest

from jurygraph.core.errors import InputError
from jurygraph.judges import workspace_tools

PRIVATE = [".env", "src/.ENV.local", "prod.env", ".git/config", ".jurygraph/runs.db", "tls.pem"]


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "project"
    files = {"src/app.py": "one\r\nTwo (2)\r\n", ".env.example": "A=", "node_modules/x.js": "two"}
    for name, text in {**files, **dict.fromkeys([*PRIVATE, "../outside"], "hunter2")}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for name, target in {"out": "../outside", "up": "..", "notes": ".env", "self": "."}.items():
        (root / name).symlink_to(target)
    return root


@pytest.fixture(params=["sync", "async"])
def use(request, root):
    commands = ["cat src/app.py", ["sh", "-c", "echo begun; sleep 30"], "./absent"]
    tools = {tool.name: tool for tool in workspace_tools(root, commands=commands, timeout=1)}

    def use(name, **args):
        call = {"type": "tool_call", "id": "1", "name": name, "args": args}
        tool = tools[name]
        return tool.invoke(call) if request.param == "sync" else asyncio.run(tool.ainvoke(call))

    return use


def test_run_command_is_offered_only_when_commands_are_named(root):
    assert {tool.name: list(tool.args) for tool in workspace_tools(root)} == {
        "list_files": ["path"],
        "read_file": ["path", "start_line"],
        "search_files": ["text", "path"],
    }
    assert "pytest -q" in workspace_tools(root, commands=["pytest -q"])[-1].description


def test_the_tools_list_read_and_search(use, root):
    listed = use("list_files").content.split("\n")
    assert listed == [".env.example", "node_modules/", "self/", "src/", "src/app.py"]
    assert use("read_file", path="src/app.py").content == "1: one\n2: Two (2)"
    assert use("read_file", path=str(root / "src/app.py"), start_line=2).content == "2: Two (2)"
    assert use("search_files", text="two").content == "src/app.py:2: Two (2)"
    assert use("search_files", text="(", path="src/app.py").content == "src/app.py:2: Two (2)"
    assert use("search_files", text="two", path="node_modules").content.endswith("x.js:1: two")


def test_secrets_and_the_outside_are_refused_by_every_route(use, root):
    outside = ["../outside", "out", "up/outside", str(root.parent / "outside"), "../absent"]
    for reason, paths in {"withheld": [*PRIVATE, "notes", ".git"], "outside the": outside}.items():
        for path in paths:
            for reply in (
                use("read_file", path=path),
                use("list_files", path=path),
                use("search_files", text="hunter", path=path),
            ):
                assert reply.status == "error"
                assert reason in reply.content
    assert use("search_files", text="hunter").content.startswith("No line")


def test_a_models_slips_come_back_as_refusals(use, root):
    (root / "image").write_bytes(b"\x89PNG\0")
    os.mkfifo(root / "pipe")
    for path in ["", "src", "absent", "image", "pipe", "a\0", "a" * 5000, "src/app.py/x"]:
        assert use("read_file", path=path).status == "error"
    assert "path: Field required" in use("read_file", file="a").content
    assert use("search_files", text="").status == "error"
    assert use("search_files", text="PNG").content.startswith("No line")


def test_output_is_bounded_and_a_long_file_can_be_read_in_pages(use, root):
    (root / "long").write_text("".join(f"line {n}\n" for n in range(1, 2001)))
    (root / "wide").write_text("x" * 100_000 + "needle")
    for n in range(100):
        (root / f"{n:0200}").touch()
    for reply in (use("list_files"), use("search_files", text="line")):
        assert len(reply.content) < 12_200
        assert "Cut here" in reply.content
    assert len(use("read_file", path="wide").content) < 2_100
    assert use("search_files", text="needle").content.endswith("xneedle")
    seen, start = [], [1]
    while start:
        page = use("read_file", path="long", start_line=int(start[0])).content
        seen += re.findall(r"(?m)^(\d+): line \1$", page)
        start = re.findall(r"start_line=(\d+)", page)
    assert seen == [str(n) for n in range(1, 2001)]


def test_only_the_named_commands_run(use, root):
    assert use("run_command", command="cat src/app.py").content.endswith("code 0.\none\nTwo (2)")
    for command in ["cat .env", "cat src/app.py .env", "cat src/app.py; touch made", "cat '", ""]:
        reply = use("run_command", command=command)
        assert reply.status == "error"
        assert "not allowed" in reply.content
    assert not (root / "made").exists()
    assert "can't be started" in use("run_command", command="./absent").content
    assert "out of time" in use("run_command", command="sh -c 'echo begun; sleep 30'").content


def test_a_bad_root_or_command_list_is_refused(root):
    for folder, commands in [("", []), (root / "absent", []), (root, "pytest"), (root, ["a | b"])]:
        with pytest.raises(InputError):
            workspace_tools(folder, commands=commands)
