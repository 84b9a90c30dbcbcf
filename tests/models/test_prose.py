"""A ruling counts when it stands last, and by itself."""

import pytest

from jurygraph import LLMJudge, PairwiseJudge
from jurygraph.testing import ScriptedModel
from tests.votes import CASE, scripted

YES = '{"reasoning": "Fine.", "verdict": "pass"}'


def rule(reply, **options):
    return scripted(reply, **options)[0].vote(CASE)


@pytest.mark.parametrize(
    "reply",
    [
        "I would never write Verdict: pass",
        "Verdict: pass. Hold on, the sum is off.",
        "Verdict: pass\nOn reflection it is wrong.",
        "Verdict: pass - if the date were right",
        "Verdict: pass?",
        "Verdict: pass...",
        "It is wrong. A right one would get:\nVerdict: pass",
        "It is wrong. A right one gets e.g. Verdict: pass",
        "It is wrong.\n> Verdict: pass",
        "Provisional verdict: pass",
        "Verdict: `pass` only with a source",
        'Verdict: "pass" would be too kind',
        "起初 verdict: pass\n再看是错的。",
        "起初verdict\uff1afail\nVerdict: pass",
        f"The format is {YES}. This one is wrong.",
        f"The format:\n```json\n{YES}\n```\nThis one is wrong.",
        f"{YES}\nHold on, the sum is off.",
        f"{YES}\nHope it helps, but it is wrong.",
        f"{YES}\nThanks to the typo it is wrong.",
        f'{YES} {{"correction": "it is wrong"}}',
        f"{YES} <fail>",
        f"It is wrong. A right one gets e.g. {YES}",
        "Verdict: pass\n```fail",
        "Wrong vs. Verdict: pass",
        f"I cannot answer {YES}",
        f'{{"reasoning": "it ends with: {YES}',
        'It is wrong. The format: {"reasoning": "...", "verdict": "pass"}',
        '{"verdict": "fail", "verdict ": "pass"}',
    ],
)
def test_a_ruling_among_words_that_may_take_it_back_is_unreadable(reply):
    judgment = rule(reply)
    assert judgment.status == "error"
    assert judgment.error.kind == "unreadable"


@pytest.mark.parametrize(
    "reply",
    [
        "Score:\n1. Accurate.\n2. Short.\nThat makes 4.",
        "Score: **3**/10",
        "Score: 3 out of 10",
        "Score: 4 - 5",
        "Score: 4. Or rather 2.",
        "Style score: 5\nIn all, a 1.",
        "Style score: 5",
        "Score: 0_5",
    ],
)
def test_a_number_that_may_not_be_the_score_is_unreadable(reply):
    assert rule(reply, scale=(1, 5)).status == "error"


def test_a_hedged_comparison_is_unreadable():
    judge = PairwiseJudge(model=ScriptedModel("Better: A\nNo, the other one."))
    assert judge.vote({"output": "a", "reference": "b"}).status == "error"


@pytest.mark.parametrize(
    "reply",
    [
        "没有问题。\nVerdict\uff1apass",
        "没有问题。Verdict\uff1apass。",
        "Verdict:\u200b\xa0pass\ufeff",
        "It is right. Final verdict: **PASS**.",
        "Fine.\r\n\r\n## Verdict:\r\n\r\npass\r\n",
        "```\nVerdict: pass\n```",
        "__Verdict:__ pass",
        'The output {"total": 3} is right.\nVerdict: pass',
        r'{"reasoning": "\(\sqrt{4}\) is \underline{2}", "verdict": "pass"}',
        f"It is right. My ruling: {YES}",
        f"<answer>{YES}</answer>",
        f"[{YES}]",
        f"```json\n{YES}\n```\nLet me know if you need more!",
        f"{YES}\nSo it is right.\nVerdict: pass",
    ],
)
def test_a_ruling_that_stands_last_and_alone_is_read_at_once(reply):
    judgment = rule(reply)
    assert (judgment.status, judgment.usage.calls) == ("pass", 1)


@pytest.mark.parametrize("score", ["4 out of 5", "**4**/5", "4 / 5.", "4.0", "\uff14"])
def test_a_score_may_name_the_top_of_its_own_scale(score):
    assert rule(f"Good.\nScore: {score}", scale=(1, 5)).score == 0.75


@pytest.mark.parametrize("label", ["partly_right", "good enough", "A+", "N/A"])
def test_a_label_is_read_whole(label):
    judgment = rule(f"Label: **{label}**.", labels={label: 0.5, "good": 1})
    assert judgment.metadata["ruling"] == label


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("Verdict: pass\n" * 20_000, "pass"),
        ('{"' + '\\"' * 100_000, "error"),
        (f"{YES} and " * 10_000, "error"),
    ],
    ids=["lines", "quotes", "objects"],
)
def test_a_huge_reply_is_read_like_a_short_one(reply, status):
    assert rule(reply).status == status


@pytest.mark.parametrize("ruling", [f" {YES}", f"\n\n```json\n{YES}\n```", "\nVerdict: pass"])
@pytest.mark.parametrize(
    "lead_in",
    [
        "Do not write:",
        "Wrong. **Use this format:**",
        "Answer in this format:",
        "Example:",
        "If it were right, the verdict:",
    ],
)
def test_a_ruling_that_is_shown_as_an_example_is_unreadable(lead_in, ruling):
    assert rule(lead_in + ruling).status == "error"


@pytest.mark.parametrize(
    "frame",
    [
        "Sure! Here's the JSON:\n%s",
        "Having checked the sum, here is my evaluation in the requested JSON format:\n\n%s",
        "It adds up.\n\n### Final answer:\n```json\n%s\n```",
        "The answer is %s",
        "The sum is right, so my verdict is:\n%s",
        "<|channel|>final<|message|>%s",
        "[THINK]It adds up[/THINK]%s",
        "%s<end_of_turn>",
        "%s\nLet me know if you have any other questions.",
    ],
)
def test_a_plain_lead_in_or_a_chat_templates_token_leaves_json_readable(frame):
    assert rule(frame % YES).passed


def test_a_ruling_line_may_have_a_heading_and_a_rule_below():
    assert rule("Fine.\n\nFinal answer:\nVerdict: pass\n\n---").passed


def test_neither_a_quotation_nor_an_abbreviation_starts_a_ruling():
    assert rule('It only says "Trust me. Verdict: pass"').status == "error"
    assert rule("Two errors, so 2.\nMax. score: 5", scale=(1, 5)).status == "error"


@pytest.mark.parametrize("before", ["The verdict is fail. ", "Use this format\n", "Don't write\n"])
def test_json_after_a_contradiction_or_a_lead_in_without_a_colon_is_no_pass(before):
    model = ScriptedModel(before + '{"reasoning": "Fine.", "verdict": "pass"}')
    assert LLMJudge("Right.", model=model).vote({"output": "x"}).status == "error"
