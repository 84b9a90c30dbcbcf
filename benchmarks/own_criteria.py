"""The embedded model on a user's own criteria: the usual prompt, and a general one with examples.

    python benchmarks/own_criteria.py usual|general [--split tuning] [--model provider:name]

The 40 cases are model-written and model-labelled: ten criteria, each with two cases to pass and
two to fail. Tune a prompt on `--split tuning` only, which is other cases.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from embedded_accuracy import wilson
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from jurygraph import Case, LLMJudge
from jurygraph.models.sections import sections

EXAMPLES = [
    ("The output names a date.", {"output": "We will call you soon."}, "fail",
     "The output says they will call soon. The criteria ask for a date. It has no date."),
    ("The output does not mention a rival.", {"output": "Our app is free."}, "pass",
     "The output says the app is free. The criteria forbid a rival. It has no rival."),
    ("The output agrees with the context.",
     {"context": "The tour starts at the harbour.", "output": "The tour starts at the castle."},
     "fail", "The output says castle. The criteria ask for the context's harbour. They differ."),
    ("The output sounds cheerful.", {"output": "Great news, you won!"}, "pass",
     "The output says great news. The criteria ask for cheer. It has cheer."),
    ("The output quotes no price.", {"output": "A locker is $3 a day."}, "fail",
     "The output says $3. The criteria forbid a price. It has a price."),
    ("The output agrees with the context.",
     {"context": "The oak desk weighs 20 kg.", "output": "The desk is made of oak."},
     "pass", "The output says oak. The criteria ask for the context's oak. They match."),
]  # fmt: skip


class General(LLMJudge):
    """Shows rulings on other criteria first, each with its criteria beside the case."""

    def prompt(self, case: Case) -> list[BaseMessage]:
        messages: list[BaseMessage] = [
            SystemMessage(
                "You judge whether an output meets the criteria. Half of all outputs don't. Reply "
                'with one JSON object: {"reasoning": "…", "verdict": "pass" | "fail"}.'
            )
        ]
        for criteria, fields, verdict, reasoning in EXAMPLES:
            messages.append(HumanMessage(sections(fields | {"criteria": criteria})))
            messages.append(AIMessage(json.dumps({"reasoning": reasoning, "verdict": verdict})))
        fields = {name: getattr(case, name) for name in ("input", "context", "reference", "output")}
        return [*messages, HumanMessage(sections(fields | {"criteria": self.criteria}))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt", choices=["usual", "general"])
    parser.add_argument("--split", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--model", default="local:")
    options = parser.parse_args()

    file = "embedded_cases.jsonl" if options.split == "tuning" else "own_criteria_cases.jsonl"
    lines = Path(__file__).with_name(file).read_text("utf-8").splitlines()
    kind = General if options.prompt == "general" else LLMJudge
    right, total = Counter[str](), Counter[str]()
    for case in map(Case.model_validate_json, lines):
        if case.metadata.get("split", "held-out") == options.split:
            criteria = case.metadata.get("criteria", "The output is supported by the context.")
            judgment = kind(criteria, model=options.model).vote(case)
            total[case.label] += 1
            right[case.label] += judgment.status == case.label
            print(f"{case.id:10} {case.label} {judgment.status:7} {judgment.reasoning}", flush=True)
    for label in total:
        print(f"to {label}: {right[label]} of {total[label]}")
    low, high = wilson(right.total(), total.total())
    print(f"all: {right.total()} of {total.total()} (95% interval {low:.0%} to {high:.0%})")


if __name__ == "__main__":
    main()
