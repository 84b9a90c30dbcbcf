import io
import json
import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest
import typer

from jurygraph.cli import main
from tests.servers import HANG, Fault, Reply

CHAT = ["chat", "--model", "ollama:test-model"]
ROSTER = {"judges": [{"name": "facts", "criteria": "It is true."}]}


def ruling(approved, feedback=""):
    return Reply(tools={"judge_verdict": {"approved": approved, "feedback": feedback}})


def said(request):
    return [message.get("content") for message in request.body["messages"]][1:]


@pytest.fixture(autouse=True)
def settings(server, tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    return Path(typer.get_app_dir("jurygraph"), "chat.json")


def test_only_the_reviewed_answer_is_printed_and_remembered(cli, server):
    server.script("Five.", ROSTER, ruling(False, "Count again."), "Four.", ruling(True), "Bye.")
    code, out, err = cli(*CHAT, stdin="2+2?\n\nthanks\n")
    assert (code, out) == (0, "Four.\n\nBye.\n\n")
    assert err.splitlines()[1:] == [
        "[judge] reviewing output - facts",
        "[judge] revision requested (1/2): facts: Count again.",
        "[judge] reviewing output - facts",
        "[judge] approved by facts",
    ]
    assert said(server.requests[-1]) == ["2+2?", "Four.", "thanks"]


def test_a_path_outside_the_workspace_and_an_unnamed_command_are_refused(cli, server, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "outside.txt").write_text("PRIVATE")
    tries = {"read_file": {"path": "../outside.txt"}, "run_command": {"command": "touch made"}}
    named = Reply(tools={"run_command": {"command": "echo hello"}})
    server.script(Reply(tools=tries), named, "Done.", Reply(tools=tries), ruling(True))
    options = ["--workspace", "project", "--allow-command", "echo hello"]
    code, out, err = cli(*CHAT, *options, stdin="/judges add safe security_audit\nGo.\n")
    assert (code, out) == (0, "Done.\n\n")
    for request in (server.requests[1], server.requests[4]):  # the author's and the judge's
        assert "outside the workspace" in said(request)[-2]
        assert "not allowed" in said(request)[-1]
    assert "code 0.\nhello" in said(server.requests[2])[-1]
    assert "not allowed" in err
    assert "PRIVATE" not in str(server.requests)
    assert not (tmp_path / "project/made").exists()


def test_tools_are_read_only_unless_more_are_given(cli, server, tmp_path):
    (tmp_path / "chat_extras.py").write_text(
        'def weather() -> str:\n    "Get it."\n    return "Rain"'
    )
    server.script(Reply(tools={"weather": {}}), "Hello.")
    cli(*CHAT, "--tools", "chat_extras:weather", stdin="hi\n")
    offered = [tool["function"]["name"] for tool in server.requests[0].body["tools"]]
    assert offered == ["list_files", "read_file", "search_files", "weather"]
    assert "Rain" in said(server.requests[1])[-1]


def test_auto_is_remembered_and_the_roster_is_not(cli, server):
    lines = "/judges add tone It is  polite.\n/judges add b x\n/judges remove b\n/judges auto off\n"
    assert cli(*CHAT, stdin=lines)[2].endswith("tone: It is  polite.\nAuto is off.\n")
    server.script("Four.")
    _, out, err = cli(*CHAT, stdin="/judges\n2+2?\n/judges auto on\n")
    assert "No judge is seated. Auto is off" in err
    assert (out, len(server.requests)) == ("Four.\n\n", 1)
    assert "Auto is on" in cli(*CHAT, stdin="/judges\n/judges add a x\n/judges clear\n")[2]
    assert "Auto is off" in cli(*CHAT, stdin="/judges\n")[2]


@pytest.mark.parametrize("text", ["{", "[]", "\udcff"])
def test_broken_settings_are_ignored_and_then_replaced(cli, settings, text):
    settings.parent.mkdir(parents=True)
    settings.write_text(text, errors="surrogateescape")
    code, _, err = cli(*CHAT, stdin="/judges\n/judges auto off\n")
    assert (code, "can't be read" in err, "Auto is on" in err) == (0, True, True)
    assert json.loads(settings.read_text()) == {"auto_judges": False}


@pytest.mark.parametrize("line", ["/judge", "/judges add x", "/judges remove x", "/judges auto 1"])
def test_a_bad_command_is_explained_and_reaches_no_model(cli, server, line):
    code, _, err = cli(*CHAT, stdin=f"{line}\n/help\n")
    assert (code, server.requests) == (3, [])
    assert err.index("Error: ") < err.rindex("/judges add NAME CRITERIA")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_piped_lines_are_read_as_windows_saves_them(server, monkeypatch, encoding):
    lines = "/judges auto off\r\nCafé?\r\n".encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines), "utf-8"))
    monkeypatch.setattr(sys, "argv", ["jurygraph", *CHAT])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert [said(request) for request in server.requests] == [["Café?"]]


def test_a_failed_turn_is_reported_and_forgotten_and_text_stays_text(cli, server):
    server.script(Fault(400, "No."), "\x1b[2J[bold]Hi", "Hi.")
    code, out, err = cli(*CHAT, stdin="/etc/hosts is what?\nhi\n/new\nhello\n/exit\nmore\n")
    assert (code, out) == (3, "\\x1b[2J[bold]Hi\n\nHi.\n\n")
    assert "Error: There is no answer to review." in err
    assert [said(request) for request in server.requests[1:]] == [["hi"], ["hello"]]


@pytest.mark.parametrize(
    "options",
    [
        ["--workspace", "missing"],
        ["--allow-command", "a && b"],
        ["--tools", "math:pi"],
        ["--tools", "langchain_core.tools:BaseToolkit"],
        ["--judge-model", "nowhere:model"],
    ],
)
def test_bad_options_end_it_at_the_start(cli, server, options):
    code, _, err = cli(*CHAT, *options, stdin="hi\n")
    assert (code, err[:7], server.requests) == (2, "Error: ", [])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_in_a_terminal_lines_are_edited_and_recalled_and_ctrl_c_cancels_a_turn(server, tmp_path):
    keyboard, terminal = os.openpty()
    # Ctrl-C becomes a signal only for a process that has the terminal as its own.
    start = (
        "import os, signal; os.login_tty(0); "
        "signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from jurygraph.cli import main; main()"
    )
    chat = subprocess.Popen(
        [sys.executable, "-c", start, *CHAT],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        cwd=tmp_path,
        env={**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
    )
    screen = b""

    def wait_for(done):
        nonlocal screen
        deadline = time.monotonic() + 90
        while not done():
            assert chat.poll() is None, screen
            assert time.monotonic() < deadline, screen
            if select.select([keyboard], [], [], 0.02)[0]:
                screen += os.read(keyboard, 65536)

    def type_after(shown, keys):
        nonlocal screen
        wait_for(lambda: re.search(re.escape(shown) + b".*>", screen, re.DOTALL))
        screen = b""
        os.write(keyboard, keys)

    server.script("Five.", ROSTER, HANG, "Four.", ROSTER, ruling(True))
    try:
        type_after(b"/help", b"never mind\x03")
        type_after(b"Ctrl-D", b"+2x\x7f?\x012\r")  # backspace, then to the line's start
        wait_for(lambda: len(server.requests) == 3)
        os.write(keyboard, b"\x03")
        type_after(b"Cancelled.", b"")
        time.sleep(0.3)  # the prompt loads its history just after it is drawn
        os.write(keyboard, b"\x1b[A\r")  # the up arrow
        wait_for(lambda: b"approved by facts" in screen)
        type_after(b"Four.", b"\x04")
        assert chat.wait(30) == 0
    finally:
        chat.kill()
        chat.wait()
        os.close(keyboard)
        os.close(terminal)
    assert said(server.requests[0]) == said(server.requests[3]) == ["2+2?"]


def test_a_chat_with_a_model_that_signs_its_thinking_goes_on_after_a_revision(
    cli, server, monkeypatch
):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    looks, says = Reply(tools={"list_files": {}}, thinking="Hm."), Reply("Four.", thinking="So.")
    server.script(looks, says, ruling(False), *[looks, looks, says, ruling(True)] * 4)
    lines = "/judges add facts True.\n" + "2+2?\n" * 4
    code, out, _ = cli("chat", "--model", "anthropic:claude-opus-5-6", stdin=lines)
    assert (code, out, len(server.requests)) == (0, "Four.\n\n" * 4, 19)
