"""Only a reply that ended normally counts, in every job."""

from enum import Enum

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from jurygraph import AgentJudge, Incomplete, LLMJudge, PairwiseJudge, Review
from jurygraph.testing import ScriptedModel
from tests.votes import CASE

YES = '{"verdict": "pass"}'
Reason = Enum("Reason", ["STOP", "OTHER"])


def rule(about):
    model = ScriptedModel(AIMessage(YES, response_metadata=about))
    return LLMJudge("Right.", model=model).vote(CASE)


def aborted(text, **fields):
    return ScriptedModel(AIMessage(text, response_metadata={"finish_reason": "abort"}, **fields))


@pytest.mark.parametrize(
    ("about", "kind"),
    [
        ({"finish_reason": "abort"}, "unfinished"),
        ({"finish_reason": "a reason of next year"}, "unfinished"),
        ({"finish_reason": "MALFORMED_FUNCTION_CALL"}, "unfinished"),
        ({"finish_reason": Reason.OTHER}, "unfinished"),
        ({"stop_reason": "schema_enforcement_failed"}, "unfinished"),
        (
            {"stop_reason": "schema_enforcement_failed", "normalized_finish_reason": "stop"},
            "unfinished",
        ),
        ({"stop_reason": "pause_turn"}, "unfinished"),
        ({"stopReason": "malformed_model_output"}, "unfinished"),
        ({"done_reason": "unload"}, "unfinished"),
        ({"status": "cancelled"}, "unfinished"),
        ({"normalized_finish_reason": "error"}, "unfinished"),
        ({"normalized_finish_reason": "other"}, "unfinished"),
        ({"normalized_finish_reason": "stop", "finish_state": "suspended"}, "unfinished"),
        ({"normalized_finish_reason": "length"}, "truncated"),
        ({"stopReason": "max_tokens"}, "truncated"),
        ({"stopReason": "guardrail_intervened"}, "content_filter"),
        ({"finish_reason": "RECITATION"}, "content_filter"),
        ({"normalized_finish_reason": "refusal"}, "refusal"),
    ],
)
def test_a_reply_that_ended_abnormally_is_an_error(about, kind):
    judgment = rule(about)
    assert judgment.status == "error"
    assert (judgment.error.kind, judgment.metadata["reply"]) == (kind, YES)


@pytest.mark.parametrize("about", [{"finish_reason": "error"}, {"status": "failed"}])
def test_a_reply_that_fails_on_every_try_is_an_error(about):
    assert rule(about).error.kind == "unfinished"


@pytest.mark.parametrize(
    "about",
    [
        {},
        {"finish_reason": None, "done_reason": ""},
        {"finish_reason": "STOP"},
        {"finish_reason": Reason.STOP},
        {"finish_reason": "stopstop", "normalized_finish_reason": "stopstop"},
        {"finish_reason": "eos", "normalized_finish_reason": "other"},
        {"finish_reason": "its own word", "normalized_finish_reason": "stop"},
        {"finish_reason": "completed", "status": "completed"},
        {"stopReason": "end_turn"},
        {"stop_reason": "tool_use"},
    ],
)
def test_a_reply_that_ended_normally_or_does_not_say_counts(about):
    assert rule(about).passed


def test_an_aborted_reply_is_no_comparison_and_no_agents_ruling():
    call = {"name": "judge_verdict", "args": {"approved": True}, "id": "1"}
    for judge in (
        PairwiseJudge(model=aborted('{"better": "A"}')),
        AgentJudge("Right.", model=aborted("", tool_calls=[call])),
    ):
        judgment = judge.vote({"output": "a", "reference": "b"})
        assert judgment.status == "error"
        assert judgment.error.kind == "unfinished"


@pytest.mark.parametrize("author", [lambda model: model, create_agent, lambda model: model.invoke])
def test_an_aborted_draft_is_not_delivered(author):
    with pytest.raises(Incomplete, match="did not end normally"):
        Review(author(aborted("Half an ans")), judges=[lambda case: True]).run("Write.")


@pytest.mark.parametrize("token", [128009, "<|eot_id|>"])
def test_the_token_that_a_reply_stopped_at_is_no_abnormal_end(token):
    assert rule({"finish_reason": "stop", "stop_reason": token}).passed
