import pytest

from jurygraph import Judgment, Jury, LLMJudge, PairwiseJudge, Results, evaluate
from jurygraph.testing import ScriptedModel
from tests.reports.markup import Page
from tests.reports.runs import SPELLED, every_outcome, odd_everywhere, saved


@pytest.fixture
def report(tmp_path):
    return lambda results: Page(saved(results, tmp_path / "report.html"))


def test_the_summary_keeps_unjudged_cases_in_view(report):
    text = report(every_outcome()).text
    assert "1 passed 2 failed 1 abstained 1 error 2 waiting" in text
    assert "Pass rate 33.3% of those judged; 95% interval 6.1% to 79.2%" in text
    assert "Judged 3 of 7 cases; 4 without a pass or fail" in text
    assert "Cost unknown 11 model calls" in text
    assert "panel/right 1 3 0 1 25.0% 66.7% 6" in text


def test_a_run_with_nothing_judged_has_no_pass_rate(report):
    results = evaluate(lambda case: Judgment(status="abstain"), [{"output": "a"}])
    assert "Pass rate none" in report(results).text
    assert "Pass rate none" in report(Results()).text


def test_one_failure_in_thousands_is_not_rounded_away(report):
    results = evaluate(lambda case: False, [{"output": "a"}])
    results.passed = 9_999
    assert "Pass rate >99.9%" in report(results).text


def test_the_prompt_is_the_one_sent_and_its_fixed_part_stands_once(report):
    model = ScriptedModel({"verdict": "pass"})
    jury = Jury.repeat(LLMJudge("Mind the gap.", model=model), 2)
    text = report(evaluate(jury, [{"output": "first"}, {"output": "second"}])).text
    for call in model.calls:
        assert [text.count(" ".join(message.text.split())) for message in call] == [1, 1]


def test_a_judge_that_sent_nothing_shows_no_prompt(report):
    judge = PairwiseJudge(model=ScriptedModel({"better": "A"}))
    assert "Prompt of" not in report(evaluate(judge, [{"output": "a"}])).text
    assert "Prompt of" in report(evaluate(judge, [{"output": "a", "reference": "b"}])).text


def test_text_stays_text_wherever_it_came_from(report):
    page = report(odd_everywhere())
    assert "img" not in page.tags
    assert page.tags.count("script") == 2
    assert not {"\u202e", "\x00", "\x1b"} & set(page.text)
    for before in ("Input", "Output", "Raw reply", "ValueError:", "<output>", "criteria:"):
        assert f"{before} {SPELLED}" in page.text
    assert '1 tool call look {"query": "</script>' in page.text


@pytest.mark.parametrize("odd", [None, 3, "text", [1], [{"tool": None}], {"a": 1}])
def test_a_judge_may_use_our_metadata_keys_for_anything(report, odd):
    keys = ["model", "reply", "tool_calls", "decision", "ruling", "items", "pop"]
    judgment = Judgment(status="error", reasoning="Mine.", metadata=dict.fromkeys(keys, odd))
    assert "decision" in report(evaluate(lambda case: judgment, [{"output": "a"}])).text


def test_a_long_text_keeps_its_ends_and_says_what_is_missing(report):
    output = "start" + "x" * 59_992 + "end"
    text = report(evaluate(lambda case: True, [{"output": output}])).text
    assert "x [… 10,000 characters not shown …] x" in text
    assert "xend" in text


def test_results_that_were_read_back_show_their_votes(report, tmp_path):
    every_outcome().save(tmp_path / "results.jsonl")
    text = report(Results.read(tmp_path / "results.jsonl")).text
    assert text.startswith("ladder")
    assert "I say fail." in text
    assert "read back, and so don't have the prompts." in text
