import json
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from jurygraph import (
    AgentJudge,
    Cascade,
    Deliberation,
    Jury,
    LLMJudge,
    PairwiseJudge,
    Review,
    evaluate,
)
from jurygraph.models.local import ChatLocal
from jurygraph.testing import ScriptedModel
from tests.votes import run

CASE = {"input": "When?", "context": "At nine.", "output": "Nine.", "reference": "9"}
EXAMPLE = {"case": {"output": "Hi."}, "reasoning": "Kind.", "ruling": "pass"}


@pytest.fixture
def embedded(monkeypatch, caplog):
    """Stands in for llama.cpp. Returns how many warnings there had been at each call."""
    warned = []

    def generate(*arguments, **options):
        warned.append(len(caplog.messages))
        reply = {"reasoning": "Fine.", "verdict": "pass", "score": 5, "better": "A"}
        return ChatResult(generations=[ChatGeneration(message=AIMessage(json.dumps(reply)))])

    monkeypatch.setattr(ChatLocal, "prepare", lambda self: None)
    monkeypatch.setattr(ChatLocal, "_should_stream", lambda self, **options: False)
    monkeypatch.setattr(ChatLocal, "_generate", generate)
    monkeypatch.setattr(ChatLocal, "_agenerate", AsyncMock(side_effect=generate))
    return warned


def reader(model=None):
    return LLMJudge("It follows the rubric.", model=model or ScriptedModel(), metadata=["rubric"])


def test_a_key_that_no_case_has_is_named_once_before_any_call(caplog):
    model = ScriptedModel(lambda messages: "pass" if caplog.messages else "fail")
    jury = Cascade({"panel": Jury({"a": reader(model), "b": reader(model)})})
    assert evaluate(jury, [CASE | {"metadata": {"Rubric": "Be brief."}}] * 3).passed == 3
    [warning] = caplog.messages
    for part in ("'panel/a', 'panel/b'", "'rubric'", "no case has it", "Keys found: 'Rubric'"):
        assert part in warning


def test_cases_where_the_key_is_missing_or_blank_are_counted(caplog):
    given = [{"rubric": 0}, {"rubric": " "}, {"rubric": None}, {}]
    evaluate(reader(), [CASE | {"metadata": each} for each in given])
    [warning] = caplog.messages
    assert "missing from 3 of 4 cases" in warning


def test_a_key_that_every_case_has_gives_no_warning(caplog):
    evaluate(reader(), [CASE | {"metadata": {"rubric": "Be brief."}}])
    assert caplog.messages == []


def test_single_votes_name_a_missing_key_once(caplog, way):
    jury = Jury([reader()])
    assert all(run(way, jury, "vote", CASE).passed for _ in range(2))
    [warning] = caplog.messages
    assert "'rubric'" in warning


def test_a_review_names_the_key_and_its_judge_still_rules(caplog):
    review = Review(ScriptedModel("Nine."), judges=[reader(ScriptedModel("fail"))])
    assert review.run("When?").outcome == "rejected"
    [warning] = caplog.messages
    assert "'rubric'" in warning


def test_the_command_line_warns_before_the_run_starts(cli, embedded):
    Path("jury.yaml").write_text("{type: llm, criteria: It is kind., metadata: [rubric]}")
    Path("cases.csv").write_text("answer\none\ntwo\n")
    code, _, err = cli("judge", "jury.yaml", "cases.csv")
    before, _, after = err.partition("Starting run")
    assert (code, before.count("Warning: "), after.count("Warning: ")) == (0, 2, 0)
    assert "'rubric'" in before
    assert "no better than chance" in before
    assert "no better than chance" in cli("plan", "jury.yaml")[2]


@pytest.mark.parametrize("model", ["local:", {"model": "local:"}, ChatLocal().with_retry()])
@pytest.mark.parametrize(
    "use",
    [
        lambda judge: [judge.vote(CASE), judge.vote(CASE)],
        lambda judge: evaluate(Jury.repeat(judge, 3), [CASE] * 2),
        lambda judge: Review(ScriptedModel("Nine."), judges=[judge]).run("When?"),
    ],
    ids=["vote", "evaluate", "review"],
)
def test_own_criteria_on_the_embedded_model_are_called_chance_once_and_first(
    embedded, caplog, model, use
):
    use(LLMJudge("It is supported.", model=model))
    [warning] = caplog.messages
    assert set(embedded) == {1}
    assert "verdicts are no better than chance" in warning
    assert "--model" in warning


@pytest.mark.parametrize(
    "make",
    [
        lambda: LLMJudge("It is supported.", model="local:other.gguf"),
        lambda: LLMJudge("groundedness", model="local:", scale=(1, 5)),
        lambda: LLMJudge("groundedness", model="local:", examples=[]),
        lambda: PairwiseJudge(model="local:"),
        lambda: Deliberation("local:").as_judge("It is supported."),
    ],
)
def test_other_local_judges_without_examples_are_called_unmeasured(embedded, caplog, make):
    make().vote(CASE)
    [warning] = caplog.messages
    assert "unmeasured" in warning


def test_examples_or_another_provider_give_no_warning(embedded, caplog):
    judges = [
        LLMJudge("groundedness", model="local:"),
        LLMJudge("It is kind.", model="local:", examples=[EXAMPLE]),
        LLMJudge("It is kind.", model=ScriptedModel()),
    ]
    assert (evaluate(Jury(judges), [CASE]).passed, caplog.messages) == (1, [])


def test_agent_judges_that_are_made_anew_for_each_case_warn_once(embedded, caplog, monkeypatch):
    monkeypatch.setattr("jurygraph.judges.agent.judge._said", set(), raising=False)
    for criteria in ("It is kind.", "It is true."):
        AgentJudge(criteria, model="local:").vote(CASE)
    [warning] = caplog.messages
    assert "unmeasured" in warning
