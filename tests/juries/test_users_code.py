import pytest

from jurygraph import Incomplete, InputError, Jury, LLMJudge, Review
from jurygraph.testing import ScriptedModel


def test_a_function_judges_own_model_stays_off_the_message_stream():
    model = ScriptedModel("A private thought.")
    graph = Jury([lambda case: bool(model.invoke(case.output).text)]).compile()
    assert list(graph.stream({"case": {"output": "x"}}, stream_mode="messages")) == []
    assert len(model.calls) == 1


def test_one_judges_unfinished_run_does_not_lose_anothers_rejection():
    def unfinished(case):
        raise Incomplete("Its own run stopped.")

    review = Review(ScriptedModel("A draft."), judges=[unfinished, lambda case: False])
    assert review.run("Write.").outcome == "rejected"


def test_a_model_without_a_name_is_refused_without_showing_its_key():
    with pytest.raises(InputError, match="provider:name") as refusal:
        LLMJudge("Kind.", model={"api_key": "hunter2hunter2"})
    assert "hunter2" not in str(refusal.value)
