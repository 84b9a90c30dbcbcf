"""The recipes of docs/reference/integrations.md in the real tools, and their functions."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID
from xml.etree import ElementTree

import pytest

from jurygraph import Cascade, Checklist, Judgment, Jury, LLMJudge
from jurygraph.judges import Length
from jurygraph.testing import ScriptedModel, assert_passes
from tests.test_docs import ROOT

PAGE = ROOT / "docs" / "reference" / "integrations.md"
INSPECT_AI = "inspect-ai==0.3.298"

REASONS = {
    "pass": "relevance: pass - The judge chose pass.",
    "fail": "relevance: fail - The judge chose fail.",
    "abstain": "relevance: abstain - The judge chose abstain.",
    "error": "relevance: error - ",
}

# Goes between the page's first block and a recipe. Each question names the status that it gets.
SCRIPT = """
import re
import sys

questions = ["pass", "fail", "abstain", "error"]


def app(question):
    if question == "crash":
        raise RuntimeError("The app is down.")
    return f"Rule [{question}]."


def rule(messages):
    status = re.search(r"Rule \\[(\\w+)\\]", messages[-1].text)[1]
    with open("calls.txt", "a") as calls:
        print(status, file=calls)
    if status == "error":
        return ValueError("The judge is down.")
    return {"reasoning": f"The judge chose {status}.", "verdict": status}


def stay_on_this_machine(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host != "127.0.0.1":
        with open("refused.txt", "a") as refused:
            print(host, file=refused)
        raise OSError(f"A test may not reach {host}.")


model.replies = [rule]
model.delay = 0.05  # so that the cases overlap
sys.addaudithook(stay_on_this_machine)
"""


def recipe(heading):
    """The page's first block, the scripted cases, and the blocks under this heading."""
    opening, *sections = re.split(r"^## ", PAGE.read_text(), flags=re.M)
    (section,) = [section for section in sections if section.startswith(f"{heading}\n")]
    block = re.compile(r"^```python\n(.*?)^```", re.S | re.M)
    return "\n".join([*block.findall(opening), SCRIPT, *block.findall(section)])


def run(*command, cwd, code=0, **variables):
    """Runs a tool with the folder as its home, where it finds none of the developer's settings."""
    own = {"PATH": os.environ["PATH"], "HOME": str(cwd), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        command, cwd=cwd, env=own | variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == code, done.stdout + done.stderr
    refused = cwd / "refused.txt"
    assert not refused.exists(), refused.read_text()


def take_calls(folder):
    """The cases that the judge's model was asked about since the last look."""
    calls = folder / "calls.txt"
    asked = set(calls.read_text().split())
    calls.unlink()
    return asked


# A stored answer is reused, and an error is tried again.
ASKED_IN_TWO_RUNS = [set(REASONS), {"error"}]


class LangSmith(BaseHTTPRequestHandler):
    """As much of the service as `evaluate` needs: one data set, and somewhere to send feedback."""

    ID = str(UUID(int=99))
    QUESTIONS = (*REASONS, "crash")

    def respond(self):
        path = self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        named = {"id": self.ID, "name": "shop-questions", "created_at": "2025-01-01T00:00:00Z"}
        reply = {}
        if path == "/datasets":
            reply = [named]
        elif path == "/examples":
            reply = [
                {"id": str(UUID(int=number)), "dataset_id": self.ID, "inputs": {"question": each}}
                for number, each in enumerate(self.QUESTIONS)
            ]
        elif path.startswith("/sessions"):
            reply = named | {"tenant_id": self.ID, "reference_dataset_id": self.ID}
        elif path == "/feedback":
            self.server.feedback.append(json.loads(body))
        elif path.startswith("/runs"):
            self.server.traces.append(body.decode())
        text = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *arguments):
        pass


@pytest.fixture
def langsmith():
    with ThreadingHTTPServer(("127.0.0.1", 0), LangSmith) as server:
        server.feedback, server.traces = [], []
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


LANGSMITH_RUNS = """
import json

with open("runs.json", "w") as file:
    json.dump({str(row["run"].id): row["example"].inputs["question"] for row in results}, file)
"""


def test_langsmith_gets_a_score_for_every_case_and_1_only_for_a_pass(langsmith, tmp_path):
    (tmp_path / "shop.py").write_text(recipe("LangSmith") + LANGSMITH_RUNS)
    endpoint = f"http://127.0.0.1:{langsmith.server_port}"
    for asked in ASKED_IN_TWO_RUNS:
        langsmith.feedback.clear()
        run(sys.executable, "shop.py", cwd=tmp_path, LANGSMITH_ENDPOINT=endpoint)

        questions = json.loads((tmp_path / "runs.json").read_text())
        sent = {(questions[each["run_id"]], each["key"]): each for each in langsmith.feedback}
        for status, reason in REASONS.items():
            assert sent[status, "jury"]["score"] == (1 if status == "pass" else 0)
            assert reason in sent[status, "jury"]["comment"]
            assert sent[status, "jury_status"]["value"] == status
        assert sent["crash", "jury"]["score"] == 0
        assert "KeyError('answer')" in sent["crash", "jury"]["comment"]
        assert sent["crash", "jury_status"]["value"] == "error"
        assert take_calls(tmp_path) == asked
    assert "ScriptedModel" in "".join(langsmith.traces)


INSPECT_RUNS = """
import json

from inspect_ai import eval
from inspect_ai.model import ModelOutput, ModelUsage, get_model


def answer(messages, *options):
    output = ModelOutput.from_content("mockllm", app(messages[-1].text))
    output.usage = ModelUsage()  # or mockllm would download a tokenizer to count with
    return output


def report(**options):
    under_test = get_model("mockllm/model", custom_outputs=answer)
    (log,) = eval(shop(), model=under_test, display="none", ctl_server=False, **options)
    groups = log.results.scores if log.results else []
    return {
        "status": log.status,
        "metrics": {name: each.value for group in groups for name, each in group.metrics.items()},
        "scores": {
            sample.input: score.model_dump()
            for sample in log.samples
            for score in (sample.scores or {}).values()
        },
    }


reports = {"plain": report()}
if "--raising" in sys.argv:
    from jurygraph import SetupError

    def bad_key(case):
        if "error" in case.output:
            raise SetupError("The key is wrong.")
        return "pass" in case.output

    jury = Jury([bad_key])
    reports |= {"raising": report(), "lenient": report(fail_on_error=False)}
with open("reports.json", "w") as file:
    json.dump(reports, file)
"""


@pytest.mark.packaging
def test_inspect_ai_counts_every_case_and_only_a_pass_as_correct(tmp_path):
    # An environment of its own, as inspect-ai's pins conflict with those of our extras.
    uv, python = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "env/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, ROOT, INSPECT_AI], check=True)
    (tmp_path / "shop.py").write_text(recipe("inspect-ai") + INSPECT_RUNS)

    for asked, flags in zip(ASKED_IN_TWO_RUNS, [[], ["--raising"]], strict=True):
        run(python, "shop.py", *flags, cwd=tmp_path)

        reports = json.loads((tmp_path / "reports.json").read_text())
        assert reports["plain"]["status"] == "success"
        assert reports["plain"]["metrics"] == {"accuracy": 0.25, "C": 0.25, "I": 0.25, "N": 0.5}
        for status, reason in REASONS.items():
            score = reports["plain"]["scores"][status]
            assert score["value"] == {"pass": "C", "fail": "I"}.get(status, "N")
            assert score["metadata"] == {"status": status}
            assert reason in score["explanation"]
        assert take_calls(tmp_path) == asked

    assert reports["raising"]["status"] == "error"
    assert reports["lenient"]["metrics"]["accuracy"] == pytest.approx(1 / 3)


def test_pytest_fails_all_but_a_pass_with_the_reasons(tmp_path):
    (tmp_path / "test_shop.py").write_text(recipe("pytest"))
    command = [sys.executable, "-m", "pytest", "--junitxml=junit.xml"]
    for asked in ASKED_IN_TWO_RUNS:
        run(*command, cwd=tmp_path, code=1, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")

        tests = {
            each.get("name"): each
            for each in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
        }
        assert list(tests["test_the_answer_passes[pass]"]) == []
        for status in ("fail", "abstain", "error"):
            (failure,) = tests[f"test_the_answer_passes[{status}]"]
            assert failure.tag == "failure"
            assert REASONS[status] in failure.get("message")
        assert take_calls(tmp_path) == asked


def says(status, reasoning):
    return lambda case: Judgment(status=status, reasoning=reasoning)


def crashes(case):
    raise ValueError("No such file.")


def test_explain_shows_each_vote_of_a_nested_jury_under_its_parent():
    panel = Jury({"a": says("fail", "Rude."), "b": says("fail", "Wrong."), "c": crashes})
    gate = Cascade({"short": says("pass", "Brief."), "panel": panel, "last": crashes}, name="gate")
    assert gate.vote({"output": "No."}).explain().splitlines() == [
        "gate: fail (score 0.00, degraded) - decided by panel",
        "├─ short: pass - Brief.",
        "├─ panel: fail (score 0.00, degraded) - majority: 2 failed, 1 erred",
        "│  ├─ a: fail - Rude.",
        "│  ├─ b: fail - Wrong.",
        "│  └─ c: error - exception: ValueError: No such file.",
        "└─ last: skipped",
    ]


def test_explain_gives_the_kind_and_message_of_an_error():
    verdict = Jury([crashes]).vote({"output": "No."})
    line = "crashes: error - exception: ValueError: No such file."
    assert verdict.explain().startswith("jury: error")
    assert verdict.explain().endswith(f"\n└─ {line}")
    assert verdict.individual[0].explain() == line


def test_explain_spells_out_control_characters_and_keeps_a_vote_on_one_line():
    vote = Judgment(judge="a\x1b[2J", passed=False, reasoning="No.\r\nb: pass\x00\u202e [red]x[/]")
    assert vote.explain() == r"a\x1b[2J: fail - No. b: pass\x00\u202e [red]x[/]"


def by_tone(messages):
    if "Go away" in messages[-1].text:
        return {"reasoning": "It is rude.", "verdict": "fail"}
    return {"reasoning": "It is kind.", "verdict": "pass"}


def polite(model):
    return LLMJudge("The output is polite.", model=model)


ASKING_A_MODEL = {
    "judge": polite,
    "checklist": lambda model: Checklist(["The output is polite."], model=model),
    "jury": lambda model: Jury([Length(max=99), polite(model)], strategy="all_must_pass"),
    "cascade": lambda model: Cascade([Length(max=99), polite(model)]),
}


@pytest.mark.parametrize("kind", ASKING_A_MODEL)
def test_assert_passes_with_a_store_asks_only_about_a_changed_output(kind, tmp_path):
    model, store = ScriptedModel(by_tone), tmp_path / "runs.db"
    judge = ASKING_A_MODEL[kind](model)
    first = assert_passes(judge, {"output": "Welcome."}, store=store)
    assert assert_passes(judge, {"output": "Welcome."}, store=store) == first
    assert len(model.calls) == 1

    for _ in range(2):
        with pytest.raises(AssertionError, match=r"fail.* - It is rude\."):
            assert_passes(judge, {"output": "Go away."}, store=store)
    assert len(model.calls) == 2


@pytest.mark.parametrize("kind", ASKING_A_MODEL)
def test_a_store_does_not_change_what_assert_passes_returns(kind, tmp_path):
    judge, case = ASKING_A_MODEL[kind](ScriptedModel(by_tone)), {"output": "Welcome."}
    assert assert_passes(judge, case, store=tmp_path / "runs.db") == assert_passes(judge, case)


@pytest.mark.parametrize("seated", [False, True], ids=["alone", "in a jury"])
@pytest.mark.parametrize("status", ["fail", "abstain", "error"])
def test_assert_passes_with_a_store_runs_a_function_every_time(status, seated, tmp_path):
    state, store = tmp_path / "state.txt", tmp_path / "runs.db"

    def reads(case):
        return Judgment(status=state.read_text(), reasoning="The file says so.")

    judge = Jury([reads]) if seated else reads
    state.write_text("pass")
    assert assert_passes(judge, {"output": "Welcome."}, store=store).passed
    state.write_text(status)
    with pytest.raises(AssertionError, match=rf"reads: {status} - .*The file says so\."):
        assert_passes(judge, {"output": "Welcome."}, store=store)
