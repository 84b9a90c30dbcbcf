"""jurygraph beside its peers, on one loopback server: `python benchmarks/peers/run.py`."""

import argparse
import gc
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
import venv
from collections import Counter
from contextlib import chdir
from functools import cache
from pathlib import Path
from statistics import median

import contenders

HERE = Path(__file__).resolve().parent
PACKAGES = {
    "jurygraph": ["--editable", f"{HERE.parent.parent}[openai]"],
    "langchain": ["langchain", "langchain-openai"],
    "openevals": ["openevals", "langchain-openai"],
    "inspect-ai": ["inspect-ai", "openai"],
}
PARTS = ["cpu", "waiting", "calls", "start", "shares"]


def python_for(name, folder):
    """Each library runs in an environment of its own, made once, with nothing else in it."""
    name = name.removesuffix("-sync").removesuffix("-plain")
    python, ready = folder / name / "bin" / "python", folder / name / "ready"
    if not ready.exists():
        venv.create(folder / name, clear=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES[name]], check=True)
        ready.touch()
    version = f"import importlib.metadata as m; print({name!r}, m.version({name!r}))"
    subprocess.run([python, "-c", version], check=True)
    return python


def calls_so_far():
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"]) as reply:
        return json.load(reply)


def measure(python, name, delay, options):
    before = calls_so_far()
    work = [name, f"wait-{delay}", *map(str, [options.cases, options.in_flight, options.gc])]
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output([python, HERE / "contenders.py", *work], cwd=folder)
    figures = json.loads(printed.splitlines()[-1])
    made = calls_so_far() - before - 3  # less the warm-up's
    if (figures["judged"], made) != (options.cases, 3 * options.cases):
        sys.exit(f"{name} judged {figures['judged']} cases in {made} calls: not the same work.")
    return figures | {"ms": 1000 * figures["cpu"] / made}


def cpu(options):
    pythons = {name: python_for(name, options.environments) for name in options.contenders}
    rounds = [
        {name: measure(python, name, 200, options) for name, python in pythons.items()}
        for _ in range(options.rounds)
    ]
    print("200 ms replies   CPU ms a call (range)   jurygraph's ratio   seconds   peak MB")
    ours = median(each["jurygraph"]["ms"] for each in rounds)
    for name in pythons:
        ms, seconds, peak = (
            [r[name][key] for r in rounds] for key in ("ms", "seconds", "megabytes")
        )
        print(
            f"{name:16} {median(ms):6.2f} ({min(ms):5.2f} to {max(ms):5.2f})"
            f"{ours / median(ms):20.2f}{median(seconds):10.1f}{median(peak):10.0f}"
        )


def waiting(options):
    took = measure(sys.executable, "jurygraph", 2000, options)["seconds"]
    ideal = 2 * math.ceil(3 * options.cases / options.in_flight)
    print(f"2 s replies: {took:.1f} s, {took / ideal:.3f} times the ideal {ideal} s")
    jury, times = contenders.make_jury("wait-2000"), []
    for case in contenders.make_cases(options.rounds + 1, "single"):
        begun = time.perf_counter()
        jury.vote(case)
        times.append(time.perf_counter() - begun)
    print(f"One vote of three 2 s judges: {median(times[1:]):.3f} s ({times[0]:.2f} s at first)")


def calls(options):
    from jurygraph import evaluate

    cases = contenders.make_cases(options.cases, "calls")

    def run(store, **jury):
        before, judges = calls_so_far(), contenders.make_jury("wait-0", **jury)
        results = evaluate(judges, cases, store=store, concurrency=options.in_flight)
        return calls_so_far() - before, [row.outcome for row in results]

    with tempfile.TemporaryDirectory() as folder:
        full, statuses = run(f"{folder}/full.db")
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        again, _ = run(f"{folder}/full.db")
        early, early_statuses = run(f"{folder}/early.db", early_stop=True)
    print(
        f"Early stop: {early / full:.3f} of the calls, same statuses: {statuses == early_statuses}"
    )
    print(f"A repeated run: {again} calls. The store: {size / options.cases:,.0f} bytes a case")


def start(options):
    def seconds(*command):
        begun = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - begun

    ours = Path(sys.executable).with_name("jurygraph"), "--help"
    theirs = sys.executable, "-c", "import langgraph.graph"
    helping, importing = map(
        median, zip(*((seconds(*ours), seconds(*theirs)) for _ in range(9)), strict=True)
    )
    print(f"--help: {helping:.3f} s, {helping / importing:.2f} times importing langgraph.graph")


def shares(options):
    """Where the CPU goes: the innermost of these packages on the stack, sampled every 4 ms."""
    parts = {
        "The store": r"jurygraph/storage",
        "LangGraph": r"langgraph",
        "LangChain": r"langchain\w*|langsmith",
        "OpenAI's client and HTTP": r"openai|http(x|core)\d?|h11|anyio",
        "jurygraph": r"jurygraph/[a-z_]+(?=(/\w+)?/\w+\.py)",
    }
    samples = Counter()

    @cache
    def part_of(file):
        return next((name for name in parts if re.search(f"/({parts[name]})/", file)), None)

    def sample(_, frame):
        while frame and not part_of(frame.f_code.co_filename):
            frame = frame.f_back
        samples[part_of(frame.f_code.co_filename) if frame else "The event loop"] += 1

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run = contenders.jurygraph("wait-200", options.in_flight)
        run(contenders.make_cases(1, "warm"))
        signal.signal(signal.SIGPROF, sample)
        signal.setitimer(signal.ITIMER_PROF, 0.004, 0.004)
        run(contenders.make_cases(options.cases, "sampled"))
        signal.setitimer(signal.ITIMER_PROF, 0)
    for part, count in samples.most_common():
        print(f"{count / samples.total():4.0%} {part}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--contenders", nargs="+", default=list(contenders.CONTENDERS))
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--in-flight", type=int, default=64)
    parser.add_argument("--gc", type=int, default=gc.get_threshold()[0], help="threshold, for all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--environments", type=Path, default=Path.home() / ".cache/jurygraph-peers")
    options = parser.parse_args()
    with subprocess.Popen([sys.executable, HERE / "server.py"], stdout=subprocess.PIPE) as server:
        try:
            os.environ.update(
                OPENAI_BASE_URL=f"http://127.0.0.1:{int(server.stdout.readline())}/v1",
                OPENAI_API_KEY="benchmark",
                LANGSMITH_TRACING="false",
                LANGCHAIN_TRACING_V2="false",
                DO_NOT_TRACK="1",
                no_proxy="127.0.0.1",
            )
            for part in options.parts:
                globals()[part](options)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
