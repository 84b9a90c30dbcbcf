"""A design review: three jurors with a stake in the design choose among its options."""

import json
from pathlib import Path

from jurygraph import Deliberation

# The model is JURYGRAPH_MODEL. Jurors on several are more independent: pass models=[…].
panel = Deliberation(
    jurors=[
        {"persona": "backend engineer", "role": "proponent", "concern": "time to ship"},
        {"persona": "on-call engineer", "role": "skeptic", "lens": "pre-mortem"},
        {"persona": "software architect", "role": "integrator", "lens": "second-order"},
    ],
    name="design-decision",
)
graph = panel.compile()

if __name__ == "__main__":
    request = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
    decision = panel.decide(**request)
    print(f"{decision.choice} ({decision.confidence})")
    for reason in decision.reasons:
        print("For:", reason)
    if decision.dissent:
        print("Against:", decision.dissent)
    for caveat in decision.caveats:
        print("Caveat:", caveat)
