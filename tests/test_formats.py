"""What a release stored has to open in every later one. Never rewrite a released format's files.

`python tests/test_formats.py FOLDER` writes a new set, for a new format.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import chdir, closing
from pathlib import Path

import pytest

from jurygraph import (
    Cascade,
    Deliberation,
    HumanJudge,
    InputError,
    Jury,
    LLMJudge,
    Paused,
    Policy,
    Results,
    Review,
    Stage,
    Store,
    calibrate,
    evaluate,
    load,
)
from jurygraph.judges import Length
from jurygraph.testing import ScriptedModel

CASES = [{"id": f"q{n}", "output": f"answer {n}", "label": n % 2 == 0} for n in range(24)]
OPINION = {
    "personas": ["data engineer", "reliability engineer", "finance lead"],
    "arguments": ["It takes many writers.", "The team runs it."],
    "choice": "PostgreSQL",
    "grade": "B",
    "scores": [4, 5],
    "confidence": 80,
    "steelman": "SQLite needs no server.",
    "rebuttal": "It has one writer.",
    "would_change": "A single server.",
    "reasons": ["It takes many writers."],
}
JURY_FILE = """\
type: cascade
stages:
  - {type: length, max: 20}
  - type: jury
    strategy: {type: majority, tie: abstain}
    judges:
      - {type: contains, text: answer, weight: 2}
      - {type: regex, pattern: '\\d{3}'}
"""


def rule(sent):
    number = int(sent[-1].text.split()[2])
    return {"reasoning": "Scripted.", "verdict": "fail" if number % 2 else "pass"}


def panel(model, **options):
    return Jury({text: LLMJudge(text, model=model) for text in ("True.", "Kind.")}, **options)


def ladder(model):
    return Cascade([Length(max=20), Stage(panel(model), stop_on="pass"), Jury([HumanJudge()])])


def review(model):
    return Review(model, judges=[HumanJudge()])


def write_fixtures():
    model = ScriptedModel(rule)
    results = evaluate(panel(model), CASES, store="store.db", run_id="set", out="results.jsonl")
    calibrate(results).save("policy.json")
    Path("jury.yaml").write_text(JURY_FILE)
    evaluate(ladder(model), CASES[:2], store="store.db", run_id="waiting")
    with pytest.raises(Paused):
        ladder(model).vote(CASES[1], store="store.db", run_id="paused")
    with pytest.raises(Paused):
        review(ScriptedModel("A draft.")).run("Write.", store="store.db", run_id="review")
    stopped = Deliberation(ScriptedModel(*[OPINION] * 4, InputError("Stopped.")))
    with pytest.raises(InputError):
        stopped.decide(
            "Which?",
            options=["PostgreSQL", "SQLite"],
            rubric=["cost", "speed"],
            store="store.db",
            run_id="decision",
        )
    with closing(sqlite3.connect("store.db")) as database:
        database.execute("VACUUM")


@pytest.fixture(
    params=sorted(Path(__file__).with_name("fixtures").glob("format-*")), ids=lambda path: path.name
)
def _stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


pytestmark = pytest.mark.usefixtures("_stored")


def answer_all(run_id, answer):
    with Store("store.db") as store:
        return {question.id: answer for question in store.run(run_id).questions}


def test_stored_answers_are_reused_and_match_the_results_file():
    model = ScriptedModel(rule)
    again = evaluate(panel(model), CASES, store="store.db")
    assert (model.calls, again.passed, again.failed) == ([], 12, 12)
    assert [row.verdict for row in again] == [row.verdict for row in Results.read("results.jsonl")]


def test_a_paused_vote_goes_on():
    model = ScriptedModel(rule)
    verdict = ladder(model).resume("paused", answer_all("paused", "pass"), store="store.db")
    assert [vote.status for vote in verdict.individual] == ["pass", "fail", "pass"]
    assert model.calls == []


def test_a_waiting_data_set_run_goes_on():
    options = {"store": "store.db", "run_id": "waiting"}
    (question,) = evaluate(ladder(ScriptedModel(rule)), CASES[:2], **options).questions
    done = evaluate(ladder(ScriptedModel(rule)), CASES[:2], answers={question.id: True}, **options)
    assert (done.passed, done.spent.calls) == (2, 0)


def test_a_paused_review_goes_on():
    author = ScriptedModel("Another draft.")
    reviewed = review(author).resume("review", answer_all("review", "pass"), store="store.db")
    assert (reviewed.answer, reviewed.outcome, author.calls) == ("A draft.", "approved", [])


def test_a_stopped_deliberation_goes_on_after_its_blind_round():
    model = ScriptedModel(OPINION)
    assert Deliberation(model).resume("decision", store="store.db").choice == "PostgreSQL"
    assert len(model.calls) == 4  # three jurors deliberate, and the foreman words the verdict


def test_a_policy_replays_and_still_knows_its_judges():
    policy = Policy.load("policy.json")
    assert [verdict.passed for verdict in policy.replay("results.jsonl")] == [True, False] * 12
    assert panel(ScriptedModel(rule), strategy=policy).vote(CASES[0]).passed


def test_a_jury_file_loads():
    assert load("jury.yaml").vote(CASES[0]).score == pytest.approx(2 / 3)


def test_a_newer_format_is_refused_by_name():
    with closing(sqlite3.connect("store.db")) as database, database:
        database.execute("UPDATE store SET value = ?", [json.dumps({"format": 99})])
    for name in ("results.jsonl", "policy.json"):
        Path(name).write_text(Path(name).read_text().replace('"format": 1', '"format": 99'))
    with Store("store.db") as store, pytest.raises(InputError, match=r"store\.db has format 99"):
        store.runs()
    with pytest.raises(InputError, match=r"results\.jsonl.*format 99"):
        Results.read("results.jsonl")
    with pytest.raises(InputError, match=r"policy\.json.*format 99"):
        Policy.load("policy.json")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    with chdir(sys.argv[1]):
        write_fixtures()
