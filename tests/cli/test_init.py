import json
import shlex
from pathlib import Path

import pytest
import yaml

GRAPHS = Path(__file__).parents[2] / "graphs"


@pytest.mark.parametrize("folder", [[], ["new/my jury's $HOME"], ["--", "-jury"]], ids=str)
def test_the_printed_command_judges_the_sample(cli, server, monkeypatch, folder):
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    code, out, _ = cli("init", *folder)
    program, *arguments = shlex.split(out)
    assert (code, program) == (0, "jurygraph")

    code, out, _ = cli(*arguments, "--model", "ollama:scripted", "--json")
    summary = json.loads(out)["summary"]
    assert (code, summary["total"]) == (0, len(Path(arguments[-1]).read_text().splitlines()))
    assert summary["passed"] > 0


@pytest.mark.parametrize("name", ["jury.yaml", "cases.jsonl"])
def test_nothing_is_written_if_a_name_is_taken(cli, tmp_path, name):
    Path(name).write_text("mine")
    code, out, err = cli("init")
    assert (code, out) == (2, "")
    assert f"overwrite {name}" in err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_a_broken_link_is_not_written_through(cli, tmp_path):
    Path("cases.jsonl").symlink_to("elsewhere")
    assert cli("init")[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["cases.jsonl"]


@pytest.mark.parametrize("folder", ["notes", "notes/jury"])
def test_a_file_is_no_folder(cli, folder):
    Path("notes").write_text("mine")
    code, _, err = cli("init", folder)
    assert (code, Path("notes").read_text()) == (2, "mine")
    assert f"Can't write into {folder}" in err


def test_the_starter_is_the_answer_quality_graph(cli):
    """After a change to either, copy it between graphs/ and jurygraph/cli/starter/."""
    cli("init")
    ours, theirs = Path("jury.yaml"), GRAPHS / "answer_quality.yaml"
    assert yaml.safe_load(ours.read_bytes()) == yaml.safe_load(theirs.read_bytes())
    assert Path("cases.jsonl").read_bytes() == (GRAPHS / "answer_quality.jsonl").read_bytes()


@pytest.mark.parametrize("kind", ["second_opinion", "entailment"])
def test_the_starter_has_a_line_to_switch_to(cli, kind):
    cli("init")
    text = Path("jury.yaml").read_text().replace("- {type: llm, name: grounded", "# ")
    text = text.replace(f"# - {{type: {kind}", f"- {{type: {kind}").replace("provider:", "ollama:")
    Path("jury.yaml").write_text(text)
    code, out, _ = cli("plan", "jury.yaml", "--model", "ollama:name")
    assert code == 0
    assert {"second_opinion": "ollama:other", "entailment": "grounded: entailment"}[kind] in out
