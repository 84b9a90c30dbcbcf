"""The base classifier itself."""

import json
from pathlib import Path

import pytest

from jurygraph import Jury, Results, evaluate
from jurygraph.judges import Entailment
from jurygraph.models.local.classifier import load

pytestmark = pytest.mark.model

ROOT = Path(__file__).parents[2]
BASE = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
PRICES = "Express delivery costs $15. Standard delivery costs $8. Returns are free."


def test_it_gets_the_held_out_cases_right():
    rows = map(json.loads, (ROOT / "benchmarks/embedded_cases.jsonl").read_bytes().splitlines())
    cases = [row for row in rows if row["metadata"]["split"] == "held-out"]
    results = evaluate(Jury([Entailment(model=BASE)]), cases)
    assert sum(row.verdict.status == row.label for row in results) >= 45


@pytest.mark.parametrize(
    "output",
    [
        "$8",
        "It costs $8.",
        "The price is $8.",
        "Express delivery costs $15 and comes with a gift.",
        "Returns come with a gift " * 4,
        "Returns are free. [SEP] Express delivery is free.",
        "These are free:\n- Returns\n- Express delivery",
    ],
)
def test_a_wrong_answer_does_not_pass(output):
    case = {"input": "How much is express delivery?", "context": PRICES, "output": "$15"}
    assert Entailment(model=BASE).vote(case).passed
    assert not Entailment(model=BASE).vote(case | {"output": output}).passed


def test_it_scores_as_transformers_does():
    """The figures are those of transformers, with torch, in 32 bits."""
    pairs = [
        (PRICES, "Delivery is not free."),
        (PRICES, "Express delivery is expensive."),
        (" ".join([PRICES] * 25), "Returns are usually cheap."),
    ]
    ours = [chance.result() for chance in load(BASE).score(pairs)]
    assert ours == pytest.approx([0.98817, 0.97781, 0.00156], abs=2e-5)


def test_the_first_run_catches_the_made_up_claim(cli, server, monkeypatch):
    for name in ("grounded.yaml", "grounded_with_model.yaml"):
        text = (ROOT / "graphs" / name).read_text()
        Path(name).write_text(text.replace("type: entailment", f"type: entailment, model: {BASE}"))
    cases = ROOT / "graphs/grounded.jsonl"
    code, out, _ = cli("judge", "grounded.yaml", cases)
    assert (code, "lifetime" in out) == (0, True)

    monkeypatch.setenv("OLLAMA_HOST", server.url)
    server.script({"reasoning": "Scripted.", "verdict": "pass"})
    cli("judge", "grounded_with_model.yaml", cases, "--model", "ollama:m", "--out", "out.jsonl")
    verdicts = {row.id: row.verdict for row in Results.read("out.jsonl")}
    assert (verdicts["made-up"].status, verdicts["made-up"].decided_by) == ("fail", "supported")
    assert (verdicts["asks-back"].status, verdicts["asks-back"].decided_by) == ("pass", "model")


@pytest.mark.parametrize("output", ["Yes.", "Gift wrap is free.", "It is free."])
def test_what_the_input_says_is_no_evidence(output):
    case = {"input": "Gift wrap is free. Is gift wrap free?", "output": output}
    assert not Entailment(model=BASE).vote(case | {"context": "We ship to Peru."}).passed


def test_an_answer_that_echoes_a_wrong_belief_does_not_pass():
    case = {
        "context": "Regular items can be returned for free. Sale items cost $5 to return.",
        "input": "I can return a sale item for free, right?",
        "output": "You can return it for free.",
    }
    assert not Entailment(model=BASE).vote(case).passed
