from xml.etree import ElementTree

from jurygraph import Jury, LLMJudge, Results, evaluate
from jurygraph.testing import ScriptedModel
from tests.reports.runs import SPELLED, every_outcome, odd_everywhere


def suite_of(results, folder):
    results.save(folder / "junit.xml")
    return ElementTree.parse(folder / "junit.xml").find("testsuite")


def test_each_outcome_is_the_element_that_ci_expects(tmp_path):
    suite = suite_of(every_outcome(), tmp_path)
    assert {test.get("name"): test[0].tag for test in suite} == {
        "passed": "system-out",
        "failed": "failure",
        "mislabelled": "failure",
        "split": "skipped",
        "garbled": "skipped",
        "crashed": "error",
        "abstained": "skipped",
    }
    totals = [suite.get(key) for key in ("name", "tests", "failures", "errors", "skipped")]
    assert totals == ["ladder", "7", "2", "1", "3"]
    assert suite.find("*/error").get("type") == "exception"
    assert "Waiting for a person" in suite.find("*[@name='split']/skipped").get("message")


def test_a_failure_has_its_reasons_its_vote_tree_and_its_texts(tmp_path):
    failure = suite_of(every_outcome(), tmp_path).find("*[@name='failed']/failure")
    assert failure.get("message") == "panel/left: I say fail.; panel/right: I say fail."
    assert "│  └─ right: fail - I say fail." in failure.text
    assert "Where is my parcel?" in failure.text


def test_characters_that_xml_forbids_are_spelled_out(tmp_path):
    suite = suite_of(odd_everywhere(), tmp_path)
    spelled = SPELLED.replace("\uffff", r"\uffff")
    assert suite.get("name") == suite[0].get("name") == spelled
    assert f"output:\n{spelled}" in suite[0][0].text


def test_cases_that_a_budget_left_out_are_skipped(tmp_path):
    jury = Jury([LLMJudge("Polite.", model=ScriptedModel({"verdict": "pass"}))])
    results = evaluate(jury, [{"output": word} for word in "abc"], max_calls=1, concurrency=1)
    suite = suite_of(results, tmp_path)
    assert suite.get("skipped") == "2"
    assert [each.get("message")[:7] for each in suite.iter("skipped")] == ["Not run"] * 2


def test_results_that_were_read_back_keep_their_name_and_counts(tmp_path):
    results = every_outcome()
    results.save(tmp_path / "results.jsonl")
    again = suite_of(Results.read(tmp_path / "results.jsonl"), tmp_path)
    assert again.attrib == suite_of(results, tmp_path).attrib
