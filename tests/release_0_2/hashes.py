"""The hashes that release 0.2 added, and a jury file with its new keys."""

from pathlib import Path

from langgraph.store.memory import InMemoryStore

from jurygraph import (
    AgentJudge,
    Checklist,
    Deliberation,
    Jury,
    LLMJudge,
    PairwiseJudge,
    Policy,
    Store,
    evaluate,
    load,
)
from jurygraph.judges import Entailment, ToolCalls
from jurygraph.testing import ScriptedModel
from tests.release_0_2 import deciding, jobs, policies
from tests.release_0_2.seats import own_seats
from tests.test_formats import OPINION

JURY_FILE = """\
type: cascade
timeout: 600
stages:
  checks:
    type: jury
    early_stop: race
    timeout: 60
    judges:
      - {type: tool_calls, expected: [look_up], order: exact, args: ignore, forbidden: [refund]}
      - {type: python, function: "own.py:short", version: 2}
  classifier: {type: entailment, threshold: 0.9, fail_below: 0.1, stop_on: sure}
  twice: {type: second_opinion, criteria: safety, models: ["openai:a", "anthropic:b"], near: 0.5}
  listed: {type: checklist, items: [Is brief.], per_case: rubrics, model: "openai:a"}
  backed: {type: llm, criteria: tool_use, model: ["openai:a", "anthropic:b"], sees: [messages]}
  priced: {type: llm, criteria: Is kind., graded: true, model: {model: "ollama:c", price: {input: 1, output: 2}}}
  better: {type: pairwise, graded: true, model: "openai:a"}
"""  # noqa: E501
READY_MADE = "safety helpfulness faithfulness task_completion tool_use instruction_following"


def fingerprints():
    models = jobs.Models()
    named = {"model": "openai:m"}
    jurors = ["clerk", "buyer", {"persona": "driver", "evidence": ["reference"]}]
    investigating = {"jurors": jurors, "tools": [deciding.track], "rounds": 0, "max_steps": 3}
    judges = {name: LLMJudge(name, **named) for name in READY_MADE.split()} | {
        "sees": LLMJudge("Kind.", sees=["messages"], **named),
        "headers": LLMJudge("Kind.", model=named | {"default_headers": {"x-route": "a"}}),
        "gemini": LLMJudge("Kind.", model="google_genai:m"),
        "bedrock": LLMJudge("Kind.", model="bedrock_converse:m"),
        "pairwise": PairwiseJudge(graded=True, sees=["input"], **named),
        "checklist": Checklist(per_case="rubrics", **named),
        "agent": AgentJudge("tool_use", sees=["messages"], **named),
        "deliberation": Deliberation("openai:m").as_judge("Kind.", sees=["input"]),
        "investigators": Deliberation("openai:m", **investigating).as_judge("Kind."),
        "entailment": Entailment(),
        "tool calls": ToolCalls(),
    }
    for name in policies.OPTIONS:
        policy = Policy.load(Path("policies", f"{name}.json"))
        judges[f"policy {name}"] = Jury(policies.seats(), strategy=policy)
    juries = {"gate": jobs.gate(models), "own": own_seats(models), "file": load("jury.yaml")}
    for what, jury in juries.items():
        judges |= {"/".join([what, *path]): judge for path, judge in jury.walk()}
    return {name: judge.fingerprint() for name, judge in judges.items()}


def stored_keys():
    records = InMemoryStore()
    results = evaluate(jobs.gate(jobs.Models()), [jobs.CASE], store=records)
    for name in READY_MADE.split():
        Jury([LLMJudge(name, model=jobs.Models().judge)]).vote(jobs.CASE, store=records)
    Deliberation(ScriptedModel(OPINION), jurors=deciding.JURORS).decide(
        deciding.CHAT, store=records, **deciding.REQUEST | {"options": ["PostgreSQL", "SQLite"]}
    )
    return {
        "run": results.run_id,
        "cases": Store(records).run(results.run_id).input["cases"],
        "question": results.questions[0].id,
        **{
            space: sorted(item.key for item in records.search(("jurygraph", space), limit=1000))
            for space in ("answers", "images")
        },
    }
