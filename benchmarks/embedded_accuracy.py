"""How often the ready-made groundedness judge agrees with the labels in embedded_cases.jsonl.

    python benchmarks/embedded_accuracy.py [--split tuning] [--model provider:name] [--cases N]

The cases are model-written and model-labelled. Tune a prompt on the tuning split only.
"""

import argparse
import math
import time
from collections import defaultdict
from pathlib import Path

from jurygraph import Case, Jury, LLMJudge


def wilson(right: int, total: int) -> tuple[float, float]:
    """The 95% Wilson interval of a proportion."""
    z = 1.96
    middle = right + z * z / 2
    half = z * math.sqrt(right * (total - right) / total + z * z / 4)
    return (middle - half) / (total + z * z), (middle + half) / (total + z * z)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--split", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--model", default="local:")
    parser.add_argument("--cases", type=int, help="only the first few, to time a model")
    options = parser.parse_args()

    lines = Path(__file__).with_name("embedded_cases.jsonl").read_text("utf-8").splitlines()
    cases = map(Case.model_validate_json, lines)
    chosen = [case for case in cases if case.metadata["split"] == options.split]
    jury = Jury([LLMJudge("groundedness", model=options.model)])
    hits: dict[str, list[bool]] = defaultdict(list)
    seconds = []
    for case in chosen[: options.cases]:
        start = time.perf_counter()
        [judgment] = jury.vote(case).individual
        seconds.append(time.perf_counter() - start)
        right = judgment.status == case.label  # so an abstention or an error counts as wrong
        hits[case.metadata["kind"]].append(right)
        mark = "right" if right else "WRONG"
        why = judgment.error.message if judgment.error else judgment.reasoning
        print(f"{case.id:12} {mark} {judgment.status:7} {why}", flush=True)

    print()
    for kind, results in sorted(hits.items()):
        print(f"{kind:12} {sum(results)} of {len(results)}")
    right, total = sum(map(sum, hits.values())), len(seconds)
    low, high = wilson(right, total)
    print(f"{'all':12} {right} of {total}: {right / total:.0%} (95% interval {low:.0%}-{high:.0%})")
    print(
        f"{seconds[0]:.0f} s for the first case, then {sum(seconds[1:]) / (total - 1):.1f} s each"
    )


if __name__ == "__main__":
    main()
