"""The hashes that a release stored. If one changes, users pay again or their runs won't resume.

`hashes.json` was written by the release, with `python -m tests.test_format_hashes FOLDER`. The
functions below are hashed by their source, so don't edit them.
"""

import json
import sys
from functools import partial
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.store.memory import InMemoryStore

from jurygraph import (
    AgentJudge,
    Cascade,
    Deliberation,
    HumanJudge,
    Judge,
    Jury,
    LLMJudge,
    PairwiseJudge,
    Policy,
    Review,
    Stage,
    Store,
    evaluate,
    judges,
)
from jurygraph.testing import ScriptedModel
from tests.test_formats import OPINION

FORMAT_1 = Path(__file__).with_name("fixtures") / "format-1"
CASE = {"id": "q", "output": "Nine <output>", "reference": "9", "context": "Open at 9 ☀"}
CASE |= {"metadata": {"rubric": ["brief"], "n": 1.5}, "label": "pass"}
EXAMPLE = {"case": {"input": "When?", "context": "At 9.", "output": "9"}, "reasoning": "So."}


def shorter(case, than=9):
    return len(case.output) < than


def first_vote(judgments):
    return judgments[0]


def banning(words, limit):
    return lambda case: len(case.output) < limit and not any(w in case.output for w in words)


class Own(Judge):
    def __init__(self):
        super().__init__()
        self.limit, self.words, self._calls = 3, ["a"], 0

    def settings(self):
        return {**super().settings(), "folder": Path("a/b"), "by": {10: "x", 2: "y"}}


def model_judges():
    model = ScriptedModel({"verdict": "pass", "score": 4, "label": "good", "better": "A"})
    ready_made = ("correctness", "groundedness", "code_quality")
    return {name: LLMJudge(name, model=model) for name in ready_made} | {
        "own": LLMJudge("Kind.", model=model, metadata=["rubric"]),
        "scale": LLMJudge("Kind.", model=model, scale=(1, 5), threshold=0.75),
        "labels": LLMJudge("Kind.", model=model, labels={"good": 1, "bad": 0}),
        "bound": LLMJudge("Kind.", model=model.bind(stop=["END"])),
        "retrying": LLMJudge("Kind.", model=model.with_retry()),
        "falling back": LLMJudge("Kind.", model=model.with_fallbacks([ScriptedModel()])),
        "pairwise": PairwiseJudge(model=model),
    }


def all_judges():
    options = {"model": "openai:m", "temperature": 0, "api_key": "k", "extra_body": {"top_k": 5}}
    examples = [EXAMPLE | {"ruling": "pass"}]
    return model_judges() | {
        "relevance": LLMJudge("relevance", model="anthropic:m"),
        "examples": LLMJudge("groundedness", model="ollama:m", examples=examples),
        "options": LLMJudge("Kind.", model=options),
        "embedded": LLMJudge("relevance", model="local:"),
        "lambda": LLMJudge("Kind.", model=RunnableLambda(shorter)),
        "agent": AgentJudge("code_review", model="openai:m", commands=["pytest -q"]),
        "deliberation": Deliberation("openai:m").as_judge("Kind."),
        "human": HumanJudge(),
        "function": judges.FunctionJudge(shorter),
        "partial": judges.FunctionJudge(partial(shorter, than=3)),
        "closure": judges.FunctionJudge(banning(["a"], 5)),
        "subclass": Own(),
        "equals": judges.Equals(),
        "contains": judges.Contains(["a", "b"], negate=True),
        "regex": judges.Regex("a+"),
        "length": judges.Length(max=5, unit="words"),
        "json": judges.ValidJson({"type": "object"}),
        "number": judges.NumericMatch(pick="last"),
        "exists": judges.FileExists("a.txt"),
        "content": judges.FileContent("a.txt", contains="a"),
        "command": judges.Command("make check"),
        "build": judges.Build(),
        "tests": judges.Tests(),
        "jury": Jury([shorter, Own()], weights={"shorter": 2}, veto=["own"], early_stop=True),
        "strategy": Jury([shorter], strategy=first_vote),
        "cascade": Cascade([Stage(shorter, stop_on="sure"), HumanJudge()]),
    }


def keys(records, *space):
    return sorted(item.key for item in records.search(("jurygraph", *space), limit=1000))


def stored_keys():
    records = InMemoryStore()
    panel = Jury([Jury(model_judges()), Jury.repeat(model_judges()["own"], 2), HumanJudge()])
    results = evaluate(panel, [CASE], store=records)
    Review(ScriptedModel("A draft."), judges=[shorter]).run("Write.", store=records, run_id="r")
    question = {"options": ["PostgreSQL", "SQLite"], "rubric": ["cost", "speed"]}
    Deliberation(ScriptedModel(OPINION)).decide("Which?", store=records, run_id="d", **question)
    ruling = {"name": "judge_verdict", "args": {"approved": True}, "id": "1"}
    agent = AgentJudge("True.", model=ScriptedModel(AIMessage("", tool_calls=[ruling])))
    alone = InMemoryStore()
    Jury([agent]).vote(CASE, store=alone, run_id="a")
    (work,) = alone.list_namespaces(prefix=("jurygraph", "work"))
    return {
        "run": results.run_id,
        "cases": Store(records).run(results.run_id).input["cases"],
        "question": results.questions[0].id,
        "answers": keys(records, "answers"),
        "agent": [work[-1], *keys(alone, "work")],
    }


def fingerprints():
    policy = Policy.load(FORMAT_1 / "policy.json")
    seats = {name: LLMJudge(name, model=ScriptedModel()) for name in ("True.", "Kind.")}
    seated = all_judges() | {"policy": Jury(seats, strategy=policy)}
    return {name: judge.fingerprint() for name, judge in seated.items()}


@pytest.mark.parametrize("hashes", [fingerprints, stored_keys])
def test_hashes_are_the_released_ones(hashes):
    assert hashes() == json.loads((FORMAT_1 / "hashes.json").read_text())[hashes.__name__]


if __name__ == "__main__":
    found = {hashes.__name__: hashes() for hashes in (fingerprints, stored_keys)}
    Path(sys.argv[1], "hashes.json").write_text(json.dumps(found, indent=1) + "\n")
