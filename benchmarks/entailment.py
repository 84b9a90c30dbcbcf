"""How well `Entailment` agrees with labels, and what it saves in front of a model.

    python benchmarks/entailment.py short [--model NAME]
    python benchmarks/entailment.py labelled FILE.jsonl… [--model NAME]
    python benchmarks/entailment.py runtime [--model NAME]     # needs torch and transformers

A file's rows have `context`, `output` or `summary`, and `label`. Rows with a recorded score of
GPT-4's in their `metadata` show what the classifier would save in front of that model.
"""

import argparse
import json
import math
import resource
import statistics
import time
from collections import Counter
from pathlib import Path

from embedded_accuracy import wilson

from jurygraph import Cascade, Case, evaluate
from jurygraph.judges import Entailment

RECORDED = "gpt-4-0613"


def short_cases() -> list[Case]:
    lines = Path(__file__).with_name("embedded_cases.jsonl").read_text("utf-8").splitlines()
    cases = map(Case.model_validate_json, lines)
    return [case for case in cases if case.metadata["split"] == "held-out"]


def balanced(statuses: list[str], cases: list[Case]) -> str:
    """With Newcombe's 95% interval. An abstention or an error counts as wrong."""
    rates, below, above = [], 0.0, 0.0
    rulings = list(zip(statuses, cases, strict=True))
    for label in ("pass", "fail"):
        hits = [got == label for got, case in rulings if case.label == label]
        rates.append(rate := sum(hits) / len(hits))
        low, high = wilson(sum(hits), len(hits))
        below, above = math.hypot(below, rate - low), math.hypot(above, high - rate)
    mean = sum(rates) / 2
    return (
        f"balanced accuracy {mean:.1%} ({mean - below / 2:.1%} to {mean + above / 2:.1%}); "
        f"passes {rates[0]:.1%} of the good, fails {rates[1]:.1%} of the bad"
    )


def short(options: dict[str, str]) -> None:
    judge, cases = Entailment(**options), short_cases()
    started = time.perf_counter()
    judge.prepare()
    print(f"ready in {time.perf_counter() - started:.1f} s")
    right, total, seconds = Counter[str](), Counter[str](), []
    for case in cases:
        started = time.process_time()
        judgment = judge.vote(case)
        seconds.append(time.process_time() - started)
        total[case.metadata["kind"]] += 1
        right[case.metadata["kind"]] += judgment.status == case.label
        if judgment.status != case.label:
            print(f"{case.id} is labelled {case.label}. {judgment.reasoning}")
    for kind in sorted(total):
        print(f"{kind:12} {right[kind]} of {total[kind]}")
    low, high = wilson(right.total(), len(cases))
    print(f"{'all':12} {right.total()} of {len(cases)} (95% interval {low:.0%} to {high:.0%})")
    print(f"CPU a case: mean {statistics.mean(seconds):.2f} s, most {max(seconds):.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


def labelled(file: Path, options: dict[str, str]) -> None:
    rows = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    cases = [Case(output=row.pop("summary", None) or row.pop("output"), **row) for row in rows]
    started = time.process_time()
    verdicts = [row.verdict for row in evaluate(Cascade([Entailment(**options)]), cases)]
    seconds = (time.process_time() - started) / len(cases)
    print(f"{file.name}: {len(cases)} cases, {seconds:.1f} s of CPU each")
    statuses = [verdict.status for verdict in verdicts]
    print(f"  {balanced(statuses, cases)}; {dict(Counter(statuses))}")
    for name, is_clear in {"pass": lambda s: s >= 0.95, "fail": lambda s: s < 0.05}.items():
        labels = [
            case.label
            for case, verdict in zip(cases, verdicts, strict=True)
            if verdict.score is not None and is_clear(verdict.score)
        ]
        print(f"  clear to {name}: {len(labels)} cases, {labels.count(name)} rightly")
    scored = zip(cases, (verdict.score for verdict in verdicts), strict=True)
    if recorded := [(case, score) for case, score in scored if RECORDED in case.metadata]:
        in_front_of_a_model(*map(list, zip(*recorded, strict=True)))


def in_front_of_a_model(cases: list[Case], scores: list[float | None]) -> None:
    # A recorded 0.5 is for "partly supported".
    alone = ["pass" if case.metadata[RECORDED] == 1 else "fail" for case in cases]
    print(f"  {RECORDED} alone, on {len(cases)}: {balanced(alone, cases)}")
    for threshold, fail_below in [(0.95, 0.05), (0.99, 0.01), (0.95, 0)]:
        statuses, saved = list(alone), 0
        for at, score in enumerate(scores):
            if score is not None and not fail_below <= score < threshold:
                statuses[at] = "pass" if score >= threshold else "fail"
                saved += 1
        right = sum(status == case.label for status, case in zip(statuses, cases, strict=True))
        print(f"  between {fail_below} and {threshold}: {saved} calls saved, {right} right")
        print(f"    {balanced(statuses, cases)}")


def runtime(options: dict[str, str]) -> None:
    """The converted graph against the library that the model was published for."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    from jurygraph.models.local.classifier import load

    name, cases = Entailment(**options).model, short_cases()
    pairs = [(case.context, case.output) for case in cases[:24]]
    # Past 128 tokens, distances are on a log scale.
    pairs += [(" ".join(c.context for c in cases[:n]), cases[0].output) for n in (8, 14, 20)]
    ours = [chance.result() for chance in load(name).score(pairs)]
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32).eval()
    gaps, longest = [], 0
    for pair, chance in zip(pairs, ours, strict=True):
        with torch.no_grad():
            tokens = tokenizer(*pair, return_tensors="pt")
            theirs = model(**tokens).logits.softmax(-1)[0, model.config.label2id["entailment"]]
        gaps.append(abs(chance - float(theirs)))
        longest = max(longest, tokens["input_ids"].shape[1])
    print(f"{len(pairs)} pairs of up to {longest} tokens: the largest gap is {max(gaps):.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["short", "labelled", "runtime"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--model")
    given = parser.parse_args()
    options = {"model": given.model} if given.model else {}
    if given.what == "labelled":
        for file in given.files:
            labelled(file, options)
    else:
        {"short": short, "runtime": runtime}[given.what](options)


if __name__ == "__main__":
    main()
