"""Time a case and peak memory as a run grows: `python benchmarks/scale.py [SIZE ...]`.

Three instant scripted judges, cases from a file, results to a file, the SQLite store on.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(size):
    import asyncio

    from jurygraph import Jury, LLMJudge, aevaluate
    from jurygraph.testing import ScriptedModel

    with Path("cases.jsonl").open("w") as file:
        for number in range(size):
            print(json.dumps({"id": f"c{number}", "output": f"Answer {number}. " * 20}), file=file)
    model = ScriptedModel({"reasoning": "It is supported.", "verdict": "pass"})
    jury = Jury([LLMJudge(f"Criterion {number}.", model=model) for number in range(3)])

    def forget(event):  # the scripted model's own record of its calls would grow without end
        model.calls.clear()
        model.tools.clear()

    begun = time.perf_counter()
    files = {"out": "results.jsonl", "store": "runs.db"}
    results = asyncio.run(aevaluate(jury, "cases.jsonl", concurrency=64, on_event=forget, **files))
    if results.passed != size:
        sys.exit(results.headline())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([1000 * (time.perf_counter() - begun) / size, megabytes]))


if __name__ == "__main__" and sys.argv[1:2] == ["--one"]:
    run(int(sys.argv[2]))
elif __name__ == "__main__":
    first = None
    for size in sys.argv[1:] or ["10000", "100000"]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, Path(__file__).resolve(), "--one", size]
            ms, peak = json.loads(subprocess.check_output(command, cwd=folder))
        first = first or (ms, peak)
        print(
            f"{int(size):>9,} cases: {ms:.2f} ms a case ({ms / first[0]:.2f} times), "
            f"peak {peak:.0f} MB ({peak / first[1]:.2f} times)"
        )
