import json
from functools import cache
from pathlib import Path

import pytest

from jurygraph import Cascade, Case, InputError, Jury, LLMJudge, Policy, Stage, evaluate, load
from jurygraph.judges import Length
from jurygraph.testing import ScriptedModel
from jurygraph.voting import AtLeast
from tests.recorded import Reader, accuracy, as_case, calls, quickly, readers, simulate

ROWS = simulate(60)
GOOD = {"ace": "pass", "good": "pass", "fair": "pass"}
SHORT, LONG = (Case(output="word " * words, metadata=GOOD) for words in (5, 1531))
LENGTH = {"length": Length(max=100, unit="words")}
PANEL = readers(GOOD)
PAIR = LENGTH | readers(["ace"])
DESIGNS = {
    "all": Jury(LENGTH | PANEL, strategy="all_must_pass"),
    "pair": Jury(PAIR, strategy="all_must_pass"),
    "early": Jury(PANEL | LENGTH, strategy="all_must_pass", early_stop=True),
    "consensus": Jury(LENGTH | PANEL, strategy="consensus"),
    "at least": Jury(PAIR, strategy=AtLeast(2)),
    "function": Jury(LENGTH | PANEL, strategy=all),
    "veto": Jury(PANEL | LENGTH, veto=["length"]),
    "gate": Cascade(LENGTH | {"panel": Jury(PANEL)}),
    "last gate": Cascade(readers(["ace"]) | LENGTH),
    "ladder": Cascade([*LENGTH.values(), Stage(Jury(PANEL), stop_on="sure"), Reader("ace")]),
    "nested": Jury([Jury(LENGTH | PANEL, veto=["length"])]),
}


@cache
def recorded(design, some_long=True):
    """The labels take no notice of length, so a fit to them alone has no use for that judge."""
    cases = [as_case(row) for row in ROWS]
    if some_long:
        cases[::6] = [case.model_copy(update={"output": LONG.output}) for case in cases[::6]]
    return evaluate(DESIGNS[design], cases)


def seated(design, policy):
    return Jury(DESIGNS[design].seats, strategy=policy)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_policy_passes_no_case_that_a_requirement_fails(design, caplog):
    jury = seated(design, quickly(recorded(design)))
    assert (jury.vote(SHORT).status, jury.vote(LONG).status) == ("pass", "fail")
    assert "needed a pass from" in caplog.text


@pytest.mark.parametrize("design", ["all", "pair", "veto", "gate"])
def test_a_requirement_that_no_recorded_case_failed_is_kept(design, tmp_path):
    recorded(design, some_long=False).save(tmp_path / "results.jsonl")
    verdict = seated(design, quickly(tmp_path / "results.jsonl")).vote(LONG)
    assert (verdict.status, verdict.decided_by) == ("fail", "length")


@pytest.mark.parametrize(
    ("design", "some_long"), [("all", True), ("pair", False), ("veto", True), ("gate", False)]
)
def test_a_spreadsheet_of_results_keeps_the_requirements_that_it_shows(design, some_long, tmp_path):
    results = recorded(design, some_long)
    results.save(tmp_path / "results.csv")
    for source in (tmp_path / "results.csv", results.to_pandas()):
        assert seated(design, quickly(source)).vote(LONG).status == "fail"


def test_a_veto_that_a_spreadsheet_cannot_show_is_warned_of(caplog):
    policy = quickly(recorded("veto", some_long=False).to_pandas())
    assert "don't say whether length had to pass" in caplog.text
    seated("veto", policy)
    assert "never asks 'length'" in caplog.text


def test_a_nested_requirement_that_could_always_be_outvoted_is_warned_of(caplog):
    jury = Jury({"checks": DESIGNS["pair"]} | readers(["good", "fair"]))
    assert "required" not in quickly(evaluate(jury, map(as_case, ROWS))).to_dict()
    assert "can overrule checks" in caplog.text


@pytest.mark.parametrize("seats", [["ace", "good"], list(GOOD)])
def test_a_majority_has_no_requirements(seats, caplog):
    results = evaluate(Jury(readers(seats)), map(as_case, ROWS))
    assert "required" not in quickly(results).to_dict()
    assert bool(caplog.text) == (len(seats) == 2)  # a tie fails, so either could fail a case
    assert "required" not in quickly(results.to_pandas()).to_dict()


def test_unanimous_opinions_on_one_question_are_weighed():
    judges = readers(GOOD)
    for judge in judges.values():
        judge.criteria = "The output is right."
    results = evaluate(Jury(judges, strategy="all_must_pass"), map(as_case, ROWS))
    assert "required" not in quickly(results).to_dict()


@pytest.mark.parametrize(("said", "status"), [("abstain", "abstain"), ("error", "error")])
def test_nobody_stands_in_for_a_requirement_that_gives_no_answer(said, status):
    verdict = seated("all", quickly(recorded("all"))).vote(as_case(GOOD | {"good": said}))
    assert (verdict.status, verdict.skipped) == (status, ["fair"])


@pytest.mark.parametrize("design", ["veto", "ladder"])
def test_a_certificate_counts_the_cases_that_a_requirement_fails(design):
    policy = quickly(recorded(design), 0.49, confidence=0.51)
    verdicts = policy.replay(recorded(design))
    assert sum(verdict.decided_by == "length" for verdict in verdicts) == 10
    assert policy.measured.accuracy == pytest.approx(accuracy(verdicts), abs=0.1)
    assert policy.measured.calls == pytest.approx(calls(verdicts), abs=0.5)
    with pytest.raises(InputError, match="edited after it was certified"):
        Policy.of(policy.to_dict() | {"required": []})


def test_a_policy_that_certified_nothing_still_keeps_its_requirements():
    jury = seated("veto", quickly(recorded("veto"), 0.001))
    assert (jury.vote(SHORT).status, jury.vote(LONG).status) == ("abstain", "fail")


def test_no_policy_is_fitted_if_an_early_stop_left_a_veto_unasked():
    jury = Jury(PANEL | LENGTH, veto=["length"], early_stop=True)
    with pytest.raises(InputError, match="keep length as required"):
        Jury(jury.seats, strategy=quickly(evaluate(jury, map(as_case, ROWS))))


def test_a_requirement_can_move_to_a_stage_in_front_with_a_warning(caplog):
    jury = Jury(PANEL, strategy=quickly(recorded("veto", some_long=False)))
    assert "requires a pass from 'length'" in caplog.text
    assert Cascade([*LENGTH.values(), jury]).vote(SHORT).passed


def test_the_command_line_keeps_requirements_from_a_run_to_a_jury_file(cli):
    judges = [{"type": "length", "max": 100, "unit": "words"}, {"type": "contains", "text": "yes"}]
    jury = {"type": "jury", "strategy": "all_must_pass", "judges": judges}
    Path("jury.json").write_text(json.dumps(jury))
    Path("cases.csv").write_text("output,label\n" + "yes,pass\nno,fail\n" * 12)
    cli("judge", "jury.json", "cases.csv", "--out=results.jsonl")
    code, out, _ = cli("calibrate", "results.jsonl", "--out=policy.json")
    assert code == 0
    assert "asked first, do: length, contains." in out
    jury["strategy"] = {"type": "policy", "path": "policy.json"}
    Path("jury.json").write_text(json.dumps(jury))
    votes = [load("jury.json").vote({"output": "yes " * words}).status for words in (1, 1531)]
    assert votes == ["pass", "fail"]
    assert cli("plan", "jury.json")[0] == 0


@pytest.mark.parametrize(
    "jury",
    [
        Jury(PAIR),
        Jury(LENGTH | PANEL, weights={"length": 10}),
        Jury(
            LENGTH | PANEL,
            strategy=lambda votes: votes[0].passed and votes[1].passed,
        ),
    ],
)
def test_a_veto_that_no_rule_names_is_warned_of(jury, caplog):
    cases = [as_case(row) for row in ROWS] + [LONG]
    quickly(evaluate(jury, cases))
    assert "A fail from length" in caplog.text


def test_the_same_criteria_on_other_metadata_are_two_requirements():
    seats = [LLMJudge("It meets the rule.", model=ScriptedModel(), metadata=key) for key in "ab"]
    case = {"output": "x", "metadata": {"a": "Short.", "b": "Kind."}}
    assert "one_question" not in Jury(seats, strategy="all_must_pass").vote(case).metadata
