import json
from pathlib import Path

import pytest

from tests.deliberation.panels import flip, phase_of, replier
from tests.servers import Fault, Reply

ASK = ["decide", "Which?", "--model", "openai:owl", "--model", "openai:yak"]
VAGUE = {"ambiguous": True, "ask": "For the app or the tests?", "reading": "For the app."}


@pytest.fixture
def script(server, monkeypatch):
    """Scripts the loopback server as a panel, and returns the prompts that it gets."""
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)

    def set_up(*arguments, **foreman):
        reply, seen = replier(*arguments, **foreman), []

        def answer(request):
            seen.append(request.body["messages"][1]["content"])
            return reply(seen[-1])

        server.script(answer)
        return seen

    return set_up


def run_id(cli):
    return json.loads(cli("runs", "--json")[1])[0]["id"]


def test_the_frame_and_panel_come_first_then_progress_and_only_the_verdict_is_the_result(
    cli, script
):
    script("AAB")
    code, out, err = cli(*ASK)
    marks = ["A or B?", "A (leading)", "skeptic, team coach", "Blind round", "juror 3 holds B (80)"]
    assert [err.index(mark) for mark in marks] == sorted(err.index(mark) for mark in marks)
    assert (code, out.splitlines()[0]) == (0, "Decision: A  [MEDIUM]")
    assert "Replay the busiest day." in out
    assert "Point one" not in out


def test_verbose_and_show_give_each_jurors_path_and_the_tally(cli, script):
    script("AAB", {1: [flip("B", cites="9z")]})
    out = cli(*ASK, "--verbose")[1]
    for part in ("Point two of seat2.", "unearned flip to B", "(9z)", "A: 160 blind, 80 final"):
        assert part in out
    assert cli("show", run_id(cli))[1] == out


def test_options_rubric_jurors_and_evidence_as_people_save_it_reach_the_jurors(cli, script):
    seen = script()
    Path("notes.txt").write_bytes("Café costs\r\n€ 12\r\n".encode("utf-16"))
    given = ["--option", "A", "--option", "B", "--rubric", "price", *["--juror", "cook"] * 3]
    code, out, _ = cli(
        *ASK, *given, "--evidence", "notes.txt", "--evidence", "-", "--json", stdin="Piped."
    )
    assert (code, len(seen)) == (0, 7)
    assert all("Café costs\n€ 12" in prompt and "Piped." in prompt for prompt in seen)
    assert json.loads(out)["record"]["frame"]["rubric"] == ["price"]


def test_a_record_can_be_kept_and_counted_again_and_answers_are_reused_unless_fresh(cli, script):
    seen = script("AAB")
    printed = json.loads(cli(*ASK, "--json", "--out", "record.json")[1])
    assert json.loads(Path("record.json").read_text()) == printed
    assert json.loads(cli("tally", "record.json", "--json")[1]) == printed["record"]["tally"]
    cli(*ASK, "--out", "record.md")
    assert Path("record.md").read_text().startswith("# A or B?\n\n- **Decision:** A\n")
    assert len(seen) == 9
    cli(*ASK, "--fresh")
    assert len(seen) == 18


def test_a_clarifying_question_waits_for_resume_and_is_skipped_without_a_terminal(cli, script):
    seen = script(frame=VAGUE)
    code, _, err = cli(*ASK, "--clarify", "--out", "record.md")
    assert (code, len(seen)) == (3, 1)
    assert f"jurygraph resume {run_id(cli)}" in err
    code, _, err = cli("resume", run_id(cli), stdin="The tests.\n")
    assert (code, VAGUE["ask"] in err) == (0, True)
    assert "The tests." in Path("record.md").read_text()
    assert "read as: For the app." in cli(*ASK)[1]


def test_resume_goes_on_after_every_juror_was_lost_even_without_the_evidence_file(cli, script):
    script([Fault(400)] * 3)
    Path("notes.txt").write_text("Load is flat.")
    code, _, err = cli(*ASK, "--evidence", "notes.txt")
    assert code == 3
    assert f"jurygraph resume {run_id(cli)}" in err
    Path("notes.txt").unlink()
    seen = script()
    code, out, _ = cli("resume", run_id(cli), "--json")
    assert (code, json.loads(out)["choice"], phase_of(seen[0])[0]) == (0, "A", "blind")


def test_evidence_too_long_for_the_model_is_a_clear_error(cli, script):
    script(frame=Fault(400, "This model's maximum context length is 8192 tokens."))
    code, _, err = cli(*ASK)
    assert code == 2
    assert "too long for openai:owl, and nothing was cut" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--evidence", "gone.txt"], "gone.txt"),
        (["--evidence", "empty.md"], "empty.md is empty"),
        (["--evidence", "scan.pdf"], "scan.pdf"),
        (["--evidence", "empty.md", "--out", "empty.md"], "also used by this run"),
        (["--out", "record.txt"], ".md or .json"),
        (["--option", "A"], "2 to 12"),
        (["--size", "9"], "3, 4 or 5"),
    ],
)
def test_bad_input_is_refused_before_any_call(cli, script, arguments, message):
    seen = script()
    Path("empty.md").write_text("\n")
    Path("scan.pdf").write_bytes(b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\nstream\n" + bytes(range(256)))
    code, _, err = cli(*ASK, *arguments)
    assert (code, seen, message in err) == (2, [], True)


def test_jurors_get_a_workspace_tools_and_their_own_files_also_after_a_resume(cli, server, script):
    script()
    Path("repo").mkdir()
    Path("repo/db.conf").write_text("max_connections = 20\n")
    Path("logs.txt").write_text("The pool ran dry twice.")
    Path("mine.py").write_text('def load() -> str:\n    "The load."\n    return "400 a second"\n')
    reply, is_up = replier([{"choice": "A", "quotes": ["400 a second"]}] * 3), []

    def answer(request):
        prompt, *later = [each["content"] for each in request.body["messages"][1:]]
        if phase_of(prompt)[0] != "blind":
            return reply(prompt)
        if not later:
            return Reply(tools={"read_file": {"path": "db.conf"}, "load": {}})
        return Reply(tools={"give_opinion": reply(prompt)}) if is_up else Fault(400)

    server.script(answer)
    panel = ["--juror", "cook", "--juror", "diver", "--juror", "on-call lead", "--rounds", "0"]
    given = ["--workspace", "repo", "--tools", "mine.py:load"]
    code, _, err = cli(*ASK, *panel, *given, "--evidence-for", "on-call lead=logs.txt")
    assert (code, 'juror 2 calls read_file {"path": "db.conf"}' in err) == (3, True)
    is_up.append(True)
    record = json.loads(cli("resume", run_id(cli), "--json")[1])["record"]
    assert [juror.get("evidence") for juror in record["jurors"]] == [None, None, ["logs.txt"]]
    assert record["jurors"][0]["opinion"]["quotes"] == [{"text": "400 a second", "source": "load"}]
    assert (record["rounds"], len(server.requests)) == (0, 1 + 3 * 3 + 1)
    assert 'read_file {"path": "db.conf"}' in cli("show", run_id(cli))[1]


@pytest.mark.parametrize(
    "given",
    [
        ["logs.txt"],
        ["nobody=logs.txt"],
        ["cook=logs.txt", "--evidence", "./logs.txt"],
        ["cook=logs.txt", "--workspace", "."],
    ],
)
def test_evidence_for_nobody_or_for_everybody_is_refused(cli, given):
    Path("logs.txt").write_text("The pool ran dry.")
    panel = ["--juror", "cook", "--juror", "diver", "--juror", "editor"]
    code, _, err = cli(*ASK, *panel, "--evidence-for", *given)
    assert (code, "--evidence-for" in err) == (2, True)
