"""A list of strings as the reference means any of them. A string never does so silently."""

import json

import pandas as pd
import pytest

from jurygraph import Case, InputError, Jury, evaluate
from jurygraph.datasets.cases import read_cases
from jurygraph.judges import Contains, Equals, NumericMatch

NAMES = ["Köln", "Cologne"]
AS_JSON = '["Köln", "Cologne"]'
JUDGES = [Equals(), Contains(), Contains(negate=True)]


def statuses(case):
    return [judge.vote(case).status for judge in JUDGES]


def row(output, reference):
    [case] = read_cases([{"output": output, "reference": reference}])
    return case


@pytest.mark.parametrize("output", NAMES)
def test_any_text_of_a_list_will_do_and_none_may_break_a_ban(output):
    assert statuses(row(output, NAMES)) == ["pass", "pass", "fail"]
    assert statuses(row("Bonn", NAMES)) == ["fail", "fail", "pass"]


def test_any_number_of_a_list_will_do():
    judge = NumericMatch()
    assert judge.vote(row("It is 12.", ["twelve", "11", "12"])).passed
    assert judge.vote(row("It is 13.", ["11", "12"])).status == "fail"
    assert judge.vote(row("12", ["twelve"])).error.kind == "bad_reference"


def test_a_blank_text_of_a_list_matches_nothing():
    assert statuses(row("", ["", "\u200b", "Köln"])) == ["fail", "fail", "pass"]
    assert statuses(row("Bonn", [" "])) == ["error"] * 3


def test_an_output_that_is_the_whole_list_equals_it():
    assert Equals().vote(row(AS_JSON, NAMES)).passed


@pytest.mark.parametrize("written", [AS_JSON, str(NAMES), "['Köln'\n 'Cologne']", '["Köln", null]'])
def test_a_string_that_looks_like_a_list_is_an_error_where_that_matters(written):
    for judge in JUDGES:
        judgment = judge.vote(row("Köln", written))
        assert judgment.status == "error"
        assert "one text or a list" in judgment.error.message
    assert statuses(row(written, written)) == ["pass", "pass", "fail"]
    assert statuses(row("Bonn", written)) == ["fail", "fail", "pass"]
    assert not Equals().vote(row('["Köln"]', written)).passed


def test_a_list_of_numbers_is_one_answer_and_no_clear_ban():
    assert statuses(row("1", [1, 2])) == ["fail", "fail", "error"]


@pytest.mark.parametrize("cell", [NAMES, AS_JSON])
def test_a_table_holds_a_list_under_a_plural_name(tmp_path, cell):
    path = tmp_path / "cases.csv"
    pd.DataFrame({"answer": ["Köln"], "ground_truths": [cell]}).to_csv(path, index=False)
    [case] = read_cases(path)
    assert statuses(case) == ["pass", "pass", "fail"]
    assert case.reference == str(cell)
    assert Case.of(case.to_dict()) == case


def test_the_list_survives_every_round_trip_and_the_reference_stays_json():
    case = Case(output="Köln", reference=NAMES)
    assert (case.reference, case.references) == (AS_JSON, tuple(NAMES))
    assert case == row("Köln", NAMES) == Case(output="Köln", references=NAMES)
    kept = json.loads(json.dumps(case.to_dict()))
    assert [Case.of(kept), *read_cases([kept])] == [case, case]
    assert Jury([Equals()]).vote(case).passed
    assert evaluate(Jury([Equals()]), [kept])[0].verdict.passed


def test_a_case_without_a_list_is_written_without_the_field():
    assert "references" not in Case(output="a", reference=AS_JSON).to_dict()


def test_a_new_reference_replaces_the_list():
    case = Case(output="Köln", reference=NAMES)
    assert case.model_copy(update={"reference": "Bonn"}).references is None
    assert Case.of(case.to_dict() | {"reference": "Bonn"}).references is None
    assert case.model_copy(update={"reference": ["Bonn"]}).references == ("Bonn",)
    with pytest.raises(InputError, match="list of strings"):
        Case(output="a", references="Bonn")


def test_another_column_named_references_stays_metadata():
    [case] = read_cases([{"output": "a", "reference": NAMES, "references": ["Smith 2020"]}])
    assert case.metadata == {"references": ["Smith 2020"]}


@pytest.mark.parametrize(
    "reference", ['[["Lisbon", "Lisboa"]]', '{"text": ["Lisboa"]}', "('Lisbon', 'Lisboa')"]
)
def test_a_ban_passes_no_string_that_its_reference_holds_at_any_depth(reference):
    ban = Contains(negate=True)
    assert ban.vote({"output": "Lisboa", "reference": reference}).status == "error"
    assert ban.vote({"output": "Some text", "reference": reference}).passed
