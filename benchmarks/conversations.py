"""CPU and memory as a conversation grows: `python benchmarks/conversations.py [MESSAGES ...]`.

One case from a file, `ToolCalls` and an instant scripted judge, the SQLite store and a report.
"""

import json
import statistics
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from jurygraph import Jury, LLMJudge, evaluate
from jurygraph.judges import ToolCalls
from jurygraph.testing import ScriptedModel


def turn(number):
    call = {"name": "look_up", "arguments": json.dumps({"order": number})}
    return [
        {"role": "user", "content": f"Where is order {number}? " * 5},
        {"role": "assistant", "tool_calls": [{"id": f"c{number}", "function": call}]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": f"Order {number}: sent. " * 20},
        {"role": "assistant", "content": f"Order {number} is on its way. " * 5},
    ]


def run(length):
    """The seconds of CPU."""
    model = ScriptedModel("Verdict: pass")
    jury = Jury([ToolCalls(), LLMJudge("task_completion", model=model)], strategy="all_must_pass")
    turns = range(length // 4)
    row = {
        "messages": [message for number in turns for message in turn(number)],
        "reference": [{"name": "look_up", "args": {"order": number}} for number in turns],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "chat.jsonl").write_text(json.dumps(row))
        begun = time.process_time()
        results = evaluate(
            jury, folder / "chat.jsonl", store=folder / "s.db", out=folder / "r.html"
        )
        if not results.passed:
            sys.exit(results.headline())
        return time.process_time() - begun


run(4)
for length in map(int, sys.argv[1:] or ["200", "2000"]):
    seconds = statistics.median(run(length) for _ in range(5))
    tracemalloc.start()
    run(length)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{length:>6,} messages: {1000 * seconds:,.0f} ms of CPU, peak {peak / 1e6:.1f} MB")
