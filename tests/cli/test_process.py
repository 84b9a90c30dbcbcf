"""The command line as a process: signals, closed pipes and exit codes."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and pipes")

JUDGE = ["judge", "jury.json", "cases.csv"]
PROGRAM = [sys.executable, "-m", "jurygraph"]


def write_run(judge):
    Path("jury.json").write_text(json.dumps(judge))
    Path("cases.csv").write_text("output,workspace\nthanks,.\n")


def test_sigterm_kills_a_judges_command_and_leaves_the_run_resumable(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        wait = f"import socket; socket.create_connection({listener.getsockname()}).recv(1)"
        write_run({"type": "command", "command": [sys.executable, "-c", wait]})
        with (
            subprocess.Popen([*PROGRAM, *JUDGE], stderr=subprocess.PIPE, text=True) as process,
            listener.accept()[0] as command,
        ):
            command.settimeout(60)
            process.send_signal(signal.SIGTERM)
            err = process.communicate(timeout=60)[1]
            assert process.returncode == 3
            assert command.recv(1) == b""  # only its death closes the connection
    (run,) = json.loads(cli("runs", "--json")[1])
    assert run["status"] == "stopped"
    assert err.endswith(f"jurygraph resume {run['id']}\n")


@pytest.mark.parametrize(
    ("text", "options", "code"), [("thanks", [], 0), ("sorry", ["--json"], 1)], ids=["pass", "fail"]
)
def test_closed_pipes_change_neither_the_gate_nor_the_files(cli, text, options, code):
    write_run({"type": "contains", "text": text})
    reader, writer = os.pipe()
    os.close(reader)
    command = [*PROGRAM, *JUDGE, "--min-pass-rate", "1", "--out", "results.jsonl", *options]
    with os.fdopen(writer, "w") as closed:
        assert subprocess.call(command, stdout=closed, stderr=closed) == code
    assert Path("results.jsonl").exists()


@pytest.mark.parametrize("damage", ["{", '{"format": 1, "json": "[1]"}'])
def test_a_damaged_store_is_not_a_failed_gate(cli, damage):
    write_run({"type": "contains", "text": "thanks"})
    cli(*JUDGE)
    (run,) = json.loads(cli("runs", "--json")[1])
    with closing(sqlite3.connect(".jurygraph/store.db")) as store, store:
        store.execute("UPDATE store SET value = ? WHERE prefix != 'jurygraph.runs'", [damage])
    assert [cli(command, run["id"])[0] for command in ("show", "resume")] == [3, 3]
    assert cli("runs", "--delete", run["id"])[0] == 0
