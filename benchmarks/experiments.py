"""Measure the corrected pass rate, the paired test, and a comparison's time and memory.

    python benchmarks/experiments.py corrected llmbar.csv trec_rag24.csv realmistake.csv
    python benchmarks/experiments.py twins
    python benchmarks/experiments.py scale [CASES ...]

The methods and figures are in docs/reference/accuracy.md and performance.md.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from jurygraph import Jury, Verdict, evaluate
from jurygraph.analysis.figures import RunFigures
from jurygraph.analysis.paired import Difference, Tries
from jurygraph.analysis.rates import Passes, wilson_interval
from jurygraph.datasets.results import Result
from jurygraph.datasets.votes import read_votes
from jurygraph.judges import Contains, Length, Regex

RUN, DRAWS = 500, 1000


def population(path):
    """Each case as the majority of its recorded judges would rule: without its label, and with."""
    rows = []
    for record in read_votes(path).records:
        statuses = [vote.status for vote in record.votes.values()]
        lead = statuses.count("pass") - statuses.count("fail")
        verdict = Verdict(status="pass" if lead > 0 else "fail")
        rows.append([Result(id="", verdict=verdict, label=each) for each in (None, record.label)])
    return rows


def one_run(rows, labels, odds, draws):
    """The jury's, the labels' and the corrected interval. `odds` favour labelling a fail."""
    run = draws.choices(rows, k=RUN)
    run.sort(key=lambda row: draws.expovariate(1 if row[0].verdict.passed else odds))
    figures = RunFigures()
    for at, (bare, labelled) in enumerate(run):
        figures.add(labelled if at < labels else bare)
    alone = wilson_interval(sum(row[1].label == "pass" for row in run[:labels]), labels)
    return figures.interval, alone, figures.corrected and figures.corrected.interval


def corrected(*paths):
    files = {path: population(path) for path in paths}
    print("labels, odds: coverage and width of the jury's, the labels' and the corrected interval")
    for labels, odds in ((50, 1), (100, 1), (50, 3), (100, 3)):
        table = []
        for path, rows in files.items():
            truth, draws = mean(row[1].label == "pass" for row in rows), random.Random(0)
            runs = [one_run(rows, labels, odds, draws) for _ in range(DRAWS)]
            figures = []
            for intervals in zip(*runs, strict=True):
                found = list(filter(None, intervals))  # no interval counts as a miss
                figures.append(sum(low <= truth <= high for low, high in found) / DRAWS)
                figures.append(mean(high - low for low, high in found))
            table.append(figures)
            print(f"  {Path(path).name:24}", *(f"{100 * each:6.1f}" for each in figures))
        means = (f"{100 * mean(column):6.1f}" for column in zip(*table, strict=True))
        print(f"{labels:3}, {odds}: mean{'':14}", *means)


def twins():
    """Two runs of one system, whose cases each have their own chance to pass."""
    print("cases, trials, chances: called different; coverage of 0; coverage of the pass rate")
    for cases in (20, 100, 500):
        for trials in ((1, 1), (3, 3), (10, 10), (1, 10)):
            for shape in ((0.3, 0.2), (4, 2), (19, 1)):
                draws = random.Random(0)
                runs = [one_pair(cases, trials, shape, draws) for _ in range(DRAWS)]
                shares = (f"{100 * mean(column):5.1f}" for column in zip(*runs, strict=True))
                print(f"{cases:3}, {trials!s:8}, Beta{shape!s:10}:", *shares)


def one_pair(cases, trials, shape, draws):
    pairs, rate = [], Passes()
    for case in range(cases):
        chance = draws.betavariate(*shape)
        old, new = ([draws.random() < chance for _ in range(count)] for count in trials)
        pairs.append(("", Tries(sum(old), len(old)), Tries(sum(new), len(new))))
        for passed in new:
            rate.count(passed, str(case))
    found, truth = Difference(pairs), shape[0] / sum(shape)
    (low, high), (least, most) = found.interval, rate.interval
    return found.significant, low <= 0 <= high, least <= truth <= most


def scale(*sizes):
    """Two real results, a pass and a fail, are copied to any length."""
    jury = Jury([Contains("refund"), Length(max=2000), Regex("^A")], strategy="all_must_pass")
    cases = [{"input": "Q", "output": f"A {word}. " * 50} for word in ("refund", "voucher")]
    lines = [row.to_line() for row in evaluate(jury, cases)]
    draws = random.Random(0)
    for size in map(int, sizes or [10_000, 100_000]):
        with tempfile.TemporaryDirectory() as folder:
            for name in ("old", "new"):
                with Path(folder, f"{name}.jsonl").open("w") as file:
                    for number in range(size):
                        print(json.dumps(renamed(lines[draws.random() < 0.3], number)), file=file)
            command = "compare old.jsonl new.jsonl --by topic --report c.html --report c.md --json"
            started = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, "-m", "jurygraph", *command.split()],
                cwd=folder,
                stdout=subprocess.DEVNULL,
            )
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit("The comparison failed.")
        took = time.perf_counter() - started
        print(f"{size:>7,} cases: {took:.1f} s, peak {usage.ru_maxrss / 1024:.0f} MB")


def renamed(line, number):
    case = line["case"] | {"id": f"c{number}", "metadata": {"topic": number % 20}}
    hashes = line["hashes"] | {"has_id": True, "input": f"h{number:016x}"}
    return line | {"id": f"c{number}", "case": case, "hashes": hashes}


if __name__ == "__main__":
    {"corrected": corrected, "twins": twins, "scale": scale}[sys.argv[1]](*sys.argv[2:])
