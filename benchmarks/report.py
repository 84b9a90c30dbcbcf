"""Write a large HTML report and use it in Chromium: `python benchmarks/report.py [CASES]`.

Three scripted judges. Each case has 250 words of random text, and each vote a reason of 25.
"""

import random
import resource
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from string import ascii_lowercase

from playwright.sync_api import sync_playwright

from jurygraph import Case, Judgment, Jury, LLMJudge, Results, Usage
from jurygraph.datasets.disk_list import DiskList
from jurygraph.datasets.results import Result
from jurygraph.testing import ScriptedModel

dice = random.Random(0)
WORDS = ["".join(dice.choices(ascii_lowercase, k=dice.randint(2, 8))) for _ in range(5000)]


def words(number):
    return " ".join(dice.choices(WORDS, k=number))


def made_up(size):
    """The votes are drawn, not asked for: only the report is being measured."""
    jury = Jury({seat: LLMJudge("groundedness", model=ScriptedModel()) for seat in "abc"})
    cases, usage = DiskList(on_disk=True), Usage(calls=1, input_tokens=500, output_tokens=40)

    def row(number):
        case = Case(id=f"c{number}", input=words(20), context=words(150), output=words(80))
        cases.append(case.to_dict())
        votes = {
            seat: Judgment(judge=seat, passed=dice.random() < 0.8, reasoning=words(25), usage=usage)
            for seat in jury.seats
        }
        return Result(id=case.id, verdict=jury.voting_procedure.verdict(jury.name, votes))

    results = Results(map(row, range(size)), jury=jury, cases=cases, on_disk=True)
    assert len(cases) == size
    return results


@contextmanager
def timed(what):
    start, cpu = time.perf_counter(), time.process_time()
    yield
    took, cpu = time.perf_counter() - start, time.process_time() - cpu
    print(f"{what}: {took:.2f} s ({cpu:.1f} s of Python's CPU)", flush=True)


def main(size):
    results = made_up(size)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        with timed("write"):
            results.save(path := Path(folder, "report.html"))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"file: {path.stat().st_size / 1e6:.0f} MB; writer's peak: {peak / 1e3:.0f} MB")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(300_000)
        steps = {
            "open": lambda: page.goto(path.as_uri()),
            "filter": lambda: page.check("[value=fail]"),
            "next page": lambda: page.click("#next"),
            "first search": lambda: page.fill("[type=search]", WORDS[0]),
            "later search": lambda: page.fill("[type=search]", WORDS[1]),
        }
        for what, step in steps.items():
            with timed(what):
                step()
                page.wait_for_selector("#list[aria-busy=false]")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
